"""Drafts and best of N on the command line, piped and at a terminal."""

import json
import os
import re
import signal
import subprocess
import sys
import threading

import pytest
from harness.waiting import eventually, let_file_times_pass
from harness.provider import STALL, Call, HttpError, Reply
from harness.rpc import TIMEOUT
from test_run import terminal  # noqa: F401

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="drafts need Linux")

CHECK = "grep -H good a.txt || { echo not good; exit 3; }"


@pytest.fixture(autouse=True)
def project(configure, provider, workspace):
    prices = {f"scripted/{name}": {"price": {"input": 1, "output": 0}} for name in ("bad", "good")}
    configure({**provider.settings(), "models": prices})
    (workspace / "a.txt").write_text("one\n")
    provider.default = "Done."


def shell(command):
    return Call("run_command", {"command": command})


def write_own_name(request):
    """Each model puts its name in a.txt, but for the one that is broken."""
    if request.model == "broken":
        return HttpError(400, "no such model")
    if request.result_texts:
        tokens = 40_000 if request.model == "good" else 10_000
        return Reply(f"I am {request.model}.", usage=(tokens, 0, 0))
    return Reply(calls=[shell(f"echo {request.model} > a.txt")], usage=(10_000, 0, 0))


def models(*names):
    return [word for name in names for word in ("--model", f"scripted/{name}")]


def start_draft(cli, provider, command, *words):
    provider.add(shell(command))
    run = cli("run", "--draft", *words)
    assert run.returncode == 0 and "changed in the draft" in run.stderr, run.stderr
    assert "lockstep undo" not in run.stderr
    return re.search(r"Draft (\w{16})", run.stderr)[1]


def states(cli):
    listed = json.loads(cli("drafts", "--json").stdout)["drafts"]
    return {one["sessionId"]: one["draft"]["state"] for one in listed}


def test_a_draft_is_reviewed_merged_undone_and_discarded(cli, provider, workspace):
    a, b = workspace / "a.txt", workspace / "b.txt"
    draft = start_draft(cli, provider, "echo two > a.txt; echo new > b.txt", "Change them")
    assert cli("drafts").stdout.split(None, 3) == [draft, "open", "idle", "Change them\n"]
    assert "Change them  (draft)" in cli("sessions").stdout
    assert "-one\n+two\n" in cli("diff", draft[:5]).stdout

    assert "+new\n" in cli("merge", "--dry-run").stdout
    unasked = cli("merge")
    assert unasked.returncode == 1 and "--yes" in unasked.stderr
    assert a.read_text() == "one\n" and not b.exists()

    assert "in the draft. Your files stay" in cli("undo", "--dry-run").stderr
    mistyped = cli("merge", "--yes", "--path", "nosuch")
    assert mistyped.returncode == 1 and "nothing to merge at that path" in mistyped.stderr
    assert cli("merge", "--yes", "--path", "b.txt").returncode == 0
    assert (a.read_text(), b.read_text()) == ("one\n", "new\n")
    assert "b.txt" not in cli("diff", draft).stdout
    assert cli("merge", "--yes").returncode == 0
    assert a.read_text() == "two\n" and states(cli) == {draft: "merged"}
    undone = cli("undo", "--yes")
    assert undone.returncode == 0 and "takes back a merge, in your files" in undone.stderr
    assert (a.read_text(), b.read_text()) == ("one\n", "new\n")

    kept = cli("discard")
    assert kept.returncode == 1 and "Not merged" in kept.stderr and states(cli) == {draft: "open"}
    assert cli("discard", draft[:5], "--yes").returncode == 0 and states(cli) == {}
    assert "+two\n" in cli("diff", draft).stdout
    assert "no open draft" in cli("merge").stderr


def test_continue_goes_to_a_draft_only_when_told_to(cli, provider, workspace):
    start_draft(cli, provider, "touch earlier", "Earlier")
    assert "Add --draft" in cli("run", "--continue", "More").stderr
    assert cli("run", "Live").returncode == 0
    live = cli("sessions").stdout.split()[0]
    draft = start_draft(cli, provider, "echo two >> a.txt", "Drafted")
    assert live in cli("run", "--continue", "More").stderr
    assert start_draft(cli, provider, "echo three >> a.txt", "--continue", "More") == draft
    assert "+two\n+three\n" in cli("diff", draft).stdout
    assert (workspace / "a.txt").read_text() == "one\n"
    assert "is not a draft" in cli("merge", live).stderr
    assert cli("run", "--draft", "--resume", live, "Go").returncode == 2


