"""What has been undone can be listed, and redone by turn, file or hunk, in any order."""

import random

import pytest
from harness.rpc import RpcError
from review_support import LONG, changed_lines, edit, redo, run, snapshot, undo, write

NUMBERS = (3, 15, 27, 38)


def text_with(numbers):
    return "".join(f"{'LINE' if n in numbers else 'line'} {n}\n" for n in range(1, 41))


def hunks_by_number(files):
    return {int(changed_lines(hunk["diff"])[0].split()[1]): hunk["id"]
            for file in files for hunk in file["hunks"]}


def test_hunks_are_undone_and_redone_in_any_order(serve, workspace):
    write(workspace, {"a": LONG})
    server = serve()
    turn = edit(server, "a", *[(f"line {n}\n", f"LINE {n}\n") for n in NUMBERS])
    dice, made = random.Random(7), set(NUMBERS)
    for _ in range(25):
        diff = server.ask("session/diff", turnId=turn, undone=True)
        left, undone = hunks_by_number(diff["files"]), hunks_by_number(diff["undone"])
        assert (set(left), set(undone)) == (made, set(NUMBERS) - made)
        number = dice.choice(NUMBERS)
        method, ids = ("session/undo", left) if number in made else ("session/redo", undone)
        assert server.ask(method, hunks=[ids[number]])["files"] == ["a"]
        made ^= {number}
        assert (workspace / "a").read_text() == text_with(made)
        partly = server.data("review.undone")[-1].get("partly", [])
        assert partly == (["a"] if 0 < len(made) < len(NUMBERS) else [])
    while redo(server) != ([], []):
        pass
    assert (workspace / "a").read_text() == text_with(NUMBERS)
    assert server.ask("session/diff", undone=True)["undone"] == []


def test_a_hunk_of_a_whole_undo_is_redone_around_later_edits(serve, workspace):
    write(workspace, {"a": LONG})
    server = serve()
    turn = edit(server, "a", *[(f"line {n}\n", f"LINE {n}\n") for n in NUMBERS])
    undo(server)
    write(workspace, {"a": "mine\n" + LONG})
    [file] = server.ask("session/diff", undone=True)["undone"]
    assert file["turnId"] == turn
    chosen = [hunks_by_number([file])[27]]
    server.ask("session/redo", hunks=chosen)
    assert (workspace / "a").read_text() == "mine\n" + text_with([27])
    with pytest.raises(RpcError, match="Not all of those hunks"):
        server.ask("session/redo", hunks=chosen)
    with pytest.raises(RpcError, match="is empty"):
        server.ask("session/redo", hunks=[])
    assert redo(server) == (["a"], [])
    assert (workspace / "a").read_text() == "mine\n" + text_with(NUMBERS)


def test_a_turn_is_redone_whole_however_it_was_undone(serve, workspace):
    write(workspace, {"a": LONG, "old": LONG.upper(), "gone": "x\n", "other": "y\n"})
    server = serve()
    first = run(server, "sed -i 's/^line [34]$/new/;s/^line 30/new/' a; mv old moved; rm gone; "
                        "echo more >> moved; echo z > made")
    wanted = snapshot(workspace)
    run(server, "echo later >> other")
    undo(server, hunks=[server.ask("session/diff")["files"][0]["hunks"][0]["id"]])
    undo(server, turnId=first)
    undo(server)
    undone = server.ask("session/diff", turnId=first, undone=True)["undone"]
    assert {file["path"]: file.get("from") for file in undone} == {
        "a": None, "gone": None, "made": None, "moved": "old", "old": None}
    assert server.ask("session/redo", turnId=first, path="made")["files"] == ["made"]
    assert server.ask("session/redo", turnId=first)["conflicts"] == []
    assert snapshot(workspace) == wanted
    assert [file["path"] for file in server.ask("session/diff", undone=True)["undone"]] == ["other"]
