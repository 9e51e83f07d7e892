"""How long `context/complete` takes in 100,000 files, for each key of some queries."""

from harness.rpc import NO_ANSWER
from measure import median_ms, memory_mib, timed

QUERIES = ["file42.c", "pkg7/mod351/", "p19m999f99", "nothing"]
RUNS = 5


def run(bench):
    root = bench.large_workspace()
    with bench.serve(root=root, capabilities={"experimental": {"lockstep": {
            "version": 1, "requests": ["editor/symbols"], "languageServers": False}}}) as server:
        def complete(query):
            return server.request("context/complete", {"query": query})["items"]

        def slowest_key():
            return max(median_ms(lambda: complete(query[:end]), RUNS)
                       for query in QUERIES for end in range(len(query) + 1))

        before = memory_mib(server.process.pid)
        bench.report("First context/complete in 100,000 files", timed(lambda: complete("")), "ms")
        assert complete("mod351/file42")[0]["label"] == "pkg7/mod351/file42.c"
        bench.report("context/complete, the slowest key", slowest_key(), "ms", at_most=20)
        bench.report("  memory added", memory_mib(server.process.pid) - before, "MiB")

        made = root / "pkg7/mod351/made.c"

        def after_a_change():
            made.touch()
            assert complete("made.c")[0]["label"].endswith("made.c")
            made.unlink()
        bench.report("  after a new file", median_ms(after_a_change, 20), "ms", at_most=20)
        server.handlers["editor/symbols"] = lambda params: NO_ANSWER
        server.notify("editor/languageServers", {"available": True})
        bench.report("  with a language server that never answers", slowest_key(), "ms", at_most=20)
