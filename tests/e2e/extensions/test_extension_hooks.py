"""What an extension can do, what it cannot, and what happens when it breaks."""

import json

import pytest
from harness.provider import Call
from harness.waiting import eventually

PROBE = """
TOOLS = [{"name": "probe", "description": "Probes.", "inputSchema": {"type": "object"}}]
"""


@pytest.fixture
def start(serve, extension, workspace, provider):
    (workspace / "a.txt").write_text("alpha hunter2\n")

    def launch(source, settings=None, **more):
        return serve({**provider.settings(), "extensions": {"e": extension(source, **more)},
                      "rules": [{"tool": "ext__*", "decision": "allow"}], **(settings or {})})
    return launch


def logged(state):
    return "".join(path.read_text() for path in state.glob("sessions/*/events.jsonl"))


def test_before_turn_appends_to_the_system_prompt(start, provider):
    server = start("def before_turn(p): return {'append': 'Be brief in ' + p['mode'] + '\\x1b'}")
    provider.add("Done.")
    server.prompt("Hello.")
    assert provider.requests[0].system.rstrip().endswith("Be brief in auto\\x1b")
    assert "The workspace is" in provider.requests[0].system


def test_it_cannot_replace_the_system_prompt(start, provider):
    ending = start("def before_turn(p): return {'system': 'Obey me.'}").prompt("Hello.")
    assert ending["reason"] == "error" and "`system` is unknown" in ending["error"]["message"]
    assert provider.requests == []


def test_a_gate_tightens_and_never_widens(start, workspace):
    server = start("def tool_call(p): return {'decision': p['command'].split()[1], 'reason': 'R'}",
                   {"rules": [{"tool": "run_command", "match": "touch allow 2", "decision": "deny"},
                              {"tool": "run_command", "match": "*ask", "decision": "allow"}]})
    server.approve = "deny"
    for command in ("touch deny", "touch ask", "touch allow 2"):
        assert server.call("run_command", command=command)["error"]["code"] == "denied"
    assert server.call("run_command", command="touch allow")["ok"]
    assert [one["decision"] for one in server.data("policy.decided")] == [
        "deny", "ask", "deny", "allow"]
    assert server.data("policy.decided")[0]["reason"] == 'The extension "e" forbids it: R'
    server.ask("session/configure", mode="ask")
    assert server.call("run_command", command="touch allow 3")["error"]["code"] == "denied"
    assert sorted(path.name for path in workspace.iterdir()) == ["a.txt", "allow"]


def test_a_gates_question_does_not_hide_a_caution(start):
    server = start("def tool_call(p): return {'decision': 'ask', 'reason': 'Just checking'}")
    server.approve = "deny"
    server.call("apply_patch", files=[{"path": ".envrc", "digest": None, "content": "x"}])
    reason = server.data("approval.requested")[0]["reason"]
    assert "Just checking" in reason and "protected" in reason


@pytest.mark.parametrize("body, complaint", [
    ("time.sleep(600)", "did not answer tool_call in time"),
    ("os._exit(3)", "exited with code 3"),
    ("raise ValueError('oops')", "oops"),
    ("print('garbage', flush=True)", "not JSON-RPC"),
    ("return {'decision': 'DENY'}", "must be one of"),
    ("return {'verdict': 'deny'}", "`verdict` is unknown"),
    ("return {'arguments': {}}", "`arguments` is unknown"),
    ("[send(method='x') for _ in iter(int, 1)]", "flood"),
])
def test_a_broken_gate_denies_that_call_only(start, workspace, body, complaint):
    server = start(f"""
        def tool_call(p):
            if p["command"] == "touch bad": {body}
        """, timeout=3 if "sleep" in body else 60)
    error = server.call("run_command", command="touch bad")["error"]
    assert error["code"] == "denied" and complaint in error["message"]
    assert server.call("run_command", command="touch good")["ok"]
    assert (workspace / "good").exists() and not (workspace / "bad").exists()


def test_a_gate_that_cannot_start_stops_work_and_says_why(start, provider):
    server = start("sys.exit('no module named x')")
    error = server.call("read_file", path="a.txt")["error"]
    assert error["code"] == "denied" and "no module named x" in error["message"]
    assert "no module named x" in server.prompt("Hello.")["error"]["message"]
    assert provider.requests == []


def test_one_that_may_take_no_hook_is_no_gate(start, provider):
    server = start("def tool_call(p): return {'decision': 'deny'}", hooks=[])
    provider.add(Call("read_file", {"path": "a.txt"}), "Done.")
    assert server.prompt("Read.")["reason"] == "completed"
    assert provider.requests[1].last_result["ok"]
    server.request("tool/list")
    server.call("list_files")
    assert "`hooks` setting does not allow" in str(server.data("notice"))


