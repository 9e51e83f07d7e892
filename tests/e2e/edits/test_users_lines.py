"""Even in auto mode, a model's patch asks before it destroys the user's work."""

import pytest

from harness.provider import Call
from harness.waiting import let_file_times_pass
from patching import LINES, editing, meanwhile, outcomes, play, put, reading, writing


def reasons(server):
    return [asked["reason"] for asked in server.data("approval.requested")]


@pytest.mark.parametrize("where", ["buffer", "saved buffer", "disk"])
@pytest.mark.parametrize("change", [editing("f", "mine", "better"), writing("f", LINES)],
                         ids=["rewrite", "remove"])
def test_a_line_typed_after_the_prompt(agent, provider, where, change):
    path = put(agent, "f", LINES)
    buffer = agent.editor.open("f") if where != "disk" else None

    def user():
        agent.editor.type(buffer, "mine\n") if buffer else path.write_text(LINES + "mine\n")
        if where == "saved buffer":
            agent.editor.save(buffer)

    agent.approve = "deny"
    # The first edit shifts the user's line. An open file need not have been read before the typing.
    first = [] if buffer else [reading("f")]
    assert outcomes(agent, provider, *first, meanwhile(agent, user, reading("f")),
                    editing("f", "line 5\n", "5\n5\n"), change)[-2:] == ["ok", "denied"]
    [reason] = reasons(agent)
    assert "line 32, which you changed after sending the prompt" in reason
    assert agent.call("read_file", path="f")["content"].endswith("mine\n")


@pytest.mark.parametrize("is_open", [False, True])
def test_a_line_stays_the_users_when_a_command_moves_its_file(agent, provider, is_open):
    path = put(agent, "f", LINES)
    buffer = agent.editor.open("f") if is_open else None

    def user():
        if buffer:
            agent.editor.type(buffer, "mine\n")
            agent.editor.save(buffer)
        else:
            path.write_text(LINES + "mine\n")

    agent.approve = "deny"
    first = [] if buffer else [reading("f")]
    move = meanwhile(agent, user, Call("run_command", {"command": "mv f g"}))
    assert outcomes(agent, provider, *first, move, reading("g"), editing("g", "line 5\n", "5\n"),
                    editing("g", "mine", "x"))[-2:] == ["ok", "denied"]


@pytest.mark.parametrize("command, name", [
    ("mv f g", "g"), ("sed -i \"s/=/ = /; s/'/\\\"/g\" f", "f"), ("sed -i 's/(/(\\n  /' f", "f")])
@pytest.mark.parametrize("in_turn", [True, False])
def test_a_command_is_the_first_to_meet_the_users_line(agent, provider, command, name, in_turn):
    def user():
        put(agent, "f", LINES + "x=call('mine')\n")

    put(agent, "f", LINES)
    play(agent, provider, reading("f"))
    step = Call("run_command", {"command": command})
    if in_turn:
        step = meanwhile(agent, lambda: (let_file_times_pass(), user()), step)
    else:
        user()
    agent.approve = "deny"
    assert outcomes(agent, provider, step, reading(name), editing(name, "line 5\n", "5\n"),
                    editing(name, "mine", "x"))[-2:] == ["ok", "denied" if in_turn else "ok"]


def test_lines_from_before_the_prompt_and_lines_that_only_move_do_not_ask(agent, provider):
    put(agent, "open", LINES)
    put(agent, "closed", LINES)
    buffer = agent.editor.open("open")
    play(agent, provider, reading("closed"),
         meanwhile(agent, lambda: agent.editor.type(buffer, "last turn\n"), reading("open")))
    agent.editor.type(buffer, "early\n")
    put(agent, "closed", LINES + "early\n")
    agent.approve = "deny"
    assert outcomes(
        agent, provider, reading("closed"), editing("closed", "early", "x"),
        meanwhile(agent, lambda: agent.editor.type(buffer, "late\n"), reading("open")),
        writing("open", "late\n" + LINES)) == ["ok"] * 4


def test_a_line_stays_the_users_through_a_formatter_and_until_they_give_it_up(agent, provider):
    path = put(agent, "f", "a\n")
    agent.approve = "allow"
    assert outcomes(
        agent, provider, reading("f"),
        meanwhile(agent, lambda: path.write_text("a\nmine\n"), reading("f")),
        Call("run_command", {"command": "sed -i 's/^/  /' f"}), editing("f", "a", "b"),
        editing("f", "mine", "ours"), editing("f", "ours", "theirs")) == ["ok"] * 6
    assert len(reasons(agent)) == 1 and "rewrite line 2" in reasons(agent)[0]


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("corrected", ["a\nlimit = 20\nz\n", "a\nz\n", "a\ncheck\nlimit = 10\nz\n"],
                         ids=["changed", "removed", "added"])
def test_a_correction_of_the_agents_text(serve, provider, corrected, restart):
    server = serve(provider.settings())
    agents = "a\nlimit = 10\nz\n"
    play(server, provider, writing("f", agents))
    put(server, "f", corrected)
    if restart:
        session = server.session
        server.close()
        server = serve(provider.settings())
        server.load(session)
    server.approve = "deny"
    assert outcomes(server, provider, reading("f"), editing("f", "a\n", "top\nmore\na\n"),
                    writing("f", "top\nmore\n" + agents),
                    editing("f", "z\n", "z\ny\nx\n"), editing("f", "x\n", "x\nlimit = 10\n")
                    ) == ["ok", "ok", "denied", "ok", "ok"]
    assert "reverse your correction" in reasons(server)[0]


def test_an_undo_is_no_correction(agent, provider):
    put(agent, "f", "old\n")
    play(agent, provider, editing("f", "old", "new"))
    agent.ask("session/undo")
    agent.approve = "deny"
    assert outcomes(agent, provider, reading("f"), editing("f", "old", "new")) == ["ok", "ok"]


def test_with_nobody_to_ask_it_is_refused(cli, configure, provider, workspace):
    configure(provider.settings())
    path = workspace / "f"
    path.write_text("a\n")
    provider.add(reading("f"), lambda _: path.write_text("a\nmine\n") and reading("f"),
                 Call("apply_patch", {"files": [{"path": "f", "delete": True}]}), "Done.")
    assert "which you changed after sending the prompt" in cli("run", "Go").stderr
    assert path.read_text() == "a\nmine\n"
