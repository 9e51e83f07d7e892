"""The VS Code extension, packaged and installed, in real code-server and Chromium."""

import json
import os
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from browser import chromium
from browser.chromium import REPOSITORY, screenshot, until
from browser.images import give_image
from harness.client import Lockstep, scratch_environment
from harness.provider import STALL, Call, Reply, ScriptedProvider
from vscode import editing, workbench

CASES = int(os.environ.get("LOCKSTEP_TEST_CASES", 12))
SEED = int(os.environ.get("LOCKSTEP_TEST_SEED", 0))
CART = ["# Prices are in cents 🛒", "", "def total(items):", "    return sum(items)", "", "",
        "def label(cents):", "    return f'${cents / 100}'", ""]
NUMBERS = "".join(f"line {number}\n" for number in range(1, 21))
MARKUP = '<img src=x onerror="document.title=1">'
FILES = {
    "cart.py": "\r\n".join(CART),
    "test_cart.sh": "grep -n 'TODO' cart.py && echo '1 passed'\n",
    "numbers.txt": NUMBERS,
    "marked.txt": NUMBERS,
    "drafted.txt": NUMBERS,
    "remote.txt": "near\n",
    "race.txt": "marks:\n",
    "random.txt": editing.TEXT,
    "chosen.txt": "one\ntwo\nthree\n",
    "menu.txt": "top\nalpha alpine\n",
    "before.txt": "first\nsecond\n",
    "merge.txt": "theirs\n\nmine",
    "saving.txt": "being saved: ",
    "clean.txt": "as it was\n",
    "doomed.txt": "precious\n",
    "paint.txt": "paint",
    "broken.json": '{"a": }\n',
    "back.txt": "one  \ntwo\n",
    "front.txt": "one  \ntwo\n",
    "verse.txt": "top\nroses are red\nviolets are blue\nbottom\n",
    "formatted.c": "int a;\n\nint b;\n",
    "story.txt": "start\n\n\n\nend\n",
    "notes/secret plan.txt": "Plant tulips.\n",
    "afar.txt": "one  \ntwo\n",
    ".clangd": "Index:\n  StandardLibrary: false\n",
    "compile_flags.txt": "-xc\n",
    "closed.c": "static int twice(int n) { return 2 * n; }\n",
    "planted.rs": "fn planted() {}\n",
    "shape.h": "int area(int side);\n#warning unfinished\n",
    "shape.c": '#include "shape.h"\n\nint area(int side) { return side * side; }\n',
}


@pytest.fixture(scope="module")
def start(require_program, tmp_path_factory):
    program = require_program("code-server")
    with chromium.launch(require_program) as browser:
        subprocess.run([require_program("npm"), "run", "vsix"], cwd=REPOSITORY, check=True)

        def start_workbench(files, settings, **options):
            folder = tmp_path_factory.mktemp("vscode")
            for name, text in files.items():
                (folder / "project" / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / "project" / name).write_bytes(text.encode())
            vsix = REPOSITORY / "clients/vscode/lockstep.vsix"
            return workbench.start(program, browser, vsix, folder, settings, **options)
        yield start_workbench


@pytest.fixture(scope="module")
def model():
    with ScriptedProvider(models=("qwen3-coder", "other")) as scripted:
        yield scripted


@pytest.fixture(scope="module")
def window(start, binary, model):
    settings = {"lockstep.path": str(binary),
                "lockstep.settings": {**model.settings("local"),
                                      "testCommands": ["sh test_cart.sh"],
                                      "targets": {"big": {"via": "false"}}},
                "[plaintext]": {"files.trimTrailingWhitespace": True}}
    with start(FILES, settings) as opened:
        opened.widen_sidebar()
        yield opened


@pytest.fixture
def code(window, model, request):
    """The shared window, with a new session in auto mode."""
    model.clear()
    window.probe("notifications.clearAll")
    window.new_session()
    if not window.chat.button("Mode: auto").isVisible():
        set_mode(window, "auto")
    yield window
    screenshot(window.page, request.node.name)
    # Pytest shows this only for a failure, where it tells what the turn was waiting for.
    print(window.chat.locator(".chat").innerText())
    window.keyboard.press("Escape")
    window.run("Lockstep: Stop the Turn")
    window.wait_until_idle()


def set_mode(code, mode):
    code.chat.locator("button.mode").click()
    code.choose("Mode", mode)
    code.chat.button(f"Mode: {mode}").waitFor()


def read(path):
    return Call("read_file", {"path": path})


def patch(path, digest, *pairs):
    edits = [{"old": old, "new": new} for old, new in pairs]
    return Call("apply_patch", {"files": [{"path": path, "digest": digest, "edits": edits}]})


def edit(path, *pairs):
    return [read(path), lambda request: patch(path, request.last_result["digest"], *pairs)]


