"""Merging a draft into the workspace, taking that back, and catching a draft up."""

import os
import sys
import threading

import pytest
from draft_support import from_a_later_release, kill_holder
from harness.provider import STALL, Call, Reply
from harness.rpc import NO_ANSWER, TIMEOUT, RpcError
from review_support import changed_lines, commit, run, snapshot, undo, write

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="drafts need overlayfs")

LINES = "".join(f"line {number}\n" for number in range(1, 31))


@pytest.fixture(autouse=True)
def project(configure, provider, workspace):
    configure(provider.settings())
    write(workspace, {"a.txt": LINES, "b.txt": "b\n", ".gitignore": "build/\n"})


@pytest.fixture
def start(serve, workspace):
    """Commits the workspace with these files too, and starts a draft in a new window."""
    def begin(files=None, settings=None):
        write(workspace, files or {})
        commit(workspace)
        window = serve(settings)
        window.new_session(draft=True, mode="auto")
        return window
    return begin


def edited(text=LINES, **lines):
    """`edited(l3="x")` has "x" as its third line."""
    for key, line in lines.items():
        text = text.replace(f"line {key[1:]}\n", f"{line}\n")
    return text


def set_lines(window, path="a.txt", **lines):
    script = ";".join(f"{key[1:]}s/.*/{line}/" for key, line in lines.items())
    return run(window, f"sed -i '{script}' {path}")


def merge(window, **params):
    return window.ask("draft/merge", **params)


def unmerged(window):
    return {file["path"]: changed_lines(file["diff"]) for file in window.ask("draft/diff")["files"]}


def in_draft(window, path):
    return window.call("run_command", command=f"cat {path}")["output"]


def state_of(window):
    sessions = window.request("session/list")["sessions"]
    return next(one["draft"]["state"] for one in sessions if one["sessionId"] == window.session)


def test_every_kind_of_change_is_merged_and_can_be_undone_and_redone(start, workspace, state, cli):
    os.symlink("a.txt", workspace / "link")
    window = start({"gone/deep/x.txt": "x\n", "old.txt": "moved\n", "run.sh": "true\n",
                    "image.bin": b"\0\1\2", "crlf.txt": b"\xef\xbb\xbfone\r\ntwo\r\n",
                    "latin.txt": b"caf\xe9\n", "file": "file\n", "folder/in.txt": "in\n"})
    before = snapshot(workspace)
    run(window, r"""rm -r gone file folder; mkdir new file build; mv old.txt new/name.txt
        chmod +x run.sh; ln -sfn b.txt link; printf '\0\3' > image.bin; : > empty
        sed -i s/two/2/ crlf.txt; printf '\351t\351\n' >> latin.txt; echo in > file/in2.txt
        echo was a folder > folder; echo out > build/out; echo KEY=hunter2hunter2 > .env""")
    shown = window.ask("draft/diff")
    files = {file["path"]: file for file in shown["files"]}
    assert shown["ignored"] == [".env", "build/"] and files["new/name.txt"]["from"] == "old.txt"
    assert window.request("blob/read", {"digest": files["folder"]["after"]})["text"] == (
        "was a folder\n")
    tried = merge(window, dryRun=True)
    assert snapshot(workspace) == before and "turnId" not in tried
    assert window.request("marks/list")["files"] == []

    merged = merge(window)
    assert merged["files"] == tried["files"] == sorted(files)
    assert (merged["conflicts"], merged["remaining"], tried["remaining"]) == ([], 0, 0)
    assert "old.txt → new/name.txt" in merged["listed"]
    assert "file (deleted), file/in2.txt, folder, " in merged["message"]
    assert "Ignored, so left in the draft: build/. Sensitive, so left in the draft: .env." in (
        merged["message"])
    after = snapshot(workspace)
    assert {name: entry if entry == "folder" else entry[1] for name, entry in after.items()} == {
        ".gitignore": b"build/\n", "a.txt": LINES.encode(), "b.txt": b"b\n", "link": "b.txt",
        "new": "folder", "new/name.txt": b"moved\n", "run.sh": b"true\n", "image.bin": b"\0\3",
        "empty": b"", "crlf.txt": b"\xef\xbb\xbfone\r\n2\r\n", "latin.txt": b"caf\xe9\n\xe9t\xe9\n",
        "file": "folder", "file/in2.txt": b"in\n", "folder": b"was a folder\n"}
    assert after["run.sh"][0] & 0o100 and (unmerged(window), state_of(window)) == ({}, "merged")
    event = window.wait_for("draft.merged")
    assert (event["turnId"], event["data"]["files"]) == (merged["turnId"], merged["files"])
    written = event["data"]["writtenIn"]
    log = state / "sessions" / written["sessionId"] / "events.jsonl"
    assert written["head"] in log.read_text()
    assert cli("audit", "verify", written["sessionId"]).returncode == 0

    assert undo(window) == (merged["files"], [])
    assert (snapshot(workspace), state_of(window)) == (before, "open")
    assert sorted(unmerged(window)) == sorted(files)
    assert window.ask("session/redo")["turnId"] == merged["turnId"]
    assert (snapshot(workspace), unmerged(window), state_of(window)) == (after, {}, "merged")


