"""Finds the JSON of a tool's result in the sessions' logs, from the text that a model was sent."""

from __future__ import annotations

import json
import threading
from pathlib import Path
from typing import Any, Sequence

#: The provider's id for a call, and the text of its result.
Sent = tuple[str, str]

_lock = threading.Lock()
#: For each state folder, its sessions' logs.
_watched: dict[Path, dict[Path, _Log]] = {}


class _Log:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.results: dict[Sent, Any] = {}
        self._offset = 0
        self._provider_ids: dict[str, str] = {}

    def catch_up(self) -> None:
        with self.path.open("rb") as file:
            file.seek(self._offset)
            for line in file:
                if not line.endswith(b"\n"):
                    break
                self._offset += len(line)
                if b'"tool.finished"' in line or b'"toolCalls"' in line:
                    self._apply(json.loads(line, object_hook=self._restored)["event"])

    def _restored(self, value: dict[str, Any]) -> Any:
        if "$blob" not in value or "$literal" in value:
            return value
        return (self.path.parent / "blobs" / value["$blob"]).read_bytes().decode(errors="replace")

    def _apply(self, event: dict[str, Any]) -> None:
        data = event["data"]
        if event["type"] == "model.message":
            self._provider_ids.update(
                (call.get("callId"), call["id"]) for call in data.get("toolCalls", []))
        elif event["type"] == "tool.finished" and "content" in data:
            text = ""
            for part in data["content"]:
                text += ("\n" if text and part["type"] == "image" else "") + part.get("text", "")
            call = self._provider_ids.get(data["callId"], data["callId"])
            self.results[call, text] = data["result"]


def watch(state: Path) -> None:
    """Adds a state folder to those that are searched, for as long as its home folder exists."""
    with _lock:
        for folder in [one for one in _watched if not one.parents[2].exists()]:
            del _watched[folder]
        _watched.setdefault(state, {})


def logged_results(sent: Sequence[Sent]) -> list[Any]:
    """A text that no log has is parsed if it is JSON, as a foreign tool's result is."""
    known: dict[Sent, Any] = {}
    with _lock:
        for state, logs in _watched.items():
            for path in state.glob("sessions/*/events.jsonl"):
                log = logs.setdefault(path, _Log(path))
                log.catch_up()
                known.update(log.results)
    return [known[one] if one in known else _parsed(one[1]) for one in sent]


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text
