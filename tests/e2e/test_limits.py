"""Passing a limit of docs/limits.md gets a refusal that names it, loses nothing and harms no later
request. Limits that belong to one feature's story are tested with that feature."""

import json
import os
import subprocess
import sys

import pytest
from harness.provider import Call, Raw
from harness.rpc import RpcError

KIB, MIB = 1 << 10, 1 << 20


@pytest.fixture
def start(serve, provider, workspace):
    """After the test, each server must still finish a turn, and hold a log that loads."""
    (workspace / "a.txt").write_text("alpha\n")
    provider.default = "Done."
    started = []

    def launch(settings=None, **options):
        started.append(serve({**provider.settings(), **(settings or {})}, **options))
        return started[-1]

    yield launch
    for server in started:
        assert server.prompt("Go on.")["reason"] == "completed"
        server.ask("session/close")
        assert "damage" not in server.ask("session/load", limit=1)


@pytest.fixture
def server(start):
    return start()


def assert_says(message, *words):
    assert len(message) < 1000, message[:1000]
    assert all(word in message for word in words), message


def assert_failed(result, code, *words):
    """For a tool's result, and for the end of a turn."""
    assert "error" in result, str(result)[:1000]
    assert_says(result["error"]["message"], *words)
    assert result["error"]["code"] == code


def refusal(request, *arguments, **params):
    with pytest.raises(RpcError) as raised:
        request(*arguments, **params)
    return raised.value.message


def new_file(path):
    return {"path": path, "digest": None, "content": "x"}


# Sessions and prompts


def test_running_requests(start):
    server = start({"mode": "ask"})
    server.start_call("run_command", command="true")
    server.open_approval()
    waiting = [server.start_call("read_file", path="a.txt") for _ in range(4095)]
    assert_says(refusal(server.request, "session/list"), "4096 requests", "Wait")
    server.ask("session/cancel")
    assert all(pending.exception() for pending in waiting)


def test_open_sessions_are_an_eighth_of_the_limit_on_open_files(start):
    server = start(prefix=["sh", "-c", 'ulimit -n 256 && ulimit -Sn 64 && exec "$@"', "sh"])
    first = server.new_session()
    for _ in range(31):
        server.new_session()
    assert_says(refusal(server.new_session), "32 sessions", "session/close")
    assert_says(refusal(server.ask, "session/fork"), "32 sessions")
    assert len(server.request("session/list")["sessions"]) == 32
    assert server.call("run_command", command="true")["exitCode"] == 0
    server.request("session/close", {"sessionId": first})
    server.new_session()


@pytest.mark.parametrize("option", ["title", "model"])
def test_the_length_of_a_sessions_option(server, option):
    longest = "scripted/".ljust(1024, "x")
    server.new_session(**{option: longest})
    over = {option: longest + "x"}
    assert_says(refusal(server.new_session, **over), option, "1024 bytes", "Shorten")
    assert_says(refusal(server.ask, "session/configure", **over), option, "1024 bytes")
    assert server.data("session.configured")[-1][option] == longest
    assert len(server.request("session/list")["sessions"]) == 1


def test_the_size_of_a_prompt(cli, configure, provider):
    """Only standard input can carry so much: a frame cannot."""
    configure(provider.settings())
    refused = cli("run", "-", input="x" * (64 * MIB + 1))
    assert (refused.returncode, provider.requests) == (1, [])
    assert_says(refused.stderr, "64 MiB", "file")


def test_the_size_of_an_expanded_template(server, workspace):
    (workspace / ".lockstep/prompts").mkdir(parents=True)
    (workspace / ".lockstep/prompts/echo.md").write_text("$ARGUMENTS" * 1025)
    assert_says(refusal(server.start_turn, "/echo " + "x" * 64 * KIB), "64 MiB", "shorter")
    assert server.events("user.message") == []


def test_the_number_of_attachments(server, provider, workspace):
    attachment = {"uri": (workspace / "a.txt").as_uri()}
    assert_says(refusal(server.start_turn, "Look.", context=[attachment] * 201),
                "200 attachments", "Attach fewer")
    assert server.events("user.message") == []
    server.prompt("Look.", context=[attachment] * 200)
    assert provider.requests[0].prompt.count("alpha") == 200


