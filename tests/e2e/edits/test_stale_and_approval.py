"""What happens when a file moves on between the read, the approval and the write."""

import pytest

from harness.provider import Call, ScriptedProvider
from harness.races import append, race_typist, race_writer, save_by_rename
from harness.waiting import within
from patching import (LINES, code, editing, entry, meanwhile, outcomes, patch, play, put, reading,
                      sha, tree, writing)

MERGE = {"edits": {"onStale": "merge"}}


@pytest.mark.parametrize("where", ["disk", "buffer"])
def test_stale_says_enough_to_retry_without_a_read(server, where):
    path = put(server, "f", "a\nb\n")
    buffer = server.editor.open("f") if where == "buffer" else None
    planned = {"path": "f", "digest": server.call("read_file", path="f")["digest"][:12],
               "content": "A\nb\n"}
    server.editor.type(buffer, "mine\n") if buffer else append(path, "mine\n")
    error = patch(server, planned)["error"]
    assert error["code"] == "stale"
    assert error["files"] == [{"path": "f", "digest": sha("a\nb\nmine\n"),
                               "diff": "--- a/f\n+++ b/f\n@@ -1,2 +1,3 @@\n a\n b\n+mine\n",
                               **({"version": 2} if buffer else {})}]
    assert patch(server, {"path": "f", "digest": error["files"][0]["digest"],
                          "edits": [{"old": "a\n", "new": "A\n"}]})["ok"]


def test_a_file_that_was_deleted_since_it_was_read_is_stale(server):
    path = put(server, "f", "a\n")
    planned = entry(server, "f", "a", "A")
    path.unlink()
    assert patch(server, planned)["error"]["files"][0]["digest"] is None


def test_merge_keeps_changes_elsewhere_and_rejects_an_overlap(serve):
    server = serve(MERGE)
    path = put(server, "f", "a\nb\n")
    apart, overlapping = entry(server, "f", content="A\nb\n"), entry(server, "f", "b", "B")
    deletion = entry(server, "f", delete=True)
    path.write_text("a\nb mine\n")
    assert code(patch(server, overlapping)) == code(patch(server, deletion)) == "stale"
    result = patch(server, apart)
    assert (result["merged"], path.read_text()) == (True, "A\nb mine\n")
    assert "+b mine" in result["files"][0]["mergedWith"]
    assert "+b mine" not in result["diff"]


def test_merge_tries_again_while_the_user_types(serve):
    server = serve(MERGE)
    put(server, "f", "a\n\n")
    buffer = server.editor.open("f")

    def type_first(params):
        if len(server.received("workspace/applyEdit")) <= 5:
            server.editor.type(buffer, "k")
        return server.editor.apply_edit(params)

    server.handlers["workspace/applyEdit"] = type_first
    assert patch(server, entry(server, "f", "a", "A"))["merged"]
    assert buffer.text == "A\n\nkkkkk"


@pytest.mark.parametrize("moment", ["thinking", "in flight"])
def test_with_reject_a_models_third_stale_patch_is_offered_as_a_merge(serve, moment):
    def attempt(request):
        last = request.last_result
        digest = last["digest"] if last["ok"] else last["error"]["files"][0]["digest"]
        if moment == "thinking":
            server.editor.type(buffer, "k")
        return Call("apply_patch", {"files": [
            {"path": "f", "digest": digest, "edits": [{"old": "a", "new": "A"}]}]})

    def type_until_asked(params):
        if not server.data("approval.requested"):
            server.editor.type(buffer, "k")
        return server.editor.apply_edit(params)

    with ScriptedProvider([Call("read_file", {"path": "f"}), *[attempt] * 3, "Done."]) as provider:
        server = serve({**provider.settings(), "edits": {"onStale": "reject"}})
        put(server, "f", "a\n\n")
        buffer = server.editor.open("f")
        if moment == "in flight":
            server.handlers["workspace/applyEdit"] = type_until_asked
        server.approve = lambda _: server.editor.type(buffer, "!") or "allow"
        assert server.prompt("Go")["reason"] == "completed"
        results = provider.requests[-1].results[1:]
    assert [code(result) for result in results] == ["stale", "stale", "ok"]
    assert (results[-1]["merged"], buffer.text) == (True, "A\n\nkkk!")
    # Only timing decides between the two moments, so the question must not differ.
    [asked] = server.data("approval.requested")
    assert asked["title"] == "Edit f" and "can be merged" in asked["reason"]
    assert [choice["label"] for choice in asked["choices"]] == ["Allow once", "Deny"]


