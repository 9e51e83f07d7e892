"""The packages, run by an ordinary user on systems that have nothing else."""

import os
import shutil
import ssl
import subprocess
from pathlib import Path

import pytest
from browser import chromium
from browser.site import prompt, running_site
from harness.provider import Call, ScriptedProvider
from PIL import Image

BROKEN = "echo café $((2 - 2))\n"
TEST = Call("run_command", {"command": 'test "$(sh sum.sh)" = "café 4"'})


@pytest.fixture
def from_archive(root, unpacked):
    shutil.copytree(unpacked, root.inside("/opt/my tools"))
    root.inside("/opt/my tools").chmod(0o755)
    root.inside("/usr/local/bin/lockstep").symlink_to("/opt/my tools/bin/lockstep")
    assert not root.inside("/usr/bin/bwrap").exists()


@pytest.fixture
def from_deb(root, package):
    shutil.copy(package("*.deb"), root.inside("/opt/lockstep.deb"))
    root.as_root("apt-get update -qq; apt-get install -qq --no-install-recommends /opt/*.deb")


@pytest.fixture
def from_npm(root, package, scratch):
    subprocess.run(["npm", "install", "--global", "--offline", "--cache", scratch / "npm",
                    "--prefix", root.inside("/usr/local"), package("lockstep-agent-[0-9]*.tgz"),
                    package("lockstep-agent-linux-*.tgz")], check=True)


@pytest.fixture
def binary(root):
    return root.launcher("lockstep")


@pytest.mark.parametrize("suite, way", [
    ("bookworm", "from_archive"), ("trixie", "from_archive"), ("bookworm", "from_deb"),
    ("trixie", "from_deb"), ("trixie", "from_npm")])
def test_the_main_job(way, request, binary, cli, workspace, env, state, provider, configure,
                      require_program):
    (workspace / "sum.sh").write_text(BROKEN)
    Image.new("RGB", (2400, 10)).save(workspace / "wide.webp")
    subprocess.run("git init -q && git add .", shell=True, cwd=workspace, env=env, check=True)
    configure({**provider.settings(), "mode": "auto"})
    request.getfixturevalue(way)
    provider.add(
        TEST, Call("read_file", {"path": "sum.sh"}),
        lambda asked: Call("apply_patch", {"files": [{
            "path": "sum.sh", "digest": asked.last_result["digest"],
            "edits": [{"old": "2 - 2", "new": "2 + 2"}]}]}),
        TEST, Call("read_file", {"path": "wide.webp"}),
        Call("run_command", {"command": "id -u; env | grep ^LD_; ls -A ~/.config/lockstep"}),
        "It passes now.")

    with running_site(binary, workspace, env, state) as site, \
            chromium.launch(require_program) as browser:
        page = chromium.new_page(browser)
        page.goto(site.link)
        page.button("New session").waitFor()
        prompt(page, "Fix the sum")
        page.wait_for_text("1 file changed")
        page.wait_for_text("It passes now.")
        assert (workspace / "sum.sh").read_text() == BROKEN.replace("-", "+")
        page.button("Undo").click()
        page.button("Undo 1 file").click()
        page.wait_for_text("Undid changes to sum.sh")
    assert (workspace / "sum.sh").read_text() == BROKEN

    failed, _, _, passed, image, probe = provider.requests[-1].results
    assert (failed["exitCode"], passed["exitCode"], image["width"]) == (1, 0, 2000)
    user, refusal = probe["output"].splitlines()
    assert user == "1000" and "No such file" in refusal
    assert "bubblewrap" in cli("doctor").stdout


@pytest.fixture
def secured(scratch):
    """A model behind TLS, whose certificate is authority.pem."""
    subprocess.run("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 "
                   "-subj /CN=test -addext subjectAltName=IP:127.0.0.1 -keyout key.pem "
                   "-out authority.pem".split(), cwd=scratch, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(scratch / "authority.pem", scratch / "key.pem")
    with ScriptedProvider(default="Hello.", tls=context) as provider:
        yield provider


def test_each_family_of_distribution_has_its_authorities_found(from_archive, root, secured, scratch,
                                                               cli, configure):
    configure(secured.settings())
    refused = cli("run", "Hi")
    assert "install ca-certificates" in refused.stderr and secured.requests == []

    digest = subprocess.check_output(["openssl", "x509", "-noout", "-subject_hash", "-in",
                                      scratch / "authority.pem"], text=True).strip()
    for name in (f"/etc/ssl/certs/{digest}.0", "/etc/ssl/certs/ca-certificates.crt",
                 "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
                 "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"):
        store = root.inside(name)
        store.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(scratch / "authority.pem", store)
        assert "Hello." in cli("run", "Hi").stdout, name
        store.unlink()


def test_the_oldest_glibc_is_enough(from_archive, root, serve, workspace, provider):
    """The program alone is pointed at glibc 2.28, since Debian's own tools need a newer one."""
    toolchain = Path(os.environ["TOOLCHAIN"])
    [glibc] = toolchain.glob("*-conda-linux-gnu/sysroot/lib64")
    old = root.inside("/opt/old")
    old.mkdir()
    for library in glibc.glob("*.so.[0-9]"):
        shutil.copy(library, old)
    [loader] = old.glob("ld-linux*")
    program = root.inside("/opt/my tools/bin/lockstep")
    for change in (["--set-interpreter", f"/opt/old/{loader.name}"],
                   ["--force-rpath", "--set-rpath", "/opt/old:$ORIGIN/../lib/lockstep"]):
        subprocess.run([toolchain / "bin/patchelf", *change, program], check=True)

    Image.new("RGB", (2400, 10)).save(workspace / "wide.webp")
    provider.add(Call("read_file", {"path": "wide.webp"}), "Seen.")
    server = serve(provider.settings())
    assert server.prompt("Look")["reason"] == "completed"
    assert provider.requests[-1].last_result["width"] == 2000
    assert "/opt/old/libc.so.6" in Path(f"/proc/{server.process.pid}/maps").read_text()
