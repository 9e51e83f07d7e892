"""Patches to files that are not open."""

import errno
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from patching import code, edit, entry, patch, put, sha, tree

BOM = b"\xef\xbb\xbf"


@pytest.mark.parametrize("before, old, new, after", [
    (b"a\r\nb\r\n", "a\n", "a\nx\n", b"a\r\nx\r\nb\r\n"),
    (b"a\r\nb\nc\r\nd\n", "c", "C", b"a\r\nb\nC\r\nd\n"),
    (BOM + b"k=1\n", "k=1", "k=2", BOM + b"k=2\n"),
    (BOM + b"k=1\n", "k=1", "\ufeffk=2", BOM + b"k=2\n"),
    (b"a\nb", "a", "A", b"A\nb"),
    (b"a\nb\n", "a", "A", b"A\nb\n"),
    (b"a\nb\n\n", "a", "A", b"A\nb\n\n"),
    (b"caf\xe9 a\n\xff", "caf\ufffd a", "caf\ufffd b", b"caf\xe9 b\n\xff"),
])
def test_only_the_edited_bytes_change(server, before, old, new, after):
    put(server, "f", before)
    result = edit(server, "f", old, new)
    assert tree(server.root) == {"f": after}
    assert result["files"] == [{"path": "f", "digest": sha(after)}]
    logged, = server.data("files.changed")[0]["files"]
    assert (logged["before"], logged["after"]) == (sha(before), sha(after))


def test_a_redacted_value_is_not_replaced_by_its_mark(serve, env):
    key = env["OPENAI_API_KEY"] = "sk-made-up-for-this-test"
    server = serve()
    path = put(server, "f", f"key = {key}\nport = 1\n")
    shown = server.call("read_file", path="f")["content"]
    assert shown == "key = [redacted]\nport = 1\n"
    for change in ([entry(server, "f", content=shown.replace("1", "2"))],
                   [entry(server, "f", delete=True), entry(server, "g", content=shown)],
                   [entry(server, "f", shown, "")]):
        assert "[redacted] stands for" in patch(server, *change)["error"]["message"]
    edit(server, "f", "port = 1", "# Logs show [redacted].")
    assert path.read_text() == f"key = {key}\n# Logs show [redacted].\n"


@pytest.mark.parametrize("change", [{"content": "b"}, {"delete": True}])
def test_a_read_only_file_asks(server, change):
    put(server, "f", "a").chmod(0o444)
    server.approve = "deny"
    assert code(patch(server, entry(server, "f", **change))) == "denied"
    assert server.data("approval.requested")[0]["reason"] == "f is read-only."


def test_a_tilde_is_the_home_folder(server, serve, home):
    def create(writer, name):
        return patch(writer, {"path": name, "digest": None, "content": "x"})

    assert code(create(server, "~/bin/x")) == "outside_workspace"
    assert code(create(server, "./~/x")) == "ok" and list(tree(server.root)) == ["~", "~/x"]
    server.ask("session/undo")
    assert not (server.root / "~/x").exists()
    (home / "code").mkdir()
    assert create(serve(root=home / "code"), "~/code/x")["files"][0]["path"] == "x"


def test_the_diff_describes_the_bytes_that_were_written(server, scratch):
    put(server, "mixed", b"a\r\nb\nc\r\nd")
    put(server, "gone", "x\n")
    put(server, "from", "1\n2\n")
    copy = shutil.copytree(server.root, scratch / "copy")
    result = patch(server, entry(server, "mixed", "c", "C\nnew"),
                   entry(server, "gone", delete=True), entry(server, "d/new", content="n\n"),
                   entry(server, "from", "2", "two", moveTo="to"))
    subprocess.run(["git", "apply", "-"], cwd=copy, input=result["diff"].encode(), check=True)
    assert tree(copy) == tree(server.root) == {
        "mixed": b"a\r\nb\nC\r\nnew\r\nd", "d": None, "d/new": b"n\n", "to": b"1\ntwo\n"}


def test_a_new_file_follows_the_projects_line_endings(server):
    put(server, "unix/a.c", "a\n")
    put(server, "dos/a.c", "a\r\n")
    put(server, "dos/set/a.c", "a\r\n")
    put(server, ".editorconfig", "[" + "{a,b}" * 9 + "]\n[*.{bat,cmd}]\nend_of_line = crlf\n"
                                 "[dos/set/**]\nend_of_line=lf\n[unix/**.ini]\nend_of_line=crlf\n")
    put(server, "dos/set/free/a.c", "a\r\n")
    put(server, "dos/set/free/.editorconfig", "[*.c]\nend_of_line = unset\n")
    put(server, "unix/inner/.editorconfig", "[*.md]\nroot = true\n")
    expected = {"unix/b.c": b"b\n", "dos/b.c": b"b\r\n", "dos/b.md": b"b\n", "dos/set/b.c": b"b\n",
                "unix/b.bat": b"b\r\n", "unix/inner/b.ini": b"b\r\n", "dos/set/free/b.c": b"b\r\n"}
    assert patch(server, *(entry(server, name, content="b\n") for name in expected))["ok"]
    assert {name: (server.root / name).read_bytes() for name in expected} == expected


