"""What the model is told about its situation, and that telling it never rewrites a request."""

import datetime
import json
import os
import platform
import random
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from harness.provider import STALL, Call, HttpError, Reply, ScriptedProvider
from PIL import Image

CASES = int(os.environ.get("LOCKSTEP_TEST_CASES", 6))
SEED = int(os.environ.get("LOCKSTEP_TEST_SEED", 1))
PEER = str(Path(__file__).parent / "extensions/scripted_peer.py")
OLD_SESSION = (Path(__file__).parents[1] /
               "compat/release-1/stored/signed-reasoning/state/sessions/ccff93b0da07db8a")
GROWING_SERVER = """
names = ["grow", "shrink", "spare"]
def initialize(params):
    return {"protocolVersion": params["protocolVersion"],
            "capabilities": {"tools": {"listChanged": True}}}
def tools_list(params):
    return {"tools": [{"name": name, "description": f"Does {name}."} for name in names]}
def tools_call(params):
    if params["name"] == "grow": names.append(f"late{len(names)}")
    if params["name"] == "shrink": del names[2:]
    send(method="notifications/tools/list_changed")
    return text("ran " + params["name"])
"""


def with_server(provider, source=GROWING_SERVER, **more):
    return {**provider.settings(), "rules": [{"tool": "mcp__*", "decision": "allow"}],
            "mcpServers": {"s": {"command": sys.executable, "startTimeout": 60,
                                 "args": [PEER, source], **more}}}


def extends(now, last):
    return ((now.system, now.tools) == (last.system, last.tools)
            and now.messages[:len(last.messages)] == last.messages)


@pytest.fixture
def git(require_program, env):
    program = require_program("git")
    return lambda folder, *words: subprocess.run(
        [program, *words], cwd=folder, env=env, check=True, capture_output=True)


def first_request(serve, provider, **options):
    provider.default = "Done."
    assert serve(provider.settings(), **options).prompt("Go.")["reason"] == "completed"
    return provider.requests[-1]


def test_the_model_knows_where_and_when_it_is(serve, provider, workspace, git):
    git(workspace, "init", "-b", "topic/parser")
    before = datetime.datetime.now(datetime.timezone.utc).date()
    request = first_request(serve, provider)
    days = [str(before + datetime.timedelta(days)) for days in (-1, 0, 1)]
    assert any(f"Today is {day}." in request.system for day in days)
    for fact in ("topic/parser", platform.system(), platform.machine(), "bubblewrap"):
        assert fact in request.system


@pytest.mark.parametrize("api, model", [("openai-responses", "gpt-5.5"), ("anthropic", "claude"),
                                        ("openai-chat", "qwen3")])
def test_the_system_prompt_and_all_tools_stay_under_12_kb(serve, api, model):
    with ScriptedProvider(default="Done.", api=api) as provider:
        answers = {"experimental": {"lockstep": {"version": 1, "questions": True}}}
        server = serve({**provider.settings(), "model": f"scripted/{model}"}, capabilities=answers)
        server.prompt("Go.")
    [request] = provider.requests
    assert set(request.tools) == {tool["name"] for tool in server.request("tool/list")["tools"]}
    assert request.size < 12_000


def test_instructions_come_from_the_user_and_the_whole_repository(
        serve, provider, scratch, workspace, configure, git):
    web = workspace / "packages/web"
    web.mkdir(parents=True)
    git(workspace, "init")
    configure({}).with_name("AGENTS.md").write_text("\ufeffUSER RULE\r\n")
    (scratch / "AGENTS.md").write_text("OUTSIDE RULE")
    (workspace / "AGENTS.md").write_text("TOP RULE")
    (workspace / "CLAUDE.md").write_text("SHADOWED RULE")
    (workspace / "packages/CLAUDE.md").write_text("MIDDLE RULE")
    (web / "CLAUDE.md").write_text("WEB RULE")
    system = first_request(serve, provider, root=web).system
    places = [system.index(f"\n{word} RULE") for word in ("USER", "TOP", "MIDDLE", "WEB")]
    assert places == sorted(places)
    assert "OUTSIDE" not in system and "SHADOWED" not in system


@pytest.mark.parametrize("target", [".env", ".git/config", "../private.md"])
def test_a_link_above_the_root_shows_nothing_private(serve, provider, workspace, git, target):
    (workspace / "web").mkdir()
    git(workspace, "init")
    with (workspace / target).open("a") as file:
        file.write("# PRIVATE\n")
    (workspace / "AGENTS.md").symlink_to(target)
    assert "PRIVATE" not in first_request(serve, provider, root=workspace / "web").text


