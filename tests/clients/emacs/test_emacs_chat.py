"""The chat, approvals, review and the server's life, in a real Emacs."""

import hashlib
import os
import select
import shutil
import signal
import threading
from pathlib import Path

import pytest
from emacs_driver import CLIENT, LispError, lisp
from harness.provider import STALL, Call, Reply

LINES = "".join(f"line {number}\n" for number in range(1, 31))
FIRST_ONLY = LINES.replace("line 2\n", "first\n")
BOTH = FIRST_ONLY.replace("line 28\n", "second\n")


@pytest.fixture
def two_hunks(emacs, provider, workspace):
    """A file that is open, and a model that will patch it in two places."""
    file = workspace / "a.txt"
    file.write_text(LINES)
    emacs.visit(file)
    provider.add(Call("apply_patch", {"files": [{
        "path": "a.txt", "digest": hashlib.sha256(LINES.encode()).hexdigest(), "content": BOTH}]}),
        "Done.")
    return file


def face_at(emacs, text):
    emacs.search(text)
    return emacs("(format \"%S\" (get-text-property (point) 'face))")


def test_a_reply_streams_as_markdown_with_folded_reasoning_and_usage(emacs, provider):
    go_on = threading.Event()
    provider.add(Reply(reasoning="Let me think.", usage=(1500, 20, 0), text=[
        "# Plan\n- a **strong** `word`\n```python\nreturn", go_on, " 1\n```\nThe end."]))
    emacs.keys("C-c l l", ["Two"], "RET", ["lines"], "C-c C-c")
    assert emacs.text() == ""
    emacs.wait_for_chat("• a strong word\nreturn")
    go_on.set()
    emacs.finish("The end.")
    assert provider.requests[0].prompt == "Two\nlines"
    assert emacs.chat().count("strong") == 1
    assert "1.5k in, 20 out" in emacs("(lockstep--session-line lockstep--buffer-server)")
    assert "cost unknown, context 1%" in emacs("(lockstep--session-line lockstep--buffer-server)")
    emacs.select("lockstep-chat-mode")
    assert "bold" in face_at(emacs, "strong")
    assert "font-lock-keyword-face" in face_at(emacs, "return")
    assert "Let me think." not in emacs.chat()
    emacs.search("Reasoning")
    emacs.keys("TAB")
    assert "Let me think." in emacs.chat()


def test_markdown_is_rendered_code_is_copied_and_a_place_is_visited(emacs, provider, workspace):
    (workspace / "a.txt").write_text(LINES)
    provider.add("- [x] __a__ &lt;b&gt; my__own__name\n\n| A | B |\n|---|--:|\n| long \\| one | 2 |"
                 f"\n\n| C | D |\n|-|-|\n| 1 | {'wide ' * 40}|\n\n```sh\nmake\n\nmake test\n```\n"
                 "See `a.txt:7`, [this](a.txt#L9) or [that](/ssh:host:x).")
    emacs.prompt("go")
    emacs.finish("See a.txt:7")
    assert "☑ a <b> my__own__name\n\nA           B\nlong | one  2\n\nC: 1\nD: wide" in emacs.chat()
    emacs.select("lockstep-chat-mode")
    emacs.keys("M-> w")
    assert emacs("(car kill-ring)") == "make\n\nmake test\n"
    for label, line in [("a.txt:7", 7), ("this", 9)]:
        emacs.select("lockstep-chat-mode")
        emacs.search(label)
        emacs.keys("RET")
        assert (emacs("(buffer-name)"), emacs("(line-number-at-pos)")) == ("a.txt", line)
    emacs.select("lockstep-chat-mode")
    emacs.search("that")
    assert not emacs("(get-text-property (point) 'button)")


