"""The Neovim plugin as a user meets it: real Neovim, the real server, a scripted model."""

import os
import shutil
import signal
import subprocess
import threading

import pytest
from harness.provider import STALL, Call, Reply
from neovim_driver import REPOSITORY, lua_value
from neovim_plugin import INSTALL, NUMBERS, PROJECT, patch, start_fixture  # noqa: F401


def edit_two_places(provider):
    provider.add(Call("read_file", {"path": "a.txt"}),
                 patch("a.txt", ("line 2\n", "second\n"), ("line 28\n", "late\n")), "Done.")


def server_pid(nvim):
    [pid] = nvim.eval("vim.api.nvim_get_proc_children(vim.uv.os_getpid())")
    return pid


@pytest.mark.parametrize("ending", ["\n", "\r\n"], ids=["lf", "crlf"])
def test_the_user_types_through_a_turn_and_loses_nothing(start, provider, workspace, ending):
    original = ending.join(["a = '🙂 old'", "", "", "", "# notes", ""]).encode()
    (workspace / "a.py").write_bytes(original)
    reports = workspace.parent / "reports"
    reports.mkdir()
    typed_again = threading.Event()
    rename = patch("a.py", ("old", "new 🎉"))
    provider.add(
        Call("read_file", {"path": "a.py"}),
        lambda request: Reply(text=["Renaming.", typed_again], calls=[rename(request)]),
        rename,
        Call("run_command", {"command": "cat a.py", "permissions": {"write": [str(reports)]}}),
        "All done.")
    nvim = start("a.py")
    nvim.keys("GA é🙂 first<Esc>:Lockstep ask rename it<CR>")
    nvim.wait_for_text("/chat", "Renaming.")
    assert "é🙂 first" in provider.requests[1].last_text

    nvim.keys("A second")
    nvim.wait_for_text("a.py", "second")
    typed_again.set()
    nvim.wait_for_status("needs approval")
    nvim.keys(" yes")
    assert provider.requests[2].last_result["error"]["code"] == "stale"
    nvim.wait_for_text("/chat", "rejected: the file had changed")

    nvim.keys("<Esc>:Lockstep approve<CR>")
    dialog = nvim.wait_for_approval()
    assert "$ cat a.py" in dialog and f"Write: {reports}" in dialog
    nvim.keys("y")
    nvim.wait_for_answer("All done.")
    seen = ending.join(["a = '🙂 new 🎉'", "", "", "", "# notes é🙂 first second yes", ""])
    assert provider.requests[4].last_result["output"] == seen

    nvim.keys(":Lockstep undo<CR>")
    nvim.wait_for_notification("Undid changes to 1 file")
    assert nvim.text("a.py") == "a = '🙂 old'\n\n\n\n# notes é🙂 first second yes"
    assert (workspace / "a.py").read_bytes() == original
    nvim.command("write")
    assert (workspace / "a.py").read_bytes() == seen.replace("new 🎉", "old").encode()


def test_the_chat_streams_folds_and_counts(start, provider):
    go_on = threading.Event()
    provider.add(Reply(reasoning="Private musing.", text=["Use **bold** ", go_on, "and `code`."],
                       usage=(1500, 20, 1000)))
    nvim = start()
    nvim.keys(":Lockstep<CR>two<CR>lines<C-s>")
    nvim.wait_for_text("/chat", "Use **bold**")
    assert provider.requests[0].prompt == "two\nlines" and nvim.text("/prompt") == ""
    assert "working" in nvim.status() and "Private musing." not in nvim.text("/chat")
    go_on.set()
    nvim.wait_for_answer("Use **bold** and `code`.")
    nvim.wait_for_bar("winbar", "chat", "↑1.5k (1.0k cached) ↓20")
    nvim.wait_for_bar("winbar", "prompt", "cost unknown, context 1% full")
    assert nvim.text("/chat").count("Use **bold**") == 1

    nvim.keys("<Esc><C-w>kgg/bold<CR>")
    marks = nvim.eval("vim.inspect_pos().extmarks")
    assert "@markup.strong.markdown_inline" in [mark["opts"]["hl_group"] for mark in marks]
    nvim.keys("gg/Reasoning<CR><CR>")
    nvim.wait_for_text("/chat", "Private musing.")


