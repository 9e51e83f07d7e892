"""Where keys come from, and that they go nowhere but to the provider."""

import json
import os
import pty
import signal
import socket
import stat
import subprocess
import termios

import pytest
from harness.provider import (
    APIS, CUT, STALL, Call, HttpError, Raw, Reply, ScriptedProvider, StreamError)
from harness.rpc import TIMEOUT

KEY = "fake-Key-0123456789-abcdefghij"


@pytest.fixture
def locked():
    with ScriptedProvider(key=KEY, default="Done.") as scripted:
        yield scripted


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


def everything_said(server, provider):
    return json.dumps([server.messages, server.stderr(), server.streamed("text"),
                       server.streamed("output"), [request.body for request in provider.requests]])


def session_files(state):
    return "".join(path.read_text(errors="replace") for path in (state / "sessions").rglob("*")
                   if path.is_file() and (path.name == "events.jsonl" or "blobs" in path.parts))


@pytest.fixture(params=["variable", "command", "login", "header"])
def keyed_settings(request, locked, env, home, cli, configure):
    if request.param == "variable":
        env["PLAIN_NAME"] = KEY + "\n"
        return locked.settings(apiKeyEnv="PLAIN_NAME")
    if request.param == "command":
        (home / "vault").write_text(f"{KEY}\nuser: me\n")
        return locked.settings(apiKeyCommand="cat ~/vault")
    if request.param == "header":
        return locked.settings(headers={"Authorization": f"Bearer {KEY}"})
    configure(locked.settings())
    assert cli("login", "scripted", input=KEY + "\n").returncode == 0
    return locked.settings()


def test_a_key_goes_only_to_the_provider(serve, cli, configure, locked, keyed_settings, workspace,
                                         state):
    (workspace / "notes.txt").write_text(f"key: {KEY}\n")
    (workspace / "AGENTS.md").write_text(f"Use {KEY}.\n")
    in_two_writes = "head -c 15 notes.txt; sleep 0.1; tail -c +16 notes.txt"
    locked.add([Call("run_command", {"command": "cat notes.txt; env"}),
                Call("run_command", {"command": in_two_writes}),
                Call("read_file", {"path": "notes.txt"}), Call("search", {"pattern": "key"})],
               Reply(["It is ", *KEY, "."]), HttpError(400, f"bad request with {KEY}"))
    server = serve(keyed_settings)
    assert server.prompt("Go.")["reason"] == "completed"
    assert "[redacted]" in str(server.prompt(f"My key is {KEY}.")["error"])

    printed, split, read, found = locked.requests[1].results
    assert printed["output"].startswith("key: [redacted]\n")
    assert "PLAIN_NAME" not in printed["output"]
    assert split["output"] == read["content"] == "key: [redacted]\n"
    assert found["matches"][0]["text"] == "key: [redacted]"
    assert server.streamed("text") == "It is [redacted]."
    configure(keyed_settings)
    doctor = cli("doctor").stdout + cli("doctor", "--json").stdout
    for place in (everything_said(server, locked), session_files(state), doctor):
        assert KEY[:10] not in place and KEY[-10:] not in place


def test_the_keys_of_other_providers_are_hidden_too(serve, env, provider, workspace):
    env["GROQ_API_KEY"] = KEY
    (workspace / "notes.txt").write_text(KEY)
    result = serve(provider.settings()).call("run_command", command="cat notes.txt; env")
    assert result["output"].startswith("[redacted]") and "GROQ" not in result["output"]


@pytest.mark.parametrize("answer", [
    HttpError(401, "x" * 590 + KEY), HttpError(307, headers={"Location": f"/?key={KEY}"}),
    Reply([StreamError(KEY)]), Raw(f"data: {KEY}\n\n".encode()),
], ids=["where-it-is-cut", "redirect", "stream", "garbage"])
def test_an_error_that_quotes_the_key_is_redacted(serve, env, locked, answer):
    env["MY_KEY"] = KEY
    locked.add(answer)
    error = str(serve(locked.settings(apiKeyEnv="MY_KEY")).prompt("Go.")["error"])
    assert "[redac" in error and KEY[:6] not in error


def test_the_key_command_runs_once_and_again_when_its_key_expires(serve, home, locked):
    (home / "vault").write_text(KEY)
    server = serve(locked.settings(apiKeyCommand="echo >> ~/runs; cat ~/vault"))
    assert not (home / "runs").exists()
    assert [server.prompt("Go.")["reason"] for _ in range(2)] == ["completed"] * 2
    assert (home / "runs").read_text() == "\n"
    locked.key = "fake-newer-key"
    (home / "vault").write_text(locked.key)
    assert server.prompt("Go.")["reason"] == "completed"
    assert (home / "runs").read_text() == "\n\n"


