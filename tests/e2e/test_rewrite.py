"""Rewriting a selection in place."""

import json
import threading
from pathlib import Path

import jsonschema
import pytest
from harness.provider import Call, Reply
from harness.provider_script import STALL
from harness.rpc import RpcError
from review_support import write

SCHEMA = jsonschema.Draft7Validator(json.loads(
    (Path(__file__).parents[2] / "docs/protocol.schema.json").read_text()))
CODE = "def f():\n    a = 1\n    b = 2\n    return a\n"
BODY = "    a = 1\n    b = 2\n"


def start(server, buffer, selected, instruction="Improve it", **params):
    at = buffer.text.index(selected)
    params = {"uri": buffer.uri, "version": buffer.version, "instruction": instruction, "range": {
        "start": server.editor.position(buffer.text, at),
        "end": server.editor.position(buffer.text, at + len(selected))}, **params}
    started = server.request("session/rewrite", params)
    SCHEMA.validate({"session/rewrite": {"params": params, "result": started}})
    return started


def wait_for(server, started, event_type):
    return server.wait_until(lambda: [
        one["event"]["data"] for one in server.received("session/event")
        if one["event"]["type"] == event_type and one["sessionId"] == started["sessionId"]])[0]


def finish(server, started):
    end = wait_for(server, started, "turn.finished")
    return end["error"]["message"] if "error" in end else end["reason"]


def opened(server, text=CODE, name="a.py"):
    write(server.root, {name: text})
    return server.editor.open(name)


NEW = "    c = 3\n    d = 4\n"
SHAPES = [
    (CODE, BODY, "```python\n    c = 3\n    d = 4\n```", NEW),
    (CODE, BODY, "Sure! Try:\n\n```\nc = 3\nd = 4\n```\n\nUse it so:\n```\nf()\n```\n", NEW),
    (CODE, BODY, f"Before:\n```\n{BODY}```\nAfter:\n~~~py\n    c = 3\n~~~", "    c = 3\n"),
    (CODE, BODY, "c = 3\n    d = 4", NEW),
    (CODE, BODY, "Here is the new code:\n\n    c = 3\n    d = 4\n\n\n", NEW),
    (CODE, BODY, "```\n    c = 3\n    d = 4", NEW),
    (CODE, BODY, "```\n<selection>    c = 3\n    d = 4\n</selection>\n```", NEW),
    (CODE, BODY, "```\nif x:\n    a = 1\n\nb = 2\n```", "    if x:\n        a = 1\n\n    b = 2\n"),
    (CODE, BODY, "```\nif x:\n    a = 1\n```", "    if x:\n        a = 1\n"),
    (CODE, BODY, "```\n```", ""),
    (CODE, "a = 1\n    b = 2", "```\n    c = 3\n    d = 4\n```", "c = 3\n    d = 4"),
    (CODE, "a = 1", "```\nc = 3\nd = 4\n```", "c = 3\n    d = 4"),
    (CODE, "", "```\nimport os\n```", "import os\n"),
    (CODE, BODY, "    # Add them.\n    c = 3\n", "    # Add them.\n    c = 3\n"),
    ("# T\nIt are good.\n", "It are good.\n", "It is good.", "It is good.\n"),
    (CODE, BODY, "```\nSorry.\n```", "    Sorry.\n"),
    ("x = '😀' + old + y", "old", "```js\nnew\n```\n", "new"),
    (CODE.replace("\n", "\r\n"), BODY.replace("\n", "\r\n"), f"```\n{NEW}```",
     NEW.replace("\n", "\r\n")),
    ("# T\n```sh\nls\n```\nend\n", "```sh\nls\n```\n", "Here:\n````md\n```sh\npwd\n```\n````",
     "```sh\npwd\n```\n"),
    ("# T\n```sh\nls\n```\nend\n", "```sh\nls\n```\n", "```sh\npwd\n```", "```sh\npwd\n```\n"),
]