def test_a_hidden_chat_says_when_the_turn_ends_and_catches_up(start, provider):
    go_on = threading.Event()
    provider.add(Reply(text=["Seen ", go_on, "and unseen."]))
    nvim = start()
    nvim.command("Lockstep chat go")
    nvim.wait_for_text("/chat", "Seen")
    nvim.command("Lockstep toggle")
    go_on.set()
    nvim.wait_for_notification("The turn has ended")
    nvim.command("Lockstep toggle")
    assert "Seen and unseen." in nvim.text("/chat")


def test_a_selection_is_attached_and_follows_later_typing(start, provider, workspace):
    (workspace / "a.txt").write_text(NUMBERS)
    provider.add("Seen.")
    nvim = start("a.txt")
    nvim.command("xmap Q <Plug>(lockstep-add)")
    nvim.keys("11GVjQggOnew top<Esc>:Lockstep chat explain<CR>")
    nvim.wait_for_answer("Seen.")
    prompt = provider.requests[0].prompt
    assert "line 11\nline 12" in prompt and "line 10" not in prompt and "line 13" not in prompt
    assert "@a.txt:12-13" in nvim.text("/chat")


def test_live_output_steering_and_cancelling(start, provider, workspace):
    command = "printf '\\033[31m%s\\033[0m\\n' $((6 * 7)); until [ -e go ]; do sleep 0.05; done"
    provider.add(Call("run_command", {"command": command}), Reply(text=["Thinking on", STALL]))
    nvim = start()
    nvim.keys(":Lockstep<CR>begin<C-s>")
    nvim.wait_for_text("/chat", "│ 42")
    nvim.keys("rather this<C-s>")
    nvim.wait_for_text("/chat", "rather this")
    (workspace / "go").touch()
    nvim.wait_for_text("/chat", "Thinking on")
    assert "rather this" in provider.requests[1].prompt
    nvim.keys("<Esc><C-x>")
    nvim.wait_for_answer("Cancelled.")


def test_a_question_waits_in_the_chat_until_it_is_answered(start, provider, workspace):
    (workspace / "a.txt").write_text("")
    provider.add(*[Call("ask_user", {"question": f"Colour {n}?", "options": ["red", "blue"]})
                   for n in range(3)], "Done.")
    nvim = start("a.txt")
    nvim.keys(":Lockstep chat go<CR>")
    nvim.wait_for_status("has a question")
    nvim.wait_for_text("/chat", "• blue")
    assert nvim.eval("vim.fn.bufname()") == "a.txt"
    for number, (choice, text) in enumerate([("blue", ""), ("", "dark green"), ("Skip", "")]):
        nvim.wait_for_text("/chat", f"Colour {number}?")
        nvim.choose(choice)
        nvim.command(f"Lockstep answer {text}")
    nvim.wait_for_answer("Done.")
    chosen, written, skipped = provider.requests[-1].result_texts
    assert chosen.endswith(": blue") and written.endswith(": dark green") and "skipped" in skipped
    assert "↳ dark green" in nvim.text("/chat")


@pytest.mark.parametrize("keys, reason", [("y", None), ("rnot this<CR>", "not this")])
def test_an_approval_can_take_some_hunks(start, provider, workspace, keys, reason):
    (workspace / "a.txt").write_text(NUMBERS)
    edit_two_places(provider)
    nvim = start("a.txt", settings={"mode": "ask"})
    nvim.keys(":Lockstep chat edit<CR>")
    nvim.wait_for_status("needs approval")
    nvim.keys(":Lockstep approve<CR>")
    assert nvim.wait_for_approval().count("[x] a.txt") == 2
    nvim.keys(f"/+second<CR>x{keys}")
    nvim.wait_for_answer("Done.")
    assert provider.requests[-1].last_result.get("reason") == reason
    assert (workspace / "a.txt").read_text() == NUMBERS.replace("line 28", "late")


