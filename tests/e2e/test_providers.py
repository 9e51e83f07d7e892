"""The three model APIs, through the real binary, against strict scripted providers."""

import contextlib
import itertools
import json
import random
import threading

import pytest
from harness.provider import APIS, Call, HttpError, Raw, Reply, ScriptedProvider

every_api = pytest.mark.parametrize("api", APIS)

READ = Call("read_file", {"path": "a.txt"})
CREATE = {"files": [{"path": "made.txt", "digest": None, "content": "x"}]}

PRESETS = [
    ("anthropic", "anthropic", "ANTHROPIC_API_KEY"),
    ("openai", "openai-responses", "OPENAI_API_KEY"),
    ("openrouter", "openai-chat", "OPENROUTER_API_KEY"),
    ("gemini", "openai-chat", "GEMINI_API_KEY"),
    ("deepseek", "openai-chat", "DEEPSEEK_API_KEY"),
    ("groq", "openai-chat", "GROQ_API_KEY"),
    ("mistral", "openai-chat", "MISTRAL_API_KEY"),
    ("xai", "openai-chat", "XAI_API_KEY"),
    ("ollama", "openai-chat", None),
    ("llamacpp", "openai-chat", None),
    ("lmstudio", "openai-chat", None),
    ("vllm", "openai-chat", None),
    ("azure", "openai-responses", "AZURE_OPENAI_API_KEY"),
]


@pytest.fixture(autouse=True)
def a_file(workspace):
    (workspace / "a.txt").write_text("alpha\n")


def complete(server, text="Go."):
    finished = server.prompt(text)
    assert finished["reason"] == "completed", finished


@every_api
def test_a_turn_with_reasoning_and_parallel_calls(serve, api):
    first = Reply(["Look", "ing €."], [READ, Call("list_files")], "Plan.", usage=(900, 40, 700))
    with ScriptedProvider([first, "Done."], api=api) as provider:
        server = serve(provider.settings())
        complete(server)
        read, listed = provider.requests[1].results
        assert (read["content"], listed["files"]) == ("alpha\n", ["a.txt"])
        assert provider.requests[1].messages[1].proofs
        assert server.streamed("text") == "Looking €.Done."
        assert server.streamed("reasoning") == "Plan."
        usage = server.data("model.usage")[0]
        assert (usage["input"], usage["output"], usage["cached"]) == (900, 40, 700)


@every_api
def test_text_is_shown_before_the_reply_ends(serve, api):
    seen = threading.Event()
    with ScriptedProvider([Reply(["early", seen, " late"])], api=api) as provider:
        server = serve(provider.settings())
        turn = server.start_turn("Go.")
        server.wait_until(lambda: server.streamed("text") == "early")
        seen.set()
        server.finish(turn)
        assert server.data("model.message")[0]["text"] == "early late"


@every_api
def test_signatures_survive_a_restart(serve, api):
    with ScriptedProvider([Reply("", [READ], "Plan."), "Done.", "Again."], api=api) as provider:
        first = serve(provider.settings())
        complete(first)
        first.close()
        second = serve(provider.settings())
        second.load(first.session)
        complete(second)
        assert provider.requests[2].messages[1].proofs == provider.requests[1].messages[1].proofs


def without_cache_marks(value):
    if isinstance(value, dict):
        return {key: without_cache_marks(item) for key, item in value.items()
                if key != "cache_control"}
    return [without_cache_marks(item) for item in value] if isinstance(value, list) else value


@every_api
def test_each_request_extends_the_last_so_that_caches_hit(serve, api):
    steps = [Reply("", [READ], "Plan."), Call("list_files"), "Done.", READ, "Done again."]
    with ScriptedProvider(steps, api=api) as provider:
        server = serve(provider.settings())
        complete(server)
        complete(server, "More.")
        bodies = [without_cache_marks(request.body) for request in provider.requests]
        history = "input" if api == "openai-responses" else "messages"
        for earlier, later in zip(bodies, bodies[1:]):
            assert {**later, history: later[history][:len(earlier[history])]} == earlier
        last = provider.requests[-1].body
        if api == "anthropic":
            assert "cache_control" in last["system"][-1]
            assert "cache_control" in last["messages"][-1]["content"][-1]
        if api == "openai-responses":
            assert (last["prompt_cache_key"], last["store"]) == (server.session, False)


