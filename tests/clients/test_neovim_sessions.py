"""Several sessions in one Neovim, rewinding and forking, and one session in two windows."""

import os
import signal
import threading

from harness.provider import STALL, Call, Reply
from neovim_plugin import NUMBERS, PROJECT, patch, start_fixture  # noqa: F401


def session_id(nvim):
    return nvim.eval(f"({PROJECT}.session or {{}}).id")


def switch(nvim, command, choice=None):
    """Returns what the picker offered."""
    before = session_id(nvim)
    if choice:
        nvim.choose(choice)
    nvim.command(f"Lockstep {command}")
    nvim.wait(lambda: session_id(nvim) != before)
    return nvim.eval("vim.g.offered")


def test_sessions_work_side_by_side_and_say_when_they_ask_or_end(start, provider, workspace):
    go_on = threading.Event()
    provider.add(Reply(["Working", go_on], calls=[Call("run_command", {"command": "touch made"})]),
                 "Other answer.", "First done.", "Queued done.")
    nvim = start(settings={"mode": "ask"})
    nvim.keys(":Lockstep<CR>first job<C-s>")
    nvim.wait_for_text("/chat", "Working")
    nvim.keys("afterwards<C-q><Esc>:Lockstep new<CR>:Lockstep chat second job<CR>")
    nvim.wait_for_answer("Other answer.")
    assert "1 other working" in nvim.status() and "first job" not in nvim.text("/chat")
    go_on.set()
    nvim.wait_for_notification('"first job": Run touch made? Answer with :Lockstep approve')
    nvim.wait_for_status("ready · 1 other waiting")
    nvim.choose("none of them")
    nvim.command("Lockstep sessions")
    waiting, current = nvim.wait(lambda: nvim.eval("vim.g.offered"))
    assert waiting.startswith("? waiting   first job") and current.endswith("second job  (current)")

    nvim.keys("<Esc>:Lockstep approve<CR>")
    nvim.wait_for_approval()
    nvim.keys("y")
    nvim.wait(lambda: nvim.notifications().count('"first job" has finished') == 2)
    assert (workspace / "made").exists() and provider.requests[3].prompt == "afterwards"
    switch(nvim, "sessions", "first job")
    nvim.wait_for_answer("Queued done.")


def test_each_session_keeps_its_unsent_prompt_across_a_restart(start, provider, workspace):
    (workspace / "a.txt").write_text(NUMBERS)
    provider.add("One.", "Two.", "Three.")
    nvim = start("a.txt")
    nvim.command("Lockstep chat first job")
    nvim.wait_for_answer("One.")
    nvim.keys(":3,4Lockstep ask<CR>for the first<Esc>")
    nvim.wait_for_text("/prompt", "for the first")
    switch(nvim, "new")
    nvim.keys("second job<C-s>")
    nvim.wait_for_answer("Two.")
    nvim.keys("for the second")
    nvim.wait_for_text("/prompt", "for the second")
    nvim.quit()

    nvim = start()
    nvim.keys(":Lockstep<CR><Esc><C-p>")
    nvim.wait(lambda: nvim.text("/prompt") == "second job")
    offered = switch(nvim, "sessions", "second job")
    assert ["unsent prompt" in line for line in offered] == [True, True]
    nvim.wait(lambda: nvim.text("/prompt") == "for the second")
    switch(nvim, "sessions", "first job")
    nvim.wait(lambda: nvim.text("/prompt") == "for the first")
    nvim.keys("<CR>")
    nvim.wait_for_answer("Three.")
    assert "line 3\nline 4" in provider.requests[2].prompt
    assert "line 5" not in provider.requests[2].prompt


