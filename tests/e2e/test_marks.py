"""The agent's hunks as an editor marks them, and each session's state."""

import json
import os
import subprocess
import threading
import time
from pathlib import Path

import jsonschema
import pytest
from harness.provider import Call, Reply
from harness.provider_script import STALL
from harness.rpc import RpcError
from review_support import LONG, commit, edit, redo, run, undo, until, write

SCHEMA = jsonschema.Draft7Validator(json.loads(
    (Path(__file__).parents[2] / "docs/protocol.schema.json").read_text()))


def marks(server, **params):
    result = server.request("marks/list", params)
    SCHEMA.validate({"marks/list": {"params": params, "result": result}})
    return {file["uri"].rpartition("/")[2]: file["runs"] for file in result["files"]}


def places(server, name="a"):
    return [(one["first"], one["last"], one["removed"]) for one in marks(server).get(name, [])]


def act(server, method, mark):
    return server.request(method, {"sessionId": mark["sessionId"], "hunks": [mark["hunkId"]]})


@pytest.fixture
def edited(serve, workspace):
    """With three hunks in `a`: a change, a deletion, and an insertion."""
    write(workspace, {"a": LONG})
    server = serve()
    edit(server, "a", ("line 3\n", "three\n"), ("line 15\n", ""), ("line 30\n", "line 30\nnew\n"))
    return server


def test_marks_follow_typing_and_go_when_their_lines_are_put_back(edited):
    assert places(edited) == [(2, 3, ["line 3"]), (14, 14, ["line 15"]), (29, 30, [])]
    assert edited.received("marks/changed")
    buffer = edited.editor.open("a")
    edited.editor.type(buffer, "é\nmine\n", at=0)
    edited.editor.type(buffer, " and\nmore", at=buffer.text.index("three") + 5)
    assert places(edited) == [(4, 6, ["line 3"]), (17, 17, ["line 15"]), (32, 33, [])]
    [file] = edited.request("marks/list", {"uri": buffer.uri})["files"]
    assert (file["uri"], file["version"]) == (buffer.uri, buffer.version)

    edited.editor.type(buffer, "line 15\n", at=buffer.text.index("line 16"))
    edited.editor.type(buffer, "", at=buffer.text.index("new"), replacing=4)
    assert places(edited) == [(4, 6, ["line 3"])]


def test_a_line_with_nothing_of_the_agents_left_has_no_mark(serve, workspace):
    write(workspace, {"a": LONG})
    server = serve()
    run(server, "sed -i 's/line 20/line TWENTY/' a")
    for line, marked in [("line 20", False), ("my own text", False), ("line 20, mine", False),
                         ("line TWEN-TY", True), ("TWENTY it is", True), ("line TWENT", True)]:
        write(workspace, {"a": LONG.replace("line 20", line)})
        assert places(server) == [(19, 20, ["line 20"])] * marked, line


@pytest.mark.parametrize("method", ["session/keep", "session/undo"])
def test_a_change_that_a_second_session_makes_again_is_marked_once(serve, workspace, method):
    server = serve()
    for _ in range(2):
        write(workspace, {"a": LONG})
        server.new_session()
        run(server, "sed -i 's/line 20/TWENTY/' a")
    [mark] = marks(server)["a"]
    assert mark["sessionId"] == server.session
    act(server, method, mark)
    assert marks(server) == {}
    assert ((workspace / "a").read_text() == LONG) == (method == "session/undo")


def commit_later(workspace):
    """A commit's time is in whole seconds. This one's lies after the past and before the future."""
    second = int(time.time()) + 1
    env = {"PATH": os.environ["PATH"], "GIT_COMMITTER_DATE": f"{second} +0000"}
    subprocess.run(["git", "-c", "user.name=T", "-c", "user.email=t@example.com", "commit", "-qam",
                    "Later"], cwd=workspace, env=env, check=True)
    until(lambda: time.time() > second + 0.01)


def test_a_later_edit_does_not_bring_back_a_committed_hunk(serve, workspace):
    write(workspace, {"a": LONG})
    commit(workspace)
    server = serve()
    run(server, "sed -i 's/line 20/TWENTY/' a")
    commit_later(workspace)
    server.new_session()
    run(server, "sed -i 's/TWENTY/TWENTY more/' a")
    assert places(server) == [(19, 20, ["TWENTY"])]
    server.request("marks/undo", {})
    assert (workspace / "a").read_text() == LONG.replace("line 20", "TWENTY")


