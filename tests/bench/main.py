"""Usage: main.py BINARY [NAME...], where each NAME is that of a `bench_NAME.py`."""

import importlib
import sys
import tempfile
from pathlib import Path

from measure import Bench

if __name__ == "__main__":
    files = sorted(Path(__file__).parent.glob("bench_*.py"))
    known = [file.stem.removeprefix("bench_") for file in files]
    chosen = sys.argv[2:] or known
    if not set(chosen) <= set(known):
        sys.exit(f"The benchmarks are: {', '.join(known)}")
    with tempfile.TemporaryDirectory(prefix="ls-bench-") as scratch:
        bench = Bench(Path(sys.argv[1]).resolve(), Path(scratch).resolve())
        for name in chosen:
            print(name, flush=True)
            importlib.import_module(f"bench_{name}").run(bench)
