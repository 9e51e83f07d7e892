"""Scenes that leave stored data behind, and how that data is kept in a recording.

They are played on an isolated stage, so all that is stored names /scratch and no real path.
"""

import gzip
import json
import shutil
from pathlib import Path

from harness.provider import STALL, Call, HttpError, Reply, ScriptedProvider
from harness.rpc import NO_ANSWER
from stories.native import replace

APIS = ("openai-chat", "openai-responses", "anthropic")
ROOT = Path("/scratch/project")
KEY = "fake-key-0123456789-abcdefghij"
#: Long enough to be stored beside the log, as a blob.
LONG_TEXT = "A long line.\n" * 21_000
GATE = """while read -r line; do
  id=$(echo "$line" | grep -o '"id":[0-9]*' | head -n 1)
  case $line in
    *'"initialize"'*) result='{"hooks": ["tool_call"]}' ;;
    *forbidden*) result='{"decision": "deny", "reason": "Scripted gate"}' ;;
    *) result='{}' ;;
  esac
  echo "{\\"jsonrpc\\": \\"2.0\\", $id, \\"result\\": $result}"
done
"""


def serve(stage, settings=None):
    server = stage.serve(settings, rootUri=ROOT.as_uri())
    server.editor.root = ROOT
    return server


def succeed(stage, *words, input=""):
    done = stage.cli(*words, input=input)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def every_event(stage):
    """A session with each type of event, its checkpoints, grants and signed export."""
    stage.write({"committed": "in git\n", "script": "true\n", "sub/AGENTS.md": "Be brief.\n"})
    stage.commit(stage.root)
    stage.write({"loose": "not in git\n", "sub/a": "one\n"})
    stage.write({"outside/file": "outside\n"}, stage.scratch)
    server = serve(stage)
    server.new_session(mode="ask", title="Scripted title")
    server.approve = "allowAlways"
    server.call("run_command", command="true", permissions={"read": ["/scratch/outside"]})
    server.ask("session/configure", mode="auto")
    server.approve = "allowSession"
    with ScriptedProvider() as site:
        server.call("run_command", command=f"curl -fsS 127.0.0.1:{site.port}/v1/models",
                    permissions={"network": [f"127.0.0.1:{site.port}"]})
    server.call("run_command", command="true", permissions={"write": ["/scratch/outside"]})
    handle = server.call("run_command", command="exec sleep 600", background=True)["handle"]
    server.call("run_command", handle=handle, signal="KILL", timeout=60)
    server.wait_for("command.finished")

    stage.provider.add(HttpError(429, headers={"retry-after-ms": "1"}), "Heard.", "A summary.")
    server.prompt("Remember this.")
    server.ask("session/compact")
    stage.provider.add(
        Reply("Reading.", [Call("read_file", {"path": "sub/a"}, "read")], reasoning="Hm."),
        Call("apply_patch", {"files": [{**replace("sub/a", "one\n", ("one", "two")),
                                        "moveTo": "new/a"}]}, "patch"),
        Call("run_command", {"command": "rm committed; echo more >> loose; chmod +x script"},
             "run"),
        LONG_TEXT)
    server.prompt("Change them.", context=[{"uri": (ROOT / "loose").as_uri()}])
    server.call("apply_patch", files=[{"path": "undone", "digest": None, "content": "undone\n"}])
    server.ask("session/undo")
    server.close()
    succeed(stage, "audit", "export", server.session, "--output", "/scratch/export.jsonl")


def signed_reasoning(stage):
    """A session for each API, whose replies hold what only that provider can read."""
    stage.write({"a": "one\n"})
    for api in APIS:
        with ScriptedProvider([Reply("Reading.", [Call("read_file", {"path": "a"}, "read")],
                                     reasoning="Hm."), "It says one."], api=api) as provider:
            server = serve(stage, provider.settings())
            server.new_session(title=api)
            server.prompt("What does it say?")
            server.close()


def killed_command(stage):
    """A log that ends inside a command, beside that command's `unfinished-command`."""
    stage.write({"committed": "in git\n"})
    stage.commit(stage.root)
    server = serve(stage)
    stage.provider.add(Call("run_command", {
        "command": "echo more >> committed; echo made > made; echo ready; sleep 600"}, "run"))
    server.start_turn("Change them.")
    server.wait_until(lambda: "ready" in server.streamed("output"))
    server.kill()


def killed_write(stage):
    """The `write.intent` of a patch that is on the disk, while the editor has not answered."""
    stage.write({"disk": "old\n", "gone": "gone\n", "open": "old\n"})
    server = serve(stage)
    server.editor.open("open", "old\n")
    server.handlers["workspace/applyEdit"] = lambda _: NO_ANSWER
    gone = {"path": "gone", "digest": replace("gone", "gone\n")["digest"], "delete": True}
    server.start_call("apply_patch", files=[
        replace("disk", "old\n", ("old", "new")), replace("open", "old\n", ("old", "new")), gone,
        {"path": "folder/made", "digest": None, "content": "made\n"}])
    server.wait_until(lambda: server.received("workspace/applyEdit"))
    server.kill()


