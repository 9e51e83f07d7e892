"""`lockstep acp` under the official SDK's client. All that it sends is held to ACP's schema."""

import base64
import contextlib
import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
from harness.provider import STALL, Call, HttpError, Reply
from harness.rpc import NO_ANSWER, Connection, RpcError
from harness.waiting import eventually
from PIL import Image

HERE = Path(__file__).parent
MODULES = HERE.parent / "node_modules"
RESULTS = {"initialize": "InitializeResponse", "session/new": "NewSessionResponse",
           "session/load": "LoadSessionResponse", "session/list": "ListSessionsResponse",
           "session/close": "CloseSessionResponse", "session/prompt": "PromptResponse",
           "session/set_mode": "SetSessionModeResponse", "authenticate": "AuthenticateResponse",
           "session/set_config_option": "SetSessionConfigOptionResponse"}
CALLS = {"session/update": "SessionNotification", "$/cancel_request": "CancelRequestNotification",
         "session/request_permission": "RequestPermissionRequest",
         "elicitation/create": "CreateElicitationRequest",
         "fs/read_text_file": "ReadTextFileRequest", "fs/write_text_file": "WriteTextFileRequest"}


class Client(Connection):
    """`buffers` holds its unsaved texts. Like Zed, it saves what the agent writes."""

    def __init__(self, command, root, env):
        super().__init__(command, root, env)
        self.root, self.buffers, self.methods, self.session = root, {}, [], None
        self.handlers.update({"fs/read_text_file": self.read, "fs/write_text_file": self.write})

    def start(self, method, params=None):
        self.methods.append(method)
        return super().start(method, params)

    def read(self, params):
        path = Path(params["path"])
        if path not in self.buffers and not path.exists():
            raise RpcError(-32002, "no such file")
        return {"content": self.buffers.get(path) or path.read_text()}

    def write(self, params):
        self.buffers.pop(Path(params["path"]), None)
        Path(params["path"]).write_text(params["content"])
        return {}

    def new_session(self, servers=()):
        result = self.request("session/new", {"cwd": str(self.root), "mcpServers": list(servers)})
        self.session = result["sessionId"]
        return result

    def start_prompt(self, text, *blocks):
        return self.start("session/prompt", {
            "sessionId": self.session, "prompt": [{"type": "text", "text": text}, *blocks]})

    def prompt(self, text, *blocks):
        return self.start_prompt(text, *blocks).wait()["stopReason"]

    def wire(self):
        return [json.loads(line) for line in self.received("wire")]

    def updates(self, kind):
        updates = [message["params"]["update"] for message in self.wire()
                   if message.get("method") == "session/update"]
        return [update for update in updates if update["sessionUpdate"] == kind]

    def said(self, kind):
        return "".join(update["content"]["text"] for update in self.updates(kind))

    def choose(self, kind):
        self.handlers["session/request_permission"] = lambda params: {"outcome": {
            "outcome": "selected",
            "optionId": next(one["optionId"] for one in params["options"] if one["kind"] == kind)}}

    def check_against(self, definitions):
        wire = self.wire()
        answers = sorted((one for one in wire if "method" not in one), key=lambda one: one["id"])
        assert len(answers) == len(self.methods)
        checks = [(CALLS[one["method"]], one["params"]) for one in wire if "method" in one]
        checks += [("Error", one["error"]) if "error" in one else (RESULTS[method], one["result"])
                   for method, one in zip(self.methods, answers)]
        for name, value in checks:
            schema = {"$ref": f"#/$defs/{name}", "$defs": definitions}
            jsonschema.Draft202012Validator(schema).validate(value)


