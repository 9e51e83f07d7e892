"""Without file notices, what a command changed before the server was killed is found on loading."""

import shutil

import pytest
from review_support import (TEN, changed, commit, edit, git, kill_during, run, snapshot, stored,
                            undo, without_notices, write)


def load(serve, session):
    """The new server, and the files that the log calls uncertain."""
    server = without_notices(serve)
    events = server.load(session)
    return server, {file["path"]: file for event in events if event["type"] == "files.changed"
                    and event["data"]["origin"] == "uncertain" for file in event["data"]["files"]}


def notices(server):
    return " ".join(notice["message"] for notice in server.data("notice"))


def test_what_git_or_the_store_has_can_be_undone(serve, workspace, cli):
    write(workspace, {"a": "a\n", "d/b": "b\n", "patched": TEN, "same": "s\n", "typed": "t\n"})
    (workspace / "a").chmod(0o600)
    (workspace / "link").symlink_to("same")
    commit(workspace)
    server = without_notices(serve)
    edit(server, "patched", ("line 5", "line five"))
    run(server, "echo earlier > earlier")
    write(workspace, {"script": "true\n", "later": "committed later\n"})
    git(workspace, "add", "later")
    git(workspace, "commit", "-qm", "Later")
    server.editor.type(server.editor.open("typed"), "unsaved")
    before = snapshot(workspace)
    session = kill_during(server, "rm a link later; echo x | tee -a d/b patched earlier new;"
                                  "chmod +x script; touch same")

    server, files = load(serve, session)
    names = ["a", "d/b", "earlier", "later", "link", "new", "patched", "script"]
    assert list(files) == names and not any("notKept" in file for file in files.values())
    assert [file["path"] for file in server.ask("session/diff")["uncertain"]] == names
    assert undo(server) == ([], names)
    for name in names:
        assert undo(server, path=name) == ([name], [])
    shutil.rmtree(workspace / "gate")
    assert snapshot(workspace) == before
    assert (workspace / "a").stat().st_mode & 0o777 == 0o600
    assert cli("audit", "verify", session).returncode == 0

    server.close()
    server, again = load(serve, session)
    run(server, "true")
    assert again == files and changed(server, "uncertain") == []


def test_what_is_lost_is_named_and_left_alone(serve, workspace, state):
    write(workspace, {"gone": "g\n", "grown": "1\n", "unseen": "mine\n", ".env": "A=1\n",
                      ".ignore": "unseen\n"})
    session = kill_during(without_notices(serve), "rm gone .ignore; echo 2 >> grown; echo n > new")
    write(workspace, {".env": "A=fake-secret\n"})

    server, files = load(serve, session)
    assert {name: file.get("change") for name, file in files.items()} == {
        ".env": "changed", ".ignore": "deleted", "gone": "deleted", "grown": "changed",
        "new": None, "unseen": "changed"}
    assert "killed" in files["gone"]["notKept"] and "gone (" in notices(server)
    assert b"fake-secret" not in stored(state)
    for name in ("grown", "unseen"):
        assert undo(server, path=name) == ([], [name])
    assert (workspace / "unseen").read_text() == "mine\n"
    assert undo(server, path="new") == (["new"], [])


def test_a_command_that_ended_is_not_blamed_for_later_changes(serve, workspace):
    server = without_notices(serve)
    run(server, "echo a > a")
    server.kill()
    write(workspace, {"mine": "m\n"})
    server, _ = load(serve, server.session)
    run(server, "true")
    assert changed(server, "uncertain") == []


@pytest.mark.parametrize("fault", ["cut short", "newer", "pruned"])
def test_the_session_loads_even_if_the_earlier_state_cannot_be_read(serve, state, fault):
    session = kill_during(without_notices(serve), "echo a > a")
    note = state / "sessions" / session / "unfinished-command"
    if fault == "pruned":
        shutil.rmtree(state / "checkpoints/objects")
    else:
        text = note.read_bytes()
        note.write_bytes(text[:-3] if fault == "cut short" else text.replace(b" 1\n", b" 2\n", 1))
    server, files = load(serve, session)
    assert files == {} and "missing from review and undo" in notices(server)
    run(server, "true")