@pytest.mark.parametrize("target, times", [("CLAUDE.md", 1), ("rules.md", 1), (".env", 0),
                                           (".git/config", 0), ("../private.md", 0)])
def test_a_link_in_the_root_may_lead_to_markdown_of_the_repository(
        serve, provider, workspace, git, target, times):
    (workspace / "web").mkdir()
    git(workspace, "init")
    with (workspace / target).open("a") as file:
        file.write("# LINKED\n")
    (workspace / "web/AGENTS.md").symlink_to(f"../{target}")
    assert first_request(serve, provider, root=workspace / "web").system.count("LINKED") == times


def test_a_change_is_one_more_message(serve, provider, workspace):
    provider.default = "Done."
    (workspace / "AGENTS.md").write_text("OLD RULE")
    server = serve(provider.settings())
    server.new_session(mode="plan")
    server.prompt("One")
    server.ask("session/configure", mode="auto")
    (workspace / "AGENTS.md").write_text("NEW RULE")
    server.prompt("Two")
    server.prompt("Three")
    (workspace / "AGENTS.md").unlink()
    server.prompt("Four")
    first, second, third, fourth = provider.requests
    assert first.system == fourth.system and "plan mode" in first.system
    assert "auto mode" in second.prompt and "NEW RULE" in second.prompt
    assert third.prompt == "Three"
    assert "AGENTS.md no longer holds" in fourth.prompt


def test_instructions_that_were_refused_can_be_shortened(serve, workspace):
    (workspace / "AGENTS.md").write_text("A rule. " * 8000)
    with ScriptedProvider(default="Done.", context_window=10_000) as provider:
        server = serve(provider.settings())
        assert server.prompt("One")["reason"] == "limit"
        (workspace / "AGENTS.md").write_text("A rule.")
        assert server.prompt("Two")["reason"] == "completed"


def test_a_new_session_knows_its_standing_grants(serve, provider, workspace):
    (workspace / ".env").write_text("PORT=3000\n")
    server = serve(provider.settings())
    server.approve = "allowAlways"
    assert server.call("run_command", command="true", permissions={"read": [".env"]})["ok"]
    assert f"read {workspace}/.env" in first_request(serve, provider).system


def test_the_model_knows_what_the_settings_grant(serve, provider, scratch):
    for name in ("sdk", "out"):
        (scratch / name).mkdir()
    provider.default = "Done."
    serve(provider.settings()).prompt("Go.")
    sandbox = {"git": True, "read": [str(scratch / "sdk")], "write": [str(scratch / "out")]}
    serve({**provider.settings(), "sandbox": sandbox}).prompt("Go.")
    plain, granted = (request.system for request in provider.requests)
    for fact in ("commands to: write the git directory", f"read {scratch}/sdk",
                 f"write {scratch}/out"):
        assert fact in granted and fact not in plain


def test_the_model_knows_what_a_run_was_allowed(cli, configure, provider):
    provider.default = "Done."
    configure(provider.settings())
    done = cli("run", "--allow", "git", "--allow", "publish=4321", "Go.")
    assert done.returncode == 0, done.stderr
    assert "write the git directory; publish port 4321." in provider.requests[0].system


def test_a_late_tool_is_one_more_message_and_can_be_called(serve):
    late = Call("call_tool", {"name": "mcp__s__late3"})
    steps = [Reply(calls=[call], reasoning="Next.")
             for call in (Call("mcp__s__grow"), late, Call("mcp__s__shrink"), late)]
    with ScriptedProvider([*steps, "Done."], api="anthropic") as provider:
        server = serve(with_server(provider))
        server.request("tool/list")
        assert server.prompt("Go.")["reason"] == "completed"
    requests = provider.requests
    assert all(map(extends, requests[1:], requests))
    assert "the tool mcp__s__late3" in requests[1].prompt and "Does late3." in requests[1].prompt
    assert "ran late3" in requests[2].last_text
    assert server.data("tool.requested")[1]["name"] == "mcp__s__late3"
    assert re.search("mcp__s__spare.*\nIt is not available", requests[3].text)
    assert "mcp__s__late3 no longer holds" in requests[3].text
    assert "no further tool" in requests[4].last_text