def test_a_merge_goes_into_unsaved_text_and_a_conflict_leaves_its_file_alone(start, workspace):
    window = start({"c.txt": LINES, "d.txt": "d\n", "moves.txt": LINES})
    set_lines(window, l3="draft")
    set_lines(window, "c.txt", l3="draft", l20="draft")
    run(window, "rm d.txt; mv moves.txt moved.txt; echo draft > new.txt")
    buffer = window.editor.open("a.txt")
    window.editor.type(buffer, "typed\n")
    # Even a change of spacing is the user's.
    theirs = {"c.txt": edited(l3="line  3"), "d.txt": "d\nmore\n", "new.txt": "mine\n"}
    write(workspace, {**theirs, "moves.txt": edited(l9="mine")})

    merged = merge(window)
    assert merged["files"] == ["a.txt", "moved.txt", "moves.txt"]
    assert merged["conflicts"] == sorted(theirs) == sorted(merged["reasons"])
    assert merged["resolvable"] == sorted(theirs) and "can catch up" in merged["message"]
    assert buffer.text == edited(l3="draft") + "typed\n"
    assert (workspace / "a.txt").read_text() == LINES
    assert (workspace / "moved.txt").read_text() == edited(l9="mine")
    assert {name: (workspace / name).read_text() for name in theirs} == theirs
    assert "Not saved yet: a.txt." in merged["message"]
    assert (merged["remaining"], state_of(window)) == (3, "open")

    # Taking a mark back offers its hunk again.
    marked = window.request("marks/list", {"uri": buffer.uri})["files"]
    assert [len(file["runs"]) for file in marked] == [1]
    window.request("marks/undo", {"uri": buffer.uri})
    assert buffer.text == LINES + "typed\n" and unmerged(window)["a.txt"] == ["-line 3", "+draft"]


def test_catching_up_is_not_offered_where_it_cannot_help(start, cli):
    window = start()
    run(window, r"""mv a.txt moved.txt; echo x > "$(printf 'caf\351')"
        echo y > "$(printf 'two\nlines')" """)
    window.editor.type(window.editor.open("a.txt"), "typed\n")
    tried = merge(window, dryRun=True)
    assert (len(tried["conflicts"]), tried["resolvable"], tried["remaining"]) == (3, [], 2)
    for words in ("Save it first", "not UTF-8", r"1 file: two\nlines."):
        assert words in tried["message"]
    assert "catch" not in tried["message"]
    refused = cli("merge", "--dry-run")
    assert refused.returncode == 1 and "catch" not in refused.stderr


def test_an_unsaved_latin_1_buffer_is_merged_in_its_own_encoding(start, workspace):
    window = start({"latin.txt": ("café\n" + LINES).encode("latin-1")})
    run(window, r"sed -i 's/^line 9$/\xe9t\xe9/' latin.txt")
    buffer = window.editor.open("latin.txt", "café\n" + LINES)
    window.editor.type(buffer, "typé\n")
    assert merge(window)["files"] == ["latin.txt"]
    assert buffer.text == "café\n" + edited(l9="été") + "typé\n"