@pytest.mark.parametrize("over", [0, 1])
def test_an_attachment_and_instructions_are_cut_with_a_mark(server, provider, workspace, over):
    (workspace / "long.txt").write_text("§" * 48 * KIB + "x" * over, encoding="utf-8")
    (workspace / "AGENTS.md").write_text("¶" * 32 * KIB + "x" * over, encoding="utf-8")
    server.prompt("Look.", context=[{"uri": (workspace / "long.txt").as_uri()}])
    request = provider.requests[0]
    assert (request.prompt.count("§"), request.system.count("¶")) == (48 * KIB, 32 * KIB)
    assert (" truncated>" in request.prompt) == bool(over)
    assert ("Cut off here. Use read_file" in request.system) == bool(over)


# Paths, searches and patches


def test_the_length_of_a_path(server):
    longest = "a.txt".rjust(4096, "/").replace("/", ".", 1)
    assert server.call("read_file", path=longest)["content"] == "alpha\n"
    assert_failed(server.call("read_file", path=longest.replace("/", "//", 1)),
                  "invalid_arguments", "4096 bytes")


def test_the_links_in_a_path(server, workspace):
    for count in range(1, 42):
        (workspace / f"link{count}").symlink_to(f"link{count - 1}" if count > 1 else "a.txt")
    assert server.call("read_file", path="link40")["content"] == "alpha\n"
    assert_failed(server.call("read_file", path="link41"), "io_error", "link41", "symbolic links")


def test_the_depth_of_a_patched_path(server, workspace):
    assert_failed(server.call("apply_patch", files=[new_file("d/" * 201 + "f")]),
                  "invalid_arguments", "200 folders")
    assert not (workspace / "d").exists()
    assert server.call("apply_patch", files=[new_file("d/" * 200 + "f")])["ok"]


def test_the_depth_of_folders_under_a_command(server, workspace):
    deepest = workspace / "runaway" / ("d/" * 200)
    os.makedirs(deepest)
    assert_failed(server.call("run_command", command="touch ran"),
                  "too_large", "200 deep", "runaway/d", "remove")
    assert not (workspace / "ran").exists()
    deepest.rmdir()
    assert server.call("run_command", command="touch ran")["exitCode"] == 0


@pytest.mark.parametrize("excess, words", [
    ("#" * 4 * MIB, "4 MiB"),
    ("[include]\n" + "".join(f"path = more{n}\n" for n in range(101)), "100 includes"),
], ids=["size", "includes"])
def test_the_size_of_git_s_configuration(server, workspace, env, excess, words):
    subprocess.run(["git", "init", "-q"], cwd=workspace, env=env, check=True)
    config = workspace / ".git/config"
    usual = config.read_text()
    assert server.request("sandbox/status")["available"]
    config.write_text(usual + excess)
    assert_failed(server.call("run_command", command="touch ran"), "too_large", words, "Trim")
    assert_failed(server.call("apply_patch", files=[new_file("ran")]), "too_large", words)
    assert not (workspace / "ran").exists()
    config.write_text(usual)
    assert server.call("run_command", command="touch ran")["exitCode"] == 0


@pytest.mark.parametrize("fits, over, words", [
    ("{a,b}" * 8, "{a,b}" * 9, "256 choices"), ("x" * 4096, "x" * 4097, "4096 bytes"),
], ids=["choices", "length"])
def test_the_size_of_a_glob(server, fits, over, words):
    assert server.call("list_files", glob=fits)["files"] == []
    assert_failed(server.call("list_files", glob=over), "invalid_arguments", words)


def test_the_size_of_a_pattern(server):
    assert server.call("search", pattern="a{1000}")["matches"] == []
    for pattern, words in [("a{1001}", ["1000 times"]), ("x" * MIB, ["8 MiB", "shorter"]),
                           ("(" * 10_000, ["missing )"])]:
        assert_failed(server.call("search", pattern=pattern), "invalid_arguments", *words)


def test_the_matches_of_a_search(start, provider, workspace):
    (workspace / "many.txt").write_text("x\n" * 200_001)
    server = start(provider.settings(contextWindow=1_000_000))
    provider.add(Call("search", {"pattern": "x", "limit": 10**9}))
    server.prompt("Search.")
    for result, most in [(provider.requests[1].last_result, 5000),
                         (server.call("search", pattern="x", limit=10**9), 200_000)]:
        assert (len(result["matches"]), result["truncated"]) == (most, True)


