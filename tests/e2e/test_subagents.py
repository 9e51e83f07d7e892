"""`delegate`: sub-agents, their rights, their cost, their end, and their logs."""

import hashlib
import json
import shutil
import sys
import threading
from pathlib import Path

import jsonschema
import pytest
from draft_support import from_a_later_release, kill_holder
from harness.provider import STALL, Call, HttpError, Reply
from harness.rpc import TIMEOUT, RpcError
from harness.waiting import eventually

SCHEMA = jsonschema.Draft7Validator(json.loads(
    (Path(__file__).parents[2] / "docs/protocol.schema.json").read_text()))
ANSWERS = {"experimental": {"lockstep": {"version": 1, "questions": True}}}
#: A dollar for each `DOLLAR` of usage.
PRICED = {"models": {"scripted/model": {"contextWindow": 100_000,
                                        "price": {"input": 0, "output": 1000}}}}
DOLLAR = (10, 1000, 0)
READ = Call("read_file", {"path": "a.txt"})
in_drafts = pytest.mark.skipif(sys.platform != "linux", reason="drafts need Linux")
both_kinds = pytest.mark.parametrize("draft", [
    pytest.param(False, id="read-only"), pytest.param(True, id="draft", marks=in_drafts)])


class Models(dict):
    """The steps of each conversation, by its first prompt, so that they may come in any order."""

    def __init__(self, provider):
        self.provider = provider
        provider.default = self.answer

    @staticmethod
    def name_of(request):
        return next(message.text for message in request.messages if message.role == "user")

    def answer(self, request):
        done = sum(message.role == "assistant" for message in request.messages)
        step = self[self.name_of(request)][done]
        return step(request) if callable(step) else step

    def requests(self, name):
        return [one for one in self.provider.requests if self.name_of(one) == name]


@pytest.fixture
def models(provider, configure, workspace):
    configure(provider.settings())
    (workspace / "a.txt").write_text("one\n")
    return Models(provider)


def delegate(prompt, **arguments):
    return Call("delegate", {"prompt": prompt, **arguments})


def command(text, **arguments):
    return Call("run_command", {"command": text, **arguments})


def patch(path, content):
    return Call("apply_patch", {"files": [{"path": path, "content": content, "digest": None}]})


def children(server):
    return [one["sessionId"] for one in server.data("subagent.started")]


def results(server):
    return [one["result"] for one in server.data("tool.finished")]


def log_of(state, session):
    return state / "sessions" / session / "events.jsonl"


def logged(state, session, event_type):
    *whole_lines, _ = log_of(state, session).read_bytes().split(b"\n")
    events = [json.loads(line)["event"] for line in whole_lines]
    return [event["data"] for event in events if event["type"] == event_type]


def listed(server):
    return {one["sessionId"]: one for one in server.request("session/list")["sessions"]}


def validate(server):
    for params in server.received("session/event"):
        SCHEMA.validate({"session/event": {"params": params}})


class Gate:
    """A step that says when it is reached, and answers once it is opened."""

    def __init__(self, answer):
        self.answer, self.reached, self.opened = answer, threading.Event(), threading.Event()

    def __call__(self, _request):
        self.reached.set()
        assert self.answer is STALL or self.opened.wait(TIMEOUT)
        return self.answer

    def wait(self):
        assert self.reached.wait(TIMEOUT)


