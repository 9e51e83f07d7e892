"""The corners of MCP's streamable HTTP transport that the reference server does not reach."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from harness.rpc import TIMEOUT


def answer(message, text):
    return {"jsonrpc": "2.0", "id": message["id"],
            "result": {"content": [{"type": "text", "text": text}]}}


class Handler(BaseHTTPRequestHandler):
    """A test sets `server.on_call` and `server.on_get`."""

    def log_message(self, *_):
        pass

    def reply(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in {"Content_Type": "application/json", **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    def events(self, text):
        self.reply(200, text.encode(), Content_Type="text/event-stream")

    def note(self, what):
        with self.server.changed:
            self.server.seen.append((what, self.headers))
            self.server.changed.notify_all()

    def do_POST(self):
        site = self.server
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        method = message["method"]
        self.note(method)
        if method == "initialize":
            site.session += 1
            result = {"protocolVersion": "2025-06-18",
                      "capabilities": {"tools": {"listChanged": site.on_get is not None}}}
            self.reply(200, {"jsonrpc": "2.0", "id": message["id"], "result": result},
                       Mcp_Session_Id=str(site.session))
        elif self.headers["Mcp-Session-Id"] != str(site.session):
            self.reply(404)
        elif "id" not in message:
            self.reply(202)
        elif method == "tools/call":
            site.on_call(self, message)
        else:
            tools = [{"name": name} for name in site.tools]
            self.reply(200, {"jsonrpc": "2.0", "id": message["id"], "result": {"tools": tools}})

    def do_GET(self):
        self.note("GET")
        if self.path in self.server.documents:
            self.reply(200, self.server.documents[self.path])
            return
        self.server.on_get(self)

    def do_DELETE(self):
        self.note("DELETE")
        self.reply(200)


@pytest.fixture
def site():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as made:
        made.seen, made.session, made.tools, made.on_get = [], 0, ["t"], None
        made.documents = {}
        made.changed = threading.Condition()
        made.on_call = lambda handler, message: handler.reply(200, answer(message, "plain"))
        made.methods = lambda: [what for what, _ in made.seen]
        threading.Thread(target=made.serve_forever, args=(0.02,), daemon=True).start()
        yield made
        made.shutdown()


@pytest.fixture
def server(site, serve, env):
    env["MY_TOKEN"] = "fake-token-0123"
    entry = {"url": f"http://127.0.0.1:{site.server_port}/mcp",
             "headers": {"Authorization": "Bearer ${MY_TOKEN}"}}
    return serve({"mcpServers": {"s": entry}, "rules": [{"tool": "mcp__*", "decision": "allow"}]})


def wait_to_see(site, method, times=1):
    with site.changed:
        assert site.changed.wait_for(lambda: site.methods().count(method) >= times, TIMEOUT)


def test_headers_and_the_end_of_the_session(site, server):
    assert server.call("mcp__s__t")["content"][0]["text"] == "plain"
    assert server.close() == 0
    assert site.methods() == ["server/discover", "initialize", "notifications/initialized",
                              "tools/list", "tools/call", "DELETE"]
    assert all(headers["Authorization"] == "Bearer fake-token-0123" for _, headers in site.seen)
    assert site.seen[0][1]["Accept"] == "application/json, text/event-stream"
    assert [(headers["Mcp-Session-Id"], headers["MCP-Protocol-Version"])
            for _, headers in site.seen] == [(None, "2026-07-28"), (None, None),
                                             *[("1", "2025-06-18")] * 4]


def test_an_expired_session_is_begun_again(site, server):
    assert server.call("mcp__s__t")["ok"]
    site.session += 1
    assert server.call("mcp__s__t")["ok"]
    assert site.methods().count("initialize") == 2


def test_a_stream_is_resumed_after_the_wait_that_it_asks_for(site, server):
    times = []

    def begin(handler, message):
        def resume(again):
            times.append(time.monotonic())
            again.events(f"id: e2\ndata: {json.dumps(answer(message, 'resumed'))}\n\n")
        site.on_get = resume
        times.append(time.monotonic())
        handler.events("id: e1\nretry: 1300\ndata:\n\n")
    site.on_call = begin
    assert server.call("mcp__s__t")["content"][0]["text"] == "resumed"
    assert site.seen[-1][1]["Last-Event-ID"] == "e1" and times[1] - times[0] >= 1.3
    assert site.methods().count("tools/call") == 1


def test_a_change_of_tools_arrives_on_the_listening_stream(site, server):
    listed = threading.Event()

    def announce(handler):
        listed.wait(TIMEOUT)
        changed = {"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}
        handler.events(f"retry: 1\ndata: {json.dumps(changed)}\n\n")
        site.on_get = lambda again: again.reply(405)
    site.on_get = announce
    assert server.call("mcp__s__t")["ok"]
    site.tools = ["new"]
    listed.set()
    wait_to_see(site, "GET", 2)
    assert server.call("mcp__s__new")["ok"]
    assert server.call("mcp__s__t")["error"]["code"] == "unknown_tool"


def test_a_cancel_is_sent_as_a_notification(site, server):
    site.on_call = lambda handler, message: handler.rfile.read(1)
    pending = server.start_call("mcp__s__t")
    wait_to_see(site, "tools/call")
    server.ask("session/cancel")
    assert pending.wait()["error"]["code"] == "cancelled"
    wait_to_see(site, "notifications/cancelled")


@pytest.mark.parametrize("fault, complaint", [
    (lambda handler: handler.reply(401, b"fake-token-0123 is stale"), "HTTP 401: [redacted] is"),
    (lambda handler: handler.reply(405), '"sse" transport is not supported'),
    (lambda handler: handler.reply(307, Location="/elsewhere"), "Redirects are not followed"),
    (lambda handler: handler.reply(200, b"<html>"), "not JSON-RPC: <html>"),
    (lambda handler: handler.events(": bye\n\n"), "without an answer"),
    (lambda handler: None, "cannot be reached"),
])
def test_a_fault_costs_one_call(site, server, fault, complaint):
    working, site.on_call = site.on_call, lambda handler, message: fault(handler)
    assert complaint in server.call("mcp__s__t")["error"]["message"]
    site.on_call = working
    assert server.call("mcp__s__t")["ok"]


@pytest.mark.parametrize("resource, issuer, complaint", [
    ({"resource": "/other"}, {}, "not its own `url`"),
    ({}, {"issuer": "/other"}, "claims to be"),
    ({}, {"code_challenge_methods_supported": ["plain"]}, "does not offer PKCE"),
    ({}, {"authorization_endpoint": "javascript:alert(1)"}, "must be https"),
    ({}, {"token_endpoint": "http://tokens.invalid/"}, "must be https"),
    ({}, {}, "oauth.clientId"),
])
def test_sign_in_stops_at_unsafe_or_lacking_metadata(site, cli, resource, issuer, complaint):
    origin = f"http://127.0.0.1:{site.server_port}"

    def here(document):
        return {name: origin + value if value[0] == "/" else value
                for name, value in document.items()}
    site.on_get = lambda handler: handler.reply(404)
    site.documents = {
        "/.well-known/oauth-protected-resource": here(
            {"resource": "/mcp", "authorization_servers": [origin + "/tenant"], **resource}),
        "/tenant/.well-known/openid-configuration": here(
            {"issuer": "/tenant", "authorization_endpoint": "/a", "token_endpoint": "/t",
             "code_challenge_methods_supported": ["S256"], **issuer})}
    done = cli("login", f"{origin}/mcp", "--no-open")
    assert (done.returncode, done.stdout) == (1, "") and complaint in done.stderr