def test_only_the_end_of_a_long_reply_is_drawn_again(emacs, provider):
    code = "".join(f"code {number}\n\n" for number in range(2500))
    pieces = ["a **b**\n\n" * 500 + "1st", f"\n```\n{code}2nd", f"\n{code}3rd", "\n```\nEnd"]
    gates = [threading.Event() for _ in pieces]
    provider.add(Reply([part for pair in zip(pieces, gates) for part in pair]))
    emacs.prompt("go")
    for piece, gate in zip(pieces, gates):
        emacs.wait_for_chat(piece[-3:])
        assert emacs("(lockstep--with-chat (car lockstep--servers) (length (lockstep--block-text"
                     " (ewoc-data (gethash '(reply) lockstep--nodes)))))") < 100
        gate.set()
    emacs.finish("End")
    assert emacs.chat().endswith(emacs(f"(lockstep--markdown {lisp(''.join(pieces))})") + "\n")


@pytest.mark.parametrize("step, newline", [(1, "\n"), (7, "\r\n"), (40, "\n")])
def test_a_streaming_reply_looks_as_it_will_and_settled_lines_are_left_alone(emacs, step, newline):
    text = ("# Plan\n\n- a **b**\u202e\n\n| A | B |\n|-|-|\n| long one | 2 |\n| 3 | 4 |\nCode:\n"
            "```sh\nif a\n\n| b |\nfi\n```\n" + "word\n" * 40 + "End").replace("\n", newline)
    shown, whole, rendered = emacs(f"""
      (with-temp-buffer
        (lockstep-chat-mode)
        (let ((text {lisp(text)}) (rendered 0)
              (look (lambda () (cl-loop for at from 1 below (point-max) concat
                                        (format "%c%s" (char-after at)
                                                (get-text-property at 'face))))))
          (lockstep--show-delta '(:kind "text" :text "\n"))
          (lockstep--chat-say "info" "Below")
          (advice-add 'lockstep--markdown-line :before
                      (lambda (line) (when (equal line "word") (cl-incf rendered))))
          (dolist (piece (seq-partition text {step}))
            (lockstep--show-delta (list :kind "text" :text piece))
            (lockstep--chat-catch-up))
          (let ((count rendered) (shown (funcall look)))
            (lockstep--end-stream 'reply text)
            (vector shown (funcall look) count))))""")
    assert shown == whole and "font-lock-keyword-face" in shown
    assert 40 <= rendered <= 3 * 40


def test_prompts_are_queued_and_kept_for_their_session(emacs, provider):
    go_on = threading.Event()
    provider.add(Reply(["One", go_on]), Reply(["Two", STALL]))
    emacs.keys("C-c l l", ["First"], "C-c C-c")
    emacs.wait_for_chat("One")
    emacs.keys(["Second"], "C-c C-n", ["Third"], "C-c C-n")
    go_on.set()
    emacs.wait_for_chat("Two")
    assert [request.prompt for request in provider.requests] == ["First", "Second"]
    emacs.keys("C-c C-k")
    emacs.finish("Cancelled.")
    assert emacs.text() == "Third"
    emacs.keys("C-c l N")
    assert emacs.text() == ""
    emacs.keys(["Elsewhere"], "C-c l s", ["First"], "TAB RET")
    assert emacs.text() == "Third"
    emacs.keys("C-c l N")
    assert emacs.text() == "Elsewhere"


def test_a_selection_goes_with_the_prompt(emacs, provider, workspace):
    (workspace / "a.txt").write_text("before\nchosen 😀\nafter\n")
    provider.add("Done.")
    emacs.visit(workspace / "a.txt")
    emacs.keys("C-n C-SPC C-e C-c l p", ["Explain"], "RET")
    emacs.finish("Done.")
    assert "chosen 😀" in provider.requests[0].prompt
    assert "before" not in provider.requests[0].prompt
    assert "@a.txt:2-2" in emacs.chat()


