"""The web page beside other tabs, and beside other processes that hold its sessions."""

import contextlib
import fcntl
import http.client
import json
import os
import select
import signal
import threading

import pytest
from browser.chromium import until
from browser.site import prompt
from harness.provider import STALL, Call, Reply
from harness.rpc import TIMEOUT
from harness.tmux import Tmux
from neovim_plugin import start_fixture  # noqa: F401
from web_page import (blank_page_fixture, browser_fixture, page_fixture,  # noqa: F401
                      pictures, site_fixture)


def is_locked(state, session):
    with (state / "sessions" / session / "events.jsonl").open() as log:
        try:
            fcntl.flock(log, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def row(page, title):
    return page.locator("nav .row", hasText=title)


def test_many_tabs_share_one_connection_and_a_new_link_logs_none_out(page, site, provider, cli):
    second, third = threading.Event(), threading.Event()
    provider.add(Reply(["One ", second, "two ", third, "three", STALL]))
    prompt(page, "Count")
    until(page.locator(".reply").allInnerTexts, ["One"])
    token = page.evaluate("localStorage.csrfToken")
    tabs = [page.context().newPage() for _ in range(6)]
    tabs[0].goto(cli("web", "--no-open").stdout.strip())
    until(tabs[0].locator(".reply").allInnerTexts, ["One"])
    # For a moment, the first tab has the new cookie and the old token.
    assert page.evaluate(f"""fetch("/api/session/list", {{ method: "POST", body: "{{}}",
        headers: {{ "X-Lockstep-CSRF": "{token}" }} }}).then(({{ status }}) => status)""") == 200
    for tab in tabs[1:]:
        tab.goto(site.origin)
    second.set()
    for tab in [page, *tabs]:
        until(tab.locator(".reply").allInnerTexts, ["One two"])
    until(lambda: page.evaluate("""navigator.locks.query().then(
        ({ held, pending }) => [held.length, pending.length])"""), [1, 6])

    # The tab that listened for all goes, and another takes its place.
    page.goto("about:blank")
    third.set()
    for tab in tabs:
        until(tab.locator(".reply").allInnerTexts, ["One two three"])


def test_a_session_is_kept_open_only_while_it_is_needed(page, site, provider, workspace, state):
    serving = "until [ -e stop ]; do sleep 0.05; done; echo lived > end"
    provider.add(Call("run_command", {"command": serving, "background": True}), "Serving.", "Hi.")
    prompt(page, "Serve")
    page.wait_for_text("Serving.")
    page.button("Stop (Esc)").waitFor(state="hidden")
    [first] = [folder.name for folder in (state / "sessions").iterdir()]
    page.button("New session").click()
    prompt(page, "Greet")
    page.wait_for_text("Hi.")
    [second] = {folder.name for folder in (state / "sessions").iterdir()} - {first}
    assert is_locked(state, second)
    page.goto("about:blank")
    until(lambda: is_locked(state, second), False)
    assert is_locked(state, first)
    (workspace / "stop").touch()
    until(lambda: is_locked(state, first), False)
    assert (workspace / "end").read_text() == "lived\n"


def test_only_a_tabs_latest_hold_counts(site, state):
    credentials = site.credentials()

    def call(method, **params):
        return json.loads(site.send("POST", f"/api/{method}", json.dumps(params),
                                    **credentials).text)

    held, other, own = (call("session/new")["result"]["sessionId"] for _ in range(3))
    call("web/hold", tab="a", order=2, sessionIds=[held])
    call("web/hold", tab="a", order=1, sessionIds=[])
    refused = call("web/hold", tab="a", order=3, sessionIds=[str(number) for number in range(17)])
    assert refused["error"]["code"] == "too_large"
    call("web/hold", tab="b", sessionIds=[other])
    call("web/hold", tab="b", sessionIds=[])
    until(lambda: is_locked(state, other), False)
    assert is_locked(state, held) and is_locked(state, own)


def test_a_tab_that_goes_stops_waiting_for_a_suspended_holder(site, serve, provider):
    provider.add("Hi.")
    editor, credentials = serve(), site.credentials()
    editor.prompt("Greet")

    def hold(*sessions):
        site.send("POST", "/api/web/hold", json.dumps({"tab": "a", "sessionIds": sessions}),
                  **credentials)

    with contextlib.ExitStack() as cleanup:
        cleanup.callback(editor.process.send_signal, signal.SIGCONT)
        editor.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, editor.process.pid, os.WSTOPPED)
        attaching = http.client.HTTPConnection("127.0.0.1", site.port, timeout=TIMEOUT)
        cleanup.callback(attaching.close)
        attaching.request("POST", "/api/session/attach", json.dumps({"sessionId": editor.session}),
                          {name.replace("_", "-"): value for name, value in credentials.items()})
        # Whenever the request is read, a hold ends after it.
        while not select.select([attaching.sock], [], [], 0.5)[0]:
            hold(editor.session)
            hold()
        assert json.load(attaching.getresponse())["error"]["code"] == "cancelled"


