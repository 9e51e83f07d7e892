"""Fixtures that declare scripted MCP servers and extensions."""

import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

PEER = str(Path(__file__).with_name("scripted_peer.py"))

MCP_DEFAULTS = """
def initialize(params):
    return {"protocolVersion": params["protocolVersion"], "capabilities": {"tools": {}},
            "serverInfo": {"name": "scripted", "version": "1"}}
def tools_list(params):
    return {"tools": [{"name": name[5:], "inputSchema": {"type": "object"}}
                      for name in globals() if name.startswith("tool_")]}
def tools_call(params):
    return globals()["tool_" + params["name"]](params["arguments"])
def tool_pid(arguments):
    return text(BORN)
BORN = os.urandom(8).hex()
"""

EXTENSION_DEFAULTS = """
def initialize(params):
    hooks = [name for name in ("before_turn", "tool_call", "tool_result") if name in globals()]
    return {"hooks": hooks, "tools": TOOLS, "events": EVENTS}
TOOLS, EVENTS = [], []
"""


def entry(defaults, source, more):
    # The limits are far off unless a test is about them, since the machine may be busy.
    return {"command": sys.executable, "args": [PEER, defaults + textwrap.dedent(source)],
            "timeout": 60, "startTimeout": 60, **more}


@pytest.fixture
def mcp_server():
    """An entry of `mcpServers`. Each function `tool_NAME` is a tool; `pid` names the process."""
    return lambda source="", **more: entry(MCP_DEFAULTS, source, more)


@pytest.fixture
def extension():
    """An entry of `extensions`. It takes the hooks that its source defines."""
    return lambda source="", **more: entry(EXTENSION_DEFAULTS, source, more)


@pytest.fixture
def write_files():
    def write(folder, files):
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content.encode())
    return write


@pytest.fixture
def repository(scratch, env, require_program, write_files):
    """Commits files to a local repository, and returns it. It has `.git(…)` and `.head`."""
    program = require_program("git")

    class Repository:
        def __init__(self, name):
            self.path = scratch / name
            self.path.mkdir(exist_ok=True)
            self.url = self.path.as_uri()
            self.git("init", "-q", "-b", "main")

        def git(self, *words):
            identity = ["-c", "user.name=T", "-c", "user.email=t@example.invalid"]
            return subprocess.run([program, *identity, *words], cwd=self.path, env=env, check=True,
                                  capture_output=True, text=True).stdout.strip()

    def commit(files, name="toolkit"):
        made = Repository(name)
        write_files(made.path, files)
        made.git("add", "-A")
        made.git("commit", "-q", "-m", "Change")
        made.head = made.git("rev-parse", "HEAD")
        return made
    return commit