def test_typing_survives_a_turn_and_its_undo(code, model):
    change = ("{cents / 100}", "{cents / 100:.2f}")
    rates = code.folder / "rates"
    rates.mkdir()
    in_flight, typed_again = threading.Event(), threading.Event()

    def late_patch(request):
        in_flight.set()
        return Reply([typed_again], [patch("cart.py", request.last_result["digest"], change)])

    model.add(
        Reply(calls=[read("cart.py")], reasoning="The label drops trailing zeros."),
        late_patch,
        lambda stale: patch("cart.py", stale.last_result["error"]["files"][0]["digest"], change),
        Call("run_command", {"command": "sh test_cart.sh",
                             "permissions": {"read": [str(rates)]}}),
        Reply("`label` now always shows **two decimals**, so 150 cents is `$1.50`.",
              usage=(2400, 60, 0)))
    code.open("cart.py")
    code.type_at("Control+End", "# TODO: tax 🧾")
    code.prompt("Show prices with two decimals")
    until(in_flight.is_set)
    code.type_at("Control+End", " and tips")
    until(lambda: code.lines()[-1], "# TODO: tax 🧾 and tips")
    # The bar follows the extension's own view of the file, so the keys have reached it.
    code.keyboard.press("Shift+Home")
    code.chat.button("cart.py:9–9").waitFor()
    code.keyboard.press("End")
    typed_again.set()

    code.chat.locator(".permissions", hasText=f"Read {rates}").waitFor()
    assert code.chat.locator(".approval .command").textContent() == "sh test_cart.sh"
    code.keyboard.type("!")
    until(lambda: code.lines()[-1], "# TODO: tax 🧾 and tips!")
    screenshot(code.page, "vscode-approval")
    code.chat.button("Allow once").click()
    code.chat.wait_for_text("1 file changed")
    first_read, rejected, retried, command = model.requests[-1].results
    assert "# TODO: tax 🧾" in first_read["content"] and first_read["dirty"]
    assert rejected["error"]["code"] == "stale" and retried["ok"]
    assert "tax 🧾 and tips!" in command["output"]
    assert code.chat.locator(".tool.stale").count() == 1
    assert code.chat.locator(".markdown strong").textContent() == "two decimals"
    usage = code.chat.locator(".usage").textContent()
    assert usage.startswith("↑") and "cost unknown, context" in usage
    assert not code.chat.getByText("The label drops trailing zeros.").isVisible()
    code.status.wait_for_text("tests passed")
    code.status.wait_for_text("bubblewrap")
    code.type_at("End", "")
    until(code.lenses.count, 2)
    code.page.mouse().move(800, 500)
    screenshot(code.page, "vscode")

    typed = [*CART[:-1], "# TODO: tax 🧾 and tips!"]
    until(code.lines, [line.replace(*change) for line in typed])
    code.chat.button("Undo").click()
    until(code.lines, typed)
    code.status.wait_for_text("tests passed, out of date")
    assert (code.project / "cart.py").read_bytes() == FILES["cart.py"].encode()
    code.type_at("Control+s", "")
    until((code.project / "cart.py").read_bytes, "\r\n".join(typed).encode())


def test_steady_typing_races_patches_and_loses_nothing(code, model):
    words = "pack my box with five dozen liquor jugs".split()
    begun = [threading.Event() for _ in words]
    typed = [threading.Event() for _ in words]

    def add_a_mark(request):
        """Tries as each word begins, and if it loses that race, again once the word is typed."""
        marks = sum(result["ok"] and "diff" in result for result in request.results)
        if marks == len(words):
            return "Raced."
        model.add(lambda was_read: patch(
            "race.txt", was_read.last_result["digest"], ("marks:", "marks:+")), add_a_mark)
        lost = request.results and not request.last_result["ok"]
        return Reply([(typed if lost else begun)[marks]], [read("race.txt")])

    model.add(add_a_mark)
    code.open("race.txt")
    code.type_at("Control+End", "!")
    code.prompt("Race me")
    code.type_at("End", "")
    for number, word in enumerate(words):
        begun[number].set()
        code.keyboard.type(f"{word} ", delay=20 * number)
        code.probe()
        typed[number].set()
        until(lambda: code.lines()[0], "marks:" + "+" * (number + 1))
    code.chat.wait_for_text("Raced.")
    until(code.lines, ["marks:" + "+" * len(words), f"!{' '.join(words)} "])
    applied = [result for result in model.requests[-1].results if result["ok"] and "diff" in result]
    assert len(applied) == len(words)


def test_an_edit_in_the_middle_of_random_commands_changes_nothing_else(code, model):
    code.open("random.txt")
    typist, held = editing.Typist(code), []
    for first in range(0, CASES, 12):
        if first:
            code.new_session()
        agent = editing.Agent(model, "random.txt")
        code.prompt("Add a line now and then")
        code.type_at("End", "")
        at_rest = editing.Case(SEED + first)
        at_rest.steps, at_rest.landing = [("type", "x")], 0
        assert not typist.compare(at_rest, agent)
        for number in range(first, min(first + 12, CASES)):
            held.append(typist.compare(editing.Case(SEED + number), agent))
        agent.start(None)
        code.chat.wait_for_text("Done.")
        code.wait_until_idle()
    print(f"{sum(held)} of {len(held)} edits were held")
    assert CASES < 12 or sum(held) > 0


def test_an_edit_waits_for_a_selection_unless_the_prompt_came_after_it(code, model):
    selected = threading.Event()
    model.add(*edit("chosen.txt", ("one", "ONE")), Reply([selected], [read("chosen.txt")]),
              edit("chosen.txt", ("two", "TWO"))[1], "Shouted.")
    code.open("chosen.txt")
    code.type_at("Shift+End", "")
    code.chat.button("chosen.txt:1–1").waitFor()
    code.prompt("Shout")
    until(code.lines, ["ONE", "two", "three", ""])
    code.type_at("Control+a", "")
    code.probe()
    selected.set()
    code.status.wait_for_text("edit waiting: text is selected")
    assert code.lines() == ["ONE", "two", "three", ""]
    code.keyboard.press("ArrowRight")
    code.chat.wait_for_text("Shouted.")
    until(code.lines, ["ONE", "TWO", "three", ""])
    until(code.edit_is_waiting, False)


def test_a_tab_follows_its_file_with_its_unsaved_text(code, model):
    # A file that has unsaved text when the command starts cannot be moved.
    command = "echo $((6 * 7)); until [ -e typed ]; do sleep 0.05; done; mv before.txt after.txt"
    model.add(Call("run_command", {"command": command}), "Moved.")
    code.open("before.txt")
    code.prompt("Move it")
    until(code.chat.locator(".output").textContent, "42\n")
    code.type_at("Control+End", "third")
    code.probe()
    (code.project / "typed").touch()
    code.chat.wait_for_text("Moved.")
    code.chat.locator(".changed", hasText="before.txt → after.txt").waitFor()
    code.page.locator(".tab.active", hasText="after.txt").waitFor()
    code.page.locator(".tab", hasText="before.txt").waitFor(state="detached")
    code.type_at("Control+End", "!")
    code.keyboard.press("Control+s")
    until((code.project / "after.txt").read_text, "first\nsecond\nthird!")
    assert not (code.project / "before.txt").exists()


