"""The server words calls, results and a turn's changed files, for every front end to show."""

import pytest
from review_support import TEN, git, snapshot, write
from harness.provider import Call, ScriptedProvider


@pytest.fixture(autouse=True)
def sample_files(workspace):
    (workspace / "a.txt").write_text("one\ntwo\n")
    (workspace / "b.txt").write_text("-- b\nkept\n")


def members(data, *names):
    return tuple(data[name] for name in names)


@pytest.mark.parametrize("tool, arguments, call, result", [
    ("read_file", {"path": "a.txt"}, ("read", "Read a.txt", ["a.txt"]), ("2 lines", "ok")),
    ("search", {"pattern": "one"}, ("search", "Search for one", []), ("1 match", "ok")),
    ("list_files", {"glob": "*.txt"}, ("search", "List files *.txt", []), ("2 files", "ok")),
    ("run_command", {"command": "true\nexit 3"}, ("execute", "Run true…", []),
     ("exit 3", "failed")),
])
def test_a_call_and_its_result(serve, tool, arguments, call, result):
    server = serve()
    server.call(tool, **arguments)
    assert members(server.data("tool.requested")[0], "kind", "title", "paths") == call
    assert members(server.data("tool.finished")[0], "summary", "status") == result


def test_calls_that_fail_are_worded_too(serve):
    server = serve()
    server.call("apply_patch", files=[{"path": "a.txt", "digest": "0" * 64, "content": ""}])
    server.call("read_file", path=7)
    server.call("nothing", x=1)
    assert [data["title"] for data in server.data("tool.requested")] == [
        "Edit a.txt", "Read", 'nothing {"x":1}']
    assert [(data["status"], data["summary"].partition(":")[0])
            for data in server.data("tool.finished")] == [
        ("stale", "stale"), ("failed", "invalid_arguments"), ("failed", "unknown_tool")]


def test_a_title_that_is_cut_shows_no_part_of_a_key(serve, env):
    key = env["OPENAI_API_KEY"] = "sk-" + "k" * 60
    server = serve()
    server.call("search", pattern="x" * 120 + key)
    assert server.data("tool.requested")[0]["title"] == "Search for " + "x" * 120 + "[redacted]"


def test_the_terminal_names_the_file_of_an_envelope_that_is_kept_beside_the_log(cli, configure):
    patch = "*** Begin Patch\n*** Add File: big.txt\n" + "+line\n" * 50_000 + "*** End Patch\n"
    with ScriptedProvider([Call("apply_patch", {"patch": patch}), "Done"]) as provider:
        configure(provider.settings(contextWindow=1_000_000))
        assert "● Edit big.txt\n" in cli("run", "Go").stdout


def test_a_turn_lists_its_files_with_moves_and_modes(serve, workspace):
    (workspace / "gone.txt").write_text("gone\n")
    (workspace / "run.sh").write_text("true\n")
    (workspace / "run.sh").chmod(0o644)
    server = serve()
    server.call("run_command", command="mv a.txt moved.txt; sed -i 's/-- b/++ c/' b.txt; "
                                       "rm gone.txt; echo new > new.txt; chmod 755 run.sh")
    turn = server.data("turn.finished")[0]
    lines = turn["diff"].split("\n")
    parts = {file["path"]: lines[slice(*file.pop("diffLines"))]
             for file in turn["files"] if "diffLines" in file}
    assert turn["files"] == [
        {"path": "b.txt", "status": "modified", "added": 1, "removed": 1},
        {"path": "gone.txt", "status": "deleted", "added": 0, "removed": 1},
        {"path": "moved.txt", "status": "moved", "from": "a.txt", "added": 0, "removed": 0},
        {"path": "new.txt", "status": "added", "added": 1, "removed": 0},
        {"path": "run.sh", "status": "modified", "beforeMode": "100644", "afterMode": "100755",
         "added": 0, "removed": 0}]
    assert parts["b.txt"] == [
        "--- a/b.txt", "+++ b/b.txt", "@@ -1,2 +1,2 @@", "--- b", "+++ c", " kept"]


def test_a_file_that_a_patch_moves_and_edits_is_one_move(serve):
    server = serve()
    digest = server.call("read_file", path="a.txt")["digest"]
    server.call("apply_patch", files=[{"path": "a.txt", "digest": digest, "moveTo": "c.txt",
                                       "edits": [{"old": "two", "new": "three"}]}])
    [file] = server.data("turn.finished")[-1]["files"]
    assert members(file, "path", "status", "from", "added", "removed") == (
        "c.txt", "moved", "a.txt", 1, 1)
    diff = server.data("turn.finished")[-1]["diff"].splitlines()
    assert file["diffLines"] == [0, len(diff)]
    assert diff[:5] == ["diff --git a/a.txt b/c.txt", "rename from a.txt", "rename to c.txt",
                        "--- a/a.txt", "+++ b/c.txt"]
    assert [line for line in diff[5:] if line[0] in "+-"] == ["-two", "+three"]
    assert server.data("tool.requested")[-1]["paths"] == ["a.txt", "c.txt"]


def test_an_envelope_is_titled_with_the_paths_before_its_first_mistake(serve):
    server = serve()
    server.call("apply_patch", patch="*** Begin Patch\n*** Update File: a.txt\n*** Move to: c.txt\n"
                                     "@@\n-two\n?\n*** Delete File: b.txt\n*** End Patch\n")
    assert members(server.data("tool.requested")[0], "title", "paths") == (
        "Edit a.txt, c.txt", ["a.txt", "c.txt"])


