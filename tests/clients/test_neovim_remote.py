"""Neovim with its server behind a real sshd."""

from harness.provider import Call
from neovim_plugin import NUMBERS, patch, start_fixture  # noqa: F401


def test_a_remote_project_is_edited_in_its_buffers_across_a_lost_connection(
        sshd, start, provider, workspace, scratch):
    (workspace / "a.txt").write_text(NUMBERS)
    (scratch / "there").symlink_to(workspace)
    via = {str(workspace): {"command": sshd.via, "remote_root": str(scratch / "there")}}
    provider.add(Call("read_file", {"path": "a.txt"}), patch("a.txt", ("line 2\n", "two\n")),
                 "Edited.", Call("read_file", {"path": "a.txt"}), "Read again.")
    sshd.stall()
    nvim = start("a.txt", options={"via": via})
    nvim.command("Lockstep chat go")
    nvim.wait_for_status("connecting")
    nvim.keys("15GA unsaved<Esc>")
    nvim.wait_for_text("a.txt", "line 15 unsaved")
    sshd.resume()
    nvim.wait_for_answer("Edited.")
    nvim.wait_for_marks("+two, -line 2@2")
    assert "ready · remote" in nvim.status() and any((sshd.state / "sessions").iterdir())

    sshd.stall()
    sshd.cut()
    nvim.wait_for_status("reconnecting")
    nvim.keys("A and offline<Esc>")
    nvim.wait_for_text("a.txt", "and offline")
    sshd.resume()
    nvim.wait_for_status("ready · remote")
    nvim.command("Lockstep chat again")
    nvim.wait_for_answer("Read again.")
    assert "line 15 unsaved and offline" in provider.requests[-1].last_text
    assert (workspace / "a.txt").read_text() == NUMBERS
    nvim.command("checkhealth lockstep")
    nvim.wait_for_text("health://", f"behind `{sshd.via}`")


def test_the_offer_to_copy_lockstep_waits_to_be_asked_for(sshd, copy_on_offer, start, workspace):
    nvim = start(options={"via": {str(workspace): {"command": sshd.via}}})
    nvim.choose("Copy")
    nvim.command("Lockstep toggle")
    nvim.wait_for_status("has a question")
    assert not nvim.eval("vim.g.offered")
    nvim.command("Lockstep answer")
    nvim.wait_for_status("ready · remote")
    assert nvim.eval("vim.g.offered") == ["Copy", "Cancel"]


def test_a_connection_that_hangs_can_be_stopped(sshd, start, workspace):
    sshd.stall()
    nvim = start(options={"via": {str(workspace): {"command": sshd.via}}})
    nvim.command("Lockstep toggle")
    nvim.wait_for_status("connecting")
    nvim.command("Lockstep stop")
    nvim.wait_for_status("stopped")