def test_live_output_steering_and_cancel(emacs, provider, workspace):
    provider.add(
        Call("run_command", {"command": "echo $((6*7)); until [ -e go ]; do sleep 0.05; done"}),
        Reply(text=["Steered.", STALL]))
    emacs.prompt("Start")
    emacs.wait_for_chat("\n42\n")
    emacs.wait_for_status("working")
    emacs.prompt("Turn left")
    (workspace / "go").touch()
    emacs.wait_for_chat("Steered.")
    assert provider.requests[1].prompt == "Turn left"
    emacs.keys("C-c l k")
    emacs.finish("Cancelled.")
    assert emacs.chat().count("Steered.") == 1


def test_outside_text_stays_text(emacs, provider):
    provider.add(
        Call("run_command", {"command": r"printf '\033[31mred\033[0m\n1%%\r2%%\n'"}),
        Call("run_command", "[1, 2]"), Call("apply_patch", {"files": [1, {"path": {"a": 2}}]}),
        "%s \\u0000 a\0b \u202e [see](file:///x)\n```org\n#+MACRO: m (eval (kill-emacs))\n```\nEnd")
    emacs.prompt("go")
    emacs.finish("End")
    assert "\nred\n2%\n" in emacs.chat()
    assert "%s \\u0000 a" in emacs.chat() and "b <U+202E> see <file:///x>" in emacs.chat()
    assert emacs("(featurep 'org)") is None
    assert emacs('(lockstep--join-labels "%b")') == "%%b"


def test_a_huge_reply_is_fetched_and_keeps_its_place(emacs, provider):
    provider.add(Reply(text="word " * 60_000 + "last", calls=[Call("list_files")]), "Done.")
    emacs.prompt("go")
    emacs.finish("Done.")
    assert emacs.chat().count("word ") == 60_000
    assert emacs.chat().index("last") < emacs.chat().index("List files")


def test_an_edit_shows_its_diff_and_a_stale_one_no_advice_for_the_model(emacs, provider, two_hunks):
    emacs.prompt("go")
    emacs.finish("Changed 1 file")
    assert "Edit a.txt ✓ 1 file\n-line 2\n+first\n-line 28\n+second\n" in emacs.chat()
    provider.add(Call("apply_patch", {"files": [{
        "path": "a.txt", "digest": hashlib.sha256(LINES.encode()).hexdigest(), "content": ""}]}),
        "Gave up.")
    emacs.prompt("again")
    emacs.finish("Gave up.")
    assert "Edit a.txt stale, not applied\n\nGave up." in emacs.chat()


def test_a_buffer_follows_the_file_that_a_patch_moves(emacs, provider, workspace):
    (workspace / "a.txt").write_text(LINES)
    provider.add(Call("apply_patch", {"files": [{
        "path": "a.txt", "digest": hashlib.sha256(LINES.encode()).hexdigest(),
        "moveTo": "b.txt"}]}), "Done.")
    emacs.visit(workspace / "a.txt")
    emacs.prompt("go")
    emacs.finish("Done.")
    emacs.keys(["typed "], "C-x C-s")
    assert (workspace / "b.txt").read_text() == "typed " + LINES
    assert not (workspace / "a.txt").exists()


def test_a_turn_lists_its_moves_and_modes(emacs, provider, workspace):
    for name in ["a.sh", "gone.txt", "old.txt"]:
        (workspace / name).write_text(f"{name}\n")
        (workspace / name).chmod(0o644)
    command = "chmod 755 a.sh; mv old.txt new.txt; rm gone.txt; seq 2 > made.txt; exit 3"
    provider.add(Call("run_command", {"command": command}), "Done.")
    emacs.prompt("go")
    emacs.finish("Changed 4 files")
    assert f"Run {command} ✗ exit 3" in emacs.chat()
    assert emacs.chat().splitlines()[-4:] == [
        "a.sh  mode 644 → 755", "gone.txt  deleted  -1", "made.txt  new  +2", "old.txt → new.txt"]


