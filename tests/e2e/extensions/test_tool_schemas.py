"""A foreign tool's schema is adapted to each API, whose scripted rules would refuse it as it is."""

import json

import pytest
from harness.provider import Call, HttpError, ScriptedProvider

NODE = {"type": "object", "properties": {
    "name": {"type": "string"}, "children": {"type": "array", "items": {"$ref": "#/$defs/node"}}}}
SCHEMAS = {
    "either": {"type": "object", "anyOf": [
        {"properties": {"by": {"const": "id"}, "id": {"type": "integer"}},
         "required": ["by", "id"]},
        {"properties": {"by": {"const": "url"}, "url": {"type": "string", "format": "uri"}},
         "required": ["by", "url"]}]},
    "tree": {"type": "object", "$defs": {"node": NODE}, "allOf": [{"$ref": "#/$defs/node"}]},
    "odd": {"type": "object", "required": ["note", "undeclared"], "properties": {
        "note": {"type": ["string", "null"]}, "$filter": {"type": "string"}, "anything": True,
        "list": {"type": "array"}, "pair": {"type": "array", "items": [{"type": "number"}]},
        "level": {"enum": [1, 2]}, "old": {"type": "any", "required": True},
        "far": {"$ref": "other.json"}, "word": {"type": "string", "pattern": "(?<x>\\p{L})"}}},
    "bomb": {"type": "object", "properties": {"a": {"$ref": "#/$defs/0"}}, "$defs": {
        str(level): {"properties": {key: {"$ref": f"#/$defs/{level + 1}"} for key in "abcd"}}
        for level in range(30)}},
    "nullable": {"type": "object", "required": ["note"], "properties": {
        "note": {"type": ["string", "null"]}}},
}


@pytest.fixture
def start(serve, mcp_server):
    def launch(settings, names):
        tools = [{"name": name, "inputSchema": SCHEMAS[name]} for name in names]
        entry = mcp_server(f"def tools_list(params): return {{'tools': {tools!r}}}\n"
                           "def tools_call(params): return text(json.dumps(params['arguments']))")
        return serve({**settings, "mcpServers": {"s": entry},
                      "rules": [{"tool": "mcp__*", "decision": "allow"}]})
    return launch


@pytest.mark.parametrize("api, model", [("anthropic", "model"), ("openai-responses", "model"),
                                        ("openai-chat", "model"), ("openai-chat", "gemini-x")])
def test_no_schema_fails_the_request_and_each_keeps_its_meaning(start, api, model):
    calls = [Call("mcp__s__either", {"by": "id", "id": "7"}), Call("mcp__s__either", {"by": "id"}),
             Call("mcp__s__nullable")]
    with ScriptedProvider([calls, "Done."], api=api, models=[model]) as provider:
        server = start(provider.settings(contextWindow=1_000_000), SCHEMAS)
        assert server.prompt("Go.")["reason"] == "completed"
    shown = {name: provider.requests[0].tools[f"mcp__s__{name}"]["schema"] for name in SCHEMAS}
    assert shown["either"]["required"] == ["by"]
    assert shown["either"]["properties"]["by"] == {"type": "string", "enum": ["id", "url"]}
    assert set(shown["either"]["properties"]) == {"by", "id", "url"}
    assert shown["tree"]["properties"]["children"]["items"]["type"] == "object"
    assert "$filter" in json.dumps(shown["odd"]) and "p{L}" in json.dumps(shown["odd"])
    assert len(json.dumps(shown["bomb"])) < 300_000
    results = [done["result"] for done in server.data("tool.finished")]
    assert [result["ok"] for result in results] == [True, False, True]
    assert [json.loads(results[index]["content"][0]["text"]) for index in (0, 2)] == [
        {"by": "id", "id": 7}, {"note": None}]


@pytest.mark.parametrize("complaint", ["Invalid schema for function 'mcp__s__tree': no.",
                                       "tools.{}.custom.input_schema: no.",
                                       "tools[0].function_declarations[{}].parameters: no."])
def test_a_schema_that_is_still_refused_is_given_in_words(start, provider, complaint):
    def refuse(request):
        return HttpError(400, complaint.format(list(request.tools).index("mcp__s__tree")))

    provider.add(refuse, Call("mcp__s__tree", {"name": "x"}), "Done.")
    server = start(provider.settings(), ["tree", "either"])
    assert server.prompt("Go.")["reason"] == "completed"
    first, _, last = (request.tools for request in provider.requests)
    assert [name for name in first if first[name] != last[name]] == ["mcp__s__tree"]
    assert "children" in last["mcp__s__tree"]["description"]
    assert "mcp__s__tree in words" in server.data("notice")[-1]["message"]