def test_a_page_of_a_file_with_a_limit_of_its_own(server, workspace):
    (workspace / "long.txt").write_text(("x" * (KIB - 1) + "\n") * 241)
    page = server.call("read_file", path="long.txt", limit=1000)
    assert (len(page["content"]), page["truncated"], page["nextOffset"]) == (240 * KIB, True, 241)


def test_the_files_of_a_patch(start, workspace):
    server = start({"mode": "plan"})
    files = [new_file(f"new/{number}") for number in range(10_001)]
    assert_failed(server.call("apply_patch", files=files), "too_large", "10000 files", "Split")
    envelope = "".join(f"*** Add File: {file['path']}\n+x\n" for file in files)
    assert_failed(server.call("apply_patch", patch=f"*** Begin Patch\n{envelope}*** End Patch"),
                  "too_large", "10000 files")
    # One fewer gets as far as the policy, which spares the test from writing them all.
    assert_failed(server.call("apply_patch", files=files[1:]), "denied", "plan")
    assert not (workspace / "new").exists()


def test_the_edits_of_a_file(server, workspace):
    digest = server.call("read_file", path="a.txt")["digest"]

    def patch(count):
        return server.call("apply_patch", files=[{
            "path": "a.txt", "digest": digest, "edits": [{"old": "ph", "new": "phh"}] * count}])

    assert_failed(patch(1001), "too_large", "1000 edits", "Split")
    assert patch(1000)["ok"]
    assert (workspace / "a.txt").read_text() == f"alph{'h' * 1000}a\n"


