"""`serve --via` over a real sshd: the work, the settings, and the keys that stay at home."""

import json
import os
import shlex
import subprocess
import threading
from pathlib import Path

import jsonschema
import pytest
from harness.provider import Call, HttpError, Reply
from harness.rpc import TIMEOUT, RpcError
from harness.story import editor_story

SCHEMA = jsonschema.Draft7Validator(json.loads(
    (Path(__file__).parents[3] / "docs/protocol.schema.json").read_text()))
KEY = "sk-home-0123456789abcdef"


def test_the_editor_story(far, connect, provider, state):
    server = connect(provider.settings())
    editor_story(server, provider, far)
    assert [one["state"] for one in server.received("remote/status")] == ["connecting", "connected"]
    assert not (state / "sessions").exists()
    for message in server.messages:
        if "method" in message:
            SCHEMA.validate({message["method"]: {"params": message["params"]}})


def test_no_key_reaches_the_far_side(sshd, serve, workspace, scratch, env, provider, configure):
    """The far shell records the whole stream, and ssh is set to pass on variables like the key."""
    recorded = scratch / "stream"
    sshd.profile.write_text(f"env > {scratch}/env; tee {recorded} | sh; exit\n")
    provider.key = env["MY_KEY"] = KEY
    settings = provider.settings(apiKeyEnv="MY_KEY", headers={"x-team": "header-secret"})
    settings["providers"]["other"] = {
        "baseUrl": f"http://me:password-secret@127.0.0.1:{provider.port}/path-secret?query-secret",
        "apiKeyCommand": "echo command-secret"}
    configure({"mcpServers": {"m": {"command": "true", "env": {"T": "mcp-secret"}}}})
    server = serve(settings, flags=["--via", sshd.via])
    server.notify("workspace/didChangeConfiguration", {"settings": {"key": "editor-secret"}})
    provider.add(f"It is {KEY}.", HttpError(400, f"Bad key {KEY}"))
    assert server.prompt("One")["reason"] == "completed"
    assert "Bad key [redacted]" in server.prompt("Two")["error"]["message"]
    assert provider.requests[0].headers["x-team"] == "header-secret"
    there = subprocess.run(["find", recorded, scratch / "env", sshd.home, "-type", "f",
                            "-exec", "cat", "{}", "+"], capture_output=True).stdout
    assert b"It is [redacted]." in there and KEY.encode() not in there and b"-secret" not in there


def test_the_set_up_runs_at_home(sshd, connect, provider, env, no_local_servers):
    provider.key = KEY
    server = connect({"providers": no_local_servers})
    step = server.request("setup/next")
    step = server.request("setup/next", {"answer": provider.url})
    while "model" not in step:
        answer = KEY if step.get("secret") else step.get("suggestion")
        step = server.request("setup/next", {"answer": answer or step["options"][0]["value"]})
    provider.add("Hello.")
    assert server.prompt("Hi")["reason"] == "completed"
    assert KEY in (Path(env["LOCKSTEP_HOME"]) / "keys.json").read_text()
    assert not (sshd.state / "keys.json").exists() and not (sshd.home / ".config").exists()


def test_replies_stream_and_cancel_and_large_ones_pass(connect, provider):
    server = connect(provider.settings(contextWindow=10_000_000))
    provider.add(Reply(["So far", threading.Event()]))
    turn = server.start_turn("Go")
    server.wait_until(lambda: server.streamed("text") == "So far")
    server.ask("session/cancel")
    assert server.finish(turn)["reason"] == "cancelled" and provider.abandoned.wait(TIMEOUT)

    long = "word " * 300_000
    provider.add(long, "Short.")
    assert [server.prompt("More")["reason"] for _ in range(2)] == ["completed"] * 2
    assert long in [message.text for message in provider.requests[-1].messages]


def test_requests_past_the_limit_wait_their_turn(connect, provider):
    release = threading.Event()
    provider.default = Reply([release, "Done."])
    server = connect(provider.settings())
    for _ in range(18):
        server.new_session()
        server.start_turn("Go")
    provider.wait_for_requests(16)
    server.request("session/list")
    assert len(provider.requests) == 16
    release.set()
    server.wait_until(lambda: [one.get("ended") for one in server.received("session/state")]
                      .count("completed") == 18)


def test_the_users_settings_hold_and_follow_changes(connect, provider, configure, workspace):
    rule = {"tool": "run_command", "match": "echo no*", "decision": "deny"}
    file = configure({**provider.settings(), "mode": "plan", "rules": [rule]})
    (file.parent / "AGENTS.md").write_text("Answer in French.")
    server = connect()
    provider.add("Oui.")
    server.prompt("Go")
    patch = "*** Begin Patch\n*** Add File: a\n+a\n*** End Patch"
    assert server.call("apply_patch", patch=patch)["error"]["code"] == "denied"
    assert "Answer in French." in json.dumps(provider.requests[0].body)

    configure({**provider.settings(), "rules": [rule]})
    server.new_session()
    assert server.call("run_command", command="echo yes")["output"] == "yes\n"
    assert server.call("run_command", command="echo no")["error"]["code"] == "denied"
    configure(b"{")
    assert server.call("run_command", command="echo no")["error"]["code"] == "denied"
    assert "not valid JSON" in server.received("window/showMessage")[-1]["message"]
    with pytest.raises(RpcError, match="settings on your own machine"):
        connect().new_session()


