"""A provider that hands each request to whoever answers it, through files in a folder.

The evaluation writes N.request and waits for N.reply. The answerer needs one command:

    python3 -m evaluation.relay FOLDER          # prints the open request
    python3 -m evaluation.relay FOLDER REPLY    # answers it, and prints the next; - reads the input
"""

from __future__ import annotations

import difflib
import json
import sys
import time
from pathlib import Path
from typing import Any

from harness.provider import Call, Message, Reply, Request

POLL_SECONDS = 0.05
ENDED = "ended"
FORM = '{"text": "...", "calls": [{"name": "...", "arguments": {...}}]}'


def publish(file: Path, text: str) -> None:
    """So that a reader never sees half of it."""
    draft = file.with_suffix(".draft")
    draft.write_text(text, encoding="utf-8")
    draft.rename(file)


def parse_reply(text: str) -> Reply:
    """Raises ValueError."""
    try:
        given = json.loads(text)
        reply = Reply(given.get("text", ""), [Call(call["name"], call["arguments"])
                                              for call in given.get("calls", [])])
        if isinstance(reply.text, str) and (reply.text or reply.calls):
            return reply
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{error!r}. A reply is {FORM}") from None
    raise ValueError(f"A reply is {FORM}")


class Relay:
    """A step for `ScriptedProvider`. It shows the answerer only what they have not seen yet."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.count = 0
        self._seen: list[Any] = []
        self._preamble = ""
        folder.mkdir(parents=True)

    def __call__(self, request: Request) -> Reply:
        self.count += 1
        publish(self.folder / f"{self.count}.request", self._news(request))
        reply = self.folder / f"{self.count}.reply"
        while not reply.exists():
            time.sleep(POLL_SECONDS)
        return parse_reply(reply.read_text(encoding="utf-8"))

    def end(self) -> None:
        publish(self.folder / ENDED, "")

    def _news(self, request: Request) -> str:
        whole = [request.system, request.tools, *request.messages]
        if self._seen and whole[:len(self._seen)] == self._seen:
            # The answerer wrote the assistant's message.
            parts = [self._shown(message) for message in request.messages[len(self._seen) - 2:]
                     if message.role != "assistant"]
        else:
            parts = [f"=== A NEW CONVERSATION\nReply with {FORM}. A reply with no calls ends it.",
                     self._news_of_preamble(request), *map(self._shown, request.messages)]
        self._seen = whole
        return "\n\n".join(parts) + "\n"

    def _news_of_preamble(self, request: Request) -> str:
        """The system prompt and the tools: whole the first time, and then what differs."""
        tools = "\n".join(f"{name}: {json.dumps(tool)}" for name, tool in request.tools.items())
        whole = f"=== SYSTEM\n{request.system}\n\n=== TOOLS\n{tools}"
        if not self._preamble:
            self._preamble = whole
            return whole
        diff = list(difflib.unified_diff(self._preamble.split("\n"), whole.split("\n"), n=0))[2:]
        changes = [line for line in diff if not line.startswith("@@")]
        heading = f"=== SYSTEM AND TOOLS\nAs in {self.folder / '1.request'}"
        return "\n".join([heading + (", but for these lines:" if changes else "."), *changes])

    @staticmethod
    def _shown(message: Message) -> str:
        calls = [f"\n{call.name} {call.arguments_text()}" for call in message.calls]
        images = "\n[The relay passes on no images.]" if message.images else ""
        return f"=== {message.role.upper()}\n{message.text}{''.join(calls)}{images}"


def open_request(folder: Path) -> Path | None:
    """Waits for one. None once the evaluation has ended."""
    while not (folder / ENDED).exists():
        request = folder / f"{len(list(folder.glob('*.reply'))) + 1}.request"
        if request.exists():
            return request
        time.sleep(POLL_SECONDS)
    return None


def main(words: list[str]) -> int:
    if len(words) not in (1, 2) or not Path(words[0]).is_dir():
        print(__doc__, file=sys.stderr)
        return 2
    folder = Path(words[0])
    if words[1:] and (request := open_request(folder)):
        text = sys.stdin.read() if words[1] == "-" else words[1]
        try:
            parse_reply(text)
        except ValueError as error:
            print(f"Not sent: {error}", file=sys.stderr)
            return 2
        publish(request.with_suffix(".reply"), text)
    request = open_request(folder)
    print(request.read_text(encoding="utf-8") if request else "The evaluation has ended.")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
