"""Drafts whose turns run behind a real sshd."""

import os
import re
import subprocess
import sys
import threading

import pytest
from harness.provider import STALL, Call, Reply
from harness.rpc import RpcError
from harness.story import assert_whole_chain

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="drafts need Linux")


@pytest.fixture
def start(serve, provider, sshd, workspace):
    (workspace / "a.txt").write_text("one\n")

    def begin(before=lambda server: None, mode="auto", **target):
        server = serve({**provider.settings(), "targets": {"big": {"via": sshd.via, **target}}})
        before(server)
        server.new_session(target="big", mode=mode)
        return server
    return begin


def run(server, command):
    result = server.call("run_command", command=command)
    assert result.get("exitCode") == 0, result
    return result["output"]


def copies(sshd):
    return list(sshd.home.glob(".cache/lockstep/run/*"))


def notices(server):
    return "\n".join(notice["message"] for notice in server.data("notice"))


def changed(server):
    return {file["path"]: file for file in server.ask("draft/diff")["files"]}


def until(condition):
    for _ in range(3000):
        if condition():
            return
        threading.Event().wait(0.02)
    raise TimeoutError


def test_a_draft_runs_there_and_is_merged_here(start, provider, sshd, workspace, cli):
    blob = os.urandom(5 << 20)
    for name, content in {".env": b"KEY=sk-0123456789abcdef\n", ".gitignore": b"*.log\n",
                          "build.log": b"ignored", "gone.txt": b"old\n", "data.bin": blob,
                          "run.sh": b"#!/bin/sh\necho ran\n"}.items():
        (workspace / name).write_bytes(content)
    (workspace / "run.sh").chmod(0o755)
    (workspace / "link").symlink_to("a.txt")
    (workspace / "pkg").mkdir()
    (workspace / "pkg/absolute").symlink_to(workspace / "a.txt")
    subprocess.run("""set -e; git init -q; echo A=t0ken > .env.local; git add .env.local
        git init -q inner; echo x > inner/x
        for repository in . inner; do
          git -C $repository config remote.o.url https://me:t0ken@example.com/r
        done""", shell=True, cwd=workspace, check=True)
    buffers = []

    def type_without_saving(server):
        buffers.append(server.editor.open("a.txt"))
        server.editor.type(buffers[0], "unsaved\n")
    server = start(type_without_saving, mode="ask")
    server.approve = "allow"
    provider.add(
        Call("apply_patch", {"files": [{"path": "a.txt", "edits": [{"old": "one", "new": "1"}]}]}),
        Call("run_command", {"command": "./run.sh; mkdir d; cp run.sh d/; ln -s ../a.txt d/l; "
                                        "rm gone.txt; git status --short"}), "Done.")
    ended = server.prompt("Change them; the key is sk-0123456789abcdef")

    assert ended["reason"] == "completed", ended
    assert [file["path"] for file in ended["files"]] == ["a.txt", "d/l", "d/run.sh", "gone.txt"]
    assert server.streamed("output") == "ran\n M a.txt\n D gone.txt\n?? d/\n"
    assert server.streamed("text") == "Done." and len(server.data("approval.resolved")) == 2
    copy, = copies(sshd)
    there = copy / "files/project"
    assert sorted(os.listdir(there)) == [
        ".git", ".gitignore", "a.txt", "d", "data.bin", "inner", "link", "pkg", "run.sh"]
    assert (there / "data.bin").read_bytes() == blob
    assert (there / "link").read_text() == "1\nunsaved\n"
    assert (there / "pkg/absolute").read_text() == "1\nunsaved\n"
    assert subprocess.run(["grep", "-rlE", "t0ken|sk-0123456789abcdef", copy]).returncode == 1
    assert buffers[0].text == "one\nunsaved\n" and not (workspace / "d").exists()

    assert server.ask("draft/merge")["conflicts"] == []
    assert buffers[0].text == "1\nunsaved\n" and not (workspace / "gone.txt").exists()
    assert os.readlink(workspace / "d/l") == "../a.txt"
    assert (workspace / "pkg/absolute").readlink() == workspace / "a.txt"
    assert os.access(workspace / "d/run.sh", os.X_OK)
    head = assert_whole_chain(server)
    server.ask("session/close")
    until(lambda: not copies(sshd))
    assert cli("audit", "verify", server.session, "--head", head).returncode == 0