def test_a_new_file_whose_name_suggests_a_secret_stays_on_its_side(start, serve, workspace):
    window = start({"public.pem": "committed\n"})
    run(window, "echo more >> public.pem; echo hunter2hunter2 > new.pem")
    write(workspace, {"mine.pem": "hunter3hunter3\n"})
    # It has not looked at the workspace yet.
    other = serve()
    other.attach(window.session)
    assert other.ask("draft/catchUp")["files"] == []
    assert unmerged(other) == {"public.pem": ["+more"]}
    merged = merge(other)
    assert (merged["files"], merged["remaining"]) == (["public.pem"], 0)
    assert "Sensitive, so left in the draft: new.pem." in merged["message"]


def test_parts_are_merged_again_and_again_on_the_same_lines(start, workspace):
    window = start()
    set_lines(window, l3="first", l20="other")
    run(window, "echo more >> b.txt")
    [file] = window.ask("draft/diff", path="a.txt")["files"]
    first = merge(window, hunks=[file["hunks"][0]["id"]])
    assert ((workspace / "a.txt").read_text(), first["remaining"]) == (edited(l3="first"), 2)
    with pytest.raises(RpcError, match="Ask for draft/diff again"):
        merge(window, hunks=[file["hunks"][0]["id"]])
    assert "nothing to merge at that path" in merge(window, path="nowhere")["message"]

    set_lines(window, l3="second")
    second = merge(window, path="a.txt")
    assert (workspace / "a.txt").read_text() == edited(l3="second", l20="other")
    assert (second["conflicts"], unmerged(window)) == ([], {"b.txt": ["+more"]})
    assert undo(window, turnId=second["turnId"], hunks=[file["hunks"][1]["id"]]) == (["a.txt"], [])
    assert unmerged(window)["a.txt"] == ["-line 20", "+other"]

    # With no turn, merges and the draft's own turns are undone in one order.
    undo(window)
    assert (workspace / "a.txt").read_text() == edited(l3="first")
    undo(window)
    assert in_draft(window, "a.txt") == edited(l3="first", l20="other")
    assert (workspace / "a.txt").read_text() == edited(l3="first")
    assert window.ask("session/undo")["turnId"] == first["turnId"]
    assert (workspace / "a.txt").read_text() == LINES

    write(workspace, {"b.txt": "b\nmore\n"})
    last = merge(window)
    assert (last["files"], last["remaining"], state_of(window)) == (["a.txt"], 0, "merged")
    assert "already has the changes to b.txt" in last["message"]
    run(window, "echo again >> b.txt")
    assert state_of(window) == "open"


def test_a_merge_is_undone_from_another_window_and_after_a_discard(start, serve, workspace):
    window = start()
    set_lines(window, l3="draft")
    turn = merge(window)["turnId"]
    other = serve()
    other.attach(window.session)
    assert undo(other, turnId=turn) == (["a.txt"], [])
    assert window.wait_for("review.undone")["data"]["turnId"] == turn
    window.ask("session/redo")
    window.ask("draft/discard")
    assert (workspace / "a.txt").read_text() == edited(l3="draft")
    assert undo(window) == (["a.txt"], [])
    assert ((workspace / "a.txt").read_text(), state_of(window)) == (LINES, "discarded")
    for method in ("draft/diff", "draft/merge", "draft/catchUp"):
        with pytest.raises(RpcError, match="has been discarded"):
            window.ask(method)
    window.new_session()
    for method in ("draft/diff", "draft/merge", "draft/catchUp"):
        with pytest.raises(RpcError, match="is not a draft"):
            window.ask(method)


def test_a_damaged_record_of_a_merge_does_not_lock_the_drafts_work_in(start, workspace, state):
    window = start()
    set_lines(window, l3="draft")
    merge(window)
    [record] = (state / "sessions" / window.session / "draft/merges").glob("*.json")
    record.write_text("{")
    assert undo(window) == (["a.txt"], [])
    window.wait_for("notice", lambda event: record.name in event["data"]["message"])
    window.ask("session/redo")
    run(window, "echo more >> b.txt")
    assert merge(window)["files"] == ["b.txt"]
    assert (workspace / "a.txt").read_text() == edited(l3="draft")


