"""What file notices cost a build and a large deletion, and the memory of a large undo.

Tracking cannot be turned off, so each command is compared with itself in bare bubblewrap.
"""

import shutil
import statistics
import subprocess

from measure import command, memory_mib, ready, sources, timed

RUNS = 5
BUILD = "mkdir -p build && for n in $(seq 20); do cc -O2 -c main.c -o build/$n.o; done"
PROGRAM = "#include <stdio.h>\n#include <stdlib.h>\n" + "".join(
    f'void f{n}(int x) {{ while (x--) printf("%d", rand() % {n + 2}); }}\n' for n in range(60))


def fill(folder, files):
    for name, text in sources(files):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def compare(bench, what, text, prepare, at_most=None):
    root, pairs = bench.folder(), []
    (root / ".gitignore").write_text("build/\nnode_modules/\n")
    bare = [shutil.which("bwrap"), "--unshare-all", "--ro-bind", "/", "/", "--dev", "/dev",
            "--proc", "/proc", "--tmpfs", "/tmp", "--bind", root, root, "--chdir", root,
            "bash", "-c", text]
    for _ in range(RUNS):
        # A new store each time, since one that has the content already is quicker.
        with bench.serve({"sandbox": {"backend": "bubblewrap"}}, root) as server:
            prepare(root)
            command(server, "true")
            ours = timed(lambda: command(server, text))
        prepare(root)
        pairs.append((ours, timed(lambda: subprocess.run(bare, check=True))))
    ours, theirs = map(statistics.median, zip(*pairs))
    bench.report(f"{what}: whole call", ours, "ms")
    bench.report("  against bare bubblewrap", ours / theirs, "times", at_most=at_most)


def large_undo(bench):
    root = bench.folder()
    fill(root / "src", 20_000)
    with bench.serve(root=root) as server:
        ready(server)
        command(server, "rm -r src")
        results = []
        bench.report("Undoing the deletion of 20,000 files",
                     timed(lambda: results.append(server.ask("session/undo"))), "ms")
        assert len(results[0]["files"]) == 20_000
        bench.report("  the server's peak memory",
                     memory_mib(server.process.pid, "VmHWM") * 2**20 / 1e6, "MB", at_most=150)


def run(bench):
    compare(bench, "20 compiles", BUILD, lambda root: (root / "main.c").write_text(PROGRAM), 1.05)
    compare(bench, "Deleting 10,000 uncommitted files", "rm -r src",
            lambda root: fill(root / "src", 10_000), 3)
    compare(bench, "Deleting 10,000 files in node_modules", "rm -r node_modules",
            lambda root: fill(root / "node_modules", 10_000), 3)
    large_undo(bench)
