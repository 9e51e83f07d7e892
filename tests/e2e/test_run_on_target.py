"""A target that lacks Lockstep or cannot be started, and the drafts that this leaves."""

import json
import re
import shutil
import signal
import sys

import pytest
from harness.provider import Call, HttpError
from harness.rpc import TIMEOUT
from harness.story import assert_whole_chain
from test_run import terminal  # noqa: F401

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="drafts need Linux")
ASKS = {"experimental": {"lockstep": {"version": 1, "questions": True}}}


@pytest.fixture(autouse=True)
def target(configure, provider, sshd, workspace):
    configure({**provider.settings(), "targets": {"big": {"via": sshd.via}}})
    (workspace / "a.txt").write_text("one\n")
    provider.default = "Done."


def installed(sshd):
    return list(sshd.home.glob(".local/share/lockstep/*/bin/lockstep"))


def drafts(cli):
    return [one["sessionId"] for one in json.loads(cli("drafts", "--json").stdout)["drafts"]]


def test_an_editor_is_offered_the_copy(copy_on_offer, sshd, serve):
    server = serve(capabilities=ASKS)
    server.new_session(target="big")

    def turn_that_answers(**answer):
        turn = server.start_turn("Work")
        asked = server.wait_for("question.asked", lambda event: event["turnId"] == turn)["data"]
        assert (asked["source"], asked["options"]) == ("Lockstep", ["Copy", "Cancel"])
        assert str(sshd.home / ".local/share/lockstep") in asked["question"]
        server.ask("question/respond", questionId=asked["questionId"], **answer)
        return server.finish(turn)

    for refusal in ({"answer": "Cancel"}, {"answer": "do not copy"}, {}):
        assert turn_that_answers(**refusal)["error"]["message"].endswith("or agree to the copy.")
        assert not (sshd.home / ".local/share").exists()
    assert turn_that_answers(answer="Copy")["reason"] == "completed" and installed(sshd)
    assert_whole_chain(server)
    server.new_session(target="big")
    assert server.prompt("Work")["reason"] == "completed" and not server.events("question.asked")


def test_a_build_that_the_agent_could_change_is_not_offered(
        copy_on_offer, serve, env, workspace):
    env["LOCKSTEP_FAR_BUILD"] = shutil.move(env["LOCKSTEP_FAR_BUILD"], str(workspace / "build"))
    server = serve(capabilities=ASKS)
    server.new_session(target="big")
    assert "outside the workspace" in server.prompt("Work")["error"]["message"]


def test_attempts_ask_once_and_copy_once(copy_on_offer, sshd, cli, terminal):  # noqa: F811
    declined = terminal("--on", "big", "--attempts", "3", "Go")
    declined.answer(b"A number", b"2")
    declined.expect(b"or agree to the copy.")
    assert declined.process.wait(TIMEOUT) == 1 and drafts(cli) == [] and not installed(sshd)

    run = terminal("--on", "big", "--attempts", "3", "Go")
    run.answer(b"A number", b"y")
    run.expect(b"lockstep discard")
    assert run.process.wait(TIMEOUT) == 0 and len(drafts(cli)) == 3
    assert [run.screen.count(text) for text in (
        b"Lockstep asks", b"Copying Lockstep", b"Finished: completed")] == [1, 1, 3]


@pytest.mark.parametrize("words", [[], ["--attempts", "2"], ["--json"]], ids=str)
def test_an_unattended_run_fails_and_leaves_no_draft(copy_on_offer, sshd, cli, words):
    run = cli("run", "--on", "big", *words, "Go")
    said = run.stdout if "--attempts" in words else run.stderr
    assert run.returncode == 1 and "Install Lockstep" in said and "nobody can be asked" in said, run
    assert not re.search("--resume|merge", run.stderr)
    assert drafts(cli) == [] and not installed(sshd)
    if "--json" in words:
        events = [json.loads(line) for line in run.stdout.splitlines()]
        assert [one["seq"] for one in events] == list(range(1, len(events) + 1))


def test_attempts_that_never_began_are_still_reported(copy_on_offer, cli):
    run = cli("run", "--on", "big", "--attempts", "2", "--json", "Go")
    attempts = json.loads(run.stdout.splitlines()[-1])["attempts"]
    assert run.returncode == 1 and len(attempts) == 2 and drafts(cli) == []
    assert all("Install Lockstep" in one["error"] and not one.get("sessionId") for one in attempts)


@pytest.mark.parametrize("words", [[], ["--attempts", "2"]], ids=str)
def test_ctrl_c_before_the_start_leaves_no_draft(copy_on_offer, cli, terminal, words):  # noqa: F811
    run = terminal("--on", "big", *words, "Go")
    run.expect(b"A number")
    run.process.send_signal(signal.SIGINT)
    run.expect(b"Cancelled.")
    assert run.process.wait(TIMEOUT) == 130 and drafts(cli) == []


def test_a_draft_whose_copy_has_started_is_kept(cli, provider):
    provider.add(HttpError(400, "broken"))
    run = cli("run", "--on", "big", "Go")
    assert run.returncode == 1 and f"--resume {drafts(cli)[0]}" in run.stderr


def test_a_draft_that_holds_work_or_is_not_this_runs_is_kept(sshd, cli, provider, serve):
    provider.add(Call("run_command", {"command": "echo two > a.txt"}), HttpError(400, "broken"))
    assert cli("run", "--on", "big", "Go").returncode == 1
    worked, = drafts(cli)
    server = serve()
    empty = server.new_session(target="big")
    server.ask("session/close")

    (sshd.folder / "authorized_keys").write_text("")
    for words in (["--resume", worked], ["--resume", empty], ["--on", "big"]):
        assert "login was refused" in cli("run", *words, "Go").stderr
    assert sorted(drafts(cli)) == sorted([worked, empty])
    assert "+two" in cli("diff", worked).stdout