def test_a_protected_path_asks_and_rules_and_plan_mode_refuse(start, workspace):
    rule = {"tool": "apply_patch", "match": "b.txt", "decision": "deny"}
    window = start(settings={"rules": [rule]})
    window.approve = "allow"
    made = window.call("apply_patch", files=[{"path": ".envrc", "digest": None, "content": ":\n"}])
    assert made["ok"], made
    window.approve = None
    set_lines(window, l3="draft")
    run(window, "echo more >> b.txt")
    before = snapshot(workspace)
    with pytest.raises(RpcError, match="Nothing was merged.*b.txt"):
        merge(window)
    undo(window)
    window.ask("session/configure", mode="plan")
    with pytest.raises(RpcError, match="plan mode"):
        merge(window, path="a.txt")
    window.ask("session/configure", mode="ask")

    pending = window.start("draft/merge", {"sessionId": window.session})
    question = window.open_approval()
    assert ".envrc is protected" in question["reason"] and "+draft" in question["diff"]
    window.respond(question, "deny")
    with pytest.raises(RpcError, match="not approved"):
        pending.wait()
    assert snapshot(workspace) == before and sorted(unmerged(window)) == [".envrc", "a.txt"]

    pending = window.start("draft/merge", {"sessionId": window.session})
    question = window.open_approval()
    write(workspace, {"a.txt": edited(l20="meanwhile")})
    window.respond(question, "allow")
    assert pending.wait()["files"] == [".envrc", "a.txt"]
    assert (workspace / "a.txt").read_text() == edited(l3="draft", l20="meanwhile")


def test_nothing_is_merged_if_the_editor_refuses_or_the_agent_is_at_work(
        start, workspace, provider, cli):
    window = start()
    set_lines(window, l3="draft")
    run(window, "rm b.txt; echo new > new.txt")
    window.editor.open("a.txt")
    before = snapshot(workspace)
    window.handlers["workspace/applyEdit"] = lambda _: {"applied": False}
    with pytest.raises(RpcError, match="Nothing was merged"):
        merge(window)
    assert snapshot(workspace) == before and len(unmerged(window)) == 3

    provider.add(Reply(["So", STALL]))
    window.start_turn("Think")
    window.wait_until(lambda: window.streamed("text") == "So")
    for method in ("draft/merge", "draft/catchUp"):
        with pytest.raises(RpcError, match="still working"):
            window.ask(method)
    refused = cli("merge", "--yes")
    assert (refused.returncode, refused.stdout) == (1, "") and "still working" in refused.stderr
    assert len(unmerged(window)) == 3


@pytest.mark.parametrize("victim", ["window", "draft"])
@pytest.mark.parametrize("applied", [True, False], ids=["after the edit", "before the edit"])
def test_a_kill_in_the_middle_loses_nothing(start, serve, workspace, victim, applied):
    window = start()
    set_lines(window, l3="draft")
    run(window, "echo new > new.txt")
    buffer = window.editor.open("a.txt")
    window.editor.type(buffer, "typed\n")
    killed = threading.Event()

    def kill_at_the_edit(params):
        if victim == "draft" and not killed.is_set():
            kill_holder(window.session)
        answer = window.editor.apply_edit(params) if applied else {"applied": False}
        if victim == "window":
            window.process.kill()
            window.process.wait()
        killed.set()
        return answer

    window.handlers["workspace/applyEdit"] = kill_at_the_edit
    window.start("draft/merge", {"sessionId": window.session})
    assert killed.wait(TIMEOUT)
    if victim == "window":
        session, window = window.session, serve()
        buffer = window.editor.open("a.txt", buffer.text)
        window.attach(session)
    else:
        window.wait_for("turn.finished", lambda event: event["data"]["reason"] == "error")
    assert sorted(unmerged(window)) == ([] if applied else ["a.txt", "new.txt"])
    assert (workspace / "new.txt").exists() == applied
    window.handlers["workspace/applyEdit"] = window.editor.apply_edit
    set_lines(window, l3="again")
    assert merge(window)["conflicts"] == []
    assert (buffer.text, (workspace / "new.txt").read_text()) == (
        edited(l3="again") + "typed\n", "new\n")