@pytest.mark.parametrize("mode", [0o755, 0o600, 0o664, 0o444])
@pytest.mark.parametrize("move", [{}, {"moveTo": "d/moved"}])
def test_mode_and_owner_are_kept(server, mode, move):
    path = put(server, "f", "a\n")
    os.chown(path, *((1234, 4321) if os.geteuid() == 0 else (-1, (os.getgroups() or [-1])[-1])))
    path.chmod(mode)
    before = path.stat()
    server.approve = "allow" if mode == 0o444 else "deny"
    assert patch(server, entry(server, "f", "a", "b", **move))["ok"]
    after = (server.root / move.get("moveTo", "f")).stat()
    assert (after.st_mode, after.st_uid, after.st_gid) == (
        before.st_mode, before.st_uid, before.st_gid)


def test_another_users_file_keeps_its_owner(serve, scratch, binary, require_program):
    if os.geteuid() != 0:
        pytest.skip("needs root, to act as two users")
    nobody = [require_program("setpriv"), "--reuid=65534", "--regid=65534", "--clear-groups"]
    if subprocess.run([*nobody, "test", "-x", binary]).returncode != 0:
        pytest.skip("another user cannot reach the binary")
    subprocess.run(["chown", "-R", "65534:65534", scratch], check=True)
    server = serve(prefix=nobody)
    shared, locked = put(server, "shared", "a\n"), put(server, "locked", "a\n")
    shared.chmod(0o666)
    locked.chmod(0o644)
    both = [entry(server, name, "a", "b") for name in ("shared", "locked")]
    assert "Permission denied" in patch(server, *both)["error"]["message"]
    assert tree(server.root) == {"shared": b"a\n", "locked": b"a\n"}
    edit(server, "shared", "a", "b")
    assert (shared.read_text(), shared.stat().st_uid) == ("b\n", 0)


def test_extended_attributes_are_kept(server):
    path = put(server, "f", "a\n")
    try:
        os.setxattr(path, "user.note", b"kept")
    except (AttributeError, OSError) as error:
        assert getattr(error, "errno", errno.ENOTSUP) == errno.ENOTSUP
        pytest.skip("no extended attributes here")
    edit(server, "f", "a", "b")
    assert os.getxattr(path, "user.note") == b"kept"


def test_a_link_is_edited_through_and_deleted_as_itself(server):
    real = put(server, "real.txt", "a\n")
    alias = server.root / "alias.txt"
    alias.symlink_to("real.txt")
    edit(server, "alias.txt", "a", "b")
    assert (alias.is_symlink(), real.read_text()) == (True, "b\n")
    assert patch(server, entry(server, "alias.txt", delete=True))["ok"]
    assert tree(server.root) == {"real.txt": b"b\n"}


def test_a_hard_link_asks_and_is_then_written_in_place(server):
    one = put(server, "one.txt", "a\n")
    os.link(one, server.root / "two.txt")
    server.approve = "deny"
    assert code(patch(server, entry(server, "one.txt", "a", "b"))) == "denied"
    assert "2 hard links" in server.data("approval.requested")[0]["reason"]
    server.approve = "allow"
    edit(server, "one.txt", "a", "b")
    assert tree(server.root) == {"one.txt": b"b\n", "two.txt": b"b\n"}


def test_no_match_shows_the_nearest_lines(server):
    put(server, "f", "".join(f"line {n}\n" for n in range(30)) + "  total = sum(items)\nend\n")
    error = patch(server, entry(server, "f", "total = sum(item)", "x"))["error"]
    assert error["code"] == "no_match"
    assert error["nearest"] == [{"line": 30, "text": "line 29\n  total = sum(items)\nend\n"}]
    assert "  total = sum(items)" in error["message"]


def test_ambiguous_lists_the_candidates(server):
    put(server, "f", "int f() {\n  return 0;\n}\nint g() {\n  return 0;\n}\n")
    error = patch(server, entry(server, "f", "return 0;\n}", "return 1;\n}"))["error"]
    assert (error["code"], [one["line"] for one in error["candidates"]]) == ("ambiguous", [2, 5])


def test_ambiguous_shows_enough_to_choose(server):
    body = "    pass\n" * 12 + "    try:\n" + "        pass\n" * 3 + "        {}()\n"
    put(server, "f", "def load():\n" + body.format("read") + "def save():\n" + body.format("write"))
    message = patch(server, entry(server, "f", "try:", "if x:"))["error"]["message"]
    _, first, second = message.split("\n\n")
    assert first.startswith("1: def load():") and first.endswith("read()")
    assert second.startswith("19: def save():") and "32>     try:" in second


