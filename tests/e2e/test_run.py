"""`lockstep run` and `lockstep doctor`, piped and at a terminal."""

import json
import os
import pty
import select
import signal
import subprocess
import threading

import pytest
from harness.provider import STALL, Call, HttpError, Reply
from harness.rpc import TIMEOUT

CREATE = Call("apply_patch", {"files": [{"path": "a.txt", "digest": None, "content": "hello\n"}]})


class Terminal:
    def __init__(self, command, cwd, env):
        self.keyboard, device = pty.openpty()
        self.process = subprocess.Popen(command, cwd=cwd, env={**env, "TERM": "xterm"},
                                        stdin=device, stdout=device, stderr=device)
        os.close(device)
        self.screen, self.unread = b"", 0

    def expect(self, text):
        while text not in self.screen[self.unread:]:
            assert select.select([self.keyboard], [], [], TIMEOUT)[0], self.screen
            self.screen += os.read(self.keyboard, 4096)
        self.unread = self.screen.index(text, self.unread) + len(text)

    def answer(self, prompt, text):
        self.expect(prompt)
        os.write(self.keyboard, text + b"\n")


@pytest.fixture(autouse=True)
def model(configure, provider):
    configure(provider.settings())


@pytest.fixture
def terminal(binary, workspace, env):
    started = []

    def start(*words):
        started.append(Terminal([binary, "run", *words], workspace, env))
        return started[-1]
    yield start
    for one in started:
        one.process.kill()
        one.process.wait()
        os.close(one.keyboard)


def test_piped_output_is_plain_whatever_the_model_and_commands_print(cli, provider):
    provider.add(CREATE, Call("run_command", {"command": r"printf 'a\033[2Jb\n'"}),
                 "Done \x1b]0;title\x07")
    run = cli("run", "Go")
    assert run.returncode == 0 and "\x1b" not in run.stdout + run.stderr
    for line in ("● Edit a.txt", "+hello", "  └ exit 0", r"Done \x1b]0;title\x07"):
        assert line in run.stdout.splitlines()


def test_json_prints_the_logged_events_and_resume_goes_on(cli, provider):
    provider.add("One", "Two")
    events = [json.loads(line) for line in cli("run", "--json", "[a]").stdout.splitlines()]
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    assert events[-1]["data"]["reason"] == "completed"
    session = cli("sessions").stdout.split()[0]
    resumed = cli("run", "--resume", session, "--model", "scripted/b", "-", input="doctor")
    assert resumed.stdout == "Two\n"
    assert [message.text for message in provider.requests[1].messages] == ["[a]", "One", "doctor"]
    assert provider.requests[1].model == "b"


def test_with_no_terminal_approvals_are_denied(cli, provider, workspace):
    provider.add(CREATE, "Done")
    run = cli("run", "--mode", "ask", "Go", input="y\n")
    assert run.returncode == 0 and "allow it in the settings" in run.stderr
    assert provider.requests[1].last_result["error"]["code"] == "denied"
    told = provider.requests[1].last_text
    assert "unattended" in told and "user denied" not in told
    assert not (workspace / "a.txt").exists()


def test_a_typed_line_steers(terminal, provider):
    go_on = threading.Event()
    provider.add(Reply(["Looking", go_on], [CREATE]), "Done")
    run = terminal("--mode", "ask", "Go")
    run.answer(b"Looking", b"use tabs")
    run.expect(b"at its next step")
    go_on.set()
    run.answer(b"Allow?", b"y")
    run.expect(b"To go on")
    assert run.process.wait(TIMEOUT) == 0
    assert [one.text for one in provider.requests[1].messages if one.role == "user"] == [
        "Go", "use tabs"]


def test_a_run_ends_with_its_tokens_and_the_commands_that_it_stops(cli, provider):
    serve = Call("run_command", {"command": "sleep 600", "background": True, "timeout": 0.1})
    provider.add(Reply(calls=[serve], usage=(100, 7, 0)), Reply("Done", usage=(200, 5, 0)))
    said = cli("run", "Go").stderr
    assert "Tokens: 300 in, 12 out." in said
    assert "A background command was stopped: sleep 600" in said


def test_failures_have_an_exit_code_and_a_cause(cli, provider, configure):
    provider.add(HttpError(400, "It went wrong."))
    for words, code, cause in [(["run", "Go"], 1, "It went wrong."),
                               (["run", "--resume", "nope", "Go"], 1, "no session"),
                               (["run", "--mode", "fast", "Go"], 2, "--mode"),
                               (["run"], 2, "prompt is required"), (["exec"], 2, "required"),
                               (["run", "Fix", "it"], 2, "in quotes"),
                               (["fly"], 2, "fly"), ([], 2, "doctor")]:
        run = cli(*words)
        assert (run.returncode, run.stdout) == (code, "") and cause in run.stderr
    configure({})
    assert "config.json" in cli("run", "Go").stderr
    assert len(cli("sessions").stdout.splitlines()) == 1


