"""An edit waits for the command that the user has begun, and buffers follow moved files."""

import pytest
from harness.provider import Call
from neovim_plugin import start_fixture  # noqa: F401

TEXT = "top\n\nalpha one\nalpine two\nbeta three\nend\n"
ANSWER = "return require('lockstep.editor')[...](select(2, ...))"


@pytest.fixture(name="nvim")
def nvim_fixture(start, workspace):
    (workspace / "a.txt").write_text(TEXT)
    nvim = start("a.txt")
    nvim.load_agent()
    return nvim


def add_two_lines(nvim):
    nvim.lua("agent.patch(...)", "a.txt", "top\n", "top\nnew 1\nnew 2\n")


def follow(nvim, workspace, old, new):
    (workspace / old).rename(workspace / new)
    uris = {"oldUri": (workspace / old).as_uri(), "newUri": (workspace / new).as_uri()}
    return nvim.lua(ANSWER, "document/moved", uris, task=True)["moved"]


@pytest.mark.parametrize("before, reason, after, lines", [
    ("5Goal<C-n>", "the completion menu is open", "<C-n><C-y><Esc>",
     "alpha one\nalpine two\nbeta three\nalpine\nend"),
    ("3GVj", "text is selected", "d", "beta three\nend"),
    ("3Gd", "a command is half typed", "j", "beta three\nend"),
    (":3,4s/al/AL/c<CR>", "a prompt is waiting", "ny", "alpha one\nALpine two\nbeta three\nend"),
    ("3G<C-v>jI# ", "a block or counted insert", "<Esc>",
     "# alpha one\n# alpine two\nbeta three\nend"),
], ids=["completion", "selection", "operator", "confirm", "block"])
def test_an_edit_waits_for_an_unfinished_command(nvim, before, reason, after, lines):
    nvim.keys(before)
    add_two_lines(nvim)
    nvim.wait_for_status(f"edit waiting: {reason}")
    assert "new 1" not in nvim.text("a.txt")
    nvim.keys(after)
    nvim.wait_for_agent()
    assert nvim.text("a.txt") == f"top\nnew 1\nnew 2\n\n{lines}"
    nvim.wait_for_status("ready")
    for text in [f"top\n\n{lines}", TEXT[:-1]]:
        nvim.keys("u")
        assert nvim.text("a.txt") == text


@pytest.mark.parametrize("keys", [":lua<Space>format() <CR>", ":w <CR>", "<F2>", "i <F2>", "gq l",
                                  ":lua<Space>vim.defer_fn(vim.cmd.write,20)<CR>"])
def test_an_edit_waits_for_a_formatter_that_handles_events_meanwhile(nvim, keys):
    nvim.lua("""
        function _G.format()
          local line = vim.fn.search('alpine', 'nw')
          agent.patch('a.txt', 'top\\n', 'top\\nnew 1\\nnew 2\\n')
          vim.wait(60000, function() return agent.landed or agent.refusals > 0 end, 5)
          vim.fn.setline(line, 'formatted')
          return 0
        end
        vim.cmd('autocmd BufWritePre * ++once lua format()')
        vim.keymap.set({ 'n', 'i' }, '<F2>', format)
        vim.bo.formatexpr = 'v:lua.format()'
    """)
    for key in keys.split():
        nvim.keys(key)
    nvim.wait_for_agent()
    assert nvim.text("a.txt") == "top\nnew 1\nnew 2\n\nalpha one\nformatted\nbeta three\nend"


def test_a_selection_holds_up_no_edit_below_it_or_in_another_buffer(nvim, workspace):
    (workspace / "b.txt").write_text("other\n")
    nvim.keys(":split b.txt<CR><C-w>w3GVj")
    for edit in [("a.txt", "end\n", "end\nmore\n"), ("b.txt", "other\n", "first\nother\n")]:
        nvim.lua("agent.patch(...)", *edit)
        nvim.wait_for_agent()
    nvim.keys("d")
    assert nvim.text("a.txt") == "top\n\nbeta three\nend\nmore"
    assert (workspace / "b.txt").read_text() == "first\nother\n"


def test_a_menu_that_is_only_on_offer_does_not_starve_an_edit(nvim):
    nvim.command("set completeopt=menuone,noselect | lua agent.offer_menus()")
    nvim.keys("GA x")
    nvim.wait(lambda: nvim.eval("vim.fn.pumvisible()"))
    add_two_lines(nvim)
    nvim.wait_for_agent()
    nvim.keys("y<Esc>")
    assert nvim.eval("agent.refusals") > 0
    assert nvim.text("a.txt") == TEXT.replace("top", "top\nnew 1\nnew 2").replace("end\n", "end xy")


