"""The same work among ten times the files, and ten times the buffers.

bench_sessions does so for events and sessions. The million files take 6 GB of disk.
"""

import subprocess

from measure import command, median_ms, median_patch_ms, ready, timed

PATTERN = "value_777_7_7\\("


def search(server):
    assert len(server.call("search", pattern=PATTERN)["matches"]) == 1


def among_files(bench, files):
    root = bench.large_workspace(files)
    with bench.serve(root=root) as server:
        ready(server)
        bench.report(f"{files:,} files: first command", timed(lambda: command(server, "true")),
                     "ms")
        bench.report("  a later one", median_ms(lambda: command(server, "true"), 41), "ms")
        (root / "a.c").write_text("int a = 0;\n")
        bench.report("  apply_patch", median_patch_ms(server, "a.c", 41), "ms")
        (root / "a.c").unlink()
        # Once each: a million files may not stay in the page cache, and then take a minute to read.
        bench.report("  search, the first", timed(lambda: search(server)), "ms")
        bench.report("  search, the second", timed(lambda: search(server)), "ms")
        bench.report("  ripgrep, right after", timed(lambda: subprocess.run(
            ["rg", "--no-config", PATTERN, "."], cwd=root, check=True, capture_output=True)), "ms")
        bench.report("  list_files",
                     median_ms(lambda: server.call("list_files", glob="*.none"), 3), "ms")
        bench.report("  memory", server.memory_mib(), "MiB")


def among_buffers(bench, buffers):
    with bench.serve() as server:
        for index in range(buffers):
            (server.root / f"{index}.c").write_text("int a = 0;\n" + "int other(void);\n" * 1000)
        opened = [server.editor.open(f"{index}.c") for index in range(buffers)]
        ready(server)
        bench.report(f"{buffers} open buffers of 17 KB: a command",
                     median_ms(lambda: command(server, "true"), 41), "ms")
        bench.report("  apply_patch", median_patch_ms(server, "0.c", 41), "ms")
        for buffer in opened:
            server.editor.type(buffer, "int typed;\n")
        command(server, f"grep -q typed {buffers - 1}.c")
        bench.report("  a command, with all of them unsaved",
                     median_ms(lambda: command(server, "true"), 41), "ms")
        bench.report("  memory", server.memory_mib(), "MiB")


def run(bench):
    for buffers in (20, 200):
        among_buffers(bench, buffers)
    for files in (100_000, 1_000_000):
        among_files(bench, files)