@pytest.mark.parametrize("words", [["diff"], ["merge", "--dry-run"], ["exec", "--", "true"], []],
                         ids=lambda words: words[0] if words else "editor")
def test_whoever_takes_back_a_killed_merge_says_so(start, serve, cli, workspace, words):
    window = start()
    run(window, "echo draft | tee -a a.txt >> b.txt")
    window.editor.open("a.txt")
    window.handlers["workspace/applyEdit"] = lambda _: NO_ANSWER
    window.start("draft/merge", {"sessionId": window.session})
    window.wait_until(lambda: window.received("workspace/applyEdit"))
    window.kill()
    write(workspace, {"b.txt": "b\ndraft\nmine\n"})
    if words:
        said = cli(*words).stderr
    else:
        other = serve()
        other.attach(window.session)
        unmerged(other)
        other.wait_until(lambda: ".kept" in str(other.received("window/showMessage")))
        said = str(other.received("window/showMessage"))
    [kept] = workspace.glob("b.txt.*.kept")
    assert said.count("writing b.txt. That write has now been taken back") == 1, said
    assert kept.name in said


def test_catching_up_keeps_both_sides_and_the_agent_resolves(start, workspace, provider):
    window = start({"image.bin": b"\0base", "kept.txt": "k\n", "back.txt": "b\n", "gone.txt": "g\n",
                    "moves.txt": LINES})
    set_lines(window, l3="draft", l12="only draft")
    run(window, r"""printf '\0draft' > image.bin; echo more >> kept.txt
        rm back.txt; mv moves.txt to""")
    buffer = window.editor.open("a.txt")
    window.editor.type(buffer, edited(l3="mine", l20="only mine"), 0, len(LINES))
    write(workspace, {"image.bin": b"\0mine", "back.txt": "b\nmine\n", "new/file.txt": "new\n",
                      "moves.txt": edited(l9="mine")})
    for name in ("kept.txt", "gone.txt"):
        (workspace / name).unlink()
    before = snapshot(workspace)

    caught = window.ask("draft/catchUp")
    assert caught["conflicts"] == ["a.txt", "back.txt", "image.bin", "kept.txt"]
    assert window.wait_for("draft.caughtUp")["data"]["message"] == caught["message"]
    marked = "<<<<<<< draft\ndraft\n=======\nmine\n>>>>>>> workspace"
    assert in_draft(window, "a.txt") == edited(l3=marked, l12="only draft", l20="only mine")
    assert in_draft(window, "kept.txt back.txt new/file.txt to") == (
        "k\nmore\nb\nmine\nnew\n" + edited(l9="mine"))
    run(window, "test ! -e gone.txt && grep -q mine image.bin && grep -q draft image.bin.draft-*")
    assert "conflict markers" in merge(window, path="a.txt")["reasons"]["a.txt"]
    tried = merge(window, dryRun=True)
    [aside] = [path for path in tried["resolvable"] if path.startswith("image.bin.draft-")]
    assert aside not in tried["files"] and "set aside" in tried["reasons"][aside]
    assert snapshot(workspace) == before

    provider.add(Call("run_command", {"command": "sed -i '3,7c both' a.txt; rm *.draft-*"}), "Ok.")
    again = window.ask("draft/catchUp", resolve=True)
    assert (again["files"], again["conflicts"]) == ([], ["a.txt", aside])
    assert window.finish(again["turnId"])["reason"] == "completed"
    assert "- a.txt: " in window.data("user.message")[-1]["text"]
    merged = merge(window)
    assert (merged["files"], merged["remaining"]) == (["a.txt", "kept.txt", "moves.txt", "to"], 0)
    assert buffer.text == edited(l3="both", l12="only draft", l20="only mine")
    assert window.ask("draft/catchUp", resolve=True) == {
        "files": [], "conflicts": [], "reasons": {},
        "message": "The draft is up to date with the workspace."}


