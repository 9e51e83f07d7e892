"""Several windows on one session: following, answering, and taking over from its holder."""

import contextlib
import json
import os
import signal
import subprocess
import threading

import pytest
from harness.provider import STALL, Call, Reply
from harness.rpc import TIMEOUT, RpcError
from harness.waiting import eventually

CREATE = Call("apply_patch", {"files": [{"path": "a.txt", "digest": None, "content": "hello\n"}]})
ASKS = {"experimental": {"lockstep": {"version": 1, "questions": True}}}


@pytest.fixture(autouse=True)
def model(configure, provider):
    configure(provider.settings())


@pytest.fixture
def holder(serve):
    server = serve()
    server.new_session(mode="auto")
    return server


@pytest.fixture
def attach(serve, holder):
    """Starts a window on the holder's session. Its `history` is what the answer had."""
    def start(**options):
        window = serve(**options)
        window.history = window.attach(holder.session)
        return window
    return start


@contextlib.contextmanager
def suspended(server):
    server.process.send_signal(signal.SIGSTOP)
    os.waitpid(server.process.pid, os.WUNTRACED)
    try:
        yield
    finally:
        server.process.send_signal(signal.SIGCONT)


def logged(state, session):
    lines = (state / "sessions" / session / "events.jsonl").read_text().splitlines()
    return [json.loads(line)["event"] for line in lines]


def listed(window):
    sessions = window.request("session/list")["sessions"]
    return next(one for one in sessions if one["sessionId"] == window.session)


def test_a_window_that_joins_mid_reply_sees_it_all_and_steers(holder, attach, provider, state):
    go_on = threading.Event()
    provider.add(Reply(["One ", go_on, "two."]), "Steered.")
    turn = holder.start_turn("Count")
    holder.wait_until(lambda: holder.streamed("text") == "One ")
    guest = attach()
    guest.wait_until(lambda: guest.streamed("text") == "One ")
    kinds = [message.get("method") or "events" in message["result"] for message in guest.messages]
    assert kinds.index(True) < kinds.index("session/delta")
    assert (listed(guest)["held"], listed(guest)["state"]) == (True, "working")
    assert "held" not in listed(holder)
    assert guest.start_turn("Faster") == turn
    go_on.set()
    for window in holder, guest:
        assert window.finish(turn)["reason"] == "completed"
        assert window.streamed("text") == "One two.Steered."
    assert guest.history + guest.events() == logged(state, holder.session)
    assert guest.received("session/event") == holder.received("session/event")[len(guest.history):]


def test_the_first_answer_wins_and_a_third_window_undoes(holder, attach, provider, workspace):
    first, second = attach(), attach()
    first.ask("session/configure", mode="ask")
    provider.add(CREATE, "Done.")
    turn = first.start_turn("Go")
    approval = second.open_approval()
    assert listed(second)["state"] == "waiting"
    second.respond(approval, "allow")
    for late in holder, first:
        with pytest.raises(RpcError, match="not pending") as refusal:
            late.respond(approval, "deny")
        assert refusal.value.data == {"code": "not_found"}
        late.finish(turn)
        assert [one["decision"] for one in late.data("approval.resolved")] == ["allow"]
    digest = first.data("files.changed")[0]["files"][0]["after"]
    assert first.request("blob/read", {"digest": digest})["text"] == "hello\n"
    assert first.ask("session/undo")["files"] == ["a.txt"]
    assert not (workspace / "a.txt").exists()


def test_a_guest_answers_the_models_question_and_cancels(attach, provider):
    guest = attach(capabilities=ASKS)
    provider.add(Call("ask_user", {"question": "Which?"}), Reply(["Well", STALL]))
    turn = guest.start_turn("Go")
    asked = guest.wait_for("question.asked")["data"]
    guest.ask("question/respond", questionId=asked["questionId"], answer="The second")
    assert "The second" in provider.wait_for_requests(2).last_text
    guest.ask("session/cancel")
    assert guest.finish(turn)["reason"] == "cancelled"


@pytest.mark.parametrize("end, reason", [("kill", "error"), ("close", "cancelled")])
def test_one_window_takes_over_and_none_misses_an_event(holder, attach, provider, state, end,
                                                        reason):
    guests = [attach() for _ in range(3)]
    provider.add(CREATE, Reply(["Half", STALL]))
    turn = guests[0].start_turn("Go")
    for guest in guests:
        guest.wait_until(lambda: guest.streamed("text") == "Half")
    getattr(holder, end)()
    while guests:
        for guest in guests:
            assert guest.finish(turn)["reason"] == reason
        provider.add("Again.")
        turn, reason = guests[-1].start_turn("More"), "completed"
        for guest in guests:
            guest.finish(turn)
            guest.ask("session/cancel")
        whole = logged(state, holder.session)
        for guest in guests:
            guest.wait_until(lambda: len(guest.history + guest.events()) >= len(whole))
            assert (guest.history + guest.events())[:len(whole)] == whole
            assert guest.streamed("text").count("Half") == 1
        [successor] = [guest for guest in guests if "held" not in listed(guest)]
        guests.remove(successor)
        getattr(successor, end)()


