"""The Neovim plugin keeps the server's copy of each buffer exact, and edits only what it should."""

import os
import random

import pytest
from neovim_plugin import start_fixture  # noqa: F401

PIECES = ["a", "word", " ", "é", "e\u0301", "🙂", "🙃", "日本", "\n", "\n", "\n\n"]
KEYS = ["x", "dd", "3dd", "J", "yyp", "ddP", "D", "u", "u", "<C-r>", ">>", "~", "ggdG", "dG", "dgg",
        "<C-v>jjIé<Esc>", "Vjd", ":%s/a/\\r/ge<CR>", ":%s/\\n\\n/\\r/e<CR>", ":sort<CR>", ":m0<CR>",
        ":sil! g/word/d<CR>", ":1,$t$<CR>", "i<BS><BS><Esc>", "A<C-v><C-m>x<Esc>", "g-"]


def random_text(rng, most):
    return "".join(rng.choices(PIECES, k=rng.randint(0, most)))


def type_at_random(nvim, rng):
    """Several changes in one go, which must be reported as one."""
    keys = []
    for _ in range(rng.randint(1, 3)):
        typed = rng.choice("iAoO") + random_text(rng, 5).replace("\n", "<CR>") + "<Esc>"
        keys += [f"{rng.randint(1, 12)}G", f"{rng.randint(1, 9)}|",
                 rng.choice(KEYS) if rng.random() < 0.6 else typed]
    nvim.lua("for _, keys in ipairs(...) do vim.cmd('silent! normal! ' .. vim.keycode(keys)) end",
             keys)
    return keys


def written(nvim, scratch):
    """The buffer as Neovim itself would write it."""
    nvim.command(f"silent noautocmd write! {scratch}/copy")
    return (scratch / "copy").read_bytes().decode()


def overwrite(nvim, path, content):
    digest = nvim.call("read_file", path=path)["digest"]
    return nvim.call("apply_patch", files=[{"path": path, "digest": digest, "content": content}])


def replace(nvim, path, old, new):
    digest = nvim.call("read_file", path=path)["digest"]
    edits = [{"old": old, "new": new}]
    result = nvim.call("apply_patch", files=[{"path": path, "digest": digest, "edits": edits}])
    assert result["ok"], result


@pytest.mark.parametrize("seed", range(int(os.environ.get("LOCKSTEP_TEST_SEEDS", 4))))
def test_random_typing_and_patches(start, workspace, scratch, seed):
    rng = random.Random(seed)
    ending, last = ["\n", "\r\n"][seed % 2], ["\n", ""][seed // 2 % 2]
    (workspace / "a.txt").write_bytes(f"one\n🙂 two\nthree{last}".replace("\n", ending).encode())
    nvim = start("a.txt")
    nvim.command("set nofixendofline cpoptions-=F")
    assert nvim.call("read_file", path="a.txt")["source"] == "buffer"
    for step in range(60):
        keys = type_at_random(nvim, rng)
        before = written(nvim, scratch)
        assert nvim.call("read_file", path="a.txt")["content"] == before, (step, keys)
        if step % 3 or "\r" in before.replace(ending, "") or ending not in before:
            continue
        wanted = before.replace(ending, "\n")
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(wanted))
            cut = min(at + rng.randint(0, 8), len(wanted) - 1)
            wanted = wanted[:at] + random_text(rng, 4) + wanted[cut:]
        wanted = wanted.replace("\n", ending)
        if wanted == before:
            continue
        lines = nvim.text("a.txt")
        result = overwrite(nvim, "a.txt", wanted)
        assert result["ok"] and written(nvim, scratch) == wanted, (step, before, result)
        nvim.command("silent undo")
        assert nvim.text("a.txt") == lines, step
        nvim.command("silent redo")


def test_an_edit_is_its_own_undo_step_and_keeps_the_cursor_in_insert_mode(start, workspace):
    (workspace / "a.txt").write_text("top\n🙂 old end\n")
    nvim = start("a.txt")
    nvim.keys("G$hhimine")
    replace(nvim, "a.txt", "top\n🙂 old", "top\nadded\n🙂 much newer")
    nvim.keys(" more <Esc>")
    assert nvim.text("a.txt") == "top\nadded\n🙂 much newer mine more end"
    for text in ["top\nadded\n🙂 much newer mineend", "top\n🙂 old mineend", "top\n🙂 old end"]:
        nvim.keys("u")
        assert nvim.text("a.txt") == text


def test_an_edit_at_any_other_version_is_refused_whole(start, workspace):
    nvim = start()
    documents = []
    for name in ["a.txt", "b.txt"]:
        (workspace / name).write_text("text\n")
        nvim.command(f"edit {name}")
        version = nvim.call("read_file", path=name)["version"]
        documents.append({"uri": (workspace / name).as_uri(), "version": version})

    def apply(second_version, first="_ = nil"):
        start_of_file = {"line": 0, "character": 0}
        edits = [{"range": {"start": start_of_file, "end": start_of_file}, "newText": "new "}]
        targets = [documents[0], {"uri": documents[1]["uri"], **second_version}]
        changes = [{"textDocument": target, "edits": edits} for target in targets]
        return nvim.lua(f"{first} return require('lockstep.editor')['workspace/applyEdit'](...)",
                        {"edit": {"documentChanges": changes}})["applied"]

    for wrong in [{"version": 0}, {"version": version + 1}, {}]:
        assert not apply(wrong)
    assert not apply({"version": version}, first="vim.cmd('normal! Atyped')")
    assert not apply({"version": version}, first="vim.cmd('edit!')")
    version = nvim.call("read_file", path="b.txt")["version"]
    assert not apply({"version": version}, first="vim.bo.modifiable = false")
    assert nvim.text("a.txt") == nvim.text("b.txt") == "text"
    assert apply({"version": version}, first="vim.bo.modifiable = true")
    assert nvim.text("a.txt") == nvim.text("b.txt") == "new text"