def test_a_rewind_is_previewed_keeps_typing_and_can_be_taken_back(start, provider, workspace):
    (workspace / "a.txt").write_text(NUMBERS)
    read = Call("read_file", {"path": "a.txt"})
    provider.add(read, patch("a.txt", ("line 2\n", "second\n")), "One.",
                 read, patch("a.txt", ("line 28\n", "late\n")), "Two.", "Three.")
    nvim = start("a.txt")
    nvim.command("Lockstep chat early prompt")
    nvim.wait_for_answer("One.")
    nvim.command("Lockstep ask later prompt")
    nvim.wait_for_answer("Two.")
    nvim.keys("15GA mine<Esc>")
    nvim.wait_for_text("a.txt", "mine")
    both, original = nvim.text("a.txt"), session_id(nvim)

    nvim.choose("early prompt  (1 file)")
    nvim.command("Lockstep rewind")
    preview = nvim.wait_for_dialog("rewind")
    assert "▌ early prompt" in preview and "-second" in preview and "-late" in preview
    assert nvim.text("a.txt") == both
    nvim.keys("y")
    nvim.wait_for_text("/prompt", "early prompt")
    assert nvim.text("a.txt") == NUMBERS.replace("line 15", "line 15 mine")[:-1]
    nvim.wait(lambda: "One." not in nvim.text("/chat"))
    nvim.keys("<Esc>:Lockstep redo<CR>")
    nvim.wait_for_answer("Two.")
    nvim.wait(lambda: nvim.text("a.txt") == both)
    assert session_id(nvim) == original

    nvim.keys("<C-w>kgg/Two<CR>R")
    assert "-second" not in nvim.wait_for_dialog("rewind")
    nvim.keys("y")
    nvim.wait(lambda: nvim.text("/prompt") == "later prompt" and nvim.eval("vim.fn.mode()") == "i")
    nvim.wait_for_bar("winbar", "prompt", "@a.txt")
    nvim.keys(", edited<C-s>")
    nvim.wait_for_answer("Three.")
    said = [message.text for message in provider.requests[-1].messages]
    assert "One." in said and "Two." not in said and "later prompt, edited" in said[-1]


def test_closing_a_session_in_a_turn_asks_first(start, provider):
    go_on = threading.Event()
    provider.add(Reply(["Busy", go_on, " still", STALL]))
    nvim = start()
    nvim.command("Lockstep chat begin")
    nvim.wait_for_text("/chat", "Busy")
    nvim.choose("Keep it open")
    nvim.command("Lockstep close")
    assert nvim.wait(lambda: nvim.eval("vim.g.offered")) == ["Keep it open", "Close it"]
    go_on.set()
    nvim.wait_for_text("/chat", "Busy still")
    switch(nvim, "close", "Close it")


def test_a_session_is_forked_compacted_and_closed(start, provider):
    provider.add("One.", "In the fork.", "A summary.")
    nvim = start()
    nvim.command("Lockstep chat begin")
    nvim.wait_for_answer("One.")
    original = session_id(nvim)
    switch(nvim, "fork")
    nvim.command("Lockstep chat go on")
    nvim.wait_for_answer("In the fork.")
    assert "One." in nvim.text("/chat")
    nvim.command("Lockstep compact")
    nvim.wait_for_answer("summarised")
    switch(nvim, "close")
    nvim.wait(lambda: "One." not in nvim.text("/chat"))
    nvim.lua(f"{PROJECT}:open_session(...)", original, task=True)
    nvim.wait_for_answer("One.")
    assert "In the fork." not in nvim.text("/chat")


def test_a_second_neovim_joins_a_session_and_outlives_its_holder(start, provider, workspace):
    go_on = threading.Event()
    provider.add(Call("run_command", {"command": "touch made"}), Reply(["Live", go_on, " end."]),
                 "Taken over.")
    holder = start(settings={"mode": "ask"})
    holder.command("Lockstep chat shared job")
    holder.wait_for_status("needs approval")
    holder.command("Lockstep approve")
    holder.wait_for_approval()

    guest = start()
    [listed] = switch(guest, "sessions", "shared job")
    assert listed == "? waiting   shared job  (in another window)"
    guest.command("Lockstep approve")
    guest.wait_for_approval()
    guest.keys("y")
    holder.wait(lambda: not holder.text("/approval"))
    guest.wait_for_text("/chat", "Live")
    go_on.set()
    for nvim in (holder, guest):
        nvim.wait_for_answer("Live end.")
    assert (workspace / "made").exists()

    [server] = holder.eval("vim.api.nvim_get_proc_children(vim.uv.os_getpid())")
    os.kill(server, signal.SIGKILL)
    holder.wait_for_notification("Restarting")
    holder.wait_for_status("ready")
    # A request that is on its way to a holder which has died fails.
    guest.wait(lambda: guest.lua(f"return ({PROJECT}:connect():try('session/prompts', ...))",
                                 {"sessionId": session_id(guest)}, task=True))
    guest.command("Lockstep chat go on")
    for nvim in (holder, guest):
        nvim.wait_for_answer("Taken over.")