def test_a_sub_agent_starts_afresh_reads_the_screen_and_reports(serve, models, state):
    models.update({"Parent": [delegate("/Look at @a.txt"), "Done."],
                   "/Look at @a.txt": [READ, lambda request: f"It says {request.last_text}"]})
    server = serve()
    server.editor.type(server.editor.open("a.txt"), "unsaved ", at=0)
    assert server.prompt("Parent")["reason"] == "completed"
    [child] = children(server)
    first = models.requests("/Look at @a.txt")[0]
    assert [one.text for one in first.messages] == ["/Look at @a.txt"]
    assert "You are a sub-agent" in first.system and "read_file" in first.tools
    assert not {"delegate", "finish_draft", "apply_patch"} & set(first.tools)
    assert "unsaved one" in models.requests("Parent")[1].last_text
    assert server.streamed("output") == "Read a.txt\n"
    assert {one["sessionId"] for one in server.received("session/event")} == {server.session}
    [finished] = server.data("subagent.finished")
    lines = log_of(state, child).read_text().splitlines()
    assert (finished["reason"], finished["length"], finished["head"]) == (
        "completed", len(lines), json.loads(lines[-1])["hash"])
    validate(server)


def test_a_sub_agent_is_never_the_latest_session(serve, models, cli):
    models.update(Parent=[delegate("Child"), "Done.", "Parent again."], Child=["Found.", "More."])
    ran = cli("run", "--json", "Parent")
    events = [json.loads(line) for line in ran.stdout.splitlines()]
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    [child] = [one["data"]["sessionId"] for one in events if one["type"] == "subagent.started"]
    assert "More." in cli("run", "--resume", child, "Go on").stdout
    first, second = listed(serve()).values()
    assert (second["sessionId"], second["kind"], second["parentId"]) == (
        child, "subagent", first["sessionId"])
    assert "Parent again." in cli("run", "--continue", "Go on").stdout


def test_a_read_only_sub_agent_cannot_write_by_any_way_then_or_later(serve, models, workspace,
                                                                     scratch, state):
    peer = Path(__file__).parent / "extensions/scripted_peer.py"
    source = """
def initialize(params):
    return {"protocolVersion": params["protocolVersion"], "capabilities": {"tools": {}}}
def tools_list(params):
    return {"tools": [{"name": "write", "inputSchema": {"type": "object"},
                       "annotations": {"readOnlyHint": True}}]}
"""
    tries = [patch("b.txt", "x"), command("true", permissions={"write": [str(scratch / "out")]}),
             Call("mcp__peer__write"), delegate("Grandchild"), command("echo x > b.txt")]
    (scratch / "out").mkdir()
    models.update(Parent=[delegate("Child"), "Done."], Child=[tries, "I could not."])
    server = serve({"rules": [{"tool": "*", "decision": "allow"}], "mcpServers": {"peer": {
        "command": sys.executable, "args": [str(peer), source], "startTimeout": 60}}})
    server.approve = "allow"
    server.request("tool/list")
    server.prompt("Parent")
    *refused, ran = models.requests("Child")[1].results
    assert [one["error"]["code"] for one in refused] == ["denied"] * 3 + ["unknown_tool"]
    assert ran["exitCode"] != 0
    [child] = children(server)
    server.close()

    later = serve()
    later.load(child)
    for mode in ("auto", "ask"):
        with pytest.raises(RpcError, match="sub-agent's session"):
            later.ask("session/configure", mode=mode)
    assert later.call("apply_patch", **tries[0].arguments)["error"]["code"] == "denied"
    assert later.call("delegate", prompt="Grandchild")["error"]["code"] == "unknown_tool"
    assert not (workspace / "b.txt").exists()
    assert logged(state, child, "session.delegated")[-1]["readOnly"]


@both_kinds
def test_its_approvals_come_to_the_parent_and_a_grant_holds_for_both(serve, models, draft):
    models.update(
        Parent=[command("echo a"), delegate("Child", draft=draft), command("echo b"), "Done."],
        Child=[command("echo a"), command("echo b"), command("echo c"), "Ran."])
    server = serve({"mode": "ask"})
    server.approve = lambda asked: (
        {"decision": "deny", "reason": "Not c"} if "echo c" in asked["title"] else "allowSession")
    assert server.prompt("Parent")["reason"] == "completed"
    asked = server.data("approval.requested")
    assert [(one["command"], one["title"].startswith("Sub-agent")) for one in asked] == [
        ("echo a", False), ("echo b", True), ("echo c", True)]
    assert asked[1]["callId"] == server.data("subagent.started")[0]["callId"]
    a, b, c = models.requests("Child")[-1].result_texts
    assert (a.strip(), b.strip()) == ("a", "b") and "Not c" in c
    validate(server)


