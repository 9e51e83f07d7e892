"""`serve --via` over ssh on loopback, beside a local server."""

import contextlib
import statistics

from harness.client import Lockstep, scratch_environment
from harness.provider import ScriptedProvider
from harness.sshd import Sshd
from measure import median_ms, median_patch_ms, memory_mib, timed


def edits(bench, remote):
    """In turns, so that the machine's load falls on both alike."""
    times = {"local": [], "over ssh": []}
    with bench.serve() as local:
        for turn in range(10):
            for server, spent in zip((local, remote), times.values()):
                (server.root / f"{turn}.c").write_text("int a = 0;\n" + "int other(void);\n" * 200)
                spent.append(median_patch_ms(server, f"{turn}.c", 30))
    medians = {where: statistics.median(spent) for where, spent in times.items()}
    for where, median in medians.items():
        bench.report(f"apply_patch of one line in a closed file, {where}", median, "ms")
    bench.report("over ssh, as a multiple of local", medians["over ssh"] / medians["local"], "x",
                 at_most=2)


def typing(bench, server, sshd):
    """A request that is answered at home shows that each keystroke has been taken."""
    buffer = server.editor.open("typed.txt", "")
    server.request("document/digest", {"uri": buffer.uri})
    sshd.stall()
    # More than the pipes and ssh's window hold.
    server.editor.open("pasted.txt", "x" * 20_000_000)

    def keystroke():
        server.editor.type(buffer, "k")
        server.request("marks/list", {"uri": "file:///outside"})

    keystroke()
    times = sorted(timed(keystroke) for _ in range(2000))
    bench.report("a keystroke and a round trip with the link stalled, median", times[1000], "ms",
                 at_most=1)
    bench.report("the same, 99th percentile", times[1980], "ms")
    sshd.resume()
    assert server.call("read_file", path="typed.txt")["content"] == buffer.text


def run(bench):
    with contextlib.closing(Sshd(bench.folder() / "far", bench.binary)) as sshd, \
            ScriptedProvider(default="Done.") as provider:
        sshd.direct = True
        server = Lockstep([str(bench.binary)], bench.folder(), scratch_environment(bench.folder()),
                          ["--via", sshd.via])
        with contextlib.closing(server):
            bench.report("from start to the answer to initialize",
                         timed(lambda: server.initialize(provider.settings())), "ms")
            edits(bench, server)
            bench.report("a turn of one model request, through the relay",
                         median_ms(lambda: server.prompt("Go"), 30), "ms")
            bench.report("memory of the local process", memory_mib(server.process.pid), "MiB")
            sshd.direct = False

            def reconnect():
                seen = len(server.received("remote/status"))
                sshd.cut()
                server.wait_until(lambda: any(
                    one["state"] == "connected" for one in server.received("remote/status")[seen:]))

            bench.report("from a cut to the session being open again", median_ms(reconnect, 5),
                         "ms")
            typing(bench, server, sshd)
