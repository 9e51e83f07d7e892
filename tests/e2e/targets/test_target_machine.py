"""What belongs to the target's machine, or to the user's, has no part in a copy's work."""

import json
import sys

import pytest
from harness.provider import Call

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="drafts need Linux")
SECRET = "hunter2hunter2xyz"


def test_its_ignore_file_and_state_play_no_part_and_secrets_are_redacted(
        serve, provider, sshd, workspace):
    (workspace / ".env").write_text(f"DB_PASSWORD={SECRET}\n")
    (workspace / "notes.txt").write_text(f"connect with {SECRET}\n")
    for file, text in {sshd.home / ".config/git/ignore": "*.gen\n", sshd.home / "open": "open\n",
                       sshd.state / "marker": "state\n"}.items():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    server = serve({**provider.settings(), "sandbox": {"read": ["~"]},
                    "targets": {"big": {"via": sshd.via}}})
    server.new_session(target="big", mode="auto")
    provider.add(Call("run_command", {"command": (
        f"echo x > new.gen; cat notes.txt {sshd.home}/open {sshd.state}/marker 2>/dev/null")}),
        "Done.")
    assert server.prompt("Work")["reason"] == "completed"

    assert server.data("tool.finished")[0]["result"]["output"] == "connect with [redacted]\nopen\n"
    assert SECRET not in json.dumps([server.events(), provider.requests[-1].body])
    assert "notes.txt repeats one of your secrets" in str(server.data("notice"))
    assert [file["path"] for file in server.ask("draft/diff")["files"]] == ["new.gen"]
