"""Settings that change while the server runs."""

import json

import pytest
from harness.provider import Call, Reply, ScriptedProvider
from harness.rpc import RpcError

DENY = {"rules": [{"tool": "run_command", "decision": "deny"}]}


def output(server, command):
    return server.call("run_command", command=command)["output"]


def code(server):
    return server.call("run_command", command="true").get("error", {}).get("code")


def notices(server):
    return [notice["message"] for notice in server.data("notice")]


def test_a_first_model_is_used_without_a_restart(serve, provider, configure):
    server = serve()
    with pytest.raises(RpcError, match="No model is set"):
        server.prompt("Hello")
    configure(provider.settings())
    provider.add("Hello.")
    assert server.prompt("Hello")["reason"] == "completed"
    assert server.data("session.configured")[-1]["model"] == provider.settings()["model"]
    assert "The settings have changed: model, providers." in notices(server)


def test_only_a_session_on_the_old_default_follows_the_new_one(serve, provider, configure):
    configure(provider.settings("old"))
    server = serve()
    follower, chooser = server.new_session(), server.new_session(model="old/chosen")
    with ScriptedProvider(["From the new one."]) as new:
        both = provider.settings("old")["providers"] | new.settings("new")["providers"]
        configure(new.settings("new") | {"providers": both})
        provider.add("From the old one.")
        for session in (follower, chooser):
            server.load(session)
            assert server.prompt("Hello")["reason"] == "completed"
        assert [request.model for request in new.requests] == [new.models[0]]
        assert [request.model for request in provider.requests] == ["chosen"]


def test_a_mode_is_followed_only_when_it_is_stricter(serve, configure):
    server = serve()
    assert code(server) is None
    for mode in ("plan", "auto"):
        configure({"mode": mode})
        server.call("list_files")
        assert server.data("session.configured")[-1]["mode"] == "plan"


@pytest.mark.parametrize("broken", [b'{"rules": [', b'{"mode": 3}', b" " * (2 << 20)],
                         ids=["cut short", "wrong value", "too large"])
def test_a_broken_file_keeps_the_last_good_settings(serve, configure, broken):
    path = configure(DENY)
    server = serve()
    assert code(server) == "denied"
    configure(broken)
    assert [code(server), code(server)] == ["denied", "denied"]
    said = [notice for notice in notices(server) if "last good settings" in notice]
    assert len(said) == 1 and str(path) in said[0]
    configure({})
    assert code(server) is None


def test_a_server_that_started_broken_runs_once_the_file_is_mended(serve, configure):
    configure(b"{")
    server = serve()
    with pytest.raises(RpcError, match="Nothing runs until"):
        server.new_session()
    configure({"sandbox": {"sensitive": ["*.private"]}})
    (server.root / "a.private").write_text("mine\n")
    assert code(server) is None
    assert server.call("read_file", path="a.private")["error"]["code"] == "sensitive_path"


def test_trust_still_goes_by_digest(serve, cli, workspace, scratch):
    (scratch / "sdk").mkdir()
    (scratch / "sdk/f").write_text("from the sdk\n")
    file = workspace / ".lockstep/config.json"
    file.parent.mkdir()
    server = serve()

    def reads():
        return "from the sdk" in output(server, f"cat {scratch}/sdk/f")
    assert not reads()
    file.write_text(json.dumps({"sandbox": {"read": [str(scratch / "sdk")]}}))
    assert not reads()
    assert any("is not trusted" in notice for notice in notices(server))
    assert cli("trust", "--yes").returncode == 0
    assert reads()
    file.write_text(file.read_text() + " ")
    assert not reads()


def test_a_new_sensitive_pattern_hides_the_file_everywhere(serve, configure, workspace):
    (workspace / "a.private").write_text("plain words\n")
    server = serve()
    assert "plain words" in output(server, "cat a.private; echo kept > /tmp/note")
    configure({"sandbox": {"sensitive": ["*.private"]}})
    assert "plain words" not in output(server, "cat a.private")
    assert server.call("read_file", path="a.private")["error"]["code"] == "sensitive_path"
    assert server.call("search", pattern="plain")["matches"] == []
    assert output(server, "cat /tmp/note; echo new > made") == "kept\n"
    assert server.ask("session/undo")["files"] == ["made"]


