"""Undo and redo take back the agent's changes, and nothing else."""

import contextlib
import os
import random
import re
from pathlib import Path

import pytest
from harness.provider import Call
from harness.rpc import NO_ANSWER, RpcError
from review_support import (LONG, TEN, changed_lines, commit, diffs, during, edit, git, redo, run,
                            snapshot, undo, without_notices, write)

FORMATTER = """import pathlib
for path in pathlib.Path("src").rglob("*.c"):
    text = "".join(line.rstrip().replace("\\t", "    ") + "\\n" for line in path.open())
    path.with_suffix(".tmp").write_text(text)
    path.with_suffix(".tmp").replace(path)
"""


@pytest.mark.parametrize("with_git", [False, True])
@pytest.mark.parametrize("command", [
    "rm -r src",
    "sed -i 's/int/long/' src/*.c src/deep/*.c",
    "mv src lib && mv README.md lib/deep/",
    "python3 format.py",
    "rm -r src && echo now a file > src",
    "rm README.md && mkdir -p README.md/sub && echo x > README.md/sub/x",
    "rm -r src/deep && ln -s .. src/deep && ln -sfn deep src/link",
    "rm src/link && echo text > src/link && chmod 600 src/a.c",
    "rm .gitignore",
])
def test_a_command_is_undone_and_redone_exactly(serve, workspace, command, with_git):
    write(workspace, {"README.md": "# Title\r\n", "format.py": FORMATTER, ".gitignore": "out/\n",
                      "src/a.c": "int a;  \n\tint b;", "src/deep/b.c": "\tint c;\n",
                      "src/image.png": b"\x89\x00\xff", "src/empty": "", "src/run.sh": "true\n",
                      "out/built": "precious\n"})
    (workspace / "src/run.sh").chmod(0o750)
    (workspace / "src/link").symlink_to("a.c")
    if with_git:
        commit(workspace)
    before = snapshot(workspace)
    server = serve()
    run(server, command)
    after = snapshot(workspace)
    assert after != before

    preview = undo(server, dryRun=True)
    assert snapshot(workspace) == after
    assert undo(server) == preview
    assert snapshot(workspace) == before
    assert redo(server)[1] == []
    assert {name: what for name, what in snapshot(workspace).items() if what != "folder"} == {
        name: what for name, what in after.items() if what != "folder"}


def test_clang_format_is_undone_around_the_users_later_edit(serve, workspace, require_program):
    versions = sorted(Path("/usr/bin").glob("clang-format-[0-9]*"))
    formatter = versions[-1] if versions else require_program("clang-format")
    source = "int   main( ){return 0;}\n\n// Notes\n"
    write(workspace, {"main.c": source})
    server = serve()
    run(server, f"{formatter} -i main.c")
    assert (workspace / "main.c").read_text().startswith("int main() {")
    with (workspace / "main.c").open("a") as file:
        file.write("// Mine\n")
    assert undo(server) == (["main.c"], [])
    assert (workspace / "main.c").read_text() == source + "// Mine\n"


def test_undo_walks_back_through_turns_and_redo_forward(serve, workspace):
    write(workspace, {"a.txt": "0\n"})
    server = serve()
    edit(server, "a.txt", ("0", "1"))
    run(server, "echo 2 > a.txt")
    run(server, "true")
    seen = []
    for step in (undo, undo, undo, redo, redo, redo):
        seen.append((step(server)[0], (workspace / "a.txt").read_text()))
    assert seen == [(["a.txt"], "1\n"), (["a.txt"], "0\n"), ([], "0\n"),
                    (["a.txt"], "1\n"), (["a.txt"], "2\n"), ([], "2\n")]


def test_undo_by_turn_file_and_folder(serve, workspace):
    write(workspace, {"a.txt": LONG, "d/b.txt": "b\n", "c.txt": "c\n"})
    server = serve()
    first = edit(server, "a.txt", ("line 2\n", "two\n"))
    run(server, "sed -i 's/line 30/thirty/' a.txt; echo B > d/b.txt; echo C > c.txt")
    assert undo(server, turnId=first) == (["a.txt"], [])
    assert (workspace / "a.txt").read_text() == LONG.replace("line 30", "thirty")
    assert undo(server, path=str(workspace / "c.txt")) == (["c.txt"], [])
    assert undo(server, path="d") == (["d/b.txt"], [])
    assert diffs(server, turnId=first) == {}
    assert list(diffs(server)) == ["a.txt"]


