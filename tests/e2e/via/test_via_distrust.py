"""What the edge lets across, with the test itself in the place of the far server."""

import json
import os
import subprocess

import pytest
from harness.rpc import RpcError, frame

START = {"line": 0, "character": 0}
RANGE = {"start": START, "end": START}
EDITS = [{"range": RANGE, "newText": "x"}]


class FarEnd:
    """Frames through two named pipes. Heartbeats are skipped."""

    def __init__(self, folder):
        self.input = open(folder / "in", "rb")
        self.output = open(folder / "out", "wb", buffering=0)
        self.seen = []

    def send(self, message):
        self.output.write(frame(message))

    def until(self, wanted):
        while header := self.input.readline():
            body = self.input.read(int(header.split()[1]) + 2)[2:]
            self.seen.append(body)
            if wanted(body):
                return body
        raise EOFError

    def message(self, method=None):
        return json.loads(self.until(
            lambda body: body.startswith(b"{") and json.loads(body).get("method") == method))

    def ask(self, method, **params):
        self.send({"id": "mine", "method": method, "params": params})
        return self.message()

    def answer(self, method, result):
        asked = self.message(method)
        self.send({"id": asked["id"], "result": result})
        return asked["params"]

    def http(self, number, request):
        self.send(b"!o%d " % number)
        self.send(b"!d%d %s" % (number, request.encode()))
        self.until(lambda body: body == b"!c%d " % number)
        return b"".join(body.partition(b" ")[2] for body in self.seen
                        if body.startswith(b"!d%d " % number)).decode()


@pytest.fixture
def ends(binary, scratch, workspace, serve, provider, env):
    """The editor's end and the far one. The workspace is `scratch/there` on the far side."""
    folder = scratch / "there"
    folder.mkdir()
    for name in ("in", "out"):
        os.mkfifo(folder / name)
    greeting = subprocess.check_output([binary, "--far"], text=True).strip()
    (folder / "lockstep").write_text(f"""#!/bin/sh
        echo '{greeting}'; [ $# = 1 ] && exit
        [ -e {folder}/used ] && exit; touch {folder}/used
        cat {folder}/out & exec cat > {folder}/in""")
    (folder / "lockstep").chmod(0o755)
    # A preset that has an address and a key, but that the user has not chosen.
    env.update(AZURE_OPENAI_ENDPOINT=provider.url, AZURE_OPENAI_API_KEY="azure-0123456789")
    server = serve(initialize=False, flags=[
        "--via", f"env PATH={folder}:/usr/bin:/bin", "--map", f"{workspace}={folder}",
        "--timeout", "600"])
    starting = server.start("initialize", {
        "rootUri": workspace.as_uri(), "initializationOptions": provider.settings(),
        "capabilities": {"experimental": {"lockstep": {"version": 1}}}})
    far = FarEnd(folder)
    far.root = folder.as_uri()
    far.answer("initialize", {"capabilities": {
        "documentFormattingProvider": True,
        "textDocumentSync": {"change": 2, "willSaveWaitUntil": True},
        "executeCommandProvider": {"commands": ["lockstep.undo", "terminal.send"]}}})
    server.capabilities = starting.wait()["capabilities"]
    yield server, far
    server.close()
    far.input.close()
    far.output.close()


def test_the_editor_is_asked_nothing_about_other_files(ends, workspace, scratch, home):
    server, far = ends
    (workspace / "link").symlink_to(home)
    inside = server.editor.open("a.txt", "")
    outside = server.editor.open(home / "b.txt", "private")
    linked = server.editor.open("link/c.txt", "private")
    server.editor.type(outside, "private")
    there = far.message("textDocument/didOpen")["params"]["textDocument"]["uri"]
    assert there == far.root + "/a.txt"

    def change(uri):
        return {"textDocument": {"uri": uri, "version": 1}, "edits": EDITS}

    for uri in (outside.uri, linked.uri, inside.uri, far.root + "/../home/b.txt",
                far.root + "/%2e%2e/home/b.txt", far.root + "/link/c.txt", far.root + "2/a.txt",
                "https://example.com/", "command:terminal.send", 7):
        for method, params in [
                ("workspace/applyEdit",
                 {"edit": {"documentChanges": [change(there), change(uri)]}}),
                ("document/moved", {"oldUri": there, "newUri": uri}),
                *((name, {"uri": uri}) for name in (
                    "document/save", "document/reload", "window/showDocument", "editor/symbols",
                    "editor/diagnostics", "editor/definition", "editor/references",
                    "editor/rename"))]:
            assert far.ask(method, **params)["error"]["data"] == {"code": "outside_workspace"}
    for edit in ({"changes": {outside.uri: EDITS}},
                 {"documentChanges": [{"kind": "delete", "uri": outside.uri}]}):
        assert "error" in far.ask("workspace/applyEdit", edit=edit)
    for method in ("workspace/configuration", "client/registerCapability"):
        assert far.ask(method)["error"]["data"] == {"code": "denied"}
    far.send({"method": "remote/status", "params": {"state": "forged"}})
    far.send({"method": "workspace/applyEdit", "params": {}})

    smuggling = {"changes": {outside.uri: EDITS},
                 "documentChanges": [{**change(there), "kind": "delete", "uri": outside.uri}]}
    assert far.ask("workspace/applyEdit", edit=smuggling)["result"] == {"applied": True}
    assert server.received("workspace/applyEdit") == [
        {"edit": {"documentChanges": [change(inside.uri)]}}]
    assert [one["method"] for one in server.messages if "method" in one] == [
        "remote/status", "remote/status", "workspace/applyEdit"]
    assert b"private" not in b"".join(far.seen)