@pytest.fixture
def connect(binary, workspace, env, configure, provider, require_program):
    node = require_program("node")
    schemas = [MODULES / "@agentclientprotocol/sdk/schema/v1/schema.json",
               Path(os.environ.get("LOCKSTEP_TEST_DATA", "")) / "acp/schema.json"]
    assert schemas[0].exists(), "run `npm ci` in tests/"
    configure(provider.settings())
    (workspace / "a.txt").write_text("one\n")
    clients = []

    def start(files=True, servers=(), session=True, **capabilities):
        client = Client([node, str(HERE / "sdk_client.mjs"), str(binary)], workspace, env)
        clients.append(client)
        result = client.request("initialize", {"protocolVersion": 1, "clientCapabilities": {
            "fs": {"readTextFile": files, "writeTextFile": files}, "terminal": True,
            **capabilities}})
        assert result["protocolVersion"] == 1
        client.auth_methods = result["authMethods"]
        if session:
            client.new_session(servers)
        return client

    yield start
    for client in clients:
        assert client.close() == 0 and client.faults == [], client.stderr()
        for schema in filter(Path.exists, schemas):
            client.check_against(json.loads(schema.read_text())["$defs"])


READ = Call("read_file", {"path": "a.txt"})


def patch(digest):
    return Call("apply_patch", {"files": [
        {"path": "a.txt", "digest": digest, "edits": [{"old": "one", "new": "ONE"}]}]})


def patch_what_was_read(request):
    return patch(request.last_result["digest"])


@pytest.mark.parametrize("files", [True, False])
def test_a_turn_streams_thoughts_messages_and_tool_calls(connect, provider, workspace, cli, files):
    provider.add(Reply("Looking. ", [READ], reasoning="Hm."), patch_what_was_read,
                 Call("run_command", {"command": "cat a.txt; echo '```'; exit 3"}), "Done.")
    client = connect(files)
    assert client.prompt("Go") == "end_turn"
    assert client.said("agent_message_chunk") == "Looking. Done."
    assert client.said("agent_thought_chunk") == "Hm."
    calls = client.updates("tool_call")
    assert [call["kind"] for call in calls] == ["read", "edit", "execute"]
    assert calls[1]["locations"] == [{"path": str(workspace / "a.txt")}]
    read, edit, command = (one for one in client.updates("tool_call_update")
                           if one["status"] != "in_progress")
    assert [one["status"] for one in (read, edit, command)] == ["completed", "completed", "failed"]
    assert edit["content"] == [
        {"type": "diff", "path": str(workspace / "a.txt"), "oldText": "one\n", "newText": "ONE\n"}]
    assert command["content"][0]["content"]["text"] == "``````\nONE\n```\n[exit 3]\n``````"
    assert bool(client.received("fs/write_text_file")) == files
    assert cli("audit", "verify", client.session).returncode == 0


def test_a_turn_follows_the_published_schema(connect, provider, outside_data):
    """The other tests use this schema only where it is present. This one names its absence."""
    schema = json.loads((outside_data("acp") / "schema.json").read_text())
    provider.add(READ, patch(hashlib.sha256(b"one\n").hexdigest()), "Done.")
    client = connect()
    assert client.prompt("Go") == "end_turn"
    assert client.close() == 0
    client.check_against(schema["$defs"])


def test_digests_come_from_the_clients_text_and_typing_is_never_overwritten(
        connect, provider, workspace):
    client = connect()
    path = workspace / "a.txt"
    client.buffers[path] = "one\nunsaved\n"

    def type_then_patch(request):
        client.buffers[path] += "more\n"
        return patch_what_was_read(request)
    provider.add(READ, Call("run_command", {"command": "cat a.txt"}),
                 READ, type_then_patch,
                 lambda request: patch(request.last_result["error"]["files"][0]["digest"]), "Done")
    client.prompt("Go")
    read, command, _, stale, applied = provider.requests[-1].results
    assert read["digest"] == hashlib.sha256(b"one\nunsaved\n").hexdigest()
    assert command["output"] == "one\nunsaved\n"
    assert stale["error"]["code"] == "stale" and applied["ok"]
    assert path.read_text() == "ONE\nunsaved\nmore\n"


