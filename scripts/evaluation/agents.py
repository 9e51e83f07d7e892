"""Runs one prompt through Lockstep or Codex, and counts what it took."""

from __future__ import annotations

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Mapping

CODEX_RELAY = """\
model = "relay"
model_provider = "relay"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features.plugins = false

[model_providers.relay]
name = "relay"
base_url = "{url}"
wire_api = "responses"
stream_idle_timeout_ms = 86400000
"""


@dataclass
class Effort:
    """None stands for what is not known."""

    steps: int | None
    tokens_in: int
    tokens_out: int
    #: In US dollars.
    cost: float | None
    approvals: int
    #: Patches that were refused, each of which costs a step.
    bad_patches: int | None
    #: Why it did not finish, if it did not.
    error: str | None


def run_logged(command: list[str], prompt: str, folder: Path, env: Mapping[str, str],
               log: Path) -> tuple[list[Any], str | None]:
    """The JSON lines that it printed, and its complaint if it failed."""
    with log.open("wb") as file:
        done = subprocess.run(command, input=prompt.encode(), cwd=folder, env=env, stdout=file,
                              stderr=subprocess.PIPE)
    complaint = done.stderr.decode(errors="replace").strip() or f"exit {done.returncode}"
    return ([json.loads(line) for line in log.read_bytes().splitlines()],
            complaint if done.returncode != 0 else None)


def run_lockstep(program: Path, model: str | None, prompt: str, folder: Path,
                 env: Mapping[str, str], log: Path) -> Effort:
    """With no terminal, each approval is denied."""
    command = [str(program), "run", "--json", "--mode", "auto",
               *(["--model", model] if model else []), "-"]
    events, error = run_logged(command, prompt, folder, env, log)

    def data(event_type: str) -> list[Any]:
        return [event["data"] for event in events if event["type"] == event_type]

    usage = data("model.usage")
    priced = bool(usage) and all("cost" in one for one in usage)
    patches = {call["callId"] for call in data("tool.requested") if call["name"] == "apply_patch"}
    refused = sum(call["callId"] in patches and not call["result"]["ok"]
                  for call in data("tool.finished"))
    return Effort(len(data("model.message")), sum(one["input"] for one in usage),
                  sum(one["output"] for one in usage),
                  sum(one["cost"] for one in usage) if priced else None,
                  len(data("approval.requested")), refused, error)


def run_codex(program: Path, model: str | None, prompt: str, folder: Path,
              env: Mapping[str, str], log: Path) -> Effort:
    """`codex exec` never asks, and reports neither its requests nor their cost."""
    command = [str(program), "exec", "--json", "--sandbox", "workspace-write",
               *(["--model", model.partition("/")[2] or model] if model else []), "-"]
    events, error = run_logged(command, prompt, folder, env, log)
    usage = [event["usage"] for event in events if event["type"] == "turn.completed"]
    return Effort(None, sum(one["input_tokens"] for one in usage),
                  sum(one["output_tokens"] for one in usage), None, 0, None, error)
