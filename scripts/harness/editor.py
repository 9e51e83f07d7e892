"""A simulated native editor: buffers that are typed in, and edited only at the exact version."""

from __future__ import annotations

import re
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .rpc import Connection
from .waiting import eventually

UNIT_BYTES = {"utf-8": 1, "utf-16": 2, "utf-32": 4}
LINE_END = re.compile(r"\r\n|\r|\n")


@dataclass
class Buffer:
    path: Path
    uri: str
    text: str
    version: int = 1


class Editor:
    """Offsets count characters of `Buffer.text`; the wire gets the agreed encoding."""

    def __init__(self, connection: Connection, root: Path) -> None:
        self.connection, self.root = connection, root
        self.encoding = "utf-16"
        self.buffers: dict[str, Buffer] = {}
        self.diagnostics: list[dict[str, Any]] = []
        self.lock = threading.RLock()
        connection.handlers.update({
            "workspace/applyEdit": self.apply_edit,
            "document/save": self.save_if_current,
            "document/reload": self.reload_if_current,
            "editor/diagnostics": lambda params: {"diagnostics": [
                one for one in self.diagnostics if params.get("uri") in (None, one["uri"])]},
        })

    def open(self, name: str | Path, text: str | None = None, version: int = 1) -> Buffer:
        path = self.root / name
        if text is None:
            text = path.read_bytes().decode("utf-8-sig")
        buffer = self.buffers[path.as_uri()] = Buffer(path, path.as_uri(), text, version)
        self.connection.notify("textDocument/didOpen", {"textDocument": {
            "uri": buffer.uri, "languageId": "plaintext", "version": version, "text": text}})
        return buffer

    def close(self, buffer: Buffer) -> None:
        del self.buffers[buffer.uri]
        self.connection.notify("textDocument/didClose", {"textDocument": {"uri": buffer.uri}})

    def type(self, buffer: Buffer, text: str, at: int | None = None, replacing: int = 0) -> None:
        """Types at that offset, or at the end."""
        with self.lock:
            start = len(buffer.text) if at is None else at
            span = {"start": self.position(buffer.text, start),
                    "end": self.position(buffer.text, start + replacing)}
            buffer.text = buffer.text[:start] + text + buffer.text[start + replacing:]
            self.report(buffer, [{"range": span, "text": text}])

    def save(self, buffer: Buffer) -> None:
        with self.lock:
            buffer.path.write_bytes(buffer.text.encode())
            self.connection.notify("textDocument/didSave", {"textDocument": {"uri": buffer.uri}})

    def wait_for_text(self, buffer: Buffer, text: str) -> None:
        """Returns once the buffer has it, and the change has been reported."""
        def has_text() -> bool:
            with self.lock:
                return buffer.text == text

        eventually(has_text, lambda: buffer.text)

    def report(self, buffer: Buffer, changes: list[dict[str, Any]]) -> None:
        buffer.version += 1
        self.connection.notify("textDocument/didChange", {
            "textDocument": {"uri": buffer.uri, "version": buffer.version},
            "contentChanges": changes})

    def position(self, text: str, offset: int) -> dict[str, int]:
        ends = [end.end() for end in LINE_END.finditer(text, 0, offset)]
        line = text[ends[-1] if ends else 0:offset]
        return {"line": len(ends), "character": len(self._encode(line)) // self._unit()}

    def offset(self, text: str, position: dict[str, int]) -> int:
        start = ([0] + [end.end() for end in LINE_END.finditer(text)])[position["line"]]
        line = self._encode(LINE_END.split(text[start:], 1)[0])
        return start + len(line[:position["character"] * self._unit()].decode(self._codec()))

    def apply_edit(self, params: dict[str, Any]) -> dict[str, Any]:
        with self.lock:
            changes = params["edit"]["documentChanges"]
            if not all(self._current(change["textDocument"]) for change in changes):
                return {"applied": False, "failureReason": "the buffer has changed"}
            for change in changes:
                buffer = self.buffers[change["textDocument"]["uri"]]
                backwards = change["edits"][::-1]
                for edit in backwards:
                    start, end = (self.offset(buffer.text, edit["range"][side])
                                  for side in ("start", "end"))
                    buffer.text = buffer.text[:start] + edit["newText"] + buffer.text[end:]
                self.report(buffer, [{"range": edit["range"], "text": edit["newText"]}
                                     for edit in backwards])
            return {"applied": True}

    def save_if_current(self, params: dict[str, Any]) -> dict[str, bool]:
        with self.lock:
            buffer = self._current(params)
            if buffer:
                self.save(buffer)
            return {"saved": buffer is not None}

    def reload_if_current(self, params: dict[str, Any]) -> None:
        with self.lock:
            buffer = self._current(params)
            if buffer and buffer.path.exists():
                buffer.text = buffer.path.read_bytes().decode("utf-8-sig", "replace")
                self.report(buffer, [{"text": buffer.text}])

    def _current(self, document: dict[str, Any]) -> Buffer | None:
        buffer = self.buffers.get(document["uri"])
        return buffer if buffer and buffer.version == document["version"] else None

    def _codec(self) -> str:
        return self.encoding if self.encoding == "utf-8" else f"{self.encoding}-le"

    def _unit(self) -> int:
        return UNIT_BYTES[self.encoding]

    def _encode(self, text: str) -> bytes:
        return text.encode(self._codec())