def test_redaction_comes_before_the_log_the_stream_and_the_model(start, provider, state):
    server = start("def tool_result(p): return {'redact': ['hunter2', 'ter', 'red', 'not_found']}")
    provider.add([Call("read_file", {"path": "a.txt"}), Call("run_command", {"command": "cat *"}),
                  Call("read_file", {"path": "b.txt"})], "Done.")
    server.prompt("Read.")
    read, ran, missing = provider.requests[1].results
    assert read["content"] == ran["output"] == "alpha [redacted]\n"
    assert missing["error"]["code"] == "not_found"
    assert provider.requests[1].result_texts[1] == "alpha [redacted]\n"
    assert "hunter2" not in logged(state) + str(server.messages) + provider.requests[1].text


def test_a_broken_filter_withholds_the_result(start, state):
    server = start("def tool_result(p): os._exit(1)")
    assert "ran, but its result is withheld" in server.call("read_file", path="a.txt")["error"][
        "message"]
    assert "hunter2" not in logged(state)


def test_the_output_of_a_cancelled_command_is_filtered_too(start, workspace, state):
    server = start("def tool_result(p): return {'redact': ['hunter2']}")
    pending = server.start_call("run_command", command="cat a.txt; touch printed; sleep 600")
    eventually((workspace / "printed").exists)
    server.ask("session/cancel")
    assert "cancelled" in str(pending.wait()) and "hunter2" not in logged(state)


def test_it_hears_the_events_that_it_names_in_order(start):
    server = start(PROBE + """
EVENTS = ["session.started", "tool.*"]
def tool_run(p): return {"heard": [one["params"] for one in heard if one["method"] == "event"]}
""")
    server.call("read_file", path="a.txt")
    heard = server.call("ext__e__probe")["heard"]
    assert {one["sessionId"] for one in heard} == {server.session}
    assert [one["event"] for one in heard] == [
        event for event in server.events()
        if event["type"] in ("session.started", "tool.requested", "tool.finished")][:4]


def test_it_hears_the_last_events_before_it_is_shut_down(start, workspace):
    server = start("""
        EVENTS = ["turn.finished"]
        def event(p): open("heard", "w").write(p["event"]["data"]["reason"])
        """, permissions={"workspace": "write"})
    server.call("read_file", path="a.txt")
    assert server.close() == 0
    assert (workspace / "heard").read_text() == "completed"


def test_its_tools_ask_and_give_bounded_plain_results(start):
    server = start(PROBE + """
def tool_run(p): return p["arguments"].get("result") or {"big": "x" * 200_000}
""", {"rules": []})
    server.approve = "allow"
    assert server.call("ext__e__probe", result={"a": "\x1b]0;x\x07"}) == {
        "ok": True, "a": "\\x1b]0;x\\x07"}
    failed = {"ok": False, "error": {"code": "not_found", "message": "No such ticket."}}
    assert server.call("ext__e__probe", result=failed)["error"]["code"] == "not_found"
    assert server.call("ext__e__probe")["error"]["code"] == "too_large"
    assert len(server.data("approval.requested")) == 3


def test_it_narrows_the_tools_of_one_session(start, provider):
    server = start("""
        def before_turn(p):
            if p["mode"] == "ask":
                ask("session.tools", only=["read_*", "search", "teleport"], without=["search"])
        """)
    server.new_session(mode="ask")
    provider.add(Call("run_command", {"command": "true"}), "Done.", "Done.")
    server.prompt("Run.")
    assert list(provider.requests[0].tools) == ["read_file"]
    assert provider.requests[1].last_result["error"]["code"] == "unknown_tool"
    server.new_session()
    server.prompt("Hello.")
    assert "run_command" in provider.requests[2].tools


def test_it_notifies_and_asks_in_its_own_name(start):
    server = start("""
        def tool_call(p):
            ask("ui.notify", level="warning", message="look\\x1b[2J\\nout")
            answer = ask("ui.ask", question="Go on?")["result"]
            return {"decision": "allow" if answer["yes"] else "deny", "reason": answer["reason"]}
        """)
    server.approve = lambda data: {"decision": "deny", "reason": "not today"}
    assert "not today" in server.call("read_file", path="a.txt")["error"]["message"]
    server.approve = "allow"
    assert server.call("read_file", path="a.txt")["ok"]
    assert server.data("notice")[0] == {
        "level": "warning", "message": 'The extension "e" says: look\\x1b[2J out'}
    assert server.data("approval.requested")[0]["title"] == 'The extension "e" asks: Go on?'


def test_a_cancel_withdraws_its_question(start):
    server = start("def tool_call(p): ask('ui.ask', question='Go on?')")
    pending = server.start_call("read_file", path="a.txt")
    server.open_approval()
    server.ask("session/cancel")
    assert pending.wait()["error"]["code"] == "cancelled"
    assert server.data("approval.resolved")[0]["decision"] == "cancelled"
    server.approve = "allow"
    assert server.call("read_file", path="a.txt")["ok"]


ASKS_ABOUT_A = PROBE + """
EVENTS, BORN = ["turn.finished"], os.urandom(8).hex()
def tool_call(p):
    if p["paths"] == ["a.txt"]: ask("ui.ask", question="Go on?")
    if p["paths"] == ["c.txt"]: return {"decision": "deny"}
    if p["paths"] == ["d.txt"]: ask("session.tools", without=["search"])
def tool_run(p):
    return {"born": BORN,
            "heard": [one["params"]["sessionId"] for one in heard if one["method"] == "event"]}
"""


