"""What happens when the way to a provider, or the provider, goes wrong."""

import email.utils
import json
import select
import shutil
import socket
import socketserver
import ssl
import subprocess
import sys
import threading
import time

import pytest
from harness.provider import (
    APIS, CUT, STALL, Call, HttpError, Raw, Reply, ScriptedProvider, StreamError)
from harness.rpc import TIMEOUT
from harness.waiting import eventually

every_api = pytest.mark.parametrize("api", APIS)

AT_ONCE = {"retry-after-ms": "1"}


def retries(server):
    return [notice["message"] for notice in server.data("notice") if notice.get("retry")]


def failure(server):
    finished = server.prompt("Go.")
    assert finished["reason"] == "error", finished
    return str(finished["error"])


def completes(server):
    return server.prompt("Go.")["reason"] == "completed"


def test_passing_statuses_are_retried_in_sight(serve, provider):
    statuses = [408, 409, 429, 500, 503, 529]
    provider.add(*(HttpError(status, "busy", AT_ONCE) for status in statuses), "Done.")
    server = serve(provider.settings(maxRetries=6))
    assert completes(server)
    assert retries(server) == [
        f"scripted answered HTTP {status}: busy. Retrying in a moment ({count} of 6)."
        for count, status in enumerate(statuses, 1)]
    assert all(request.body == provider.requests[0].body for request in provider.requests)


@pytest.mark.parametrize("answer, words", [
    (HttpError(400, "bad input"), "HTTP 400: bad input"),
    (HttpError(401, "who?"), "lockstep login scripted"),
    (HttpError(429, "pay up", code="insufficient_quota"), "pay up"),
    (HttpError(500, "no", {"x-should-retry": "false"}), "HTTP 500"),
    (HttpError(429, "later", {"retry-after": "7200"}), "a wait of 120 minutes"),
    (Raw(b"<html>Sign in</html>", headers={"Content-Type": "text/html"}), "no event stream"),
    (Raw(b"data: {broken\n\n"), "not JSON"),
    (Raw(b"\xff\x1b[2J" * 9999, status=418), "HTTP 418"),
], ids=["400", "401", "quota", "told-not-to", "long-wait", "html", "garbage", "binary"])
def test_lasting_faults_end_the_turn_but_not_the_session(serve, provider, answer, words):
    provider.add(answer, "Done.")
    server = serve(provider.settings())
    error = failure(server)
    assert words in error and len(error) < 5000
    assert len(provider.requests) == 1
    assert completes(server)


def test_the_provider_can_ask_for_a_retry_but_not_for_ever(serve, provider):
    provider.default = HttpError(400, "again", {"x-should-retry": "true", **AT_ONCE})
    assert "Gave up after 3 tries" in failure(serve(provider.settings(maxRetries=2)))
    assert len(provider.requests) == 3


def test_waits_last_as_long_as_asked_or_else_grow(serve, provider):
    def until_a_date(_):
        return HttpError(429, headers={
            "retry-after": email.utils.formatdate(time.time() + 30, usegmt=True)})

    provider.add(HttpError(500), HttpError(500), HttpError(429, headers={"retry-after": "0.3"}),
                 until_a_date)
    server = serve(provider.settings())
    turn = server.start_turn("Go.")
    server.wait_until(lambda: len(retries(server)) == 4)
    server.ask("session/cancel")
    assert server.finish(turn)["reason"] == "cancelled"
    told = [float(notice.split("Retrying in ")[1].split()[0]) for notice in retries(server)]
    assert 0.3 < told[0] <= 0.5 < told[1] <= 1 and told[2] == 0.3 and 10 < told[3] <= 30
    times = [request.time for request in provider.requests]
    assert len(times) == 4
    assert all(b - a >= wait - 0.06 for a, b, wait in zip(times, times[1:], told))


@every_api
@pytest.mark.parametrize("fault", [CUT, StreamError("busy", "overloaded_error")],
                         ids=["cut", "overloaded"])
def test_a_broken_stream_starts_again(serve, api, fault):
    with ScriptedProvider([Reply(["Half", fault]), "Whole."], api=api) as provider:
        server = serve(provider.settings())
        assert completes(server)
        assert len(retries(server)) == 1
        assert [message["text"] for message in server.data("model.message")] == ["Whole."]


@every_api
def test_a_lasting_error_in_a_stream_is_reported(serve, api):
    with ScriptedProvider([Reply(["Half", StreamError("no good")])], api=api) as provider:
        assert "no good" in failure(serve(provider.settings()))
        assert len(provider.requests) == 1


@pytest.mark.parametrize("stall", [STALL, Reply(["Half", STALL])], ids=["headers", "body"])
def test_a_silent_provider_is_left_and_asked_again(serve, provider, stall):
    provider.add(stall)
    provider.default = "Whole."
    server = serve(provider.settings(stallTimeout=0.5))
    assert completes(server)
    assert "Nothing came" in retries(server)[0]
    assert provider.abandoned.wait(TIMEOUT)


