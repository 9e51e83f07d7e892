"""The test verdict comes from a runner's own exit status, and kept hunks stay marked."""

import pytest
from harness.rpc import RpcError

RUNNER = '#!/bin/sh\ncase "$*" in *bad*) exit 1;; esac\ntest ! -e broken\n'


@pytest.fixture
def judge(serve, workspace):
    """Runs commands in a new session, and returns its verdict."""
    (workspace / "bin").mkdir()
    for name in ("pytest", "npm", "go", "suite"):
        (workspace / "bin" / name).write_text(RUNNER)
        (workspace / "bin" / name).chmod(0o755)
    server = serve({"testCommands": ["bin/suite all"]})

    def run(*commands):
        server.new_session()
        for command in commands:
            assert server.call("run_command", command=command)["ok"]
        return server.ask("session/evidence")["tests"]["verdict"]
    run.server = server
    return run


def test_only_a_runners_own_status_counts(judge):
    wanted = {
        "bin/pytest -q": "passed", "bin/pytest bad": "failed", "cat bin/pytest": "none",
        "cd bin && CI=1 timeout 9 ./go test ./...": "passed", "bin/go vet": "none",
        "cd bin && ./npm run test:bad 2>&1": "failed", "bin/pytest --version": "none",
        "bin/pytest bad | tail": "unknown", "bin/pytest bad; echo done": "unknown",
        "bin/pytest bad || true": "unknown", "true || bin/pytest bad": "unknown",
        "false && bin/pytest": "unknown", "exit 0; bin/pytest bad": "unknown",
        "if false; then\nbin/pytest bad\nfi": "unknown", "! bin/pytest bad": "none",
        "echo start; bin/pytest && echo fine": "passed", "missing/pytest": "unknown",
        "bin/suite all": "passed", "bin/suite all bad": "failed", "bin/suite other": "none"}
    assert {command: judge(command) for command in wanted} == wanted


def test_a_failure_stands_until_the_same_tests_pass(judge):
    fails = "bin/pytest tests/bad.py::one"
    assert judge(fails, "cat bin/pytest", "bin/pytest tests/bad.py::one | tail") == "failed"
    assert judge(fails, "bin/go test", "bin/pytest tests/good.py") == "failed"
    assert judge(fails, "bin/pytest tests") == judge(fails, "bin/pytest -q") == "passed"
    assert judge("touch broken", "bin/pytest", "rm broken", "bin/pytest a.py") == "failed"


def test_a_pass_is_current_only_if_every_suites_is(judge):
    judge("bin/pytest", "touch new", "bin/go test")
    first = judge.server.data("tool.requested")[0]["callId"]
    assert judge.server.ask("session/evidence")["tests"] == {
        "verdict": "passed", "current": False, "callId": first}


def test_kept_hunks_stay_marked_and_can_be_undone(serve, workspace):
    (workspace / "a.txt").write_text("".join(f"{number}\n" for number in range(30)))
    server = serve()
    server.call("run_command", command="sed -i 's/^1$/one/; s/^25$/late/' a.txt; echo b > b.txt")

    def hunks():
        return [hunk for file in server.ask("session/diff")["files"] for hunk in file["hunks"]]

    def kept():
        return [hunk.get("kept", False) for hunk in hunks()]

    first = hunks()[0]["id"]
    with pytest.raises(RpcError, match="session/diff"):
        server.ask("session/keep", hunks=[first, "missing"])
    assert kept() == [False, False, False]
    assert server.ask("session/keep", path="a.txt", hunks=[first]) is None
    server.ask("session/keep", path="b.txt")
    session = server.session
    server.close()
    server = serve()
    server.load(session)
    assert kept() == [True, False, True]
    server.ask("session/keep")
    assert kept() == [True, True, True]
    assert server.ask("session/undo", hunks=[first])["files"] == ["a.txt"]
    assert "one" not in (workspace / "a.txt").read_text()
