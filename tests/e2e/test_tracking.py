"""What commands change is found, kept and put down to the right author."""

import hashlib
import subprocess

import pytest
from harness.waiting import let_file_times_pass
from review_support import (LONG, TEN, changed, changed_lines, close_gate, commit, diffs, during,
                            edit, gated, git, run, snapshot, stored, undo, without_notices, write)


def sha(text):
    return hashlib.sha256(text.encode()).hexdigest()


@pytest.mark.parametrize("backend", ["bubblewrap", "landlock", "none"])
@pytest.mark.parametrize("with_git", [False, True])
def test_every_kind_of_change_is_logged_shown_and_undone(serve, workspace, backend, with_git):
    write(workspace, {"a.txt": TEN, "gone.txt": "bye\n", "run.sh": "true\n", "same.txt": "same\n",
                      ".gitignore": "*.o\n"})
    if with_git:
        commit(workspace)
    before = snapshot(workspace)
    server = serve({"sandbox": {"backend": backend}})
    if not server.request("sandbox/status")["available"]:
        pytest.skip(f"{backend} is not available")
    server.approve = "allow"
    run(server, "sed -i s/5/five/ a.txt; rm gone.txt; echo hi > new.txt; chmod +x run.sh;"
                "touch same.txt x.o")

    [event] = server.data("files.changed")
    assert event["callId"] == server.data("tool.requested")[-1]["callId"]
    assert [(file["path"], file["before"], file["after"]) for file in event["files"]] == [
        ("a.txt", sha(TEN), sha(TEN.replace("5", "five"))), ("gone.txt", sha("bye\n"), None),
        ("new.txt", None, sha("hi\n")), ("run.sh", sha("true\n"), sha("true\n"))]
    turn_diff = server.data("turn.finished")[-1]["diff"]
    assert changed_lines(turn_diff) == ["-line 5", "+line five", "-bye", "+hi"]
    assert "new mode 1007" in turn_diff
    files = diffs(server)
    assert "".join(file["diff"] for file in files.values()) == turn_diff
    assert server.request("blob/read", {"digest": files["a.txt"]["before"]})["text"] == TEN

    assert undo(server) == (["a.txt", "gone.txt", "new.txt", "run.sh"], [])
    (workspace / "x.o").unlink()
    assert snapshot(workspace) == before


def test_git_is_only_read_and_what_it_has_is_not_copied(serve, workspace, state):
    write(workspace, {"a.txt": "committed words\n", "b.txt": "b\n"})
    commit(workspace)
    write(workspace, {"b.txt": "stashed\n"})
    git(workspace, "stash")

    def repository():
        return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes())
                for path in (workspace / ".git").rglob("*")}
    before = repository()
    server = serve()
    run(server, "rm a.txt")
    assert b"committed words" not in stored(state)
    assert undo(server) == (["a.txt"], [])
    assert (workspace / "a.txt").read_text() == "committed words\n"
    assert repository() == before


def test_undo_survives_gc_commits_and_checkouts(serve, workspace):
    write(workspace, {"a.txt": "first\n", "b.txt": "only on this branch\n"})
    commit(workspace)
    write(workspace, {"staged.txt": "only staged\n"})
    git(workspace, "add", "staged.txt")
    server = serve()
    run(server, "true")
    git(workspace, "rm", "-q", "--cached", "b.txt", "staged.txt")
    git(workspace, "commit", "-q", "--amend", "-m", "Without b")
    git(workspace, "reflog", "expire", "--expire=now", "--all")
    git(workspace, "gc", "-q", "--prune=now")
    before = snapshot(workspace)

    run(server, "rm *.txt")
    git(workspace, "checkout", "-qb", "other")
    git(workspace, "commit", "-qam", "Removed")
    git(workspace, "gc", "-q", "--prune=now")
    assert undo(server) == (["a.txt", "b.txt", "staged.txt"], [])
    assert snapshot(workspace) == before


def test_content_that_git_has_dropped_is_named(serve, workspace):
    write(workspace, {"a.txt": "first\n"})
    commit(workspace)
    server = serve()
    run(server, "echo second > a.txt")
    session = server.session
    server.close()
    git(workspace, "commit", "-qa", "--amend", "-m", "Rewritten")
    git(workspace, "reflog", "expire", "--expire=now", "--all")
    git(workspace, "gc", "-q", "--prune=now")

    server = serve()
    server.load(session)
    result = server.ask("session/undo")
    assert (result["files"], result["conflicts"]) == ([], ["a.txt"])
    assert "pruned" in result["reasons"]["a.txt"]
    assert (workspace / "a.txt").read_text() == "second\n"


