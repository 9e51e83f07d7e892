"""Patches to open files, with editors that behave and editors that do not."""

import os

import pytest

from harness.rpc import NO_ANSWER, RpcError, frame
from harness.waiting import eventually
from patching import code, edit, entry, patch, put, sha, tree

BOM = b"\xef\xbb\xbf"
APPLY = "workspace/applyEdit"


def opened(server, name, text):
    put(server, name, text)
    return server.editor.open(name)


def test_a_dirty_buffer_is_edited_in_the_editor_and_not_saved(server):
    buffer = opened(server, "f", "a\n")
    server.editor.type(buffer, "mine\n")
    result = edit(server, "f", "a", "A")
    assert (buffer.text, buffer.path.read_text()) == ("A\nmine\n", "a\n")
    assert result["files"] == [
        {"path": "f", "digest": sha("A\nmine\n"), "version": 3, "dirty": True}]
    assert server.received("document/save") == []


@pytest.mark.parametrize("encoding, column", [("utf-8", 7), ("utf-16", 4), ("utf-32", 3)])
def test_a_clean_buffer_gets_a_minimal_versioned_edit_and_is_saved(serve, encoding, column):
    server = serve(encodings=[encoding])
    buffer = opened(server, "f", "top\r\n😀é old;\r\n")
    edit(server, "f", "top\n😀é old;", "top\n😀é new;")
    assert server.received(APPLY)[0]["edit"] == {"documentChanges": [{
        "textDocument": {"uri": buffer.uri, "version": 1},
        "edits": [{"range": {"start": {"line": 1, "character": column},
                             "end": {"line": 1, "character": column + 3}}, "newText": "new"}]}]}
    assert server.received("document/save") == [{"uri": buffer.uri, "version": 2}]
    assert buffer.path.read_bytes() == "top\r\n😀é new;\r\n".encode()


@pytest.mark.parametrize("disk, sent, change, expected", [
    (BOM + b"k=1\n", "k=1\n", {"old": "k=1", "new": "k=2"}, "k=2\n"),
    (b"a\r\nb\r\n", "a\nb\n", {"old": "a\n", "new": "a\nx\n"}, "a\nx\nb\n"),
    (b"a\r\nb\nc\r\n", "a\r\nb\r\nc\r\n", {"old": "b\n", "new": "b\nx\n"}, "a\r\nb\r\nx\r\nc\r\n"),
    (b"a\r\nb\n", "a\r\nb\n", {"old": "b\n", "new": "b\nx\n"}, "a\r\nb\nx\n"),
    (b"", "\n", {"content": "x\n"}, "x\n"),
    (b"a", "a\n", {"old": "a", "new": "b"}, "b\n"),
    (b"caf\xe9 a\n\xe0\n", "café a\nà\n", {"old": "café a", "new": "café ü"}, "café ü\nà\n"),
])
def test_an_edit_speaks_the_buffers_own_form(serve, disk, sent, change, expected):
    server = serve(native=False)
    path = put(server, "f", disk)
    buffer = server.editor.open("f", sent)
    result = patch(server, entry(server, "f", **change))
    assert (code(result), buffer.text, path.read_bytes()) == ("ok", expected, disk)
    assert result["files"][0]["digest"] == server.call("read_file", path="f")["digest"]


def test_one_bom_remains_after_an_edit_on_disk_and_one_through_a_buffer(server):
    path = put(server, "f", BOM + b"k=1\n")
    edit(server, "f", "k=1", "k=2")
    buffer = server.editor.open("f")
    server.handlers["document/save"] = lambda _: {
        "saved": path.write_text(buffer.text, "utf-8-sig") > 0}
    result = edit(server, "f", "k=2", "k=3")
    assert (buffer.text, path.read_bytes()) == ("k=3\n", BOM + b"k=3\n")
    assert result["files"][0]["digest"] == sha(BOM + b"k=3\n")


def test_a_buffer_that_has_lost_bytes_is_not_saved_over_them(server):
    path = put(server, "f", b"caf\xe9\na\n")
    buffer = server.editor.open("f", "caf\ufffd\na\n")
    edit(server, "f", "\na\n", "\nb\n")
    assert (buffer.text, path.read_bytes()) == ("caf\ufffd\nb\n", b"caf\xe9\na\n")
    assert "not saved" in server.data("notice")[-1]["message"]


