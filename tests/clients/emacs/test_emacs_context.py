"""What goes with a prompt: mentions, images, output, and the editor's language server."""

import io
import json

import pytest
from emacs_driver import LispError, lisp
from harness.provider import Call
from PIL import Image


def test_mentions_complete_and_attach_what_they_name(emacs, provider, workspace):
    (workspace / "src").mkdir()
    (workspace / "src/my parser.c").write_text("spaced text\n")
    (workspace / "src/lexer.c").write_text("lexer text\n")
    (workspace / "src/lexer.h").write_text("header text\n")
    provider.add("One.", "Two.")
    emacs.keys("C-c l l", ["See @myprs"], "TAB", [" and @lexer"], "TAB")
    offered = emacs('(with-current-buffer "*Completions*" (buffer-string))')
    assert "@src/lexer.c" in offered and "@src/lexer.h" in offered
    emacs.keys([".c"], "TAB")
    assert emacs.text() == 'See @"src/my parser.c" and @src/lexer.c'
    emacs.keys("C-c C-c")
    emacs.finish("One.")
    assert "spaced text" in provider.requests[0].text and "lexer text" in provider.requests[0].text
    emacs.keys("C-c l p", ["@lxr.h"], "TAB RET")
    emacs.finish("Two.")
    assert "header text" in provider.requests[1].text


def test_images_are_dropped_pasted_and_yanked(emacs, provider, scratch):
    for width, name in enumerate(["dropped one.png", "pasted one.jpg", "yanked.png"], 1):
        Image.new("RGB", (width, 1)).save(scratch / name)
    provider.add("Seen.")
    emacs.keys("C-c l l", ["Look"])
    emacs.do(f'(dnd-handle-one-url nil \'copy "file://{scratch}/dropped%20one.png")')
    emacs.do(f"(lockstep-input-paste '(xterm-paste \"'{scratch}/pasted one.jpg' \"))")
    emacs.do(f"(setq lockstep--clipboard-commands '((\"cat\" {lisp(scratch / 'yanked.png')})))")
    emacs.keys("C-c C-y")
    assert "@dropped one.png · @pasted one.jpg · @image" in emacs("(lockstep--input-line)")
    emacs.keys("C-c C-c")
    emacs.finish("Seen.")
    assert [Image.open(io.BytesIO(data)).width for data in provider.requests[0].images] == [1, 2, 3]
    (scratch / "yanked.png").write_text("only text")
    with pytest.raises(LispError, match="clipboard has no image"):
        emacs.keys("C-c C-y")


def test_output_and_files_are_attached_and_detached(emacs, provider, workspace):
    (workspace / "a.txt").write_text("file text\n")
    provider.add("One.", "Two.")
    emacs.do('(compile "echo error $((6*7))")')
    emacs.wait("(not compilation-in-progress)")
    emacs.keys("C-c l l C-c C-f", ["a.txt"], "RET C-c C-d C-c C-b RET", ["Why?"], "C-c C-c")
    emacs.finish("One.")
    assert "error 42" in provider.requests[0].text and "file text" not in provider.requests[0].text
    assert "@*compilation*" in emacs.chat()
    emacs.do('(pop-to-buffer (make-comint "sh" "sh" nil "-c" "echo shell $((7*7)); exec cat"))')
    emacs.wait('(string-search "shell 49" (with-current-buffer "*sh*" (buffer-string)))')
    emacs.keys("C-c l l C-c C-f", ["a.txt"], "RET", ["And?"], "C-c C-c")
    emacs.finish("Two.")
    assert "shell 49" in provider.requests[1].text and "file text" in provider.requests[1].text


# The background index is off since it runs only on an idle processor.
START = {
    "eglot": """(require 'cc-mode)
                (setq eglot-sync-connect t
                      eglot-server-programs '((c-mode "clangd" "--background-index=false")))
                (apply #'eglot (eglot--guess-contact))""",
    "lsp-mode": """(require 'lsp-clangd)
                   (setq lsp-auto-guess-root t lsp-auto-configure nil lsp-enable-file-watchers nil
                         lsp-client-packages nil lsp-enable-snippet nil lsp-restart 'ignore)
                   (lsp)"""}
MAIN = '#include "sum.h"\nint main(void) { /* 😀 */ return sum(1, 2); }\n'


