"""The two extensions in examples/, in the real sandbox."""

import shutil
import sys
from pathlib import Path

import pytest
from harness.provider import Call

EXAMPLES = Path(__file__).resolve().parents[3] / "examples/extensions"

# Put together here, so that no scanner takes this file for a leak.
FAKE_TOKEN = "ghp_" + "0" * 36
FAKE_KEY = "\n".join(["-----BEGIN " + "PRIVATE KEY-----", "ZmFrZQ==", "-----END PRIVATE KEY-----"])


@pytest.fixture
def example(serve, configure):
    """Sets it up as the manual says: copied beside the user's settings."""
    def start(name, settings=()):
        folder = configure({**dict(settings), "extensions": {"example": {
            "command": sys.executable, "args": [f"~/.config/lockstep/{name}"], "timeout": 60}}})
        shutil.copy(EXAMPLES / name, folder.parent)
        return serve()
    return start


def test_destructive_commands_are_denied_and_their_neighbours_are_not(example):
    server = example("deny_destructive.py")
    # Whatever passes the gate then asks, and is refused, so that nothing here runs.
    server.new_session(mode="ask")
    server.approve = "deny"

    def decision(command):
        server.call("run_command", command=command)
        return server.data("policy.decided")[-1]["decision"]

    for command in ("rm -rf build", "cd a && /bin/rm -f -R b", "ls\nrm --recursive b",
                    "X=1 xargs -0 rm -r", "echo $(rm -r b)", "bash -c 'git reset --hard'",
                    "git -C a clean -fdx", "git push -f", "git push origin +main",
                    "git checkout -- .", "find . -delete", "find . -exec rm -r {} +"):
        assert decision(command) == "deny", command
    for command in ("rm a.o", "echo rm -rf b", "git commit -m 'rm -rf b'", "git reset HEAD a",
                    "git clean -n", "git push", "grep -r rm .", "git restore --staged ."):
        assert decision(command) == "ask", command
    server.ask("session/configure", mode="auto")
    assert decision("echo fine") == "allow"
    assert decision("echo 'unbalanced") == "ask"


def test_credentials_are_denied_and_redacted(example, workspace, state, write_files):
    write_files(workspace, {
        "tls/server.keystore": FAKE_KEY, "keyboard.c": "int key;\n",
        "notes.txt": f"{FAKE_TOKEN}\npassword = 'correct-horse'\npg://me:battery9@db\n{FAKE_KEY}."})
    server = example("guard_credentials.py")
    assert server.call("read_file", path="tls/server.keystore")["error"]["code"] == "denied"
    refused = server.call("run_command", command="cat <tls/server.keystore")
    assert refused["error"]["code"] == "denied"
    assert server.call("read_file", path="keyboard.c")["content"] == "int key;\n"

    hidden = "[redacted]\npassword = '[redacted]'\npg://me:[redacted]@db\n[redacted]."
    assert server.call("read_file", path="notes.txt")["content"] == hidden
    assert server.call("run_command", command="cat notes.txt")["output"] == hidden
    assert server.call("search", pattern="ghp_")["matches"][0]["text"] == "[redacted]"
    log = next(state.glob("sessions/*/events.jsonl")).read_text()
    assert not any(secret in log for secret in (FAKE_TOKEN, "correct-horse", "ZmFrZQ"))

    assert server.call("run_command", command=f"echo {FAKE_TOKEN}")["error"]["code"] == "denied"


def test_the_terminal_shows_output_once_it_has_been_filtered(example, cli, provider, workspace):
    example("guard_credentials.py", provider.settings())
    (workspace / "notes.txt").write_text(f"mine is {FAKE_TOKEN}\n")
    provider.add(Call("run_command", {"command": "cat notes.txt"}), "Done")
    assert "  │ mine is [redacted]" in cli("run", "Go").stdout.splitlines()
