"""`find_symbol` and `rename_symbol`, with real clangd behind a simulated editor, or a script."""

import json
import re
from pathlib import Path

import jsonschema
import pytest
from harness.provider import Call
from harness.rpc import Connection

REQUESTS = ["editor/symbols", "editor/definition", "editor/references", "editor/rename"]
RELAYING = {"experimental": {"lockstep": {"version": 1, "requests": REQUESTS}}}
TOOLS = {"find_symbol", "rename_symbol"}
SCHEMA = json.loads((Path(__file__).parents[2] / "docs/protocol.schema.json").read_text())
SECRET = "hunter2-correct-horse"


def checked(method, answer):
    def handle(params):
        result = answer(params)
        jsonschema.Draft7Validator(SCHEMA).validate({method: {"params": params, "result": result}})
        return result
    return handle


class Clangd(Connection):
    """Answers the server's questions as a client does. It has every source file open."""

    def __init__(self, program, server, env):
        super().__init__([program, "--background-index=false", "--sync"], server.root, env)
        self.server = server
        self.request("initialize", {"rootUri": server.root.as_uri(), "capabilities": {}})
        answers = [self.symbols, self.locations("definition"), self.locations("references"),
                   self.rename]
        server.handlers.update(zip(REQUESTS, map(checked, REQUESTS, answers)))

    def ask(self, method, params, **more):
        for path in sorted(self.server.root.glob("*.[ch]*")):
            buffer = self.server.editor.buffers.get(path.as_uri())
            self.notify("textDocument/didOpen", {"textDocument": {
                "uri": path.as_uri(), "languageId": "cpp", "version": 1,
                "text": buffer.text if buffer else path.read_bytes().decode("utf-8-sig")}})
        return self.request(method, {"textDocument": {"uri": params.get("uri")}, **params, **more})

    def symbols(self, params):
        found = self.ask("textDocument/documentSymbol" if "uri" in params else "workspace/symbol",
                         params)
        return {"symbols": [{"name": one["name"], "container": one["containerName"],
                             **one["location"]} for one in found]}

    def locations(self, what):
        return lambda params: {"locations": self.ask(
            f"textDocument/{what}", params, context={"includeDeclaration": True})}

    def rename(self, params):
        buffers = self.server.editor.buffers
        return {"changes": [
            {"uri": uri, "edits": edits, "version": uri in buffers and buffers[uri].version or None}
            for uri, edits in self.ask("textDocument/rename", params)["changes"].items()]}


def places(result):
    return [(one["path"], one["line"]) for one in result["locations"]]


def test_real_clangd_finds_and_renames_in_unsaved_text(serve, workspace, env, require_program):
    sources = {
        "shape.hpp": "struct Box { int area(); };\r\nstruct Disc { int area(); };\r\n",
        "shape.cpp": '\ufeff#include "shape.hpp"\nint Box::area() { return 1; }\n',
        "main.cpp": '#include "shape.hpp"\nint main() { return Disc().area(); }\n'}
    for name, text in sources.items():
        (workspace / name).write_bytes(text.encode())
    (workspace / "compile_commands.json").write_text(json.dumps([
        {"directory": str(workspace), "file": name, "command": f"c++ -c {name}"}
        for name in sources]))
    server = serve(capabilities=RELAYING)
    clangd = Clangd(require_program("clangd"), server, env)
    try:
        main = server.editor.open("main.cpp")
        server.editor.type(main, "/* 😀 area */ int twice(Box b) { return b.area() * 2; }\n")
        typed = main.text
        found = server.call("find_symbol", symbol="area", path="main.cpp", line=3)
        assert found["locations"] == [
            {"path": "shape.cpp", "line": 2, "text": "int Box::area() { return 1; }"}]
        assert places(server.call("find_symbol", symbol="Box::area", what="references")) == [
            ("main.cpp", 3), ("shape.cpp", 2), ("shape.hpp", 1)]
        assert server.call("rename_symbol", symbol="area", newName="size")["error"][
            "code"] == "ambiguous"
        assert "The editor says" in server.call(
            "rename_symbol", symbol="Box.area", newName="int")["error"]["message"]

        assert server.call("rename_symbol", symbol="Box.area", newName="size")["ok"]
        assert main.text == typed.replace("b.area", "b.size")
        for name in ("shape.hpp", "shape.cpp"):
            assert (workspace / name).read_bytes().decode() == sources[name].replace(
                "area", "size", 1)
        assert server.ask("session/undo")["conflicts"] == []
        assert main.text == typed
        assert {name: (workspace / name).read_bytes().decode() for name in sources} == sources
    finally:
        clangd.kill()


def test_an_include_is_not_a_symbol_of_the_same_name(serve, workspace, env, require_program):
    (workspace / "sum.h").write_text("int sum(int a);\n")
    (workspace / "main.c").write_text('#include "sum.h"\nint main() { return sum(1); }\n')
    server = serve(capabilities=RELAYING)
    clangd = Clangd(require_program("clangd"), server, env)
    try:
        result = server.call("rename_symbol", symbol="sum", path="main.c", newName="add")
    finally:
        clangd.kill()
    assert result["ok"], result
    assert (workspace / "main.c").read_text() == '#include "sum.h"\nint main() { return add(1); }\n'


