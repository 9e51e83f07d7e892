"""Every row of the digest table, with the texts that real editors send."""

import os

import pytest

from harness.rpc import frame
from patching import code, edit, entry, patch, put, sha, state

BOM = b"\xef\xbb\xbf"


def test_a_file_that_is_not_open(server):
    put(server, "f", BOM + b"a\r\n")
    assert state(server, "f") == (sha(BOM + b"a\r\n"), "disk", False)
    assert state(server, "missing") == (None, "disk", False)
    assert server.call("read_file", path="f")["content"] == "a\r\n"


@pytest.mark.parametrize("disk, sent", [
    (b"a\n", "a\n"),
    (BOM + b"a\n", "a\n"),
    (b"a\r\nb\r\n", "a\nb\n"),
    (b"a\r\nb\nc\r\n", "a\r\nb\r\nc\r\n"),
    (b"", "\n"),
    (b"a", "a\n"),
    (b"caf\xe9\n", "café\n"),
    (b"caf\xe9\n", "caf\ufffd\n"),
    (b"\xe9\xa0 \xc3\xa9\n", "é\xa0 Ã©\n"),
    (b"\xe9\xa0 \xc3\xa9\n", "\ufffd é\n"),
])
def test_opening_typing_and_undoing_change_no_digest(server, disk, sent):
    put(server, "f", disk)
    buffer = server.editor.open("f", sent)
    assert state(server, "f") == (sha(disk), "buffer", False)
    server.editor.type(buffer, "x", 0)
    digest, source, dirty = state(server, "f")
    assert (digest != sha(disk), source, dirty) == (True, "buffer", True)
    server.editor.type(buffer, "", 0, replacing=1)
    assert state(server, "f") == (sha(disk), "buffer", False)


def test_a_changed_buffer_has_its_files_bom_and_endings_so_saving_keeps_its_digest(server):
    path = put(server, "f", BOM + b"a\r\n")
    buffer = server.editor.open("f", "a\n")
    server.editor.type(buffer, "b\n")
    saved = BOM + b"a\r\nb\r\n"
    assert state(server, "f") == (sha(saved), "buffer", True)
    path.write_bytes(saved)
    server.notify("textDocument/didSave", {"textDocument": {"uri": buffer.uri}})
    assert state(server, "f") == (sha(saved), "buffer", False)


def test_a_final_newline_is_a_change_if_the_user_typed_it_but_not_if_a_save_added_it(server):
    path = put(server, "f", "a")
    buffer = server.editor.open("f")
    server.editor.type(buffer, "\n")
    assert state(server, "f") == (sha("a\n"), "buffer", True)
    server.editor.type(buffer, "b")
    path.write_text("a\nb\n")
    server.notify("textDocument/didSave", {"textDocument": {"uri": buffer.uri}})
    assert state(server, "f") == (sha("a\nb\n"), "buffer", False)


def test_a_clean_buffer_that_the_disk_has_left_behind_is_reloaded(server):
    put(server, "f", "old\n")
    buffer = server.editor.open("f")
    assert state(server, "f")[1] == "buffer"
    put(server, "f", "new\n")
    assert state(server, "f") == (sha("new\n"), "disk", False)
    assert server.received("document/reload") == [{"uri": buffer.uri, "version": 1}]


def test_a_plain_clients_buffer_that_is_behind_is_patched_on_disk(serve):
    server = serve(native=False)
    path = put(server, "f", "old\n")
    server.editor.open("f")
    state(server, "f")
    path.write_text("new\n")
    edit(server, "f", "new", "newer")
    assert path.read_text() == "newer\n"
    assert server.received("document/reload") == server.received("workspace/applyEdit") == []


@pytest.mark.parametrize("typed", ["y", "yzw"])
def test_what_is_typed_while_a_save_is_under_way_stays_unsaved(server, typed):
    path = put(server, "f", "a\n")
    buffer = server.editor.open("f")
    server.editor.type(buffer, "x")
    for key in typed:
        server.editor.type(buffer, key)
    state(server, "f")
    path.write_text("a\nx")
    server.notify("textDocument/didSave", {"textDocument": {"uri": buffer.uri}})
    assert state(server, "f") == (sha(f"a\nx{typed}"), "buffer", True)
    edit(server, "f", "a", "A")
    assert (buffer.text, path.read_text()) == (f"A\nx{typed}", "a\nx")
    assert server.received("document/reload") == []


