"""Drafts and sub-agents in Emacs."""

import sys
import threading

import pytest
from emacs_driver import lisp
from harness.provider import STALL, Call, Reply

LINES = "".join(f"line {number}\n" for number in range(1, 31))

needs_drafts = pytest.mark.skipif(sys.platform != "linux", reason="drafts need Linux")


def wait_for_buffer(emacs, text):
    emacs.wait(f'(equal {lisp(text)} (with-current-buffer "a.txt" (buffer-string)))')


def wait_for_hunks(emacs, count):
    emacs.wait(f'(with-current-buffer "*lockstep draft: project*"'
               f' (= {count} (how-many "^@@" (point-min) (point-max))))')


def wait_until_idle(emacs):
    emacs.wait('(not (lockstep--others-in-state (car lockstep--servers) "working"))')


@needs_drafts
def test_a_draft_works_beside_the_typing_and_merges_into_the_unsaved_buffer(
        emacs, provider, workspace):
    (workspace / "a.txt").write_text(LINES)
    go_on = threading.Event()
    provider.add(
        "Hello.", Call("run_command", {"command": "sed -i '2c two\n28c other' a.txt"}),
        Reply(["Drafted", go_on]),
        Call("run_command", {"command": "sed -i '/^<<<<<<</,/^>>>>>>>/c both' a.txt"}), "Resolved.")
    emacs.do("""(setq lockstep-settings '(:targets (:big (:via "false"))))""")
    emacs.do('(lockstep-choose-mode "ask")')
    emacs.prompt("Apples")
    emacs.finish("Hello.")
    emacs.visit(workspace / "a.txt")
    emacs.search("line 15")
    emacs.keys("C-e", [" before"], "C-c l d", ["Pears"], "RET RET")
    emacs.wait_for_message('draft "Pears" is waiting for you')
    emacs.keys("C-c l a y RET")
    emacs.wait_for_status("1 draft working")
    emacs.keys([" and after"], "C-c l L")
    emacs.wait_for_row("working +Pears .* draft, Run sed")
    go_on.set()
    emacs.wait_for_message('draft "Pears" has finished')
    emacs.wait_for_status("1 draft to review")
    typed = LINES.replace("line 15", "line 15 before and after")
    emacs.visit(workspace / "a.txt")
    assert emacs.text() == typed and emacs("(lockstep-driver-marks)") == ""
    assert "Hello." in emacs.chat() and "Drafted" not in emacs.chat()

    emacs.keys("C-c l D")
    emacs.search("+other")
    emacs.keys("RET")
    assert "line 15 before\n" in emacs.text()
    assert emacs('(and (not buffer-file-name) (looking-at-p "other"))')
    emacs.keys("q")
    emacs.search("+two")
    emacs.keys("m")
    wait_for_hunks(emacs, 1)
    wait_for_buffer(emacs, typed.replace("line 2\n", "two\n"))
    wait_until_idle(emacs)
    emacs.keys("u y")
    wait_for_hunks(emacs, 2)
    wait_for_buffer(emacs, typed)

    emacs.visit(workspace / "a.txt")
    emacs.search("line 28")
    emacs.keys("C-e", [" mine"], "C-c l D A y")
    emacs.wait('(lockstep--others-in-state (car lockstep--servers) "waiting")')
    emacs.keys("C-c l a y RET")
    emacs.wait("(string-search \"+both\" (buffer-string))")
    wait_until_idle(emacs)
    wait_for_buffer(emacs, typed.replace("line 28", "line 28 mine"))
    emacs.keys("A")
    wait_for_buffer(emacs, typed.replace("line 2\n", "two\n").replace("line 28", "both"))
    emacs.wait_for_row("^ +Pears .* merged draft")
    assert (workspace / "a.txt").read_text() == LINES

    done = threading.Event()
    provider.add(Reply(["More", done]))
    emacs.do("""(lockstep--session-call (lockstep--draft-here) :session/prompt :text "More")""")
    emacs.wait_for_row("working +Pears .* merged draft")
    emacs.keys("D", ["no"], "RET")
    done.set()
    emacs.wait_for_row("^ +Pears .* merged draft")
    emacs.keys("D")
    assert "Pears" not in emacs.text("lockstep-sessions-mode")