def test_a_recovered_turn_lists_all_that_it_changed(holder, attach, provider, workspace):
    guest = attach()
    provider.add(CREATE, Reply(["Half", STALL]))
    turn = guest.start_turn("Go")
    guest.wait_until(lambda: guest.streamed("text") == "Half")
    holder.kill()
    ending = guest.finish(turn)
    assert [file["path"] for file in ending["files"]] == ["a.txt"] and "+hello" in ending["diff"]


def hold_up_turns(holder):
    holder.ask("session/configure", mode="ask")
    holder.start_call(CREATE.name, **CREATE.arguments)
    holder.open_approval()


def test_prompts_that_were_queued_outlive_the_holder(holder, attach, provider):
    first, second = attach(), attach()
    hold_up_turns(holder)
    provider.add("One.", "Two.")
    turn = first.start_turn("First")
    assert second.start_turn("Second") == turn
    holder.kill()
    for guest in first, second:
        assert guest.finish(turn)["reason"] == "completed"
        guest.wait_until(lambda: len(guest.data("user.message")) >= 2)
        assert sorted(one["text"] for one in guest.data("user.message")) == ["First", "Second"]
        assert [one["turnId"] for one in guest.events("turn.started")].count(turn) == 1


def test_a_queued_prompt_that_the_next_holder_cannot_run_ends_its_turn(serve, provider):
    holder, guest = serve(provider.settings("private")), serve()
    guest.attach(holder.session)
    hold_up_turns(holder)
    turn = guest.start_turn("Go")
    holder.kill()
    message = guest.finish(turn)["error"]["message"]
    assert "before your prompt began" in message and "private" in message


def test_no_write_goes_behind_an_attached_editors_unsaved_text(holder, attach, workspace):
    assert holder.call(CREATE.name, **CREATE.arguments)["ok"]
    guest = attach()
    buffer = guest.editor.open("a.txt")
    guest.editor.type(buffer, "typed\n")

    def patch(window):
        digest = window.call("read_file", path="a.txt")["digest"]
        return window.call("apply_patch", files=[
            {"path": "a.txt", "digest": digest, "edits": [{"old": "hello", "new": "bye"}]}])
    refusals = [patch(guest)]
    with suspended(guest):
        refusals.append(patch(holder))
    for refusal in refusals:
        assert refusal["error"]["code"] == "unsaved_changes"
        assert "another editor" in refusal["error"]["message"]
    with pytest.raises(RpcError, match="another editor"):
        guest.ask("session/undo")
    assert (workspace / "a.txt").read_text() == "hello\n"
    guest.editor.save(buffer)
    assert patch(guest)["ok"]
    assert (workspace / "a.txt").read_text() == "bye\ntyped\n"


def test_a_run_refuses_a_permission_that_the_holder_would_not_have(holder, cli, provider):
    run = cli("run", "--resume", holder.session, "--allow", "git", "Go")
    assert run.returncode != 0 and "--allow cannot apply" in run.stderr
    assert provider.requests == []


def test_closing_only_detaches_and_leaves_a_turn_to_the_others(holder, attach, provider):
    guest, leaver = attach(), attach()
    go_on = threading.Event()
    provider.add(Reply(["One ", go_on, "two."]), "More.")
    turn = guest.start_turn("Count")
    guest.wait_until(lambda: guest.streamed("text"))
    leaver.ask("session/close")
    holder.ask("session/close")
    go_on.set()
    assert guest.finish(turn)["reason"] == "completed"
    eventually(lambda: "held" not in listed(guest))
    assert guest.prompt("Go on")["reason"] == "completed"
    assert holder.events("turn.finished") == leaver.events("turn.finished") == []
    with pytest.raises(RpcError, match="not open here"):
        leaver.call("list_files")
    assert holder.attach(guest.session)[-1]["type"] == "turn.finished"


def test_a_suspended_window_holds_up_no_turn_and_catches_up(holder, attach, provider, state):
    stalled, other = attach(), attach()
    provider.add(CREATE, Reply(["Done", STALL]))
    with suspended(stalled):
        # More than its socket and its queue hold.
        for _ in range(8):
            holder.call("list_files", **{f"key{number}": "x" * 4000 for number in range(50)})
        turn = holder.start_turn("Go")
        other.wait_until(lambda: other.streamed("text") == "Done")
        holder.kill()
        other.finish(turn)
    stalled.finish(turn)
    assert stalled.history + stalled.events() == logged(state, holder.session)


