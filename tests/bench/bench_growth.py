"""The same work among ten times the files, and ten times the buffers.

bench_sessions does so for events and sessions. The million files take 6 GB of disk.
"""

from measure import command, median_ms, median_patch_ms, ready, timed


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

        def search():
            assert len(server.call("search", pattern="value_777_7_7\\(")["matches"]) == 1
        bench.report("  search", median_ms(search, 3), "ms")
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
