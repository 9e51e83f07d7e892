"""Editors with no plugin: stock Neovim, Helix under tmux, and the set-up that the docs give."""

import os
import re
import subprocess
import sys
import threading

import pytest
from harness.provider import STALL, Call, Reply
from neovim_driver import REPOSITORY, Neovim, wait_for

SOURCE = "# ai: rename it\na = '🙂 old'\n\n\n\n# notes\n"
# Neovim holds typing back for a moment, and then claims to have applied the edit that it skips.
REJECTIONS = ["stale", "edit_unconfirmed"]


def documented(language):
    """The set-up in docs/other-editors.md, so that what is tested is what is published."""
    page = (REPOSITORY / "docs/other-editors.md").read_text()
    return re.search(f"```{language}\n(.*?)```", page, re.DOTALL)[1]


def rename(request):
    result = request.last_result
    digest = result.get("digest") or result["error"]["files"][0]["digest"]
    edits = [{"old": "old", "new": "new 🎉"}]
    return Call("apply_patch", {"files": [{"path": "a.py", "digest": digest, "edits": edits}]})


def retry_and_then_run(request):
    """Typing can reach the server in several parts, each of which rejects a patch."""
    if not request.last_result["ok"]:
        return rename(request)
    if "output" in request.last_result:
        return "All done."
    return Call("run_command", {"command": "cat a.py"})


class StockNeovim:
    """Only its picker is replaced, as a user's picker plugin would replace it."""

    PICKER = """
        vim.ui.select = function(items, options, done)
          local labels = vim.tbl_map(options.format_item, items)
          _G.picker = { prompt = options.prompt, labels = labels, items = items, done = done }
        end
    """

    def __init__(self, require_program, workspace, env):
        self.nvim = Neovim(require_program("nvim"), workspace, env, documented("lua") + self.PICKER)
        self.nvim.command("edit a.py")
        self.nvim.wait(lambda: self.nvim.eval("#vim.lsp.get_clients({ bufnr = 0 })"))

    def append(self, text):
        self.nvim.keys(f"GA{text}<Esc>")
        self.nvim.wait_for_text("a.py", text)

    def act(self, title):
        self.nvim.keys("gggra")
        self.pick(title)

    def pick(self, title):
        labels = self.nvim.wait(lambda: self.nvim.eval("picker and picker.labels"))
        [index] = [index for index, label in enumerate(labels, 1) if title in label]
        self.nvim.lua("local it = picker; _G.picker = nil; it.done(it.items[...], ...)", index)

    def screen(self):
        return "\n".join(self.nvim.eval("""{
            text_of('a.py'), text_of('.txt'), vim.fn.execute('messages'), vim.lsp.status(),
            picker and picker.prompt or '' }""") + [self.nvim.notifications()])

    def save(self):
        self.nvim.command("write")

    def close(self):
        assert "traceback" not in self.nvim.close()


class Helix:
    def __init__(self, require_program, workspace, env):
        helix, tmux = require_program("hx"), require_program("tmux")
        config = workspace.parent / "home/.config/helix"
        config.mkdir(parents=True)
        (config / "languages.toml").write_text(documented("toml"))
        (config / "config.toml").write_text("editor.lsp.display-progress-messages = true\n")
        self.command = [tmux, "-u", "-S", workspace.parent / "tmux", "-f", os.devnull]
        self.log = log = config / "log"
        subprocess.run([*self.command, "new-session", "-d", "-x", "160", "-y", "50",
                        helix, "-v", "--log", log, "a.py"], cwd=workspace, env=env, check=True)
        self.wait_to_open("a.py")

    def wait_to_open(self, name):
        """Until Helix has told Lockstep of the file."""
        wait_for(lambda: self.log.exists() and re.search(
            f'textDocument/didOpen.*"uri":"[^"]*{name}', self.log.read_text()), self.screen)

    def tmux(self, *words):
        return subprocess.run([*self.command, *words], check=True, capture_output=True,
                              encoding="utf-8").stdout

    def keys(self, *keys):
        self.tmux("send-keys", *keys)

    def wait_to_show(self, text):
        wait_for(lambda: text in self.screen(), self.screen)

    def append(self, text):
        self.keys("geA", text)
        self.wait_to_show(text)
        self.keys("Escape")
        self.wait_to_show("NOR")

    def act(self, title):
        self.keys("gg", "Space", "a")
        self.pick(title)

    def pick(self, title):
        entries = wait_for(lambda: title in (screen := self.screen()) and [
            line for line in screen.splitlines() if "Lockstep: " in line], self.screen)
        [index] = [index for index, entry in enumerate(entries) if title in entry]
        self.keys(*["Down"] * index, "Enter")

    def screen(self):
        return self.tmux("capture-pane", "-p")

    def save(self):
        self.keys(":write", "Enter")
        self.wait_to_show("written")

    def close(self):
        self.tmux("kill-server")


@pytest.fixture
def open_in(require_program, binary, workspace, env, configure, provider):
    opened = []

    def start(editor, ending="\n", **settings):
        configure({**provider.settings(), **settings})
        (workspace / ".git").mkdir()
        (workspace / "a.py").write_bytes(SOURCE.replace("\n", ending).encode())
        (workspace.parent / "bin").mkdir()
        (workspace.parent / "bin/lockstep").symlink_to(binary)
        env["PATH"] = f"{workspace.parent}/bin:{env['PATH']}"
        opened.append(editor(require_program, workspace, env))
        return opened[-1]

    yield start
    for editor in opened:
        editor.close()


