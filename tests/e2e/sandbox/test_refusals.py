"""Whatever the sandbox refuses or hides, the result says so, and names the narrowest permission."""

import pytest

GIT = {"git": True}


@pytest.fixture
def box_in_home(best_box):
    best_box.workspace = best_box.home / "my project"
    best_box.make_repository()
    best_box.write("tracked.txt", "two\n")
    return best_box


def test_git_gets_a_hint_whatever_its_exit_code_and_output(box_in_home):
    for command in ["git stash", "git add -A 2>&1 | tail", "git add -A 2>/dev/null; true",
                    "git commit -am Second"]:
        assert box_in_home.run(command).get("suggestedPermissions") == GIT, command
    for command in ["git status", "touch tracked.txt; git diff", "git stash list; git branch",
                    "mkdir -p ~/.cache/a && touch ~/.cache/a/b ~/c /tmp/d", "cat ~/missing"]:
        assert "hint" not in box_in_home.run(command), command


def test_a_refused_write_gets_a_hint_however_the_program_words_it(box_in_home):
    box = box_in_home
    box.write(".vscode/settings.json")
    if not box.guarantees("fileNotices"):
        pytest.skip("the kernel gives no file notices")
    for script, wanted in [("git stash", GIT), ("touch .vscode/new", {"write": [".vscode"]})]:
        box.write("script", script)
        result = box.run("sh script > /dev/null 2>&1 || echo Skipped")
        assert (result["exitCode"], result.get("suggestedPermissions")) == (0, wanted), script
    box.write("script", "touch tracked.txt; git describe --always --dirty")
    assert "hint" not in box.run("sh script")


def test_a_lack_of_network_gets_a_hint_whatever_the_exit_code(best_box):
    box = best_box
    box.require("sharedLoopback")
    # These only imitate the programs, so nothing tries to connect.
    box.write("curl", "#!/bin/sh\n", 0o755)
    box.write("install", "#!/bin/sh\necho getaddrinfo EAI_AGAIN registry.test; exit 1\n", 0o755)
    for command, hosts in {"./install 2>&1 | tail": ["registry.test"],
                           "./install || echo Skipped": ["registry.test"],
                           "./curl -s https://a.test/install.sh | sh": ["a.test"],
                           "./curl -s 'http://a.test:8080?q'": ["a.test:8080"],
                           "./curl -s http://localhost:3000 http://127.0.0.1": None,
                           "grep EAI_AGAIN install | head": None}.items():
        result = box.run(command)
        assert result["exitCode"] == 0
        assert result.get("suggestedPermissions") == (hosts and {"network": hosts}), command


def test_a_connection_that_fails_in_silence_is_told_of(best_box, require_program):
    # The server has no network either, so nothing could leave even if the sandbox failed.
    best_box.start(within=[require_program("unshare"), "-Urn"])
    if not best_box.guarantees("sharedLoopback"):
        pytest.skip("the sandbox has no network of its own")
    quietly = "(exec 3<>/dev/tcp/{}/80) 2>/dev/null; true".format
    for host in ("192.0.2.1", "registry.test"):
        assert "attempt to reach the network" in best_box.run(quietly(host))["notes"][0], host
    for command in (quietly("localhost"), "true"):
        assert "notes" not in best_box.run(command), command


def test_a_path_with_spaces_is_kept_whole_and_home_is_never_named(box_in_home):
    box = box_in_home
    notes = box.write(box.home / "my notes/to do.txt", "")
    assert box.run(f"cat '{notes}'")["suggestedPermissions"] == {"read": [str(notes)]}
    assert "hint" not in box.run(f"echo 'a: {box.home}/new: Read-only file system'; false")


def test_what_the_user_s_home_has_gets_a_hint(box_in_home):
    box = box_in_home
    program = box.write(box.home / "tools/py/bin/python", "#!/bin/sh\necho ran\n", 0o755)
    settings = box.write(box.home / ".toolrc", "")
    (box.workspace / "python").symlink_to(program)
    box.write("script", f"#!{box.workspace.parent}/tools/py/bin/python\n", 0o755)
    prefix = {"read": [str(program.parents[1])]}
    for command in ["./python", "./script", "./python | cat"]:
        assert box.run(command)["suggestedPermissions"] == prefix, command
    assert box.output("./python", permissions=prefix) == "ran\n"
    assert box.run("test -f ~/.toolrc || echo none")["suggestedPermissions"] == \
        {"read": [str(settings)]}


def test_a_missing_workspace_is_named(serve, scratch):
    (scratch / "gone").mkdir()
    server = serve(root=scratch / "gone")
    (scratch / "gone").rmdir()
    status = server.request("sandbox/status")
    assert "gone does not exist" in status["reason"] and "namespaces" not in status["fix"]


