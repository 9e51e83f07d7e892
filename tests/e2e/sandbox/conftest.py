"""`box` runs a test on every backend of this system, as root (if we are) and another user."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from sandbox_box import ORDINARY_ID, Box, DraftBox
from sandbox_podman import IMAGE, ContainerBox, Podman, runtimes

BACKENDS = {"linux": ["bubblewrap", "landlock"], "darwin": ["seatbelt"]}.get(sys.platform, [])
USERS = ["root", "ordinary"] if os.geteuid() == 0 else ["ordinary"]


@pytest.fixture(params=BACKENDS)
def backend(request):
    return request.param


@pytest.fixture(params=USERS)
def user(request):
    return request.param


def runs_in_drafts(metafunc):
    named = getattr(metafunc.module, "IN_DRAFTS", None)
    return sys.platform == "linux" and named is not None and (
        os.environ.get("LOCKSTEP_TEST_DRAFTS") == "all" or metafunc.function.__name__ in named)


def pytest_generate_tests(metafunc):
    """A module that also runs in containers or drafts names the tests that always do."""
    if "own_box" in metafunc.fixturenames:
        drafts = ["draft"] if runs_in_drafts(metafunc) else []
        metafunc.parametrize("own_box", BACKENDS + drafts, indirect=True)
    if "box" in metafunc.fixturenames:
        places = [(backend, user) for backend in BACKENDS for user in USERS]
        if (always := getattr(metafunc.module, "IN_CONTAINERS", None)) is not None:
            usual = always.get(metafunc.function.__name__)
            places += [("docker", runtime) for runtime in runtimes(usual)]
        if runs_in_drafts(metafunc):
            places.append(("draft", "ordinary"))
        metafunc.parametrize("box", places, indirect=True, ids="-".join)


@pytest.fixture(scope="session")
def binary(binary):
    """One that an ordinary user can run, wherever root has built it."""
    if os.geteuid() != 0:
        yield binary
        return
    with tempfile.TemporaryDirectory(prefix="ls-bin-") as folder:
        os.chmod(folder, 0o755)
        # A package's program needs its libraries beside it.
        if (carried := binary.parents[1] / "lib/lockstep").is_dir():
            shutil.copytree(carried, Path(folder, "lib/lockstep"))
        Path(folder, "bin").mkdir()
        yield Path(shutil.copy(binary, Path(folder, "bin")))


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
        if backend == "draft":
            return DraftBox(serve, "bubblewrap", prefix, scratch, home, workspace, env)
        return Box(serve, backend, prefix, scratch, home, workspace, env)
    return make


@pytest.fixture(scope="session")
def podman(require_program):
    if sys.platform != "linux" or os.geteuid() != 0:
        pytest.skip("the container tests need root on Linux")
    require_program("podman")
    with tempfile.TemporaryDirectory(prefix="ls-pod-", ignore_cleanup_errors=True) as folder:
        engine = Podman(Path(folder), require_program("busybox"))
        engine("import", "--quiet", engine.folder / "layer.tar", IMAGE)
        yield engine
        engine("rm", "--all", "--force")


@pytest.fixture
def make_container_box(podman, serve, scratch, home, workspace, env, require_program):
    def make(runtime="runc", tools=False):
        require_program(runtime)
        box = ContainerBox(serve, "docker", [], scratch, home, workspace, env)
        return box.use(podman, runtime, tools)
    return make


@pytest.fixture
def box(request, make_box):
    backend, variant = request.param
    if backend == "docker":
        return request.getfixturevalue("make_container_box")(variant, tools=True)
    return make_box(backend, variant)


@pytest.fixture
def own_box(request, make_box):
    """On every backend, as this user alone."""
    return make_box(request.param)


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