def test_one_bad_part_stops_the_whole_patch(server):
    put(server, "a", "a\n")
    put(server, "b", "b\n")
    before = tree(server.root)
    good = [entry(server, "a", "a", "A"), entry(server, "new/file", content="x")]
    for bad, expected in [(entry(server, "b", "zzz", ""), "no_match"),
                          ({"path": "b", "digest": None, "content": ""}, "exists"),
                          ({"path": "b", "digest": "0" * 12, "delete": True}, "stale"),
                          ({"path": "c", "digest": "0" * 12, "delete": True}, "not_found"),
                          (entry(server, "b", moveTo="new/file"), "exists"),
                          ({"path": "b/below", "digest": None, "content": ""}, "exists")]:
        assert code(patch(server, *good, bad)) == expected
        assert tree(server.root) == before
    assert server.data("files.changed") == []


def test_an_envelope_that_repeats_the_bom_leaves_one(server):
    path = put(server, "f", BOM + b"a\n")
    envelope = "*** Begin Patch\n*** Update File: f\n-a\n+\ufeffb\n*** End Patch"
    assert server.call("apply_patch", patch=envelope, digests={"f": sha(BOM + b"a\n")})["ok"]
    assert path.read_bytes() == BOM + b"b\n"


def test_a_chain_of_moves_loses_no_file(server):
    put(server, "a", "A")
    put(server, "b", "B")
    first, second = entry(server, "a", moveTo="b"), entry(server, "b", moveTo="c")
    assert code(patch(server, first, second)) == "exists"
    assert code(patch(server, first, entry(server, "b", moveTo="a"))) == "exists"
    assert tree(server.root) == {"a": b"A", "b": b"B"}
    assert patch(server, second, first)["ok"]
    assert tree(server.root) == {"b": b"A", "c": b"B"}


def test_one_entry_does_not_replace_what_another_wrote(server):
    put(server, "a", "A")
    put(server, "b", "B")
    change = entry(server, "b", "B", "changed")
    assert code(patch(server, change, entry(server, "a", moveTo="b"))) == "exists"
    assert code(patch(server, change, entry(server, "b", content="x"))) == "invalid_arguments"
    twice = [entry(server, name, content=name) for name in ("new", "./new")]
    assert code(patch(server, *twice)) == "invalid_arguments"
    assert tree(server.root) == {"a": b"A", "b": b"B"}
    assert patch(server, entry(server, "b", delete=True), entry(server, "b", content="x"))["ok"]


def test_a_move_overwrites_only_a_file_whose_digest_is_given(server):
    put(server, "a", b"\0binary")
    put(server, "b", "b\n")
    move = entry(server, "a", moveTo="b")
    assert code(patch(server, move)) == "exists"
    assert server.call("apply_patch", files=[move], digests={"./b": sha("b\n")[:12]})["ok"]
    assert tree(server.root) == {"b": b"\0binary"}


@pytest.mark.parametrize("arguments", [
    {},
    {"files": []},
    {"files": [{"path": "f", "content": ""}]},
    {"files": [{"path": "f", "digest": "abc", "content": ""}]},
    {"files": [{"path": "f", "digest": "z" * 64, "content": ""}]},
    {"files": [{"path": "g", "digest": None}]},
    {"files": [{"path": "g/", "digest": None, "content": ""}]},
    {"files": [{"path": "g\0", "digest": None, "content": ""}]},
    {"files": [{"path": "g", "digest": None, "content": "", "delete": True}]},
    {"patch": "*** Begin Patch\n*** Delete File: f\n*** End Patch"},
    {"patch": "--- a/f\n+++ b/f\n"},
])
def test_bad_arguments(server, arguments):
    put(server, "f", "a\n")
    assert code(server.call("apply_patch", **arguments)) == "invalid_arguments"
    assert tree(server.root) == {"f": b"a\n"}


SCENARIOS = Path(os.environ.get("LOCKSTEP_TEST_DATA", "/nonexistent")) / "patch-scenarios"
REFUSED = {"005": "invalid_arguments", "006": "no_match", "007": "not_found",
           "008": "invalid_arguments", "009": "not_found", "012": "unsupported",
           "013": "invalid_arguments", "015": "not_found"}


@pytest.mark.parametrize("name", sorted(path.name for path in SCENARIOS.glob("0*")) or ["absent"])
def test_envelope_scenario(server, outside_data, name):
    scenario = outside_data("patch-scenarios") / name
    if (scenario / "input").exists():
        shutil.copytree(scenario / "input", server.root, dirs_exist_ok=True,
                        copy_function=shutil.copyfile)
    before, expected = tree(server.root), tree(scenario / "expected")
    text = (scenario / "patch.txt").read_bytes().decode()
    if name[:3] in ("010", "011"):
        source = {path: sha(data) for path, data in before.items() if path == "old/name.txt"}
        assert code(server.call("apply_patch", patch=text, digests=source)) == "exists"
    result = server.call("apply_patch", patch=text, digests={
        path: sha(data) for path, data in before.items() if data is not None})
    assert code(result) == REFUSED.get(name[:3], "ok")
    # Lockstep applies all of a patch or none.
    assert tree(server.root) == (before if name.startswith("015") else expected)