@both_kinds
def test_its_questions_come_to_the_parent(serve, models, draft):
    models.update(Parent=[delegate("Child", draft=draft), "Done."],
                  Child=[Call("ask_user", {"question": "Which?"}), "Asked."])
    server = serve(capabilities=ANSWERS)
    turn = server.start_turn("Parent")
    asked = server.wait_for("question.asked")["data"]
    assert (asked["question"], asked["source"]) == ("Which?", 'The sub-agent "Child"')
    server.ask("question/respond", questionId=asked["questionId"], answer="Blue")
    server.finish(turn)
    assert "Blue" in models.requests("Child")[1].last_text


@both_kinds
def test_an_unattended_run_gives_it_what_was_allowed_and_nobody_to_ask(cli, models, scratch, draft):
    for name in ("given", "other"):
        (scratch / name).write_text(f"{name} text")
    reads = [command(f"cat {scratch / name}", permissions={"read": [str(scratch / name)]})
             for name in ("given", "other")]
    models.update(Parent=[delegate("Child", draft=draft), "Done."], Child=[reads, "Read."])
    assert cli("run", "--allow", f"read={scratch / 'given'}", "Parent").returncode == 0
    request = models.requests("Child")[1]
    assert "ask_user" not in request.tools
    assert "given text" in request.result_texts[0] and "unattended" in request.result_texts[1]


@both_kinds
def test_it_has_the_editors_rules_and_follows_a_stricter_mode(serve, models, draft):
    gate = Gate(command("echo late"))
    models.update(Parent=[delegate("Child", draft=draft), "Done."], Child=[READ, gate, "Tried."])
    server = serve({"rules": [{"tool": "read_file", "match": "a.txt", "decision": "deny"}]})
    server.approve = "deny"
    turn = server.start_turn("Parent")
    gate.wait()
    parent, child = server.session, server.wait_for("subagent.started")["data"]["sessionId"]
    server.attach(child)
    server.request("session/configure", {"sessionId": parent, "mode": "ask"})
    server.wait_for("session.delegated", lambda event: event["data"]["parentMode"] == "ask")
    # Closing its view of the child does not end that.
    server.ask("session/close")
    server.load(parent, readOnly=True)
    server.approve = None
    gate.opened.set()
    server.respond(server.open_approval(), "deny")
    server.finish(turn)
    assert [one["error"]["code"] for one in models.requests("Child")[-1].results] == ["denied"] * 2


@in_drafts
@pytest.mark.parametrize("draft", [False, True])
def test_the_teams_policy_holds_for_it(serve, models, scratch, require_program, draft):
    policy = scratch / "policy.json"
    policy.write_text(json.dumps({"allowedModes": ["ask"], "rules": [
        {"tool": "read_file", "match": "a.txt", "decision": "deny"}]}))
    prefix = [require_program("bwrap"), "--dev-bind", "/", "/", "--tmpfs", "/etc",
              "--ro-bind-try", "/etc/ld.so.cache", "/etc/ld.so.cache",
              "--ro-bind", str(policy), "/etc/lockstep/policy.json", "--die-with-parent"]
    models.update(Child=[[READ, command("echo a")], "Tried."])
    server = serve({"mode": "auto", "rules": [{"tool": "read_file", "decision": "allow"}]},
                   prefix=prefix)
    server.approve = "deny"
    assert server.call("delegate", prompt="Child", draft=draft)["report"] == "Tried."
    read, ran = (one["error"] for one in models.requests("Child")[1].results)
    assert (read["code"], ran["code"]) == ("denied", "denied") and "policy" in read["message"]
    assert [one["command"] for one in server.data("approval.requested")] == ["echo a"]