def test_a_suspended_holder_is_reported_and_waited_for(holder, attach, serve, provider):
    guest, stranger = attach(), serve()
    closed = stranger.new_session()
    stranger.ask("session/close")
    provider.add("Late.")

    def warnings():
        return [shown for shown in guest.received("window/showMessage")
                if "not answering, and may be suspended" in shown["message"]]
    with suspended(holder):
        guest.start("session/prompt", {"sessionId": guest.session, "text": "Go"})
        held = {one["sessionId"]: (one.get("held", False), one["state"])
                for one in stranger.request("session/list")["sessions"]}
        assert held == {holder.session: (True, "unknown"), closed: (False, "idle")}
        guest.wait_until(warnings)
    guest.wait_for("turn.finished")
    assert guest.streamed("text") == "Late."


def test_a_session_that_is_deleted_is_not_taken_over(holder, attach, state):
    guest, other = attach(), attach()
    guest.ask("session/delete")
    assert list((state / "sessions").iterdir()) == []
    with pytest.raises(RpcError, match="deleted|no session"):
        other.call("list_files")


def test_commands_work_on_a_session_that_an_editor_holds(holder, cli, provider, workspace):
    provider.add(CREATE, "Made it.", "Planned.")
    run = cli("run", "--continue", "Go")
    assert run.returncode == 0 and "Made it." in run.stdout, run.stderr
    holder.wait_for("turn.finished")
    assert "+hello" in cli("diff").stdout
    assert cli("undo", "--yes").returncode == 0 and not (workspace / "a.txt").exists()
    assert cli("redo", "--yes").returncode == 0 and (workspace / "a.txt").exists()
    refused = cli("run", "--continue", "--model", "nowhere/model", "Go")
    assert refused.returncode != 0 and "nowhere" in refused.stderr
    assert cli("run", "--continue", "--mode", "plan", "Plan").returncode == 0
    holder.wait_for("session.configured", lambda event: event["data"]["mode"] == "plan")
    fork = cli("fork").stdout.strip()
    assert fork != holder.session and holder.load(fork)


def test_a_run_outlasts_another_windows_turn(holder, binary, provider, workspace, env):
    holder.ask("session/configure", mode="ask")
    holder.start_call(CREATE.name, **CREATE.arguments)
    approval = holder.open_approval()
    asked = holder.events()[-1]["seq"]
    provider.add("Its own reply.")
    with subprocess.Popen([binary, "run", "--continue", "--mode", "auto", "Go"], cwd=workspace,
                          env=env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as run:
        holder.wait_for("session.configured", lambda event: event["seq"] > asked)
        holder.respond(approval, "allow")
        assert b"Its own reply." in run.communicate(timeout=TIMEOUT)[0]


def test_marks_state_and_rewind_work_on_an_attached_session(holder, attach, provider, workspace):
    guest = attach()
    provider.add(CREATE, "Done.", "In the fork.")
    turn = holder.start_turn("Go")
    guest.wait_until(lambda: any(one.get("ended") for one in guest.received("session/state")))
    assert [one["state"] for one in guest.received("session/state")] == ["working", "idle"]
    guest.wait_until(lambda: guest.received("marks/changed"))
    [file] = guest.request("marks/list")["files"]
    assert [run["sessionId"] for run in file["runs"]] == [holder.session]
    assert guest.request("marks/undo")["files"] == ["a.txt"]
    guest.ask("session/redo")
    assert [one["turnId"] for one in guest.ask("session/prompts")["prompts"]] == [turn]
    fork = guest.ask("session/rewind", turnId=turn)["sessionId"]
    assert not (workspace / "a.txt").exists()
    guest.load(fork)
    assert guest.prompt("Otherwise")["reason"] == "completed"


def test_an_editor_keeps_the_marks_of_a_session_that_it_never_opened(holder, serve, provider):
    provider.add(CREATE, "Done.")
    holder.prompt("Go")
    other = serve()
    assert other.request("marks/list")["files"]
    other.request("marks/keep")
    assert other.request("marks/list")["files"] == holder.request("marks/list")["files"] == []


def test_the_refusals_say_what_to_do(holder, serve, scratch):
    with pytest.raises(RpcError, match="locked.*lockstep --resume.*lockstep fork"):
        serve().load(holder.session)
    (scratch / "elsewhere").mkdir()
    stranger = serve(root=scratch / "elsewhere")
    with pytest.raises(RpcError, match="locked.*another folder.*lockstep fork"):
        stranger.attach(holder.session)
    with pytest.raises(RpcError, match="no session"):
        stranger.attach("unknown")


def test_sockets_are_lazy_private_and_cleared_however_long_their_path(serve, env, home):
    state = home / ("long" * 40) / ("path" * 40)
    env["LOCKSTEP_HOME"] = str(state)
    first, second = serve(), serve()
    first.request("session/list")
    assert list(state.glob("workspaces/*/windows/*")) == []
    second.attach(first.session)
    [socket] = state.glob("workspaces/*/windows/*")
    assert socket.is_socket() and socket.stat().st_mode & 0o777 == 0o600
    assert socket.parent.stat().st_mode & 0o777 == 0o700
    first.kill()
    assert second.call("list_files")["ok"] and "held" not in listed(second)
    second.close()
    assert list(socket.parent.iterdir()) == []