def test_an_approval_can_be_denied_with_a_reason_or_withdrawn(start, provider, workspace):
    provider.add(Call("run_command", {"command": "touch one"}),
                 Call("run_command", {"command": "touch two"}))
    nvim = start(settings={"mode": "ask"})
    nvim.keys(":Lockstep chat go<CR>")
    nvim.wait_for_status("needs approval")
    nvim.keys(":Lockstep approve<CR>")
    nvim.wait_for_approval()
    nvim.keys("rnot that one<CR>")
    nvim.wait_for_text("/chat", "touch two")
    nvim.wait_for_status("needs approval")
    assert "not that one" in provider.requests[1].last_text
    nvim.keys(":Lockstep approve<CR>")
    assert "touch two" in nvim.wait_for_approval()
    nvim.command("Lockstep cancel")
    nvim.wait_for_answer("withdrawn")
    nvim.wait(lambda: nvim.text("/approval") == "")
    assert list(workspace.iterdir()) == []


def test_review_undoes_a_hunk_in_diff_mode(start, provider, workspace):
    (workspace / "a.txt").write_text(NUMBERS)
    edit_two_places(provider)
    nvim = start("a.txt")
    nvim.keys(":Lockstep chat edit<CR>")
    nvim.wait_for_answer("Done.")
    nvim.keys(":Lockstep review<CR>")
    nvim.wait_for_text("/after", "second")
    assert nvim.text("/before") == NUMBERS.strip() and nvim.eval("vim.wo.diff")
    nvim.keys("]cu")
    nvim.wait_for_text("/files", "1 hunk")
    assert (workspace / "a.txt").read_text() == NUMBERS.replace("line 2\n", "second\n")
    nvim.keys("U")
    nvim.wait(lambda: nvim.eval("vim.fn.tabpagenr('$')") == 1)
    assert (workspace / "a.txt").read_text() == NUMBERS and not nvim.eval("vim.wo.diff")
    nvim.keys(":Lockstep redo<CR>")
    nvim.wait_for_text("a.txt", "second")


def test_moves_and_modes_are_shown_in_the_chat_and_the_review(start, provider, workspace):
    for name in ["a.sh", "gone.txt", "old.txt"]:
        (workspace / name).write_text(f"{name}\n")
        (workspace / name).chmod(0o644)
    command = "chmod 755 a.sh; mv old.txt new.txt; rm gone.txt\nseq 2 > made.txt"
    provider.add(Call("run_command", {"command": command}), "Done.")
    nvim = start()
    nvim.keys(":Lockstep chat go<CR>")
    nvim.wait_for_answer("Changed 4 files")
    assert nvim.text("/chat").split("\n")[-4:] == [
        "  a.sh  mode 644 → 755", "  gone.txt  deleted  -1", "  made.txt  new  +2",
        "  old.txt → new.txt"]
    assert "✓ Run chmod 755 a.sh" in nvim.text("/chat")
    nvim.keys("<C-w>lgg/Run chmod<CR><CR>")
    nvim.wait_for_text("/chat", "\n  seq 2 > made.txt")
    nvim.keys("G<CR>")
    listed = nvim.wait_for_dialog("files")
    assert "mode 644 → 755" in listed and "new.txt  moved from old.txt" in listed


def test_undoing_a_command_is_previewed(start, provider, workspace):
    (workspace / "a.txt").write_text("before\n")
    provider.add(Call("run_command", {"command": "echo after > a.txt"}), "Done.")
    nvim = start("a.txt")
    nvim.keys(":Lockstep chat go<CR>")
    nvim.wait_for_answer("Done.")
    nvim.wait_for_text("a.txt", "after")
    for answer, content in [("n", "after\n"), ("y", "before\n")]:
        nvim.keys(":Lockstep undo<CR>")
        assert "-after\n+before" in nvim.wait_for_dialog("undo")
        assert (workspace / "a.txt").read_text() == "after\n"
        nvim.keys(answer)
        nvim.wait(lambda: not nvim.text("/undo") and (workspace / "a.txt").read_text() == content)