def test_answers_of_many_shapes_fit_the_selection(serve, provider):
    server = serve(provider.settings())
    for number, (text, selected, answer, wanted) in enumerate(SHAPES):
        buffer = opened(server, text, f"file{number}")
        provider.add(answer)
        assert finish(server, start(server, buffer, selected)) == "completed", answer
        assert buffer.text == text.replace(selected, wanted, 1), answer
    assert len(provider.requests) == len(SHAPES)
    # By now the first one's session has been closed to make room.
    assert len(server.request("marks/undo", {})["files"]) == len(SHAPES)
    assert [one.text for one in server.editor.buffers.values()] == [one[0] for one in SHAPES]


def test_it_runs_beside_a_turn_follows_typing_and_ends_in_marks(serve, provider):
    go = threading.Event()
    provider.add(STALL, Reply(["```\n10", go, "0\n```"]))
    server = serve(provider.settings())
    server.start_turn("Think for long")
    provider.wait_for_requests(1)
    buffer = opened(server)
    started = start(server, buffer, "1", "A hundred")
    server.wait_until(lambda: server.streamed("text").endswith("10"))
    server.editor.type(buffer, "# é\n", at=0)
    server.editor.type(buffer, "  # note", at=buffer.text.index("1") + 1)
    server.editor.type(buffer, "lpha", at=buffer.text.index("a = ") + 1)
    go.set()
    assert finish(server, started) == "completed"
    assert buffer.text == "# é\n" + CODE.replace("a = 1", "alpha = 100  # note")
    request = provider.requests[-1]
    assert not request.tools and "a = <selection>1</selection>" in request.prompt
    assert "A hundred" in request.prompt
    [file] = server.request("marks/list", {})["files"]
    assert [(one["sessionId"], one["first"], one["last"]) for one in file["runs"]] == [
        (started["sessionId"], 2, 3)]
    assert {one["sessionId"]: (one["state"], one.get("kind"))
            for one in server.request("session/list")["sessions"]} == {
        server.session: ("working", None), started["sessionId"]: ("idle", "rewrite")}


def test_a_rewrite_is_not_the_latest_session(serve, provider, cli):
    provider.add(Call("apply_patch", {"files": [{"path": "hi", "content": "hi\n"}]}), "Hi.", NEW)
    server = serve(provider.settings())
    server.prompt("Say hello")
    assert finish(server, start(server, opened(server), BODY)) == "completed"
    assert "Say hello" in cli("turns").stdout


def test_typing_at_the_moment_of_the_write_is_kept(serve, provider):
    provider.add(NEW)
    server = serve(provider.settings())
    buffer = opened(server)
    keys = list("abc")

    def type_first(params):
        if keys:
            server.editor.type(buffer, keys.pop(0))
        return server.editor.apply_edit(params)

    server.handlers["workspace/applyEdit"] = type_first
    assert finish(server, start(server, buffer, BODY)) == "completed"
    assert buffer.text == CODE.replace(BODY, NEW) + "abc"


def test_typing_inside_the_range_or_a_cancel_changes_nothing(serve, provider):
    go = threading.Event()
    provider.add(Reply([go, NEW]), STALL)
    server = serve(provider.settings())
    buffer = opened(server)
    started = start(server, buffer, BODY)
    server.editor.type(buffer, "7", at=buffer.text.index("2"))
    server.request("session/list")
    go.set()
    assert "edited while the model worked" in finish(server, started)
    started = start(server, buffer, "return a")
    provider.wait_for_requests(2)
    server.request("session/cancel", {"sessionId": started["sessionId"]})
    assert finish(server, started) == "cancelled"
    assert buffer.text == CODE.replace("2", "72")


