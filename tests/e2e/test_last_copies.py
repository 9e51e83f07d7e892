"""Undo never removes the only copy of something, and names what it has no copy of."""

import contextlib
import gzip
import re
import sqlite3
from pathlib import Path

import pytest
from review_support import (LONG, TEN, changed, changed_lines, commit, diffs, during, redo, run,
                            snapshot, undo, until, write)
from test_authorship import is_kept, noticed  # noqa: F401

IGNORED = {".gitignore": "build/\ntarget/\n*.db*\n"}


@pytest.fixture
def server(noticed):  # noqa: F811
    return noticed(checkpoints={"maxFileMb": 3})


def text(server, name):
    return (server.root / name).read_text()


@pytest.mark.parametrize("commands", [["mv notes.txt build/; echo junk > build/notes.txt"],
                                      ["mv notes.txt build/", "echo junk > build/notes.txt"],
                                      ["mv notes.txt build/", "rm build/notes.txt; mkdir build/x"]])
def test_a_file_that_was_overwritten_in_a_build_folder_comes_back(server, workspace, commands):
    write(workspace, IGNORED | {"notes.txt": "mine\n", "build/a.o": ""})
    turns = [run(server, command) for command in commands]
    undo(server, turnId=turns[0])
    assert text(server, "notes.txt") == "mine\n"


@pytest.mark.parametrize("name", ["src/a", "src/a.db"])
@pytest.mark.parametrize("commands", [
    ["ln {0} h; echo x >> h; rm h"], ["ln {0} h", "echo x >> h; rm h"],
    ["cp -al src copy; echo x >> copy/{1}"], ["cp -al src build", "echo x >> build/{1}"],
    ["cp -al src copy", "echo x >> copy/{1}; rm -r copy"]])
def test_a_write_through_any_hard_link_is_undone(server, workspace, name, commands):
    write(workspace, IGNORED | {name: "mine\n"})
    for command in commands:
        run(server, command.format(name, name.removeprefix("src/")))
    assert name in changed(server)
    assert undo(server)[1] == []
    assert text(server, name) == "mine\n"


@contextlib.contextmanager
def well_after(server, first, then=":"):
    """As `during`, but a write within moments of the command's is taken for its own. Files are
    looked at in turn, and again after 200 ms at most, so the marker is the last to be kept."""
    with during(server, f"{first}; sleep 0.25; echo marker > marker", f"rm marker; {then}"):
        until(lambda: is_kept(Path(server.env["LOCKSTEP_HOME"]), "marker\n"))
        yield


@pytest.mark.parametrize("then", [":", "echo last >> f"])
def test_an_append_to_a_file_that_was_rewritten_many_times_stays(server, workspace, then):
    write(workspace, {"f": TEN})
    with well_after(server, "for n in $(seq 12); do echo $n >> f; sleep 0.02; done", then):
        with (workspace / "f").open("a") as file:
            file.write("mine\n")
    undo(server)
    assert "mine\n" in text(server, "f")


@pytest.mark.parametrize("lines, outcome", [(20_000, (["f"], [])), (90_000, ([], ["f"]))])
def test_an_append_to_a_large_file_stays(noticed, workspace, lines, outcome):  # noqa: F811
    server = noticed()
    write(workspace, {"f": "first\n\n" + ("x" * 99 + "\n") * lines})
    with well_after(server, "sed -i 1s/first/agent/ f"):
        with (workspace / "f").open("a") as file:
            file.write("mine\n")
    assert undo(server) == outcome
    assert text(server, "f").endswith("mine\n")


def test_what_the_user_writes_in_a_new_ignored_file_comes_back(server, workspace):
    write(workspace, IGNORED)
    with well_after(server, "echo agent > new.db", "rm new.db"):
        write(workspace, {"new.db": "agent\nmine\n"})
    assert undo(server) == (["new.db"], [])
    assert text(server, "new.db") == "agent\nmine\n"


def test_what_the_user_writes_in_a_new_sensitive_file_comes_back(server, workspace):
    with well_after(server, "echo KEY= > .env", "rm .env"):
        write(workspace, {".env": "KEY=fake-mine\n"})
    assert undo(server) == ([".env"], [])
    assert text(server, ".env") == "KEY=fake-mine\n"


