"""What the file tools refuse, and what `read_file`, `list_files` and `search` show."""

import os
import subprocess

import pytest

from patching import code, entry, patch, put, sha, tree


def every_tool_on(server, path):
    put(server, "movable", "m\n")
    return {code(result) for result in (
        server.call("read_file", path=path),
        server.call("list_files", path=path),
        server.call("search", pattern=".", path=path),
        server.call("diagnostics", path=path),
        patch(server, {"path": path, "digest": None, "content": "x"}),
        patch(server, {"path": path, "digest": sha("secret\n"), "delete": True}),
        patch(server, entry(server, "movable", moveTo=path)))}


def test_nothing_outside_the_workspace_is_reached(server, scratch):
    outside = put(server, scratch / "outside/file", "secret\n")
    twin = put(server, f"{server.root}-twin/file", "secret\n")
    (server.root / "link").symlink_to(outside)
    (server.root / "folder").symlink_to(outside.parent)
    (server.root / "dangling").symlink_to(outside.parent / "new")
    for path in (str(outside), str(twin), os.path.relpath(outside, server.root), "link", "dangling",
                 "folder/file", "folder/new/deep", "missing/../../x", "folder/../x"):
        assert every_tool_on(server, path) == {"outside_workspace"}, path
    assert server.call("search", pattern="secret")["matches"] == []
    assert tree(outside.parent) == {"file": b"secret\n"}


@pytest.mark.parametrize("swapped", ["sub", "sub/file"])
def test_a_link_swapped_in_while_the_user_is_asked_is_not_followed(serve, scratch, swapped):
    server = serve({"mode": "ask"})
    put(server, "sub/file", "same\n")
    outside = put(server, scratch / "outside/sub/file", "same\n")
    pending = server.start_call("apply_patch", files=[entry(server, "sub/file", "same", "new")])
    approval = server.open_approval()
    (server.root / swapped).rename(server.root / "moved")
    (server.root / swapped).symlink_to(scratch / "outside" / swapped)
    server.respond(approval, "allow")
    assert (code(pending.wait()), outside.read_text()) == ("outside_workspace", "same\n")


def test_sensitive_files_are_never_shown_or_changed(serve):
    server = serve({"sandbox": {"sensitive": ["*.pem"]}})
    secrets = [".env", "app/.Env.production", "deep/.ssh/config", "id_ed25519", "tls/key.PEM"]
    for name in secrets + [".env.example"]:
        put(server, name, "secret\n")
    (server.root / "innocent").symlink_to(".env")
    server.editor.type(server.editor.open(".env"), "secret too\n")
    server.editor.open("deep/.aws/unsaved", "secret\n")
    for path in secrets + ["innocent", "new/.netrc"]:
        assert every_tool_on(server, path) == {"sensitive_path"}, path
    assert [one["path"] for one in server.call("search", pattern="secret")["matches"]] == [
        ".env.example"]
    assert server.call("list_files")["files"] == [".env.example", "innocent", "movable"]


def test_locksteps_own_state_is_hidden_from_a_workspace_that_holds_it(serve, home):
    server = serve(rootUri=home.as_uri())
    log = f".local/state/lockstep/sessions/{server.session}/events.jsonl"
    assert (home / log).exists()
    assert code(server.call("read_file", path=log)) == "sensitive_path"
    assert server.call("search", pattern="session.started")["matches"] == []


def test_protected_paths_ask_every_time(server):
    subprocess.run(["git", "init", "-q", server.root], check=True)
    subprocess.run(["git", "-C", server.root, "config", "core.hooksPath", "hooks"], check=True)
    (server.root / "alias").symlink_to(".git")
    server.approve = "deny"
    for name in (".git/config", "alias/hooks/pre-commit", "hooks/pre-push", ".vscode/tasks.json",
                 ".lockstep/config.json", ".envrc", ".nvim.lua", ".exrc", ".dir-locals.el",
                 "vendor/.git/config"):
        assert code(patch(server, entry(server, name, content="# a comment\n"))) == "denied", name
    assert patch(server, entry(server, "package/.vscode/settings.json", content="{}"))["ok"]
    server.approve = "allow"
    assert patch(server, entry(server, ".envrc", content="# a comment\n"))["ok"]
    asked = server.data("approval.requested")
    assert len(asked) == 11
    assert [choice["decision"] for choice in asked[-1]["choices"]] == ["allow", "deny"]


