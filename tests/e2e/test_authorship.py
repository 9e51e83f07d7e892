"""With file notices, a command has exactly the changes that it made, ignored files included."""

import hashlib
import os
import shutil

import pytest
from review_support import (LONG, TEN, changed, close_gate, commit, diffs, during, edit, gated, git,
                            kill_during, redo, run, snapshot, undo, until, write)


@pytest.fixture
def noticed(serve):
    def start(backend="bubblewrap", capabilities=None, **settings):
        server = serve({"sandbox": {"backend": backend}, **settings}, capabilities=capabilities)
        server.approve = "allow"
        status = server.request("sandbox/status")
        if not status["available"]:
            pytest.skip(f"{backend} is not available")
        if not status["fileNotices"] and not os.environ.get("CI"):
            pytest.skip("this system gives no file notices")
        assert status["fileNotices"]
        return server
    return start


def is_kept(state, text):
    return (state / "checkpoints/objects" / hashlib.sha256(text.encode()).hexdigest()).exists()


def with_folder_modes(root):
    return snapshot(root), {path: path.stat().st_mode for path in root.rglob("*") if path.is_dir()}


@pytest.mark.parametrize("backend", ["bubblewrap", "landlock"])
def test_what_others_do_during_a_command_is_theirs(noticed, workspace, state, backend):
    write(workspace, {"early": LONG, "late": LONG, "old name": "x\n", "d/f": "f\n"})
    commit(workspace)
    server = noticed(backend)
    with during(server, "sed -i 's/^line 1$/agent/' early", "sed -i 's/^line 1$/agent/' late"):
        agents = LONG.replace("line 1\n", "agent\n")
        until(lambda: is_kept(state, agents))
        write(workspace, {"early": agents + "mine\n", "late": LONG + "mine\n", "new/mine": "m\n"})
        (workspace / "old name").rename(workspace / "new name")
        shutil.rmtree(workspace / "d")
        git(workspace, "commit", "-qam", "Mine")
        expected = snapshot(workspace) | {"early": snapshot(workspace)["late"]}
    assert (changed(server), changed(server, "uncertain")) == (["early", "late"], [])
    assert undo(server) == (["early", "late"], [])
    (workspace / "gate/go").unlink()
    assert snapshot(workspace) == expected


def test_two_sessions_and_a_background_command_each_have_their_own(noticed, workspace):
    server = noticed()
    first = server.session
    with during(server, then="echo 1 > first"):
        second = server.new_session()
        server.call("run_command", command=gated(":", "echo 3 > later"), background=True)
        run(server, "echo 2 > second")
        assert undo(server) == (["second"], [])
    server.wait_for("command.finished")
    assert (changed(server), changed(server, "uncertain")) == (["second", "later"], [])
    server.load(first)
    assert undo(server) == (["first"], [])
    server.load(second)
    assert undo(server) == (["later"], [])
    assert undo(server) == ([], [])


def test_a_file_that_two_commands_write_at_once_is_uncertain(noticed, workspace):
    server = noticed()
    with during(server, "exec 3>> log; echo 1 >&3"):
        server.new_session()
        run(server, "echo 2 >> log")
    assert changed(server, "uncertain") == ["log"]
    assert undo(server) == ([], ["log"])


def test_a_file_that_is_held_open_is_the_only_conflict(noticed, workspace):
    write(workspace, {"a.txt": "old\n"})
    close_gate(workspace)
    server = noticed()
    server.call("run_command", background=True,
                command=gated("echo new > a.txt; exec > server.out; echo up", ":"))
    until((workspace / "gate/up").exists)
    result = server.ask("session/undo")
    assert (result["files"], result["conflicts"]) == (["a.txt"], ["server.out"])
    assert "open for writing" in result["reasons"]["server.out"]


def test_ignored_files_come_back_but_not_what_can_be_built(noticed, workspace, state):
    write(workspace, {".gitignore": "*.db\n*.o\nnode_modules/\nscratch/\n", "build/notes": "n\n"})
    commit(workspace)
    write(workspace, {"dev.db": "rows\n", "build/old.db": "more rows\n", "scratch/repo/f": "f\n"})
    commit(workspace / "scratch/repo")
    git(workspace / "scratch/repo", "gc", "-q")
    before = snapshot(workspace)
    write(workspace, {"node_modules/a/index.js": "dependency\n", "main.o": "object\n"})
    server = noticed()
    result = server.call("run_command", command="git clean -qffdx")
    assert {"dev.db", "build/old.db", "scratch/repo/.git/HEAD"} <= set(result["changed"])
    assert not is_kept(state, "dependency\n") and not is_kept(state, "object\n")
    assert undo(server)[1] == []
    assert snapshot(workspace) == before
    assert git(workspace / "scratch/repo", "log", "--format=%s") == "Files\n"

    run(server, "echo lost > dev.db; echo made > new.db; git -C scratch/repo gc -q")
    assert undo(server) == (["dev.db"], [])
    assert (workspace / "dev.db").read_text() == "rows\n"


