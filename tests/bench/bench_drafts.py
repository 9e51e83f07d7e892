"""What drafts cost beside git worktrees, on 10,000 tracked and 40,000 ignored files."""

import os
import statistics
import subprocess
from pathlib import Path

from harness.client import scratch_environment
from harness.provider import Call, ScriptedProvider
from harness.waiting import eventually
from measure import command, committed_sources, median_ms, median_patch_ms, timed

RUNS = 5
DRAFTS = 16
MAKEFILE = "build/all: $(wildcard pkg0/mod0/*.c)\n\tcat $^ > $@\n"


def project(bench):
    root = committed_sources(bench.folder(), 10_000, bench.folder())
    (root / ".gitignore").write_text("node_modules\nbuild\n")
    (root / "Makefile").write_text(MAKEFILE)
    (root / "live.c").write_text("int a = 0;\n")
    for package in range(4000):
        folder = root / f"node_modules/package{package // 4}/part{package % 4}"
        folder.mkdir(parents=True)
        for file in range(10):
            (folder / f"file{file}.js").write_text(f"exports.value = {package * file};\n" * 50)
    (root / "build").mkdir()
    subprocess.run(["make", "-s"], cwd=root, check=True)
    os.sync()
    return root


def worktree_ms(bench, root):
    """Each starts on a disk with nothing left to write, and none pays for writing its own."""
    tree = bench.folder() / "tree"
    spent = timed(lambda: subprocess.run(
        f"git worktree add -q --detach {tree} && cp -a node_modules build {tree}", shell=True,
        cwd=root, env=scratch_environment(bench.folder()), check=True))
    os.sync()
    return spent


def own_bytes(folder):
    """Hard links to git's index and packs take no room."""
    stats = [path.lstat() for path in folder.rglob("*")]
    return sum(one.st_blocks * 512 for one in stats if one.st_nlink == 1 or one.st_mode & 0o40000)


def holder_of(session):
    found = subprocess.check_output(["pgrep", "-f", "--", f"--draft-holder {session}$"])
    return int(found.split()[0])


def pss_mb(pid, field="Pss"):
    fields = dict(line.split(":") for line in
                  Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()[1:])
    return int(fields[field].split()[0]) * 1024 / 1e6


def start_up(bench, server, root):
    made, first = [], []
    for _ in range(RUNS):
        made.append(timed(lambda: server.new_session(draft=True, mode="auto")))
        first.append(timed(lambda: command(server, "true")))
        disk = own_bytes(Path(server.env["LOCKSTEP_HOME"], "sessions", server.session))
        rebuilds = server.call("run_command", command="make -q")["exitCode"]
        server.ask("session/delete")
    ready = statistics.median(made)
    finished = statistics.median(map(sum, zip(made, first)))
    theirs = statistics.median(worktree_ms(bench, root) for _ in range(3))
    bench.report("git worktree add, and copying the dependencies", theirs, "ms")
    bench.report("A new draft, until it takes a command", ready, "ms")
    bench.report("  the worktree takes", theirs / ready, "times", at_least=50)
    bench.report("A new draft, until its first command has ended", finished, "ms")
    bench.report("  the worktree takes", theirs / finished, "times")
    bench.report("Its disk, with its log", disk / 1e6, "MB", at_most=1)
    bench.report("Targets that make would rebuild in it", rebuilds, "", at_most=0)


def live_figures(server):
    Path(server.root, "live.c").write_text("int a = 0;\n")
    return {"run_command of true": median_ms(lambda: command(server, "true"), 50),
            "apply_patch": median_patch_ms(server, "live.c", 50),
            "read_file": median_ms(lambda: server.call("read_file", path="live.c"), 50)}


def put_to_work(server, provider, path):
    """A turn that reads, edits and builds, and is then in a command that goes on."""
    session = server.new_session(draft=True, mode="auto")
    provider.add(
        Call("read_file", {"path": path}),
        Call("apply_patch", {"files": [{"path": path, "content": "int b;\n"}]}),
        Call("run_command", {"command": "make -s && git status --short"}),
        Call("run_command", {"command": "while date > build/log; do sleep 1; done"}))
    server.ask("session/prompt", text="Work")
    eventually(Path(f"/proc/{holder_of(session)}/root{server.root}/build/log").exists)
    results = [event["data"]["result"] for event in server.events("tool.finished")[-3:]]
    assert all(one["ok"] for one in results) and results[-1]["exitCode"] == 0, results
    return session


def many(bench, server, provider):
    live = server.new_session(mode="auto")
    alone = live_figures(server)
    sessions = [put_to_work(server, provider, f"pkg0/mod0/file{number}.c")
                for number in range(DRAFTS)]
    server.load(live, "session/attach")
    for what, spent in live_figures(server).items():
        bench.report(f"The live session's {what}, alone", alone[what], "ms")
        bench.report(f"  beside {DRAFTS} drafts that each run a command", spent, "ms")
    holders = [holder_of(session) for session in sessions]
    held = sum(map(pss_mb, holders))
    bench.report("One draft's process, as PSS", held / DRAFTS, "MB")
    bench.report(f"{DRAFTS} drafts at work and their window, as summed PSS",
                 held + pss_mb(server.process.pid), "MB", at_most=100)
    bench.report("  without the pages of the program and its libraries",
                 sum(pss_mb(pid, "Pss_Anon") for pid in [*holders, server.process.pid]), "MB")


def run(bench):
    root = project(bench)
    with ScriptedProvider() as provider, bench.serve(
            {**provider.settings(), "sandbox": {"backend": "bubblewrap"}}, root) as server:
        bench.report("The first draft of a window that has run no command",
                     timed(lambda: server.new_session(draft=True)), "ms")
        server.ask("session/delete")
        start_up(bench, server, root)
        many(bench, server, provider)
