"""Replies that are not quite right, and refusals that another request can get past."""

import json

import pytest
from harness.provider import APIS, Call, HttpError, Raw, Reply, ScriptedProvider, StreamError

every_api = pytest.mark.parametrize("api", APIS)

READ = Call("read_file", {"path": "a.txt"})
WRITTEN = '{"name": "read_file", "arguments": {"path": "a.txt"}}'


@pytest.fixture(autouse=True)
def a_file(workspace):
    (workspace / "a.txt").write_text("alpha\n")


def complete(server, text="Go."):
    finished = server.prompt(text)
    assert finished["reason"] == "completed", finished


def notices(server):
    return [notice["message"] for notice in server.data("notice")]


def events(*items):
    return Raw(b"".join(b"data: %s\n\n" % json.dumps(item).encode() for item in items))


@pytest.mark.parametrize("api, slip, told", [
    *((api, Reply(), "empty reply") for api in APIS),
    ("anthropic", Reply(reasoning="Hm.", stop="length"), "output limit"),
    ("anthropic", Reply("So", stop="pause_turn"), "pause_turn"),
    ("openai-chat", Reply("So", stop="MALFORMED_FUNCTION_CALL"), "MALFORMED_FUNCTION_CALL"),
    ("openai-chat", "<think>Never closed", "empty reply"),
    ("openai-chat", f"<tool_call>\n{WRITTEN}\n</tool_call>", "as text"),
    ("openai-chat", f"<tool_call>\n{WRITTEN}\n</tool_call>\nI have read it.", "as text"),
    ("openai-chat", f"I will read it.\n```json\n{WRITTEN}\n```", "as text"),
    ("openai-chat", "<function=read_file><parameter=path>a.txt</parameter></function>", "as text"),
    ("openai-chat", '[TOOL_CALLS]read_file[ARGS]{"path": "a.txt"}', "as text"),
    ("openai-chat", 'read_file(path="a.txt")', "as text"),
    ("openai-chat", "```\n*** Begin Patch\n*** Add File: b\n+b\n*** End Patch\n```", "as text"),
    ("openai-chat", HttpError(400, "Failed to call it", code="tool_use_failed"), "Failed to call"),
    ("openai-chat", Reply([StreamError("Bad call", "tool_use_failed")]), "Bad call"),
    ("openai-chat", HttpError(500, "error parsing tool call: raw='{'"), "error parsing"),
])
def test_after_a_useless_reply_the_model_is_told_and_at_last_the_turn_fails(serve, api, slip, told):
    with ScriptedProvider([slip, slip, READ, slip, slip, "Done."], api=api) as provider:
        server = serve(provider.settings())
        complete(server)
        assert told in provider.requests[1].prompt and told in notices(server)[0]
        assert len(server.data("tool.finished")) == 1
        provider.default = slip
        finished = server.prompt("Again.")
        assert finished["reason"] == "error" and told in finished["error"]["message"]
        assert len(provider.requests) == 6 + 4


def test_calls_that_are_always_broken_end_the_turn(serve, provider):
    provider.default = lambda request: Call("read_file", "{" * len(request.messages))
    finished = serve(provider.settings()).prompt("Go.")
    assert finished["reason"] == "error" and len(provider.requests) == 4


def test_an_answer_that_only_speaks_of_calls_or_tags_is_an_answer(serve, provider):
    server = serve(provider.settings())
    for text in (f"A call looks like {WRITTEN}, as you see.", '{"name": "app", "arguments": []}',
                 "Qwen uses `<tool_call>` for read_file (and others)",
                 f"Qwen writes:\n```\n<tool_call>{WRITTEN}</tool_call>\n```\nThat is all.",
                 "Wrap it in <think>x</think>\n", "It ends at `</think>\n`.", "<thin> is no tag",
                 "<"):
        provider.add(text)
        complete(server)
        assert server.data("model.message")[-1]["text"] == text
    assert notices(server) == []


@pytest.mark.parametrize("pieces, streams", [
    (["<think>Plan < it.</think>\n\nHello."], True),
    (list("\n<think>Plan < it.</think>\n\nHello."), True),
    (["[THINK]Plan < it.[/TH", "INK]Hello."], True),
    (list("<|channel|>analysis<|message|>Plan < it.<|end|><|start|>assistant"
          "<|channel|>final<|message|>Hello."), True),
    (["Plan < it.\n</think>", "\n\nHello."], False),
], ids=["whole", "bytes", "mistral", "channels", "opened-by-the-template"])
def test_inline_reasoning_is_not_the_answer(serve, provider, pieces, streams):
    provider.add(Reply(pieces))
    server = serve(provider.settings())
    complete(server)
    [message] = server.data("model.message")
    assert (message["reasoning"], message["text"]) == ("Plan < it.", "Hello.")
    if streams:
        assert (server.streamed("reasoning"), server.streamed("text")) == ("Plan < it.", "Hello.")


