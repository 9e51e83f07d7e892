"""What the real APIs refuse in tool schemas, reasoning options and AWS signatures."""

from __future__ import annotations

import hashlib
import hmac
import itertools
import re
from dataclasses import dataclass
from typing import Any

from .provider_script import Request

Json = dict[str, Any]

TOOL_NAME = r"[a-zA-Z0-9_-]{1,64}"
TYPES = ("string", "integer", "number", "boolean", "array", "object", "null")
GEMINI_KEYWORDS = {"type", "description", "enum", "properties", "required", "items", "minimum",
                   "maximum", "minItems", "maxItems", "nullable"}
OPENAI_EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")


class Rejected(Exception):
    """The real API would answer 400."""


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise Rejected(complaint)


def check_tools(request: Request) -> None:
    for name, tool in request.tools.items():
        schema = tool["schema"]
        require(re.fullmatch(TOOL_NAME, name), f"bad tool name {name!r}")
        require(schema.get("type") == "object" and
                not {"oneOf", "anyOf", "allOf", "enum", "not"} & set(schema),
                f"the schema of {name} must be a plain object at its top level")
        check_schema(request, schema, name)


def check_schema(request: Request, schema: Any, place: str) -> None:
    """Any provider may be a gateway to Gemini, so none takes a list of types."""
    require(isinstance(schema, dict), f"{place} is not a schema")
    kind, properties = schema.get("type"), schema.get("properties", {})
    require(kind is None or kind in TYPES, f"{place} must have a single type")
    require(kind != "array" or "items" in schema, f"{place}: array schema missing items")
    require(kind != "object" or "properties" in schema, f"{place}: object missing properties")
    require("$ref" not in schema, f"{place}: the reference cannot be resolved")
    required = schema.get("required", [])
    require(isinstance(required, list) and set(required) <= set(properties),
            f"{place}.required: property is not defined")
    if "gemini" in request.model:
        require(kind and set(schema) <= GEMINI_KEYWORDS, f"{place}: unknown name in {set(schema)}")
        require("enum" not in schema or kind == "string", f"{place}.enum: only for strings")
    for key, inner in properties.items():
        require(request.api != "anthropic" or re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", key),
                f"{place}: property keys should match the pattern, unlike {key!r}")
        check_schema(request, inner, f"{place}.{key}")
    others = schema.get("additionalProperties")
    for inner in [*schema.get("anyOf", []), *([schema["items"]] if "items" in schema else []),
                  *([others] if isinstance(others, dict) else [])]:
        check_schema(request, inner, f"{place}[]")


def check_reasoning(request: Request) -> None:
    body = request.body
    if request.api != "anthropic":
        require(request.api == "openai-chat" or "reasoning_effort" not in body,
                "reasoning_effort has moved to reasoning.effort")
        level = body.get("reasoning_effort", body.get("reasoning", {}).get("effort"))
        require(level is None or level in OPENAI_EFFORTS, f"unknown effort {level}")
        require(level is None or not request.model.startswith("gpt-4"), "unsupported parameter")
        return
    kind = body.get("thinking", {}).get("type")
    level = body.get("output_config", {}).get("effort")
    require(level in (None, "low", "medium", "high", "xhigh", "max"), f"unknown effort {level}")
    if kind == "enabled":
        require(1024 <= body["thinking"]["budget_tokens"] < body["max_tokens"], "bad budget")
        run = list(itertools.takewhile(lambda one: one.role != "user", request.messages[::-1]))
        require(not run or run[-1].proofs, "Expected `thinking`, but found `tool_use`")
    if re.search(r"(haiku|sonnet)-4-5", request.model):
        require(kind != "adaptive" and level is None, "this model takes only a budget")
    if re.search(r"opus-4-[78]|(opus|sonnet|fable)-5", request.model):
        require(kind != "enabled", "this model takes no budget")
    require(kind != "disabled" or "fable" not in request.model, "this model always thinks")


@dataclass
class AwsKey:
    """As a provider's `key`: requests must be signed with it, by Signature Version 4."""

    id: str
    secret: str
    region: str
    token: str | None = None

    def signed(self, path: str, headers: dict[str, str], body: bytes) -> bool:
        parts = re.fullmatch(r"AWS4-HMAC-SHA256 Credential=(.*), ?SignedHeaders=(.*), ?"
                             r"Signature=(.*)", headers.get("authorization", ""))
        if not parts or headers.get("x-amz-security-token") != self.token:
            return False
        names, date = parts[2].split(";"), headers["x-amz-date"]
        needed = {"host", *(name for name in headers if name.startswith("x-amz-"))}
        if not needed <= set(names) <= set(headers):
            return False
        scope = [date[:8], self.region, "bedrock-mantle", "aws4_request"]
        path, _, query = path.partition("?")
        canonical = "\n".join(["POST", path, query, *(f"{name}:{headers[name]}" for name in names),
                               "", parts[2], hashlib.sha256(body).hexdigest()])
        text = "\n".join(["AWS4-HMAC-SHA256", date, "/".join(scope),
                          hashlib.sha256(canonical.encode()).hexdigest()])
        digest = f"AWS4{self.secret}".encode()
        for word in [*scope, text]:
            digest = hmac.digest(digest, word.encode(), "sha256")
        return parts[1] == "/".join([self.id, *scope]) and parts[3] == digest.hex()
