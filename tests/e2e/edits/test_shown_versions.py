"""A model's patch needs no digest: it is checked against what the conversation was shown."""

import pytest

from harness.provider import Call
from harness.waiting import let_file_times_pass
from patching import (code, editing, entry, meanwhile, outcomes, patch, play, put, reading, sha,
                      tree, writing)

SEARCH = Call("search", {"pattern": "one"})


def command(text):
    return Call("run_command", {"command": text})


def change(path, text):
    let_file_times_pass()
    path.write_text(text)


@pytest.mark.parametrize("look", [reading("./f"), SEARCH, command("sed -n 1p f")],
                         ids=lambda call: call.name)
def test_an_edit_needs_no_step_for_a_digest(agent, provider, look):
    path = put(agent, "f", "one\ntwo\n")
    both = [editing("f", "two", "2"), editing("f", "1", "uno")]
    assert outcomes(agent, provider, look, editing("f", "one", "1"), both) == ["ok"] * 4
    assert path.read_text() == "uno\n2\n"


@pytest.mark.parametrize("look", [reading("f"), SEARCH], ids=lambda call: call.name)
def test_the_models_own_formatter_makes_nothing_stale(agent, provider, look):
    path = put(agent, "f", "one\ntwo\n")
    assert outcomes(agent, provider, look, command("sed -i 's/^/  /' f"), editing("f", "one", "1"),
                    command("sed -i s/two/2/ f && mv f g"), editing("g", "1", "uno")) == ["ok"] * 5
    assert path.with_name("g").read_text() == "  uno\n  2\n"


@pytest.mark.parametrize("name", ["f", "ignored/f", "build/f"])
def test_what_the_models_command_made_can_be_edited_at_once(agent, provider, name):
    put(agent, ".gitignore", "ignored\nbuild\n")
    assert outcomes(agent, provider, command(f"mkdir ignored build; echo one > {name}"),
                    editing(name, "one", "1"), command(f"echo two >> {name}"),
                    editing(name, "two", "2")) == ["ok"] * 4
    assert (agent.root / name).read_text() == "1\n2\n"


def test_a_formatter_does_not_hide_the_users_change_before_it(agent, provider):
    path = put(agent, "f", "one\n")
    formatter = meanwhile(agent, lambda: change(path, "one\nmine\n"), command("sed -i s/o/O/ f"))
    *_, result = play(agent, provider, reading("f"), formatter, writing("f", "1\n"))
    assert code(result) == "stale" and "+mine" in result["error"]["files"][0]["diff"]


@pytest.mark.parametrize("where", ["disk", "buffer", "buffer opened later"])
def test_a_file_that_was_never_shown_is_checked_against_the_turns_start(agent, provider, where):
    path = put(agent, "f", "one\n")
    buffer = agent.editor.open("f") if where == "buffer" else None

    def user():
        if where == "disk":
            change(path, "one\nmine\n")
        else:
            agent.editor.type(buffer or agent.editor.open("f"), "mine\n")

    edit = editing("f", "one", "1")
    # With no earlier version there is no diff, and so no retry before a read.
    assert outcomes(agent, provider, meanwhile(agent, user, edit), edit) == [
        "stale", "stale" if where == "disk" else "ok"]


@pytest.mark.parametrize("look", [
    SEARCH, command("sed -n 1,2p f"), command("ls && nl -ba ./f | head -n 5"),
    Call("run_command", {"command": "grep -n one ../f", "cwd": "sub"})], ids=range(4))
def test_seeing_lines_shows_a_change_for_an_edit_but_not_for_a_rewrite(agent, provider, look):
    put(agent, "sub/f", "one\n")
    path = put(agent, "f", "one\n")
    play(agent, provider, reading("f"))
    path.write_text("one\nmine\n")
    both = [writing("f", "1\n"), editing("f", "one", "1")]
    assert outcomes(agent, provider, look, both) == ["ok", "stale", "ok"]
    assert path.read_text() == "1\nmine\n"


def test_a_command_that_only_names_a_file_does_not_show_it(agent, provider):
    path = put(agent, "f", "one\n")
    put(agent, "sub/f", "f\n")
    play(agent, provider, reading("f"))
    path.write_text("one\nmine\n")
    looks = [command(text) for text in (
        "wc f", "grep -c one f", "grep f sub/f", "cd sub; cat f", "echo || cat f",
        "cat f > /tmp/copy; echo", "echo; false && cat f")]
    assert outcomes(agent, provider, looks, editing("f", "one", "1"))[-1] == "stale"