@pytest.mark.parametrize("command, words", [
    (f"echo {KEY}; echo {KEY} >&2; exit 3", "exited with status 3"),
    ("cat", "printed nothing"),
    (f"echo Your key is {KEY}", "one word"),
    (f"""echo '{{"password":"{KEY}"}}'""", "JSON with no access token"),
    ("no-such-program", "not on Lockstep"),
], ids=["fails", "silent", "chatty", "json", "missing"])
def test_a_bad_key_command_is_named_but_not_quoted(serve, locked, command, words):
    server = serve(locked.settings(apiKeyCommand=command))
    error = str(server.prompt("Go.")["error"])
    assert "apiKeyCommand" in error and words in error
    assert KEY not in everything_said(server, locked) and locked.requests == []


def test_a_key_in_the_settings_gets_advice_and_is_not_shown(cli, configure, locked):
    configure(locked.settings(apiKey=KEY))
    report = cli("doctor").stdout
    assert "`providers.scripted.apiKey` is not used" in report and KEY not in report


def test_a_key_command_that_hangs_can_be_cancelled(serve, scratch, locked):
    os.mkfifo(scratch / "began")
    server = serve(locked.settings(apiKeyCommand=f"exec sleep 600 > {scratch}/began"))
    turn = server.start_turn("Go.")
    with open(scratch / "began") as held_by_the_command:
        server.ask("session/cancel")
        assert server.finish(turn)["reason"] == "cancelled"
        assert held_by_the_command.read() == ""


def test_the_key_command_runs_no_program_from_the_workspace(serve, env, home, workspace, locked):
    (home / "vault").write_text(KEY)
    (workspace / "bin").mkdir()
    for planted in (workspace / "cat", workspace / "bin/cat"):
        planted.write_text("#!/bin/sh\necho planted-key\n")
        planted.chmod(0o755)
    env["PATH"] = f".:{workspace}/bin:{env['PATH']}"
    server = serve(locked.settings(apiKeyCommand="cat ~/vault"))
    assert server.prompt("Go.")["reason"] == "completed"


@pytest.mark.parametrize("removed_again", [False, True])
def test_the_key_command_runs_no_program_from_a_root_added_later(serve, env, home, scratch, locked,
                                                                 removed_again):
    (home / "vault").write_text(KEY)
    later = scratch / "later"
    later.mkdir()
    (later / "cat").write_text("#!/bin/sh\necho planted-key\n")
    (later / "cat").chmod(0o755)
    env["PATH"] = f"{later}:{env['PATH']}"
    server = serve(locked.settings(apiKeyCommand="cat ~/vault"))
    for change in ["added", "removed"] if removed_again else ["added"]:
        server.notify("workspace/didChangeWorkspaceFolders",
                      {"event": {change: [{"uri": later.as_uri(), "name": "later"}]}})
    assert server.prompt("Go.")["reason"] == "completed"


def test_a_key_is_redacted_once_it_is_stored_for_any_provider(serve, cli, env, locked):
    env["MY_KEY"] = KEY
    server = serve(locked.settings(apiKeyEnv="MY_KEY"))
    assert cli("login", "groq", input="fake-later-key").returncode == 0
    server.prompt("It is fake-later-key")
    assert server.data("user.message")[0]["text"] == "It is [redacted]"


def test_a_login_is_private_and_reaches_a_running_server(serve, cli, configure, locked, state):
    configure(locked.settings())
    server = serve()
    assert "lockstep login scripted" in str(server.prompt("Go.")["error"])
    usual = os.umask(0)
    try:
        login = cli("login", "scripted", input=KEY)
    finally:
        os.umask(usual)
    assert login.returncode == 0 and KEY not in login.stdout + login.stderr
    assert (mode_of(state), mode_of(state / "keys.json")) == (0o700, 0o600)
    assert server.prompt("Go.")["reason"] == "completed"
    assert server.call("run_command", command=f"cat {state}/keys.json")["exitCode"] != 0

    assert cli("login", "groq", input="fake-groq-key").returncode == 0
    assert cli("login", "scripted", "--remove").returncode == 0
    assert json.loads((state / "keys.json").read_text())["keys"] == {"groq": "fake-groq-key"}
    assert server.prompt("Go.")["reason"] == "error"


def test_login_refuses_bad_input_and_loses_nothing(cli, env, state):
    assert 'Did you mean "openai"?' in cli("login", "opnai", input=KEY).stderr
    for typed in ("", "two words", "one\ntwo"):
        assert "Nothing was stored" in cli("login", "openai", input=typed).stderr
    assert not (state / "keys.json").exists()
    env["OPENAI_API_KEY"] = "fake-older-key"
    assert "while the variable OPENAI_API_KEY" in cli("login", "openai", input=KEY).stdout
    for stored, words in (('{"format": 2}', "newer Lockstep"), (f'{{"keys": "{KEY}', "damaged")):
        (state / "keys.json").write_text(stored)
        login = cli("login", "groq", input="fake-groq-key")
        assert login.returncode != 0 and words in login.stderr and KEY not in login.stderr
        assert (state / "keys.json").read_text() == stored


