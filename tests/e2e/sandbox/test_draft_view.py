"""A draft's view: it keeps what it began with, and nothing that it does reaches the real files."""

import os
import signal
import subprocess
import sys

import pytest
from harness.rpc import RpcError
from harness.waiting import eventually
from sandbox_box import SECRET, Box, python, succeeded

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="drafts need Linux")

#: Every file with its mode and content, but git's own.
TREE = ("find . -name .git -prune -o -printf '%p %y %m %l\\n' -type f -exec cat {} ';' | sort")
GIT = {"git": True}


@pytest.fixture
def draft(make_box):
    """An ordinary user's, on a repository. It starts at its first command."""
    box = make_box("draft", "ordinary")
    box.make_repository()
    box.control("mkdir -p src/deep docs; echo a > src/a; echo b > src/deep/b; echo c > docs/c;"
                "echo 'echo run' > run.sh; chmod +x run.sh; ln -s src/a link;"
                "printf 'build\\n*.o\\n' > .gitignore; git add -A; git commit -qm Second;"
                "echo uncommitted > new.txt")
    return box


def restart(box, meanwhile="true"):
    """Kills the window and the draft's process, and opens the draft again."""
    holder, window = box.holder(), box.server
    os.kill(window.process.pid, signal.SIGSTOP)
    os.kill(holder, signal.SIGKILL)
    window.kill()
    box.control(meanwhile)
    Box.start(box).attach(box.draft)


def real_files(box):
    """Git's too. Links to them may come and go."""
    return box.control(f"cd {box.scratch}; find . -path ./home -prune -o -type f -print0 |"
                       "sort -z | xargs -0 sha1sum")


USERS_CHANGES = """
echo in place >> tracked.txt; sed -i s/a/replaced/ src/a; rm new.txt; chmod -x run.sh
ln -sfn docs link; echo added > src/added; mkdir -p fresh/folder; echo added > fresh/folder/file
rm -r docs; echo now a file > docs; mv src/deep src/moved; rm .gitignore; mkdir .gitignore
echo '*' > src/.gitignore"""


@pytest.mark.parametrize("when", ["open", "killed"])
def test_nothing_that_the_user_does_to_tracked_files_shows(draft, when):
    at_start = draft.output(TREE)
    assert at_start == draft.control(TREE)
    restart(draft, USERS_CHANGES) if when == "killed" else draft.control(USERS_CHANGES)
    assert draft.output(TREE) == at_start
    assert draft.output("git status --short") == "?? new.txt\n"
    assert draft.server.call("read_file", path="src/deep/b")["ok"]
    draft.control("rm -rf .gitignore docs; git checkout -q .; git clean -fdq")
    assert draft.output(TREE) == at_start
    for method in ("session/diff", "draft/diff"):
        assert draft.server.ask(method)["files"] == []


def test_a_running_command_keeps_its_files_and_is_not_blamed_for_the_pins(make_box):
    draft = make_box("draft")
    draft.control("mkdir src; echo a > src/a; echo b > src/b")
    running = draft.server.start_call("run_command", command=(
        "cd src; touch waiting; until test -e ../go; do sleep 0.02; done; echo more >> a; cat a b"))
    eventually(draft.seen("src/waiting").exists)
    draft.control("echo in place >> src/a; rm -r src; mkdir src; echo other | tee src/a > src/c")
    eventually(lambda: b"p src\0" in (draft.state / "pinned").read_bytes())
    draft.seen("go").touch()
    assert running.wait()["output"] == "a\nmore\nb\n"
    assert draft.output("ls src") == "a\nb\nwaiting\n"
    changed = [one["path"] for data in draft.server.data("files.changed") for one in data["files"]]
    assert sorted(changed) == ["src/a", "src/waiting"]
    assert "src/ was deleted in the workspace" in draft.notices()


def test_a_kill_while_a_folder_is_being_pinned_loses_none_of_it(draft):
    draft.control("mkdir many; cd many; touch $(seq 1000)")
    draft.output("true")
    holder = draft.holder()
    (draft.workspace / "many").rename(draft.scratch / "many")
    eventually((draft.state / "layers/0/upper/many/1").exists)
    os.kill(holder, signal.SIGSTOP)
    restart(draft)
    assert draft.output("ls -A many | wc -l") == "1000\n"
    assert draft.server.ask("draft/diff")["files"] == []


def test_rules_that_the_user_writes_during_a_pin_let_no_new_file_in(draft):
    draft.control("mkdir many; cd many; touch $(seq 500)")
    draft.output("true")
    holder = draft.holder()
    os.kill(holder, signal.SIGSTOP)
    draft.control("touch docs/added; mv many ..")
    os.kill(holder, signal.SIGCONT)
    eventually((draft.state / "layers/0/upper/many/1").exists)
    (draft.workspace / "docs/.gitignore").write_text("*\n")
    assert draft.output("ls -A docs") == "c\n"