def test_a_menu_left_open_does_not_starve_a_turn(code, model):
    offered = threading.Event()
    model.add(Reply([offered], [read("menu.txt")]), edit("menu.txt", ("top", "TOP"))[1], "Landed.")
    code.open("menu.txt")
    code.prompt("Shout")
    code.type_at("Control+End", "alp")
    code.keyboard.press("Control+Space")
    code.menu.waitFor()
    offered.set()
    code.chat.wait_for_text("Landed.")
    code.menu.waitFor(state="hidden")
    assert model.requests[-1].last_result["ok"]
    until(code.lines, ["TOP", "alpha alpine", "alp"])


def test_a_patch_that_loses_the_race_again_is_merged(code, model):
    was_read, typed = threading.Event(), threading.Event()

    def late_patch(request):
        was_read.set()
        digest = request.results[0]["digest"]
        return Reply([typed], [patch("merge.txt", digest, ("theirs", "THEIRS"))])

    model.add(read("merge.txt"), *[late_patch] * 2, "Merged.")
    code.open("merge.txt")
    code.prompt("Race me")
    until(was_read.is_set)
    code.type_at("Control+End", "!")
    until(lambda: code.lines()[-1], "mine!")
    typed.set()
    code.chat.wait_for_text("Merged.")
    until(code.lines, ["THEIRS", "", "mine!"])


def test_a_question_leaves_the_keyboard_to_the_editor(code, model):
    typing = threading.Event()
    ask = Call("ask_user", {"question": "Which colour?", "options": ["red", "blue"]})
    model.add(Reply([typing], [ask]), "Painted.")
    code.open("paint.txt")
    code.prompt("Paint it")
    code.type_at("Control+End", " it")
    typing.set()
    code.chat.wait_for_text("Which colour?")
    code.keyboard.type("!")
    until(code.lines, ["paint it!"])
    code.chat.button("blue").click()
    code.chat.wait_for_text("Painted.")
    assert model.requests[-1].last_text == "The user answered: blue"


def test_the_view_follows_the_theme(code):
    def colour():
        return code.chat.locator(".welcome h2").evaluate("getComputedStyle(document.body).color")

    dark = colour()
    code.run("Preferences: Toggle between Light/Dark Themes")
    until(lambda: colour() != dark)


def test_hunks_are_chosen_reviewed_and_undone(code, model):
    path = code.project / "numbers.txt"
    first, middle, last = ("line 1\n", "FIRST\n"), ("line 10", "MIDDLE"), ("line 20", "LAST")
    model.add(*edit("numbers.txt", first, middle, last), "Edited.")
    code.open("numbers.txt")
    set_mode(code, "ask")
    code.prompt("Shout")
    code.chat.locator(".hunk", hasText="MIDDLE").getByRole("checkbox").uncheck()
    screenshot(code.page, "vscode-hunks")
    code.chat.button("Allow once").click()
    code.chat.wait_for_text("1 file changed")
    edited = NUMBERS.replace(*first).replace(*last)
    assert path.read_text() == edited

    code.type_at("Control+z", "")
    until(code.lines, NUMBERS.split("\n"))
    code.type_at("Control+Shift+z", "")
    until(code.lines, edited.split("\n"))

    code.chat.button("Review").click()
    code.page.locator(".editor.modified .view-line", hasText="LAST").click()
    screenshot(code.page, "vscode-review")
    code.page.getByRole("button", name="Undo This Hunk").click()
    until(path.read_text, NUMBERS.replace(*first))
    until(lambda: code.lines(".editor.modified"), NUMBERS.replace(*first).split("\n"))


def test_changes_are_marked_kept_and_undone_where_they_are(code, model):
    code.probe("lockstep.keepAll")
    code.probe("notifications.clearAll")
    model.add(*edit("marked.txt", ("line 2\n", "FIRST\n"), ("line 11\n", "")),
              Call("run_command", {"command": "echo made > marked2.txt"}), "Edited.")
    code.open("marked.txt")
    code.prompt("Edit")
    code.chat.wait_for_text("2 files changed")
    lenses = code.lenses
    until(lenses.allInnerTexts, ["Keep", "Undo"] * 2)
    until(code.shaded_lines, [1])
    code.type_at("Control+Home", "typed\n")
    until(code.shaded_lines, [2])
    for line in (3, 12):
        code.keyboard.press("Control+Alt+]")
        code.page.wait_for_text(f"Ln {line}, Col 1")
    screenshot(code.page, "vscode-marks")
    code.keyboard.press("Control+Alt+u")
    until(lambda: code.probe()["text"], "typed\n" + NUMBERS.replace("line 2\n", "FIRST\n"))
    until(lenses.count, 2)
    lenses.first().click()
    until(lenses.count, 0)
    code.type_at("Control+Alt+]", "")
    code.page.locator(".tab.active", hasText="marked2.txt").waitFor()
    code.run("Lockstep: Undo All Marked Changes")
    code.choose("Undo all marked changes?", "Undo 1 file")
    code.chat.wait_for_text("Undid changes to marked2.txt")
    assert "FIRST" in (code.project / "marked.txt").read_text()
    code.wait_until_idle()
    assert not (code.project / "marked2.txt").exists()
    code.probe("lockstep.redo")
    code.chat.wait_for_text("Restored changes to marked2.txt")
    assert (code.project / "marked2.txt").read_text() == "made\n"


def test_a_hunk_that_was_indented_since_is_undone_by_merging(code, model):
    model.add(*edit("formatted.c", ("int b;", "long b;")), "Widened.")
    code.open("formatted.c")
    code.prompt("Widen it")
    code.chat.wait_for_text("1 file changed")
    until(code.lenses.count, 2)
    code.probe(text="int a;\n\n    long b;\n", cursor=[2, 0])
    code.probe("lockstep.undoHunk")
    code.notice("Left as they are").button("Undo by Merging").click()
    until(code.lines, FILES["formatted.c"].split("\n"))


