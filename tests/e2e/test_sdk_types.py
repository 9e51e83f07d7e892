"""Requests must fit the types of the providers' own TypeScript SDKs.

Those are too large to install for every run, so set LOCKSTEP_PROVIDER_SDKS to a folder in which
`npm install openai @anthropic-ai/sdk` has run.
"""

import json
import os
import subprocess
from pathlib import Path

import pytest
from harness.provider import Call, Reply, ScriptedProvider
from PIL import Image

SDKS = os.environ.get("LOCKSTEP_PROVIDER_SDKS")
pytestmark = pytest.mark.skipif(not SDKS, reason="LOCKSTEP_PROVIDER_SDKS is not set")

TSC = Path(__file__).parents[2] / "node_modules/.bin/tsc"
IMPORTS = 'import type OpenAI from "openai";\nimport type Anthropic from "@anthropic-ai/sdk";\n'
TYPES = {"anthropic": "Anthropic.MessageCreateParamsStreaming",
         "openai-chat": "OpenAI.ChatCompletionCreateParamsStreaming",
         "openai-responses": "OpenAI.Responses.ResponseCreateParamsStreaming"}


@pytest.fixture
def type_errors(tmp_path):
    (tmp_path / "node_modules").symlink_to(Path(SDKS) / "node_modules")

    def check(api, bodies):
        (tmp_path / "requests.ts").write_text(IMPORTS + "".join(
            f"export const request{number}: {TYPES[api]} = {json.dumps(body, indent=1)};\n"
            for number, body in enumerate(bodies)))
        done = subprocess.run(
            [TSC, "--noEmit", "--strict", "--skipLibCheck", "--module", "nodenext", "requests.ts"],
            cwd=tmp_path, capture_output=True, text=True)
        assert bool(done.returncode) == bool(done.stdout), done.stderr
        return done.stdout
    return check


@pytest.mark.parametrize("api, name, models", [
    ("anthropic", "anthropic", ["claude-opus-5-5", "claude-opus-4-8", "claude-haiku-4-5"]),
    ("openai-responses", "openai", ["gpt-5.5", "gpt-5", "gpt-4.1"]),
    ("openai-chat", "openai", ["gpt-5.5", "gpt-4.1"])])
def test_requests_fit_the_types(serve, workspace, type_errors, api, name, models):
    Image.new("RGB", (8, 6), "red").save(workspace / "a.png")
    calls = [Call("read_file", {"path": "a.png"}), Call("read_file", {"path": "missing"})]
    # OpenAI's own Chat API sends no reasoning.
    thought = "" if api == "openai-chat" else "Look."
    with ScriptedProvider(api=api, default="A summary.") as provider:
        server = serve(provider.settings(name, headers={"x-api-key": "fake-preset-key"}))
        for model in models:
            for effort in ("off", "low", "medium", "high", "max"):
                server.ask("session/configure", model=f"{name}/{model}", effort=effort)
                provider.add(Reply("Reading.", calls, thought), Reply("Red.", reasoning=thought))
                ending = server.prompt("Go.", context=[{"uri": (workspace / "a.png").as_uri()}])
                assert ending["reason"] == "completed", ending
            server.ask("session/compact")
    bodies = [request.body for request in provider.requests]
    assert type_errors(api, bodies) == ""
    assert "made_up" in type_errors(api, [{**bodies[0], "made_up": 1}])
