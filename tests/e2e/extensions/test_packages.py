"""`lockstep install`, `packages` and `remove`, with local repositories."""

import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest
from harness.rpc import TIMEOUT

GATE = Path(__file__).resolve().parents[3] / "examples/extensions/deny_destructive.py"


def manifest(**extension):
    entry = {"command": sys.executable, "args": ["gate.py"], "timeout": 60, **extension}
    return {"lockstep-package.json": json.dumps({"name": "kit", "extensions": {"gate": entry}}),
            "gate.py": GATE.read_text()}


def installed(cli):
    return json.loads(cli("packages", "--json").stdout)["packages"]


def test_a_package_is_shown_installed_used_and_removed(cli, serve, repository, state, home):
    (home / "data").mkdir()
    made = repository({**manifest(hooks=["tool_call"], permissions={"read": ["~/data"]}),
                       "skills/db/SKILL.md": "---\ndescription: Migrate.\n---\nSteps.",
                       "prompts/tidy.md": "Tidy up."})
    unconfirmed = cli("install", made.url)
    assert unconfirmed.returncode == 1 and "--yes" in unconfirmed.stderr
    for shown in (made.head, "gate.py", "deny tool calls", "read ~/data", "skill db", "/tidy"):
        assert shown in unconfirmed.stdout
    assert list((state / "packages").iterdir()) == []

    assert cli("install", made.url, "--yes").returncode == 0
    assert [(one["name"], one["commit"]) for one in installed(cli)] == [("kit", made.head)]
    assert all(path.stat().st_mode & 0o077 == 0 for path in state.rglob("*"))
    server = serve()
    assert '"kit-gate" forbids' in server.call("run_command", command="rm -r x")["error"]["message"]
    assert server.call("run_command", command=f"ls {state}/packages/kit")["exitCode"] != 0
    assert "Steps." in server.call("read_skill", name="db")["content"]
    assert [one["name"] for one in server.request("prompt/list")["prompts"]] == ["tidy"]

    assert cli("remove", "kit").returncode == 0
    assert installed(cli) == [] and list((state / "packages").iterdir()) == []
    assert serve().call("run_command", command="rm -r x")["ok"]
    assert "no package" in cli("remove", "../packages").stderr


@pytest.mark.parametrize("typed, count", [(b"y\n", 1), (b"\n", 0)])
def test_at_a_terminal_it_asks(binary, cli, env, workspace, repository, typed, count):
    made = repository({"prompts/p.md": "One."})
    keyboard, terminal = pty.openpty()
    os.write(keyboard, typed)
    done = subprocess.run([binary, "install", made.url], cwd=workspace, env=env, stdin=terminal,
                          capture_output=True, text=True, timeout=TIMEOUT)
    os.close(keyboard)
    os.close(terminal)
    assert "Install it?" in done.stdout and len(installed(cli)) == count


def test_it_is_pinned_to_the_commit_that_the_ref_named(cli, serve, repository, state):
    first = repository({"prompts/p.md": "One."})
    first.git("tag", "-a", "-m", "Tag", "v1")
    first.git("branch", "feature/x")
    assert cli("install", "-y", "../toolkit/").returncode == 0
    second = repository({"prompts/p.md": "Two."})
    assert serve().request("prompt/list")["prompts"][0]["description"] == "One."
    for ref, commit in (("main", second.head), ("v1", first.head), ("main", second.head),
                        ("feature/x", first.head), (second.head, second.head),
                        (first.head[:9], first.head)):
        assert cli("install", "-y", f"{first.path}@{ref}").returncode == 0
        assert [one["commit"] for one in installed(cli)] == [commit]
    assert "Cannot fetch v2" in cli("install", "-y", f"{first.path}@v2").stderr
    assert {path.name for path in (state / "packages/toolkit").iterdir()} == {
        first.head, "package.json"}