@pytest.mark.parametrize("commands, archive", [
    (["tar cf y.tar build/deep/y && rm build/deep/y"], "y.tar"),
    (["tar cf y.tar build/z gone && rm build/z gone"], "y.tar"),
    (["gzip -c big.db > big.gz; :> big.db"], "big.gz"),
    (["gzip -c big.db > big.gz", ":> big.db"], "big.gz"),
    (["head -c 9 big.db > dump; :> big.db"], "dump"),
    (["tar cf a.tar a; rm gone", "rm a"], "a.tar"), (["cp a b", "rm a"], "b")])
def test_the_only_copy_stays(server, workspace, commands, archive):
    write(workspace, IGNORED | {"build/deep/y": "y\n", "build/z": "z\n", "big.db": bytes(4 << 20),
                                "a": TEN, "gone": "g\n"})
    turns = [run(server, command) for command in commands]
    assert "only copy" in server.ask("session/undo", turnId=turns[0])["reasons"][archive]
    assert (workspace / archive).exists()


def test_a_file_made_just_before_a_command_is_not_taken_for_its_own(server, workspace):
    write(workspace, IGNORED)
    # Most of these are made in the same tick of the file clock as their command starts.
    for number in range(20):
        write(workspace, {f"build/mine{number}": "mine\n"})
        run(server, f"touch build/t; rm build/t build/mine{number}")
        assert f"has lost mine{number})" in server.data("notice")[-1]["message"]


def test_an_archive_of_what_the_user_then_deleted_goes_only_by_its_path(server, workspace):
    write(workspace, {"a": TEN})
    run(server, "gzip -k a")
    (workspace / "a").unlink()
    assert undo(server) == ([], ["a.gz"])
    assert gzip.decompress((workspace / "a.gz").read_bytes()).decode() == TEN
    assert undo(server, path="a.gz") == (["a.gz"], [])


@pytest.mark.parametrize("target_exists", [False, True])
def test_moved_code_stays_while_its_source_is_in_conflict(server, workspace, target_exists):
    code = "def f():\n    return 1\n"
    write(workspace, {"a.py": code + TEN} | ({"b.py": "# b\n"} if target_exists else {}))

    def rewrite(name, content):
        return {"path": name, "content": content,
                "digest": server.call("read_file", path=name).get("digest")}
    assert server.call("apply_patch", files=[
        rewrite("a.py", "from b import f\n" + TEN), rewrite("b.py", "# b\n" + code),
        rewrite("other", "other\n")])["ok"]
    write(workspace, {"a.py": "from b import f as g\n" + TEN})
    assert undo(server) == (["other"], ["a.py", "b.py"])
    assert code in text(server, "b.py")


def test_a_clean_keeps_or_names_what_only_lies_in_a_folder_with_a_builds_name(server, workspace):
    write(workspace, IGNORED | {"crate/Cargo.toml": "", "data/README": ""})
    commit(workspace)
    write(workspace, {"data/target/x/y.bin": "y\n", "build/notes.md": "n\n", "build/plan": "p\n",
                      "build/a.o": "", "crate/target/debug/app": ""})
    run(server, "git clean -qffdx")
    warning = server.data("notice")[-1]["message"]
    assert "lost plan)" in warning and "crate/target/ (" in warning
    assert undo(server) == (["build/notes.md", "data/target/x/y.bin"], ["build/", "crate/target/"])


def test_the_manual_lists_every_name_that_decides_what_is_kept():
    top = Path(__file__).parents[2]
    source = (top / "workspace/paths/generated.cpp").read_text().partition("bool ")[0]
    manual = (top / "docs/review.md").read_text()
    names = re.findall(r'"([^"/]+)"[,}]', source)
    assert len(names) > 70
    assert set(names) <= set(re.findall(r"`\*?(\S+?)`", manual) + re.findall(r"`(\S+?)`", manual))


def test_a_build_that_replaces_its_output_is_no_change(server, workspace):
    write(workspace, IGNORED | {"build/app": "1", "build/deep/old": "1"})
    run(server, "rm build/app build/deep/old; echo 2 > build/app; touch build/t; rm build/t")
    assert (changed(server), server.data("notice")) == ([], [])


