"""One use of every method, whose traffic and stored data later versions are held to.

Usage: story.py BINARY FOLDER, with scripts/ on PYTHONPATH, records both into a new FOLDER. Do that
when a stored format changes; never change or remove an earlier recording.
"""

import hashlib
import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from harness.client import Lockstep, scratch_environment
from harness.provider import Call, Reply, ScriptedProvider

#: Prose, and what depends on the machine or the moment.
UNSTABLE = {"time", "hash", "seq", "updatedAt", "message", "label", "description", "inputSchema",
            "providerData", "seenSeq", "keptFromSeq", "repliesAfterSeq", "serverInfo", "sandbox",
            "state", "input", "output", "cached", "notes", "note", "hint", "processId", "title"}
IDENTIFIERS = {"sessionId", "turnId", "callId", "approvalId", "id", "handle"}


class Recorder(Lockstep):
    """Keeps each exchange, as {"method", "params", "result"?}."""

    def __init__(self, *arguments):
        self.transcript = []
        super().__init__(*arguments)

    def request(self, method, params=None):
        result = super().request(method, params)
        self.transcript.append({"method": method, "params": params or {}, "result": result})
        return result

    def call(self, tool, **arguments):
        return self.ask("tool/call", name=tool, arguments=arguments)

    def record(self, message):
        super().record(message)
        if "method" in message:
            self.transcript.append({"method": message["method"], "params": message["params"]})


def play(binary, root, env):
    """Returns the transcript, and the id of the session that it leaves."""
    (root / "a.txt").write_text("one\n")
    (root / "b.txt").write_text("two\n")
    (root / ".lockstep").mkdir()
    (root / ".lockstep/config.json").write_text('{"edits": {"onStale": "merge"}}\n')
    subprocess.run([binary, "trust"], cwd=root, env=env, check=True, input=b"", capture_output=True)
    with ScriptedProvider([
        Reply("Reading.", [Call("read_file", {"path": "a.txt"}, "first")], reasoning="Hm."),
        Call("apply_patch", {"files": [{
            "path": "a.txt", "digest": hashlib.sha256(b"one\n").hexdigest(),
            "edits": [{"old": "one", "new": "ONE"}]}]}, "second"),
        Call("run_command", {"command": "rm b.txt"}, "third"), "Done.", "A summary.",
    ]) as provider:
        server = Recorder([str(binary)], root, env)
        try:
            server.initialize(provider.settings())
            converse(server)
        finally:
            assert server.close() == 0
    return server.transcript, server.session


def converse(server):
    for method in ("tool/list", "model/list", "prompt/list", "sandbox/status"):
        server.request(method)
    server.new_session(mode="ask", title="Story")
    buffer = server.editor.open("a.txt")
    server.request("document/digest", {"uri": buffer.uri})
    turn = server.start_turn("Change them.", context=[{"uri": buffer.uri}])
    for decision in ("allowAlways", "allowSession"):
        server.respond(server.open_approval(), decision)
    server.finish(turn)
    changed = server.ask("session/diff", turnId=turn)["files"]
    server.request("blob/read", {"digest": changed[0]["before"]})
    for method in ("evidence", "undo", "redo", "compact", "cancel"):
        server.ask(f"session/{method}")
    server.ask("session/configure", mode="auto")
    server.call("search", pattern="ONE")
    server.call("list_files", glob="*.txt")
    server.call("diagnostics")
    server.call("apply_patch", files=[{"path": "a.txt", "digest": None, "content": ""}])
    server.request("session/delete", server.ask("session/fork", afterSeq=2))
    server.ask("session/load", limit=2, readOnly=True)
    server.request("session/list")
    server.ask("session/close")


def stable(transcript, root):
    """What a later version must reproduce: each method's exchanges, in order."""
    def clean(value, key=""):
        if isinstance(value, dict):
            prose = {"reason"} if "decision" in value or "backend" in value else set()
            return {name: clean(member, name) for name, member in value.items()
                    if name not in UNSTABLE | prose | {"initializationOptions"}}
        if isinstance(value, list):
            return [clean(item) for item in value]
        if isinstance(value, str):
            return "ID" if key in IDENTIFIERS else re.sub(re.escape(str(root)), "/ROOT", value)
        return value
    by_method = {}
    for entry in transcript:
        if entry["method"] not in ("session/delta", "sandbox/status"):
            by_method.setdefault(entry["method"], []).append(clean(entry))
    return by_method


def record(binary, folder):
    with tempfile.TemporaryDirectory(prefix="story-") as scratch:
        root = Path(scratch).resolve() / "project"
        root.mkdir()
        env = scratch_environment(root.parent / "home")
        transcript, _ = play(binary, root, env)
        state = Path(env["LOCKSTEP_HOME"])
        shutil.copytree(root, folder / "project")
        for name in ("sessions", "checkpoints"):
            shutil.copytree(state / name, folder / name)
        shutil.copytree(next((state / "workspaces").iterdir()), folder / "workspace-state",
                        ignore=shutil.ignore_patterns("home", "write.intent"))
        entries = [entry for group in stable(transcript, root).values() for entry in group]
        (folder / "transcript.jsonl").write_text("".join(json.dumps(one) + "\n" for one in entries))


if __name__ == "__main__":
    record(Path(sys.argv[1]).resolve(), Path(sys.argv[2]))
