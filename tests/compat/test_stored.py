"""All that an earlier release stored still opens, and still does what it was stored for."""

import json
import re
import time
from pathlib import Path

import pytest
import stored
from harness.provider import ScriptedProvider
from harness.rpc import RpcError
from matching import differences
from stage import Stage
from stored import APIS, KEY, LONG_TEXT, serve, succeed

RELEASES = sorted(Path(__file__).parent.glob("release-*"))
FIRST_EVENT_TYPES = {
    "session.started", "session.configured", "turn.started", "user.message", "model.message",
    "model.usage", "tool.requested", "policy.decided", "approval.requested", "approval.resolved",
    "grant.added", "files.changed", "tool.finished", "command.finished", "network.decided",
    "notice", "context.added", "context.compacted", "turn.finished", "folders.created",
    "command.recorded", "review.undone"}


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def restore(request, binary, scratch, require_program):
    """Returns a stage that holds what the scene of that name left."""
    require_program("bwrap")
    with Stage(binary, scratch) as stage:
        def restore_scene(name):
            stored.restore(request.param / "stored" / name, scratch)
            stage.isolate()
            return stage
        yield restore_scene


def only_log(stage):
    """The session's id, and the lines of its log."""
    [log] = stage.state.glob("sessions/*/events.jsonl")
    return log.parent.name, [json.loads(line) for line in log.read_text().splitlines()]


def project_files(stage):
    return {str(path.relative_to(stage.root)): path.read_text() for path in stage.root.rglob("*")
            if path.is_file() and ".git" not in path.parts}


def test_there_is_a_release():
    assert RELEASES


def test_a_log_with_every_event_loads_and_goes_on(restore):
    stage = restore("every-event")
    session, lines = only_log(stage)
    assert {line["event"]["type"] for line in lines} >= FIRST_EVENT_TYPES
    assert succeed(stage, "sessions").startswith(session)
    server = serve(stage)
    [listed] = server.request("session/list")["sessions"]
    assert (listed["sessionId"], listed["title"]) == (session, "Scripted title")
    for read_only in (True, False):
        page = server.request("session/load", {"sessionId": session, "readOnly": read_only})
        assert differences(page["events"][:len(lines)], lines) == [] and "damage" not in page
    texts = [event["data"]["text"] for event in server.load(session)
             if event["type"] == "model.message"]
    assert server.request("blob/read", {"digest": texts[-1]["$blob"]})["text"] == LONG_TEXT
    commands = [one["command"] for one in server.ask("session/evidence")["commands"]]
    assert len(commands) == 5 and commands[-1].startswith("rm committed")

    stage.provider.add("Still here.")
    assert server.prompt("And now?")["reason"] == "completed"
    assert all(text in stage.provider.requests[0].text for text in ("A summary.", "Change them."))
    server.close()
    succeed(stage, "audit", "verify", session, "--head", lines[-1]["hash"])


def test_an_old_log_is_worded_as_a_new_one_is(restore):
    stage = restore("every-event")
    page = serve(stage).request(
        "session/load", {"sessionId": only_log(stage)[0], "readOnly": True})

    def shown(event_type):
        return [item["event"]["data"] | item.get("derived", {}) for item in page["events"]
                if item["event"]["type"] == event_type]

    assert any(call["title"].startswith("Run rm committed") and call["kind"] == "execute"
               for call in shown("tool.requested"))
    assert ("exit 0", "ok") in [(one["summary"], one["status"]) for one in shown("tool.finished")]
    files = [file for turn in shown("turn.finished") for file in turn["files"]]
    assert ("committed", "deleted") in [(file["path"], file["status"]) for file in files]
    assert ("script", "100755") in [(file["path"], file.get("afterMode")) for file in files]


@pytest.mark.parametrize("api", APIS)
def test_a_conversation_goes_on_with_its_provider(restore, api):
    """The scripted provider refuses reasoning that comes back with a damaged signature."""
    stage = restore("signed-reasoning")
    with ScriptedProvider(["Still one."], api=api) as provider:
        server = serve(stage, provider.settings())
        [listed] = [one for one in server.request("session/list")["sessions"]
                    if one["title"] == api]
        events = server.load(listed["sessionId"])
        assert server.prompt("And now?")["reason"] == "completed"
    [request] = provider.requests
    assert "It says one." in request.text
    # A provider's cache and signatures hold only if a result is sent as it first was.
    [finished] = [event["data"] for event in events if event["type"] == "tool.finished"]
    assert request.result_texts == [json.dumps(finished["result"], separators=(",", ":"))]


