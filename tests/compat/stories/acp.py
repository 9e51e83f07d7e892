"""An editor that speaks the Agent Client Protocol."""

import json
from pathlib import Path

from harness.provider import STALL, Call, Reply
from harness.rpc import Connection
from stage import Noting

from .native import replace


class AcpClient(Noting, Connection):
    """ACP has one message on each line, in place of LSP's headers."""

    def send_bytes(self, data):
        super().send_bytes(data.partition(b"\r\n\r\n")[2] + b"\n")

    def _messages(self, output):
        return map(json.loads, output)

    def note_incoming(self, method, params):
        kind = params["update"]["sessionUpdate"] if method == "session/update" else ""
        if method == "fs/read_text_file":
            self.stage.note(method, once=params)
        else:
            self.stage.note(f"{method} {kind}".strip(), params=params)


def connect(stage, buffers):
    def write(params):
        buffers[params["path"]] = params["content"]
        Path(params["path"]).write_text(params["content"])
        return {}

    client = stage.connect(AcpClient(stage, [stage.binary, "acp"], stage.root, stage.env))
    client.handlers.update({
        "fs/read_text_file": lambda params: {"content": buffers[params["path"]]},
        "fs/write_text_file": write,
        "session/request_permission": lambda params: {"outcome": {
            "outcome": "selected", "optionId": params["options"][0]["optionId"]}}})
    client.request("initialize", {"protocolVersion": 1, "clientCapabilities": {
        "fs": {"readTextFile": True, "writeTextFile": True}}})
    return client


def story(stage):
    stage.write({"a": "saved\n"})
    stage.configure(stage.provider.settings())
    buffers = {str(stage.root / "a"): "unsaved\n"}
    place = {"cwd": str(stage.root), "mcpServers": []}
    client = connect(stage, buffers)
    session = {"sessionId": client.request("session/new", place)["sessionId"]}
    client.request("session/set_mode", {**session, "modeId": "ask"})
    stage.provider.add(
        Reply("Reading.", [Call("read_file", {"path": "a"}, "read")], reasoning="Hm."),
        Call("apply_patch", {"files": [replace("a", "unsaved\n", ("unsaved", "new"))]}, "patch"),
        Call("run_command", {"command": "echo made > b"}, "run"),
        Call("read_file", {"path": "../outside"}, "fail"), "Done.", STALL)
    buffers[str(stage.root / "b")] = "made\n"
    client.request("session/prompt", {**session, "prompt": [
        {"type": "text", "text": "Change it."},
        {"type": "resource_link", "uri": (stage.root / "a").as_uri(), "name": "a"}]})
    stage.note_files("a", "b")

    stalled = client.start("session/prompt", {**session, "prompt": [{"type": "text", "text": "?"}]})
    stage.provider.wait_for_requests(6)
    client.notify("session/cancel", session)
    stage.note("cancelled prompt", result=stalled.wait())
    client.refused("session/set_mode", **session, modeId="reckless")
    client.refused("session/load", **place, sessionId="0123456789abcdef")
    client.refused("no/such/method")
    client.request("session/close", session)

    later = connect(stage, buffers)
    later.request("session/list", {"cwd": str(stage.root)})
    later.request("session/load", {**session, **place})
