"""A sensitive file that git tracks is not hidden, however the repository is stored."""

import os
import shutil
import subprocess

import pytest

#: What goes after `git init`, and what is run after the first commit.
FORMATS = {
    "sha256": ("--object-format=sha256", "true"),
    "reftable": ("--ref-format=reftable", "true"),
    "relative worktree": ("", "git worktree add -q --relative-paths ../linked"),
    "many files": ("", "git config feature.manyFiles true && git update-index --index-version 4"),
    "sparse index": ("", "git sparse-checkout set --sparse-index api"),
    # Entries are replaced, deleted and added on top of the shared index, over several bitmap words.
    "split index": ("--object-format=sha256",
                    "git config splitIndex.maxPercentChange 100 && git update-index --split-index"
                    " && git rm -qr docs && git rm -q --cached was.env && echo PORT=2 > api/.env"
                    " && echo PORT=3 > new.env && git add api new.env && git commit -qm Second"),
}


@pytest.fixture(scope="session")
def new_git():
    """The folder of the first git that knows all of those formats."""
    for folder in os.environ["PATH"].split(os.pathsep):
        if git := shutil.which("git", path=folder):
            version = subprocess.check_output([git, "--version"], text=True).split()[2]
            if [int(part) for part in version.split(".")[:2]] >= [2, 48]:
                return folder
    return None


@pytest.mark.parametrize("name", FORMATS)
def test_a_tracked_env_file_is_committed_like_any_other(best_box, new_git, name):
    box, (options, then) = best_box, FORMATS[name]
    if new_git:
        box.env["PATH"] = new_git + os.pathsep + box.env["PATH"]
    elif name in ("reftable", "relative worktree"):
        pytest.skip("needs git 2.48")
    box.write(box.home / ".gitconfig", "[user]\nname = Ada Example\nemail = ada@example.test\n")
    for path in [".env", "api/.env", "was.env", *(f"docs/{n}" for n in range(200))]:
        box.write(path, "PORT=1\n")
    box.control(f"git init -q {options} && git add . && git commit -qm First && {then}")
    if name == "relative worktree":
        box.workspace = box.scratch / "linked"
    box.write("late.env", "API_TOKEN=fake-secret\n")

    tracked = box.control("git ls-files '*.env'").split()
    for path in box.workspace.rglob("*.env"):
        relative = str(path.relative_to(box.workspace))
        shown = box.run(f"cat {relative}")["output"] == path.read_text()
        assert shown == (relative in tracked), relative
    box.output("echo MORE=1 >> .env && git commit -qam More", permissions={"git": True})
    assert box.control("git show HEAD:.env") == "PORT=1\nMORE=1\n"

    # One that was hidden is shown once the index has its very bytes.
    box.write("late.env", "PORT=4\n")
    box.control("git add late.env")
    assert box.output("cat late.env") == "PORT=4\n"