@pytest.mark.parametrize("forked", [False, True])
def test_checkpoints_still_redo_and_undo(restore, forked):
    stage = restore("every-event")
    server = serve(stage)
    server.load(only_log(stage)[0])
    if forked:
        server.load(server.ask("session/fork")["sessionId"])
    assert [one["path"] for one in server.ask("session/diff")["files"]] == [
        "committed", "loose", "new/a", "script", "sub/a"]
    assert server.ask("session/redo")["files"] == ["undone"]
    assert project_files(stage)["undone"] == "undone\n"
    assert (stage.root / "script").stat().st_mode & 0o100
    assert [server.ask("session/undo")["conflicts"] for _ in range(2)] == [[], []]
    assert project_files(stage) == {"committed": "in git\n", "loose": "not in git\n",
                                    "script": "true\n", "sub/AGENTS.md": "Be brief.\n",
                                    "sub/a": "one\n"}
    assert not (stage.root / "script").stat().st_mode & 0o100
    assert not (stage.root / "new").exists()


def test_grants_still_hold_for_as_long_as_they_were_given(restore):
    stage = restore("every-event")
    session, _ = only_log(stage)
    server = serve(stage)
    server.approve = "deny"

    def allowed(access):
        return server.call("run_command", command="true",
                           permissions={access: ["/scratch/outside"]})["ok"]

    assert allowed("read") and not allowed("write")
    server.load(session)
    assert allowed("read") and allowed("write")


def test_an_export_still_verifies_and_its_key_pair_still_signs(restore):
    stage = restore("every-event")
    session, _ = only_log(stage)
    stage.write({"old.pub": (stage.state / "audit/key.pub").read_text()}, stage.scratch)
    succeed(stage, "audit", "verify", "../export.jsonl")
    succeed(stage, "audit", "verify", session, "--against", "../export.jsonl")
    for subject in (session, "../export.jsonl"):
        assert "Change them." in succeed(stage, "audit", "show", subject)
    succeed(stage, "audit", "export", session, "--output", "../new.jsonl")
    succeed(stage, "audit", "verify", "../new.jsonl", "--key", "../old.pub")
    export = stage.scratch / "export.jsonl"
    export.write_text(export.read_text().replace("Change them.", "Keep them."))
    assert stage.cli("audit", "verify", "../export.jsonl").returncode == 1


def test_a_command_that_was_killed_can_be_undone(restore):
    stage = restore("killed-command")
    session, lines = only_log(stage)
    # The command's start is compared with the files' times, so it moves to this machine's clock.
    note = stage.state / "sessions" / session / "unfinished-command"
    start = time.time_ns() - 60 * 10 ** 9
    note.write_text(re.sub(r"19:\d{19}", f"19:{start}", note.read_text()))
    server = serve(stage)
    added = server.load(session)[len(lines):]
    assert [event["data"]["result"]["error"]["code"] for event in added
            if event["type"] == "tool.finished"] == ["interrupted"]
    assert "turn.finished" in [event["type"] for event in added]
    for name in ("committed", "made"):
        assert server.ask("session/undo", path=name)["files"] == [name]
    assert project_files(stage) == {"committed": "in git\n"}
    succeed(stage, "audit", "verify", session)


@pytest.mark.parametrize("buffer, files", [
    ("new\n", {"disk": "new\n", "folder/made": "made\n", "open": "old\n"}),
    ("old\n", {"disk": "old\n", "gone": "gone\n", "open": "old\n"}),
], ids=["finished", "taken-back"])
def test_a_write_that_was_killed_follows_what_the_editor_did(restore, buffer, files):
    stage = restore("killed-write")
    assert project_files(stage) != files
    server = serve(stage)
    server.editor.open("open", buffer)
    assert server.call("read_file", path="disk")["content"] == files["disk"]
    assert project_files(stage) == files


def test_the_key_the_trust_and_the_package_are_still_in_force(restore):
    stage = restore("set-up")
    stage.provider.key = KEY
    stage.provider.add("Unlocked.")
    server = serve(stage)
    assert server.prompt("/tidy")["reason"] == "completed"
    assert "Tidy up." in stage.provider.requests[0].text
    assert "The steps." in server.call("read_skill", name="db")["content"]
    assert "Scripted gate" in server.call("run_command", command="forbidden")["error"]["message"]

    # `doctor` would contact the stored provider, so it is given the scripted one's address.
    config = stage.scratch / "home/.config/lockstep/config.json"
    config.write_text(config.read_text().replace("https://llm.example.com/v1", stage.provider.url))
    settings = json.loads(stage.cli("doctor", "--json").stdout)["settings"]
    values = {one["key"]: one["value"] for one in settings}
    assert (values["maxSteps"], values["edits.onStale"]) == (50, "merge")
    [package] = json.loads(succeed(stage, "packages", "--json"))["packages"]
    assert package["name"] == "kit"
    succeed(stage, "remove", "kit")


