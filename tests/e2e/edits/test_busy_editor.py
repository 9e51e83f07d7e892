"""Edits wait for the editor's own command, and buffers follow their files."""

import pytest
from harness.waiting import eventually

from patching import code, edit, entry, patch, put, tree

CHECK, APPLY, WAITING, MOVED = (
    "editor/checkEdit", "workspace/applyEdit", "editor/waiting", "document/moved")
NATIVE = {"experimental": {"lockstep": {"version": 1, "requests": [CHECK, MOVED]}}}


@pytest.fixture
def start(serve):
    def started(settings=None, **params):
        server = serve(settings, capabilities=NATIVE, **params)

        def follow(moved):
            old = server.editor.buffers[moved["oldUri"]]
            server.editor.close(old)
            new = server.editor.open(moved["newUri"].removeprefix("file://"), old.text)
            server.notify("document/state", {"uri": new.uri, "version": 1, "dirty": False})
            return {"moved": True}

        server.handlers.update({CHECK: lambda _: {}, MOVED: follow})
        return server
    return started


def hold_a_patch(server):
    put(server, "open", "o\n")
    put(server, "disk", "d\n")
    buffer = server.editor.open("open")
    server.handlers[CHECK] = lambda _: {"busy": "text is selected"}
    pending = server.start_call("apply_patch", files=[entry(server, "open", "o", "O"),
                                                      entry(server, "disk", "d", "D")])
    server.wait_until(lambda: len(server.received(CHECK)) >= 4)
    return buffer, pending


def test_an_edit_outwaits_the_timeout_with_nothing_written_and_no_lock_held(start, serve):
    server = start({"edits": {"editorTimeout": 1}})
    buffer, pending = hold_a_patch(server)
    server.wait_until(lambda: server.received(CHECK)[-1]["waitedMs"] > 1100)
    assert tree(server.root) == {"open": b"o\n", "disk": b"d\n"}
    assert server.received(WAITING) == [{"reason": "text is selected"}]
    server.new_session()
    for other in (server, serve()):
        assert patch(other, entry(other, f"by {id(other)}", content=""))["ok"]

    server.handlers[CHECK] = lambda _: {}
    assert pending.wait()["ok"]
    assert (buffer.text, (server.root / "disk").read_text()) == ("O\n", "D\n")
    [applied] = server.received(APPLY)
    assert applied["edit"] == server.received(CHECK)[-1]["edit"] and applied["waitedMs"] > 1100
    assert server.received(WAITING)[1:] == [{}]


def test_a_held_edit_is_cancelled_at_once(start):
    server = start()
    hold_a_patch(server)
    server.ask("session/cancel")
    assert code(server.wait_for("tool.finished")["data"]["result"]) == "cancelled"
    assert (server.received(APPLY), server.received(WAITING)[-1]) == ([], {})
    assert tree(server.root) == {"open": b"o\n", "disk": b"d\n"}


@pytest.mark.parametrize("on_stale, outcome, text", [("reject", "stale", "o\nmine"),
                                                     ("merge", "ok", "O\nmine")])
def test_the_version_is_checked_again_after_the_wait(start, on_stale, outcome, text):
    server = start({"edits": {"onStale": on_stale}})
    buffer, pending = hold_a_patch(server)
    server.editor.type(buffer, "mine")
    server.handlers[CHECK] = lambda _: {}
    assert (code(pending.wait()), buffer.text) == (outcome, text)
    waited = [asked["waitedMs"] for asked in server.received(CHECK)]
    assert waited == sorted(waited)


def test_an_editor_that_turns_busy_at_the_last_moment_is_waited_for_again(start):
    server = start()
    put(server, "open", "o\n")
    put(server, "disk", "d\n")
    server.editor.open("open")
    at_each_check = []
    server.handlers[CHECK] = lambda _: at_each_check.append(tree(server.root)) or {}
    server.handlers[APPLY] = lambda params: (
        server.editor.apply_edit(params) if len(at_each_check) > 2
        else {"applied": False, "busy": "a menu is open"})
    assert patch(server, entry(server, "open", "o", "O"), entry(server, "disk", "d", "D"))["ok"]
    assert at_each_check == [{"open": b"o\n", "disk": b"d\n"}] * 3
    assert tree(server.root) == {"open": b"O\n", "disk": b"D\n"}
    assert len(server.data("files.changed")) == 1


def test_a_client_is_asked_nothing_that_it_has_not_listed(server):
    put(server, "f", "a\n")
    server.editor.open("f")
    edit(server, "f", "a", "A")
    assert patch(server, entry(server, "f", moveTo="g"))["ok"]
    assert server.received(CHECK) == server.received(MOVED) == []
    assert "waitedMs" not in server.received(APPLY)[0]


def open_names(server):
    return sorted(str(buffer.path.relative_to(server.root))
                  for buffer in list(server.editor.buffers.values()))


def test_a_buffer_follows_a_patch_and_takes_up_its_edit(start):
    server = start()
    put(server, "f", "a\n")
    server.editor.open("f")
    assert patch(server, entry(server, "f", "a", "A", moveTo="d/g"))["ok"]
    assert server.call("read_file", path="d/g")["content"] == "A\n"
    server.wait_until(lambda: server.received("document/reload"))
    assert open_names(server) == ["d/g"]


def test_buffers_follow_a_command_and_its_undo(start, require_program):
    require_program("bwrap")
    server = start()
    for name, text in [("src/a", "twin"), ("src/b", "twin"), ("c", "c"), ("kept", "k")]:
        put(server, name, text)
        server.editor.open(name)
    server.call("run_command", command="mv src lib; mv c d; mv kept kept.old; echo new > kept")
    eventually(lambda: open_names(server) == ["d", "kept", "lib/a", "lib/b"])
    server.ask("session/undo")
    eventually(lambda: open_names(server) == ["c", "kept", "src/a", "src/b"])
    assert len(server.received(MOVED)) == 6


def test_a_moved_buffer_keeps_the_editors_name_for_the_workspace(start, scratch, workspace):
    alias = scratch / "alias"
    alias.symlink_to(workspace)
    server = start(rootUri=alias.as_uri())
    put(server, "f", "a\n")
    server.editor.open(alias / "f")
    assert patch(server, entry(server, "f", moveTo="d/g"))["ok"]
    assert server.received(MOVED) == [{"oldUri": (alias / "f").as_uri(),
                                       "newUri": (alias / "d/g").as_uri()}]
