"""MCP's prompts, resources and questions, and servers with a great many tools."""

import base64
import io
import json
import time

import pytest
from harness.provider import Call
from harness.rpc import TIMEOUT, RpcError
from PIL import Image

ALLOW = [{"tool": "mcp__*", "decision": "allow"}]
ANSWERS = {"experimental": {"lockstep": {"version": 1, "questions": True}}}

LIBRARY = """
def initialize(params):
    return {"protocolVersion": "2025-11-25", "capabilities": {"prompts": {}, "resources": {}}}
def prompts_list(params):
    return {"prompts": [{"name": "triage", "description": "Sort a ticket", "arguments": [
        {"name": "id", "required": True}, {"name": "note"}]}]}
def prompts_get(params):
    return {"messages": [
        {"role": "user", "content": {"type": "text", "text": json.dumps(params["arguments"])}},
        {"role": "user", "content": {"type": "resource", "resource": RESOURCES["wiki://a"]}}]}
def resources_list(params):
    return {"resources": [{"uri": uri, "name": "A page"} for uri in RESOURCES]}
def resources_read(params):
    return {"contents": [RESOURCES[params["uri"]]]}
RESOURCES = {"wiki://a": {"uri": "wiki://a", "text": "Page \\x1b[2JA"},
             "wiki://blob": {"blob": "UGFnZSBC"}, "wiki://zip": {"blob": "AP8="}}
"""


@pytest.fixture
def start(serve, mcp_server, provider):
    def launch(source, rules=ALLOW, capabilities=None, window=128_000, **more):
        return serve({**provider.settings(contextWindow=window), "rules": rules,
                      "mcpServers": {"s": mcp_server(source, **more)}}, capabilities=capabilities)
    return launch


def notices(server):
    return "\n".join(notice["message"] for notice in server.data("notice"))


@pytest.mark.parametrize("schema, good, bad", [
    ({"patternProperties": {"^x-": {"type": "string"}}, "additionalProperties": False,
      "properties": {"n": {"type": "integer"}}}, {"x-a": "1"}, {"n": "one"}),
    ({"properties": {"p": {"prefixItems": [{"type": "string"}], "items": {"type": "integer"}}}},
     {"p": ["a", 1]}, {"p": ["a", "b"]}),
    ({"properties": {"n": {"type": "integer", "nullable": True}, "a": {"type": "any"}},
      "required": ["n"]}, {"n": None, "a": 1}, {"n": "one"})])
def test_a_valid_call_is_not_refused(start, provider, schema, good, bad):
    tool = {"name": "pid", "inputSchema": schema}
    server = start(f"def tools_list(params): return {{'tools': [{tool}]}}")
    server.request("tool/list")
    provider.add([Call("mcp__s__pid", good), Call("mcp__s__pid", bad)], "Done.")
    server.prompt("Go.")
    assert [done["result"]["ok"] for done in server.data("tool.finished")] == [True, False]


@pytest.mark.parametrize("texts, structured", [
    (['{\n  "city": "Lagos"\n}'], {"city": "Lagos"}), (["Lagos"], {"result": "Lagos"}),
    (['{"city": "Lagos"}', "7"], {"result": [{"city": "Lagos"}, 7]})])
def test_the_model_gets_a_structured_result_once(start, provider, texts, structured):
    content = [{"type": "text", "text": text} for text in [*texts, "A remark"]]
    server = start(f"def tool_get(a): return {dict(content=content, structuredContent=structured)}")
    server.request("tool/list")
    provider.add(Call("mcp__s__get"), "Done.")
    server.prompt("Go.")
    assert [provider.requests[1].text.count(word) for word in ("Lagos", "A remark")] == [1, 1]
    assert server.call("mcp__s__get").items() >= {
        "content": content, "structuredContent": structured}.items()


def test_prompts_are_typed_like_templates(start, provider, workspace, write_files):
    server = start(LIBRARY)
    server.request("tool/list")
    assert server.request("prompt/list")["prompts"] == [
        {"name": "mcp__s__triage", "description": "Sort a ticket (id [note])"}]
    for typed, arguments in [("/mcp__s__triage 7 very urgent", {"id": "7", "note": "very urgent"}),
                             ("/triage note=x 'a b'", {"note": "x", "id": "a b"})]:
        provider.add("Done.")
        server.prompt(typed)
        assert provider.requests[-1].messages[-1].text == (
            f'{json.dumps(arguments)}\n\n<attached name="wiki://a">\nPage \\x1b[2JA\n</attached>')
    with pytest.raises(RpcError, match=r"needs `id`. Type: /mcp__s__triage id \[note\]"):
        server.prompt("/triage")
    with pytest.raises(RpcError, match="It has: /mcp__s__triage"):
        server.prompt("/mcp__s__other")

    write_files(workspace, {".lockstep/prompts/triage.md": "My own."})
    for typed, sent in [("/triage", "My own."), ("/unknown word", "/unknown word")]:
        provider.add("Done.")
        server.prompt(typed)
        assert provider.requests[-1].messages[-1].text == sent


