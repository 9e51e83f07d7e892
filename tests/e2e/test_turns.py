"""The agent loop and the tool pipeline, with a scripted model."""

import hashlib
import json
import socket
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from harness.provider import APIS, STALL, Call, Reply, ScriptedProvider
from harness.rpc import TIMEOUT, RpcError

READ = Call("read_file", {"path": "a.txt"})


def create(name):
    return Call("apply_patch", {"files": [{"path": name, "digest": None, "content": "new\n"}]})


def codes(server):
    return [data["result"].get("error", {}).get("code") for data in server.data("tool.finished")]


@pytest.fixture(autouse=True)
def sample_file(workspace):
    (workspace / "a.txt").write_text("one\n")


def test_the_demo_plays_the_main_job(binary, env):
    demo = Path(__file__).parents[2] / "scripts/demo.py"
    run = subprocess.run([sys.executable, "-B", demo, binary], env=env, capture_output=True,
                         text=True, timeout=TIMEOUT)
    assert run.returncode == 0, run.stdout + run.stderr
    for line in ("Refused (stale)", "Refused (outside_workspace)", "Exit code 0", "--model"):
        assert line in run.stdout


def test_a_turn_is_logged_in_a_chain_that_matches_the_notifications(serve, provider, state):
    provider.add(Reply("Looking.", [READ], reasoning="Hm."), "It says one.")
    server = serve(provider.settings())
    assert server.prompt("What is in a.txt?") == {"reason": "completed", "diff": "", "files": []}
    assert [event["type"] for event in server.events()] == [
        "session.started", "session.configured", "turn.started", "user.message",
        "context.started", "model.message", "model.usage", "tool.requested", "policy.decided",
        "tool.finished", "model.message", "model.usage", "turn.finished"]
    assert server.streamed("text") == "Looking.It says one."
    assert server.streamed("reasoning") == "Hm."

    log = state / "sessions" / server.session / "events.jsonl"
    previous = b""
    sent = server.received("session/event")
    assert len(sent) == len(log.read_bytes().splitlines())
    for seq, (line, told) in enumerate(zip(log.read_bytes().splitlines(), sent), 1):
        event = line[len('{"hash":"","event":') + 64:-1]
        previous = hashlib.sha256(previous + event).hexdigest().encode()
        assert line == b'{"hash":"%s","event":%s}' % (previous, event)
        assert (told["hash"].encode(), told["event"]) == (previous, json.loads(event))
        assert told["event"]["seq"] == seq
    assert all(path.stat().st_mode & 0o077 == 0 for path in [state, log.parent, log])


def test_a_large_string_is_kept_beside_the_log_and_still_reaches_the_model(serve, provider):
    provider.add("Read.")
    server = serve(provider.settings(contextWindow=1_000_000))
    text = "é" * 140_000
    server.prompt(text)
    reference = server.data("user.message")[0]["text"]
    assert reference == {"$blob": hashlib.sha256(text.encode()).hexdigest(), "size": 280_000}
    assert server.request("blob/read", {"digest": reference["$blob"]})["text"] == text
    assert provider.requests[0].prompt == text


def test_bad_calls_get_errors_and_the_turn_goes_on(serve, provider):
    provider.add([Call("fly"), Call("read_file", '{"path": '), Call("read_file", {"path": 3.5}),
                  Call("read_file", {}), Call("read_file", {"path": "a.txt", "limit": None})], "Ok")
    server = serve(provider.settings())
    assert server.prompt("Go")["reason"] == "completed"
    unknown, broken, mistyped, missing, fine = provider.requests[1].results
    texts = provider.requests[1].result_texts
    for result, text in zip((unknown, broken, mistyped, missing), texts):
        assert text.startswith("Error ({code}): {message}".format(**result["error"]))
    assert unknown["error"]["code"] == "unknown_tool" and "read_file" in unknown["error"]["message"]
    assert broken["error"]["code"] == "invalid_arguments"
    assert "`path` must be a string" in mistyped["error"]["message"]
    assert "`path` is required" in missing["error"]["message"]
    assert fine["content"] == "one\n"


