"""What a model's steps cost: the time of each as a turn grows, and those lost to digests."""

import http.client
import statistics
import time

from harness.provider import Call, ScriptedProvider
from rivals import LockstepAgent, Model, text_reply

STEPS = 500
SAMPLE = 50
PAGE_LINES = 25


def upload_ms(model, body):
    """What sending that many bytes takes by itself, measured as a step is."""
    connection = http.client.HTTPConnection("127.0.0.1", model.server_port)
    spans = []
    for _ in range(SAMPLE):
        model.replies.put(b"")
        start = time.perf_counter()
        connection.request("POST", "/", body)
        connection.getresponse().read()
        spans.append((model.requests.pop()[0] - start) * 1000)
    connection.close()
    return statistics.median(spans)


def report_growth(bench):
    """Each step reads a page of 1 KB, so the last request is about 60 times the first."""
    model = Model()
    agent = LockstepAgent([str(bench.binary)], model, bench.folder(), bench.folder())
    for step in range(STEPS):
        (agent.root / f"{step}.c").write_text("".join(
            f"int value_{step}_{line}(void) {{ return {line}; }}\n" for line in range(PAGE_LINES)))
        model.replies.put(agent.read_reply(f"{step}.c", 1, PAGE_LINES))
    model.replies.put(text_reply(["Done"]))
    agent.start(maxSteps=STEPS + 1, models={"bench/gpt-5.5": {"contextWindow": 1_000_000}})
    agent.open_session()
    agent.turn()
    agent.close()
    times, bodies = zip(*model.requests)
    assert bodies[-1].count(b"(void)") == STEPS * PAGE_LINES
    spans = [(end - start) * 1000 for start, end in zip(times, times[1:])]
    own = []
    for which, part in [("first", slice(SAMPLE)), ("last", slice(-SAMPLE, None))]:
        took, body = statistics.median(spans[part]), bodies[part][SAMPLE // 2]
        upload = upload_ms(model, body)
        bench.report(f"a reply to the next request, {which} {SAMPLE} of {STEPS} steps", took, "ms")
        bench.report(f"  a bare upload of its {len(body) >> 10} KiB", upload, "ms")
        own.append(took - upload)
    model.shutdown()
    bench.report("the last against the first, uploads aside", own[1] / own[0], "times",
                 at_most=1.25)


def report_digest_steps(bench):
    """A patch that is refused stands for at least one step spent on getting a digest."""
    def run(command):
        return Call("run_command", {"command": command})

    def edit(name, old, new):
        return Call("apply_patch", {"files": [{"path": name, "edits": [{"old": old, "new": new}]}]})

    root = bench.folder()
    for name in "abcd":
        (root / name).write_text("one\ntwo\nthree\n")
    steps = [Call("read_file", {"path": "a"}), edit("a", "one", "1"), edit("a", "two", "2"),
             Call("search", {"pattern": "one", "path": "b"}), edit("b", "one", "1"),
             run("sed -n 1,2p c"), edit("c", "one", "1"),
             run("sed -i 's/^/  /' a b c d"), [edit(name, "three", "3") for name in "abcd"],
             run("echo one > e; mv a f"), edit("e", "one", "1"), edit("f", "3", "three"), "Done."]
    with ScriptedProvider(steps) as provider, bench.serve(provider.settings(), root) as server:
        assert server.prompt("Go.")["reason"] == "completed"
        refused = [data for data in server.data("tool.finished") if not data["result"]["ok"]]
    bench.report(f"patches refused in {len(steps)} steps that give no digest", len(refused), "",
                 at_most=0)


def run(bench):
    report_digest_steps(bench)
    report_growth(bench)
