"""Usage: demo.py BINARY

Plays an editor and a scripted model against the real server, in a copy of demo_project.
"""

from __future__ import annotations

import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from harness.client import Event, Lockstep, scratch_environment
from harness.provider import Call, Reply, Request, ScriptedProvider
from harness.provider_script import Step

TEST = f"{shlex.quote(sys.executable)} -B -m unittest -q"
TYPED = "\n\n# My own note, typed while the agent worked.\n"
FIX = {"old": "subtotal - discount_percent", "new": "subtotal * (100 - discount_percent) // 100"}
NEXT_STEPS = """\
That model was scripted. To connect a real one, give its key and name:

  export ANTHROPIC_API_KEY=...     (or OPENAI_API_KEY, OPENROUTER_API_KEY, ...; Ollama needs none)
  ./dev run --model anthropic/MODEL "Explain this repository"

Put {"model": "PROVIDER/MODEL"} in ~/.config/lockstep/config.json to make it the default.
`build/lockstep doctor` checks the set-up, and docs/models.md lists the providers."""


def say(who: str, text: str) -> None:
    colours = {"you": 36, "scripted model": 35, "lockstep": 32}
    label = f"{who:>14} |"
    if sys.stdout.isatty():
        label = f"\x1b[{colours[who]}m{label}\x1b[0m"
    for line in text.rstrip("\n").split("\n"):
        print(label, line, flush=True)


def describe(result: dict[str, Any]) -> str:
    if not result["ok"]:
        return f"Refused ({result['error']['code']}): {result['error']['message']}"
    if "outcome" in result:
        last_lines = "\n".join(result["output"].strip().split("\n")[-6:])
        return f"{last_lines}\nExit code {result.get('exitCode')}, on the {result['view']} view."
    if "diff" in result:
        return f"{result['diff']}Applied to the open buffer, as a versioned edit."
    return f"{result['totalLines']} lines, digest {result['digest'][:12]}."


class Narrator(Lockstep):
    def record(self, message: dict[str, Any]) -> None:
        super().record(message)
        if message.get("method") == "session/event":
            self.narrate(message["params"]["event"])

    @staticmethod
    def narrate(event: Event) -> None:
        data = event["data"]
        if event["type"] == "user.message":
            say("you", data["text"])
        elif event["type"] == "model.message":
            print()
            say("scripted model", data["text"])
        elif event["type"] == "approval.requested":
            say("you", f"Allow: {data['title']}")
        elif event["type"] == "tool.finished":
            say("lockstep", describe(data["result"]))


def story(server: Lockstep, sees_buffers: bool) -> list[Step]:
    buffer = server.editor.open("prices.py")

    def step(text: str, tool: str, **arguments: Any) -> Reply:
        return Reply(text, [Call(tool, arguments)])

    def patch(text: str, digest: str) -> Reply:
        return step(text, "apply_patch",
                    files=[{"path": "prices.py", "digest": digest, "edits": [FIX]}])

    def patch_while_typing(request: Request) -> Reply:
        say("you", f"(typing in prices.py, without saving) {TYPED.strip()}")
        server.editor.type(buffer, TYPED)
        server.request("document/digest", {"uri": buffer.uri})
        return patch("The discount is taken as cents. Patching.", request.last_result["digest"])

    def test_again(_: Request) -> Reply:
        if not sees_buffers:
            say("you", "(saving, since this machine's sandbox cannot show unsaved buffers)")
            server.editor.save(buffer)
        return step("Running the test again.", "run_command", command=TEST)

    return [
        step("Running the test.", "run_command", command=TEST),
        step("Reading prices.py.", "read_file", path="prices.py"),
        patch_while_typing,
        lambda request: patch("You typed meanwhile. Retrying on top of your change.",
                              request.last_result["error"]["files"][0]["digest"]),
        step("Leaving a note outside the project.", "apply_patch",
             files=[{"path": "../note.txt", "digest": None, "content": "Fixed.\n"}]),
        test_again,
        "The discount is now a percentage, and the test passes.",
    ]


def play(binary: str, folder: Path) -> None:
    project = folder / "project"
    shutil.copytree(Path(__file__).parent / "demo_project", project)
    env = scratch_environment(folder / "home")
    with ScriptedProvider() as model:
        server = Narrator([binary], project, env)
        try:
            server.initialize(model.settings())
            server.approve = "allow"
            sandbox = server.request("sandbox/status")
            if not sandbox["available"]:
                sys.exit(f"No sandbox, so no command can run: {sandbox['reason']}\n"
                         f"`{binary} doctor` gives the fix.")
            print(f"A scripted model at {model.url} drives the real server in {project}.\n"
                  f"Commands run under {sandbox['backend']}.\n")
            model.add(*story(server, sandbox["guarantees"]["buffersVisible"]))
            ending = server.prompt("Make the failing test pass.")
            results = [data["result"] for data in server.data("tool.finished")]
            text = next(iter(server.editor.buffers.values())).text
        finally:
            server.close()

    outcomes = [result.get("exitCode", result.get("error", {}).get("code")) for result in results]
    if outcomes != [1, None, "stale", None, "outside_workspace", 0] or TYPED not in text:
        sys.exit(f"The demo went wrong: {outcomes}, {ending}")
    print(f"\nYour typing is still in the buffer, beside the fix.\n\n"
          f"$ lockstep audit verify {server.session}", flush=True)
    subprocess.run([binary, "audit", "verify", server.session], cwd=project, env=env, check=True)
    print(f"\n{NEXT_STEPS}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="lockstep-demo-") as scratch:
        play(str(Path(sys.argv[1]).resolve()), Path(scratch).resolve())