def test_an_unreachable_provider_ends_the_turn_and_not_the_server(serve, provider):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{reserved.getsockname()[1]}/v1"
        server = serve(provider.settings(baseUrl=url, maxRetries=0))
        ending = server.prompt("Go")
    assert ending["reason"] == "error" and "127.0.0.1" in ending["error"]["message"]
    assert server.call("read_file", path="a.txt")["ok"]


def test_reads_run_side_by_side_and_a_write_waits_for_them(serve, provider):
    provider.add([READ, Call("list_files"), create("b.txt"), READ], "Done")
    server = serve(provider.settings())
    server.prompt("Go")
    assert [event["type"][5:] for event in server.events() if event["type"][:5] == "tool."] == [
        "requested", "requested", "finished", "finished", *["requested", "finished"] * 2]


def test_results_reach_the_model_in_the_order_of_their_calls(serve, provider, workspace):
    (workspace / "slow.txt").write_text("line\n" * 2_000_000)
    provider.add([Call("search", {"pattern": "(?i)absent"}), READ, Call("read_file")], "Done")
    serve(provider.settings()).prompt("Go")
    searched, read, refused = provider.requests[1].results
    assert (searched["matches"], read["content"], refused["ok"]) == ([], "one\n", False)


def test_a_call_id_that_the_provider_reuses_is_made_unique(serve, provider):
    provider.add(*[Call("list_files", id="call_0")] * 2, "Done")
    server = serve(provider.settings())
    assert server.prompt("Go")["reason"] == "completed"
    first, second = (data["callId"] for data in server.data("tool.finished"))
    assert first == "call_0" != second
    assert len(provider.requests[2].results) == 2


def test_steering_reaches_the_model_after_the_reply_that_it_interrupted(serve, provider):
    go_on = threading.Event()
    provider.add(Reply(["First ", go_on, "answer"]), "Second answer", "Third answer")
    server = serve(provider.settings())
    turn = server.start_turn("Go")
    server.wait_until(lambda: server.streamed("text"))
    assert server.start_turn("Also this") == turn
    go_on.set()
    assert server.finish(turn)["reason"] == "completed"
    dialogue = [message.text for message in provider.requests[1].messages]
    assert dialogue == ["Go", "First answer", "Also this"]

    server.close()
    later = serve(provider.settings())
    later.load(server.session)
    later.prompt("Again")
    assert [message.text for message in provider.requests[2].messages][:3] == dialogue


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("stage", ["request", "stream", "approval", "command"])
def test_cancel_at_any_stage_leaves_one_result_for_each_call(serve, workspace, api, stage):
    calls = [READ, Call("run_command", {"command": "echo started; sleep 300"}), create("b.txt")]
    first = {"request": STALL, "stream": Reply(["Well", STALL])}.get(stage, calls)
    with ScriptedProvider([first, "Fine"], api=api) as provider:
        server = serve({**provider.settings(), "mode": "ask" if stage == "approval" else "auto"})
        turn = server.start_turn("Go")
        {"request": lambda: provider.wait_for_requests(1),
         "stream": lambda: server.wait_until(lambda: server.streamed("text")),
         "approval": server.open_approval,
         "command": lambda: server.wait_until(lambda: server.streamed("output"))}[stage]()
        server.ask("session/cancel")
        assert server.events()[-1]["turnId"] == turn
        assert server.events()[-1]["data"]["reason"] == "cancelled"
        assert codes(server) == {"approval": [None, "cancelled", "cancelled"],
                                 "command": [None, None, "cancelled"]}.get(stage, [])
        assert server.prompt("Again")["reason"] == "completed"
    assert not (workspace / "b.txt").exists()


def test_a_late_yes_runs_nothing(serve, provider, workspace):
    provider.add(create("b.txt"))
    server = serve({**provider.settings(), "mode": "ask"})
    server.start_turn("Go")
    approval = server.open_approval()
    cancelled = server.start("session/cancel", {"sessionId": server.session})
    with pytest.raises(RpcError, match="not pending"):
        server.respond(approval, "allow")
    cancelled.wait()
    assert [data["decision"] for data in server.data("approval.resolved")] == ["cancelled"]
    assert not (workspace / "b.txt").exists()


