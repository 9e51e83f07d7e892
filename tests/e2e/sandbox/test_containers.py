"""What the docker backend does beyond the conformance suite, on real podman."""

import json
import socket
import subprocess

import pytest
from harness.rpc import TIMEOUT
from harness.waiting import eventually
from sandbox_box import SECRET, Sleeper, succeeded
from sandbox_podman import runtimes


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def fetch(port):
    with socket.create_connection(("127.0.0.1", port), TIMEOUT) as connection:
        connection.sendall(b"GET /page HTTP/1.0\r\n\r\n")
        return connection.makefile("rb").read().decode()


@pytest.mark.parametrize("runtime", runtimes("runsc"))
def test_a_session_keeps_one_container_made_as_the_settings_say(make_container_box, podman,
                                                                runtime):
    box = make_container_box(runtime)
    box.workspace = box.write(box.scratch / 'a, "b":c/src/file').parent.parent
    box.env.update(JAVA_HOME="/opt/host-java", AWKWARD="it's\n$(two) lines")
    box.start(docker={"setupCommands": ["echo $MODE >> /bin/count"], "workDir": "/code/",
                      "cpus": 0.5, "memoryMb": 256, "env": {"MODE": "test"}})

    assert box.status["backend"] == "docker"
    assert box.output('echo "$MODE,$JAVA_HOME,$AWKWARD"; touch /bin/kept made') == \
        "test,,it's\n$(two) lines\n"
    assert box.output(f"cat /bin/count /bin/kept; pwd | tr / :; pwd; ls '{box.workspace}/src'",
                      cwd="src") == f"test\n:code:src\n{box.workspace}/src\nfile\n"
    assert (box.workspace / "made").stat().st_uid == box.workspace.stat().st_uid
    [container] = json.loads(podman("inspect", *podman.containers()))
    limits = container["HostConfig"]
    assert container["OCIRuntime"] == runtime and not container["EffectiveCaps"]
    assert (limits["Memory"], limits["NanoCpus"], limits["NetworkMode"]) == \
        (256 << 20, 500_000_000, "none")

    for wanted in [{"network": True}, {"git": True}, {"write": [str(box.home)]},
                   {"read": [str(box.home)]}]:
        assert box.refusal("touch ran", permissions=wanted)["code"] == "unsupported"
    assert not box.asked() and not (box.workspace / "ran").exists()
    box.server.ask("session/close")
    assert podman.containers() == []


@pytest.mark.parametrize("runtime", runtimes("runc"))
def test_a_container_that_died_is_made_again(make_container_box, podman, runtime):
    box = make_container_box(runtime)
    box.start(docker={"setupCommands": ["echo made >> count"], "memoryMb": 64})
    handle = box.run("sleep 600", background=True)["handle"]
    podman("kill", *podman.containers())
    assert box.server.wait_for("command.finished")["data"]["outcome"] == "signalled"
    assert box.output("cat count") == "made\nmade\n"
    assert "has stopped" in box.notices() and len(podman.containers()) == 1
    assert box.server.call("run_command", handle=handle)["signal"] == "SIGKILL"

    assert not succeeded(box.run("dd if=/dev/zero of=/dev/null bs=300M count=1"))
    assert box.output("echo alive") == "alive\n"


def test_only_a_crashed_server_s_container_is_removed(make_container_box, podman):
    box = make_container_box()
    crashed = box.start()
    box.output("true")
    [name] = podman.containers()
    # As a reboot leaves one, with nothing running that could clean up.
    podman("create", "--name", name + "0", box.docker["image"], "true")
    box.start()
    assert sorted(podman.containers()) == [name, name + "0"]
    crashed.kill()
    eventually(lambda: name not in podman.containers())
    box.start()
    assert podman.containers() == []