def test_going_back_to_a_commit_after_it_was_made_is_marked(serve, workspace):
    write(workspace, {"a": LONG})
    commit(workspace)
    server = serve()
    run(server, "sed -i 's/line 20/TWENTY/' a")
    commit_later(workspace)
    assert marks(server) == {}
    write(workspace, {"a": (workspace / "a").read_text() + "mine\n"})
    run(server, "sed -i '/mine/d' a")
    assert places(server) == [(40, 40, ["mine"])]


def test_a_hunk_that_has_since_been_committed_has_no_mark(serve, workspace):
    write(workspace, {"d/a": LONG})
    commit(workspace)
    write(workspace, {"d/a": LONG + "mine\n"})
    server = serve()
    run(server, "sed -i '/mine/d' d/a")
    assert places(server) == [(40, 40, ["mine"])]
    run(server, "sed -i 's/line 20/TWENTY/' d/a")
    commit_later(workspace)
    assert marks(server) == {}
    run(server, "sed -i 's/line 30/THIRTY/' d/a")
    assert places(server) == [(29, 30, ["line 30"])]
    assert server.request("marks/undo", {})["files"] == ["d/a"]
    assert (workspace / "d/a").read_text() == LONG.replace("line 20", "TWENTY")


@pytest.mark.parametrize("ending, appended, comes_back", [
    ("\n", "tail\n", True), ("", "tail", True), ("\n", "line 40\ntail\n", False),
    ("\n", "line 40, mine\n", False)])
def test_a_deleted_last_line_comes_back_above_an_appended_one(serve, workspace, ending, appended,
                                                              comes_back):
    write(workspace, {"a": LONG.rstrip() + ending})
    server = serve()
    run(server, "sed -i '$d' a")
    mine = LONG.replace("line 40\n", appended)
    write(workspace, {"a": mine})
    assert undo(server) == ((["a"], []) if comes_back else ([], ["a"]))
    assert (workspace / "a").read_text() == (LONG + appended if comes_back else mine)


def test_a_hunk_has_a_run_for_each_change_and_crlf_makes_no_difference(serve, workspace):
    write(workspace, {"a": "\ufeff" + LONG.replace("\n", "\r\n")})
    server = serve()
    edit(server, "a", ("line 1\n", "one\n"), ("line 4\n", "four\n"))
    server.editor.open("a", LONG.replace("line 1\n", "one\n").replace("line 4\n", "four\n"))
    assert places(server) == [(0, 1, ["line 1"]), (3, 4, ["line 4"])]
    assert len({one["hunkId"] for one in marks(server)["a"]}) == 1


def test_marks_outlive_a_restart_until_they_are_kept_or_undone(edited, serve, workspace, state):
    before = marks(edited)
    edited.kill()
    server = serve()
    assert marks(server) == before
    first, second, _ = before["a"]
    act(server, "session/keep", first)
    assert act(server, "session/undo", second)["files"] == ["a"]
    assert places(server) == [(30, 31, [])]
    server.close()

    server = serve()
    assert places(server) == [(30, 31, [])]
    assert server.request("marks/keep", {}) is None
    assert (workspace / "a").read_text() == LONG.replace("line 3\n", "three\n").replace(
        "line 30\n", "line 30\nnew\n")
    server.close()
    assert marks(serve()) == {} and list(state.glob("workspaces/*/marked/*")) == []


def test_undo_takes_one_file_or_all_from_every_session(edited, workspace):
    write(workspace, {"b": "old\n", "gone": "precious\n", "from": LONG, ".env": "KEY=one\n"})
    edited.new_session()
    run(edited, "echo new > b; echo made > c; rm gone; mv from to; printf '\\0' > binary")
    edit(edited, "a", ("line 40\n", "forty\n"))
    assert sorted(marks(edited)) == ["a", "b", "c"]
    assert len({one["sessionId"] for one in marks(edited)["a"]}) == 2

    result = edited.request("marks/undo", {"uri": (workspace / "a").as_uri()})
    assert (result["files"], result["conflicts"]) == (["a"], [])
    assert (workspace / "a").read_text() == LONG
    (workspace / "c").write_text("made\nmine\n")
    result = edited.request("marks/undo", {})
    SCHEMA.validate({"marks/undo": {"result": result}})
    assert result["files"] == ["b", "gone"]
    assert result["reasons"] == {"c": "it has been edited since"}
    assert (workspace / "gone").read_text() == "precious\n" and sorted(marks(edited)) == ["c"]
    with pytest.raises(RpcError, match="must be a file: URI"):
        edited.request("marks/undo", {"uri": "untitled:1"})