def test_a_selection_is_rewritten_beside_a_turn_while_the_user_types(code, model):
    typed, typed_inside = threading.Event(), threading.Event()
    model.add(Reply(["Thinking it over", STALL]), Reply(["ROSES ARE RED\n", typed, "SO ARE YOU"]),
              Reply(["never", STALL]), Reply(["too late", typed_inside]))
    code.open("verse.txt")
    code.prompt("Take your time")
    code.chat.wait_for_text("Thinking it over")
    code.type_at("Control+Home", "")
    for key in ("ArrowDown", "Shift+ArrowDown", "Shift+End", "Control+Alt+k"):
        code.keyboard.press(key)
    asked = len(model.requests)
    code.answer("Rewrite the selection", "Shout")
    code.notice("ROSES ARE RED").waitFor()
    code.type_at("Control+Home", "typed\n")
    code.probe()
    screenshot(code.page, "vscode-rewriting")
    typed.set()
    rewritten = ["typed", "top", "ROSES ARE RED", "SO ARE YOU", "bottom", ""]
    until(code.lines, rewritten)
    until(code.shaded_lines, [2, 3])
    until(code.lenses.count, 2)
    assert len(model.requests) == asked + 1 and "Shout" in model.requests[-1].text
    assert code.chat.button("Stop (Esc)").isVisible()
    screenshot(code.page, "vscode-rewritten")

    code.keyboard.press("Control+Alt+k")
    code.answer("Rewrite the line", "Spoil it")
    code.notice("never").button("Cancel").click()
    code.others.waitFor(state="hidden")
    assert code.lines() == rewritten
    code.probe("lockstep.undoFile")
    until(code.lines, ["typed", *FILES["verse.txt"].split("\n")])
    until(code.shaded_lines, [])

    code.type_at("Control+Alt+k", "")
    code.answer("Rewrite the line", "Race me")
    code.notice("too late").waitFor()
    code.type_at("ArrowRight", "!")
    code.probe()
    typed_inside.set()
    code.page.locator(".notification-toast .codicon-error").waitFor()
    until(lambda: code.lines()[1], "t!op")


def test_a_mention_an_image_and_a_terminal_go_with_a_prompt(code, model):
    model.add("Seen.")
    code.probe("workbench.action.terminal.new")
    until(lambda: code.page.locator(".xterm-rows").innerText().strip() != "")
    code.probe("workbench.action.terminal.sendSequence", {"text": "echo build $((6 * 7))\n"})
    code.page.locator(".xterm-rows", hasText="build 42").waitFor()
    code.page.evaluate("navigator.clipboard.writeText('mine')")
    code.run("Lockstep: Add Terminal Output")
    code.chat.getByRole("button", name="Remove Terminal").waitFor()
    code.probe("workbench.action.terminal.selectAll")
    with ThreadPoolExecutor() as pool:
        list(pool.map(code.probe, ["lockstep.addTerminalSelection"] * 2))
    chips = code.chat.getByRole("button", name="Remove Terminal")
    until(chips.count, 3)
    assert code.page.evaluate("navigator.clipboard.readText()") == "mine"
    chips.last().click()
    give_image(code.box, "paste", "shot.png")
    code.chat.button("Remove shot.png").waitFor()
    code.box.pressSequentially("Follow @secpl")
    code.chat.getByRole("option", name="secret plan.txt").waitFor()
    screenshot(code.page, "vscode-mention")
    code.box.press("Tab")
    until(code.box.inputValue, 'Follow @"notes/secret plan.txt" ')
    code.box.press("Enter")
    code.chat.wait_for_text("Seen.")
    request = model.requests[-1]
    assert "Plant tulips." in request.text and "build 42" in request.text
    assert len(request.images) == 1
    code.probe("workbench.action.terminal.kill")
    code.page.locator(".xterm-rows").waitFor(state="hidden")
    code.wait_until_idle()
    code.new_session()
    code.box.press("ArrowUp")
    until(code.box.inputValue, 'Follow @"notes/secret plan.txt"')
    code.box.fill("")


def test_a_rewind_is_previewed_keeps_typing_and_is_taken_back(code, model):
    model.add("Hello there.", *edit("story.txt", ("start", "START")), "Shouted.", "Whispered.")
    code.open("story.txt")
    for text, reply in [("Greet me", "Hello there."), ("Shout it", "Shouted.")]:
        code.prompt(text)
        code.chat.wait_for_text(reply)
        code.wait_until_idle()
    code.type_at("Control+End", "mine")
    code.chat.locator(".prompt", hasText="Shout it").getByRole("button", name="Rewind").click()
    until(lambda: "+start" in code.lines())
    screenshot(code.page, "vscode-rewind")
    code.choose("Rewind as previewed?", "Rewind the conversation and 1 file")
    until(code.box.inputValue, "Shout it")
    until(code.lines, ["start", "", "", "", "end", "mine"])
    code.prompt("Whisper it")
    code.chat.wait_for_text("Whispered.")
    assert "Hello there." in model.requests[-1].text and "Shout it" not in model.requests[-1].text
    code.wait_until_idle()
    code.run("Lockstep: Take Back the Rewind")
    code.chat.wait_for_text("Shouted.")
    until(code.lines, ["START", "", "", "", "end", "mine"])

    code.chat.wait_for_text("Restored changes to story.txt")
    code.wait_until_idle()
    code.run("Lockstep: Rewind to a Prompt")
    code.choose("Rewind to before", "Greet me")
    code.choose("Rewind as previewed?", "Rewind the conversation")
    until(code.box.inputValue, "Greet me")
    until(code.chat.locator(".prompt").count, 0)
    code.box.fill("")