@pytest.mark.parametrize("where", ["disk", "buffer"])
def test_the_digest_is_checked_again_after_an_approval(serve, where):
    server = serve({"mode": "ask"})
    path = put(server, "f", "a\n")
    pending = server.start_call("apply_patch", files=[entry(server, "f", content="A\n")])
    approval = server.open_approval()
    if where == "disk":
        append(path, "mine\n")
    else:
        server.editor.type(server.editor.open("f"), "mine\n")
    server.respond(approval, "allow")
    error = pending.wait()["error"]
    assert (error["code"], error["files"][0]["digest"]) == ("stale", sha("a\nmine\n"))
    assert server.call("read_file", path="f")["content"] == "a\nmine\n"


def test_steady_typing_costs_a_model_one_step_and_no_question(agent, provider):
    put(agent, "f", LINES)
    buffer = agent.editor.open("f")
    steps = [meanwhile(agent, lambda: agent.editor.type(buffer, "k"),
                       editing("f", f"line {n}\n", "new\n")) for n in (1, 1, 9)]
    assert outcomes(agent, provider, reading("f"), *steps) == ["ok", "stale", "ok", "ok"]
    assert buffer.text == LINES.replace("line 1\n", "new\n").replace("line 9", "new") + "kkk"
    assert "merged with these changes" in provider.requests[-1].last_text
    assert agent.data("approval.requested") == []
    next_turn = meanwhile(agent, lambda: agent.editor.type(buffer, "k"), editing("f", "line 5", ""))
    assert outcomes(agent, provider, next_turn) == ["stale"]


def test_a_retry_is_not_merged_with_typing_in_its_own_lines(agent, provider):
    put(agent, "f", "a\n")
    buffer = agent.editor.open("f")
    step = meanwhile(agent, lambda: agent.editor.type(buffer, "k", 1), editing("f", "a", "A"))
    assert outcomes(agent, provider, reading("f"), step, step) == ["ok", "stale", "stale"]
    assert buffer.text == "akk\n"
    assert provider.requests[-1].last_text.startswith(
        "Error (stale): Someone else has changed the same lines of f, so nothing was written. The")


def test_a_retry_that_rewrites_the_line_being_typed_asks(agent, provider):
    put(agent, "f", "a\n")
    buffer = agent.editor.open("f")
    agent.approve = "deny"
    step = meanwhile(agent, lambda: agent.editor.type(buffer, "k", 1), editing("f", "a", "A"))
    assert outcomes(agent, provider, reading("f"), step, editing("f", "ak", "Ak")) == [
        "ok", "stale", "denied"]
    assert buffer.text == "ak\n" and len(agent.data("approval.requested")) == 1


@pytest.mark.parametrize("typed_at, outcome", [("line 3\n", "ok"), ("line 2\n", "stale")])
def test_an_answer_outlives_typing_outside_the_accepted_lines(serve, provider, typed_at, outcome):
    server = serve({**provider.settings(), "mode": "ask"})
    put(server, "f", LINES)
    buffer = server.editor.open("f")
    server.approve = lambda asked: server.editor.type(buffer, "k", LINES.index(typed_at)) or {
        "decision": "allowSession", "reason": "Keep twenty", "hunks": [asked["hunks"][0]["id"]]}
    both = LINES.replace("line 2\n", "two\n").replace("line 20\n", "twenty\n")
    _, result = play(server, provider, reading("f"), writing("f", both))
    typed = LINES.replace(typed_at, "k" + typed_at)
    assert (code(result), buffer.text) == (
        outcome, typed.replace("line 2\n", "two\n") if outcome == "ok" else typed)
    [asked] = server.data("approval.requested")
    assert result.get("error", result)["declined"] == asked["hunks"][1:]
    assert "Keep twenty" in provider.requests[-1].messages[-1].text