def test_what_the_draft_has_deleted_stays_deleted_when_the_user_switches_back(draft):
    draft.control("git branch empty HEAD~")
    draft.output("true")
    draft.control("git checkout -q empty")
    draft.output("rm run.sh src/a && rm -r docs && mv src/deep deep")
    wanted = draft.output(TREE)
    draft.control("git checkout -q main")
    assert draft.output(TREE) == wanted
    restart(draft, "git checkout -q empty; git checkout -q main")
    assert draft.output(TREE) == wanted


def test_unsaved_and_new_buffers_are_there_from_the_start(draft):
    draft.control("mkdir build; echo saved > build/notes; echo KEY=saved > .env")
    window = Box.start(draft)
    for name, text in [("src/a", None), ("never/saved", ""), ("build/notes", None), (".env", None)]:
        window.editor.type(window.editor.open(name, text), SECRET if name == ".env" else "typed\n")
    draft.draft = window.new_session(draft=True)
    assert draft.output("cat src/a never/saved build/notes") == "a\ntyped\ntyped\nsaved\ntyped\n"
    draft.output("test src/a -nt new.txt")
    assert draft.control("cat src/a; ls never || true") == "a\n"
    assert SECRET.encode() not in (draft.state / "snapshot").read_bytes()


def test_ignored_files_show_through_and_new_secrets_among_them_are_hidden(draft):
    draft.control("mkdir -p build/out; echo old > build/out/app")
    assert draft.output("cat build/out/app; cat build/out/.env 2>/dev/null || true") == "old\n"
    draft.control(f"rm -r build; mkdir -p build/out; echo new > build/out/app;"
                  f"echo {SECRET} > build/out/.env")
    assert draft.output("cat build/out/app") == "new\n"
    assert not draft.leaks("cat build/out/.env")
    # The folder is another now, and is still watched.
    draft.output(f"echo {SECRET} > build/out/id_rsa")
    assert SECRET not in draft.run("cat build/out/id_rsa")["output"]


def test_a_build_is_warm_and_the_users_later_build_does_not_pass_for_the_drafts(
        draft, require_program):
    require_program("make")
    draft.write("Makefile", "all: build/a build/b\nbuild/a: src/a\n\t@cp $< $@; echo $@\n"
                            "build/b: src/deep/b\n\t@cp $< $@; echo $@\n")
    draft.control("mkdir build; touch -d 2001-01-01 src/a src/deep/b; make")
    assert draft.output("make -s") == ""
    draft.output("echo draft > src/a")
    draft.control("make -B")
    assert draft.output("make -s; cat build/a") == "build/a\ndraft\n"
    assert draft.output("make -s") == ""
    draft.control("echo user > src/deep/b")
    draft.output("true")
    draft.control("make -B")
    assert draft.output("make >/dev/null; cat build/a build/b") == "draft\nb\n"


@pytest.mark.parametrize("output", ["build/a", "a.o"])
def test_a_command_that_runs_beside_the_users_build_proves_nothing(draft, require_program, output):
    require_program("make")
    draft.write("Makefile", f"test: {output}\n\t@! grep broken $<\n{output}: src/a\n\t@cp $< $@\n")
    draft.control("mkdir build")
    draft.output("echo broken > src/a")
    server = draft.server
    running = server.start_call("run_command", command=(
        f"echo waiting; until ls build . | grep -qx {output.split('/')[-1]} && test -s {output}; "
        "do sleep 0.02; done; make -s test"))
    server.wait_until(lambda: "waiting" in server.streamed("output"))
    draft.control("sleep 0.02; make -s test")  # A file's time lags the clock by up to a tick.
    result = running.wait()
    assert (result["exitCode"], result["besideBuild"]) == (0, True)
    assert server.ask("session/evidence")["tests"]["verdict"] == "unknown"
    said = server.ask("draft/merge", dryRun=True)["message"]
    assert "You built while it ran" in said and "changed since" not in said
    again = server.call("run_command", command="make -s test")
    assert (again["exitCode"], again.get("besideBuild")) == (2, None)
    assert server.ask("session/evidence")["tests"]["verdict"] == "failed"


def test_folders_can_be_renamed_and_that_can_be_undone(draft):
    before = draft.output(TREE)
    draft.output("rm src/a")
    draft.output(python("import os; os.rename('src', 'lib')"))
    assert draft.output("find lib src 2>/dev/null | sort") == "lib\nlib/deep\nlib/deep/b\n"
    for _ in range(2):
        assert draft.server.ask("session/undo")["conflicts"] == []
    assert draft.output(TREE) == before
    draft.output("git mv docs manual", permissions=GIT)
    restart(draft)
    assert draft.output("git status --short") == "R  docs/c -> manual/c\n?? new.txt\n"
    assert draft.control(TREE) == before