def test_an_editors_session_is_driven_from_the_page(page, serve, provider, workspace, state):
    go_on = threading.Event()
    provider.add(Call("run_command", {"command": "echo hello > greeting"}),
                 Reply(["Gree", go_on, "ted."]), Reply(["Thinking", STALL]))
    editor = serve({"mode": "ask"})
    turn = editor.start_turn("From the editor")
    listed = row(page, "From the editor")
    listed.wait_for_text("Needs you · in another window")
    until(page.title, "(1) New session – Lockstep")
    listed.click()
    page.locator(".approval .command", hasText="echo hello").waitFor()
    pictures(page, "web-attached")
    page.button("Allow once").click()
    page.locator(".reply", hasText="Gree").waitFor()
    listed.wait_for_text("Working")
    go_on.set()
    editor.finish(turn)
    until(page.locator(".reply").allInnerTexts, ["Greeted."])
    page.button("Stop (Esc)").waitFor(state="hidden")

    prompt(page, "From the page")
    page.locator(".reply", hasText="Thinking").waitFor()
    page.keyboard().press("Escape")
    editor.wait_for("turn.finished", lambda event: event["data"]["reason"] == "cancelled")
    page.wait_for_text("Stopped")
    page.button("Undo").click()
    page.button("Undo 1 file").click()
    assert editor.wait_for("review.undone")["data"]["files"] == ["greeting"]
    assert not (workspace / "greeting").exists()


def test_a_preview_that_another_window_outdates_is_shown_again(page, serve, provider, workspace):
    provider.add(Call("run_command", {"command": "echo 1 > one"}), "First.",
                 Call("run_command", {"command": "echo 2 > two"}), "Second.")
    editor, dialog = serve(), page.getByRole("dialog")
    editor.prompt("Make one")
    row(page, "Make one").click()
    page.wait_for_text("1 file changed")
    page.locator(".prompt").getByRole("button", name="Rewind").click()
    dialog.wait_for_text("1 file will go back")
    editor.prompt("Make two")
    dialog.button("Rewind").click()
    dialog.wait_for_text("2 files will go back")
    assert (workspace / "one").exists() and (workspace / "two").exists()
    dialog.button("Cancel").click()

    editor.ask("session/undo")
    page.wait_for_text("Undid changes to two")
    page.button("Changes").click()
    page.button("Redo…").click()
    until(dialog.locator(".path").allInnerTexts, ["two"])
    editor.ask("session/undo")
    dialog.button("Redo 1 file").click()
    until(dialog.locator(".path").allInnerTexts, ["one"])
    assert list(workspace.iterdir()) == []
    dialog.button("Redo 1 file").click()
    page.button("Undo file one").waitFor()
    assert [path.name for path in workspace.iterdir()] == ["one"]


def test_a_crashed_session_says_so_and_a_cancelled_undo_lets_go(site, blank_page, serve, provider,
                                                                state):
    provider.add(Call("run_command", {"command": "touch made"}), "Made.", Reply(["Begun.", STALL]))
    editor, page = serve(), blank_page
    editor.prompt("Make")
    editor.start_turn("Crash")
    editor.wait_until(lambda: "Begun." in editor.streamed("text"))
    editor.kill()
    page.goto(site.link)
    page.wait_for_text("This turn was interrupted")
    assert not is_locked(state, editor.session) and not page.locator(".working").isVisible()
    pictures(page, "web-crashed")
    page.button("Resume").click()
    page.locator(".note[data-level=error]").waitFor()
    page.locator(".banner").waitFor(state="hidden")

    page.reload()
    until(lambda: is_locked(state, editor.session), False)
    page.button("Undo").click()
    page.button("Undo 1 file").waitFor()
    assert is_locked(state, editor.session)
    page.button("Cancel").click()
    until(lambda: is_locked(state, editor.session), False)


@pytest.fixture
def terminal(require_program, binary, scratch, workspace, env):
    require_program("tmux")
    opened = Tmux(scratch / "tmux", workspace, {**env, "PROGRAM": str(binary)})
    yield opened
    opened.close()