def test_a_file_rewritten_just_after_a_save_is_the_current_one(server):
    path = put(server, "f", "a\n")
    buffer = server.editor.open("f")
    server.editor.type(buffer, "x=1\n")
    state(server, "f")
    path.write_text("a\nx = 1\n")
    server.notify("textDocument/didSave", {"textDocument": {"uri": buffer.uri}})
    assert state(server, "f") == (sha("a\nx = 1\n"), "disk", False)


def test_typing_after_a_reload_is_no_conflict(server):
    put(server, "f", "old\n")
    buffer = server.editor.open("f")
    state(server, "f")
    put(server, "f", "formatted\n")
    server.editor.type(buffer, "formatted", 0, replacing=3)
    server.editor.type(buffer, "mine\n")
    edit(server, "f", "formatted", "F")
    assert buffer.text == "F\nmine\n"


@pytest.mark.parametrize("way_out", ["save", "revert"])
def test_both_changed_is_a_conflict_until_the_user_settles_it(server, way_out):
    path = put(server, "f", "a\n")
    buffer = server.editor.open("f")
    server.editor.type(buffer, "mine\n")
    state(server, "f")
    path.write_text("a\ntheirs\n")
    assert state(server, "f") == (sha("a\nmine\n"), "buffer", True)
    assert code(patch(server, entry(server, "f", "a", "A"))) == "conflict"
    assert (buffer.text, path.read_text()) == ("a\nmine\n", "a\ntheirs\n")
    if way_out == "save":
        server.editor.save(buffer)
    else:
        server.editor.type(buffer, "theirs", 2, replacing=4)
    server.editor.type(buffer, "more\n")
    edit(server, "f", "a\n", "A\n")


def test_a_save_whose_notification_is_still_on_its_way_is_no_conflict(server):
    path = put(server, "f", "a\n")
    buffer = server.editor.open("f")
    server.editor.type(buffer, "b")
    state(server, "f")
    path.write_text("a\nbc")
    messages = [
        {"id": "asked", "method": "document/digest", "params": {"uri": buffer.uri}},
        {"method": "textDocument/didChange", "params": {
            "textDocument": {"uri": buffer.uri, "version": 3},
            "contentChanges": [{"text": "a\nbc"}]}},
        {"method": "textDocument/didSave", "params": {"textDocument": {"uri": buffer.uri}}}]
    server.send_bytes(b"".join(frame({"jsonrpc": "2.0", **message}) for message in messages))
    reply, = server.wait_until(lambda: [m for m in server.messages if m.get("id") == "asked"])
    assert reply["result"] == {
        "digest": sha("a\nbc"), "source": "buffer", "dirty": False, "version": 3}


def test_a_version_that_is_reused_after_a_reload_proves_nothing(server):
    put(server, "f", "one\n")
    buffer = server.editor.open("f", version=0)
    planned = entry(server, "f", "\n", "!\n")
    put(server, "f", "two\n")
    server.editor.close(buffer)
    buffer = server.editor.open("f", version=0)
    assert code(patch(server, planned)) == "stale"
    assert buffer.text == "two\n"


def test_only_content_makes_a_patch_stale(server):
    path = put(server, "f", "a\n")
    planned = entry(server, "f", "a", "b")
    os.utime(path, (1, 1))
    assert code(patch(server, planned)) == "ok"

    planned, times = entry(server, "f", "b", "c"), path.stat()
    path.write_text("b ")
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert code(patch(server, planned)) == "stale"


def test_an_open_file_that_is_not_yet_on_disk(server):
    buffer = server.editor.open("new/draft.txt", "draft\n")
    assert state(server, "new/draft.txt") == (sha("draft\n"), "buffer", True)
    assert code(patch(server, {"path": "new/draft.txt", "digest": None, "content": ""})) == "exists"
    edit(server, "new/draft.txt", "draft", "final")
    assert buffer.text == "final\n"
    assert not (server.root / "new").exists()