def test_a_masked_proc_is_named(make_box, require_program):
    box = make_box("bubblewrap")
    container = [require_program("bwrap"), "--unshare-user", "--unshare-pid", "--dev-bind",
                 "/", "/", "--proc", "/proc", "--ro-bind", "/dev/null", "/proc/uptime"]
    server = box.serve({"sandbox": {"backend": "bubblewrap"}}, prefix=container)
    status = server.request("sandbox/status")
    assert not status["available"] and "/proc are masked" in status["fix"]


@pytest.mark.parametrize("error", [
    "FileNotFoundError: [Errno 2] No such file or directory: 'data.csv'",
    "ModuleNotFoundError: No module named 'x'", "java.io.FileNotFoundException: a.txt",
    "npm error ERESOLVE unable to resolve dependency tree", 'ERROR: Could not resolve "./util"',
    "numberOfSteps is wrong in .git/config"])
def test_an_ordinary_error_is_not_blamed_on_the_sandbox(best_box, error):
    best_box.write(".git/config", "")
    best_box.write("error", error)
    assert "hint" not in best_box.run("cat error; false")


def test_a_write_that_lands_in_the_private_home_is_named(box_in_home):
    box = box_in_home
    box.require("buffersVisible")
    box.write("script", "mkdir -p ../out/a ~/.tool ~/go/pkg && touch ../out/a/b ~/.tool/state")
    for command, name in {"echo x > ../report.txt": "report.txt", "sh script": "out",
                          "echo x >> ~/.bashrc": ".bashrc"}.items():
        [note] = box.run(command)["notes"]
        assert note.startswith(f"It wrote {box.home / name} in the sandbox's private home")
        assert not (box.home / name).exists()
    assert "notes" not in box.run("mkdir -p ~/.cache/a; touch ~/.cache/a/b /tmp/c d")


def test_a_write_to_a_folder_that_only_the_user_has_gets_a_hint(box_in_home):
    box = box_in_home
    box.require("buffersVisible")
    file = box.write(box.home / "notes/a.txt", "")
    box.write("script", "echo x > ../notes/new")
    assert box.run("sh script 2> /dev/null; true")["suggestedPermissions"] == \
        {"write": [str(file.parent)]}
    wanted = box.run("echo x >> ../notes/a.txt")["suggestedPermissions"]
    assert wanted == {"write": [str(file)]}
    box.output("echo x >> ../notes/a.txt", permissions=wanted)
    assert file.read_text() == "x\n"


def test_a_file_in_a_package_cache_gets_no_hint(make_box):
    box = make_box("bubblewrap")
    box.write(box.home / "go/pkg/mod/a/go.mod", "module a\n")
    result = box.run("cat ~/go/pkg/mod/a/go.mod")
    assert result["output"] == "module a\n" and "hint" not in result


def test_a_withheld_variable_is_named(best_box):
    box = best_box
    box.env.update(SHOP_API_KEY="made-up-1", OTHER_TOKEN="made-up-2")
    box.write("app", "echo SHOP_API_KEY is not set")
    for command in ['echo "$SHOP_API_KEY"', "printenv SHOP_API_KEY", "sh app"]:
        assert "secrets: SHOP_API_KEY. " in box.run(command)["notes"][0], command
    for command in ["cat app", "SHOP_API_KEY=test sh app", "echo $UNSET_TOKEN"]:
        assert "notes" not in box.run(command), command
    box.start(passEnv=["SHOP_*"])
    assert "notes" not in box.run("sh app")


def test_a_sandbox_within_the_sandbox_is_explained(make_box, require_program):
    require_program("unshare")
    assert "--no-sandbox" in make_box("bubblewrap").run("unshare -U true")["notes"][0]


def test_the_accounts_home_is_never_named_where_the_variable_names_another(
        best_box, scratch, require_program):
    """sqlite3 and ssh go by the account."""
    box, account = best_box, scratch / "accounts/me"
    account.mkdir(parents=True)
    (scratch / "passwd").write_text(f"me:x:0:0::{account}:/bin/sh\n")
    box.start(within=[require_program("unshare"), "-Urm", "sh", "-c",
                      f'mount --bind {scratch}/passwd /etc/passwd && exec "$@"', "sh"])
    for command in [f"echo .quit > {account}/.history; true", f"echo .quit > {account}/.history",
                    f"ls {account}", f"ls {account.parent}", f"touch {account.parent}/new"]:
        assert "hint" not in box.run(command), command
    notes = box.write(account / "notes", "")
    assert box.run(f"cat {notes}")["suggestedPermissions"] == {"read": [str(notes)]}