def test_bytes_come_back_as_checked_out_not_as_committed(serve, workspace):
    git(workspace, "init", "-q")
    git(workspace, "config", "filter.rot.clean", "tr a-z n-za-m")
    write(workspace, {"sub/.gitattributes": "*.rot filter=rot\n", "sub/deep/x.rot": "plain\n"})
    commit(workspace)
    before = snapshot(workspace)
    server = serve()
    run(server, "rm sub/deep/x.rot")
    assert undo(server) == (["sub/deep/x.rot"], [])
    assert snapshot(workspace) == before


def test_line_endings_that_git_converts_come_back(serve, workspace):
    git(workspace, "init", "-q")
    git(workspace, "config", "core.autocrlf", "true")
    # Files are read in the order of their names until 32 MiB are spent; then the index is believed.
    write(workspace, {"a.txt": b"one\r\ntwo\n", "m1.bin": bytes(17 << 20),
                      "m2.bin": bytes(17 << 20), "y.txt": b"one\r\ntwo\r\n",
                      "z.txt": b"one\r\nmixed\n"})
    commit(workspace)
    server = without_notices(serve)
    run(server, "rm *.txt")
    assert "z.txt" in server.data("notice")[-1]["message"]
    assert undo(server) == (["a.txt", "y.txt"], ["z.txt"])
    assert (workspace / "a.txt").read_bytes() == b"one\r\ntwo\n"
    assert (workspace / "y.txt").read_bytes() == b"one\r\ntwo\r\n"


def test_committed_files_are_tracked_though_ignored(serve, workspace):
    write(workspace, {"dist/app.js": "1\n"})
    commit(workspace)
    write(workspace, {".gitignore": "dist/\n"})
    server = serve()
    run(server, "echo 2 > dist/app.js; echo 3 > dist/other.js")
    assert changed(server) == ["dist/app.js"]


def test_a_subfolder_a_submodule_and_a_second_root(serve, workspace, scratch, state):
    write(scratch, {"library/lib.c": "library code\n", "second/s.txt": "s\n"})
    commit(scratch / "library")
    write(workspace, {"app/main.c": "main code\n"})
    commit(workspace)
    git(workspace, "-c", "protocol.file.allow=always", "submodule", "add", "-q",
        str(scratch / "library"), "app/lib")
    roots = [workspace / "app", scratch / "second"]
    before = [snapshot(root) for root in roots]
    server = serve(root=roots[0],
                   workspaceFolders=[{"uri": root.as_uri(), "name": root.name} for root in roots])
    run(server, f"rm main.c lib/lib.c {roots[1]}/s.txt")
    assert sorted(changed(server)) == [f"{roots[1]}/s.txt", "lib/lib.c", "main.c"]
    assert b" code" not in stored(state)
    assert undo(server)[1] == []
    assert [snapshot(root) for root in roots] == before


def test_sensitive_files_are_never_copied(serve, workspace, state):
    write(workspace, {".env": "KEY=fake-one\n", "deep/.ssh/key": "fake-two\n"})
    server = serve({"sandbox": {"backend": "none"}})
    server.approve = "allow"
    run(server, "sed -i s/KEY/NAME/ .env; rm -r deep")
    files = server.data("files.changed")[-1]["files"]
    assert [(file["path"], file["before"], file["after"]) for file in files] == [
        (".env", None, None), ("deep/.ssh/key", None, None)]
    assert all("sensitive" in file["notKept"] for file in files)
    assert undo(server) == ([], [".env", "deep/.ssh/key"])
    assert not any(b"fake-" in path.read_bytes() for path in state.rglob("*") if path.is_file())


def test_a_file_that_cannot_be_kept_is_named_and_does_not_block_earlier_turns(serve, workspace):
    write(workspace, {"big.bin": bytes(2 << 20), "a.txt": "a\n"})
    server = serve({"checkpoints": {"maxFileMb": 1}})
    run(server, "echo b > a.txt")
    result = server.call("run_command", command="rm big.bin; touch $'bad\\xff'")
    assert "big.bin" in result["notes"][-1]
    assert "big.bin (it is too large" in server.data("notice")[-1]["message"]
    assert "big.bin" in server.data("turn.finished")[-1]["diff"]
    assert undo(server) == ([], ["bad\ufffd", "big.bin"])
    assert undo(server) == (["a.txt"], [])


