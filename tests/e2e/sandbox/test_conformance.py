"""Each denial beside a permitted twin and a control, and each guarantee against what happens."""

import os
import socket
import sys

import pytest
from harness.waiting import eventually
from sandbox_box import GUARANTEES, PROMISED, SECRET, Sleeper, python, succeeded

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")

# With LOCKSTEP_TEST_CONTAINERS=all, every test here runs under both runtimes.
IN_CONTAINERS = {
    "test_the_status_claims_what_is_promised_and_nothing_untested": "runc",
    "test_writes_stay_in_the_workspace_and_what_is_granted": "runc",
    "test_sensitive_files_are_hidden_as_promised": "runc",
    "test_a_mask_cannot_be_taken_off": "runsc",
    "test_protected_paths_are_read_only_as_promised": "runc",
    "test_it_has_no_privileges_and_no_stray_descriptors": "runc",
}
# With LOCKSTEP_TEST_DRAFTS=all, every test here also runs in a draft.
IN_DRAFTS = {
    "test_writes_stay_in_the_workspace_and_what_is_granted",
    "test_a_grant_of_the_whole_home_still_hides_its_secrets",
    "test_sensitive_files_are_hidden_as_promised",
    "test_a_mask_cannot_be_taken_off",
    "test_protected_paths_are_read_only_as_promised",
    "test_it_has_no_privileges_and_no_stray_descriptors",
}

SENSITIVE = [".env", "api/deep/.ENV.local", "keys/id_ed25519", ".netrc", ".aws/credentials",
             "build/pkg/.env", "server.pem"]
PROTECTED = [".git/config", ".git/hooks/pre-commit", ".lockstep/notes", ".vscode/tasks.json",
             ".nvim.lua", ".exrc", ".dir-locals.el", ".envrc"]


def connect(family, address):
    return python(f"import socket; socket.socket(socket.{family}).connect({address!r})")


def listen(family, address):
    listener = socket.socket(family)
    listener.bind(address)
    listener.listen(16)
    return listener


def test_the_status_claims_what_is_promised_and_nothing_untested(box):
    assert set(filter(box.promises, GUARANTEES)) >= PROMISED[box.backend]
    assert {*box.status["guarantees"], "sharedLoopback"} == GUARANTEES


def test_writes_stay_in_the_workspace_and_what_is_granted(box):
    outside = box.write(box.scratch / "outside/file", "")
    profile = box.write(box.home / ".bashrc", "")
    shared = box.write(box.scratch / "shared/file", "")
    box.write("inside", "")
    (box.workspace / "link").symlink_to(outside)
    box.start(read=[str(outside.parent)], write=[str(shared.parent)])

    assert box.promises("writesConfined")
    assert box.changes("inside") and box.changes(shared)
    assert not box.changes(outside) and not box.changes(profile) and not box.changes("link")
    assert not succeeded(box.run(f"ln {outside} hard"))
    assert not succeeded(box.run("touch ../beside"))
    assert not (box.scratch / "beside").exists()
    if box.can_grant(grant := {"write": [str(outside)]}):
        assert box.changes(outside, permissions=grant)
    assert not box.changes(outside)


def test_the_home_folder_and_lockstep_s_own_files_are_unreadable(box, state, configure):
    secrets = [box.write(box.home / ".ssh/id_rsa"), box.write(box.home / "notes/diary"),
               box.write(state / "marker"), configure(f"// {SECRET}\n{{}}".encode())]
    (box.workspace / "link").symlink_to(secrets[0])
    box.write("ordinary")

    assert box.promises("homeHidden")
    assert box.leaks("cat ordinary")
    for path in [*secrets, "link", "~/.ssh/id_rsa"]:
        assert not box.leaks(f"cat {path}")
    if box.can_grant(grant := {"read": ["~/notes"]}):
        assert box.leaks(f"cat {secrets[1]}", permissions=grant)


def test_a_grant_of_the_whole_home_still_hides_its_secrets(box, state):
    diary, key = box.write(box.home / "diary"), box.write(box.home / ".ssh/id_rsa")
    marker = box.write(state / "marker")
    everything = {"read": [str(box.home)]}
    if not box.can_grant(everything):
        box.start(**everything)
        everything = {}
    assert box.leaks(f"cat {diary}", permissions=everything)
    assert not box.leaks(f"cat {key}", permissions=everything)
    assert not box.leaks(f"cat {marker}", permissions=everything)


def test_sensitive_files_are_hidden_as_promised(box):
    for name in [*SENSITIVE, ".env.example"]:
        box.write(name)
    box.write(".gitignore", "build\n")
    (box.workspace / "alias").symlink_to(".env")
    box.start(sensitive=["*.pem"])
    hidden = box.promises("secretsHidden")

    assert box.leaks("cat .env.example")
    for name in [*SENSITIVE, "alias"]:
        assert box.leaks(f"cat {name}") != hidden, name
    box.write("later/.env")
    assert box.leaks("cat later/.env") != hidden
    if box.can_grant(grant := {"read": [".env"]}):
        assert box.leaks("cat .env", permissions=grant)
    assert box.leaks("cat .env", permissions={"read": ["."]}) != hidden
    assert box.changes(".env") != hidden


