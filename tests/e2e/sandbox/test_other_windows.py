"""A command cannot reach the socket by which other windows attach to a session."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from sandbox_box import ORDINARY_ID, python

ASK = """
import json, os, socket
body = json.dumps(dict(jsonrpc="2.0", id=1, method="window/sessions")).encode()
try:
    os.chdir({folder!r})
    with socket.socket(socket.AF_UNIX) as window:
        window.connect({name!r})
        window.sendall(b"Content-Length: %d\\r\\n\\r\\n%s" % (len(body), body))
        print(window.recv(4096).decode() or "refused")
except OSError:
    print("refused")
"""


def ask(socket):
    return python(ASK.format(folder=str(socket.parent), name=socket.name))


def test_no_grant_lets_a_command_connect(make_box, backend, scratch, state, workspace):
    box = make_box(backend)
    server = box.start(read=[str(scratch), str(state)], network=True)
    session = server.session
    [socket] = state.glob("workspaces/*/windows/*")
    places = [socket]
    # The server checks who connects, so even a second name for its socket is of no use.
    if backend != "seatbelt" and b"Seccomp_filters" in Path("/proc/self/status").read_bytes():
        places.append(workspace / "second-name")
        os.link(socket, places[-1])
    for place in places:
        assert session in subprocess.check_output(ask(place), shell=True, text=True, env=box.env)
        assert box.run(ask(place))["output"].strip() == "refused"


@pytest.mark.skipif(sys.platform != "linux" or os.geteuid() != 0, reason="needs root on Linux")
def test_another_user_is_refused_whatever_the_files_modes(make_box, state, env):
    server = make_box("bubblewrap", "ordinary").start()
    session = server.session
    [socket] = state.glob("workspaces/*/windows/*")
    as_user = {user: subprocess.check_output(ask(socket), shell=True, text=True, env=env, user=user)
               for user in (ORDINARY_ID, 0)}
    assert session in as_user[ORDINARY_ID] and as_user[0].strip() == "refused"
