"""The other half of lockstep-terminal.el: an interactive Emacs, with its real command loop."""

import contextlib
import os
import socket
import subprocess
import threading
import time

from emacs_driver import CLIENT, HERE, Emacs, lisp

DEADLINE = 60
# Emacs wants a controlling terminal, which a session's leader gets by opening one.
ON_TERMINAL = 'exec "$@" <>"$0" >&0 2>&0'


def discard(screen):
    with contextlib.suppress(OSError):
        while os.read(screen, 65536):
            pass


class TerminalEmacs(Emacs):
    PRESS = "lockstep-terminal-press"

    def __init__(self, program, folder, env, scratch):
        self.screen, self.terminal = os.openpty()
        self.reader = threading.Thread(target=discard, args=[self.screen], daemon=True)
        self.reader.start()
        address = scratch / "emacs.sock"
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(str(address))
            listener.listen()
            listener.settimeout(DEADLINE)
            self.process = subprocess.Popen(
                ["sh", "-c", ON_TERMINAL, os.ttyname(self.terminal), program, "-Q", "-nw",
                 "--eval", "(setq native-comp-deferred-compilation nil)",
                 "-L", CLIENT, "-L", HERE, "-l", "lockstep-terminal",
                 "--eval", f"(lockstep-terminal-serve {lisp(address)})"],
                cwd=folder, start_new_session=True,
                env={**env, "LC_ALL": "C.UTF-8", "TERM": "vt100", "LINES": "40", "COLUMNS": "160"})
            with listener.accept()[0] as connection:
                self.forms = self.replies = connection.makefile("rwb")

    def wait(self, form):
        """Emacs goes on with its own loop meanwhile."""
        deadline = time.monotonic() + DEADLINE
        while (value := self(form)) is None:
            assert time.monotonic() < deadline, f"Waited in vain for {form}\n{self.log()}"
            time.sleep(0.01)
        return value

    def log(self):
        return self('(with-current-buffer "*Messages*" (buffer-string))')

    def close(self):
        try:
            return self.log()
        finally:
            self.forms.close()
            try:
                self.process.wait(30)
            finally:
                self.process.kill()
                os.close(self.terminal)
                self.reader.join(DEADLINE)
                os.close(self.screen)