def test_the_store_stays_within_its_limit(serve, state):
    server = serve({"checkpoints": {"maxStoreMb": 1}})
    turns = [run(server, "head -c 150000 /dev/urandom > data.bin") for _ in range(12)]
    assert len(stored(state)) <= 1 << 20
    assert undo(server) == (["data.bin"], [])
    assert "pruned" in diffs(server, turnId=turns[0])["data.bin"]["notKept"]


def test_large_content_is_pruned_before_small_and_the_user_is_told(serve, workspace):
    write(workspace, {"source.c": "the only copy\n"})
    server = serve({"checkpoints": {"maxStoreMb": 1}})
    first = run(server, "rm source.c")
    for _ in range(9):
        run(server, "head -c 150000 /dev/urandom > program")
    assert "large files first" in server.data("notice")[0]["message"]
    assert undo(server, turnId=first) == (["source.c"], [])


def test_a_workspace_larger_than_the_store_leaves_room_for_changes(serve, workspace):
    write(workspace, {f"{n:03}.txt": "x" * 8192 for n in range(100)})
    server = without_notices(serve, {"checkpoints": {"maxStoreMb": 1}})
    run(server, "echo more | tee -a 000.txt 099.txt")
    result = server.ask("session/undo")
    assert result["files"] == ["000.txt"]
    assert "no room" in result["reasons"]["099.txt"]


def test_what_the_user_does_between_commands_is_theirs(serve, workspace):
    write(workspace, {"a.txt": LONG})
    server = serve()
    run(server, "sed -i 's/^line 1$/first/' a.txt")
    write(workspace, {"mine.txt": "mine\n", "a.txt": (workspace / "a.txt").read_text() + "mine\n"})
    run(server, "sed -i 's/^line 20$/middle/' a.txt")
    [file] = diffs(server).values()
    assert changed_lines(file["diff"]) == ["-line 1", "+first", "-line 20", "+middle"]
    assert server.request("blob/read", {"digest": file["before"]})["text"] == LONG + "mine\n"


def test_a_save_during_a_command_is_the_users(serve, workspace):
    write(workspace, {"a.txt": TEN, "b.txt": TEN})
    server = serve()
    buffers = [server.editor.open(name) for name in ("a.txt", "b.txt")]
    with during(server, then="sed -i 's/^line 1$/agent/' b.txt"):
        for buffer in buffers:
            server.editor.type(buffer, "mine\n")
            server.editor.save(buffer)
    assert changed(server) == ["b.txt"]
    assert changed_lines(diffs(server)["b.txt"]["diff"]) == ["-line 1", "+agent"]
    assert undo(server) == (["b.txt"], [])
    assert (workspace / "b.txt").read_text() == TEN + "mine\n"


def steps_of_a_save(server, buffer):
    path = buffer.path
    return {
        "change": lambda: (server.editor.type(buffer, "mine\n"), let_file_times_pass()),
        "truncate": lambda: path.write_text(""),
        "move aside": lambda: path.rename(f"{path}~"),
        "write": lambda: path.write_text(TEN + "mine\n"),
        "didSave": lambda: server.notify("textDocument/didSave",
                                         {"textDocument": {"uri": buffer.uri}}),
        "look": lambda: server.ask("session/evidence"),  # which looks at the disk
        "rewrite": lambda: path.write_text("agent" + TEN[len("line 1"):] + "mine\n")}


@pytest.mark.parametrize("order", ["change, write", "write, change, didSave",
                                   "change, truncate, write, didSave",
                                   "change, move aside, write, didSave"])
def test_a_save_is_the_users_at_whatever_step_it_is_caught(serve, workspace, order):
    write(workspace, {"a.txt": TEN})
    server = without_notices(serve)
    buffer = server.editor.open("a.txt")
    steps = steps_of_a_save(server, buffer)
    run(server, "true")
    with during(server):
        for step in order.split(", "):
            steps[step]()
            steps["look"]()
    assert changed(server) == []
    server.editor.type(buffer, "", len(TEN), 5)
    assert server.ask("session/evidence")["commands"][-1]["changedSince"] == ["a.txt"]


@pytest.mark.parametrize("order", ["write, look, change, didSave, rewrite",
                                   "change, write, rewrite, look, didSave",
                                   "write, look, rewrite, look, change, didSave"])
