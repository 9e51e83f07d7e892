"""The real dev container CLI, with podman behind it, and no network anywhere."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from harness.rpc import TIMEOUT
from harness.story import Far, assert_whole_chain, editor_story

TESTS = Path(__file__).resolve().parents[2]
IMAGE = "localhost/lockstep-devcontainer"
# What podman needs on a host with no systemd and low limits. With no events, `up` never ends.
WRAPPER = """#!/bin/sh
export PATH={path} CONTAINERS_REGISTRIES_CONF=/dev/null
exec podman --root {folder}/root --runroot {folder}/run --tmpdir {folder}/tmp --runtime runc \\
  --cgroup-manager cgroupfs --events-backend file "$@"
"""


@pytest.fixture
def container(binary, scratch, workspace, env, require_program):
    """Its image is only links into `/usr`, which it borrows from this machine."""
    if sys.platform != "linux" or os.geteuid() != 0:
        pytest.skip("containers need root on Linux")
    for program in ("podman", "runc", "node"):
        require_program(program)
    cli = require_program(str(TESTS / "node_modules/.bin/devcontainer"))
    podman, image = scratch / "podman", scratch / "image"
    podman.write_text(
        WRAPPER.format(path=shlex.quote(os.environ["PATH"]), folder=scratch / "store"))
    podman.chmod(0o755)
    (image / "etc").mkdir(parents=True)
    (image / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\n")
    for name in ("root", "tmp", "var"):
        (image / name).mkdir()
    for name in ("bin", "sbin", "lib", "lib64"):
        (image / name).symlink_to(f"usr/{name}")

    def run(*words):
        done = subprocess.run(words, env=env, capture_output=True, text=True, timeout=TIMEOUT)
        assert done.returncode == 0, done.stderr
        return done.stdout

    run("tar", "-C", image, "-cf", scratch / "image.tar", ".")
    run(podman, "import", scratch / "image.tar", IMAGE)
    config = scratch / "devcontainer.json"
    config.write_text(json.dumps({
        "image": IMAGE, "userEnvProbe": "none", "updateRemoteUserUID": False,
        "containerEnv": {"PATH": "/opt:/usr/bin", **{
            name: value for name, value in env.items() if name.endswith("SAN_OPTIONS")}},
        "runArgs": ["--network=none", "--pull=never", "--ulimit=nofile=4096:4096",
                    "--ulimit=nproc=4096:4096", "--security-opt=unmask=/proc/*",
                    "--volume=/usr:/usr:ro", "--volume=/etc/alternatives:/etc/alternatives:ro",
                    f"--volume={binary}:/opt/lockstep:ro"]}))
    # The CLI would fetch a manifest from the internet.
    offline = [require_program("unshare"), "--net", cli]
    where = ["--docker-path", str(podman), "--workspace-folder", str(workspace),
             "--config", str(config)]
    try:
        folder = json.loads(run(*offline, "up", *where))["remoteWorkspaceFolder"]
        yield Far([*offline, "exec", *where], folder, env)
    finally:
        run(podman, "rm", "--all", "--force", "--time", "0")
        subprocess.run(["umount", scratch / "store/root/overlay"], stderr=subprocess.DEVNULL)


def test_the_editor_story_in_a_dev_container(container, serve, provider, workspace):
    server = serve(provider.settings(), flags=container.flags(workspace))
    editor_story(server, provider, container)

    buffer, = server.editor.buffers.values()
    container.run('for p in /proc/[0-9]*; do [ "$(cat $p/comm)" != lockstep ] || '
                  "kill -9 ${p#/proc/}; done 2> /dev/null || true")
    server.editor.type(buffer, "while the server was gone\n")
    server.wait_until(lambda: [one["state"] for one in server.received("remote/status")]
                      .count("connected") >= 2)
    assert server.call("read_file", path=buffer.path.name)["content"] == buffer.text
    assert_whole_chain(server)
    assert server.close() == 0
