"""What is known of each model, how hard it is asked to think, and what it costs."""

import json
from pathlib import Path

import pytest
from harness.provider import APIS, Call, HttpError, Reply, ScriptedProvider
from harness.rpc import RpcError
from PIL import Image

PRICE = {"input": 2, "output": 10, "cacheRead": 0.5, "cacheWrite": 4}
ADAPTIVE = {"type": "adaptive", "display": "summarized"}


def preset(provider, model, **settings):
    entry = {"baseUrl": provider.url, "headers": {"x-api-key": "fake-preset-key"}}
    return {"model": model, "providers": {model.partition("/")[0]: entry}, **settings}


def priced(provider, **settings):
    return {**provider.settings(), **settings,
            "models": {"scripted/model": {"contextWindow": 100_000, "price": PRICE}}}


def usage_after_a_turn(server):
    finished = server.prompt("Go.")
    assert finished["reason"] == "completed", finished
    return server.data("model.usage")[-1]


def listed(cli, *words):
    done = cli("models", "--json", *words)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_with_no_provider_the_built_in_table_is_shown(cli):
    rows = {line.split()[0]: line.split()[1:] for line in cli("models").stdout.splitlines()}
    assert rows["anthropic/claude-sonnet-4-6"] == [
        "1000000", "64000", "3", "15", "0.3", "3.75", "yes", "none,low,medium,high,max"]
    assert listed(cli)["deepseek/deepseek-v4-pro"]["vision"] is False
    table = json.loads((Path(__file__).parents[2] / "server/model/catalog.json").read_text())
    assert set(listed(cli)) == {name for name in table if "*" not in name}


@pytest.mark.parametrize("model, window, cost", [
    ("anthropic/claude-sonnet-4-6", 1_000_000, 3),
    ("anthropic/claude-haiku-4-5-20251001", 200_000, 1),
    ("bedrock/us.anthropic.claude-sonnet-4-6-v1:0", 1_000_000, 3),
    ("vertex/claude-sonnet-4-6@default", 1_000_000, 3),
    ("gateway/anthropic/claude-sonnet-4.6", 1_000_000, None),
    ("openai/gpt-5.4-2026-03-05", 922_000, 5),
    ("anthropic/claude-unheard-of", 200_000, None),
])
def test_a_model_is_known_under_the_names_that_clouds_give_it(serve, provider, model, window, cost):
    provider.add(Reply("Hi.", usage=(1_000_000, 0, 0)))
    usage = usage_after_a_turn(serve(preset(provider, model)))
    assert (usage["contextWindow"], usage.get("cost")) == (window, cost)


def test_the_providers_own_list_gives_facts_and_the_settings_outrank_it(cli, configure, provider):
    provider.pages["/v1/models"] = {"data": [
        {"id": "a/b", "context_length": 64_000, "top_provider": {"max_completion_tokens": 4000},
         "pricing": {"prompt": "0.000002", "completion": "0.000004"},
         "architecture": {"input_modalities": ["text"]}, "supported_parameters": ["tools"]},
        {"id": "auto", "context_length": -5, "pricing": {"prompt": "-1", "completion": "-1"}}]}
    configure(preset(provider, "openrouter/a/b", models={"openrouter/a/b": {"vision": True}}))
    assert listed(cli) == {"openrouter/auto": {}, "openrouter/a/b": {
        "contextWindow": 64_000, "maxOutputTokens": 4000, "price": {"input": 2, "output": 4},
        "vision": True, "efforts": []}}
    provider.add("Hi.")
    assert cli("run", "--effort", "high", "Go.").returncode == 0
    body = provider.requests[0].body
    assert body["max_tokens"] == 4000 and "reasoning" not in body


def test_facts_under_a_name_that_no_model_can_have_are_pointed_out(cli, configure, provider):
    configure({**provider.settings(), "models": {"model": {"vision": True}}})
    assert '"model" in `models` is ignored' in cli("doctor").stdout
    assert '"model" in `models` is ignored' in cli("models").stderr