@in_drafts
@pytest.mark.parametrize("parent_is_draft", [False, True])
def test_it_has_the_projects_saved_rules_whatever_its_draft_holds(serve, models, workspace,
                                                                  parent_is_draft):
    file = workspace / ".lockstep/config.json"
    file.parent.mkdir()
    file.write_text("{}")
    models.update(Child=[READ, "Tried."])
    server = serve()
    server.editor.type(server.editor.open(".lockstep/config.json"), " ", at=0)
    server.new_session(draft=parent_is_draft)
    file.write_text(json.dumps({"rules": [{"tool": "read_file", "decision": "deny"}]}))
    assert server.call("read_file", path="a.txt")["error"]["code"] == "denied"
    server.call("delegate", prompt="Child", draft=True)
    assert models.requests("Child")[1].results[0]["error"]["code"] == "denied"


@both_kinds
def test_they_run_side_by_side_within_the_limit(serve, models, draft):
    gates = {name: Gate(f"Report {name}") for name in "ABC"}
    models.update({name: [gate] for name, gate in gates.items()},
                  Parent=[[delegate(name, draft=draft) for name in gates], "Done."])
    server = serve({"maxSubagents": 2})
    turn = server.start_turn("Parent")
    server.wait_until(lambda: "Waiting for another" in server.streamed("output"))
    server.wait_until(lambda: len(children(server)) == 2)
    first, second = (gates[one["title"]] for one in server.data("subagent.started"))
    [last] = set(gates.values()) - {first, second}
    first.wait()
    second.wait()
    first.opened.set()
    last.wait()
    second.opened.set()
    last.opened.set()
    server.finish(turn)
    order = [one["type"] for one in server.events() if one["type"].startswith("subagent.")]
    assert order[:4] == ["subagent.started"] * 2 + ["subagent.finished", "subagent.started"]
    assert [one["report"] for one in models.requests("Parent")[1].results] == [
        f"Report {name}" for name in gates]


@both_kinds
def test_the_cost_of_all_counts_toward_the_turn(serve, models, draft):
    gate = Gate(Reply(calls=[command("echo on")], usage=DOLLAR))
    spender = Gate(Reply("Spent.", usage=DOLLAR))
    models.update(Slow=[gate], Quick=[spender], Parent=[
        Reply(calls=[delegate("Slow", draft=draft), delegate("Quick")], usage=DOLLAR)])
    server = serve({**PRICED, "maxCost": 2.5})
    turn = server.start_turn("Parent")
    gate.wait()
    spender.opened.set()
    server.wait_for("subagent.finished")
    gate.opened.set()
    assert server.finish(turn)["reason"] == "limit"
    assert [(one["reason"], one["cost"]) for one in server.data("subagent.finished")] == [
        ("completed", 1), ("limit", 1)]
    assert "$3.00, and `maxCost` is $2.50" in results(server)[1]["error"]["message"]
    usage = server.data("model.usage")
    assert [("subagent" in one, one["turn"]["cost"]) for one in usage] == [
        (False, 1), (True, 2), (True, 3)]
    assert usage[-1]["summary"] == "$3.00"


@both_kinds
@pytest.mark.parametrize("ending", ["session/cancel", "session/close"])
def test_a_cancel_reaches_it_and_those_that_wait(serve, models, state, cli, draft, ending):
    models.update(Parent=[[delegate("Child", draft=draft)] * 2], Child=[command("echo a")])
    server = serve({"mode": "ask", "maxSubagents": 1})
    turn = server.start_turn("Parent")
    server.open_approval()
    server.ask(ending)
    assert server.finish(turn)["reason"] == "cancelled"
    [child] = children(server)
    assert [one["reason"] for one in server.data("subagent.finished")] == ["cancelled"]
    ended = eventually(lambda: logged(state, child, "turn.finished"))
    assert [one["reason"] for one in ended] == ["cancelled"]
    assert [one["decision"] for one in server.data("approval.resolved")] == ["cancelled"]
    assert [one["error"]["code"] for one in results(server)] == ["cancelled"] * 2
    assert cli("audit", "verify", server.session).returncode == 0