def test_redo_by_path_finds_its_undo_and_leaves_the_rest(serve, workspace):
    write(workspace, {"a": "a\n", "d/b": "b\n", "old": "moved\n"})
    server = serve()
    run(server, "echo A > a")
    run(server, "echo B > d/b; mv old new; touch made")
    after = snapshot(workspace)
    undo(server)
    undo(server)
    assert [server.ask("session/redo", path=path)["files"] for path in ("old", "d", "d", "x")] == [
        ["new", "old"], ["d/b"], [], []]
    assert [redo(server)[0] for _ in range(3)] == [["a"], ["made"], []]
    assert snapshot(workspace) == after


@pytest.mark.parametrize("obstacle", ["file", "read-only folder", "writer", "editor"])
def test_one_stuck_file_does_not_stop_the_rest(serve, workspace, obstacle):
    if obstacle == "read-only folder" and os.geteuid() == 0:
        pytest.skip("no folder is read-only to root")
    write(workspace, {"free": "old\n", "d/e/stuck": "old\n"})
    server = serve()
    changes = "rm -r d/e" if obstacle in ("file", "read-only folder") else "echo new > d/e/stuck"
    run(server, f"echo new > free; {changes}")
    with contextlib.ExitStack() as stack:
        if obstacle == "file":
            write(workspace, {"d/e": "mine\n"})
        elif obstacle == "read-only folder":
            (workspace / "d").chmod(0o555)
            stack.callback((workspace / "d").chmod, 0o755)
        elif obstacle == "writer":
            stack.enter_context((workspace / "d/e/stuck").open("a"))
        else:
            buffer = server.editor.open("d/e/stuck")
            server.handlers["workspace/applyEdit"] = lambda _: (
                server.editor.type(buffer, "") or {"applied": False, "failureReason": "locked"})
        if obstacle != "editor":
            assert undo(server, dryRun=True) == (["free"], ["d/e/stuck"])
        assert undo(server) == (["free"], ["d/e/stuck"])
    assert (workspace / "free").read_text() == "old\n"


def test_an_undo_that_was_killed_is_finished_by_the_next(serve, workspace):
    write(workspace, {"old": "moved\n", "open": "0\n"})
    before = snapshot(workspace)
    server = serve()
    run(server, "touch earlier")
    run(server, "mv old new; echo 1 > open")
    server.editor.open("open")
    server.handlers["workspace/applyEdit"] = lambda _: NO_ANSWER
    server.start("session/undo", {"sessionId": server.session})
    server.wait_until(lambda: server.received("workspace/applyEdit"))
    server.kill()
    session, server = server.session, serve()
    server.load(session)
    assert undo(server)[1] == []
    assert list(diffs(server)) == ["earlier"]
    assert undo(server) == (["earlier"], [])
    assert snapshot(workspace) == before


def test_undo_by_hunk_keeps_the_other_ids(serve, workspace):
    write(workspace, {"a.txt": LONG})
    server = serve()
    turn = edit(server, "a.txt", ("line 2\n", "two\nmore\n"), ("line 20\n", "twenty\n"),
                ("line 39\n", ""))
    hunks = diffs(server, turnId=turn)["a.txt"]["hunks"]
    assert [(hunk["range"]["start"]["line"], hunk["range"]["end"]["line"]) for hunk in hunks] == [
        (1, 3), (20, 21), (39, 39)]
    ids = [hunk["id"] for hunk in hunks]
    assert undo(server, turnId=turn, hunks=ids[:1]) == (["a.txt"], [])
    assert [hunk["id"] for hunk in diffs(server, turnId=turn)["a.txt"]["hunks"]] == ids[1:]
    assert undo(server, hunks=ids[2:]) == (["a.txt"], [])
    assert (workspace / "a.txt").read_text() == LONG.replace("line 20\n", "twenty\n")
    with pytest.raises(RpcError, match="session/diff"):
        undo(server, hunks=ids)
    redo(server)
    assert [hunk["id"] for hunk in diffs(server, turnId=turn)["a.txt"]["hunks"]] == ids[1:]


def test_undo_of_a_hunk_that_two_turns_made(serve, workspace):
    write(workspace, {"a.txt": LONG})
    server = serve()
    edit(server, "a.txt", ("line 2\n", "draft\n"), ("line 30\n", "thirty\n"))
    edit(server, "a.txt", ("draft\n", "final\n"))
    assert undo(server, hunks=[diffs(server)["a.txt"]["hunks"][0]["id"]]) == (["a.txt"], [])
    assert (workspace / "a.txt").read_text() == LONG.replace("line 30", "thirty")


