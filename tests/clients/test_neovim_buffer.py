"""Working in the buffer in Neovim: marks, and rewriting a range in place."""

import threading

import pytest
from harness.provider import STALL, Call, Reply
from neovim_plugin import NUMBERS, patch, start_fixture  # noqa: F401


def test_changes_are_marked_kept_and_undone_where_they_are(start, provider, workspace):
    (workspace / "a.txt").write_text(NUMBERS)
    command = "sed -i 's/line 2$/first/; s/line 4$/near/; /line 20/d' a.txt; echo made > b.txt"
    provider.add(Call("run_command", {"command": command}), "Done.")
    nvim = start("a.txt")
    nvim.keys(":Lockstep chat go<CR>")
    nvim.wait_for_answer("Done.")
    nvim.wait_for_marks("+first, +near, -line 20@20, -line 2@2, -line 4@4")
    nvim.keys("ggOtyped<Esc>3GA!<Esc>5Gccline 4<Esc>")
    nvim.wait_for_marks("+first!, -line 20@21, -line 2@3")
    nvim.keys(":Lockstep next<CR>")
    nvim.wait_for_line(21)
    nvim.keys(":Lockstep undo hunk<CR>")
    nvim.wait_for_marks("+first!, -line 2@3")
    nvim.keys(":Lockstep previous<CR>")
    nvim.wait_for_line(3)
    nvim.keys(":Lockstep keep<CR>")
    nvim.wait_for_marks("")
    nvim.keys(":Lockstep next<CR>")
    nvim.wait_for_marks("+made")
    nvim.keys(":Lockstep undo all<CR>")
    assert "1 file\n  b.txt" in nvim.wait_for_dialog("undo")
    nvim.keys("y")
    nvim.wait(lambda: not (workspace / "b.txt").exists())
    assert nvim.text("a.txt") == "typed\n" + NUMBERS.replace("line 2\n", "first!\n")[:-1]


def test_marks_come_back_after_a_restart_with_no_command(start, provider, workspace):
    (workspace / "a.txt").write_text(NUMBERS)
    changes = [("line 2\n", "second\n"), ("line 15\n", "middle\n"), ("line 28\n", "late\n")]
    provider.add(Call("read_file", {"path": "a.txt"}), patch("a.txt", *changes), "Done.")
    nvim = start("a.txt")
    nvim.command("Lockstep chat go")
    nvim.wait_for_answer("Done.")
    nvim.command("10,20Lockstep keep")
    marks = "+late, +second, -line 28@28, -line 2@2"
    nvim.wait_for_marks(marks)
    nvim.quit()

    nvim = start("a.txt")
    nvim.wait_for_marks(marks)
    nvim.command("Lockstep undo file")
    nvim.wait_for_notification("Undid changes to 1 file")
    nvim.wait_for_marks("")
    assert (workspace / "a.txt").read_text() == NUMBERS.replace("line 15", "middle")
    nvim.command("Lockstep redo")
    nvim.wait_for_marks(marks)
    nvim.command("Lockstep keep all")
    nvim.wait_for_marks("")
    nvim.quit()

    nvim = start("a.txt")
    assert nvim.eval("package.loaded['lockstep.project'] == nil")


def test_a_rewrite_streams_beside_a_turn_while_the_user_types(start, provider, workspace):
    (workspace / "a.txt").write_text(NUMBERS)
    go_on = threading.Event()
    provider.add(Reply(["Busy", STALL]), Reply(["ten\n", go_on, "eleven\n"]))
    nvim = start("a.txt")
    nvim.command("Lockstep chat a long job")
    nvim.wait_for_text("/chat", "Busy")
    nvim.command("Lockstep toggle")
    nvim.command("xmap Q <Plug>(lockstep-rewrite)")
    nvim.keys("10GVjQin words<CR>")
    nvim.wait(lambda: "~ten@11" in nvim.marks())
    assert "working · rewriting" in nvim.status() and not provider.requests[1].tools
    nvim.keys("ggOtyped é")
    nvim.wait(lambda: "~ten@12" in nvim.marks())
    go_on.set()
    nvim.wait_for_notification("Rewritten")
    nvim.keys(" on<Esc>")
    nvim.wait_for_marks("+teneleven, -line 10@11, -line 11@11")
    typed = "typed é on\n" + NUMBERS[:-1]
    assert nvim.text("a.txt") == typed.replace("line 10\nline 11", "ten\neleven")
    assert nvim.eval("vim.fn.winnr('$')") == 1 and len(provider.requests) == 2

    nvim.keys("11G:Lockstep undo hunk<CR>")
    nvim.wait_for_marks("")
    assert nvim.text("a.txt") == typed and "working" in nvim.status()
    nvim.choose("none of them")
    nvim.command("Lockstep sessions")
    [listed] = nvim.wait(lambda: nvim.eval("vim.g.offered"))
    assert "a long job" in listed


