"""The MCP project's own reference server, over both transports."""

import os
import subprocess
from pathlib import Path

import pytest
from harness.provider import Call

EVERYTHING = (Path(__file__).resolve().parents[2] / "node_modules"
              / "@modelcontextprotocol/server-everything/dist/index.js")

# Left alone, it would listen on every interface, at a fixed port. Node.js 18, which Debian 12 has,
# lacks the global `crypto`.
ON_LOOPBACK = """
globalThis.crypto ??= require("node:crypto").webcrypto;
const { Server } = require("node:net");
const listen = Server.prototype.listen;
Server.prototype.listen = function () {
  return listen.call(this, 0, "127.0.0.1", () => console.log(`PORT ${this.address().port}`));
};
"""


@pytest.fixture(params=["stdio", "http"])
def everything(request, require_program, scratch, env):
    node = require_program("node")
    if not EVERYTHING.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("run `npm ci` in tests/")
    if request.param == "stdio":
        yield {"command": node, "args": [str(EVERYTHING), "stdio"], "startTimeout": 80}
        return
    (scratch / "loopback.cjs").write_text(ON_LOOPBACK)
    with subprocess.Popen([node, "-r", scratch / "loopback.cjs", EVERYTHING, "streamableHttp"],
                          env=env, stdout=subprocess.PIPE, text=True) as process:
        try:
            port = next(line.split()[1] for line in process.stdout if line.startswith("PORT "))
            yield {"url": f"http://127.0.0.1:{port}/mcp"}
        finally:
            process.kill()


def test_the_reference_server(serve, everything, provider, workspace):
    server = serve({**provider.settings(), "mcpServers": {"all": everything}},
                   capabilities={"experimental": {"lockstep": {"version": 1, "questions": True}}})
    server.approve = "allow"
    tools = {tool["name"]: tool for tool in server.request("tool/list")["tools"]}
    assert tools["mcp__all__get-sum"]["inputSchema"]["required"] == ["a", "b"]

    provider.add(Call("mcp__all__get-sum", {"a": 2, "b": 40}), "Done.")
    assert server.prompt("Add.")["reason"] == "completed"
    assert "42" in provider.requests[1].last_result["content"][0]["text"]

    assert server.call("mcp__all__echo", message="é\n😀")["content"][0]["text"] == "Echo: é\n😀"
    assert server.call("mcp__all__echo")["error"]["code"] == "invalid_arguments"
    weather = server.call("mcp__all__get-structured-content", location="Chicago")
    assert "temperature" in weather["structuredContent"]
    image = [one for one in server.call("mcp__all__get-tiny-image")["content"] if "omitted" in one]
    assert [(one["type"], one["mimeType"]) for one in image] == [("image", "image/png")]

    # It adds this tool after the handshake, and then asks us for the roots.
    assert workspace.as_uri() in server.call("mcp__all__get-roots-list")["content"][0]["text"]

    provider.add("Done.")
    server.prompt("/args-prompt Lagos @all:demo://resource/static/document/features.md")
    sent = provider.requests[-1].messages[-1].text
    assert "weather in Lagos" in sent and "# Everything Server" in sent

    pending = server.start_call("mcp__all__trigger-elicitation-request")
    question = server.wait_for("question.asked")["data"]["questionId"]
    server.ask("question/respond", questionId=question, answer=None)
    assert "declined" in pending.wait()["content"][0]["text"]

    slow = "mcp__all__trigger-long-running-operation"
    assert server.call(slow, duration=0.2, steps=2)["ok"]
    asked = len(server.data("approval.resolved"))
    pending = server.start_call(slow, duration=600, steps=6000)
    server.wait_until(lambda: len(server.data("approval.resolved")) > asked)
    server.ask("session/cancel")
    assert pending.wait()["error"]["code"] == "cancelled"
    assert server.call("mcp__all__echo", message="still here")["ok"]
    assert server.data("notice") == []