def test_a_save_stays_the_users_when_the_command_rewrites_the_file(serve, workspace, order):
    write(workspace, {"a.txt": TEN})
    server = without_notices(serve)
    buffer = server.editor.open("a.txt")
    steps = steps_of_a_save(server, buffer)
    run(server, "true")
    with during(server):
        for step in order.split(", "):
            steps[step]()
            server.request("sandbox/status")
        server.editor.close(buffer)
    assert changed_lines(diffs(server)["a.txt"]["diff"]) == ["-line 1", "+agent"]
    assert undo(server) == (["a.txt"], [])
    assert (workspace / "a.txt").read_text() == TEN + "mine\n"


def test_a_change_that_the_user_reloads_and_saves_over_stays_the_commands(serve, workspace):
    write(workspace, {"a.txt": TEN})
    server = serve()
    buffer = server.editor.open("a.txt")
    run(server, "true")
    with during(server, first="sed -i 's/^line 1$/agent/' a.txt; sleep 0.05"):
        server.editor.reload_if_current({"uri": buffer.uri, "version": buffer.version})
        server.ask("session/evidence")
        server.editor.type(buffer, "mine\n")
        server.editor.save(buffer)
    assert undo(server) == (["a.txt"], [])
    assert buffer.text == TEN + "mine\n"


def test_an_open_file_is_reloaded_after_a_command_changes_it(serve, workspace):
    write(workspace, {"a.txt": "old\n"})
    server = serve()
    buffer = server.editor.open("a.txt")
    run(server, "echo new > a.txt")
    server.editor.wait_for_text(buffer, "new\n")
    assert undo(server) == (["a.txt"], [])
    server.editor.wait_for_text(buffer, "old\n")


def test_going_back_to_what_an_outdated_buffer_shows_is_not_a_save(serve, workspace):
    write(workspace, {"a.txt": "old\n"})
    server = serve(native=False)
    server.editor.open("a.txt")
    run(server, "echo new > a.txt")
    run(server, "echo old > a.txt")
    assert changed(server) == ["a.txt", "a.txt"]


def test_the_editors_locks_and_backups_are_nobodys_change(serve, workspace):
    write(workspace, {"a.txt": TEN})
    server = serve()
    with during(server):
        (workspace / ".#a.txt").symlink_to("user@host.1")
        write(workspace, {name: TEN for name in ("#a.txt#", "a.txt~", ".a.txt.swp")})
    assert changed(server) == []
    assert server.ask("session/evidence")["commands"][-1]["current"]


def test_uncommitted_work_comes_back_rather_than_the_commit(serve, workspace):
    write(workspace, {"edited.txt": "old\n", "staged.txt": "old\n", "hidden.txt": "old\n"})
    commit(workspace)
    git(workspace, "update-index", "--assume-unchanged", "hidden.txt")
    write(workspace, {"edited.txt": "new\n", "staged.txt": "new\n", "hidden.txt": "new\n"})
    git(workspace, "add", "staged.txt")
    before = snapshot(workspace)
    server = serve()
    run(server, "rm *.txt")
    undo(server)
    assert snapshot(workspace) == before


def test_another_sessions_patch_is_not_the_commands(serve, workspace):
    write(workspace, {"a.txt": TEN})
    server = serve()
    first = server.session
    with during(server, then="touch made"):
        server.new_session()
        edit(server, "a.txt", ("line 2\n", "other\n"))
    server.load(first)
    assert list(diffs(server)) == ["made"]


def test_a_change_while_only_background_commands_run_is_uncertain(serve, workspace):
    write(workspace, {"a.txt": TEN})
    close_gate(workspace)
    server = without_notices(serve)
    server.call("run_command", command=gated(":", "echo x > late.txt"), background=True)
    edit(server, "a.txt", ("line 2\n", "two\n"))
    (workspace / "gate/go").touch()
    server.wait_for("command.finished")

    assert changed(server, "uncertain") == ["late.txt"]
    result = server.ask("session/diff")
    assert [file["path"] for file in result["files"]] == ["a.txt"]
    assert [file["path"] for file in result["uncertain"]] == ["late.txt"]
    assert undo(server) == (["a.txt"], [])
    assert undo(server) == ([], ["late.txt"])
    assert undo(server, path="late.txt") == (["late.txt"], [])
    assert server.ask("session/diff") == {"files": [], "uncertain": []}


