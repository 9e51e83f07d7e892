"""Loading, resuming and listing sessions, and the cost of cancelling."""

import hashlib
import json
import shutil
import statistics
from pathlib import Path

from harness.client import scratch_environment
from harness.provider import STALL, Call, Reply, ScriptedProvider
from measure import median_ms, timed


def extend_log(log, turns, padding):
    """Appends turns of ten events, with a compaction in every hundredth."""
    last = json.loads(log.read_bytes().splitlines()[-1])
    head, seq = last["hash"], last["event"]["seq"]
    with log.open("a") as out:
        for turn in range(turns):
            call = {"callId": f"c{turn}", "name": "read_file", "arguments": {"path": "a.c"}}
            usage = ("model.usage", {"input": 1000, "output": 20, "cached": 0})
            for kind, data in [
                ("turn.started", {}), ("user.message", {"text": "Read a.c"}),
                ("model.message", {"text": "", "toolCalls": [{**call, "id": call["callId"]}]}),
                usage, ("tool.requested", call),
                ("policy.decided", {"callId": call["callId"], "decision": "allow"}),
                ("tool.finished", {"callId": call["callId"],
                                   "result": {"ok": True, "content": "x" * padding}}),
                ("model.message", {"text": "Done.", "toolCalls": []}),
                usage if turn % 100 != 99 else ("context.compacted", {"summary": "So far"}),
                ("turn.finished", {"reason": "completed", "diff": ""}),
            ]:
                seq += 1
                event = json.dumps({"seq": seq, "time": "2026-01-01T00:00:00.000Z", "type": kind,
                                    "turnId": f"t{turn}", "data": data}, separators=(",", ":"))
                head = hashlib.sha256((head + event).encode()).hexdigest()
                out.write(f'{{"hash":"{head}","event":{event}}}\n')


def stored_session(bench):
    root, env = bench.folder(), scratch_environment(bench.folder())
    with bench.serve(root=root, env=env) as server:
        return root, env, Path(env["LOCKSTEP_HOME"]) / "sessions" / server.session


def load(bench, events, padding, most_ms=None, most_mib=None):
    root, env, folder = stored_session(bench)
    extend_log(folder / "events.jsonl", events // 10, padding)
    what = f"{events:,} events ({(folder / 'events.jsonl').stat().st_size >> 20} MiB)"
    with ScriptedProvider(["Done"]) as provider, \
            bench.serve(provider.settings(), root, env) as server:
        params = {"sessionId": folder.name}
        bench.report(f"load {what}, verified, to the first page",
                     timed(lambda: server.request("session/load", params)), "ms", at_most=most_ms)
        server.request("session/prompt", {**params, "text": "Go on"})
        provider.wait_for_requests(1)
        bench.report("  peak memory, with the next model request sent",
                     server.memory_mib("VmHWM"), "MiB", at_most=most_mib)
    shutil.rmtree(folder)


def listing(bench, sessions, most_ms=None):
    root, env, folder = stored_session(bench)
    for index in range(sessions - 1):
        shutil.copytree(folder, folder.with_name(f"copy{index}"))
    with bench.serve(root=root, env=env) as server:
        assert len(server.request("session/list")["sessions"]) == sessions
        bench.report(f"list {sessions:,} sessions",
                     median_ms(lambda: server.request("session/list"), 9), "ms", at_most=most_ms)


def cancelling(bench):
    command = Call("run_command", {"command": "echo started; sleep 300"})
    for stage, mode, step, sign in [("a stream", "auto", Reply(["Well", STALL]), "session/delta"),
                                    ("an approval", "ask", command, None),
                                    ("a command", "auto", command, "session/delta")]:
        times = []
        with ScriptedProvider(default=step) as provider, \
                bench.serve({**provider.settings(), "mode": mode}) as server:
            for _ in range(15):
                before = len(server.received("session/delta"))
                server.start_turn("Go")
                if sign:
                    server.wait_until(lambda: len(server.received(sign)) > before)
                else:
                    server.open_approval()
                times.append(timed(lambda: server.ask("session/cancel")))
        bench.report(f"cancel during {stage}, to the turn's end", statistics.median(times), "ms")
        bench.report("  the slowest of 15", max(times), "ms", at_most=100)


def run(bench):
    load(bench, 100_000, 1000, most_ms=1000, most_mib=100e6 / 2**20)
    load(bench, 1_000_000, 8400, most_mib=200e6 / 2**20)
    listing(bench, 1000, most_ms=50)
    listing(bench, 10_000)
    cancelling(bench)