def test_the_size_of_a_patched_file(server, workspace):
    (workspace / "grows.txt").write_text("x\n" * KIB)
    digest = server.call("read_file", path="grows.txt")["digest"]
    for length in (64 * KIB, 64 * MIB // 10):
        assert_failed(server.call("apply_patch", files=[{
            "path": "grows.txt", "digest": digest,
            "edits": [{"old": "x", "new": "y" * length, "all": True}]}]), "too_large", "64 MiB")
    assert (workspace / "grows.txt").read_text() == "x\n" * KIB


def test_the_number_of_diagnostics(server, workspace):
    place = {"line": 0, "character": 0}
    found = [{"uri": (workspace / "a.txt").as_uri(), "range": {"start": place, "end": place},
              "severity": 1, "message": f"Fault {number}"} for number in range(201)]
    server.handlers["editor/diagnostics"] = lambda params: {"diagnostics": found}
    result = server.call("diagnostics")
    assert (len(result["diagnostics"]), result["truncated"]) == (200, True)


# Commands


def test_the_length_and_deadline_of_a_command(server):
    longest = "#" * (128 * KIB - 1)
    assert server.call("run_command", command=longest, timeout=86400)["exitCode"] == 0
    assert_failed(server.call("run_command", command=longest + "#"),
                  "too_large", "128 KiB", "script")
    assert_failed(server.call("run_command", command="true", timeout=86401),
                  "invalid_arguments", "at most 86400")


def test_a_program_beyond_the_words_that_a_rule_searches_asks(start, workspace):
    server = start({"rules": [{"tool": "run_command", "match": "rm *", "decision": "deny"}]})
    server.approve = "deny"
    for assignments in (31, 32):
        assert_failed(server.call("run_command", command="A=1 " * assignments + "rm a.txt"),
                      "denied")
    assert [one["decision"] for one in server.data("policy.decided")] == ["deny", "ask"]
    assert (workspace / "a.txt").exists()


def test_the_folders_that_bubblewrap_can_hide(server, workspace):
    if server.request("sandbox/status")["backend"] != "bubblewrap":
        pytest.skip("needs bubblewrap")
    secrets = [workspace / f".env.{number}" for number in range(3100)]
    for secret in secrets:
        secret.mkdir()
    assert_failed(server.call("run_command", command="touch ran"), "too_large", "2,900", "Save")
    assert not (workspace / "ran").exists()
    for secret in secrets:
        secret.rmdir()
    assert server.call("run_command", command="touch ran")["exitCode"] == 0


ASK_THE_PROXY = """
import base64, os, socket, sys, urllib.parse
proxy = urllib.parse.urlsplit(os.environ["HTTP_PROXY"])
credential = base64.b64encode(f"{proxy.username}:{proxy.password}".encode()).decode()
def ask(host, end):
    with socket.create_connection((proxy.hostname, proxy.port)) as link:
        link.sendall(f"CONNECT {host}:{sys.argv[1]} HTTP/1.1\\r\\n"
                     f"Proxy-Authorization: Basic {credential}\\r\\n{end}".encode())
        return link.makefile().read().strip().splitlines()[-1]
print(ask("localhost", "Padding: " + "x" * 65536))
print(*[ask(f"host{number}.test", "\\r\\n") for number in range(1001)][-2:], sep="\\n")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs a mount namespace")
def test_the_head_and_hosts_of_a_commands_requests(start, provider, scratch, workspace,
                                                   require_program):
    """No name resolves but localhost, so even a broken guard would reach only the provider."""
    (scratch / "hosts").write_text("127.0.0.1 localhost\n")
    (scratch / "nsswitch.conf").write_text("passwd: files\ngroup: files\nhosts: files\n")
    binds = "".join(f"mount --bind {scratch / name} /etc/{name} && "
                    for name in ("hosts", "nsswitch.conf"))
    server = start({"sandbox": {"network": ["granted.test"]}}, prefix=[
        require_program("unshare"), "-Urm", "sh", "-c", binds + 'exec "$@"', "sh"])
    (workspace / "ask.py").write_text(ASK_THE_PROXY)
    result = server.call("run_command", command=f"{sys.executable} ask.py {provider.port}")
    assert result["exitCode"] == 0, result["output"]
    head, last_recorded, over = result["output"].splitlines()
    assert_says(head, "64 KiB")
    assert_says(last_recorded, "host999.test")
    assert_says(over, "1000 hosts")
    assert len(server.data("network.decided")) == 1000


# Providers


def test_the_calls_of_a_reply(server, provider):
    call = Call("read_file", {"path": "a.txt"})
    provider.add([call] * 513, [call] * 512)
    assert_failed(server.prompt("Read."), "too_large", "512 tool calls", "another model")
    assert server.events("tool.requested") == []
    assert server.prompt("Read.")["reason"] == "completed"
    assert len(provider.requests[-1].results) == 512


@pytest.mark.parametrize("answer, code, words", [
    (lambda _: Raw(b"data: " + b"x" * 32 * MIB), "too_large", "32 MiB"),
    (lambda _: Raw(b":" + b"x" * MIB + b"\n\n" for _ in range(256)), "too_large", "256 MiB"),
    (lambda _: Raw(b"", headers={f"h{n}": "x" * KIB for n in range(256)}), "io_error", "256 KiB"),
], ids=["event", "reply", "headers"])
def test_the_size_of_a_reply(server, provider, answer, code, words):
    provider.add(answer)
    assert_failed(server.prompt("Hello."), code, words)
    assert len(provider.requests) == 1


def test_the_size_of_a_list_of_models(server, provider):
    provider.models = ["x" * 32 * MIB]
    assert_says("\n".join(server.request("model/list")["errors"]), "scripted", "32 MiB")


# Settings and keys


def test_the_size_of_a_settings_file(serve, configure):
    configure(b"{}".ljust(MIB))
    serve().new_session()
    file = configure(b"{}".ljust(MIB + 1))
    assert_says(refusal(serve().new_session), str(file), "1 MiB")


@pytest.mark.parametrize("key, most", [
    ("edits.editorTimeout", 86400), ("providers.ollama.maxRetries", 100),
    ("checkpoints.maxStoreMb", 1048576)])
def test_the_range_of_a_setting(serve, key, most):
    def settings(value):
        for name in reversed(key.split(".")):
            value = {name: value}
        return value

    serve(settings(most)).new_session()
    assert_says(refusal(serve(settings(most + 1)).new_session), key, f"at most {most}")


def test_the_length_of_a_key(cli, state):
    longest = "k" * 16 * KIB
    assert cli("login", "openai", input=longest).returncode == 0
    refused = cli("login", "openai", input="x" + longest)
    assert refused.returncode != 0
    assert_says(refused.stderr, "Nothing was stored", "16 KiB")
    stored, = state.glob("*.json")
    assert json.loads(stored.read_text())["keys"] == {"openai": longest}
