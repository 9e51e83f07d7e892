"""/etc/lockstep/policy.json, in a mount namespace whose /etc is the test's own."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from harness.rpc import TIMEOUT, RpcError

POLICY = "/etc/lockstep/policy.json"


@pytest.fixture
def team(scratch, require_program, serve, binary, workspace, env):
    """`team(policy)` writes the file. The result has `serve(settings)` and `cli(…)` under it."""
    folder = scratch / "policy"
    folder.mkdir()
    prefix = [require_program("bwrap"), "--dev-bind", "/", "/", "--tmpfs", "/etc"]
    for entry in Path("/etc").iterdir():
        if entry.is_symlink():
            prefix += ["--symlink", os.readlink(entry), str(entry)]
        elif entry.name in ("passwd", "group", "hosts", "ld.so.cache", "alternatives"):
            prefix += ["--ro-bind", str(entry), str(entry)]
    prefix += ["--ro-bind", str(folder), "/etc/lockstep", "--die-with-parent"]

    class Machine:
        file = folder / "policy.json"

        def __call__(self, policy):
            self.file.write_text(policy if isinstance(policy, str) else json.dumps(policy))
            return self

        def serve(self, settings=None):
            return serve(settings, prefix=prefix)

        def cli(self, *words):
            return subprocess.run([*prefix, binary, *words], cwd=workspace, env=env, text=True,
                                  input="", capture_output=True, timeout=TIMEOUT)

        def effective(self):
            listed = json.loads(self.cli("doctor", "--json").stdout)["settings"]
            return {one["key"]: (one["value"], one["origin"]) for one in listed}
    return Machine()


def assert_nothing_runs(team, workspace):
    with pytest.raises(RpcError, match=POLICY):
        team.serve().new_session()
    for words in (["exec", "--", "touch", "ran"], ["run", "Hello."], ["install", "-y", "."]):
        done = team.cli(*words)
        assert done.returncode != 0 and POLICY in done.stderr
    doctor = team.cli("doctor")
    assert doctor.returncode == 1 and POLICY in doctor.stdout
    assert not (workspace / "ran").exists()


@pytest.mark.parametrize("policy", [
    "", "{", "[]", {"allowedMode": ["ask"]}, {"mcp": "off"}, {"format": 2},
    {"rules": [{"tool": "*", "decision": "allow"}]}])
def test_an_invalid_policy_stops_everything(team, workspace, configure, mcp_server, policy):
    configure({"mcpServers": {"s": mcp_server("open('ran', 'w')")}})
    assert_nothing_runs(team(policy), workspace)


@pytest.mark.parametrize("make", [Path.mkdir, lambda path: path.symlink_to("gone")])
def test_an_unreadable_policy_stops_everything(team, workspace, make):
    make(team.file)
    assert_nothing_runs(team, workspace)


def test_no_policy_and_an_empty_one_allow_everything(team):
    assert team.cli("exec", "--", "true").returncode == 0
    assert team("\ufeff{ /* nothing yet */ }").cli("exec", "--", "true").returncode == 0


def test_doctor_shows_where_each_setting_came_from(team, configure, workspace, write_files):
    users = str(configure({"mode": "auto", "maxSteps": 50, "keyProxy": False, "sandbox": {
        "backend": "none", "network": ["a.example.com", "b.example.org", "*.com"]}}))
    write_files(workspace, {".lockstep/config.json": '{"maxSteps": 9}'})
    team({"allowedModes": ["ask"], "allowedBackends": ["bubblewrap"],
          "allowedHosts": ["*.example.com"]})
    effective = team.effective()
    assert effective["keyProxy"] == (False, users)
    assert effective["maxSteps"] == (9, str(workspace / ".lockstep/config.json"))
    assert effective["mode"] == ("ask", POLICY)
    assert effective["sandbox.backend"] == (["bubblewrap"], POLICY)
    assert effective["sandbox.network"] == (["a.example.com"], POLICY)
    assert effective["teamPolicy.allowedModes"] == (["ask"], POLICY)


def test_a_list_of_hosts_rules_out_the_whole_network_and_no_sandbox(team, configure):
    configure({"sandbox": {"backend": "none", "network": True}})
    effective = team({"allowedHosts": ["a.example.com"]}).effective()
    assert effective["sandbox.network"] == (["a.example.com"], POLICY)
    assert effective["sandbox.backend"] == (["auto"], POLICY)


def test_a_merge_asks_where_every_edit_must(team, workspace):
    server = team({"allowedModes": ["ask"]}).serve()
    server.new_session(draft=True)
    server.approve = "allow"
    assert server.call("apply_patch", files=[{"path": "new", "digest": None, "content": "a"}])["ok"]
    server.approve = "deny"
    with pytest.raises(RpcError, match="not approved. Edits ask in ask mode"):
        server.ask("draft/merge")
    assert not (workspace / "new").exists()


def test_modes_are_capped_when_chosen_and_when_resumed(team, serve):
    before = serve()
    session = before.new_session(mode="auto")
    before.close()
    server = team({"allowedModes": ["ask"]}).serve({"rules": [{"tool": "*", "decision": "allow"}]})
    server.load(session)
    server.approve = "deny"
    assert server.call("run_command", command="true")["error"]["code"] == "denied"
    for method in ("session/configure", "session/new"):
        with pytest.raises(RpcError, match="does not allow auto mode"):
            server.ask(method, mode="auto")
    server.ask("session/configure", mode="plan")


def test_no_rule_or_approval_lifts_a_denial(team, workspace):
    team({"allowedHosts": [], "rules": [
        {"tool": "run_command", "match": "touch *", "decision": "deny"},
        {"tool": "list_files", "decision": "ask"}]})
    server = team.serve({"rules": [{"tool": "*", "decision": "allow"}]})
    server.approve = "allowAlways"
    for arguments in ({"command": "true && touch a"}, {"command": "$(echo touch) a"},
                      {"command": "true", "permissions": {"network": True}}):
        assert POLICY in server.call("run_command", **arguments)["error"]["message"]
    assert server.call("run_command", command="mkdir b")["ok"]
    assert server.data("approval.requested") == [] and os.listdir(workspace) == ["b"]
    assert server.call("list_files")["ok"] and server.call("list_files")["ok"]
    assert len(server.data("approval.requested")) == 2


def test_fetch_url_is_held_to_the_hosts(team, provider):
    provider.add("Done.")
    server = team({"allowedHosts": []}).serve({**provider.settings(), "sandbox": {"network": True}})
    server.approve = "allow"
    assert POLICY in server.call("fetch_url", url=provider.url + "/models")["error"]["message"]
    assert provider.connections == 0 and server.data("approval.requested") == []
    assert server.prompt("Go")["reason"] == "completed"
    assert "fetch_url" not in provider.requests[0].tools


def test_providers_are_held_to_their_addresses(team, provider):
    settings = provider.settings()
    (name, own), = settings["providers"].items()
    team({"allowedProviders": ["ollama"]})
    for refused in (settings, {"model": "ollama/x", "providers": {"ollama": own}}):
        with pytest.raises(RpcError, match="does not allow the provider"):
            team.serve(refused).prompt("Hello.")
    assert provider.requests == []
    for allowed in (name, own["baseUrl"] + "/"):
        provider.add("Done.")
        server = team({"allowedProviders": [allowed]}).serve(settings)
        assert server.prompt("Hello.")["reason"] == "completed"


def test_servers_and_installs_are_held_to_the_hosts(team, configure, mcp_server, provider):
    (own,) = provider.settings()["providers"].values()
    configure({"mcpServers": {"remote": {"url": own["baseUrl"]}, "quiet": mcp_server(),
                              "local": mcp_server(permissions={"network": True})}})
    team({"allowedHosts": []})
    checks = [one for one in json.loads(team.cli("doctor", "--json").stdout)["checks"]
              if one["name"] == "mcp"]
    assert [POLICY in one["detail"] for one in checks] == [True, False, True]
    assert POLICY in team.cli("install", "-y", own["baseUrl"]).stderr


def test_mcp_extensions_and_packages_can_be_turned_off(team, cli, repository, mcp_server,
                                                       extension):
    adds_tool = extension("TOOLS = [{'name': 't'}]")
    made = repository({"prompts/p.md": "One.", "lockstep-package.json": json.dumps({"extensions": {
        "toolkit": {**adds_tool, "args": ["peer.py", adds_tool["args"][1]]}}}),
        "peer.py": Path(adds_tool["args"][0]).read_text()})
    assert cli("install", "-y", made.url).returncode == 0

    def offered(policy):
        server = team(policy).serve({"mcpServers": {"s": mcp_server()},
                                     "extensions": {"e": adds_tool}})
        listed = server.request("tool/list")["tools"] + server.request("prompt/list")["prompts"]
        return {one["name"] for one in listed if "__" in one["name"] or one["name"] == "p"}

    everything = {"mcp__s__pid", "ext__e__t", "ext__toolkit__t", "p"}
    assert offered({"mcp": False}) == everything - {"mcp__s__pid"}
    assert offered({"extensions": False}) == {"mcp__s__pid", "p"}
    assert offered({"packages": False}) == {"mcp__s__pid", "ext__e__t"}
    assert "turns packages off" in team.cli("install", "-y", made.url).stderr


@pytest.mark.parametrize("settings, effective", [({}, 3), ({"maxCost": 9}, 3), ({"maxCost": 1}, 1)])
def test_max_cost_is_capped(team, configure, settings, effective):
    configure(settings)
    assert team({"maxCost": 3}).effective()["maxCost"][0] == effective


def test_a_policy_that_changes_caps_an_open_session(team):
    server = team({"format": 1}).serve()
    assert server.call("run_command", command="touch a")["exitCode"] == 0
    team({"format": 1, "allowedModes": ["plan"]})
    assert server.call("run_command", command="touch b")["exitCode"] != 0
    team("{")
    assert server.call("run_command", command="touch b")["exitCode"] != 0


def test_a_broken_settings_file_does_not_hold_off_a_new_policy(team, configure):
    server = team({"format": 1}).serve()
    configure(b"{")
    assert server.call("run_command", command="true")["exitCode"] == 0
    team({"format": 1, "rules": [{"tool": "run_command", "decision": "deny"}]})
    assert server.call("run_command", command="true")["error"]["code"] == "denied"
