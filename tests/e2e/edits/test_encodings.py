"""Files in other encodings, Unicode forms and indentation than a model writes."""

import unicodedata

import pytest
from harness.provider import Call

from patching import LINES, code, edit, entry, patch, put, sha, state

WIDE = ["utf-16-le", "utf-16-be", "utf-32-le"]


def marked(text, encoding):
    return ("\ufeff" + text).encode(encoding)


def chunk(server, name, lines):
    return server.call("apply_patch", digests={name: state(server, name)[0]}, patch=(
        f"*** Begin Patch\n*** Update File: {name}\n@@\n{lines}*** End Patch"))


# The second has bytes that happen to be UTF-8.
@pytest.mark.parametrize("before", ["café a".encode("latin-1"), "日本語ﾃｽ a".encode("cp932")])
def test_a_file_of_unknown_encoding_takes_only_ascii(server, before):
    path = put(server, "f.txt", before)
    for change in (entry(server, "f.txt", " a", " 語"), entry(server, "f.txt", content="語")):
        error = patch(server, change)["error"]
        assert error["code"] == "unsupported" and "`[f.txt]`" in error["message"]
    edit(server, "f.txt", " a", " b")
    assert path.read_bytes() == before[:-1] + b"b"


def test_editorconfig_names_an_encoding(server):
    put(server, ".editorconfig", "[*.c]\ncharset = Shift_JIS\n[*.h]\ncharset = nonsense\n")
    path = put(server, "a.c", 'puts("表\\n");\r\n'.encode("cp932"))
    assert server.call("read_file", path="a.c")["content"] == 'puts("表\\n");\r\n'
    assert '+puts("日本語' in edit(server, "a.c", "表\\n", "日本語\\n")["diff"]
    assert path.read_bytes() == 'puts("日本語\\n");\r\n'.encode("cp932")
    assert 'has no "😀"' in patch(server, entry(server, "a.c", "語", "😀"))["error"]["message"]

    put(server, "ascii.c", "x")
    put(server, "utf8.c", "é x")
    assert patch(server, entry(server, "new.c", content="語"), entry(server, "ascii.c", "x", "語"),
                 entry(server, "utf8.c", "x", "語"))["ok"]
    assert [(server.root / name).read_bytes() for name in ("new.c", "ascii.c", "utf8.c")] == [
        "語".encode("cp932"), "語".encode("cp932"), "é 語".encode()]
    put(server, "a.h", b"\xe9 x")
    assert '"nonsense"' in patch(server, entry(server, "a.h", "x", "語"))["error"]["message"]


@pytest.mark.parametrize("before, old, new", [
    ("日本 a".encode("iso2022_jp"), " a", " 語"), ("日本 a".encode("iso2022_jp"), "F|", "F"),
    ("表 a\\b".encode("cp932"), "\\ a", "/ a")])
def test_a_character_in_asciis_bytes_is_not_cut_or_mixed(server, before, old, new):
    path = put(server, "f", before)
    assert code(patch(server, entry(server, "f", old, new))) == "unsupported"
    edit(server, "f", " a", " b")
    assert path.read_bytes() == before.replace(b" a", b" b")


@pytest.mark.parametrize("typed", ["", "mine\n"])
@pytest.mark.parametrize("disk, shown, taken", [
    ("café a\n".encode("latin-1"), "café a\n", " ü"),
    ("日本 a\n".encode("cp932"), "日本 a\n", " 本"),
    ("日本 a\n".encode("iso2022_jp"), "日本 a\n", " 本")])
def test_a_buffer_takes_no_text_that_its_encoding_may_lack(serve, disk, shown, taken, typed):
    server = serve(native=False)
    put(server, "f", disk)
    buffer = server.editor.open("f", shown)
    if typed:
        server.editor.type(buffer, typed)
    error = patch(server, entry(server, "f", " a", " €"))["error"]
    assert error["code"] == "unsupported" and '"€"' in error["message"]
    edit(server, "f", " a", taken)
    assert buffer.text == shown.replace(" a", taken) + typed


@pytest.mark.parametrize("charset", ["shift_jis", "iso-2022-jp"])
def test_a_named_encoding_holds_though_the_editor_has_misread_it(serve, charset):
    server = serve(native=False)
    put(server, ".editorconfig", f"[f]\ncharset = {charset}\n")
    path = put(server, "f", "表 a\n".encode(charset))
    server.editor.open("f", path.read_bytes().decode("latin-1"))
    assert server.call("read_file", path="f")["content"] == "表 a\n"
    edit(server, "f", " a", " 語")
    assert path.read_bytes() == "表 語\n".encode(charset)
    [file] = server.ask("session/diff")["files"]
    for diff in (file["diff"], file["hunks"][0]["diff"], server.data("turn.finished")[-1]["diff"]):
        assert "-表 a\n+表 語\n" in diff
    assert "+表 a\n" in server.ask("session/undo")["diff"]
    assert path.read_bytes() == "表 a\n".encode(charset)


def test_undo_puts_no_bytes_of_another_encoding_in_an_unsaved_buffer(server):
    put(server, "f", "語\n".encode("cp932") + LINES.encode())
    put(server, ".editorconfig", "[f]\ncharset = shift_jis\n")
    edit(server, "f", "語", "word")
    buffer = server.editor.open("f")
    server.editor.type(buffer, "mine\n")
    assert "Save it first" in server.ask("session/undo")["reasons"]["f"]
    assert buffer.text == "word\n" + LINES + "mine\n"


