"""Commands that take input or a terminal, and waiting on those in the background."""

import re

import pytest
from harness.provider import Call
from harness.waiting import within
from sandbox_box import python

IN_CONTAINERS = {"test_input_is_written_and_then_ends": "runc"}


@pytest.fixture
def server(serve):
    return serve()


def shown(result):
    return result.get("plainOutput", result["output"])


def output_until(server, result, ending):
    """A loaded machine may pause for longer than a wait for news allows for."""
    output = shown(result)
    for _ in range(300):
        if output.endswith(ending):
            break
        output += shown(server.call("run_command", handle=result["handle"], untilExit=False,
                                    timeout=0.1))
    return output


def test_input_is_written_and_then_ends(box):
    text = "é line\n" * 50_000
    call = box.server.call
    assert call("run_command", command="cksum", input="a")["output"] == "1220704766 1\n"
    assert call("run_command", command="cat | tee copy", input=text)["exitCode"] == 0
    assert (box.workspace / "copy").read_text() == text
    assert call("run_command", command="true", input=text)["exitCode"] == 0


def test_a_terminal_is_the_commands_own(box):
    asks = python("import getpass, os; print(os.isatty(0), os.isatty(1), os.isatty(2),"
                  " os.get_terminal_size().columns, os.tcgetpgrp(0) == os.getpgrp(), end=' ');"
                  " print(getpass.getpass('Word: ')[::-1])")
    server = box.server

    def attempt():
        result = server.call("run_command", command=asks, tty=True, input="secret\n", timeout=30)
        assert result["exitCode"] == 0, result
        assert "secret" not in result["output"]
        for part in ("True True True 160 True", "Word: ", "terces\n"):
            assert part in shown(result)

    # Input waits only so long for a prompt, and this one throws away what came before it.
    within(2, attempt)
    plain = server.call("run_command", command="test -t 0 || test -t 1 || echo x > /dev/tty")
    assert plain["exitCode"] == 1


def test_a_terminal_in_the_foreground_loses_no_output_and_never_waits_for_more_input(server):
    result = server.call("run_command", command="seq 4000", tty=True)
    assert shown(result).split("\n") == [*map(str, range(1, 4001)), ""]
    result = server.call("run_command", command="python3 -q", tty=True, input="6 * 7\n", timeout=30)
    assert result["exitCode"] == 0 and "\n42\n" in shown(result)


def test_a_repl_answers_and_takes_control_keys(server):
    started = server.call("run_command", command="python3 -q", tty=True, background=True)
    assert output_until(server, started, ">>> ") == ">>> "

    def send(text):
        return server.call("run_command", handle=started["handle"], input=text)

    slow = "__import__('time').sleep(0.6) or 6 * 7\n"
    assert output_until(server, send(slow), ">>> ") == f"{slow}42\n>>> "
    output_until(server, send("print(1) or __import__('time').sleep(600)\n"), "\n1\n")
    assert "KeyboardInterrupt" in output_until(server, send("\x03"), ">>> ")
    output_until(server, send("0\n"), ">>> ")
    send("\x04")
    assert server.call("run_command", handle=started["handle"], timeout=30)["exitCode"] == 0
    assert "has ended" in send("1\n")["error"]["message"]


def test_a_pipe_in_the_background_stays_open_until_control_d(server):
    started = server.call("run_command", command="cat; echo end", input="a\n", background=True)
    assert output_until(server, started, "a\n") == "a\n"
    last = server.call("run_command", handle=started["handle"], input="b\n\x04", untilExit=True)
    assert (last["output"], last["exitCode"]) == ("b\nend\n", 0)


def test_input_has_limits(server):
    assert server.call("run_command", command="cat",
                       input="x" * ((4 << 20) + 1))["error"]["code"] == "too_large"
    closed = server.call("run_command", command="sleep 600", background=True)["handle"]
    assert "closed" in server.call("run_command", handle=closed, input="x")["error"]["message"]
    deaf = server.call("run_command", command="sleep 600", background=True, input="")["handle"]
    assert server.call("run_command", handle=deaf, input="x" * (4 << 20), timeout=0.01)["ok"]
    assert server.call("run_command", handle=deaf, input="x")["error"]["code"] == "too_large"