def test_a_prompt_that_two_servers_have_needs_its_full_name(serve, mcp_server, provider):
    server = serve({**provider.settings(), "mcpServers": dict.fromkeys("ab", mcp_server(LIBRARY))})
    server.request("tool/list")
    with pytest.raises(RpcError, match="/mcp__a__triage or /mcp__b__triage"):
        server.prompt("/triage 1")


def test_resources_are_attached(start, provider):
    png = io.BytesIO()
    Image.new("RGB", (8, 6), "red").save(png, "PNG")
    image = {"mimeType": "image/png", "blob": base64.b64encode(png.getvalue()).decode()}
    server = start(LIBRARY + f"RESOURCES['wiki://png'] = {image}")
    provider.add("Done.", "Done.")
    server.prompt("See @s:wiki://a, (@s:wiki://png), @s:wiki://zip @s:wiki://none me@s:wiki://x.",
                  context=[{"uri": "mcp:s:wiki://blob"}])
    request = provider.requests[0]
    assert '<attached name="s:wiki://a">\nPage \\x1b[2JA' in request.text
    assert "Page B" in request.text
    assert request.images == [png.getvalue()]
    attached = server.data("user.message")[0]["context"]
    assert [item["uri"] for item in attached if "error" in item] == [
        "mcp:s:wiki://zip", "mcp:s:wiki://none"]
    assert "neither text nor an image" in notices(server)
    server.prompt("What is in @s:?")
    assert "@s:wiki://blob  A page" in provider.requests[1].messages[-1].text


def test_resources_are_completed(start, provider):
    server = start(LIBRARY)
    deadline = time.monotonic() + TIMEOUT
    while (answer := server.request("context/complete", {"query": "wikiblob"})).get("incomplete"):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    assert answer["items"] == [{"label": "s:wiki://blob", "kind": "resource", "detail": "A page",
                                "uri": "mcp:s:wiki://blob", "insertText": "@s:wiki://blob"}]
    provider.add("Done.")
    server.prompt("See @s:wiki://blob", mentions=True)
    assert provider.requests[0].text.count("Page B") == 1


MANY = """
NAMES = [f"filler_{number}" for number in range(150)] + ["create_ticket", "drop_table", "grow"]
def tools_list(params):
    schema = {"type": "object", "properties": {"title": {"type": "string"}}}
    return {"tools": [{"name": name, "description": "Does it", "inputSchema": schema}
                      for name in NAMES]}
def tools_call(params):
    if params["name"] == "grow":
        NAMES[:] = ["late"]
        send(method="notifications/tools/list_changed")
    return text(json.dumps(params["arguments"]))
"""


def test_too_many_tools_are_found_and_called_through_a_fixed_pair(start, provider):
    server = start(MANY, rules=[{"tool": "mcp__s__drop_table", "decision": "deny"}])
    server.approve = "allow"
    server.request("tool/list")
    provider.add(
        Call("find_tools", {"query": "create a ticket or drop a table"}),
        [Call("call_tool", {"name": "mcp__s__create_ticket", "arguments": {"title": "A"}}),
         Call("call_tool", {"name": "mcp__s__create_ticket", "arguments": '{"title": []}'}),
         Call("call_tool", {"name": "mcp__s__drop_table"}),
         Call("call_tool", {"name": "run_command", "arguments": {"command": "true"}}),
         Call("call_tool", {"name": "mcp__s__grow"})],
        Call("find_tools"), "Done.")
    assert server.prompt("File it.")["reason"] == "completed"

    offered = provider.requests[0].tools
    assert {"find_tools", "call_tool"} <= set(offered) and "mcp__" not in " ".join(offered)
    assert all(request.tools == offered for request in provider.requests)
    found, *called, listed = [done["result"] for done in server.data("tool.finished")]
    assert [tool["name"] for tool in found["tools"]] == ["mcp__s__create_ticket"]
    assert "inputSchema" in provider.requests[1].messages[-1].text
    assert [result.get("error", {}).get("code") for result in called] == [
        None, "invalid_arguments", "denied", "unknown_tool", None]
    assert listed["names"] == ["mcp__s__late"]
    assert server.data("approval.requested")[0]["title"] == (
        'Call mcp__s__create_ticket with {"title":"A"}')
    assert notices(server).count("152 tools of s") == 1


