"""The size of what the model is sent for a result, beside what a terminal would show."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

from harness.provider import Call, ScriptedProvider

REPOSITORY = Path(__file__).resolve().parents[2]
TESTS = """import pytest

@pytest.mark.parametrize("n", range(40))
def test_it(n):
    assert n != 7
"""
PYTEST = f"{sys.executable} -B -m pytest -p no:cacheprovider test_it.py --color="


def without_numbers(text):
    return re.sub(r"^\d+[\t:-]", "", text, flags=re.MULTILINE)


def run(bench):
    root = bench.folder()
    shutil.copytree(REPOSITORY / "workspace", root / "src")
    (root / "test_it.py").write_text(TESTS)
    grep = "for file in $(grep -rl Failure src); do echo $file; grep {} Failure $file; done"
    cases = [
        ("read_file of a source file", Call("read_file", {"path": "src/scan/scan.cpp"}),
         "cat src/scan/scan.cpp"),
        ("search", Call("search", {"pattern": "Failure", "limit": 1000}), grep.format("")),
        ("search with context", Call("search", {"pattern": "Failure", "limit": 1000, "context": 2}),
         grep.format("-C2")),
        ("list_files", Call("list_files", {"path": "src"}), "find src -type f"),
        ("pytest in colour", Call("run_command", {"command": PYTEST + "yes"}), PYTEST + "no")]
    with ScriptedProvider() as provider, bench.serve(provider.settings(), root) as server:
        for name, call, command in cases:
            provider.add(call, "Done.")
            server.prompt("Go.")
            sent = without_numbers(provider.requests[-1].last_text).encode()
            bare = subprocess.run(command, shell=True, cwd=root, capture_output=True).stdout
            assert len(sent) > len(bare) / 2 > 100, sent
            bench.report(f"{name}, line numbers aside: {len(sent)} bytes against {len(bare)}",
                         len(sent) / len(bare), "times", at_most=1.1)