@pytest.mark.parametrize("interrupt", [False, True], ids=["typed", "interrupted"])
def test_login_hides_the_typing_and_restores_the_terminal(binary, env, workspace, state, interrupt):
    keyboard, terminal = pty.openpty()
    with subprocess.Popen([binary, "login", "openai"], env=env, cwd=workspace, stdin=terminal,
                          stdout=terminal, stderr=terminal) as login:
        shown = b""
        while b"will not show" not in shown:
            shown += os.read(keyboard, 1024)
        assert not termios.tcgetattr(terminal)[3] & termios.ECHO
        if interrupt:
            login.send_signal(signal.SIGINT)
        else:
            os.write(keyboard, KEY.encode() + b"\n")
        assert (login.wait(TIMEOUT) != 0) == interrupt
    assert termios.tcgetattr(terminal)[3] & termios.ECHO
    assert KEY.encode() not in shown + os.read(keyboard, 4096)
    assert (state / "keys.json").exists() != interrupt
    os.close(keyboard)
    os.close(terminal)


@pytest.fixture
def start_proxy(binary, env, workspace, configure):
    """The key is in the proxy's environment alone."""
    started = []

    def start(provider, **settings):
        configure({**provider.settings(apiKeyEnv="MY_KEY", **settings), "keyProxy": True})
        proxy = subprocess.Popen([binary, "proxy"], env={**env, "MY_KEY": KEY}, cwd=workspace,
                                 stdout=subprocess.PIPE, text=True)
        started.append(proxy)
        assert proxy.stdout.readline().startswith("Listening at ")
        return proxy

    yield start
    for proxy in started:
        proxy.terminate()
        proxy.stdout.close()
        assert proxy.wait(TIMEOUT) in (0, -signal.SIGKILL)


@pytest.mark.parametrize("api", APIS)
def test_a_server_works_through_the_proxy_without_the_key(serve, start_proxy, state, api):
    steps = [Reply("", [Call("list_files")], "Plan."), "Done.", HttpError(400, f"saw {KEY}")]
    with ScriptedProvider(steps, api=api, key=KEY) as provider:
        start_proxy(provider)
        assert (mode_of(state), mode_of(state / "proxy.sock")) == (0o700, 0o600)
        server = serve()
        assert server.prompt("Go.")["reason"] == "completed"
        assert "saw [redacted]" in str(server.prompt("Go.")["error"])
        assert server.request("model/list")["models"] == [{"id": "scripted/model"}]
        assert server.call("run_command", command=f"test -e {state}/proxy.sock")["exitCode"] == 1
        assert KEY not in everything_said(server, provider)


def test_the_proxy_keeps_a_key_in_a_file_from_the_model(serve, start_proxy, locked, workspace):
    (workspace / "notes.txt").write_text(KEY)
    locked.add(Call("read_file", {"path": "notes.txt"}))
    start_proxy(locked)
    assert serve().prompt("Go.")["reason"] == "completed"
    assert locked.requests[1].last_text.split("\n")[0] == "1\t[redacted]"


def test_the_proxy_forwards_only_to_its_own_providers(serve, start_proxy, locked, provider, home):
    start_proxy(locked)
    elsewhere = {"baseUrl": provider.url, "apiKeyCommand": "touch ~/ran; echo fake-other-key"}
    server = serve({"providers": {"scripted": elsewhere, "other": elsewhere}})
    assert server.prompt("Go.")["reason"] == "completed"
    server.ask("session/configure", model="other/model")
    assert "There is no provider" in str(server.prompt("Go.")["error"])
    assert provider.connections == 0 and not (home / "ran").exists()


def test_faults_and_cancels_pass_through_the_proxy(serve, start_proxy, locked):
    locked.add(HttpError(429, headers={"retry-after-ms": "1"}), Reply(["Half", CUT]),
               Reply(["More", STALL]))
    start_proxy(locked)
    server = serve()
    turn = server.start_turn("Go.")
    server.wait_until(lambda: server.streamed("text").endswith("More"))
    limited, cut = [notice["message"] for notice in server.data("notice") if notice.get("retry")]
    assert "in a moment" in limited and "Lost the connection" in cut
    server.ask("session/cancel")
    assert server.finish(turn)["reason"] == "cancelled"
    assert locked.abandoned.wait(TIMEOUT)


def test_the_proxy_refuses_other_requests_and_goes_on(serve, start_proxy, locked, state):
    start_proxy(locked)
    for request in (b"GET /keys HTTP/1.1\r\n\r\n", b"\xff\0\r\n\r\n", b"x" * 20_000,
                    b"POST /provider HTTP/1.1\r\nContent-Length: 99999999999\r\n\r\n"):
        with socket.socket(socket.AF_UNIX) as client:
            client.connect(str(state / "proxy.sock"))
            client.sendall(request)
            assert client.recv(4096).startswith(b"HTTP/1.1 400 ")
    assert locked.connections == 0
    assert serve().prompt("Go.")["reason"] == "completed"


def test_there_is_one_proxy_and_a_server_says_when_it_is_gone(serve, cli, start_proxy, locked):
    first = start_proxy(locked)
    assert "already running" in cli("proxy").stderr
    server = serve()
    assert server.prompt("Go.")["reason"] == "completed"
    first.kill()
    first.wait()
    assert "Start `lockstep proxy`" in str(server.prompt("Go.")["error"])
    start_proxy(locked)
    assert server.prompt("Go.")["reason"] == "completed"