EDIT = {"old": "alpha", "new": "[1]"}


@pytest.mark.parametrize("shape", [
    lambda file: {"files": [{**file, "edits": json.dumps([EDIT])}]},
    lambda file: {"files": json.dumps([{**file, "edits": [{**EDIT, "all": "True"}]}])},
    lambda file: {"files": {**file, "edits": EDIT}},
    lambda file: json.dumps(json.dumps({"files": [{**file, "edits": [EDIT]}]})),
], ids=["edits-as-text", "files-as-text", "lone-items", "all-as-text"])
def test_arguments_are_coerced_where_the_schema_leaves_no_doubt(serve, provider, workspace, shape):
    server = serve(provider.settings())
    digest = server.call("read_file", path="a.txt")["digest"]
    provider.add(Call("apply_patch", shape({"path": "a.txt", "digest": digest})), "Done.")
    complete(server)
    assert (workspace / "a.txt").read_text() == "[1]\n"


def test_doubtful_arguments_and_a_programs_own_are_not_coerced(serve, provider):
    provider.add([Call("list_files", {"limit": "1"}), Call("list_files", {"limit": "a few"}),
                  Call("apply_patch", {"files": '[{"path": '})], "Done.")
    server = serve(provider.settings())
    complete(server)
    results = {done["callId"]: done["result"]["ok"] for done in server.data("tool.finished")}
    assert [results[call["id"]] for call in server.data("model.message")[0]["toolCalls"]] == [
        True, False, False]
    assert server.call("list_files", limit="1")["error"]["code"] == "invalid_arguments"


@pytest.mark.parametrize("name", ["functions.apply_patch", "apply_patch<|channel|>commentary"])
def test_a_name_with_markup_raw_line_breaks_and_a_number_for_text_are_mended(
        serve, provider, workspace, name):
    provider.add(Call(name, '{"files":\n[{"path": 404, "content": "a\\"\n\tb\\\\\n"}]}'), "Done.")
    complete(serve(provider.settings()))
    assert (workspace / "404").read_text() == 'a"\n\tb\\\n'


def test_after_an_unknown_tool_the_model_is_told_only_of_those_on_offer(serve, provider):
    provider.add(Call("functions.bash"), "Done.")
    complete(serve({**provider.settings(), "rules": [{"tool": "search", "decision": "deny"}]}))
    named = provider.requests[1].last_result["error"]["message"].partition("Use one of: ")[2]
    assert set(named.rstrip(".").split(", ")) == set(provider.requests[0].tools)


def json_error(status, body):
    return Raw(json.dumps(body).encode(), status, {"Content-Type": "application/json"})


@pytest.mark.parametrize("api, answer, wait", [
    ("openai-chat", json_error(429, [{"error": {"code": 429, "message": "Quota", "details": [
        {"@type": "RetryInfo", "retryDelay": "37s"}]}}]), "37 s"),
    ("openai-chat", HttpError(429, "Please try again in 1m2.5s. Need more?"), "62 s"),
    ("openai-chat", HttpError(429, "Your quota will reset after 18s."), "18 s"),
    ("openai-chat", HttpError(413, "Request too large on tokens per minute (TPM): Limit 6000, "
                                   "reduce your message size", {"retry-after": "41"}), "41 s"),
    ("anthropic", Reply([StreamError("Retry after 20 seconds", "rate_limit_error")]), "20 s"),
    ("openai-responses", events(
        {"type": "response.failed", "response": {"error": None}},
        {"type": "error", "error": {"code": "too_many_requests",
                                    "message": "Please retry after 60 seconds."}}), "60 s"),
], ids=["gemini", "in-words", "quota", "groq-413", "in-a-stream", "azure"])
def test_a_wait_is_kept_wherever_the_provider_gives_it(serve, api, answer, wait):
    with ScriptedProvider([answer], api=api) as provider:
        server = serve(provider.settings())
        turn = server.start_turn("Go.")
        assert f"Retrying in {wait} " in server.wait_for("notice")["data"]["message"]
        server.ask("session/cancel")
        assert server.finish(turn)["reason"] == "cancelled" and len(provider.requests) == 1


