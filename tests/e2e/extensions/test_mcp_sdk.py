"""The official SDK's server of revision 2026-07-28, and its authorization server."""

import contextlib
import json
import os
import subprocess
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import parse_qs, urlencode, urlsplit
from urllib.request import ProxyHandler, build_opener

import pytest
from harness.provider import Call
from harness.rpc import TIMEOUT
from harness.waiting import eventually

SCRIPT = Path(__file__).with_name("sdk_server.mjs")
MODULES = Path(__file__).resolve().parents[2] / "node_modules"
ALLOW = [{"tool": "mcp__*", "decision": "allow"}]
ANSWERS = {"experimental": {"lockstep": {"version": 1, "questions": True}}}


def visit(url):
    with build_opener(ProxyHandler({})).open(url, timeout=TIMEOUT) as page:
        return page.read().decode()


def said(result):
    assert result["ok"], result
    return result["content"][0]["text"]


@pytest.fixture(scope="module")
def node(require_program):
    if not (MODULES / "@modelcontextprotocol/server").exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("run `npm ci` in tests/")
    return require_program("node")


@contextlib.contextmanager
def listening(node, mode):
    with subprocess.Popen([node, SCRIPT, mode], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.kill()


@pytest.fixture(params=["stdio", "http"])
def stateless(request, node):
    if request.param == "stdio":
        yield {"command": node, "args": [str(SCRIPT), "stdio"], "startTimeout": 80,
               "permissions": {"read": [str(MODULES)]}}
        return
    with listening(node, "http") as address:
        yield {"url": f"{address}/mcp"}


def test_the_stateless_revision(serve, stateless, provider):
    server = serve({**provider.settings(), "mcpServers": {"s": stateless}, "rules": ALLOW},
                   capabilities=ANSWERS)
    for region in ("west", " 世界\n", ""):
        assert said(server.call("mcp__s__query", region=region)) == f"in {region}"

    pending = server.start_call("mcp__s__deploy")
    asked = server.wait_for("question.asked")["data"]
    assert (asked["options"], asked["source"]) == (["test", "live"], 'The MCP server "s"')
    server.ask("question/respond", questionId=asked["questionId"], answer="live")
    assert json.loads(said(pending.wait())) == [
        {"action": "accept", "content": {"stage": "live"}}, "round one"]

    pending = server.start_call("mcp__s__hang")
    server.wait_until(lambda: "hanging" in server.streamed("output"))
    server.ask("session/cancel")
    assert pending.wait()["error"]["code"] == "cancelled"
    eventually(lambda: said(server.call("mcp__s__cancelled")) == "1")

    said(server.call("mcp__s__grow"))
    eventually(lambda: server.call("mcp__s__late")["ok"])

    provider.add("Done.")
    assert server.prompt("/greet Ada @s:notes://today")["reason"] == "completed"
    assert "Greet Ada" in provider.requests[0].text and "Buy milk." in provider.requests[0].text
    assert server.data("notice") == []


@pytest.fixture(scope="module")
def authority(node):
    with listening(node, "oauth") as address:
        yield address


@pytest.fixture
def control(authority):
    """Changes the authorization server, and returns all the tokens that it has issued."""
    def send(**changes):
        return json.loads(visit(f"{authority}/control?{urlencode(changes)}"))
    send(lifetime=3600)
    return send


@pytest.fixture
def settings(authority, configure, provider):
    made = {**provider.settings(), "mcpServers": {"s": {"url": f"{authority}/mcp"}}, "rules": ALLOW}
    configure(made)
    return made


@pytest.fixture
def sign_in(binary, env, workspace):
    """Runs `lockstep login`, with `browser` in place of the user's. Returns its code and output."""
    def run(name="s", browser=visit):
        with subprocess.Popen([binary, "login", name, "--no-open"], cwd=workspace, env=env,
                              stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
            try:
                if link := process.stdout.readline().strip():
                    browser(link)
                output = "".join(process.communicate(timeout=TIMEOUT))
            finally:
                process.kill()
        return process.returncode, output
    return run


def test_signing_in_and_out_needs_no_restart(serve, settings, sign_in, control, cli, state,
                                             provider):
    server = serve()
    assert server.call("mcp__s__query")["error"]["code"] == "unknown_tool"
    assert "lockstep login mcp:s" in server.data("notice")[0]["message"]
    code, output = sign_in("mcp:s")
    assert code == 0, output
    eventually(lambda: server.call("mcp__s__query")["ok"])

    provider.add(Call("mcp__s__token"), "Done.")
    server.prompt("Show the token.")
    assert said(server.data("tool.finished")[-1]["result"]) == "[redacted]"
    [stored] = (state / "mcp-logins").glob("*.json")
    assert stored.stat().st_mode & 0o777 == 0o600
    seen = output + cli("doctor", "--json").stdout + provider.requests[-1].text
    for token in control()[-1].values():
        assert token not in seen
        assert [file for file in state.rglob("*")
                if file.is_file() and token.encode() in file.read_bytes()] == [stored]

    assert "Removed" in cli("login", "s", "--remove").stdout
    assert "lockstep login" in server.call("mcp__s__query")["error"]["message"]


def test_a_refused_token_is_renewed_once_for_all_processes(serve, settings, sign_in, control):
    assert sign_in()[0] == 0
    servers = [serve(), serve()]
    assert all(server.call("mcp__s__query")["ok"] for server in servers)
    for _ in range(2):
        before = len(control(expire=1))
        calls = [server.start_call("mcp__s__token") for server in servers]
        assert [said(call.wait()) for call in calls] == ["[redacted]"] * 2
        assert len(control()) == before + 1
    control(expire=1, revoke=1)
    message = servers[0].call("mcp__s__query")["error"]["message"]
    assert "could not be renewed" in message and "lockstep login mcp:s" in message


def test_a_token_is_renewed_before_it_expires(serve, settings, sign_in, control):
    control(lifetime=1)
    assert sign_in(settings["mcpServers"]["s"]["url"])[0] == 0
    before = len(control(lifetime=3600))
    assert serve().call("mcp__s__query")["ok"]
    assert len(control()) == before + 1


def test_a_token_goes_only_to_the_url_that_it_is_for(serve, settings, sign_in):
    assert sign_in()[0] == 0
    server = serve({"mcpServers": {"s": {"url": settings["mcpServers"]["s"]["url"] + "?other"}}})
    assert not server.call("mcp__s__query")["ok"]
    assert "HTTP 401" in server.data("notice")[0]["message"]


def test_a_client_that_was_registered_by_hand(serve, settings, configure, sign_in, control, env):
    env["MY_SECRET"] = "fake-client-secret"
    settings["mcpServers"]["s"]["oauth"] = {
        "clientId": "by-hand", "clientSecret": "${MY_SECRET}", "scopes": ["more"]}
    configure(settings)

    def browser(link):
        query = parse_qs(urlsplit(link).query)
        assert (query["client_id"], query["scope"]) == (["by-hand"], ["tools more"])
        visit(link)
    assert sign_in(browser=browser)[0] == 0
    control(expire=1)
    assert serve().call("mcp__s__query")["ok"]


@pytest.mark.parametrize("answer, complaint", [
    ({"error": "access_denied"}, "refused: access_denied"),
    ({"code": "x", "iss": "https://other.invalid"}, "does not name the authorization server")])
def test_only_the_right_answer_is_taken(settings, sign_in, state, answer, complaint):
    def browser(link):
        query = {name: value for name, [value] in parse_qs(urlsplit(link).query).items()}
        with pytest.raises(HTTPError, match="400"):
            visit(query["redirect_uri"] + "?code=x&state=guessed")
        visit(f"{query['redirect_uri']}?{urlencode({**answer, 'state': query['state']})}")
    code, output = sign_in(browser=browser)
    assert code == 1 and complaint in output
    assert not list(state.glob("mcp-logins/*.json"))


@pytest.mark.parametrize("running", [False, True])
def test_tokens_are_redacted_where_their_server_is_not_in_use(serve, settings, sign_in, control,
                                                              provider, running):
    unused = {"mcpServers": {"s": {"enabled": False}}}
    server = serve(unused) if running else None
    assert sign_in()[0] == 0
    server = server or serve(unused)
    provider.add("Done.")
    server.prompt(" ".join(control()[-1].values()))
    assert server.data("user.message")[0]["text"] == "[redacted] [redacted]"
