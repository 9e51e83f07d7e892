"""How long a small request waits while the server handles a very large message."""

import statistics
import threading
import time

from harness.provider import ScriptedProvider
from harness.rpc import frame
from measure import timed

LINE = 'static const char *name = "value";  /* one of many lines */\n'
TEXT = LINE * (32_000_000 // len(LINE))


def longest_wait(server, method, params):
    """Sends the large message, and then small requests until it is answered.

    Returns the wait of the first, the longest wait in between, and the wait of the last.
    """
    small = {"uri": (server.root / "small.txt").as_uri()}
    (server.root / "small.txt").write_text("")
    server.request("document/digest", small)
    large = frame({"jsonrpc": "2.0", "id": "large", "method": method, "params": params})
    answered = threading.Event()
    record = server.record

    def watch(message):
        record(message)
        if message.get("id") == "large":
            answered.set()

    server.record = watch
    server.send_bytes(large)
    waits = []
    while not waits or not answered.is_set():
        waits.append(timed(lambda: server.request("document/digest", small)))
        time.sleep(0.001)
    return waits[0], max(waits[1:-1], default=0), waits[-1]


def run(bench):
    envelope = "*** Begin Patch\n*** Add File: big.c\n+{}\n*** End Patch\n".format(
        TEXT[:-1].replace("\n", "\n+"))
    patches = {"content": {"files": [{"path": "big.c", "digest": None, "content": TEXT}]},
               "an envelope": {"patch": envelope}}
    for kind, arguments in patches.items():
        runs = []
        for _ in range(5):
            with bench.serve() as server:
                runs.append(longest_wait(server, "tool/call", {
                    "sessionId": server.session, "name": "apply_patch", "arguments": arguments}))
                assert (server.root / "big.c").stat().st_size == len(TEXT)
        behind, later, last = map(statistics.median, zip(*runs))
        bench.report(f"a request right behind a 32 MB patch, as {kind}", behind, "ms", at_most=50)
        bench.report("the slowest of the requests while it is applied", later, "ms", at_most=50)
        bench.report("the one whose answer follows the patch's own, which holds its diff", last,
                     "ms")
    runs = []
    for _ in range(5):
        with ScriptedProvider() as provider, bench.serve(provider.settings()) as server:
            runs.append(max(longest_wait(server, "session/prompt",
                                         {"sessionId": server.session, "text": TEXT})))
    bench.report("the slowest request beside a 32 MB prompt", statistics.median(runs), "ms",
                 at_most=50)