def test_a_server_that_starts_later_adds_only_messages(serve, provider, workspace):
    provider.default = "Done."
    source = "assert os.path.exists('ready')" + GROWING_SERVER.replace("True", "False")
    first = serve(with_server(provider, source))
    first.prompt("One.")
    first.close()
    (workspace / "ready").touch()
    second = serve(with_server(provider, source))
    second.request("tool/list")
    second.load(first.session)
    provider.add([Call("call_tool", {"name": name}) for name in ("mcp__s__spare", "other")])
    second.prompt("Two.")
    assert all(map(extends, provider.requests[1:], provider.requests))
    found, missing = provider.requests[-1].result_texts
    assert "ran spare" in found and "no further tool" in missing

    second.new_session()
    second.prompt("Three.")
    assert {"mcp__s__spare", "call_tool"} & set(provider.requests[-1].tools) == {"mcp__s__spare"}


def restore_old_session(provider, state, workspace):
    """The first release signed its thinking after another system prompt."""
    folder = shutil.copytree(OLD_SESSION, state / "sessions" / OLD_SESSION.name)
    summary = json.loads((folder / "summary.json").read_text())
    (folder / "summary.json").write_text(json.dumps({**summary, "root": str(workspace)}))
    [signature] = re.findall(r'"signature":"(\w+)"', (folder / "events.jsonl").read_text())
    provider.bind_elsewhere(signature)
    return folder.name


@pytest.mark.parametrize("seed", range(SEED, SEED + CASES))
def test_any_history_is_accepted_by_a_provider_that_binds_signatures(serve, workspace, state, seed):
    """The provider refuses thinking whose prefix has changed, and any refusal fails the test."""
    chance = random.Random(seed)
    (workspace / "lib").mkdir()
    (workspace / "lib/a.txt").write_text("alpha\n")
    (workspace / "lib/AGENTS.md").write_text("LIB RULE")
    Image.new("RGB", (8, 6), "red").save(workspace / "a.png")
    calls = [Call("read_file", {"path": "lib/a.txt"}), Call("read_file", {"path": "a.png"}),
             Call("list_files"), Call("search", {"pattern": "alpha"}), Call("mcp__s__grow")]

    def answer(request):
        if not request.tools:
            return "A summary."
        thought = f"Thought {len(provider.requests)}."
        if chance.random() < 0.4:
            return Reply(reasoning=thought, calls=chance.sample(calls, chance.randint(1, 2)))
        return Reply("Done.", reasoning=thought)

    with ScriptedProvider(api="anthropic", default=answer) as provider:
        def start(session=None):
            started = serve(with_server(provider))
            started.request("tool/list")
            if session:
                started.load(session)
            return started

        server = start(restore_old_session(provider, state, workspace) if seed % 2 else None)
        server.prompt("Begin.")
        assert ("It says one." in provider.requests[0].text) == bool(seed % 2)
        for number in range(14):
            action = chance.choice(["mode", "rules", "restart", "fork", "compact", "grow", "shrink",
                                    "fail", "cancel", "empty", "effort", "nothing"])
            seen = len(provider.requests)
            if action == "mode":
                server.ask("session/configure", mode=chance.choice(["auto", "ask", "plan"]))
            elif action == "effort":
                server.ask("session/configure", effort=chance.choice(["low", "max"]))
            elif action == "rules":
                (workspace / "AGENTS.md").write_text(chance.choice(["", f"RULE {number}"]))
            elif action == "restart":
                server.close()
                server = start(server.session)
            elif action == "fork":
                server.load(server.ask("session/fork")["sessionId"])
            elif action == "compact":
                server.ask("session/compact")
                seen = len(provider.requests) + 1
            elif action in ("grow", "shrink"):
                server.call(f"mcp__s__{action}")
            elif action == "fail":
                provider.add(HttpError(403, "Not today."))
                assert server.prompt("This fails.")["reason"] == "error"
            elif action == "cancel":
                provider.add(Reply([f"Half {number}", STALL], reasoning="Cut short."))
                turn = server.start_turn("This is cancelled.")
                server.wait_until(lambda on=server, at=number: f"Half {at}" in on.streamed("text"))
                server.ask("session/cancel")
                assert server.finish(turn)["reason"] == "cancelled"
            elif action == "empty":
                provider.add(Reply(reasoning="Nothing to say."))
            ending = server.prompt(f"Step {number}.")
            assert ending["reason"] in ("completed", "limit"), (action, ending)
            requests = provider.requests[seen - 1:]
            assert all(map(extends, requests[1:], requests)), action