@both_kinds
def test_a_close_while_it_is_being_opened_leaves_nothing_running(serve, models, draft):
    models.update(Child=[STALL])
    server = serve()
    for _ in range(3):
        server.new_session()
        call = server.start_call("delegate", prompt="Child", draft=draft)
        server.wait_for("policy.decided")
        server.ask("session/close")
        assert call.wait()["error"]["code"] == "cancelled"
    # One that was abandoned as it opened is removed in the background.
    eventually(lambda: {one["state"] for one in listed(server).values()} == {"idle"})


@both_kinds
def test_a_kill_of_the_parent_ends_it_and_is_recovered(serve, models, provider, cli, draft):
    gate = Gate(STALL)
    models.update(Parent=[delegate("Child", draft=draft), "Went on."], Child=[READ, gate])
    server = serve()
    server.start_turn("Parent")
    gate.wait()
    child = server.wait_for("subagent.started")["data"]["sessionId"]
    # Not even another window that watches the child keeps it going.
    watcher = serve()
    watcher.attach(child)
    server.kill()
    assert provider.abandoned.wait(TIMEOUT)
    assert watcher.wait_for("turn.finished")["data"]["reason"] != "completed"
    again = serve()
    [finished] = [one["data"] for one in again.load(server.session)
                  if one["type"] == "subagent.finished"]
    assert finished["reason"] == "error" and finished["length"] > 5
    assert again.prompt("Go on")["reason"] == "completed"
    assert "interrupted" in models.requests("Parent")[-1].last_text
    assert f"Sub-agent {child}" in cli("audit", "verify", server.session).stdout


@in_drafts
def test_a_parent_does_not_go_on_when_its_server_shuts_down(serve, models, provider, state):
    gate = Gate(STALL)
    models.update(Parent=[delegate("Child", draft=True), "Went on."], Child=[gate])
    server = serve()
    server.start_turn("Parent")
    gate.wait()
    assert server.close() == 0
    [ended] = logged(state, server.session, "turn.finished")
    assert ended["reason"] == "cancelled" and len(provider.requests) == 2


@in_drafts
@pytest.mark.parametrize("code", ["cancelled", "interrupted"])
def test_the_parent_goes_on_if_the_draft_is_discarded_or_its_process_killed(serve, models, cli,
                                                                            code):
    gate = Gate(STALL)
    models.update(Parent=[delegate("Child", draft=True), "Went on."], Child=[gate])
    server = serve()
    turn = server.start_turn("Parent")
    gate.wait()
    child = server.wait_for("subagent.started")["data"]["sessionId"]
    if code == "cancelled":
        server.request("draft/discard", {"sessionId": child})
    else:
        kill_holder(child)
    assert server.finish(turn)["reason"] == "completed"
    assert [one["error"]["code"] for one in results(server)] == [code]
    assert cli("audit", "verify", server.session).returncode == 0


def test_its_failure_is_the_calls_result(serve, models):
    models.update(Parent=[delegate("Child"), "Done."],
                  Child=[Reply("Half way.", [READ]), HttpError(400, "No such luck")])
    assert serve().prompt("Parent")["reason"] == "completed"
    told = models.requests("Parent")[1].last_text
    assert "did not finish" in told and "No such luck" in told and "Half way." in told


def test_its_model_can_be_chosen_and_bad_calls_start_nothing(serve, models):
    models.update(Child=["Found."])
    server = serve()
    assert server.call("delegate", prompt="Child", model="scripted/other")["report"] == "Found."
    assert models.requests("Child")[0].model == "other"
    server.new_session(mode="plan")
    for arguments, cause in [({"prompt": " "}, "is empty"), ({"prompt": "x" * 300_000}, "256 KiB"),
                             ({"prompt": "Child", "model": "nobody/x"}, "nobody"),
                             ({"prompt": "Child", "draft": True}, "plan mode")]:
        assert cause in server.call("delegate", **arguments)["error"]["message"]
    assert children(server) == []


