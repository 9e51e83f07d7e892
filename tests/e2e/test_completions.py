"""The completions in packaging/, by pressing Tab in real shells."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
from harness.rpc import TIMEOUT

COMPLETIONS = Path(__file__).resolve().parents[2] / "packaging/completions"

SHELLS = {
    "zsh": (["-d"], ".zshrc",
            f"fpath=('{COMPLETIONS}' $fpath); autoload -U compinit; compinit -u -D"),
    "bash": ([], ".bashrc",
             f"source '{COMPLETIONS}/lockstep.bash'"),
}


@pytest.fixture(params=SHELLS)
def complete(request, require_program, binary, scratch, home, workspace, env):
    """Types `lockstep`, some words and Tab, and returns what the words have become."""
    options, startup, load = SHELLS[request.param]
    (home / startup).write_text(f"{load}\nPS1='ready> '\n")
    (scratch / "bin").mkdir()
    (scratch / "bin/lockstep").symlink_to(binary)
    env["PATH"] = f"{scratch / 'bin'}{os.pathsep}{env['PATH']}"
    shell = require_program(request.param)
    command = [require_program("tmux"), "-S", scratch / "tmux", "-f", os.devnull]

    def tmux(*words):
        return subprocess.run([*command, *words], cwd=workspace, env=env, check=True, text=True,
                              capture_output=True, timeout=TIMEOUT).stdout

    def line_ending_in(end):
        deadline = time.monotonic() + TIMEOUT
        while not (line := tmux("capture-pane", "-p").partition("\n")[0]).endswith(end):
            assert time.monotonic() < deadline, line
            time.sleep(0.02)
        return line

    def press_tab(typed):
        # A shell handles keys in order, so the mark appears only once it has completed.
        tmux("send-keys", "-l", f"lockstep {typed}\t@")
        line = line_ending_in("@")
        tmux("send-keys", "C-u", "C-l")
        line_ending_in("ready>")
        return line.removeprefix("ready> lockstep ").removesuffix("@").rstrip()

    tmux("new-session", "-d", "-x", "200", shell, *options, "-i")
    try:
        line_ending_in("ready>")
        yield press_tab
    finally:
        tmux("kill-server")


def test_subcommands_options_and_modes(complete):
    wanted = {"do": "doctor", "audit ve": "audit verify", "run --r": "run --resume",
              "run --m": "run --mode", "run --mode au": "run --mode auto",
              "audit export --o": "audit export --output", "trust --y": "trust --yes",
              "--c": "--continue", "--resume a --e": "--resume a --effort"}
    assert {typed: complete(typed) for typed in wanted} == wanted


@pytest.mark.skipif(sys.platform != "linux", reason="drafts need Linux")
def test_only_drafts_are_offered_to_merge(complete, serve):
    server = serve()
    server.new_session()
    draft = server.new_session(draft=True)
    wanted = {"merge ": f"merge {draft}", "discard ": f"discard {draft}",
              "run --attem": "run --attempts"}
    assert {typed: complete(typed) for typed in wanted} == wanted


def test_sessions_and_files(complete, serve, workspace):
    session = serve().session
    (workspace / "team.pem").touch()
    wanted = {"run --resume ": f"run --resume {session}", "audit show ": f"audit show {session}",
              "audit verify tea": "audit verify team.pem",
              "audit export --key ": "audit export --key team.pem",
              "exec -- cat tea": "exec -- cat team.pem"}
    assert {typed: complete(typed) for typed in wanted} == wanted
