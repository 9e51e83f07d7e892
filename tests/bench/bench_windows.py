"""How much later a window that is attached to a session sees a delta than the one that holds it."""

import statistics
import threading
import time

from harness.client import Lockstep
from harness.provider import Reply, ScriptedProvider

DELTAS = 200
#: Longer than a server joins deltas for, so that each arrives by itself.
PAUSE = 0.02


def clock_deltas(server):
    times, record = [], server.record

    def record_with_time(message):
        if message.get("method") == "session/delta":
            times.extend([time.perf_counter()] * message["params"]["text"].count(" "))
        record(message)
    server.record = record_with_time
    return times


def run(bench):
    gates = [threading.Event() for _ in range(DELTAS)]
    reply = Reply([piece for gate in gates for piece in (gate, "word ")])
    with ScriptedProvider([reply]) as provider, bench.serve(provider.settings()) as holder:
        guest = Lockstep([str(bench.binary)], holder.root, holder.env)
        guest.initialize()
        guest.attach(holder.session)
        held, attached = clock_deltas(holder), clock_deltas(guest)
        turn = guest.start_turn("Talk.")
        provider.wait_for_requests(1)
        for gate in gates:
            time.sleep(PAUSE)
            gate.set()
        holder.finish(turn)
        guest.finish(turn)
        guest.close()
    assert len(held) == len(attached) == DELTAS
    lags = sorted((late - early) * 1000 for early, late in zip(held, attached))
    bench.report("A delta reaches an attached window after the holder's",
                 statistics.median(lags), "ms", at_most=5)
    bench.report("The same, 95th percentile", lags[DELTAS * 95 // 100], "ms", at_most=5)