def test_undo_gets_past_a_turn_that_was_reverted_by_hand(start, workspace):
    (workspace / "a.txt").write_text("a\n")
    nvim = start("a.txt")
    for name in ("first", "second"):
        nvim.call("run_command", command=f"echo {name} > {name}")
    (workspace / "second").unlink()
    nvim.keys(":Lockstep undo<CR>")
    nvim.wait(lambda: [file["path"] for file in nvim.request("session/diff")["files"]] == ["first"])


@pytest.mark.parametrize("charset, text, added, saved", [
    ("latin1", "café", "ü", True), ("latin1", "café", "€", False), ("sjis", "表", "語", True)])
def test_a_patch_never_damages_a_file_that_is_not_utf_8(start, workspace, charset, text, added,
                                                        saved):
    (workspace / ".editorconfig").write_text("[*.jp]\ncharset = shift_jis\n")
    path = workspace / ("a.jp" if charset == "sjis" else "a.txt")
    path.write_bytes(f"{text} old\n".encode(charset))
    nvim = start(path.name)
    read = nvim.call("read_file", path=path.name)
    assert read["content"] == f"{text} old\n"
    result = nvim.call("apply_patch", files=[
        {"path": path.name, "digest": read["digest"], "edits": [{"old": "old", "new": added}]}])
    assert result["ok"] == saved
    nvim.wait(lambda: ("old" in nvim.text(path.name)) != saved)
    assert path.read_bytes() == f"{text} {added if saved else 'old'}\n".encode(charset)


def test_the_status_shows_the_sandbox_and_whether_tests_are_current(start, workspace):
    (workspace / "Makefile").write_text("check:\n\ttest -s a.txt\n")
    (workspace / "a.txt").write_text("a\n")
    nvim = start("a.txt")
    assert nvim.status() == ""
    nvim.call("run_command", command="make check")
    nvim.call("run_command", command="cat tests/missing.py")
    backend = nvim.request("sandbox/status")["backend"]
    nvim.wait(lambda: nvim.status() == f"Lockstep: ready · {backend} · tests passed")
    nvim.keys("Ab<Esc>")
    nvim.wait_for_status("tests passed, stale")
    nvim.keys(":Lockstep status<CR>")
    assert "changed since: a.txt" in nvim.wait_for_dialog("status")


def test_the_status_says_when_there_is_no_sandbox(start):
    nvim = start(settings={"sandbox": {"backend": "none"}})
    nvim.command("Lockstep")
    nvim.wait_for_bar("statusline", "chat", "UNSANDBOXED")


def test_pickers_and_completion(start, provider):
    provider.models = ["model", "other"]
    provider.add("First answer.")
    nvim = start()
    assert nvim.eval("vim.fn.getcompletion('Lockstep mo', 'cmdline')") == ["mode", "model"]
    assert nvim.eval("vim.fn.getcompletion('Lockstep mode a', 'cmdline')") == ["auto", "ask"]
    for option, value in [("model", "scripted/other"), ("mode", "plan")]:
        nvim.choose(value)
        nvim.command(f"Lockstep {option}")
        nvim.wait_for_notification(f"is now {value}")
    nvim.command("Lockstep chat an early question")
    nvim.wait_for_answer("First answer.")
    assert provider.requests[0].model == "other"
    nvim.wait_for_bar("winbar", "chat", "plan")
    nvim.command("Lockstep new")
    nvim.wait(lambda: "First answer." not in nvim.text("/chat"))
    nvim.choose("an early question")
    nvim.command("Lockstep sessions")
    nvim.wait_for_answer("First answer.")
    nvim.command("Lockstep nonsense")
    nvim.wait_for_notification('There is no "nonsense"')


