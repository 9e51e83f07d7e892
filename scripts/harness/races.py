"""Patches that race with a typist, or with another process's writes. The tests run short races and
the benchmark long ones."""

from __future__ import annotations

import hashlib
import random
import re
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable

from .client import Lockstep
from .editor import Buffer, Editor

COUNTER = re.compile(r"count=(\d+);")


@dataclass
class Tally:
    #: Keystrokes or writes by the other party.
    made: int = 0
    lost: int = 0
    applied: int = 0
    rejected: int = 0


def _start_bump(server: Lockstep, name: str, seen: Any, whole: bool) -> Any:
    """Adds one to the file's counter, by an edit or by writing all of it as it was read."""
    counter = COUNTER.search(seen["content"])
    assert counter, seen
    old, new = counter[0], f"count={int(counter[1]) + 1};"
    change = ({"content": seen["content"].replace(old, new)} if whole
              else {"edits": [{"old": old, "new": new}]})
    return server.start_call("apply_patch",
                             files=[{"path": name, "digest": seen["digest"], **change}])


def _count(tally: Tally, result: Any, expected: tuple[str, ...]) -> None:
    assert result["ok"] or result["error"]["code"] in expected, result
    tally.applied += result["ok"]
    tally.rejected += not result["ok"]


class _LaggingEditor(Editor):
    """Holds its changes back, as a debouncing client does, and types at the worst moments."""

    def __init__(self, server: Lockstep, dice: random.Random) -> None:
        super().__init__(server, server.root)
        self.encoding, self.dice = server.editor.encoding, dice
        self.typed: list[str] = []
        self.held: list[dict[str, Any]] = []
        self.buffer = self.open("typed.txt")

    def report(self, buffer: Buffer, changes: list[dict[str, Any]]) -> None:
        buffer.version += 1
        self.held += changes

    def flush(self) -> None:
        with self.lock:
            if self.held:
                self.connection.notify("textDocument/didChange", {
                    "textDocument": {"uri": self.buffer.uri, "version": self.buffer.version},
                    "contentChanges": self.held})
                self.held = []

    def fidget(self) -> None:
        with self.lock:
            if self.dice.random() < 0.15:
                counter = COUNTER.search(self.buffer.text)
                assert counter
                at = self.dice.randrange(len(self.buffer.text) + 1)
                # Each key is a character of its own, of two UTF-16 units.
                self.typed.append(chr(0x20000 + len(self.typed)))
                self.type(self.buffer, self.typed[-1] + "\n" * (self.dice.random() < 0.02),
                          counter.end() if counter.start() < at < counter.end() else at)
            if self.dice.random() < 0.5:
                self.flush()

    def apply_edit(self, params: dict[str, Any]) -> dict[str, Any]:
        with self.lock:
            self.fidget()
            reply = super().apply_edit(params)
            self.fidget()
            self.flush()
            return reply

    def save(self, buffer: Buffer) -> None:
        with self.lock:
            self.flush()
            super().save(buffer)


def race_typist(server: Lockstep, patches: int, seed: int) -> Tally:
    (server.root / "typed.txt").write_text("top\n" * 3 + "count=0;\n" + "end\n" * 3)
    dice, tally = random.Random(seed), Tally()
    editor = _LaggingEditor(server, random.Random(seed + 1))
    for _ in range(patches):
        editor.fidget()
        seen = server.call("read_file", path="typed.txt")
        editor.fidget()
        pending = _start_bump(server, "typed.txt", seen, whole=dice.random() < 0.5)
        time.sleep(dice.random() / 500)
        editor.fidget()
        _count(tally, pending.wait(), ("stale",))
        if dice.random() < 0.1:
            editor.save(editor.buffer)
    editor.flush()
    text = editor.buffer.text
    assert f"count={tally.applied};" in text, "a patch was reported wrongly"
    assert (server.request("document/digest", {"uri": editor.buffer.uri})["digest"]
            == hashlib.sha256(text.encode()).hexdigest())
    tally.made, tally.lost = len(editor.typed), len(set(editor.typed) - set(text))
    return tally


def append(path: Path, line: str) -> None:
    with path.open("a") as file:
        file.write(line)


def save_by_rename(path: Path, line: str) -> None:
    staged = path.with_suffix(".saving")
    staged.write_text(path.read_text() + line)
    staged.replace(path)


def race_writer(server: Lockstep, write: Callable[[Path, str], None], writes: int,
                seed: int) -> Tally:
    """Aims a short burst of writes at a random moment of each patch."""
    path = server.root / "shared.txt"
    path.write_text("count=0;\n\n")
    dice, tally = random.Random(seed), Tally()
    span = 0.01

    def burst(delay: float, count: int) -> None:
        time.sleep(delay)
        for _ in range(count):
            write(path, f"{tally.made}\n")
            tally.made += 1

    while tally.made < writes:
        seen = server.call("read_file", path=path.name, limit=1)
        writer = threading.Thread(target=burst, args=(
            dice.random() * span * 1.3, min(dice.randint(1, 3), writes - tally.made)))
        started = time.monotonic()
        pending = _start_bump(server, path.name, seen, whole=False)
        writer.start()
        result = pending.wait()
        if result["ok"]:
            span = (span + time.monotonic() - started) / 2
        else:
            span *= 1.05
        writer.join()
        # io_error: the writer was descheduled for long with the file open.
        _count(tally, result, ("stale", "io_error"))
    tally.lost = len({str(line) for line in range(writes)} - set(path.read_text().split()))
    return tally
