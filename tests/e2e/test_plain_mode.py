"""The mode for editors with no plugin, on the wire. tests/clients/test_plain.py has real ones."""

import sys
from pathlib import Path
from urllib.parse import unquote, urlparse

import pytest
from harness.provider import STALL, Call, Reply
from harness.rpc import RpcError
from harness.waiting import within

FIRST_LINE = {"start": {"line": 0, "character": 0}, "end": {"line": 0, "character": 0}}


@pytest.fixture
def plain(serve, provider, workspace):
    def start(text="// ai: do it\n", window=None, **settings):
        (workspace / "a.txt").write_text(text)
        server = serve({**provider.settings(), **settings}, native=False,
                       capabilities={"window": window or {}})
        server.editor.open("a.txt")
        return server
    return start


def actions(server, **context):
    found = server.request("textDocument/codeAction", {
        "textDocument": {"uri": (server.root / "a.txt").as_uri()}, "range": FIRST_LINE,
        "context": {"diagnostics": [], **context}})
    return {action["title"].removeprefix("Lockstep: "): action for action in found}


def run(server, action):
    server.request("workspace/executeCommand", action)


def wait_for_message(server, text):
    server.wait_until(lambda: any(
        text in params["message"] for params in server.received("window/showMessage")))


def shown_file(server):
    uri = server.received("window/showDocument")[-1]["uri"]
    return Path(unquote(urlparse(uri).path)).read_text()


@pytest.mark.parametrize("line, titles", [
    ("x = 1  # AI: why 🙂?\r", ["why 🙂?"]),
    ("/* ai: shorten */", ["shorten"]),
    ("<!-- ai: translate -->", ["translate"]),
    (";; ai: explain", ["explain"]),
    ("settings = {ai: true}", []),
    ("// openai: a name", []),
    ("// ai:", []),
])
def test_which_comments_are_prompts(plain, line, titles):
    assert list(actions(plain(line + "\n"))) == titles + [f"in a draft: {one}" for one in titles]


@pytest.mark.parametrize("progress", [False, True])
def test_a_turn_ends_with_its_cost(plain, provider, progress):
    server = plain(window={"workDoneProgress": progress},
                   models={"scripted/model": {"price": {"input": 10, "output": 0}}})
    server.handlers["window/workDoneProgress/create"] = lambda _: None

    def answer(_):
        server.wait_until(lambda: not progress or server.received("$/progress"))
        return Reply("Finished.", usage=(64_000, 0, 0))

    provider.add(answer)
    run(server, actions(server)["do it"])
    wait_for_message(server, "Finished.")
    shown = server.received("$/progress" if progress else "window/showMessage")
    assert "$0.64, context 50% full" in str(shown)


def test_fixes_on_saving_start_no_turn(plain):
    server = plain()
    assert actions(server) and not actions(server, only=["source.fixAll"])


def test_progress_that_is_accepted_late_starts_with_the_present_step(plain, provider):
    provider.add(Call("read_file", {"path": "a.txt"}), STALL)
    server = plain(window={"workDoneProgress": True})

    def accept_late(_):
        provider.wait_for_requests(2)

    server.handlers["window/workDoneProgress/create"] = accept_late
    run(server, actions(server)["do it"])
    [begin] = server.wait_until(lambda: server.received("$/progress"))
    assert begin["value"]["message"] == "Read a.txt"
    server.notify("window/workDoneProgress/cancel", {"token": begin["token"]})
    wait_for_message(server, "Cancelled.")
    assert [params["value"]["kind"] for params in server.received("$/progress")] == ["begin", "end"]


@pytest.mark.parametrize("picked, ran", [({"title": "Allow once"}, True), (None, False)])
def test_an_approval_by_dialog(plain, provider, workspace, picked, ran):
    provider.add(Call("run_command", {"command": "touch made"}), "Finished.")
    server = plain(mode="ask")
    server.handlers["window/showMessageRequest"] = lambda _: picked
    run(server, actions(server)["do it"])
    wait_for_message(server, "Finished.")
    assert (workspace / "made").exists() is ran


def test_a_dialog_that_is_answered_as_it_appears_is_shown_again(plain, provider, workspace):
    def attempt():
        (workspace / "made").unlink(missing_ok=True)
        provider.add(Call("run_command", {"command": "touch made"}), "Finished.")
        server = plain(mode="ask")
        picks = iter(["Allow once", "Deny"])
        server.handlers["window/showMessageRequest"] = lambda _: {"title": next(picks)}
        run(server, actions(server)["do it"])
        wait_for_message(server, "Finished.")
        assert not (workspace / "made").exists()
        first, second = server.received("window/showMessageRequest")
        assert first == second

    within(0.4, attempt)


def test_with_no_dialog_a_long_command_must_be_shown_first(plain, provider, workspace):
    command = f"echo {'long ' * 40}; touch made"
    provider.add(Call("run_command", {"command": command}), "Finished.")
    server = plain(mode="ask")
    server.handlers["window/showDocument"] = lambda _: {"success": True}
    run(server, actions(server)["do it"])
    wait_for_message(server, "code actions")
    [show, *others] = actions(server)
    assert others == ["Deny", "do it", "in a draft: do it", "cancel"]
    run(server, actions(server)[show])
    assert command in shown_file(server)
    run(server, actions(server)["Allow once"])
    wait_for_message(server, "Finished.")
    assert (workspace / "made").exists()


