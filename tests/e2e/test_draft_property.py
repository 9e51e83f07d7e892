"""Random work by two drafts, the user and git, with merges, undo, catching up and kills.

A model of each side says exactly what every file must hold, so a line that is lost or that leaks
across fails the case. A file is a few slots with fixed lines between them, and every value that is
written is a new one. In the end each draft catches up and is merged without a conflict.
"""

import os
import random
import sys
import time
from dataclasses import dataclass

import pytest
from draft_support import kill_holder
from harness.rpc import RpcError
from review_support import commit, git, write

CASES = int(os.environ.get("LOCKSTEP_TEST_CASES", 2))
SEED = int(os.environ.get("LOCKSTEP_TEST_SEED", 0))
NAMES = ["a.txt", "b.txt", "d/c.txt", "d/e/f.txt"]
SLOTS = 3
CONFLICT = object()


def text_of(name, slots):
    return "".join(f"{value}\n" + "".join(f"{name} {slot}.{line}\n" for line in range(7))
                   for slot, value in enumerate(slots))


def texts_of(files):
    return {name: text_of(name, slots) for name, slots in files.items()}


def carry(before, after, onto):
    """A three-way merge of two files' slots, where None is no file."""
    if onto in (before, after) or before == after:
        return onto if before == after else after
    if None in (before, after, onto):
        return CONFLICT
    slots = [new if now == old else now if new in (old, now) else CONFLICT
             for old, new, now in zip(before, after, onto)]
    return CONFLICT if CONFLICT in slots else tuple(slots)


def store(files, name, slots):
    if slots is None:
        files.pop(name, None)
    else:
        files[name] = slots


@dataclass
class Draft:
    session: str
    base: dict
    files: dict

    def unmerged(self):
        return sorted(name for name in {*self.base, *self.files}
                      if self.base.get(name) != self.files.get(name))


