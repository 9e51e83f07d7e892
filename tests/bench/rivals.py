"""Lockstep and `codex app-server` behind one interface, and the model that both talk to."""

import itertools
import json
import queue
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness.client import scratch_environment
from harness.rpc import frame

CODEX_SETTINGS = """\
model = "gpt-5.5"
model_provider = "bench"
sandbox_mode = "workspace-write"
approval_policy = "never"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features.plugins = false
model_providers.bench = {{ name = "bench", base_url = "{url}", wire_api = "responses" }}
"""
ids = itertools.count()


def stream_of(item, deltas=()):
    """A Responses stream with one output item."""
    item = {"id": f"item_{next(ids)}", **item}
    start = {**item, "content": []} if item["type"] == "message" else item
    usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
    events = [{"type": "response.created", "response": {"id": "r"}},
              {"type": "response.output_item.added", "output_index": 0, "item": start},
              *({"type": "response.output_text.delta", "item_id": item["id"], "output_index": 0,
                 "content_index": 0, "delta": delta} for delta in deltas),
              {"type": "response.output_item.done", "output_index": 0, "item": item},
              {"type": "response.completed",
               "response": {"id": "r", "status": "completed", "output": [item], "usage": usage}}]
    return "".join(f"event: {one['type']}\ndata: {json.dumps(one)}\n\n" for one in events).encode()


def text_reply(deltas):
    return stream_of({"type": "message", "role": "assistant",
                      "content": [{"type": "output_text", "text": "".join(deltas)}]}, deltas)


def call_reply(name, arguments):
    return stream_of({"type": "function_call", "call_id": f"call_{next(ids)}", "name": name,
                      "arguments": json.dumps(arguments)})


class Model(ThreadingHTTPServer):
    """Sends bodies made beforehand, so that its own work is not what is measured."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), ModelHandler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.replies = queue.SimpleQueue()
        #: When each request had arrived, which is when its reply began, and its body.
        self.requests = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, request, client_address):
        """An agent that exits resets its idle connection."""


class ModelHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.requests.append((time.perf_counter(), body))
        reply = self.server.replies.get()
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n"
                         b"Content-Length: %d\r\n\r\n%s" % (len(reply), reply))

    def log_message(self, *_):
        pass


class Agent:
    """Reads on the caller's thread, and parses only the messages that it waits for."""

    def __init__(self, command, model, root, home):
        self.command, self.model, self.root = command, model, root
        self.env = scratch_environment(home)

    def spawn(self, *words):
        self.process = subprocess.Popen([*self.command, *words], cwd=self.root, env=self.env,
                                        stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                        stderr=subprocess.DEVNULL)

    def send(self, message):
        self.process.stdin.write(self.encode({"jsonrpc": "2.0", **message}))
        self.process.stdin.flush()

    def until(self, sign):
        while sign not in (message := self.receive()):
            assert message, f"{self.name} has exited"
        return json.loads(message)

    def request(self, method, params):
        name = f"request-{next(ids)}"
        self.send({"id": name, "method": method, "params": params})
        return self.until(f'"{name}"'.encode())["result"]

    def close(self):
        self.process.stdin.close()
        self.process.stdout.read()
        self.process.wait()


class LockstepAgent(Agent):
    name = "Lockstep"
    encode = staticmethod(frame)

    def receive(self):
        header = self.process.stdout.readline() + self.process.stdout.readline()
        return header and self.process.stdout.read(int(header.split()[1]))

    def start(self, **settings):
        self.spawn("serve")
        self.request("initialize", {
            "rootUri": self.root.as_uri(),
            "capabilities": {"experimental": {"lockstep": {"version": 1}}},
            "initializationOptions": {**settings, "model": "bench/gpt-5.5", "providers": {
                "bench": {"api": "openai-responses", "baseUrl": self.model.url}}}})

    def open_session(self):
        self.session = self.request("session/new", {})["sessionId"]

    def turn(self):
        self.send({"id": 0, "method": "session/prompt",
                   "params": {"sessionId": self.session, "text": "Go"}})
        ending = self.until(b'"type":"turn.finished"')["params"]["event"]["data"]
        assert ending["reason"] == "completed", ending

    command_succeeded = "[exit 0"

    @staticmethod
    def command_reply(command="true"):
        return call_reply("run_command", {"command": command})

    @staticmethod
    def search_reply(pattern):
        return call_reply("search", {"pattern": pattern})

    @staticmethod
    def read_reply(path, first, lines):
        return call_reply("read_file", {"path": path, "offset": first, "limit": lines})

    @staticmethod
    def patch_reply(patch):
        return call_reply("apply_patch", {"patch": patch})


class CodexAgent(Agent):
    name = "Codex"

    def __init__(self, command, model, root, home):
        super().__init__(command, model, root, home)
        (home / ".codex").mkdir(exist_ok=True)
        (home / ".codex/config.toml").write_text(CODEX_SETTINGS.format(url=model.url))

    @staticmethod
    def encode(message):
        return json.dumps(message).encode() + b"\n"

    def receive(self):
        return self.process.stdout.readline()

    def start(self):
        self.spawn("app-server")
        self.request("initialize", {"clientInfo": {"name": "bench", "version": "1"}})

    def open_session(self):
        self.send({"method": "initialized"})
        self.thread = self.request("thread/start", {"cwd": str(self.root)})["thread"]["id"]

    def turn(self):
        self.send({"id": 0, "method": "turn/start",
                   "params": {"threadId": self.thread, "input": [{"type": "text", "text": "Go"}]}})
        ending = self.until(b'"turn/completed"')["params"]["turn"]
        assert ending["status"] == "completed", ending

    command_succeeded = "exited with code 0"

    @staticmethod
    def command_reply(command="true"):
        return call_reply("exec_command", {"cmd": command, "login": False})

    def search_reply(self, pattern):
        return self.command_reply(f"rg -n {pattern} .")

    def read_reply(self, path, first, lines):
        return self.command_reply(f"sed -n {first},{first + lines - 1}p {path}")

    @staticmethod
    def patch_reply(patch):
        return stream_of({"type": "custom_tool_call", "call_id": f"call_{next(ids)}",
                          "name": "apply_patch", "input": patch})