def test_anthropics_list_describes_a_model_that_is_newer_than_the_table(serve, provider):
    yes, no = {"supported": True}, {"supported": False}
    provider.pages["/v1/models"] = {"data": [{
        "id": "claude-new", "max_input_tokens": 500_000, "max_tokens": 9000, "capabilities": {
            "thinking": {**yes, "types": {"adaptive": yes, "enabled": no, "disabled": no}},
            "effort": {"low": yes, "high": yes, "max": no}, "image_input": yes}}]}
    provider.add("Hi.")
    server = serve(preset(provider, "anthropic/claude-new", effort="max"))
    assert usage_after_a_turn(server)["contextWindow"] == 500_000
    body = provider.requests[0].body
    assert (body["max_tokens"], body["output_config"]) == (9000, {"effort": "high"})


def test_a_model_without_vision_is_sent_no_image_but_the_next_one_is(serve, provider, workspace):
    Image.new("RGB", (8, 6), "red").save(workspace / "a.png")
    provider.add(Call("read_file", {"path": "a.png"}), "I cannot see it.", "Red.")
    server = serve({**provider.settings(), "models": {"scripted/model": {"vision": False}}})
    usage_after_a_turn(server)
    assert provider.requests[1].images == [] and "cannot be shown" in provider.requests[1].text
    server.ask("session/configure", model="scripted/other")
    usage_after_a_turn(server)
    assert len(provider.requests[2].images) == 1


def as_ollama(provider):
    running = []
    provider.pages.update({
        "/v1/models": {"data": [{"id": "model:latest", "owned_by": "library"}]},
        "/api/show": {"capabilities": ["completion", "tools"]},
        "/api/ps": lambda _: {"models": running},
        "/api/generate": lambda body: running.append(
            {"name": json.loads(body)["model"] + ":latest", "context_length": 20_000}) or {}})
    return running


LOCAL_PAGES = {
    "llamacpp": {"/v1/models": {"data": [{"id": "x.gguf", "owned_by": "llamacpp"}]},
                 "/props": {"default_generation_settings": {"n_ctx": 20_000}}},
    "vllm": {"/v1/models": {"data": [
        {"id": "model", "owned_by": "vllm", "max_model_len": 20_000}]}},
    "lmstudio": {"/v1/models": {"data": [{"id": "model", "owned_by": "organization_owner"}]},
                 "/api/v0/models": {"data": [{"id": "model", "state": "loaded", "type": "llm",
                                              "max_context_length": 131_072,
                                              "loaded_context_length": 20_000}]}}}


@pytest.mark.parametrize("kind", ["ollama", *LOCAL_PAGES])
@pytest.mark.parametrize("renamed", [False, True])
def test_a_local_server_is_asked_for_the_window_that_it_runs_with(serve, provider, kind, renamed):
    as_ollama(provider) if kind == "ollama" else provider.pages.update(LOCAL_PAGES[kind])
    provider.add("Hi.")
    usage = usage_after_a_turn(serve(provider.settings("local" if renamed else kind)))
    assert (usage["contextWindow"], usage["cost"]) == (20_000, 0)


def test_listing_loads_no_model_and_doctor_names_a_wrong_window(cli, configure, provider):
    running = as_ollama(provider)
    configure(provider.settings("ollama", contextWindow=64_000))
    models = listed(cli)
    assert list(models) == ["ollama/model"] and models["ollama/model"]["vision"] is False
    assert running == []
    running.append({"name": "model:latest", "context_length": 4096})
    report = cli("doctor").stdout
    assert "runs with 4096 tokens" in report and "OLLAMA_CONTEXT_LENGTH" in report