class World:
    def __init__(self, serve, root, seed):
        self.serve, self.root, self.random, self.count = serve, root, random.Random(seed), 0
        #: What the user sees, and what the disk holds instead for each unsaved buffer.
        self.screen = {name: self.new_slots() for name in NAMES}
        self.behind = {}
        write(root, {".gitignore": "build/\n", **texts_of(self.screen)})
        commit(root)
        git(root, "branch", "-M", "one")
        git(root, "branch", "two")
        self.branch, self.other_branch = "one", ("two", dict(self.screen))
        self.refs = git(root, "show-ref", "--head")
        self.drafts, self.merges = [], []
        self.start_window()

    def start_window(self):
        self.window = self.serve()
        self.window.approve = "allow"

    def word(self):
        self.count += 1
        return f"v{self.count}"

    def new_slots(self):
        return tuple(self.word() for _ in range(SLOTS))

    def new_name(self):
        return self.random.choice(["", "d/", "n/"]) + f"{self.word()}.txt"

    def with_a_new_value(self, slots):
        at = self.random.randrange(SLOTS)
        return (*slots[:at], self.word(), *slots[at + 1:])

    def buffer(self, name):
        return self.window.editor.buffers.get((self.root / name).as_uri())

    def ask(self, draft, method, **params):
        print(" ", self.drafts.index(draft) if draft in self.drafts else "discarded", method,
              str(params)[:120])
        return self.window.request(method, {"sessionId": draft.session, **params})

    def run(self, draft, command, **arguments):
        result = self.ask(draft, "tool/call", name="run_command",
                          arguments={"command": command, **arguments})
        assert result["ok"] and result["exitCode"] == 0, result
        return result["output"]

    # The user.

    def type(self):
        name = self.random.choice(sorted(self.screen))
        buffer = self.buffer(name) or self.window.editor.open(name)
        self.behind.setdefault(name, self.screen[name])
        self.screen[name] = self.with_a_new_value(self.screen[name])
        self.window.editor.type(buffer, text_of(name, self.screen[name]), 0, len(buffer.text))

    def save(self):
        for name in self.behind:
            self.window.editor.save(self.buffer(name))
        self.behind.clear()

    def close_all(self):
        self.save()
        for buffer in list(self.window.editor.buffers.values()):
            self.window.editor.close(buffer)

    def change_the_disk(self):
        closed = [name for name in sorted(self.screen) if not self.buffer(name)]
        how = self.random.choice(["in place", "by rename", "delete", "create"])
        if how == "create" or len(closed) < 2:
            name = self.new_name()
            self.screen[name] = self.new_slots()
        elif how == "delete":
            name = self.random.choice(closed)
            del self.screen[name]
            return (self.root / name).unlink()
        else:
            name = self.random.choice(closed)
            self.screen[name] = self.with_a_new_value(self.screen[name])
        written = f"{name}~" if how == "by rename" else name
        write(self.root, {written: text_of(name, self.screen[name])})
        os.replace(self.root / written, self.root / name)

    def commit(self):
        git(self.root, "add", "-A")
        git(self.root, "commit", "--allow-empty", "-qm", self.word())
        self.refs = git(self.root, "show-ref", "--head")

    def switch_branch(self):
        self.close_all()
        self.commit()
        left = (self.branch, self.screen)
        (self.branch, self.screen), self.other_branch = self.other_branch, left
        git(self.root, "checkout", "-q", self.branch)
        self.refs = git(self.root, "show-ref", "--head")

    # The drafts.

    def start_draft(self):
        if len(self.drafts) == 2:
            gone = self.drafts.pop(0)
            self.ask(gone, "draft/discard")
        session = self.window.new_session(draft=True, mode="auto")
        self.drafts.append(Draft(session, dict(self.screen), dict(self.screen)))

    def put(self, draft, name, slots):
        text = text_of(name, slots)
        self.run(draft, f"mkdir -p $(dirname {name}) && printf %s '{text}' >{name}")
        draft.files[name] = slots

    def work(self):
        draft = self.random.choice(self.drafts)
        name = self.random.choice(sorted(draft.files))
        how = self.random.choice(["patch", "command"] * 2 + ["create", "delete", "git"])
        if how == "patch":
            slots = self.with_a_new_value(draft.files[name])
            read = self.ask(draft, "tool/call", name="read_file", arguments={"path": name})
            files = [{"path": name, "digest": read["digest"], "content": text_of(name, slots)}]
            result = self.ask(draft, "tool/call", name="apply_patch", arguments={"files": files})
            assert result["ok"], result
            draft.files[name] = slots
        elif how == "command":
            self.put(draft, name, self.with_a_new_value(draft.files[name]))
        elif how == "git":
            self.run(draft, "mkdir -p build && echo out >build/out && git add -A && git "
                     "-c user.name=D -c user.email=d@example.com commit --allow-empty -qm Draft",
                     permissions={"git": True})
        elif how == "delete" and len(draft.files) > 2:
            self.run(draft, f"rm {name}")
            del draft.files[name]
        else:
            self.put(draft, self.new_name(), self.new_slots())

    def look(self, draft=None):
        draft = draft or self.random.choice(self.drafts)
        found = self.run(draft, "for one in $(find * -name '*.txt' | LC_ALL=C sort); do "
                         "echo $one; cat $one; done")
        assert found == "".join(f"{name}\n{text}"
                                for name, text in sorted(texts_of(draft.files).items()))
        assert self.shown(draft) == draft.unmerged()

    def shown(self, draft):
        return [file["path"] for file in self.ask(draft, "draft/diff")["files"]]

    def onto_screen(self, name, before, after):
        slots = carry(before, after, self.screen.get(name))
        return CONFLICT if slots is None and name in self.behind else slots

    def plan_merge(self, draft):
        """The request, and the version that is to be merged of each file that it covers."""
        wanted = {name: draft.files.get(name) for name in draft.unmerged()}
        how = self.random.choice(["all", "all", "path", "hunk"])
        if how == "all" or not wanted:
            return {}, wanted
        name = self.random.choice(sorted(wanted))
        base, own = draft.base.get(name), wanted[name]
        if how == "path" or not (base and own):
            return {"path": name}, {name: own}
        [file] = self.ask(draft, "draft/diff", path=name)["files"]
        hunk = self.random.choice(file["hunks"])
        at = hunk["range"]["start"]["line"] // 8
        return {"hunks": [hunk["id"]]}, {name: (*base[:at], own[at], *base[at + 1:])}

    def take_merge(self, draft, wanted):
        """Returns each written file's versions on both sides, and the conflicts."""
        written, conflicts = {}, []
        for name, own in wanted.items():
            before, slots = self.screen.get(name), self.onto_screen(name, draft.base.get(name), own)
            if slots is CONFLICT:
                conflicts.append(name)
                continue
            if slots != before:
                written[name] = (before, slots, draft.base.get(name), own)
            store(self.screen, name, slots)
            store(draft.base, name, own)
        return written, conflicts

    def merge(self, draft=None):
        params, wanted = self.plan_merge(draft := draft or self.random.choice(self.drafts))
        result = self.ask(draft, "draft/merge", **params)
        written, conflicts = self.take_merge(draft, wanted)
        assert (result["files"], result["conflicts"]) == (sorted(written), conflicts)
        assert result["remaining"] == len(draft.unmerged())
        if written:
            self.merges.append((draft, result["turnId"], written))
        return conflicts

    def undo(self):
        if not self.merges:
            return
        draft, turn, written = self.merges.pop(self.random.randrange(len(self.merges)))
        before = (dict(self.screen), dict(draft.base))
        result = self.ask(draft, "session/undo", turnId=turn)
        wanted = {name: self.onto_screen(name, new, old)
                  for name, (old, new, *_) in written.items()}
        # Undo also holds back what git may have put aside, and what may be a last copy.
        plain = all(slots not in (CONFLICT, self.screen.get(name))
                    for name, slots in wanted.items())
        assert not (plain and result["conflicts"]), result
        for name, (_, _, base, own) in written.items():
            if name not in result["conflicts"]:
                assert wanted[name] is not CONFLICT
                store(self.screen, name, wanted[name])
                back = carry(own, base, draft.base.get(name))
                store(draft.base, name, base if back is CONFLICT else back)
        exact = all(before[0].get(name) == new and before[1].get(name) == own
                    for name, (_, new, _, own) in written.items())
        self.check()
        if exact and self.random.random() < 0.4:
            assert self.ask(draft, "session/redo", turnId=turn)["conflicts"] == []
            self.screen, draft.base = before

    def catch_up(self, draft=None):
        draft = draft or self.random.choice(self.drafts)
        result = self.ask(draft, "draft/catchUp")
        conflicts = []
        for name in sorted({*draft.base, *self.screen}):
            base, own, theirs = (side.get(name) for side in (draft.base, draft.files, self.screen))
            slots = carry(base, theirs, own)
            if slots is CONFLICT:
                conflicts.append(name)
                kept = self.run(draft, f"cat {name}").split()
                for side in filter(None, (own, theirs)):
                    assert set(side) - set(base or ()) <= set(kept)
                self.put(draft, name, self.new_slots())
            else:
                store(draft.files, name, slots)
        draft.base = dict(self.screen)
        assert result["conflicts"] == conflicts

    # Kills.

    def kill_window(self):
        """The editor lives on, with its buffers."""
        old = self.window
        old.kill()
        with old.editor.lock:
            old.handlers["workspace/applyEdit"] = old.handlers["document/save"] = lambda _: {}
            texts = {buffer.path: buffer.text for buffer in old.editor.buffers.values()}
        self.start_window()
        for path, text in texts.items():
            self.window.editor.open(path, text)
        for draft in self.drafts:
            self.window.attach(draft.session)

    def kill_draft(self, draft=None):
        draft = draft or self.random.choice(self.drafts)
        kill_holder(draft.session)
        try:
            self.shown(draft)
        except RpcError as error:
            assert "stopped before it answered" in str(error)
            self.shown(draft)

    def kill_in_merge(self):
        draft = self.random.choice(self.drafts)
        wanted = {name: draft.files.get(name) for name in draft.unmerged()}
        began = time.monotonic()
        self.ask(draft, "draft/merge", dryRun=True)
        pending = self.window.start("draft/merge", {"sessionId": draft.session})
        time.sleep((time.monotonic() - began) * self.random.uniform(0, 4))
        if self.random.random() < 0.5:
            self.kill_window()
        else:
            self.kill_draft(draft)
            try:
                pending.wait()
            except RpcError as error:
                assert "stopped" in str(error)
        left = self.shown(draft)
        # What needed no write may have been settled or not, apart from the rest.
        written = [name for name, own in wanted.items() if self.onto_screen(
            name, draft.base.get(name), own) not in (CONFLICT, self.screen.get(name))]
        assert len({name in left for name in written}) <= 1, "only a part was merged"
        self.take_merge(draft, {name: own for name, own in wanted.items() if name not in left})
        # A clean buffer may have been edited, and not saved yet.
        for name in written:
            if name in self.screen and name not in self.behind and self.buffer(name):
                self.window.editor.save(self.buffer(name))

    def check(self):
        editor = self.window.editor
        for buffer in list(editor.buffers.values()):
            name = str(buffer.path.relative_to(self.root))
            if name in self.screen:
                assert buffer.text == text_of(name, self.screen[name])
            else:
                editor.close(buffer)
        for name, slots in list(self.behind.items()):
            if self.screen[name] == slots:
                editor.save(self.buffer(name))
                del self.behind[name]
        on_disk = {str(path.relative_to(self.root)): path.read_text()
                   for path in self.root.rglob("*")
                   if path.is_file() and not str(path.relative_to(self.root)).startswith(".git")}
        assert on_disk == texts_of({**self.screen, **self.behind})
        assert git(self.root, "show-ref", "--head") == self.refs


@pytest.mark.skipif(sys.platform != "linux", reason="drafts need overlayfs")
@pytest.mark.parametrize("seed", range(SEED, SEED + CASES))
def test_nothing_is_lost_and_nothing_leaks_across(serve, workspace, seed):
    world = World(serve, workspace, seed)
    world.type()
    world.start_draft()
    steps = [*[world.work] * 8, *[world.merge] * 3, *[world.type, world.change_the_disk] * 2,
             *[world.undo, world.kill_in_merge] * 2, world.save, world.commit, world.switch_branch,
             world.start_draft, world.look, world.catch_up, world.kill_window, world.kill_draft]
    for _ in range(25):
        step = world.random.choice(steps)
        print(step.__name__)
        if not world.screen:
            world.change_the_disk()
        for draft in world.drafts:
            if not draft.files:
                world.put(draft, world.new_name(), world.new_slots())
        step()
        world.check()
    for draft in world.drafts:
        world.look(draft)
        world.save()
        world.catch_up(draft)
        while draft.unmerged():
            assert world.merge(draft) == []
            world.check()
        assert world.screen == draft.files