@pytest.mark.parametrize("which", [0, 1])
def test_the_same_change_in_two_turns_is_undone_where_it_is_marked(serve, workspace, which):
    write(workspace, {"a": LONG})
    server = serve()
    lines = ["line 3\n", "line 30\n"]
    for line in lines:
        edit(server, "a", (line, line + "log()\n"))
    act(server, "session/undo", marks(server)["a"][which])
    other = lines[1 - which]
    assert (workspace / "a").read_text() == LONG.replace(other, other + "log()\n")


def test_a_fork_marks_nothing_twice_and_what_one_keeps_stays_kept(edited, serve):
    original = edited.session
    edited.ask("session/configure", title="Numbers")
    forks = [edited.ask("session/fork")["sessionId"] for _ in range(2)]
    assert len(places(edited)) == 3
    edited.request("session/keep", {"sessionId": forks[0],
                                    "hunks": [marks(edited)["a"][0]["hunkId"]]})
    edited.close()
    server = serve()
    assert len(places(server)) == len(places(server)) == 2
    assert {one["sessionId"]: (one["title"], one.get("forkOf"))
            for one in server.request("session/list")["sessions"]} == {
        original: ("Numbers", None), forks[0]: ("Numbers (fork)", original),
        forks[1]: ("Numbers (fork 2)", original)}


def test_a_change_in_a_second_root_has_marks_a_diff_and_an_undo(serve, workspace, scratch):
    other = scratch / "other"
    write(other, {"b": "old\n"})
    server = serve(workspaceFolders=[{"uri": one.as_uri(), "name": one.name}
                                     for one in (workspace, other)])
    turn = edit(server, str(other / "b"), ("old", "new"))
    [listed] = server.data("turn.finished")[-1]["files"]
    [shown] = server.ask("session/diff", turnId=turn)["files"]
    assert listed["path"] == shown["path"] == str(other / "b") and "+new" in shown["diff"]
    assert len(marks(server, uri=(other / "b").as_uri())["b"]) == 1
    server.request("marks/undo", {})
    assert (other / "b").read_text() == "old\n"


CODE = "import os\n\n\ndef main():\n    run(1)\n    done()\n\n\ndef other():\n    pass\n"


@pytest.mark.parametrize("written, formatted, needs_merge", [
    ("    run( 'a',b )\n", '    run("a", b)\n', False),
    ("    run(first, second)\n", "    run(\n        first,\n        second,\n    )\n", False),
    ("    run(2)\n    log(2)\n", "    run(2);\n\n    log(2);\n", False),
    ("      run(2)\n", "    run(2)\n", True),
    ("    x = a + b\n", "    x = (\n        a + b\n    )\n", True),
])
def test_undo_goes_through_format_on_save(serve, workspace, written, formatted, needs_merge):
    write(workspace, {"a": CODE})
    server = serve()
    edit(server, "a", ("    run(1)\n", written))
    mine = CODE.replace("pass", "mine()")
    (workspace / "a").write_text(mine.replace("    run(1)\n", formatted))
    assert places(server)
    result = server.request("marks/undo", {})
    assert result["mergeable"] == result["conflicts"] == ["a"] * needs_merge
    if needs_merge:
        assert undo(server, merge=True) == (["a"], [])
    assert (workspace / "a").read_text() == mine
    assert redo(server) == (["a"], [])


def test_the_command_line_and_a_plain_editor_offer_the_merge(serve, provider, cli, workspace):
    def misindent_and_format():
        provider.add(Call("run_command", {"command": "sed -i 's/run(1)/  run(2)/' a"}), "Done.")
        ended = len(server.received("window/showMessage"))
        server.request("workspace/executeCommand",
                       {"command": "lockstep.prompt", "arguments": [{"text": "Change it"}]})
        server.wait_until(lambda: any("Done." in one["message"] for one
                                      in server.received("window/showMessage")[ended:]))
        until(offered)
        write(workspace, {"a": CODE.replace("run(1)", "run(2)")})

    def offered():
        start = {"line": 0, "character": 0}
        return [one["title"] for one in server.request("textDocument/codeAction", {
            "textDocument": {"uri": (workspace / "a").as_uri()}, "context": {"diagnostics": []},
            "range": {"start": start, "end": start}}) if "undo" in one["title"]]

    write(workspace, {"a": CODE})
    server = serve(provider.settings(), native=False)
    misindent_and_format()
    server.request("workspace/executeCommand", {"command": "lockstep.undo"})
    assert "run(2)" in (workspace / "a").read_text() and offered()[0].endswith("as a merge")
    server.request("workspace/executeCommand", {"command": "lockstep.undo"})
    assert (workspace / "a").read_text() == CODE and offered() == []

    misindent_and_format()
    server.close()
    assert "as a merge" in cli("undo", "--yes").stderr
    assert cli("undo", "--yes", "--merge").returncode == 0
    assert (workspace / "a").read_text() == CODE


