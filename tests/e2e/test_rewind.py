"""Going back to an earlier prompt, files and conversation together."""

import json
import random
from pathlib import Path

import jsonschema
import pytest
from harness.provider import Call
from harness.provider_script import STALL
from harness.rpc import RpcError
from review_support import LONG, redo, snapshot, undo, write

SCHEMA = jsonschema.Draft7Validator(json.loads(
    (Path(__file__).parents[2] / "docs/protocol.schema.json").read_text()))


def turn(server, provider, text, command=None, **params):
    provider.add(*([Call("run_command", {"command": command})] if command else []), f"Did {text}.")
    started = server.start_turn(text, **params)
    assert server.finish(started)["reason"] == "completed"
    return started


def test_a_rewind_is_previewed_done_and_taken_back_by_one_redo(serve, provider, workspace):
    write(workspace, {"a": LONG, "old/b": "b\n"})
    server = serve(provider.settings())
    turn(server, provider, "first", "sed -i 's/^line 1$/one/' a")
    wanted = snapshot(workspace)
    context = [{"uri": (workspace / "a").as_uri(), "range": {
        "start": {"line": 0, "character": 0}, "end": {"line": 1, "character": 0}}},
        {"name": "log", "text": "it broke"}]
    second = turn(server, provider, "second", "sed -i 's/^line 2$/two/' a; mkdir new; mv old/b new",
                  context=context)
    turn(server, provider, "third", "sed -i 's/^two$/TWO/' a; echo c > new/c; rmdir old")
    server.ask("session/configure", mode="ask")
    latest = snapshot(workspace)
    prompts = server.ask("session/prompts")
    SCHEMA.validate({"session/prompts": {"result": prompts}})
    assert [(one["text"], one["files"]) for one in prompts["prompts"]] == [
        ("first", 1), ("second", 2), ("third", 2)]

    preview = server.ask("session/rewind", turnId=second, dryRun=True)
    assert "sessionId" not in preview and "-TWO\n+line 2\n" in preview["diff"]
    assert snapshot(workspace) == latest and len(server.request("session/list")["sessions"]) == 1
    result = server.ask("session/rewind", turnId=second)
    SCHEMA.validate({"session/rewind": {"result": result}})
    assert result["prompt"] == {"text": "second", "context": context}
    assert (result["files"], result["conflicts"]) == (preview["files"], [])
    assert snapshot(workspace) == wanted
    assert server.data("session.rewound") == [{"turnId": second, "forkId": result["sessionId"]}]

    original = server.session
    events = server.load(result["sessionId"])
    assert [one["data"]["mode"] for one in events
            if one["type"] == "session.configured"][-1] == "ask"
    assert any("a copy of the conversation without its last 2 prompts" in one["data"]["message"]
               for one in events if one["type"] == "notice")
    turn(server, provider, "again")
    assert [one.text for one in provider.requests[-1].messages if one.text.startswith("Did")] == [
        "Did first."]
    server.load(original)
    assert redo(server)[1] == []
    assert snapshot(workspace) == latest


def test_redo_after_a_rewind_of_no_files_does_not_redo_an_earlier_undo(serve, provider, workspace):
    server = serve(provider.settings())
    turn(server, provider, "make", "echo a > a")
    undo(server)
    assert server.ask("session/rewind", turnId=turn(server, provider, "talk"))["files"] == []
    assert redo(server) == ([], []) and not (workspace / "a").exists()
    assert redo(server) == (["a"], [])


def test_a_refused_rewind_leaves_no_fork_and_a_conflict_is_named(serve, provider, workspace):
    write(workspace, {"a": "old\n", "b": "old\n"})
    server = serve(provider.settings())
    first = turn(server, provider, "first", "echo new | tee a b")
    with pytest.raises(RpcError, match="session/prompts lists"):
        server.ask("session/rewind", turnId="turn-none")
    provider.add(STALL)
    server.start_turn("second")
    with pytest.raises(RpcError, match="still working"):
        server.ask("session/rewind", turnId=first)
    assert len(server.request("session/list")["sessions"]) == 1
    provider.wait_for_requests(3)
    server.ask("session/cancel")
    write(workspace, {"b": "mine\n"})
    result = server.ask("session/rewind", turnId=first)
    assert result["files"] == ["a"]
    assert result["reasons"] == {"b": "a later edit overlaps the change"}
    assert (workspace / "b").read_text() == "mine\n"


@pytest.mark.parametrize("seed", range(4))
def test_a_rewind_keeps_every_edit_of_the_user(serve, provider, workspace, seed):
    """The agent rewrites lines that start with `a`, again and again, and the user those with `u`.
    One file is open with unsaved typing, and the other is only on disk."""
    dice = random.Random(seed)
    slots = {(name, row): f"{'a.u.'[row % 4]} {row} start\n"
             for name in ("open", "closed") for row in range(24)}

    def text(name, of):
        return "".join(line for (file, _), line in of.items() if file == name)

    def check(wanted):
        assert buffer.text == text("open", wanted)
        assert (workspace / "closed").read_text() == text("closed", wanted)

    def user_edits(mark):
        for name, row in dice.sample([key for key in slots if key[1] % 4 == 2], 3):
            old = slots[name, row]
            new = f"u {row} é{mark}\n" + f"u {row}+{mark}\n" * dice.randrange(2)
            slots[name, row] = new
            if name == "open":
                server.editor.type(buffer, new, at=buffer.text.index(old), replacing=len(old))
            else:
                write(workspace, {name: text(name, slots)})

    write(workspace, {name: text(name, slots) for name in ("open", "closed")})
    server = serve(provider.settings())
    buffer = server.editor.open("open")
    turns = []
    for step in range(5):
        before, files = dict(slots), []
        for name in ("open", "closed"):
            edits = []
            for row in dice.sample(range(0, 24, 4), dice.randint(1, 3)):
                new = f"a {row} turn {step}\n" + f"a {row}+{step}\n" * dice.randrange(2)
                edits.append({"old": slots[name, row], "new": new})
                slots[name, row] = new
            files.append({"path": name, "edits": edits})
        provider.add([Call("read_file", {"path": file["path"]}) for file in files],
                     Call("apply_patch", {"files": files}))
        turns.append((turn(server, provider, f"step {step}"), before))
        user_edits(step)
        check(slots)

    target, then = dice.choice(turns[:4])
    assert server.ask("session/rewind", turnId=target)["conflicts"] == []
    check({key: (then if key[1] % 4 == 0 else slots)[key] for key in slots})
    assert redo(server) == (["closed", "open"], [])
    check(slots)


def test_a_line_appended_where_the_last_one_was_deleted_is_no_obstacle(serve, provider, workspace):
    write(workspace, {"a": LONG})
    server = serve(provider.settings())
    first = turn(server, provider, "first", "sed -i '1d; $d; s/line 10/TEN/' a")
    turn(server, provider, "second", "sed -i 's/line 20/TWENTY/' a")
    latest = (workspace / "a").read_text() + "tail\n"
    write(workspace, {"a": latest})
    result = server.ask("session/rewind", turnId=first)
    assert (result["files"], result["conflicts"]) == (["a"], [])
    assert (workspace / "a").read_text() == LONG + "tail\n"
    assert redo(server) == (["a"], []) and (workspace / "a").read_text() == latest