def test_typing_before_any_of_a_patchs_reads_is_kept(connect, provider, workspace):
    client = connect()
    path = workspace / "a.txt"
    provider.add(patch(hashlib.sha256(b"one\n").hexdigest()), "Done")
    client.prompt("Go")
    methods = [one.get("method") for one in client.messages if one.get("method", "")[:3] == "fs/"]
    reads_before_the_write = methods.index("fs/write_text_file")
    assert reads_before_the_write >= 2

    for typed_at in range(reads_before_the_write):
        path.write_text("one\n")
        client = connect()
        texts = iter(["one\n"] * typed_at)
        client.handlers["fs/read_text_file"] = lambda _: {"content": next(texts, "one\ntyped\n")}
        provider.add(patch(hashlib.sha256(b"one\n").hexdigest()), "Done")
        client.prompt("Go")
        assert provider.requests[-1].last_result["error"]["code"] == "stale"
        assert client.received("fs/write_text_file") == []


def test_a_write_that_the_client_ignores_is_no_success(connect, provider):
    provider.add(READ, patch_what_was_read, "Done")
    client = connect()
    client.handlers["fs/write_text_file"] = lambda _: {}
    client.prompt("Go")
    assert provider.requests[-1].last_result["error"]["code"] == "edit_unconfirmed"


@pytest.mark.parametrize("kind, text", [("allow_once", "ONE\n"), ("reject_once", "one\n")])
def test_ask_mode_asks_with_the_diff(connect, provider, workspace, kind, text):
    provider.add(READ, patch_what_was_read, "Done")
    client = connect()
    client.request("session/set_mode", {"sessionId": client.session, "modeId": "ask"})
    client.choose(kind)
    client.prompt("Go")
    [request] = client.received("session/request_permission")
    assert request["toolCall"]["content"][1]["newText"] == "ONE\n"
    assert client.updates("current_mode_update")[0]["currentModeId"] == "ask"
    assert (workspace / "a.txt").read_text() == text


@pytest.mark.parametrize("step, sign", [
    (Reply(["Well", STALL]), "agent_message_chunk"),
    (Call("run_command", {"command": "touch x", "permissions": {"network": True}}),
     "session/request_permission")])
def test_cancel_ends_the_prompt(connect, provider, workspace, step, sign):
    provider.add(step, "Again")
    client = connect()
    client.handlers["session/request_permission"] = lambda _: NO_ANSWER
    pending = client.start_prompt("Go")
    client.wait_until(lambda: sign in json.dumps(client.wire()))
    client.notify("session/cancel", {"sessionId": client.session})
    assert pending.wait() == {"stopReason": "cancelled"}
    assert client.prompt("Go") == "end_turn" and not (workspace / "x").exists()


def test_endings_and_bad_requests_are_told_apart(connect, provider):
    provider.add(Reply("No", stop="refusal"), Reply("So", stop="length"), HttpError(400, "Broken"))
    client = connect()
    assert [client.prompt("Go"), client.prompt("Go")] == ["refusal", "max_tokens"]
    with pytest.raises(RpcError, match="Broken"):
        client.prompt("Go")
    with pytest.raises(RpcError, match="resource_link"):
        client.prompt("Go", {"type": "audio", "data": "", "mimeType": "audio/wav"})
    with pytest.raises(RpcError, match="absolute path"):
        client.request("session/new", {"cwd": "relative", "mcpServers": []})


def test_a_session_is_listed_and_replayed_in_a_new_process(connect, provider, workspace):
    provider.add(Reply(calls=[READ], reasoning="Hm."), "Answer", "Later")
    first = connect()
    first.prompt("Question", {"type": "resource_link", "name": "a.txt",
                              "uri": (workspace / "a.txt").as_uri()})
    assert "one\n" in provider.requests[0].prompt
    first.request("session/close", {"sessionId": first.session})

    client = connect()
    for params in ({}, {"cwd": str(workspace)}):
        listed = client.request("session/list", params)["sessions"]
        assert [one["sessionId"] for one in listed] == [client.session, first.session]
    client.session = first.session
    loaded = client.request("session/load", {"sessionId": first.session, "cwd": str(workspace),
                                             "mcpServers": []})
    assert loaded["modes"]["currentModeId"] == "auto"
    assert client.said("user_message_chunk").startswith("Question")
    assert client.said("agent_message_chunk") == "Answer"
    assert [one["status"] for one in client.updates("tool_call_update")] == ["completed"]
    client.prompt("More")
    assert "Answer" in provider.requests[-1].text