def test_evidence_says_whether_the_tests_describe_the_merged_result(start, workspace):
    window = start({"suite": "true\n"}, {"testCommands": ["sh suite"]})

    def tests(**params):
        result = merge(window, **{"dryRun": True, **params})["tests"]
        return result["verdict"], result["current"]

    set_lines(window, l3="draft")
    run(window, "echo more >> b.txt")
    assert tests() == ("none", False)
    assert "no command that is known as a test" in merge(window, dryRun=True)["message"]
    run(window, "sh suite")
    assert (tests(), tests(path="a.txt")) == (("passed", True), ("passed", False))
    buffer = window.editor.open("a.txt")
    window.editor.type(buffer, "typed\n")
    assert "differs from what they saw in a.txt" in merge(window, dryRun=True)["message"]
    window.ask("draft/catchUp")
    assert "the draft has changed since" in merge(window, dryRun=True)["message"]
    run(window, "sh suite")
    write(workspace, {"build/out": "ignored\n", "later.txt": "later\n"})
    assert tests() == ("passed", False)
    (workspace / "later.txt").unlink()
    assert tests(dryRun=False) == ("passed", True)


def test_a_merge_says_that_commits_stay_behind(start, cli):
    window = start()
    window.approve = "allow"
    made = window.call("run_command", permissions={"git": True}, command=(
        "echo more >> b.txt; git -c user.name=A -c user.email=a@b commit -qam Draft"))
    assert made["exitCode"] == 0, made
    for said in (cli("diff").stderr, merge(window)["message"]):
        assert "commits and branches stay in the draft" in said and "Ignored" not in said


@pytest.mark.parametrize("pattern", ["merges/*.json", "draft/merges/settled", "draft/merges/*.json",
                                     "../*/merge-of"])
def test_a_later_releases_record_of_a_merge_is_refused_and_kept(start, workspace, state, pattern):
    window = start()
    set_lines(window, l3="draft")
    merge(window)
    written_in = window.wait_for("draft.merged")["data"]["writtenIn"]["sessionId"]
    # The draft is not told of this undo, and has to read its records to find it.
    window.request("session/undo", {"sessionId": written_in})
    [record] = (state / "sessions" / window.session).glob(pattern)
    with from_a_later_release(record), pytest.raises(RpcError, match=f"{record.name}.*Upgrade"):
        if record.name == "merge-of":
            window.request("session/redo", {"sessionId": written_in})
        else:
            merge(window)
    assert (workspace / "a.txt").read_text() == LINES
    assert merge(window)["files"] == ["a.txt"]


def test_an_audit_of_a_draft_covers_the_log_of_its_merge(start, state, workspace, cli):
    window = start()
    set_lines(window, l3="draft")
    draft, written = window.session, merge(window)["writtenIn"]
    own = written["sessionId"]
    with pytest.raises(RpcError, match=f"a merge of the draft {draft}"):
        window.request("session/delete", {"sessionId": own})
    window.close()
    assert f"\nMerge {own}: " in cli("audit", "verify", draft).stdout
    assert cli("audit", "export", draft, "--output", "all.jsonl").returncode == 0

    log = state / "sessions" / own / "events.jsonl"
    whole = log.read_text()
    cut = "".join(whole.splitlines(True)[:written["length"] - 1])
    for changed, cause in [(whole.replace("a.txt", "b.txt"), "is damaged"), (cut, "was cut")]:
        log.write_text(changed)
        verified = cli("audit", "verify", draft)
        assert verified.returncode == 1 and f"its merge {own} {cause}" in verified.stdout
    assert cli("audit", "verify", "all.jsonl").returncode == 0
    ours, theirs = cli("audit", "show", "all.jsonl").stdout.split(f"\nMerge {own}\n")
    assert f"written in session: {own}" in ours and "a.txt" in theirs
    export = workspace / "all.jsonl"
    export.write_text(export.read_text().split('{"linked"')[0])
    assert f"its merge {own} is missing" in cli("audit", "verify", "all.jsonl").stdout
