"""All that Lockstep does around Seatbelt. What the kernel makes of a profile is not tested here."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from harness.provider import Call

pytestmark = pytest.mark.skipif(sys.platform != "linux" or not shutil.which("sandbox-exec"),
                                reason="needs ./dev macos-like")


@pytest.fixture
def server(serve):
    started = serve()
    started.approve = "allow"
    return started


def network_rules(state):
    [profile] = state.rglob("profile.sb")
    return re.findall(r'\((remote|local) ip "(.*?)"\)', profile.read_text())


@pytest.mark.parametrize("permissions, rules", [
    ({}, []),
    ({"network": ["localhost"]}, [("remote", "localhost:*"), ("local", "localhost:*")]),
    ({"network": ["localhost:8080"]}, [("remote", "localhost:8080")]),
    ({"hostPorts": [5432]}, [("remote", "localhost:5432")]),
    ({"publish": [3000]}, [("remote", "localhost:3000"), ("local", "localhost:3000")]),
    ({"network": True}, [("remote", "*:*"), ("local", "*:*")]),
])
def test_the_loopback_opens_as_far_as_the_user_allows(server, state, permissions, rules):
    assert server.call("run_command", command="true", permissions=permissions)["exitCode"] == 0
    assert network_rules(state) == rules
    assert len(server.data("approval.requested")) == bool(permissions)


def test_another_host_is_refused(server):
    result = server.call("run_command", command="true",
                         permissions={"network": ["localhost", "example.com"]})
    assert result["error"]["code"] == "unsupported"


def test_a_refused_socket_suggests_the_loopback_before_the_network(server):
    refused = "echo 'listen tcp 127.0.0.1:0: bind: operation not permitted'; exit 1"
    first = server.call("run_command", command=refused)["suggestedPermissions"]
    assert first == {"network": ["localhost"]}
    second = server.call("run_command", command=refused, permissions=first)
    assert second["suggestedPermissions"] == {"network": True}


def test_the_model_is_told_what_it_has(serve, provider):
    provider.add(Call("run_command", {"command": "test -t 0 && echo $TMPDIR", "tty": True}), "Done")
    server = serve(provider.settings())
    server.prompt("Go")
    told = json.dumps(provider.requests[0].body)
    assert "$TMPDIR, but not /tmp" in told and r'network: [\"localhost\"]' in told
    assert "private /tmp" not in told and "unsaved edits, and" not in told
    assert Path(server.data("tool.finished")[0]["result"]["output"].strip()).is_dir()


def test_a_library_is_found_in_homebrew_s_folder_and_never_in_the_workspace(serve, workspace,
                                                                            scratch):
    """Only utf8proc can match a composed letter with a decomposed one."""
    listed = subprocess.check_output(["/sbin/ldconfig", "-p"], text=True)
    library = Path(re.search(r"=> (\S*/libutf8proc\.so\.\d+)", listed)[1])
    brewed = scratch / "opt/homebrew/lib"
    brewed.mkdir(parents=True)
    hide = f'mount --bind /dev/null {library} && mount --bind {scratch}/opt /opt && exec "$@"'
    for folder, found in [(workspace, False), (brewed, True)]:
        shutil.copy(library, folder)
        (workspace / "a").write_text("cafe\u0301\n")
        server = serve(prefix=["unshare", "--mount", "sh", "-c", hide, "sh"])
        digest = server.call("read_file", path="a")["digest"]
        result = server.call("apply_patch", files=[
            {"path": "a", "digest": digest, "edits": [{"old": "caf\u00e9", "new": "tea"}]}])
        assert result["ok"] == found, result
