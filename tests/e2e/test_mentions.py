"""`context/complete`, and what `@` mentions attach."""

import io
import json
import shutil
import subprocess
from pathlib import Path

import jsonschema
import pytest
from harness.rpc import NO_ANSWER, RpcError, frame
from PIL import Image

SCHEMA = json.loads((Path(__file__).parents[2] / "docs/protocol.schema.json").read_text())
SECRET = "hunter2-correct-horse"
WITH_SYMBOLS = {"experimental": {"lockstep": {
    "version": 1, "requests": ["editor/symbols"], "languageServers": False}}}


@pytest.fixture
def write(workspace):
    def write_all(files):
        for name, text in files.items():
            (workspace / name).parent.mkdir(parents=True, exist_ok=True)
            (workspace / name).write_bytes(text.encode())
    return write_all


@pytest.fixture
def git(workspace, env, require_program):
    def run(*words):
        subprocess.run([require_program("git"), "-c", "user.name=T", "-c",
                        "user.email=t@example.invalid", *words], cwd=workspace, env=env,
                       check=True, capture_output=True)
    return run


@pytest.fixture
def server(serve, provider):
    provider.default = "Done."
    return serve(provider.settings(), capabilities=WITH_SYMBOLS)


def complete(server, query, **params):
    params["query"] = query
    result = server.request("context/complete", params)
    jsonschema.Draft7Validator(SCHEMA).validate(
        {"context/complete": {"params": params, "result": result}})
    return result["items"]


def labels(server, query, **params):
    return [item["label"] for item in complete(server, query, **params)]


def attached(server, text, **params):
    server.prompt(text, **{"mentions": True, **params})
    return server.data("user.message")[-1].get("context", [])


def symbol(path, name, first, last):
    return {"name": name, "kind": "function", "uri": path.as_uri(), "range": {
        "start": {"line": first, "character": 0}, "end": {"line": last, "character": 1}}}


def test_the_best_match_comes_first_and_open_buffers_before_it(server, write, workspace):
    write(dict.fromkeys(["src/parser.c", "src/deep/er/parser.c", "src/json_parser.c", "README.md",
                         "parsers/x.c", "src/p_a_r_s_e_r.c", "docs/pear_sorter.md"], ""))
    assert labels(server, "Parser") == [
        "src/parser.c", "src/deep/er/parser.c", "parsers/", "src/json_parser.c", "parsers/x.c",
        "src/p_a_r_s_e_r.c", "docs/pear_sorter.md"]
    assert labels(server, "sdpars") == ["src/deep/er/parser.c"]
    assert labels(server, "./src/d", limit=2) == ["src/deep/", "src/deep/er/"]
    assert complete(server, "readme") == [{
        "label": "README.md", "kind": "file", "uri": (workspace / "README.md").as_uri(),
        "insertText": "@README.md"}]
    server.editor.open("docs/pear_sorter.md")
    server.editor.open("src/new_parser.c", "not saved yet")
    assert labels(server, "parser", limit=3) == [
        "src/new_parser.c", "docs/pear_sorter.md", "src/parser.c"]
    assert labels(server, "", limit=4) == [
        "src/new_parser.c", "docs/pear_sorter.md", "diagnostics", "src/"]
    with pytest.raises(RpcError, match="1024 bytes"):
        complete(server, "x" * 1025)


def test_the_list_follows_the_disk_and_the_ignore_files(server, write, workspace):
    write({".gitignore": "build/\n", "build/out.xyz": "", "a/one.xyz": ""})
    assert labels(server, "xyz") == ["a/one.xyz"]
    assert labels(server, "!xyz") == labels(server, "xyz", ignored=True) == [
        "a/one.xyz", "build/out.xyz"]
    (workspace / "a").rename(workspace / "b")
    write({"b/c/two.xyz": "", "build/new.xyz": ""})
    assert labels(server, "xyz") == ["b/one.xyz", "b/c/two.xyz"]
    assert "build/new.xyz" in labels(server, "!xyz")
    write({".gitignore": "two.*\nout.xyz\n"})
    assert labels(server, "xyz") == ["b/one.xyz", "build/new.xyz"]
    write({"b/.gitignore": "one.xyz\n!two.xyz\n"})
    assert labels(server, "xyz") == ["build/new.xyz", "b/c/two.xyz"]
    shutil.rmtree(workspace / "b")
    assert labels(server, "xyz") == ["build/new.xyz"]


