"""A connection that is cut, half-open, silent or refused."""

import contextlib
import hashlib
import os
import random
import signal
import threading

import pytest
from harness.provider import Call, Reply
from harness.rpc import NO_ANSWER, RpcError
from harness.story import assert_whole_chain

ROUNDS = 6


def statuses(server, state):
    return [one["message"] for one in server.received("remote/status") if one["state"] == state]


def wait_for_connection(server, count):
    server.wait_until(lambda: len(statuses(server, "connected")) >= count)


@pytest.mark.parametrize("half_open", [False, True])
def test_a_cut_in_a_turn(sshd, connect, provider, workspace, until_empty, half_open):
    (workspace / "a.txt").write_text("one\n")
    server = connect(provider.settings())
    kept, closed = server.editor.open("a.txt", "one\n"), server.editor.open("b.txt", "gone\n")
    provider.add(Reply(["So far", threading.Event()]))
    turn = server.start_turn("Go")
    server.wait_until(lambda: server.streamed("text") == "So far")
    sshd.stall()
    sshd.cut(half_open)
    server.editor.type(kept, "typed while away\n")
    server.editor.close(closed)
    server.editor.open("c.txt", "new\n")
    server.wait_until(lambda: statuses(server, "reconnecting"))
    waiting = server.start_call("read_file", path="a.txt")
    sshd.resume()

    assert waiting.wait()["content"] == kept.text
    assert server.finish(turn)["reason"] == "cancelled"
    assert server.data("model.message")[0]["text"] == "So far"
    assert {"state": "idle", "ended": "cancelled"}.items() <= server.received(
        "session/state")[1].items()
    assert "stopped a turn" in server.received("window/showMessage")[0]["message"]
    assert server.call("read_file", path="c.txt")["content"] == "new\n"
    assert server.call("read_file", path="b.txt")["error"]["code"] == "not_found"
    provider.add("And the rest.")
    assert server.prompt("Go on")["reason"] == "completed"
    assert_whole_chain(server)
    assert server.close() == 0
    until_empty(sshd.state / "far")


def test_open_requests_are_repeated_only_if_that_is_safe(sshd, connect, provider, workspace):
    server = connect(provider.settings())
    server.new_session()
    provider.add("Once.")
    sshd.stall()
    listing = server.start("session/list")
    call = server.start_call("run_command", command="echo ran >> log")
    prompt = server.start("session/prompt", {"sessionId": server.session, "text": "Go"})
    # Answered at home, and so only once the others have been taken.
    server.request("marks/list", {"uri": "file:///outside"})
    sshd.cut()
    sshd.resume()
    with pytest.raises(RpcError, match="lost before tool/call was answered") as lost:
        call.wait()
    assert lost.value.data == {"code": "interrupted"}
    assert [one["sessionId"] for one in listing.wait()["sessions"]] == [server.session]
    assert server.finish(prompt.wait()["turnId"])["reason"] == "completed"
    assert len(server.events("user.message")) == 1 and not (workspace / "log").exists()


def test_a_draft_uses_the_relay_and_outlasts_a_cut(sshd, connect, provider, workspace):
    (workspace / "a.txt").write_text("one\n")
    server = connect(provider.settings())
    server.new_session(draft=True)
    provider.add(Call("run_command", {"command": "echo two >> a.txt"}), "Done.", "Still here.")
    assert server.prompt("Go")["reason"] == "completed"
    sshd.cut(half_open=True)
    wait_for_connection(server, 2)
    assert server.prompt("Again")["reason"] == "completed"
    assert server.call("read_file", path="a.txt")["content"] == "one\ntwo\n"
    assert (workspace / "a.txt").read_text() == "one\n"
    assert_whole_chain(server)


def test_a_killed_server_is_replaced_and_its_log_mended(sshd, connect, scratch):
    sshd.profile.write_text(f"echo $$ > {scratch}/pid; exec sh\n")
    server = connect()
    server.new_session(mode="ask")
    call = server.start_call("run_command", command="touch never")
    server.open_approval()
    os.kill(int((scratch / "pid").read_text()), signal.SIGKILL)
    with pytest.raises(RpcError, match="connection was lost"):
        call.wait()
    wait_for_connection(server, 2)
    assert server.data("approval.resolved")[0]["decision"] == "cancelled"
    assert server.events("turn.finished")
    assert server.received("session/state")[-1]["state"] == "idle"
    assert_whole_chain(server)