def test_ignored_files_over_the_budget_are_named(noticed, workspace):
    write(workspace, {".gitignore": "*.db\n", "a.db": "a" * 200_000, "b.db": "b" * 200_000})
    server = noticed(checkpoints={"maxStoreMb": 1})
    run(server, "rm a.db b.db")
    assert "b.db (the checkpoint store had no room" in server.data("notice")[-1]["message"]
    assert undo(server) == (["a.db"], ["b.db"])


def test_sensitive_files_come_back_and_are_never_readable(noticed, workspace, state):
    write(workspace, {".env": "KEY=fake-one\n", "deep/.ssh/key": "fake-two\n",
                      ".netrc": "fake-three\n"})
    (workspace / "deep/.ssh/key").chmod(0o600)
    before = snapshot(workspace)
    server = noticed("landlock")
    run(server, "sed -i s/KEY/NAME/ .env; rm -r deep; mv .netrc plain")
    after = snapshot(workspace)
    assert changed(server) == [".env", ".netrc", "deep/.ssh/key", "plain"]
    assert "fake-" not in str(server.ask("session/diff"))
    assert undo(server) == ([".env", ".netrc", "deep/.ssh/key", "plain"], [])
    assert snapshot(workspace) == before
    assert redo(server)[1] == []
    assert snapshot(workspace) == after
    write(workspace, {".env": "KEY=fake-mine\n"})
    assert undo(server)[1] == [".env"]

    digest = hashlib.sha256(b"KEY=fake-one\n").hexdigest().encode()
    for path in filter(lambda path: path.is_file(), state.rglob("*")):
        assert b"fake-" not in path.read_bytes() and digest not in path.read_bytes()


@pytest.mark.parametrize("backend", ["bubblewrap", "landlock"])
def test_files_come_back_though_the_command_deleted_their_repository(noticed, workspace, backend):
    write(workspace, {"src/a.c": TEN})
    commit(workspace)
    server = noticed(backend)
    server.call("run_command", command="rm -rf src .git")
    # Only bubblewrap can keep a command out of the repository.
    lost = [] if backend == "bubblewrap" else [".git/"]
    assert undo(server) == (["src/a.c"], lost)
    assert any(".git/ (" in notice["message"] for notice in server.data("notice")) == bool(lost)
    assert (workspace / "src/a.c").read_text() == TEN


@pytest.mark.parametrize("name, link", [("dev.db", "other.db"), ("a", "node_modules/a")])
def test_a_write_through_a_new_hard_link_is_undone(noticed, workspace, name, link):
    write(workspace, {".gitignore": "*.db\nnode_modules/\n", name: "mine\n"})
    server = noticed()
    run(server, f"mkdir node_modules; ln {name} {link}; echo lost > {link}")
    assert undo(server) == ([name], [])
    assert (workspace / name).read_text() == "mine\n"


def test_a_moved_folder_goes_back_whole(noticed, workspace):
    write(workspace, {".gitignore": "*.db\nnode_modules/\n", "app/a.c": TEN, "app/dev.db": "rows\n",
                      "app/node_modules/x/y.js": "y\n", "app/big.bin": bytes(2 << 20)})
    (workspace / "app/empty").mkdir(0o700)
    before = with_folder_modes(workspace)
    server = noticed(checkpoints={"maxFileMb": 1})
    run(server, "mv app web")
    after = snapshot(workspace)
    assert server.data("notice") == []
    assert diffs(server)["web/a.c"]["from"] == "app/a.c"
    assert {file["status"] for file in server.data("turn.finished")[-1]["files"]} == {"moved"}
    assert undo(server)[1] == []
    assert with_folder_modes(workspace) == before
    assert diffs(server) == {}
    assert redo(server)[1] == []
    assert snapshot(workspace) | {"web/empty": "folder"} == after


