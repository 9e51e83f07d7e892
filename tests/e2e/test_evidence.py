"""A command's result is current only while the files are what it saw."""

import pytest
from review_support import TEN, commit, during, edit, git, run, undo, write


def verdict(server, index=-1):
    record = server.ask("session/evidence")["commands"][index]
    return record["current"], record["changedSince"]


@pytest.fixture(params=["plain", "git"])
def project(request, workspace):
    write(workspace, {"a.txt": TEN, "d/b.txt": "b\n", ".gitignore": "*.log\n"})
    if request.param == "git":
        commit(workspace)
    return workspace


def test_the_record_holds_the_result_and_the_sandbox_enforced(serve, project):
    server = serve()
    assert server.ask("session/evidence") == {
        "commands": [], "tests": {"verdict": "none", "current": False}}
    server.call("run_command", command="exit 3")
    [record] = server.ask("session/evidence")["commands"]
    status = server.request("sandbox/status")
    assert record["callId"] == server.data("tool.requested")[-1]["callId"]
    assert (record["command"], record["exitCode"], record["current"]) == ("exit 3", 3, True)
    assert record["sandbox"]["backend"] == status["backend"]
    assert record["sandbox"]["guarantees"]["networkBlocked"]

    server.approve = "allow"
    run(server, "true", permissions={"network": True})
    assert not server.data("command.recorded")[-1]["sandbox"]["guarantees"]["networkBlocked"]


def test_typing_and_undoing_makes_it_current_again(serve, project):
    server = serve()
    run(server, "true")
    buffer = server.editor.open("a.txt")
    assert verdict(server) == (True, [])
    server.editor.type(buffer, "x", 0)
    assert verdict(server) == (False, ["a.txt"])
    server.editor.save(buffer)
    assert verdict(server) == (False, ["a.txt"])
    server.editor.type(buffer, "", 0, 1)
    assert verdict(server) == (True, [])


def test_it_saw_the_unsaved_text(serve, project):
    server = serve()
    buffer = server.editor.open("a.txt")
    server.editor.type(buffer, "unsaved\n")
    run(server, "grep unsaved a.txt")
    assert server.ask("session/evidence")["commands"][0]["unsaved"] == ["a.txt"]
    assert verdict(server) == (True, [])
    server.editor.close(buffer)
    assert verdict(server) == (False, ["a.txt"])
    write(project, {"a.txt": TEN + "unsaved\n"})
    assert verdict(server) == (True, [])


def test_a_command_that_could_not_see_a_buffer_is_not_current(serve, project):
    server = serve({"sandbox": {"backend": "none"}})
    server.approve = "allow"
    server.editor.type(server.editor.open("a.txt"), "unsaved\n")
    run(server, "true")
    assert verdict(server) == (False, ["a.txt"])


def test_every_change_counts_but_an_ignored_file_or_a_touch(serve, project):
    server = serve()
    run(server, "true")
    write(project, {"x.log": "ignored", "a.txt": TEN})
    server.editor.type(server.editor.open("x.log"), "typed")
    assert verdict(server) == (True, [])
    edit(server, "a.txt", ("line 2", "two"))
    assert verdict(server) == (False, ["a.txt"])
    undo(server)
    assert verdict(server) == (True, [])
    write(project, {"new.txt": ""})
    (project / "d/b.txt").unlink()
    (project / "a.txt").chmod(0o755)
    assert verdict(server) == (False, ["a.txt", "d/b.txt", "new.txt"])


def test_its_own_new_files_do_not_outdate_it_but_its_rewrites_do(serve, project):
    server = serve()
    run(server, "true")
    run(server, "echo passed > report.xml")
    assert (verdict(server, 0), verdict(server, 1)) == ((False, ["report.xml"]), (True, []))
    run(server, "echo more >> a.txt")
    assert verdict(server) == (False, ["a.txt"])


def test_a_file_saved_while_it_ran_is_never_vouched_for(serve, project):
    server = serve()
    buffer = server.editor.open("a.txt")
    with during(server):
        server.editor.type(buffer, "x", 0)
        server.editor.save(buffer)
    assert verdict(server) == (False, ["a.txt"])
    server.editor.type(buffer, "", 0, 1)
    assert verdict(server) == (False, ["a.txt"])


def test_a_background_command_is_never_current(serve, project):
    server = serve()
    handle = server.call("run_command", command="sleep 600", background=True)["handle"]
    assert verdict(server) == (False, [])
    server.call("run_command", handle=handle, signal="KILL")
    server.wait_for("command.finished")
    [record] = server.ask("session/evidence")["commands"]
    assert not record["current"] and "background" in record["reason"]


def test_it_holds_across_a_restart_and_a_commit(serve, workspace):
    write(workspace, {"a.txt": "a\n", "d/b.txt": "b\n", "d/gone.txt": "x\n"})
    commit(workspace)
    write(workspace, {"a.txt": "edited\n", "new.txt": "new\n"})
    (workspace / "d/gone.txt").unlink()
    server = serve()
    run(server, "true")
    session = server.session
    git(workspace, "add", "-A")
    git(workspace, "commit", "-qm", "More")
    assert verdict(server) == (True, [])
    server.close()

    write(workspace, {"d/b.txt": "changed while away\n"})
    server = serve()
    server.load(session)
    assert verdict(server) == (False, ["d/b.txt"])
    git(workspace, "checkout", "d/b.txt")
    assert verdict(server) == (True, [])
