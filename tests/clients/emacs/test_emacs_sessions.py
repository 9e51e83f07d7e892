"""Several sessions and windows, rewinding and forking, and what outlasts Emacs."""

import threading
from pathlib import Path

import pytest
from emacs_driver import LispError
from harness.provider import STALL, Call, Reply

LINES = "".join(f"line {number}\n" for number in range(1, 31))


def test_sessions_work_side_by_side_and_say_when_they_ask_or_end(emacs, provider, workspace):
    go_on = threading.Event()
    provider.add(Reply(["Halfway", go_on], [Call("run_command", {"command": "touch made"})]),
                 Reply(["Busy", STALL]), "Touched.", "Queued answer.")
    emacs.do('(lockstep-choose-mode "ask")')
    emacs.keys("C-c l l", ["Apples"], "C-c C-c")
    emacs.wait_for_chat("Halfway")
    emacs.keys(["Afterwards"], "C-c C-n C-c l N", ["Pears"], "C-c C-c")
    emacs.wait_for_chat("Busy")
    emacs.wait_for_status("working · 1 other working")
    go_on.set()
    emacs.wait_for_message('"Apples" is waiting for you')
    emacs.keys("C-c l L")
    emacs.wait_for_row("waiting +Apples")
    emacs.wait_for_row("▸ working +Pears")
    emacs.keys("C-c l a y RET")
    emacs.finish("Queued answer.")
    assert (workspace / "made").exists() and provider.requests[-1].prompt == "Afterwards"
    emacs.search("Pears")
    emacs.keys("RET")
    emacs.wait_for_chat("Busy")
    emacs.search("Apples")
    emacs.keys("RET")
    emacs.search("Pears")
    emacs.keys("k")
    emacs.wait_for_message('"Pears" was cancelled')
    emacs.wait_for_row("^ +Pears")
    emacs.wait_for_row("▸ +Apples")
    emacs.search("Apples")
    emacs.keys("x")
    assert "Apples" not in emacs.chat() and "▸" not in emacs.text()


def test_unsent_prompts_and_the_history_outlast_emacs(
        emacs, start_emacs, provider, workspace, home):
    (workspace / "a.txt").write_text("before\nchosen\n")
    provider.add(Reply(["Busy", STALL]), "Done.")
    emacs.prompt("Apples")
    emacs.wait_for_chat("Busy")
    emacs.visit(workspace / "a.txt")
    emacs.keys("C-n C-SPC C-e C-c l l", ["Queued 😀"], "C-c C-n", ["Unsent"], "C-c l N", ["Fresh"])
    emacs.quit()
    assert {path.stat().st_mode & 0o077 for path in home.rglob("v1/*.eld")} == {0}
    emacs = start_emacs()
    emacs.keys("C-c l l")
    assert emacs.text() == "Fresh"
    emacs.keys("M-p M-p")
    assert emacs.text() == "Apples"
    emacs.keys("M-n M-n")
    assert emacs.text() == "Fresh"
    emacs.keys("C-c l s", ["Apples"], "TAB RET")
    assert emacs.text() == "Queued 😀\nUnsent"
    emacs.wait("(lockstep-driver-idle-p)")
    emacs.keys("C-c C-c")
    emacs.finish("Done.")
    assert "@a.txt:2-2" in emacs.chat()
    assert len(list(home.rglob("draft-*.eld"))) == 1


def test_two_emacsen_add_to_one_history(emacs, start_emacs, provider):
    other = start_emacs()
    for editor, prompt in [(emacs, "Apples"), (other, "Pears"), (emacs, "Plums"), (other, "Figs")]:
        provider.add(f"No {prompt}.")
        editor.prompt(prompt)
        editor.finish(f"No {prompt}.")
    assert other("(vconcat (lockstep--saved-history))") == ["Figs", "Plums", "Pears", "Apples"]


def test_recalling_a_prompt_keeps_what_was_being_written(emacs, start_emacs, provider):
    provider.add("One.", "Two.")
    emacs.keys("C-c l l", ["Apples"], "C-c C-c")
    emacs.finish("One.")
    emacs.keys(["Unsent"], "M-p C-c C-c")
    emacs.finish("Two.")
    assert emacs.text() == "Unsent" and provider.requests[1].prompt == "Apples"
    emacs.keys("M-p")
    emacs.quit()
    emacs = start_emacs()
    emacs.keys("C-c l s", ["Apples"], "TAB RET C-c l l")
    assert emacs.text() == "Unsent"


def test_a_queued_prompt_that_comes_back_while_another_is_sent_stays(emacs, provider):
    provider.add(Reply(["Busy", STALL]), "Done.")
    emacs.keys("C-c l l", ["Apples"], "C-c C-c")
    emacs.wait_for_chat("Busy")
    emacs.keys(["Queued"], "C-c C-n", ["Pears"])
    emacs.do("""(advice-add 'lockstep--ensure-session :before (lambda (server)
                  (lockstep--call server :session/cancel
                                  (list :sessionId (lockstep--session-id-of server)))
                  (lockstep-driver-wait #'lockstep-driver-idle-p)))""")
    emacs.keys("C-c C-c")
    emacs.finish("Done.")
    assert emacs.text() == "Queued\n" and provider.requests[1].prompt.endswith("Pears")