def wait_to_show(editor, text):
    wait_for(lambda: text in editor.screen(), editor.screen)


@pytest.mark.parametrize("ending", ["\n", "\r\n"], ids=["lf", "crlf"])
@pytest.mark.parametrize("kind", [StockNeovim, Helix])
def test_typing_through_a_turn_loses_nothing(open_in, provider, workspace, kind, ending):
    typed_again = threading.Event()
    provider.add(
        Call("read_file", {"path": "a.py"}),
        lambda request: Reply(text=[typed_again], calls=[rename(request)]))
    provider.default = retry_and_then_run
    editor = open_in(kind, ending)
    editor.append(" é🙂 first")
    editor.act("Lockstep: rename it")
    assert "é🙂 first" in provider.wait_for_requests(2).last_text
    wait_to_show(editor, "Read a.py")

    editor.append(" second")
    typed_again.set()
    assert provider.wait_for_requests(3).last_result["error"]["code"] in REJECTIONS
    wait_to_show(editor, "All done.")
    typed = SOURCE.replace("notes", "notes é🙂 first second").replace("\n", ending)
    assert provider.requests[-1].last_result["output"] == typed.replace("old", "new 🎉")
    assert (workspace / "a.py").read_bytes() == SOURCE.replace("\n", ending).encode()

    editor.append(" third")
    editor.act("Lockstep: undo")
    wait_to_show(editor, "Undid")
    editor.save()
    assert (workspace / "a.py").read_bytes() == typed.replace("second", "second third").encode()


@pytest.mark.skipif(sys.platform != "linux", reason="drafts need Linux")
def test_helix_merges_a_draft_into_what_was_typed_meanwhile(open_in, provider, workspace):
    seen = threading.Event()
    provider.add(Call("read_file", {"path": "a.py"}), rename, Reply([seen, "Drafted."]))
    editor = open_in(Helix)
    editor.act("Lockstep: in a draft")
    wait_to_show(editor, "Edit a.py")
    seen.set()
    wait_to_show(editor, "is ready")
    editor.append(" typed")
    assert "new 🎉" not in editor.screen()
    editor.act("Lockstep: review draft")
    editor.wait_to_open("draft-")
    editor.keys(":buffer-close", "Enter")
    wait_to_show(editor, "notes typed")
    editor.act("Lockstep: merge draft")
    wait_to_show(editor, "Merged 1 file")
    editor.save()
    assert (workspace / "a.py").read_text() == SOURCE.replace("notes", "notes typed").replace(
        "old", "new 🎉")


def test_neovim_asks_for_approval_in_its_picker(open_in, provider, workspace):
    provider.add(Call("run_command", {"command": "touch made"}), "A long\nanswer.")
    editor = open_in(StockNeovim, mode="ask")
    editor.act("Lockstep: rename it")
    wait_to_show(editor, "touch made")
    # An answer that comes too fast to have been meant is asked for again.
    editor.nvim.wait(lambda: editor.pick("Allow once") if editor.nvim.eval("picker ~= nil")
                     else "A long\nanswer." in editor.nvim.text(".txt"))
    assert (workspace / "made").exists()
    assert editor.nvim.eval("vim.fn.expand('%:t')") == "a.py"


def test_helix_is_asked_for_approval_through_code_actions(open_in, provider, workspace):
    provider.add(Call("run_command", {"command": "touch denied"}),
                 Call("run_command", {"command": "touch made"}),
                 Call("read_file", {"path": "a.py"}), rename, "First line.\n\nLast line.")
    editor = open_in(Helix, mode="ask")
    editor.act("Lockstep: rename it")
    wait_to_show(editor, "code actions: Run touch denied")
    editor.act("Lockstep: Deny")
    wait_to_show(editor, "code actions: Run touch made")
    editor.act("Lockstep: Allow once")
    wait_to_show(editor, "code actions: Edit a.py")
    assert (workspace / "made").exists() and not (workspace / "denied").exists()

    editor.keys("Space", "a")
    wait_to_show(editor, "Lockstep: Deny")
    assert "Allow" not in editor.screen()
    editor.pick("(show)")
    wait_to_show(editor, "+a = ")
    editor.wait_to_open("/shown/")
    editor.act("Lockstep: Allow once")
    wait_to_show(editor, "First line.")
    editor.keys(":quit", "Enter")
    editor.act("Lockstep: show the whole answer")
    wait_to_show(editor, "3  Last line.")
    assert provider.requests[-1].last_result["ok"]


@pytest.mark.parametrize("kind", [StockNeovim, Helix])
def test_a_turn_can_be_cancelled(open_in, provider, kind):
    provider.add(STALL)
    editor = open_in(kind)
    editor.act("Lockstep: rename it")
    provider.wait_for_requests(1)
    editor.act("Lockstep: cancel")
    wait_to_show(editor, "Cancelled.")


def test_a_diagnostic_can_be_fixed(open_in, provider):
    provider.add("Fixed it.")
    editor = open_in(StockNeovim)
    editor.nvim.lua("""
        local at = { line = 0, character = 0 }
        vim.lsp.diagnostic.on_publish_diagnostics(nil, {
          uri = vim.uri_from_bufnr(0),
          diagnostics = { { range = { start = at, ['end'] = at }, message = 'missing docstring' } },
        }, { client_id = vim.lsp.get_clients()[1].id })
    """)
    editor.act("Lockstep: fix missing docstring")
    wait_to_show(editor, "Fixed it.")
    assert "line 1 of a.py:\n\nmissing docstring" in provider.requests[0].prompt