def test_a_conflict_is_resolved_by_catching_up(cli, provider, workspace):
    a = workspace / "a.txt"
    start_draft(cli, provider, "echo theirs > a.txt", "Go")
    a.write_text("mine\n")
    refused = cli("merge", "--yes")
    assert refused.returncode == 1 and "--catch-up" in refused.stderr and a.read_text() == "mine\n"
    provider.add(shell("grep -q '<<<<<<<' a.txt && echo both > a.txt"), "Resolved.")
    merged = cli("merge", "--yes", "--catch-up")
    assert merged.returncode == 0 and "Resolved." in merged.stderr, merged.stderr
    assert "-mine\n+both\n" in merged.stdout and a.read_text() == "both\n"


def test_yes_does_not_answer_for_a_protected_path(cli, provider, workspace, terminal):  # noqa: F811
    provider.add(Call("apply_patch", {"files": [
        {"path": ".lockstep/config.json", "digest": None, "content": "{}\n"}]}))
    run = terminal("--draft", "Go")
    run.answer(b"Allow?", b"y")
    run.expect(b"lockstep diff|merge|discard")
    assert run.process.wait(TIMEOUT) == 0
    refused = cli("merge", "--yes")
    assert refused.returncode == 1 and "no terminal to ask at" in refused.stderr
    assert not (workspace / ".lockstep").exists()


def test_attempts_are_each_checked_and_one_failure_costs_only_itself(cli, provider, workspace):
    together = threading.Barrier(3, timeout=TIMEOUT)

    def once_all_are_running(request):
        together.wait()
        return write_own_name(request)

    provider.add(*[once_all_are_running] * 3)
    provider.default = write_own_name
    run = cli("run", "--attempts", "3", "--check", CHECK, *models("bad", "good", "broken"), "Go")
    assert run.returncode == 0, run.stderr
    rows = [re.split(r"  +", line) for line in run.stdout.splitlines()[-3:]]
    assert [row[2:] for row in rows] == [
        ["scripted/bad", "failed (exit 3)", "1 file +1 -1", "$0.020"],
        ["scripted/good", "passed", "1 file +1 -1", "$0.050"],
        ["scripted/broken", "error", "no changes", "$0.00"]]
    for text in ("-one\n+bad\n", "  │ not good\n", "-one\n+good\n", "no such model"):
        assert text in run.stdout
    assert {"[1] I am bad.", "[2] ● Run echo good > a.txt"} <= set(run.stderr.splitlines())
    bad, good, broken = (row[1] for row in rows)
    assert f"lockstep merge {good}\n  lockstep discard {bad} {broken}\n" in run.stderr
    assert CHECK in cli("audit", "show", good).stdout
    assert (workspace / "a.txt").read_text() == "one\n"
    assert cli("discard", "--yes", bad, broken).returncode == 0
    [left] = cli("drafts").stdout.splitlines()
    assert left.startswith(good) and left.endswith("  Attempt 2, scripted/good: Go")


def test_a_failed_check_of_one_draft_as_json(cli, provider):
    provider.default = write_own_name
    run = cli("run", "--json", "--check", CHECK, "Go")
    *events, last = map(json.loads, run.stdout.splitlines())
    [attempt] = last["attempts"]
    assert run.returncode == 1 and last["type"] == "attempts"
    assert [(one["sessionId"], one["seq"]) for one in events] == [
        (attempt["sessionId"], seq) for seq in range(1, len(events) + 1)]
    assert [one["type"] for one in events].count("turn.finished") == 2
    assert (attempt["succeeded"], attempt["reason"], attempt["model"], attempt["files"]) == (
        False, "completed", "scripted/model", ["a.txt"])
    assert attempt["check"]["exitCode"] == 3 and "+model\n" in attempt["diff"]


@pytest.mark.parametrize("builds, runs, verdict, code", [
    (1, 2, "passed", 0), (3, 3, "unknown (you were building)", 1)])