@pytest.mark.parametrize("runtime", runtimes("runc"))
def test_ending_one_command_spares_the_others(make_container_box, runtime):
    box = make_container_box(runtime, tools=runtime == "runc")
    kept, lost = Sleeper(box.processes), Sleeper(box.processes)
    handle = box.run(f"(setsid {kept.command} &); trap 'echo bye; exit 3' INT; sleep 600 & wait",
                     background=True)["handle"]
    eventually(kept.count)
    result = box.run(f"(setsid env -i {lost.command} &); echo early; {lost.command}", timeout=3)
    assert (result["outcome"], result["output"]) == ("timeout", "early\n")
    assert (kept.count(), lost.count()) == (1, 0)
    result = box.server.call("run_command", handle=handle, signal="SIGINT", timeout=60)
    assert (result["exitCode"], result["output"], kept.count()) == (3, "bye\n", 0)


@pytest.mark.parametrize("runtime", runtimes("runsc"))
def test_a_published_port_leads_in_from_loopback_and_nothing_leads_out(make_container_box, runtime):
    # One relays with bash, and the other with nc.
    box = make_container_box(runtime, tools=runtime == "runc")
    page = box.write("page", "served\n" * 50_000).read_text()
    with socket.create_server(("127.0.0.1", 0)) as ours:
        port, taken = free_port(), ours.getsockname()[1]
        box.start(docker={"publishPorts": [port, taken]})
        box.run(f"/bin/httpd -f -p 127.0.0.1:{port}", background=True)
        assert eventually(lambda: fetch(port)).endswith("\r\n\r\n" + page)
        assert f"port {taken}" in box.notices()
        assert not succeeded(box.run(f"/bin/nc 127.0.0.1 {taken}"))
    # This would collide with a listener on every address.
    socket.create_server(("127.0.0.2", port)).close()
    box.server.ask("session/close")
    socket.create_server(("127.0.0.1", port)).close()


@pytest.mark.parametrize("runtime", ["runc", "runsc"])
def test_single_hosts_and_ports_are_enforced_or_refused(make_container_box, runtime):
    box = make_container_box(runtime, tools=True)
    box.write("page", "served")
    port = free_port()
    with subprocess.Popen(["busybox", "httpd", "-f", "-p", f"127.0.0.1:{port}"],
                          cwd=box.workspace) as site:
        try:
            eventually(lambda: box.control(f"curl -s 127.0.0.1:{port}/page; true"))
            proxied = f"curl -fsS --noproxy '' 127.0.0.1:{port}/page"
            for wanted in [{"network": [f"127.0.0.1:{port}"]}, {"hostPorts": [port]}]:
                if runtime == "runsc":
                    assert box.refusal(proxied, permissions=wanted)["code"] == "unsupported"
                else:
                    assert box.output(proxied, permissions=wanted) == "served"
            assert not succeeded(box.run(proxied))
            if runtime == "runc":
                box.start(network=True)
                assert box.output(proxied) == "served" and not box.guarantees("networkBlocked")
        finally:
            site.kill()


def test_a_mask_is_renewed_when_the_host_replaces_the_file(make_container_box):
    box = make_container_box()
    box.write(".env")
    box.write("notes", "saved\n")
    assert not box.leaks("cat .env")
    box.type_into("notes", "typed\n")
    box.output("true")
    assert "new container" not in box.notices()
    box.write("next", SECRET).rename(box.workspace / ".env")
    assert not box.leaks("cat .env")
    assert "new container" in box.notices()


def test_pulling_shows_progress(make_container_box, podman):
    box = make_container_box()
    with podman.registry() as address:
        box.start(docker={"image": f"{address}/base"})
        assert "pulls" in box.status["reason"]
        assert box.output("echo ran") == "ran\n"
        assert f"Pulling {address}/base: " in box.notices() and "Pulled" in box.notices()

        box.start(docker={"image": f"{address}/absent"})
        error = box.refusal("true")
        assert error["code"] == "sandbox_unavailable" and "Cannot pull" in error["message"]


def test_nothing_runs_after_a_failed_set_up(make_container_box, podman):
    box = make_container_box()
    box.start(docker={"setupCommands": ["echo no such package; exit 9"]})
    error = box.refusal("touch ran")
    assert error["code"] == "sandbox_unavailable" and "9: no such package" in error["message"]
    assert podman.containers() == [] and not (box.workspace / "ran").exists()


@pytest.mark.parametrize("wrong, named", [({"runtime": "absent-runtime"}, "absent-runtime"),
                                          ({"command": "absent-engine"}, "absent-engine"),
                                          ({"workDir": "relative"}, "workDir")])
