"""What the packages hold, and the editors' use of them."""

import json
import os
import subprocess
import sys
from pathlib import Path

from browser import chromium
from harness.provider import Call
from vscode import workbench

REPOSITORY = Path(__file__).resolve().parents[2]


def test_the_checksums_cover_every_package(package):
    folder = package("SHA256SUMS").parent
    checked = subprocess.check_output(["sha256sum", "--check", "SHA256SUMS"], cwd=folder, text=True)
    assert checked.count(": OK\n") == len(list(folder.iterdir())) - 1 == 5


def test_nothing_is_looked_for_where_it_was_built(unpacked):
    for file in (unpacked / "lib/lockstep").iterdir():
        assert os.environ["TOOLCHAIN"].encode() not in file.read_bytes(), file.name
    # The supervisor is built into the program, and a search path of its own would be a C string.
    assert f"\0{os.environ['TOOLCHAIN']}/lib\0".encode() not in (
        unpacked / "bin/lockstep").read_bytes()


def test_the_licences_are_inside(unpacked):
    folder = unpacked / "share/doc/lockstep/licenses"
    for name in ("bubblewrap", "libcurl", "openssl", "libgit2", "libstdcxx", "asio", "stb"):
        assert any(file.stat().st_size > 500 for file in (folder / name).iterdir()), name
        assert f"\n{name} " in (folder / "README").read_text()


def test_the_suite_passes_where_it_needs_the_carried_libraries(unpacked):
    tests = ["test_images.py", "test_fetch_url.py", "test_provider_faults.py", "test_undo.py",
             "edits/test_encodings.py", "sandbox/test_run_command.py"]
    subprocess.run([sys.executable, "-B", "-m", "pytest", "-q", "--tb=short", *tests], check=True,
                   cwd=REPOSITORY / "tests/e2e",
                   env={**os.environ, "LOCKSTEP_BIN": str(unpacked / "bin/lockstep")})


def test_installing_the_extension_is_the_whole_set_up(package, scratch, provider, require_program):
    (scratch / "project").mkdir()
    provider.add(Call("run_command", {"command": "echo made > made.txt"}), "It is made.")
    settings = {"lockstep.settings": {**provider.settings(), "mode": "auto"}}
    with chromium.launch(require_program) as browser, workbench.start(
            require_program("code-server"), browser, package("*.vsix"), scratch, settings) as code:
        code.new_session()
        code.prompt("Make a file")
        code.chat.wait_for_text("It is made.")
        program = Path(f"/proc/{code.server_pid()}/exe").resolve()
        assert program.is_relative_to(scratch / "extensions")

        program.chmod(0o644)
        code.probe("lockstep.restart")
        code.chat.wait_for_text("Install the extension again")
    assert (scratch / "project/made.txt").read_text() == "made\n"


SESSION = """
vim.pack.add({ %s }, { confirm = false })
vim.cmd('checkhealth lockstep')
io.write(table.concat(vim.api.nvim_buf_get_lines(0, 0, -1, false), '\\n'))
"""


def test_neovim_installs_its_plugin_from_a_git_url(unpacked, scratch, workspace, env,
                                                   require_program):
    (scratch / "session.lua").write_text(SESSION % json.dumps(REPOSITORY.as_uri()))
    env["PATH"] = f"{unpacked / 'bin'}:{os.defpath}"
    health = subprocess.check_output(
        [require_program("nvim"), "--headless", "-c", "luafile ../session.lua", "-c", "qa!"],
        cwd=workspace, env=env, text=True, timeout=120)
    assert str(unpacked / "bin/lockstep") in health