def test_an_edit_whose_answer_is_lost_is_made_once(sshd, connect, workspace):
    (workspace / "a.txt").write_text("one\n")
    server = connect()
    buffer = server.editor.open("a.txt", "one\n")
    server.editor.type(buffer, "unsaved\n")

    def apply_in_the_dark(params):
        sshd.stall()
        server.editor.apply_edit(params)
        sshd.cut()
        sshd.resume()
        return NO_ANSWER

    server.handlers["workspace/applyEdit"] = apply_in_the_dark
    digest = server.call("read_file", path="a.txt")["digest"]
    with pytest.raises(RpcError, match="connection was lost"):
        server.call("apply_patch", files=[
            {"path": "a.txt", "digest": digest, "edits": [{"old": "one", "new": "one two"}]}])
    assert server.call("read_file", path="a.txt")["content"] == buffer.text == "one two\nunsaved\n"
    assert len(server.received("workspace/applyEdit")) == len(server.received("$/cancelRequest"))
    assert_whole_chain(server)


def despite_load(action):
    """With a short --timeout, a busy machine can pass for a lost connection."""
    for _ in range(10):
        with contextlib.suppress(RpcError):
            return action()
    return action()


def test_a_silent_link_is_given_up_and_typing_never_waits(sshd, connect):
    server = despite_load(lambda: connect(None, "--timeout", "2"))
    buffer = server.editor.open("a.txt", "")
    sshd.stall()
    # Far more than the pipes and ssh's window hold.
    for _ in range(40):
        buffer.text = os.urandom(100_000).hex() + "\n"
        server.editor.report(buffer, [{"text": buffer.text}])
    server.editor.type(buffer, "last")
    server.wait_until(lambda: server.received("remote/status")[-1]["state"] == "reconnecting")
    with pytest.raises(RpcError, match="no connection, so session/list was not sent"):
        server.request("session/list")
    assert "Nothing arrived for 2 s" in statuses(server, "reconnecting")[0]
    sshd.resume()
    state = despite_load(lambda: server.request("document/digest", {"uri": buffer.uri}))
    assert state["digest"] == hashlib.sha256(buffer.text.encode()).hexdigest()


def test_a_refused_login_is_tried_again_only_for_a_request(sshd, connect):
    server = connect()
    keys = sshd.folder / "authorized_keys"
    keys.rename(sshd.folder / "aside")
    sshd.cut()
    server.wait_until(lambda: "login was refused" in str(server.received("window/showMessage")))
    with pytest.raises(RpcError, match="login was refused"):
        server.request("session/list")
    assert len(sshd.wires) == 3
    (sshd.folder / "aside").rename(keys)
    assert server.request("session/list") == {"sessions": []}


def test_a_buffer_that_was_out_of_step_stays_so(sshd, connect, workspace):
    (workspace / "a.txt").write_text("one\n")
    server = connect()
    buffer = server.editor.open("a.txt", "one\n")
    digest = server.call("read_file", path="a.txt")["digest"]
    nowhere = {"line": 9, "character": 0}
    server.editor.report(buffer, [{"range": {"start": nowhere, "end": nowhere}, "text": "x"}])
    sshd.cut()
    wait_for_connection(server, 2)
    patch = [{"path": "a.txt", "digest": digest, "edits": [{"old": "one", "new": "two"}]}]
    assert not server.call("apply_patch", files=patch)["ok"]
    assert server.received("workspace/applyEdit") == []


def test_text_that_came_through_a_link_is_not_sent_once_the_link_is_gone(
        sshd, serve, workspace, home):
    (home / "b.txt").write_text("private")
    (workspace / "opened").symlink_to(home / "b.txt")
    server = serve(flags=["--via", sshd.via])
    server.editor.open("opened", "private")
    reloaded = server.editor.open("reloaded", "")
    server.request("session/list")
    (workspace / "reloaded").symlink_to(home / "b.txt")
    sshd.cut()
    wait_for_connection(server, 2)
    server.editor.report(reloaded, [{"text": "private"}])
    server.request("session/list")
    for name in ("opened", "reloaded"):
        (workspace / name).unlink()
    sshd.cut()
    wait_for_connection(server, 3)
    for name in ("opened", "reloaded"):
        assert server.call("read_file", path=name).get("content") is None, name


