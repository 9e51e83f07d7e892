"""A scripted model, served over loopback HTTP in any of the three APIs.

    with ScriptedProvider([
        Call("read_file", {"path": "a.txt"}),
        lambda request: f"Its digest is {request.last_result['digest']}.",
    ]) as provider:
        start_lockstep(provider.settings())

It is strict: what the real API would reject gets a 400, and fails the `with` block.
"""

from __future__ import annotations

import collections
import dataclasses
import itertools
import json
import secrets
import select
import socket
import socketserver
import ssl
import threading
import time
import traceback
from http.server import BaseHTTPRequestHandler
from typing import Any, Iterable, Sequence

from .provider_apis import APIS, Api, check_calls
from .provider_rules import AwsKey, Rejected, check_reasoning, check_tools, require
from .provider_script import (
    CUT, STALL, Answer, Call, Fault, HttpError, Message, Raw, Reply, Request, Step, StreamError)
from .rpc import TIMEOUT

__all__ = ["APIS", "CUT", "STALL", "AwsKey", "Call", "HttpError", "Message", "Raw", "Reply",
           "Request", "ScriptedProvider", "StreamError"]

POLL_SECONDS = 0.02


class ScriptedProvider:
    """Answers each request with the next step: an answer, or a function from the request to one.

    An answer is text, a `Call` or a list of them, a `Reply`, an `HttpError`, `Raw` bytes, `STALL`
    or `CUT`. `default` is the step once the others have run out. With `key`, a request without it
    gets 401. With `context_window`, a longer request gets the API's overflow error.
    """

    def __init__(self, steps: Iterable[Step] = (), *, api: str = "openai-chat",
                 default: Step | None = None, key: str | AwsKey | None = None,
                 context_window: int | None = None, models: Sequence[str] = ("model",),
                 tls: ssl.SSLContext | None = None) -> None:
        self.api, self.default, self.key = api, default, key
        self.context_window, self.models, self.tls = context_window, models, tls
        self.requests: list[Request] = []
        #: Why each request was rejected, and what each step raised.
        self.complaints: list[str] = []
        self.connections = 0
        #: What other paths answer, as JSON or by a function of the request's body.
        self.pages: dict[str, Any] = {}
        #: Set when a client hangs up before a reply has ended.
        self.abandoned = threading.Event()
        self.closed = threading.Event()
        self._steps = collections.deque(steps)
        self._changed = threading.Condition()
        self._raw_served = bytearray()
        self._proofs_due: dict[tuple[str, str, str], tuple[str, str]] = {}
        #: For each signature, the prefixes that it was given after.
        self._bound: dict[str, set[str]] = {}
        self._server = _Server(self)
        self.port: int = self._server.server_address[1]
        threading.Thread(
            target=self._server.serve_forever, args=(POLL_SECONDS,), daemon=True).start()

    @property
    def url(self) -> str:
        return f"{'https' if self.tls else 'http'}://127.0.0.1:{self.port}/v1"

    def settings(self, name: str = "scripted", **provider_settings: Any) -> dict[str, Any]:
        """Lockstep settings that choose this provider as `name`."""
        provider = {"api": self.api, "baseUrl": self.url, **provider_settings}
        return {"model": f"{name}/{self.models[0]}", "providers": {name: provider}}

    def add(self, *steps: Step) -> None:
        self._steps.extend(steps)

    def clear(self) -> None:
        """Drops the steps that have not been used."""
        self._steps.clear()

    def wait_for_requests(self, count: int, timeout: float = TIMEOUT) -> Request:
        """Returns the `count`th request once it has arrived."""
        with self._changed:
            if not self._changed.wait_for(lambda: len(self.requests) >= count, timeout):
                raise TimeoutError(f"{len(self.requests)} of {count} model requests arrived")
            return self.requests[count - 1]

    def close(self) -> None:
        self.closed.set()
        self._server.shutdown()
        self._server.server_close()

    def __enter__(self) -> ScriptedProvider:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        self.close()
        if self.complaints and error_type is None:
            raise AssertionError("The scripted provider objects:\n" + "\n".join(self.complaints))

    def admits(self, headers: dict[str, str]) -> bool:
        return not isinstance(self.key, str) or self.key == headers.get("x-api-key") or (
            headers.get("authorization") == f"Bearer {self.key}")

    def forget_reasoning(self) -> None:
        """Lets the reasoning so far be left out, as an API does once it has refused it."""
        self._proofs_due.clear()

    def bind_elsewhere(self, signature: str) -> None:
        """For a stored signature that was given after a prefix which no request has any more."""
        self._bound[signature] = set()

    def answer(self, api: Api, path: str, headers: dict[str, str], body: bytes) -> Raw | Fault:
        request = Request(api.name, headers, {}, len(body), time.monotonic(), path=path)
        if isinstance(self.key, AwsKey) and not self.key.signed(path, headers, body):
            return error_body(HttpError(403, "The signature does not match, or has expired."))
        try:
            self._read(api, request, body)
            return self._render(api, request, self._choose(api, request))
        except Rejected as rejection:
            complaint = str(rejection)
        except Exception:
            complaint = traceback.format_exc()
        self.complaints.append(complaint)
        return error_body(HttpError(400, complaint))

    def _read(self, api: Api, request: Request, body: bytes) -> None:
        require(request.headers.get("content-type") == "application/json", "the body is not JSON")
        request.body = json.loads(body)
        require(request.model and request.body.get("stream") is True, "model or stream is missing")
        api.read(request, lambda proof: bool(proof) and proof.encode() in self._raw_served)
        check_tools(request)
        check_reasoning(request)
        check_calls(request.messages, api.id_pattern)
        for message, prefix in zip(request.messages, api.prefixes(request)):
            require(all(prefix in self._bound.get(proof, {prefix}) for proof in message.proofs),
                    "Invalid signature: the thinking block is bound to a different conversation")
            for call in message.calls:
                key = (api.name, request.model, call.id)
                due, bound_to = self._proofs_due.get(key, (None, prefix))
                if bound_to != prefix:
                    # It could not be sent here, so it may stay out from now on.
                    self._proofs_due.pop(key, None)
                require(due is None or due in message.proofs or bound_to != prefix,
                        f"the reasoning before {call.id} was not sent back unchanged")

    def _choose(self, api: Api, request: Request) -> Answer:
        step: Step | None
        with self._changed:
            self.requests.append(request)
            self._changed.notify_all()
            if not self.admits(request.headers):
                return HttpError(401, "Incorrect API key provided.")
            if self.context_window and request.size // 4 > self.context_window:
                return api.overflow(request.size // 4, self.context_window)
            step = self._steps.popleft() if self._steps else self.default
        if step is None:
            return HttpError(400, "The script has no more replies.")
        return step(request) if callable(step) else step

    def _render(self, api: Api, request: Request, answer: Answer) -> Raw | Fault:
        if isinstance(answer, Raw):
            if isinstance(answer.body, (bytes, list)):
                pieces = [answer.body] if isinstance(answer.body, bytes) else answer.body
                self._raw_served += b"".join(p for p in pieces if isinstance(p, bytes))
            return answer
        if isinstance(answer, Fault):
            return answer
        if isinstance(answer, HttpError):
            return error_body(answer)
        if isinstance(answer, str):
            answer = Reply(answer)
        elif not isinstance(answer, Reply):
            answer = Reply(calls=[answer] if isinstance(answer, Call) else answer)
        calls = [dataclasses.replace(call, id=call.id or f"call_{secrets.token_hex(6)}")
                 for call in answer.calls]
        if answer.reasoning:
            proof, prefix = api.proof(request, answer.reasoning), api.prefixes(request)[-1]
            self._bound.setdefault(proof, set()).add(prefix)
            if calls:
                self._proofs_due[api.name, request.model, calls[0].id] = (proof, prefix)
        frames = api.stream(request, dataclasses.replace(answer, calls=calls))
        frames = itertools.takewhile(lambda frame: frame is not None, frames)
        return Raw(b"".join(frames) if isinstance(answer.text, str) else frames)


def json_body(value: Any, status: int = 200, headers: dict[str, str] | None = None) -> Raw:
    return Raw(json.dumps(value).encode(), status,
               {"Content-Type": "application/json", **(headers or {})})


def error_body(error: HttpError) -> Raw:
    body = {"error": {"message": error.message, "code": error.code}}
    return json_body(body, error.status, error.headers)


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, provider: ScriptedProvider) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.provider = provider

    def finish_request(self, request: Any, client_address: Any) -> None:
        self.provider.connections += 1
        try:
            if self.provider.tls:
                with self.provider.tls.wrap_socket(request, server_side=True) as secured:
                    super().finish_request(secured, client_address)
            else:
                super().finish_request(request, client_address)
        except OSError:
            self.provider.abandoned.set()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def log_message(self, *_: Any) -> None:
        pass

    def lower_case_headers(self) -> dict[str, str]:
        return {name.lower(): value for name, value in self.headers.items()}

    def respond_with_page(self, body: Any) -> None:
        page = self.server.provider.pages.get(self.path.split("?")[0])
        if page is None:
            self.respond(error_body(HttpError(404, f"There is no {self.path}.")))
        else:
            self.respond(json_body(page(body) if callable(page) else page))

    def do_GET(self) -> None:
        provider = self.server.provider
        path = self.path.split("?")[0]
        if path in provider.pages or not path.endswith("/models"):
            self.respond_with_page(None)
        elif not provider.admits(self.lower_case_headers()):
            self.respond(error_body(HttpError(401, "Incorrect API key provided.")))
        else:
            self.respond(json_body({"data": [{"id": name} for name in provider.models]}))

    def do_POST(self) -> None:
        length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        path = self.path.split("?")[0].replace(":streamRawPredict", "/messages")
        api = next((a for a in APIS.values() if path.endswith(a.path)), None)
        if len(body) < length or self.server.provider.closed.is_set():
            self.close_connection = True
        elif api is None:
            self.respond_with_page(body)
        else:
            provider = self.server.provider
            self.respond(provider.answer(api, self.path, self.lower_case_headers(), body))

    def respond(self, answer: Raw | Fault) -> None:
        if isinstance(answer, Fault):
            self.pause(answer)
            return
        headers = "".join(f"{name}: {value}\r\n" for name, value in answer.headers.items())
        head = f"HTTP/1.1 {answer.status} Scripted\r\n{headers}Transfer-Encoding: chunked\r\n\r\n"
        if isinstance(answer.body, bytes):
            self.wfile.write(head.encode() + chunk(answer.body) + b"0\r\n\r\n")
            return
        self.wfile.write(head.encode())
        for piece in answer.body:
            if isinstance(piece, bytes):
                self.wfile.write(chunk(piece))
            elif not self.pause(piece):
                return
        self.wfile.write(b"0\r\n\r\n")

    def pause(self, until: threading.Event | Fault) -> bool:
        """Returns whether to go on with the reply."""
        provider = self.server.provider
        event = threading.Event() if isinstance(until, Fault) else until
        while until is not CUT and not provider.closed.is_set():
            if event.wait(POLL_SECONDS):
                return True
            if select.select([self.connection], [], [], 0)[0]:
                provider.abandoned.set()
                break
        self.close_connection = True
        self.connection.shutdown(socket.SHUT_RDWR)
        return False


def chunk(data: bytes) -> bytes:
    return b"%x\r\n%s\r\n" % (len(data), data) if data else b""