class TestWriteAheadLog:
    INSERT = ("python3 -c \"import os, sqlite3; db = sqlite3.connect('dev.db');"
              "db.execute('insert into t values (2)'); db.commit(); os._exit(0)\"")

    def rows(self, workspace, *statements):
        db = sqlite3.connect(workspace / "dev.db", isolation_level=None)
        for statement in statements:
            db.execute(statement)
        found = [row for row, in db.execute("select * from t")]
        db.close()
        return found

    @pytest.fixture(autouse=True)
    def changed_database(self, server, workspace):
        write(workspace, IGNORED)
        self.rows(workspace, "pragma journal_mode=wal", "create table t(n)",
                  "insert into t values (1)")
        run(server, self.INSERT)

    @pytest.mark.parametrize("params", [{}, {"path": "dev.db"}])
    def test_it_is_listed_and_undone(self, server, workspace, params):
        assert changed(server) == ["dev.db-wal"]
        assert undo(server, **params) == (["dev.db-wal"], [])
        assert redo(server) == undo(server) == (["dev.db-wal"], [])
        assert self.rows(workspace) == [1]

    def test_once_it_is_in_the_database_undo_says_so(self, server, workspace):
        assert self.rows(workspace) == [1, 2]
        assert "written since" in server.ask("session/undo")["reasons"]["dev.db-wal"]

    def test_it_is_not_brought_back_to_a_database_that_has_changed(self, server, workspace):
        undo(server)
        server.ask("session/diff")
        self.rows(workspace, "insert into t values (3)")
        assert redo(server) == ([], ["dev.db-wal"])
        assert self.rows(workspace) == [1, 3]

    def test_a_database_is_not_restored_under_a_later_log(self, server, workspace):
        turn = run(server, "python3 -c \"import sqlite3; db = sqlite3.connect('dev.db');"
                           "db.execute('select * from t'); db.close()\"")
        run(server, self.INSERT)
        assert {"dev.db", "dev.db-wal"} <= set(undo(server, turnId=turn)[1])
        assert self.rows(workspace) == [1, 2, 2]


def test_a_file_is_no_database_for_its_name_alone(server, workspace):
    write(workspace, {"work": "old\n", "work-journal": "Monday\n"})
    run(server, "echo new > work")
    assert undo(server) == (["work"], [])


def test_a_moved_and_edited_file_is_undone_by_hunk(server, workspace):
    write(workspace, {"a": LONG})
    run(server, "mv a b; sed -i 's/^line 2$/two/; s/^line 30$/thirty/' b")
    files = diffs(server)
    assert "".join(file["diff"] for file in files.values()) == (
        server.data("turn.finished")[-1]["diff"])
    first, second = files["b"]["hunks"]
    assert changed_lines(first["diff"]) == ["-line 2", "+two"]
    assert undo(server, hunks=[first["id"]]) == (["b"], [])
    assert text(server, "b") == LONG.replace("line 30", "thirty")
    assert [hunk["id"] for hunk in diffs(server)["b"]["hunks"]] == [second["id"]]
    assert undo(server) == (["a", "b"], [])
    assert text(server, "a") == LONG


def test_a_read_only_folder_returns_read_only(server, workspace):
    write(workspace, {"d/f": "f\n"})
    (workspace / "d").chmod(0o555)
    run(server, "chmod -R u+w d; rm -r d")
    assert undo(server) == (["d/f"], [])
    assert (workspace / "d").stat().st_mode & 0o777 == 0o555
    (workspace / "d").chmod(0o755)


def test_a_new_file_is_removed_though_the_command_had_it_ignored(server, workspace):
    write(workspace, IGNORED)
    before = snapshot(workspace)
    run(server, "echo x > new; echo new >> .gitignore")
    assert undo(server) == ([".gitignore", "new"], [])
    assert snapshot(workspace) == before


def test_a_rebuild_does_not_keep_the_turns_new_files(server, workspace):
    write(workspace, {".gitignore": "dist/\n", "package.json": "{}", "dist/main.aaa.js": "1"})
    run(server, "echo new > made.ts; rm -rf dist; mkdir dist; echo 2 > dist/main.bbb.js")
    assert undo(server)[0] == ["made.ts"] and not (workspace / "made.ts").exists()


def test_a_short_line_in_common_is_no_copy(server, workspace):
    write(workspace, {"a.c": "int f() {\n  x();\n  break;\n}\n", "b.c": TEN})
    run(server, "sed -i 's/break;/y();/' a.c; echo 'break;' >> b.c")
    write(workspace, {"a.c": "int f() {\n  x();\n  z();\n}\n"})
    assert undo(server) == (["b.c"], ["a.c"]) and text(server, "b.c") == TEN


def test_a_journal_that_is_no_databases_is_undone_by_itself(server, workspace):
    write(workspace, {"dream": "a\n", "dream-journal": "b\n"})
    run(server, "echo x >> dream; echo y >> dream-journal")
    assert undo(server, path="dream") == (["dream"], [])
