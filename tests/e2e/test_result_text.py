"""What a model reads for each tool's result: text, sized to its window, that never changes."""

import hashlib
import re
from pathlib import Path

import pytest
from harness.provider import APIS, Call, ScriptedProvider

SMALL_WINDOW = 32768
KEY = "fake-Key-0123456789-abcdefghij"


def run(command, **arguments):
    return Call("run_command", {"command": command, **arguments})


def digest(text):
    return hashlib.sha256(text.encode()).hexdigest()


def patch(before, **change):
    return Call("apply_patch", {"files": [{"path": "a.txt", "digest": digest(before), **change}]})


def kept_file(text):
    return re.search(r"search or read_file (\S+\.txt)", text)[1]


@pytest.fixture
def server(serve, provider):
    return serve(provider.settings())


@pytest.fixture
def told(server, provider):
    """Has the model make these calls in one step, and returns what it is sent for each."""
    def make(*calls):
        provider.add(list(calls), "Done.")
        assert server.prompt("Go.")["reason"] == "completed"
        return provider.requests[-1].result_texts[-len(calls):]
    return make


def test_a_file_comes_as_numbered_lines(told, workspace):
    text = 'say "hi\\n"\r\n\n\té\nlast'
    (workspace / "a.txt").write_bytes(text.encode())
    (workspace / "empty").touch()
    whole, page, past, empty = told(
        Call("read_file", {"path": "a.txt"}),
        Call("read_file", {"path": "a.txt", "offset": 2, "limit": 2}),
        Call("read_file", {"path": "a.txt", "offset": 9}), Call("read_file", {"path": "empty"}))
    assert whole == '1\tsay "hi\\n"\n2\t\n3\t\té\n4\tlast\n'
    assert page == "2\t\n3\t\té\n[The file has 4 lines. Go on with offset 4.]"
    assert "has 4 lines" in past and "past the end" in past
    assert empty == "[The file is empty.]"


def test_matches_are_grouped_by_file(told, workspace):
    (workspace / "a.txt").write_text("1\nhit\n3\nhit\n5\n6\n7\nhit")
    (workspace / "sub").mkdir()
    (workspace / "sub/b.txt").write_text('"hit"\n')
    assert told(
        Call("search", {"pattern": "hit"}), Call("search", {"pattern": "hit", "context": 1}),
        Call("search", {"pattern": "hit", "output": "files"}),
        Call("search", {"pattern": "hit", "output": "count"}), Call("search", {"pattern": "no"}),
        Call("list_files", {"depth": 1}), Call("list_files", {"limit": 1}),
    ) == ['a.txt\n2:hit\n4:hit\n8:hit\n\nsub/b.txt\n1:"hit"\n',
          'a.txt\n1-1\n2:hit\n3-3\n4:hit\n5-5\n--\n7-7\n8:hit\n\nsub/b.txt\n1:"hit"\n',
          "a.txt\nsub/b.txt", "a.txt:3\nsub/b.txt:1", "[No matches.]", "a.txt\nsub/",
          "a.txt\n[There are more. Narrow it with `path` or `glob`.]"]


def test_a_command_gives_its_output_and_how_it_ended(told):
    ok, silent, failed, killed, slow, changed = told(
        run('echo "a\tb"'), run("true"), run("printf no; exit 3"), run("kill -TERM $$"),
        run("sleep 600", timeout=0.1), run("echo x | tee new"))
    assert (ok, silent, failed) == ("a\tb\n", "[exit 0, no output]", "no\n[exit 3]")
    assert (killed, changed) == ("[ended by SIGTERM, no output]", "x\n[changed: new]")
    assert slow.startswith("[timeout, no output]\n[It was ended after 0.1 s.")


