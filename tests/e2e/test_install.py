"""Lockstep as it is shipped, away from the checkout."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from harness.rpc import TIMEOUT

REPOSITORY = Path(__file__).parents[2]


def output(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, text=True, timeout=TIMEOUT,
                          **options).stdout


@pytest.fixture
def prefix(binary, scratch):
    output("cmake", "--install", binary.parent, "--prefix", scratch / "usr")
    return scratch / "usr"


def test_the_man_page_has_every_subcommand(prefix):
    usage = output(prefix / "bin/lockstep", "--help")
    subcommands = re.findall(r"^  ([a-z]+) ", usage[usage.lower().index("subcommands:"):], re.M)
    page = (prefix / "share/man/man1/lockstep.1").read_text()
    entries = " ".join(re.findall(r"^\.TP\n(.*)", page, re.M))
    assert "doctor" in subcommands
    assert [name for name in subcommands if not re.search(rf"\b{name}\b", entries)] == []


@pytest.mark.parametrize("typed, offered", [
    ("do", "doctor"), ("audit ve", "verify"), ("run --m", "--mode --model"),
    ("run --mode a", "auto ask")])
def test_bash_completes(prefix, env, workspace, typed, offered):
    script = ('source "$0"; COMP_WORDS=(lockstep "$@"); COMP_CWORD=$#; _lockstep; '
              'echo "${COMPREPLY[*]}"')
    env["PATH"] = f"{prefix / 'bin'}{os.pathsep}{env['PATH']}"
    assert output("bash", "-c", script, prefix / "share/bash-completion/completions/lockstep",
                  *typed.split(), env=env, cwd=workspace) == offered + "\n"


@pytest.mark.skipif(sys.platform != "linux", reason="makes a Debian package")
def test_the_package_runs_the_main_job(binary, scratch, env, require_program):
    require_program("dpkg-shlibdeps")
    output("cpack", "-G", "DEB", "-B", scratch / "packages", cwd=binary.parent)
    [package] = (scratch / "packages").glob("*.deb")
    needs = output("dpkg-deb", "--field", package, "Depends")
    assert all(name in needs for name in ("bubblewrap", "libcurl4", "libgit2", "libssl3"))
    output("dpkg-deb", "--extract", package, scratch / "root")
    installed = scratch / "root/usr/bin/lockstep"
    assert output(installed, "--version") == f"lockstep {package.name.split('_')[1]}\n"
    assert "Exit code 0" in output(sys.executable, "-B", REPOSITORY / "scripts/demo.py", installed,
                                   env=env, cwd=scratch)
