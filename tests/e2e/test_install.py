"""Lockstep as it is shipped, away from the checkout."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from browser import chromium
from browser.site import prompt, running_site
from harness.provider import Call
from harness.rpc import TIMEOUT

REPOSITORY = Path(__file__).parents[2]
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Debian's tools")


def output(*command, timeout=TIMEOUT, **options):
    ended = subprocess.run(command, capture_output=True, text=True, timeout=timeout, **options)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    return ended.stdout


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


def test_completions_and_schemas_are_where_others_look_for_them(prefix):
    for name in ("bash-completion/completions/lockstep", "zsh/site-functions/_lockstep",
                 "lockstep/settings.schema.json", "doc/lockstep/docs/protocol.schema.json"):
        assert (prefix / "share" / name).is_file(), name


@linux_only
def test_the_program_is_hardened(prefix):
    elf = output("readelf", "-W", "--segments", "--dynamic", "--dyn-syms", prefix / "bin/lockstep")
    for sign in ("NOW PIE", "GNU_RELRO", "__stack_chk_fail", r"__\w+printf_chk", "GNU_STACK.* RW "):
        assert re.search(sign, elf), sign
    assert "RUNPATH" not in elf


def from_deb(build, scratch, _env):
    output("cpack", "-G", "DEB", "-B", scratch / "packages", cwd=build)
    [package] = (scratch / "packages").glob("*.deb")
    needs = output("dpkg-deb", "--field", package, "Depends")
    for name in ("bubblewrap", "libcurl4", "libgit2", "libssl3"):
        assert name in needs
    output("dpkg-deb", "--extract", package, scratch / "root")
    return scratch / "root/usr"


def from_tarball(build, scratch, _env):
    output("cpack", "-G", "TGZ", "-B", scratch / "packages", cwd=build)
    [package] = (scratch / "packages").glob("*.tar.gz")
    output("tar", "-xf", package, "-C", scratch)
    return scratch / package.name.removesuffix(".tar.gz")


def from_clone(_build, scratch, env):
    """Of the last commit, by the README's steps. The compiler's cache makes it quick."""
    if not (REPOSITORY / ".git").exists():
        pytest.skip("this is not a git checkout")
    env = {**env, "CCACHE_DIR": output("ccache", "--get-config", "cache_dir").strip()}
    clone = scratch / "clone"
    output("git", "clone", "-q", REPOSITORY.as_uri(), clone, env=env)
    output(clone / "dev", "build", env=env, timeout=3600)
    output("cmake", "--install", clone / "build", "--prefix", scratch / "usr")
    shutil.rmtree(clone)
    return scratch / "usr"


@pytest.mark.parametrize("install", [pytest.param(from_deb, marks=linux_only), from_tarball,
                                     pytest.param(from_clone, marks=linux_only)])
def test_an_installed_copy_runs_the_main_job(install, binary, scratch, workspace, env, state,
                                             provider, configure, require_program):
    installed = install(binary.parent, scratch, env) / "bin/lockstep"
    assert re.fullmatch(r"lockstep \d+\.\d+\.\d+\n", output(installed, "--version"))
    assert "Exit code 0" in output(sys.executable, "-B", REPOSITORY / "scripts/demo.py", installed,
                                   env=env, cwd=scratch)

    configure({**provider.settings(), "mode": "ask"})
    provider.add(Call("run_command", {"command": "echo made > made.txt"}), "It is made.")
    with running_site(installed, workspace, env, state) as site, \
            chromium.launch(require_program) as browser:
        page = chromium.new_page(browser)
        page.goto(site.link)
        page.button("New session").waitFor()
        prompt(page, "Make a file")
        page.button("Allow once").click()
        page.wait_for_text("1 file changed")
    assert (workspace / "made.txt").read_text() == "made\n"
