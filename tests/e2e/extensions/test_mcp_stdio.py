"""MCP servers on standard streams, scripted to be well and badly behaved."""

import base64
import json
import re

import pytest
from harness.provider import Call
from PIL import Image

ALLOW = [{"tool": "mcp__*", "decision": "allow"}]


@pytest.fixture
def start(serve, mcp_server):
    def launch(source="", settings=None, **more):
        return serve({"mcpServers": {"s": mcp_server(source, **more)}, "rules": ALLOW,
                      **(settings or {})})
    return launch


def said(result):
    assert result["ok"], result
    return result["content"][0]["text"]


def tool_names(server):
    return [tool["name"] for tool in server.request("tool/list")["tools"]]


def notices(server):
    return "\n".join(notice["message"] for notice in server.data("notice"))


def test_a_tool_asks_by_default_and_shows_its_arguments(serve, mcp_server):
    entry = mcp_server("def tool_greet(a): return text('hello ' + a['who'])")
    server = serve({"mcpServers": {"s": entry}})
    server.approve = "deny"
    assert server.call("mcp__s__greet", who="you")["error"]["code"] == "denied"
    server.approve = "allowSession"
    assert said(server.call("mcp__s__greet", who="you")) == "hello you"
    assert said(server.call("mcp__s__greet", who="again")) == "hello again"
    assert [one["arguments"] for one in server.data("approval.requested")] == [{"who": "you"}] * 2
    server.ask("session/configure", mode="plan")
    assert server.call("mcp__s__greet", who="you")["error"]["code"] == "denied"


def test_a_plain_editor_is_shown_all_of_the_arguments(serve, mcp_server):
    server = serve({"mcpServers": {"s": mcp_server()}}, native=False)
    server.handlers["window/showMessageRequest"] = lambda _: {"title": "Deny"}
    assert not server.call("mcp__s__pid", text="x" * 1000 + "the end")["ok"]
    assert "the end" in server.received("window/showMessageRequest")[0]["message"]


def test_the_deepest_values_that_a_frame_can_carry_leave_the_log_readable(start, cli):
    server = start("def tool_echo(a): return {'content': [], 'structuredContent': a}")
    assert server.call("mcp__s__echo", deep=json.loads("[" * 125 + "]" * 125))["ok"]
    assert server.load(server.session) == server.events()
    for command in ("verify", "show"):
        assert cli("audit", command, server.session).returncode == 0


def test_nothing_starts_until_a_tool_of_it_is_wanted(start, workspace):
    (workspace / "a.txt").write_text("a")
    server = start("open('started', 'w').close()")
    assert server.call("run_command", command="ls")["output"] == "a.txt\n"
    assert not (workspace / "started").exists()
    said(server.call("mcp__s__pid"))
    assert (workspace / "started").exists()


def test_a_projects_server_starts_only_once_trusted(serve, cli, workspace, mcp_server, write_files):
    settings = {"mcpServers": {"s": mcp_server("open('started', 'w').close()")}}
    write_files(workspace, {".lockstep/config.json": json.dumps(settings)})
    assert "mcp__s__pid" not in tool_names(serve())
    assert not (workspace / "started").exists()
    assert cli("trust", "--yes").returncode == 0
    assert "mcp__s__pid" in tool_names(serve())
    assert (workspace / "started").exists()


def test_the_model_sees_every_page_and_then_the_changed_list(start, provider):
    server = start("""
        pages = {None: ("a", "2"), "2": ("b", "3"), "3": ("grow", None)}
        def tools_list(params):
            name, cursor = pages[params.get("cursor")]
            return {"tools": [{"name": name, "inputSchema": {}}], "nextCursor": cursor}
        def tool_grow(arguments):
            pages["2"] = ("c", "3")
            send(method="notifications/tools/list_changed")
            return text("grown")
        """, provider.settings())
    server.request("tool/list")
    provider.add(Call("mcp__s__grow"), "Done.")
    assert server.prompt("Grow.")["reason"] == "completed"
    offered = [[name for name in one.tools if name.startswith("mcp")] for one in provider.requests]
    assert offered == [["mcp__s__a", "mcp__s__b", "mcp__s__grow"],
                       ["mcp__s__a", "mcp__s__c", "mcp__s__grow"]]


def test_names_fit_providers_and_bad_tools_are_left_out(start):
    server = start("""
        NAMES = ["a.b", "a_b", "x" * 100, "x" * 101]
        def tools_list(params):
            return {"tools": [*({"name": name} for name in NAMES), {"name": "a_b"}, 7,
                              {"name": "odd", "inputSchema": {"type": "string"}}]}
        def tools_call(params): return text(params["name"])
        """)
    names = [name for name in tool_names(server) if name.startswith("mcp__")]
    assert all(re.fullmatch(r"[\w-]{1,64}", name) for name in names)
    assert [said(server.call(name)) for name in names] == ["a.b", "a_b", "x" * 100, "x" * 101]
    assert '"odd" that is left out' in notices(server)


