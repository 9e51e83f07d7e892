"""The test verdict comes from a runner's own exit status, and kept hunks stay marked."""

import subprocess

import pytest
from harness.rpc import TIMEOUT, RpcError

RUNNER = """#!/bin/sh
echo "ran $WHO $*"
case "$*" in *bad*) exit 1;; *empty*) exit 5;; *slow*) exec sleep 600;;
*noisy*) echo noise >&2;; *killed*) kill -9 $$;; esac
test ! -e broken && test -z "$FAILS"
"""


@pytest.fixture
def judge(serve, workspace):
    """Runs commands in a new session, and returns its verdict."""
    (workspace / "bin").mkdir()
    for name in ("pytest", "npm", "go", "make", "cargo", "suite"):
        (workspace / "bin" / name).write_text(RUNNER)
        (workspace / "bin" / name).chmod(0o755)
    server = serve({"testCommands": ["bin/suite all"]})

    def run(*commands):
        server.new_session()
        for command in commands:
            arguments = {"command": command} if isinstance(command, str) else command
            run.result = server.call("run_command", **arguments)
            assert run.result["ok"]
        return server.ask("session/evidence")["tests"]["verdict"]
    run.server = server
    return run


def test_only_a_runners_own_status_counts(judge):
    wanted = {
        "bin/pytest -q": "passed", "bin/pytest bad": "failed", "cat bin/pytest": "none",
        "cd bin && CI=1 timeout 9 ./go test ./...": "passed", "bin/go vet": "none",
        "cd bin && ./npm run test:bad 2>&1": "failed", "bin/pytest --version": "none",
        "true || bin/pytest bad": "unknown", "cd nowhere && bin/pytest": "unknown",
        "false && bin/pytest": "unknown", "exit 0; bin/pytest bad": "unknown",
        "if false; then\nbin/pytest bad\nfi": "unknown", "bin/pytest empty": "unknown",
        "echo start; bin/pytest && echo fine": "passed", "missing/pytest": "unknown",
        "timeout 0.01 bin/pytest slow": "unknown", "echo 'a; pytest'": "none",
        "bin/suite all": "passed", "./bin/suite all bad": "failed", "bin/suite other": "none"}
    assert {command: judge(command) for command in wanted} == wanted


def test_a_runners_status_is_seen_inside_a_command_that_behaves_as_before(judge, workspace):
    wanted = {
        "bin/pytest bad 2>&1 | tail -3": "failed", "bin/pytest | grep absent": "passed",
        "bin/pytest bad; echo $?": "failed", "bin/pytest bad || true": "failed",
        "! bin/pytest bad": "failed", "bin/pytest && false": "passed",
        "set -e; bin/pytest bad; echo never": "failed", "bin/suite all bad | cat": "failed",
        "bin/go test ./bad; bin/pytest": "failed", "bin/pytest bad | head -1": "unknown",
        "(cd bin && WHO='a b' ./npm test) | tail # a comment": "passed",
        "for t in bad good; do bin/pytest $t; done": "failed",
        "if bin/pytest bad\nthen echo yes\nelse echo no\nfi": "failed",
        '# first\n>/dev/null bin/make -j$(echo 2) test \\\n "a;b" ${HOME:+x} # last\ntrue':
            "passed",
        "{ bin/pytest bad; } |& cat; echo ${PIPESTATUS[0]}": "failed",
        "set -ex; bin/pytest; bin/pytest bad; echo never": "failed",
        "set -x; cd bin && ./pytest bad": "failed", "false; bin/pytest $?": "passed",
        "</dev/null | bin/pytest bad": "failed", "bin/pytest last; echo $_": "unknown",
        "trap 'echo $?' DEBUG; bin/pytest; true": "unknown",
        "bin/pytest noisy >/dev/null |& cat": "unknown",
        "TIMEFORMAT=took; time bin/pytest | sed s/ran/RAN/": "unknown",
        "function f {\nbin/pytest\n}; export -f f; bash -c f": "unknown",
        "bin/pytest bad & wait": "unknown", "out=$(bin/pytest bad); echo $out": "unknown",
        "cat <<E\npytest\nE": "unknown", "all=( pytest b ); echo $all": "unknown",
        "case pytest in\npytest) echo it;; esac": "unknown"}
    verdicts = {}
    for command in wanted:
        verdicts[command] = judge(command)
        plain = subprocess.run(["bash", "-c", command], cwd=workspace, text=True,
                               stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                               env={"PATH": "/usr/bin:/bin", "HOME": "/"})
        ran = judge.result["output"], judge.result["exitCode"]
        assert ran == (plain.stdout, plain.returncode), command
    assert verdicts == wanted
    judge("bin/pytest | cat", "ls -A $TMPDIR")
    assert "lockstep-tests" not in judge.result["output"]