def test_the_clients_mcp_servers_are_offered_and_ask(connect, provider, require_program):
    server = MODULES / "@modelcontextprotocol/server-everything/dist/index.js"
    provider.default = "Done"
    client = connect(servers=[{"name": "everything", "command": require_program("node"),
                               "args": [str(server)], "env": []}])
    # A turn waits only 10 s for a server that is starting.
    for _ in range(10):
        client.prompt("Ready?")
        if "mcp__everything__echo" in json.dumps(provider.requests[-1].body):
            break
    provider.add(Call("mcp__everything__echo", {"message": "ping"}))
    client.choose("allow_once")
    client.prompt("Go")
    assert len(client.received("session/request_permission")) == 1
    assert "Echo: ping" in json.dumps(provider.requests[-1].last_result)


def test_a_question_is_a_form_for_a_client_that_has_them(connect, provider):
    ask = Call("ask_user", {"question": "Which?", "options": ["red", "blue"]})
    provider.add("Done.", ask, ask, "Done.")
    assert connect().prompt("Go") == "end_turn"
    assert "ask_user" not in provider.requests[0].tools

    client = connect(elicitation={"form": {}})
    replies = [{"action": "accept", "content": {"choice": "blue", "text": "but pale"}},
               {"action": "decline"}]
    client.handlers["elicitation/create"] = lambda params: replies.pop(0)
    assert client.prompt("Go") == "end_turn"
    form = client.received("elicitation/create")[0]
    assert form["message"] == "Which?"
    assert form["requestedSchema"]["properties"]["choice"]["enum"] == ["red", "blue"]
    answered, declined = provider.requests[-1].result_texts
    assert answered == "The user answered: blue\nbut pale" and "skipped" in declined


def test_images_go_both_ways(connect, provider, workspace):
    Image.new("RGB", (8, 6), "red").save(workspace / "a.png")
    png = (workspace / "a.png").read_bytes()
    block = {"type": "image", "mimeType": "image/png", "data": base64.b64encode(png).decode()}
    provider.add(Call("read_file", {"path": "a.png"}), "Red.")
    client = connect()
    assert client.prompt("", block) == "end_turn"
    assert provider.requests[1].images == [png, png]
    assert client.updates("tool_call_update")[-1]["content"] == [
        {"type": "content", "content": block}]
    client.request("session/load", {"sessionId": client.session, "cwd": str(workspace),
                                    "mcpServers": []})
    assert client.updates("user_message_chunk")[-1]["content"] == block


@pytest.mark.parametrize("price", [None, {"input": 10, "output": 0}])
def test_usage_has_a_cost_only_if_the_price_is_known(connect, configure, provider, price):
    facts = {"price": price} if price else {}
    configure({**provider.settings(), "models": {"scripted/model": facts}})
    provider.add(Reply("Hi.", usage=(50_000, 7, 0)))
    client = connect()
    client.prompt("Go")
    [update] = client.updates("usage_update")
    assert (update["used"], update["size"]) == (50_007, 128_000)
    assert update.get("cost") == (price and {"amount": 0.5, "currency": "USD"})


def test_a_prompt_is_answered_when_its_session_closes_during_a_replay(connect, provider):
    client = connect()
    provider.add([Call("list_files")] * 100, "Listed.", STALL)
    assert client.prompt("List.") == "end_turn"
    prompt = client.start_prompt("Wait.")
    provider.wait_for_requests(3)
    session = {"sessionId": client.session}
    client.start("session/load", {**session, "cwd": str(client.root), "mcpServers": []})
    client.request("session/close", session)
    assert prompt.wait()["stopReason"] == "cancelled"