def test_sessions_run_side_by_side_and_say_when_they_ask_or_end(code, model):
    go_on, answered = threading.Event(), threading.Event()
    model.add(Reply(["So far", go_on], [Call("ask_user", {"question": "Go?", "options": ["yes"]})]),
              "Quick answer.", Reply([answered, "Slow answer."]))
    code.prompt("The slow one")
    code.chat.wait_for_text("So far")
    code.box.fill("Unsent")
    code.new_session()
    code.others.wait_for_text("1 working")
    code.prompt("The quick one")
    code.chat.wait_for_text("Quick answer.")
    code.wait_until_idle()
    code.others.click()
    row = code.picker.locator(".monaco-list-row", hasText="The slow one")
    row.wait_for_text("working")
    screenshot(code.page, "vscode-sessions")
    row.click()
    code.chat.wait_for_text("So far")
    until(code.box.inputValue, "Unsent")
    code.new_session()
    go_on.set()
    code.others.wait_for_text("1 waiting")
    screenshot(code.page, "vscode-asks")
    code.notice("“The slow one” needs your answer.").button("Show").click()
    code.chat.button("yes").click()
    code.chat.wait_for_text("↳ yes")
    code.new_session()
    answered.set()
    code.notice("“The slow one” has finished.").button("Show").click()
    code.chat.wait_for_text("Slow answer.")


def test_a_session_that_another_window_holds_is_joined(code, model, binary):
    model.add(Call("run_command", {"command": "echo from afar"}), "Greeted.", "Here too.")
    other = Lockstep([str(binary)], code.project, scratch_environment(code.folder / "home"))
    try:
        other.initialize({**model.settings("local"), "mode": "ask"})
        turn = other.start_turn("From the other window")
        other.open_approval()
        code.run("Lockstep: Switch Session")
        row = code.picker.locator(".monaco-list-row", hasText="From the other window")
        row.wait_for_text("waiting for you · in another window")
        row.click()
        code.chat.button("Allow once").click()
        other.finish(turn)
        code.chat.wait_for_text("Greeted.")
    finally:
        other.close()
    code.wait_until_idle()
    code.prompt("And from this one")
    code.chat.wait_for_text("Here too.")


def test_a_draft_works_aside_and_is_merged_into_unsaved_text(code, model):
    def text():
        return code.probe()["text"]

    def notice(words, action):
        code.notice(words).button(action).click()

    go_on = threading.Event()
    first, last = ("line 2\n", "SECOND\n"), ("line 12", "TWELFTH")
    model.add(read("drafted.txt"), lambda was_read: Reply(
        [go_on], [patch("drafted.txt", was_read.last_result["digest"], first, last)]), "Drafted.")
    code.open("drafted.txt")
    code.type_at("Control+End", "before")
    until(text, NUMBERS + "before")
    code.draft("Shout two lines")
    code.picker.wait_for_text("On big")
    code.choose("Run the draft", "Here")
    row = code.drafts.filter(hasText="Shout two lines")
    row.wait_for_text("drafted.txt")
    code.type_at("Control+End", " and after")
    typed = NUMBERS + "before and after"
    until(text, typed)
    screenshot(code.page, "vscode-draft-working")
    go_on.set()
    # A notification hides after a while, unless the pointer is on it.
    code.notice("The draft “Shout two lines” has finished.").hover()
    assert model.requests[-1].results[0]["content"].endswith("before")
    assert (text(), code.lenses.count()) == (typed, 0)
    assert code.chat.locator(".welcome").isVisible()

    notice("has finished.", "Review")
    code.page.locator(".editor.modified .view-line", hasText="SECOND").click()
    screenshot(code.page, "vscode-draft-review")
    code.page.getByRole("button", name="Merge This Hunk").click()
    code.notice("Undo the Merge").hover()
    until(lambda: code.lines(".editor.original")[1:2], ["SECOND"])
    until(code.page.locator(".tab", hasText="(draft)").count, 1)
    code.probe("workbench.action.closeActiveEditor")
    until(text, typed.replace(*first))
    notice("Undo the Merge", "Undo the Merge")
    until(text, typed)

    code.probe(text=typed.replace("line 12", "line twelve"))
    row.hover()
    row.button("Merge a Draft").click()
    code.notice("Catch Up and Resolve").hover()
    screenshot(code.page, "vscode-draft-conflict")
    assert text() == typed.replace("line 12", "line twelve")
    resolved = typed.replace(*first).replace("line 12", "TWELVE")
    model.add(read("drafted.txt"), lambda marked: Call("apply_patch", {"files": [
        {"path": "drafted.txt", "digest": marked.last_result["digest"], "content": resolved}]}),
        "Resolved.")
    notice("Catch Up and Resolve", "Catch Up and Resolve")
    notice("has finished.", "Show")
    code.chat.wait_for_text("Resolved.")
    assert "<<<<<<<" in model.requests[-1].results[-2]["content"]
    screenshot(code.page, "vscode-draft-chat")
    code.chat.button("Merge").click()
    until(text, resolved)
    until(code.chat.locator(".merge").count, 3)
    code.wait_until_idle()
    code.chat.wait_for_text("Draft, merged")
    assert code.probe()["dirty"] and (code.project / "drafted.txt").read_text() == NUMBERS
    code.chat.button("Discard").click()
    code.chat.locator(".welcome").waitFor()
    row.waitFor(state="hidden")
    assert text() == resolved


def test_a_draft_keeps_plan_mode_until_its_own_mode_is_changed(code, model):
    create = Call("apply_patch", {"files": [{"path": "planned.txt", "content": "a\n"}]})
    model.add(create, "Planned.", create, "Free.")
    set_mode(code, "plan")
    code.draft("Think it over")
    code.choose("Run the draft", "Here")
    row = code.drafts.filter(hasText="Think it over")
    row.click()
    code.chat.wait_for_text("Planned.")
    code.wait_until_idle()
    set_mode(code, "auto")
    code.prompt("Act")
    code.chat.wait_for_text("1 file changed")
    assert [result["ok"] for result in model.requests[-1].results] == [False, True]
    code.chat.button("Discard").click()
    code.page.getByRole("dialog").button("Discard").click()
    row.waitFor(state="hidden")