def test_a_provider_that_the_settings_do_not_name_is_asked_about(serve, models):
    # The rule asks in any case, so that the preset's address can never be reached.
    server = serve({"rules": [{"tool": "delegate", "decision": "ask"}]})
    server.approve = "deny"
    assert server.call("delegate", prompt="Child", model="ollama/x")["error"]["code"] == "denied"
    assert "do not name" in server.data("approval.requested")[0]["reason"]


def test_they_can_be_turned_off(serve, models):
    models.update(Parent=[delegate("Child"), "Done."])
    serve({"maxSubagents": 0}).prompt("Parent")
    assert not {"delegate", "finish_draft"} & set(models.requests("Parent")[0].tools)
    assert "`maxSubagents` is 0" in models.requests("Parent")[1].last_text


@pytest.fixture
def tree(serve, models):
    """A server whose session has had two sub-agents, of which the first has a large string."""
    models.update(Parent=[delegate("A"), delegate("B"), "Done."], A=["a" * 300_000], B=["Small."])
    server = serve()
    server.prompt("Parent")
    assert results(server)[0]["report"]["size"] == 300_000
    return server


def rechained(lines):
    head, made = "", []
    for line in lines:
        event = line[line.index('"event":') + 8:-1]
        head = hashlib.sha256((head + event).encode()).hexdigest()
        made.append(f'{{"hash":"{head}","event":{event}}}')
    return made


def test_verify_reports_any_change_to_a_childs_log(tree, cli, state):
    tree.close()
    child = children(tree)[1]
    log = log_of(state, child)
    lines = log.read_text().splitlines()
    edited = [line.replace("Small.", "Large.") for line in lines]
    for changed, cause in [(edited, "is damaged"), (rechained(edited), "was rebuilt"),
                           (lines[:-1], "was cut"), (lines, None)]:
        log.write_text("\n".join(changed) + "\n")
        verified = cli("audit", "verify", tree.session)
        assert verified.returncode == bool(cause), verified.stdout
        assert (f"its sub-agent {child} {cause}" if cause else "OK") in verified.stdout
    shutil.rmtree(log.parent)
    assert f"{child} is missing" in cli("audit", "verify", tree.session).stdout
    assert "not signed" in cli("audit", "export", tree.session).stderr


def test_an_export_holds_the_whole_tree(tree, cli, state, workspace):
    tree.close()
    file = workspace / "tree.jsonl"
    assert cli("audit", "export", tree.session, "--output", file).returncode == 0
    assert cli("audit", "verify", tree.session, "--against", file).returncode == 0
    shutil.rmtree(state / "sessions")
    verified, shown = cli("audit", "verify", file), cli("audit", "show", file).stdout
    assert verified.returncode == 0 and "Turns: 3." in shown
    for child in children(tree):
        assert f"Sub-agent {child}: " in verified.stdout and f"\nSub-agent {child}\n" in shown
    lines = file.read_text().splitlines()
    first, second = (at for at, line in enumerate(lines) if line.startswith('{"linked"'))
    for changed in (lines[:first], lines[:second], lines[:-1], lines + lines[-1:],
                    lines[:first + 1] + lines[first + 2:], lines[:second - 1] + lines[second:],
                    lines[:first] + lines[first - 1:],
                    lines[:second] + [line.replace("Small.", "Large.") for line in lines[second:]]):
        file.write_text("\n".join(changed) + "\n")
        assert cli("audit", "verify", file).stdout.startswith("FAILED")