def test_a_models_wait_blocks_until_there_is_news(serve, provider):
    def look(**arguments):
        return lambda request: Call("run_command", {
            "handle": re.search(r"job-\w+", request.result_texts[0])[0], **arguments})

    script = "sleep 0.5; echo ready; read name; echo $name; read; echo a; sleep 0.6; echo b; exit 4"
    provider.add(Call("run_command", {"command": script, "background": True}), look(),
                 look(timeout=0.05), look(input="Ann\n", timeout=600),
                 look(input="\n", untilExit=True), "Done.")
    serve(provider.settings()).prompt("Go.")
    texts = [re.sub(r"job-\w+", "H", text) for text in provider.requests[-1].result_texts]
    quiet, running = "[running, no output; handle H]", "[running; handle H]"
    assert texts == [quiet, f"ready\n{running}", quiet, f"Ann\n{running}", "a\nb\n[exit 4]"]


def test_a_wait_can_be_cancelled_and_the_command_goes_on(server):
    handle = server.call("run_command", command="cat", background=True, input="")["handle"]
    waiting = server.start_call("run_command", handle=handle, untilExit=False, timeout=600)
    server.wait_for("policy.decided", lambda _: len(server.data("policy.decided")) == 2)
    server.ask("session/cancel")
    assert waiting.wait()["error"]["code"] == "cancelled"
    assert server.call("run_command", handle=handle, input="a\n", timeout=60)["output"] == "a\n"


def test_input_is_approved_with_its_command_and_the_reason_is_shown(serve):
    server = serve({"mode": "ask"})
    server.approve = "allowSession"
    handle = server.call("run_command", command="cat", input="", background=True,
                         reason="To try it.\x1b[2J")["handle"]
    server.call("run_command", command="cat")
    server.call("run_command", command="cat", input="first\n")
    server.approve = "deny"
    assert server.call("run_command", handle=handle, input="second\n")["error"]["code"] == "denied"
    started, first, second = server.data("approval.requested")
    assert "ask mode" in started["reason"] and "The agent's reason: To try it." in started["reason"]
    assert "\x1b" not in started["reason"]
    assert first["command"] == "cat\n\n# Its input:\nfirst\n" and "second" in second["command"]
    assert server.call("run_command", handle=handle)["output"] == ""


def test_rules_and_plan_mode_hold_for_input(serve, workspace):
    server = serve({"rules": [{"tool": "run_command", "match": "touch *", "decision": "deny"}]})
    server.approve = "allow"
    handle = server.call("run_command", command="sh", input="", background=True)["handle"]
    refused = [server.call("run_command", command="sh", input="touch a\n"),
               server.call("run_command", handle=handle, input="true\rtouch a\n")]
    server.ask("session/configure", mode="plan")
    refused.append(server.call("run_command", handle=handle, input="echo > a\n"))
    assert [one["error"]["code"] for one in refused] == ["denied"] * 3
    assert not (workspace / "a").exists()


@pytest.mark.parametrize("moment", ["waiting", "thinking"])
def test_a_steering_prompt_ends_a_wait_and_the_command_goes_on(serve, provider, moment):
    server = serve(provider.settings())

    def look(steer=False, **arguments):
        def step(request):
            if steer:
                server.start_turn("Instead")
            handle = re.search(r"job-\w+", request.result_texts[0])[0]
            return Call("run_command", {"handle": handle, "timeout": 600, **arguments})
        return step

    provider.add(Call("run_command", {"command": "read; sleep 0.3", "background": True}),
                 look(moment == "thinking"), look(input="\n", untilExit=True), "Done.")
    turn = server.start_turn("Go.")
    if moment == "waiting":
        server.wait_for("policy.decided", lambda _: len(server.data("policy.decided")) == 2)
        server.start_turn("Instead")
    assert server.finish(turn)["reason"] == "completed"
    _, ended_early, waited = provider.requests[-1].result_texts
    assert ended_early.startswith("[running") and "user has sent a message" in ended_early
    assert "Instead" in provider.requests[2].text and waited == "[exit 0, no output]"


def test_which_files_it_saw_on_disk_is_said_once(server, workspace):
    (workspace / "a.txt").write_text("one\n")
    server.editor.type(server.editor.open("a.txt"), "unsaved\n")
    started = server.call("run_command", command="cat", background=True, input="")
    assert "as they are on disk" in started["notes"][0]
    assert "notes" not in server.call("run_command", handle=started["handle"])
