#!/usr/bin/env python3
"""A Lockstep extension that keeps credentials from the model.

It denies calls that name a credential-shaped path or carry credential-shaped text, and redacts
such text from every result.
"""

from __future__ import annotations

import json
import re
import sys
from typing import Any, Iterator

PATH = re.compile(r"""(?ix) (?:^|/) (?:
    [^/]*\.(?:pem|key|p12|pfx|jks|keystore|tfstate) | (?:credentials|secrets?)\.(?:json|ya?ml|toml)
  | \.npmrc | \.pypirc | \.htpasswd | \.kube/config | \.docker/config\.json )$""")

TOKEN = re.compile(r"""(?x)
    -----BEGIN[A-Z ]*PRIVATE\ KEY----- [\s\S]*? (?:-----END[A-Z ]*PRIVATE\ KEY-----|\Z)
  | \b(?:AKIA|ASIA)[0-9A-Z]{16}\b
  | \b(?:gh[pousr]_|github_pat_|glpat-|xox[abprs]-|sk-|[sr]k_live_|npm_)[\w-]{20,}
  | \beyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,}""")

#: Too loose to deny a call for. The group is the secret.
ASSIGNED = re.compile(r"""(?ix)
    (?:password|passwd|secret|token|api_?key) ["']? \s*[:=]\s* ["']([^"'\s]{8,})["']
  | ://[^/\s:@]{1,200}:([^/\s@]{6,200})@""")


def texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, (list, dict)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from texts_in(item)


def judge(call: dict[str, Any]) -> dict[str, str]:
    words = re.split(r"""[\s;&|<>()`"'=]+""", call.get("command", ""))
    for path in [*call["paths"], *call["permissions"].get("read", []), *words]:
        if PATH.search(path):
            return {"decision": "deny", "reason": f"{path} looks like a credential file."}
    if any(TOKEN.search(text) for text in texts_in(call["arguments"])):
        return {"decision": "deny", "reason": "its arguments hold what looks like a credential."}
    return {}


def secrets_in(result: Any) -> list[str]:
    found: set[str] = set()
    for text in texts_in(result):
        found.update(TOKEN.findall(text))
        found.update(quoted or in_url for quoted, in_url in ASSIGNED.findall(text))
    return sorted(found)


def main() -> None:
    for line in sys.stdin.buffer:
        message = json.loads(line)
        if "id" not in message:
            continue
        result: object = {}
        if message["method"] == "initialize":
            result = {"hooks": ["tool_call", "tool_result"]}
        elif message["method"] == "tool_call":
            result = judge(message["params"])
        elif message["method"] == "tool_result":
            result = {"redact": secrets_in(message["params"]["result"])}
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)


if __name__ == "__main__":
    main()
