"""Neovim with the plugin installed, and the fixture that starts it."""

import pytest
from neovim_driver import DRIVER, REPOSITORY, Neovim, lua_value

INSTALL = f"vim.opt.runtimepath:prepend({lua_value(str(REPOSITORY))})"
PROJECT = "require('lockstep.project').current()"


class Plugin(Neovim):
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

    def choose(self, wanted):
        """Has the next picker answered with the item that shows `wanted`."""
        self.lua("""
            local wanted = ...
            vim.ui.select = function(items, options, done)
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
    for editor in started:
        try:
            notifications = editor.notifications()
        finally:
            output = editor.close()
        assert "traceback" not in notifications + output, notifications + output
