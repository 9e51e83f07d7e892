"""Lockstep as it is shipped, away from the checkout."""

import platform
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
from packages.formats import Release
from packages.libraries import without_prefix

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


def release_of(build, scratch):
    """Of this build, which uses the system's libraries. tests/packages has the portable one."""
    output("cmake", "--install", build, "--strip", "--prefix", scratch / "tree")
    return Release(scratch / "tree", platform.machine(), scratch)


def from_deb(build, scratch, _env):
    package = release_of(build, scratch).deb()
    needs = output("dpkg-deb", "--field", package, "Depends")
    assert needs == "libc6 (>= 2.28), bubblewrap, ca-certificates\n"
    output("dpkg-deb", "--extract", package, scratch / "root")
    return scratch / "root/usr"


def from_tarball(build, scratch, _env):
    package = release_of(build, scratch).archive()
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


@linux_only
@pytest.mark.parametrize("install", [from_deb, from_tarball, from_clone])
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


@linux_only
def test_npm_installs_the_command_or_it_names_what_is_missing(binary, scratch, env,
                                                              require_program):
    launcher, program = release_of(binary.parent, scratch).npm()
    output(require_program("npm"), "install", "--global", "--offline", "--prefix", scratch / "npm",
           launcher, program, env=env)
    command = scratch / "npm/bin/lockstep"
    assert output(command, "--version", env={"PATH": "/nowhere"}) == output(binary, "--version")

    [installed] = (scratch / "npm/lib/node_modules").glob("lockstep-agent-linux-*")
    shutil.rmtree(installed)
    ended = subprocess.run([command, "--version"], capture_output=True, text=True)
    assert ended.returncode == 1 and f"{installed.name} is missing" in ended.stderr


def test_a_carried_library_forgets_where_it_was_installed():
    image = b"\0/home/builder/toolchain/ssl\0/etc/a:/home/builder/toolchain/etc/a\0next\0"
    assert without_prefix(image, b"/home/builder/toolchain") == (
        b"\0/usr/lib/lockstep/ssl" + bytes(7) + b"/etc/a:/usr/lib/lockstep/etc/a" + bytes(7)
        + b"next\0")


@linux_only
class TestCarriedFolder:
    @pytest.fixture
    def place(self, request, scratch, workspace):
        return workspace / "node_modules/tool" if hasattr(request, "param") else scratch / "opt"

    @pytest.fixture
    def binary(self, binary, place, scratch, require_program):
        """A copy whose carried bubblewrap leaves a mark."""
        (place / "bin").mkdir(parents=True)
        (place / "lib/lockstep").mkdir(parents=True)
        carried = place / "lib/lockstep/bwrap"
        carried.write_text(f'#!/bin/sh\n[ "$1" != --help ] || : >{scratch}/used\n'
                           f'exec {require_program("bwrap")} "$@"\n')
        carried.chmod(0o755)
        return Path(shutil.copy(binary, place / "bin"))

    @pytest.mark.parametrize("system_has_one", [True, False])
    def test_its_bubblewrap_is_the_second_choice(self, serve, env, scratch, system_has_one):
        if not system_has_one:
            env["PATH"] = "/nowhere"
        assert serve().request("sandbox/status")["backend"] == "bubblewrap"
        assert (scratch / "used").exists() != system_has_one

    @pytest.mark.parametrize("place", ["inside"], indirect=True)
    def test_inside_the_workspace_it_is_not_used(self, serve, env, scratch, place):
        env["PATH"] = "/nowhere"
        assert serve().request("sandbox/status")["backend"] != "bubblewrap"
        assert not (scratch / "used").exists()

    @pytest.mark.parametrize("place", ["inside"], indirect=True)
    def test_inside_the_workspace_it_is_protected(self, serve, place):
        server = serve({"mode": "auto"})
        server.approve = "deny"
        server.call("run_command", command="cd node_modules/tool; touch free lib/lockstep/new; "
                                           "mv lib moved")
        server.call("apply_patch", files=[
            {"path": "node_modules/tool/lib/lockstep/new", "digest": None, "content": ""}])
        assert sorted(str(path.relative_to(place)) for path in place.rglob("*") if path.is_file()) \
            == ["bin/lockstep", "free", "lib/lockstep/bwrap"]