def test_an_action_that_outlives_its_approval_runs_nothing(plain, provider, workspace):
    provider.add(Call("run_command", {"command": "touch made"}))
    server = plain(mode="ask")
    run(server, actions(server)["do it"])
    wait_for_message(server, "code actions")
    offered = actions(server)
    run(server, offered["cancel"])
    with pytest.raises(RpcError, match="withdrawn"):
        run(server, offered["Allow once"])
    assert list(actions(server)) == ["do it", "in a draft: do it"]
    assert not (workspace / "made").exists()


def test_a_client_with_neither_dialogs_nor_actions_is_denied(plain):
    result = plain(mode="ask").call("run_command", command="true")
    assert result["error"]["code"] == "denied"


def test_a_long_answer_opens_as_text(plain, provider):
    provider.add("One\n\x1b[2Jtwo")
    server = plain(window={"showDocument": {"support": True}})
    server.handlers["window/showDocument"] = lambda _: {"success": True}
    run(server, actions(server)["do it"])
    server.wait_until(lambda: server.received("window/showDocument"))
    assert "One\n" in shown_file(server) and "\x1b" not in shown_file(server)


def test_a_question_is_answered_from_the_code_actions(plain, provider):
    ask = Call("ask_user", {"question": "Which one?\nIt matters.", "options": ["red", "blue"]})
    provider.add(ask, Call("ask_user", {"question": "What name?"}), "Finished.")
    server = plain(window={"showDocument": {"support": True}})
    server.handlers["window/showDocument"] = lambda params: {"success": True}
    run(server, actions(server)["do it"])
    wait_for_message(server, "Which one?")
    offered = actions(server)
    run(server, next(iter(offered.values())))
    assert "It matters.\n\n* red\n* blue" in shown_file(server)
    run(server, offered["answer: blue"])
    wait_for_message(server, "What name?")
    with pytest.raises(RpcError, match="already answered"):
        run(server, offered["answer: red"])
    run(server, actions(server)["do it"])
    wait_for_message(server, "Finished.")
    assert "ask_user" in provider.requests[0].tools
    assert provider.requests[1].messages[-1].text == "The user answered: blue"
    assert provider.requests[2].messages[-1].text.startswith("do it")
    assert server.received("window/showMessageRequest") == []


@pytest.mark.skipif(sys.platform != "linux", reason="drafts need Linux")
def test_a_draft_is_reviewed_caught_up_merged_and_discarded(plain, provider, workspace):
    def choose(start):
        [action] = [one for title, one in actions(server).items() if title.startswith(start)]
        run(server, action)

    def wait_until_ready(times):
        server.wait_until(lambda: times == sum(
            "is ready" in one["message"] for one in server.received("window/showMessage")))

    b = workspace / "b.txt"
    provider.add(Call("run_command", {"command": "echo theirs | tee b.txt c.txt"}), "Drafted.",
                 Call("run_command", {"command": "echo both > b.txt"}), "Resolved.")
    server = plain(mode="ask")
    server.handlers["window/showDocument"] = lambda _: {"success": True}
    choose("in a draft: do it")
    wait_for_message(server, "In the draft: ")
    choose("Allow once")
    wait_until_ready(1)
    assert not b.exists()
    assert not any(title.startswith(("merge", "undo")) for title in actions(server))
    choose("list drafts")
    assert "  open  " in shown_file(server)
    choose("review draft")
    assert "Drafted." in shown_file(server) and "+theirs\n" in shown_file(server)

    b.write_text("mine\n")
    with pytest.raises(RpcError, match="Review the draft again"):
        choose("merge draft")
    choose("review draft")
    choose("catch up")
    server.wait_until(lambda: 2 == sum(
        "In the draft: " in one["message"] for one in server.received("window/showMessage")))
    choose("Allow once")
    wait_until_ready(2)
    choose("review draft")
    choose("merge only b.txt")
    assert b.read_text() == "both\n" and not (workspace / "c.txt").exists()
    choose("undo the merge")
    assert b.read_text() == "mine\n"
    choose("discard draft")
    wait_for_message(server, "not merged")
    choose("discard for good")
    assert list(actions(server)) == ["do it", "in a draft: do it"]
    assert not server.received("session/event")


@pytest.mark.skipif(sys.platform != "linux", reason="drafts need Linux")
@pytest.mark.parametrize("before, after", [("plan", "auto"), ("auto", "plan")])
def test_a_draft_has_no_looser_mode_than_the_session_or_the_settings(plain, provider, configure,
                                                                     before, after):
    provider.add("Answered.", "Only looked.")
    configure({"mode": before})
    server = plain()
    run(server, actions(server)["do it"])
    wait_for_message(server, "Answered.")
    configure({"mode": after})
    run(server, actions(server)["in a draft: do it"])
    wait_for_message(server, "is ready")
    assert "This draft is in plan mode" in str(server.received("window/showMessage"))


def test_sub_agents_can_be_listed_though_there_is_no_draft(plain, provider):
    provider.add(Call("delegate", {"prompt": "Look around"}), "Nothing here.", "Answered.")
    server = plain()
    run(server, actions(server)["do it"])
    wait_for_message(server, "Answered.")
    run(server, actions(server)["list drafts and sub-agents"])
    wait_for_message(server, "└ Look around")


@pytest.mark.skipif(sys.platform != "linux", reason="drafts need Linux")
def test_a_draft_is_offered_on_each_target(plain, provider, sshd):
    provider.add(Call("run_command", {"command": "touch b.txt"}), "Done.")
    server = plain(targets={"big": {"via": sshd.via}})
    run(server, actions(server)["in a draft on big: do it"])
    wait_for_message(server, "The copy on big is ready")
    wait_for_message(server, "Review it in the code actions")
    run(server, next(one for title, one in actions(server).items() if title.startswith("review")))
    wait_for_message(server, "Would merge 1 file: b.txt")