@pytest.mark.parametrize("words", ["checkout -q other", "stash -q"])
def test_a_change_while_head_moves_outside_is_uncertain(serve, workspace, words):
    write(workspace, {"a.txt": "other\n"})
    commit(workspace)
    git(workspace, "branch", "other")
    write(workspace, {"a.txt": "main\n"})
    git(workspace, "commit", "-qam", "Main")
    if "stash" in words:
        write(workspace, {"a.txt": "unfinished\n"})
    server = without_notices(serve)
    run(server, "touch earlier")
    with during(server):
        git(workspace, *words.split())
    assert (changed(server), changed(server, "uncertain")) == (["earlier"], ["a.txt"])
    assert server.data("turn.finished")[-1]["diff"] == ""
    assert undo(server) == ([], ["a.txt"])


def test_a_commands_own_checkout_is_its_change(serve, workspace):
    write(workspace, {"a.txt": "old\n"})
    commit(workspace)
    write(workspace, {"a.txt": "new\n"})
    git(workspace, "commit", "-qam", "New")
    server = serve()
    server.approve = "allow"
    run(server, "git checkout -q HEAD~", permissions={"git": True})
    assert changed_lines(diffs(server)["a.txt"]["diff"]) == ["-new", "+old"]


@pytest.mark.parametrize("limit", ["max_inotify_watches=2", "max_inotify_instances=0"])
def test_tracking_holds_when_the_kernel_refuses_watches(serve, workspace, require_program, limit):
    name, value = limit.split("=")
    # The limit belongs to a user namespace that only this server is in.
    prefix = [require_program("unshare"), "-Ur", "sh", "-c",
              f'echo {value} > /proc/sys/user/{name} && exec "$@"', "sh"]
    if subprocess.run([*prefix, "true"], capture_output=True).returncode != 0:
        pytest.skip("a user namespace with its own inotify limits is not available")
    write(workspace, {f"d{n}/deep/f.txt": "old\n" for n in range(5)})
    before = snapshot(workspace)
    server = serve({"sandbox": {"backend": "none"}}, prefix=prefix)
    server.approve = "allow"
    run(server, "true")
    run(server, "echo new > d4/deep/f.txt; rm -r d3; mv d2 d9")
    assert changed(server) == [f"d{n}/deep/f.txt" for n in (2, 3, 4, 9)]
    undo(server)
    assert snapshot(workspace) == before


def test_an_index_entry_alone_does_not_unmask_a_secret(serve, workspace):
    write(workspace, {".env": "KEY=fake-secret\n"})
    server = serve()
    run(server, "git init -q . && git update-index --add --cacheinfo "
                "100644,$(echo x | git hash-object -w --stdin),.env")
    assert ".git" in server.data("notice")[-1]["message"]
    server.close()
    server = serve()
    assert "fake-secret" not in server.call("run_command", command="cat .env")["output"]
    git(workspace, "add", ".env")
    assert "fake-secret" in server.call("run_command", command="cat .env")["output"]


def test_a_virtual_environment_called_env_is_not_hidden(serve, workspace):
    write(workspace, {".env/pyvenv.cfg": "home = /usr\n", ".env/lib/.netrc": "fake-secret\n"})
    output = serve().call("run_command", command="cat .env/pyvenv.cfg .env/lib/.netrc")["output"]
    assert "home = /usr" in output and "fake-secret" not in output


def test_the_state_folder_is_not_tracked_when_it_lies_in_the_workspace(serve, home):
    write(home, {"a.txt": "a\n"})
    server = serve({"sandbox": {"backend": "none"}}, root=home)
    server.approve = "allow"
    run(server, "echo b > a.txt")
    run(server, "true")
    assert changed(server) == ["a.txt"]
    assert server.ask("session/evidence")["commands"][-1]["current"]


@pytest.mark.parametrize("kind", ["worktree", "sha256", "split index", "sparse index"])
def test_unusual_repositories_are_tracked_too(serve, scratch, workspace, kind):
    write(workspace, {"in/a.txt": "a\n", "out/b.txt": "b\n"})
    git(workspace, "init", "-q", *(["--object-format=sha256"] if kind == "sha256" else []))
    commit(workspace)
    root = scratch / "linked" if kind == "worktree" else workspace
    git(workspace, *{"worktree": ["worktree", "add", "-q", str(root)], "sha256": ["status"],
                     "split index": ["update-index", "--split-index"],
                     "sparse index": ["sparse-checkout", "set", "--sparse-index", "in"]}[kind])
    before = snapshot(root)
    server = serve(root=root)
    run(server, "true")
    run(server, "rm -r in")
    assert undo(server) == (["in/a.txt"], [])
    assert snapshot(root) == before
    assert server.ask("session/evidence")["commands"][0]["current"]
