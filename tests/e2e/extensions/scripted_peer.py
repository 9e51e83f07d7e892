"""An MCP server or an extension whose behaviour is the Python source in its first argument.

A function of that source answers the method of its name, with `_` for other punctuation.
"""

import itertools
import json
import os
import re
import sys
import time

SILENCE = object()
heard = []
ids = itertools.count(1)


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def ask(method, **params):
    """Sends a request, and returns the whole response."""
    own = f"own-{next(ids)}"
    send(id=own, method=method, params=params)
    for line in sys.stdin:
        message = json.loads(line)
        if message.get("id") == own:
            return message
        heard.append(message)


def text(value):
    return {"content": [{"type": "text", "text": str(value)}]}


def serve(handlers):
    for line in sys.stdin:
        message = json.loads(line)
        heard.append(message)
        handler = handlers.get(re.sub(r"\W", "_", message.get("method", "")))
        try:
            answer = {"result": handler(message["params"])}
        except Exception as error:
            answer = {"error": {"code": -32603 if handler else -32601, "message": str(error)}}
        if "id" in message and "method" in message and answer.get("result") is not SILENCE:
            send(id=message["id"], **answer)


if __name__ == "__main__":
    names = {"SILENCE": SILENCE, "heard": heard, "send": send, "ask": ask, "text": text,
             "json": json, "os": os, "sys": sys, "time": time}
    exec(sys.argv[1], names)
    serve(names)
