"""`lockstep` with no subcommand, under tmux at 80x24."""

import contextlib
import hashlib
import json
import os
import re
import signal
import stat
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from harness.provider import STALL, Call, HttpError, Reply
from harness.tmux import Tmux

READY = "Ask anything"
BUSY = "Esc to stop"
MENU = "to answer · Esc"


def create(path, content="hello\n"):
    return Call("apply_patch", {"files": [{"path": path, "digest": None, "content": content}]})


class Conversation(Tmux):
    def launch(self, options="", before=""):
        self.type(f"clear; stty -g >../before; {before} sh -c 'echo $$ >../pid; "
                  f"exec \"$PROGRAM\" {options}'; echo status $?", "Enter")

    def start(self, options="", before=""):
        self.launch(options, before)
        self.wait_for(READY, "context")
        return self

    def say(self, text, *wanted):
        """Sends a line, and waits until what is wanted is there and nothing is under way."""
        self.type(text, "Enter")
        return self.wait_for(*wanted, READY, without=BUSY)

    @property
    def pid(self):
        return int((self._cwd.parent / "pid").read_text())

    def assert_restored(self):
        self.wait_until(lambda: self.text().endswith(self.PROMPT))
        # A terminal left in bracketed mode would garble this.
        self.paste('test "$(stty -g)" = "$(cat ../before)"; echo same=$?\n')
        assert "same=0" in self.wait_until(lambda: re.search(r"same=\d", self.text()))[0]
        assert (self.fact("cursor_flag"), self.fact("wrap_flag")) == ("1", "1")


@pytest.fixture
def terminal(require_program, binary, scratch, workspace, env, configure, provider):
    require_program("tmux")
    price = {"input": 1, "output": 10}
    configure({**provider.settings(),
               "models": {"scripted/model": {"contextWindow": 100000, "price": price}}})
    opened = Conversation(scratch / "tmux", workspace, {**env, "PROGRAM": str(binary)})
    yield opened
    opened.close()


@pytest.fixture
def history(state, workspace):
    key = hashlib.sha256(bytes(workspace)).hexdigest()[:24]
    return state / "workspaces" / key / "history.jsonl"


def prompts(provider):
    return [message.text for message in provider.requests[-1].messages if message.role == "user"]


def test_markdown_streams_into_the_scrollback_once(terminal, provider):
    go_on = threading.Event()
    code = "".join(f"line_{number} = {number}\n" for number in range(40))
    provider.add(Reply(["# Plan\n\nSome **bo", go_on, "ld** `code` &amp; [a link](docs/a.md).\n\n",
                        "1. one\n   - [x] inner\n2. two\n\n| Name | N |\n|---|--:|\n| 日本語 | 7 |\n",
                        "\n> quoted <T>\n\n```py\n", *code.splitlines(True), "x" * 100,
                        "\n```\nEnd"], usage=(20000, 5000, 0)))
    terminal.start().type("Go", "Enter")
    terminal.wait_for("Plan", "Some **bo", BUSY)
    go_on.set()
    terminal.wait_for("End", READY, "auto · scripted/model · $0.070 · context 25%")
    text = re.sub(" +\n", "\n", terminal.text("-J"))
    assert ("› Go\n\nPlan\n\nSome bold code & a link (docs/a.md).\n\n1. one\n   • [x] inner\n"
            "2. two\n\nName    N\n──────  ─\n日本語  7\n\n│ quoted <T>\n\n┌─ py\n"
            f"{code}{'x' * 100}\n└─\n\nEnd\n") in text
    assert text.count("Plan") == 1 and text.count("╭") <= 1 and terminal.fact("alternate_on") == "0"
    assert "\x1b[1mbold" in terminal.text("-e")