def test_a_replay_that_fails_says_so_and_the_session_goes_on(connect, provider, state):
    client = connect()
    provider.default = "Done."
    client.prompt("First.")
    log = state / "sessions" / client.session / "events.jsonl"
    with log.open("r+b") as file:
        file.seek(log.read_bytes().index(b'{"seq":2'))
        file.write(b"?")
    with pytest.raises(RpcError):
        client.request("session/load",
                       {"sessionId": client.session, "cwd": str(client.root), "mcpServers": []})
    assert client.prompt("Second.") == "end_turn"


@pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="reads Linux's /proc")
def test_sessions_that_are_closed_leave_nothing_behind(connect, provider):
    client = connect()

    def children(pid):
        return subprocess.run(["pgrep", "-P", str(pid)], capture_output=True).stdout.split()

    def open_files():
        links = []
        for descriptor in Path(f"/proc/{agent}/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                links.append(os.readlink(descriptor))
        return links

    def open_and_close(sessions):
        for _ in range(sessions):
            client.new_session()
            provider.add(Call("run_command", {"command": "sleep 600", "background": True}), "Done.")
            assert client.prompt("Go") == "end_turn" and children(agent)
            client.request("session/close", {"sessionId": client.session})
        # A sandbox that has been killed is reaped a moment after the answer.
        eventually(lambda: not children(agent), lambda: children(agent))

    def logs():
        return [link for link in open_files() if "/sessions/" in link]

    [agent] = map(int, children(client.process.pid))
    first_session = logs()
    open_and_close(2)
    descriptors = len(open_files())
    open_and_close(8)
    eventually(lambda: logs() == first_session, logs)
    # The connection to the provider comes and goes. A leak would be one for each session.
    eventually(lambda: len(open_files()) - descriptors < 4, open_files)


def test_loading_joins_a_session_that_another_window_holds(connect, serve, provider, workspace):
    holder = serve()
    holder.new_session(mode="ask", effort="low")
    provider.add(READ, patch_what_was_read, "Done. ", "Theirs. ", "Mine.")
    turn = holder.start_turn("First. ")
    holder.open_approval()
    client = connect()
    client.choose("allow_once")
    client.session = holder.session
    loaded = client.request("session/load",
                            {"sessionId": holder.session, "cwd": str(workspace), "mcpServers": []})
    assert [one["currentValue"] for one in loaded["configOptions"]] == [
        "ask", "scripted/model", "low"]
    holder.finish(turn)
    assert (workspace / "a.txt").read_text() == "ONE\n"
    pickers = client.request("session/set_config_option", {
        "sessionId": holder.session, "configId": "mode", "value": "plan"})["configOptions"]
    assert pickers[0]["currentValue"] == "plan"
    holder.wait_for("session.configured", lambda event: event["data"]["mode"] == "plan")
    holder.prompt("Second.")
    client.wait_until(lambda: "Theirs" in client.said("agent_message_chunk"))
    holder.kill()
    assert client.prompt("Third.") == "end_turn"
    assert client.said("user_message_chunk") == "First. Second."
    assert client.said("agent_message_chunk") == "Done. Theirs. Mine."


def test_no_write_goes_behind_the_buffer_of_a_client_that_joined(connect, serve, provider):
    holder, client = serve(), connect(session=False)
    client.session = holder.new_session(mode="auto")
    client.request("session/load",
                   {"sessionId": holder.session, "cwd": str(client.root), "mcpServers": []})
    client.buffers[client.root / "a.txt"] = "one\ntyped\n"
    provider.add(READ, patch_what_was_read, "Done.")
    assert client.prompt("Go") == "end_turn"
    assert "unsaved changes in another editor" in provider.requests[-1].last_text
    assert (client.root / "a.txt").read_text() == "one\n"


def test_whoever_takes_over_uses_an_editors_buffers_or_says_not(connect, serve, provider):
    holder, client = serve(), connect(files=False)
    client.request("session/close", {"sessionId": client.session})
    client.session = holder.new_session(mode="auto")
    client.request("session/load",
                   {"sessionId": holder.session, "cwd": str(client.root), "mcpServers": []})
    holder.kill()
    client.wait_until(lambda: "The editor has gone" in client.said("agent_message_chunk"))
    editor = serve()
    buffer = editor.editor.open("a.txt", "one\ntyped\n")
    editor.request("document/digest", {"uri": buffer.uri})
    provider.add(READ, patch_what_was_read, "Done.")
    assert client.prompt("Go") == "end_turn"
    assert buffer.text == "ONE\ntyped\n" and buffer.path.read_text() == "one\n"


def test_the_mode_model_and_effort_have_pickers(connect, provider):
    provider.models = ["model", "other"]
    provider.add("Done.")
    client = connect(session=False)

    def current(result):
        return {one["category"]: one["currentValue"] for one in result["configOptions"]}

    def choose(name, value):
        return client.request("session/set_config_option", {
            "sessionId": client.session, "configId": name, "value": value})

    # On a busy machine, the provider may miss the moment that it has to list its models.
    for _ in range(10):
        opened = client.new_session()
        if len(opened["configOptions"][1]["options"]) > 1:
            break
    assert current(opened) == {
        "mode": "auto", "model": "scripted/model", "thought_level": "default"}
    assert [one["value"] for one in opened["configOptions"][1]["options"]] == [
        "scripted/model", "scripted/other"]
    choose("model", "scripted/other")
    choose("effort", "high")
    chosen = {"mode": "plan", "model": "scripted/other", "thought_level": "high"}
    assert current(choose("mode", "plan")) == chosen
    for name, value, complaint in [("colour", "red", "configId"), ("model", "none/x", "none")]:
        with pytest.raises(RpcError, match=complaint):
            choose(name, value)
    client.prompt("Go")
    assert provider.requests[0].model == "other"
    assert client.updates("current_mode_update")[-1]["currentModeId"] == "plan"
    assert current(client.updates("config_option_update")[-1]) == chosen
    client.request("session/close", {"sessionId": client.session})
    assert current(client.request("session/load", {
        "sessionId": client.session, "cwd": str(client.root), "mcpServers": []})) == chosen


def test_a_client_with_a_terminal_is_sent_to_the_set_up(connect, provider, configure, cli,
                                                        no_local_servers):
    configure({"providers": {**no_local_servers, "ollama": {"baseUrl": provider.url}}})
    client = connect(session=False, auth={"terminal": True})
    with pytest.raises(RpcError, match="-32000.*lockstep login"):
        client.new_session()
    method, = client.auth_methods
    assert method["type"] == "terminal"
    done = cli("acp", *method["args"], input="\n\n")
    assert done.returncode == 0, done.stderr
    provider.add("Done.")
    client.new_session()
    assert client.prompt("Go") == "end_turn"


def test_any_other_client_can_say_that_the_user_has_logged_in(connect, provider, configure):
    configure({})
    client = connect()
    method, = client.auth_methods
    assert "type" not in method
    with pytest.raises(RpcError, match="-32000.*lockstep login"):
        client.prompt("Go")
    with pytest.raises(RpcError, match="-32000.*lockstep login"):
        client.request("authenticate", {"methodId": method["id"]})
    configure(provider.settings())
    provider.add("Done.")
    client.request("authenticate", {"methodId": method["id"]})
    assert client.prompt("Go") == "end_turn"


@pytest.mark.skipif(sys.platform != "linux", reason="drafts need Linux")
def test_a_draft_is_no_edit_of_the_users_files_until_it_is_merged(connect, provider, workspace):
    path = workspace / "a.txt"
    provider.add(READ, patch_what_was_read, "Drafted.")
    client = connect()
    client.request("session/set_mode", {"sessionId": client.session, "modeId": "ask"})
    client.choose("allow_once")
    client.buffers[path] = "one\n\n\nunsaved\n"
    link = {"type": "resource_link", "uri": path.as_uri(), "name": "a.txt"}
    assert client.prompt("/draft Shout", link) == "end_turn"
    assert "unsaved" in provider.requests[1].last_text
    assert "Drafted." in client.said("agent_message_chunk")
    [asked] = client.received("session/request_permission")
    assert asked["toolCall"]["title"].startswith("In the draft: ")
    calls = [(one["title"], one["kind"], one["locations"]) for one in client.updates("tool_call")]
    assert calls == [("In the draft: Read a.txt", "read", []),
                     ("In the draft: Edit a.txt", "other", [])]
    assert '"type": "diff"' not in json.dumps(client.wire())
    [listed] = [one for one in client.request("session/list", {})["sessions"]
                if one["sessionId"] != client.session]
    assert listed["title"].startswith("(draft) Shout")

    def reply_to(command):
        before = len(client.said("agent_message_chunk"))
        assert client.prompt(command) == "end_turn"
        return client.said("agent_message_chunk")[before:]

    assert f"{listed['sessionId'][:8]}  open" in reply_to("/drafts")
    assert "-one\n+ONE\n" in reply_to("/diff")
    client.choose("reject_once")
    assert "Nothing was changed" in reply_to("/merge") and "is kept" in reply_to("/discard")
    assert not client.received("fs/write_text_file") and path.read_text() == "one\n"
    client.choose("allow_once")
    client.buffers[path] += "more\n"
    assert "Merged 1 file" in reply_to(f"/merge {listed['sessionId'][:6]} a.txt")
    assert path.read_text() == "ONE\n\n\nunsaved\nmore\n"
    assert "takes one draft's id" in reply_to("/discard 3fa")
    assert "is discarded" in reply_to("/discard") and "no open draft" in reply_to("/diff")
    assert {one["params"]["sessionId"] for one in client.wire() if "method" in one} == {
        client.session}
    offered = client.updates("available_commands_update")[0]["availableCommands"]
    assert {"draft", "merge"} <= {one["name"] for one in offered}


@pytest.mark.skipif(sys.platform != "linux", reason="drafts need Linux")
def test_a_draft_of_a_chat_in_plan_mode_says_that_it_changes_nothing(connect, provider):
    provider.add("Only looked.")
    client = connect()
    client.request("session/set_mode", {"sessionId": client.session, "modeId": "plan"})
    assert client.prompt("/draft Go") == "end_turn"
    assert client.said("agent_message_chunk").count("This draft is in plan mode") == 1


@pytest.mark.skipif(sys.platform != "linux", reason="drafts need Linux")
def test_a_draft_is_cancelled_loaded_and_caught_up(connect, provider, workspace):
    provider.add(Call("run_command", {"command": "echo theirs > a.txt"}), STALL,
                 Call("run_command", {"command": "echo both > a.txt"}), "Resolved.")
    client = connect(files=False)
    turn = client.start_prompt("/draft Go")
    provider.wait_for_requests(2)
    client.notify("session/cancel", {"sessionId": client.session})
    assert turn.wait()["stopReason"] == "cancelled"
    [client.session] = [one["sessionId"] for one in client.request("session/list", {})["sessions"]
                        if one["sessionId"] != client.session]
    client.request("session/load",
                   {"sessionId": client.session, "cwd": str(workspace), "mcpServers": []})
    (workspace / "a.txt").write_text("mine\n")
    client.choose("allow_once")
    assert client.prompt("/merge") == "end_turn"
    assert "Resolved." in client.said("agent_message_chunk")
    assert (workspace / "a.txt").read_text() == "mine\n"
    assert '"type": "diff"' not in json.dumps(client.wire())
    assert client.prompt("/merge") == "end_turn" and (workspace / "a.txt").read_text() == "both\n"