def test_a_session_of_the_first_release_is_shown_in_words(emacs, state):
    for name in ["sessions", "checkpoints"]:
        shutil.copytree(CLIENT.parents[1] / "tests/compat/format-1" / name, state / name)
    [session] = (state / "sessions").iterdir()
    emacs.keys("C-c l l")
    emacs.do(f"(lockstep--switch-session (car lockstep--servers) {lisp(session.name)})")
    emacs.finish("a.txt  +1  -1\nb.txt  deleted  -1")
    assert "Read a.txt ✓" in emacs.chat() and "Run rm b.txt ✓ exit 0" in emacs.chat()


def test_a_question_waits_in_the_chat_until_it_is_answered(emacs, provider, workspace):
    (workspace / "a.txt").write_text("")
    provider.add(*[Call("ask_user", {"question": f"Colour {n}?", "options": ["red", "blue"]})
                   for n in range(3)], "Done.")
    emacs.visit(workspace / "a.txt")
    emacs.prompt("go")
    emacs.wait_for_status("has a question")
    emacs.wait("(lockstep-driver-question-seen-p)")
    assert emacs("(buffer-name)") == "a.txt"
    emacs.select("lockstep-chat-mode")
    emacs.search("blue")
    emacs.keys("RET")
    emacs.wait_for_chat("Colour 1?")
    emacs.keys("C-c l a", ["dark green?"], "RET")
    emacs.wait_for_chat("Colour 2?")
    emacs.keys("C-c l a RET")
    emacs.finish("Done.")
    chosen, written, skipped = provider.requests[-1].result_texts
    assert chosen.endswith(": blue") and written.endswith(": dark green?") and "skipped" in skipped
    assert "dark green?" in emacs.chat()


@pytest.mark.parametrize("keys, reason", [("y", None), ("a y RET no RET", "no")])
def test_an_approval_offers_a_choice_of_hunks(emacs, provider, two_hunks, keys, reason):
    emacs.keys("C-c l M", ["ask"], "TAB RET")
    emacs.prompt("go")
    emacs.wait_for_question()
    assert emacs("(buffer-name)") == "a.txt"
    assert "-line 28\n+second" in emacs.chat()
    emacs.select("lockstep-chat-mode")
    emacs.search("+second")
    emacs.keys("b RET", keys)
    emacs.finish("Done.")
    assert provider.requests[-1].last_result.get("reason") == reason
    assert two_hunks.read_text() == FIRST_ONLY


def test_a_denial_carries_its_reason_and_cancel_withdraws(emacs, provider, workspace):
    touch = Call("run_command", {"command": "touch made"})
    provider.add(touch, Reply(text="Again.", calls=[touch]))
    emacs.do('(lockstep-choose-mode "ask")')
    emacs.prompt("go")
    emacs.wait_for_status("needs approval")
    emacs.select("lockstep-chat-mode")
    emacs.keys("C-u d", ["not now"], "RET")
    emacs.wait_for_chat("Again.")
    emacs.wait_for_status("needs approval")
    assert "not now" in provider.requests[1].last_text
    emacs.keys("k")
    emacs.finish("Withdrawn")
    assert "Allow once" not in emacs.chat()
    assert not (workspace / "made").exists()


def test_a_second_press_does_not_answer_the_next_question(emacs, provider, workspace):
    provider.add(Reply(calls=[Call("run_command", {"command": f"touch {name}"})
                              for name in ("first", "second")]), "Done.")
    emacs.do('(lockstep-choose-mode "ask")')
    emacs.prompt("go")
    emacs.wait_for_question()
    emacs.select("lockstep-chat-mode")
    # However slow the machine is, the second press then counts as prompt.
    emacs.do("(setq lockstep--question-time 0 usual lockstep--question-delay"
             " lockstep--question-delay 3600)")
    emacs.keys("y")
    emacs.wait_for_chat("$ touch second")
    with pytest.raises(LispError, match="question is new"):
        emacs.keys("y")
    emacs.search("Allow once")
    with pytest.raises(LispError, match="question is new"):
        emacs.keys("RET")
    emacs.do("(setq lockstep--question-delay usual)")
    emacs.wait_for_question()
    emacs.keys("d")
    emacs.finish("Done.")
    assert [path.name for path in workspace.iterdir()] == ["first"]