@pytest.mark.parametrize("said, offered", [({}, TOOLS), ({"languageServers": False}, set())])
def test_listing_the_requests_is_enough_for_the_tools(serve, provider, said, offered):
    provider.add("Done.")
    serve(provider.settings(), capabilities={"experimental": {"lockstep": {
        "version": 1, "requests": REQUESTS, **said}}}).prompt("Hello")
    assert TOOLS & set(provider.requests[0].tools) == offered


@pytest.fixture
def scripted(serve, workspace):
    """Its language server takes each `old` in the workspace for one symbol."""
    def start(files, settings=None):
        for name, content in files.items():
            (workspace / name).write_bytes(content)
        server = serve(settings, capabilities=RELAYING)
        editor = server.editor

        def ranges(name):
            buffer = editor.buffers.get((workspace / name).as_uri())
            text = buffer.text if buffer else files[name].decode(
                "utf-16" if files[name].startswith(b"\xff\xfe") else "latin-1")
            return [{"start": editor.position(text, one.start()),
                     "end": editor.position(text, one.end())} for one in re.finditer("old", text)]

        def rename(params):
            return {"changes": [
                {"uri": (workspace / name).as_uri(),
                 "edits": [{"range": one, "newText": params["newName"]} for one in ranges(name)],
                 **{"version": one.version for one in editor.buffers.values()
                    if one.path.name == name}} for name in files]}
        server.handlers["editor/rename"] = rename
        server.handlers["editor/references"] = lambda params: {"locations": [
            {"uri": (workspace / name).as_uri(), "range": one}
            for name in files for one in ranges(name)]}
        return server
    return start


RENAME = {"symbol": "old", "newName": "new", "path": "a.c", "line": 1}


def test_a_rename_changes_no_other_byte(scripted, workspace):
    files = {"a.c": b"old\r\nx\nold", "latin.c": b"/* \xe9\xa9 */ old;\n",
             "wide.c": "é old\r\n".encode("utf-16")}
    assert scripted(files).call("rename_symbol", **RENAME)["ok"]
    assert {name: (workspace / name).read_bytes() for name in files} == {
        "a.c": b"new\r\nx\nnew", "latin.c": b"/* \xe9\xa9 */ new;\n",
        "wide.c": "é new\r\n".encode("utf-16")}


@pytest.mark.parametrize("line, columns, after", [
    (b"/* \xe9 */ old;", [6], b"/* \xe9 */ new;"),
    (b"/* \xe9\xe9\xe9 */ old+old;", [4, 8], b"/* \xe9\xe9\xe9 */ new+new;"),
    (b"/* old \xe9 */ old;", [10], b"/* old \xe9 */ new;"),
    (b"/* \xe9\xe9\xe9 */ old.old;", [8], None)])
def test_columns_may_be_miscounted_after_bytes_that_are_not_utf8(
        scripted, workspace, line, columns, after):
    server = scripted({"a.c": line})
    server.handlers["editor/rename"] = lambda params: {"changes": [{"uri": params["uri"], "edits": [
        {"newText": "new", "range": {"start": {"line": 0, "character": column},
                                     "end": {"line": 0, "character": column + 3}}}
        for column in columns]}]}
    server.handlers["editor/definition"] = lambda params: {"locations": []}
    result = server.call("rename_symbol", **RENAME)
    assert (workspace / "a.c").read_bytes() == (after or line)
    assert result["ok"] if after else "is not UTF-8" in result["error"]["message"]


def test_a_rename_says_where_the_old_name_remains(scripted, workspace):
    server = scripted({"a.c": b"old\n"})
    for name, text in {"b.h": "older\nold();\n", "build.rs": "old\n", ".env": "old\n"}.items():
        (workspace / name).write_text(text)
    server.handlers["editor/symbols"] = lambda params: {"symbols": []}
    result = server.call("rename_symbol", **RENAME)
    assert result["remaining"]["places"] == [
        {"path": "b.h", "line": 2, "text": "old();"},
        {"path": "build.rs", "line": 1, "text": "old"}]
    assert "1 file; old remains in b.h, build.rs" in json.dumps(server.messages)
    assert {one["uri"] for one in server.received("editor/symbols")} == {
        (workspace / name).as_uri() for name in ("a.c", "b.h")}


def test_a_rename_is_approved_by_hunk(scripted, workspace):
    server = scripted({"a.c": b"old\n", "b.c": b"old\n"}, {"mode": "ask"})
    server.approve = lambda asked: {"decision": "allow", "hunks": [asked["hunks"][0]["id"]]}
    result = server.call("rename_symbol", **RENAME)
    assert server.data("approval.requested")[0]["title"] == "Rename old to new in a.c, b.c"
    assert [hunk["path"] for hunk in result["declined"]] == ["b.c"]
    assert [(workspace / name).read_text() for name in ("a.c", "b.c")] == ["new\n", "old\n"]