@pytest.fixture(params=START)
def clangd(request, emacs, workspace, require_program):
    """Runs on main.c, which has a line that is not saved. sum.h is closed."""
    if request.param == "lsp-mode":
        emacs.require_from("LOCKSTEP_TEST_LSP_MODE", "lsp-mode")
    else:
        emacs.require("eglot")
    require_program("clangd")
    (workspace / ".git").mkdir()
    (workspace / "sum.h").write_text("/* 😀 */ static int sum(int a, int b) { return a + b; }\n")
    (workspace / "main.c").write_text(MAIN)
    (workspace / "compile_commands.json").write_text(json.dumps(
        [{"directory": str(workspace), "file": "main.c", "arguments": ["cc", "main.c"]}]))
    emacs.visit(workspace / "main.c")

    def start():
        emacs.do(START[request.param])
        emacs.wait("(and (lockstep--language-server) t)")
        emacs.do('(goto-char (point-max)) (insert "int twice(int a) { return sum(a, a); }\\n")')
    return start


def test_the_language_server_answers_on_unsaved_text(emacs, clangd, workspace):
    def ask(method, name, more):
        return emacs(f"(lockstep-driver-await 'editor/{method}"
                     f" '(:uri {lisp((workspace / name).as_uri())} {more}))")

    def starts(places):
        return {(place["uri"].split("/")[-1], *place["range"]["start"].values())
                for place in places}

    emacs.do("(lockstep--ensure-running (lockstep--current-server))")
    call = ":position (:line 1 :character 32)"
    with pytest.raises(LispError, match="No language server is running"):
        ask("definition", "main.c", call)
    clangd()
    assert starts(ask("definition", "main.c", call)["locations"]) == {("sum.h", 0, 19)}
    assert starts(ask("references", "main.c", call)["locations"]) >= {
        ("main.c", 1, 32), ("main.c", 2, 26)}
    [symbol] = ask("symbols", "sum.h", "")["symbols"]
    assert (symbol["name"], symbol["kind"]) == ("sum", "function")
    assert emacs('(get-file-buffer "sum.h")') is None
    with pytest.raises(LispError, match="No language server is running for a.py"):
        ask("symbols", "a.py", "")
    with pytest.raises(LispError, match="A buffer changed"):
        emacs(f"""(lockstep-driver-await 'editor/rename
                    '(:uri {lisp((workspace / 'main.c').as_uri())} {call} :newName "add")
                    (lambda () (insert " ")))""")


def test_a_second_rename_reaches_the_closed_files(emacs, clangd, provider, workspace):
    latin = b'#include "sum.h"\nint lat(void) { /* caf\xe9 */ return sum(1, 2); }\n'
    (workspace / "latin.c").write_bytes(latin)
    (workspace / "sum.h").write_text("int sum(int a, int b);\n")
    provider.add(*(Call("rename_symbol", {"symbol": old, "newName": new, "path": "main.c",
                                          "line": 2})
                   for old, new in (("sum", "add"), ("add", "plus"))), "Renamed.")
    clangd()
    emacs.prompt("Rename it twice")
    emacs.finish("Renamed.")
    assert (workspace / "latin.c").read_bytes() == latin.replace(b"sum(", b"plus(")
    assert (workspace / "sum.h").read_text() == "int plus(int a, int b);\n"
    assert emacs('(get-file-buffer "latin.c")') is None


def test_the_model_finds_and_renames_a_symbol(emacs, clangd, provider, workspace):
    provider.add("Hello.", Call("find_symbol", {"symbol": "twice", "what": "definition"}),
                 Call("rename_symbol", {"symbol": "sum", "path": "main.c", "line": 2,
                                        "newName": "add"}), "Renamed.")
    emacs.prompt("Hi")
    emacs.finish("Hello.")
    assert "find_symbol" not in provider.requests[0].tools
    clangd()
    emacs.keys("C-c l N")
    emacs.wait('(member "@main.c#twice" (lockstep--mentions (car lockstep--servers) "@twice"))')
    before = emacs.text()
    emacs.prompt("Rename it")
    emacs.finish("Renamed.")
    assert "int twice(int a)" in provider.requests[2].last_text
    assert emacs.text() == before.replace("sum(", "add(")
    assert "int add(" in (workspace / "sum.h").read_text()
    emacs.keys("C-c l u y RET")
    assert emacs.text() == before and "int sum(" in (workspace / "sum.h").read_text()
