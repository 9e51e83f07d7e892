"""`box` runs a test on every backend of this system, as root (if we are) and another user."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from sandbox_box import ORDINARY_ID, Box

BACKENDS = {"linux": ["bubblewrap", "landlock"], "darwin": ["seatbelt"]}.get(sys.platform, [])
USERS = ["root", "ordinary"] if os.geteuid() == 0 else ["ordinary"]


@pytest.fixture(params=BACKENDS)
def backend(request):
    return request.param


@pytest.fixture(params=USERS)
def user(request):
    return request.param


@pytest.fixture(scope="session")
def binary(binary):
    """One that an ordinary user can run, wherever root has built it."""
    if os.geteuid() != 0:
        yield binary
        return
    with tempfile.TemporaryDirectory(prefix="ls-bin-") as folder:
        os.chmod(folder, 0o755)
        yield Path(shutil.copy(binary, folder))


@pytest.fixture
def make_box(serve, scratch, home, workspace, env, require_program):
    def make(backend, user=USERS[0]):
        prefix = []
        if user != USERS[0]:
            prefix = [require_program("setpriv"), f"--reuid={ORDINARY_ID}",
                      f"--regid={ORDINARY_ID}", "--clear-groups"]
        env["PATH"] = "/usr/local/bin:/usr/bin:/bin"
        if bwrap := shutil.which("bwrap"):
            env["PATH"] += ":" + os.path.dirname(bwrap)
        return Box(serve, backend, prefix, scratch, home, workspace, env)
    return make


@pytest.fixture
def box(make_box, backend, user):
    return make_box(backend, user)


@pytest.fixture
def own_box(make_box, backend):
    """On every backend, as this user alone."""
    return make_box(backend)


@pytest.fixture
def best_box(make_box):
    """For what does not depend on the backend or the user."""
    return make_box(BACKENDS[0])


@pytest.fixture
def host_process(box):
    """One of the same user's, outside the sandbox, with a secret in its environment."""
    with subprocess.Popen([*box.prefix, "sh", "-c", "echo ready; read line"], cwd="/",
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          env={"PATH": "/usr/bin:/bin", "HELD": "fake-secret"}) as process:
        process.stdout.readline()
        yield process