def test_steering_settings_and_a_cancel_reach_the_running_turn(start, provider, sshd):
    server = start()
    held = threading.Event()
    provider.add(Reply(["Thinking", held]), Call("run_command", {"command": "true"}), STALL)
    turn = server.start_turn("First")
    provider.wait_for_requests(1)
    server.ask("session/configure", mode="ask")
    large = "Second " + "x" * 300_000
    assert server.start_turn(large) == turn
    server.wait_until(lambda: len(server.events("user.message")) == 2)
    held.set()
    approval = server.open_approval()
    assert provider.requests[1].prompt.startswith("Second x")
    # A list does not wait long for a draft's process to say how it is.
    until(lambda: [one["state"] for one in server.request("session/list")["sessions"]]
          == ["waiting"])
    server.respond(approval, "deny", reason="Not now")
    assert "Not now" in provider.wait_for_requests(3).last_text
    with pytest.raises(RpcError, match="not pending"):
        server.respond(approval, "allow")
    server.ask("session/cancel")
    assert server.finish(turn)["reason"] == "cancelled"
    provider.add("Again.")
    assert server.prompt("Go on")["reason"] == "completed"
    assert len(sshd.wires) == 1
    assert_whole_chain(server)


def test_a_lost_copy_takes_nothing_that_was_logged(start, provider, sshd):
    server = start(setupCommands=["cat a.txt > seen.txt", "test ! -e new.txt", "echo 2 >> a.txt"])
    provider.add(Call("run_command", {"command": "sed s/one/kept/ a.txt > new.txt; rm a.txt"}),
                 Call("run_command", {"command": "echo started; sleep 600"}))
    turn = server.start_turn("Work")
    server.wait_until(lambda: "started" in server.streamed("output"))
    sshd.cut()
    ended = server.finish(turn)
    assert ended["error"]["code"] == "interrupted" and "big is gone" in ended["error"]["message"]
    assert server.data("tool.finished")[-1]["result"]["error"]["code"] == "interrupted"
    assert set(changed(server)) == {"a.txt", "new.txt"}
    until(lambda: not copies(sshd))

    # The set-up commands have the network, so they run before the agent's changes arrive.
    assert run(server, "cat seen.txt new.txt; test ! -e a.txt") == "one\nkept\n"
    assert_whole_chain(server)


def test_undo_and_evidence_work_from_here(start, workspace):
    server = start()
    run(server, "echo two >> a.txt")
    turn = server.events("turn.finished")[-1]["turnId"]
    run(server, "grep two a.txt")
    assert [one["current"] for one in server.ask("session/evidence")["commands"]] == [True, True]
    after = server.ask("session/diff")["files"][0]["after"]
    assert server.request("blob/read", {"digest": after})["text"] == "one\ntwo\n"
    assert server.ask("session/undo", turnId=turn)["files"] == ["a.txt"]
    assert server.ask("session/evidence")["commands"][1]["changedSince"] == ["a.txt"]
    assert run(server, "cat a.txt") == "one\n"


def test_a_question_and_a_background_command_cross_turns(serve, provider, sshd):
    server = serve({**provider.settings(), "targets": {"big": {"via": sshd.via}}}, capabilities={
        "experimental": {"lockstep": {"version": 1, "questions": True}}})
    server.new_session(target="big")
    handle = server.call("run_command", background=True,
                         command="until [ -e go ]; do sleep 0.05; done; echo b > b.txt")["handle"]
    there, = copies(sshd)[0].glob("files/*")
    (there / "go").touch()
    until((there / "b.txt").exists)
    assert server.call("run_command", handle=handle, untilExit=True)["exitCode"] == 0
    provider.add(Call("ask_user", {"question": "Which?"}), "Done.")
    turn = server.start_turn("Ask")
    question = server.wait_for("question.asked")["data"]
    server.ask("question/respond", questionId=question["questionId"], answer="The first")
    assert server.finish(turn)["reason"] == "completed"
    assert "The first" in provider.requests[1].last_text
    assert "b.txt" in changed(server) and len(server.data("command.finished")) == 1
    assert_whole_chain(server)


