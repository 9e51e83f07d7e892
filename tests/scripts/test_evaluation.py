"""The evaluation's runner and relay, on a repository made here."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from evaluation.task import load_tasks
from harness.provider import Call
from harness.rpc import TIMEOUT

SCRIPTS = Path(__file__).parents[2] / "scripts"
MEND = {"name": "run_command", "arguments": {"command": "git log --oneline; echo 2 > answer"}}


@pytest.fixture
def command(binary, scratch, env):
    """Runs two tasks, whose fix changes `answer` from 1 to 2."""
    folder = scratch / "mirrors/some+project"
    (folder / "tests").mkdir(parents=True)

    def git(*words):
        return subprocess.check_output(["git", "-c", "user.name=A", "-c", "user.email=a@b", *words],
                                       cwd=folder, env=env, text=True).strip()
    git("init", "-q", "-b", "main")
    for answer, test in [("1", "true"), ("2", "grep -q 2 answer")]:
        (folder / "answer").write_text(answer)
        (folder / "tests/run").write_text(test)
        git("add", ".")
        git("commit", "-qm", f"Spoiler {answer}")
    (scratch / "tasks.json").write_text(json.dumps({"tasks": [
        {"name": name, "language": "sh", "repository": "https://example.com/some/project",
         "fix": git("rev-parse", "HEAD"), "prompt": f"Mend {name}"} for name in ("one", "two")]}))
    (scratch / "commands.json").write_text(json.dumps({"some/project": {"test": "sh tests/run"}}))
    env["PYTHONPATH"] = str(SCRIPTS)
    return [sys.executable, "-B", "-m", "evaluation", "--lockstep", binary, "--cache", scratch,
            "--mirrors", scratch / "mirrors", "--tasks", scratch / "tasks.json",
            "--commands", scratch / "commands.json"]


def run(words, env):
    return subprocess.run(words, env=env, capture_output=True, text=True, timeout=TIMEOUT)


def outcomes(scratch, *keys):
    report = json.loads((scratch / "out/report.json").read_text())
    return [tuple(row[key] for key in keys) for row in report["tasks"]]


def test_the_tasks_cover_four_languages():
    tasks = load_tasks(SCRIPTS / "evaluation/tasks.json", [])
    assert len({task.name for task in tasks}) == len({task.fix for task in tasks}) == len(tasks)
    assert len(tasks) >= 12 and len({task.language for task in tasks}) == 4


def test_a_judge_must_fail_before_its_fix(command, scratch, env):
    assert run([*command, "--check", "--out", scratch / "a", "one"], env).returncode == 0
    (scratch / "commands.json").write_text(json.dumps({"some/project": {"test": "true"}}))
    done = run([*command, "--check", "--out", scratch / "b", "one"], env)
    assert done.returncode == 1 and "UNSOUND" in done.stdout


def test_a_configured_model_is_judged_by_the_fixs_tests(command, scratch, env, provider, configure):
    configure(provider.settings())
    provider.add(Call(**MEND), "Done.",
                 Call("run_command", {"command": "true", "permissions": {"git": True}}),
                 Call("apply_patch", {"files": [{"path": "answer", "content": "2"}]}), "Gave up.")
    done = run([*command, "--out", scratch / "out"], env)
    assert done.returncode == 0 and " 1/2" in done.stdout, done.stderr
    assert outcomes(scratch, "solved", "steps", "approvals", "bad_patches") == [
        (True, 2, 0, 0), (False, 3, 1, 1)]
    assert "Start" in provider.requests[1].text and "Spoiler" not in provider.requests[1].text


def test_the_relay_hands_each_request_to_an_answerer(command, scratch, env):
    def answer(*reply):
        return run([sys.executable, "-B", "-m", "evaluation.relay", scratch / "out/relay",
                    *map(json.dumps, reply)], env)

    with subprocess.Popen([*command, "--relay", "--out", scratch / "out"], env=env,
                          stdout=subprocess.PIPE, text=True) as runner:
        try:
            assert any(line.startswith("Answer with") for line in runner.stdout)
            first = answer().stdout
            assert "=== TOOLS\nread_file" in first and "=== USER\nMend one" in first
            assert answer({"calls": ["wrong"]}).returncode == 2
            assert answer({"calls": [MEND]}).stdout.startswith("=== TOOL\n")
            second = answer({"text": "Done."}).stdout
            assert "=== USER\nMend two" in second and "1.request" in second
            assert len(second) < len(first) / 4
            assert "has ended" in answer({"text": "Done."}).stdout
            assert "not by a provider" in runner.stdout.read()
            assert runner.wait(TIMEOUT) == 0
        finally:
            runner.kill()
    assert outcomes(scratch, "solved", "steps") == [(True, 2), (False, 1)]