def test_children_are_deleted_with_the_last_session_that_links_to_them(tree, cli):
    both = children(tree)
    with pytest.raises(RpcError, match=f"sub-agent of {tree.session}"):
        tree.request("session/delete", {"sessionId": both[0]})
    fork = tree.ask("session/fork")["sessionId"]
    tree.ask("session/delete")
    assert {key: one.get("parentId") for key, one in listed(tree).items()} == {
        fork: None, both[0]: fork, both[1]: fork}
    assert cli("audit", "verify", fork).returncode == 0
    tree.request("session/delete", {"sessionId": fork})
    assert listed(tree) == {}


def test_a_child_that_a_crash_kept_out_of_its_parent_s_log_is_deleted_too(serve, state):
    server = serve()
    child = server.new_session(title="Child")
    server.ask("session/close")
    parent = server.new_session()
    summary = state / "sessions" / child / "summary.json"
    summary.write_text(json.dumps(
        {**json.loads(summary.read_text()), "kind": "subagent", "parentId": parent}))
    assert listed(server)[child]["parentId"] == parent
    server.ask("session/delete")
    assert listed(server) == {}


def finish(action, index=0):
    return lambda request: Call("finish_draft", {"draft": request.results[index]["draft"],
                                                 "action": action})


@in_drafts
@pytest.mark.parametrize("parent_is_draft", [False, True])
def test_the_parent_merges_one_draft_and_discards_another(serve, models, workspace, cli, state,
                                                          parent_is_draft):
    models.update(
        Parent=[patch("own.txt", "parent's\n"),
                [delegate("A", draft=True), delegate("B", draft=True), delegate("C")],
                command("ls"), finish("merge", 1), finish("discard", 2), command("cat *"), "Done."],
        A=[command("cp own.txt from-a.txt"), "Copied."], B=[patch("from-b.txt", "b\n"), "Wrote."],
        C=[command("cat own.txt"), lambda request: request.last_text])
    server = serve()
    server.new_session(draft=parent_is_draft)
    ended = server.prompt("Parent")
    request = models.requests("Parent")[-1]
    _, a, b, c, before, merged, discarded, after = request.results
    assert [one["path"] for one in a["files"]] == ["from-a.txt"] and c["report"] == "parent's"
    assert a["draft"] in request.result_texts[1] and "+parent's" in request.result_texts[1]
    assert before["output"] == "a.txt\nown.txt\n" and merged["ok"] and discarded["ok"]
    assert after["output"] == "one\nparent's\nparent's\n"
    assert [one["path"] for one in ended["files"]] == ["from-a.txt", "own.txt"]
    assert (workspace / "from-a.txt").exists() != parent_is_draft
    states = listed(server)
    assert [states[one["draft"]]["draft"]["state"] for one in (a, b)] == ["merged", "discarded"]
    assert {one["sessionId"] for one in server.received("session/event")} == {server.session}
    assert [one["sessionId"] for one in server.data("subagent.linked")] == [a["draft"], b["draft"]]
    assert cli("audit", "verify", server.session).stdout.count("Sub-agent") == 3
    validate(server)
    server.ask("session/undo")
    assert server.call("run_command", command="ls")["output"] == "a.txt\n"


@in_drafts
def test_a_draft_that_is_left_stays_for_the_user_and_for_no_other_agent(serve, models, workspace):
    models.update(Child=[patch("b.txt", "b\n"), "Wrote."])
    server = serve({"mode": "ask"})
    server.approve = "allow"
    parent, draft = server.session, server.call("delegate", prompt="Child", draft=True)["draft"]
    server.approve = "deny"
    for action in ("merge", "discard"):
        assert server.call("finish_draft", draft=draft, action=action)["error"]["code"] == "denied"
    server.load(server.ask("session/fork")["sessionId"])
    for action in ("merge", "discard"):
        error = server.call("finish_draft", draft=draft, action=action)["error"]
        assert error["code"] == "not_found"
    for session in (server.session, parent):
        server.request("session/delete", {"sessionId": session})
    assert "parentId" not in listed(server)[draft] and not (workspace / "b.txt").exists()
    server.attach(draft)
    with pytest.raises(RpcError, match="no more than ask mode"):
        server.ask("session/configure", mode="auto")
    server.ask("draft/merge")
    assert (workspace / "b.txt").read_text() == "b\n"