def test_a_removed_folder_returns_with_its_mode(noticed, workspace):
    write(workspace, {"private/deep/f": "f\n"})
    (workspace / "private/empty").mkdir(0o750)
    (workspace / "private").chmod(0o700)
    before = with_folder_modes(workspace)
    server = noticed()
    run(server, "rm -r private")
    assert undo(server) == (["private/deep/f"], [])
    assert with_folder_modes(workspace) == before


@pytest.mark.parametrize("path", ["a.py", "c.py"])
def test_either_name_undoes_a_move_and_later_edits_go_along(noticed, workspace, path):
    write(workspace, {"a.py": LONG})
    server = noticed()
    run(server, "mv a.py b.py; sed -i 's/^line 1$/agent/' b.py; mv b.py c.py; touch other")
    with (workspace / "c.py").open("a") as file:
        file.write("mine\n")
    assert undo(server, path=path) == (["a.py", "c.py"], [])
    assert sorted(snapshot(workspace)) == ["a.py", "other"]
    assert (workspace / "a.py").read_text() == LONG + "mine\n"
    assert list(diffs(server)) == ["other"]
    assert redo(server) == (["a.py", "c.py"], [])
    assert (workspace / "c.py").read_text() == LONG.replace("line 1\n", "agent\n") + "mine\n"


@pytest.mark.parametrize("command, result", [
    ("gzip dev.db", "dev.db.gz"), ("mv dev.db kept; echo more >> kept", "kept"),
    ("tar czf all.tgz dev.db && rm dev.db", "all.tgz")])
def test_what_a_file_became_stays_until_the_file_is_back(noticed, workspace, command, result):
    write(workspace, {".gitignore": "*.db\n", "dev.db": "rows\n"})
    before = snapshot(workspace)
    server = noticed()
    run(server, command)
    write(workspace, {"dev.db": "another\n"})
    for params in ({}, {"path": result}):
        assert undo(server, **params) == ([], sorted(["dev.db", result]))
    (workspace / "dev.db").unlink()
    assert undo(server, path=result) == (sorted(["dev.db", result]), [])
    assert snapshot(workspace) == before


def test_old_content_outlives_the_server(noticed, workspace, state):
    write(workspace, {"a": TEN, "gone": "uncommitted\n", "dev.db": "rows\n", ".ignore": "*.db\n"})
    server = noticed()
    edit(server, "a", ("line 2\n", "earlier turn\n"))
    close_gate(workspace)
    before = snapshot(workspace)
    session = kill_during(server, "rm gone dev.db; echo x > a", lambda: is_kept(state, "x\n"))
    write(workspace, {"mine": "m\n"})

    server = noticed()
    server.load(session)
    assert undo(server) == (["a", "dev.db", "gone"], [])
    for name in ("mine", "gate/up"):
        (workspace / name).unlink()
    assert snapshot(workspace) == before
    assert not list((state / "sessions" / session).glob("journal-*"))


def test_a_background_commands_changes_outlive_the_server(noticed, workspace):
    write(workspace, {"gone": "uncommitted\n"})
    close_gate(workspace)
    server = noticed()
    server.call("run_command", command=gated(":", "rm gone; sleep 60"), background=True)
    (workspace / "gate/go").touch()
    until(lambda: not (workspace / "gone").exists())
    server.kill()
    session, server = server.session, noticed()
    server.load(session)
    assert undo(server) == (["gone"], [])


def test_an_unsaved_buffer_follows_a_move_and_its_undo(noticed, workspace):
    write(workspace, {"src/a.c": TEN})
    server = noticed(capabilities={"experimental": {"lockstep": {"version": 1,
                                                                 "requests": ["document/moved"]}}})

    def follow(moved):
        old = server.editor.buffers[moved["oldUri"]]
        server.editor.close(old)
        new = server.editor.open(moved["newUri"].removeprefix("file://"))
        server.editor.type(new, old.text[len(new.text):])
        return {"moved": True}
    server.handlers["document/moved"] = follow
    buffer = server.editor.open("src/a.c")
    server.editor.type(buffer, "unsaved\n")
    run(server, "mv src lib")
    until(lambda: (workspace / "lib/a.c").as_uri() in server.editor.buffers)
    assert undo(server) == (["lib/a.c", "src/a.c"], [])
    until(lambda: list(server.editor.buffers) == [(workspace / "src/a.c").as_uri()])
    assert server.call("read_file", path="src/a.c")["content"] == TEN + "unsaved\n"
    assert sorted(snapshot(workspace)) == ["src", "src/a.c"]