def test_completion_follows_the_sensitive_patterns(serve, configure, workspace):
    def offered():
        items = server.request("context/complete", {"query": "private"})["items"]
        return [item["label"] for item in items]
    (workspace / "a.private").write_text("mine\n")
    server = serve()
    assert offered() == ["a.private"]
    configure({"sandbox": {"sensitive": ["*.private"]}})
    assert offered() == []
    configure({})
    assert offered() == ["a.private"]


def test_a_new_providers_key_is_kept_from_commands(serve, provider, configure, env):
    env["WORK_LLM"] = "abcdefgh12345678abcdefgh"
    server = serve()
    assert output(server, "echo ${#WORK_LLM}") == "24\n"
    configure(provider.settings(apiKeyEnv="WORK_LLM"))
    assert output(server, "echo ${#WORK_LLM}") == "0\n"


def test_a_printed_key_stays_with_its_address(serve, provider, configure, scratch):
    key = scratch / "key"
    server = serve()
    with ScriptedProvider() as other:
        for one, printed in ((provider, "first-key-1234"), (other, "second-key-1234")):
            key.write_text(printed)
            configure(one.settings(apiKeyCommand=f"cat {key}"))
            one.add("Hello.")
            assert server.prompt("Hello")["reason"] == "completed"
            assert one.requests[-1].headers["authorization"] == f"Bearer {printed}"


def test_another_backend_leaves_a_background_command_running(serve, configure):
    server = serve()
    job = server.call("run_command", command="echo up; sleep 600", background=True)
    configure({"sandbox": {"backend": "landlock"},
               "rules": [{"tool": "run_command", "decision": "allow"}]})
    assert server.request("sandbox/status", {})["backend"] == "landlock"
    assert output(server, "echo here") == "here\n"
    ended = server.call("run_command", handle=job["handle"], signal="KILL", untilExit=True)
    assert ended["outcome"] == "signalled"


def test_only_the_programs_that_changed_start_again(serve, configure, mcp_server):
    def born(name):
        return server.call(f"mcp__{name}__pid").get("content")
    allow = {"rules": [{"tool": "mcp__*", "decision": "allow"}]}
    configure(allow | {"mcpServers": {name: mcp_server() for name in ("same", "edited", "gone")}})
    server = serve()
    before = {name: born(name) for name in ("same", "edited", "gone")}
    configure(allow | {"mcpServers": {"same": mcp_server(), "edited": mcp_server(timeout=59),
                                      "new": mcp_server()}})
    assert born("same") == before["same"] is not None
    assert born("edited") not in (None, before["edited"])
    assert born("new") is not None
    assert server.call("mcp__gone__pid")["error"]["code"] == "unknown_tool"


def test_the_sandbox_waits_for_a_running_turn_but_a_secret_does_not(serve, provider, configure,
                                                                    workspace, scratch):
    (workspace / "a.private").write_text("my words\n")
    (scratch / "sdk").mkdir()
    (scratch / "sdk/f").write_text("from the sdk\n")
    both = f"cat a.private {scratch}/sdk/f"
    server = serve(provider.settings())
    provider.add(Reply(calls=[Call("run_command", {"command": "true"})]), "Done.")
    working = server.new_session(mode="ask")
    turn = server.start_turn("Go")
    approval = server.open_approval()
    server.new_session()
    assert "my words" in output(server, both)
    configure({"sandbox": {"sensitive": ["*.private"], "read": [str(scratch / "sdk")]},
               "rules": [{"tool": "list_files", "decision": "deny"}]})
    assert server.call("list_files")["error"]["code"] == "denied"
    assert any("not in force yet" in notice for notice in notices(server))
    assert server.call("read_file", path="a.private")["error"]["code"] == "sensitive_path"
    meanwhile = output(server, both)
    assert "my words" not in meanwhile and "from the sdk" not in meanwhile
    server.load(working)
    server.respond(approval, "allow")
    assert server.finish(turn)["reason"] == "completed"
    server.new_session()
    afterwards = output(server, both)
    assert "my words" not in afterwards and "from the sdk" in afterwards
