"""`lockstep proxy`, which may still be running when the server beside it is upgraded."""

import contextlib
import http.client
import json
import socket

from harness.provider import HttpError, Raw
from harness.rpc import TIMEOUT

KEY = "fake-key-0123456789-abcdefghij"
BODY = {"model": "model", "stream": True, "messages": [{"role": "user", "content": "Go."}]}


def send(stage, method, path, provider=None, body=None):
    with contextlib.closing(http.client.HTTPConnection("lockstep-proxy")) as link:
        link.sock = socket.socket(socket.AF_UNIX)
        link.sock.settimeout(TIMEOUT)
        link.sock.connect(str(stage.state / "proxy.sock"))
        link.request(method, path, body and json.dumps(body),
                     {"lockstep-provider": provider} if provider else {})
        response = link.getresponse()
        text = response.read().decode()
    kind = response.getheader("content-type")
    stage.note(f"{method} {path}", provider=provider, status=response.status, contentType=kind,
               retryAfter=response.getheader("retry-after"),
               answer=json.loads(text) if kind == "application/json" else text)


def story(stage):
    provider = stage.provider
    provider.key = KEY
    stage.configure({**provider.settings(apiKeyEnv="MY_KEY"), "keyProxy": True})
    stage.env["MY_KEY"] = KEY
    proxy = stage.start("proxy")
    del stage.env["MY_KEY"]
    proxy.stdout.readline()

    provider.add(Raw(f"data: {KEY}\n\n".encode()), HttpError(429, "Scripted", {"retry-after": "7"}),
                 "Through the proxy.")
    send(stage, "GET", "/providers")
    send(stage, "GET", "/provider", "scripted")
    for name in ("scripted", "scripted", "unknown"):
        send(stage, "POST", "/provider", name, BODY)
    send(stage, "GET", "/keys")
    stage.note("forwarded", body=provider.requests[0].body,
               authorization=provider.requests[0].headers["authorization"])

    server = stage.serve()
    server.request("model/list")
    server.prompt("Go.")
    stage.note("second proxy", code=stage.cli("proxy").returncode)
    proxy.terminate()
    stage.note("exit", code=proxy.wait(TIMEOUT))