def test_a_sub_agent_shows_its_steps_and_is_opened_from_its_call(code, model):
    go_on = threading.Event()
    model.add(Call("delegate", {"prompt": "Count the lines"}), read("numbers.txt"),
              Reply(["There are", go_on, " twenty."]), "It says twenty.")
    code.prompt("Have them counted")
    code.chat.locator(".tool .output").wait_for_text("numbers.txt")
    code.drafts.filter(hasText="Count the lines").wait_for_text("numbers.txt")
    screenshot(code.page, "vscode-sub-agent")
    code.chat.getByRole("button", name="Open the sub-agent").click()
    code.chat.locator(".prompt", hasText="Count the lines").waitFor()
    go_on.set()
    code.chat.wait_for_text("There are twenty.")
    code.chat.button("Back to its parent").click()
    code.chat.wait_for_text("It says twenty.")
    code.new_session()
    until(code.drafts.count, 0)


def test_a_session_is_renamed_forked_compacted_and_closed(code, model):
    model.add(*edit("paint.txt", ("paint", "PAINT")), "Painted it.")
    code.prompt("Paint")
    code.chat.wait_for_text("Painted it.")
    code.wait_until_idle()
    code.run("Lockstep: Rename Session")
    code.answer("Session title", "Decorating")
    code.probe("lockstep.review")
    code.page.locator(".editor.modified .view-line", hasText="PAINT").last().waitFor()
    code.probe("workbench.action.closeActiveEditor")
    code.probe("lockstep.undo")
    code.chat.wait_for_text("Undid changes to paint.txt")
    code.wait_until_idle()
    code.probe("lockstep.forkSession")
    code.chat.wait_for_text("This is a fork")
    model.add("It was about paint.")
    code.probe("lockstep.compactSession")
    code.chat.wait_for_text("Earlier messages were summarised")
    code.wait_until_idle()
    code.probe("lockstep.closeSession")
    code.chat.locator(".welcome").waitFor()
    code.run("Lockstep: Switch Session")
    until(code.picker.locator(".monaco-list-row", hasText="Decorating").count, 2)


def test_clangd_finds_and_renames_in_unsaved_text(code, model, require_program):
    def has_tools():
        reply = f"Looked {len(model.requests)} times."
        model.add(reply)
        code.prompt("Look")
        code.chat.wait_for_text(reply)
        code.wait_until_idle()
        return "find_symbol" in json.dumps(model.requests[-1].body["tools"])

    def find(symbol, what, **place):
        return Call("find_symbol", {"symbol": symbol, "what": what, **place})

    code.open("shape.c")
    assert not has_tools()
    code.probe("probe.startLanguageServer", str(REPOSITORY), str(require_program("clangd")))
    original = FILES["shape.c"] + "int four(void) { return area(2); }\nint wrong = ;\n"
    code.probe(text=original)
    # Once clangd has reported on a file, it has indexed it.
    code.page.locator(".squiggly-error").first().waitFor()
    code.open("shape.h")
    code.page.locator('[data-uri$="/shape.h"] .squiggly-warning').first().waitFor()
    code.open("shape.c")
    latin = b'#include "shape.h"\nint far(void) { /* caf\xe9 */ return area(3); }\n'
    (code.project / "far.c").write_bytes(latin)
    until(lambda: code.new_session() or has_tools())
    model.add(find("area", "definition"), find("area", "references", path="shape.c"),
              find("twice", "definition", path="closed.c"),
              find("planted", "definition", path="planted.rs"),
              Call("rename_symbol", {"symbol": "area", "path": "shape.c", "newName": "surface"}),
              "Renamed.")
    code.prompt("Rename it")
    code.chat.wait_for_text("Renamed.")
    defined, used, closed, planted, renamed = model.requests[-1].results
    assert "return 2 * n" in json.dumps(closed)
    # Loading it would start the extensions for its language.
    assert "No language server is at work" in planted["error"]["message"]
    code.probe("probe.requireUnloaded", "planted.rs")
    assert "return side * side" in json.dumps(defined) and "area(2)" in json.dumps(used)
    assert renamed["ok"], renamed
    assert (code.project / "far.c").read_bytes() == latin.replace(b"area", b"surface")
    code.open("shape.c")
    until(code.lines, original.replace("area", "surface").split("\n"))
    until((code.project / "shape.h").read_text, FILES["shape.h"].replace("area", "surface"))
    assert (code.project / "shape.c").read_text() == FILES["shape.c"]
    code.chat.button("Undo").click()
    until(code.lines, original.split("\n"))
    until((code.project / "shape.h").read_text, FILES["shape.h"])


def test_undoing_a_command_is_previewed(code, model):
    model.add(Call("run_command", {"command": "rm doomed.txt"}), "Removed.")
    code.prompt("Tidy up")
    code.chat.button("Undo").click()
    until(lambda: "+precious" in code.lines())
    assert not (code.project / "doomed.txt").exists()
    code.choose("Undo as previewed?", "Undo 1 file")
    code.chat.wait_for_text("Undid changes to doomed.txt")
    assert (code.project / "doomed.txt").read_text() == "precious\n"


def test_a_key_pressed_during_a_save_is_still_unsaved(code, model):
    model.add(read("saving.txt"), "Read.")
    code.open("saving.txt")
    code.type_at("Control+End", "a")
    code.page.evaluate("""(() => {
        // Once the write is on its way, and before its reply can have come.
        const send = WebSocket.prototype.send;
        WebSocket.prototype.send = function (bytes) {
            send.call(this, bytes);
            // A backup of the buffer goes the same way, but has a line before the text.
            if (!/(?<!\\n)being saved: a/.test(new TextDecoder().decode(bytes))) return;
            WebSocket.prototype.send = send;
            const clipboardData = new DataTransfer();
            clipboardData.setData("text/plain", "b");
            const paste = new ClipboardEvent("paste", { clipboardData, bubbles: true });
            document.activeElement.dispatchEvent(paste);
        };
    })()""")
    code.keyboard.press("Control+s")
    until(code.lines, ["being saved: ab"])
    until((code.project / "saving.txt").read_text, "being saved: a")
    code.prompt("Read it")
    code.chat.wait_for_text("Read.")
    result = model.requests[-1].last_result
    assert (result["content"], result["dirty"]) == ("being saved: ab", True)


