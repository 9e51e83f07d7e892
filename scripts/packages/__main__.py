"""Usage: python -m packages TOOLCHAIN BUILD OUTPUT"""

from __future__ import annotations

import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from . import formats
from .libraries import carry_libraries
from .licences import write_licences


def main(toolchain: Path, build: Path, output: Path) -> None:
    with tempfile.TemporaryDirectory(dir=build) as scratch:
        tree = Path(scratch) / "tree"
        subprocess.run(["cmake", "--install", build, "--prefix", tree], check=True,
                       stdout=subprocess.DEVNULL)
        write_licences(toolchain, carry_libraries(toolchain, tree), tree / formats.LICENCES)

        shutil.rmtree(output, ignore_errors=True)
        output.mkdir(parents=True)
        release = formats.Release(tree, platform.machine(), output)
        made = [release.archive(), release.deb(), *release.npm(), release.vsix()]
    for path in [*made, formats.write_checksums(made)]:
        print(f"{path.stat().st_size / 1e6:5.1f} MB  {path}")


if __name__ == "__main__":
    main(*(Path(word).resolve() for word in sys.argv[1:]))
