"""The other half of lockstep-driver.el: a real Emacs with the client loaded."""

import base64
import contextlib
import json
import os
import select
import subprocess
import tempfile
import threading
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
CLIENT = HERE.parents[2] / "clients/emacs"
PACKAGES = Path("/usr/share/emacs/site-lisp/elpa")


class LispError(Exception):
    pass


def lisp(text):
    return '"' + str(text).replace("\\", "\\\\").replace('"', '\\"') + '"'


class Emacs:
    PRESS = "lockstep-driver-keys"

    def __init__(self, program, folder, env):
        self.messages = tempfile.TemporaryFile()
        self.process = subprocess.Popen(
            [program, "-Q", "--batch", "-L", CLIENT, "-L", HERE, "-l", "lockstep-driver",
             "-l", "lockstep-random", "-f", "lockstep-driver-serve"],
            cwd=folder, env={**env, "LC_ALL": "C.UTF-8"},
            # Keeps SIGPIPE ignored, as Emacs itself does unless it runs in batch mode.
            restore_signals=False,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self.messages)
        self.forms, self.replies = self.process.stdin, self.process.stdout

    def __call__(self, form):
        """Evaluates a form in the selected window's buffer."""
        watchdog = threading.Timer(180, self.process.kill)
        watchdog.start()
        try:
            self.forms.write(base64.b64encode(form.encode()) + b"\n")
            self.forms.flush()
            line = self.replies.readline()
        finally:
            watchdog.cancel()
        assert line, f"Emacs ended during {form}"
        reply = json.loads(base64.b64decode(line))
        if "error" in reply:
            raise LispError(reply["error"])
        return reply["value"]

    def do(self, forms):
        self(f"(progn {forms} nil)")

    def keys(self, *parts):
        """Presses keys as `kbd` spells them. A part in a list is text to type."""
        keys = [lisp(p[0]) if isinstance(p, list) else f"(kbd {lisp(p)})" for p in parts]
        self.do(f"({self.PRESS} (vconcat {' '.join(keys)}))")

    def type(self, text):
        self.keys([text])

    def visit(self, path):
        self.do(f"(select-window (frame-first-window)) (find-file {lisp(path)})")

    def select(self, mode):
        self.do(f"(pop-to-buffer (lockstep--find-buffer (car lockstep--servers) '{mode}))")

    def prompt(self, text):
        self.keys("C-c l p", [text], "RET")

    def wait(self, form):
        return self(f"(lockstep-driver-wait (lambda () {form}))")

    def text(self, mode=None):
        return self(f"(lockstep-driver-text '{mode})" if mode else "(buffer-string)")

    def chat(self):
        return self.text("lockstep-chat-mode")

    def wait_for_chat(self, text):
        self.wait(f"(string-search {lisp(text)} (lockstep-driver-text 'lockstep-chat-mode))")

    def finish(self, last_words):
        self.wait_for_chat(last_words)
        self.wait("(lockstep-driver-idle-p)")
        # A turn can end inside the keyboard macro that began it, and a reload waits for that.
        self.wait("(not (lockstep--waiting-reason (car lockstep--servers)))")

    def wait_for_status(self, text):
        self.wait(f"(string-search {lisp(text)} (lockstep--status-line (car lockstep--servers)))")

    def wait_for_row(self, pattern):
        self.wait(f"(string-match-p {lisp(pattern)}"
                  " (lockstep-driver-text 'lockstep-sessions-mode))")

    def wait_for_question(self):
        self.wait_for_status("needs approval")
        self.wait("(lockstep-driver-question-seen-p)")

    def wait_for_marks(self, marks):
        """Each is its removed lines, `>` and its own lines, and `|` parts them."""
        self.wait(f"(equal {lisp(marks)} (lockstep-driver-marks))")

    def wait_for_message(self, text):
        self.wait(f"(string-search {lisp(text)}"
                  " (with-current-buffer (messages-buffer) (buffer-string)))")

    def search(self, text):
        self.do(f"(goto-char (point-min)) (search-forward {lisp(text)}) "
                "(goto-char (match-beginning 0))")

    def require(self, package):
        """Loads a package from Debian. A missing one fails in CI, where apt is there for it."""
        if not any(PACKAGES.glob(f"{package}-[0-9]*")):
            fail = os.environ.get("CI") and Path("/etc/debian_version").exists()
            (pytest.fail if fail else pytest.skip)(f"elpa-{package} is not installed")
        self.load(PACKAGES, package)

    def require_from(self, variable, package):
        """Loads a package that CI lacks, from a folder of packages that `variable` names."""
        if not os.environ.get(variable):
            pytest.skip(f"${variable} does not name a folder with {package} and what it needs")
        self.load(Path(os.environ[variable]), package)

    def load(self, packages, package):
        folders = " ".join(lisp(folder) for folder in packages.iterdir())
        self.do(f"(setq load-path (append load-path '({folders}))) (require '{package})")

    def end_input(self):
        """At a bare end of input, Emacs 28 spins if its last system call was interrupted."""
        with contextlib.suppress(BrokenPipeError, ValueError), self.forms:
            self.forms.write(base64.b64encode(b"(kill-emacs 0)") + b"\n")

    def quit(self):
        """Ends Emacs as a user would, and waits until its server has gone too."""
        server = os.pidfd_open(self.server_id())
        self.end_input()
        self.process.wait(60)
        assert select.select([server], [], [], 60)[0]
        os.close(server)

    def server_id(self):
        return self("(process-id (jsonrpc--process (lockstep--server-connection "
                    "(car lockstep--servers))))")

    def close(self):
        """Returns all that Emacs printed."""
        self.end_input()
        try:
            self.process.wait(30)
        finally:
            self.process.kill()
            self.process.stdout.close()
        with self.messages:
            self.messages.seek(0)
            return self.messages.read().decode(errors="replace")
