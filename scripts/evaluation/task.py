"""A task: the commit before a real fix, a prompt, and that fix's own tests as the judge."""

from __future__ import annotations

import json
import os
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Mapping

TEST_FILE = re.compile(r"(^|/)tests?[/._]|[._]test\.\w+$")
JUDGE_SECONDS = 600


class Unusable(Exception):
    """The message names the cause and the fix."""


def git(*words: str | Path, env: Mapping[str, str] | None = None) -> str:
    done = subprocess.run(["git", *words], env={**os.environ, **(env or {})}, text=True,
                          capture_output=True)
    if done.returncode != 0:
        raise Unusable(f"git {' '.join(map(str, words))}: {done.stderr.strip()}")
    return done.stdout


@dataclass
class Task:
    name: str
    language: str
    repository: str
    fix: str
    prompt: str

    @property
    def project(self) -> str:
        """OWNER/NAME."""
        return "/".join(self.repository.split("/")[-2:])

    def clone_in(self, mirrors: Path, download: bool) -> Path:
        """Its git directory, which is OWNER+NAME or a folder directly in that."""
        folder = mirrors / self.project.replace("/", "+")
        if download and not folder.exists():
            git("clone", "--quiet", "--bare", "--", self.repository, folder)
        for candidate in [folder, *sorted(folder.glob("*"))]:
            if (candidate / "HEAD").is_file():
                return candidate
        raise Unusable(f"There is no clone of {self.repository} in {folder}. Clone it there.")


def load_tasks(file: Path, names: list[str]) -> list[Task]:
    tasks = [Task(**entry) for entry in json.loads(file.read_text())["tasks"]]
    known = [task.name for task in tasks]
    if unknown := set(names) - set(known):
        raise Unusable(f"There is no task {', '.join(unknown)}. Use: {', '.join(known)}.")
    return [task for task in tasks if task.name in names or not names]


@dataclass
class Checkout:
    """A task's files, with no history that could give the fix away."""

    task: Task
    clone: Path
    folder: Path
    #: `test`, and perhaps `setup`.
    commands: Mapping[str, str]

    def prepare(self) -> None:
        self.folder.mkdir(parents=True)
        self._write(f"{self.task.fix}^", ["--all"])
        git("-C", self.folder, "init", "--quiet")
        git("-C", self.folder, "add", "--all")
        git("-C", self.folder, "-c", "user.name=Evaluation", "-c", "user.email=eval@example.com",
            "-c", "commit.gpgSign=false", "commit", "--quiet", "--no-verify", "--message=Start")
        if setup := self.commands.get("setup"):
            done = subprocess.run(setup, shell=True, cwd=self.folder, text=True,
                                  stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
            if done.returncode != 0:
                raise Unusable(f"The setup of {self.task.name} failed:\n{done.stdout}")

    def apply_fix(self) -> None:
        self._write(self.task.fix, ["--", *self._changed()])

    def judge(self, lockstep: Path, env: Mapping[str, str]) -> tuple[bool, str]:
        """Runs the fix's tests in the sandbox, since a model has written some of the code."""
        tests = [path for path in self._changed() if TEST_FILE.search(path)]
        if not tests:
            raise Unusable(f"The fix of {self.task.name} changes no test, so cannot judge.")
        self._write(self.task.fix, ["--", *tests])
        try:
            done = subprocess.run(
                [lockstep, "exec", "--", "sh", "-c", self.commands["test"]], cwd=self.folder,
                env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=JUDGE_SECONDS)
        except subprocess.TimeoutExpired:
            return False, f"The tests did not end in {JUDGE_SECONDS} s."
        output = done.stdout.decode(errors="replace")
        if "sandbox_unavailable" in output:
            raise Unusable(output)
        return done.returncode == 0, output

    def _changed(self) -> list[str]:
        return git("--git-dir", self.clone, "diff", "--name-only", "-z", "--diff-filter=d",
                   f"{self.task.fix}^", self.task.fix).split("\0")[:-1]

    def _write(self, commit: str, selection: list[str]) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            env = {"GIT_DIR": str(self.clone), "GIT_WORK_TREE": str(self.folder),
                   "GIT_INDEX_FILE": f"{scratch}/index"}
            git("-C", self.folder, "read-tree", commit, env=env)
            git("-C", self.folder, "checkout-index", "--force", *selection, env=env)