def test_an_editor_that_formats_on_saving_anyway(server):
    buffer = opened(server, "f.py", "x = 1\n")

    def format_and_save(_):
        server.editor.type(buffer, "", 0, replacing=len("import os\n"))
        server.editor.save(buffer)
        return {"saved": True}

    server.handlers["document/save"] = format_and_save
    written, = edit(server, "f.py", "x = 1", "import os\nx = 2")["files"]
    assert written["digest"] == sha("x = 2\n")
    assert "-import os\n" in written["extraDiff"]


def test_typing_just_after_the_edit_is_neither_saved_nor_logged_as_the_agents(server):
    buffer = opened(server, "f", "a\n")

    def apply_and_type(params):
        reply = server.editor.apply_edit(params)
        server.editor.type(buffer, "!", 1)
        return reply

    server.handlers[APPLY] = apply_and_type
    written, = edit(server, "f", "a", "A")["files"]
    assert (written["digest"], buffer.path.read_text()) == (sha("A!\n"), "a\n")
    assert server.data("files.changed")[0]["files"][0]["after"] == sha("A\n")


@pytest.mark.parametrize("change", [{"delete": True}, {"moveTo": "g"}])
def test_a_dirty_buffers_file_cannot_be_removed_but_a_clean_ones_can(server, change):
    buffer = opened(server, "f", "a\n")
    server.editor.type(buffer, "mine\n")
    assert code(patch(server, entry(server, "f", **change))) == "unsaved_changes"
    server.editor.save(buffer)
    assert patch(server, entry(server, "f", **change))["ok"]
    assert code(server.call("read_file", path="f")) == "not_found"


def fail(_):
    raise RpcError(-32603, "Edits on a stale buffer")


def mixed_patch(server):
    """To the disk and to the open file `open`."""
    put(server, "disk", "d\n")
    put(server, "gone", "g\n")
    return [entry(server, "disk", "d", "D"), entry(server, "gone", delete=True),
            entry(server, "new/file", content="n\n"), entry(server, "open", "o", "O")]


@pytest.mark.parametrize("answer", [lambda _: {"applied": False}, fail, lambda _: None])
def test_a_refusal_is_stale_and_takes_the_disk_part_back(server, answer):
    opened(server, "open", "o\n")
    entries = mixed_patch(server)
    before = tree(server.root)
    server.handlers[APPLY] = answer
    assert code(patch(server, *entries)) == "stale"
    assert tree(server.root) == before
    assert server.data("files.changed") == []


@pytest.mark.parametrize("native, answer, types", [
    (True, NO_ANSWER, False), (True, {"applied": True}, False), (False, {"applied": True}, True)])
def test_an_edit_that_no_change_confirms_is_no_success(serve, native, answer, types):
    server = serve({"edits": {"editorTimeout": 1}} if answer is NO_ANSWER else {}, native=native)
    buffer = opened(server, "open", "o\n")
    server.handlers[APPLY] = lambda _: (types and server.editor.type(buffer, "typed\n")) or answer
    error = patch(server, *mixed_patch(server))["error"]
    assert error["code"] == "edit_unconfirmed"
    assert {one["path"]: one["state"] for one in error["files"]} == {
        "disk": "written", "gone": "written", "new/file": "written", "open": "unconfirmed"}
    assert tree(server.root) == {"disk": b"D\n", "new": None, "new/file": b"n\n", "open": b"o\n"}
    assert [one["path"] for one in server.data("files.changed")[0]["files"]] == [
        "disk", "gone", "new/file"]


def test_a_plain_client_may_report_the_change_after_its_reply(serve):
    server = serve(native=False)
    buffer = opened(server, "f", "a\n")
    server.handlers[APPLY] = lambda _: NO_ANSWER
    pending = server.start_call("apply_patch", files=[entry(server, "f", "a", "A")])
    request, = server.wait_until(lambda: [m for m in server.messages if m.get("method") == APPLY])
    server.send_bytes(frame({"jsonrpc": "2.0", "id": request["id"], "result": {"applied": True}}))
    server.request("tool/list")
    server.editor.apply_edit(request["params"])
    assert (code(pending.wait()), buffer.text) == ("ok", "A\n")
    assert server.received("document/save") == []


