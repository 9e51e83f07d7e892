"""Marks and rewrites, in the buffer that the user is typing in."""

import threading

import pytest
from emacs_driver import LispError
from harness.provider import STALL, Call, Reply

LINES = "".join(f"line {number}\n" for number in range(1, 31))
COMMAND = "sed -i 's/line 2$/first/; s/line 4$/near/; /line 20/d' a.txt; echo made > b.txt"
MARKS = "line 2\n>first\n|line 4\n>near\n|line 20\n>"


@pytest.fixture
def file(emacs, workspace):
    (workspace / "a.txt").write_text(LINES)
    emacs.visit(workspace / "a.txt")
    return workspace / "a.txt"


@pytest.fixture
def marked(emacs, provider, file):
    provider.add(Call("run_command", {"command": COMMAND}), "Done.")
    emacs.prompt("go")
    emacs.finish("Done.")
    emacs.wait_for_marks(MARKS)
    return file


def wait_for_rewrite(emacs, text):
    emacs.wait(f'(string-search "{text}" (lockstep-driver-shown-rewrite))')


def test_changes_are_marked_kept_and_undone_where_they_are(emacs, marked, workspace):
    emacs.keys("M-<", ["typed"], "RET C-c l ] C-e", ["!"], "C-c l ] C-k", ["line 4"])
    emacs.wait_for_marks("line 2\n>first!\n|line 20\n>")
    emacs.keys("C-c l ] C-c l -")
    assert emacs("(lockstep-driver-marks)") == "line 2\n>first!\n"
    emacs.keys("C-c l [ C-c l +")
    assert emacs("(lockstep-driver-marks)") == ""
    assert emacs.text() == "typed\n" + LINES.replace("line 2\n", "first!\n")
    emacs.keys("C-c l ]")
    assert emacs("(lockstep-driver-marks)") == ">made\n"
    emacs.keys("C-u C-c l - y RET")
    assert not (workspace / "b.txt").exists()


def test_marks_survive_a_restart_and_all_are_undone_redone_and_kept(
        emacs, marked, start_emacs, workspace):
    changed = marked.read_text()
    emacs.quit()
    emacs = start_emacs()
    emacs.keys("C-c l ]")
    assert emacs("(lockstep-driver-marks)") == MARKS
    emacs.keys("C-u C-u C-c l - y RET")
    assert emacs.text() == LINES and not (workspace / "b.txt").exists()
    emacs.keys("C-c l U")
    emacs.wait_for_marks(MARKS)
    emacs.keys("C-u C-c l + C-c l ]")
    assert emacs("(buffer-name)") == "b.txt"
    emacs.keys("C-u C-u C-c l +")
    with pytest.raises(LispError, match="No changes by the agent are marked"):
        emacs.keys("C-c l ]")
    assert marked.read_text() == changed


def test_a_redo_that_fails_can_be_tried_again(emacs, marked):
    emacs.keys("C-c l N")
    emacs.visit(marked)
    emacs.keys("C-c l ] C-c l -")
    assert "first" not in emacs.text()
    emacs.do("""(advice-add 'lockstep--redo-in :before (lambda (&rest _) (user-error "Not now"))
                            '((name . fail)))""")
    with pytest.raises(LispError, match="Not now"):
        emacs.keys("C-c l U")
    emacs.do("(advice-remove 'lockstep--redo-in 'fail)")
    emacs.keys("C-c l U")
    assert "first" in emacs.text()


@pytest.mark.parametrize("keys", ["C-c l u y RET", "C-u C-c l - y RET y RET"])
def test_lines_that_were_indented_since_are_undone_after_asking(emacs, marked, keys):
    emacs.search("first")
    emacs.keys(["    "], "C-x C-s", keys)
    assert emacs.text() == LINES


def test_a_region_is_rewritten_beside_a_turn_while_the_user_types(emacs, provider, file):
    go_on = threading.Event()
    provider.add(Reply(["Thinking", STALL]), Reply(["five\n", go_on, "six\n"]))
    emacs.prompt("A long job")
    emacs.wait_for_chat("Thinking")
    emacs.keys("C-c l q C-u 4 C-n C-SPC C-n C-n C-c l e", ["Spell them"], "RET")
    wait_for_rewrite(emacs, "five")
    emacs.keys("M-<", ["typed"], "RET")
    go_on.set()
    emacs.wait_for_marks("line 5\nline 6\n>five\nsix\n")
    emacs.wait_for_message("Rewritten")
    assert emacs.text() == "typed\n" + LINES.replace("line 5\nline 6\n", "five\nsix\n")
    assert emacs("(lockstep-driver-shown-rewrite)") == ""
    assert emacs("(length (window-list))") == 1
    assert len(provider.requests) == 2 and "Spell them" in provider.requests[1].text
    emacs.keys("C-c l ] C-c l -")
    assert emacs.text() == "typed\n" + LINES
    emacs.keys("C-c l U")
    assert "five\nsix\n" in emacs.text()
    emacs.wait_for_status("working")
    emacs.keys("C-c l L")
    assert len(emacs.text().splitlines()) == 1


def test_a_rewrite_gives_way_to_typing_within_it_and_can_be_cancelled(emacs, provider, file):
    go_on = threading.Event()
    provider.add(Reply(["one", go_on, "\n"]), Reply(["uno", STALL]))
    emacs.keys("C-c l e", ["Spell it"], "RET")
    wait_for_rewrite(emacs, "one")
    emacs.keys("M-f", ["s"])
    go_on.set()
    emacs.wait_for_message("The rewrite failed")
    emacs.keys("C-c l e", ["Translate it"], "RET")
    wait_for_rewrite(emacs, "uno")
    emacs.keys("C-c l k")
    emacs.wait_for_message("The rewrite was cancelled")
    assert emacs.text() == LINES.replace("line 1\n", "lines 1\n")
    assert emacs("(lockstep-driver-shown-rewrite)") == emacs.chat() == ""


def test_a_rewrite_in_ask_mode_waits_for_an_answer(emacs, provider, configure, file):
    configure({**provider.settings(), "mode": "ask"})
    provider.add("```\none\n```")
    emacs.keys("C-c l e", ["Spell it"], "RET")
    emacs.wait_for_message("is waiting for you")
    assert emacs.text() == LINES
    emacs.keys("C-c l a", ["y"], "RET")
    emacs.wait_for_message("Rewritten")
    emacs.visit(file)
    assert emacs.text() == LINES.replace("line 1\n", "one\n")


def test_a_rewrite_without_a_model_says_so(emacs, configure, file):
    configure({})
    emacs.keys("C-c l e", ["Spell it"], "RET")
    emacs.wait_for_message("No model is set")
    assert emacs("(lockstep-driver-shown-rewrite)") == ""
