"""Requests that overlap, and input that must not cost a session its future."""

import json
import os
import subprocess
import threading

import pytest
from harness.provider import STALL, Call, HttpError, Reply
from harness.rpc import TIMEOUT, frame


def test_cancel_is_answered_after_every_turn_that_it_ends(serve, provider):
    provider.add(STALL)
    server = serve(provider.settings())
    server.start_turn("go")
    provider.wait_for_requests(1)
    server.start_call("list_files")
    cancel = server.start("session/cancel", {"sessionId": server.session})
    cancel.wait()
    order = [message.get("id") or message["params"].get("event", {}).get("type")
             for message in server.messages]
    assert "turn.finished" in order[:order.index(cancel.id)]


def test_configure_is_answered_after_its_event_even_as_a_turn_ends(serve):
    server = serve()
    for _ in range(200):
        server.start_call("list_files")
    for step in range(200):
        server.ask("session/configure", title=f"Title {step}")
        assert server.data("session.configured")[-1]["title"] == f"Title {step}"


def test_a_session_can_be_deleted_while_it_is_being_read(serve, state):
    server = serve()
    for _ in range(10):
        server.call("list_files", padding=["x"] * 20_000)
    params = {"sessionId": server.session}
    pending = [server.start("session/load", params), server.start("session/delete", params)]
    assert pending[0].wait()["events"] and pending[1].wait() is None
    assert list((state / "sessions").iterdir()) == []


def test_closing_a_session_is_not_an_update(serve, state):
    server = serve()
    log = state / "sessions" / server.session / "events.jsonl"
    os.utime(log, (86400, 86400))
    server.ask("session/close")
    assert server.request("session/list")["sessions"][0]["updatedAt"].startswith("1970-01-02")


@pytest.mark.parametrize("earlier", [[], ["hello"]])
def test_a_prompt_too_long_for_the_model_does_not_block_the_next(serve, provider, earlier):
    provider.default = "noted"
    server = serve(provider.settings(contextWindow=16_000))
    for text in earlier:
        server.prompt(text)
    assert server.prompt("word " * 40_000)["reason"] == "limit"
    assert server.prompt("a shorter one")["reason"] == "completed"
    assert provider.requests[-1].prompt.endswith("a shorter one")


def test_steering_during_a_request_that_overflows_is_kept(serve, provider, workspace):
    (workspace / "long").write_text("a line of text\n" * 1500)
    steered = threading.Event()

    def overflow(_):
        steered.wait(TIMEOUT)
        return HttpError(400, "maximum context length exceeded", code="context_length_exceeded")

    provider.add(Call("read_file", {"path": "long"}), overflow, "the summary")
    provider.default = Reply("done")
    server = serve(provider.settings())
    turn = server.start_turn("read it")
    provider.wait_for_requests(2)
    server.start_turn("and answer in French")
    steered.set()
    assert server.finish(turn)["reason"] == "completed"
    assert server.data("context.compacted") and "in French" in provider.requests[-1].text


@pytest.mark.parametrize("closed", [False, True])
def test_bad_frames_are_answered_when_nobody_reads_stderr(binary, workspace, env, closed):
    unread, stderr = os.pipe()
    if closed:
        os.close(unread)
    hello = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"capabilities": {}}}
    try:
        ended = subprocess.run([binary, "serve"], cwd=workspace, env=env, timeout=TIMEOUT,
                               input=frame(b"{") * 1000 + frame(json.dumps(hello).encode()),
                               stdout=subprocess.PIPE, stderr=stderr)
    finally:
        os.close(stderr)
        if not closed:
            os.close(unread)
    assert ended.returncode == 0
    assert ended.stdout.count(b"-32700") == 1000 and b"serverInfo" in ended.stdout
