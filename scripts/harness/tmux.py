"""A real terminal: a shell in a tmux server of its own."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

from .rpc import TIMEOUT
from .waiting import eventually

T = TypeVar("T")


class Tmux:
    PROMPT = "shell>"

    def __init__(self, socket: Path, cwd: Path, env: Mapping[str, str], columns: int = 80,
                 rows: int = 24) -> None:
        self._command = ["tmux", "-u", "-S", str(socket), "-f", os.devnull]
        self._cwd = cwd
        self._env = {**env, "LC_ALL": "C.UTF-8", "PS1": self.PROMPT + " "}
        # Unlike bash, this shell does not mend a terminal that a program leaves in raw mode.
        self.run("new-session", "-d", "-x", str(columns), "-y", str(rows), "sh", "-i")
        self.wait_for(self.PROMPT)

    def run(self, *words: str, text: str = "") -> str:
        return subprocess.run([*self._command, *words], cwd=self._cwd, env=self._env, check=True,
                              input=text, encoding="utf-8", capture_output=True,
                              timeout=TIMEOUT).stdout

    def type(self, text: str, *keys: str) -> None:
        """Types the text, and then presses the keys."""
        self.run("send-keys", "-l", "--", text, *((";", "send-keys", *keys) if keys else ()))

    def press(self, *keys: str) -> None:
        self.run("send-keys", *keys)

    def paste(self, text: str) -> None:
        self.run("load-buffer", "-", ";", "paste-buffer", "-p", text=text)

    def text(self, *options: str) -> str:
        """The scrollback and the screen."""
        return self.run("capture-pane", "-p", "-S", "-", *options).rstrip()

    def fact(self, name: str) -> str:
        return self.run("display-message", "-p", f"#{{{name}}}").strip()

    def wait_until(self, condition: Callable[[], T]) -> T:
        return eventually(condition, self.text)

    def wait_for(self, *wanted: str, without: str = "\0") -> str:
        """Returns the text once it has all that is wanted."""
        def look() -> str:
            text = self.text()
            return text if all(one in text for one in wanted) and without not in text else ""
        return self.wait_until(look)

    def close(self) -> None:
        self.run("kill-server")
