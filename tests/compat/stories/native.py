"""An editor with a Lockstep plugin, in the cases that story.py does not reach."""

import hashlib
import threading

from harness.provider import STALL, Call, HttpError, Reply, ScriptedProvider

LINES = "".join(f"line {number}\n" for number in range(1, 21))
FIRST_LINE = {"start": {"line": 0, "character": 0}, "end": {"line": 1, "character": 0}}


def digest(text):
    return hashlib.sha256(text.encode()).hexdigest()


def replace(path, text, *pairs):
    return {"path": path, "digest": digest(text),
            "edits": [{"old": old, "new": new} for old, new in pairs]}


def edits(stage):
    stage.write({"typed": LINES, "hunks": LINES, "old": "moved\n", "junk": "junk\n",
                 "clean": "clean\n", "twice": "a\na\n", "envelope": "one\n"})
    server = stage.serve()
    server.request("tool/list")
    buffer = server.editor.open("typed")
    server.call("read_file", path="typed", offset=2, limit=2)
    server.editor.type(buffer, "mine\n")
    server.notify("document/state", {"uri": buffer.uri, "version": buffer.version, "dirty": True})
    server.request("document/digest", {"uri": buffer.uri})
    server.call("apply_patch", files=[replace("typed", LINES, ("line 2\n", "two\n"))])
    server.call("apply_patch", files=[{"path": "typed", "digest": digest(buffer.text),
                                       "delete": True}])
    for old in ("a", "absent"):
        server.call("apply_patch", files=[replace("twice", "a\na\n", (old, "b"))])

    clean = server.editor.open("clean")
    server.call("apply_patch", files=[replace("clean", "clean\n", ("clean", "saved"))])
    server.editor.diagnostics = [
        {"uri": clean.uri, "range": FIRST_LINE, "severity": 1, "message": "Scripted fault"}]
    server.call("diagnostics", path="clean")
    server.call("apply_patch", files=[
        {"path": "junk", "digest": digest("junk\n")[:12], "delete": True},
        {"path": "made", "digest": None, "content": "made\n"}])
    server.call("apply_patch", digests={"envelope": digest("one\n")},
                patch="*** Begin Patch\n*** Update File: envelope\n@@\n-one\n+two\n*** End Patch")
    server.call("list_files", path=".", glob="t*", limit=1)
    server.call("search", pattern="^mine", path=".", glob="t*", limit=5)

    server.ask("session/configure", mode="ask")
    server.approve = lambda asked: {"decision": "allow", "reason": "Scripted: only the first",
                                    "hunks": [asked["hunks"][0]["id"]]}
    both = [("line 1\n", "first\n"), ("line 20\n", "last\n")]
    server.call("apply_patch", files=[replace("hunks", LINES, *both)])
    [changed] = [one for one in server.ask("session/diff")["files"] if one["path"] == "hunks"]
    server.ask("session/undo", dryRun=True)
    server.ask("session/undo", hunks=[changed["hunks"][0]["id"]])
    server.ask("session/redo", dryRun=True)
    server.ask("session/undo", path="junk")
    stage.write({"envelope": "mine\n"})
    server.ask("session/undo", path="envelope")
    # A turn's diff is free to show a move as a rename, or as a deletion and an addition.
    server.ignored = ["turn.finished"]
    server.ask("session/configure", mode="auto")
    server.call("apply_patch", files=[
        {"path": "old", "digest": digest("moved\n"), "moveTo": "folder/new"}])
    stage.note_files("hunks", "old", "folder/new", "junk", "clean", "envelope")
    server.close()

    merging = stage.serve({"edits": {"onStale": "merge"}}, encodings=["utf-8"])
    buffer = merging.editor.open("typed")
    merging.call("read_file", path="typed")
    merging.editor.type(buffer, "mine\n")
    merging.call("apply_patch", files=[replace("typed", LINES, ("line 2\n", "two\n"))])
    stage.note("buffer", text=buffer.text)