def test_a_rewind_is_previewed_keeps_typing_and_is_taken_back(emacs, provider, workspace):
    (workspace / "a.txt").write_text(LINES)
    for number in (10, 20, 30):
        command = f"sed -i 's/line {number}/new {number}/' a.txt"
        provider.add(Call("run_command", {"command": command}), f"Did {number}.")
    provider.add("Did otherwise.")
    emacs.visit(workspace / "a.txt")
    for number in (10, 20, 30):
        emacs.prompt(f"Change {number}")
        emacs.finish(f"Did {number}.")
    emacs.keys("M-<", ["typed "])
    changed = emacs.text()
    emacs.do("""(add-hook 'minibuffer-setup-hook
                  (lambda () (setq preview (lockstep-driver-text 'lockstep-preview-mode))))""")
    emacs.keys("C-c l R 2 TAB RET n RET")
    assert "-new 20" in emacs("preview") and "-new 30" in emacs("preview")
    assert emacs.text() == changed
    emacs.select("lockstep-chat-mode")
    emacs.search("Did 20.")
    emacs.keys("R RET y RET")
    assert emacs.text() == "Change 20" and "@a.txt" in emacs("(lockstep--input-line)")
    assert "Did 10." in emacs.chat() and "Change 20" not in emacs.chat()
    emacs.visit(workspace / "a.txt")
    assert emacs.text() == "typed " + LINES.replace("line 10", "new 10")
    emacs.keys("C-c l U")
    assert emacs.text() == changed and "Did 30." in emacs.chat()
    emacs.keys("C-c l R 2 TAB RET y RET", [" otherwise"], "C-c C-c")
    emacs.finish("Did otherwise.")
    assert provider.requests[-1].prompt.startswith("Change 20 otherwise")
    assert "Did 20." not in provider.requests[-1].text


def test_a_session_is_forked_renamed_and_compacted(emacs, provider):
    provider.add("First answer.", "Fork's answer.", "A summary.")
    emacs.prompt("Apples")
    emacs.finish("First answer.")
    emacs.keys("C-c l F M-x lockstep-rename-session RET", ["Copy"], "RET")
    emacs.prompt("Pears")
    emacs.finish("Fork's answer.")
    assert "First answer." in provider.requests[1].text
    emacs.keys("M-x lockstep-compact RET")
    emacs.finish("Summary of the conversation so far")
    emacs.keys("C-c l L")
    emacs.wait_for_row("▸ +Copy")
    emacs.search("Apples")
    emacs.keys("RET")
    assert "First answer." in emacs.chat() and "Pears" not in emacs.chat()


def test_a_session_of_another_window_is_joined(emacs, serve, provider, workspace):
    provider.add(*[Call("run_command", {"command": f"touch {name}"}) for name in ("one", "two")],
                 "Done.", Reply(["Welcome", STALL]), "Taken over.")
    holder = serve({"mode": "ask"})
    turn = holder.start_turn("Apples")
    holder.open_approval()
    emacs.keys("C-c l L")
    emacs.wait_for_row("waiting +Apples .*in another window")
    emacs.keys("RET C-c l a y RET")
    emacs.wait_for_chat("$ touch two")
    emacs.wait_for_status("needs approval")
    emacs.do("(setq pending (lockstep--pending-approval))")
    asked = holder.wait_for("approval.requested", lambda event: "two" in event["data"]["command"])
    holder.respond(asked["data"], "deny")
    emacs.finish("Done.")
    holder.finish(turn)
    assert "Denied" in emacs.chat() and "Allow once" not in emacs.chat()
    emacs.do('(lockstep--respond pending "allow")')
    assert [path.name for path in workspace.iterdir()] == ["one"]
    emacs.prompt("From Emacs")
    emacs.wait_for_chat("Welcome")
    holder.wait_for("user.message", lambda event: event["data"]["text"] == "From Emacs")
    holder.kill()
    emacs.wait("(lockstep-driver-idle-p)")
    emacs.prompt("Go on")
    emacs.finish("Taken over.")
    assert emacs.chat().count("Welcome") == emacs.chat().count("From Emacs") == 1


def test_the_server_is_stopped_and_its_log_and_settings_are_shown(emacs, env, configure):
    with pytest.raises(LispError, match="has not been started"):
        emacs.keys("M-x lockstep-show-log RET")
    emacs.do("(setq lockstep-trace t)")
    emacs.keys("C-c l l M-x lockstep-show-log RET")
    assert "initialize" in emacs("(mapconcat (lambda (window) (with-current-buffer"
                                 ' (window-buffer window) (buffer-string))) (window-list) "")')
    emacs.keys("M-x lockstep-stop RET")
    emacs.wait_for_status("stopped")
    configure({}).unlink()
    emacs.keys("M-x lockstep-edit-settings RET C-x C-s")
    assert '"model"' in (Path(env["XDG_CONFIG_HOME"]) / "lockstep/config.json").read_text()