@every_api
@pytest.mark.parametrize("ending", [[CUT], []], ids=["dropped", "ended-early"])
def test_a_retry_never_repeats_a_tool_call(serve, api, ending):
    create = Call("apply_patch", {"files": [{"path": "a", "digest": None, "content": "x"}]}, "c1")

    def all_but_the_end(request):
        frames = list(APIS[api].stream(request, Reply(calls=[create])))
        closing_frames = {"openai-chat": 3, "anthropic": 2, "openai-responses": 1}[api]
        return Raw(frames[:-closing_frames] + ending)

    steps = [all_but_the_end, create, HttpError(500, headers=AT_ONCE), "Done."]
    with ScriptedProvider(steps, api=api) as provider:
        server = serve(provider.settings())
        assert completes(server)
        assert len(retries(server)) == 2
        assert [done["result"]["ok"] for done in server.data("tool.finished")] == [True]


@pytest.mark.parametrize("stall", [STALL, Reply(["Half", STALL]), Raw([b"{", STALL], status=500)],
                         ids=["headers", "body", "error-body"])
def test_cancel_hangs_up_on_the_provider(serve, provider, stall):
    provider.add(stall, "Done.")
    server = serve(provider.settings())
    turn = server.start_turn("Go.")
    provider.wait_for_requests(1)
    server.ask("session/cancel")
    assert server.finish(turn)["reason"] == "cancelled"
    assert provider.abandoned.wait(TIMEOUT)
    assert completes(server)