@every_api
@pytest.mark.parametrize("arguments, stop, complaint", [
    (json.dumps(CREATE)[:-4], "length", "cut off"),
    (CREATE, "length", "cut off"),
    (json.dumps(CREATE)[:-1], None, "not valid JSON"),
    ("[]", None, "must be a JSON object"),
    (CREATE, "refusal", "refused"),
], ids=["cut", "cut-but-parses", "broken", "array", "refused"])
def test_a_defective_call_is_answered_but_never_run(serve, workspace, api, arguments, stop,
                                                    complaint):
    reply = Reply("Here.", [Call("apply_patch", arguments)], stop=stop)
    with ScriptedProvider([reply], api=api, default="Sorry.") as provider:
        server = serve(provider.settings())
        server.prompt("Go.")
        complete(server, "And now?")
        error = provider.requests[-1].last_result["error"]
        assert error["code"] == "invalid_arguments" and complaint in error["message"]
        assert not (workspace / "made.txt").exists()


@every_api
def test_a_refusal_is_shown_and_the_session_goes_on(serve, api):
    with ScriptedProvider([Reply("I cannot.", stop="refusal"), "Hello."], api=api) as provider:
        server = serve(provider.settings())
        server.prompt("Go.")
        assert server.data("model.message")[0]["text"] == "I cannot."
        assert any("refused" in notice["message"] for notice in server.data("notice"))
        complete(server)


@every_api
@pytest.mark.parametrize("reply", [Reply(), Reply(" \n"), Reply(reasoning="Hm", stop="length")],
                         ids=["empty", "blank", "only-reasoning"])
def test_an_empty_reply_does_not_spoil_the_history(serve, api, reply):
    with ScriptedProvider([reply], api=api, default="Hello.") as provider:
        server = serve(provider.settings())
        server.prompt("Go.")
        complete(server)


def test_the_model_can_change_between_any_two_apis(serve):
    awkward_ids = {"openai-chat": "functions.read:0", "openai-responses": "call_" + "x" * 55,
                   "anthropic": ""}
    with contextlib.ExitStack() as stack:
        providers = {api: stack.enter_context(ScriptedProvider(api=api)) for api in APIS}
        server = serve({"providers": {f"my-{api}": {"api": api, "baseUrl": provider.url}
                                      for api, provider in providers.items()}})
        for count, api in enumerate(itertools.chain(*itertools.permutations(APIS, 2))):
            call = Call(READ.name, READ.arguments, awkward_ids[api])
            providers[api].add(Reply("Reading.", [call], f"Thought {count}."), "Done.")
            server.ask("session/configure", model=f"my-{api}/model-{count}")
            complete(server)
            request = providers[api].requests[-1]
            assert [text.split("\n")[0] for text in request.result_texts] == ["1\talpha"] * (
                count + 1)
            assert sum(len(message.proofs) for message in request.messages) == 1


@every_api
def test_the_recorded_streams_over_http(serve, outside_data, api):
    recordings = sorted((outside_data("streams") / api).glob("*.sse"))
    assert len(recordings) == {"openai-chat": 18, "anthropic": 9, "openai-responses": 7}[api]
    with ScriptedProvider(api=api, default="Done.") as provider:
        server = serve(provider.settings())
        for recording in recordings:
            expected = json.loads(recording.with_suffix(".expected.json").read_text())
            body = recording.read_bytes()
            cuts = [0, *sorted(random.Random(recording.name).sample(range(len(body)), 40)), None]
            provider.add(Raw([body[start:end] for start, end in zip(cuts, cuts[1:])]))
            server.new_session()
            finished = server.prompt("Go.")
            if b"tool_use_failed" in body:
                assert finished["reason"] == "completed"
                assert expected["error"][:200] in provider.requests[-1].prompt
            elif expected["finish"] == "error":
                assert finished["reason"] == "error", recording.name
                assert expected["error"][:200] in str(finished["error"]).replace("\\'", "'")
            else:
                message = server.data("model.message")[0]
                assert message["text"] == expected["text"] + expected.get("refusal", "")
                assert message["reasoning"] == expected["reasoning"]
                assert [(call["id"], call["arguments"]) for call in message["toolCalls"]] == [
                    (call["id"], call["arguments"] or {}) for call in expected["tool_calls"]]
            complete(server, "And now?")
            replayed = json.dumps(provider.requests[-1].body)
            for kind in ("signatures", "redacted_thinking", "encrypted_reasoning_item_done"):
                assert all(opaque in replayed for opaque in expected.get(kind, [])), recording.name