def test_models_dev_is_asked_only_by_refresh_and_a_bad_answer_changes_nothing(
        cli, env, serve, provider, state):
    with ScriptedProvider() as mirror:
        env["LOCKSTEP_MODELS_URL"] = mirror.url + "/api.json"
        mirror.pages["/v1/api.json"] = {"google": {"models": {"new": {
            "limit": {"context": 400_000, "input": 300_000, "output": 8000},
            "modalities": {"input": ["text", "image"]},
            "reasoning_options": [{"type": "effort", "values": ["low", "high"]}],
            "cost": {"input": 1, "output": 2, "cache_read": 0.1,
                     "tiers": [{"tier": {"size": 200_000}, "input": 2, "output": 4}]}}}}}
        assert "gemini/new" not in listed(cli) and mirror.connections == 0
        assert listed(cli, "--refresh")["gemini/new"]["contextWindow"] == 300_000
        for page in ({}, None):
            mirror.pages["/v1/api.json"] = page
            done = cli("models", "--refresh")
            assert done.returncode == 1 and "stays as it was" in done.stderr
    provider.add(Reply("Hi.", usage=(250_000, 0, 0)))
    assert usage_after_a_turn(serve(preset(provider, "gemini/new")))["cost"] == 0.5
    assert provider.requests[0].body["reasoning_effort"] == "high"
    (state / "models.json").write_text("{broken")
    assert "anthropic/claude-sonnet-4-6" in listed(cli)


@pytest.mark.parametrize("model, effort, sent", [
    ("anthropic/claude-opus-4-8", None, {"thinking": ADAPTIVE}),
    ("anthropic/claude-opus-4-8", "max",
     {"thinking": ADAPTIVE, "output_config": {"effort": "max"}}),
    ("anthropic/claude-opus-4-8", "off", {"thinking": {"type": "disabled"}}),
    ("anthropic/claude-fable-5", "off", {"thinking": ADAPTIVE, "output_config": {"effort": "low"}}),
    ("anthropic/claude-haiku-4-5", None, {"thinking": {"type": "enabled", "budget_tokens": 8192}}),
    ("anthropic/claude-haiku-4-5", "max",
     {"thinking": {"type": "enabled", "budget_tokens": 24_999}}),
    ("openai/gpt-5.5", None, {"reasoning": {"effort": "medium", "summary": "auto"}}),
    ("openai/gpt-5.5", "max", {"reasoning": {"effort": "xhigh", "summary": "auto"}}),
    ("openai/gpt-5.5", "off", {"reasoning": {"effort": "none"}}),
    ("openai/gpt-4.1", "high", {}),
    ("openrouter/x/y", "low", {"reasoning": {"effort": "low"}}),
    ("deepseek/deepseek-v4-pro", "low",
     {"thinking": {"type": "enabled"}, "reasoning_effort": "high"}),
    ("llamacpp/m", "off", {"chat_template_kwargs": {"enable_thinking": False}}),
    ("mine/m", "high", {"reasoning_effort": "high"}),
    ("mine/m", None, {}),
])
def test_effort_is_given_in_each_apis_words(serve, provider, model, effort, sent):
    provider.add("Hi.")
    usage_after_a_turn(serve(preset(provider, model, effort=effort)))
    keys = ("thinking", "output_config", "reasoning", "reasoning_effort", "chat_template_kwargs")
    assert {key: value for key, value in provider.requests[0].body.items() if key in keys} == sent


@pytest.mark.parametrize("reasoning", ["Plan.", ""])
def test_a_thinking_budget_pauses_for_calls_that_began_without_thinking(serve, provider, reasoning):
    provider.add(Reply(calls=[Call("list_files")], reasoning=reasoning),
                 Call("list_files", {"limit": 1}), "Done.", "Done again.")
    server = serve(preset(provider, "anthropic/claude-haiku-4-5"))
    usage_after_a_turn(server)
    usage_after_a_turn(server)
    assert ["thinking" in one.body for one in provider.requests] == [
        True, bool(reasoning), bool(reasoning), True]


def test_a_sessions_effort_outranks_the_setting_and_outlasts_a_restart(serve, provider):
    provider.default = "Hi."
    settings = {**provider.settings(), "effort": "low"}
    first = serve(settings)
    first.new_session(effort="high")
    first.prompt("Go.")
    with pytest.raises(RpcError, match="effort"):
        first.ask("session/configure", effort="extreme")
    first.ask("session/configure", effort="medium")
    first.ask("session/configure", title="Another title")
    first.close()
    second = serve(settings)
    second.load(first.session)
    second.prompt("Go.")
    assert [one.body["reasoning_effort"] for one in provider.requests] == ["high", "medium"]


