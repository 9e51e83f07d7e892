"""Whatever a write did is in the log and can be undone, and nothing else is."""

import resource
import sys
import threading
import time

import pytest

from harness.rpc import NO_ANSWER, TIMEOUT, RpcError
from patching import LINES, code, edit, entry, patch, put, tree

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")


def logged_paths(events):
    return [[file["path"] for file in event["data"]["files"]]
            for event in events if event["type"] == "files.changed"]


def limit_files(server, size):
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


def log_size(server, state):
    return (state / "sessions" / server.session / "events.jsonl").stat().st_size


def test_typing_that_is_saved_just_after_a_patch_stays_the_users(server):
    path = put(server, "f", LINES)
    buffer = server.editor.open("f")

    def apply_type_and_save(params):
        reply = server.editor.apply_edit(params)
        server.editor.type(buffer, "mine\n")
        server.editor.save(buffer)
        server.handlers["workspace/applyEdit"] = server.editor.apply_edit
        return reply

    server.handlers["workspace/applyEdit"] = apply_type_and_save
    edit(server, "f", "line 3\n", "three\n")
    server.ask("session/undo")
    assert buffer.text == path.read_text() == LINES + "mine\n"


@pytest.mark.parametrize("names", [["open"], ["open", "disk"]], ids="+".join)
@pytest.mark.parametrize("made", [True, False])
def test_a_write_that_outlived_its_server_is_logged_and_undone(serve, names, made):
    server = serve()
    for name in names:
        put(server, name, LINES)
    buffer = server.editor.open("open")
    saved = threading.Event()

    def apply_and_hang(params):
        if made:
            server.editor.apply_edit(params)
        server.editor.save(buffer)
        saved.set()
        return NO_ANSWER

    server.handlers["workspace/applyEdit"] = apply_and_hang
    server.start_call("apply_patch", files=[
        entry(server, name, "line 3\n", "three\n") for name in names])
    assert saved.wait(TIMEOUT)
    session = server.session
    server.kill()
    put(server, "open", buffer.text + "mine\n")

    restarted = serve()
    events = restarted.load(session)
    assert logged_paths(events) == [names] * made
    if made:
        restarted.ask("session/undo")
    assert tree(server.root) == {name: (LINES + "mine\n" * (name == "open")).encode()
                                 for name in names}


def test_kill_9_after_the_last_file_is_in_place(serve):
    server = serve()
    names = [f"{number:02}" for number in range(60)]
    paths = [put(server, name, "old") for name in names]
    session = server.session
    server.start_call("apply_patch", files=[entry(server, name, content="new") for name in names])
    deadline = time.monotonic() + TIMEOUT
    while paths[-1].read_text() != "new":
        assert time.monotonic() < deadline
    server.kill()
    restarted = serve()
    assert logged_paths(restarted.load(session)) == [names]
    restarted.ask("session/undo")
    assert tree(server.root) == dict.fromkeys(names, b"old")


@linux_only
def test_a_write_that_the_log_has_no_room_for_is_not_made(server, state):
    put(server, "f", "a\n")
    edit(server, "f", "a", "b")
    seen = set()
    for room in range(16_000, 20_500, 300):
        before, logged = tree(server.root), len(server.data("files.changed"))
        limit_files(server, log_size(server, state) + room)
        try:
            outcome = code(patch(server, entry(server, "f", content=str(room))))
        except RpcError:
            outcome = "refused"
        limit_files(server, resource.RLIM_INFINITY)
        changed = tree(server.root) != before
        assert changed == (outcome == "ok") == (len(server.data("files.changed")) > logged)
        seen.add(changed)
    assert seen == {True, False}


@linux_only
def test_a_write_after_which_the_log_cannot_grow_is_logged_later(server):
    path = put(server, "f", LINES)
    server.editor.open("f")
    server.handlers["document/save"] = lambda params: (
        limit_files(server, 1) or server.editor.save_if_current(params))
    server.start_call("apply_patch", files=[entry(server, "f", "line 3\n", "three\n")])
    server.wait_until(lambda: server.received("session/failed"))
    assert "three" in path.read_text() and server.data("files.changed") == []
    limit_files(server, resource.RLIM_INFINITY)
    server.handlers["document/save"] = server.editor.save_if_current
    server.ask("session/undo")
    assert path.read_text() == LINES
