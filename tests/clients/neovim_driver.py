"""A real Neovim that a test types into and questions."""

import json
import socket
import subprocess
import time
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
DRIVER = Path(__file__).parent / "neovim/driver.lua"
DEADLINE = 60


def wait_for(condition, describe=lambda: ""):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + DEADLINE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"Waited in vain.\n{describe()}"
        time.sleep(0.02)
    return value


def lua_value(value):
    return f"vim.json.decode([==[{json.dumps(value)}]==])"


class Neovim:
    """`init` is the user's init.lua. `launcher` replaces running it headless."""

    def __init__(self, program, folder, env, init, launcher=None):
        config = Path(env["XDG_CONFIG_HOME"]) / "nvim"
        config.mkdir(parents=True, exist_ok=True)
        (config / "init.lua").write_text(init)
        address, self.log = config / "test.sock", config / "output.txt"
        address.unlink(missing_ok=True)
        command = [program, "-n", "-i", "NONE", "--cmd", f"luafile {DRIVER}"]
        with socket.socket(socket.AF_UNIX) as listener, self.log.open("w") as log:
            listener.bind(str(address))
            listener.listen()
            listener.settimeout(DEADLINE)
            self.process = subprocess.Popen(
                launcher(command) if launcher else [*command, "--headless"], cwd=folder,
                env={**env, "TEST_SOCKET": str(address)}, stdin=subprocess.DEVNULL, stdout=log,
                stderr=log)
            self._socket = listener.accept()[0]
        self._socket.settimeout(DEADLINE)
        self._replies = self._socket.makefile(encoding="utf-8", errors="replace", newline="\n")

    def lua(self, code, *arguments, task=False):
        request = {"code": code, "arguments": arguments, "task": task}
        self._socket.sendall(json.dumps(request).encode() + b"\n")
        reply = json.loads(self._replies.readline())
        assert reply["ok"], reply["value"]
        return reply.get("value")

    def eval(self, expression):
        return self.lua(f"return {expression}")

    def keys(self, keys):
        self.lua("vim.api.nvim_input(...)", keys)

    def command(self, command):
        self.lua("vim.cmd(...)", command)

    def text(self, name):
        return self.lua("return text_of(...)", name)

    def notifications(self):
        return "\n".join(entry["message"] for entry in self.eval("notifications"))

    def wait(self, condition):
        return wait_for(condition, lambda: "\n".join(
            [self.text("/chat"), self.notifications(), self.log.read_text(errors="replace")]))

    def wait_for_text(self, name, wanted):
        self.wait(lambda: wanted in self.text(name))

    def wait_for_notification(self, wanted):
        self.wait(lambda: wanted in self.notifications())

    def close(self):
        """Quits, and returns what Neovim printed."""
        self._replies.close()
        self._socket.close()
        try:
            self.process.wait(DEADLINE)
        finally:
            self.process.kill()
        return self.log.read_text(errors="replace")