@pytest.mark.parametrize("scene", sorted(Path(__file__).parent.glob("*/stored/marks")),
                         ids=lambda path: path.parents[1].name)
def test_marks_a_rewind_and_an_unfinished_reply_are_still_there(binary, scratch, require_program,
                                                                scene):
    require_program("bwrap")
    with Stage(binary, scratch) as stage:
        stored.restore(scene, scratch)
        stage.isolate()
        server = serve(stage)
        listed = {one["title"]: one for one in server.request("session/list")["sessions"]}
        original, fork = listed["Change a."], listed["Change a. (fork)"]
        assert (fork["forkOf"], listed["Count on."]["kind"]) == (original["sessionId"], "rewrite")
        assert [(file["uri"][-1], file["runs"][0]["removed"])
                for file in server.request("marks/list", {})["files"]] == [
            ("a", ["one"]), ("c", ["one"])]
        assert [event["data"]["text"] for event in server.load(fork["sessionId"])
                if event["data"].get("partial")] == ["So far, so good"]
        server.load(original["sessionId"])
        assert server.ask("session/redo")["files"] == ["b"]
        assert server.request("marks/undo", {})["conflicts"] == []
        assert project_files(stage) == dict.fromkeys("abc", "one\n")


@pytest.mark.parametrize("scene", sorted(Path(__file__).parent.glob("*/stored/draft")),
                         ids=lambda path: path.parents[1].name)
def test_a_draft_still_has_its_start_its_base_and_its_changes(binary, scratch, require_program,
                                                              scene):
    require_program("bwrap")
    with Stage(binary, scratch) as stage:
        stored.restore(scene, scratch)
        for path in filter(Path.is_file, stage.state.glob("sessions/*/draft/layers/0/upper/**/*")):
            path.chmod(0o644)
        stage.write({"later": "the user's\n", "loose": "the user's\n"})
        stage.isolate()
        server = serve(stage)
        [session] = [one["sessionId"] for one in server.request("session/list")["sessions"]]
        server.attach(session)
        shown = server.call("run_command", command="cat later loose sub/pinned")["output"]
        assert shown == "one\nnot in git\none\n"
        assert server.ask("draft/merge")["files"] == ["caught-up", "edited"]
        assert [project_files(stage)[name] for name in ("caught-up", "edited")] == [
            "two\ndraft\n", "one\ndraft\n"]


@pytest.fixture(params=sorted(Path(__file__).parent.glob("*/stored/merges")),
                ids=lambda path: path.parents[1].name)
def merges(request, binary, scratch, require_program):
    """The stage, a server on it, and the sessions' ids by their titles."""
    require_program("bwrap")
    with Stage(binary, scratch) as stage:
        stored.restore(request.param, scratch)
        for path in filter(Path.is_file, stage.state.glob("sessions/*/draft/layers/0/upper/**/*")):
            path.chmod(0o644)
        stage.isolate()
        server = serve(stage)
        yield stage, server, {one["title"]: one["sessionId"]
                              for one in server.request("session/list")["sessions"]}


def unmerged(server):
    return [one["path"] for one in server.ask("draft/diff")["files"]]


def test_a_merge_still_counts_and_can_be_undone(merges):
    stage, server, ids = merges
    with pytest.raises(RpcError, match=f"a merge of the draft {ids['Draft']}"):
        server.request("session/delete", {"sessionId": ids["Merge of the draft Draft"]})
    server.attach(ids["Draft"])
    assert unmerged(server) == ["left"]
    assert server.ask("session/undo")["files"] == ["merged"]
    assert (project_files(stage)["merged"], unmerged(server)) == ("one\n", ["left", "merged"])


def test_linked_logs_and_their_exports_still_verify(merges):
    stage, _, ids = merges
    for name, linked in (("Draft", ["Merge of the draft Draft"]), ("Parent", ["Look", "Change"])):
        export = f"../{name.lower()}.jsonl"
        for words in ([export], [ids[name], "--against", export]):
            said = succeed(stage, "audit", "verify", *words)
            assert all(f" {ids[title]}: " in said for title in linked)


def test_a_sub_agents_undone_merge_is_still_offered_once_its_parent_is_deleted(merges):
    stage, server, ids = merges
    server.request("session/delete", {"sessionId": ids["Parent"]})
    left = [one["title"] for one in server.request("session/list")["sessions"]]
    assert "Change" in left and "Look" not in left
    server.attach(ids["Change"])
    assert server.ask("draft/merge")["files"] == ["delegated"]
    assert project_files(stage)["delegated"] == "one\nchild\n"