def test_editing_several_lines_and_pasting(terminal, provider):
    provider.add("One.")
    terminal.start().type("wrong 日本e\u0301")
    terminal.wait_until(lambda: terminal.fact("cursor_x") == "15")
    terminal.press("BSpace", "Left", "DC", "C-a", "M-d", "C-e", "C-y", "C-w", "C-_", "C-j")
    terminal.type("b\\", "Enter")
    terminal.paste("c\n\td\x1b[2J")
    terminal.wait_for("\\x1b[2J")
    terminal.press("Up", "Up", "Home")
    terminal.say(">", "One.")
    assert prompts(provider) == [" 日wrong\n>b\nc\n\td\x1b[2J"]
    terminal.paste("x" * (2 ** 20 + 1))
    terminal.wait_for("1 MiB at most", READY)


def test_history_is_private_and_outlives_the_run(terminal, provider, history):
    provider.add("One.", "Two.", "Three.", "Four.")
    terminal.start().say("first thing", "One.")
    terminal.say(" not kept", "Two.")
    terminal.say("second thing", "Three.")
    terminal.wait_until(lambda: history.exists() and "second" in history.read_text())
    terminal.press("C-d")
    assert "To go on: lockstep --resume" in terminal.wait_for("status 0", without=READY)
    terminal.assert_restored()
    assert stat.S_IMODE(history.stat().st_mode) == 0o600
    assert [json.loads(line) for line in history.read_text().splitlines()] == [
        {"format": 1, "text": "first thing"}, {"format": 1, "text": "second thing"}]
    history.write_text(history.read_text() + '{"format": 2, "text": "later"}\n{"format": 1, "te')

    terminal.start("--continue").wait_for("› second thing", "Three.")
    terminal.type("draft", "Up")
    terminal.wait_for("│ › second thing\n")
    terminal.press("Down")
    terminal.wait_for("│ › draft\n")
    terminal.press("C-r")
    terminal.type("fir", "Enter")
    terminal.wait_for("│ › first thing\n")
    terminal.say("!", "Four.")
    assert prompts(provider) == ["first thing", " not kept", "second thing", "first thing!"]


def test_a_stored_history_opens_and_takes_no_secret(terminal, provider, workspace, history):
    history.parent.mkdir(parents=True, mode=0o700)
    history.write_bytes((Path(__file__).parents[1] / "compat/history-1/history.jsonl").read_bytes())
    (workspace / ".env").write_text("DB_PASSWORD=Zq8vT2mXw41kLp\n")
    provider.add("One.")
    terminal.start().press("Up")
    terminal.wait_for("│ › Explain 日本語\n│   on two lines\n")
    terminal.say(" Zq8vT2mXw41kLp", "One.")
    terminal.wait_until(lambda: history.read_text().count("\n") == 3)
    assert history.read_text().endswith('on two lines [redacted]"}\n')


def test_typing_steers_and_escape_stops(terminal, provider):
    go_on = threading.Event()
    provider.add(Reply(["Looking", go_on], [Call("list_files")]), Reply(["Still here", STALL]),
                 HttpError(400, "no such thing"))
    terminal.start().type("Go", "Enter")
    terminal.wait_for("Looking")
    terminal.type("use tabs", "Enter")
    terminal.wait_for("Looking\n\n› use tabs")
    go_on.set()
    terminal.wait_for("Still here", "Looking\n\n› use tabs")
    assert prompts(provider) == ["Go", "use tabs"]
    terminal.press("Escape")
    assert terminal.wait_for("Stopped.", READY).count("Still here") == 1
    terminal.say("Again", "✗", "no such thing")