def test_output_is_left_as_a_terminal_would_leave_it(told, server, workspace):
    cases = {
        "\x1b[1;31mFAILED\x1b[0m \x1b(B\x1b[38;2;1;2;3mé\x1b[m\r\n": "FAILED é\n",
        "".join(f"\r{done:3}% {'█' * (done // 10)}" for done in range(101)) * 200 + "\n":
            "100% ██████████\n",
        "a long line\r\x1b[Kshort\na long line\x1b[2K\x1b[1Gshort\n": "short\nshort\n",
        "éé345\r1\n": "1é345\n",
        "a: 0%\nb: 0%\n\x1b[2A\x1b[2Ka: done\n\x1b[2Kb: done\n": "a: done\nb: done\n",
        "a\nb\nc\n\x1b[2F\x1b[Jend\n": "a\nend\n",
        "\x1b]0;title\a\x1b]8;;http://x\x1b\\link\x1b]8;;\x1b\\\x1b[?25l\a\n": "link\n",
        "work |\b/\b-\bok\n": "work ok\n",
        "first\x1b[2J\x1b[Hsecond\n": "first\nsecond\n",
        "\x1b]never ended\nnext\x00name\n": "\nnext␀name\n",
    }
    for number, raw in enumerate(cases):
        (workspace / str(number)).write_bytes(raw.encode())
    assert told(*(run(f"cat {number}") for number in range(len(cases)))) == list(cases.values())
    assert server.data("tool.finished")[0]["result"]["output"] == next(iter(cases))


def test_the_middle_of_long_output_is_kept_in_a_file(told, server):
    [text] = told(run(r"seq 35000; printf '\033[31mFAILED\033[0m here\n'; seq 35000"))
    assert "FAILED" not in text and len(text) < 34_000
    assert text.startswith("1\n2\n") and "\n35000\n" in text
    path = kept_file(text)
    assert path == server.data("tool.finished")[0]["result"]["outputFile"]
    numbers = "".join(f"{number}\n" for number in range(1, 35001))
    assert Path(path).read_text() == f"{numbers}FAILED here\n{numbers}"
    assert Path(path).stat().st_mode & 0o077 == 0
    found, read = told(Call("search", {"pattern": "FAILED", "path": path}),
                       Call("read_file", {"path": path, "offset": 35001, "limit": 1}))
    assert found == f"{path}\n35001:FAILED here\n"
    assert read.startswith("35001\tFAILED here\n")


def test_an_output_file_belongs_to_its_session_and_forks(server):
    assert "outputFile" not in server.call("run_command", command="seq 100")
    path = server.call("run_command", command="seq 30000")["outputFile"]
    first = server.session
    log = str(Path(path).parent / "../events.jsonl")
    assert not server.call("read_file", path=log)["ok"]
    server.load(server.ask("session/fork")["sessionId"])
    assert server.call("read_file", path=path, limit=1)["content"] == "1\n"
    server.new_session()
    assert not server.call("read_file", path=path)["ok"]
    server.request("session/delete", {"sessionId": first})
    assert not Path(path).exists()


def test_an_output_file_is_capped(server):
    result = server.call("run_command", command="head -c 34000000 /dev/zero | tr '\\0' x")
    assert Path(result["outputFile"]).stat().st_size == 32 << 20
    assert "only its start" in str(result["notes"])


def test_a_key_that_colour_had_split_is_redacted_in_the_file_too(serve, provider, env, workspace):
    env["PLAIN_NAME"] = KEY
    (workspace / "a.txt").write_text(f"{KEY[:9]}\x1b[31m{KEY[9:]}\x1b[0m\n")
    provider.add(run("cat a.txt; seq 20000; cat a.txt; seq 20000"), "Done.")
    serve(provider.settings(apiKeyEnv="PLAIN_NAME")).prompt("Go.")
    text = provider.requests[-1].last_text
    assert text.startswith("[redacted]\n1\n")
    assert Path(kept_file(text)).read_text().count("[redacted]\n") == 2


def test_a_patch_is_not_echoed_and_its_faults_are_text(told, workspace):
    before = 'try:\n  "one"\ntry:\n  two\n'
    after = before.replace("two", "three")
    (workspace / "a.txt").write_text(before)
    twice, missing, applied = told(
        patch(before, edits=[{"old": "try:", "new": "x"}]),
        patch(before, edits=[{"old": '  "once"\ntry:\n', "new": "x"}]),
        patch(before, edits=[{"old": "two", "new": "three"}]))
    assert twice.startswith("Error (ambiguous): ") and twice.endswith("\n4:   two")
    assert re.findall(r"\n(\d)> try:", twice) == ["1", "3"]
    assert missing.startswith("Error (no_match): ") and missing.count('\n  "one"\n') == 1
    assert applied == "a.txt: ok"

    (workspace / "a.txt").write_text(after + 'typed "this"\n')
    [stale] = told(patch(after, edits=[{"old": "three", "new": "four"}]))
    assert stale.startswith("Error (stale): ") and '\n+typed "this"\n' in stale
    assert told(patch(after + 'typed "this"\n', delete=True)) == ["a.txt: deleted"]


