"""The limits of MCP servers, extensions, prompt templates and packages."""

import pytest
from harness.provider import Call

KIB, MIB = 1 << 10, 1 << 20
ALLOW = [{"tool": "*", "decision": "allow"}]
PROBE = 'TOOLS = [{"name": "probe", "inputSchema": {"type": "object"}}]\n'


@pytest.fixture
def with_mcp(serve, mcp_server, provider):
    provider.default = "Done."
    return lambda source, **more: serve({
        **provider.settings(contextWindow=1_000_000), "rules": ALLOW,
        "mcpServers": {"s": mcp_server(source, **more)}})


@pytest.fixture
def with_extension(serve, extension, provider):
    provider.default = "Done."
    return lambda source: serve({
        **provider.settings(), "rules": ALLOW, "extensions": {"e": extension(source)}})


def notices(server):
    return "\n".join(notice["message"] for notice in server.data("notice"))


def offered(server, provider):
    """The tools of the MCP server that a model is given."""
    server.request("tool/list")
    assert server.prompt("Hello.")["reason"] == "completed"
    return {name.removeprefix("mcp__s__"): tool
            for name, tool in provider.requests[-1].tools.items() if name.startswith("mcp__")}


@pytest.mark.parametrize("count", [512, 513])
def test_the_number_of_tools(with_mcp, provider, count):
    server = with_mcp(f"def tools_list(p): return dict(tools=[dict(name=f't{{n}}') "
                      f"for n in range({count})])")
    provider.add(Call("find_tools"))
    assert offered(server, provider) == {}
    assert server.data("tool.finished")[0]["result"]["names"] == [
        f"mcp__s__t{number}" for number in range(512)]
    assert ("over 512 tools. The rest are left out" in notices(server)) == (count > 512)


def test_the_schema_and_description_of_a_tool(with_mcp, provider):
    server = with_mcp("""
        def sized(name, size):
            schema = {"type": "object", "title": "x" * (size - len('{"type":"object","title":""}'))}
            return {"name": name, "inputSchema": schema, "description": "d" * 5000}
        def tools_list(p): return {"tools": [sized("fits", 65536), sized("over", 65537)]}
        """)
    tools = offered(server, provider)
    assert list(tools) == ["fits"]
    assert "d" * 4000 in tools["fits"]["description"]
    assert "d" * 4097 not in tools["fits"]["description"]
    assert '"over" that is left out: its `inputSchema` is over 64 KiB' in notices(server)


def test_the_pages_of_a_list_of_tools(with_mcp, provider):
    server = with_mcp("def tools_list(p): return {'tools': [], 'nextCursor': str(len(heard))}")
    assert offered(server, provider) == {}
    assert "1000 pages" in notices(server)


def test_input_that_a_program_has_not_read(with_mcp):
    server = with_mcp("""
        def tool_deaf(a):
            for number in range(40):
                send(id=f"{number}" + "x" * (1 << 20), method="ping")
            time.sleep(300)
        """)
    assert "32 MiB" in server.call("mcp__s__deaf")["error"]["message"]
    assert server.call("mcp__s__pid")["ok"]


def test_the_size_of_an_appendix(with_extension, provider):
    server = with_extension(
        "sizes = [32768, 32769, 32768]\ndef before_turn(p): return {'append': '~' * sizes.pop()}")
    assert server.prompt("Hello.")["reason"] == "completed"
    assert "`append` is over 32 KiB" in server.prompt("Hello.")["error"]["message"]
    assert server.prompt("Hello.")["reason"] == "completed"
    assert ["~" * 32 * KIB in request.system for request in provider.requests] == [True, True]


def test_the_number_of_redactions(with_extension, workspace):
    (workspace / "a.txt").write_text("secret-0007\n")
    server = with_extension("""
        counts = [4096, 4097]
        def tool_result(p): return {"redact": [f"secret-{n:04}" for n in range(counts.pop())]}
        """)
    withheld = server.call("read_file", path="a.txt")
    assert "`redact` has over 4096 items" in withheld["error"]["message"]
    redacted = server.call("read_file", path="a.txt")
    assert redacted["ok"] and "secret-0007" not in str([withheld, redacted])


@pytest.mark.parametrize("requests, words", [
    ("[ask('ui.ask', question='Go on?') for _ in range(9)]", "at most 8 in a request"),
    ("[ask('session.tools', without=['x'] * n) for n in (1024, 1025)]", "at most 1024 items"),
], ids=["questions", "tool-patterns"])
def test_the_requests_of_an_extension(with_extension, requests, words):
    server = with_extension(PROBE + f"def tool_run(p): return {{'answers': {requests}}}")
    server.approve = "allow"
    *granted, refused = server.call("ext__e__probe")["answers"]
    assert all("result" in answer for answer in granted)
    assert words in refused["error"]["message"]


def test_the_number_and_size_of_templates(serve, provider, workspace, write_files):
    write_files(workspace / ".lockstep/prompts", {
        "fits.md": "x" * 256 * KIB, "over.md": "x" * (256 * KIB + 1),
        **{f"p{number:03}.md": "Hello." for number in range(200)}})
    provider.add("Done.")
    server = serve(provider.settings())
    names = [prompt["name"] for prompt in server.request("prompt/list")["prompts"]]
    assert names == ["fits", *(f"p{number:03}" for number in range(199))]
    assert server.prompt("/p000")["reason"] == "completed"
    assert "over.md is over 256 KiB" in notices(server)
    assert "p199.md is left out. There are over 200" in notices(server)


@pytest.mark.parametrize("count, size", [(5001, 1), (257, MIB)], ids=["files", "bytes"])
def test_the_size_of_a_package(cli, repository, state, count, size):
    package = repository({"prompts/hello.md": "x" * size})
    blob = package.git("rev-parse", "HEAD:prompts/hello.md")
    package.git("update-index", "--add", *(
        word for number in range(count - 1)
        for word in ("--cacheinfo", f"100644,{blob},copies/{number}")))
    package.git("commit", "-q", "-m", "Grow")
    done = cli("install", "-y", package.url)
    assert done.returncode == 1 and "at most 5000 files and 256 MiB" in done.stderr
    assert list((state / "packages").iterdir()) == []