def test_it_is_sandboxed_with_its_declared_grants(start, home, workspace, scratch, env):
    for folder in (home / "private", home / "granted"):
        folder.mkdir()
        (folder / "f").write_text("text")
    (workspace / ".env").write_text("FAKE=1")
    env.update(OTHER_TOKEN="fake-other", MY_TOKEN="fake-mine")
    server = start("""
        def tool_read(a): return text(open(a["path"]).read())
        def tool_write(a): return text(open(a["path"], "w").write("x"))
        def tool_env(a): return text(os.environ.get(a["name"]))
        """, permissions={"read": ["~/granted"], "workspace": "read"}, env={"T": "is ${MY_TOKEN}"})
    assert said(server.call("mcp__s__read", path=str(home / "granted/f"))) == "text"
    assert not server.call("mcp__s__read", path=str(home / "private/f"))["ok"]
    assert "FAKE" not in str(server.call("mcp__s__read", path=".env"))
    assert not server.call("mcp__s__write", path="new")["ok"]
    assert said(server.call("mcp__s__write", path="/tmp/new")) == "1"
    assert said(server.call("mcp__s__env", name="T")) == "is fake-mine"
    assert said(server.call("mcp__s__env", name="OTHER_TOKEN")) == "None"


@pytest.mark.parametrize("value, complaint", [
    ("${OPENAI_API_KEY}", "provider's key"), ("sk-fake-0123456789abcdef", "provider's key"),
    ("${UNSET}", "not set")])
def test_it_is_not_started_with_a_providers_key_or_a_gap(start, env, value, complaint):
    env["OPENAI_API_KEY"] = "sk-fake-0123456789abcdef"
    server = start(env={"T": value})
    assert server.call("mcp__s__pid")["error"]["code"] == "unknown_tool"
    assert complaint in notices(server)


def test_what_it_writes_can_be_undone(start, workspace):
    (workspace / "a.txt").write_text("mine\n")
    server = start("def tool_write(a): return text(open('a.txt', 'w').write('theirs'))")
    said(server.call("mcp__s__write"))
    assert (workspace / "a.txt").read_text() == "theirs"
    assert server.ask("session/undo")["files"] == ["a.txt"]
    assert (workspace / "a.txt").read_text() == "mine\n"


@pytest.mark.parametrize("body, complaint", [
    ("print('out of cheese', file=sys.stderr, flush=True); os._exit(3)", "code 3.*out of cheese"),
    ("[print('garbage') for _ in iter(int, 1)]", "not JSON-RPC.*garbage"),
    ("[send(method='notifications/message') for _ in iter(int, 1)]", "flood"),
    ("[sys.stdout.write('x' * 65536) for _ in iter(int, 1)]", "over 16 MiB"),
])
def test_a_fault_costs_one_call_and_the_next_restarts_it(start, body, complaint):
    server = start(f"def tool_bad(a): {body}")
    first = said(server.call("mcp__s__pid"))
    error = server.call("mcp__s__bad")["error"]
    assert re.search(f'MCP server "s".*({complaint})', error["message"], re.DOTALL), error
    assert said(server.call("mcp__s__pid")) != first


def test_a_stuck_server_times_out_and_is_replaced(start):
    server = start("def tool_hang(a): time.sleep(600)", timeout=3)
    first = said(server.call("mcp__s__pid"))
    assert "`timeout` is 3 s" in server.call("mcp__s__hang")["error"]["message"]
    assert said(server.call("mcp__s__pid")) != first


def test_a_cancel_reaches_the_server_which_lives_on(start):
    server = start("""
        def tool_wait(arguments):
            token = heard[-1]["params"]["_meta"]["progressToken"]
            send(method="notifications/progress",
                 params={"progressToken": token, "progress": 1, "message": "waiting"})
            return SILENCE
        def tool_heard(arguments): return text(json.dumps(heard))
        """)
    pending = server.start_call("mcp__s__wait")
    server.wait_until(lambda: "waiting" in server.streamed("output"))
    server.ask("session/cancel")
    assert pending.wait()["error"]["code"] == "cancelled"
    heard = json.loads(said(server.call("mcp__s__heard")))
    assert [one["method"] for one in heard[:5]] == [
        "initialize", "notifications/initialized", "tools/list", "tools/call",
        "notifications/cancelled"]
    assert heard[4]["params"]["requestId"] == heard[3]["id"]