def test_the_model_hears_what_was_declined_and_why(serve, provider, workspace):
    before = "".join(f"{number}.\n" for number in range(20))
    (workspace / "a.txt").write_text(before)
    provider.add(patch(before, content=f"top\n{before}bottom\n"), "Done.")
    server = serve({**provider.settings(), "mode": "ask"})
    server.approve = lambda asked: {
        "decision": "allow", "hunks": [asked["hunks"][0]["id"]], "reason": "not there"}
    server.prompt("Go.")
    text = provider.requests[-1].last_text
    assert "declined" in text and "\n+bottom\n" in text and "+top" not in text
    assert text.endswith("[The user said: not there]")


def test_hunks_that_were_declined_are_told_once_if_the_rest_is_stale(serve, provider, workspace):
    before = "".join(f"{number}.\n" for number in range(20))
    (workspace / "a.txt").write_text(before)
    provider.add(patch(before, content=f"top\n{before[3:]}bottom\n"), "Done.")
    server = serve({**provider.settings(), "mode": "ask"})

    def approve(asked):
        (workspace / "a.txt").write_text(f"mine\n{before[3:]}")
        return {"decision": "allow", "hunks": [asked["hunks"][0]["id"]], "reason": "not there"}

    server.approve = approve
    server.prompt("Go.")
    text = provider.requests[-1].last_text
    assert text.startswith("Error (stale)")
    assert [text.count(part) for part in ("+mine", "+bottom", "not there")] == [1, 1, 1]


def test_the_model_is_shown_no_digest_to_quote(told, workspace):
    (workspace / "a.txt").write_text("one\n")
    (workspace / "b.bin").write_bytes(b"\0\1")
    texts = told(Call("read_file", {"path": "a.txt"}), Call("read_file", {"path": "b.bin"}),
                 patch("one\n", content="two\n"), patch("one\n", content="three\n"))
    assert "Error (stale)" in texts[-1] and "What changed in a.txt" in texts[-1]
    assert not re.search("digest|[0-9a-f]{12}", "".join(texts))


def test_errors_are_text_and_unknown_arguments_are_named(told, server, workspace):
    (workspace / "a.txt").write_text("one\n")
    missing, tool, ran, misnamed, nested = told(
        Call("read_file", {"path": "b.txt"}), Call("bash", {}), run("cat", stdin="x"),
        Call("read_file", {"file_path": "a.txt"}),
        patch("one\n", edits=[{"old": "one", "new": "two", "replace_all": True}]))
    assert missing.startswith("Error (not_found): b.txt does not exist.")
    assert tool.startswith('Error (unknown_tool): There is no tool "bash".')
    assert re.search(r"ignored: `stdin`\. run_command takes: .*input", ran)
    assert misnamed.startswith("Error (invalid_arguments)") and "`file_path`" in misnamed
    assert "`files[0].edits[0].replace_all`" in nested
    assert server.call("list_files", colour=True)["ignoredArguments"] == ["colour"]