def test_the_page_and_the_terminal_say_the_holder_is_suspended(page, serve, terminal, provider):
    provider.add("First.", "Second.", "Late.", "Late.")
    holder = serve()
    holder.prompt("From the editor")
    row(page, "From the editor").click()
    page.wait_for_text("First.")
    prompt(page, "Join")
    page.wait_for_text("Second.")
    terminal.type('"$PROGRAM" --continue', "Enter")
    terminal.wait_for("Second.", "Ask anything", without="Esc to stop")
    holder.process.send_signal(signal.SIGSTOP)
    os.waitpid(holder.process.pid, os.WUNTRACED)
    try:
        prompt(page, "From the page")
        terminal.type("From the terminal", "Enter")
        page.locator(".note[data-level=warning]", hasText="is not answering").waitFor()
        terminal.wait_for("is not answering")
    finally:
        holder.process.send_signal(signal.SIGCONT)
    for text in "From the page", "From the terminal":
        page.locator(".prompt", hasText=text).waitFor()


def test_one_session_in_neovim_the_terminal_and_the_page(page, start, terminal, provider,
                                                         workspace):
    def rename(name, last_words):
        edits = [{"old": "old", "new": name}]
        provider.add(Call("read_file", {"path": "a.py"}),
                     Call("apply_patch", {"files": [{"path": "a.py", "edits": edits}]}), last_words)

    def wait_for_buffer(name, typed):
        nvim.wait(lambda: nvim.text("a.py") == f"name = '{name}'\n\n\n\n# {typed}")

    def approve_in_the_terminal(name):
        terminal.wait_for(f"+ name = '{name}'", "to answer · Esc")
        terminal.press("y")

    saved = "name = 'old'\n\n\n\n#\n"
    (workspace / "a.py").write_text(saved)
    nvim = start("a.py", settings={"mode": "ask"})

    rename("first", "Renamed once.")
    nvim.keys("GA é🙂<Esc>:Lockstep ask Rename it<CR>")
    nvim.wait_for_status("needs approval")
    nvim.keys("A one<Esc>")
    wait_for_buffer("old", "é🙂 one")
    row(page, "Rename it").click()
    page.locator(".approval .added", hasText="first").waitFor()
    terminal.type('"$PROGRAM" --continue', "Enter")
    approve_in_the_terminal("first")
    nvim.wait_for_answer("Renamed once.")
    terminal.wait_for("Renamed once.")
    page.wait_for_text("1 file changed")
    assert page.locator(".approval").count() == 0 and "é🙂" in provider.requests[1].last_text
    wait_for_buffer("first", "é🙂 one")
    page.button("Undo").click()
    page.button("Undo 1 file").click()
    wait_for_buffer("old", "é🙂 one")
    page.wait_for_text("Undone: 1 file")
    nvim.wait_for_status("ready")

    # Again, but Neovim's server, which holds the session, is killed in the middle of the turn.
    rename("second", Reply(["Almost done.", STALL]))
    nvim.keys("A two<Esc>:Lockstep ask Once more<CR>")
    approve_in_the_terminal("second")
    page.wait_for_text("Almost done.")
    terminal.wait_for("Almost done.")
    wait_for_buffer("second", "é🙂 one two")
    children = "vim.api.nvim_get_proc_children(vim.uv.os_getpid())"
    [holder] = nvim.eval(children)
    os.kill(holder, signal.SIGKILL)
    page.locator(".note[data-level=error]").waitFor()
    nvim.wait(lambda: nvim.eval(children) not in ([], [holder]))
    nvim.wait_for_status("ready")
    nvim.keys("A three<Esc>")
    wait_for_buffer("second", "é🙂 one two three")
    assert nvim.request("document/digest", uri=(workspace / "a.py").as_uri())["dirty"]
    page.button("Changes").click()
    page.button("Undo file a.py").click()
    wait_for_buffer("old", "é🙂 one two three")
    page.button("Redo file a.py").waitFor()

    # The conversation goes on, in all three.
    provider.add("Nothing was lost.")
    terminal.wait_for("Almost done.", "Ask anything", without="Esc to stop")
    terminal.type("Still there?", "Enter")
    nvim.wait_for_answer("Nothing was lost.")
    page.button("Chat").click()
    page.wait_for_text("Nothing was lost.")
    assert all(text in provider.requests[-1].text for text in ("Rename it", "Once more"))
    assert (workspace / "a.py").read_text() == saved
