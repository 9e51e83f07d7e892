"""Where a story is played: a scratch home and project, a scripted model, and notes of what is said.

Notes are kept by channel, such as a method's name. Their order counts only within a channel.
"""

import contextlib
import json
import os
import re
import subprocess
import sys
from pathlib import Path

from harness.client import Lockstep, scratch_environment
from harness.provider import ScriptedProvider
from harness.rpc import TIMEOUT, RpcError
from matching import TEXT

#: These events come whenever they happen, so each type has a channel of its own.
UNORDERED_EVENTS = {"notice", "command.finished", "network.decided"}


class Stage(contextlib.ExitStack):
    def __init__(self, binary, scratch):
        super().__init__()
        self.binary, self.scratch, self.root = str(binary), scratch, scratch / "project"
        self.root.mkdir(exist_ok=True)
        self.env = scratch_environment(scratch / "home")
        self.state = Path(self.env["LOCKSTEP_HOME"])
        self.provider = self.enter_context(ScriptedProvider())
        #: Words that go before the binary's name.
        self.prefix = []
        self._notes = {}

    def note(self, channel, **value):
        self._notes.setdefault(channel, []).append(json.dumps(value))

    def note_event(self, channel, event, **more):
        suffix = f" {event['type']}" if event["type"] in UNORDERED_EVENTS else ""
        self.note(channel + suffix, event=event, **more)

    def notes(self):
        """Each channel's notes, with placeholders for this machine's paths and ports."""
        def portable(text):
            text = text.replace(str(self.scratch), "/scratch").replace(sys.executable, "python3")
            return json.loads(re.sub(r"127\.0\.0\.1:\d+", "127.0.0.1:PORT", text))
        return {channel: [portable(one) for one in notes] for channel, notes in self._notes.items()}

    def write(self, files, folder=None):
        for name, text in files.items():
            path = (folder or self.root) / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)

    def configure(self, settings):
        text = settings if isinstance(settings, str) else json.dumps(settings)
        self.write({"home/.config/lockstep/config.json": text}, self.scratch)

    def note_files(self, *names):
        self.note("files", verbatim={
            name: (self.root / name).read_text() if (self.root / name).exists() else None
            for name in names})

    def commit(self, folder):
        identity = ["-c", "user.name=Ada", "-c", "user.email=ada@example.test"]
        for words in (["init", "-q", "--template=", "-b", "main"], ["add", "-A"],
                      ["commit", "-qm", "First"]):
            subprocess.run(["git", *identity, *words], cwd=folder, env=self.env, check=True)

    def cli(self, *words, input=""):
        return subprocess.run([*self.prefix, self.binary, *words], cwd=self.root, env=self.env,
                              input=input, text=True, capture_output=True, timeout=TIMEOUT)

    def start(self, *words):
        """Starts a subcommand that runs until it is stopped, at the story's end at the latest."""
        process = self.enter_context(subprocess.Popen(
            [self.binary, *words], cwd=self.root, env=self.env, stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE, text=True))
        self.callback(process.terminate)
        return process

    def connect(self, client):
        """At the story's end, the client's server must exit cleanly unless it was killed."""
        def close():
            killed = client.process.poll() == -9
            assert (client.close() == 0 or killed) and client.faults == [], client.stderr()
        self.callback(close)
        return client

    def serve(self, settings=None, **options):
        server = self.connect(NotedLockstep(self, [*self.prefix, self.binary], self.root, self.env))
        server.initialize({**self.provider.settings(), **(settings or {})}, **options)
        return server

    def isolate(self, team_policy=None):
        """From now on the binary also finds the scratch folder at /scratch, and has its own /etc.

        Stored data names its workspace under a hash or a digest, so it cannot be rewritten for
        another path. In this mount namespace it is at the path that it was written at.
        """
        self.prefix = ["bwrap", "--die-with-parent", "--bind", str(self.scratch), "/scratch"]
        needed = ("passwd", "group", "hosts", "ld.so.cache", "alternatives")
        for entry in [*Path("/").iterdir(), *(Path("/etc") / name for name in needed)]:
            if entry.is_symlink():
                self.prefix += ["--symlink", os.readlink(entry), str(entry)]
            elif entry.name not in ("etc", "scratch"):
                self.prefix += ["--dev-bind-try", str(entry), str(entry)]
        if team_policy:
            self.write({"team/policy.json": team_policy}, self.scratch)
            self.prefix += ["--ro-bind", str(self.scratch / "team"), "/etc/lockstep"]
        self.prefix += ["--chdir", "/scratch/project"]
        self.env = {name: value.replace(str(self.scratch), "/scratch")
                    for name, value in self.env.items()}


class Noting:
    """For a `Connection`: notes each request with its answer, and all that the other side sends."""

    def __init__(self, stage, *arguments):
        self.stage = stage
        super().__init__(*arguments)

    def request(self, method, params=None):
        try:
            result = super().request(method, params)
        except RpcError as error:
            details = {"code": error.code, "message": error.message}
            self.stage.note(method, params=params,
                            error={**details, "data": error.data} if error.data else details)
            raise
        self.stage.note(method, params=params, result=result)
        return result

    def refused(self, method, **params):
        try:
            result = self.request(method, params)
        except RpcError:
            return
        raise AssertionError(f"{method} accepted {params}, and answered {result}")

    def record(self, message):
        if "method" in message:
            self.note_incoming(message["method"], message.get("params"))
        super().record(message)

    def note_incoming(self, method, params):
        self.stage.note(method, params=params)


class NotedLockstep(Noting, Lockstep):
    #: The types of event that are not noted.
    ignored = ()

    def call(self, tool, **arguments):
        return self.ask("tool/call", name=tool, arguments=arguments)

    def note_incoming(self, method, params):
        if method == "session/event":
            if params["event"]["type"] not in self.ignored:
                self.stage.note_event(method, **params)
        elif method in ("window/showMessage", "window/logMessage"):
            # How many messages it takes to say something is a matter of wording.
            self.stage.note(f"{method} {params['type']}", once=params)
        elif method == "$/progress":
            self.stage.note(f"{method} {params['value']['kind']}", once=params)
        elif method == "session/delta":
            # Where a stream is split is chance. A story notes the whole of one itself.
            self.stage.note(f"{method} {params['kind']}", once={**params, "text": TEXT})
        else:
            super().note_incoming(method, params)
