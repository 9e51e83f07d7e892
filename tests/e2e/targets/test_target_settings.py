"""The `targets` setting: who may set it, and what clients are told."""

import json
import sys

import pytest

POD = {"kubernetes": {"context": "work", "namespace": "agents", "image": "lockstep"}}
TARGETS = {"big": {"via": "ssh big"}, "ci": POD}


def names(server):
    return [target["name"] for target in server.request("target/list", {})["targets"]]


def messages(server):
    return "\n".join(shown["message"] for shown in server.received("window/showMessage"))


def test_targets_are_listed_with_their_kinds(serve):
    assert serve({"targets": TARGETS}).request("target/list", {}) == {
        "targets": [{"name": "big", "kind": "via"}, {"name": "ci", "kind": "kubernetes"}]}
    assert names(serve()) == []


@pytest.mark.parametrize("target", [{}, {"kubernetes": {}}, {"via": "ssh big", **POD}])
def test_a_target_is_of_one_kind(serve, target):
    server = serve({"targets": {"odd": target}})
    names(server)
    assert "`targets.odd` must have either `via`, or `kubernetes` with `image`" in messages(server)


def test_doctor_looks_for_the_program_that_reaches_each_target(configure, cli, env, scratch):
    programs = scratch / "programs"
    programs.mkdir()
    (programs / "ssh").touch(0o755)
    env["PATH"] = str(programs)
    configure({"targets": TARGETS})
    checks = {one["name"]: one for one in json.loads(cli("doctor", "--json").stdout)["checks"]}
    assert checks["target big"]["status"] == "ok"
    assert checks["target ci"]["status"] == "fault"
    assert "no kubectl on PATH" in checks["target ci"]["detail"]


def test_only_a_trusted_project_can_name_a_target(serve, configure, workspace, cli):
    configure({"targets": {"big": TARGETS["big"]}})
    (workspace / ".lockstep").mkdir()
    (workspace / ".lockstep/config.json").write_text(json.dumps({"targets": {"ci": POD}}))
    server = serve()
    assert names(server) == ["big"]
    assert "Ignored: targets" in messages(server)
    assert cli("trust", "--yes").returncode == 0
    assert names(server) == ["big", "ci"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs a mount namespace")
def test_the_team_policy_drops_the_targets_that_it_does_not_list(serve, scratch, require_program):
    policy = scratch / "policy.json"
    policy.write_text(json.dumps({"allowedTargets": ["ssh big", "kubernetes:work/agents"]}))
    prefix = [require_program("bwrap"), "--dev-bind", "/", "/", "--tmpfs", "/etc",
              "--ro-bind-try", "/etc/ld.so.cache", "/etc/ld.so.cache",
              "--ro-bind", str(policy), "/etc/lockstep/policy.json", "--die-with-parent"]
    other = {"kubernetes": {**POD["kubernetes"], "namespace": "default"}}
    server = serve({"targets": {**TARGETS, "own": {"via": "ssh mine"}, "other": other}},
                   prefix=prefix)
    assert names(server) == ["big", "ci"]
    assert 'does not allow the target "own" at ssh mine' in messages(server)
    assert '"other" at kubernetes:work/default' in messages(server)