def test_approval_by_hunk_then_diff_undo_and_redo(terminal, provider, workspace):
    before = "".join(f"line {number}\n" for number in range(1, 21))
    after = before.replace("line 2\n", "second\n")
    file = workspace / "a.txt"
    file.write_text(before)
    patch = ("*** Begin Patch\n*** Update File: a.txt\n@@\n-line 2\n+second\n@@\n-line 19\n+late\n"
             "*** End Patch")
    provider.add(Call("read_file", {"path": "a.txt"}), Call("apply_patch", {"patch": patch}), "Ok.")
    terminal.start("--mode ask").type("Go", "Enter")
    terminal.wait_for("2 + second", "19 - line 19", MENU)
    assert re.search(r"\x1b\[32m(\x1b\[\d+m)*\+ second", terminal.text("-e"))
    terminal.type("hynnot that", "Enter")
    count = terminal.wait_for("Ok.", "1 file changed", READY).count("+ second")
    assert file.read_text() == after and "not that" in provider.requests[-1].messages[-1].text

    terminal.type("/diff", "Enter")
    terminal.wait_until(lambda: terminal.text().count("+ second") > count)
    for command, key, wanted, text in [("/undo", "n", "Nothing was changed", after),
                                       ("/undo", "y", "Undone: a.txt", before),
                                       ("/redo", "y", "Redone: a.txt", after)]:
        terminal.type(command, "Enter")
        terminal.wait_for("It changes 1 file.", MENU)
        terminal.press(key)
        terminal.wait_for(wanted, READY, without=BUSY)
        assert file.read_text() == text


def test_a_question_never_takes_what_is_being_typed(terminal, provider, workspace):
    go_on = threading.Event()
    provider.add(Reply(["Wait", go_on], [create("a.txt")]),
                 Call("ask_user", {"question": "Which one?", "options": ["red", "blue"]}),
                 Call("ask_user", {"question": "And why?"}), "Done.")
    terminal.start("--mode ask").type("Go", "Enter")
    terminal.type("sa")
    terminal.wait_for("Wait", "› sa")
    go_on.set()
    terminal.wait_for("Tab goes to the question")
    terminal.type("y yes")
    terminal.wait_for("› say yes")
    terminal.press("Tab", "r")
    terminal.type("use b", "Enter")
    terminal.wait_for("Which one?", "Tab goes to the question")
    terminal.press("C-c")
    terminal.wait_for("Which one?", MENU)
    terminal.press("Down", "Enter")
    terminal.wait_for("And why?", MENU)
    terminal.say("because", "Done.")
    results = [one.text for one in provider.requests[-1].messages if one.role == "tool"]
    assert ["use b" in results[0], "blue" in results[1], "because" in results[2]] == [True] * 3
    assert not (workspace / "a.txt").exists()


def test_writing_that_starts_after_a_question_does_not_answer_it(terminal, provider, workspace):
    provider.add(create("a.txt"), "Done.")
    terminal.start("--mode ask").type("Go", "Enter")
    terminal.wait_for("Create a.txt", MENU)
    terminal.type("use tabs, always")
    terminal.wait_for("› use tabs, always", "Tab goes to the question")
    terminal.press("C-c")
    terminal.wait_for(MENU)
    terminal.press("n")
    terminal.wait_for("Done.")
    assert not (workspace / "a.txt").exists()


def test_joining_shows_all_of_an_open_approval(terminal, provider, serve):
    provider.add(create("a.txt", "".join(f"row {number}.\n" for number in range(600))))
    editor = serve()
    editor.approve = None
    editor.ask("session/configure", mode="ask")
    editor.start_turn("Go")
    editor.open_approval()
    terminal.launch("--continue")
    assert "+ row 0." in terminal.wait_for("+ row 599.", MENU)


def test_the_undo_command_does_only_what_it_showed(terminal, provider, serve, workspace):
    provider.add(create("a.txt"), "One.", create("b.txt"), "Two.")
    editor = serve()
    editor.prompt("First")
    terminal.launch("undo")
    terminal.wait_for("a.txt", "[y/N]")
    editor.prompt("Second")
    terminal.type("y", "Enter")
    terminal.wait_for("changed meanwhile", "status 1")
    assert sorted(path.name for path in workspace.iterdir()) == ["a.txt", "b.txt"]