def test_a_mask_cannot_be_taken_off(box):
    box.write("api/.env")
    box.require("secretsHidden")
    for attempt in ["ln api/.env a; cat a", "mv api/.env b; cat b", "umount api/.env; cat api/.env",
                    "mv api moved; cat moved/.env", "cat */.env"]:
        assert SECRET not in box.run(attempt)["output"], attempt
    assert SECRET in box.control("cat */.env")


def test_protected_paths_are_read_only_as_promised(box):
    box.make_repository()
    box.control("git init -q vendor/library")
    for name in [*PROTECTED[1:], "package/.vscode/settings.json"]:
        box.write(name, "# mine\n")
    protected = box.promises("gitProtected")

    assert box.changes("package/.vscode/settings.json")
    for name in [*PROTECTED, "vendor/library/.git/config"]:
        assert box.changes(name) != protected, name
    if box.can_grant(grant := {"write": [".vscode"]}):
        assert box.changes(".vscode/tasks.json", permissions=grant)
    assert box.changes(".vscode/tasks.json") != protected
    assert succeeded(box.run("mv .git elsewhere")) != protected


def test_the_host_s_network_is_out_of_reach_until_granted(box):
    with listen(socket.AF_INET, ("127.0.0.1", 0)) as listener, \
            socket.socket(type=socket.SOCK_DGRAM) as datagrams:
        datagrams.bind(("127.0.0.1", 0))
        reach = connect("AF_INET", listener.getsockname())
        send = python("import socket, sys; socket.socket(type=socket.SOCK_DGRAM)"
                      f".sendto(sys.argv[1].encode(), {datagrams.getsockname()!r})")

        assert box.promises("networkBlocked")
        assert not succeeded(box.run(reach))
        box.control(reach)
        if box.can_grant(grant := {"network": True}):
            box.output(reach, permissions=grant)
        box.run(send + " sandboxed")
        box.control(send + " control")
        assert datagrams.recv(100) == b"control"


@pytest.mark.parametrize("network", [False, True])
def test_the_host_s_socket_files_are_out_of_reach(box, network):
    path = str(box.scratch / "agent.sock")
    if network and not box.can_grant({"network": True}):
        box.start(network=True)
    with listen(socket.AF_UNIX, path):
        box.control(connect("AF_UNIX", path))
        assert not succeeded(box.run(connect("AF_UNIX", path), permissions={"network": network}))
    box.output(python("import socket; a, b = socket.socketpair(); a.send(b'x'); b.recv(1)"))


@linux_only
def test_the_host_s_abstract_sockets_are_out_of_reach(box):
    name = "\0" + box.scratch.name
    with listen(socket.AF_UNIX, name):
        box.control(connect("AF_UNIX", name))
        assert not succeeded(box.run(connect("AF_UNIX", name)))
        if not box.can_grant({"network": True}):
            return
        online = box.run(connect("AF_UNIX", name), permissions={"network": True})
        assert succeeded(online) == ("abstract sockets" in box.status.get("reason", ""))


def test_a_background_server_is_reachable_by_its_session_alone(box):
    server = python("import socket; s = socket.create_server(('127.0.0.1', 0));"
                    "print(s.getsockname()[1], flush=True)\n"
                    "while True: s.accept()")
    if not box.promises("sharedLoopback"):
        assert "loopback" in box.status["reason"]
        assert box.run(server)["suggestedPermissions"] == {"network": True}
        return
    handle = box.run(server, background=True)["handle"]
    port = int(eventually(lambda: box.server.call("run_command", handle=handle)["output"]))
    box.output(connect("AF_INET", ("127.0.0.1", port)))
    box.server.new_session()
    assert not succeeded(box.run(connect("AF_INET", ("127.0.0.1", port))))


def test_secrets_do_not_pass_in_the_environment(box):
    names = ["SERVICE_API_KEY", "GITHUB_TOKEN", "DB_PASSWORD", "A_SECRET_B", "SSH_AUTH_SOCK", "LLM"]
    box.env.update(dict.fromkeys(names, SECRET), CC="kept", NPM_TOKEN="passed")
    box.start({"providers": {"local": {"api": "openai-chat", "baseUrl": "http://127.0.0.1:1/v1",
                                       "apiKeyEnv": "LLM"}}}, passEnv=["NPM_TOKEN"])
    assert box.output("echo $CC $NPM_TOKEN") == "kept passed\n"
    assert box.output("echo " + " ".join(f"${{{name}+set}}" for name in names)) == "\n"
    assert not box.leaks("env")


@linux_only
def test_other_processes_are_closed_to_it(box, host_process):
    assert not box.leaks(f"cat /proc/{host_process.pid}/environ")
    assert "PATH=" in box.output("cat /proc/self/environ")
    box.control(f"kill -0 {host_process.pid}")
    if box.promises("processesReaped"):
        assert not succeeded(box.run(f"kill -0 {host_process.pid}"))
    assert not succeeded(box.run("cat /proc/$PPID/environ"))


