"""From a key to its echo in a terminal Emacs, while a reply streams into a long chat."""

import json
import os
import pty
import select
import signal
import statistics
import threading
import time
from pathlib import Path

from harness.client import scratch_environment
from harness.provider import Reply, ScriptedProvider
from measure import timed

CLIENT = Path(__file__).resolve().parents[2] / "clients/emacs"
LINES = 27_000
LINE = "Some **bold** words and `code` in src/a.c:12\n"


def read_until(screen, wanted):
    seen, deadline = b"", time.monotonic() + 120
    while wanted not in seen:
        assert time.monotonic() < deadline, f"Emacs never showed {wanted}"
        if select.select([screen], [], [], 1)[0]:
            seen = seen[-100:] + os.read(screen, 65536)


def reply(done):
    yield from [LINE * 100] * (LINES // 100)
    while not done.wait(0.01):
        yield "STREAMING on\n"


def key_times(screen):
    def press(key):
        os.write(screen, key)
        read_until(screen, key)

    times = []
    for key in [b"Q", b"X", b"Y", b"Z"] * 25:
        times.append(timed(lambda: press(key)))
        # Erased, so that the next one on the screen is an echo.
        os.write(screen, b"\x7f")
        pause = time.monotonic() + 0.1
        while select.select([screen], [], [], max(0, pause - time.monotonic()))[0]:
            os.read(screen, 65536)
    return times


def run(bench):
    root, done = bench.folder(), threading.Event()
    env = {**scratch_environment(bench.folder()), "TERM": "vt100", "LINES": "40", "COLUMNS": "160"}
    with ScriptedProvider([Reply(reply(done))]) as provider:
        settings = Path(env["XDG_CONFIG_HOME"]) / "lockstep/config.json"
        settings.parent.mkdir(parents=True, exist_ok=True)
        settings.write_text(json.dumps(provider.settings()))
        start = f'(progn (setq lockstep-program "{bench.binary}") (lockstep-prompt "Talk."))'
        emacs, screen = pty.fork()
        if emacs == 0:
            os.chdir(root)
            os.execvpe("emacs", ["emacs", "-Q", "-nw", "-L", str(CLIENT), "-l", "lockstep", "a.txt",
                                 "--eval", start], env)
        try:
            read_until(screen, b"STREAMING")
            times = key_times(screen)
        finally:
            done.set()
            children = Path(f"/proc/{emacs}/task/{emacs}/children").read_text().split()
            servers = [os.pidfd_open(int(child)) for child in children]
            os.kill(emacs, signal.SIGKILL)
            os.waitpid(emacs, 0)
            # The server is still writing its log.
            for server in servers:
                select.select([server], [], [], 60)
                os.close(server)
            os.close(screen)
    what = f"a key in Emacs, while a reply of {LINES:,} lines streams"
    bench.report(what, statistics.median(times), "ms", at_most=30)
    bench.report("the same, 95th percentile", statistics.quantiles(times, n=20)[-1], "ms")