@pytest.mark.parametrize("keys, text", [
    ("y RET", BOTH), ("n RET RET", LINES), ("d RET RET", LINES)], ids=["y", "n", "d"])
def test_a_letter_answers_in_the_minibuffer_too(emacs, two_hunks, keys, text):
    emacs.do('(lockstep-choose-mode "ask")')
    emacs.prompt("go")
    emacs.wait_for_status("needs approval")
    emacs.keys("C-c l a", keys)
    emacs.finish("Done.")
    assert two_hunks.read_text() == text


def test_review_undoes_a_hunk_and_redoes_it(emacs, two_hunks):
    emacs.prompt("go")
    emacs.finish("Done.")
    emacs.keys("C-c l r")
    assert emacs("(and (derived-mode-p 'diff-mode) t)")
    emacs.search("+second")
    emacs.keys("u")
    assert two_hunks.read_text() == FIRST_ONLY
    assert "+first" in emacs.text() and "+second" not in emacs.text()
    emacs.keys("C-c C-y")
    assert two_hunks.read_text() == BOTH
    emacs.search("+second")
    emacs.keys("RET")
    assert emacs("(list (buffer-name) (number-to-string (line-number-at-pos)))") == ["a.txt", "28"]


def test_the_review_compares_in_ediff_and_undoes_a_file_and_a_turn(emacs, two_hunks):
    emacs.prompt("go")
    emacs.finish("Done.")
    emacs.keys("C-c l r =")
    assert emacs("(with-current-buffer ediff-buffer-A (buffer-string))") == LINES
    assert emacs("(with-current-buffer ediff-buffer-B (buffer-string))") == BOTH
    emacs.keys("q y RET C-c l r U y RET")
    assert two_hunks.read_text() == LINES
    emacs.keys("C-c C-y")
    assert two_hunks.read_text() == BOTH
    emacs.keys("C-c C-k y RET")
    assert two_hunks.read_text() == LINES


def test_the_chat_is_walked_by_block(emacs, provider):
    provider.add("Answer.")
    emacs.prompt("Question")
    emacs.finish("Answer.")
    emacs.select("lockstep-chat-mode")
    emacs.keys("M-> p p")
    assert emacs("(buffer-substring (point) (point-max))").split() == ["Question", "Answer."]
    emacs.keys("n")
    assert emacs("(buffer-substring (point) (point-max))").split() == ["Answer."]


def test_a_review_runs_no_major_mode_on_the_model_s_text(emacs, provider):
    provider.add(Call("apply_patch", {"files": [
        {"path": "notes.org", "digest": None, "content": "* Heading\n"}]}), "Done.")
    emacs.prompt("go")
    emacs.finish("Done.")
    emacs.keys("C-c l r")
    emacs.do("(font-lock-ensure)")
    assert "+* Heading" in emacs.text()
    assert emacs("(featurep 'org)") is None


def test_typing_during_a_command_is_not_taken_for_its_work(emacs, provider, workspace):
    (workspace / "a.txt").write_text("a\n")
    provider.add(Call("run_command", {
        "command": "echo $((6*7)); until [ -e '#a.txt#' ]; do sleep 0.05; done"}), "Done.")
    emacs.visit(workspace / "a.txt")
    emacs.prompt("go")
    emacs.wait_for_chat("\n42\n")
    emacs.type("x")
    assert (workspace / ".#a.txt").is_symlink()
    emacs.do("(auto-save-mode) (do-auto-save)")
    emacs.finish("Done.")
    changes = emacs("(lockstep--session-call (lockstep--current-session) :session/diff)")
    assert changes["files"] == []


def test_undoing_a_command_is_previewed(emacs, provider, workspace):
    provider.add(Call("run_command", {"command": "echo fresh > made"}), "Done.")
    emacs.prompt("go")
    emacs.finish("Done.")
    emacs.do("""(add-hook 'minibuffer-setup-hook
                  (lambda () (setq preview (lockstep-driver-text 'lockstep-preview-mode))))""")
    emacs.keys("C-c l r")
    emacs.search("+fresh")
    emacs.keys("u n RET")
    assert "-fresh" in emacs("preview")
    assert (workspace / "made").exists()
    emacs.keys("u y RET")
    assert not (workspace / "made").exists()