def test_a_terminal_gets_a_coloured_diff_and_a_question(terminal, provider, workspace):
    provider.add(CREATE, Call("run_command", {"command": "rm a.txt"}), "Done")
    run = terminal("--mode", "ask", "Go")
    run.expect(b"\x1b[32m+hello")
    run.answer(b"Allow? [y/s/a/n]", b"what")
    run.answer(b"Allow?", b"y")
    run.answer(b"Allow?", b"n keep it")
    run.expect(b"Done")
    assert run.process.wait(TIMEOUT) == 0
    assert (workspace / "a.txt").read_text() == "hello\n"
    assert "keep it" in provider.requests[2].last_text


def test_a_key_pressed_as_a_question_appears_does_not_answer_it(terminal, provider, workspace):
    provider.add(CREATE, "Done")
    run = terminal("--mode", "ask", "Go")
    run.expect(b"+hello")
    os.write(run.keyboard, b"y\n")
    run.expect(b"y\r\n")
    if b"Allow?" in run.screen[:run.unread]:
        pytest.skip("this machine was too slow to press a key within the moment")
    run.answer(b"Allow?", b"n")
    run.expect(b"Done")
    assert not (workspace / "a.txt").exists()


def test_a_terminal_can_choose_hunks(terminal, provider, workspace):
    middle = "-\n" * 20
    (workspace / "a.txt").write_text(f"a\n{middle}b\n")
    provider.add(Call("read_file", {"path": "a.txt"}), lambda request: Call("apply_patch", {
        "files": [{"path": "a.txt", "digest": request.last_result["digest"],
                   "content": f"A\n{middle}B\n"}]}), "Done")
    run = terminal("--mode", "ask", "Go")
    for prompt, answer in [(b"Allow?", b"h"), (b"hunk?", b"n"), (b"hunk?", b"y"), (b"Why", b"")]:
        run.answer(prompt, answer)
    run.expect(b"Done")
    assert (workspace / "a.txt").read_text() == f"a\n{middle}B\n"


@pytest.mark.parametrize("step, sign", [(Reply(["Busy", STALL]), b"Busy"), (CREATE, b"Allow?")])
def test_an_interrupt_cancels_the_turn(terminal, provider, step, sign):
    provider.add(step)
    run = terminal("--mode", "ask", "Go")
    run.expect(sign)
    run.process.send_signal(signal.SIGINT)
    run.expect(b"Cancelled.")
    assert run.process.wait(TIMEOUT) == 130


def test_doctor_gives_the_fix_for_each_fault(cli, configure):
    healthy = cli("doctor", "--json")
    assert healthy.returncode == 0 and json.loads(healthy.stdout)["sandbox"]["available"]
    configure({})
    run = cli("doctor", "--json")
    [fault] = [check for check in json.loads(run.stdout)["checks"] if check["status"] == "fault"]
    assert run.returncode == 1 and "config.json" in fault["fix"]
    assert fault["fix"] in cli("doctor").stdout


def test_doctor_does_not_blame_the_sandbox_for_an_unset_variable(cli, configure, provider):
    configure({**provider.settings(), "mcpServers": {"a": {"command": "${UNSET_PROGRAM}"}}})
    [fault] = [check for check in json.loads(cli("doctor", "--json").stdout)["checks"]
               if check["status"] == "fault"]
    assert "UNSET_PROGRAM" in fault["detail"] and "missing" in fault["fix"]


def test_help_is_also_a_word(cli):
    assert cli("help").stdout == cli("--help").stdout != ""


def test_questions_are_asked_only_at_a_terminal(terminal, provider, cli):
    provider.add(*[Call("ask_user", {"question": f"Colour {n}\x1b[2J?", "options": ["red", "blue"]})
                   for n in range(3)], "Done.", "Done.")
    run = terminal("Paint it")
    for typed in (b"2", b"dark green", b""):
        run.answer(b"(Enter skips): ", typed)
    run.expect(b"To go on")
    assert b"2  blue" in run.screen and b"\x1b[2J" not in run.screen
    chosen, written, skipped = provider.requests[3].result_texts
    assert chosen.endswith(": blue") and written.endswith(": dark green") and "skipped" in skipped
    assert cli("run", "Paint it").returncode == 0
    assert ["ask_user" in provider.requests[n].tools for n in (0, 4)] == [True, False]
