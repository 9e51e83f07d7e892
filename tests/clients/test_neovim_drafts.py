"""Drafts and sub-agents in Neovim."""

import sys
import threading

import pytest
from harness.provider import STALL, Call, Reply
from neovim_plugin import NUMBERS, PROJECT, patch, start_fixture  # noqa: F401

needs_drafts = pytest.mark.skipif(sys.platform != "linux", reason="drafts need Linux")


def offered(nvim, command):
    nvim.lua("vim.g.offered = nil")
    nvim.choose("none of them")
    nvim.command(f"Lockstep {command}")
    return nvim.wait(lambda: nvim.eval("vim.g.offered"))


@needs_drafts
def test_a_draft_works_beside_the_typing_and_merges_into_the_unsaved_buffer(
        start, provider, workspace):
    (workspace / "a.txt").write_text(NUMBERS)
    go_on = threading.Event()
    provider.add(
        "Hello.", Call("read_file", {"path": "a.txt"}),
        patch("a.txt", ("line 2\n", "two\n"), ("line 28\n", "draft's 28\n")),
        Reply(["Drafted", go_on]),
        Call("run_command", {"command": "sed -i '/^<<<<<<</,/^>>>>>>>/c both' a.txt"}), "Resolved.")
    nvim = start("a.txt", settings={"targets": {"big": {"via": "false"}}})
    nvim.command("Lockstep chat first job")
    nvim.wait_for_answer("Hello.")
    nvim.choose("here")
    nvim.keys("15GA before<Esc>:Lockstep draft rename things<CR>")
    provider.wait_for_requests(4)
    assert "line 15 before" in provider.requests[2].last_text
    assert nvim.eval("vim.g.offered") == ["here", "on big (via)"]
    nvim.wait_for_status("ready · 1 draft working")
    nvim.wait(lambda: offered(nvim, "drafts") == ["• working   rename things  (draft, Edit a.txt)"])
    nvim.keys("A and after<Esc>")
    go_on.set()
    nvim.wait_for_notification('Draft "rename things" has finished')
    nvim.wait_for_status("1 draft to review")
    typed = NUMBERS.replace("line 15", "line 15 before and after")
    nvim.wait(lambda: nvim.text("a.txt") + "\n" == typed)
    assert nvim.marks() == "" and "Drafted" not in nvim.text("/chat")

    nvim.keys(":Lockstep review draft<CR>")
    nvim.wait_for_text("/files", "a.txt  2 hunks")
    assert "line 15 before\n" in nvim.text("/after")
    nvim.keys("m")
    nvim.wait_for_text("/files", "a.txt  1 hunk")
    assert nvim.text("a.txt") + "\n" == typed.replace("line 2\n", "two\n")
    nvim.keys("u")
    nvim.wait_for_text("/files", "a.txt  2 hunks")
    assert nvim.text("a.txt") + "\n" == typed

    nvim.choose("Catch up")
    nvim.keys("q28GA mine<Esc>:Lockstep merge<CR>")
    nvim.wait(lambda: nvim.notifications().count('Draft "rename things" has finished') == 2)
    assert nvim.text("a.txt") + "\n" == typed.replace("line 28", "line 28 mine")
    nvim.keys(":Lockstep merge<CR>")
    merged = typed.replace("line 2\n", "two\n").replace("line 28", "both")
    nvim.wait(lambda: nvim.text("a.txt") + "\n" == merged and "draft" not in nvim.status())
    assert nvim.eval("vim.bo.modified") and (workspace / "a.txt").read_text() == NUMBERS
    nvim.keys(":Lockstep discard 3fa9<CR>")
    nvim.wait_for_notification("takes no argument")

    done = threading.Event()
    provider.add(Reply(["More", done]))
    nvim.lua("""require('lockstep.task').run(function()
      local project = require('lockstep.project').current()
      local draft = require('lockstep.ui.drafts').choose(project, true)
      project:request('session/prompt', { sessionId = draft.id, text = 'more' })
    end)""")
    nvim.wait_for_status("1 draft working")
    assert offered(nvim, "discard") == ["Keep it", "Discard it"]
    done.set()
    nvim.wait(lambda: nvim.notifications().count('Draft "rename things" has finished') == 3)
    nvim.keys(":Lockstep discard<CR>")
    nvim.wait_for_notification('Discarded "rename things"')
    assert [line.split("  ", 1)[1] for line in offered(nvim, "sessions")] == [
        "first job  (current)"]