def test_a_check_that_ran_beside_the_users_build_is_run_again(
        binary, env, provider, workspace, state, builds, runs, verdict, code):
    (workspace / ".gitignore").write_text("build/\n")
    (workspace / "build").mkdir()
    provider.default = write_own_name
    check = (f"echo >> runs; n=$(wc -l < runs); test $n -gt {builds} || "
             "until ls build | grep -qx out$n; do sleep 0.02; done")

    def started():
        files = state.glob("sessions/*/draft/layers/0/upper/runs")
        return sum(len(file.read_text()) for file in files)

    def build(output):
        let_file_times_pass()
        # It appears whole, so no part of the write falls into the next check.
        staged = workspace.parent / "staged"
        staged.write_text("built")
        staged.rename(output)

    with subprocess.Popen([binary, "run", "--check", check, "Go"], env=env, cwd=workspace,
                          text=True, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as run:
        try:
            for number in range(1, builds + 1):
                eventually(lambda: started() == number)
                build(workspace / f"build/out{number}")
            report, _ = run.communicate(timeout=TIMEOUT)
        finally:
            run.kill()
    assert (run.returncode, started()) == (code, runs) and f"  {verdict}  " in report


def test_a_terminal_answers_each_attempt_and_picks_one(
        terminal, cli, provider, workspace):  # noqa: F811
    provider.default = write_own_name
    run = terminal("--attempts", "2", "--mode", "ask", *models("bad", "good"), "Go")
    for _ in range(2):
        run.expect(b"] asks:")
        run.answer(b"Allow?", b"y")
    run.answer(b"Merge which", b"7")
    run.answer(b"Merge which", b"2")
    run.expect(b"The others are discarded")
    assert run.process.wait(TIMEOUT) == 0
    assert (workspace / "a.txt").read_text() == "good\n"
    assert list(states(cli).values()) == ["merged"]


def test_ctrl_c_cancels_every_attempt_and_keeps_its_work(binary, env, cli, provider, workspace):
    provider.default = lambda request: STALL if request.result_texts else write_own_name(request)
    with subprocess.Popen([binary, "run", "--attempts", "2", "--check", "true", "Go"], env=env,
                          cwd=workspace, text=True, start_new_session=True,
                          stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as run:
        try:
            provider.wait_for_requests(4)
            eventually(lambda: cli("drafts").stdout.count("  working  ") == 2)
        finally:
            os.killpg(run.pid, signal.SIGINT)
        report, _ = run.communicate(timeout=TIMEOUT)
    assert run.returncode == 130 and len(re.findall(r"cancelled +1 file", report)) == 2
    assert list(states(cli).values()) == ["open", "open"]
    assert cli("merge", "--yes").returncode == 0 and (workspace / "a.txt").read_text() == "model\n"


def test_sub_agents_are_listed_under_their_draft(cli, provider):
    provider.add(Call("delegate", {"prompt": "Look around"}), "Nothing here.")
    run = cli("run", "--draft", "Parent")
    assert run.returncode == 0, run.stderr
    assert [line.split(None, 3)[1:] for line in cli("drafts").stdout.splitlines()] == [
        ["open", "idle", "Parent"], ["sub-agent", "idle", "└ Look around"]]


def test_a_draft_whose_parent_is_deleted_stands_under_no_other(cli, provider, serve):
    provider.add(Call("delegate", {"prompt": "Change it", "draft": True}), shell("echo 2 > a.txt"))
    assert cli("run", "Parent").returncode == 0
    assert "└ Change it" in cli("drafts").stdout
    server = serve()
    parent = server.request("session/list")["sessions"][0]
    server.request("session/delete", {"sessionId": parent["sessionId"]})
    assert cli("drafts").stdout.split(None, 3)[1:] == ["open", "idle", "Change it\n"]


def test_a_sub_agents_draft_is_named_to_whoever_gives_no_id(cli, provider, workspace):
    provider.add(Call("delegate", {"prompt": "Change it", "draft": True}), shell("echo 2 > a.txt"))
    assert cli("run", "Parent").returncode == 0
    child = re.search(r'open one is (\w+) "Change it"', cli("merge", "--yes").stderr)[1]
    assert cli("merge", "--yes", child).returncode == 0
    assert (workspace / "a.txt").read_text() == "2\n"


@pytest.mark.parametrize("words, code, cause", [
    (["--attempts", "17"], 2, "1 to 16"), (["--attempts", "-1"], 2, "1 to 16"),
    (["--attempts", "2", "--continue"], 2, "excludes"), (["--check", " "], 2, "needs a command"),
    (models("a", "b"), 2, "--attempts 2"), (["--on", "nowhere"], 1, "nowhere"),
    (["--attempts", "2", "--model", "scripted/a", "--model", "typo/b"], 1, "typo")])
def test_wrong_usage_makes_no_draft(cli, provider, words, code, cause):
    run = cli("run", *words, "Go")
    assert run.returncode == code and cause in run.stderr
    assert cli("sessions").stdout == "" and provider.requests == []


def test_attempts_run_on_a_target(cli, configure, provider, sshd, workspace):
    configure({**provider.settings(), "targets": {"big": {"via": sshd.via}}})
    provider.default = write_own_name
    run = cli("run", "--on", "big", "--attempts", "2", "--check", CHECK, *models("bad", "good"),
              "Go")
    assert run.returncode == 0 and "failed (exit 3)" in run.stdout, run.stderr
    assert cli("drafts").stdout.count("(on big)") == 2
    assert cli("merge", "--yes", re.search(r"lockstep merge (\w+)", run.stderr)[1]).returncode == 0
    assert (workspace / "a.txt").read_text() == "good\n"