def marks(stage):
    """A rewrite and a rewound session that have marks, and a fork that was killed mid-reply."""
    stage.write({"a": "one\n", "b": "one\n", "c": ""})
    server = serve(stage)
    for name in "ab":
        stage.provider.add(Call("run_command", {"command": f"echo two > {name}"}, name), "Done.")
        turn = server.start_turn(f"Change {name}.")
        server.finish(turn)
    fork = server.ask("session/rewind", turnId=turn)["sessionId"]
    buffer = server.editor.open("c", "")
    server.editor.type(buffer, "one\n")
    stage.provider.add("```\ntwo\n```")
    rewrite = server.request("session/rewrite", {
        "uri": buffer.uri, "version": buffer.version, "instruction": "Count on.",
        "range": {"start": {"line": 0, "character": 0}, "end": {"line": 1, "character": 0}}})
    server.wait_until(lambda: any(one["sessionId"] == rewrite["sessionId"] and "ended" in one
                                  for one in server.received("session/state")))
    stage.write({"c": buffer.text})
    server.load(fork)
    stage.provider.add(Reply(["So far, so good", STALL]))
    server.start_turn("Go on.")
    server.wait_until(lambda: server.streamed("text").endswith("so good"))
    server.kill()


def draft(stage):
    """An open draft that has changed a file, caught up with one, and pinned another."""
    stage.write({"edited": "one\n", "later": "one\n", "sub/pinned": "one\n"})
    stage.commit(stage.root)
    stage.write({"loose": "not in git\n", "caught-up": "one\n"})
    server = serve(stage)
    server.new_session(draft=True, mode="auto")
    stage.write({"caught-up": "two\n"})
    server.ask("draft/catchUp")
    stage.write({"sub/pinned": "the user's\n"})
    server.call("run_command", command="echo draft >> edited; echo draft >> caught-up")
    server.close()
    drop_overlay_folders(stage)


def drop_overlay_folders(stage):
    """Git cannot hold the one, and the other is the kernel's."""
    for layers in stage.state.glob("sessions/*/draft/layers/0"):
        (layers / "work/work").chmod(0o700)
        for name in ("start", "work"):
            shutil.rmtree(layers / name)


def merges(stage):
    """A draft of which one file is merged; a read-only sub-agent, and one whose merge its parent
    has undone; and an export of each of the two trees."""
    stage.write({"merged": "one\n", "left": "one\n", "delegated": "one\n"})
    server = serve(stage)
    draft = server.new_session(draft=True, title="Draft")
    server.call("run_command", command="echo draft | tee -a merged >> left")
    server.ask("draft/merge", path="merged")
    parent = server.new_session(title="Parent")
    stage.provider.add("Nothing to see.",
                       Call("run_command", {"command": "echo child >> delegated"}, "run"), "Done.")
    server.call("delegate", prompt="Look")
    child = server.call("delegate", prompt="Change", draft=True)["draft"]
    server.call("finish_draft", draft=child, action="merge")
    server.ask("session/undo")
    server.close()
    for name, session in (("draft", draft), ("parent", parent)):
        succeed(stage, "audit", "export", session, "--output", f"/scratch/{name}.jsonl")
    drop_overlay_folders(stage)


def set_up(stage):
    """A user's settings and key, a trusted project, and an installed package."""
    stage.configure({"maxSteps": 50, "providers": {"scripted": {
        "api": "openai-chat", "baseUrl": "https://llm.example.com/v1"}}})
    succeed(stage, "login", "scripted", input=KEY)
    stage.write({".lockstep/config.json": '{"edits": {"onStale": "merge"}}\n'})
    succeed(stage, "trust", "--yes")
    package = stage.scratch / "toolkit"
    manifest = {"name": "kit", "description": "Scripted package", "extensions": {
        "gate": {"command": "sh", "args": ["gate"], "hooks": ["tool_call"], "timeout": 60}}}
    stage.write({"lockstep-package.json": json.dumps(manifest), "gate": GATE,
                 "skills/db/SKILL.md": "---\ndescription: Migrate.\n---\nThe steps.\n",
                 "prompts/tidy.md": "Tidy up.\n"}, package)
    stage.commit(package)
    succeed(stage, "install", "--yes", "/scratch/toolkit@main")
    shutil.rmtree(package)


SCENES = {"every-event": every_event, "signed-reasoning": signed_reasoning,
          "killed-command": killed_command, "killed-write": killed_write, "set-up": set_up,
          "marks": marks, "draft": draft, "merges": merges}

#: Git cannot hold a `.git`, and a reader would overlook the hidden folders.
SAVED_AS = {"project/.git/": "git/", "home/.local/state/lockstep/": "state/",
            "home/.config/lockstep/": "config/"}
LARGEST_PLAIN_FILE = 100_000


def renamed(name, prefixes):
    return next((new + name.removeprefix(old) for old, new in prefixes if name.startswith(old)),
                name)


def put(path, data, like):
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.write_bytes(data)
    path.chmod(0o755 if like.stat().st_mode & 0o100 else 0o644)


def save(scratch, folder):
    for path in filter(Path.is_file, scratch.rglob("*")):
        name, data = renamed(str(path.relative_to(scratch)), SAVED_AS.items()), path.read_bytes()
        assert bytes(scratch) not in data, f"{name} holds a path of this machine"
        if len(data) > LARGEST_PLAIN_FILE:
            name, data = name + ".gz", gzip.compress(data, mtime=0)
        put(folder / name, data, like=path)


def restore(folder, scratch):
    for path in filter(Path.is_file, folder.rglob("*")):
        name = renamed(str(path.relative_to(folder)), map(reversed, SAVED_AS.items()))
        data = gzip.decompress(path.read_bytes()) if name.endswith(".gz") else path.read_bytes()
        target = scratch / name.removesuffix(".gz")
        put(target, data, like=path)
        if name.startswith("home/"):
            target.chmod(target.stat().st_mode & 0o700)