def test_an_overlap_is_a_conflict_and_is_left_alone(serve, workspace):
    write(workspace, {"a.txt": LONG, "b.txt": "b\n", "gone.txt": "old\n"})
    server = serve()
    turn = run(server, "sed -i 's/line 2$/two/; s/line 30/thirty/' a.txt; echo B > b.txt;"
                       "echo new > new.txt; rm gone.txt")
    mine = {"a.txt": (workspace / "a.txt").read_text().replace("two", "mine"),
            "new.txt": "new\nmine\n", "gone.txt": "mine\n"}
    write(workspace, mine)
    assert undo(server) == (["b.txt"], ["a.txt", "gone.txt", "new.txt"])
    assert {name: (workspace / name).read_text() for name in mine} == mine

    other = diffs(server, turnId=turn)["a.txt"]["hunks"][1]["id"]
    assert undo(server, hunks=[other]) == (["a.txt"], [])
    assert (workspace / "a.txt").read_text() == LONG.replace("line 2\n", "mine\n")
    assert undo(server, path="a.txt") == ([], ["a.txt"])


def test_an_open_buffer_gets_a_versioned_edit_and_keeps_unsaved_typing(serve, workspace):
    write(workspace, {"a.txt": TEN.replace("\n", "\r\n")})
    server = serve()
    buffer = server.editor.open("a.txt")
    edit(server, "a.txt", ("line 2", "two 🙂"))
    on_disk = (workspace / "a.txt").read_bytes()
    server.editor.type(buffer, "mine 🙂")

    def type_once_more(params):
        server.handlers["workspace/applyEdit"] = server.editor.apply_edit
        server.editor.type(buffer, "!")
        return server.editor.apply_edit(params)
    server.handlers["workspace/applyEdit"] = type_once_more
    assert undo(server) == (["a.txt"], [])
    assert buffer.text == TEN.replace("\n", "\r\n") + "mine 🙂!"
    assert (workspace / "a.txt").read_bytes() == on_disk


def test_a_created_file_that_is_being_typed_in_is_not_deleted(serve, workspace):
    server = serve()
    run(server, "echo new > new.txt")
    server.editor.type(server.editor.open("new.txt"), "mine")
    assert undo(server) == ([], ["new.txt"])
    assert (workspace / "new.txt").exists()


def test_a_change_under_two_names_is_undone_once(serve, workspace):
    write(workspace, {"a.txt": "1\n"})
    (workspace / "b.txt").hardlink_to(workspace / "a.txt")
    server = serve()
    run(server, "echo 2 >> a.txt")
    assert list(diffs(server)) == ["a.txt", "b.txt"]
    assert undo(server)[1] == []
    assert (workspace / "b.txt").read_text() == "1\n"
    assert diffs(server) == {}


def test_a_turn_that_the_user_has_reverted_by_hand_is_used_up_by_one_undo(serve, workspace):
    write(workspace, {"a.txt": "0\n", "b.txt": "0\n"})
    server = serve()
    run(server, "echo 1 > a.txt")
    run(server, "echo 1 > b.txt")
    write(workspace, {"b.txt": "0\n"})
    assert undo(server) == ([], [])
    assert list(diffs(server)) == ["a.txt"]
    assert undo(server) == (["a.txt"], [])


@pytest.mark.parametrize("stash", [["stash"], ["stash", "-u"]])
def test_a_stash_never_uses_a_turn_up(serve, workspace, stash):
    write(workspace, {"a.txt": "0\n", "b.txt": "0\n"})
    server = serve()
    run(server, "echo 1 > a.txt")
    commit(workspace)
    run(server, "echo 1 > b.txt" if stash == ["stash"] else "echo 1 > new.txt")
    [name] = diffs(server).keys() - {"a.txt"}
    git(workspace, *stash)
    for _ in range(2):
        result = server.ask("session/undo")
        assert result["files"] == [] and "stash" in result["reasons"][name]
    git(workspace, "stash", "pop")
    assert undo(server) == ([name], [])