def commands(stage):
    stage.write({"script": "true\n", "open": "old\n", "sub/name": "sub\n", "gone": "gone\n",
                 "typed": "saved\n"})
    server = stage.serve()
    server.request("sandbox/status")
    server.approve = "allow"
    server.editor.open("open")
    server.call("run_command",
                command="chmod +x script; echo new > open; rm gone; echo made > made")
    server.wait_until(lambda: server.received("document/reload"))
    server.ask("session/diff")
    server.call("run_command", command="cat name; exit 3", cwd="sub", timeout=60)
    stage.note("streamed", output=server.streamed("output"))
    server.call("run_command", command="sleep 600", timeout=0.1)

    handle = server.call("run_command", command="exec sleep 600", background=True)["handle"]
    server.call("run_command", handle=handle, timeout=0.1)
    server.call("run_command", handle=handle, signal="KILL", timeout=60)
    server.wait_for("command.finished")

    with ScriptedProvider() as granted, ScriptedProvider() as other:
        fetch = "curl -fs -o /dev/null http://127.0.0.1:{}/v1/models".format
        server.call("run_command", command=f"{fetch(granted.port)} && {fetch(other.port)}",
                    permissions={"network": [f"127.0.0.1:{granted.port}"]})
    server.call("run_command", command="true", permissions={"network": True})
    stage.write({"outside/file": "outside\n"}, stage.scratch)
    outside = str(stage.scratch / "outside")
    server.approve = "allowSession"
    server.call("run_command", command=f"cat {outside}/file", permissions={"read": [outside]})
    server.approve = lambda _: {"decision": "deny", "reason": "Scripted: no"}
    server.call("run_command", command="true", permissions={"write": [outside]})

    server.editor.type(server.editor.open("typed"), "unsaved\n")
    server.call("run_command", command="cat typed")
    server.ask("session/evidence")


def turns(stage):
    stage.write({"a": "one\ntwo\n", "sub/AGENTS.md": "Be brief.\n", "sub/b": "b\n",
                 ".lockstep/prompts/tidy.md": "---\ndescription: Scripted prompt\n---\nTidy $1.\n"})
    server, provider = stage.serve({"maxSteps": 3}), stage.provider
    server.request("prompt/list")
    server.new_session(mode="auto", model="scripted/model", title="Scripted title")
    steered = threading.Event()
    provider.add(Reply(["Reading", steered, "."], [Call("read_file", {"path": "sub/b"}, "read")],
                       reasoning="Hm.", usage=(10, 5, 2)), "Steered.")
    turn = server.start_turn("/tidy a", context=[
        {"uri": (stage.root / "a").as_uri(), "range": FIRST_LINE}])
    server.wait_until(lambda: server.streamed("text"))
    stage.note("steering", sameTurn=server.start_turn("Also this.") == turn)
    steered.set()
    server.finish(turn)
    stage.note("streamed", text=server.streamed("text"), reasoning=server.streamed("reasoning"),
               usage={"verbatim": server.data("model.usage")[0]})
    first_turn_end = server.events()[-1]["seq"]

    provider.add(Reply(["Half", STALL]))
    turn = server.start_turn("Cancel this.")
    server.wait_until(lambda: server.streamed("text").endswith("Half"))
    server.ask("session/cancel")
    provider.add(HttpError(429, headers={"retry-after-ms": "1"}), HttpError(401))
    server.prompt("Fail.")
    provider.add(*(Call("search", {"pattern": f"x{n}"}, f"search{n}") for n in range(3)))
    server.prompt("Never end.")

    server.ask("session/configure", mode="ask", title="Scripted second title")
    provider.add(Call("run_command", {"command": "true"}, "asked"))
    server.start_turn("Ask.")
    server.open_approval()
    server.ask("session/cancel")

    fork = server.ask("session/fork", afterSeq=first_turn_end)["sessionId"]
    server.ask("session/close")
    stage.note("fork", types=[event["type"] for event in server.load(fork)])
    server.ask("session/delete")
    server.request("session/list")


def compaction(stage):
    server = stage.serve()
    stage.provider.add("Heard.", "A summary.")
    server.prompt("Remember this.")
    server.ask("session/compact")


def errors(stage):
    stage.write({"a": "a\n", "id_rsa": "fake\n", "binary": "\0\0\0\1"})
    server = stage.serve({"rules": [{"tool": "run_command", "match": "rm *", "decision": "deny"}]})
    session, absent = server.session, "0123456789abcdef"
    server.refused("no/such/method")
    server.refused("session/new", mode="reckless")
    server.refused("session/prompt", sessionId=session)
    server.refused("session/prompt", sessionId=absent, text="Go.")
    server.refused("session/load", sessionId=absent)
    server.refused("approval/respond", sessionId=session, approvalId="none", decision="allow")
    server.refused("blob/read", digest="0" * 64)
    stage.serve().refused("session/load", sessionId=session)
    for path in ("absent", "../outside", "id_rsa", "binary", 1):
        server.call("read_file", path=path)
    server.call("no_such_tool")
    server.call("apply_patch", files=[{"path": "a", "digest": None, "content": ""}])
    server.call("run_command", command="rm a")
    server.ask("session/configure", mode="plan")
    server.call("apply_patch", files=[{"path": "b", "digest": None, "content": ""}])

    server.send_bytes(b"Content-Length: 1\r\n\r\n{")
    stage.note("bad frame", answer=server.wait_until(
        lambda: [one for one in server.messages if one.get("id", 0) is None]))
    server.request("shutdown")
    server.notify("exit")
    stage.note("exit", code=server.close())