def test_the_status_has_the_sandbox_and_whether_tests_are_current(emacs, provider, workspace):
    (workspace / "a.txt").write_text("a\n")
    (workspace / "Makefile").write_text("check:\n\ttest -s a.txt\n")
    provider.add(Call("run_command", {"command": "make check"}),
                 Call("run_command", {"command": "cat tests/missing.py"}), "Done.")
    emacs.visit(workspace / "a.txt")
    emacs.prompt("go")
    emacs.finish("Done.")
    emacs.wait_for_status("tests pass")
    assert emacs("(lockstep-driver-call :sandbox/status)")["backend"] in emacs(
        "(lockstep--mode-line)")
    emacs.type("x")
    emacs.wait_for_status("tests passed, stale")
    provider.add(Call("run_command", {"command": "make check -f missing"}), "Failed.")
    emacs.prompt("again")
    emacs.finish("Failed.")
    emacs.type("y")
    emacs.wait_for_status("tests failed, stale")
    emacs.do("(setq lockstep-settings '(:sandbox (:backend \"none\"))) (lockstep-restart)")
    emacs.wait_for_status("NO SANDBOX")
    emacs.keys("C-c l S")
    assert "no  writes are confined" in emacs.text("special-mode")


def test_pickers_for_session_and_model(emacs, provider):
    provider.add("First answer.", "Second answer.", "Third answer.")
    emacs.prompt("Apples")
    emacs.finish("First answer.")
    emacs.keys("C-c l N")
    emacs.prompt("Pears")
    emacs.finish("Second answer.")
    assert "Apples" not in emacs.chat()
    emacs.keys("C-c l s", ["Apples"], "TAB RET")
    assert "First answer." in emacs.chat() and "Pears" not in emacs.chat()
    name = provider.settings()["model"].split("/")[0]
    emacs.keys("C-c l m", [f"{name}/other"], "RET")
    emacs.do("(kill-buffer (lockstep--find-buffer (car lockstep--servers) 'lockstep-chat-mode))")
    emacs.prompt("More")
    emacs.finish("Third answer.")
    assert provider.requests[2].model == "other"
    assert emacs.chat().count("First answer.") == 1


def test_a_server_that_dies_comes_back_with_the_session_and_buffers(emacs, provider, workspace):
    (workspace / "a.txt").write_text("disk\n")
    provider.add(Reply(text=["Halfway", STALL]), Call("read_file", {"path": "a.txt"}), "Done.")
    emacs.visit(workspace / "a.txt")
    emacs.prompt("Start")
    emacs.wait_for_chat("Halfway")
    os.kill(emacs.server_id(), signal.SIGKILL)
    emacs.type("typed ")
    emacs.finish("restarting")
    emacs.prompt("Go on")
    emacs.finish("Done.")
    assert provider.requests[-1].last_result["content"] == "typed disk\n"
    assert emacs.chat().count("Start") == emacs.chat().count("Halfway") == 1


def test_emacs_and_the_server_end_when_the_terminal_hangs_up(emacs, provider):
    provider.add(Reply(text=["Halfway", STALL]))
    emacs.prompt("Start")
    emacs.wait_for_chat("Halfway")
    server = os.pidfd_open(emacs.server_id())
    emacs.process.send_signal(signal.SIGHUP)
    emacs.process.wait(60)
    assert select.select([server], [], [], 60)[0]
    os.close(server)