def test_folders_that_are_added_later_work_and_outlast_a_cut(sshd, serve, local):
    for name in ("first", "second"):
        (sshd.home / name).mkdir()
    server = serve(root=local / "first", flags=["--via", sshd.via, "--map", f"{local}=~"])
    server.editor.open(local / "second/a.txt", "typed")
    server.notify("workspace/didChangeWorkspaceFolders", {"event": {"removed": [], "added": [
        {"uri": (local / name).as_uri()} for name in ("second", "only here")]}})
    for count in (1, 2):
        wait_for_connection(server, count)
        assert server.call("read_file", path=f"{sshd.home}/second/a.txt")["content"] == "typed"
        sshd.cut()


def test_a_saved_buffer_does_not_hide_its_changed_file_after_a_cut(sshd, connect, workspace):
    (workspace / "a.txt").write_text("one\n")
    server = connect()
    buffer = server.editor.open("a.txt", "one\n")
    server.editor.report(buffer, [{"text": "saved\n"}])
    (workspace / "a.txt").write_text("saved\n")
    server.notify("textDocument/didSave", {"textDocument": {"uri": buffer.uri}})
    server.request("document/digest", {"uri": buffer.uri})
    (workspace / "a.txt").write_text("pulled since\n")
    for count in (1, 2):
        wait_for_connection(server, count)
        assert server.call("read_file", path="a.txt")["content"] == "pulled since\n", count
        sshd.cut()


def test_shutdown_needs_no_connection(sshd, connect):
    server = connect()
    sshd.stall()
    sshd.cut()
    server.wait_until(lambda: statuses(server, "reconnecting"))
    assert server.request("shutdown") is None
    server.notify("exit")
    assert server.close() == 0


@pytest.mark.parametrize("first", range(0, int(os.environ.get("LOCKSTEP_CUTS", ROUNDS)), ROUNDS))
def test_cuts_at_seeded_points(sshd, connect, provider, workspace, first):
    """Each round types, and has the model add a line to the buffer and to a closed file. The wire
    is cut after a random number of bytes, so also inside messages and while reconnecting."""
    for name in ("open.txt", "closed.txt"):
        (workspace / name).write_text("end\n")

    def model(request):
        done = len(request.messages) - 1 - max(
            at for at, one in enumerate(request.messages) if one.role == "user")
        name = "open.txt" if done < 4 else "closed.txt"
        if done in (0, 4):
            return Call("read_file", {"path": name})
        if done > 6 or "digest" not in request.last_result:
            return "Done."
        line = request.prompt[request.prompt.rindex("round"):].split(".")[0]
        return Call("apply_patch", {"files": [{
            "path": name, "digest": request.last_result["digest"],
            "edits": [{"old": "end\n", "new": f"{line}\nend\n"}]}]})

    provider.default = model
    server = connect(provider.settings())
    server.approve = "allow"
    buffer = server.editor.open("open.txt", "end\n")
    server.new_session(mode="ask")
    before = sshd.carried
    assert server.prompt("round first.")["reason"] == "completed"
    length = sshd.carried - before
    seeds = range(first, first + ROUNDS)
    for seed in seeds:
        dice = random.Random(seed)
        again = [dice.randrange(12_000)] if seed % 3 == 2 else []
        sshd.cut_after(int(dice.random() * length), *again)
        server.editor.type(buffer, f"typed {seed}\n")
        server.finish(server.start_turn(f"round {seed}."))
        sshd.cut_after()
        # This one is repeated if the last cut has not been noticed yet.
        assert server.request("document/digest", {"uri": buffer.uri})["version"] == buffer.version
        assert server.call("read_file", path="open.txt")["content"] == buffer.text, seed

    assert server.prompt("round last.")["reason"] == "completed" and len(sshd.wires) > ROUNDS
    prompts = ["round first.", *(f"round {seed}." for seed in seeds), "round last."]
    assert [one["text"] for one in server.data("user.message")] == prompts
    assert buffer.text.endswith("end\n" + "".join(f"typed {seed}\n" for seed in seeds))
    for text in (buffer.text, (workspace / "closed.txt").read_text()):
        assert len(set(text.splitlines())) == len(text.splitlines()) and "round last\n" in text
    assert_whole_chain(server)
    assert server.load(server.session) == server.events()
