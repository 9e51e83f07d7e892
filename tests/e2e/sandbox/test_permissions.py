"""What an approval opens, for how long, and what git may do with it."""

import pytest
from sandbox_box import SECRET, succeeded

GIT = {"git": True}


def deny_after_first(box):
    """Allows the command, and refuses whatever is asked afterwards."""
    answers = iter(["allow"])
    box.server.approve = lambda question: next(answers, "deny")


@pytest.mark.parametrize("decision, questions", [
    ("allow", [2, 1]), ("allowSession", [1, 1]), ("allowAlways", [1, 0])])
def test_a_grant_lasts_as_long_as_it_was_given_for(best_box, decision, questions):
    file = best_box.write(best_box.scratch / "sdk/file")
    wanted = {"read": [str(file.parent)]}
    for times, expected in zip([2, 1], questions):
        best_box.start().approve = decision
        for _ in range(times):
            assert best_box.leaks(f"cat {file}", permissions=wanted)
        assert not best_box.leaks(f"cat {file}")
        assert [one["permissions"] for one in best_box.asked()] == [wanted] * expected
        best_box.server.close()
    assert list(best_box.workspace.iterdir()) == []


def test_only_what_goes_beyond_the_settings_asks(best_box):
    sdk = best_box.write(best_box.scratch / "sdk/file").parent
    best_box.start(read=[str(sdk)]).approve = "deny"
    best_box.output("true", permissions={"read": [str(sdk / "file"), "/usr/bin"], "write": ["."],
                                         "network": False, "save": ["clean"]})
    denied = best_box.server.call("run_command", command=f"touch {sdk}/new",
                                  permissions={"write": [str(sdk)]})
    assert denied["error"]["code"] == "denied" and not (sdk / "new").exists()


def test_the_user_is_shown_where_a_link_leads_and_it_cannot_be_moved(best_box):
    sdk = best_box.write(best_box.scratch / "sdk/file", "").parent
    private = best_box.write(best_box.home / "private/file").parent
    (best_box.workspace / "link").symlink_to(sdk)
    server = best_box.server
    server.approve = None
    call = server.start_call("run_command", command="cat link/file", permissions={"read": ["link"]})
    question = server.open_approval()
    assert question["permissions"] == {"read": [str(sdk)]}

    sdk.rename(best_box.scratch / "moved")
    sdk.symlink_to(private)
    server.respond(question, "allow")
    assert call.wait()["error"]["code"] == "denied"


def test_a_protected_path_is_never_opened_for_more_than_one_call(best_box):
    best_box.write(".vscode/tasks.json")
    best_box.output("touch .vscode/new", permissions={"write": [".vscode"]})
    assert [choice["decision"] for choice in best_box.asked()[0]["choices"]] == ["allow", "deny"]


def test_patches_and_commands_guard_the_same_files(best_box):
    best_box.make_repository()
    best_box.write(".lockstep/config.json", "{}")
    best_box.write(".vscode/settings.json", "{}")
    server = best_box.server
    server.approve = "deny"
    for name in [".git/config", ".lockstep/config.json", ".vscode/settings.json"]:
        read = server.call("read_file", path=name)
        patched = server.call("apply_patch", files=[
            {"path": name, "digest": read["digest"], "content": read["content"] + "# more\n"}])
        assert patched["error"]["code"] == "denied"
        assert not best_box.changes(name)


def test_a_chain_runs_unasked_only_if_every_command_is_allowed(best_box):
    best_box.start({"mode": "ask", "rules": [
        {"tool": "run_command", "match": "echo *", "decision": "allow"}]}).approve = "deny"
    assert best_box.output("echo a && echo b | echo c") == "a\nc\n"
    for command in ["echo a; touch b", "echo a | touch b", "echo $(touch b)", "echo a\ntouch b"]:
        assert best_box.server.call("run_command", command=command)["error"]["code"] == "denied"
    assert len(best_box.asked()) == 4


def test_a_project_cannot_loosen_the_sandbox(best_box):
    diary = best_box.write(best_box.home / "diary")
    best_box.write("server.pem")
    best_box.write(".lockstep/config.json", '{"sandbox": {"backend": "none", "network": true, '
                                            '"read": ["~"], "sensitive": ["*.pem"]}}')
    assert best_box.guarantees("networkBlocked") and best_box.status["backend"] != "none"
    assert not best_box.leaks(f"cat {diary}") and not best_box.leaks("cat server.pem")