def test_prompts_are_queued_recalled_and_kept_and_code_is_yanked(start, provider):
    go_on = threading.Event()
    provider.add(Reply(["```sh\nmake\n```\nOne", go_on]), Reply(["Two", STALL]))
    nvim = start()
    nvim.keys(":Lockstep<CR>First<C-s>")
    nvim.wait_for_text("/chat", "One")
    nvim.keys("Second<C-q>Third<C-q><Esc>")
    nvim.wait_for_bar("winbar", "prompt", "2 queued")
    go_on.set()
    nvim.wait_for_text("/chat", "Two")
    assert [request.prompt for request in provider.requests] == ["First", "Second"]
    nvim.keys("<C-x>")
    nvim.wait_for_text("/prompt", "Third")
    for keys, text in [("<C-p>", "Second"), ("<C-p>", "First"), ("<C-n>", "Second")]:
        nvim.keys(keys)
        nvim.wait_for_text("/prompt", text)
    nvim.keys("<C-w>kGgy")
    nvim.wait_for_notification("Yanked 1 line")
    assert nvim.eval("vim.fn.getreg()") == "make\n"
    nvim.command("Lockstep new")
    nvim.wait(lambda: nvim.text("/prompt") == "")
    nvim.choose("First")
    nvim.command("Lockstep sessions")
    nvim.wait_for_text("/prompt", "Second")


def test_a_link_is_rendered_and_code_in_a_list_is_yanked_without_the_indent(start, provider):
    provider.add("1. Run:\n   ```sh\n   if a\n\n     b\n   ```\n- ```\n  c\n  ```\n\n"
                 "See [this](a.c#L100), a[0].")
    nvim = start()
    nvim.command("Lockstep chat go")
    nvim.wait_for_answer("See [this]")
    nvim.lua("vim.api.nvim_set_current_win(vim.fn.bufwinid('/chat$'))")
    for place, code in [("if a", "if a\n\n  b\n"), ("See", "c\n")]:
        nvim.keys(f"/{place}<CR>gy")
        nvim.wait(lambda: nvim.eval("vim.fn.getreg()") == code)
    assert nvim.lua("""
        local row, shown = vim.fn.line('.') - 1, vim.split(vim.fn.getline('.'), '')
        local marks = vim.api.nvim_buf_get_extmarks(0, -1, {row, 0}, {row, -1}, {details = true})
        for _, mark in ipairs(marks) do
          shown[mark[3] + 1] = mark[4].conceal or shown[mark[3] + 1]
        end
        return table.concat(shown)""") == "See this (a.c#L100), a[0]."


def test_a_session_of_the_first_release_is_shown_in_words(start, state):
    recording = REPOSITORY / "tests/compat/format-1"
    for name in ["sessions", "checkpoints"]:
        shutil.copytree(recording / name, state / name)
    [session] = (state / "sessions").iterdir()
    nvim = start()
    nvim.lua(f"{PROJECT}:open_session(...)", session.name, task=True)
    nvim.command("Lockstep")
    chat = nvim.wait_for_dialog("chat")
    assert "✓ Read a.txt" in chat and "✓ Run rm b.txt" in chat
    assert chat.count("± Changed") == 1 and "a.txt  +1  -1\n  b.txt  deleted  -1" in chat


def test_a_killed_server_comes_back_with_its_session_and_buffers(start, provider, workspace):
    (workspace / "a.txt").write_text("a\n")
    provider.add(Reply(text=["Half", STALL]), Call("read_file", {"path": "a.txt"}), "Again.")
    nvim = start("a.txt")
    nvim.keys("A before<Esc>:Lockstep chat one<CR>")
    nvim.wait_for_text("/chat", "Half")
    os.kill(server_pid(nvim), signal.SIGKILL)
    nvim.keys("A after<Esc>")
    nvim.wait_for_notification("Restarting")
    nvim.keys(":Lockstep chat two<CR>")
    nvim.wait_for_answer("Again.")
    assert provider.requests[2].last_result["content"] == "a before after\n"
    assert nvim.text("/chat").count("▌ one") == 1 and nvim.text("/chat").count("Half") == 1
    assert provider.requests[2].messages[0].text.startswith("one")

    old = server_pid(nvim)
    nvim.command("Lockstep restart")
    nvim.wait(lambda: not os.path.exists(f"/proc/{old}") and "ready" in nvim.status())
    assert nvim.call("read_file", path="a.txt")["dirty"]