@pytest.mark.parametrize("name, api, variable", PRESETS, ids=[preset[0] for preset in PRESETS])
def test_a_preset_needs_only_its_variable(serve, env, name, api, variable):
    key = variable and f"fake-{name}-key"
    if variable:
        env[variable] = key
    with ScriptedProvider([READ, "Done."], key=key) as provider:
        complete(serve({"model": f"{name}/model", "providers": {name: {"baseUrl": provider.url}}}))
        request = provider.requests[0]
        assert request.api == api
        assert ("x-api-key" in request.headers) == (api == "anthropic")


def test_headers_extra_members_and_a_query_reach_the_provider(serve):
    with ScriptedProvider(["Hi."], api="anthropic") as provider:
        complete(serve(provider.settings(
            baseUrl=provider.url + "?version=2", maxOutputTokens=77,
            headers={"Anthropic-Version": "2026-10-21", "X-Team": "a"},
            extraBody={"thinking": {"type": "adaptive"}})))
        headers, body = provider.requests[0].headers, provider.requests[0].body
        assert (headers["anthropic-version"], headers["x-team"]) == ("2026-10-21", "a")
        assert (body["max_tokens"], body["thinking"]) == (77, {"type": "adaptive"})


def test_model_list_asks_each_provider_and_survives_a_broken_one(serve):
    with ScriptedProvider(models=["b", "a"]) as one, ScriptedProvider(key="fake-key") as locked, \
            ScriptedProvider(models=["models/g"]) as gemini:
        server = serve({"providers": {
            "one": {"baseUrl": one.url, "api": "anthropic"}, "locked": {"baseUrl": locked.url},
            "gemini": {"baseUrl": gemini.url, "apiKeyCommand": "echo fake-gemini-key"}}})
        listed = server.request("model/list")
        assert [model["id"] for model in listed["models"]] == ["gemini/g", "one/a", "one/b"]
        assert "locked answered HTTP 401" in listed["errors"][0]


@pytest.mark.parametrize("settings, advice", [
    ({}, "Run `lockstep login`"),
    ({"model": "qwen3"}, "PROVIDER/MODEL"),
    ({"model": "antropic/m"}, 'Did you mean "anthropic"?'),
    ({"model": "anthropic/m"}, "`lockstep login anthropic`, or set ANTHROPIC_API_KEY"),
    ({"model": "mine/m", "providers": {"mine": {}}}, "providers.mine.baseUrl"),
], ids=["no-model", "no-provider", "misspelt", "no-key", "no-url"])
def test_a_missing_piece_of_the_set_up_is_named(cli, configure, settings, advice):
    configure(settings)
    run = cli("run", "Go.")
    assert run.returncode != 0 and advice in run.stdout + run.stderr
    assert advice in cli("doctor").stdout


def test_doctor_suggests_the_nearest_model(cli, configure):
    with ScriptedProvider(models=["qwen3-coder"]) as provider:
        configure({**provider.settings(), "model": "scripted/qwen3-codr"})
        assert "Did you mean scripted/qwen3-coder?" in cli("doctor").stdout


def test_an_unknown_model_gets_the_providers_words_and_advice(serve, provider):
    provider.add(HttpError(404, "model 'x' not found"))
    error = str(serve(provider.settings()).prompt("Go.")["error"])
    assert "not found" in error and "Check the model" in error
