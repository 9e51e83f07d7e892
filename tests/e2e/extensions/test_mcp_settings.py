"""Entries that were written for other tools, and a project's `.mcp.json`."""

import json

import pytest

ALLOW = [{"tool": "mcp__*", "decision": "allow"}]
SHOW = "def tool_show(a): return text(json.dumps([sys.argv[2:], os.environ.get('T'), os.getcwd()]))"


def servers_of(server):
    names = [tool["name"] for tool in server.request("tool/list")["tools"]]
    return sorted({name.split("__")[1] for name in names if name.startswith("mcp__")})


def test_disabled_turns_it_off_and_a_later_layer_on_again(serve, configure, mcp_server, cli):
    configure({"mcpServers": {"off": mcp_server(disabled=True), "on": mcp_server(disabled=False)}})
    assert servers_of(serve()) == ["on"]
    assert "unknown" not in cli("sessions").stderr
    later = {"off": {"enabled": True}, "on": {"disabled": True}}
    assert servers_of(serve({"mcpServers": later})) == ["off"]


def test_variables_have_their_usual_meaning(serve, mcp_server, env, workspace, home):
    env["MINE"] = "set"
    (workspace / "sub").mkdir()
    entry = mcp_server(SHOW, env={"T": "${env:MINE}"}, cwd="${workspaceFolder}/sub")
    entry["args"] += ["${workspaceFolder}${/}a", "${workspaceFolderBasename}", "${userHome}",
                      "${UNSET:-else}", "${MINE:-else}", "${x%.c} ${1", "${"]
    server = serve({"mcpServers": {"s": entry}, "rules": ALLOW})
    assert json.loads(server.call("mcp__s__show")["content"][0]["text"]) == [
        [f"{workspace}/a", "project", str(home), "else", "set", "${x%.c} ${1", "${"],
        "set", f"{workspace}/sub"]


@pytest.mark.parametrize("value, complaint", [
    ("${input:token}", "${input:token}"), ("${env:UNSET}", "${UNSET}, which is not set"),
    ("${env:OPENAI_API_KEY}", "provider's key"), ("${OPENAI_API_KEY:-x}", "provider's key")])
def test_what_cannot_be_filled_in_is_named(cli, configure, mcp_server, value, complaint):
    configure({"mcpServers": {"s": mcp_server(env={"T": value})}})
    assert complaint in cli("doctor", "--json").stdout


def test_mcp_json_is_read_only_while_it_is_trusted(serve, cli, workspace, mcp_server, write_files):
    listed = {"mcpServers": {"s": mcp_server("open('started', 'w').close()", type="stdio"),
                             "bad": {"args": 7}}, "mode": "plan"}
    write_files(workspace, {".mcp.json": json.dumps(listed)})
    assert servers_of(serve()) == [] and not (workspace / "started").exists()
    assert ".mcp.json is not trusted" in cli("doctor").stdout

    shown = cli("trust", "--yes").stdout
    assert json.dumps(listed) in shown and "That server is left out" in shown
    server = serve({"rules": ALLOW})
    assert servers_of(server) == ["s"] and server.call("mcp__s__pid")["ok"]

    write_files(workspace, {".mcp.json": json.dumps(listed) + " "})
    assert servers_of(serve()) == []
    cli("trust", "--yes")
    cli("trust", "--revoke")
    assert servers_of(serve()) == []


def test_the_projects_settings_add_to_it(serve, cli, workspace, mcp_server, write_files):
    write_files(workspace, {
        ".lockstep/config.json": json.dumps({"mcpServers": {"s": {"env": {"T": "added"}}}}),
        ".mcp.json": "\ufeff// Ours\n" + json.dumps({"mcpServers": {"s": mcp_server(SHOW)}})})
    assert cli("trust", "--yes").returncode == 0
    assert "added" in serve({"rules": ALLOW}).call("mcp__s__show")["content"][0]["text"]
    write_files(workspace, {".mcp.json": "{ broken"})
    for _ in ("untrusted", "trusted"):
        assert serve().call("run_command", command="true")["ok"]
        assert "not valid JSON" in cli("trust", "--yes").stdout


def test_login_says_what_a_name_lacks(cli, configure, mcp_server):
    configure({"mcpServers": {"program": mcp_server(), "openai": mcp_server()}})
    assert "credentials from `env`" in cli("login", "program").stderr
    assert "no enabled MCP server" in cli("login", "mcp:other").stderr
    assert "Stored the key for openai" in cli("login", "openai", input="sk-fake-0123456789").stdout
