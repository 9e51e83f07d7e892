"""What goes with a prompt in Neovim, and how an answer reads."""

import io
import sys
from pathlib import Path

import pytest
from neovim_plugin import NUMBERS, start_fixture  # noqa: F401
from PIL import Image

MENU = "vim.tbl_map(function(item) return item.word end, vim.fn.complete_info({ 'items' }).items)"


def png(width):
    written = io.BytesIO()
    Image.new("RGB", (width, 4), "red").save(written, "PNG")
    return written.getvalue()


def test_a_mention_is_completed_as_it_is_typed(start, provider, workspace):
    (workspace / "src").mkdir()
    (workspace / "src/parser.c").write_text("int parse;\n")
    (workspace / "my notes.txt").write_text("remember this\n")
    provider.add("Seen.", "Seen too.")
    nvim = start()

    def wait_for_first(word):
        nvim.wait(lambda: (nvim.eval(MENU) or [None])[0] == word)

    nvim.keys(":Lockstep<CR>é see @prsr")
    wait_for_first("@src/parser.c")
    assert nvim.text("/prompt") == "é see @prsr"
    nvim.keys("<C-n> and @mynot")
    wait_for_first('@"my notes.txt"')
    nvim.keys("<C-n><C-s>")
    nvim.wait_for_answer("Seen.")
    sent = provider.requests[0].prompt
    assert 'é see @src/parser.c and @"my notes.txt"' in sent
    assert "int parse;" in sent and "remember this" in sent
    nvim.keys("x")
    nvim.wait(lambda: nvim.text("/prompt") == "x")
    completed = nvim.wait(
        lambda: nvim.eval("vim.fn.getcompletion('Lockstep chat read @prsr', 'cmdline')"))
    assert completed[0] == "@src/parser.c"


def test_a_template_is_completed(start, workspace):
    (workspace / ".lockstep/prompts").mkdir(parents=True)
    (workspace / ".lockstep/prompts/tidy.md").write_text("Tidy up.\n")
    nvim = start()
    nvim.keys(":Lockstep<CR>")
    nvim.wait(lambda: nvim.eval("vim.fn.getcompletion('Lockstep chat /ti', 'cmdline')"))
    nvim.keys("/ti<C-x><C-o><C-n>")
    nvim.wait_for_text("/prompt", "/tidy")


def test_recalling_a_prompt_keeps_what_was_being_written(start, provider):
    provider.add("One.", "Two.")
    nvim = start()
    nvim.keys(":Lockstep<CR>sent<C-s>")
    nvim.wait_for_answer("One.")
    for keys, shown in [("unsent<Esc><C-p>", "sent"), ("<C-n>", "unsent"), ("<C-p><CR>", "unsent")]:
        nvim.keys(keys)
        nvim.wait(lambda shown=shown: nvim.text("/prompt") == shown)
    nvim.wait_for_answer("Two.")
    nvim.keys("<C-p>")
    nvim.wait(lambda: nvim.text("/prompt") == "sent")
    state = Path(nvim.eval("vim.fn.stdpath('state')")) / "lockstep"
    nvim.quit()
    [draft] = state.glob("v1/*/prompt-*.json")
    assert "unsent" in draft.read_text() and provider.requests[1].prompt == "sent"
    assert {path.stat().st_mode & 0o077 for path in [state, *state.rglob("*")]} == {0}