@pytest.mark.parametrize("window, on_demand", [(128_000, False), (16_000, True)])
def test_a_small_window_has_room_for_fewer_tools(start, provider, window, on_demand):
    server = start("""
        def tools_list(params):
            return {"tools": [{"name": name, "description": "word " * 800} for name in "abcde"]}
        """, window=window)
    server.request("tool/list")
    provider.add("Done.")
    server.prompt("Go.")
    tools = provider.requests[0].tools
    assert ("find_tools" in tools, "mcp__s__a" not in tools) == (on_demand, on_demand)


ELICIT = "def tool_ask(a): return text(json.dumps(ask('elicitation/create', **a)['result']))"
FORM = {"message": "About you", "requestedSchema": {"required": ["age"], "properties": {
    "news": {"type": "boolean"}, "age": {"type": "integer", "minimum": 18, "title": "Your age"},
    "pet": {"type": "string", "oneOf": [{"const": "c", "title": "Cat"}]},
    "days": {"type": "array", "items": {"enum": ["Mon", "Tue"]}}, "note": {"type": "string"}}}}
DATED = {"message": "When?", "requestedSchema": {"required": ["day"], "properties": {
    "day": {"type": "string", "format": "date"}}}}
LINK = {"mode": "url", "message": "Pay", "url": "https://pay.invalid/a?b"}


def answer_in_turn(server, answers):
    for count, answer in enumerate(answers, 1):
        server.wait_until(lambda count=count: len(server.data("question.asked")) >= count)
        question = server.data("question.asked")[-1]["questionId"]
        server.ask("question/respond", questionId=question, answer=answer)


@pytest.mark.parametrize("form, answers, result, shown", [
    (FORM, ["7", "40", "no", "Cat", "Tue, mon", None],
     {"action": "accept",
      "content": {"age": 40, "news": False, "pet": "c", "days": ["Tue", "Mon"]}},
     "About you\nThe value must be at least 18.\nYour age"),
    (FORM, ["40", "Y", None, "3", "2, 1", None],
     {"action": "accept", "content": {"age": 40, "news": True, "days": ["Tue", "Mon"]}},
     "not one of the choices"),
    (DATED, ["31.12.2000", "2000-12-31"], {"action": "accept", "content": {"day": "2000-12-31"}},
     "Write it like 2030-12-31."),
    (FORM, [None], {"action": "decline"}, "skip to decline"),
    ({"message": "Sure?"}, ["Accept"], {"action": "accept", "content": {}}, "Sure?"),
    ({"message": "Sure?"}, ["rather not"], {"action": "decline"}, "Sure?"),
    (LINK, ["Done"], {"action": "accept"}, LINK["url"])])
def test_a_servers_form_is_put_to_the_user(start, form, answers, result, shown):
    server = start(ELICIT, capabilities=ANSWERS)
    pending = server.start_call("mcp__s__ask", **form)
    answer_in_turn(server, answers)
    assert json.loads(pending.wait()["content"][0]["text"]) == result
    assert any(shown in asked["question"] for asked in server.data("question.asked"))


def test_a_numbers_default_is_no_option_since_a_terminal_numbers_those(start):
    server = start(ELICIT, capabilities=ANSWERS)
    pending = server.start_call("mcp__s__ask", message="How many?", requestedSchema={
        "required": ["copies"], "properties": {"copies": {"type": "integer", "default": 42}}})
    answer_in_turn(server, ["1"])
    assert json.loads(pending.wait()["content"][0]["text"])["content"] == {"copies": 1}
    [asked] = server.data("question.asked")
    assert asked["options"] == [] and "The default is 42." in asked["question"]


def test_a_form_that_nobody_can_see_is_cancelled(start):
    server = start(ELICIT)
    assert server.call("mcp__s__ask", **FORM)["content"][0]["text"] == '{"action": "cancel"}'
    assert "nobody can answer" in notices(server) and "About you" in notices(server)


@pytest.mark.parametrize("ending", ["return text('gone on')", "os._exit(1)", "return SILENCE"])
def test_a_question_ends_with_its_call(start, workspace, ending):
    server = start(f"""
        def tool_ask(arguments):
            send(id="q", method="elicitation/create", params={{"message": "Sure?"}})
            while not os.path.exists("go"): time.sleep(0.01)
            {ending}
        """, capabilities=ANSWERS)
    pending = server.start_call("mcp__s__ask")
    server.wait_for("question.asked")
    (workspace / "go").touch()
    if "SILENCE" in ending:
        server.ask("session/cancel")
    assert pending.wait()["ok"] == ("gone on" in ending)
    assert [one["outcome"] for one in server.data("question.resolved")] == ["cancelled"]
    assert server.call("mcp__s__pid")["ok"]