@needs_drafts
def test_a_draft_keeps_plan_mode_until_its_own_mode_is_changed(start, provider):
    create = Call("apply_patch", {"files": [{"path": "a.txt", "content": "a\n"}]})
    provider.add(create, "Planned.", create, "Free.")
    nvim = start()
    nvim.command("Lockstep mode plan")
    nvim.wait_for_notification("is now plan")
    nvim.command("Lockstep draft think")
    nvim.wait_for_notification("It is in plan mode, so it changes nothing.")
    nvim.choose("think")
    nvim.command("Lockstep sessions")
    nvim.wait_for_answer("Planned.")
    nvim.command("Lockstep mode auto")
    nvim.wait_for_notification("is now auto")
    nvim.command("Lockstep chat act")
    nvim.wait_for_answer("Free.")
    assert [result["ok"] for result in provider.requests[-1].results] == [False, True]


@needs_drafts
def test_a_draft_that_does_not_answer_is_asked_about_until_it_does(start, provider):
    provider.add("Done.")
    nvim = start()
    nvim.command("Lockstep draft think")
    nvim.wait_for_notification('Draft "think" has finished')
    nvim.lua("""local Server = require('lockstep.server')
      local request = Server.request
      vim.g.silent = true
      function Server:request(method, params)
        local result = request(self, method, params)
        if method == 'session/list' and vim.g.silent then result.sessions[1].state = 'unknown' end
        return result
      end""")
    assert offered(nvim, "drafts") == ["  unknown   think  (draft)"]
    nvim.wait_for_status("1 draft unknown")
    nvim.lua("vim.g.silent = false")
    nvim.wait_for_status("1 draft to review")


def test_a_sub_agents_steps_list_no_sessions(start, provider, workspace):
    gates = [threading.Event() for _ in range(3)]
    provider.add(Call("delegate", {"prompt": "look"}),
                 *(Reply([gate], [Call("read_file", {"path": f"{number}.txt"})])
                   for number, gate in enumerate(gates)), STALL)
    nvim = start()
    nvim.command("Lockstep chat first job")
    nvim.wait_for_status("1 sub-agent working")
    nvim.lua(f"""local background = {PROJECT}.background
      vim.g.listings = 0
      background.refresh = function() vim.g.listings = vim.g.listings + 1 end""")
    for number, gate in enumerate(gates):
        gate.set()
        nvim.wait_for_text("/chat", f"Read {number}.txt")
    assert nvim.eval("vim.g.listings") == 0 and "1 sub-agent working" in nvim.status()
    nvim.command("Lockstep stop")
    nvim.wait(lambda: nvim.status() == "Lockstep: stopped")


def test_a_sub_agent_shows_its_progress_and_its_session(start, provider, workspace):
    (workspace / "a.txt").write_text(NUMBERS)
    go_on = threading.Event()
    provider.add(Call("delegate", {"prompt": "count lines"}), Call("read_file", {"path": "a.txt"}),
                 Reply(["Thirty of them.", go_on]), "All done.")
    nvim = start()
    nvim.command("Lockstep chat first job")
    nvim.wait_for_text("/chat", "│ Read a.txt")
    nvim.wait_for_status("working · 1 sub-agent working")
    parent, child = offered(nvim, "sessions")
    assert "first job" in parent and child.startswith("• working   ↳ count lines  (sub-agent, ")
    go_on.set()
    nvim.wait_for_notification('Sub-agent "count lines" has finished')
    nvim.wait_for_answer("All done.")
    nvim.keys("<C-w>lgg/Delegate<CR>o")
    nvim.wait(lambda: "▌ count lines" in nvim.text("/chat"))
    nvim.wait_for_bar("winbar", "chat", "sub-agent")
    nvim.keys("-")
    nvim.wait_for_answer("All done.")