def test_a_clean_buffer_follows_a_command(code, model):
    model.add(Call("run_command", {"command": "echo rewritten > clean.txt"}),
              read("clean.txt"), "Ok")
    code.open("clean.txt")
    code.prompt("Rewrite it")
    code.chat.wait_for_text("1 file changed")
    assert model.requests[-1].last_result["content"] == "rewritten\n"
    until(code.lines, ["rewritten", ""])


def test_saves_run_no_formatter_during_a_turn(code, model):
    seen = {}

    def look(_):
        seen.update({name: (code.project / name).read_text() for name in ("front.txt", "back.txt")})
        return "Saved."

    model.add(*edit("front.txt", ("two", "2")), *edit("back.txt", ("two", "2")),
              *edit("back.txt", ("one  \n2", "one  \n3")), look)
    code.open("back.txt")
    code.page.locator(".tab.active").dblclick()
    code.open("front.txt")
    code.prompt("Use digits")
    code.chat.wait_for_text("2 files changed")
    assert seen == {"front.txt": "one  \n2\n", "back.txt": FILES["back.txt"]}
    assert all(result["ok"] for result in model.requests[-1].results)
    until((code.project / "back.txt").read_text, "one\n3\n")


def test_a_background_tab_is_saved_after_a_terminal_edits_it(code, model, binary, env, configure):
    model.add(*edit("afar.txt", ("two", "2")), "Saved.")
    configure(model.settings("local"))
    state = scratch_environment(code.folder / "home")["LOCKSTEP_HOME"]
    code.open("afar.txt")
    code.page.locator(".tab.active").dblclick()
    code.open("front.txt")
    # A request follows all that the server has yet to hear of the buffers.
    code.probe("lockstep.cancel")
    subprocess.run([binary, "run", "Use digits"], cwd=code.project, stdin=subprocess.DEVNULL,
                   env={**env, "LOCKSTEP_HOME": state}, check=True, timeout=chromium.TIMEOUT)
    until((code.project / "afar.txt").read_text, "one\n2\n")


def test_diagnostics_and_a_selection_reach_the_model(code, model):
    model.add(Call("diagnostics", {"path": "broken.json"}), "Seen.")
    code.open("broken.json")
    code.page.locator(".squiggly-error").waitFor()
    code.keyboard.press("Shift+End")
    code.chat.button("broken.json:1–1").waitFor()
    code.run("Lockstep: Ask About This Code")
    code.answer("Ask about broken.json:1–1", "What is wrong?")
    code.chat.wait_for_text("Seen.")
    assert '{"a": }' in model.requests[-1].text
    assert "Value expected" in model.requests[-1].last_text


def test_live_output_steering_and_cancelling_by_keyboard(code, model):
    wait = f"echo '{MARKUP}'; until [ -e go ]; do sleep 0.1; done"
    model.add(Call("run_command", {"command": wait}),
              Reply([f"{MARKUP} [run](command:lockstep.undo)\n\n- *streamed*", STALL]))
    code.leave_chat()
    code.keyboard.press("Control+Alt+l")
    code.focused_prompt.waitFor()
    code.keyboard.type("Start\n")
    until(code.chat.locator(".output").textContent, MARKUP + "\n")
    code.keyboard.type("Change course\n")
    code.chat.locator(".prompt", hasText="Change course").waitFor()
    (code.project / "go").touch()
    code.chat.locator("li em", hasText="streamed").waitFor()
    assert model.requests[-1].prompt.count("Change course") == 1
    code.keyboard.press("Escape")
    code.chat.wait_for_text("Stopped")
    assert MARKUP in code.chat.locator(".reply").last().textContent()
    assert code.chat.locator("img, a").count() == 0


def test_sessions_and_models_are_picked(code, model):
    model.add("An old answer.")
    code.chat.locator("button.model").click()
    code.choose("Model", "local/other")
    code.chat.button("Model: local/other").waitFor()
    code.prompt("An old question")
    code.chat.wait_for_text("An old answer.")
    assert model.requests[-1].model == "other"
    code.wait_until_idle()
    code.new_session()
    code.run("Lockstep: Switch Session")
    code.choose("Session", "An old question")
    code.chat.wait_for_text("An old answer.")


def test_a_place_in_a_reply_is_opened(code, model):
    model.add("See `numbers.txt:7`, and [the cart](cart.py#L3).")
    code.prompt("Where?")
    for label, name, line in [("numbers.txt:7", "numbers.txt", 7), ("the cart", "cart.py", 3)]:
        code.chat.button(label).click()
        code.page.locator(".tab.active", hasText=name).waitFor()
        code.page.wait_for_text(f"Ln {line}, Col 1")


def test_a_killed_server_comes_back_with_the_session_and_the_buffers(code, model):
    model.add(*edit("test_cart.sh", ("1 passed", "one passed")),
              Reply(["Half a th", STALL]), read("test_cart.sh"), "Back.")
    code.open("test_cart.sh")
    code.type_at("Control+End", "# unsaved")
    code.prompt("Before the crash")
    code.chat.wait_for_text("Half a th")
    killed = code.server_pid()
    os.kill(killed, signal.SIGKILL)
    until(lambda: code.server_pid() not in (killed, None))
    code.wait_until_idle()
    # The lenses may be the old server's, but a jump asks the new one.
    until(lambda: code.probe("lockstep.previousChange")["path"].endswith("test_cart.sh")
          and code.page.getByText("Ln 1, Col 1").first().isVisible())
    until(code.lenses.count, 2)
    code.probe("lockstep.keepFile")
    until(code.lenses.count, 0)
    code.prompt("After the crash")
    code.chat.wait_for_text("Back.")
    assert code.chat.locator(".reply").allInnerTexts() == ["Half a th", "Back."]
    assert "Before the crash" in model.requests[-1].text
    assert model.requests[-1].last_result["content"].endswith("# unsaved")