def test_a_failed_health_check_runs_nothing_or_falls_back_aloud(make_container_box, serve, wrong,
                                                                named):
    box = make_container_box()
    server = serve({"sandbox": {"backend": "docker", "docker": {**box.docker, **wrong}}})
    status = server.request("sandbox/status")
    assert not status["available"] and named in status["reason"]
    assert server.call("run_command", command="true")["error"]["code"] == "sandbox_unavailable"

    box.backend = ["docker", "auto"]
    box.start(docker=wrong)
    box.output("true")
    assert box.status["backend"] in ("bubblewrap", "landlock")
    assert any(notice["level"] == "warning" and named in notice["message"]
               for notice in box.server.data("notice"))


def test_lockstep_exec_passes_both_streams_and_the_code(make_container_box, configure, cli, podman):
    box = make_container_box()
    configure({"sandbox": {"backend": "docker", "docker": box.docker}})
    done = cli("exec", "--", "sh", "-c", "seq 100000; pwd >&2; exit 7")
    assert (done.returncode, done.stderr) == (7, f"{box.workspace}\n")
    assert done.stdout.split() == [str(number + 1) for number in range(100_000)]
    assert cli("exec", "--", "absent").returncode == 127
    assert podman.containers() == []


MCP_SERVER = r"""
import json, os, sys
for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": {
            "protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
            "serverInfo": {"name": "where", "version": "1"},
            "tools": [{"name": "where", "inputSchema": {"type": "object"}}],
            "content": [{"type": "text", "text": os.getcwd() + str(os.path.exists("/bin/httpd"))}],
        }}), flush=True)
"""


def test_an_mcp_server_runs_in_a_container_with_the_host_s_paths(make_container_box):
    box = make_container_box(tools=True)
    box.start({"mcpServers": {"peer": {"command": "python3", "args": ["-c", MCP_SERVER]}}})
    [tool] = eventually(lambda: [tool["name"] for tool in box.server.request("tool/list")["tools"]
                                 if "where" in tool["name"]])
    assert f"{box.workspace}True" in json.dumps(box.server.call(tool))


def test_a_docker_daemon_must_list_the_runtime(make_container_box, serve):
    """Only the answer to `docker info` is scripted, as there is no daemon to ask."""
    box = make_container_box()
    stub = box.write(box.scratch / "docker", "#!/bin/sh\necho '[name=seccomp]<runc>'\n", 0o755)
    server = serve({"sandbox": {"backend": "docker",
                                "docker": {"command": str(stub), "runtime": "runsc"}}})
    status = server.request("sandbox/status")
    assert not status["available"] and "no runtime called runsc" in status["reason"]


def scripted_engine(box, serve, answers):
    """The status with a client that gives these answers, and is podman for all else."""
    cases = "".join(f"{words}) {answer} ;;\n" for words, answer in answers.items())
    script = f'#!/bin/sh\ncase "$*" in\n{cases}*) exec {box.docker["command"]} "$@" ;;\nesac\n'
    client = box.write(box.scratch / "docker", script, 0o755)
    docker = {"command": str(client), "image": box.docker["image"]}
    return serve({"sandbox": {"backend": "docker", "docker": docker}}).request("sandbox/status")


def test_an_engine_with_no_cpu_controller_works_and_says_so(make_container_box, serve):
    status = scripted_engine(make_container_box(), serve, {
        "--version": "echo Docker version 28",
        "info*": "echo 'root=/home/ada/docker quota=false [name=rootless]<runc>'",
        "*--cpus=*": "echo 'NanoCPUs can not be set' >&2; exit 125"})
    assert status["available"] and "sandbox.docker.cpus is not enforced" in status["reason"]


def test_docker_from_snap_is_named_as_the_cause(make_container_box, serve):
    status = scripted_engine(make_container_box(), serve, {
        "--version": "echo Docker version 28",
        "info*": "echo 'root=/var/snap/docker/common/var-lib-docker quota=true []<runc>'",
        "*no-new-privileges*": "echo 'exec /bin/sh: operation not permitted' >&2; exit 255"})
    assert not status["available"] and "Docker from Snap" in status["reason"]
