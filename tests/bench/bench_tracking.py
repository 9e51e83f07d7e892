"""What tracking changes costs in a git workspace of 100,000 files.

Tracking cannot be turned off, so its cost is the difference from the same command in an empty
folder. The whole time of the call, which bounds it from above, is reported beside it.
"""

import statistics
from pathlib import Path

from harness.client import scratch_environment
from measure import command, median_ms, memory_mib, ready, timed

RUNS = 60


def first_command(bench, root):
    with bench.serve(root=root) as server:
        ready(server)
        return timed(lambda: command(server, "true"))


def interleaved(servers, text):
    times = [[timed(lambda: command(server, text)) for server in servers] for _ in range(RUNS)]
    return [statistics.median(column) for column in zip(*times)]


def stored_bytes(server, state):
    """The store, and the nameless file of copies that the server holds open."""
    spools = [fd for fd in Path(f"/proc/{server.process.pid}/fd").iterdir()
              if "/checkpoints/spool-" in str(fd.resolve())]
    return sum(path.stat().st_size for path in [*(state / "checkpoints").rglob("*"), *spools]
               if path.is_file())


def run(bench):
    root = bench.large_workspace()
    env = scratch_environment(bench.folder())
    first, first_empty = (statistics.median(first_command(bench, folder) for _ in range(5))
                          for folder in (root, bench.folder()))
    bench.report("First command in 100,000 files: whole call", first, "ms")
    bench.report("  added by tracking", first - first_empty, "ms", at_most=1000)

    with bench.serve(root=root, env=env) as large, bench.serve() as empty:
        for server in (large, empty):
            ready(server)
            command(server, "true")
        size = stored_bytes(large, Path(env["LOCKSTEP_HOME"]))
        for what, text in [("`true`", "true"), ("one that writes a file", "echo $RANDOM > made")]:
            in_large, in_empty = interleaved((large, empty), text)
            bench.report(f"Later command, {what}: whole call", in_large, "ms")
            bench.report("  added by 100,000 files", in_large - in_empty, "ms", at_most=5)
        command(large, "rm made")
        bench.report(f"session/evidence for {2 * RUNS + 2} commands",
                     median_ms(lambda: large.ask("session/evidence"), 20), "ms")
        bench.report("Stored for the 100,000 committed files", size / 1024, "KiB")
        bench.report("Memory while tracking them", memory_mib(large.process.pid), "MiB")