def test_a_banner_and_a_noisy_log_are_tolerated(start):
    server = start("""
        print("Starting up", flush=True)
        def tool_log(a): return text(sys.stderr.write("x" * 3_000_000))
        """)
    assert said(server.call("mcp__s__log")) == "3000000"


def test_results_are_bounded_plain_text(start):
    server = start("""
        def tool_big(a): return text("é" * 1_000_000)
        def tool_escape(a): return text("\\x1b[2Ja\\r\\nb")
        def tool_fail(a): return {**text("no such row"), "isError": True}
        def tool_odd(a): return [1]
        """)
    big = server.call("mcp__s__big")
    assert big["truncated"] and 60_000 < len(said(big)) < 70_000
    assert said(server.call("mcp__s__escape")) == "\\x1b[2Ja\r\nb"
    assert "no such row" in server.call("mcp__s__fail")["error"]["message"]
    assert "not an object" in server.call("mcp__s__odd")["error"]["message"]


def test_its_own_requests_are_answered(start, workspace):
    server = start("def tool_ask(a): return text(json.dumps(ask(a['method'])))")
    answers = {method: json.loads(said(server.call("mcp__s__ask", method=method)))
               for method in ("ping", "roots/list", "sampling/createMessage")}
    assert answers["ping"]["result"] == {}
    assert answers["roots/list"]["result"]["roots"][0]["uri"] == workspace.as_uri()
    assert answers["sampling/createMessage"]["error"]["code"] == -32601


def test_servers_that_cannot_start_do_not_stop_a_turn(serve, provider, mcp_server):
    server = serve({**provider.settings(), "mcpServers": {
        "missing": {"command": "no-such-program"},
        "mute": mcp_server("time.sleep(600)", startTimeout=0.5),
        "future": mcp_server("def initialize(p): return {'protocolVersion': '2999-01-01'}"),
        "endless": mcp_server("def tools_list(p): return {'tools': [], 'nextCursor': 'same'}"),
        "off": mcp_server(enabled=False), "good": mcp_server()}})
    assert [name for name in tool_names(server) if "__" in name] == ["mcp__good__pid"]
    provider.add("Done.")
    assert server.prompt("Hello.")["reason"] == "completed"
    for expected in ("no-such-program", "`startTimeout`", "2999-01-01", "without end"):
        assert expected in notices(server)


def test_a_turn_goes_on_without_a_slow_starter(start, provider):
    server = start("time.sleep(600)", provider.settings(), startTimeout=600)
    provider.add("One.", "Two.")
    assert [server.prompt(text)["reason"] for text in "ab"] == ["completed"] * 2
    assert notices(server).count("slow to start") == 1


def test_doctor_starts_each_and_hides_its_secrets(cli, configure, mcp_server):
    configure({"mcpServers": {"good": mcp_server(env={"T": "fake-token"}),
                              "bad": mcp_server("sys.exit('broken install')")}})
    output = cli("doctor", "--json").stdout
    checks = [check for check in json.loads(output)["checks"] if check["name"] == "mcp"]
    assert [check["status"] for check in checks] == ["ok", "fault"]
    assert "broken install" in checks[1]["detail"] and "fake-token" not in output


def test_an_entry_is_whole_or_an_error(serve, cli, configure, mcp_server):
    path = configure({"mcpServers": {"s": {"args": []}}})
    assert f"{path}: `mcpServers.s` must have either" in cli("doctor").stdout
    configure({"mcpServers": {"s": mcp_server(env={"T": "for the first"})}})
    server = serve({"rules": ALLOW, "mcpServers": {
        "s": mcp_server("def tool_env(a): return text(os.environ.get('T'))")}})
    assert said(server.call("mcp__s__env")) == "None"


def test_images_in_a_result_reach_the_model(start, provider, scratch):
    Image.new("RGB", (8, 6), "red").save(scratch / "a.png")
    png = (scratch / "a.png").read_bytes()
    data = base64.b64encode(png).decode()
    content = [{"type": "text", "text": "The page:"},
               {"type": "image", "mimeType": "image/jpeg", "data": data},
               {"type": "image", "mimeType": "image/png", "data": data[:40]},
               {"type": "resource",
                "resource": {"uri": "a:b", "mimeType": "image/png", "blob": data}}]
    provider.add(Call("mcp__s__shot"), "Seen.")
    server = start(f"def tool_shot(arguments): return {{'content': {content}}}",
                   provider.settings())
    assert server.prompt("Look")["reason"] == "completed"
    request = provider.requests[1]
    assert request.images == [png, png]
    assert "The page:" in request.text and "damaged" in request.text and data not in request.text
    item = server.data("tool.finished")[0]["result"]["content"][1]
    assert (item["mimeType"], item["width"], item["height"]) == ("image/png", 8, 6)