@pytest.fixture
def under(scratch, require_program):
    def prefix(name, policy):
        """A command prefix that shows this policy in an /etc of its own."""
        (scratch / name).mkdir()
        (scratch / name / "policy.json").write_text(json.dumps(policy))
        words = [require_program("bwrap"), "--dev-bind", "/", "/", "--tmpfs", "/etc"]
        for entry in ("passwd", "group", "ld.so.cache", "alternatives"):
            words += ["--ro-bind-try", f"/etc/{entry}", f"/etc/{entry}"]
        return [*words, "--ro-bind", str(scratch / name), "/etc/lockstep", "--die-with-parent"]
    return prefix


@pytest.mark.parametrize("policy, why", [
    ({"allowedTargets": ["ssh big"]}, "does not allow a workspace behind `.*`. It allows ssh big"),
    ({"allowedTargets": []}, "It allows none"), ({"alowedTargets": []}, "cannot be used")])
def test_a_command_that_the_team_policy_does_not_list_is_not_run(sshd, connect, under, policy, why):
    server = connect(prefix=under("here", policy), initialize=False)
    with pytest.raises(RpcError, match=why):
        server.initialize()
    assert server.process.wait(TIMEOUT) == 1 and sshd.wires == []


def test_the_allowed_targets_hold_there_and_when_they_change(sshd, connect, under, scratch):
    theirs = sshd.home / ".config/lockstep/config.json"
    theirs.parent.mkdir(parents=True)
    theirs.write_text(json.dumps({"targets": {one: {"via": f"ssh {one}"} for one in ("big", "b")}}))
    allowing = {"allowedTargets": [sshd.via, "ssh big"]}
    server = connect(prefix=under("here", allowing))
    assert [one["name"] for one in server.request("target/list", {})["targets"]] == ["big"]

    (scratch / "here/policy.json").write_text(json.dumps({"allowedTargets": []}))
    with pytest.raises(RpcError, match="does not allow a workspace behind"):
        server.request("session/list")
    server.wait_until(lambda: "It allows none" in str(server.received("window/showMessage")))
    sshd.wires[0].process.wait(TIMEOUT)
    assert len(sshd.wires) == 1
    (scratch / "here/policy.json").write_text(json.dumps(allowing))
    assert server.request("session/list") == {"sessions": []}


def test_both_team_policies_hold(sshd, connect, under):
    there = under("there", {"allowedModes": ["auto", "plan"],
                            "rules": [{"tool": "search", "decision": "deny"}]})
    sshd.profile.write_text(f"exec {shlex.join(there)} sh\n")
    server = connect(prefix=under("here", {"allowedModes": ["ask", "plan"],
                                           "rules": [{"tool": "list_files", "decision": "deny"}]}))
    for mode in ("auto", "ask"):
        with pytest.raises(RpcError, match=f"does not allow {mode} mode"):
            server.new_session(mode=mode)
    assert server.call("search", pattern="x")["error"]["code"] == "denied"
    assert server.call("list_files")["error"]["code"] == "denied"


def test_folders_are_resolved_there_and_can_change(sshd, serve, scratch, local):
    for name in ("it's $HOME", "second"):
        (sshd.home / "real" / name).mkdir(parents=True)
        (sshd.home / "real" / name / "a.txt").write_text(name)
    (sshd.home / "link").symlink_to("real")
    second = scratch / "elsewhere"
    server = serve(root=local, flags=["--via", sshd.via, "--map", f"{local}=~/link/it's $HOME",
                                      "--map", f"{second}={sshd.home}/real/second"])
    items = server.request("context/complete", {"query": "a.txt"})["items"]
    assert items[0]["uri"] == (local / "a.txt").as_uri()
    server.editor.open(second / "a.txt", "typed")
    server.notify("workspace/didChangeWorkspaceFolders",
                  {"event": {"added": [{"uri": second.as_uri()}], "removed": []}})
    assert server.call("read_file", path=f"{sshd.home}/real/second/a.txt")["content"] == "typed"


def test_a_plain_client(connect, provider, workspace):
    (workspace / "a.py").write_text("x = 1  # ai: rename it\n")
    server = connect(provider.settings(), native=False)
    buffer = server.editor.open("a.py", (workspace / "a.py").read_text())
    start = {"line": 0, "character": 0}
    action, *_ = server.request("textDocument/codeAction", {
        "textDocument": {"uri": buffer.uri}, "range": {"start": start, "end": start}})
    assert action["arguments"][0]["uri"] == buffer.uri
    provider.add(Call("read_file", {"path": "a.py"}), lambda request: Call("apply_patch", {
        "files": [{"path": "a.py", "digest": request.last_result["digest"],
                   "edits": [{"old": "x =", "new": "y ="}]}]}), "Renamed.")
    server.request("workspace/executeCommand", action)
    server.wait_until(lambda: "Renamed." in str(server.received("window/showMessage")))
    assert buffer.text.startswith("y = 1") and server.received("remote/status") == []


@pytest.mark.skipif(os.geteuid() != 0, reason="making a network namespace needs root")
def test_the_far_side_needs_no_network(sshd, connect, provider, require_program):
    sshd.profile.write_text(f"exec {require_program('unshare')} --net sh\n")
    provider.add("Hello.")
    server = connect(provider.settings())
    assert server.prompt("Hi")["reason"] == "completed"
    assert server.request("model/list")["models"] == [{"id": "scripted/model"}]
