"""A root that was opened through a symbolic link goes by that name in the sandbox too."""

import shutil
import tempfile
from pathlib import Path

import pytest
from sandbox_box import SECRET


@pytest.fixture(params=["home", "deep in home", "beside the root", "tmp", "var/tmp"])
def place(request, home, workspace):
    """A folder for the link, in each kind of place that the sandbox makes up."""
    if request.param in ("tmp", "var/tmp"):
        folder = Path(tempfile.mkdtemp(dir="/" + request.param))
        yield folder
        shutil.rmtree(folder)
    else:
        folder = {"home": home, "deep in home": home / "a/b"}.get(request.param, workspace.parent)
        folder.mkdir(parents=True, exist_ok=True)
        yield folder


def test_the_editors_name_works_and_opens_nothing_else(best_box, place):
    box, link = best_box, place / "linked"
    link.symlink_to(box.workspace)
    box.write(place / "neighbour")
    box.write(".env")
    box.write(".envrc", "true\n")
    box.workspace = link
    # Later commands share their mounts, and must not depend on what an earlier one left.
    for number in range(4):
        box.output(f"echo {number} > {link}/made")
        assert box.read("made") == f"{number}\n"
        box.run(f"ln -sfn /usr {link}")
    assert not box.leaks(f"cat {place}/neighbour")
    assert not box.leaks(f"cat {link}/.env")
    assert not box.changes(link / ".envrc")


def test_a_link_above_the_root_shows_only_the_root(best_box, home, workspace):
    box = best_box
    (home / "work").symlink_to(workspace.parent)
    box.write(workspace.parent / "neighbour")
    box.write("a", "inside")
    box.workspace = home / "work" / workspace.name
    assert box.output(f"cat {box.workspace}/a") == "inside"
    assert not box.leaks(f"cat {home}/work/neighbour")


def test_names_follow_the_workspace_folders(best_box, scratch, home, workspace):
    box, first, second = best_box, home / "first", scratch / "second"
    first.symlink_to(workspace)
    second.symlink_to(box.write(scratch / "other/b", "two").parent)
    box.write("a", "one")
    box.workspace = first
    for change, expected in (("added", True), ("removed", False)):
        event = {"added": [], "removed": [], change: [{"uri": second.as_uri(), "name": "second"}]}
        box.server.notify("workspace/didChangeWorkspaceFolders", {"event": event})
        assert box.output(f"cat {first}/a") == "one"
        assert (box.run(f"cat {second}/b")["output"] == "two") == expected


def test_exec_takes_the_shells_name_only_if_it_is_the_current_folder(best_box, cli, env, home):
    best_box.require("homeHidden")
    best_box.write("a", "inside")
    (home / "linked").symlink_to(best_box.workspace)
    env["PWD"] = str(home / "linked")
    assert cli("exec", "--", "cat", home / "linked/a").stdout == "inside"
    secret = best_box.write(home / "elsewhere/secret")
    env["PWD"] = str(secret.parent)
    stale = cli("exec", "--", "cat", "a", secret).stdout
    assert stale == "inside" and SECRET not in stale
