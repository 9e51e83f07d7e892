"""What a scripted provider can be told to answer, and what it records of a request."""

from __future__ import annotations

import enum
import json
import threading
from dataclasses import dataclass, field
from typing import Any, Callable, Iterable, Sequence, Union

from .logged_results import logged_results


class Fault(enum.Enum):
    """In place of a reply, or among the pieces of one."""

    STALL = "go silent until the client hangs up"
    CUT = "close the connection"


STALL, CUT = Fault.STALL, Fault.CUT


@dataclass
class Call:
    """A tool call. Arguments given as a string are sent as they are, JSON or not."""

    name: str
    arguments: dict[str, Any] | str = field(default_factory=dict[str, Any])
    id: str = ""

    def arguments_text(self) -> str:
        return self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments)


@dataclass
class StreamError:
    """Among a reply's pieces: the API's own way of failing after a 200."""

    message: str
    code: str = "invalid_request_error"


Piece = Union[str, threading.Event, Fault, StreamError]


@dataclass
class Reply:
    """Streamed as reasoning, text, then calls.

    `text` is one delta, or pieces: deltas, events to wait for, and faults. `stop` is "length",
    "refusal", or the API's own word. `usage` is (input, output, cached); by default a token is four
    bytes. `cache_write` is the part of the input that was written to the cache.
    """

    text: str | Iterable[Piece] = ""
    calls: Sequence[Call] = ()
    reasoning: str = ""
    stop: str | None = None
    usage: tuple[int, int, int] | None = None
    cache_write: int = 0


@dataclass
class HttpError:
    status: int
    message: str = "scripted error"
    headers: dict[str, str] = field(default_factory=dict)
    code: str | None = None


@dataclass
class Raw:
    """A body sent as it is: all at once, or in pieces with events and faults among them."""

    body: bytes | Iterable[bytes | threading.Event | Fault]
    status: int = 200
    headers: dict[str, str] = field(default_factory=lambda: {"Content-Type": "text/event-stream"})


@dataclass
class Message:
    """`role` is "user", "assistant" or "tool"."""

    role: str
    text: str = ""
    calls: list[Call] = field(default_factory=list)
    call_id: str = ""
    #: The reasoning, or its signature, as it was sent back.
    proofs: list[str] = field(default_factory=list)
    images: list[bytes] = field(default_factory=list)


@dataclass
class Request:
    """The same in all three APIs, but for `body`. Header names are in lower case."""

    api: str
    headers: dict[str, str]
    body: dict[str, Any]
    size: int
    #: `time.monotonic()` when all of it had arrived.
    time: float
    system: str = ""
    #: Each tool's name, with its `description` and `schema`.
    tools: dict[str, dict[str, Any]] = field(default_factory=dict)
    messages: list[Message] = field(default_factory=list)
    path: str = ""

    @property
    def model(self) -> str:
        """Vertex AI has it in the path."""
        in_path = self.path.rpartition("/models/")[2].removesuffix(":streamRawPredict")
        return self.body.get("model", in_path if self.on_vertex else "")

    @property
    def on_vertex(self) -> bool:
        return self.path.endswith(":streamRawPredict")

    @property
    def prompt(self) -> str:
        """The last user message."""
        return [message.text for message in self.messages if message.role == "user"][-1]

    @property
    def images(self) -> list[bytes]:
        return [image for message in self.messages for image in message.images]

    @property
    def result_texts(self) -> list[str]:
        """Every tool result so far, as the model reads it."""
        return [message.text for message in self.messages if message.role == "tool"]

    @property
    def last_text(self) -> str:
        return self.result_texts[-1]

    @property
    def results(self) -> list[Any]:
        """The JSON that was logged with each of `result_texts`. To test what the model is told,
        use those."""
        return logged_results([(message.call_id, message.text)
                               for message in self.messages if message.role == "tool"])

    @property
    def last_result(self) -> Any:
        return self.results[-1]

    @property
    def text(self) -> str:
        """The system prompt and all messages, for a test to search."""
        return "\n".join([self.system, *(message.text for message in self.messages)])


Answer = Union[str, Call, Sequence[Call], Reply, HttpError, Raw, Fault]
Step = Union[Answer, Callable[[Request], Answer]]