def test_a_waiting_edit_is_dropped_with_its_turn(nvim, provider, workspace):
    digest = nvim.call("read_file", path="a.txt")["digest"]
    file = {"path": "a.txt", "digest": digest, "content": "agent\n"}
    provider.add(Call("apply_patch", {"files": [file]}))
    nvim.keys("3GVj")
    nvim.command("Lockstep chat go")
    nvim.wait_for_text("/chat", "An edit is waiting: text is selected.")
    nvim.command("Lockstep cancel")
    nvim.wait_for_answer("Cancelled.")
    nvim.keys("<Esc>")
    assert nvim.call("read_file", path="a.txt")["content"] == TEXT
    assert (workspace / "a.txt").read_text() == TEXT


def test_an_edit_from_a_server_that_does_not_ask_first_is_held(nvim):
    nvim.lua("""
        local Server = require('lockstep.server')
        local try = Server.try
        function Server:try(method, params)
          if method == 'initialize' then
            params.capabilities.experimental.lockstep.requests = nil
          end
          return try(self, method, params)
        end
        require('lockstep.project').current():stop()
    """, task=True)
    nvim.keys("3GVj")
    add_two_lines(nvim)
    nvim.wait_for_status("edit waiting: text is selected")
    nvim.keys("d")
    nvim.wait_for_agent()
    assert nvim.text("a.txt") == "top\nnew 1\nnew 2\n\nbeta three\nend"


def test_a_reload_waits_for_a_selection_and_keeps_the_cursor_on_its_text(nvim, workspace):
    nvim.keys("3GVj")
    (workspace / "a.txt").write_text("new 1\nnew 2\n" + TEXT)
    nvim.call("read_file", path="a.txt")
    nvim.wait(lambda: nvim.eval("agent.refusals"))
    nvim.keys("y")
    nvim.wait_for_text("a.txt", "new 1")
    assert nvim.eval("{ vim.fn.getreg('0'), vim.fn.getline('.') }") == [
        "alpha one\nalpine two\n", "alpha one"]


@pytest.mark.parametrize("name", ["b.txt", "odd %#| é.py"])
def test_a_buffer_follows_its_file_with_its_unsaved_text_and_undo(nvim, workspace, name):
    nvim.keys("GA one<Esc>A two")
    assert follow(nvim, workspace, "a.txt", name)
    nvim.keys(" three<Esc>")
    typed = TEXT.replace("end", "end one two three")
    seen = nvim.call("read_file", path=name)
    assert (seen["content"], seen["dirty"]) == (typed, True)
    assert (workspace / name).read_text() == TEXT
    assert nvim.eval("vim.bo.filetype") == ("python" if name.endswith(".py") else "text")
    nvim.command("write")
    assert {path.name: path.read_text() for path in workspace.iterdir()} == {name: typed}
    assert nvim.eval("agent.undo_history()")[-2:] == [TEXT.replace("end", "end one"), TEXT]
    assert nvim.eval("#vim.api.nvim_list_bufs()") == 1


def test_a_buffer_follows_the_file_that_a_patch_moves(nvim, workspace):
    digest = nvim.call("read_file", path="a.txt")["digest"]
    moved = nvim.call("apply_patch", files=[{"path": "a.txt", "digest": digest, "moveTo": "b.txt"}])
    assert moved["ok"]
    nvim.wait_for_text("b.txt", "top")
    nvim.keys("Ityped <Esc>:write<CR>")
    nvim.wait(lambda: (workspace / "b.txt").read_text() == "typed " + TEXT)
    assert not (workspace / "a.txt").exists()


def test_a_move_replaces_a_clean_buffer_of_the_new_name_but_no_unsaved_one(nvim, workspace):
    for name in ["b.txt", "c.txt"]:
        (workspace / name).write_text("replaced\n")
    nvim.keys(":split b.txt<CR>:split c.txt<CR>A mine<Esc>")
    assert follow(nvim, workspace, "a.txt", "b.txt")
    assert nvim.text("b.txt") == TEXT[:-1]
    assert not nvim.eval("vim.bo[vim.fn.bufnr('b.txt')].modified")
    assert not follow(nvim, workspace, "b.txt", "c.txt")
    assert nvim.text("b.txt") == TEXT[:-1] and nvim.text("c.txt") == "replaced mine"
    assert "Both buffers are kept" in nvim.notifications()


def test_a_new_approval_ignores_keys_typed_ahead(start, provider, workspace):
    provider.add(Call("run_command", {"command": "touch ran"}), "Done.")
    nvim = start(settings={"mode": "ask"})
    nvim.keys(":Lockstep chat go<CR>")
    nvim.wait_for_status("needs approval")
    nvim.keys(":Lockstep approve<CR>yy")
    assert "touch ran" in nvim.wait_for_approval()
    nvim.keys("n")
    nvim.wait_for_answer("Done.")
    assert not (workspace / "ran").exists()
