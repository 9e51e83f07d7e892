"""Neovim with the plugin installed, and the fixture that starts it."""

import subprocess

import pytest
from harness.provider import Call
from neovim_driver import DRIVER, REPOSITORY, Neovim, lua_value, wait_for

INSTALL = f"vim.opt.runtimepath:prepend({lua_value(str(REPOSITORY))})"
PROJECT = "require('lockstep.project').current()"
NUMBERS = "".join(f"line {number}\n" for number in range(1, 31))

MARKS = """
    local shown = {}
    for _, mark in ipairs(vim.api.nvim_buf_get_extmarks(0, -1, 0, -1, { details = true })) do
      if mark[4].line_hl_group == 'LockstepAddedLine' then
        table.insert(shown, '+' .. table.concat(vim.fn.getline(mark[2] + 1, mark[4].end_row + 1)))
      end
      for _, line in ipairs(mark[4].virt_lines or {}) do
        local sign = line[1][2] == 'LockstepRemovedLine' and '-' or '~'
        table.insert(shown, ('%s%s@%d'):format(sign, line[1][1], mark[2] + 1))
      end
    end
    return table.concat(vim.fn.sort(shown), ', ')
"""


def patch(path, *replacements):
    """A step that patches the file whose digest the last result gave."""
    def step(request):
        result = request.last_result
        digest = result.get("digest") or result["error"]["files"][0]["digest"]
        edits = [{"old": old, "new": new} for old, new in replacements]
        return Call("apply_patch", {"files": [{"path": path, "digest": digest, "edits": edits}]})
    return step


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout
    return state.strip()[:1] not in (b"", b"Z")


class Plugin(Neovim):
    has_quit = False

    def status(self):
        return self.eval("require('lockstep').status()")

    def wait_for_status(self, wanted):
        self.wait(lambda: wanted in self.status())

    def wait_for_answer(self, answer):
        self.wait_for_text("/chat", answer)
        self.wait_for_status("ready")

    def wait_for_dialog(self, name):
        return self.wait(lambda: self.text(f"/{name}"))

    def wait_for_approval(self):
        """The dialog's text, once it takes an answer."""
        self.wait(lambda: self.eval("vim.b.lockstep_ready"))
        return self.text("/approval")

    def marks(self):
        """The current buffer's: `+added`, `-removed@LINE`, and `~progress@LINE` of a rewrite."""
        return self.lua(MARKS)

    def wait_for_marks(self, marks):
        wait_for(lambda: self.marks() == marks, lambda: f"{self.marks()}\n{self.notifications()}")

    def wait_for_line(self, number):
        self.wait(lambda: self.eval("vim.fn.line('.')") == number)

    def quit(self):
        """As a user does, before the test starts another."""
        assert "traceback" not in self.notifications()
        servers = self.eval("vim.api.nvim_get_proc_children(vim.uv.os_getpid())")
        self.has_quit = True
        assert "traceback" not in self.close()
        wait_for(lambda: not any(map(is_running, servers)))

    def load_agent(self):
        self.lua("dofile(...)", str(DRIVER.with_name("agent.lua")))
        self.request("sandbox/status")

    def let_agent_try(self):
        """Gives the agent's edit a chance in the present state, and returns whether it is in."""
        refusals = self.eval("agent.refusals")
        self.wait(lambda: self.eval(f"agent.landed or agent.result or agent.refusals > {refusals}"))
        return self.eval("agent.landed")

    def wait_for_agent(self):
        result = self.wait(lambda: self.eval("agent.result"))
        assert result["ok"], result

    def request(self, method, **params):
        return self.lua(f"return {PROJECT}:request(...)", method, params, task=True)

    def call(self, name, **arguments):
        return self.request("tool/call", name=name, arguments=arguments)

    def bar(self, option, buffer):
        """A window's 'winbar' or 'statusline', as it is shown."""
        return self.lua("""
            local option, buffer = ...
            local window = vim.fn.bufwinid('lockstep://*/' .. buffer)
            local bar = vim.wo[window][option]
            return vim.api.nvim_eval_statusline(bar, { winid = window, maxwidth = 200 }).str
        """, option, buffer)

    def wait_for_bar(self, option, buffer, wanted):
        self.wait(lambda: wanted in self.bar(option, buffer))

    def choose(self, wanted):
        """Has the next picker answered with the item that shows `wanted`."""
        self.lua("""
            local wanted = ...
            vim.ui.select = function(items, options, done)
              vim.g.offered = vim.tbl_map(options.format_item, items)
              done(vim.iter(items):find(function(item)
                return options.format_item(item):find(wanted, 1, true)
              end))
            end
        """, wanted)


@pytest.fixture(name="start")
def start_fixture(require_program, binary, workspace, env, provider):
    """Starts Neovim on a file. No Lua error may go by unseen."""
    program, started = require_program("nvim"), []

    def start(file=None, *, init=None, settings=None, options=None, launcher=None):
        settings = {**provider.settings(), **(settings or {})}
        options = {"binary": str(binary), "settings": settings, **(options or {})}
        init = init or f"{INSTALL}\nrequire('lockstep').setup({lua_value(options)})"
        started.append(Plugin(program, workspace, env, init, launcher))
        if file:
            started[-1].command(f"edit {file}")
        return started[-1]

    yield start
    for editor in [editor for editor in started if not editor.has_quit]:
        try:
            notifications = editor.notifications()
        finally:
            output = editor.close()
        assert "traceback" not in notifications + output, notifications + output