@pytest.mark.parametrize("notices", [True, False])
@pytest.mark.parametrize("commands", [["gzip big"], ["gzip -k big", "rm big"]])
def test_the_archive_of_a_file_that_was_not_kept_stays(serve, workspace, commands, notices):
    write(workspace, {"big": bytes(2 << 20)})
    settings = {"checkpoints": {"maxFileMb": 1}}
    server = serve(settings) if notices else without_notices(serve, settings)
    for command in ["touch earlier", *commands]:
        run(server, command)
    assert [name for _ in commands for name in undo(server)[1]] == ["big", "big.gz"]
    assert undo(server, path="big.gz")[0] == []
    assert undo(server) == (["earlier"], [])
    assert list(snapshot(workspace)) == ["big.gz"]


def test_without_notices_a_move_is_known_by_its_content(serve, workspace):
    write(workspace, {"a.py": TEN})
    server = without_notices(serve)
    run(server, "mv a.py b.py")
    write(workspace, {"a.py": "another\n"})
    assert undo(server) == ([], ["a.py", "b.py"])
    (workspace / "a.py").unlink()
    assert undo(server, path="b.py") == (["a.py", "b.py"], [])


def test_many_files_come_back_in_another_server(serve, workspace, state):
    write(workspace, {f"git/{n}": f"committed {n}\n" for n in range(60)})
    commit(workspace)
    write(workspace, {f"all/{n}": f"{n}\n" for n in range(460)} | {"z": LONG})
    before = snapshot(workspace)
    server = serve()
    run(server, "rm -r all git; mv z zz; sed -i s/40/forty/ zz")
    assert list((state / "checkpoints/packs").iterdir())
    server.close()
    session, server = server.session, serve()
    server.load(session)
    result = server.ask("session/undo")
    assert (len(result["files"]), result["conflicts"]) == (522, [])
    assert "+committed 59" in result["diff"]
    assert snapshot(workspace) == before


def test_edits_that_overlap_between_two_changes_are_not_lost(serve, workspace, provider):
    def user_edits_then(old, new, command):
        def step(request):
            write(workspace, {"a.txt": (workspace / "a.txt").read_text().replace(old, new)})
            return Call("run_command", {"command": command})
        return step
    write(workspace, {"a.txt": LONG})
    provider.add(Call("run_command", {"command": "sed -i 's/line 2$/two/; s/line 30/x/' a.txt"}),
                 user_edits_then("two", "mine", "sed -i s/mine/again/ a.txt"), "Done.")
    server = serve(provider.settings())
    assert changed_lines(server.prompt("Edit")["diff"]) == ["-mine", "+again", "-line 30", "+x"]
    assert undo(server) == (["a.txt"], [])
    assert (workspace / "a.txt").read_text() == LONG.replace("line 2\n", "mine\n")


def test_only_folders_that_the_agent_made_are_removed(serve, workspace):
    (workspace / "mine").mkdir()
    server = serve()
    server.call("apply_patch", files=[{"path": "mine/made/a.txt", "digest": None, "content": "a"}])
    undo(server)
    assert snapshot(workspace) == {"mine": "folder"}


def test_undo_and_redo_work_after_a_restart_and_in_a_fork(serve, workspace):
    write(workspace, {"a.txt": TEN, "run.sh": "true\n"})
    (workspace / "run.sh").chmod(0o755)
    before = snapshot(workspace)
    server = serve()
    edit(server, "a.txt", ("line 2\n", "two\n"))
    server.call("apply_patch", files=[{
        "path": "run.sh", "digest": server.call("read_file", path="run.sh")["digest"],
        "delete": True}])
    run(server, "rm a.txt")
    undo(server)
    session = server.session
    server.kill()

    server = serve()
    server.load(session)
    assert redo(server) == (["a.txt"], [])
    server.load(server.ask("session/fork")["sessionId"])
    assert [undo(server)[0] for _ in range(3)] == [["a.txt"], ["run.sh"], ["a.txt"]]
    assert snapshot(workspace) == before


def test_the_model_is_told_what_was_undone(serve, workspace, provider):
    provider.add(Call("run_command", {"command": "echo wrong > made.txt"}), "Done.", "I see.")
    server = serve(provider.settings())
    assert "+wrong" in server.prompt("Make it")["diff"]
    undo(server)
    server.prompt("Go on")
    assert re.search(r"undid.*made\.txt", provider.requests[-1].text)


@pytest.mark.parametrize("params, complaint", [
    ({"turnId": "nope"}, "no turn"), ({"hunks": ["nope"]}, "hunks"), ({"hunks": []}, "is empty"),
    ({"hunks": "one"}, "an array"), ({"path": "../outside"}, "outside"), ({"dryRun": 1}, "dryRun")])