def test_an_idle_copy_is_removed(start, sshd):
    server = start(idleTimeout=0.1)
    run(server, "ln -s /etc/passwd out; echo A=1 > .env; echo b > b.txt; "
                "truncate -s 200M huge")
    assert "out (it is a link that leads out" in notices(server)
    assert ".env (it is sensitive)" in notices(server)
    assert "huge (it is too large to keep)" in notices(server)
    assert [file["path"] for file in server.data("turn.finished")[-1]["files"]] == ["b.txt"]
    assert set(changed(server)) == {"b.txt"}
    until(lambda: not copies(sshd))


def test_a_new_copy_gets_only_the_ignored_files_that_the_agent_wrote(start, workspace):
    (workspace / ".gitignore").write_text("notes.txt\nreport.md\n")
    (workspace / "notes.txt").write_text("private\n")
    server = start()
    assert server.call("apply_patch", files=[
        {"path": "report.md", "digest": None, "content": "found\n"}])["ok"]
    run(server, "echo report.md > .gitignore")
    run(server, "touch b.txt")
    server.ask("session/undo")
    assert run(server, "ls") == "a.txt\nreport.md\n"


def test_ignored_files_that_stay_there_are_named_once(start, workspace):
    (workspace / ".gitignore").write_text("*.patch\nout/\ndeps/\nnotes/\n")
    server = start(setupCommands=["mkdir deps; touch deps/old set-up.patch"])

    def named():
        return re.findall(r"lost with its copy: (.*)\. To keep", notices(server))
    assert server.call("apply_patch", files=[
        {"path": "notes/home.md", "digest": None, "content": "found\n"}])["ok"]
    assert named() == []
    run(server, "mkdir -p out/deep; touch fix.patch out/deep/a deps/new notes/lost b.txt")
    first, = named()
    assert sorted(first.split(", ")) == ["deps/new", "fix.patch", "notes/lost", "out/"]
    run(server, "touch out/more; for n in $(seq 10 21); do touch $n.patch; done")
    assert named()[1:] == [", ".join(f"{n}.patch" for n in range(10, 20)) + " and 2 more"]
    assert_whole_chain(server)


def test_the_copy_is_searched_for_ignored_files_only_after_commands(start, sshd, workspace):
    (workspace / ".gitignore").write_text("*.log\n")
    server = start()
    run(server, "true")
    there, = copies(sshd)[0].glob("files/*")
    (there / "planted.log").touch()
    assert server.call("read_file", path="a.txt")["ok"] and "planted.log" not in notices(server)
    server.call("run_command", background=True,
                command="until [ -e go ]; do sleep 0.05; done; touch late.log; sleep 600")
    assert "planted.log" in notices(server)
    (there / "go").touch()
    until((there / "late.log").exists)
    assert server.call("read_file", path="a.txt")["ok"] and "late.log" in notices(server)


def test_an_extension_that_checks_calls_is_not_skipped(serve, provider, sshd):
    server = serve({**provider.settings(), "targets": {"big": {"via": sshd.via}},
                    "extensions": {"guard": {"command": "false", "hooks": ["tool_call"]}}})
    server.new_session(target="big")
    assert "extensions do not run on a target" in server.prompt("Work")["error"]["message"]
    assert sshd.wires == []


def test_what_goes_wrong_before_the_work_is_named(start, sshd):
    server = start(setupCommands=["echo no compiler; exit 3"])
    ended = server.prompt("Work")
    assert "`echo no compiler; exit 3` failed with exit code 3." in ended["error"]["message"]
    assert ended["error"]["message"].endswith("no compiler")
    until(lambda: not copies(sshd))
    (sshd.folder / "authorized_keys").write_text("")
    assert "login was refused" in server.prompt("Again")["error"]["message"]
    with pytest.raises(RpcError, match='no target "small". The setting `targets` has big'):
        server.new_session(target="small")


def test_the_connection_is_made_outside_the_draft(serve, provider, workspace, scratch):
    """Inside, ssh would refuse root's files, and read a configuration that the agent can write."""
    script = f"readlink /proc/self/ns/user /proc/self/ns/mnt > {scratch}/seen"
    server = serve({**provider.settings(), "targets": {"t": {"via": f"sh -c '{script}'"}}})
    server.new_session(target="t")
    assert "Cannot connect" in server.prompt("Work")["error"]["message"]
    assert (scratch / "seen").read_text().split() == [
        os.readlink(f"/proc/self/ns/{name}") for name in ("user", "mnt")]
