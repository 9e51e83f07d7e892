import pytest
from harness.provider import APIS, Call, HttpError, ScriptedProvider
from harness.rpc import RpcError


def is_summary(request):
    return not request.tools


def reader(files):
    """Reads each file in a step of its own, and summarises when asked."""
    left = iter(range(files))

    def step(request):
        if is_summary(request):
            return "NOTES SO FAR"
        index = next(left, None)
        return "Done" if index is None else Call("read_file", {"path": f"{index}.txt"})
    return step


@pytest.fixture(autouse=True)
def files(workspace):
    for index in range(30):
        (workspace / f"{index}.txt").write_text(f"content of file {index}\n" * 100)


@pytest.mark.parametrize("api", APIS)
def test_a_long_turn_stays_in_the_window_and_keeps_its_task_and_last_step(serve, api):
    with ScriptedProvider(api=api, default=reader(30), context_window=12_000) as provider:
        server = serve(provider.settings(contextWindow=12_000))
        assert server.prompt("THE TASK")["reason"] == "completed"
    assert len(server.data("context.compacted")) >= 2
    assert server.data("notice") == []
    steps = [request for request in provider.requests if not is_summary(request)]
    assert "NOTES SO FAR" in steps[-1].text and "content of file 0\\n" not in steps[-1].text
    for index, request in enumerate(steps[1:]):
        assert "THE TASK" in request.text and f"content of file {index}\n" in request.text


@pytest.mark.parametrize("api", APIS)
def test_a_providers_overflow_error_is_recovered_from(serve, api):
    with ScriptedProvider(api=api, default=reader(20), context_window=10_000) as provider:
        server = serve(provider.settings(contextWindow=1_000_000))
        assert server.prompt("THE TASK")["reason"] == "completed"
    assert server.data("context.compacted")
    assert "THE TASK" in provider.requests[-1].text


def test_compaction_on_request_holds_after_a_restart(serve, provider):
    provider.default = reader(6)
    server = serve(provider.settings())
    server.prompt("THE TASK")
    before = provider.requests[-1]
    assert server.ask("session/compact") is None
    assert server.data("context.compacted")[0]["summary"] == "NOTES SO FAR"
    server.close()

    later = serve(provider.settings())
    later.load(server.session)
    later.prompt("NEXT")
    after = provider.requests[-1]
    assert len(after.results) < len(before.results)
    assert all(part in after.text for part in ("THE TASK", "NOTES SO FAR", "NEXT"))


def test_a_failed_summary_loses_nothing(serve, provider):
    provider.add("First answer", HttpError(400, "Not today"), "Second answer")
    server = serve(provider.settings())
    server.prompt("One")
    with pytest.raises(RpcError, match="Not today"):
        server.ask("session/compact")
    server.prompt("Two")
    assert [one.text for one in provider.requests[-1].messages] == ["One", "First answer", "Two"]


def test_a_turn_stops_with_a_reason_when_instructions_fill_the_window(serve, provider, workspace):
    provider.add("Measured")
    serve(provider.settings()).prompt("Go")
    fixed_tokens = provider.requests[0].size // 4
    (workspace / "AGENTS.md").write_text("A rule. " * ((9_000 - fixed_tokens) // 2))
    provider.default = reader(30)
    ending = serve(provider.settings(contextWindow=10_000)).prompt("Go")
    assert ending["reason"] == "limit" and "context window" in ending["error"]["message"]
    assert len(provider.requests) < 10


def test_a_provider_that_always_overflows_is_tried_only_a_few_times(serve, provider):
    provider.add("First answer")
    server = serve(provider.settings())
    server.prompt("One")
    provider.context_window = 500
    provider.default = "NOTES"
    ending = server.prompt("Two")
    assert ending["reason"] == "limit" and "cannot make room" in ending["error"]["message"]
    assert len(provider.requests) <= 6