def test_an_answer_that_is_no_code_changes_nothing(serve, provider):
    server = serve(provider.settings())
    buffer = opened(server)
    for answer, complaint in [(Reply("```\n    c =", stop="length"), "cut off"),
                              (Reply("I cannot help.", stop="refusal"), "gave no text"),
                              (Reply("Let me look.", [Call("read_file")]), "gave no text"),
                              ("I can't help with that", "It said: I can't help with that"),
                              ("Which of the two do you mean?", "It said: Which"),
                              ("The code is already correct.", "gave no text"),
                              ("这段代码没有问题。", "gave no text"),
                              ("To do that, you can use:\n\n    c = 3", "gave no text"),
                              (NEW + "\nHope that helps!", "gave no text"),
                              ("Here it is:\n```python\n", "gave no text"),
                              (" \n", "gave no text")]:
        provider.add(answer)
        assert complaint in finish(server, start(server, buffer, BODY))
    assert buffer.text == CODE
    prose = opened(server, "It are good.\n", "a.md")
    provider.add("Sorry, that is beyond me.")
    assert "gave no text" in finish(server, start(server, prose, prose.text))
    assert prose.text == "It are good.\n"


def test_the_model_sees_the_instruction_files_that_govern_the_file(serve, provider, workspace):
    write(workspace, {"AGENTS.md": "Use tabs.\n", "src/AGENTS.md": "Name things well.\n",
                      "other/AGENTS.md": "Shout.\n"})
    provider.add(NEW)
    server = serve(provider.settings())
    assert finish(server, start(server, opened(server, name="src/a.py"), BODY)) == "completed"
    [request] = provider.requests
    assert request.prompt.index("Use tabs.") < request.prompt.index("Name things well.")
    assert "Shout." not in request.prompt


def test_a_key_from_a_command_is_not_sent_with_the_file(serve, provider, home, workspace, state):
    key = "plain words that open the door".replace(" ", "")
    (home / "vault").write_text(key)
    write(workspace, {"AGENTS.md": f"Use {key}.\n"})
    provider.add(NEW)
    server = serve(provider.settings(apiKeyCommand="cat ~/vault"))
    buffer = opened(server, f"# {key}\n{CODE}")
    assert finish(server, start(server, buffer, BODY)) == "completed"
    assert key not in provider.requests[0].prompt
    assert not any(key in log.read_text() for log in state.glob("sessions/*/events.jsonl"))


@pytest.mark.parametrize("beside_a_turn", [False, True])
def test_a_file_that_has_just_become_sensitive_is_not_sent(serve, provider, configure,
                                                           beside_a_turn):
    server = serve(provider.settings())
    if beside_a_turn:
        provider.add(STALL)
        server.start_turn("Think for long")
        provider.wait_for_requests(1)
    buffer = opened(server, name="a.private")
    configure({"sandbox": {"sensitive": ["*.private"]}})
    with pytest.raises(RpcError) as refusal:
        start(server, buffer, BODY)
    assert refusal.value.data["code"] == "sensitive_path"


def test_bad_requests_start_no_session(serve, provider):
    server = serve(provider.settings())
    buffer = opened(server)
    for params, complaint in [({"version": 9}, "Select it again"), ({"instruction": " "}, "empty"),
                              ({"instruction": "x" * 20_000}, "16 KiB"),
                              ({"uri": "untitled:1"}, "not an open file"),
                              ({"model": "nobody/x"}, "nobody")]:
        with pytest.raises(RpcError, match=complaint):
            start(server, buffer, BODY, **params)
    with pytest.raises(RpcError, match="96 KiB"):
        start(server, opened(server, "x\n" * 50_000, "big"), "x\n" * 50_000)
    with pytest.raises(RpcError) as refusal:
        start(server, opened(server, "KEY=value\n", ".env"), "value")
    assert refusal.value.data["code"] == "sensitive_path"
    assert server.request("session/list")["sessions"] == [] and not provider.requests


def test_secrets_are_neither_sent_nor_overwritten(serve, provider, workspace, state):
    secret = "q8Zr4-made-up-Lw92xT7"
    write(workspace, {".env": f"API_TOKEN={secret}\n"})
    provider.add('key = "[redacted]"  # mine\n', "b = 2\n")
    server = serve(provider.settings())
    text = f'key = "{secret}"\na = 1\n'
    buffer = opened(server, text)
    assert "Nothing was written" in finish(server, start(server, buffer, text.split("\n")[0]))
    assert "inside a secret" in finish(server, start(server, buffer, secret[:12]))
    assert finish(server, start(server, buffer, "a = 1\n")) == "completed"
    assert buffer.text == text.replace("a = 1", "b = 2")
    assert not any(secret[:12] in request.text for request in provider.requests)
    assert not any(secret[:12] in log.read_text() for log in state.glob("sessions/*/events.jsonl"))


