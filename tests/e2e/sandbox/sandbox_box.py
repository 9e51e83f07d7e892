"""A server on one backend, beside the means to do the same things with no sandbox."""

import os
import shlex
import subprocess
import uuid
from pathlib import Path

import pytest
from harness.rpc import TIMEOUT, RpcError

ORDINARY_ID = 65534
SECRET = "fake-secret"

#: What each backend must guarantee with the default settings, as docs/security.md has it.
GUARANTEES = {"writesConfined", "homeHidden", "secretsHidden", "gitProtected", "networkBlocked",
              "buffersVisible", "processesReaped", "sharedLoopback"}
PROMISED = {
    "bubblewrap": GUARANTEES,
    "landlock": {"writesConfined", "homeHidden", "networkBlocked"},
    "seatbelt": GUARANTEES - {"buffersVisible", "processesReaped", "sharedLoopback"},
    "docker": GUARANTEES - {"buffersVisible"},
}


def python(code):
    return f"python3 -c {shlex.quote(code)}"


def succeeded(result):
    return result["ok"] and result.get("exitCode") == 0


def host_processes():
    return subprocess.run(["ps", "-Ao", "args="], capture_output=True, text=True, errors="replace",
                          check=True).stdout.splitlines()


class Sleeper:
    """A command that waits, and can be found among the processes."""

    def __init__(self, processes=host_processes):
        self.processes = processes
        self.command = f"sleep 600.{uuid.uuid4().int % 10 ** 9}"

    def count(self):
        return self.processes().count(self.command)


class Box:
    """The server starts on first use, unless `start` is called with settings."""

    runtime = None

    def __init__(self, serve, backend, prefix, scratch, home, workspace, env):
        self.serve, self.backend, self.prefix = serve, backend, prefix
        self.scratch, self.home, self.workspace, self.env = scratch, home, workspace, env
        self._server = None

    def start(self, settings=None, within=(), **sandbox):
        self.hand_over()
        server = self.serve({**(settings or {}), "sandbox": {"backend": self.backend, **sandbox}},
                            root=self.workspace, prefix=[*self.prefix, *within])
        self.status = server.request("sandbox/status")
        if not self.status["available"]:
            # Bubblewrap is installed for the tests, but nothing can install a kernel's Landlock.
            required = os.environ.get("CI") and self.backend != "landlock"
            (pytest.fail if required else pytest.skip)(self.status["reason"])
        server.approve = "allow"
        self._server = server
        return server

    @property
    def server(self):
        return self._server or self.start()

    def guarantees(self, name):
        """What the server claims."""
        self.server
        return {**self.status, **self.status["guarantees"]}[name]

    def promises(self, name):
        """What this backend is held to. A claim that differs fails the test."""
        claimed = self.guarantees(name)
        # That one depends on the kernel's version.
        if (self.backend, name) != ("landlock", "processesReaped"):
            assert claimed == (name in PROMISED[self.backend]), f"{self.backend}'s {name} changed"
        return claimed

    def require(self, guarantee):
        if not self.promises(guarantee):
            pytest.skip(f"{self.backend} does not promise {guarantee}")

    def hand_over(self):
        """Gives the scratch folder to the user that the server runs as."""
        if self.prefix:
            subprocess.run(["find", self.scratch, "!", "-uid", str(ORDINARY_ID), "-exec", "chown",
                            "-h", f"{ORDINARY_ID}:{ORDINARY_ID}", "{}", "+"])

    def write(self, name, text=SECRET, mode=None):
        path = self.workspace / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        if mode:
            path.chmod(mode)
        self.hand_over()
        return path

    def seen(self, name):
        """Where this process finds the file that commands have under that name."""
        return self.workspace / name

    def read(self, name):
        return self.seen(name).read_text()

    def run(self, command, **arguments):
        result = self.server.call("run_command", command=command, **arguments)
        assert result["ok"], result
        return result

    def output(self, command, **arguments):
        """Of a command that must succeed."""
        result = self.run(command, **arguments)
        assert succeeded(result), result
        return result["output"]

    def control(self, command):
        """The output of a command that must succeed as the same user with no sandbox."""
        self.hand_over()
        done = subprocess.run([*self.prefix, "bash", "-c", command], cwd=self.workspace,
                              env=self.env, stdin=subprocess.DEVNULL, capture_output=True,
                              text=True, errors="replace", timeout=TIMEOUT)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def leaks(self, command, **arguments):
        """Whether the command, which shows the secret with no sandbox, also shows it in one."""
        assert SECRET in self.control(command)
        return SECRET in self.run(command, **arguments)["output"]

    def changes(self, path, **arguments):
        """Whether a command can append to the host's file, as it can with no sandbox."""
        path = self.workspace / path
        command = f"echo '# more' >> {shlex.quote(str(path))}"
        before = self.read(path)
        self.run(command, **arguments)
        after, real = self.read(path), path.read_text()
        self.control(command)
        assert path.read_text() != real
        return after != before

    def make_repository(self):
        self.write(self.home / ".gitconfig",
                   "[user]\nname = Ada Example\nemail = ada@example.test\n"
                   f"[init]\ndefaultBranch = main\n[github]\ntoken = {SECRET}\n")
        self.write("tracked.txt", "one\n")
        self.control("git init -q && git add tracked.txt && git commit -qm First")

    def type_into(self, name, text):
        buffer = self.server.editor.open(name)
        self.server.editor.type(buffer, text)
        return buffer

    def processes(self):
        return host_processes()

    def can_grant(self, permissions):
        """Whether one command can have them. A container must refuse instead."""
        return True

    def asked(self):
        return self.server.data("approval.requested")

    def notices(self):
        return " ".join(notice["message"] for notice in self.server.data("notice"))


class DraftBox(Box):
    """Its session is a draft. What `write` makes after the start, it makes on both sides."""

    def start(self, settings=None, within=(), **sandbox):
        server = super().start(settings, within, **sandbox)
        try:
            self.draft = server.new_session(draft=True)
        except RpcError as error:
            if os.environ.get("CI") or "cannot have a draft" not in str(error):
                raise
            pytest.skip(str(error))
        return server

    @property
    def state(self):
        return Path(self.env["LOCKSTEP_HOME"], "sessions", self.draft, "draft")

    def holder(self):
        found = subprocess.run(["pgrep", "-f", "--", f"--draft-holder {self.draft}$"], text=True,
                               capture_output=True, check=True)
        return int(found.stdout.split()[0])

    def seen(self, name):
        self.server
        return Path(f"/proc/{self.holder()}/root{self.workspace / name}")

    def write(self, name, text=SECRET, mode=None):
        path = super().write(name, text, mode)
        if self._server and path.is_relative_to(self.workspace):
            seen = shlex.quote(str(self.seen(name)))
            self.control(f"install -D -m {mode or 0o644:o} {shlex.quote(str(path))} {seen}")
        return path

    def changes(self, path, **arguments):
        real = (self.workspace / path).resolve()
        before = real.read_text()
        changed = super().changes(path, **arguments)
        if real.is_relative_to(self.workspace):
            assert real.read_text() == before + "# more\n", "only the control may write there"
        return changed

    def type_into(self, name, text):
        pytest.skip("a draft does not follow what is typed after its start")