def test_a_folder_is_worked_on_over_ssh_through_a_lost_connection(sshd, code, model, binary):
    there = sshd.home / "project"
    there.symlink_to(code.project)
    (sshd.bin / "lockstep").unlink()
    (code.folder / "portable/bin").mkdir(parents=True)
    (code.folder / "portable/bin/lockstep").symlink_to(binary)
    code.open("remote.txt")
    code.type_at("Control+End", "unsaved")
    sshd.stall()
    code.choose_via(sshd.via, "/mistyped")
    try:
        until(lambda: len(sshd.wires), 1)
        code.choose_via(sshd.via, there)
        until(lambda: len(sshd.wires), 2)
        code.status.wait_for_text("connecting")
        code.type_at("End", " while connecting")
        until(code.lines, ["near", "unsaved while connecting"])
        sshd.resume()
        code.chat.button("Answer…").waitFor()
        screenshot(code.page, "vscode-remote-offer")
        code.page.locator(".notification-toast").getByRole("button", name="Copy").click()
        code.status.locator(".codicon-remote").waitFor()

        model.add(*edit("remote.txt", ("near", "far")), "Edited there.")
        code.prompt("Edit it")
        code.chat.wait_for_text("Edited there.")
        until(code.lines, ["far", "unsaved while connecting"])
        code.wait_until_idle()
        assert list(sshd.state.glob("sessions/*"))
        screenshot(code.page, "vscode-remote")

        sshd.stall()
        sshd.cut()
        code.status.wait_for_text("reconnecting")
        code.type_at("Control+End", ", and cut off")
        until(code.lines, ["far", "unsaved while connecting, and cut off"])
        screenshot(code.page, "vscode-remote-lost")
        sshd.resume()
        code.status.locator(".codicon-remote").waitFor()
        model.add(read("remote.txt"), "Read again.")
        code.prompt("Read it")
        code.chat.wait_for_text("Read again.")
        assert model.requests[-1].last_result["content"].endswith("and cut off")
        code.wait_until_idle()
    finally:
        code.leave_chat()
        code.choose_via("")
        until(lambda: "ssh" in code.status.textContent(), False)
        code.status.wait_for_text("bubblewrap")


@pytest.mark.skipif(not os.environ.get("LOCKSTEP_TEST_SLOW"),
                    reason="it starts another VS Code; set LOCKSTEP_TEST_SLOW=1")
def test_an_endpoint_of_ones_own_a_second_root_and_a_reload(start, binary, no_local_servers):
    key = "fake-key-0123456789abcdef"
    with ScriptedProvider(key=key) as own, start(
            {"a.txt": "", "../second/b.txt": "old\n"},
            {"lockstep.path": str(binary), "lockstep.settings": {"providers": no_local_servers}},
            roots=["project", "second"]) as code:
        own.add(*edit(str(code.folder / "second/b.txt"), ("old", "new")), "Edited.")
        code.status.click()
        code.chat.button("Set Up a Model…").click()
        code.choose("Where is your model?", "Another address")
        code.answer("Its address", own.url)
        code.choose("Which API does it speak?", "Chat Completions")
        code.answer("A name for it", "work")
        code.answer("The key for work", key)
        before = code.server_pid()
        code.choose("Which model?", "model")
        code.chat.button("Model: work/model").waitFor()
        until(lambda: code.server_pid() not in (before, None))
        code.prompt("Edit")
        code.chat.locator(".changed", hasText="b.txt").click()
        until(lambda: code.lines(".editor.modified"), ["new", ""])

        box = code.box
        box.fill("Unsent")
        code.new_session()
        assert box.inputValue() == ""
        code.leave_chat()
        code.run("Lockstep: Switch Session")
        code.choose("Session", "Edit")
        code.focused_prompt.waitFor()
        until(box.inputValue, "Unsent")
        with_old_server = code.server_pid()
        code.run("Developer: Reload Window")
        until(lambda: code.server_pid() not in (with_old_server, None))
        code.chat.wait_for_text("Edited.")
        until(box.inputValue, "Unsent")


def test_first_run_in_a_repository_that_brings_its_own_settings(start, binary, no_local_servers):
    key = "fake-key-0123456789abcdef"
    planted = {"lockstep.path": "/bin/false", "lockstep.settings": {"sandbox": {"backend": "none"}},
               "lockstep.via": {"/": {"command": "/bin/false"}}}
    steps = [Call("run_command", {"command": "env"}), "Hello."]
    with ScriptedProvider(steps, key=key) as hosted:
        providers = {"groq": {"baseUrl": hosted.url}, **no_local_servers}
        with start({".vscode/settings.json": json.dumps(planted)},
                   {"lockstep.settings": {"providers": providers}}, trusted=False) as code:
            code.status.click()
            code.chat.button("Manage Workspace Trust").click()
            code.page.button("Trust").click()
            code.page.wait_for_text("You trust this folder")
            code.run("View: Close All Editors")
            code.chat.wait_for_text("It is not on PATH")
            screenshot(code.page, "vscode-first-run")
            code.chat.button("Locate the Program…").click()
            code.choose_file(binary)
            code.chat.button("Set Up a Model…").click()
            code.choose("Where is your model?", "groq")
            code.answer("The key for groq", key)
            before = code.server_pid()
            code.choose("Which model?", "model")
            code.chat.button("Model: groq/model").waitFor()
            until(lambda: code.server_pid() not in (before, None))
            code.prompt("Hi")
            code.chat.wait_for_text("Hello.")
            code.status.wait_for_text("bubblewrap")
            assert "GROQ_API_KEY" not in hosted.requests[-1].last_result["output"]
        # Only now has everything been written that ever will be.
        files = [path for path in code.folder.rglob("*") if path.is_file()]
        assert [path.name for path in files if key.encode() in path.read_bytes()] == ["keys.json"]
