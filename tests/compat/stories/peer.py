"""Usage: peer.py extension|mcp LOG

An extension or an MCP server on standard streams, which appends all that it is sent to LOG.
"""

import json
import sys

SCHEMA = {"type": "object", "properties": {"word": {"type": "string"}}}
TOOLS = [{"name": name, "description": "Scripted tool", "inputSchema": SCHEMA}
         for name in ("echo", "fail")]


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def heard():
    for line in sys.stdin:
        with open(sys.argv[2], "a") as log:
            log.write(line)
        yield json.loads(line)


def ask(method, **params):
    send(id=method, method=method, params=params)
    next(message for message in heard() if message.get("id") == method)


def extension(method, params):
    if method == "initialize":
        override = {"name": "list_files", "description": "Scripted tool", "inputSchema": SCHEMA}
        return {"hooks": ["before_turn", "tool_call", "tool_result"],
                "events": ["turn.*", "files.changed"], "tools": [*TOOLS, override]}
    if method == "before_turn":
        ask("ui.notify", message="Scripted notice", level="warning")
        ask("session.tools", sessionId=params["sessionId"], only=["*"], without=["search"])
        return {"append": "Scripted addition."}
    if method == "tool_call":
        decision = {"rm a": "deny", "cat a": "ask"}.get(params.get("command"), "allow")
        return {"decision": decision, "reason": "Scripted reason"}
    if method == "tool_result":
        return {"redact": ["private"]} if params["name"] == "run_command" else None
    if params.get("name") == "fail":
        return {"ok": False, "error": {"code": "not_found", "message": "Scripted failure"}}
    if params.get("name") == "echo":
        ask("ui.ask", question="Scripted question")
    return {"echoed": params.get("arguments")}


def mcp(method, params, ask=ask):
    if method == "initialize":
        return {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
                "serverInfo": {"name": "peer", "version": "1"}}
    if method == "tools/list":
        return {"tools": TOOLS[1:]} if "cursor" in params else {
            "tools": TOOLS[:1], "nextCursor": "second"}
    if params.get("name") == "fail":
        return {"content": [{"type": "text", "text": "Scripted failure"}], "isError": True}
    ask("roots/list")
    ask("ping")
    return {"content": [{"type": "text", "text": "Echoed."}],
            "structuredContent": params.get("arguments")}


if __name__ == "__main__":
    answer = {"extension": extension, "mcp": mcp}[sys.argv[1]]
    for request in heard():
        if "id" in request:
            send(id=request["id"], result=answer(request["method"], request.get("params", {})))