def test_first_run_without_a_binary_or_with_a_broken_one(emacs, scratch):
    emacs.do('(setq lockstep-program "no-such-lockstep")')
    with pytest.raises(LispError, match="npm install --global .* or set lockstep-program"):
        emacs.keys("C-c l l")
    assert "Set the program" in emacs.chat()
    broken = scratch / "broken"
    broken.write_text("#!/bin/sh\necho missing library >&2\nread line\nexit 1\n")
    broken.chmod(0o755)
    emacs.do(f"(setq lockstep-program {lisp(broken)})")
    with pytest.raises(LispError, match="(?s)cannot keep running.*missing library"):
        emacs.keys("C-c l l")


def test_first_run_without_a_model_keeps_the_prompt(emacs, configure):
    configure({})
    with pytest.raises(LispError, match="No model is set"):
        emacs.keys("C-c l l", ["Hello"], "C-c C-c")
    assert emacs.text() == "Hello"
    assert "Choose a model" in emacs.chat()


def test_login_leads_from_no_model_to_an_answer(emacs, provider, configure, no_local_servers):
    provider.add("Hello there.")
    file = configure({"providers": no_local_servers})
    emacs.keys("M-x lockstep-login RET Another TAB RET", [provider.url], "RET OpenAI SPC C TAB RET",
               "RET RET model TAB RET")
    assert '"model": "custom/model"' in file.read_text()
    emacs.prompt("Hi")
    emacs.finish("Hello there.")
    assert "older" not in emacs.chat()


def test_an_old_program_is_noticed(emacs, old_program):
    emacs.do(f"(setq lockstep-program {lisp(old_program)})")
    emacs.keys("C-c l l")
    emacs.wait_for_chat("older than this package")


def test_a_repository_cannot_choose_the_binary_or_loosen_the_sandbox(
        emacs, binary, workspace, scratch):
    (workspace / ".git").mkdir()
    (scratch / "marker").touch()
    (workspace / "lockstep").write_text(f"#!/bin/sh\ntouch {scratch}/ran\n")
    (workspace / "lockstep").chmod(0o755)
    (workspace / "config/lockstep").mkdir(parents=True)
    (workspace / "config/lockstep/config.json").write_text('{"sandbox": {"backend": "none"}}')
    (workspace / "a.txt").touch()
    (workspace / ".dir-locals.el").write_text(f"""((nil
      (fill-column . 33)
      (lockstep-program . "{workspace}/lockstep")
      (lockstep-settings . (:sandbox (:backend "none")))
      (exec-path . ("{workspace}"))
      (process-environment . ("XDG_CONFIG_HOME={workspace}/config"))
      (project-find-functions . ((lambda (_) '(transient . "{scratch}/"))))
      (project-vc-extra-root-markers . ("marker"))))""")
    emacs.do(f"(setq enable-local-variables :all lockstep-program {lisp(binary.name)})"
             f'(setq exec-path (append (list nil "." {lisp(binary.parent)}) exec-path))')
    emacs.visit(workspace / "a.txt")
    assert emacs("fill-column") == 33
    status = emacs("(lockstep-driver-call :sandbox/status)")
    assert status["backend"] != "none"
    assert emacs("(lockstep--server-root (car lockstep--servers))") == f"{workspace}/"
    assert not (scratch / "ran").exists()


def test_the_root_is_not_widened_unasked(emacs, workspace, home, scratch):
    (workspace / "a.txt").write_text(f'-*- default-directory: "{scratch}/" -*-')
    emacs.do("(setq enable-local-variables :all)")
    emacs.visit(workspace / "a.txt")
    with pytest.raises(LispError, match="local variable sets default-directory"):
        emacs.keys("C-c l l")
    emacs.visit(home / "notes.txt")
    with pytest.raises(LispError, match="Visit a file of your project"):
        emacs.keys("C-c l l", ["no"], "RET")
    assert emacs("lockstep--servers") is None


def test_a_template_completes(emacs, env):
    folder = Path(env["XDG_CONFIG_HOME"]) / "lockstep/prompts"
    folder.mkdir()
    (folder / "tidy.md").write_text("Tidy up.\n")
    emacs.keys("C-c l l", ["/ti"], "TAB")
    assert emacs.text() == "/tidy"