@pytest.mark.skipif(sys.platform == "darwin", reason="it would read the real clipboard")
def test_images_are_dropped_or_pasted(start, provider, scratch, env):
    dropped = scratch / "screen shot.png"
    dropped.write_bytes(png(5))
    clipboard = scratch / "bin/wl-paste"
    clipboard.parent.mkdir()
    clipboard.write_text(f"#!/bin/sh\ncat {scratch}/clipboard\n")
    clipboard.chmod(0o755)
    env.update(PATH=f"{clipboard.parent}:{env['PATH']}", WAYLAND_DISPLAY=str(scratch / "none"))
    provider.add("Seen.")
    nvim = start()
    nvim.keys(":Lockstep<CR>look")
    nvim.wait_for_text("/prompt", "look")
    for quoted in [f"'{dropped}' ", str(dropped).replace(" ", "\\ "), dropped.as_uri(), " /no.png"]:
        nvim.lua("vim.api.nvim_paste(..., false, 1) vim.api.nvim_paste('', false, 3)", quoted)
    nvim.keys("<M-v>")
    nvim.wait_for_notification("no image on the clipboard")
    (scratch / "clipboard").write_bytes(png(7))
    nvim.keys("<M-v>")
    nvim.wait_for_bar("winbar", "prompt", "@screen shot.png @clipboard.png")
    assert nvim.text("/prompt") == "look /no.png"
    nvim.keys("<C-s>")
    nvim.wait_for_answer("Seen.")
    assert [Image.open(io.BytesIO(image)).width for image in provider.requests[0].images] == [5, 7]


def test_the_quickfix_list_and_a_terminal_go_with_a_prompt(start, provider, workspace):
    (workspace / "b.txt").write_text("by its path\n")
    provider.add("Seen.")
    nvim = start()
    nvim.command("Lockstep add quickfix")
    nvim.wait_for_notification("The quickfix list is empty")
    nvim.command("cgetexpr ['src/a.c:3:7: no such name']")
    nvim.command("terminal seq 1200; echo fini$((1 + 1)); cat")
    nvim.wait(lambda: "fini2" in nvim.text("cat"))
    for source in ["terminal", "quickfix", "b.txt"]:
        nvim.command(f"Lockstep add {source}")
    nvim.command("Lockstep chat why")
    nvim.wait_for_answer("Seen.")
    sent = provider.requests[0].prompt
    assert "src/a.c:3:7: no such name" in sent and "by its path" in sent
    assert "[201 earlier lines left out]\n202\n" in sent and "1200\nfini2" in sent


SHOWN = """
    local buffer, shown = vim.fn.bufnr('lockstep://*/chat'), {}
    vim.api.nvim_buf_call(buffer, function()
      for row, line in ipairs(vim.fn.getline(1, '$')) do
        local marks = vim.api.nvim_buf_get_extmarks(0, -1, { row - 1, 0 }, { row - 1, -1 },
                                                    { details = true })
        for mark in vim.iter(marks):rev() do
          if mark[4].conceal then
            line = line:sub(1, mark[3]) .. mark[4].conceal .. line:sub(mark[4].end_col + 1)
          end
        end
        shown[row] = line
      end
    end)
    return table.concat(shown, '\\n')
"""


def test_markdown_is_rendered_with_coloured_code_and_links_that_jump(start, provider, workspace):
    (workspace / "a.txt").write_text(NUMBERS)
    wide = "long " * 9
    provider.add(
        "## Plan\n\n- [x] __bold__ &amp; done\n- [ ] [open](a.txt#L7)\n- `a &amp; b`\n\n"
        "|k|value|\n|-|-|\n|`one`|1|\n\n"
        f"| Name | Why |\n|---|---|\n| x | {wide}|\n\n"
        "```python\nimport os\n|a|b|\n|-|-|\n```\nEnd.")
    nvim = start()
    nvim.command("Lockstep chat go")
    nvim.wait_for_answer("End.")
    nvim.wait(lambda: nvim.lua(SHOWN).endswith(
        "\nPlan\n\n☑ bold & done\n☐ open (a.txt#L7)\n• a &amp; b\n\n"
        "| k   | value |\n|-----|-------|\n| one | 1     |\n\n"
        f"• Name: x\n  Why: {wide.strip()}\n\n"
        "python\nimport os\n|a|b|\n|-|-|\n\nEnd."))
    nvim.keys("<C-w>l<C-w>kgg/import<CR>")
    nvim.wait(lambda: "pythonInclude" in [
        mark["opts"].get("hl_group") for mark in nvim.eval("vim.inspect_pos().extmarks")])
    nvim.keys("gg/open<CR><CR>")
    nvim.wait(lambda: nvim.eval("{ vim.fn.expand('%:t'), vim.fn.line('.') }") == ["a.txt", 7])