def test_a_native_client_gets_all_buffers_in_one_edit(server):
    one, two = opened(server, "one", "1\n"), opened(server, "two", "2\n")
    assert patch(server, entry(server, "one", "1", "I"), entry(server, "two", "2", "II"))["ok"]
    assert (len(server.received(APPLY)), one.text, two.text) == (1, "I\n", "II\n")


def test_a_plain_clients_first_buffer_is_put_back_if_it_refuses_the_second(serve):
    server = serve(native=False)
    one, two = opened(server, "one", "1\nx\n"), opened(server, "two", "2\n")

    def type_in_both_before_the_second(params):
        if len(server.received(APPLY)) == 2:
            server.editor.type(one, "mine\n")
            server.editor.type(two, "mine\n")
        return server.editor.apply_edit(params)

    server.handlers[APPLY] = type_in_both_before_the_second
    result = patch(server, entry(server, "one", "1", "I"), entry(server, "two", "2", "II"))
    assert (code(result), one.text, two.text) == ("stale", "1\nx\nmine\n", "2\nmine\n")


def test_a_file_that_changed_since_it_was_written_is_not_rolled_back(server):
    opened(server, "open", "o\n")
    entries = mixed_patch(server)
    server.handlers[APPLY] = lambda _: {"applied": not put(server, "disk", "D\ntheirs\n")}
    assert code(patch(server, *entries)) == "stale"
    kept, = server.root.glob("disk.*.kept")
    assert ((server.root / "disk").read_text(), kept.read_text()) == ("D\ntheirs\n", "d\n")
    assert kept.name in str(server.data("notice"))


@pytest.mark.parametrize("editor_applied", [False, True])
def test_after_kill_9_the_disk_follows_what_the_editor_did(serve, editor_applied):
    server = serve()
    opened(server, "open", "o\n")
    entries = mixed_patch(server)
    before = tree(server.root)
    server.handlers[APPLY] = lambda _: NO_ANSWER
    server.start_call("apply_patch", files=entries)
    server.wait_until(lambda: server.received(APPLY))
    server.kill()

    restarted = serve()
    restarted.editor.open("open", "O\nmore\n" if editor_applied else "o\nmore\n")
    assert restarted.call("read_file", path="disk")["content"] == "dD"[editor_applied] + "\n"
    after = {"disk": b"D\n", "new": None, "new/file": b"n\n", "open": b"o\n"}
    assert tree(server.root) == (after if editor_applied else before)
    assert "was stopped while it was writing" in str(restarted.data("notice"))


def test_a_write_that_was_cut_short_is_settled_even_if_no_session_is_opened(serve):
    server = serve()
    opened(server, "open", "o\n")
    server.handlers[APPLY] = lambda _: NO_ANSWER
    server.start_call("apply_patch", files=mixed_patch(server))
    server.wait_until(lambda: server.received(APPLY))
    server.kill()
    serve()
    eventually(lambda: sorted(os.listdir(server.root)) == ["disk", "gone", "open"])
    assert (server.root / "disk").read_text() == "d\n"


def test_a_second_server_leaves_a_write_in_progress_alone(serve):
    first = serve({"edits": {"editorTimeout": 600}})
    opened(first, "open", "o\n")
    first.handlers[APPLY] = lambda _: NO_ANSWER
    first.start_call("apply_patch", files=mixed_patch(first))
    first.wait_until(lambda: first.received(APPLY))
    second = serve()
    assert second.call("read_file", path="disk")["content"] == "D\n"
    assert second.call("list_files")["files"] == ["disk", "new/file", "open"]
    first.kill()
    assert patch(second, entry(second, "other", content=""))["ok"]
    assert tree(second.root) == {"disk": b"d\n", "gone": b"g\n", "open": b"o\n", "other": b""}


def test_cancelling_does_not_wait_for_a_silent_editor(serve):
    server = serve({"edits": {"editorTimeout": 600}})
    opened(server, "f", "a\n")
    server.handlers[APPLY] = lambda _: NO_ANSWER
    server.start_call("apply_patch", files=[entry(server, "f", "a", "A")])
    server.wait_until(lambda: server.received(APPLY))
    server.ask("session/cancel")
    assert code(server.wait_for("tool.finished")["data"]["result"]) == "edit_unconfirmed"
