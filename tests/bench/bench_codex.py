"""Lockstep beside Codex, turn about, in a network namespace that has only a loopback."""

import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

from measure import Bench, memory_mib, timed
from rivals import CodexAgent, LockstepAgent, Model, text_reply

ROUNDS = 21
REPOSITORY = Path(__file__).resolve().parents[2]
RELAY = "scripts/evaluation/relay.py"
SLOWER_POLL = (f"*** Begin Patch\n*** Update File: {RELAY}\n@@\n-POLL_SECONDS = 0.05\n"
               "+POLL_SECONDS = 0.1\n*** End Patch\n")


def round_trip(agent, reply):
    """From the model's reply to its next request; and the result that this request carries."""
    for body in (reply, text_reply(["Done"])):
        agent.model.replies.put(body)
    agent.turn()
    (sent, _), (asked, request) = agent.model.requests[-2:]
    agent.model.requests.clear()
    return (asked - sent) * 1000, str(json.loads(request)["input"][-1]["output"])


def start_up(agent):
    elapsed = timed(agent.start)
    agent.close()
    return elapsed


def command(agent):
    elapsed, result = round_trip(agent, agent.command_reply())
    assert agent.command_succeeded in result, result
    return elapsed


def edit(agent):
    file = agent.root / "count.txt"
    old = int(file.read_text())
    patch = f"*** Begin Patch\n*** Update File: count.txt\n@@\n-{old}\n+{old + 1}\n*** End Patch\n"
    elapsed, result = round_trip(agent, agent.patch_reply(patch))
    assert int(file.read_text()) == old + 1, result
    return elapsed


def stream(agent):
    agent.model.replies.put(text_reply(["a "] * 20_000))
    agent.turn()
    return (time.perf_counter() - agent.model.requests.pop()[0]) * 1000


def bytes_of_a_fix(agent):
    """KiB in all the requests of a new session that searches, reads, edits and checks."""
    shutil.copytree(REPOSITORY / "scripts/evaluation", agent.root / "scripts/evaluation",
                    ignore=shutil.ignore_patterns("__pycache__"))
    steps = [(agent.command_reply("ls scripts/evaluation"), "tasks.json"),
             (agent.search_reply("POLL_SECONDS"), "time.sleep"),
             (agent.read_reply(RELAY, 1, 120), "def open_request"),
             (agent.search_reply("Relay"), "class Relay"),
             (agent.read_reply("scripts/evaluation/__main__.py", 40, 60), "def relayed"),
             (agent.patch_reply(SLOWER_POLL), "relay.py"),
             (agent.command_reply(f"grep -n '^POLL' {RELAY}"), "= 0.1")]
    agent.start()
    agent.open_session()
    for reply in [*(reply for reply, _ in steps), text_reply(["Done"])]:
        agent.model.replies.put(reply)
    agent.turn()
    agent.close()
    bodies = [body for _, body in agent.model.requests]
    agent.model.requests.clear()
    for (_, sign), body in zip(steps, bodies[1:], strict=True):
        result = str(json.loads(body)["input"][-1]["output"])
        assert sign in result, result
    return sum(map(len, bodies)) / 1024


def tree_memory(pid):
    children = "".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children"))
    return memory_mib(pid) + sum(tree_memory(int(child)) for child in children.split())


def compare(agents, what, unit, goal, measure, rounds=ROUNDS):
    samples = [[measure(agent) for agent in agents] for _ in range(rounds)]
    ours, theirs = (statistics.median(column) for column in zip(*samples))
    Bench.report(f"{what}: {ours:.1f} against {theirs:.1f} {unit}", theirs / ours, "times",
                 at_least=goal)


def report_syncs(bench, agent):
    """Traced apart from the comparison, which tracing would slow."""
    for what, measure in [("command", command), ("edit", edit)]:
        trace = bench.folder() / "trace"
        agent.command = ["strace", "-f", "--seccomp-bpf", "-T", "-e", "trace=fsync,fdatasync",
                         "-o", str(trace), str(bench.binary)]
        agent.start()
        agent.open_session()
        for _ in range(ROUNDS):
            measure(agent)
        agent.close()
        syncs = [float(one) for one in re.findall(r"= 0 <([\d.]+)>", trace.read_text())]
        Bench.report(f"in fsync for a whole turn with one {what} ({len(syncs) / ROUNDS:.1f} calls)",
                     sum(syncs) * 1000 / ROUNDS, "ms")


def run_isolated(bench, codex):
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    print(" ", subprocess.check_output([codex, "--version"], text=True).strip(), flush=True)
    model = Model()
    agents = [kind([str(binary)], model, bench.folder(), bench.folder())
              for kind, binary in [(LockstepAgent, bench.binary), (CodexAgent, codex)]]
    compare(agents, "spawn to initialize", "ms", 8, start_up)
    for agent in agents:
        (agent.root / "count.txt").write_text("0\n")
        agent.start()
        agent.open_session()
    time.sleep(2)
    compare(agents, "idle memory", "MiB", 6, lambda agent: tree_memory(agent.process.pid), 1)
    compare(agents, "sandboxed true", "ms", 6, command)
    compare(agents, "small edit", "ms", 15, edit)
    compare(agents, "memory after those turns", "MiB", None,
            lambda agent: tree_memory(agent.process.pid), 1)
    compare(agents, "20,000 deltas", "ms", 10, stream, 5)
    for agent in agents:
        agent.close()
    compare(agents, "sent for a fix of 8 steps", "KiB", 2, bytes_of_a_fix, 1)
    report_syncs(bench, agents[0])


def run(bench):
    if not os.environ.get("CODEX"):
        print("  SKIPPED: `./dev bench codex` installs Codex and compares")
        return
    isolate = ["unshare", "--net"] + ([] if os.geteuid() == 0 else ["--map-root-user"])
    subprocess.run([*isolate, sys.executable, "-B", __file__, bench.binary, bench.scratch],
                   check=True)


if __name__ == "__main__":
    run_isolated(Bench(Path(sys.argv[1]), Path(sys.argv[2])), os.environ["CODEX"])