def test_git_can_apply_a_turns_diff_with_moves(serve, workspace):
    write(workspace, {"edited": TEN, "odd\tname": "odd\n", "script": "true\n"})
    before = snapshot(workspace)
    server = serve()
    server.call("run_command", command="mv edited e2; echo 11 >> e2; mv odd* 'odd\t2'; "
                                       "mv script run; chmod +x run; echo new > p; echo new > z")
    turn, after = server.data("turn.finished")[0], snapshot(workspace)
    assert [file["status"] for file in turn["files"]] == [
        "moved", "moved", "added", "moved", "added"]
    server.ask("session/undo")
    assert snapshot(workspace) == before
    (workspace.parent / "turn.diff").write_text(turn["diff"])
    git(workspace, "apply", "../turn.diff")
    assert snapshot(workspace) == after


def test_the_list_of_files_has_a_limit(serve):
    server = serve()
    server.call("run_command", command="touch $(seq 1005)")
    turn = server.data("turn.finished")[0]
    assert (len(turn["files"]), turn["moreFiles"]) == (1000, 5)


@pytest.mark.parametrize("arguments", [
    {"files": [{"path": "a.txt", "moveTo": "c.txt"}]},
    {"patch": "*** Begin Patch\n*** Update File: a.txt\n*** Move to: c.txt\n*** End Patch\n"}])
def test_a_move_is_one_file_wherever_it_is_shown(serve, provider, cli, arguments):
    provider.add(Call("apply_patch", arguments), "Done.")
    server = serve(provider.settings())
    server.prompt("Go.")
    assert server.data("tool.requested")[0]["title"] == "Move a.txt to c.txt"
    assert server.data("tool.finished")[0]["summary"] == "1 file"
    assert provider.requests[-1].last_text == "c.txt: moved from a.txt"
    assert members(server.ask("session/undo", dryRun=True), "files", "listed", "diff") == (
        ["a.txt", "c.txt"], ["c.txt → a.txt"],
        "diff --git a/c.txt b/a.txt\nrename from c.txt\nrename to a.txt\n")
    shown = cli("audit", "show", server.session).stdout
    for words in (": Move a.txt to c.txt\n", ": 1 file\n", "moved: a.txt → c.txt\n",
                  "moved    a.txt → c.txt\n", "tools: read_file, "):
        assert words in shown
    assert "deleted" not in shown and "inputSchema" not in shown
    assert server.ask("session/undo")["listed"] == ["c.txt → a.txt"]
    assert server.ask("session/redo")["listed"] == ["a.txt → c.txt"]


def test_git_can_apply_the_preview_of_an_undo_with_moves(serve, workspace):
    write(workspace, {"edited": TEN, "script": "true\n"})
    before = snapshot(workspace)
    server = serve()
    server.call("run_command", command="mv edited e2; echo 11 >> e2; mv a.txt c.txt; rm b.txt")
    preview = server.ask("session/undo", dryRun=True)
    assert preview["listed"] == ["c.txt → a.txt", "b.txt", "e2 → edited"]
    (workspace.parent / "undo.diff").write_text(preview["diff"])
    git(workspace, "apply", "../undo.diff")
    assert snapshot(workspace) == before


def test_a_title_says_what_is_done_to_each_file(serve):
    server = serve()
    server.call("apply_patch", files=[{"path": "a", "delete": True}, {"path": "b", "content": ""},
                                      {"path": "c", "content": ""}, {"path": "d", "moveTo": "e"}])
    assert server.data("tool.requested")[0]["title"] == "Delete a, edit b, c, move d to e"


def test_the_terminal_shows_modes_and_binary_files(cli, configure, provider, workspace):
    (workspace / "a.txt").chmod(0o644)
    provider.add(Call("run_command", {"command": r"chmod 755 a.txt; printf '\0' > c; seq 2 > d"}),
                 "Done.")
    configure(provider.settings())
    assert ("  modified a.txt (mode 644 → 755)\n  added    c (binary)\n  added    d +2 -0\n"
            in cli("run", "Go").stderr)


def test_a_failures_summary_leaves_out_the_advice_for_the_model(serve):
    server = serve({"mode": "ask"})
    server.approve = lambda _: {"decision": "deny", "reason": "No. Later"}
    server.call("read_file", path="none")
    server.call("run_command", command="true")
    server.call("apply_patch", files=[{"path": "a.txt", "digest": "0" * 64, "content": ""}])
    assert [data["summary"] for data in server.data("tool.finished")] == [
        "not_found: none does not exist.", 'denied: The user denied this, saying "No. Later".',
        "stale: a.txt changed after you read it, so nothing was written."]


@pytest.mark.parametrize("command, paths", [
    ("rm -r d", ["d/a"]), ("mv d e", ["e/a"]), ("ln -sf other d/.#a", [])])
def test_emacss_lock_is_no_change_even_if_a_command_touches_it(serve, workspace, command, paths):
    write(workspace, {"d/a": TEN})
    (workspace / "d/.#a").symlink_to("user@host.1")
    server = serve()
    server.call("run_command", command=command)
    assert [file["path"] for file in server.data("turn.finished")[0]["files"]] == paths