def test_options_templates_and_sessions(terminal, provider, workspace, cli):
    (workspace / ".lockstep/prompts").mkdir(parents=True)
    (workspace / ".lockstep/prompts/greet.md").write_text("Say hello to $ARGUMENTS")
    provider.add("One.", "Two.", "Three.", "A summary.")
    terminal.start().say("/nope", "There is no command or template /nope")
    terminal.say("/mode wild", "is one of auto, ask, plan")
    terminal.say("/effort high", "auto · high")
    terminal.press("BTab")
    terminal.wait_for("ask · high")
    terminal.say("/model scripted/other", "high · scripted/other")
    assert cli("sessions").stdout == ""
    terminal.type("/gr", "Tab")
    terminal.say("Ann", "One.")
    assert provider.requests[0].model == "other" and "hello to Ann" in prompts(provider)[0]
    terminal.type("/model", "Enter")
    terminal.wait_for("Choose the model", MENU)
    terminal.say("scripted/model", "The model is now scripted/model.")
    copy = re.search(r"copy, session (\w+)", terminal.say("/fork", "has the original"))[1]
    terminal.say("in the copy", "Two.")
    assert provider.requests[1].model == "model" and len(prompts(provider)) == 2
    terminal.say("/new", "New session")
    terminal.say("afresh", "Three.")
    assert prompts(provider) == ["afresh"]
    terminal.type("/sessions", "Enter")
    terminal.wait_for("Open a session", MENU)
    terminal.type(copy, "Enter")
    terminal.wait_until(lambda: terminal.text().count("Two.") == 2)
    terminal.say("/compact", "was summarised")


def test_mentions_are_completed_and_attached(terminal, provider, workspace):
    (workspace / "src").mkdir()
    (workspace / "src/my prices.py").write_text("the content\n")
    provider.add("Seen.")
    terminal.start().type("Read @pric")
    terminal.wait_for("❯ src/my prices.py")
    terminal.press("Tab")
    terminal.wait_for('Read @"src/my prices.py"')
    terminal.say("now", "Seen.", "+ src/my prices.py")
    assert "the content" in "".join(prompts(provider))


def test_rewind_and_back(terminal, provider, workspace):
    provider.add(create("a.txt"), "One.", create("b.txt"), "Two.")
    terminal.start().say("first", "One.", "added    a.txt")
    terminal.say("second", "Two.", "added    b.txt")
    terminal.type("/rewind", "Enter")
    terminal.wait_for("❯ second")
    terminal.press("Enter")
    terminal.wait_for(MENU, "Go on with this rewind?", "b.txt  deleted")
    terminal.press("y")
    terminal.wait_for("Rewound", "│ › second")
    assert (workspace / "a.txt").exists() and not (workspace / "b.txt").exists()
    terminal.press("C-u")
    terminal.type("/redo", "Enter")
    terminal.wait_for("Go on with this redo?")
    terminal.press("y")
    terminal.wait_for("the original session again")
    assert (workspace / "b.txt").exists()


def test_it_joins_an_editors_session_and_outlives_the_editor(terminal, provider, serve, workspace):
    provider.add(create("a.txt"), create("b.txt"), "Made.")
    editor = serve()
    editor.approve = None
    editor.ask("session/configure", mode="ask")
    turn = editor.start_turn("From the editor")
    editor.open_approval()
    terminal.launch("--continue --allow git")
    terminal.wait_for("› From the editor", "--allow has no effect here", "│ Create a.txt", MENU)
    terminal.press("y")
    terminal.wait_for("│ Create b.txt", MENU)
    second = editor.wait_for("approval.requested", lambda event: "b.txt" in event["data"]["title"])
    editor.respond(second["data"], "deny")
    assert editor.finish(turn)["reason"] == "completed"
    terminal.wait_for("Made.", "added    a.txt", READY)

    provider.add(Reply(["So far", STALL]), "Alone.")
    terminal.type("Again", "Enter")
    terminal.wait_for("So far")
    editor.kill()
    terminal.wait_for(READY)
    assert terminal.say("Still there?", "Alone.").count("So far") == 1
    assert [path.name for path in workspace.iterdir()] == ["a.txt"]