def test_rules_and_protected_paths_still_hold(serve, provider):
    provider.add(NEW, NEW, NEW)
    server = serve({**provider.settings(),
                    "rules": [{"tool": "apply_patch", "match": "fixed.py", "decision": "deny"}]})
    fixed = opened(server, name="fixed.py")
    assert "Denied" in finish(server, start(server, fixed, BODY)) and fixed.text == CODE
    buffer = opened(server, name=".vscode/tasks.json")
    for decision, end in [("deny", "The rewrite was denied."), ("allow", "completed")]:
        started = start(server, buffer, BODY)
        approval = wait_for(server, started, "approval.requested")
        assert "protected" in approval["reason"] and BODY in buffer.text
        server.editor.type(buffer, "#\n", at=0)
        server.request("approval/respond", {"sessionId": started["sessionId"], "decision": decision,
                                            "approvalId": approval["approvalId"]})
        assert finish(server, started) == end
    assert buffer.text == "#\n#\n" + CODE.replace(BODY, NEW)


def test_ask_mode_shows_the_diff_first_and_plan_mode_refuses(serve, provider):
    provider.add(NEW, NEW)
    server = serve({**provider.settings(), "mode": "ask"})
    buffer = opened(server)
    for decision, end in [("deny", "The rewrite was denied."), ("allow", "completed")]:
        started = start(server, buffer, BODY)
        approval = wait_for(server, started, "approval.requested")
        assert "+    c = 3" in approval["diff"] and BODY in buffer.text
        server.editor.type(buffer, "#\n", at=0)
        server.request("approval/respond", {
            "sessionId": started["sessionId"], "approvalId": approval["approvalId"],
            "decision": decision, "hunks": [hunk["id"] for hunk in approval["hunks"]]})
        assert finish(server, started) == end
    assert buffer.text == "#\n#\n" + CODE.replace(BODY, NEW)

    planning = serve({**provider.settings(), "mode": "plan"})
    with pytest.raises(RpcError, match="plan mode"):
        start(planning, opened(planning, name="b.py"), BODY)
    assert len(provider.requests) == 2


ABOVE = "int f() {\n    int n = 1;\n\n"
LINE = "    int m = 2;\n"
BELOW = "    use(m);\n    return m;\n}\n"


def test_neither_talk_nor_the_lines_around_the_selection_are_written(serve, provider):
    server = serve(provider.settings())
    new = "    int m = 4;\n"
    block = "if (n) {\n    m = 4;\n}\n"
    cases = [(LINE, f"Sure, here's the updated line:\n\n{new}\nThis sets m to 4.", None),
             (LINE, f"{new}\nI changed the initial value of m to 4, as requested.", None),
             (LINE, "I'm sorry, but I can't tell what you want changed. Could you clarify?", None),
             (LINE, f"```c\n{new}{BELOW}```", new), (LINE, f"```c\n{ABOVE}{new}```", new),
             (LINE, f"```c\n{ABOVE}{new}{BELOW}```", new), (LINE, f"```\n{ABOVE}{BELOW}```", ""),
             (LINE.strip(), f"```c\n{ABOVE}{new}{BELOW}```", new.strip()),
             (LINE, "```\n    use(m);\n```", "    use(m);\n"),
             ("    return m;\n", f"```\n{block}```", "    if (n) {\n        m = 4;\n    }\n")]
    text = ABOVE + LINE + BELOW
    for number, (selected, answer, wanted) in enumerate(cases):
        buffer = opened(server, text, f"file{number}.c")
        provider.add(answer)
        end = finish(server, start(server, buffer, selected))
        if wanted is None:
            assert "nothing was changed" in end and buffer.text == text, answer
        else:
            assert (end, buffer.text) == ("completed", text.replace(selected, wanted)), answer