def test_an_answer_to_a_program_outlives_typing_outside_what_was_shown(serve):
    server = serve({"mode": "ask"})
    put(server, "f", LINES)
    buffer = server.editor.open("f")
    server.approve = lambda _: server.editor.type(buffer, "mine\n", 0) or "allow"
    assert patch(server, entry(server, "f", "line 20", "twenty"))["merged"]
    assert buffer.text == "mine\n" + LINES.replace("line 20", "twenty")


def test_nobody_is_asked_about_a_patch_that_is_bound_to_fail(serve):
    server = serve({"mode": "ask"})
    put(server, "f", "a\n")
    assert code(patch(server, {"path": "f", "digest": "0" * 64, "content": ""})) == "stale"
    assert code(patch(server, entry(server, "f", "z", ""))) == "no_match"
    assert server.data("approval.requested") == []


def test_only_the_accepted_hunks_are_written(serve):
    server = serve({"mode": "ask"})
    put(server, "f", LINES)
    put(server, "from", "m\n")
    server.approve = lambda asked: {"decision": "allow", "reason": "Not those",
                                    "hunks": [asked["hunks"][1]["id"]]}
    changed = LINES.replace("line 2\n", "two\n").replace("line 20\n", "twenty\n")
    result = patch(server, entry(server, "f", content=changed), entry(server, "new", content="n"),
                   entry(server, "from", moveTo="to"))
    hunks = server.data("approval.requested")[0]["hunks"]
    assert [hunk["path"] for hunk in hunks] == ["f", "f", "new", "from"]
    assert hunks[1]["range"] == {"start": {"line": 20, "character": 0},
                                 "end": {"line": 21, "character": 0}}
    assert tree(server.root) == {"f": LINES.replace("line 20\n", "twenty\n").encode(),
                                 "from": b"m\n"}
    assert result["diff"] == "--- a/f\n+++ b/f\n" + hunks[1]["diff"]
    assert (result["declined"], result["reason"]) == ([hunks[0], *hunks[2:]], "Not those")


def test_declining_every_hunk_is_a_denial(serve):
    server = serve({"mode": "ask"})
    server.approve = lambda _: {"decision": "allow", "hunks": []}
    assert code(patch(server, entry(server, "new", content="n"))) == "denied"
    assert tree(server.root) == {}


def test_errors_that_a_patch_brings_go_back_to_the_model(agent, provider):
    def problem(message, severity=1):
        at = {"line": 0, "character": 0}
        return {"uri": buffer.uri, "range": {"start": at, "end": at}, "severity": severity,
                "message": message}

    def attempt():
        agent.new_session()
        agent.editor.type(buffer, "a\n", 0, len(buffer.text))
        change = {"path": "f", "digest": sha("a\n"), "content": "b\n"}
        [result] = play(agent, provider, Call("apply_patch", {"files": [change]}))
        assert provider.requests[-1].last_text.endswith(
            "[The editor reports new errors:]\nf:1:1: error: b is undefined")
        assert [(one["path"], one["line"], one["message"]) for one in result["diagnostics"]] == [
            ("f", 1, "b is undefined")]

    put(agent, "f", "a\n")
    buffer = agent.editor.open("f")
    agent.handlers["editor/diagnostics"] = lambda _: {"diagnostics": [problem("old")] + (
        [problem("b is undefined"), problem("style", 2)] if buffer.text == "b\n" else [])}
    # A patch waits only so long for the editor's answer.
    within(0.5, attempt)


@pytest.mark.parametrize("on_stale, encoding", [("reject", "utf-16"), ("merge", "utf-8")])
def test_no_keystroke_is_lost_in_a_race(serve, on_stale, encoding):
    server = serve({"edits": {"onStale": on_stale}}, encodings=[encoding])
    tally = race_typist(server, patches=120, seed=1)
    assert tally.lost == 0 < min(tally.made, tally.applied, tally.rejected)


@pytest.mark.parametrize("write", [append, save_by_rename])
def test_no_outside_write_is_lost_in_a_race(serve, write):
    server = serve(MERGE)
    tally = race_writer(server, write, writes=150, seed=1)
    assert tally.lost == 0 < tally.applied
    assert list(tree(server.root)) == ["shared.txt"]