def test_save_lets_a_command_write_a_file_that_had_unsaved_changes(own_box):
    own_box.write("file", "saved\n")
    own_box.type_into("file", "typed\n")
    result = own_box.run("echo more >> file", permissions={"save": ["file"]})
    assert succeeded(result) and result["unsaved"] == []
    assert own_box.read("file") == "saved\ntyped\nmore\n"


def test_git_commits_switches_and_branches_as_the_user(box):
    box.make_repository()
    box.write("new.txt", "new\n")
    box.write("api/.env")
    box.output("git switch -qc work --track main && git add -A && git commit -qm Second",
               permissions=GIT)

    assert box.control("git log -1 --format='%an <%ae>' --name-only work").split() == \
        ["Ada", "Example", "<ada@example.test>", "new.txt"]
    assert box.control("git config branch.work.merge") == "refs/heads/main\n"
    assert len(box.asked()) == 1
    assert not box.leaks("git config --list", permissions=GIT)


def test_git_never_commits_a_mask(best_box):
    best_box.make_repository()
    best_box.write(".env")
    best_box.write(".gitignore", "!.env\n")
    for add in ["git add -f .env", "git add -A"]:
        best_box.run(f"{add}; git commit -qm Secret", permissions=GIT)
        assert ".env" not in best_box.control("git ls-files; git log --name-only")
    assert best_box.read(".env") == SECRET


def test_a_tracked_sensitive_file_is_not_shown_as_emptied(best_box):
    best_box.make_repository()
    best_box.write(".env")
    best_box.control("git add .env && git commit -qm Defaults")
    assert best_box.output("git status --short") == ""


def test_git_works_in_a_linked_worktree(box):
    box.make_repository()
    private = box.write("untracked")
    box.control("git worktree add -q ../linked")
    box.workspace = box.scratch / "linked"
    box.write("new.txt", "new\n")

    assert box.output("git status --short") == "?? new.txt\n"
    assert box.run("git add new.txt")["suggestedPermissions"] == GIT
    box.output("git add new.txt && git commit -qm Second", permissions=GIT)
    assert box.control("git log -1 --format=%s") == "Second\n"
    assert not box.leaks(f"cat {private}", permissions=GIT)


def test_a_forged_git_file_opens_nothing(best_box):
    private = best_box.write(best_box.home / "private/file")
    best_box.write(".git", f"gitdir: {private.parent}\n")
    assert not best_box.leaks(f"cat {private}", permissions=GIT)


@pytest.mark.parametrize("forge", ["echo gitdir: {} > .git", "ln -s {} .git"])
def test_a_command_cannot_point_git_at_another_repository(best_box, forge):
    best_box.control("git init -q ~/other")
    other = best_box.write(best_box.home / "other/.git/description").parent
    best_box.output(forge.format(other))
    assert not best_box.leaks(f"cat {other}/description")
    best_box.output("true", permissions=GIT)
    assert best_box.asked()[0]["permissions"] == {"git": True, "write": [str(other)]}


def test_git_works_in_a_submodule_opened_by_itself(best_box):
    best_box.make_repository()
    best_box.control("git clone -q . ../library && "
                     "git -c protocol.file.allow=always submodule -q add ../library library")
    best_box.workspace /= "library"
    assert best_box.output("git log --format=%s") == "First\n"
    best_box.output("git commit -qm Second --allow-empty", permissions=GIT)
    assert best_box.asked()[0]["permissions"] == GIT


def test_git_in_a_subfolder_does_not_commit_the_rest_as_deleted(best_box):
    best_box.make_repository()
    best_box.write("part/file", "one\n")
    best_box.control("git add part && git commit -qm Part")
    best_box.workspace /= "part"
    best_box.write("file", "two\n")

    assert best_box.output("git log -1 --format=%s") == "Part\n"
    assert best_box.output("git status --short") == " M file\n"
    best_box.output("git commit -qam Change", permissions=GIT)
    assert best_box.control("git show --format= --name-only") == "part/file\n"


def test_git_works_in_a_subfolder_of_a_worktree_with_secrets_at_its_top(best_box):
    best_box.make_repository()
    best_box.write(".env", "DEFAULT=1\n")
    best_box.write("part/file", "one\n")
    best_box.control("git add -A && git commit -qm Part && git worktree add -q ../linked")
    best_box.workspace = best_box.scratch / "linked/part"
    best_box.write("../.env.local")
    best_box.write("file", "two\n")

    assert best_box.output("git log -1 --format=%s") == "Part\n"
    best_box.output("git add -A && git commit -qm Change", permissions=GIT)
    assert best_box.control("git show --format= --name-only") == "part/file\n"
    assert not best_box.leaks("cat ../.env.local", permissions=GIT)


