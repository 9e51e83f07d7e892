"""`lockstep diff`, `undo`, `redo` and `fork`, and the options of `run` that scripts use."""

import subprocess

import pytest
from harness.provider import Call
from harness.rpc import TIMEOUT


@pytest.fixture
def edited(cli, configure, provider, workspace):
    """Runs one turn that changes two files, and returns its result."""
    configure(provider.settings())
    (workspace / "sub").mkdir()
    (workspace / "a.txt").write_text("one\n")
    provider.add(Call("run_command", {"command": "echo two > a.txt; echo new > sub/b.txt"}))
    provider.default = "Done."
    done = cli("run", "Change them.")
    assert done.returncode == 0, done.stderr
    return done


def test_a_turn_is_reviewed_from_a_subfolder(edited, cli, workspace):
    sub = workspace / "sub"
    assert "2 files changed" in edited.stderr and "added    sub/b.txt +1 -0" in edited.stderr
    [line] = cli("sessions", cwd=sub).stdout.splitlines()
    assert "-one\n+two\n" in cli("diff", line[:5], cwd=sub).stdout

    for words, code in ((["--dry-run"], 0), ([], 1)):
        done = cli("undo", *words, cwd=sub)
        assert (done.returncode, (workspace / "a.txt").read_text()) == (code, "two\n")
        assert "-two\n+one\n" in done.stdout
    assert "--yes" in done.stderr

    assert cli("undo", "--yes", "--path", "b.txt", cwd=sub).returncode == 0
    assert not (sub / "b.txt").exists() and (workspace / "a.txt").read_text() == "two\n"
    assert cli("redo", "--yes", cwd=sub).returncode == 0
    assert (sub / "b.txt").read_text() == "new\n"


def test_a_move_counts_as_one_file(edited, cli, provider):
    provider.add(Call("run_command", {"command": "mv a.txt moved.txt"}))
    assert cli("run", "--continue", "Move it.").returncode == 0
    assert cli("turns").stdout.splitlines()[-1].split("  ")[1:] == ["1 file", "Move it."]


def test_redo_takes_a_path(edited, cli, workspace):
    assert cli("undo", "--yes").returncode == 0
    assert cli("redo", "--yes", "--path", "a.txt").returncode == 0
    assert (workspace / "a.txt").read_text() == "two\n" and not (workspace / "sub/b.txt").exists()
    assert cli("redo", "--yes").returncode == 0
    assert (workspace / "sub/b.txt").exists()


def test_a_conflict_is_named_and_fails(edited, cli, workspace):
    (workspace / "a.txt").write_text("mine\n")
    done = cli("undo", "--yes")
    assert done.returncode == 1 and "Left as it is: a.txt" in done.stderr
    assert (workspace / "a.txt").read_text() == "mine\n" and not (workspace / "sub/b.txt").exists()


def test_another_projects_session_is_not_undone_here(edited, cli, scratch, workspace):
    session = cli("sessions").stdout.split()[0]
    (scratch / "other").mkdir()
    (scratch / "other/a.txt").write_text("two\n")
    assert "no sessions yet" in cli("undo", "--yes", cwd=scratch / "other").stderr
    assert str(workspace) in cli("undo", session, "--yes", cwd=scratch / "other").stderr
    assert (scratch / "other/a.txt").read_text() == "two\n"
    assert "no session" in cli("diff", "zz").stderr


def test_continue_and_fork(edited, cli, provider, workspace):
    assert cli("run", "--continue", "More.", cwd=workspace / "sub").returncode == 0
    assert "Change them." in provider.requests[-1].text
    assert "began in" not in cli("audit", "show", cli("sessions").stdout.split()[0]).stdout
    fork = cli("fork").stdout.strip()
    assert fork in cli("run", "--resume", fork[:8], "Again.").stderr
    assert "More." in provider.requests[-1].text


def test_attachments(edited, cli, provider, scratch, workspace):
    (scratch / "notes.txt").write_text("OUTSIDE")
    done = cli("run", "--attach", "-", "--attach", "../a.txt", "--attach", scratch / "notes.txt",
               "--continue", "Look.", input="PIPED", cwd=workspace / "sub")
    assert done.returncode == 0, done.stderr
    assert all(text in provider.requests[-1].prompt for text in ("PIPED", "two", "OUTSIDE"))

    assert "cannot be attached" in cli("run", "--attach", "missing.txt", "Look.").stderr
    assert "only once" in cli("run", "--attach", "-", "-", input="x").stderr


def test_input_that_nobody_reads_gets_a_warning(edited, binary, provider, scratch, workspace, env):
    (scratch / "input").write_text("UNREAD")
    with (scratch / "input").open() as given:
        done = subprocess.run([binary, "run", "Review this."], stdin=given, cwd=workspace, env=env,
                              text=True, capture_output=True, timeout=TIMEOUT)
        assert given.read() == "UNREAD"
    assert "--attach -" in done.stderr and "UNREAD" not in provider.requests[-1].text
    assert "--attach" not in edited.stderr


def test_a_turn_is_named_and_one_that_was_reverted_by_hand_is_passed(edited, cli, provider,
                                                                     workspace):
    for name in ("second", "third"):
        provider.add(Call("run_command", {"command": f"touch {name}"}))
        assert cli("run", "--continue", f"Make {name}.").returncode == 0
    turns = [line.split("  ") for line in cli("turns").stdout.splitlines()]
    assert [turn[1:] for turn in turns] == [
        ["2 files", "Change them."], ["1 file", "Make second."], ["1 file", "Make third."]]
    shown = cli("diff", "--turn", turns[0][0]).stdout
    assert "+two" in shown and "second" not in shown
    assert cli("undo", "--yes", "--turn", turns[0][0][5:11]).returncode == 0
    assert (workspace / "a.txt").read_text() == "one\n"
    assert "lockstep turns" in cli("undo", "--turn", "nope").stderr

    (workspace / "third").unlink()
    assert "gone already" in cli("undo", "--yes").stderr
    assert "Undone: second" in cli("undo", "--yes").stderr
