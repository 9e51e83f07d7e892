"""Typing in a buffer that shows 200 marked hunks."""

import random

from harness.rpc import frame
from measure import median_ms, timed


def run(bench):
    count, hunks, lines = 5000, 200, 4000
    with bench.serve() as server:
        (server.root / "a.c").write_text("".join(f"int value_{n} = 0;\n" for n in range(lines)))
        (server.root / "small.txt").write_text("")
        edits = [{"old": f"value_{n} = 0", "new": f"value_{n} = 1"}
                 for n in range(0, lines, lines // hunks)]
        digest = server.call("read_file", path="a.c", limit=1)["digest"]
        assert server.call("apply_patch",
                           files=[{"path": "a.c", "digest": digest, "edits": edits}])["ok"]
        uri = server.editor.open("a.c").uri

        def list_marks():
            [file] = server.request("marks/list", {"uri": uri})["files"]
            assert len({one["hunkId"] for one in file["runs"]}) == hunks

        def catch_up():
            server.request("document/digest", {"uri": (server.root / "small.txt").as_uri()})

        dice = random.Random(1)
        places = [{"line": dice.randrange(lines), "character": 3} for _ in range(count)]
        frames = b"".join(frame({"jsonrpc": "2.0", "method": "textDocument/didChange", "params": {
            "textDocument": {"uri": uri, "version": version},
            "contentChanges": [{"range": {"start": place, "end": place}, "text": "k"}]}})
            for version, place in enumerate(places, 2))
        list_marks()
        spent = timed(lambda: (server.send_bytes(frames), catch_up()))
        assert server.request("document/digest", {"uri": uri})["version"] == count + 1
        bench.report("a keystroke with 200 marked hunks", spent / count, "ms", at_most=1)
        bench.report("marks/list of those hunks, after 5,000 keystrokes",
                     median_ms(list_marks, 20), "ms")