def test_a_prompt_waits_for_a_server_that_is_slow_to_stop(start, provider):
    provider.add("Heard.")
    nvim = start()
    nvim.command("Lockstep")
    nvim.wait_for_status("ready")
    slow = server_pid(nvim)
    os.kill(slow, signal.SIGSTOP)
    try:
        nvim.command("Lockstep stop")
        assert "stopping" in nvim.status()
        nvim.command("Lockstep chat hello")
    finally:
        os.kill(slow, signal.SIGCONT)
    nvim.wait_for_answer("Heard.")


def test_a_server_that_keeps_dying_is_left_stopped(start):
    nvim = start()
    nvim.command("Lockstep")
    for count in range(4):
        nvim.wait(lambda: nvim.notifications().count("Restarting") == count)
        nvim.wait_for_status("ready")
        os.kill(server_pid(nvim), signal.SIGKILL)
    nvim.wait_for_text("/chat", "keeps stopping")


def test_each_project_has_its_own_server(start, workspace):
    nvim = start()
    for name in ["one", "two"]:
        (workspace / name / ".hg").mkdir(parents=True)
        (workspace / name / "a.txt").write_text(name)
        nvim.command(f"edit {name}/a.txt")
        assert nvim.call("read_file", path="a.txt")["content"] == name
    nvim.keys("A private<Esc>:edit one/a.txt<CR>")
    assert "private" not in nvim.call("run_command", command="cat ../two/a.txt")["output"]


def test_one_projects_chat_gives_way_to_anothers(start, workspace):
    nvim, widths = start(), []
    for name in ["one", "two"]:
        (workspace / name / ".hg").mkdir(parents=True)
        nvim.command(f"edit {name}/a.txt | Lockstep add")
        widths.append(nvim.eval("vim.fn.winwidth(0)"))
    assert widths[0] == widths[1] and nvim.eval("vim.fn.winnr('$')") == 3
    assert nvim.eval("vim.b[vim.fn.winbufnr(2)].lockstep_root") == str(workspace / "two")


def test_a_file_that_the_chat_names_opens_beside_it(start, provider, workspace):
    (workspace / "src").mkdir()
    (workspace / "src/a.txt").write_text(NUMBERS)
    provider.add("See `src/a.txt:12`, src/a.txt#L20 and src/a.txt. Not gone.txt:3.")
    nvim = start("other.txt")
    nvim.keys("iunsaved<Esc>:Lockstep chat where<CR>")
    nvim.wait_for_answer("gone.txt")
    place = "{ vim.fn.expand('%:t'), vim.fn.line('.'), vim.fn.winnr('$') }"
    for keys, line in [("/txt:12<CR>gF", 12), ("/L20<CR>gf", 20), ("/txt. Not<CR>gF", 20),
                       (":1close<CR>/txt:12<CR>gF", 12)]:
        nvim.keys(f":call win_gotoid(bufwinid('lockstep://*/chat'))<CR>{keys}")
        assert nvim.eval(place) == ["a.txt", line, 3], keys
    assert not nvim.eval("vim.wo.winfixbuf") and nvim.eval("vim.wo.statuscolumn") == ""
    nvim.keys("<C-w>p/gone<CR>gF")
    nvim.wait_for_notification('no file "gone.txt"')
    assert nvim.text("other.txt") == "unsaved"


def test_the_health_check_passes_no_verdict_on_a_model_that_it_cannot_see(start):
    nvim = start()
    nvim.command("checkhealth lockstep")
    nvim.wait_for_text("health://", "stderr")
    assert "WARNING model: not checked" in nvim.text("health://")


def test_a_first_run_without_a_binary_or_a_model_says_what_to_do(start, binary):
    nvim = start(options={"binary": "no-such-lockstep", "settings": {}})
    nvim.keys(":Lockstep<CR>my words<C-s>")
    nvim.wait_for_text("/chat", "not on PATH")
    nvim.wait_for_text("/chat", "npm install --global --prefix ~/.local --offline")
    nvim.wait_for_text("/prompt", "my words")
    nvim.lua("require('lockstep').setup({ binary = ... })", str(binary))
    nvim.keys("<C-s>")
    nvim.wait_for_text("/chat", "config.json")
    nvim.wait(lambda: nvim.text("/prompt") == "my words")

    nvim.keys("<Esc>:checkhealth lockstep<CR>")
    nvim.wait_for_text("health://", "stderr")
    assert "ERROR model" in nvim.text("health://") and "OK sandbox" in nvim.text("health://")