def test_a_buffer_whose_file_becomes_a_link_is_withdrawn(ends, workspace, home):
    server, far = ends
    buffer = server.editor.open("a.txt", "")
    there = far.message("textDocument/didOpen")["params"]["textDocument"]["uri"]
    (home / "b.txt").write_text("private")
    (workspace / "a.txt").symlink_to(home / "b.txt")
    for method in ("document/reload", "document/save"):
        assert far.ask(method, uri=there, version=1)["error"]["data"]["code"] == "outside_workspace"
    server.editor.reload_if_current({"uri": buffer.uri, "version": 1})
    far.message("textDocument/didClose")
    assert buffer.text == "private" and b"private" not in b"".join(far.seen)
    server.wait_until(lambda: "has become a link" in str(server.received("window/showMessage")))


def test_sensitive_files_stay_at_home(ends, workspace):
    """The editor's folder need not be the far one's: it may be a copy with the secrets in it."""
    server, far = ends
    for name in (".env", ".ssh/config", "tls.key"):
        for method in ("window/showDocument", "editor/symbols"):
            assert "secrets" in far.ask(method, uri=f"{far.root}/{name}")["error"]["message"]
    (workspace / "settings").symlink_to(".env")
    for name in (".env", "settings"):
        server.editor.type(server.editor.open(name, "private"), "private")
    server.editor.open("public.pem", "")
    assert far.message("textDocument/didOpen")["params"]["textDocument"]["uri"].endswith(".pem")
    assert b"private" not in b"".join(far.seen)


def test_lockstep_s_own_files_stay_at_home(sshd, serve, scratch, configure):
    """With a root above them, as when the editor is started in the home folder."""
    sshd.profile.write_text(f"tee {scratch}/stream | sh; exit\n")
    file = configure({})
    server = serve(root=scratch, flags=["--via", sshd.via])
    server.editor.open(file, "private")
    other = server.editor.open(scratch / "a.txt", "public")
    assert server.request("document/digest", {"uri": other.uri})["source"] == "buffer"
    server.close()
    stream = (scratch / "stream").read_text()
    assert "public" in stream and "private" not in stream


def test_answers_name_only_the_workspace(ends, workspace, home):
    server, far = ends
    inside, outside = (workspace / "a.txt").as_uri(), (home / "private.txt").as_uri()
    server.editor.diagnostics = [{"uri": uri, "message": inside} for uri in (inside, outside)]
    assert far.ask("editor/diagnostics")["result"] == {
        "diagnostics": [{"uri": far.root + "/a.txt", "message": inside}]}
    server.handlers["editor/rename"] = lambda _: {"changes": [{"uri": inside}, {"uri": outside}]}
    assert "outside" in far.ask("editor/rename", uri=far.root + "/a.txt")["error"]["message"]

    with pytest.raises(RpcError, match="outside the folders"):
        server.request("document/digest", {"uri": outside})
    prompt = server.start("session/prompt", {"sessionId": "s", "text": inside, "context": [
        {"uri": outside}, {"uri": inside}, {"uri": "mcp:a:b"}]})
    assert far.answer("session/prompt", {"turnId": "t"}) == {
        "sessionId": "s", "text": inside,
        "context": [{"uri": far.root + "/a.txt"}, {"uri": "mcp:a:b"}]}
    prompt.wait()
    assert "left out of the prompt" in server.received("window/showMessage")[0]["message"]
    assert b"private" not in b"".join(far.seen)

    own = {"title": "Undo", "command": "lockstep.undo"}
    actions = server.start("textDocument/codeAction", {"textDocument": {"uri": inside}})
    far.answer("textDocument/codeAction", [
        {"title": "Run", "command": "terminal.send"},
        {"title": "Undo", "command": own, "edit": {"changes": {outside: EDITS}}}])
    assert actions.wait() == [{"title": "Undo", "command": own}]
    assert server.capabilities == {"textDocumentSync": {"change": 2}, "workspace": {},
                                   "executeCommandProvider": {"commands": ["lockstep.undo"]}}


def test_only_the_chosen_providers_model_endpoints_can_be_reached(ends, provider):
    _, far = ends
    ask = "{} HTTP/1.1\r\nlockstep-provider: {}\r\n{}\r\n".format
    assert "is not set up" in far.http(1, ask("GET /provider", "azure", ""))
    for number, line in enumerate(["GET /v1/files", f"GET {provider.url}/models",
                                   f"CONNECT 127.0.0.1:{provider.port}"], 2):
        assert far.http(number, ask(line, "scripted", "")).startswith("HTTP/1.1 400")
    assert "at most 64 MiB" in far.http(
        5, ask("POST /provider", "scripted", f"content-length: {65 << 20}\r\n"))
    assert provider.connections == 0
    assert '"id": "model"' in far.http(6, ask("GET /provider", "scripted", ""))


@pytest.mark.parametrize("frames, reason", [
    ([b"!o%d " % number for number in range(1, 18)], "more than 16 model requests"),
    ([b"!o1 ", b"!o1 "], "out of turn"),
    ([b"!o1 ", b"!d1 " + bytes(2 << 20)], "more than it was allowed"),
    ([b"!?"], "cannot be read")], ids=["many", "twice", "flood", "garbage"])
def test_a_broken_limit_ends_the_connection(ends, frames, reason):
    server, far = ends
    for one in frames:
        far.send(one)
    server.wait_until(lambda: reason in str(server.received("remote/status")))
