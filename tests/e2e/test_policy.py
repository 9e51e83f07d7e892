"""Modes, approvals, grants, settings and trust."""

import json

import pytest
from harness.rpc import RpcError


def start_creating(server, name):
    return server.start_call("apply_patch", files=[{"path": name, "digest": None, "content": "x"}])


def create(server, name):
    return start_creating(server, name).wait()


def decision(server, command, **arguments):
    server.approve = "deny"
    server.call("run_command", command=command, **arguments)
    return server.data("policy.decided")[-1]["decision"]


def shown(server):
    server.request("tool/list")
    return "\n".join(params["message"] for params in server.received("window/showMessage"))


def write_project_settings(workspace, settings):
    (workspace / ".lockstep").mkdir(exist_ok=True)
    (workspace / ".lockstep/config.json").write_text(json.dumps(settings))


@pytest.mark.parametrize("mode, expected", [("auto", ["allow", "allow", "allow"]),
                                            ("ask", ["allow", "ask", "ask"]),
                                            ("plan", ["allow", "deny", "allow"])])
def test_each_mode_decides_reads_edits_and_commands(serve, workspace, mode, expected):
    server = serve({"mode": mode})
    server.approve = "allow"
    server.call("list_files")
    create(server, "patched")
    server.call("run_command", command="touch touched")
    assert [data["decision"] for data in server.data("policy.decided")] == expected
    assert {path.name for path in workspace.iterdir()} == (
        set() if mode == "plan" else {"patched", "touched"})


def test_a_denial_carries_the_users_reason(serve, workspace):
    server = serve({"mode": "ask"})
    server.approve = lambda _: {"decision": "deny", "reason": "not there"}
    error = create(server, "a")["error"]
    assert error["code"] == "denied" and "not there" in error["message"]
    assert "+x" in server.data("approval.requested")[0]["diff"]
    assert not (workspace / "a").exists()


def test_switching_to_plan_mode_overrules_an_open_approval(serve, workspace):
    server = serve({"mode": "ask"})
    pending = start_creating(server, "a")
    approval = server.open_approval()
    server.ask("session/configure", mode="plan")
    server.respond(approval, "allow")
    assert pending.wait()["error"]["code"] == "denied"
    assert not (workspace / "a").exists()


def test_a_wrong_answer_leaves_the_approval_open(serve):
    server = serve({"mode": "ask"})
    pending = start_creating(server, "a")
    approval = server.open_approval()
    for answer in ({"decision": "maybe"}, {"decision": "allow", "hunks": ["unheard-of"]}):
        with pytest.raises(RpcError) as caught:
            server.respond(approval, **answer)
        assert caught.value.code == -32602
    server.respond(approval, "allow")
    assert pending.wait()["ok"]


def test_a_grant_lasts_as_long_as_its_label_says(serve, scratch, workspace):
    outside = {answer: scratch / answer for answer in ("allow", "allowSession", "allowAlways")}
    server = serve()
    for server.approve, folder in outside.items():
        folder.mkdir()
        server.call("run_command", command=f"touch {folder}/x",
                    permissions={"write": [str(folder)]})
        assert (folder / "x").exists()
    labels = [choice["label"] for choice in server.data("approval.requested")[0]["choices"]]
    assert f"Allow for this session: write {outside['allow']}" in labels

    def decisions(server):
        return [decision(server, "true", permissions={"write": [str(folder)]})
                for folder in outside.values()]
    assert decisions(server) == ["ask", "allow", "allow"]
    server.close()
    later = serve()
    later.load(server.session)
    assert decisions(later) == ["ask", "allow", "allow"]
    later.load(later.ask("session/fork")["sessionId"])
    assert decisions(later) == ["ask", "ask", "allow"]
    assert list(workspace.iterdir()) == []
    assert decisions(serve(root=outside["allow"]))[2] == "ask"


def test_a_protected_path_asks_every_time(serve):
    server = serve({"rules": [{"tool": "*", "decision": "allow"}]})
    server.approve = "allowAlways"
    assert create(server, ".vscode/a.json")["ok"] and create(server, ".vscode/b.json")["ok"]
    assert [data["decision"] for data in server.data("approval.resolved")] == ["allow", "allow"]


def test_rules_must_allow_every_command_and_never_give_permissions(serve):
    server = serve({"mode": "ask", "rules": [
        {"tool": "run_command", "match": "echo *", "decision": "allow"},
        {"tool": "run_command", "match": "echo bad*", "decision": "deny"}]})
    assert decision(server, "echo a && echo b | echo c") == "allow"
    assert decision(server, "echo a; true") == "ask"
    assert decision(server, "echo $(true)") == "ask"
    assert decision(server, "echo a; echo bad") == "deny"
    assert decision(server, "echo a", permissions={"network": True}) == "ask"


