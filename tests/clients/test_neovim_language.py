"""Neovim's own language server, a real clangd, answers the model's questions about code."""

import json

import pytest
from harness.provider import Call
from neovim_plugin import start_fixture  # noqa: F401

SOURCES = {
    "area.h": "int area(int side);\n",
    "area.c": '#include "area.h"\n/* é🙂 */ int area(int side) { return side * side; }\n',
    "main.c": '#include "area.h"\nint main(void) { return area(2); }\n',
}
ANSWER = "local result, problem = require('lockstep.language').answer(...) return result or problem"
LOADED = """vim.tbl_map(function(info) return vim.fs.basename(info.name) end,
                        vim.fn.getbufinfo({ bufloaded = 1 }))"""


@pytest.fixture
def nvim(start, workspace, require_program):
    clangd = require_program("clangd")
    for name, text in SOURCES.items():
        (workspace / name).write_text(text)
    (workspace / "compile_commands.json").write_text(json.dumps([
        {"directory": str(workspace), "file": name, "command": f"cc -c {name}"}
        for name in ("area.c", "main.c")]))
    nvim = start()
    # Most language servers count in UTF-16, which the plugin has to convert. The background index
    # is off since it runs only on an idle processor.
    nvim.lua("""
        vim.lsp.config('clangd', { cmd = { ..., '-j=1', '--offset-encoding=utf-16', '--log=error',
                                           '--background-index=false' },
                                   filetypes = { 'c', 'cpp' }, root_dir = vim.fn.getcwd() })
        vim.lsp.enable('clangd')""", clangd)
    return nvim


def ask(nvim, workspace, method, name=None, **params):
    params.update({"uri": (workspace / name).as_uri()} if name else {})
    return nvim.lua(ANSWER, f"editor/{method}", params, str(workspace), task=True)


def places(found):
    return sorted((place["uri"].rpartition("/")[2], place["range"]["start"]["line"],
                   place["range"]["start"]["character"]) for place in found)


def wait_for_references(nvim, workspace, name, line, character, count):
    position = {"line": line, "character": character}
    nvim.wait(lambda: count == len(
        ask(nvim, workspace, "references", name, position=position).get("locations", [])))


def open_and_wait_for_the_index(nvim, workspace):
    """clangd remembers the files that it has had open."""
    nvim.command("edit area.h | edit area.c | edit main.c")
    wait_for_references(nvim, workspace, "main.c", 1, 24, 3)
    wait_for_references(nvim, workspace, "area.h", 0, 4, 3)
    nvim.command("bwipeout area.h area.c")


def test_the_model_finds_and_renames_a_symbol_in_unsaved_text(nvim, provider, workspace):
    provider.add("Nothing.")
    nvim.command("Lockstep chat before")
    nvim.wait_for_answer("Nothing.")
    assert "find_symbol" not in provider.requests[0].tools

    open_and_wait_for_the_index(nvim, workspace)
    nvim.command("Lockstep new")
    nvim.command("Lockstep mode ask")
    nvim.wait_for_notification("is now ask")
    provider.add(Call("find_symbol", {"symbol": "area", "what": "references"}),
                 Call("rename_symbol", {"symbol": "area", "newName": "square"}), "Renamed.")
    nvim.keys("<Esc><C-w>tGoint twice(void) { return /* 🙂 */ area(3); }<Esc>")
    wait_for_references(nvim, workspace, "area.h", 0, 4, 4)
    nvim.keys(":Lockstep chat go<CR>")
    nvim.wait_for_status("needs approval")
    assert "/* 🙂 */ area(3)" in provider.requests[2].last_text
    nvim.keys(":Lockstep approve<CR>")
    nvim.wait_for_approval()
    nvim.keys("y")
    nvim.wait_for_answer("Renamed.")
    unsaved = SOURCES["main.c"] + "int twice(void) { return /* 🙂 */ area(3); }"
    assert nvim.text("main.c") == unsaved.replace("area(", "square(")
    for name in ("area.h", "area.c"):
        assert (workspace / name).read_text() == SOURCES[name].replace("area(", "square(")
    nvim.command("Lockstep undo")
    nvim.wait_for_notification("Undid changes to 3 files")
    assert nvim.text("main.c") == unsaved
    assert (workspace / "area.c").read_text() == SOURCES["area.c"]