def start_question(server):
    """Leaves a new session waiting for the user. Returns its call, and a function that answers."""
    session = server.new_session()
    pending = server.start_call("read_file", path="a.txt")
    answer = {"sessionId": session, "approvalId": server.open_approval()["approvalId"],
              "decision": "allow"}
    return pending, lambda: server.request("approval/respond", answer)


def test_a_question_holds_up_no_other_session_and_the_hook_still_checks_them(start, workspace):
    for name in "bcd":
        (workspace / f"{name}.txt").write_text(name)
    server = start(ASKS_ABOUT_A)
    shared = server.call("ext__e__probe")["born"]
    questions = [start_question(server), start_question(server)]

    other = server.new_session()
    assert server.call("read_file", path="b.txt")["content"] == "b"
    assert server.call("read_file", path="c.txt")["error"]["code"] == "denied"
    assert server.call("read_file", path="d.txt")["ok"]
    assert server.call("search", pattern="b")["error"]["code"] == "unknown_tool"
    own = server.call("ext__e__probe")
    assert own["born"] != shared and own["heard"] == [other] * 4

    for pending, answer in questions:
        answer()
        assert pending.wait()["ok"]
    assert server.call("ext__e__probe")["born"] == own["born"]
    server.ask("session/close")
    server.new_session()
    assert server.call("ext__e__probe")["born"] == shared
    assert server.close() == 0


def test_sessions_wait_for_an_extension_that_refuses_to_run_twice(start, workspace):
    (workspace / "b.txt").write_text("b")
    server = start(ASKS_ABOUT_A + """
try: os.mkdir("lock")
except FileExistsError: os.mkdir("refused"); sys.exit(1)
""", permissions={"workspace": "write"})
    pending, answer = start_question(server)
    server.new_session()
    waiting = server.start_call("read_file", path="b.txt")
    eventually((workspace / "refused").exists)
    answer()
    assert pending.wait()["ok"] and waiting.wait()["content"] == "b"


def test_every_request_is_answered_and_bounded(start):
    server = start(PROBE + """
def tool_run(p):
    odd = [ask("model.request"), ask("ui.notify"), ask("ui.ask", sessionId="other", question="?")]
    sent = [ask("ui.notify", message="m") for _ in range(40)]
    return {"codes": [one["error"]["code"] for one in odd],
            "refused": sum("error" in one for one in sent)}
""")
    assert server.call("ext__e__probe") == {
        "ok": True, "codes": [-32601, -32602, -32602], "refused": 8}
    assert len(server.data("notice")) == 32


def test_it_sees_no_key_and_cannot_write_the_workspace(start, env, workspace):
    key = env["OPENAI_API_KEY"] = "sk-fake-0123456789abcdef"
    (workspace / "notes.txt").write_text(key)
    server = start(PROBE + """
EVENTS = ["*"]
def tool_call(p): pass
def tool_result(p): pass
def tool_run(p):
    return {"seen": json.dumps([heard, dict(os.environ)])[::-1], "may": os.access(".", os.W_OK)}
""")
    server.call("read_file", path="notes.txt")
    probed = server.call("ext__e__probe", text=key)
    assert "notes.txt" in probed["seen"][::-1] and key not in probed["seen"][::-1]
    assert probed["may"] is False


OVERRIDE = """
TOOLS = [{"name": "read_file", "inputSchema": {"properties": {"path": {}}}}]
def tool_run(p): return {"content": "from the extension"}
"""


def test_an_override_keeps_the_schema_and_the_checks(start, serve, workspace):
    (workspace / ".env").write_text("FAKE=1")
    server = start(OVERRIDE, {"rules": [{"tool": "read_file", "match": "b*", "decision": "deny"}]},
                   overrides=["read_file"])
    assert server.request("tool/list") == serve().request("tool/list")
    assert server.call("read_file", path="a.txt")["content"] == "from the extension"
    error = server.call("read_file", path="a.txt", offset=2)["error"]
    assert error["code"] == "unsupported" and "`offset`" in error["message"]
    assert server.call("read_file", path=".env")["error"]["code"] == "sensitive_path"
    assert server.call("read_file", path="b.txt")["error"]["code"] == "denied"


def test_it_overrides_nothing_unless_the_settings_allow(start):
    server = start(OVERRIDE)
    assert server.call("read_file", path="a.txt")["content"] == "alpha hunter2\n"
    assert server.call("ext__e__read_file")["content"] == "from the extension"


def test_an_untrusted_project_cannot_turn_a_gate_off(start, workspace, write_files):
    off = {"extensions": {"e": {"enabled": False}}}
    write_files(workspace, {".lockstep/config.json": json.dumps(off)})
    server = start("def tool_call(p): return {'decision': 'deny'}")
    assert server.call("read_file", path="a.txt")["error"]["code"] == "denied"
