"""Gives real bugs to a model, and judges each by the tests of its real fix."""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any, Iterator

from harness.client import scratch_environment
from harness.provider import ScriptedProvider

from .agents import CODEX_RELAY, run_codex, run_lockstep
from .relay import Relay
from .task import Checkout, Unusable, load_tasks

COLUMNS = ("steps", "tokens_in", "tokens_out", "cost", "approvals", "bad_patches")
RELAY_NOTE = ("Answered through the relay, not by a provider's API. Tokens are estimates: "
              "a quarter of the bytes.")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev eval", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="TASK", help="by default, all")
    parser.add_argument("--commands", type=Path, required=True, metavar="FILE",
                        help="each repository's test command; see docs/evaluation.md")
    parser.add_argument("--tasks", type=Path, default=Path(__file__).with_name("tasks.json"),
                        metavar="FILE")
    parser.add_argument("--mirrors", type=Path, metavar="FOLDER",
                        help="clones named OWNER+NAME, in place of downloads")
    parser.add_argument("--out", type=Path, metavar="FOLDER", help="for logs and the report")
    parser.add_argument("--codex", action="store_true", help="run Codex in place of Lockstep")
    answerer = parser.add_mutually_exclusive_group()
    answerer.add_argument("--model", help="PROVIDER/MODEL; by default, that of your settings")
    answerer.add_argument("--relay", action="store_true", help="hand requests to an answerer")
    answerer.add_argument("--check", action="store_true",
                          help="use no model: see each judge fail before its fix, and pass after")
    parser.add_argument("--lockstep", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--cache", type=Path, required=True, help=argparse.SUPPRESS)
    return parser.parse_args()


@contextlib.contextmanager
def relayed(folder: Path, home: Path, codex: bool) -> Iterator[tuple[Relay, dict[str, str]]]:
    """The relay, and an environment in which it is the agent's model."""
    relay = Relay(folder)
    env = scratch_environment(home)
    with ScriptedProvider(default=relay, api="openai-responses") as provider:
        file = home / (".codex/config.toml" if codex else ".config/lockstep/config.json")
        file.parent.mkdir(parents=True)
        file.write_text(CODEX_RELAY.format(url=provider.url) if codex else json.dumps(
            provider.settings("relay", stallTimeout=86400, contextWindow=200_000)))
        print(f"Answer with: PYTHONPATH={Path(__file__).resolve().parents[1]} "
              f"python3 -m evaluation.relay {folder} [REPLY]", flush=True)
        try:
            yield relay, env
        finally:
            relay.end()


def check(checkout: Checkout, lockstep: Path, env: dict[str, str], out: Path) -> bool:
    name = checkout.task.name
    passed_before, before = checkout.judge(lockstep, env)
    checkout.apply_fix()
    passed_after, after = checkout.judge(lockstep, env)
    (out / f"{name}.before.txt").write_text(before)
    (out / f"{name}.after.txt").write_text(after)
    sound = passed_after and not passed_before
    print(f"{name:24}{'passes' if passed_before else 'fails'} before, "
          f"{'passes' if passed_after else 'fails'} after{'' if sound else ': UNSOUND'}",
          flush=True)
    return sound


def print_row(name: str, solved: str, row: dict[str, Any]) -> None:
    cells = ["-" if row[key] is None else f"{row[key]:.4f}" if isinstance(row[key], float)
             else row[key] for key in COLUMNS]
    print(f"{name:24}{solved:>8}" + "".join(f"{cell:>12}" for cell in cells), flush=True)


def attempt_all(options: argparse.Namespace, checkouts: list[Checkout], scratch: Path,
                judge_env: dict[str, str], out: Path) -> None:
    run, program = ((run_codex, Path(os.environ["CODEX"])) if options.codex
                    else (run_lockstep, options.lockstep))
    rows: list[dict[str, Any]] = []
    report = {"agent": "Codex" if options.codex else "Lockstep", "tasks": rows,
              "model": RELAY_NOTE if options.relay else options.model or "that of the settings"}
    with contextlib.ExitStack() as stack:
        relay, env = None, dict(os.environ)
        if options.relay:
            relay, env = stack.enter_context(
                relayed(out / "relay", scratch / "home", options.codex))
        print_row("task", "solved", {key: key.replace("_", " ") for key in COLUMNS})
        for checkout in checkouts:
            task, asked = checkout.task, relay.count if relay else 0
            checkout.prepare()
            effort = run(program, options.model, task.prompt, checkout.folder, env,
                         out / f"{task.name}.jsonl")
            if effort.error and effort.tokens_in == 0:
                raise Unusable(f"No model answered {task.name}: {effort.error}")
            if relay:
                effort.steps = relay.count - asked
            solved, output = checkout.judge(options.lockstep, judge_env)
            (out / f"{task.name}.judge.txt").write_text(output)
            rows.append({"name": task.name, "solved": solved, **dataclasses.asdict(effort)})
            (out / "report.json").write_text(json.dumps(report, indent=2) + "\n")
            print_row(task.name, "yes" if solved else "no", rows[-1])
    print_row("all", f"{sum(row['solved'] for row in rows)}/{len(rows)}", {
        key: None if any(row[key] is None for row in rows) else sum(row[key] for row in rows)
        for key in COLUMNS})
    if options.relay:
        print(RELAY_NOTE)


def evaluate(options: argparse.Namespace, scratch: Path) -> int:
    options.lockstep = options.lockstep.resolve()
    commands = json.loads(options.commands.read_text())
    checkouts: list[Checkout] = []
    for task in load_tasks(options.tasks, options.names):
        if "test" not in commands.get(task.project, {}):
            raise Unusable(f'Add "{task.project}": {{"test": COMMAND}} to {options.commands}.')
        clone = task.clone_in((options.mirrors or options.cache).resolve(), not options.mirrors)
        # The model sees this path, so it does not hold the task's name.
        folder = scratch / str(len(checkouts)) / task.project.split("/")[1]
        checkouts.append(Checkout(task, clone, folder, commands[task.project]))
    out = (options.out or Path(tempfile.mkdtemp(prefix="lockstep-eval-"))).resolve()
    out.mkdir(parents=True, exist_ok=True)
    if any(out.iterdir()):
        raise Unusable(f"{out} is not empty. Name a new folder.")
    print(f"Logs are in {out}", flush=True)
    judge_env = scratch_environment(scratch / "judge")
    if not options.check:
        attempt_all(options, checkouts, scratch, judge_env, out)
        return 0
    unsound = 0
    for checkout in checkouts:
        checkout.prepare()
        unsound += not check(checkout, options.lockstep, judge_env, out)
    return 1 if unsound else 0


def main() -> int:
    options = parse_options()
    try:
        with tempfile.TemporaryDirectory(prefix="ls-", ignore_cleanup_errors=True) as scratch:
            return evaluate(options, Path(scratch).resolve())
    except (Unusable, OSError, json.JSONDecodeError) as error:
        print(f"eval: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
