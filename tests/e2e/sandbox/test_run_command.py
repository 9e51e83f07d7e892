"""Outcomes, output, background commands and bad input."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from harness.waiting import eventually
from sandbox_box import SECRET, Sleeper, python, succeeded


def test_a_command_that_ran_is_ok_whatever_its_end(own_box):
    own_box.write("sub/file")
    assert own_box.run("echo out; echo err >&2; basename $PWD; exit 3", cwd="sub") == {
        "ok": True, "outcome": "exited", "exitCode": 3, "output": "out\nerr\nsub\n",
        "truncated": False, "unsaved": [],
        "view": "buffers" if own_box.promises("buffersVisible") else "disk"}
    assert own_box.run("exit 137")["outcome"] == "exited"
    killed = own_box.run("kill -KILL $$")
    assert (killed["outcome"], killed["signal"], "exitCode" in killed) == \
        ("signalled", "SIGKILL", False)


def test_output_is_streamed_and_survives_a_cancel(best_box):
    server = best_box.server
    call = server.start_call("run_command", command="echo early; sleep 600")
    server.wait_until(lambda: server.streamed("output") == "early\n")
    server.ask("session/cancel")
    result = call.wait()
    assert result["outcome"] == "cancelled"
    assert result["output"].startswith("early\n")


@pytest.mark.parametrize("child", ["sleep 600", "yes"])
def test_a_child_left_running_does_not_hold_up_the_result(own_box, child):
    assert succeeded(own_box.run(f"{child} & echo ok", timeout=600))


def test_nothing_waits_for_a_person(own_box):
    own_box.env.update(PAGER="less", EDITOR="vi", GIT_EDITOR="vi")
    own_box.make_repository()
    assert own_box.output("cat; git --paginate log --format=%s") == "First\n"
    assert not succeeded(own_box.run("read line < /dev/tty"))
    commit = own_box.run("git commit --allow-empty", permissions={"git": True})
    assert commit["exitCode"] == 1 and "editor" in commit["output"]


def test_a_command_cannot_read_or_write_the_protocol_stream(own_box):
    server = own_box.server
    call = server.start_call("run_command", command="printf 'Content-Length: 2\\r\\n\\r\\n{}';"
                                                    "until test -e go; do cat; sleep 0.02; done")
    server.wait_until(lambda: server.streamed("output"))
    assert server.request("sandbox/status")["available"]
    own_box.write("go")
    assert call.wait()["output"] == "Content-Length: 2\r\n\r\n{}"


def peak_memory(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s+(\d+) kB", status)[1]) * 1024


@pytest.mark.skipif(not os.path.exists("/proc/self/status"), reason="needs /proc")
def test_a_gigabyte_of_output_keeps_its_ends_in_flat_memory(best_box):
    server = best_box.server
    best_box.output("head -c 8M /dev/zero")
    before = peak_memory(server)
    # Holding this stops the client from reading.
    with server.changed:
        call = server.start_call("run_command", timeout=600,
                                 command="echo first; head -c 1G /dev/zero; echo last; touch done")
        eventually((best_box.workspace / "done").exists)
    result = call.wait()

    assert result["truncated"] and len(result["output"]) < 40_000
    assert result["output"].startswith("first\n") and result["output"].endswith("last\n")
    assert f"{2 ** 30 + 11 - 32 * 1024} bytes left out" in result["output"]
    if "ASAN_OPTIONS" not in os.environ:
        assert peak_memory(server) - before < 32 * 2 ** 20


def test_invalid_utf8_is_replaced_and_noted(best_box):
    result = best_box.run(r"printf 'a\377' | tee $(printf 'name\377'); ls")
    assert result["output"] == "a\ufffdname\ufffd\n"
    assert "not UTF-8" in " ".join(result["notes"])


def test_a_provider_key_is_redacted_even_where_output_is_cut(best_box):
    key = "sk-fake-" + "0123456789" * 4
    best_box.env["LLM"] = key
    best_box.write("key", key)
    best_box.start({"providers": {"local": {"api": "openai-chat", "apiKeyEnv": "LLM",
                                            "baseUrl": "http://127.0.0.1:1/v1"}}})
    output = best_box.output(f"printf %{12 * 1024 - 24}s; cat key; printf %50000s")
    assert "[redacted]" in output and "sk-fake" not in output + best_box.server.streamed("output")


def test_a_background_command_gives_new_output_and_takes_signals(own_box):
    server = own_box.server
    started = own_box.run("trap 'echo stopping; exit 7' INT; echo ready;"
                          "while :; do sleep 0.02; done", background=True)
    handle = started["handle"]
    assert (started["outcome"], started["view"]) == ("running", "disk")
    assert eventually(lambda: server.call("run_command", handle=handle)["output"]) == "ready\n"
    server.ask("session/cancel")
    polled = server.call("run_command", handle=handle)
    assert (polled["outcome"], polled["output"]) == ("running", "")

    ended = server.call("run_command", handle=handle, signal="SIGINT", timeout=60)
    assert (ended["outcome"], ended["exitCode"], ended["output"]) == ("exited", 7, "stopping\n")
    assert server.data("command.finished") == [
        {"handle": handle, "outcome": "exited", "exitCode": 7}]


def test_background_commands_are_limited_and_end_with_their_session(best_box):
    sleeper = Sleeper()
    best_box.run(sleeper.command, background=True, timeout=0.05)
    assert best_box.server.wait_for("command.finished")["data"]["outcome"] == "timeout"
    for _ in range(16):
        best_box.run(sleeper.command, background=True)
    refused = best_box.server.call("run_command", command="true", background=True)
    assert refused["error"]["code"] == "too_large"
    best_box.server.ask("session/close")
    assert sleeper.count() == 0


def test_a_background_command_sees_the_disk(best_box):
    best_box.write("file", "saved\n")
    best_box.type_into("file", "typed\n")
    handle = best_box.run("cat file; echo lost > file", background=True)["handle"]
    result = best_box.server.call("run_command", handle=handle, timeout=60)
    assert result["output"].startswith("saved\n") and "typed" not in result["output"]
    assert best_box.read("file") == "saved\n"


def test_a_command_is_ended_when_a_file_hidden_from_it_is_replaced(best_box):
    best_box.write(".env")
    best_box.run("sleep 600", background=True)
    best_box.write("staged").rename(best_box.workspace / ".env")
    finished = best_box.server.wait_for("command.finished")["data"]
    assert ".env was replaced" in finished["reason"]
    assert not best_box.leaks("cat .env")


def test_an_unsaved_sensitive_file_is_neither_shown_nor_copied(best_box, state):
    best_box.write(".env", "")
    best_box.type_into(".env", SECRET)
    assert SECRET not in best_box.run("cat .env")["output"]
    assert subprocess.run(["grep", "-rq", SECRET, state]).returncode == 1


def test_a_new_protected_path_is_reported(best_box):
    result = best_box.run("echo x > .envrc; git init -q nested")
    for text in (" ".join(result["notes"]), best_box.notices()):
        assert ".envrc" in text and "nested/.git" in text


def test_a_failure_names_the_permission_that_would_help(own_box):
    box = own_box
    box.make_repository()
    outside = box.write(box.scratch / "sdk/header.h", "")
    cases = {f"cat {outside}": {"read": [str(outside)]},
             f"touch {outside.parent}/new": {"write": [str(outside.parent)]},
             "cat missing": None, "cat /nonexistent/file": None, "exit 1": None}
    if box.promises("gitProtected"):
        box.write(".env")
        box.write(".vscode/settings.json")
        box.type_into("tracked.txt", "typed")
        cases |= {"rm tracked.txt": {"save": ["tracked.txt"]},
                  "git branch new": {"git": True},
                  "touch .vscode/new": {"write": [".vscode"]},
                  "grep fake .env": {"read": [".env"]}}
    for command, permissions in cases.items():
        result = box.run(command)
        assert result.get("suggestedPermissions") == permissions, result
        if permissions:
            box.output(command, permissions=permissions)


@pytest.mark.parametrize("output, permissions", [
    ("curl: (6) Could not resolve host: example.test", {"network": ["example.test"]}),
    ("request to https://registry.test/a failed: getaddrinfo EAI_AGAIN registry.test",
     {"network": ["registry.test"]}),
    ("Temporary failure in name resolution", {"network": True}),
    ("connect ECONNREFUSED 127.0.0.1:5432", {"hostPorts": [5432]}),
])
def test_a_network_failure_names_what_to_ask_for(best_box, output, permissions):
    best_box.require("sharedLoopback")
    best_box.write("log", output)
    assert best_box.run("cat log; false")["suggestedPermissions"] == permissions


def test_bad_arguments_are_refused_before_anything_is_asked(best_box, state):
    best_box.write("file")
    best_box.start({"mode": "ask"})
    for arguments, code in [
            ({}, "invalid_arguments"),
            ({"command": " "}, "invalid_arguments"),
            ({"command": "a\0b"}, "invalid_arguments"),
            ({"command": "true", "timeout": 0}, "invalid_arguments"),
            ({"command": "true", "timeout": 1e300}, "invalid_arguments"),
            ({"command": "true", "handle": "job-1"}, "invalid_arguments"),
            ({"command": "true", "signal": "SIGINT"}, "invalid_arguments"),
            ({"command": "true", "background": True, "permissions": {"git": True}},
             "invalid_arguments"),
            ({"command": "#" * 200_000}, "too_large"),
            ({"handle": "job-1"}, "not_found"),
            ({"command": "true", "cwd": "file"}, "not_found"),
            ({"command": "true", "cwd": ".."}, "outside_workspace"),
            ({"command": "true", "permissions": {"write": ["/nonexistent/a"]}}, "not_found"),
            ({"command": "true", "permissions": {"read": [str(state / "sessions")]}}, "denied")]:
        assert best_box.server.call("run_command", **arguments)["error"]["code"] == code, arguments
    assert best_box.asked() == []


@pytest.mark.skipif(sys.platform != "darwin", reason="needs macOS")
def test_under_an_outer_seatbelt_profile_only_commands_fail(serve):
    server = serve(prefix=["sandbox-exec", "-p",
                           '(version 1)(allow default)(deny file-write* (subpath "/nonexistent"))'])
    assert server.call("run_command", command="true")["error"]["code"] == "sandbox_unavailable"
    assert server.call("apply_patch", files=[{"path": "a", "digest": None, "content": "a"}])["ok"]


def test_exec_passes_on_words_outputs_and_the_exit_code(cli, workspace, home):
    (home / "diary").write_text(SECRET)
    done = cli("exec", "--", "sh", "-c", 'echo "$1"; echo err >&2; touch made; exit 3', "-", "a $b")
    assert (done.returncode, done.stdout) == (3, "a $b\n") and done.stderr.endswith("err\n")
    assert (workspace / "made").exists()
    assert cli("exec", "--", "cat", home / "diary").returncode == 1
    assert cli("exec", "--", "no-such-program").returncode == 127
    assert len(cli("exec", "--", "seq", "200000").stdout.splitlines()) == 200000


def test_exec_passes_on_an_interrupt(binary, workspace, env):
    wait = python("import signal, time; signal.signal(2, lambda *_: exit(9));"
                  "print(flush=True); time.sleep(600)")
    with subprocess.Popen([binary, "exec", "--", "sh", "-c", "exec " + wait], cwd=workspace,
                          env={**env, "PATH": "/usr/bin:/bin"}, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert process.wait() == 9
