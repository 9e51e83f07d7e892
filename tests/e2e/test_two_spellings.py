"""A workspace on a disk that ignores case, as those of macOS and Windows do."""

import os
import subprocess

import pytest
from review_support import edit, run, undo, write


@pytest.fixture
def workspace(scratch, require_program):
    """On exFAT through FUSE, unless the scratch folder is on such a disk already."""
    disk, image = scratch / "disk", scratch / "image"
    disk.mkdir()
    mounted = not (scratch / "DISK").exists()
    if mounted:
        if os.geteuid() != 0 or not os.path.exists("/dev/fuse"):
            pytest.skip("a disk that ignores case needs root and FUSE")
        with image.open("wb") as file:
            file.truncate(8 << 20)
        subprocess.run([require_program("mkfs.exfat"), image], check=True, capture_output=True)
        require_program("mount.exfat-fuse")
        done = subprocess.run(["mount", "-t", "exfat-fuse", "-o", "loop", image, disk],
                              capture_output=True, text=True)
        if done.returncode != 0:
            pytest.skip(f"exFAT cannot be mounted here: {done.stderr}")
    write(disk / "Project", {"README.md": "one\n", "Src/Äpfel.c": "one\n", "Доки/Я": "one\n"})
    yield disk / "Project"
    if mounted:
        subprocess.run(["umount", "--lazy", disk], check=True)


@pytest.fixture
def server(serve):
    started = serve()
    started.approve = "allow"
    return started


def names(folder):
    return sorted(path.name for path in folder.iterdir() if path.is_file())


@pytest.mark.parametrize("listed, opened, patched", [
    ("README.md", "README.md", "readme.md"),
    ("README.md", "readme.md", "Readme.MD"),
    ("README.md", "../PROJECT/README.md", "../project/readme.md"),
    ("Src/Äpfel.c", "Src/Äpfel.c", "src/äpfel.c"),
    ("Доки/Я", "Доки/Я", "доки/я"),
])
def test_a_patch_reaches_the_unsaved_buffer(server, workspace, listed, opened, patched):
    buffer = server.editor.open(os.path.normpath(workspace / opened))
    server.editor.type(buffer, "typed\n")
    edit(server, patched, ("one", "two"))
    assert (buffer.text, (workspace / listed).read_text()) == ("two\ntyped\n", "one\n")
    assert undo(server) == ([listed], [])
    assert buffer.text == "one\ntyped\n"


def test_a_buffer_that_has_no_file_yet_is_found_too(server, workspace):
    buffer = server.editor.open("New.txt", "")
    server.editor.type(buffer, "typed\n")
    edit(server, "new.txt", ("typed", "patched"))
    assert (buffer.text, names(workspace)) == ("patched\n", ["README.md"])


def test_a_closed_file_keeps_its_name_and_has_one_history(server, workspace):
    edit(server, "readme.md", ("one", "two"))
    edit(server, "README.MD", ("two", "three"))
    assert names(workspace) == ["README.md"]
    assert [file["path"] for file in server.ask("session/diff")["files"]] == ["README.md"]
    assert undo(server) == undo(server) == (["README.md"], [])
    assert (workspace / "README.md").read_text() == "one\n"


def test_a_move_that_changes_only_the_case_is_left_to_a_command(server, workspace):
    digest = server.call("read_file", path="README.md")["digest"]
    result = server.call("apply_patch",
                         files=[{"path": "README.md", "digest": digest, "moveTo": "readme.md"}])
    assert "ignores case" in result["error"]["message"]
    run(server, "mv README.md between && mv between readme.md")
    assert names(workspace) == ["readme.md"]
    undo(server)
    assert (workspace / "README.md").read_text() == "one\n"


def test_undo_never_loses_a_file_whose_name_changed_only_in_case(server, workspace):
    # Whether the old name is looked at before the second move is a matter of timing.
    for number in range(15):
        write(workspace, {f"NOTE{number}": "mine\n"})
        run(server, f"mv NOTE{number} between && mv between note{number}")
        undo(server)
        assert (workspace / f"NOTE{number}").read_text() == "mine\n"


def test_bubblewrap_does_not_claim_to_guard_names_there(serve, workspace):
    server = serve({"sandbox": {"backend": "bubblewrap"}})
    status = server.request("sandbox/status")
    if not status["available"]:
        pytest.skip(status["reason"])
    assert not status["guarantees"]["secretsHidden"] and not status["guarantees"]["gitProtected"]
    assert "ignores case" in status["reason"]
    server.approve = "deny"
    assert server.call("run_command", command="true")["error"]["code"] == "denied"