def test_what_is_not_text_gets_a_clear_answer(server):
    os.mkfifo(server.root / "pipe")
    (server.root / "loop").symlink_to("loop")
    put(server, "folder/binary", b"\x7fELF\0\0\0\1needle")
    put(server, "wide", "needle\n".encode("utf-16") + b"\0")
    put(server, "bare", "needle\n".encode("utf-16-be"))
    with open(server.root / "huge", "wb") as huge:
        huge.truncate((64 << 20) + 1)
    for name, expected, words in [
            ("pipe", "unsupported", "FIFO"), ("folder", "unsupported", "folder"),
            ("folder/binary", "unsupported", "binary"), ("wide", "unsupported", "UTF-16LE"),
            ("bare", "unsupported", "UTF-16BE"), ("huge", "too_large", "64 MiB"),
            ("loop", "io_error", "symbolic links"), ("absent", "not_found", "does not exist")]:
        read = server.call("read_file", path=name)["error"]
        written = patch(server, {"path": name, "digest": read.get("digest", "0" * 12),
                                 "edits": [{"old": "n", "new": "N"}]})["error"]
        for error in (read, written):
            assert (error["code"], words in error["message"]) == (expected, True), error
    assert server.call("search", pattern="needle")["matches"] == []


def test_a_device_is_not_opened(serve):
    server = serve(rootUri="file:///dev")
    assert "a device" in server.call("read_file", path="zero")["error"]["message"]


def test_a_long_file_comes_in_pages(server):
    text = "".join(f"{number} {'é' * 40}\n" for number in range(5000)) + "end"
    put(server, "f", text)
    pages = [server.call("read_file", path="f")]
    while pages[-1]["truncated"]:
        pages.append(server.call("read_file", path="f", offset=pages[-1]["nextOffset"]))
    assert len(pages) > 2 and "".join(page["content"] for page in pages) == text
    assert {(page["digest"], page["totalLines"]) for page in pages} == {(sha(text), 5001)}
    assert server.call("read_file", path="f", offset=3, limit=1)["content"].startswith("2 é")
    assert server.call("read_file", path="f", offset=9999)["content"] == ""

    put(server, "wide", "é" * 500_000)
    cut = server.call("read_file", path="wide")
    assert cut["truncated"] and set(cut["content"]) == {"é"}


def test_stray_bytes_are_replaced_with_a_note(server):
    put(server, os.fsdecode(b"na\xffme"), "x\n")
    put(server, "f", b"a\xffb\n")
    read, listed = server.call("read_file", path="f"), server.call("list_files")
    found = server.call("search", pattern="b$")
    assert (read["content"], listed["files"]) == ("a\ufffdb\n", ["f", "na\ufffdme"])
    assert found["matches"] == [{"path": "f", "line": 1, "text": "a\ufffdb"}]
    assert all("replaced" in result["note"] for result in (read, listed, found))


def test_ignore_files_mean_what_they_mean_to_git(server, home):
    git = ["git", "-C", server.root]
    subprocess.run([*git, "init", "-q"], check=True)
    put(server, ".gitignore", "*.o\n!keep.o\n/top\nbuild/\ndocs/**/gen\n# c\n\\#odd \nlogs/*\n"
                              "!logs/keep\n[a-c]?.tmp\r\n")
    put(server, "sub/.gitignore", "!*.o\nlocal\n/only\n")
    put(server, ".git/info/exclude", "excluded\n")
    put(server, home / ".config/git/ignore", "*.swp\n")
    for name in ("a.o keep.o top sub/top build/keep.o sub/build docs/gen docs/a/b/gen #odd logs/x "
                 "logs/keep b1.tmp d1.tmp sub/b.o sub/deep/local local sub/only sub/deep/only "
                 "excluded x.swp .hidden sub.c sub-c").split():
        put(server, name, "x\n")
    listed = subprocess.run([*git, "ls-files", "-o", "--exclude-standard"], check=True, text=True,
                            capture_output=True, env={"HOME": home, "PATH": os.environ["PATH"]})
    assert server.call("list_files")["files"] == listed.stdout.splitlines()
    assert server.call("list_files", path="build")["files"] == ["build/keep.o"]


def test_listing_and_search_see_buffers_and_need_no_git(server):
    put(server, ".gitignore", "ignored*\n")
    put(server, "src/.ignore", "vendor\n")
    for name in ("src/a.c", "src/b.h", "src/vendor/c.c", "ignored.c"):
        put(server, name, "on disk\n")
    server.editor.type(server.editor.open("src/a.c"), "typed\n", 0, replacing=len("on disk\n"))
    server.editor.open("src/new/draft.c", "\ntyped\n")
    server.editor.open("ignored too.c", "typed\n")
    assert server.call("list_files", glob="*.c")["files"] == ["src/a.c", "src/new/draft.c"]
    assert server.call("list_files", path="src", glob="new/*")["files"] == ["src/new/draft.c"]
    assert server.call("list_files", path="src", glob="!*.{c,h}")["files"] == ["src/.ignore"]
    assert server.call("search", pattern="typed|disk")["matches"] == [
        {"path": "src/a.c", "line": 1, "text": "typed"},
        {"path": "src/b.h", "line": 1, "text": "on disk"},
        {"path": "src/new/draft.c", "line": 2, "text": "typed"}]
    assert len(server.call("search", pattern="typed", path="src/a.c")["matches"]) == 1
    assert code(server.call("list_files", path="nowhere")) == "not_found"