def test_a_rewrite_takes_a_motion_and_gives_way_to_typing_or_a_cancel(start, provider, workspace):
    (workspace / "a.txt").write_text("é = f(old 🙂) + 1\nsecond\n")
    go_on = threading.Event()
    provider.add("new", Reply(["2nd", go_on]), Reply(["never", STALL]))
    nvim = start("a.txt")
    nvim.command("nmap Q <Plug>(lockstep-rewrite)")
    nvim.keys("fdQi(shorter<CR>")
    nvim.wait_for_notification("Rewritten")
    assert nvim.text("a.txt") == "é = f(new) + 1\nsecond"

    nvim.keys("j:Lockstep rewrite in digits<CR>")
    nvim.wait(lambda: "~2nd@2" in nvim.marks())
    nvim.keys("0amine")
    nvim.wait_for_text("a.txt", "mine")
    go_on.set()
    nvim.wait_for_notification("Not rewritten")
    nvim.wait(lambda: "~Not rewritten." in nvim.marks())
    nvim.keys("<Esc>")
    nvim.wait(lambda: "~" not in nvim.marks())

    nvim.keys(":Lockstep rewrite again<CR>")
    nvim.wait(lambda: "~never@2" in nvim.marks())
    nvim.command("Lockstep cancel")
    nvim.wait_for_notification("Not rewritten. Cancelled.")
    assert nvim.text("a.txt") == "é = f(new) + 1\nsmineecond" and "~" not in nvim.marks()


def test_a_rewrite_of_a_protected_file_waits_for_approval(start, provider, workspace):
    (workspace / ".exrc").write_bytes(b"one\r\ntwo")
    provider.add("```\n2\n3\n```")
    nvim = start(".exrc")
    nvim.lua("""-- A busy Neovim handles the approval before the answer that names its session.
        local Server, task = require('lockstep.server'), require('lockstep.task')
        local request, project = Server.request, require('lockstep.project').current()
        function Server:request(method, params)
          local result = request(self, method, params)
          while method == 'session/rewrite'
            and project:follow(result.sessionId):state() ~= 'waiting' do
            task.await(function(done) vim.defer_fn(done, 10) end)
          end
          return result
        end""")
    nvim.command("2Lockstep rewrite in digits")
    nvim.wait_for_notification("Answer with :Lockstep approve")
    nvim.command("Lockstep approve")
    assert "+3" in nvim.wait_for_approval()
    nvim.keys("y")
    nvim.wait_for_notification("Rewritten")
    assert (workspace / ".exrc").read_bytes() == b"one\r\n2\r\n3"


@pytest.mark.parametrize("command", ["undo", "undo file"])
def test_lines_that_were_indented_since_are_offered_as_a_merge(start, provider, workspace, command):
    (workspace / "a.c").write_text("int a;\nint b;\nint c;\n")
    provider.add(Call("read_file", {"path": "a.c"}), patch("a.c", ("int b;", "int b=1+2;")),
                 "Done.")
    nvim = start("a.c")
    nvim.command("Lockstep chat go")
    nvim.wait_for_answer("Done.")
    nvim.command("2s/.*/  int b = 1 + 2;/ | write")
    nvim.command(f"Lockstep {command}")
    assert "a.c" in nvim.wait_for_dialog("merge")
    nvim.keys("y")
    nvim.wait_for_notification("Undid changes to 1 file")
    assert nvim.text("a.c") == "int a;\nint b;\nint c;"
