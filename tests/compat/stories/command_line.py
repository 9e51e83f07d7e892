"""A script that runs the subcommands: their flags, exit codes, and output for programs."""

import json
import re
import signal

from harness.provider import STALL, Call, HttpError
from harness.rpc import TIMEOUT

SUBCOMMANDS = ["serve", "acp", "run", "exec", "sessions", "audit show", "audit verify",
               "audit export", "doctor", "login", "trust", "proxy", "web", "install", "packages",
               "remove"]


def story(stage):
    def run(*words, input=""):
        done = stage.cli(*words, input=input)
        stage.note("exit codes", code=done.returncode,
                   words=[re.sub(r"^[0-9a-f]{16,}$", "ID", word) for word in words])
        return done

    for subcommand in SUBCOMMANDS:
        usage = run(*subcommand.split(), "--help").stdout
        flags = re.findall(r"(?<!\w)--?[a-z-]+", usage)
        stage.note("flags", of=subcommand, flags=sorted(set(flags)))
    stage.note("version", isNumbered=bool(re.match(r"lockstep \d+\.\d+", run("--version").stdout)))
    for words in (["help"], ["no-such-subcommand"], ["run"], ["run", "--mode", "reckless", "Go."],
                  ["run", "There is no model."], ["serve", "--stdio"]):
        run(*words)
    stage.configure(stage.provider.settings())
    turns(stage, run)
    commands(stage, run)
    audit(stage, run)
    set_up(stage, run)


def turns(stage, run):
    make = Call("apply_patch", {"files": [{"path": "a", "digest": None, "content": "a\n"}]}, "make")
    stage.provider.add(make, "Made.", Call("run_command", {"command": "rm a"}, "remove"), "Denied.",
                       "An answer.", HttpError(401), STALL)
    first = run("run", "--json", "--model", "scripted/model", "Scripted prompt")
    [listed] = run("sessions").stdout.splitlines()
    session, updated, title = listed.split("  ")
    stage.note("sessions", title=title, dated=bool(re.fullmatch(r"\d{4}-\d\d-\d\dT\S+Z", updated)))
    second = run("run", "--json", "--mode", "ask", "--resume", session, "-", input="Remove it.")
    for line in (first.stdout + second.stdout).splitlines():
        stage.note_event("run --json", json.loads(line))
    stage.note("run", stdout=run("run", "--resume", session, "Answer.").stdout)
    run("run", "--resume", session, "Fail.")
    run("run", "--resume", "0123456789abcdef", "Go.")
    stalled = stage.start("run", "--resume", session, "Wait.")
    stage.provider.wait_for_requests(7)
    stalled.send_signal(signal.SIGINT)
    stage.note("interrupted run", code=stalled.wait(TIMEOUT))
    stage.note_files("a")


def commands(stage, run):
    done = run("exec", "--", "sh", "-c", "cat a; echo error >&2; exit 3")
    stage.note("exec", stdout=done.stdout, stderr=done.stderr)
    stage.note("exec", stdout=run("exec", "echo", "--json", "$HOME").stdout)
    run("exec", "--", "no-such-program")


def audit(stage, run):
    session = stage.cli("sessions").stdout.split()[0]
    log = stage.state / "sessions" / session / "events.jsonl"
    head = json.loads(log.read_text().splitlines()[-1])["hash"]
    stage.note("audit verify", printsHead=head in run("audit", "verify", session).stdout)
    stage.note("audit show", tellsPrompt="Remove it." in run("audit", "show", session).stdout)
    run("audit", "verify", session, "--head", head)
    run("audit", "verify", session, "--head", "0" * 64)
    run("audit", "export", session)
    stage.note("audit export", byDefaultName=(stage.root / f"{session}.audit.jsonl").exists())
    run("audit", "export", session, "-o", "signed", "--key", str(stage.state / "audit/key.pem"))
    first, *lines = run("audit", "export", session, "--output", "-").stdout.splitlines()
    header = json.loads(first)
    stage.note("audit export", signature=header["signature"], holdsLog=lines == log.read_text(
        ).splitlines(), export={name: value if name == "format" else type(value).__name__
                                for name, value in header["export"].items()})
    run("audit", "verify", "signed", "--key", str(stage.state / "audit/key.pub"))
    run("audit", "verify", session, "--against", "signed")
    run("audit", "show", "signed")
    log.write_text(log.read_text().replace("Remove it.", "Keep it."))
    run("audit", "verify", session)


def set_up(stage, run):
    run("login", "scripted", input="fake-key-0123456789\n")
    run("login", "scripted", "--remove")
    run("trust")
    stage.write({".lockstep/config.json": "{}"})
    for flag in ("--yes", "-y", "--revoke"):
        run("trust", flag)
    run("doctor")
    package = stage.scratch / "toolkit"
    stage.write({"prompts/tidy.md": "Tidy up.\n"}, package)
    stage.commit(package)
    run("install", str(package))
    run("install", "--yes", f"{package}@main")
    stage.note("packages --json", output=json.loads(run("packages", "--json").stdout))
    for words in (["packages"], ["remove", "toolkit"], ["remove", "toolkit"]):
        run(*words)