def test_a_rename_asks_before_it_changes_a_line_typed_during_the_turn(scripted, provider):
    server = scripted({"a.c": b"old\n"}, provider.settings())
    server.approve = "allow"
    buffer = server.editor.open("a.c")
    server.editor.type(buffer, "before(old)\n")

    def type_and_rename(request):
        server.editor.type(buffer, "during(old)\n")
        server.request("session/list")
        return Call("rename_symbol", RENAME)
    edit = {"files": [{"path": "a.c", "edits": [{"old": "before(new)", "new": "next(new)"}]}]}
    provider.add(Call("read_file", {"path": "a.c"}), type_and_rename,
                 Call("read_file", {"path": "a.c"}), Call("apply_patch", edit), "Done.")
    server.prompt("Rename it")
    assert buffer.text == "new\nnext(new)\nduring(new)\n"
    asked, = server.data("approval.requested")
    assert "line 3, which you changed after sending the prompt" in asked["reason"]


def test_a_rename_for_another_text_writes_nothing(scripted, workspace):
    server = scripted({"a.c": b"old\n", "b.c": b"old\n", "c.c": b"old\n"})
    buffer = server.editor.open("b.c")
    answer = server.handlers["editor/rename"]

    def while_typing(params):
        changes = answer(params)
        server.editor.type(buffer, "old\n", at=0)
        return changes
    server.handlers["editor/rename"] = while_typing
    assert server.call("rename_symbol", **RENAME)["error"]["code"] == "stale"
    server.handlers["editor/rename"] = answer
    (workspace / "c.c").write_text("int old\n")
    assert server.call("rename_symbol", **RENAME)["error"]["code"] == "stale"
    assert ((workspace / "a.c").read_text(), buffer.text) == ("old\n", "old\nold\n")


@pytest.mark.parametrize("other, settings, code", [
    (".env", {}, "sensitive_path"), ("../outside.c", {}, "outside_workspace"),
    ("b.c", {"mode": "plan"}, "denied"),
    ("b.c", {"rules": [{"tool": "apply_patch", "match": "b.*", "decision": "deny"}]}, "denied")])
def test_one_forbidden_file_stops_a_rename(scripted, workspace, other, settings, code):
    server = scripted({"a.c": b"old\n", other: b"old\n"}, settings)
    assert server.call("rename_symbol", **RENAME)["error"]["code"] == code
    assert [(workspace / name).read_text() for name in ("a.c", other)] == ["old\n"] * 2


def test_found_lines_show_no_secret(scripted, scratch):
    server = scripted({"a.c": f"old{' ' * 290}{SECRET}\n".encode(), "../outside.c": b"old x\n",
                       ".env": f"old_PASSWORD={SECRET}\n".encode()})
    result = server.call("find_symbol", symbol="old", path="a.c", line=1, what="references")
    assert "hunter" not in str(result) and result["note"].startswith("1 more")
    assert sorted(places(result)) == [(f"{scratch}/outside.c", 1), ("a.c", 1)]
    assert [one["path"] for one in result["locations"] if "text" in one] == ["a.c"]
    assert server.call("find_symbol", symbol="old", path=".env")["error"][
        "code"] == "sensitive_path"
    assert "one of these lines: 1" in server.call(
        "find_symbol", symbol="old", path="a.c", line=7)["error"]["message"]


def test_an_editor_is_asked_only_what_it_has_listed(serve, provider):
    provider.add("Done.")
    server = serve(provider.settings())
    server.notify("editor/languageServers", {"available": True})
    server.prompt("Hello")
    assert not (TOOLS | {"call_tool"}) & set(provider.requests[0].tools)
    assert not TOOLS & {tool["name"] for tool in server.request("tool/list")["tools"]}
    assert server.call("find_symbol", symbol="x")["error"]["code"] == "unsupported"
    assert not any(map(server.received, REQUESTS))


@pytest.mark.parametrize("at_first", [True, False])
def test_requests_only_grow_as_language_servers_come_and_go(scripted, provider, at_first):
    provider.default = "Done."
    server = scripted({"a.c": b"old\n"}, provider.settings())
    for available in (at_first, not at_first, at_first, True):
        server.notify("editor/languageServers", {"available": available})
        server.prompt("Hello")
    provider.add(Call("rename_symbol", RENAME) if at_first else
                 Call("call_tool", {"name": "rename_symbol", "arguments": RENAME}))
    server.prompt("Rename it")
    first, second, *_, last = provider.requests
    assert TOOLS & set(first.tools) == (TOOLS if at_first else set())
    assert ("not available now" if at_first else "Run it with call_tool") in second.text
    for before, after in zip(provider.requests, provider.requests[1:]):
        assert after.body["tools"] == before.body["tools"]
        assert after.body["messages"][:len(before.body["messages"])] == before.body["messages"]
    assert "-old\n+new" in last.messages[-1].text
