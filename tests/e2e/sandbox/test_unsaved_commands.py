"""A command's changes to a file with unsaved text reach the buffer, and never the disk."""

import os
import sys

import pytest
from harness.waiting import eventually
from sandbox_box import SECRET

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs bubblewrap")
SAVED = "one\ntwo\nthree\nfour\n"
REWRITE = 'text=$(sed s/typed/TYPED/ a.txt) && echo "$text" > a.txt'


@pytest.fixture
def typed(make_box, user):
    box = make_box("bubblewrap", user)
    box.write("a.txt", SAVED)
    return box, box.type_into("a.txt", "typed\n")


@pytest.mark.parametrize("command", [
    REWRITE, "sed -i s/typed/TYPED/ a.txt", "sed s/typed/TYPED/ a.txt > b && mv b a.txt",
    "sed s/typed/TYPED/ a.txt > /tmp/b && mv /tmp/b a.txt", "perl -pi -e s/typed/TYPED/ a.txt"],
    ids=["write", "sed", "mv", "from-tmp", "perl"])
def test_the_change_reaches_the_buffer_and_can_be_undone(typed, command):
    box, buffer = typed
    result = box.run(command + " && tail -1 a.txt")
    assert (result["output"], result["changed"]) == ("TYPED\n", ["a.txt"]) and "hint" not in result
    assert (buffer.text, box.read("a.txt")) == (SAVED + "TYPED\n", SAVED)
    assert [path.name for path in box.workspace.iterdir()] == ["a.txt"]
    box.server.ask("session/undo")
    assert buffer.text == box.output("cat a.txt") == SAVED + "typed\n"


@pytest.mark.parametrize("at, expected", [
    (0, "!" + SAVED + "TYPED\n"), (len(SAVED), SAVED + "!typed\n")], ids=["apart", "overlap"])
def test_it_is_merged_with_what_was_typed_meanwhile(typed, at, expected):
    box, buffer = typed
    call = box.server.start_call(
        "run_command", command=f"{REWRITE}; touch started; until test -e go; do sleep 0.02; done")
    eventually((box.workspace / "started").exists)
    box.server.editor.type(buffer, "!", at=at)
    box.server.request("sandbox/status")
    box.write("go")
    notes = " ".join(call.wait().get("notes", []))
    assert buffer.text == expected == box.output("cat a.txt")
    assert ("a.txt was not applied" in notes) == ("TYPED" not in expected)
    if "TYPED" in expected:
        box.server.ask("session/undo")
        assert buffer.text == "!" + SAVED + "typed\n"


@pytest.mark.parametrize("program", ["sed -i.bak", "perl -pi.bak -e"])
def test_an_edit_in_place_can_keep_a_backup(typed, program):
    box, buffer = typed
    for old, new in [("typed", "less"), ("less", "TYPED")]:
        assert "hint" not in box.run(f"{program} s/{old}/{new}/ a.txt")
        assert (buffer.text, box.read("a.txt.bak")) == (f"{SAVED}{new}\n", f"{SAVED}{old}\n")
    box.server.ask("session/undo")
    assert (buffer.text, box.read("a.txt.bak")) == (SAVED + "less\n", SAVED + "typed\n")
    assert box.read("a.txt") == SAVED


def test_a_backup_never_overwrites_a_hidden_protected_or_linked_file(typed):
    box, buffer = typed
    names = ["a.txt.env", ".vscode/a.txt", "other"]
    for name in names:
        box.write(name)
    os.link(box.workspace / "other", box.workspace / "a.txt.bak")
    box.hand_over()
    for suffix in [".env", "'.vscode/*'", ".bak"]:
        assert box.run(f"sed -i{suffix} s/one/1/ a.txt")["exitCode"] != 0, suffix
    assert [box.read(name) for name in names] == [SECRET] * 3 and buffer.text == SAVED + "typed\n"


