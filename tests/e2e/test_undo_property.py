"""Random work by two sessions, another server, the user and git, with crashes, and then undo.

No undo takes away a line that the agent did not write, and every such line stays on disk or within
undo's reach. In an orderly case, undoing every turn, last first, leaves exactly the others' work.
In the rest, turns and files are undone in any order, undos are killed, and the others take names
that the agent has vacated.
"""

import gzip
import io
import os
import random
import re
import tarfile
import time

import pytest
from review_support import (close_gate, commit, gated, git, kill_during, last_turn, redo, undo,
                            until, write)

CASES = int(os.environ.get("LOCKSTEP_TEST_CASES", 4))
SEED = int(os.environ.get("LOCKSTEP_TEST_SEED", 0))


class World:
    """Each file has lines that only the agent rewrites, A0 and A1, and one that only others do."""

    def __init__(self, serve, root, seed):
        self.serve, self.root, self.random, self.count = serve, root, random.Random(seed), 0
        self.expected, self.home_of, self.turns, self.names = {}, {}, [], set()
        # Each file's latest line by the others, by the line that identifies the file.
        self.latest = {}
        self.settings = {"sandbox": {"backend": "landlock"}} if seed % 4 > 1 else None
        write(root, {".gitignore": "*.db\n"})
        for name in ["a.txt", "d/b.txt", "d/e/c.txt", "d/dev.db", "g/d.txt", "theirs/t.txt"]:
            self.create(name)
        commit(root)
        close_gate(root)
        self.server, self.neighbour = self.start(), None
        self.sessions = [self.server.new_session(), self.server.new_session()]

    def start(self):
        server = self.serve(self.settings)
        server.approve = "allow"
        return server

    def word(self):
        self.count += 1
        return f"v{self.count}"

    def files(self):
        tops = [top for top in self.root.iterdir()
                if top.name not in (".git", ".gitignore", "gate")]
        paths = sorted(path for top in tops for path in (top.rglob("*") if top.is_dir() else [top]))
        return {str(path.relative_to(self.root)): path.read_bytes()
                for path in paths if path.is_file()}

    def others_lines(self, *more):
        """Those that are on disk or in `more`, in archives too."""
        found = set()

        def search(data):
            found.update(re.findall(rb"(?:id|U)=v\d+\n", data))
            if data.startswith(b"\x1f\x8b"):
                search(gzip.decompress(data))
            elif data[257:262] == b"ustar":
                with tarfile.open(fileobj=io.BytesIO(data)) as archive:
                    for member in filter(tarfile.TarInfo.isfile, archive):
                        search(archive.extractfile(member).read())
        for data in [*self.files().values(), *more]:
            search(data)
        return found

    def current_lines(self):
        """A spare archive may still hold a line that the others have since replaced themselves."""
        current = "".join(f"{mark}{line}\n" for mark, line in self.latest.items())
        return self.others_lines() & set(current.encode().splitlines(keepends=True))

    def pick(self, theirs=False):
        """One of the files that the others made, wherever it is now."""
        names = [name for name, data in self.files().items()
                 if data.startswith(b"id=") and name.startswith("theirs/") == theirs]
        return self.random.choice(names) if names else None

    # The others.

    def create(self, name=None):
        name = name or f"{self.random.choice(['', 'd/', 'theirs/'])}{self.word()}.txt"
        mark = f"id={self.word()}\n"
        self.latest[mark] = f"U={self.word()}"
        self.expected[name] = f"{mark}\nA0=start\n\n{self.latest[mark]}\n\nA1=start\n"
        self.home_of[mark] = name
        self.names.add(name)
        write(self.root, {name: self.expected[name]})

    def take_vacated_name(self):
        if free := sorted(name for name in self.names if not (self.root / name).exists()):
            self.create(self.random.choice(free))

    def next_line(self, text):
        """Where the others' line is in the text, and what they make of it."""
        mark, line = text[:text.index("\n") + 1], f"U={self.word()}"
        home = self.home_of[mark]
        self.expected[home] = re.sub("U=.*", line, self.expected[home])
        self.latest[mark] = line
        return re.search("U=.*", text), line

    def rewrite(self):
        if name := self.pick():
            text = (self.root / name).read_text()
            old, line = self.next_line(text)
            write(self.root, {name: text.replace(old[0], line)})

    def type(self, buffer):
        old, line = self.next_line(buffer.text)
        self.server.editor.type(buffer, line, old.start(), len(old[0]))

    def save_and_close(self, buffer):
        self.server.editor.save(buffer)
        self.server.editor.close(buffer)
        self.server.request("sandbox/status")

    def rewrite_in_editor(self):
        if name := self.pick():
            buffer = self.server.editor.open(name)
            self.type(buffer)
            self.save_and_close(buffer)

    def rewrite_in_another_server(self):
        if name := self.pick():
            self.neighbour = self.neighbour or self.start()
            old, line = self.next_line((self.root / name).read_text())
            result = self.neighbour.call("run_command", command=f"sed -i s/{old[0]}/{line}/ {name}")
            assert result["exitCode"] == 0

    def rename(self):
        if (name := self.pick(theirs=True)) in self.expected:
            new = f"theirs/{self.word()}.txt"
            (self.root / name).rename(self.root / new)
            self.expected[new] = self.expected.pop(name)

    def use_git(self):
        if self.random.random() < 0.5:
            git(self.root, "add", "-A")
            git(self.root, "commit", "-q", "--allow-empty", "-m", "Work")
        elif self.random.random() < 0.3:
            git(self.root, "checkout", "-qb", self.word())
            git(self.root, "reset", "-q")
        elif "Saved" in git(self.root, "stash"):
            git(self.root, "stash", "pop")

    def others(self):
        self.random.choice([self.create, self.rewrite, self.rewrite_in_editor, self.rename,
                            self.rewrite_in_another_server, self.use_git])()

    # The agent.

    def script(self):
        name, fresh = self.pick() or "none", self.word()
        folder = name.split("/")[0]
        change = f"s/^A{self.random.randrange(2)}=.*/&{fresh}/"
        # Another session may remove the files first. Undo would then leave a new ignored file, or
        # an archive of nothing.
        guard = f"[ -e {name} ] && " if name.endswith(".db") else ""
        return self.random.choice([
            f"sed -i '{change}' {name}", f"{guard}echo {fresh} >> {name}", f"rm {name}",
            f"find . -name '*.txt' -not -path './theirs/*' -exec sed -i '{change}' {{}} +",
            f"mv {name} {fresh}.txt", f"mv {folder} {fresh}", f"gzip {name}",
            f"mv {name} {fresh}.db && sed -i '{change}' {fresh}.db",
            f"find {folder} -type f | grep -q . && tar czf {fresh}.tgz {folder} && rm -r {folder}",
            "git clean -qfdx -e gate"])

    def enter(self, session=None):
        self.server.load(session or self.random.choice(self.sessions))

    def done(self):
        self.turns.append((self.server.session, last_turn(self.server)))

    def entry(self, name, kind="edit"):
        digest = self.server.call("read_file", path=name)["digest"]
        edits = {"edits": [{"old": "A1=", "new": f"A1={self.word()}"}]}
        move = {"moveTo": f"{self.random.choice(['', 'd/', 'made/'])}{self.word()}.txt"}
        return {"path": name, "digest": digest, **{
            "edit": edits, "move": move, "both": edits | move, "delete": {"delete": True}}[kind]}

    def entries(self):
        names = sorted({self.pick(), self.pick()} - {None})
        kinds = ["edit", "edit", "move", "both", "delete"]
        return [*(self.entry(name, self.random.choice(kinds)) for name in names),
                {"path": f"made/{self.word()}.txt", "digest": None, "content": f"{self.word()}\n"}]

    def patch(self):
        result = self.server.call("apply_patch", files=self.entries())
        assert result["ok"], result
        self.done()

    def patch_while_typing(self):
        """The user types and autosaves the moment that the edit has landed."""
        if not (name := self.pick()):
            return
        editor, handlers = self.server.editor, self.server.handlers
        buffer = editor.open(name)
        if self.random.random() < 0.5:
            self.type(buffer)

        def apply_and_autosave(params):
            reply = editor.apply_edit(params)
            self.type(buffer)
            editor.save(buffer)
            return reply
        handlers["workspace/applyEdit"] = apply_and_autosave
        result = self.server.call("apply_patch", files=[self.entry(name)])
        assert result["ok"], result
        self.done()
        handlers["workspace/applyEdit"] = editor.apply_edit
        self.save_and_close(buffer)

    def command(self):
        assert self.server.call("run_command", command=self.script())["ok"]
        self.done()

    def command_beside(self, meanwhile, background=False):
        close_gate(self.root)
        session = self.server.session
        call = self.server.start_call("run_command", command=gated(":", self.script()),
                                      background=background)
        until((self.root / "gate/up").exists)
        self.server.request("sandbox/status")
        turn = last_turn(self.server)
        if background:
            call.wait()
        meanwhile()
        self.enter(session)
        (self.root / "gate/go").touch()
        result = call.wait()
        if background:
            self.server.wait_for("command.finished",
                                 lambda event: event["data"]["handle"] == result["handle"])
        self.turns.append((session, turn))

    def command_beside_others(self):
        self.command_beside(lambda: (self.others(), self.others()))

    def two_sessions(self):
        other = self.sessions[self.sessions[0] == self.server.session]
        self.command_beside(lambda: (self.enter(other), self.command()), self.random.random() < 0.5)

    def restart(self, session):
        """Returns the session's last turn."""
        self.server = self.start()
        return [event["turnId"] for event in self.server.load(session)
                if event["type"] == "turn.started"][-1]

    def kill_in(self, start):
        """Kills the server at a random moment after the request has begun to touch the disk."""
        def progress():
            return (len(self.server.events("turn.finished")),
                    [names for folder, _, names in os.walk(self.root) if ".git" not in folder])
        before = progress()
        start()
        until(lambda: progress() != before)
        time.sleep(self.random.random() ** 3 * 0.02)
        self.server.kill()
        return self.restart(self.server.session)

    def crash_in_command(self):
        session = kill_during(self.server, self.script())
        self.turns.append((session, self.restart(session)))

    def crash_in_patch(self):
        entries = self.entries()
        turn = self.kill_in(lambda: self.server.start_call("apply_patch", files=entries))
        self.turns.append((self.server.session, turn))

    def crash_in_undo(self):
        if self.turns:
            session, turn = self.turns[-1]
            self.enter(session)
            before = self.current_lines()
            params = {"sessionId": session, "turnId": turn}
            self.kill_in(lambda: self.server.start("session/undo", params))
            assert before <= self.others_lines()

    def lost_lines(self, state):
        """Those of the others that are neither on disk nor in a logged file's checkpoint."""
        blobs = [state / "checkpoints/objects" / digest
                 for session in self.sessions for event in self.server.load(session)
                 if event["type"] == "files.changed"
                 for file in event["data"]["files"] if (digest := file["before"])]
        found = self.others_lines(*(
            blob.read_bytes() if blob.exists() else
            self.server.request("blob/read", {"digest": blob.name})["text"].encode()
            for blob in blobs))
        return [line for mark, latest in self.latest.items() for line in (mark, latest + "\n")
                if line.encode() not in found]

    def undo(self, session, **params):
        self.enter(session)
        before = self.current_lines()
        assert before or not self.others_lines()
        result = undo(self.server, **params)
        assert before <= self.others_lines(), params
        return result

    def undo_turn(self, session, turn):
        self.enter(session)
        # After a crash, a file that was still being written is undone only by its path.
        for file in self.server.ask("session/diff", turnId=turn)["uncertain"]:
            self.undo(session, turnId=turn, path=file["path"])
        return self.undo(session, turnId=turn)[1]

    def undo_and_redo(self):
        if self.turns:
            before = self.files()
            session, turn = self.turns[-1]
            if self.undo(session, turnId=turn)[0]:
                assert redo(self.server)[1] == []
            assert self.files() == before

    def undo_anything(self):
        if self.turns and (names := list(self.files())):
            session, turn = self.random.choice(self.turns)
            self.undo(session, **self.random.choice(
                [{}, {"turnId": turn}, {"path": self.random.choice(names)}]))


@pytest.mark.parametrize("seed", range(SEED, SEED + CASES))
def test_undo_takes_back_exactly_the_agents_work(serve, workspace, state, seed):
    world = World(serve, workspace, seed)
    if not world.server.request("sandbox/status")["fileNotices"]:
        pytest.skip("this system gives no file notices")
    orderly = seed % 2 == 0
    steps = [world.patch, world.patch_while_typing, world.command, world.command, world.others,
             world.others, world.command_beside_others, world.two_sessions, world.crash_in_command,
             world.crash_in_patch]
    disorder = [world.undo_anything, world.take_vacated_name] * 2 + [world.crash_in_undo]
    steps += [world.undo_and_redo] if orderly else disorder
    for _ in range(12):
        world.enter()
        world.random.choice(steps)()

    for session, turn in reversed(world.turns):
        conflicts = world.undo_turn(session, turn)
        assert not (orderly and conflicts)
    assert world.lost_lines(state) == []
    if orderly:
        assert {name: data.decode() for name, data in world.files().items()} == world.expected
