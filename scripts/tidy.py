"""Usage: tidy.py CLANG-TIDY BUILD CACHE

Runs clang-tidy on each unit in BUILD's compile_commands.json. A unit that passed is not checked
again until it, a header of ours that it includes, its flags, the checks or clang-tidy change.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CONFIG = ROOT / ".clang-tidy"
# The commands are g++'s; and dtl 1.20 has a member that clang rejects though nothing calls it.
FLAGS = ["-Wno-unknown-warning-option", "-fdelayed-template-parsing"]
INCLUDE = re.compile(r'^#include "([^"]+)"', re.MULTILINE)


def add_with_includes(file: Path, texts: dict[Path, str]) -> None:
    if file not in texts and file.exists():
        texts[file] = file.read_text()
        for name in INCLUDE.findall(texts[file]):
            add_with_includes(ROOT / name, texts)


def fingerprint(unit: dict[str, str], version: str) -> str:
    texts = {CONFIG: CONFIG.read_text()}
    add_with_includes(Path(unit["file"]), texts)
    whole = "\0".join([version, unit["command"], *texts.values()])
    return hashlib.sha256(whole.replace(str(ROOT), "").encode()).hexdigest()


def main(clang_tidy: str, build: Path, cache: Path) -> int:
    version = subprocess.check_output([clang_tidy, "--version"], text=True)
    units = [unit for unit in json.loads((build / "compile_commands.json").read_text())
             if "/embedded/" not in unit["file"]]
    cache.mkdir(parents=True, exist_ok=True)

    def passes(unit: dict[str, str]) -> bool:
        verdict = cache / fingerprint(unit, version)
        if verdict.exists():
            return True
        run = subprocess.run([clang_tidy, "--quiet", f"--config-file={CONFIG}", "-p", build,
                              *(f"--extra-arg={flag}" for flag in FLAGS), unit["file"]],
                             capture_output=True, text=True)
        if run.returncode == 0:
            verdict.touch()
        else:
            print(run.stdout or run.stderr, flush=True)
        return run.returncode == 0

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        failures = list(pool.map(passes, units)).count(False)
    print(f"clang-tidy: {len(units) - failures} of {len(units)} units are clean")
    return 1 if failures or not units else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])))
