"""`lockstep diff`, `undo`, `redo` and `fork`, and the options of `run` that scripts use."""

import os
import shutil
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


def tree(folder):
    """Each file's link or bytes, and whether it is executable."""
    return {str(path.relative_to(folder)): os.readlink(path) if path.is_symlink()
            else (path.read_bytes(), path.stat().st_mode & 0o100)
            for path in folder.rglob("*")
            if ".git" not in path.parts and (path.is_symlink() or path.is_file())}


@pytest.mark.parametrize("folder", [".", "part"])
def test_the_diff_round_trips_through_git(cli, configure, provider, binary, scratch, workspace, env,
                                          folder):
    configure(provider.settings())
    here = workspace / folder
    here.mkdir(exist_ok=True)
    for name in ("a", "b", "old name", "edited", "gone", "to link", "mode only", 'q"uote'):
        (here / name).write_text("".join(f"{name} {line}\n" for line in range(9)))
    (here / "was empty").touch()
    (here / "latin").write_bytes(b"caf\xe9\r\n")
    (here / "link").symlink_to("a")
    (here / "dead link").symlink_to("b")
    subprocess.run(["git", "init", "-q"], cwd=workspace, env=env, check=True)
    copy = shutil.copytree(workspace, scratch / "copy", symlinks=True)
    provider.add(Call("run_command", {"command": """set -e
        chmod +x a 'mode only'; echo z >> b; mv 'old name' 'new name'; mkdir d; mv edited d/é
        printf more >> d/é; chmod +x d/é; rm gone 'was empty' 'dead link'; touch 'is empty'
        echo new > 'new script'; chmod +x 'new script'; ln -sfn b link; ln -s a 'new link'
        ln -sf a 'to link'; echo z >> 'q"uote'; echo z >> latin; echo done"""}), "Done.")
    assert cli("run", "Go", cwd=here).returncode == 0
    assert (here / "to link").is_symlink()

    patch = subprocess.run([binary, "diff"], cwd=here, env=env, capture_output=True, check=True,
                           timeout=TIMEOUT).stdout
    assert b"old name\nrename to " in patch and b"old name 0" not in patch
    before = tree(copy)
    subprocess.run(["git", "apply"], input=patch, cwd=copy / folder, env=env, check=True)
    assert tree(copy) == tree(workspace)
    subprocess.run(["git", "apply", "-R", "--exclude", "*to link"], input=patch, cwd=copy, env=env,
                   check=True)
    changed = {name for name, file in tree(copy).items() if before.get(name) != file}
    assert changed == {os.path.normpath(f"{folder}/to link")}


def test_diff_takes_a_path_and_names_what_a_patch_cannot_hold(edited, cli, provider, workspace):
    provider.add(Call("run_command", {"command": "echo x > subway; head -c 9 /dev/zero > zeros"}))
    assert cli("run", "--continue", "More.").returncode == 0
    for path, cwd in (("sub", workspace), ("./sub/", workspace), (".", workspace / "sub")):
        shown = cli("diff", "--path", path, cwd=cwd).stdout
        assert shown.count("diff --git") == 1 and "+++ b/sub/b.txt" in shown
    assert "no changes there" in cli("diff", "--path", "su").stderr
    done = cli("diff")
    assert "# zeros is binary" in done.stdout and "cannot hold it: zeros" in done.stderr


def test_a_run_in_a_subfolder_is_one_of_the_projects_sessions(edited, cli, provider, workspace):
    sub, other = workspace / "sub", workspace / "other"
    other.mkdir()
    provider.add(Call("run_command", {"command": "echo c > c.txt"}))
    assert cli("run", "Below.", cwd=sub).returncode == 0
    titles = {cwd: [line.split("  ", 2)[2] for line in cli("sessions", cwd=cwd).stdout.splitlines()]
              for cwd in (workspace, sub, other)}
    assert titles == {workspace: ["Below.  (in sub)", "Change them."],
                      sub: ["Below.", "Change them.  (in ..)"], other: ["Change them.  (in ..)"]}
    assert "+++ b/sub/c.txt" in cli("diff").stdout
    assert cli("undo", "--yes").returncode == 0
    assert not (sub / "c.txt").exists() and (sub / "b.txt").exists()

    provider.add(Call("run_command", {"command": "touch where"}))
    assert cli("run", "--continue", "At the top.").returncode == 0
    assert (workspace / "where").exists()


def test_a_session_that_is_resumed_from_above_undoes_each_turn_where_it_was_made(
        edited, cli, provider, workspace):
    sub = workspace / "sub"
    provider.add(Call("run_command", {"command": "rm b.txt"}))
    assert cli("run", "Below.", cwd=sub).returncode == 0
    session = cli("sessions").stdout.split()[0]
    provider.add(Call("run_command", {"command": "rm a.txt"}))
    assert cli("run", "--resume", session, "At the top.").returncode == 0
    assert "--- a/sub/b.txt" in cli("diff", session).stdout

    def present():
        return sorted(str(path.relative_to(workspace)) for path in workspace.rglob("?.txt"))

    assert present() == []
    assert cli("undo", session, "--yes").returncode == 0 and present() == ["a.txt"]
    assert cli("undo", session, "--yes").returncode == 0 and present() == ["a.txt", "sub/b.txt"]


def test_diff_leaves_a_torn_log_alone_and_undo_says_what_it_did(edited, cli, state):
    [log] = state.glob("sessions/*/events.jsonl")
    torn = log.read_bytes()[:-3] + b"x}"
    log.write_bytes(torn)
    done = cli("diff")
    assert "+two" in done.stdout and "torn or altered" in done.stderr
    assert log.read_bytes() == torn and cli("audit", "verify", log.parent.name).returncode == 1
    said = cli("undo", "--dry-run").stderr
    [kept] = log.parent.glob("torn-*")
    assert str(kept) in said


def test_audit_takes_the_start_of_an_id(edited, cli, workspace):
    session = cli("sessions").stdout.split()[0]
    assert cli("audit", "verify", session[:6]).stdout.startswith("OK")
    assert "Change them." in cli("audit", "show", session[:6]).stdout
    assert cli("audit", "export", session[:6]).stdout == f"{session}.audit.jsonl\n"
    for command in ("verify", "show", "export"):
        said = cli("audit", command, "zz").stderr
        assert "`lockstep sessions`" in said and "session/list" not in said