def test_undo_offers_to_merge_what_was_reformatted(terminal, provider, workspace):
    file = workspace / "a.js"
    file.write_text("a;\nb;\nc;\n")
    provider.add(Call("run_command", {"command": "sed -i 's/b;/f(x => 1);/' a.js"}), "Done.")
    terminal.start().say("Go", "1 file changed")
    file.write_text("a;\n  f((x) => 1);\nc;\n")
    terminal.type("/undo @a.js ", "Enter")
    terminal.wait_for("reformatted after", MENU)
    terminal.press("y")
    terminal.wait_for("It changes 1 file.", MENU)
    terminal.press("y")
    terminal.wait_for("Undone: a.js")
    assert file.read_text() == "a;\nb;\nc;\n"


def test_control_characters_never_reach_the_terminal(terminal, provider, scratch):
    sly = "\x1b]0;owned\x07\x1b[31m\x9b2J\u202e\u200f"
    (scratch / "bytes").touch()
    provider.add(create("a.txt", sly), Call("run_command", {"command": "cat a.txt"}),
                 f"{sly} `{sly}` [x]({sly}) &#27;[31m\n```{sly}\n{sly}\n```\nEnd")
    terminal.start(before="NO_COLOR=1").run("pipe-pane", f"cat >{scratch}/bytes")
    text = terminal.say("Go", "End", "1 file changed")
    assert "+ \\x1b]0;owned\\x07\\x1b[31m\\x9b2J\\u202e\\u200f" in text and "`\\x1b" in text
    sent = terminal.wait_until(
        lambda: b"file changed" in (data := (scratch / "bytes").read_bytes()) and data)
    assert not re.search(rb"\x1b\]|\x07|\xc2\x9b|\x1b\[[\d;]*m", sent)


def test_resizing_leaves_one_prompt_and_all_of_the_transcript(terminal, provider):
    provider.add("A line.\n\n" * 12 + "The last line.")
    terminal.start().say("Go", "The last line.")
    terminal.type("幅広い文字 " * 9 + "end")
    # tmux rewraps before it tells the program, so nothing may be left to draw.
    terminal.wait_for("end", "sandbox")
    for columns, rows in ((41, 3), (120, 1), (30, 4), (80, 2)):
        terminal.wait_until(lambda: terminal.fact("cursor_flag") == "1")
        terminal.run("resize-window", "-x", str(columns), "-y", "24")
        prompt = rf"The last line.\n\n╭─\n(│ .*\n){{{rows}}}╰─ auto.*$"
        text = terminal.wait_until(lambda: re.search(prompt, terminal.text())).string
        assert (text.count("幅"), text.count("╭"), text.count("A line.")) == (9, 1, 12)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGQUIT, signal.SIGABRT])
def test_a_signal_restores_the_terminal(terminal, provider, number):
    provider.add(Reply(["Busy", STALL]))
    terminal.start(before="ulimit -c 0;").type("Go", "Enter")
    terminal.wait_for("Busy")
    os.kill(terminal.pid, number)
    terminal.wait_for(f"status {128 + number}")
    terminal.assert_restored()


def test_two_signals_at_once_restore_the_terminal(terminal):
    pid = terminal.start(before="ulimit -c 0;").pid
    os.kill(pid, signal.SIGTERM)
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, signal.SIGQUIT)
    terminal.wait_for("status 1")
    terminal.assert_restored()


def test_a_spell_in_the_background_does_not_change_what_is_restored(terminal):
    terminal.start().press("C-z")
    terminal.wait_until(lambda: terminal.text().endswith(terminal.PROMPT))
    # A shell with line editing has a mode of its own while it reads a command.
    terminal.type("stty -echo; bg; wait %1; stty echo; fg", "Enter")
    terminal.wait_for(READY)
    terminal.press("C-d")
    terminal.assert_restored()


def test_ctrl_z_and_fg(terminal, provider):
    provider.add("Back.")
    terminal.start().type("kept", "C-z")
    terminal.wait_for("status", without="› kept")
    terminal.assert_restored()
    terminal.type("fg", "Enter")
    terminal.wait_for("› kept")
    terminal.say("!", "Back.")
    assert prompts(provider) == ["kept!"]