@pytest.mark.parametrize("before", [
    b"old\r\nb\r\n", b"old\nb", b"\xef\xbb\xbfold\n", b"old\r\nb\nc\r\n", b"caf\xe9 old\n", b"old"])
def test_a_clean_buffer_is_saved_byte_for_byte_with_no_formatter(start, workspace, before):
    (workspace / "a.txt").write_bytes(before)
    nvim = start("a.txt")
    nvim.command("autocmd BufWritePre * call setline(1, 'formatted')")
    assert nvim.call("read_file", path="a.txt")["source"] == "buffer"
    os.utime(workspace / "a.txt", (1, 1))
    replace(nvim, "a.txt", "old", "new")
    assert (workspace / "a.txt").read_bytes() == before.replace(b"old", b"new")
    assert not nvim.eval("vim.bo.modified") and nvim.eval("vim.bo.fixendofline")


def test_empty_and_new_files(start, workspace):
    (workspace / "a.txt").touch()
    nvim = start("a.txt")
    for content in ["text\n", "", "\n", "no ending"]:
        assert overwrite(nvim, "a.txt", content)["ok"]
        assert (workspace / "a.txt").read_text() == content
    nvim.keys(":edit new.txt<CR>inever saved<Esc>")
    assert nvim.call("read_file", path="new.txt")["content"] == "never saved\n"


def test_stray_bytes_neither_stop_the_sync_nor_move_an_edit(start, workspace):
    (workspace / "a.txt").write_text("old\n")
    nvim = start("a.txt")
    nvim.lua(r"vim.api.nvim_buf_set_text(0, 0, 0, 0, 0, { '\255\237\160\128 ' })")
    replace(nvim, "a.txt", "old", "new")
    assert nvim.eval(r"text_of('a.txt') == '\255\237\160\128 new'")


def test_reloads_renames_and_closes_are_followed(start, workspace):
    path = workspace / "a.txt"
    path.write_text("one\n")
    nvim = start("a.txt")

    def seen(name="a.txt"):
        result = nvim.call("read_file", path=name)
        return result["content"], result["source"], result["dirty"]

    seen()
    times = path.stat()
    path.write_text("two\n")
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert seen()[0] == "two\n"
    nvim.wait_for_text("a.txt", "two")
    for keys, name, expected in [
        ("A!<Esc>", "a.txt", ("two!\n", "buffer", True)),
        (":edit!<CR>", "a.txt", ("two\n", "buffer", False)),
        ("A?<Esc>:noautocmd write<CR>", "a.txt", ("two?\n", "buffer", False)),
        (":saveas b.txt<CR>A+<Esc>", "b.txt", ("two?+\n", "buffer", True)),
        ("", "a.txt", ("two?\n", "disk", False)),
        (":bdelete!<CR>", "b.txt", ("two?\n", "disk", False)),
    ]:
        nvim.keys(keys)
        assert seen(name) == expected, keys


def test_a_save_never_overwrites_another_programs_change(start, workspace):
    (workspace / "a.txt").write_text("one\n")
    nvim = start("a.txt")
    nvim.keys("A mine<Esc>")
    params = {"uri": (workspace / "a.txt").as_uri(),
              "version": nvim.call("read_file", path="a.txt")["version"]}
    (workspace / "a.txt").write_text("theirs\n")
    answer = "return require('lockstep.editor')[...](select(2, ...))"
    assert nvim.lua(answer, "document/save", params) == {"saved": False}
    nvim.lua(answer, "document/reload", params)
    assert (workspace / "a.txt").read_text() == "theirs\n" and nvim.text("a.txt") == "one mine"


def test_diagnostics_come_from_the_editor(start, workspace):
    (workspace / "a.txt").write_text("one\ntwo\n")
    (workspace / "b.txt").write_text("fine\n")
    nvim = start("a.txt")
    nvim.lua("""vim.diagnostic.set(vim.api.nvim_create_namespace('linter'), 0,
        { { lnum = 1, col = 0, message = 'two is odd', severity = 2 } })""")
    for arguments in [{}, {"path": "a.txt"}]:
        result = nvim.call("diagnostics", **arguments)
        assert [item["message"] for item in result["diagnostics"]] == ["two is odd"]
    assert not nvim.call("diagnostics", path="b.txt")["diagnostics"]


def test_another_language_server_hears_of_a_save_and_is_waited_for(start, workspace):
    (workspace / "a.txt").write_text("old\n")
    nvim = start("a.txt")
    nvim.lua("""
        vim.lsp.start({ name = 'checker', cmd = function(editor)
          local at = { line = 0, character = 0 }
          return {
            request = function(_, _, reply)
              reply(nil, { capabilities = { textDocumentSync = { save = true } } })
            end,
            notify = function(method, params)
              if method == 'textDocument/didSave' then
                _G.publish = function()
                  editor.notification('textDocument/publishDiagnostics', {
                    uri = params.textDocument.uri,
                    diagnostics = { { range = { start = at, ['end'] = at }, message = 'late' } },
                  })
                end
              end
            end,
            is_closing = function() return false end,
            terminate = function() end,
          }
        end })
    """)
    replace(nvim, "a.txt", "old", "new")
    answer = nvim.lua("""
        vim.schedule(publish)
        return require('lockstep.editor')['editor/diagnostics'](...)
    """, {"uri": (workspace / "a.txt").as_uri(), "waitMs": 600_000}, task=True)
    assert [item["message"] for item in answer["diagnostics"]] == ["late"]
