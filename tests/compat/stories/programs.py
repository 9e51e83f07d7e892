"""What extensions and MCP servers are sent, and what their answers do."""

import json
import shutil
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness.provider import Call
from matching import TEXT

from . import peer

HTTP_HEADERS = ("Content-Type", "Accept", "Authorization", "Mcp-Session-Id", "Mcp-Protocol-Version")


def entry(stage, role, **more):
    folder = stage.scratch / "peer"
    folder.mkdir()
    return {"command": sys.executable, "timeout": 60, "startTimeout": 60,
            "args": [shutil.copy(peer.__file__, folder), role, str(folder / "heard")],
            "permissions": {"write": [str(folder)]}, **more}


def note_message(stage, channel, message, **more):
    if message.get("method") == "initialize" and channel != "extension":
        # Lockstep offers MCP's latest revision, and must go on accepting the peer's older one.
        message["params"]["protocolVersion"] = TEXT
    if "progressToken" in message.get("params", {}).get("_meta", {}):
        message["params"]["_meta"]["progressToken"] = TEXT
    name = message.get("method") or f"answer to {message['id']}"
    stage.note(f"{channel} {name}", hasId="id" in message, **more,
               **{key: value for key, value in message.items() if key != "id"})


def note_heard(stage, channel):
    for line in (stage.scratch / "peer/heard").read_text().splitlines():
        note_message(stage, channel, json.loads(line))


def extension(stage):
    stage.write({"a": "a private word\n"})
    server = stage.serve({"extensions": {"peer": entry(
        stage, "extension", overrides=["list_files"], options={"level": 2})}})
    server.approve = "allow"
    stage.provider.add(
        Call("run_command", {"command": "rm a"}, "denied"),
        Call("run_command", {"command": "cat a"}, "asked"),
        Call("apply_patch", {"files": [{"path": "b", "digest": None, "content": ""}]}, "patch"),
        Call("ext__peer__echo", {"word": "hello"}, "echo"), Call("ext__peer__fail", {}, "fail"),
        Call("list_files", {}, "overridden"), "Done.")
    server.prompt("Go.")
    request = stage.provider.requests[0]
    stage.note("model", appended="Scripted addition." in request.text,
               offered={name: name in request.tools for name in ("search", "ext__peer__echo")})
    server.close()
    note_heard(stage, "extension")


class McpOverHttp(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, status, body=b""):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Mcp-Session-Id", "one")
        self.end_headers()
        self.wfile.write(body)

    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        note_message(self.server.stage, "http", message, headers={
            name: self.headers[name] for name in HTTP_HEADERS if name in self.headers})
        if "id" not in message:
            return self.reply(202)
        result = peer.mcp(message["method"], message.get("params", {}), ask=lambda _: None)
        self.reply(200, json.dumps({"jsonrpc": "2.0", "id": message["id"],
                                    "result": result}).encode())

    def do_DELETE(self):
        self.server.stage.note("http DELETE", session=self.headers["Mcp-Session-Id"])
        self.reply(200)


def mcp(stage):
    site = stage.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), McpOverHttp))
    site.stage = stage
    threading.Thread(target=site.serve_forever, args=(0.02,), daemon=True).start()
    stage.callback(site.shutdown)
    stage.env["SITE_WORD"] = "fake-word"
    server = stage.serve({"mcpServers": {"local": entry(stage, "mcp"), "remote": {
        "url": f"http://127.0.0.1:{site.server_port}/mcp",
        "headers": {"Authorization": "Bearer ${SITE_WORD}"}}}})
    server.approve = "allow"
    for name in ("local__echo", "local__fail", "remote__echo"):
        server.call(f"mcp__{name}", word="hello")
    stage.note("tool/list", tools=[one for one in server.start("tool/list").wait()["tools"]
                                   if one["name"].startswith("mcp__")])
    server.close()
    note_heard(stage, "stdio")