def test_the_editors_own_dirty_flag_overrides_the_guess(server):
    put(server, "f", "a\n")
    buffer = server.editor.open("f")
    server.notify("document/state", {"uri": buffer.uri, "version": 1, "dirty": True})
    assert state(server, "f") == (sha("a\n"), "buffer", True)
    edit(server, "f", "a", "b")
    assert server.received("document/save") == []

    put(server, "g", "newer\n")
    behind = server.editor.open("g", "older\n")
    server.notify("document/state", {"uri": behind.uri, "version": 7, "dirty": False})
    assert state(server, "g") == (sha("older\n"), "buffer", True)
    server.notify("document/state", {"uri": behind.uri, "version": 1, "dirty": False})
    assert state(server, "g") == (sha("newer\n"), "disk", False)


@pytest.mark.parametrize("spelling", ["a%20b%2B%c3%a9%25%23.txt", "a%20b+é%25%23.txt"])
def test_an_edit_names_the_document_as_the_editor_spelled_it(server, spelling):
    put(server, "a b+é%#.txt", "a\n")
    uri = f"{server.root.as_uri()}/{spelling}"
    server.notify("textDocument/didOpen", {"textDocument": {"uri": uri, "version": 3, "text": "b"}})
    assert server.call("read_file", path="a b+é%#.txt")["content"] == "b"
    patch(server, entry(server, "a b+é%#.txt", "b", "c"))
    change, = server.received("workspace/applyEdit")[0]["edit"]["documentChanges"]
    assert change["textDocument"] == {"uri": uri, "version": 3}


def test_a_workspace_opened_through_a_link(serve, workspace, scratch):
    (scratch / "alias").symlink_to(workspace)
    server = serve(rootUri=(scratch / "alias").as_uri())
    put(server, "f", "a\n")
    buffer = server.editor.open(scratch / "alias/f")
    server.editor.type(buffer, "mine\n")
    for spelling in ("f", workspace / "f", scratch / "alias/f"):
        assert server.call("read_file", path=str(spelling))["content"] == "a\nmine\n"
    assert edit(server, "f", "a", "A")["files"][0]["path"] == "f"
    assert buffer.text == "A\nmine\n"


def test_several_roots_that_come_and_go(serve, workspace, scratch):
    second = {"uri": (scratch / "second").as_uri(), "name": "second"}
    (scratch / "second").mkdir()
    server = serve(workspaceFolders=[{"uri": workspace.as_uri(), "name": "first"}, second])
    other = str(put(server, scratch / "second/f", "two\n"))
    put(server, "f", "one\n")
    assert server.call("list_files")["files"] == ["f", other]
    assert edit(server, other, "two", "2")["files"][0]["path"] == other
    server.notify("workspace/didChangeWorkspaceFolders",
                  {"event": {"added": [], "removed": [second]}})
    assert code(server.call("read_file", path=other)) == "outside_workspace"


@pytest.mark.parametrize("change", [
    {"range": {"start": {"line": 9, "character": 0}, "end": {"line": 9, "character": 1}},
     "text": "x"},
    {"range": {"start": {"line": -1, "character": 0}, "end": {"line": 0, "character": 0}},
     "text": "x"},
    {"text": 5},
    {"text": "\ud83d"},
    pytest.param({"text": "x" * (64 << 20)}, id="over-the-frame-limit"),
])
def test_a_change_that_does_not_fit_stops_edits_until_the_text_is_known_again(server, change):
    put(server, "f", "a\n")
    buffer = server.editor.open("f")
    server.editor.report(buffer, [change])
    server.editor.type(buffer, "b\n")
    assert code(patch(server, entry(server, "f", "a", "A"))) == "conflict"
    assert server.received("window/logMessage")[0]["type"] == 1
    assert server.received("workspace/applyEdit") == []
    server.editor.save(buffer)
    edit(server, "f", "a", "A")
    assert buffer.text == "A\nb\n"