def test_whatever_is_offered_can_be_attached_by_text_or_by_uri(server, write):
    names = ["my file.txt", 'say "hi".txt', "diff", "end.", "app/[id]", "a#b", "c:12", "日本語.md",
             "100%.txt", "./~", "@types.d.ts", "back\\slash"]
    write({name: f"<{name}>" for name in names})
    files = [item for item in complete(server, "") if item["kind"] == "file"]
    assert sorted(item["label"] for item in files) == sorted(names)
    wanted = [f"<{item['label']}>" for item in files]
    by_text = attached(server, "See " + ", ".join(item["insertText"] for item in files) + ".")
    assert [item["text"] for item in by_text] == wanted
    by_uri = attached(server, "See", context=[{"uri": item["uri"]} for item in files])
    assert [item["text"] for item in by_uri] == wanted


def test_only_what_names_something_is_attached(server, provider, write, workspace, scratch):
    write({"a.py": "1\n2\n3\n4", "b.py": "b", "c.py": "c", "property": "", "src/x.c": "inside"})
    (scratch / "outside.txt").write_text("outside")
    png = io.BytesIO()
    Image.new("RGB", (8, 6), "red").save(png, "PNG")
    (workspace / "shot.png").write_bytes(png.getvalue())
    server.editor.type(server.editor.open("b.py"), " typed")
    text = (f"(@b.py), me@c.py `@c.py` @nothing @../outside.txt @{scratch}/outside.txt @. @b.py's\n"
            "```\n@property\n```\n看@shot.png，@a.py:2-3. @a.py#L4-L9 @src @diagnostics")
    items = attached(server, text)
    assert [(item.get("path") or item["name"], item.get("text")) for item in items] == [
        ("b.py", "b typed"), ("shot.png", None), ("a.py", "2\n3\n"), ("a.py", "4"),
        ("src/", "This folder holds:\nsrc/x.c"), ("diagnostics", "[The editor reports nothing.]")]
    assert provider.requests[-1].images == [png.getvalue()]
    assert provider.requests[-1].prompt.startswith(text)
    assert attached(server, "@b.py", mentions=False) == []
    assert len(attached(server, "@b.py", context=[{"uri": (workspace / "b.py").as_uri()}])) == 1

    write({f"n{number}": "" for number in range(201)})
    assert len(attached(server, " ".join(f"@n{number}" for number in range(201)))) == 200
    assert "200 attachments" in server.data("notice")[-1]["message"]


def test_sensitive_files_are_neither_offered_nor_shown(server, provider, write, workspace, git):
    write({"cfg/.env": "OLD=committed-value-1\n", "cfg/gone.pem": "removed-value-2\n",
           "cfg/app.py": "a = 1\n", "was_file": "x\n"})
    git("init", "-q")
    git("add", "-A")
    git("commit", "-qm", "Start")
    git("rm", "-q", "cfg/gone.pem", "was_file")
    write({"cfg/.env": "PIN=4711x\n", "cfg/prod.env": f"PASSWORD={SECRET}\n",
           "cfg/app.py": f"a = '{SECRET}'\n", "was_file/.env": "PIN=4712x\n", "new.txt": ""})
    git("add", "was_file")
    (workspace / "cfg/link").symlink_to(".env")
    server.editor.open("cfg/.env")
    server.editor.diagnostics = [
        {**symbol(workspace / name, "", 0, 0), "severity": 1, "message": message}
        for name, message in [("cfg/.env", "4711x is unquoted"), ("cfg/app.py", "a is unused")]]
    assert labels(server, "cfg") == labels(server, "!cfg") == ["cfg/", "cfg/app.py"]

    attached(server, "@cfg/.env @cfg/link @cfg/.env:1 @cfg/ @diff @diagnostics")
    text = provider.requests[-1].text
    for value in ("4711x", "4712x", "committed-value", "removed-value", SECRET):
        assert value not in text
    assert "-a = 1\n+a = '[redacted]'" in text and "cfg/app.py:1:1: error: a is unused" in text
    assert "may hold secrets: cfg/.env, cfg/gone.pem, was_file/.env]" in text
    assert "Untracked, so not in the diff: cfg/link, new.txt]" in text
    assert "cfg/.env was not attached" in str(server.data("notice"))