@needs_drafts
def test_a_draft_keeps_plan_mode_until_its_own_mode_is_changed(emacs, provider):
    create = Call("apply_patch", {"files": [{"path": "a.txt", "content": "a\n"}]})
    provider.add(create, "Planned.", create, "Free.")
    emacs.do('(lockstep-choose-mode "plan")')
    emacs.keys("C-c l d", ["Pears"], "RET")
    emacs.wait_for_message("It is in plan mode, so it changes nothing.")
    emacs.keys("C-c l s", ["Pears"], "TAB RET")
    emacs.finish("Planned.")
    emacs.do('(lockstep-choose-mode "auto")')
    emacs.prompt("Act")
    emacs.finish("Free.")
    assert [result["ok"] for result in provider.requests[-1].results] == [False, True]


@needs_drafts
def test_quitting_a_drafts_question_comes_back_to_the_session(emacs, provider):
    provider.add("Hello.", Call("run_command", {"command": "touch made"}))
    emacs.do('(lockstep-choose-mode "ask")')
    emacs.prompt("Apples")
    emacs.finish("Hello.")
    emacs.keys("C-c l d", ["Pears"], "RET")
    emacs.wait_for_message('draft "Pears" is waiting for you')
    emacs.do("""(cl-letf (((symbol-function 'completing-read) (lambda (&rest _) (keyboard-quit))))
                  (condition-case nil (lockstep-answer) (quit nil)))""")
    assert "Hello." in emacs.chat()
    emacs.wait_for_status("1 draft waiting")


@needs_drafts
def test_a_draft_that_does_not_answer_is_asked_about_until_it_does(emacs, provider):
    provider.add("Done.")
    emacs.keys("C-c l d", ["Pears"], "RET")
    emacs.wait_for_message('draft "Pears" has finished')
    emacs.do("""(setq silent t)
      (advice-add 'lockstep--listing-taker :filter-return
        (lambda (take)
          (lambda (result)
            (when silent (plist-put (aref (plist-get result :sessions) 0) :state "unknown"))
            (funcall take result))))""")
    emacs.keys("C-c l L")
    emacs.wait_for_row("unknown +Pears")
    emacs.wait_for_status("1 draft unknown")
    emacs.do("(setq silent nil)")
    emacs.wait_for_status("1 draft to review")


def test_a_sub_agents_steps_list_sessions_only_while_the_list_is_shown(emacs, provider):
    gates = [threading.Event() for _ in range(3)]
    provider.add(Call("delegate", {"prompt": "Look"}),
                 *(Reply([gate], [Call("read_file", {"path": f"{number}.txt"})])
                   for number, gate in enumerate(gates)), STALL)
    emacs.keys("C-c l L q")
    emacs.prompt("Apples")
    emacs.wait_for_status("1 sub-agent working")
    emacs.do("""(setq listings 0)
      (advice-add 'lockstep--list-soon :before (lambda (&rest _) (cl-incf listings)))""")
    for number in range(2):
        gates[number].set()
        emacs.wait_for_chat(f"Read {number}.txt")
    assert emacs("listings") == 0
    emacs.keys("C-c l L")
    gates[2].set()
    emacs.wait_for_row("working +↳ Look .* sub-agent, Read 2.txt")
    emacs.keys("M-x lockstep-stop RET")
    assert "sub-agent" not in emacs("(lockstep--status-line (car lockstep--servers))")


def test_a_sub_agent_shows_its_progress_and_its_session(emacs, provider, workspace):
    (workspace / "a.txt").write_text(LINES)
    go_on = threading.Event()
    provider.add(Call("delegate", {"prompt": "Count"}), Call("read_file", {"path": "a.txt"}),
                 Reply(["Thirty of them.", go_on]), "All done.")
    emacs.prompt("Apples")
    emacs.wait_for_chat("Read a.txt")
    emacs.wait_for_status("working · 1 sub-agent working")
    emacs.keys("C-c l L")
    emacs.wait_for_row("Apples.*\n +working +↳ Count .* sub-agent, Read a.txt")
    go_on.set()
    emacs.wait_for_message('sub-agent "Count" has finished')
    emacs.finish("All done.")
    emacs.select("lockstep-chat-mode")
    emacs.search("Open")
    emacs.keys("RET")
    emacs.finish("Thirty of them.")
    assert "Apples" not in emacs.chat()
    emacs.keys("^")
    emacs.finish("All done.")


def test_a_review_that_is_out_of_sight_does_not_pass_to_the_next_session(emacs, provider):
    provider.add(Call("run_command", {"command": "echo new > a.txt"}), "Written.")
    emacs.prompt("Apples")
    emacs.finish("Written.")
    emacs.do("(lockstep-review 'all) (quit-window)")
    review = "(buffer-live-p (lockstep--find-buffer (car lockstep--servers) 'lockstep-review-mode))"
    assert emacs(review)
    emacs.keys("C-c l N")
    assert not emacs(review)