def test_leaving_says_which_commands_it_ends(terminal, provider):
    provider.add(Call("run_command", {"command": "sleep 600", "background": True, "timeout": 0.1}),
                 "Started.")
    terminal.start().say("Go", "Started.")
    terminal.press("C-c", "C-c")
    assert "A background command was stopped: sleep 600" in terminal.wait_for("status 0")


def test_with_no_model_it_leads_into_the_set_up(terminal, provider, configure, no_local_servers):
    configure({"providers": {**no_local_servers, "ollama": {"baseUrl": provider.url}}})
    provider.add("Hello.")
    terminal.launch()
    terminal.wait_for("needs a model first", "Number or name")
    terminal.type("ollama", "Enter", "Enter")
    terminal.wait_for(READY, "ollama/model")
    terminal.say("Hi", "Hello.")


def test_without_a_terminal_there_is_no_conversation(cli):
    plain, resumed = cli(), cli("--continue")
    assert plain.returncode == resumed.returncode == cli("--mode", "ask", "diff").returncode == 2
    assert "doctor" in plain.stderr and "needs a terminal" in resumed.stderr


def test_a_subfolder_opens_the_project_and_diff_takes_whole_names(terminal, provider, workspace,
                                                                  env):
    subprocess.run(["git", "init", "-q"], cwd=workspace, env=env, check=True)
    (workspace / "sub").mkdir()
    provider.add(create("a.txt"), "Done.")
    terminal.type("cd sub; clear; \"$PROGRAM\"", "Enter")
    terminal.wait_for(READY, "context")
    terminal.say("Go", "Done.", "1 file changed")
    assert (workspace / "a.txt").exists()
    terminal.say("/diff a", "No changes there.")
    terminal.type("/diff ./a.txt", "Enter")
    terminal.wait_until(lambda: "+ hello" in terminal.text().split("No changes there.")[1])


def test_options_are_numbered_and_an_approval_hides_nothing(terminal, provider):
    provider.add(Call("ask_user", {"question": "Which one?", "options": ["red", "blue"]}),
                 Call("run_command", {"command": "echo a\u200bb\u200dc"}), "Done.")
    terminal.start("--mode ask").type("Go", "Enter")
    terminal.wait_for("1  red", "2  blue", MENU)
    terminal.type("2", "Enter")
    terminal.wait_for("echo a\\u200bb\\u200dc", "Deny, and say why")
    assert "blue" in provider.requests[-1].result_texts[0]


def shell(command):
    return Call("run_command", {"command": command})


@pytest.mark.skipif(sys.platform != "linux", reason="drafts need Linux")
def test_a_draft_is_left_at_work_merged_by_file_caught_up_and_discarded(
        terminal, provider, workspace):
    a, go_on = workspace / "a.txt", threading.Event()
    a.write_text("one\n")
    provider.add(Reply(["Starting", go_on], [shell("echo two | tee a.txt b.txt c.txt")]), "Done.")
    terminal.start().type("/draft Change them", "Enter")
    terminal.wait_for("Starting", "╰─ draft · auto")
    terminal.say("/new", "New session", "╰─ auto")
    terminal.type("/drafts", "Enter")
    terminal.wait_for("❯ Change them", "open, working")
    terminal.press("Escape")
    terminal.wait_for(READY)
    go_on.set()
    command = re.search(r"/drafts \w{8}", terminal.wait_for('"Change them" has finished'))[0]
    terminal.say(command, "3 files changed in the draft")
    terminal.say("/diff b.txt", "b.txt  new")
    assert a.read_text() == "one\n" and not (workspace / "b.txt").exists()

    a.write_text("mine\n")
    terminal.type("/merge", "Enter")
    terminal.wait_for(MENU, "In conflict", "Merge 2 files")
    for key, wanted in (("f", "File 1 of 2: b.txt"), ("y", "File 2 of 2: c.txt"), ("n", READY)):
        terminal.press(key)
        terminal.wait_for(wanted)
    terminal.wait_for("Merged 1 file: b.txt")
    assert (workspace / "b.txt").exists() and not (workspace / "c.txt").exists()

    provider.add(shell("echo both > a.txt"), "Resolved.")
    terminal.say("/catchup", "Resolved.", "1 file changed in the draft")
    terminal.type("/merge a.txt", "Enter")
    terminal.wait_for(MENU, "Merge 1 file")
    terminal.press("y")
    terminal.wait_for("Merged 1 file: a.txt", READY, without=BUSY)
    assert a.read_text() == "both\n"
    terminal.say("/discard 3fa9", "is for the draft that is shown")
    terminal.type("/discard", "Enter")
    terminal.wait_for(MENU, "not merged")
    terminal.press("y")
    terminal.wait_for("Discarded", "╰─ auto")
    terminal.say("/drafts", "This project has no drafts")