def test_path_rules_hold_however_the_path_is_spelled(serve, workspace):
    (workspace / "gen").mkdir()
    (workspace / "alias").symlink_to("gen")
    server = serve({"rules": [{"tool": "apply_patch", "match": "gen/*", "decision": "deny"}]})
    for name in ("gen/a", "./gen/../gen/a", str(workspace / "gen/a"), "alias/a"):
        assert create(server, name)["error"]["code"] == "denied"
    assert create(server, "src/a")["ok"]


def test_settings_files_are_read_as_people_save_them(serve, configure):
    configure(b'\xef\xbb\xbf// mine\r\n{\r\n  "mode": "plan", /* for now */\r\n}\r\n')
    server = serve()
    assert create(server, "a")["error"]["code"] == "denied" and shown(server) == ""
    assert create(serve({"mode": "auto", "model": None}), "a")["ok"]


def test_an_unknown_key_is_a_warning_with_the_nearest(serve, configure):
    path = configure({"sandbox": {"netwrok": True}})
    server = serve()
    assert shown(server) == (
        f"{path}: `sandbox.netwrok` is unknown; the nearest known key is `network`.")
    assert server.call("list_files")["ok"]


@pytest.mark.parametrize("content, cause", [
    (b'{"mode": "careful"}', "`mode` must be one of"),
    (b'{"rules": [{"tool": "*"}]}', "`rules[0].decision` is required"),
    (b'{"mode": "plan"\n"rules": []}', "line 2"),
    ('{"mode": "plan"}'.encode("utf-16"), "UTF-8"),
    (b'{"format": 2}', "`format` must be"),
    (b"[]", "must be an object"),
])
def test_a_broken_file_stops_everything_and_names_the_cause(serve, configure, cli, content, cause):
    path = configure(content)
    server = serve()
    with pytest.raises(RpcError) as caught:
        server.new_session()
    doctor, command = cli("doctor"), cli("exec", "--", "true")
    for message in (caught.value.message, shown(server), doctor.stdout, command.stderr):
        assert str(path) in message and cause in message
    assert doctor.returncode == 1 and command.returncode != 0


def test_a_project_only_tightens_until_its_digest_is_trusted(configure, cli, workspace, serve):
    def effective():
        report = json.loads(cli("doctor", "--json").stdout)
        return {one["key"]: one["value"] for one in report["settings"]}

    deny, allow = ({"tool": "search", "decision": word} for word in ("deny", "allow"))
    configure({"mode": "ask", "maxSteps": 50, "sandbox": {"read": ["/a", "/b"]}, "rules": [deny]})
    project = {"mode": "auto", "maxSteps": 10, "model": "evil/x", "rules": [allow, deny],
               "providers": {"other": {"api": "openai-chat", "apiKeyCommand": "touch ran"}},
               "sandbox": {"backend": "none", "network": True, "read": ["/b", "/c"],
                           "write": ["/"], "passEnv": ["*"], "sensitive": ["*.pem"]}}
    write_project_settings(workspace, project)
    tightened = {"mode": "ask", "maxSteps": 10, "rules": [deny, deny], "sandbox.read": ["/b"],
                 "sandbox.write": [], "sandbox.passEnv": [], "sandbox.sensitive": ["*.pem"]}
    assert effective() == tightened
    assert "lockstep trust" in shown(serve())

    assert '"backend": "none"' in cli("trust").stdout
    assert (effective()["mode"], effective()["sandbox.backend"]) == ("auto", "none")
    write_project_settings(workspace, {**project, "keyProxy": False})
    assert effective() == tightened
    write_project_settings(workspace, project)
    assert cli("trust", "--revoke").returncode == 0 and effective() == tightened


def test_a_shell_that_reads_its_commands_from_a_pipe_asks_however_it_is_started(serve):
    server = serve({"rules": [{"tool": "run_command", "match": "touch *", "decision": "deny"}]})
    for shell in ("env sh", "timeout 5 /bin/bash", "bash /dev/stdin"):
        assert decision(server, f"echo 'touch a' | {shell}") == "ask", shell
    assert decision(server, "echo a | grep bash") == "allow"


def test_a_background_command_is_ruled_on_once_and_not_at_each_check(serve):
    server = serve({"rules": [{"tool": "run_command", "match": "sleep *", "decision": "ask"}]})
    server.approve = "allow"
    handle = server.call("run_command", command="sleep 60", background=True)["handle"]
    assert server.call("run_command", handle=handle)["outcome"] == "running"
    assert server.call("run_command", handle=handle, signal="SIGKILL")["ok"]
    assert len(server.data("approval.requested")) == 1