def test_a_bad_undo_is_refused_and_changes_nothing(serve, workspace, params, complaint):
    server = serve()
    run(server, "touch made")
    with pytest.raises(RpcError, match=complaint):
        undo(server, **params)
    assert (workspace / "made").exists()


class World:
    """Each file has lines that only the agent rewrites and lines that only the user does."""

    def __init__(self, server, workspace, seed):
        self.server, self.workspace, self.random = server, workspace, random.Random(seed)
        start = [f"{'AU'[line % 2]}{line}=start\n" for line in range(12)]
        self.expected = {f"{folder}f{n}.txt": list(start)
                         for n, folder in enumerate(["", "", "d/", "d/e/", "g/"])}
        write(workspace, {name: "".join(lines) for name, lines in self.expected.items()})
        self.in_place = set(self.expected)
        self.buffers = {}
        self.count = 0

    def word(self):
        self.count += 1
        return f"v{self.count}"

    def pick(self, closed=False):
        names = sorted(self.in_place - (set(self.buffers) if closed else set()))
        return self.random.choice(names) if names else None

    def agent_line(self):
        return f"A{self.random.randrange(0, 12, 2)}="

    def patch(self):
        if name := self.pick():
            start = self.agent_line()
            content = self.server.call("read_file", path=name)["content"]
            old = re.search(f"^{start}.*\n", content, re.M)[0]
            added = f"added {self.word()}\n" * self.random.randrange(2)
            edit(self.server, name, (old, f"{start}{self.word()}\n{added}"))

    def rewrite(self):
        name, start = self.pick(closed=True), self.agent_line()
        return f"sed -i 's/^{start}.*/{start}{self.word()}/' {name}" if name else ":"

    def command(self):
        name, fresh = self.pick(closed=True), self.word()
        choices = [self.rewrite(), f"mkdir -p new/{fresh} && echo {fresh} > new/{fresh}/x",
                   "rm -rf new", f"chmod 7{self.random.randrange(8)}0 {name or '.'}"]
        if name and self.random.random() < 0.15:
            choices = [f"rm {name}", f"mv {name} {fresh}.moved"]
            self.in_place.remove(name)
        run(self.server, self.random.choice(choices))

    def user_edit(self, name=None):
        if not (name := name or self.pick()):
            return
        line = self.random.randrange(1, 12, 2)
        new = self.expected[name][line] = f"U{line}={self.word()}\n"
        buffer = self.buffers.get(name)
        text = buffer.text if buffer else (self.workspace / name).read_text()
        old = re.search(f"^U{line}=.*\n", text, re.M)
        if buffer:
            self.server.editor.type(buffer, new, old.start(), len(old[0]))
        else:
            write(self.workspace, {name: text[:old.start()] + new + text[old.end():]})

    def open_or_close(self, name=None):
        if (name := name or self.pick()) in self.buffers:
            self.server.editor.save(self.buffers[name])
            self.server.editor.close(self.buffers.pop(name))
        elif name:
            self.buffers[name] = self.server.editor.open(name)

    def save_during_command(self):
        if name := self.pick(closed=True):
            with during(self.server, then=self.rewrite()):
                self.open_or_close(name)
                self.user_edit(name)
                self.open_or_close(name)

    def undo_and_redo(self):
        if undo(self.server)[0]:
            assert redo(self.server)[1] == []


@pytest.mark.parametrize("seed", range(8))
def test_undoing_everything_leaves_only_the_users_edits(serve, workspace, seed):
    server = serve()
    world = World(server, workspace, seed)
    if seed % 2:
        commit(workspace)
    expected = snapshot(workspace)
    steps = [world.patch, world.command, world.user_edit] * 3 + [
        world.open_or_close, world.save_during_command, world.undo_and_redo]
    for _ in range(40):
        world.random.choice(steps)()

    assert not re.search(r"^[+-]U\d+=", "".join(
        file["diff"] for file in diffs(server).values() if file["before"] and file["after"]), re.M)
    assert diffs(server)
    while (result := undo(server)) != ([], []):
        assert result[1] == []
    assert diffs(server) == {}
    for buffer in world.buffers.values():
        server.editor.save(buffer)
    for name, lines in world.expected.items():
        expected[name] = (expected[name][0], "".join(lines).encode())
    assert {name: what for name, what in snapshot(workspace).items()
            if not name.startswith("gate")} == expected