def test_renames_follow_what_was_written_to_closed_files(nvim, provider, workspace):
    latin = b'#include "area.h"\nint lat(void) { /* caf\xe9 */ return area(1) + area(2); }\n'
    (workspace / "latin.c").write_bytes(latin)
    (workspace / "gains.c").write_text('#include "area.h"\nint gains(void) { return 0; }\n')
    (workspace / "loses.c").write_text('#include "area.h"\nint loses(void) { return area(0); }\n')
    (workspace / "notes.md").write_text("Call square.\n")
    nvim.command("edit main.c")
    wait_for_references(nvim, workspace, "main.c", 1, 5, 1)
    patch = {"files": [{"path": "gains.c", "edits": [{"old": "0", "new": "square(0)"}]},
                       {"path": "loses.c", "edits": [{"old": "square(0)", "new": "0"}]}]}
    provider.add(
        Call("rename_symbol", {"symbol": "area", "newName": "square", "path": "area.c", "line": 2}),
        Call("read_file", {"path": "gains.c"}), Call("read_file", {"path": "loses.c"}),
        Call("apply_patch", patch),
        Call("find_symbol", {"symbol": "square", "what": "references", "path": "main.c",
                             "line": 2}),
        Call("rename_symbol", {"symbol": "square", "newName": "sq", "path": "main.c", "line": 2}),
        "Renamed.")
    nvim.command("Lockstep chat go")
    nvim.wait_for_answer("Renamed.")
    found, renamed = (request.last_text for request in provider.requests[-2:])
    assert "gains.c:2" in found and "latin.c:2" in found and "loses.c" not in found
    assert "notes.md:1: Call square." in renamed
    assert "sq(2)" in nvim.text("main.c") and "sq(0)" in (workspace / "gains.c").read_text()
    for name in ("area.h", "area.c"):
        assert (workspace / name).read_text() == SOURCES[name].replace("area(", "sq(")
    assert (workspace / "latin.c").read_bytes() == latin.replace(b"area(", b"sq(")
    assert [name for name in nvim.eval(LOADED) if name.endswith((".c", ".h"))] == ["main.c"]


def test_a_file_completes_to_its_own_symbols(nvim):
    nvim.command("edit main.c")
    nvim.wait(lambda: nvim.eval(
        "vim.fn.getcompletion('Lockstep chat @area.c#ar', 'cmdline')") == ["@area.c#area"])


def test_a_closed_file_runs_nothing_unless_the_user_opens_it(nvim, workspace):
    (workspace / "new.c").write_text("int fresh;\n// vim: set textwidth=33 :\n")
    (workspace / "build.rs").write_text("fn main() {}\n")
    open_and_wait_for_the_index(nvim, workspace)
    nvim.lua("""
        vim.o.modeline = true
        vim.api.nvim_create_autocmd({ 'BufReadPost', 'FileType' }, { callback = function(event)
          vim.g.ran = (vim.g.ran or '') .. event.event .. ' '
        end })
        vim.api.nvim_create_autocmd('LspRequest', { callback = function(event)
          vim.g.width = vim.bo[event.buf].textwidth
          if vim.g.takes_it_up then vim.cmd.buffer('new.c') end
        end })""")
    assert places(ask(nvim, workspace, "symbols", "new.c")["symbols"]) == [("new.c", 0, 0)]
    assert "No language server" in ask(nvim, workspace, "symbols", "build.rs")["message"]
    assert nvim.eval("vim.g.ran") is None and nvim.eval("vim.g.width") == 0
    nvim.command("let g:takes_it_up = 1")
    ask(nvim, workspace, "symbols", "new.c")
    assert "FileType" in nvim.eval("vim.g.ran") and "fresh" in nvim.text("new.c")


def test_answers_count_bytes_and_leave_closed_files_closed(nvim, workspace):
    open_and_wait_for_the_index(nvim, workspace)
    in_bytes = {"line": 1, "character": len("/* é🙂 */ int ".encode())}
    found = ask(nvim, workspace, "definition", "main.c", position={"line": 1, "character": 24})
    assert places(found["locations"]) == [("area.c", 1, in_bytes["character"])]
    found = ask(nvim, workspace, "references", "area.c", position=in_bytes)
    assert ("main.c", 1, 24) in places(found["locations"])
    [symbol] = ask(nvim, workspace, "symbols", "area.c", query="")["symbols"]
    assert (symbol["name"], symbol["kind"]) == ("area", "function")
    assert symbol["range"]["end"]["character"] == len(SOURCES["area.c"].split("\n")[1].encode())
    assert nvim.eval(LOADED) == ["main.c"]

    nvim.keys("Goint just_typed;<Esc>")
    nvim.wait_for_text("main.c", "just_typed")
    found = nvim.wait(lambda: ask(nvim, workspace, "symbols", query="just_typed")["symbols"])
    assert places(found) == [("main.c", 2, 4)]

    nvim.wait(lambda: "@main.c#just_typed" in nvim.eval(
        "vim.fn.getcompletion('Lockstep chat @just_ty', 'cmdline')"))

    nvim.lua("""vim.api.nvim_create_autocmd('LspRequest', { callback = function(event)
        local request = event.data.request
        if request.method == 'textDocument/rename' and request.type == 'complete' then
          vim.api.nvim_buf_set_lines(0, 0, 0, true, { '// typed meanwhile' })
          return true
        end
    end })""")
    refusal = ask(nvim, workspace, "rename", "main.c", position={"line": 1, "character": 24},
                  newName="square")
    assert "main.c changed while clangd worked" in refusal["message"]
    nvim.command("split notes.txt")
    refusal = ask(nvim, workspace, "definition", "notes.txt", position=in_bytes)
    assert "No language server in Neovim" in refusal["message"]