@pytest.mark.parametrize("message, words, compacts", [
    ("Input is too long for requested model.", 1, True),
    ("Invalid request: Your request exceeded model token limit: 8192", 1, True),
    ("The input token count (9) exceeds the maximum number of tokens allowed (8).", 1, True),
    ("Please reduce the length of the messages or completion.", 1, True),
    ("Nope.", 30_000, True),
    ("Nope.", 1, False),
    ("Your credit balance is too low.", 30_000, False),
    ("max_tokens exceeds the maximum of 4096 tokens", 1, False),
])
def test_an_overflow_is_known_by_its_words_or_by_the_requests_size(serve, provider, message, words,
                                                                   compacts):
    provider.add("word " * words, HttpError(400, message), "Notes.", "Done.")
    server = serve(provider.settings())
    complete(server)
    assert server.prompt("More.")["reason"] == ("completed" if compacts else "error")
    assert bool(server.data("context.compacted")) is compacts


@pytest.mark.parametrize("api, refusal", [
    ("anthropic", "messages.1.content.0: Invalid `signature` in `thinking` block. The block is "
                  "bound to a different conversation."),
    ("openai-responses", "The encrypted content for item rs_1 could not be verified.")])
def test_a_refused_signature_is_left_out_once_and_for_all(serve, api, refusal):
    def refuse(_):
        provider.forget_reasoning()
        return HttpError(400, refusal)

    def proofs(request):
        return [len(one.proofs) for one in request.messages if one.role == "assistant"]

    steps = [Reply("", [READ], "Old."), refuse, Reply("", [READ], "New."), "Done.", "Again."]
    with ScriptedProvider(steps, api=api) as provider:
        first = serve(provider.settings())
        complete(first)
        [notice] = notices(first)
        assert "without the model's earlier reasoning" in notice
        first.close()
        second = serve(provider.settings())
        second.load(first.session)
        complete(second)
        assert list(map(proofs, provider.requests)) == [[], [1], [0], [0, 1], [0, 1, 0]]
        provider.default = refuse
        assert second.prompt("Go.")["reason"] == "error" and len(provider.requests) == 7


def test_plain_reasoning_items_go_back_to_the_responses_api(serve):
    thought = {"type": "reasoning", "id": "rs", "summary": [],
               "content": [{"type": "reasoning_text", "text": "Plan."}]}
    call = {"type": "function_call", "call_id": "c", "name": "list_files", "arguments": "{}"}
    first = events({"type": "response.completed", "response": {"output": [thought, call]}})
    with ScriptedProvider([first, "Done."], api="openai-responses") as provider:
        complete(serve(provider.settings()))
        assert thought in provider.requests[1].body["input"]


DOOR = Reply(calls=[Call("get_code", {"door": "front"})], reasoning="Plan.")


def live_checks(cli):
    done = cli("doctor", "--live", "--json")
    checks = [one for one in json.loads(done.stdout)["checks"] if one["name"].startswith("live")]
    return done.returncode, checks


@every_api
def test_doctor_live_makes_one_small_exchange_and_only_when_asked(cli, configure, api):
    with ScriptedProvider([DOOR, lambda request: request.last_result], api=api) as provider:
        configure(provider.settings())
        cli("doctor")
        assert provider.requests == []
        _, checks = live_checks(cli)
        assert [check["status"] for check in checks] == ["ok"] * 4
        assert len(provider.requests) == 2 and provider.requests[1].size < 2000


@pytest.mark.parametrize("steps, step, words", [
    ([HttpError(401, "Who?")], "live request", "lockstep login scripted"),
    (["I have no tools."], "live tool call", "I have no tools."),
    (['{"name": "get_code", "arguments": {}}'], "live tool call", "as text"),
    ([Call("get_code", "{door")], "live tool call", "not valid JSON"),
    ([DOOR, HttpError(400, "No role tool")], "live tool result", "No role tool"),
])
def test_doctor_live_says_which_step_failed(cli, configure, provider, steps, step, words):
    configure(provider.settings())
    provider.add(*steps)
    code, checks = live_checks(cli)
    assert (code, checks[-1]["name"], checks[-1]["status"]) == (1, step, "fault")
    assert words in checks[-1]["detail"] + checks[-1]["fix"]
