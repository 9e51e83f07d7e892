"""What an editor's user does in a workspace on another machine, whatever leads there."""

from __future__ import annotations

import hashlib
import json
import shlex
import subprocess
from dataclasses import dataclass
from typing import Any, Mapping, Sequence

from .client import Lockstep
from .provider import Call, Request, ScriptedProvider
from .rpc import TIMEOUT


@dataclass
class Far:
    """`command` is that of `--via`, in words. `folder` is the workspace there, which must exist."""

    command: Sequence[str]
    folder: str
    env: Mapping[str, str] | None = None

    def flags(self, local: object) -> list[str]:
        return ["--via", shlex.join(self.command), "--map", f"{local}={self.folder}"]

    def run(self, script: str) -> str:
        """In the workspace, over a connection of its own."""
        done = subprocess.run([*self.command, "sh"], env=self.env, capture_output=True, text=True,
                              input=f"set -e; cd {shlex.quote(self.folder)}\n{script}\n",
                              timeout=TIMEOUT)
        assert done.returncode == 0, done
        return done.stdout


def assert_whole_chain(server: Lockstep) -> str:
    """The current session's events came once each, in order and as logged. Returns the head."""
    head, seq = "", 0
    for params in server.received("session/event"):
        if params["sessionId"] == server.session:
            seq += 1
            assert params["event"]["seq"] == seq
            encoded = json.dumps(params["event"], separators=(",", ":"), ensure_ascii=False)
            head = hashlib.sha256((head + encoded).encode()).hexdigest()
            assert params["hash"] == head, params
    assert seq > 0
    return head


def editor_story(server: Lockstep, provider: ScriptedProvider, far: Far) -> None:
    """`server` has `far.flags(server.root)` and the provider's settings. Its root need not exist.

    `lockstep` must be on the far `PATH`.
    """
    # The text names both folders, and must cross as it is.
    uris = f"{server.root.as_uri()}/a.txt file://{far.folder}/a.txt\n"
    far.run(f"printf 'one\\ntwo\\n' > 'open é.txt'; printf %s {shlex.quote(uris)} > closed.txt")
    editor = server.editor
    buffer = editor.open("open é.txt", "one\ntwo\n")
    editor.type(buffer, "unsaved " + uris)
    state = server.request("document/digest", {"uri": buffer.uri})
    assert (state["source"], state["dirty"], state["version"]) == ("buffer", True, 2)

    def patch(path: str, old: str, new: str) -> Any:
        def step(request: Request) -> Call:
            assert uris in request.messages[-1].text
            text = buffer.text if path == buffer.path.name else uris
            return Call("apply_patch", {"files": [{
                "path": path, "digest": hashlib.sha256(text.encode()).hexdigest(),
                "edits": [{"old": old, "new": new}]}]})
        return step

    provider.add(Call("read_file", {"path": "open é.txt"}), patch("open é.txt", "one", "ONE"),
                 Call("read_file", {"path": "closed.txt"}), patch("closed.txt", "\n", "\nmore\n"),
                 Call("run_command", {"command": "echo made > made.txt; echo ran"}), "Done.")
    server.new_session(mode="ask")
    server.approve = "allow"
    finished = server.prompt("Change them.", context=[{"uri": buffer.uri}])
    assert finished["reason"] == "completed", finished
    results = [one["result"] for one in server.data("tool.finished")]
    assert all(result["ok"] for result in results) and results[-1]["output"] == "ran\n", results
    assert len(server.data("approval.resolved")) == 3 and server.streamed("text") == "Done."
    assert buffer.text == "ONE\ntwo\nunsaved " + uris
    edit, = server.received("workspace/applyEdit")
    assert edit["edit"]["documentChanges"][0]["textDocument"] == {"uri": buffer.uri, "version": 2}
    assert far.run("cat open*.txt closed.txt made.txt") == f"one\ntwo\n{uris}more\nmade\n"
    assert buffer.uri in [one["uri"] for one in server.request("marks/list")["files"]]

    stale = server.call("apply_patch", files=[{
        "path": "open é.txt", "digest": state["digest"], "edits": [{"old": "one", "new": "1"}]}])
    assert not stale["ok"] and buffer.text.startswith("ONE\n")

    editor.type(buffer, "typed later\n")
    turn = server.events("user.message")[0]["turnId"]
    assert server.ask("session/undo", turnId=turn)["conflicts"] == []
    assert buffer.text == f"one\ntwo\nunsaved {uris}typed later\n"
    head = assert_whole_chain(server)
    shown = far.run(f"cat closed.txt; ls; lockstep audit verify {server.session} --head {head}")
    assert shown.startswith(f"{uris}closed.txt\nopen "), shown