ENDLESS_LOOKUP = """
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
int getaddrinfo(const char* host, const char* port, const void* hints, void** found) {
  fclose(fopen(getenv("LOOKUP_BEGAN"), "w"));
  for (;;) pause();
}
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs LD_PRELOAD")
def test_cancel_and_exit_do_not_wait_for_a_name_lookup(serve, env, scratch, require_program):
    library, began = scratch / "lookup.so", scratch / "began"
    subprocess.run([require_program("cc"), "-shared", "-fPIC", "-o", library, "-xc", "-"],
                   input=ENDLESS_LOOKUP, text=True, check=True)
    env.update(LD_PRELOAD=str(library), LOOKUP_BEGAN=str(began),
               ASAN_OPTIONS="verify_asan_link_order=0")
    server = serve({"model": "p/m", "providers": {"p": {"baseUrl": "http://provider.invalid"}}})
    turn = server.start_turn("Go.")
    eventually(began.exists)
    server.ask("session/cancel")
    assert server.finish(turn)["reason"] == "cancelled"
    assert server.close() == 0


def test_a_reply_is_used_though_the_connection_lingers(serve, provider):
    provider.add(lambda request: Raw([*APIS[request.api].stream(request, Reply("Hi.")), STALL]))
    assert completes(serve(provider.settings(maxRetries=0)))


def test_an_unreachable_provider_is_named_with_advice(serve):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{not_listening.getsockname()[1]}"
        error = failure(serve({"model": "p/m", "providers": {
            "p": {"baseUrl": f"http://me:fake-password@{address}/v1", "maxRetries": 1}}}))
    assert f"Cannot reach {address}" in error and "server is running" in error
    assert "fake-password" not in error


def test_one_connection_serves_many_requests(serve, provider):
    provider.add(*(Call("list_files", {"limit": limit}) for limit in range(1, 6)), "Done.")
    assert completes(serve(provider.settings()))
    assert (len(provider.requests), provider.connections) == (6, 1)


def test_a_large_request_and_reply_arrive_whole(serve, provider):
    provider.add(Reply(["é" * 50_000] * 20))
    server = serve(provider.settings(contextWindow=10_000_000))
    assert server.prompt("x" * 3_000_000)["reason"] == "completed"
    assert "x" * 3_000_000 in provider.requests[0].prompt
    assert server.streamed("text") == "é" * 1_000_000


@pytest.mark.parametrize("status", [301, 302, 307, 308])
def test_no_key_follows_a_redirect(serve, env, provider, status):
    env["MY_KEY"] = "fake-key-for-one-host"
    with ScriptedProvider(default="Mine now.") as elsewhere:
        provider.add(HttpError(status, headers={"Location": elsewhere.url + "/chat/completions"}))
        error = failure(serve(provider.settings(apiKeyEnv="MY_KEY")))
        assert "follows no redirect" in error and elsewhere.url in error
        assert elsewhere.connections == 0


@pytest.fixture(scope="module")
def certificates(tmp_path_factory, require_program):
    """An authority, and what it signed for 127.0.0.1 and for another name."""
    folder = tmp_path_factory.mktemp("certificates")

    def make(name, *words):
        subprocess.run([require_program("openssl"), "req", "-x509", "-newkey", "ec", "-pkeyopt",
                        "ec_paramgen_curve:P-256", "-nodes", "-days", "2", "-subj", f"/CN={name}",
                        "-keyout", f"{name}.key", "-out", f"{name}.pem", *words],
                       cwd=folder, check=True, capture_output=True)

    make("authority")
    for name, alternative in (("right", "IP:127.0.0.1"), ("wrong", "DNS:other.invalid")):
        make(name, "-CA", "authority.pem", "-CAkey", "authority.key",
             "-addext", f"subjectAltName={alternative}")
    (folder / "hashed").mkdir()
    shutil.copy(folder / "authority.pem", folder / "hashed")
    subprocess.run(["openssl", "rehash", folder / "hashed"], check=True)
    return folder


def secured(certificates, name="right"):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificates / f"{name}.pem", certificates / f"{name}.key")
    return ScriptedProvider(default="Hi.", tls=context)


@pytest.mark.parametrize("way", ["caFile", "SSL_CERT_FILE", "CURL_CA_BUNDLE", "SSL_CERT_DIR"])
def test_a_private_authority_can_be_trusted(serve, env, certificates, way):
    trust = {way: str(certificates / ("hashed" if way == "SSL_CERT_DIR" else "authority.pem"))}
    if way != "caFile":
        env.update(trust)
    with secured(certificates) as provider:
        assert completes(serve(provider.settings(**(trust if way == "caFile" else {}))))
        assert len(provider.requests) == 1


@pytest.mark.parametrize("name, authority", [
    ("right", None), ("wrong", "authority.pem"), ("right", "wrong.pem"), ("right", "missing.pem"),
], ids=["unknown-authority", "wrong-name", "other-authority", "missing-file"])
def test_nothing_is_sent_to_a_server_that_cannot_be_verified(serve, certificates, name, authority):
    trust = {"caFile": str(certificates / authority)} if authority else {}
    with secured(certificates, name) as provider:
        server = serve(provider.settings(**trust))
        error = failure(server)
        assert "Cannot verify the certificate" in error and "caFile" in error
        assert (provider.requests, retries(server)) == ([], [])


def test_a_cancel_reaches_a_provider_that_prefers_http2(serve, certificates):
    with secured(certificates) as provider:
        provider.tls.set_alpn_protocols(["h2", "http/1.1"])
        provider.add(Reply(["Half", STALL]))
        server = serve(provider.settings(caFile=str(certificates / "authority.pem")))
        server.start_turn("Go.")
        server.wait_until(lambda: server.streamed("text") == "Half")
        provider.abandoned.clear()
        server.ask("session/cancel")
        assert provider.abandoned.wait(TIMEOUT)


class HttpProxy(socketserver.ThreadingTCPServer):
    """Takes every request, whatever host it names, to one port of this machine."""

    daemon_threads = True

    def __init__(self, port, refuse=False):
        super().__init__(("127.0.0.1", 0), None)
        self.port, self.refuse, self.heads = port, refuse, []
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def finish_request(self, client, _):
        first = client.recv(65536)
        self.heads.append(first.split(b"\r\n\r\n")[0].decode())
        if self.refuse:
            client.sendall(b"HTTP/1.1 407 Who\r\nContent-Length: 0\r\n\r\n")
            return
        with socket.create_connection(("127.0.0.1", self.port)) as upstream:
            if first.startswith(b"CONNECT"):
                client.sendall(b"HTTP/1.1 200 Connected\r\n\r\n")
            else:
                upstream.sendall(first)
            while True:
                source = select.select([client, upstream], [], [])[0][0]
                if not (data := source.recv(65536)):
                    return
                (upstream if source is client else client).sendall(data)


def test_a_proxy_carries_tls_without_seeing_the_key(serve, env, certificates):
    env["MY_KEY"] = "fake-key-in-a-tunnel"
    with secured(certificates) as provider, HttpProxy(provider.port) as proxy:
        assert completes(serve(provider.settings(
            httpProxy=proxy.url, apiKeyEnv="MY_KEY", caFile=str(certificates / "authority.pem"))))
        assert proxy.heads[0].startswith(f"CONNECT 127.0.0.1:{provider.port} ")
        assert "fake-key" not in json.dumps(proxy.heads)


def test_a_proxy_that_refuses_is_named_and_not_bypassed(serve, certificates):
    with secured(certificates) as provider, HttpProxy(provider.port, refuse=True) as proxy:
        error = failure(serve(provider.settings(httpProxy=proxy.url)))
        assert "HTTP proxy would not connect" in error and "407" in error
        assert (len(proxy.heads), provider.connections) == (1, 0)


def test_the_environments_proxy_applies_except_to_this_machine(serve, env, provider):
    provider.default = "Hi."
    with HttpProxy(provider.port) as proxy:
        env["http_proxy"] = proxy.url
        assert completes(serve(provider.settings()))
        assert proxy.heads == []
        assert completes(serve(provider.settings(baseUrl="http://provider.invalid/v1")))
        assert proxy.heads[0].startswith("POST http://provider.invalid/v1/chat/completions ")
