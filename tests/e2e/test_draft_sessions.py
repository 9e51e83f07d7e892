"""A draft's session: its start, its own process, and its end."""

import contextlib
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest
from draft_support import holders, kill_holder
from harness.provider import STALL, Call, Reply
from harness.rpc import TIMEOUT, RpcError
from harness.waiting import eventually


@pytest.fixture(autouse=True)
def project(configure, provider, workspace):
    configure(provider.settings())
    (workspace / "a.txt").write_text("one\n")


@pytest.fixture
def window(serve):
    server = serve()
    server.new_session(draft=True, mode="auto")
    return server


def run(window, command):
    result = window.call("run_command", command=command)
    assert result["exitCode"] == 0, result
    return result["output"]


def listed(window):
    sessions = window.request("session/list")["sessions"]
    return next(one for one in sessions if one["sessionId"] == window.session)


def known_state(window):
    """A busy machine can keep the draft's process from answering in time."""
    return eventually(lambda: listed(window)["state"].replace("unknown", ""))


def stored(state, session):
    return sorted(one.name for one in (state / "sessions" / session / "draft").iterdir())


def test_a_draft_works_at_the_same_path_on_files_of_its_own(window, workspace, provider):
    provider.add(Call("run_command", {"command": "pwd; echo two >> a.txt"}), "Done.")
    ended = window.prompt("Add a line")
    assert [one["path"] for one in ended["files"]] == ["a.txt"]
    assert window.data("tool.finished")[0]["result"]["output"] == f"{workspace}\n"
    assert run(window, "cat a.txt") == "one\ntwo\n"
    assert (workspace / "a.txt").read_text() == "one\n"
    assert window.events()[0]["type"] == "session.started"
    assert listed(window)["draft"] == {"state": "open"} and "held" not in listed(window)
    window.ask("session/undo")
    assert run(window, "cat a.txt") == "one\n"


def test_a_draft_begins_from_the_screen_and_then_leaves_the_buffers_alone(serve, workspace):
    window = serve()
    buffer = window.editor.open("a.txt")
    window.editor.type(buffer, "unsaved ")
    window.new_session(draft=True, mode="auto")
    at_start = buffer.text
    window.editor.type(buffer, "later ")
    typed = buffer.text
    read = window.call("read_file", path="a.txt")
    window.call("apply_patch", files=[
        {"path": "a.txt", "digest": read["digest"], "content": at_start + "draft\n"}])
    assert run(window, "cat a.txt") == at_start + "draft\n"
    assert (buffer.text, (workspace / "a.txt").read_text()) == (typed, "one\n")
    assert window.request("marks/list")["files"] == []


def test_the_editors_settings_hold_in_a_draft(serve):
    window = serve({"rules": [{"tool": "run_command", "match": "rm *", "decision": "deny"}]})
    window.new_session(draft=True, mode="auto")
    assert window.call("run_command", command="rm a.txt")["error"]["code"] == "denied"


@pytest.mark.parametrize("method", ["session/attach", "session/load"])
def test_a_draft_lasts_through_a_killed_window(window, serve, workspace, method):
    run(window, "echo two >> a.txt")
    window.process.kill()
    window.process.wait()
    later = serve()
    later.load(window.session, method)
    assert run(later, "cat a.txt") == "one\ntwo\n"
    assert (workspace / "a.txt").read_text() == "one\n"


def test_a_killed_process_is_started_again_and_never_replaced_by_the_window(
        window, provider, workspace):
    provider.add(Call("run_command", {"command": "echo two >> a.txt"}), Reply(["So", STALL]))
    turn = window.start_turn("Add a line")
    window.wait_until(lambda: window.streamed("text") == "So")
    kill_holder(window.session)
    assert window.finish(turn)["error"]["code"] == "interrupted"
    assert run(window, "echo three >> a.txt; cat a.txt") == "one\ntwo\nthree\n"
    assert (workspace / "a.txt").read_text() == "one\n"


def test_a_process_that_is_killed_as_it_starts_again_gets_another_try(window):
    killed = set()
    deadline = time.monotonic() + TIMEOUT
    while len(killed) < 2:
        assert time.monotonic() < deadline
        for pid in set(holders(window.session)) - killed:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
            killed.add(pid)
    while not set(holders(window.session)) - killed:
        assert time.monotonic() < deadline


def test_the_process_stays_for_the_last_window_whose_leaving_ends_the_turn(
        window, serve, provider):
    other = serve()
    other.attach(window.session)
    [holder] = holders(window.session)
    provider.add(Reply(["So", STALL]))
    turn = other.start_turn("Think")
    other.wait_until(lambda: other.streamed("text") == "So")
    window.ask("session/close")
    assert (holders(window.session), known_state(other)) == ([holder], "working")
    other.ask("session/close")
    assert other.finish(turn)["reason"] == "cancelled"
    assert other.received("session/failed") == []