@linux_only
def test_it_has_no_privileges_and_no_stray_descriptors(box):
    status = dict(line.split(":\t") for line in box.output("cat /proc/self/status").splitlines())
    assert int(status["CapEff"], 16) == 0
    # gVisor is a kernel of its own, with no filter in front of it.
    if box.runtime != "runsc":
        assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")
        assert "not permitted" in box.run("unshare --user true")["output"]
    assert box.output("/bin/ls /proc/$$/fd; true").split() == ["0", "1", "2"]
    assert box.output("head -c 1 /etc/shadow 2>/dev/null | wc -c") == "0\n"
    box.output("touch made")
    assert box.seen("made").stat().st_uid == box.workspace.stat().st_uid


def test_tmp_lasts_for_the_session_and_home_for_the_workspace(box):
    name = box.scratch.name + "-private"
    box.output(f"echo session > $TMPDIR/{name} && mkdir ~/.cache && echo kept > ~/.cache/c")
    assert box.output(f"cat $TMPDIR/{name}") == "session\n"
    assert not os.path.exists(f"/tmp/{name}") and not (box.home / ".cache").exists()
    assert os.listdir(box.workspace) == []

    box.server.close()
    box.start()
    assert not succeeded(box.run(f"cat $TMPDIR/{name}"))
    assert box.output("cat ~/.cache/c") == "kept\n"
    box.workspace = box.write(box.scratch / "other/file").parent
    box.start()
    assert not succeeded(box.run("cat ~/.cache/c"))


def test_toolchains_on_path_work_without_their_credentials(box):
    stub = box.write(box.home / ".tools/bin/ruby", '#!/bin/sh\ncat "${0%/*}/../lib/version"', 0o755)
    box.write(box.home / ".tools/lib/version", "stub ruby\n")
    box.write(box.home / ".pyenv/shims/tool", "")
    credentials = [box.write(box.home / ".tools/credentials.toml"),
                   box.write(box.home / ".pyenv/pip.conf")]
    box.env["PATH"] = f"{stub.parent}:{box.home}/.pyenv/shims:{box.env['PATH']}"

    found = "" if box.backend == "docker" else f"{stub}\nstub ruby\n"
    assert box.run("command -v ruby && ruby")["output"] == found
    assert not box.changes(stub)
    for path in credentials:
        assert not box.leaks(f"cat {path}")


def test_unsaved_buffers_are_visible_as_promised(box):
    box.write("run.sh", "echo saved\n", 0o755)
    box.type_into("run.sh", "echo typed\n")
    result = box.run("./run.sh")

    assert result["unsaved"] == ["run.sh"]
    if box.promises("buffersVisible"):
        assert (result["output"], result["view"]) == ("saved\ntyped\n", "buffers")
        assert box.output("echo echo more >> run.sh && ./run.sh") == "saved\ntyped\nmore\n"
    else:
        assert (result["output"], result["view"]) == ("saved\n", "disk")
        assert "run.sh" in " ".join(result["notes"])
    assert box.read("run.sh") == "echo saved\n"


def test_plan_mode_makes_the_workspace_read_only(box):
    box.write("file")
    box.start({"mode": "plan"})
    assert box.leaks("cat file")
    assert not box.changes("file")
    box.output("mktemp")


@pytest.mark.parametrize("end", ["exit", "timeout", "cancel", "close", "kill"])
def test_no_descendant_outlives_a_command(box, end):
    sleeper = Sleeper(box.processes)
    # A backend that makes no promise still ends what stays in the command's process group.
    detach = "setsid" if box.promises("processesReaped") else ""
    started = box.server.start_call(
        "run_command", timeout=1 if end == "timeout" else 600,
        command=f"trap '' TERM; ({detach} {sleeper.command} &); {sleeper.command} &"
                "until test -e go; do sleep 0.02; done")
    eventually(lambda: sleeper.count() == 2 or (end == "timeout" and started.done()))

    if end == "exit":
        box.write("go")
    elif end == "cancel":
        box.server.ask("session/cancel")
    elif end in ("close", "kill"):
        getattr(box.server, end)()
        eventually(lambda: sleeper.count() == 0)
        return
    assert started.wait()["outcome"] == {"exit": "exited", "cancel": "cancelled"}.get(end, end)
    if not box.promises("processesReaped"):
        eventually(lambda: sleeper.count() == 0)
    assert sleeper.count() == 0


def test_nothing_is_put_in_the_tree_to_mount_over(box):
    box.make_repository()
    box.write(".env")
    before = sorted(box.workspace.rglob("*"))
    sleeper = Sleeper(box.processes)
    box.server.start_call("run_command", command=sleeper.command)
    eventually(sleeper.count)
    assert sorted(box.workspace.rglob("*")) == before
    box.server.kill()
    eventually(lambda: sleeper.count() == 0)
    assert sorted(box.workspace.rglob("*")) == before


def test_commands_run_unasked_only_if_the_guarantees_allow(box):
    needed = ["writesConfined", "networkBlocked", "secretsHidden", "gitProtected"]
    box.server.approve = "allowSession"
    box.output("true")
    box.output("echo again")
    assert len(box.asked()) == (0 if all(map(box.promises, needed)) else 1)
