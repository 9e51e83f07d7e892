"""Latency while the server is busy, and what it holds after a long day."""

import hashlib
import os
import statistics
import threading
from pathlib import Path

from harness.client import scratch_environment
from harness.provider import Call, Reply, ScriptedProvider
from measure import timed


def latency(bench, buffers):
    done = threading.Event()

    def words():
        while not done.wait(0.001):
            yield "word "
    with ScriptedProvider([Reply(words())]) as provider, bench.serve(provider.settings()) as server:
        for index in range(buffers):
            (server.root / f"{index}.txt").write_text("line\n" * 200)
            buffer = server.editor.open(f"{index}.txt")
            server.editor.type(buffer, "typed\n")
        server.start_call("run_command", command="yes")
        server.wait_until(lambda: server.received("session/delta"))
        server.new_session()
        server.start_turn("Go")
        provider.wait_for_requests(1)
        times = [timed(lambda: server.request("document/digest", {"uri": buffer.uri}))
                 for _ in range(3000)]
        done.set()
    bench.report(f"document/digest under a flood and a stream, {buffers} buffers, p99",
                 statistics.quantiles(times, n=100)[98], "ms", at_most=10)


def bytes_outside_logs(state):
    return sum(path.stat().st_size for path in state.rglob("*")
               if path.is_file() and path.name != "events.jsonl")


def soak(bench, turns):
    env = scratch_environment(bench.folder())

    def step(request):
        if not request.tools or request.messages[-1].role == "tool":
            return "Done"
        text = (server.root / "a.txt").read_bytes()
        return [Call("apply_patch", {"files": [{
            "path": "a.txt", "digest": hashlib.sha256(text).hexdigest(),
            "content": f"{(int(text) + 1) % 10}\n"}]}),
            Call("run_command", {"command": "cat a.txt"})]
    with ScriptedProvider(default=step) as provider, \
            bench.serve(provider.settings(contextWindow=16_000), env=env) as server:
        (server.root / "a.txt").write_text("0\n")
        for turn in range(1, turns + 1):
            if turn % 100 == 1:
                server.forget()
                provider.requests.clear()
            assert server.prompt("Go")["reason"] == "completed"
            if turn in (turns // 10, turns):
                bench.report(f"after {turn} turns: memory", server.memory_mib(), "MiB")
                bench.report("  descriptors", len(os.listdir(f"/proc/{server.process.pid}/fd")), "")
                bench.report("  state outside the log",
                             bytes_outside_logs(Path(env["LOCKSTEP_HOME"])) / 1024, "KiB")


def run(bench):
    latency(bench, 20)
    latency(bench, 200)
    soak(bench, 2000)