@pytest.mark.parametrize("calls", [1, 4])
def test_results_fit_a_small_window_and_are_all_seen(serve, workspace, calls):
    lines = [f"line {number:04} {'x' * 40}" for number in range(1, 2001)]
    (workspace / "a.txt").write_text("\n".join(lines) + "\n")
    step = [Call("read_file", {"path": "a.txt", "limit": 2000}), run("cat a.txt"),
            Call("search", {"pattern": "line", "limit": 2000}),
            patch("\n".join(lines) + "\n", edits=[{"old": "x" * 40, "new": "y"}])][:calls]
    seen = []

    def answer(request):
        if not request.tools:
            return "A summary."
        if request.result_texts:
            assert request.messages[-1].role == "tool"
            seen.append(request.result_texts[-calls])
        # The same calls again and again would be stopped as a loop.
        return "Done." if len(seen) == 8 else [
            Call(one.name, {**one.arguments, "limit": 2000 + len(seen)}) if one is step[0] else one
            for one in step]

    with ScriptedProvider(default=answer, context_window=SMALL_WINDOW) as provider:
        server = serve(provider.settings(contextWindow=SMALL_WINDOW))
        assert server.prompt("Go.")["reason"] == "completed"
    assert server.data("context.compacted") and not server.data("notice")
    assert len(seen) == len(server.data("tool.finished")) // calls == 8
    for page in seen:
        shown = re.findall(r"^(\d+)\t(.*)$", page, re.MULTILINE)
        assert len(shown) > 50 and [line for _, line in shown] == lines[:len(shown)]
        assert f"Go on with offset {len(shown) + 1}." in page


def test_any_other_long_result_loses_its_middle_to_a_file(serve, provider, workspace):
    before = "one\n"
    (workspace / "a.txt").write_text(before)

    def after_typing(_):
        (workspace / "a.txt").write_text("".join(f"typed {number}\n" for number in range(3000)))
        return patch(before, content="two\n")

    provider.add(Call("read_file", {"path": "a.txt"}), after_typing, "Done.")
    serve(provider.settings(contextWindow=SMALL_WINDOW)).prompt("Go.")
    text = provider.requests[-1].last_text
    assert text.startswith("Error (stale)") and "+typed 1500\n" not in text
    assert "+typed 1500\n" in Path(kept_file(text)).read_text()


@pytest.mark.parametrize("api", APIS)
def test_a_result_is_the_same_after_a_restart_with_another_window(serve, workspace, api):
    (workspace / "a.txt").write_text("a line of text\n" * 5000)
    step = [Call("read_file", {"path": "a.txt"}), run("cat a.txt"), Call("read_file", {})]
    with ScriptedProvider([step, "Done.", "Again."], api=api) as provider:
        first = serve(provider.settings(contextWindow=SMALL_WINDOW))
        first.prompt("Go.")
        session = first.session
        first.close()
        second = serve(provider.settings(contextWindow=1_000_000))
        second.load(session)
        second.prompt("More.")
    _, before, after = provider.requests
    assert len(before.result_texts) == 3 and after.result_texts == before.result_texts


def test_a_glob_may_be_a_list_a_folder_or_a_name_with_brackets(server, workspace):
    for name in ("a.c", "a.h", "a,b", "d.tsx", "app/[id].tsx", "app/[id]/page.tsx", "lib/x/y.c"):
        (workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace / name).write_text("hit\n")
    (workspace / ".#a.c").symlink_to("user@host.1")
    for glob, files in {"*.c,*.h": ["a.c", "a.h", "lib/x/y.c"], "*.{c,h}, !lib": ["a.c", "a.h"],
                        "a,b": ["a,b"], "[id].tsx": ["app/[id].tsx", "d.tsx"],
                        "app/[id]/*": ["app/[id]/page.tsx"], "lib/": ["lib/x/y.c"],
                        "*/": ["app/[id].tsx", "app/[id]/page.tsx", "lib/x/y.c"],
                        "!app/,!a*": ["d.tsx", "lib/x/y.c"]}.items():
        assert server.call("list_files", glob=glob)["files"] == files, glob
        assert server.call("search", pattern="hit", glob=glob, output="files")["files"] == files
    assert server.call("list_files", glob="*/", depth=1)["files"] == ["app/", "lib/"]