def test_a_file_that_becomes_sensitive_is_hidden_from_then_on(serve, provider, configure, write,
                                                              git):
    provider.default = "Done."
    write({"cfg/vault.txt": "4711x\n", "cfg/app.py": ""})
    git("init", "-q")
    git("add", "-A")
    configure(provider.settings())
    server = serve()
    assert labels(server, "vault") == ["cfg/vault.txt"]
    configure({**provider.settings(), "sandbox": {"sensitive": ["vault.txt"]}})
    attached(server, "@cfg/vault.txt @cfg/ @diff")
    assert "4711x" not in provider.requests[-1].text + str(server.data("user.message"))
    assert labels(server, "vault") == []


def test_a_rewind_gives_back_no_attachment_that_the_text_made(server, write, workspace):
    write({"a.py": "a\nb\n", "b.py": "b"})
    given = [{"uri": "lockstep:diagnostics"}, {"uri": (workspace / "b.py").as_uri()}]
    for context in (given, []):
        text = "See @a.py:2 and @a.py"
        assert len(attached(server, text, context=context)) == len(context) + 2
        turn = server.ask("session/prompts")["prompts"][-1]["turnId"]
        prompt = server.ask("session/rewind", turnId=turn, dryRun=True)["prompt"]
        assert (prompt["text"], prompt.get("context", [])) == (text, context)


def test_the_diff_is_of_the_workspace_and_runs_nothing_outside(serve, provider, write, workspace,
                                                               git):
    provider.default = "Done."
    write({"web/a.txt": "a\n", "other.txt": "other\n"})
    server = serve(provider.settings(), root=workspace / "web")
    assert "diff" not in labels(server, "diff")
    assert "not in a git repository" in attached(server, "@diff")[0]["error"]["message"]
    server.close()
    git("init", "-q")
    git("add", "-A")
    git("config", "core.fsmonitor", f"touch {workspace}/ran; false")
    server = serve(provider.settings(), root=workspace / "web")
    server.editor.type(server.editor.open("a.txt"), "typed")
    item = complete(server, "diff")[0]
    text = attached(server, "Review", context=[{"uri": item["uri"]}])[0]["text"]
    assert "+++ b/a.txt\n@@ -0,0 +1 @@\n+a\n" in text and "other" not in text
    assert "unsaved changes, which git does not see: a.txt" in text
    assert not (workspace / "ran").exists()


def test_a_slow_language_server_serves_the_next_answer(server, write, workspace):
    write({"a%.c": "int x;\nint area() {\n}\nint y;\n", "area.md": "", ".env": ""})
    symbols = [symbol(workspace / "a%.c", "area()", 1, 2), symbol(workspace / ".env", "area", 0, 0)]
    server.handlers["editor/symbols"] = lambda params: NO_ANSWER
    assert labels(server, "area") == ["area.md"] and server.received("editor/symbols") == []
    server.notify("editor/languageServers", {"available": True})
    first = server.request("context/complete", {"query": "are"})
    assert [item["label"] for item in first["items"]] == ["area.md"] and first["incomplete"]

    asked = next(one for one in server.messages if one.get("method") == "editor/symbols")
    server.send_bytes(frame({"jsonrpc": "2.0", "id": asked["id"], "result": {"symbols": symbols}}))
    server.request("session/list")
    item, = [item for item in complete(server, "area") if item["kind"] == "symbol"]
    assert (item["insertText"], item["detail"]) == ("@a%.c#area", "function a%.c:2")

    server.handlers["editor/symbols"] = lambda params: {"symbols": symbols[:1]}
    assert attached(server, "Fix @a%.c#area.")[0]["text"] == "int area() {\n}\n"
    assert attached(server, "Fix", context=[{"uri": item["uri"]}])[0]["text"] == "int area() {\n}\n"
    assert attached(server, "Fix @a%.c#gone")[0]["text"].startswith("int x;")