@pytest.mark.parametrize("encoding", WIDE)
def test_a_file_with_a_wide_bom_is_read_edited_by_hunk_and_undone(serve, encoding):
    server = serve({"mode": "ask"})
    text = LINES.replace("\n", "\r\n")
    path = put(server, "f", marked(text, encoding))
    assert server.call("read_file", path="f")["content"] == text
    server.approve = lambda asked: {"decision": "allow", "hunks": [asked["hunks"][0]["id"]]}
    both = LINES.replace("line 2\n", "語 😀\n").replace("line 20\n", "")
    assert "+語 😀" in patch(server, entry(server, "f", content=both))["diff"]
    edited = text.replace("line 2\r", "語 😀\r")
    assert path.read_bytes() == marked(edited, encoding)
    path.write_bytes(marked(edited + "mine", encoding))
    server.ask("session/undo")
    assert path.read_bytes() == marked(text + "mine", encoding)


def test_an_open_utf_16_file_is_edited_in_its_buffer(server):
    put(server, "f", marked("a\n", "utf-16-le"))
    buffer = server.editor.open("f", "a\n")
    assert state(server, "f") == (sha(marked("a\n", "utf-16-le")), "buffer", False)
    server.editor.type(buffer, "mine\n")
    [file] = edit(server, "f", "a", "語")["files"]
    assert (buffer.text, file["digest"]) == ("語\nmine\n", sha(marked("語\nmine\n", "utf-16-le")))


@pytest.mark.parametrize("in_file, in_patch", [("NFD", "NFC"), ("NFC", "NFD")])
@pytest.mark.parametrize("envelope", [False, True])
def test_either_unicode_form_matches_and_the_files_is_kept(server, in_file, in_patch, envelope):
    def written(text):
        return unicodedata.normalize(in_patch, text)

    path = put(server, "f", unicodedata.normalize(in_file, "ü\n한글 が\ncafé = 1\n"))
    if envelope:
        assert chunk(server, "f", written(" 한글 が\n-café = 1\n+café = ñ\n"))["ok"]
    else:
        edit(server, "f", written("글 が\ncafé = 1"), written("글 が\ncafé = ñ"))
    assert path.read_text() == unicodedata.normalize(in_file, "ü\n한글 が\ncafé = ñ\n")


def test_lines_in_mixed_forms_stay_as_they_are(server):
    path = put(server, "f", "\u00e9\ne\u0301\nx\n")
    edit(server, "f", "\u00e9\n\u00e9\nx", "\u00e9\n\u00e9\ny")
    assert path.read_text() == "\u00e9\ne\u0301\ny\n"


@pytest.mark.parametrize("line, spelled", [
    ("  total\u00a0= 1", '"  total<U+00A0>= 1"'), ("  to\u200btal = 1", "to<U+200B>tal"),
    ("\ttotal = 1", '"<TAB>total = 1"'), ("  total = 1 ", '"  total = 1 "'),
    ("  t\u043etal = 1", "t<U+043E>tal")])
def test_an_invisible_difference_is_spelled_out(server, line, spelled):
    put(server, "f", f"start\n{line}\nend\n")
    error = patch(server, entry(server, "f", "start\n  total = 1\nend", "x"))["error"]
    assert error["code"] == "no_match" and spelled in error["message"]


@pytest.mark.parametrize("in_file, in_patch", [("\t", "    "), ("\t", "  "), ("    ", "\t")])
def test_an_envelope_takes_the_files_indentation(server, in_file, in_patch):
    path = put(server, "f.go", "func f() {\n>a()\n>b()\n}\n".replace(">", in_file))
    lines = " >a()\n->b()\n+>if x {\n+>>b()\n+>}\n"
    assert chunk(server, "f.go", lines.replace(">", in_patch))["ok"]
    assert path.read_text() == "func f() {\n>a()\n>if x {\n>>b()\n>}\n}\n".replace(">", in_file)


def test_indentation_that_no_tab_width_explains_is_refused(server):
    put(server, "f.go", "\ta()\n\t\tb()\n")
    result = chunk(server, "f.go", "     a()\n-    b()\n+    c()\n")
    assert code(result) == "no_match" and "<TAB>" in result["error"]["message"]


@pytest.mark.parametrize("saves", [False, True], ids=["typing", "saving"])
def test_a_merge_never_mixes_a_buffers_encoding_with_the_disks(serve, provider, saves):
    server = serve({**provider.settings(), "mode": "ask"})
    text = ("// 日本語\n" if saves else "") + "".join(f"line {n}\n" for n in range(20))
    put(server, ".editorconfig", "[*.c]\ncharset = shift_jis\n")
    path = put(server, "a.c", text.encode("cp932"))
    buffer = server.editor.open("a.c", text)
    if saves:
        server.editor.type(buffer, "typed\n", len(text))
    edits = [{"old": "line 9\n", "new": "表示\n"}]
    provider.add(Call("read_file", {"path": "a.c"}),
                 Call("apply_patch", {"files": [{"path": "a.c", "edits": edits}]}), "Done.")
    turn = server.start_turn("Go")
    approval = server.open_approval()
    if saves:
        path.write_bytes(buffer.text.encode("cp932"))
        server.notify("textDocument/didSave", {"textDocument": {"uri": buffer.uri}})
    else:
        server.editor.type(buffer, "typed\n", len(text))
    server.respond(approval, "allow")
    server.finish(turn)
    assert code(server.data("tool.finished")[-1]["result"]) == "stale"
    assert "表示" not in buffer.text and buffer.text.endswith("line 19\ntyped\n")
    assert path.read_bytes().decode("cp932") == text + ("typed\n" if saves else "")