def test_a_draft_whose_process_is_silent_is_not_said_to_be_idle(window, provider, cli):
    silent, closed = window.session, window.new_session(draft=True)
    window.ask("session/close")
    window.attach(silent)
    provider.add(Reply(["So", STALL]))
    window.start_turn("Think")
    window.wait_until(lambda: window.streamed("text") == "So")
    [holder] = holders(silent)
    os.kill(holder, signal.SIGSTOP)
    try:
        eventually(lambda: listed(window)["state"] == "unknown")
        assert "held" not in listed(window)
        rows = [line.split() for line in cli("drafts").stdout.splitlines()]
        assert {row[0]: row[2] for row in rows} == {silent: "unknown", closed: "idle"}
    finally:
        os.kill(holder, signal.SIGCONT)
    assert known_state(window) == "working"


def test_a_draft_that_is_discarded_while_suspended_ends_when_it_is_resumed(
        window, provider, cli, binary, env, workspace, state):
    draft = window.session
    provider.add(Reply(["So", STALL]))
    turn = window.start_turn("Think")
    window.wait_until(lambda: window.streamed("text") == "So")
    [holder] = holders(draft)
    os.kill(holder, signal.SIGSTOP)
    record = state / "sessions" / draft / "draft/draft.json"
    with subprocess.Popen([binary, "discard", draft, "--yes"], env=env, cwd=workspace) as discard:
        try:
            eventually(lambda: "discarded" in record.read_text())
        finally:
            discard.kill()
            discard.wait()
            os.kill(holder, signal.SIGCONT)
    assert window.finish(turn)["reason"] == "cancelled"
    eventually(lambda: holders(draft) == [])
    assert cli("discard", draft).returncode == 0
    assert list(record.parent.iterdir()) == [record]


def test_a_draft_in_plan_mode_says_that_it_changes_nothing(window):
    def told():
        window.call("list_files")
        window.wait_for("turn.finished")
        return [one for one in window.data("notice") if "plan mode" in one["message"]]

    assert not told()
    window.new_session(draft=True, mode="plan")
    assert len(told()) == 1


def test_discarding_cancels_frees_the_disk_and_keeps_the_log(
        window, serve, provider, state, workspace, cli):
    other = serve()
    other.attach(window.session)
    provider.add(Call("run_command", {"command": "echo two >> a.txt"}), Reply(["So", STALL]))
    turn = window.start_turn("Add a line")
    window.wait_until(lambda: window.streamed("text") == "So")
    window.ask("draft/discard")
    window.ask("draft/discard")
    for one in (window, other):
        one.wait_for("draft.discarded")
        assert one.finish(turn)["reason"] == "cancelled"
        assert len(one.events("draft.discarded")) == 1
    assert stored(state, window.session) == ["draft.json"]
    assert listed(window)["draft"] == {"state": "discarded"}
    assert cli("audit", "verify", window.session).returncode == 0

    # Its undo would otherwise take this line out of the real file.
    (workspace / "a.txt").write_text("one\ntwo\n")
    for method, params in [("session/undo", {}), ("session/prompt", {"text": "Go on"}),
                           ("tool/call", {"name": "list_files"})]:
        with pytest.raises(RpcError, match="has been discarded"):
            window.ask(method, **params)
    assert (workspace / "a.txt").read_text() == "one\ntwo\n"


def test_a_draft_that_is_not_open_can_be_discarded_or_deleted_even_if_damaged(serve, state):
    window = serve()
    first, second = (window.new_session(draft=True) for _ in range(2))
    for session in (first, second):
        window.request("session/close", {"sessionId": session})
    (state / "sessions" / second / "draft/draft.json").write_text("{")
    with pytest.raises(RpcError, match="damaged"):
        window.attach(second)
    window.request("draft/discard", {"sessionId": first})
    window.request("session/delete", {"sessionId": second})
    assert stored(state, first) == ["draft.json"]
    assert [one.name for one in (state / "sessions").iterdir()] == [first]


def test_deleting_an_open_draft_removes_all_of_it(window, state):
    run(window, "mkdir locked; touch locked/file; chmod 0 locked")
    window.ask("session/delete")
    assert list((state / "sessions").iterdir()) == []


def test_what_would_put_a_drafts_history_on_other_files_is_refused(window, serve, scratch):
    with pytest.raises(RpcError, match="cannot be forked"):
        window.ask("session/fork")
    window.ask("session/close")
    elsewhere = Path(scratch, "elsewhere")
    elsewhere.mkdir()
    with pytest.raises(RpcError, match="is a draft of"):
        serve(root=elsewhere).attach(window.session)


def test_a_draft_that_cannot_start_leaves_nothing(serve, state):
    window = serve()
    with pytest.raises(RpcError, match="nobody"):
        window.new_session(draft=True, model="nobody/knows")
    assert list((state / "sessions").iterdir()) == []
    with pytest.raises(RpcError, match="not a draft"):
        window.ask("draft/discard")