def test_a_limit_keeps_the_first_results_in_order(server):
    names = sorted(f"d{folder}{suffix}" for folder in range(12)
                   for suffix in (".c", "/a", "/b/c", "-x"))
    for name in names:
        put(server, name, "x\nx\n")
    for limit in (1, 7, len(names)):
        listed = server.call("list_files", limit=limit)
        assert (listed["files"], listed["truncated"]) == (names[:limit], limit < len(names))
        found = server.call("search", pattern="x", limit=limit)
        assert [(one["path"], one["line"]) for one in found["matches"]] == [
            (name, line) for name in names for line in (1, 2)][:limit]
        assert found["truncated"]


@pytest.mark.parametrize("pattern, lines", [
    ("needle", [1, 60_002, 60_004]), ("(?i)NEEDLE", [1, 60_002, 60_004]),
    ("n.edle|zzz", [1, 60_002, 60_004]), ("^needle$", [1, 60_004]), ("(e|x)$", [1, 60_004]),
    ("^$", [60_003]), ("needle\\s+filler", [])])
def test_search_goes_line_by_line_through_a_large_file(server, pattern, lines):
    put(server, "f", "\ufeffneedle\r\n" + "filler\r\n" * 60_000
        + "." * 600_000 + "needle" + "." * 999 + "\n\nneedle")
    matches = server.call("search", pattern=pattern)["matches"]
    assert [one["line"] for one in matches] == lines
    assert all(len(one["text"]) < 500 and (pattern == "^$" or "needle" in one["text"])
               for one in matches)


def test_a_bad_pattern_is_named(server):
    error = server.call("search", pattern="call(")["error"]
    assert (error["code"], "missing )" in error["message"]) == ("invalid_arguments", True)


def test_diagnostics_come_from_the_editor_but_not_for_hidden_files(serve, scratch):
    server = serve()
    at = {"line": 4, "character": 2}
    server.editor.diagnostics = [
        {"uri": (server.root / name).as_uri(), "range": {"start": at, "end": at},
         "severity": severity, "message": "m"}
        for name, severity in (("a.c", 2), ("src/b.c", 1), (".env", 1), (scratch / "out.c", 1))]
    found = server.call("diagnostics")["diagnostics"]
    assert [(one["path"], one["line"], one["severity"]) for one in found] == [
        ("src/b.c", 5, 1), ("a.c", 5, 2)]
    assert server.call("diagnostics", path="a.c")["diagnostics"] == found[1:]
    assert code(serve(native=False).call("diagnostics")) == "unsupported"


@pytest.mark.parametrize("context", [1, 3])
def test_context_is_what_grep_shows_across_the_blocks_of_a_large_file(server, context):
    gaps = (1, 2, 3, 5, 8, 13)
    lines = [f"{'hit' if number % 32 in gaps else 'other'} {'x' * 200}" for number in range(4000)]
    put(server, "a", "\r\n".join(lines))
    shown = []
    for match in server.call("search", pattern="^hit", context=context, limit=5000)["matches"]:
        before, after = match.get("before", []), match.get("after", [])
        shown += [f"{number}{':' if number == match['line'] else '-'}{text}" for number, text
                  in enumerate([*before, match["text"], *after], match["line"] - len(before))]
    grep = subprocess.check_output(["grep", f"-nC{context}", "^hit", server.root / "a"], text=True)
    assert shown == [line for line in grep.splitlines() if line != "--"]


def test_files_counts_and_depth_see_unsaved_buffers(server):
    for name in ("a", "src/b", "src/deep/c.py"):
        put(server, name, "hit\nhit hit\n")
    server.editor.type(server.editor.open("a"), "hit\n")
    server.editor.type(server.editor.open("new/deep/d", ""), "hit\n")
    assert server.call("search", pattern="hit", output="count", limit=3) == {
        "ok": True, "truncated": True, "counts": [
            {"path": "a", "count": 3}, {"path": "new/deep/d", "count": 1},
            {"path": "src/b", "count": 2}]}
    assert server.call("search", pattern="hit hit", output="files")["files"] == [
        "a", "src/b", "src/deep/c.py"]
    for arguments, files in [({"depth": 1}, ["a", "new/", "src/"]),
                             ({"depth": 2}, ["a", "new/deep/", "src/b", "src/deep/"]),
                             ({"depth": 1, "path": "src"}, ["src/b", "src/deep/"]),
                             ({"depth": 2, "glob": "*.py"}, [])]:
        assert server.call("list_files", **arguments)["files"] == files
    for bad in ({"output": "names"}, {"context": -1}, {"context": 201}):
        assert code(server.call("search", pattern="hit", **bad)) == "invalid_arguments"
