"""Programs keep working and stored data keeps opening: each folder here is one recording."""

import hashlib
import json
import shutil
from pathlib import Path

import jsonschema
import pytest
import story
from matching import TEXT, differences

HERE = Path(__file__).parent
RECORDINGS = sorted(path.parent for path in HERE.glob("*/transcript.jsonl"))
each_recording = pytest.mark.parametrize("recording", RECORDINGS, ids=lambda path: path.name)


def test_there_is_a_recording():
    assert RECORDINGS


def test_the_schemas_describe_real_traffic(binary, workspace, env):
    schema = json.loads((HERE.parents[1] / "docs/protocol.schema.json").read_text())
    validator = jsonschema.Draft7Validator(schema)
    transcript, _ = story.play(binary, workspace, env)
    for entry in transcript:
        validator.validate({entry["method"]: entry})
    assert set(schema["properties"]) - {entry["method"] for entry in transcript} == {
        "context/complete", "editor/definition", "editor/languageServers", "editor/references",
        "editor/rename", "editor/symbols",
        "marks/keep", "marks/list", "marks/undo", "session/prompts", "session/rewind",
        "session/rewrite", "session/attach",
        "draft/catchUp", "draft/diff", "draft/discard", "draft/merge", "remote/status",
        "target/list",
        "document/moved", "document/reload", "document/state", "editor/checkEdit",
        "editor/waiting", "question/respond", "session/failed", "session/keep", "setup/next"}
    assert not validator.is_valid({"session/new": {"result": {"session": "renamed"}}})

    settings = json.loads((HERE.parents[1] / "server/config/settings.schema.json").read_text())
    [options] = [entry["params"]["initializationOptions"] for entry in transcript
                 if entry["method"] == "initialize"]
    assert options["providers"]
    jsonschema.validate(options, settings)


@each_recording
def test_the_traffic_of_an_earlier_version_still_holds(binary, workspace, env, recording):
    now = {method: iter(entries) for method, entries in
           story.stable(story.play(binary, workspace, env)[0], workspace).items()}
    for line in (recording / "transcript.jsonl").read_text().splitlines():
        old = json.loads(line)
        if (event := old["params"].get("event")) and event["type"] == "review.undone":
            # This is the message to the model, whose words are free to change.
            event["data"]["text"] = TEXT
        assert any(not differences(new, old) for new in now[old["method"]]), line


@each_recording
def test_the_data_of_an_earlier_version_opens_whole(serve, provider, cli, workspace, state,
                                                    recording):
    shutil.copytree(recording / "project", workspace, dirs_exist_ok=True)
    for name in ("sessions", "checkpoints"):
        shutil.copytree(recording / name, state / name)
    key = hashlib.sha256(bytes(workspace)).hexdigest()[:24]
    shutil.copytree(recording / "workspace-state", state / "workspaces" / key)
    [log] = (recording / "sessions").glob("*/events.jsonl")
    logged = [json.loads(line)["event"] for line in log.read_text().splitlines()]
    assert cli("audit", "verify", log.parent.name).returncode == 0
    assert '"merge"' in cli("doctor").stdout, "the project is no longer trusted"

    provider.add("Still here.")
    server = serve(provider.settings())
    assert server.load(log.parent.name)[:len(logged)] == logged
    assert server.prompt("And now?")["reason"] == "completed"
    assert "A summary." in provider.requests[0].text
    assert server.ask("session/undo")["files"] == ["a.txt", "b.txt"]
    assert [(workspace / name).read_text() for name in ("a.txt", "b.txt")] == ["one\n", "two\n"]

    server.ask("session/configure", mode="ask")
    assert server.call("run_command", command="rm b.txt")["ok"]
    assert server.call("apply_patch", files=[{"path": "c", "digest": None, "content": ""}])["ok"]
    assert server.data("approval.requested") == []
