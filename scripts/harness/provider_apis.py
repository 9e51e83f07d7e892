"""The three model APIs from the server's side: what each accepts, and how each streams."""

from __future__ import annotations

import base64
import hashlib
import json
import re
from typing import Any, Callable, Iterator

from .provider_rules import TOOL_NAME, require
from .provider_script import Call, HttpError, Message, Piece, Reply, Request, StreamError

Frames = Iterator[Any]
Json = dict[str, Any]


def sign(request: Request, reasoning: str) -> str:
    """Holds only for the API and model that made it."""
    return "sig" + hashlib.sha256(f"{request.api} {request.model} {reasoning}".encode()).hexdigest()


def frame(data: Json, named: bool = True) -> bytes:
    name = f"event: {data['type']}\n" if named else ""
    return f"{name}data: {json.dumps(data, separators=(',', ':'))}\n\n".encode()


def halves(text: str) -> list[str]:
    return [half for half in (text[: len(text) // 2], text[len(text) // 2:]) if half]


def joined(content: str | list[Json] | None) -> str:
    if isinstance(content, list):
        return "".join(part.get("text", "") for part in content)
    return content or ""


def images_in(content: str | list[Json] | None, part_type: str) -> list[bytes]:
    """Each API has its own `part_type` for them, and takes no other's."""
    images = []
    for part in content if isinstance(content, list) else []:
        if "image" not in part["type"]:
            continue
        require(part["type"] == part_type, f"unknown part {part['type']}")
        if part_type == "image":
            mime_type, data = part["source"]["media_type"], part["source"]["data"]
        else:
            url = part["image_url"]["url"] if part_type == "image_url" else part["image_url"]
            mime_type, data = url.removeprefix("data:").split(";base64,")
        images.append(base64.b64decode(data, validate=True))
        start = {"image/png": b"\x89PNG", "image/jpeg": b"\xff\xd8"}[mime_type]
        require(images[-1].startswith(start), f"the image is not {mime_type}")
    return images


def check_calls(messages: list[Message], id_pattern: str) -> None:
    """Every call is answered once, at once, and nothing else is."""
    require(messages, "the conversation is empty")
    waiting: list[str] = []
    for message in messages:
        if message.role == "tool":
            require(message.call_id in waiting, f"result {message.call_id!r} answers no call")
            waiting.remove(message.call_id)
            continue
        require(not waiting, f"tool calls {waiting} have no result")
        waiting = [call.id for call in message.calls]
        require(len(set(waiting)) == len(waiting), f"tool call ids repeat: {waiting}")
        for call in message.calls:
            require(re.fullmatch(id_pattern, call.id), f"bad tool call id {call.id!r}")
            require(re.fullmatch(TOOL_NAME, call.name), f"bad tool name {call.name!r}")
            require(isinstance(call.arguments, dict), f"arguments of {call.id} are no object")
    require(not waiting, f"tool calls {waiting} have no result")
    require(messages[-1].role != "assistant", "the conversation ends with the assistant")


class Api:
    name = ""
    path = ""
    id_pattern = ""

    def read(self, request: Request, was_served: Callable[[str], bool]) -> None:
        """Fills in the neutral form. `was_served` knows the signatures of raw replies."""
        raise NotImplementedError

    def stream(self, request: Request, reply: Reply) -> Frames:
        """Bytes, with the reply's events and faults in their places."""
        raise NotImplementedError

    def delta(self, text: str, reply: Reply) -> bytes:
        raise NotImplementedError

    def error_frame(self, error: StreamError) -> bytes:
        return frame({"type": "error", "error": {"type": error.code, "message": error.message}})

    def overflow(self, tokens: int, limit: int) -> HttpError:
        raise NotImplementedError

    def proof(self, request: Request, reasoning: str) -> str:
        """What must come back with the calls that followed this reasoning."""
        return sign(request, reasoning)

    def prefixes(self, request: Request) -> list[str]:
        """What a signature is bound to, in each message and then in the reply."""
        return [""] * (len(request.messages) + 1)

    def text_frames(self, reply: Reply, said: list[str]) -> Frames:
        pieces: Any = [reply.text] if isinstance(reply.text, str) else reply.text
        piece: Piece
        for piece in pieces:
            if isinstance(piece, str):
                said.append(piece)
                yield self.delta(piece, reply)
            elif isinstance(piece, StreamError):
                yield self.error_frame(piece)
                yield None
            else:
                yield piece

    @staticmethod
    def usage(request: Request, reply: Reply, said: list[str]) -> tuple[int, int, int]:
        written = [reply.reasoning, *said, *(call.arguments_text() for call in reply.calls)]
        return reply.usage or (request.size // 4, sum(map(len, written)) // 4 + 1, 0)


class Chat(Api):
    name, path, id_pattern = "openai-chat", "/chat/completions", r".{1,40}"

    def read(self, request: Request, was_served: Callable[[str], bool]) -> None:
        require(request.body.get("tools") != [], "tools must not be empty")
        for tool in request.body.get("tools", []):
            function = tool["function"]
            request.tools[function["name"]] = {
                "description": function["description"], "schema": function["parameters"]}
        for item in request.body["messages"]:
            require(item.get("tool_calls") != [], "tool_calls must not be empty")
            require(item["role"] == "tool" or item.get("content") or item.get("tool_calls"),
                    "a message is empty")
            message = Message(item["role"], joined(item.get("content")))
            if message.role == "system":
                request.system += message.text
                continue
            require(message.role in ("user", "assistant", "tool"), f"bad role {message.role}")
            message.call_id = item.get("tool_call_id", "")
            message.images = images_in(item.get("content"), "image_url")
            require(message.role == "user" or not message.images, "only a user may send images")
            message.proofs = [item["reasoning_content"]] if "reasoning_content" in item else []
            for call in item.get("tool_calls", []):
                function = call["function"]
                arguments = json.loads(function["arguments"])
                message.calls.append(Call(function["name"], arguments, call["id"]))
            request.messages.append(message)

    @staticmethod
    def chunk(delta: Json, finish: str | None = None) -> bytes:
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return frame({"object": "chat.completion.chunk", "choices": [choice]}, named=False)

    def delta(self, text: str, reply: Reply) -> bytes:
        return self.chunk({"refusal" if reply.stop == "refusal" else "content": text})

    def error_frame(self, error: StreamError) -> bytes:
        return frame({"error": {"code": error.code, "message": error.message}}, named=False)

    def proof(self, request: Request, reasoning: str) -> str:
        return reasoning

    def stream(self, request: Request, reply: Reply) -> Frames:
        said: list[str] = []
        yield self.chunk({"role": "assistant", "content": ""})
        for half in halves(reply.reasoning):
            yield self.chunk({"reasoning_content": half})
        yield from self.text_frames(reply, said)
        for index, call in enumerate(reply.calls):
            function = {"name": call.name, "arguments": ""}
            first = {"index": index, "id": call.id, "type": "function", "function": function}
            yield self.chunk({"tool_calls": [first]})
            for half in halves(call.arguments_text()):
                fragment = {"index": index, "function": {"arguments": half}}
                yield self.chunk({"tool_calls": [fragment]})
        finish = "tool_calls" if reply.calls else "stop"
        yield self.chunk({}, finish if reply.stop in (None, "refusal") else reply.stop)
        if request.body.get("stream_options", {}).get("include_usage"):
            tokens_in, tokens_out, cached = self.usage(request, reply, said)
            usage = {"prompt_tokens": tokens_in, "completion_tokens": tokens_out,
                     "prompt_tokens_details": {"cached_tokens": cached,
                                               "cache_write_tokens": reply.cache_write}}
            yield frame({"choices": [], "usage": usage}, named=False)
        yield b"data: [DONE]\n\n"

    def overflow(self, tokens: int, limit: int) -> HttpError:
        return HttpError(400, f"This model's maximum context length is {limit} tokens. "
                              f"However, you requested {tokens} tokens.")


class Responses(Api):
    name, path, id_pattern = "openai-responses", "/responses", r".{1,64}"

    def read(self, request: Request, was_served: Callable[[str], bool]) -> None:
        request.system = request.body.get("instructions", "")
        for tool in request.body.get("tools", []):
            if tool["type"] == "function":
                request.tools[tool["name"]] = {
                    "description": tool["description"], "schema": tool["parameters"]}
        items, messages = request.body["input"], request.messages
        for item, following in zip(items, [*items[1:], {"role": "user"}]):
            kind = item.get("type", "message")
            if kind == "function_call_output":
                messages.append(Message("tool", joined(item["output"]), call_id=item["call_id"]))
                messages[-1].images = images_in(item["output"], "input_image")
            elif item.get("role") in ("system", "developer"):
                request.system += joined(item["content"])
            elif item.get("role") == "user":
                messages.append(Message("user", joined(item["content"])))
                messages[-1].images = images_in(item["content"], "input_image")
            else:
                if not messages or messages[-1].role != "assistant":
                    messages.append(Message("assistant"))
                if kind == "reasoning":
                    require(following.get("role") != "user", "reasoning lacks its following item")
                    proof = item.get("encrypted_content")
                    plain = joined(item.get("content"))
                    require(proof or plain, f"item {item.get('id')} not found: nothing is stored")
                    require(plain or proof == sign(request, joined(item["summary"]))
                            or was_served(proof),
                            "the encrypted content could not be verified")
                    messages[-1].proofs.append(proof or plain)
                elif kind == "function_call":
                    arguments = json.loads(item["arguments"])
                    messages[-1].calls.append(Call(item["name"], arguments, item["call_id"]))
                else:
                    require(kind == "message", f"unknown item type {kind}")
                    require(isinstance(item["content"], str) or item.get("id"),
                            "an output message needs an id")
                    messages[-1].text += joined(item["content"])

    def delta(self, text: str, reply: Reply) -> bytes:
        kind = "refusal" if reply.stop == "refusal" else "output_text"
        return frame({"type": f"response.{kind}.delta", "item_id": "msg_1", "content_index": 0,
                      "output_index": int(bool(reply.reasoning)), "delta": text})

    def stream(self, request: Request, reply: Reply) -> Frames:
        said: list[str] = []
        output: list[Json] = []

        def event(kind: str, **fields: Any) -> bytes:
            return frame({"type": f"response.{kind}", "output_index": len(output), **fields})

        def done(item: Json) -> Frames:
            yield event("output_item.done", item=item)
            output.append(item)

        yield frame({"type": "response.created", "response": {"id": "resp_1"}})
        if reply.reasoning:
            item: Json = {"type": "reasoning", "id": "rs_1", "summary": []}
            yield event("output_item.added", item=item)
            for half in halves(reply.reasoning):
                yield event("reasoning_summary_text.delta", summary_index=0, delta=half)
            if "reasoning.encrypted_content" in request.body.get("include", []):
                item["encrypted_content"] = sign(request, reply.reasoning)
            summary = [{"type": "summary_text", "text": reply.reasoning}]
            yield from done({**item, "summary": summary})
        if reply.text:
            item = {"type": "message", "id": "msg_1", "role": "assistant", "content": []}
            yield event("output_item.added", item=item)
            yield from self.text_frames(reply, said)
            part = {"type": "output_text", "text": "".join(said)}
            if reply.stop == "refusal":
                part = {"type": "refusal", "refusal": "".join(said)}
            phase = "commentary" if reply.calls else "final_answer"
            yield from done({**item, "status": "completed", "phase": phase, "content": [part]})
        for call in reply.calls:
            item = {"type": "function_call", "id": f"fc_{len(output)}", "call_id": call.id,
                    "name": call.name, "arguments": ""}
            yield event("output_item.added", item=item)
            for half in halves(call.arguments_text()):
                yield event("function_call_arguments.delta", item_id=item["id"], delta=half)
            cut = reply.stop == "length" and call is reply.calls[-1]
            yield from done({**item, "arguments": call.arguments_text(),
                             "status": "incomplete" if cut else "completed"})
        tokens_in, tokens_out, cached = self.usage(request, reply, said)
        status = "incomplete" if reply.stop == "length" else "completed"
        details = {"reason": "max_output_tokens"} if reply.stop == "length" else None
        yield frame({"type": f"response.{status}", "response": {
            "id": "resp_1", "status": status, "output": output, "incomplete_details": details,
            "usage": {"input_tokens": tokens_in, "output_tokens": tokens_out,
                      "total_tokens": tokens_in + tokens_out,
                      "input_tokens_details": {"cached_tokens": cached,
                                               "cache_write_tokens": reply.cache_write}}}})

    def overflow(self, tokens: int, limit: int) -> HttpError:
        return HttpError(400, "Your input is too long.", code="context_length_exceeded")


class Anthropic(Api):
    name, path, id_pattern = "anthropic", "/messages", r"[a-zA-Z0-9_-]+"

    def read(self, request: Request, was_served: Callable[[str], bool]) -> None:
        body = request.body
        if request.on_vertex:
            require("anthropic_version" in body and "model" not in body, "not Vertex AI's form")
        else:
            require("anthropic-version" in request.headers, "anthropic-version is required")
        require(body.get("max_tokens", 0) > 0, "max_tokens is required")
        require(body["messages"][0]["role"] == "user", "the first message must be the user's")
        request.system = joined(body.get("system"))
        for tool in body.get("tools", []):
            request.tools[tool["name"]] = {
                "description": tool["description"], "schema": tool["input_schema"]}
        blocks = [body, *body.get("tools", [])]
        blocks += body["system"] if isinstance(body.get("system"), list) else []
        for item in body["messages"]:
            content = item["content"]
            require(content, "a message is empty")
            content = [{"type": "text", "text": content}] if isinstance(content, str) else content
            blocks += content
            if item["role"] == "assistant":
                request.messages.append(self.read_assistant(request, content, was_served))
                continue
            require(item["role"] == "user", f"bad role {item['role']}")
            for block in content:
                if block["type"] == "tool_result":
                    text = joined(block["content"])
                    request.messages.append(Message("tool", text, call_id=block["tool_use_id"]))
                    request.messages[-1].images = images_in(block["content"], "image")
                elif block["type"] == "image":
                    request.messages.append(Message("user", images=images_in([block], "image")))
                else:
                    request.messages.append(Message("user", block["text"]))
        require(all(block["text"].strip() for block in blocks if block.get("type") == "text"),
                "text blocks must not be blank")
        require(sum("cache_control" in block for block in blocks) <= 4, "too many cache marks")
        ids = [call.id for message in request.messages for call in message.calls]
        require(len(set(ids)) == len(ids), "tool_use ids must be unique")

    def prefixes(self, request: Request) -> list[str]:
        digest = hashlib.sha256(repr((request.system, sorted(request.tools.items()))).encode())
        found = [digest.hexdigest()]
        for message in request.messages:
            digest.update(repr(message).encode())
            found.append(digest.hexdigest())
        return found

    @staticmethod
    def read_assistant(
            request: Request, content: list[Json], was_served: Callable[[str], bool]) -> Message:
        message = Message("assistant", joined(content))
        require("thinking" not in content[-1]["type"], "a message cannot end with thinking")
        for block in content:
            if block["type"] == "tool_use":
                message.calls.append(Call(block["name"], block["input"], block["id"]))
            elif block["type"] != "text":
                proof = block["data" if block["type"] == "redacted_thinking" else "signature"]
                require("cache_control" not in block, "thinking cannot be marked for the cache")
                require(proof == sign(request, block.get("thinking", "")) or was_served(proof),
                        "invalid signature in a thinking block")
                message.proofs.append(proof)
        return message

    def delta(self, text: str, reply: Reply) -> bytes:
        return frame({"type": "content_block_delta", "index": int(bool(reply.reasoning)),
                      "delta": {"type": "text_delta", "text": text}})

    def stream(self, request: Request, reply: Reply) -> Frames:
        said: list[str] = []
        index = 0

        def event(kind: str, **fields: Any) -> bytes:
            return frame({"type": f"content_block_{kind}", "index": index, **fields})

        tokens_in, _, cached = self.usage(request, reply, said)
        yield frame({"type": "message_start", "message": {"role": "assistant", "usage": {
            "input_tokens": tokens_in - cached - reply.cache_write, "output_tokens": 1,
            "cache_read_input_tokens": cached, "cache_creation_input_tokens": reply.cache_write}}})
        yield frame({"type": "ping"})
        if reply.reasoning:
            block: Json = {"type": "thinking", "thinking": "", "signature": ""}
            yield event("start", content_block=block)
            for half in halves(reply.reasoning):
                yield event("delta", delta={"type": "thinking_delta", "thinking": half})
            signature = sign(request, reply.reasoning)
            yield event("delta", delta={"type": "signature_delta", "signature": signature})
            yield event("stop")
            index += 1
        if reply.text:
            yield event("start", content_block={"type": "text", "text": ""})
            yield from self.text_frames(reply, said)
            yield event("stop")
            index += 1
        for call in reply.calls:
            block = {"type": "tool_use", "id": call.id, "name": call.name, "input": {}}
            yield event("start", content_block=block)
            for half in halves(call.arguments_text()):
                yield event("delta", delta={"type": "input_json_delta", "partial_json": half})
            if reply.stop != "length" or call is not reply.calls[-1]:
                yield event("stop")
            index += 1
        reason = reply.stop or ("tool_use" if reply.calls else "end_turn")
        reason = "max_tokens" if reason == "length" else reason
        yield frame({"type": "message_delta", "delta": {"stop_reason": reason},
                     "usage": {"output_tokens": self.usage(request, reply, said)[1]}})
        yield frame({"type": "message_stop"})

    def overflow(self, tokens: int, limit: int) -> HttpError:
        return HttpError(400, f"prompt is too long: {tokens} tokens > {limit} maximum")


APIS: dict[str, Api] = {api.name: api for api in (Chat(), Responses(), Anthropic())}