def test_nothing_runs_at_install_time(cli, repository, home, scratch, state, write_files):
    ran = scratch / "ran"
    inner = repository({"inner.txt": "x"}, name="inner")
    made = repository({**manifest(command="touch", args=[str(ran)]), "prompts/p.md": "$Id$\n",
                       ".gitattributes": "* filter=mark ident eol=crlf\n"})
    made.git("-c", "protocol.file.allow=always", "submodule", "add", inner.url, "sub")
    (made.path / "prompts/link.md").symlink_to(home / ".gitconfig")
    made = repository({})
    for hook in ("post-checkout", "reference-transaction", "post-index-change"):
        write_files(home, {f"hooks/{hook}": f"#!/bin/sh\ntouch {ran}\n"})
        (home / "hooks" / hook).chmod(0o755)
    (home / ".gitconfig").write_text(
        f'[core]\nhooksPath = {home}/hooks\n[filter "mark"]\nsmudge = "touch {ran}; cat"\n'
        '[submodule]\nrecurse = true\n[protocol "file"]\nallow = always\n')

    done = cli("install", "-y", f"{made.url}@{made.head[:9]}")
    assert done.returncode == 0 and "left out: prompts/link.md, sub" in done.stdout
    folder = state / "packages/kit" / made.head
    assert not ran.exists() and not (folder / "sub").exists()
    assert {path.name: path.read_bytes() for path in (folder / "prompts").iterdir()} == {
        "p.md": b"$Id$\n"}
    made.git("clone", "-q", made.url, str(scratch / "control"))
    assert ran.exists()


def test_its_extension_also_runs_under_landlock(cli, serve, repository):
    cli("install", "-y", repository(manifest(hooks=["tool_call"])).url)
    server = serve({"sandbox": {"backend": "landlock"}})
    if not server.request("sandbox/status")["available"]:
        pytest.skip("Landlock is not available")
    assert '"kit-gate" forbids' in server.call("run_command", command="rm -r x")["error"]["message"]


def test_it_may_take_only_the_hooks_that_were_shown(cli, repository):
    assert "deny tool calls" not in cli("install", "-y", repository(manifest()).url).stdout
    assert "`hooks` setting does not allow" in cli("doctor").stdout


@pytest.mark.parametrize("files, complaint", [
    ({"README.md": "Hello."}, "is not a package"),
    ({"lockstep-package.json": "{"}, "lockstep-package.json is wrong"),
    ({"lockstep-package.json": '{"format": 2}'}, "newer Lockstep"),
    ({"lockstep-package.json": '{"name": "../up"}'}, "`name` must be"),
    (manifest(permissions={"git": True}), "permissions.git` is unknown"),
])
def test_a_wrong_package_is_refused(cli, repository, state, files, complaint):
    done = cli("install", "-y", repository(files).url)
    assert done.returncode == 1 and complaint in done.stderr
    assert list((state / "packages").iterdir()) == []


@pytest.mark.parametrize("source", ["ext::true", "other://x/y", "../toolkit@-x", "../toolkit@a:b"])
def test_a_wrong_source_is_refused_before_git_runs(cli, state, source):
    done = cli("install", "-y", source)
    assert done.returncode == 1 and "ive a " in done.stderr and not (state / "packages").exists()


def test_a_folder_that_is_no_repository_is_named_as_such(cli, workspace):
    done = cli("install", "-y", workspace)
    assert done.returncode == 1 and "git init" in done.stderr


def test_another_source_cannot_take_its_name(cli, repository):
    cli("install", "-y", repository(manifest()).url)
    done = cli("install", "-y", repository(manifest(), name="impostor").url)
    assert done.returncode == 1 and "lockstep remove kit" in done.stderr


def test_a_damaged_record_stops_work_until_it_is_removed(cli, serve, repository, state):
    cli("install", "-y", repository(manifest(hooks=["tool_call"])).url)
    (state / "packages/kit/package.json").write_text('{"format": 2}')
    assert "lockstep remove kit" in serve().call("list_files")["error"]["message"]
    assert cli("packages").returncode == 1
    assert cli("remove", "kit").returncode == 0
    assert serve().call("list_files")["ok"]