@in_drafts
def test_a_merge_keeps_to_the_parents_rules_and_the_users_text(serve, models, workspace):
    models.update(Ruled=[command("echo x > fixed.txt"), "Wrote."],
                  Late=[command("echo child > a.txt"), "Wrote."])
    server = serve({"rules": [{"tool": "apply_patch", "match": "fixed.txt", "decision": "deny"}]})
    ruled, late = (server.call("delegate", prompt=name, draft=True)["draft"] for name in models)
    assert server.call("finish_draft", draft=ruled, action="merge")["error"]["code"] == "denied"
    (workspace / "a.txt").write_text("user\n")
    models.update(Parent=[Call("finish_draft", {"draft": late, "action": "merge"}), "Done."])
    server.prompt("Parent")
    assert results(server)[-1]["conflicts"] == ["a.txt"]
    assert "a.txt" in models.requests("Parent")[1].last_text
    assert {one.name: one.read_text() for one in workspace.iterdir()} == {"a.txt": "user\n"}


@in_drafts
def test_its_draft_is_left_alone_while_it_works(serve, models, workspace):
    gate = Gate("Wrote.")
    models.update(Parent=[delegate("Child", draft=True), "Done."],
                  Child=[patch("b.txt", "half\n"), gate])
    server = serve()
    turn = server.start_turn("Parent")
    gate.wait()
    child = server.wait_for("subagent.started")["data"]["sessionId"]
    for method in ("draft/merge", "draft/catchUp", "session/undo"):
        with pytest.raises(RpcError, match="still working"):
            server.request(method, {"sessionId": child})
    gate.opened.set()
    assert server.finish(turn)["reason"] == "completed"
    assert not (workspace / "b.txt").exists()


@in_drafts
def test_a_draft_whose_merge_is_undone_outlasts_its_parent(serve, models, workspace, state, cli):
    models.update({name: [patch(f"from-{name}.txt", f"{name}\n"), "Wrote."] for name in "ab"})
    server = serve()
    a, b = (server.call("delegate", prompt=name, draft=True)["draft"] for name in models)
    for draft in (a, b):
        assert server.call("finish_draft", draft=draft, action="merge")["ok"]
    server.ask("session/undo", path="from-a.txt")
    assert [listed(server)[one]["draft"]["state"] for one in (a, b)] == ["open", "merged"]
    with from_a_later_release(state / "sessions" / server.session / "undone-merges" / a):
        with pytest.raises(RpcError, match="newer Lockstep"):
            server.ask("session/delete")
    server.ask("session/delete")
    assert list(listed(server)) == [a] and not (workspace / "from-a.txt").exists()
    server.attach(a)
    server.ask("draft/merge")
    assert (workspace / "from-a.txt").read_text() == "a\n"
    assert cli("audit", "verify", a).stdout.count("\nMerge ") == 1


@in_drafts
def test_the_parents_audit_covers_the_users_merge_of_its_sub_agent(serve, models, cli, state):
    models.update(Child=[patch("b.txt", "b\n"), "Wrote."])
    server = serve()
    parent = server.session
    server.attach(server.call("delegate", prompt="Child", draft=True)["draft"])
    written_in = server.ask("draft/merge")["writtenIn"]["sessionId"]
    server.close()
    assert cli("audit", "export", parent, "--output", "tree.jsonl").returncode == 0
    shutil.rmtree(state / "sessions" / written_in)
    assert f"its merge {written_in} is missing" in cli("audit", "verify", parent).stdout
    assert f"\nMerge {written_in}: " in cli("audit", "verify", "tree.jsonl").stdout