def test_a_search_with_no_matches_says_what_may_be_the_cause(told, workspace):
    (workspace / "a.txt").write_text("one two\nthree\n")
    (workspace / "empty").mkdir()
    (workspace / "bin").mkdir()
    (workspace / "bin/a").write_bytes(b"\0hit")
    (workspace / "bin/b").write_bytes("hit\n".encode("utf-16-le"))
    cases = [({"pattern": "one", "glob": "*.rs"}, "`glob` matches no file"),
             ({"pattern": "one", "path": "empty"}, "There is no file there"),
             ({"pattern": "hit"}, "2 files were skipped as binary, or UTF-16 with no BOM"),
             ({"pattern": r"two\nthree"}, "Each line is matched alone"),
             ({"pattern": "two\nthree"}, "Each line is matched alone"),
             ({"pattern": r"\<one\>"}, r"use \b"), ({"pattern": r"one\|three"}, "use | alone")]
    *texts, plain = told(*(Call("search", arguments) for arguments, _ in cases),
                         Call("search", {"pattern": r"\\n[^\n]", "path": "a.txt"}))
    for text, (_, cause) in zip(texts, cases):
        assert text.startswith("[No matches.]\n[") and cause in text, text
    assert plain == "[No matches.]"


@pytest.mark.parametrize("encoding", ["utf-16", "utf-32"])
def test_search_reads_wide_text_that_has_a_bom(server, workspace, encoding):
    (workspace / "wide").write_bytes(("other\r\n" * 30_000 + "語 hit\r\n").encode(encoding))
    assert server.call("search", pattern="語 hit$")["matches"] == [
        {"path": "wide", "line": 30_001, "text": "語 hit"}]


def test_a_model_gets_the_start_of_a_very_long_line_unless_it_asks_for_that_line(
        serve, provider, env, workspace):
    env["PLAIN_NAME"] = KEY
    lines = ["first", "x" * 200_000, "y" * 4000, "z" * 990 + KEY + "z" * 9000, "last"]
    (workspace / "a.js").write_text("\n".join(lines))
    provider.add([Call("read_file", {"path": "a.js"}),
                  Call("read_file", {"path": "a.js", "offset": 4, "limit": 1})], "Done.")
    server = serve(provider.settings(apiKeyEnv="PLAIN_NAME"))
    server.prompt("Go.")
    page, line = provider.requests[-1].result_texts
    assert page.split("\n")[:5] == [
        "1\tfirst", f"2\t{'x' * 1000}[… 199000 more bytes]", f"3\t{lines[2]}",
        f"4\t{'z' * 990}[redacted][… 9000 more bytes]", "5\tlast"]
    assert "`limit` 1" in page and line.startswith(f"4\t{'z' * 990}[redacted]{'z' * 9000}\n")
    assert server.call("read_file", path="a.js", limit=2)["content"] == f"first\n{lines[1]}\n"


def test_what_is_left_out_is_given_as_lines_of_a_file_that_commands_cannot_read(told):
    [text] = told(run("seq 30000"))
    head, tail = re.split(r"\n\[\.\.\. \d+ bytes left out \.\.\.\]\n", text)
    first, last = int(head.split("\n")[-2]) + 1, int(tail.split("\n")[1]) - 1
    assert f"For lines {first} to {last}, " in text and "commands cannot read it" in text
    [text] = told(run(f"grep 7 {kept_file(text)}"))
    assert "Commands cannot read an output file" in text


def test_a_missing_file_is_answered_with_those_that_it_may_mean(told, workspace):
    for name in ("src/parser.ts", "src/lexer.c", "src/.env.local", "docs/guide.md"):
        (workspace / name).parent.mkdir(exist_ok=True)
        (workspace / name).write_text("one\n")
    edit = {"path": "src/lexr.c", "edits": [{"old": "one", "new": "two"}]}
    paths = ("parser.ts", "src/parser.js", "src/Lexer.c", "src/env.local", "q.c")
    texts = told(*(Call("read_file", {"path": path}) for path in paths),
                 Call("apply_patch", {"files": [edit]}), Call("list_files", {"path": "doc"}))
    assert [text.partition("Did you mean ")[2] for text in texts] == [
        "src/parser.ts?", "src/parser.ts?", "src/lexer.c?", "", "", "src/lexer.c?", "docs?"]


def test_a_patch_outside_the_workspace_points_to_a_command(told, scratch):
    [text] = told(Call("apply_patch", {"files": [{"path": str(scratch / "try"), "content": ""}]}))
    assert text.startswith("Error (outside_workspace)") and "run_command" in text
