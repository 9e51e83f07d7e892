"""`ask_user` on the wire, and which tools a model is offered."""

import json
from pathlib import Path

import jsonschema
import pytest
from harness.provider import Call
from harness.rpc import RpcError

ASK = Call("ask_user", {"question": "Which database?", "options": ["SQLite", "Postgres"]})
ANSWERS = {"experimental": {"lockstep": {"version": 1, "questions": True}}}
SCHEMA = json.loads((Path(__file__).parents[2] / "docs/protocol.schema.json").read_text())


@pytest.fixture
def asked(serve, provider):
    """A server whose model has asked, its turn, and the question's id."""
    provider.add(ASK, "Done.")
    server = serve(provider.settings(), capabilities=ANSWERS)
    turn = server.start_turn("Add storage")
    return server, turn, server.wait_for("question.asked")["data"]["questionId"]


@pytest.mark.parametrize("answer, outcome, told", [
    ("Postgres", "answered", "The user answered: Postgres"),
    ("Neither 🙂\nUse files", "answered", "The user answered: Neither 🙂\nUse files"),
    (None, "skipped", "skipped"), ("  ", "skipped", "skipped")])
def test_the_model_gets_the_answer(asked, provider, answer, outcome, told):
    server, turn, question = asked
    assert server.data("question.asked")[0].items() >= ASK.arguments.items()
    server.ask("question/respond", questionId=question, answer=answer)
    assert server.finish(turn)["reason"] == "completed"
    assert told in provider.requests[1].messages[-1].text
    assert [one["outcome"] for one in server.data("question.resolved")] == [outcome]
    assert server.data("tool.finished")[0]["result"]["answer"] == (
        answer if outcome == "answered" else None)
    assert server.data("approval.requested") == []
    for params in server.received("session/event"):
        if params["event"]["type"].startswith("question."):
            jsonschema.validate({"session/event": {"params": params}}, SCHEMA)
    with pytest.raises(RpcError, match="not pending"):
        server.ask("question/respond", questionId=question, answer="again")


def test_a_prompt_is_an_answer_too(asked, provider):
    server, turn, _ = asked
    assert server.start_turn("Use what the other service has") == turn
    assert server.finish(turn)["reason"] == "completed"
    result, prompt = provider.requests[1].messages[-2:]
    assert "message that follows" in result.text and prompt.text == "Use what the other service has"
    assert server.data("question.resolved")[0]["outcome"] == "prompted"


def test_a_cancel_withdraws_it_and_a_long_answer_leaves_it_open(asked):
    server, turn, question = asked
    with pytest.raises(RpcError, match="64 KiB"):
        server.ask("question/respond", questionId=question, answer="x" * 70_000)
    server.ask("session/cancel")
    assert server.finish(turn)["reason"] == "cancelled"
    assert server.data("question.resolved") == [{"questionId": question, "outcome": "cancelled"}]


def test_a_crash_withdraws_it(asked, serve, provider, cli):
    server, _, question = asked
    server.kill()
    events = serve(provider.settings()).load(server.session)
    assert [one["data"] for one in events if one["type"] == "question.resolved"] == [
        {"questionId": question, "outcome": "cancelled"}]
    assert "Which database?" in cli("audit", "show", server.session).stdout


@pytest.mark.parametrize("question, options, cause", [
    (" ", [], "The question is empty"), ("x" * 4001, [], "4001 bytes"),
    ("?", ["a"] * 13, "this has 13"), ("?", [""], '`options[0]` ("") is empty'),
    ("?", ["one", "two\nlines"], '`options[1]` ("two…") must be one line')], ids=range(5))
def test_a_question_has_limits(serve, question, options, cause):
    server = serve(capabilities=ANSWERS)
    error = server.call("ask_user", question=question, options=options)["error"]
    assert error["code"] == "invalid_arguments" and cause in error["message"]
    assert server.data("question.asked") == []


def test_a_client_that_cannot_answer_is_never_asked(serve, provider):
    provider.add(ASK, "Done.")
    server = serve(provider.settings())
    assert server.prompt("Add storage")["reason"] == "completed"
    assert "ask_user" not in provider.requests[0].tools
    assert "Nobody can answer" in provider.requests[1].messages[-1].text
    assert server.data("question.asked") == []


@pytest.mark.parametrize("settings, options, missing", [
    ({}, {"capabilities": ANSWERS}, set()),
    ({}, {"native": False}, {"ask_user", "diagnostics"}),
    ({"rules": [{"tool": "fetch_*", "decision": "deny"},
                {"tool": "run_command", "match": "rm *", "decision": "deny"}]},
     {"capabilities": ANSWERS}, {"fetch_url"}),
    ({"sandbox": {"backend": "docker", "docker": {"command": "no-such-docker"}}},
     {"capabilities": ANSWERS}, {"run_command"}),
], ids=["all", "no editor", "denied", "no sandbox"])
def test_a_tool_that_cannot_work_is_not_offered(serve, provider, settings, options, missing):
    provider.add("Done.")
    server = serve({**provider.settings(), **settings}, **options)
    assert server.prompt("Go")["reason"] == "completed"
    optional = {"ask_user", "diagnostics", "fetch_url", "run_command"}
    assert optional - set(provider.requests[0].tools) == missing
    assert optional <= {tool["name"] for tool in server.request("tool/list")["tools"]}
