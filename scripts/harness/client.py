"""`lockstep serve`, driven as an editor drives it."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, Callable, Mapping, Sequence

from .editor import Editor
from .logged_results import watch
from .rpc import Connection, Pending

Event = dict[str, Any]

INHERITED = ("PATH", "LANG", "ASAN_OPTIONS", "UBSAN_OPTIONS", "TSAN_OPTIONS")


def scratch_environment(home: Path) -> dict[str, str]:
    """One with no keys, proxies or settings of the real user."""
    home.mkdir(parents=True, exist_ok=True)
    inherited = {name: os.environ[name] for name in INHERITED if name in os.environ}
    state = home / ".local/state/lockstep"
    watch(state)
    return {**inherited, "HOME": str(home), "XDG_CONFIG_HOME": str(home / ".config"),
            "LOCKSTEP_HOME": str(state)}


class Lockstep(Connection):
    """The methods that concern a session use `session`, which is made on first use.

    `approve` answers each approval as it comes: it is a decision, or a function from the event's
    data to a decision or to more params for `approval/respond`. With None, approvals stay open.
    """

    def __init__(self, command: Sequence[str], root: Path, env: Mapping[str, str],
                 flags: Sequence[str] = ()) -> None:
        self.root, self.env = root, env
        self.approve: str | Callable[[dict[str, Any]], Any] | None = None
        self.on_event: Callable[[Event], None] | None = None
        self._session: str | None = None
        self._events: dict[str, list[Event]] = {}
        super().__init__([*command, "serve", *flags], root if root.exists() else Path("/"), env)
        self.editor = Editor(self, root)
        self.handlers["session/event"] = self._heard

    def initialize(self, settings: Mapping[str, Any] | None = None, *, native: bool = True,
                   encodings: Sequence[str] = (), capabilities: Mapping[str, Any] | None = None,
                   **params: Any) -> Any:
        offered = {"workspace": {"applyEdit": True, "workspaceEdit": {"documentChanges": True}},
                   "general": {"positionEncodings": list(encodings) or ["utf-16"]},
                   "experimental": {"lockstep": {"version": 1}} if native else {},
                   **(capabilities or {})}
        result = self.request("initialize", {
            "processId": os.getpid(), "rootUri": self.root.as_uri(), "capabilities": offered,
            "initializationOptions": settings, **params})
        self.editor.encoding = result["capabilities"]["positionEncoding"]
        self.notify("initialized")
        return result

    @property
    def session(self) -> str:
        return self._session or self.new_session()

    def new_session(self, **params: Any) -> str:
        session: str = self.request("session/new", params)["sessionId"]
        self._session = session
        return session

    def load(self, session: str, method: str = "session/load", **params: Any) -> list[Event]:
        """Makes it the current session, and returns all of its events."""
        self._session = session
        events: list[Event] = []
        while True:
            page = self.ask(method, afterSeq=len(events), **params)
            events += [entry["event"] for entry in page["events"]]
            if not page["more"]:
                return events

    def attach(self, session: str) -> list[Event]:
        """As `load`, but another server may hold it."""
        return self.load(session, "session/attach")

    def ask(self, method: str, **params: Any) -> Any:
        """A request about the current session."""
        return self.request(method, {"sessionId": self.session, **params})

    def start_call(self, tool: str, **arguments: Any) -> Pending:
        return self.start("tool/call",
                          {"sessionId": self.session, "name": tool, "arguments": arguments})

    def call(self, tool: str, **arguments: Any) -> Any:
        return self.start_call(tool, **arguments).wait()

    def start_turn(self, text: str, **params: Any) -> str:
        turn: str = self.ask("session/prompt", text=text, **params)["turnId"]
        return turn

    def finish(self, turn: str) -> Any:
        """Waits for the turn's `turn.finished`, and returns its data."""
        return self.wait_for("turn.finished", lambda event: event["turnId"] == turn)["data"]

    def prompt(self, text: str, **params: Any) -> Any:
        return self.finish(self.start_turn(text, **params))

    def events(self, event_type: str | None = None) -> list[Event]:
        """Those that have been sent for the current session."""
        return [event for event in list(self._events.get(self.session, []))
                if event_type in (None, event["type"])]

    def data(self, event_type: str) -> list[Any]:
        return [event["data"] for event in self.events(event_type)]

    def wait_for(self, event_type: str, condition: Callable[[Event], Any] = bool) -> Event:
        """The current session's latest such event, once there is one."""
        events = self._events.setdefault(self.session, [])
        return self.wait_until(lambda: [
            event for event in events if event["type"] == event_type and condition(event)])[-1]

    def open_approval(self) -> Any:
        """Waits for an approval that has not been resolved, and returns its data."""
        return self.wait_for("approval.requested", lambda event: event["data"]["approvalId"] not in
                             [one["approvalId"] for one in self.data("approval.resolved")])["data"]

    def respond(self, approval: dict[str, Any], decision: str, **params: Any) -> None:
        self.ask("approval/respond", approvalId=approval["approvalId"], decision=decision, **params)

    def streamed(self, kind: str) -> str:
        return "".join(delta["text"] for delta in self.received("session/delta")
                       if delta["kind"] == kind)

    def forget(self) -> None:
        """Drops what has been received, which a long run would otherwise search through."""
        with self.changed:
            self.messages.clear()
            self._events.clear()

    def record(self, message: dict[str, Any]) -> None:
        super().record(message)
        if message.get("method") == "session/event":
            params = message["params"]
            self._events.setdefault(params["sessionId"], []).append(params["event"])

    def _heard(self, params: dict[str, Any]) -> None:
        event = params["event"]
        if self.on_event:
            self.on_event(event)
        if event["type"] == "approval.requested" and self.approve:
            answer = self.approve(event["data"]) if callable(self.approve) else self.approve
            self.start("approval/respond", {
                "sessionId": params["sessionId"], "approvalId": event["data"]["approvalId"],
                **({"decision": answer} if isinstance(answer, str) else answer)})