@pytest.mark.parametrize("start", ["cd bin &&", "cd bin;", "cd bin\n"])
def test_a_last_runner_ends_the_command_as_any_program_would(judge, workspace, start):
    (workspace / "bin/other").symlink_to("pytest")
    endings = []
    for name in ("other", "pytest"):
        verdict = judge(f"{start} ./{name} killed")
        endings.append([judge.result.get(key) for key in ("outcome", "exitCode", "signal")])
    assert endings[0] == endings[1] and verdict == "unknown"


def test_the_summary_tells_of_failed_tests_that_the_exit_code_hides(judge):
    for command, wanted in [("bin/pytest bad | tail", ("tests failed, exit 0", "failed")),
                            ("bin/suite all bad; true", ("tests failed, exit 0", "failed")),
                            ("bin/pytest | tail", ("exit 0", "ok")),
                            ("bin/pytest bad", ("exit 1", "failed"))]:
        judge(command)
        finished = judge.server.data("tool.finished")[-1]
        assert (finished["summary"], finished["status"]) == wanted


def test_a_run_that_is_cut_short_is_unknown(judge):
    assert judge("bin/pytest", {"command": "bin/pytest slow", "timeout": 0.1}) == "unknown"
    server = judge.server
    server.new_session()
    server.forget()
    call = server.start_call("run_command", command="bin/pytest | cat; sleep 600")
    server.wait_until(lambda: "ran" in server.streamed("output"))
    server.ask("session/cancel")
    call.exception(TIMEOUT)
    assert server.ask("session/evidence")["tests"]["verdict"] == "unknown"


def test_a_pass_replaces_only_a_failure_that_it_covers(judge, workspace):
    def after(fails, passes):
        def within(command, start):
            if isinstance(command, str):
                return f"{start} {command}"
            return {**command, "command": f"{start} {command['command']}"}
        path = f"PATH={workspace}/bin:$PATH;"
        return judge(within(fails, f"{path} export FAILS=1;"), within(passes, path))

    in_bin = {"command": "pytest", "cwd": "bin"}
    hidden = [(in_bin, "pytest"), ("pytest t/a.py", "pytest --ignore t/a.py"),
              ("pytest", "pytest -kfast"), ("pytest", "PYTEST_ADDOPTS=--lf pytest"),
              ("go test ./...", "go test"), ("go test ./a/b", "go test ./a"),
              ("make -C a test", "make test"), ("npm test -w web", "npm test"),
              ("(cd bin && npm test)", "(cd bin); npm test"), ("npm run test:e2e", "npm test"),
              ("cargo test --workspace", "cargo test"), ("cargo test a", "cargo test a b")]
    covered = [(in_bin, f"cd {workspace}/bin && pytest"), ("pytest t/a.py -k x", "pytest ./t/"),
               ("pytest a.py", "pytest --tb short a.py b.py | tail"), ("npm t", "npm run test"),
               ("go test ./a/b -run X", "go test ./..."), ("go test ./a", "go test ./a/...")]
    assert [pair for pair in hidden if after(*pair) != "failed"] == []
    assert [pair for pair in covered if after(*pair) != "passed"] == []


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