def test_a_prompt_sent_right_after_a_cancel_starts_a_new_turn(serve, provider):
    provider.add(STALL, "Fine")
    server = serve(provider.settings())
    first = server.start_turn("Go")
    provider.wait_for_requests(1)
    server.start("session/cancel", {"sessionId": server.session})
    assert server.prompt("Instead")["reason"] == "completed"
    assert server.finish(first)["reason"] == "cancelled"


def test_max_steps_ends_a_turn(serve, provider):
    provider.default = lambda request: Call("search", {"pattern": str(len(request.messages))})
    server = serve({**provider.settings(), "maxSteps": 3})
    ending = server.prompt("Go")
    assert ending["reason"] == "limit" and "maxSteps" in ending["error"]["message"]
    assert len(provider.requests) == 3


@pytest.mark.parametrize("cycle", [[READ], [READ, Call("list_files")]])
def test_a_model_that_goes_in_circles_is_warned_and_then_stopped(serve, provider, cycle):
    provider.default = lambda request: cycle[len(request.results) % len(cycle)]
    ending = serve(provider.settings()).prompt("Go")
    assert ending["reason"] == "limit" and "repeated" in ending["error"]["message"]
    assert len(provider.requests) == 6 * len(cycle)
    assert "repeating" in provider.requests[3 * len(cycle)].prompt
    assert provider.requests[-1].text.count("You are repeating") == 1


def test_a_steering_prompt_brings_the_instructions_for_the_file_that_it_attaches(
        serve, provider, workspace):
    (workspace / "lib").mkdir()
    (workspace / "lib/AGENTS.md").write_text("LIB RULE")
    (workspace / "lib/x.txt").write_text("x\n")
    go_on = threading.Event()
    provider.add(Reply(["First ", go_on, "answer"]), "Second answer")
    server = serve(provider.settings())
    turn = server.start_turn("Go")
    server.wait_until(lambda: server.streamed("text"))
    server.start_turn("And this", context=[{"uri": (workspace / "lib/x.txt").as_uri()}])
    go_on.set()
    server.finish(turn)
    assert [request.text.count("LIB RULE") for request in provider.requests] == [0, 1]


def test_agents_files_are_given_once_and_nested_ones_only_when_they_apply(
        serve, provider, workspace):
    for folder, text in [(".", "ROOT RULE"), ("lib", "LIB RULE"), ("other", "OTHER RULE")]:
        (workspace / folder).mkdir(exist_ok=True)
        (workspace / folder / "AGENTS.md").write_text(text)
    provider.add(create("lib/deep/x.txt"), create("lib/y.txt"), "Done")
    serve(provider.settings()).prompt("Go")
    first, second, third = provider.requests
    assert "ROOT RULE" in first.system and "LIB RULE" not in first.text
    assert "LIB RULE" in second.prompt and third.text.count("LIB RULE") == 1
    assert "OTHER RULE" not in third.text
    assert first.system == third.system


def test_an_agents_file_cannot_link_to_a_secret(serve, provider, workspace):
    (workspace / ".env").write_text("FAKE-SECRET")
    (workspace / "AGENTS.md").symlink_to(".env")
    provider.add("Done")
    server = serve(provider.settings())
    server.prompt("Go")
    assert "FAKE-SECRET" not in provider.requests[0].text
    assert "AGENTS.md was left out" in server.data("notice")[0]["message"]


def test_context_comes_from_the_live_buffer_and_never_from_a_secret(serve, provider, workspace):
    (workspace / ".env").write_text("FAKE-SECRET")
    provider.add("Done")
    server = serve(provider.settings())
    buffer = server.editor.open("a.txt")
    server.editor.type(buffer, "just typed\nthree\n")
    second_line = {"start": {"line": 1, "character": 0}, "end": {"line": 1, "character": 10}}
    server.prompt("Explain", context=[{"uri": buffer.uri, "range": second_line},
                                      {"uri": (workspace / ".env").as_uri()},
                                      {"uri": "untitled:1"}])
    prompt = provider.requests[0].prompt
    assert "just typed" in prompt and "three" not in prompt and "FAKE-SECRET" not in prompt
    assert hashlib.sha256(buffer.text.encode()).hexdigest() in prompt
    assert prompt.count("could not be attached") == 2
