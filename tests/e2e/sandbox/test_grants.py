"""What an unattended run can be granted, and how an approval words it."""

import pytest
from harness.provider import Call, Reply

COMMIT = "git commit -q --allow-empty -m Second"


@pytest.fixture
def run(best_box, provider, configure, cli):
    """`lockstep run` with one command. Returns what it printed as errors."""
    best_box.make_repository()
    configure(provider.settings())

    def once(command, permissions, *options):
        call = Call("run_command", {"command": command, "permissions": permissions})
        provider.add(Reply(calls=[call]), Reply("Done"))
        done = cli("run", *options, "Go")
        assert done.returncode == 0, done.stderr
        return done.stderr
    return once


def test_a_denial_names_the_option_that_grants_it(best_box, run):
    sdk = best_box.write(best_box.home / "my sdk/file", "").parent
    command, wanted = f"cp '{sdk}/file' . && {COMMIT}", {"git": True, "read": [str(sdk)]}
    assert f"--allow git --allow 'read={sdk}'" in run(command, wanted)
    assert "Denied" in run(command, wanted, "--allow", "git")
    assert best_box.control("git log -1 --format=%s") == "First\n"
    assert "Denied" not in run(command, wanted, "--allow", "git", "--allow", "read=~/my sdk")
    assert best_box.control("git log -1 --format=%s") == "Second\n"


@pytest.mark.parametrize("permission, complaint", [
    ("root", "use git, network"), ("read=", "use git, network"), ("read=gone", "does not exist"),
    ("publish=0", "a port"), ("hostPorts=80x", "a port"), ("network=a b", "a b")])
def test_a_bad_permission_is_named(cli, permission, complaint):
    done = cli("run", "--allow", permission, "Go")
    assert done.returncode == 2 and complaint in done.stderr


def test_the_git_setting_needs_no_question_but_yields_to_plan_mode(best_box):
    best_box.make_repository()
    server = best_box.start(git=True)
    best_box.output(COMMIT)
    best_box.output("sh -c 'git tag one'", permissions={"git": True})
    assert best_box.asked() == []
    server.ask("session/configure", mode="plan")
    assert best_box.run("git tag two")["exitCode"] != 0
    assert server.call("run_command", command="git tag two",
                       permissions={"git": True})["error"]["code"] == "denied"


def test_an_untrusted_project_cannot_grant_git_or_raise_a_limit(best_box):
    best_box.make_repository()
    best_box.write(".lockstep/config.json", '{"sandbox": {"git": true, "limits": {"tmpMb": 64}}}')
    best_box.start(limits={"tmpMb": 8})
    assert best_box.run(COMMIT)["exitCode"] != 0
    assert best_box.status["limits"].get("tmpMb", 8) == 8


@pytest.mark.parametrize("pattern", ["git\u00a0push *", "\u200bgit  push *",
                                     "git push \u2013force"])
def test_a_pasted_rule_still_denies(best_box, pattern):
    rule = {"tool": "run_command", "match": pattern, "decision": "deny"}
    server = best_box.start({"rules": [rule]})
    assert server.call("run_command", command="git push --force")["error"]["code"] == "denied"
    best_box.output("echo git")
