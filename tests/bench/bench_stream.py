"""From a prompt to the end of its turn, when the reply is many small deltas."""

from harness.provider import APIS, Raw, Reply, Request, ScriptedProvider
from measure import timed

WORD = "word "


def recorded(api, deltas):
    """Rendered ahead, so that the provider's own work is not timed."""
    request = Request(api, {}, {"model": "model"}, 0, 0)
    return Raw(b"".join(APIS[api].stream(request, Reply([WORD] * deltas))))


def median_turn_ms(bench, api, deltas, runs):
    times = []
    with ScriptedProvider(["Ready."], api=api, default=recorded(api, deltas)) as provider:
        with bench.serve(provider.settings()) as server:
            server.prompt("Open the connection.")
            for _ in range(runs):
                server.new_session()
                times.append(timed(lambda: server.prompt("Talk.")))
            assert server.streamed("text") == "Ready." + WORD * deltas * runs
    return sorted(times)[runs // 2]


def run(bench):
    for api in APIS:
        bench.report(f"20,000 streamed deltas, {api}", median_turn_ms(bench, api, 20_000, 7), "ms",
                     at_most=145)
    bench.report("200,000 streamed deltas, openai-responses",
                 median_turn_ms(bench, "openai-responses", 200_000, 3), "ms")
