import sys

import pytest
from harness.provider import ScriptedProvider

FETCH = """
import urllib.request
def tool_fetch(arguments):
    try:
        return text(str(urllib.request.urlopen(arguments["url"]).status))
    except OSError as error:
        return text(str(error))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs a network namespace")
def test_a_server_reaches_only_what_its_settings_grant(serve, mcp_server, provider):
    grants = {"none": {}, "listed": {"network": [f"127.0.0.1:{provider.port}"]},
              "relayed": {"hostPorts": [provider.port]}}
    server = serve({"mcpServers": {name: mcp_server(FETCH, permissions=permissions)
                                   for name, permissions in grants.items()}})
    server.approve = "allow"

    def fetch(name, site):
        return server.call(f"mcp__{name}__fetch", url=f"{site.url}/models")["content"][0]["text"]
    assert [fetch(name, provider) for name in ("listed", "relayed")] == ["200", "200"]
    assert "refused" in fetch("none", provider)
    with ScriptedProvider() as other:
        assert "403" in fetch("listed", other) and "refused" in fetch("relayed", other)
        assert other.connections == 0
