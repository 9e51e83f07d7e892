"""JSON-RPC with a child process over its standard streams, in LSP's framing."""

from __future__ import annotations

import itertools
import json
import queue
import subprocess
import tempfile
import threading
from concurrent.futures import Future
from pathlib import Path
from typing import IO, Any, Callable, Iterator, Mapping, Sequence, TypeVar

T = TypeVar("T")

#: Only a test that is going to fail waits this long.
TIMEOUT = 90.0
#: A handler returns this to leave a request unanswered.
NO_ANSWER = object()


class RpcError(Exception):
    def __init__(self, code: int, message: str, data: Any = None) -> None:
        super().__init__(f"{code}: {message}")
        self.code, self.message, self.data = code, message, data


class Pending(Future[Any]):
    """A request that has been sent."""

    def __init__(self, request_id: int) -> None:
        super().__init__()
        self.id = request_id

    def wait(self) -> Any:
        return self.result(TIMEOUT)


def frame(message: Any) -> bytes:
    body = message if isinstance(message, bytes) else json.dumps(message).encode()
    return b"Content-Length: %d\r\n\r\n%s" % (len(body), body)


class Connection:
    """`handlers` answer the child's requests and hear its notifications, by method. They run in
    order on one thread of their own, so they may send requests but hold up later handlers."""

    def __init__(self, command: Sequence[str], cwd: Path, env: Mapping[str, str]) -> None:
        self.handlers: dict[str, Callable[[Any], Any]] = {}
        #: Everything that the child has sent, in order.
        self.messages: list[dict[str, Any]] = []
        #: Output that was not a frame, and exceptions from handlers.
        self.faults: list[str] = []
        self.changed = threading.Condition()
        self._stderr = tempfile.TemporaryFile()
        self.process = subprocess.Popen(command, cwd=cwd, env=env, stdin=subprocess.PIPE,
                                        stdout=subprocess.PIPE, stderr=self._stderr)
        self._ids = itertools.count(1)
        self._pending: dict[int, Pending] = {}
        self._writing = threading.Lock()
        self._inbox: queue.SimpleQueue[dict[str, Any] | None] = queue.SimpleQueue()
        self._ended = False
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()
        threading.Thread(target=self._handle, daemon=True).start()

    def send_bytes(self, data: bytes) -> None:
        assert self.process.stdin
        with self._writing:
            self.process.stdin.write(data)
            self.process.stdin.flush()

    def notify(self, method: str, params: Any = None) -> None:
        self.send_bytes(frame({"jsonrpc": "2.0", "method": method, "params": params or {}}))

    def start(self, method: str, params: Any = None) -> Pending:
        """Sends a request without waiting for its answer."""
        pending = Pending(next(self._ids))
        with self.changed:
            if self._ended:
                raise ConnectionError(f"the server has exited: {self.stderr()}")
            self._pending[pending.id] = pending
        self.send_bytes(frame({"jsonrpc": "2.0", "id": pending.id, "method": method,
                               "params": {} if params is None else params}))
        return pending

    def request(self, method: str, params: Any = None) -> Any:
        return self.start(method, params).wait()

    def received(self, method: str) -> list[Any]:
        """The params of each request or notification of that method so far."""
        return [one.get("params") for one in list(self.messages) if one.get("method") == method]

    def wait_until(self, condition: Callable[[], T]) -> T:
        """Returns the condition's first true value. It is tried again after each message."""
        with self.changed:
            self.changed.wait_for(lambda: self._ended or condition(), TIMEOUT)
            value = condition()
        if not value:
            raise TimeoutError(f"waited in vain; last messages: {str(self.messages[-4:])[:3000]}; "
                               f"stderr: {self.stderr()}; faults: {self.faults}")
        return value

    def memory_mib(self, field: str = "VmRSS") -> float:
        """`VmHWM` is the peak, which only Linux reports."""
        status = Path(f"/proc/{self.process.pid}/status")
        if not status.exists():
            return int(subprocess.check_output(["ps", "-orss=", str(self.process.pid)])) / 1024
        return int(status.read_text().split(field + ":")[1].split()[0]) / 1024

    def inotify_watches(self) -> int:
        folder = f"/proc/{self.process.pid}/fdinfo"
        listing = subprocess.run(["grep", "-rhs", "^inotify wd:", folder], capture_output=True)
        return len(listing.stdout.splitlines())

    def stderr(self) -> str:
        self._stderr.seek(0)
        return self._stderr.read().decode(errors="replace")

    def close(self) -> int:
        """Ends the child's input, and returns its exit code."""
        assert self.process.stdin
        try:
            with self._writing:
                self.process.stdin.close()
        except BrokenPipeError:
            pass
        try:
            return self.process.wait(TIMEOUT)
        finally:
            self.kill()

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()
        self._reader.join(TIMEOUT)

    def record(self, message: dict[str, Any]) -> None:
        """Called for each message as it arrives, before any waiter or handler sees it."""
        self.messages.append(message)

    def _messages(self, output: IO[bytes]) -> Iterator[dict[str, Any]]:
        while header := output.readline():
            if not header.startswith(b"Content-Length: ") or output.readline() != b"\r\n":
                self.faults.append(f"not a frame: {header!r}")
                continue
            length = int(header.split()[1])
            body = output.read(length)
            if len(body) == length:
                yield json.loads(body.decode())

    def _read(self) -> None:
        assert self.process.stdout
        with self.process.stdout as output:
            for message in self._messages(output):
                self._deliver(message)
        with self.changed:
            self._ended = True
            self.changed.notify_all()
        for pending in self._pending.values():
            pending.set_exception(ConnectionError(f"the server has exited: {self.stderr()}"))
        self._inbox.put(None)

    def _deliver(self, message: dict[str, Any]) -> None:
        with self.changed:
            self.record(message)
            self.changed.notify_all()
        if "method" in message:
            self._inbox.put(message)
        elif pending := self._pending.pop(message["id"], None):
            if "error" in message:
                pending.set_exception(RpcError(**message["error"]))
            else:
                pending.set_result(message["result"])

    def _handle(self) -> None:
        while message := self._inbox.get():
            try:
                answer = self._answer(message)
                if "id" in message and answer.get("result") is not NO_ANSWER:
                    self.send_bytes(frame({"jsonrpc": "2.0", "id": message["id"], **answer}))
            except (ConnectionError, ValueError):
                # The child has gone, or its input has been closed.
                return
            except Exception as error:
                self.faults.append(f"handling {message['method']}: {error!r}")

    def _answer(self, message: dict[str, Any]) -> dict[str, Any]:
        handler = self.handlers.get(message["method"])
        if handler is None:
            return {"error": {"code": -32601, "message": "unknown method"}}
        try:
            return {"result": handler(message.get("params"))}
        except RpcError as error:
            return {"error": {"code": error.code, "message": error.message}}