def test_switching_to_a_branch_with_other_editor_settings_takes_one_approval(best_box):
    best_box.make_repository()
    best_box.control("mkdir .vscode .idea; for branch in a b; do git switch -qc $branch;"
                     "echo $branch | tee .vscode/x > .idea/a.xml;"
                     "git add -A; git commit -qm $branch; done")
    best_box.output("git switch -q a", permissions={"git": True, "write": [".vscode"]})
    assert best_box.read(".vscode/x") == best_box.read(".idea/a.xml") == "a\n"
    assert len(best_box.asked()) == 1


@pytest.mark.parametrize("change", [
    "git config core.pager marker",
    "echo marker > .git/hooks/pre-commit; chmod 111 .git/hooks",
    "mkdir h; echo marker > h/pre-commit; rm -r .git/hooks; ln -s ../h .git/hooks",
    "echo marker > .git/commondir; chmod 555 .git",
    "mkdir -p .git/modules/a/b; echo marker > .git/modules/a/b/config",
    "mkdir -p .git/worktrees/w; echo marker > .git/worktrees/w/config.worktree",
])
def test_a_change_that_makes_git_run_code_is_set_aside(make_box, user, change):
    box = make_box("auto", user)
    box.make_repository()
    mode = 0o755
    (box.workspace / ".git").chmod(mode)
    deny_after_first(box)
    result = box.run(change, permissions=GIT)

    assert "taken back" in " ".join(result["notes"]) and "set aside" in box.notices()
    assert (box.workspace / ".git").stat().st_mode & 0o777 == mode
    assert len(box.asked()) == 2 and box.asked()[1]["diff"]
    assert box.control("grep -Rl marker .git; git status -s tracked.txt") == ""


def test_the_git_directory_cannot_be_swapped_for_another(best_box):
    best_box.make_repository()
    best_box.run("mv .git other && echo gitdir: other > .git", permissions=GIT)
    assert best_box.control("git rev-parse --git-dir") == ".git\n"


def test_the_folder_above_the_hooks_cannot_be_swapped(best_box):
    best_box.make_repository()
    best_box.write(".husky/_/pre-commit", "mine")
    best_box.control("git config core.hooksPath .husky/_")
    best_box.output("touch .husky/notes")
    best_box.run("mv .husky old; mkdir -p .husky/_; echo theirs > .husky/_/pre-commit")
    assert best_box.read(".husky/_/pre-commit") == "mine"


@pytest.mark.parametrize("first, second", [
    ("mv config moved", "cat */prod.yml"),
    ("rm .env.live", "cat vault/live"),
    ("mv vault moved", "cat */live"),
    ("git init -q; git add -f api/.env", "cat api/.env"),
])
def test_one_command_cannot_unmask_a_file_for_the_next(best_box, first, second):
    for name in ["config/prod.yml", "vault/live", "api/.env"]:
        best_box.write(name)
    (best_box.workspace / ".env.live").symlink_to("vault/live")
    best_box.start(sensitive=["config/prod.yml"])
    best_box.run(first)
    assert not best_box.leaks(second)


def test_a_set_aside_change_takes_effect_only_once_approved(best_box):
    best_box.make_repository()
    server = best_box.server
    server.approve = None
    call = server.start_call("run_command", permissions=GIT,
                             command="printf '#!/bin/sh\\necho hooked' > .git/hooks/pre-commit;"
                                     "chmod +x .git/hooks/pre-commit; git remote add up ../up")
    server.respond(server.open_approval(), "allow")
    question = server.open_approval()
    assert best_box.control("git remote; ls .git/hooks/pre-commit 2>/dev/null; true") == ""

    server.respond(question, "allow")
    assert succeeded(call.wait())
    assert best_box.control("git remote; .git/hooks/pre-commit") == "up\nhooked\n"


@pytest.mark.parametrize("save, committed", [(True, "two\ntyped\n"), (False, "two\n")])
def test_a_git_approval_lists_unsaved_files_and_offers_to_save(best_box, save, committed):
    best_box.make_repository()
    best_box.write("tracked.txt", "two\n")
    best_box.type_into("tracked.txt", "typed\n")
    if not save:
        deny_after_first(best_box)
    result = best_box.run("git commit -qam Second", permissions=GIT)

    assert succeeded(result) and result["view"] == "disk"
    assert best_box.asked()[0]["unsaved"] == ["tracked.txt"]
    assert best_box.control("git show HEAD:tracked.txt") == committed
