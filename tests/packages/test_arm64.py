"""A cross-compiled build under qemu-user, which cannot run the sandbox."""

import os
from pathlib import Path

import pytest
from harness.provider import Call


@pytest.fixture
def binary():
    return Path(__file__).resolve().parents[2] / "build/arm64/lockstep"


def test_the_file_tools_and_undo(serve, workspace, provider, require_program):
    (workspace / "src").mkdir()
    (workspace / "src/a.txt").write_bytes("café\r\nold\r\n".encode())
    provider.add(
        Call("search", {"pattern": "ca.é"}), Call("list_files", {}),
        Call("read_file", {"path": "src/a.txt"}),
        lambda asked: Call("apply_patch", {"files": [
            {"path": "src/a.txt", "digest": asked.last_result["digest"],
             "edits": [{"old": "old", "new": "new"}]},
            {"path": "b.txt", "digest": None, "content": "made\n"}]}),
        "Done.")
    server = serve({**provider.settings(), "mode": "auto"},
                   prefix=[require_program("qemu-aarch64"), "-L", os.environ["ARM64_ROOT"]])
    assert server.prompt("Change it")["reason"] == "completed"
    found, listed, _, _ = (data["result"] for data in server.data("tool.finished"))
    assert "a.txt" in str(found) and "src" in str(listed)
    assert (workspace / "src/a.txt").read_bytes() == "café\r\nnew\r\n".encode()
    assert (workspace / "b.txt").read_text() == "made\n"

    server.ask("session/undo")
    assert (workspace / "src/a.txt").read_bytes() == "café\r\nold\r\n".encode()
    assert not (workspace / "b.txt").exists()