def test_a_byte_order_mark_and_line_endings_survive(make_box):
    box = make_box("bubblewrap")
    (box.workspace / "é a.txt").write_bytes("\ufeffone\r\n".encode())
    buffer = box.type_into("é a.txt", "två\r\n")
    box.output("sed -i s/one/ONE/ 'é a.txt' && sed -i s/tv/TV/ 'é a.txt'")
    assert buffer.text == "ONE\r\nTVå\r\n"


def test_what_a_buffer_cannot_take_is_never_dropped_in_silence(typed):
    box, buffer = typed
    for command in ["rm a.txt", "mv a.txt b.txt", "perl -e 'rename \"a.txt\", \"a.txt.bak\"'"]:
        result = box.run(f"{command} 2> /dev/null; true")
        assert result["suggestedPermissions"] == {"save": ["a.txt"]}, command
    assert "mode of a.txt was not applied" in box.run("chmod +x a.txt")["notes"][0]
    assert "not UTF-8" in box.run("printf '\\377' >> a.txt")["notes"][0]
    assert (buffer.text, box.read("a.txt")) == (SAVED + "typed\n", SAVED)


def test_a_command_that_is_cut_short_changes_no_buffer(typed):
    box, buffer = typed
    call = box.server.start_call("run_command", command="> a.txt; touch started; sleep 600")
    eventually((box.workspace / "started").exists)
    box.server.ask("session/cancel")
    assert call.wait()["outcome"] == "cancelled"
    assert buffer.text == box.output("cat a.txt") == SAVED + "typed\n"


def test_protected_files_and_plan_mode_stay_read_only(typed):
    box, buffer = typed
    box.write(".nvim.lua", "")
    protected = box.type_into(".nvim.lua", "typed\n")
    assert box.run("echo more >> .nvim.lua")["exitCode"] == 1
    box.server.ask("session/configure", mode="plan")
    assert box.run(REWRITE)["exitCode"] != 0
    assert (protected.text, buffer.text) == ("typed\n", SAVED + "typed\n")


def test_a_hidden_or_protected_file_cannot_be_moved_into_a_buffer(typed):
    box, buffer = typed
    for name in [".env", ".vscode/tasks.json"]:
        box.write(name)
        assert box.run(f"mv {name} a.txt")["exitCode"] == 1
        assert (box.read(name), buffer.text) == (SECRET, SAVED + "typed\n")


@pytest.mark.skipif(not os.environ.get("LOCKSTEP_TEST_TOOLS"),
                    reason="LOCKSTEP_TEST_TOOLS is not set")
@pytest.mark.parametrize("command, name, text, formatted", [
    ("clang-format -i", "a.c", "int  a;", "int a;"), ("black -q", "a.py", "a=1", "a = 1\n"),
    ("prettier --write", "a.js", "a=1", "a = 1;\n"),
    ("gofmt -w", "a.go", "package  a", "package a\n")])
def test_formatters(make_box, require_program, command, name, text, formatted):
    box = make_box("bubblewrap", "ordinary")
    box.env["PATH"] += ":" + os.path.dirname(require_program(command.split()[0]))
    box.write(name, "")
    buffer = box.type_into(name, text)
    box.output(f"{command} {name}")
    assert (buffer.text, box.read(name)) == (formatted, "")
    assert [path.name for path in box.workspace.iterdir()] == [name]
    box.server.ask("session/undo")
    assert buffer.text == text


def test_many_buffers_are_shown_and_changed(typed):
    box, buffer = typed
    for number in range(30):
        (box.workspace / f"{number}.md").write_text("")
        last = box.type_into(f"{number}.md", "x")
    assert box.output("cat *.md") == "x" * 30
    box.server.editor.type(last, "y")
    assert box.output(f"cat 29.md; {REWRITE}") == "xy"
    assert buffer.text == box.output("cat a.txt") == SAVED + "TYPED\n"


def test_an_untouched_buffer_in_another_encoding_is_not_unsaved(make_box):
    box = make_box("bubblewrap")
    (box.workspace / "a.txt").write_bytes("日本語\n".encode("shift_jis"))
    box.server.editor.open("a.txt", "日本語\n")
    result = box.run("wc -c < a.txt")
    assert (result["output"], result["unsaved"]) == ("7\n", [])
