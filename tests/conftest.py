"""Fixtures for the tests that run the built binary, each with a scratch home and workspace."""

import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness.client import Lockstep, scratch_environment
from harness.provider import ScriptedProvider
from harness.rpc import TIMEOUT
from harness.sshd import SSHD, Sshd

REPOSITORY = Path(__file__).resolve().parent.parent


def pytest_sessionstart():
    # `nohup` and `&` start us with these ignored. A child inherits that, but not a handler.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.fixture(scope="session")
def binary():
    path = Path(os.environ.get("LOCKSTEP_BIN", REPOSITORY / "build/lockstep")).resolve()
    assert path.exists(), f"{path} is missing: run ./dev build, or set LOCKSTEP_BIN"
    return path


@pytest.fixture(scope="session")
def require_program():
    """Finds a program. A missing one is a skip for a user and a failure in CI."""
    def find(name):
        __tracebackhide__ = True
        path = shutil.which(name)
        if not path:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
        return path
    return find


@pytest.fixture(scope="session")
def outside_data():
    """Finds a folder of third-party data. Its absence is a skip for a user and a failure in CI."""
    root = os.environ.get("LOCKSTEP_TEST_DATA") or "/nonexistent"

    def find(name):
        __tracebackhide__ = True  # So that the skip is listed under its test.
        folder = Path(root) / name
        if not folder.is_dir():
            absent = f"$LOCKSTEP_TEST_DATA/{name} is absent"
            if os.environ.get("CI") and root != "none":
                pytest.fail(f"{absent}. To go without it in CI, set that variable to `none`.")
            pytest.skip(absent)
        return folder
    return find


@pytest.fixture
def scratch():
    """Has a short path, since a Unix socket's is limited."""
    folder = Path(tempfile.mkdtemp(prefix="ls-")).resolve()
    yield folder
    subprocess.run(["chmod", "-R", "u+rwX", folder], stderr=subprocess.DEVNULL)
    shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture
def home(scratch):
    (scratch / "home").mkdir()
    return scratch / "home"


@pytest.fixture
def env(home):
    """What the binary runs in. A test may change it before it starts one."""
    return scratch_environment(home)


@pytest.fixture
def state(env):
    return Path(env["LOCKSTEP_HOME"])


@pytest.fixture
def workspace(scratch):
    (scratch / "project").mkdir()
    return scratch / "project"


@pytest.fixture
def provider():
    with ScriptedProvider() as scripted:
        yield scripted


@pytest.fixture
def sshd(binary, scratch, require_program):
    """Another machine, as far as ssh can tell. Name it before `serve`, so that it ends later."""
    require_program(SSHD)
    far = Sshd(scratch / "far", binary)
    yield far
    far.close()


@pytest.fixture
def copy_on_offer(sshd, binary, scratch, env):
    """The far side lacks Lockstep, and this side has one to copy."""
    (sshd.bin / "lockstep").unlink()
    for folder in ("bin", "lib/lockstep"):
        (scratch / "portable" / folder).mkdir(parents=True)
    (scratch / "portable/bin/lockstep").symlink_to(binary)
    env["LOCKSTEP_FAR_BUILD"] = str(scratch / "portable")


@pytest.fixture
def no_local_servers():
    """Settings under `providers` that send the set-up's search for servers to a closed port."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = {"baseUrl": f"http://127.0.0.1:{closed.getsockname()[1]}/v1"}
        yield {name: address for name in ("ollama", "llamacpp", "lmstudio", "vllm")}


@pytest.fixture
def old_program(binary, scratch):
    """The binary, but its capability lacks a method that the clients need."""
    path = scratch / "old-lockstep"
    path.write_text(f"""#!/bin/sh
'{binary}' "$@" | perl -e '$| = 1;
  while (sysread STDIN, $_, 65536) {{ s{{setup/next}}{{setup/none}}; print }}'
""")
    path.chmod(0o755)
    return path


@pytest.fixture
def configure(env):
    """Writes the user's settings file, from a value or from bytes."""
    def write(settings):
        path = Path(env["XDG_CONFIG_HOME"]) / "lockstep/config.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(settings if isinstance(settings, bytes) else json.dumps(settings).encode())
        return path
    return write


@pytest.fixture
def serve(binary, workspace, env):
    """Starts `lockstep serve`, after the words of `prefix`. Each must exit cleanly or be killed."""
    started = []

    def start(settings=None, *, root=workspace, prefix=(), flags=(), initialize=True, **options):
        server = Lockstep([*prefix, str(binary)], root, env, flags)
        started.append(server)
        if initialize:
            server.initialize(settings, **options)
        return server

    yield start
    ends = [(server.process.poll() is None, server.close(), server) for server in started]
    for was_running, code, server in ends:
        assert code == 0 or (not was_running and code in (1, -9)), server.stderr()
        assert server.faults == []


@pytest.fixture
def cli(binary, workspace, env):
    """Runs a subcommand to its end, with no terminal."""
    def run(*words, cwd=workspace, input=""):
        return subprocess.run([binary, *words], cwd=cwd, env=env, input=input, text=True,
                              capture_output=True, timeout=TIMEOUT)
    return run
