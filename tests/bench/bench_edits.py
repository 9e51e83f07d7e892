"""A keystroke, a small patch, a hard diff, and a search beside ripgrep."""

import hashlib
import os
import random
import shutil
import statistics
import subprocess

from harness.rpc import frame
from measure import median_ms, median_patch_ms, timed


def keystrokes(bench):
    count, lines = 5000, 100_000
    with bench.serve() as server:
        (server.root / "big.txt").write_text(("é" + "x" * 47 + "\n") * lines)
        (server.root / "small.txt").write_text("")
        uri = server.editor.open("big.txt").uri
        dice = random.Random(1)
        places = [{"line": dice.randrange(lines), "character": 20} for _ in range(count)]
        frames = b"".join(frame({"jsonrpc": "2.0", "method": "textDocument/didChange", "params": {
            "textDocument": {"uri": uri, "version": version},
            "contentChanges": [{"range": {"start": place, "end": place}, "text": "k"}]}})
            for version, place in enumerate(places, 2))

        def catch_up():
            server.request("document/digest", {"uri": (server.root / "small.txt").as_uri()})

        catch_up()
        spent = timed(lambda: (server.send_bytes(frames), catch_up()))
        assert server.request("document/digest", {"uri": uri})["version"] == count + 1
    bench.report("one-character didChange in a 5 MB buffer", spent / count, "ms", at_most=0.2)


def small_patches(bench):
    for where in ("on disk", "in an open buffer, and saved"):
        with bench.serve() as server:
            (server.root / "a.c").write_text("int a = 0;\n" + "int other(void);\n" * 200)
            if where != "on disk":
                server.editor.open("a.c")
            bench.report(f"apply_patch of one line, {where}", median_patch_ms(server, "a.c", 200),
                         "ms")

    with (bench.folder() / "synced").open("wb", buffering=0) as file:
        sync = median_ms(lambda: (file.write(b"x"), os.fsync(file.fileno())), 100)
    bench.report("one bare fsync, in the same run", sync, "ms")


def hard_diffs(bench):
    """Timed as the whole stale error that carries the diff's verdict."""
    dice = random.Random(2)
    kinds = {"no line in common": lambda: f"{dice.getrandbits(64):x}\n",
             "the same 1,000 lines at random": lambda: f"line {dice.randrange(1000)}\n"}
    for kind, line in kinds.items():
        before, after = ("".join(line() for _ in range(50_000)) for _ in range(2))
        with bench.serve() as server:
            (server.root / "f").write_text(before)
            server.call("read_file", path="f", limit=1)
            (server.root / "f").write_text(after)
            entry = {"path": "f", "digest": hashlib.sha256(before.encode()).hexdigest(),
                     "delete": True}
            results = []
            spent = timed(lambda: results.append(server.call("apply_patch", files=[entry])))
            assert results[0]["error"]["code"] == "stale", results
        bench.report(f"diff of two 50,000-line files, {kind}", spent, "ms", at_most=1000)


def searches(bench):
    ripgrep = shutil.which("rg")
    if not ripgrep:
        print("  SKIPPED search beside ripgrep: rg is not installed")
        return
    root = bench.large_workspace()
    with bench.serve(root=root) as server:
        for pattern in ("value_777_7_7\\(", "(?i)VALUE_99\\d_42_1\\b", "_(123|876)_5_[0-2]\\("):
            found = {}

            def ours():
                found["ours"] = server.call("search", pattern=pattern)["matches"]

            def theirs():
                found["theirs"] = subprocess.run([ripgrep, "--no-config", "-n", pattern, "."],
                                                 cwd=root, check=True, capture_output=True).stdout

            pairs = [(timed(ours), timed(theirs)) for _ in range(8)][1:]
            assert len(found["ours"]) == len(found["theirs"].splitlines()), found
            mine, rival = map(statistics.median, zip(*pairs))
            bench.report(f"search of 100,000 files for {pattern}", mine, "ms")
            bench.report("ripgrep, in the same run", rival, "ms")
            bench.report("ratio", mine / rival, "times", at_most=1.5)
        bench.report("list_files of 100,000 files, by a glob that matches none",
                     median_ms(lambda: server.call("list_files", glob="*.none"), 5), "ms")


def run(bench):
    keystrokes(bench)
    small_patches(bench)
    hard_diffs(bench)
    searches(bench)
