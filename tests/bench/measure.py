"""What the benchmarks share. Each `bench_NAME.py` has `run(bench)`, which reports its figures."""

import contextlib
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from harness.client import Lockstep, scratch_environment


def timed(action):
    """Milliseconds."""
    start = time.perf_counter()
    action()
    return (time.perf_counter() - start) * 1000


def median_ms(action, runs):
    return statistics.median(timed(action) for _ in range(runs))


def memory_mib(pid, field="VmRSS"):
    """`VmHWM` is the peak."""
    for line in Path(f"/proc/{pid}/status").read_text().splitlines():
        if line.startswith(field + ":"):
            return int(line.split()[1]) / 1024
    raise KeyError(field)


def sources(files):
    for folder in range(files // 100):
        for file in range(100):
            yield f"pkg{folder // 50}/mod{folder}/file{file}.c", "".join(
                f"int value_{folder}_{file}_{line}(void) {{ return {line}; }}\n"
                for line in range(20))


def committed_sources(root, files, home):
    where = {"cwd": root, "env": scratch_environment(home)}
    subprocess.run(["git", "init", "-q", "--initial-branch=main"], check=True, **where)
    # `git add` would take many minutes over a million files.
    importer = ["git", "-c", "core.compression=0", "fast-import", "--quiet", "--depth=0"]
    with subprocess.Popen(importer, stdin=subprocess.PIPE, text=True, **where) as git:
        git.stdin.write("commit refs/heads/main\ncommitter Bench <bench@example.com> 0 +0000\n"
                        "data 5\nFiles\n")
        for path, text in sources(files):
            git.stdin.write(f"M 644 inline {path}\ndata {len(text)}\n{text}\n")
    subprocess.run(["git", "reset", "-q", "--hard"], check=True, **where)
    os.sync()
    # Afterwards the index is newer than the files, as in any checkout that is in use.
    subprocess.run(["git", "status", "--short"], check=True, **where)
    return root


def command(server, text):
    result = server.call("run_command", command=text)
    assert result.get("exitCode") == 0, result


def ready(server):
    """So that neither the session nor the sandbox's probe counts as the first command."""
    server.new_session()
    assert server.request("sandbox/status")["available"]


def median_patch_ms(server, path, runs):
    """Counts up the `a = 0;` in the file."""
    digest, times = server.call("read_file", path=path)["digest"], []
    for step in range(runs):
        edit = {"old": f"a = {step};", "new": f"a = {step + 1};"}
        results = []
        times.append(timed(lambda: results.append(server.call(
            "apply_patch", files=[{"path": path, "digest": digest, "edits": [edit]}]))))
        digest = results[0]["files"][0]["digest"]
    return statistics.median(times)


class Bench:
    def __init__(self, binary, scratch):
        self.binary, self.scratch = binary, scratch
        self._large = {}

    def folder(self):
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def large_workspace(self, files=100_000):
        """Small source files, 100 to a folder, committed to git. Leave it as it is."""
        if files not in self._large:
            self._large[files] = committed_sources(self.folder(), files, self.folder())
        return self._large[files]

    @contextlib.contextmanager
    def serve(self, settings=None, root=None, env=None, **options):
        server = Lockstep([str(self.binary)], root or self.folder(),
                          env or scratch_environment(self.folder()))
        try:
            server.initialize(settings, **options)
            yield server
        finally:
            server.close()

    @staticmethod
    def report(what, value, unit, at_most=None, at_least=None):
        goal = ""
        if at_most is not None:
            goal = f"goal: at most {at_most:g}" + ("" if value <= at_most else "  MISSED")
        if at_least is not None:
            goal = f"goal: at least {at_least:g}" + ("" if value >= at_least else "  MISSED")
        print(f"  {what:<70}{value:>10.2f} {unit:<6}{goal}", flush=True)
