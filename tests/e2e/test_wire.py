"""Framing, lifecycle and bad input. After each fault, the server must go on."""

import io
import json
import select
import subprocess

import pytest
from harness.provider import STALL, Reply
from harness.rpc import TIMEOUT, RpcError, frame


def refusal(server, method, params=None):
    with pytest.raises(RpcError) as caught:
        server.request(method, params)
    return caught.value


def errors_without_id(server):
    return [one["error"] for one in server.messages if "error" in one and one["id"] is None]


def test_initialize_answers_every_client_with_the_protocol_version(serve):
    for native in (True, False):
        result = serve(initialize=False).initialize(native=native)
        assert result["capabilities"]["experimental"]["lockstep"] == {"version": 1}
        assert "session/prompt" in result["capabilities"]["experimental"]["lockstepMethods"]
        assert ("codeActionProvider" in result["capabilities"]) is not native


def test_requests_are_refused_before_initialize_and_after_shutdown(serve):
    server = serve(initialize=False)
    assert refusal(server, "session/new").code == -32002
    server.notify("textDocument/didOpen", {})
    server.initialize()
    assert refusal(server, "initialize").code == -32600
    assert server.request("shutdown") is None
    assert refusal(server, "tool/list").code == -32600
    server.notify("exit")
    assert server.process.wait(TIMEOUT) == 0


def test_exit_without_shutdown_is_a_failure(serve):
    server = serve()
    server.notify("exit")
    assert server.process.wait(TIMEOUT) == 1


def test_a_failed_initialize_can_be_repeated(serve):
    server = serve(initialize=False)
    assert "`params.rootUri` must be a string" in refusal(
        server, "initialize", {"rootUri": 3}).message
    assert server.initialize()["serverInfo"]["name"] == "lockstep"


@pytest.mark.parametrize("data, code, cause", [
    (frame(b'{"jsonrpc": "2.0",'), -32700, "not valid JSON"),
    (frame(b'{"a": "\xff"}'), -32700, "not valid JSON"),
    (frame(b""), -32700, "not valid JSON"),
    (frame(b"[" * 100_000), -32700, "nested more than 128"),
    (b'{"jsonrpc": "2.0", "id": 1, "method": "tool/list"}\n', -32700, "Content-Length"),
    (b"Content-Type: text/plain\r\n\r\n{}", -32700, "Content-Length header is missing"),
    (b"Content-Length: many\r\n\r\n{}", -32700, "not a number"),
    (frame([]), -32600, "Batches"),
    (frame(7), -32600, "must be a JSON object"),
    (frame({"method": "tool/list"}), -32600, "jsonrpc"),
    (frame({"jsonrpc": "2.0", "method": 5}), -32600, "`method`"),
    (frame({"jsonrpc": "2.0", "id": {}, "method": "tool/list"}), -32600, "`id`"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_a_bad_frame_gets_one_error(serve, data, code, cause):
    server = serve()
    server.send_bytes(data)
    assert server.request("tool/list")["tools"]
    [error] = errors_without_id(server)
    assert error["code"] == code and cause in error["message"]


def test_a_frame_over_the_limit_is_refused_without_being_held(serve):
    server = serve()
    before = server.memory_mib("VmHWM")
    server.send_bytes(frame(b'"' + b"x" * (64 << 20) + b'"'))
    assert server.request("tool/list")["tools"]
    [error] = errors_without_id(server)
    assert "64 MiB" in error["message"]
    assert server.memory_mib("VmHWM") - before < 32


def test_wrong_requests_name_their_fault(serve):
    server = serve()
    assert refusal(server, "session/fly").code == -32601
    server.notify("$/unknown")
    for method, params, cause in [
        ("session/new", {"mode": "yolo"}, '`params.mode` must be one of "auto", "ask", "plan"'),
        ("session/new", [1], "`params` must be an object"),
        ("session/prompt", {"sessionId": server.session, "text": 1}, "`params.text` must be"),
        ("session/prompt", {"sessionId": server.session, "text": " "}, "prompt is empty"),
        ("session/cancel", {}, "`params.sessionId` must be a string, but it is missing"),
        ("session/load", {"sessionId": server.session, "afterSeq": -1}, "at least 0"),
    ]:
        error = refusal(server, method, params)
        assert error.code == -32602 and cause in error.message
    for session in ("nope", "../sessions/" + server.session, ""):
        assert refusal(server, "session/load", {"sessionId": session}).data["code"] == "not_found"


def test_with_no_model_the_error_says_how_to_set_one(serve):
    server = serve()
    error = refusal(server, "session/prompt", {"sessionId": server.session, "text": "Hello"})
    assert '"model"' in error.message and "config.json" in error.message


def test_with_no_folder_open_the_error_says_so(serve):
    assert "Open a folder" in refusal(serve(rootUri=None), "session/new").message


def test_a_request_can_be_cancelled(serve):
    server = serve({"mode": "ask"})
    pending = server.start_call("run_command", command="true")
    server.open_approval()
    server.notify("$/cancelRequest", {"id": pending.id})
    assert pending.wait()["error"]["code"] == "cancelled"
    assert server.data("approval.resolved")[0]["decision"] == "cancelled"


def test_the_end_of_input_finishes_a_running_turn(serve, provider):
    provider.add(Reply(["Thinking", STALL]))
    server = serve(provider.settings())
    server.start_turn("Go")
    server.wait_until(lambda: server.streamed("text"))
    assert server.close() == 0
    assert server.data("turn.finished")[0]["reason"] == "cancelled"


def test_input_and_output_may_be_files(binary, workspace, env, scratch):
    (scratch / "in").write_bytes(b"".join(
        frame({"jsonrpc": "2.0", "id": method, "method": method,
               "params": {"rootUri": workspace.as_uri(), "capabilities": {}}})
        for method in ("initialize", "tool/list")))
    with open(scratch / "in") as given, open(scratch / "out", "w") as taken:
        subprocess.run([binary, "serve", "--stdio"], stdin=given, stdout=taken, env=env,
                       check=True, timeout=TIMEOUT)
    assert b'"id":"tool/list","result":{"tools"' in (scratch / "out").read_bytes()


def test_a_client_that_stops_reading_is_no_longer_read_from(binary, workspace, env):
    def request(method, **params):
        return frame({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})

    with subprocess.Popen([binary, "serve"], env=env, stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, bufsize=0) as server:
        server.stdin.write(request("initialize", rootUri=workspace.as_uri(), capabilities={}))
        # Each answer repeats its id. A pipe that stays full is how a refusal to read shows.
        big = frame({"jsonrpc": "2.0", "id": "x" * 4000, "method": "none"})
        sent = 0
        while sent < 10_000 and select.select([], [server.stdin], [], 2)[1]:
            server.stdin.write(big)
            sent += 1
        assert sent < 10_000, "40 MB of answers are being held"
        answers = io.BufferedReader(server.stdout)
        for _ in range(sent + 1):
            header = answers.readline() + answers.readline()
            last = json.loads(answers.read(int(header.split()[1])))
        assert last["error"]["code"] == -32601