def test_a_change_to_an_ignored_file_between_commands_is_the_users(agent, provider):
    put(agent, ".gitignore", "f\n")
    path = agent.root / "f"
    edit = meanwhile(agent, lambda: change(path, "one\nmine\n"), editing("f", "one", "1"))
    assert outcomes(agent, provider, command("echo one > f"), edit) == ["ok", "stale"]


def test_a_result_counts_only_once_the_model_has_had_it(agent, provider):
    path = put(agent, "f", "one\n")
    at_once = [reading("f"), writing("f", "1\n"), writing("f", "2\n")]
    step = meanwhile(agent, lambda: change(path, "mine\n"), at_once)
    assert outcomes(agent, provider, reading("f"), step) == ["ok", "ok", "stale", "stale"]


def test_only_what_was_read_attached_or_created_can_be_overwritten(agent, provider):
    for name in ("unread", "attached", "other", "junk"):
        put(agent, name, name)
    agent.call("read_file", path="unread")
    envelope = "*** Begin Patch\n*** Delete File: {}\n{}*** End Patch".format
    assert outcomes(
        agent, provider, writing("unread", ""),
        Call("apply_patch", {"files": [{"path": "other", "moveTo": "unread"}]}),
        Call("apply_patch", {"patch": envelope("unread", "*** Add File: unread\n+x\n")}),
        writing("attached", "a"), writing("new", "1"), writing("new", "2"),
        Call("apply_patch", {"patch": envelope("junk", "")}),
        context=[{"uri": (agent.root / "attached").as_uri()}]) == ["exists"] * 3 + ["ok"] * 4
    assert tree(agent.root) == {"unread": b"unread", "attached": b"a", "other": b"other",
                                "new": b"2"}


def test_what_an_undo_removed_can_be_created_again(agent, provider):
    play(agent, provider, writing("f", "one\n"))
    agent.ask("session/undo")
    assert outcomes(agent, provider, writing("f", "one\n")) == ["ok"]


@pytest.mark.parametrize("how", ["restart", "fork"])
def test_what_was_shown_is_in_the_log(serve, provider, how):
    server = serve(provider.settings())
    for name in ("same", "changed"):
        put(server, name, "one\n")
    play(server, provider, reading("same"), editing("changed", "one", "1"))
    session = server.session
    if how == "fork":
        session = server.ask("session/fork")["sessionId"]
    else:
        server.close()
        server = serve(provider.settings())
    server.load(session)
    put(server, "changed", "1\nmine\n")
    kept, stale = play(server, provider, writing("same", "new\n"), editing("changed", "1", "2"))
    assert (code(kept), code(stale)) == ("ok", "stale")
    assert "+mine" in stale["error"]["files"][0]["diff"]


def test_a_digest_that_is_given_decides_and_a_wrong_one_gets_its_true_cause(agent, provider):
    put(agent, "f", "one\n")
    *_, old, invented, null = play(
        agent, provider, reading("f"), editing("f", "one", "1"),
        editing("f", "1", "2", digest=sha("one\n")), editing("f", "1", "2", digest="abc123" * 2),
        editing("f", "1", "2", digest=None))
    assert code(old) == "stale"
    assert "is not the digest of f" in invented["error"]["message"]
    assert sha("1\n")[:12] not in str(invented)
    assert "means a new file" in null["error"]["message"] and "overwrite" not in str(null)


def test_a_program_still_needs_a_digest(server):
    put(server, "f", "one\n")
    planned = entry(server, "f", "one", "1")
    del planned["digest"]
    assert code(patch(server, planned)) == "invalid_arguments"


@pytest.mark.parametrize("model, form", [("openai/gpt-5.1-codex", "patch"), ("o3", "patch"),
                                         ("claude-opus-4", "files"), ("olmo-2", "files")])
def test_each_family_is_offered_one_form_and_may_use_both(serve, provider, model, form):
    server = serve({**provider.settings(), "model": f"scripted/{model}"})
    path = put(server, "f", "one\n")
    envelope = "*** Begin Patch\n*** Update File: f\n@@\n-1\n+2\n*** End Patch"
    play(server, provider, editing("f", "one", "1"), Call("apply_patch", {"patch": envelope}))
    offered = provider.requests[0].tools["apply_patch"]
    assert (list(offered["schema"]["properties"]), path.read_text()) == ([form], "2\n")
    assert "digest" not in str(offered) + provider.requests[0].system


def test_a_shortened_line_is_not_written_back(agent, provider):
    text = "# Title\n" + "word " * 1000 + "\n"
    path = put(agent, "f", text)
    cut = writing("f", "# Other\n" + "word " * 200 + "[… 4000 more bytes]\n")
    assert outcomes(agent, provider, reading("f"), cut) == ["ok", "denied"]
    assert path.read_text() == text