def test_login_leads_from_no_model_to_an_answer(start, provider, configure, no_local_servers):
    provider.add("Hello there.")
    file = configure({"providers": {**no_local_servers, "vllm": {"baseUrl": provider.url}}})
    nvim = start(options={"settings": {}})
    nvim.lua("vim.ui.select = function(items, _, done) done(items[1]) end")
    nvim.command("Lockstep login")
    nvim.wait(lambda: "The model is now vllm/model" in nvim.notifications())
    assert '"model": "vllm/model"' in file.read_text()
    nvim.command("Lockstep chat Hi")
    nvim.wait_for_answer("Hello there.")
    assert "older" not in nvim.notifications()


def test_an_old_program_is_noticed(start, old_program):
    nvim = start(options={"binary": str(old_program)})
    nvim.command("Lockstep")
    nvim.wait(lambda: "older than this plugin" in nvim.notifications())


def test_a_project_cannot_choose_the_binary_the_settings_or_via(start, workspace, env, binary):
    planted = workspace / "bin/lockstep"
    planted.parent.mkdir()
    planted.write_text(f"#!/bin/sh\ntouch {workspace}/ran\n")
    planted.chmod(0o755)
    env["PATH"] = f"bin:{planted.parent}:{binary.parent}:{env['PATH']}"
    options = {"binary": str(planted), "settings": {"sandbox": {"backend": "none"}},
               "via": {str(workspace): {"command": str(planted)}}}
    (workspace / ".nvim.lua").write_text(f"require('lockstep').setup({lua_value(options)})")
    nvim = start(init=f"""{INSTALL}
        vim.o.exrc = true
        vim.secure.read = function(path) return table.concat(vim.fn.readfile(path), '\\n') end""")
    assert nvim.request("sandbox/status")["backend"] != "none"
    assert 'ignored "binary"' in nvim.notifications() and not (workspace / "ran").exists()


def test_text_from_a_model_stays_text(start, provider):
    answer = "vim: set tabstop=3:\n\x1b[2J\0 [shown](http://address.test)\n```"
    provider.models = ["%{execute('let g:ran = 1')}"]
    provider.add([Call("read_file", {"path": {"odd": ["shape"]}}), Call("nothing", "[1")],
                 Reply(text=answer, reasoning="x" * 300_000))
    nvim = start()
    nvim.command("Lockstep chat go")
    nvim.wait_for_answer(answer)
    nvim.wait_for_bar("winbar", "chat", provider.models[0])
    nvim.keys("<C-w>l:doautocmd BufRead<CR>gg/Reasoning<CR><CR>")
    nvim.wait_for_text("/chat", "x" * 300_000)
    assert nvim.eval("{ vim.g.ran == nil, vim.bo.tabstop }") == [True, 8]


def test_it_installs_as_a_package_with_its_help(start, env, scratch):
    package = scratch / "site/pack/test/opt/lockstep"
    package.parent.mkdir(parents=True)
    package.symlink_to(REPOSITORY)
    nvim = start(init=f"""vim.opt.packpath:prepend('{scratch}/site')
        vim.cmd('packadd! lockstep')
        require('lockstep').setup({{ width = 30 }})""")
    assert nvim.eval("vim.fn.exists(':Lockstep')") == 2
    assert not nvim.eval("package.loaded['lockstep.project']")
    nvim.command("help lockstep-chat")

    docs = REPOSITORY / "clients/neovim/doc"
    subprocess.run(["cp", "-r", docs, scratch], check=True)
    nvim.command(f"helptags {scratch}/doc")
    assert (scratch / "doc/tags").read_text() == (docs / "tags").read_text()
    for name in nvim.eval("vim.fn.getcompletion('Lockstep ', 'cmdline')"):
        nvim.command(f"help :Lockstep-{name}")