@pytest.mark.parametrize("layout", ["plain", "worktree", "submodule", "subfolder"])
def test_git_stays_as_it_was_on_both_sides(draft, layout):
    top = draft.scratch
    draft.control({
        "plain": "git gc -q",
        "worktree": f"git worktree add -q -b side '{top}/a,b:c'",
        "submodule": f"git init -q {top}/super; cd {top}/super;"
                     "git -c protocol.file.allow=always submodule add -q ../project part",
        "subfolder": "true"}[layout])
    draft.workspace = top / {"plain": "project", "worktree": "a,b:c", "submodule": "super/part",
                             "subfolder": "project/src"}[layout]
    look = "git log --format=%s; git for-each-ref; git status -sb .; git stash list; ls"
    objects = "cd $(git rev-parse --git-path objects);"
    at_start = draft.output(look)
    draft.output(objects + "for n in $(printf '%02x ' {0..255}); do test -e $n; done; true")
    draft.control("git checkout -qb other; echo x > x; git add x; git commit -qm User; git tag v1;"
                  "echo y > x; git stash -q")
    draft.output(objects + "find . -type f")
    draft.control("git gc -q; touch $(git rev-parse --git-path index.lock)")
    assert draft.output(look) == at_start

    real = real_files(draft)
    draft.output("echo y > y && git add y && git commit -qm Draft && git branch mine &&"
                 "git gc -q && git config user.name Other", permissions=GIT)
    if layout == "subfolder":
        grant = {"write": [str(top / "project/docs")]}
        assert not succeeded(draft.run("echo more >> ../docs/c", permissions=grant))
    assert draft.output("git log --format=%s; git fsck --no-dangling") == "Draft\nSecond\nFirst\n"
    assert real_files(draft) == real


def test_the_start_outlasts_the_users_pruning_of_its_commit(draft):
    draft.control("git gc -q")
    at_start = draft.output(TREE)
    restart(draft, "git reset -q --hard HEAD~; git reflog expire --expire=now --all;"
                   "rm .git/ORIG_HEAD; git gc -q --prune=now")
    assert draft.output(TREE) == at_start
    assert draft.output("git show HEAD:src/a") == "a\n"


def test_no_grant_link_or_lack_of_a_sandbox_leads_to_the_real_files(draft):
    outside = draft.scratch / "outside"
    draft.control(f"mkdir {outside}; ln -s $PWD {outside}/link; ln tracked.txt {outside}/hard")
    real = real_files(draft)
    grant = {"write": [str(draft.workspace / "src"), str(outside)]}
    draft.output(f"echo more | tee -a src/a {outside}/link/docs/c", permissions=grant)
    assert draft.read("docs/c") == "c\nmore\n"
    draft.start(backend="none")
    draft.output("echo more >> tracked.txt; echo x >> .git/index; rm -r src .git/refs")
    assert real_files(draft) == real

    draft.start()
    draft.control(f"echo by another name >> {outside}/hard")
    assert draft.output("cat tracked.txt") == "one\n"


def test_two_drafts_have_their_own_files_port_and_tmp(draft):
    listen = python("import socket, time; s = socket.create_server(('127.0.0.1', 8123));"
                    "print('up', flush=True); time.sleep(600)")
    for name in ("first", "second"):
        draft.server.new_session(draft=True)
        assert draft.output(f"echo {name} | tee -a /tmp/t >> t; cat t /tmp/t") == f"{name}\n" * 2
        handle = draft.run(listen, background=True)["handle"]
        said = eventually(lambda: draft.server.call("run_command", handle=handle)["output"])
        assert said.strip() == "up"


def test_its_process_has_no_capability_in_effect(draft):
    draft.output("true")
    with open(f"/proc/{draft.holder()}/status") as status:
        fields = dict(line.strip().split(":\t") for line in status if line.startswith("Cap"))
    assert (int(fields["CapEff"], 16), int(fields["CapPrm"], 16)) == (0, 1 << 21 | 1 << 1)


def test_what_cannot_be_covered_is_refused_with_the_reason(draft, state):
    def refusal(window):
        with pytest.raises(RpcError) as refused:
            window.new_session(draft=True)
        assert list(state.glob("sessions/*")) == []
        return str(refused.value)

    draft.hand_over()
    assert "docker" in refusal(draft.serve({"sandbox": {"backend": "docker"}}, prefix=draft.prefix))
    assert "state folder" in refusal(draft.serve(root=draft.scratch, prefix=draft.prefix))
    mounted = ["bwrap", "--dev-bind", "/", "/", "--tmpfs", str(draft.workspace / "docs")]
    assert "docs is a mount point" in refusal(Box.start(draft, within=mounted))
    no_namespaces = ["bwrap", "--dev-bind", "/", "/", "--unshare-user", "--disable-userns"]
    if subprocess.run([*draft.prefix, *no_namespaces, "true"], env=draft.env).returncode == 0:
        assert "user namespace" in refusal(draft.serve(prefix=[*draft.prefix, *no_namespaces]))
    window = Box.start(draft)
    window.notify("workspace/didChangeWorkspaceFolders", {"event": {
        "added": [{"uri": draft.home.as_uri(), "name": "home"}], "removed": []}})
    assert "one folder" in refusal(window)