def test_an_option_that_the_provider_refuses_is_left_out_from_then_on(serve, provider):
    provider.add(HttpError(400, "Your organization must be verified for reasoning summaries."),
                 HttpError(400, "Unsupported parameter: 'reasoning.effort'"),
                 HttpError(400, "max_output_tokens is too large"), "Hi.", "Hi.")
    server = serve(preset(provider, "openai/gpt-5.5"))
    usage_after_a_turn(server)
    usage_after_a_turn(server)
    assert [(one.body.get("reasoning"), one.body.get("max_output_tokens"))
            for one in provider.requests[1:]] == [
        ({"effort": "medium"}, 64_000), (None, 64_000), (None, None), (None, None)]
    assert "without `effort`" in server.data("notice")[1]["message"]


@pytest.mark.parametrize("api", APIS)
def test_cost_adds_up_by_turn_and_session_with_the_cache_priced_apart(serve, api):
    def reply(*calls):
        return Reply("Hi.", calls, usage=(40_000, 2000, 20_000), cache_write=5000)

    with ScriptedProvider([reply(Call("list_files")), reply(), reply()], api=api) as provider:
        first = serve(priced(provider))
        assert usage_after_a_turn(first)["summary"] == "$0.16, context 42% full"
        first.close()
        second = serve(priced(provider))
        second.load(first.session)
        assert usage_after_a_turn(second) == {
            "input": 40_000, "output": 2000, "cached": 20_000, "cacheWrite": 5000, "cost": 0.08,
            "turn": {"cost": 0.08}, "session": {"cost": pytest.approx(0.24)},
            "contextWindow": 100_000, "summary": "$0.24 ($0.08 this turn), context 42% full"}


def test_an_unknown_price_is_never_shown_as_a_number(serve, provider):
    provider.default = Reply("Hi.", usage=(50_000, 0, 0))
    server = serve(priced(provider, maxCost=5))
    server.new_session(model="scripted/other")
    usage = usage_after_a_turn(server)
    assert "cost" not in usage and usage["summary"] == "cost unknown, context 39% full"
    assert ["`maxCost` cannot" in notice["message"] for notice in server.data("notice")] == [True]
    server.ask("session/configure", model="scripted/model")
    assert usage_after_a_turn(server)["summary"].startswith("at least $0.10 ($0.10 this turn)")


def test_max_cost_ends_a_turn_and_the_next_one_starts_afresh(serve, provider):
    provider.add(*(Reply(calls=[Call("list_files", {"limit": limit})], usage=(1000, 10_000, 0))
                   for limit in (1, 2, 3)), "Done.")
    server = serve(priced(provider, maxCost=0.25))
    finished = server.prompt("Go.")
    assert finished["reason"] == "limit" and len(provider.requests) == 3
    assert "$0.31, and `maxCost` is $0.25" in finished["error"]["message"]
    usage_after_a_turn(server)


@pytest.mark.parametrize("wanted, kept", [
    ({"maxCost": 1, "effort": "low"}, {"maxCost": 1, "effort": "low"}),
    ({"maxCost": 9, "effort": "max", "models": {"a/b": {"price": PRICE}}}, {"maxCost": 2})])
def test_an_untrusted_project_can_only_spend_less(cli, configure, workspace, wanted, kept):
    configure({"maxCost": 2})
    (workspace / ".lockstep").mkdir()
    (workspace / ".lockstep/config.json").write_text(json.dumps(wanted))
    settings = json.loads(cli("doctor", "--json").stdout)["settings"]
    assert {setting["key"]: setting["value"] for setting in settings} == kept


def test_the_terminal_shows_the_cost(cli, configure, provider):
    configure(priced(provider))
    provider.add(Reply("Hi.", usage=(2000, 100, 0)))
    done = cli("run", "Go.")
    assert done.stdout == "Hi.\n" and "Usage: $0.0050, context 2% full." in done.stderr
    session = cli("sessions").stdout.split()[0]
    assert "100 out, $0.0050" in cli("audit", "show", session).stdout