def test_a_real_edit_is_not_taken_for_formatting_and_a_formatted_new_file_goes(serve, workspace):
    write(workspace, {"a": CODE})
    server = serve()
    run(server, "sed -i 's/run(1)/run(2,3)/' a; echo 'x=[1,2]' > new")
    write(workspace, {"a": CODE.replace("run(1)", "run(2, 4)"), "new": "x = [1, 2]\n"})
    result = server.ask("session/undo", merge=True)
    assert (result["files"], result["conflicts"], result.get("mergeable")) == (["new"], ["a"], None)
    assert "run(2, 4)" in (workspace / "a").read_text()


def test_the_list_and_notices_say_which_session_works_or_waits(serve, provider):
    def listed():
        return {one["sessionId"]: one["state"]
                for one in server.request("session/list")["sessions"]}

    go = threading.Event()
    provider.add(Reply([go, "Now."], [Call("apply_patch", {"files": [
        {"path": "a", "content": "a\n"}]})]), "Done.")
    server = serve({**provider.settings(), "mode": "ask"})
    idle, busy = server.new_session(), server.new_session()
    turn = server.start_turn("Make a file")
    provider.wait_for_requests(1)
    assert listed() == {idle: "idle", busy: "working"}
    go.set()
    approval = server.open_approval()
    assert listed()[busy] == "waiting"
    server.respond(approval, "allow")
    server.finish(turn)
    undo(server)
    assert listed()[busy] == "idle"
    server.wait_until(lambda: len(server.received("session/state")) >= 6)
    notices = server.received("session/state")
    SCHEMA.validate({"session/state": {"params": notices[3]}})
    assert {(one["sessionId"], one["title"]) for one in notices} == {(busy, "Make a file")}
    assert [(one["state"], one.get("ended")) for one in notices] == [
        ("working", None), ("waiting", None), ("working", None), ("idle", "completed"),
        ("working", None), ("idle", None)]


@pytest.mark.parametrize("hunks", [None, 1, 2])
def test_a_reason_given_with_an_allow_reaches_the_model_once(serve, provider, workspace, hunks):
    write(workspace, {"a": LONG})
    provider.add(Call("read_file", {"path": "a"}), Call("apply_patch", {"files": [
        {"path": "a", "edits": [{"old": "line 3\n", "new": "three\n"},
                                {"old": "line 30\n", "new": "thirty\n"}]}]}), "Done.")
    server = serve({**provider.settings(), "mode": "ask"})
    turn = server.start_turn("Spell them")
    approval = server.open_approval()
    chosen = {"hunks": [one["id"] for one in approval["hunks"][:hunks]]} if hunks else {}
    server.respond(approval, "allow", reason="use capitals next time", **chosen)
    assert server.finish(turn)["reason"] == "completed"
    assert provider.requests[-1].text.count("use capitals next time") == 1
    text = (workspace / "a").read_text()
    assert "three" in text and ("thirty" in text) == (hunks != 1)


def test_a_reply_that_was_streaming_outlives_a_killed_server(serve, provider, state):
    provider.add("First.", Reply(["The answer ", "is é", STALL]), "Forty-two.")
    server = serve(provider.settings())
    server.prompt("One")
    server.start_turn("Two")
    server.wait_until(lambda: server.streamed("text").endswith("is é"))
    session = server.session
    server.kill()

    server = serve(provider.settings())
    *_, reply, end = server.load(session)
    assert (reply["data"]["text"], reply["data"]["partial"]) == ("The answer is é", True)
    assert (end["type"], end["turnId"]) == ("turn.finished", reply["turnId"])
    server.prompt("Go on")
    assert provider.requests[-1].text.count("The answer is é") == 1
    assert not (state / "sessions" / session / "unfinished-reply").exists()