@pytest.mark.skipif(sys.platform != "linux", reason="drafts need Linux")
def test_a_draft_takes_the_mode_of_a_resumed_session_unless_another_is_chosen(
        terminal, provider, cli):
    provider.add("A plan.", "Only looked.", "Would ask.")
    assert cli("run", "--mode", "plan", "Plan it").returncode == 0
    terminal.start("--continue").say("/draft Do it", "Only looked.", "╰─ draft · plan")
    terminal.wait_for("This draft is in plan mode")
    terminal.say("/draft", "╰─ draft · plan")
    terminal.say("/mode ask", "╰─ draft · ask")
    terminal.say("Do it now", "Would ask.", "╰─ draft · ask")


def test_a_draft_can_be_sent_to_a_target_and_a_template_keeps_its_name(
        terminal, provider, configure):
    settings = configure({**provider.settings(), "targets": {"box": {"via": "false"}}})
    (settings.parent / "prompts").mkdir()
    (settings.parent / "prompts/merge.md").write_text("My own way to merge")
    provider.add("As you like.")
    terminal.start().say("/merge", "As you like.")
    assert prompts(provider) == ["My own way to merge"]
    terminal.type("/draft", "Enter")
    terminal.wait_for("Where should the draft run?", "❯ Here")
    terminal.say("box", "╰─ draft on box")


def test_rewind_checks_its_preview_again_and_puts_attachments_back(
        terminal, provider, cli, scratch, workspace):
    (scratch / "notes.txt").write_text("ATTACHED")
    provider.add(create("a.txt"), "One.", create("b.txt"), "Two.", "Again.")
    assert cli("run", "--attach", scratch / "notes.txt", "first").returncode == 0

    def ask_to_rewind():
        terminal.type("/rewind", "Enter")
        terminal.wait_for("before which prompt?")
        terminal.type("first", "Enter")
        terminal.wait_for(MENU, "Go on with this rewind?")

    terminal.start("--continue")
    ask_to_rewind()
    assert cli("run", "--continue", "second").returncode == 0
    terminal.press("y")
    terminal.wait_for("changed meanwhile", READY, without=BUSY)
    assert (workspace / "a.txt").exists() and (workspace / "b.txt").exists()
    ask_to_rewind()
    terminal.press("y")
    terminal.wait_for("Attached again", "│ › first")
    terminal.say("!", "Again.")
    assert "first!" in provider.requests[-1].prompt and "ATTACHED" in provider.requests[-1].prompt


def test_a_sub_agent_is_opened_from_its_parent(terminal, provider):
    provider.add(Call("delegate", {"prompt": "Look around"}), "Nothing here.", "Reported.")
    shown = terminal.start().say("Parent", "Reported.", "A sub-agent has started: Look around")
    terminal.say(re.search(r"/drafts \w{8}", shown)[0], "› Look around", "╰─ sub-agent")
    terminal.type("/drafts", "Enter")
    terminal.wait_for("❯ Parent", "└ Look around", "sub-agent, idle, shown")
