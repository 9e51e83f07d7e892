"""Prints what one attempt costs, for docs/targets.md: ./dev test-cluster -s -k cost"""

import os
import shutil
import subprocess
from pathlib import Path

from cluster_node import REPOSITORY, eventually
from harness.provider import Call
from test_cluster import end_of, target

STEPS = 8


def processes(pattern):
    found = subprocess.run(["pgrep", "-f", "--", pattern], text=True, capture_output=True)
    return [Path("/proc", pid) for pid in found.stdout.split()]


def show_memory(name, process):
    """What more attempts would not share."""
    status = dict(line.split(":", 1) for line in (process / "status").read_text().splitlines())
    watchers = sum("inotify" in os.readlink(fd) for fd in process.glob("fd/*"))
    print(f"  {name}: {int(status['RssAnon'].split()[0]) / 1024:.1f} MiB of its own, "
          f"{watchers} inotify instances")


def show_family(process, depth=0):
    """A process and the two generations below it."""
    words = (process / "cmdline").read_text().split("\0")
    show_memory(f"{Path(words[0]).name} {words[1]}", process)
    for children in process.glob("task/*/children") if depth < 2 else []:
        for pid in children.read_text().split():
            show_family(Path("/proc", pid), depth + 1)


def test_the_cost_of_an_attempt(cluster, sshd, serve, provider, workspace):
    names = subprocess.check_output(["git", "ls-files", "-z"], cwd=REPOSITORY, text=True)
    for name in names.split("\0")[:-1]:
        (workspace / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(REPOSITORY / name, workspace / name)
    server = serve({**provider.settings(), "targets": {
        "ssh": {"via": sshd.via}, "pod": target(cpus=1, memoryMb=512)}})
    for name in ("ssh", "pod"):
        server.new_session(target=name)
        provider.add("Ready.")
        assert end_of(server, server.start_turn("Start"))["reason"] == "completed"
        print(f"\n{server.data('notice')[-1]['message']}")
        started = sshd.carried
        provider.requests.clear()
        pages = sorted(workspace.glob("docs/*.md"))[:STEPS - 2]
        provider.add(*(Call("read_file", {"path": f"docs/{page.name}"}) for page in pages),
                     Call("run_command", {"command": "echo more >> README.md"}), "Done.")
        assert len(end_of(server, server.start_turn("Work"))["files"]) == 1
        if name == "ssh":
            print(f"  {started // 1000} KB to start; {(sshd.carried - started) // 1000} KB for "
                  f"{STEPS} steps, of which model requests were "
                  f"{sum(request.size for request in provider.requests) // 1000} KB")
        else:
            show_memory("the worker", *processes("^/usr/local/bin/lockstep --far copy"))
            before = sum(os.times()[2:4])
            job, = cluster.items("jobs")
            print(f"  one kubectl: {sum(os.times()[2:4]) - before:.2f} s of processor time")
            print(f"  the Job and its pod: {len(str([job, cluster.items('pods')])) // 1000} KB")
        show_family(*processes(f"--draft-holder {server.session}$"))
        server.ask("session/close")
    eventually(lambda: not cluster.items("jobs"), "the Job to be removed")
