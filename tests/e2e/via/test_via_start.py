"""What can be wrong as a connection starts, and the offer to copy Lockstep."""

import shutil
import subprocess

import pytest
from harness.rpc import TIMEOUT, RpcError


@pytest.fixture
def refusal(sshd, serve, workspace):
    """The error of `initialize`, which must also be on standard error."""
    def start(*flags, answer=None):
        server = serve(flags=flags or ["--via", sshd.via], initialize=False)
        server.handlers["window/showMessageRequest"] = lambda _: answer and {"title": answer}
        with pytest.raises(RpcError) as refused:
            server.initialize()
        assert server.process.wait(TIMEOUT) == 1 and refused.value.message in server.stderr()
        return refused.value.message
    return start


@pytest.fixture
def build(binary, scratch, sshd, env):
    """The far side has no Lockstep, and this side has one to copy."""
    (sshd.bin / "lockstep").unlink()
    folder = scratch / "build"
    (folder / "bin").mkdir(parents=True)
    (folder / "bin/lockstep").symlink_to(binary)
    (folder / "lib/lockstep/more").mkdir(parents=True)
    (folder / "lib/lockstep/more/it's.so").write_bytes(bytes(range(256)) + b"\nexit\n")
    env["LOCKSTEP_FAR_BUILD"] = str(folder)
    return folder


def far_program(sshd, name, script):
    (sshd.bin / name).write_text(f"#!/bin/sh\n{script}\n")
    (sshd.bin / name).chmod(0o755)


def test_a_banner_is_skipped_and_named(sshd, connect):
    sshd.profile.write_text("printf 'Welcome!\\nContent-Length: 5\\r\\n\\r\\nno end of line'\n")
    server = connect()
    assert server.request("session/list") == {"sessions": []}
    assert 'banner, which was skipped: "Welcome!' in server.received(
        "window/logMessage")[0]["message"]


def test_a_banner_with_no_shell_behind_it(sshd, refusal):
    sshd.profile.write_text("echo 'Your password has expired.'; exit 1\n")
    endless = ["--via", "yes 'Your password has expired.'"]
    asking = ["--via", "sh -c 'printf \"Your password has expired. New one: \"; cat >&2'",
              "--timeout", "2"]
    for flags in ([], endless, asking):
        assert "Your password has expired." in refusal(*flags).partition("login banner")[2]


def test_a_wrong_path(sshd, serve, refusal, workspace, scratch):
    assert f"no folder {scratch}/missing behind `" in refusal(
        "--via", sshd.via, "--map", f"{workspace}={scratch}/missing")
    with pytest.raises(RpcError, match="No --map covers the workspace"):
        serve(flags=["--via", sshd.via, "--map", f"{scratch}/other={workspace}"])


def test_a_refused_login(sshd, refusal):
    (sshd.folder / "authorized_keys").write_text("")
    message = refusal()
    assert "login was refused" in message and "Permission denied (publickey)" in message


def test_a_command_that_gives_no_shell(sshd, refusal, workspace):
    assert "there is no no-such-ssh on this machine" in refusal("--via", "no-such-ssh host")
    assert 'ended with code 3: "no route"' in refusal("--via", "sh -c 'echo no route >&2; exit 3'")
    assert "makes a terminal" in refusal("--via", sshd.via.replace(" -p ", " -tt -p "))
    shutil.copy(sshd.command[0], workspace / "ssh")
    assert "inside the workspace does not count" in refusal("--via", f"{workspace}/ssh host")


@pytest.mark.parametrize("flags, message", [
    (["--via", "ssh 'host"], "lacks a closing '"), (["--via", " "], "is empty"),
    (["--via", "env", "--map", "here=/there"], "LOCAL is an absolute path"),
    (["--map", "/a=/b"], "requires --via")])
def test_bad_flags(cli, flags, message):
    done = cli("serve", *flags)
    assert done.returncode != 0 and message in done.stderr


def test_the_copy_is_offered_checked_and_kept(sshd, build, connect, refusal):
    assert "is not installed behind" in refusal(answer="Cancel")
    assert not (sshd.home / ".local/share").exists()

    far_program(sshd, "lockstep", "echo lockstep 0.0.1")
    server = connect(initialize=False)
    server.handlers["window/showMessageRequest"] = lambda params: params["actions"][0]
    server.initialize()
    offer, = server.received("window/showMessageRequest")
    assert "(lockstep 0.0.1) does not match" in offer["message"]
    copy, = (sshd.home / ".local/share/lockstep").iterdir()
    assert str(copy) in offer["message"]
    assert subprocess.run(["diff", "-r", build, copy]).returncode == 0
    assert connect().received("window/showMessageRequest") == []


def test_a_damaged_copy_is_not_kept(sshd, build, refusal, until_empty):
    far_program(sshd, "head", '/usr/bin/head "$@" | tr a b')
    assert "bin/lockstep did not arrive whole" in refusal(answer="Copy")
    until_empty(sshd.home / ".local/share/lockstep")


def test_no_build_for_that_processor(sshd, build, refusal):
    far_program(sshd, "uname", "echo Linux riscv64")
    message = refusal(answer="Copy")
    assert "is not installed" in message and "no portable build for Linux riscv64" in message
