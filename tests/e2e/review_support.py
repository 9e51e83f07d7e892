"""What the tests of review, undo and evidence share."""

import contextlib
import os
import stat
import subprocess
import sys
import time

TEN = "".join(f"line {n}\n" for n in range(1, 11))
LONG = "".join(f"line {n}\n" for n in range(1, 41))
# Runs a program under a seccomp filter that allows everything. It has a listener, as a container's
# may, and the kernel gives no second one.
LISTENER = """import ctypes, os, sys
if sys.platform == "linux":
    libc, allow = ctypes.CDLL(None), ctypes.c_uint64(0x7fff0000_00000006)
    seccomp = ctypes.CDLL("libseccomp.so.2").seccomp_syscall_resolve_name(b"seccomp")
    libc.prctl(38, 1, 0, 0, 0)
    listener = libc.syscall(seccomp, 1, 8, (ctypes.c_uint64 * 2)(1, ctypes.addressof(allow)))
    os.set_inheritable(listener, True)
os.execv(sys.argv[1], sys.argv[1:])
"""


def without_notices(serve, settings=None, **options):
    """A server that has only timing to tell whose a change is."""
    server = serve(settings, prefix=[sys.executable, "-Ic", LISTENER], **options)
    assert not server.request("sandbox/status")["fileNotices"]
    return server


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def snapshot(root):
    """Every file, link and folder but git's, with its mode."""
    found = {}
    for path in root.rglob("*"):
        name = path.relative_to(root)
        if ".git" in name.parts:
            continue
        if path.is_symlink():
            found[str(name)] = ("link", os.readlink(path))
        elif path.is_dir():
            found[str(name)] = "folder"
        else:
            found[str(name)] = (stat.S_IMODE(path.stat().st_mode), path.read_bytes())
    return found


def git(root, *words):
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1", "HOME": str(root.parent)}
    return subprocess.run(["git", "-c", "user.name=T", "-c", "user.email=t@example.com", *words],
                          cwd=root, env=env, check=True, capture_output=True, text=True).stdout


def commit(root):
    """Afterwards the index vouches for every file, as it does in a checkout of any age."""
    git(root, "init", "-q")
    git(root, "add", "-A")
    git(root, "commit", "-qm", "Files")
    index = root / ".git/index"
    written = index.stat().st_mtime_ns
    until(lambda: index.touch() or index.stat().st_mtime_ns > written)


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.005)


def run(server, command, **arguments):
    """Runs a command that must succeed, and returns its turn's id."""
    result = server.call("run_command", command=command, **arguments)
    assert result["ok"] and result["exitCode"] == 0, result
    return last_turn(server)


def edit(server, path, *pairs):
    digest = server.call("read_file", path=path)["digest"]
    result = server.call("apply_patch", files=[{
        "path": path, "digest": digest, "edits": [{"old": old, "new": new} for old, new in pairs]}])
    assert result["ok"], result
    return last_turn(server)


def last_turn(server):
    return server.events("turn.started")[-1]["turnId"]


def undo(server, **params):
    result = server.ask("session/undo", **params)
    return result["files"], result["conflicts"]


def redo(server):
    result = server.ask("session/redo")
    return result["files"], result["conflicts"]


def changed(server, origin="command"):
    return [file["path"] for data in server.data("files.changed") if data["origin"] == origin
            for file in data["files"]]


def diffs(server, **params):
    return {file["path"]: file for file in server.ask("session/diff", **params)["files"]}


def changed_lines(diff):
    return [line for line in diff.splitlines() if line[:1] in "+-" and line[:3] not in "+++ ---"]


def stored(state):
    return b"".join(path.read_bytes() for path in (state / "checkpoints").rglob("*")
                    if path.is_file())


def gated(first, then):
    """A command that does `first`, and waits for `gate/go` before it does `then`."""
    return f"{first}; touch gate/up; until [ -e gate/go ]; do sleep 0.01; done; {then}"


def close_gate(root):
    """The gate's folder ignores itself, so it is no change."""
    write(root, {"gate/.gitignore": "*\n"})
    for name in ("up", "go"):
        (root / "gate" / name).unlink(missing_ok=True)


def kill_during(server, command, condition=lambda: True):
    """Kills the server once the command has run and the condition holds. Returns the session."""
    close_gate(server.root)
    session = server.session
    server.start_call("run_command", command=gated(command, ":"))
    until(lambda: (server.root / "gate/up").exists() and condition())
    server.kill()
    return session


@contextlib.contextmanager
def during(server, first=":", then=":"):
    """The block runs between the two halves of a foreground command."""
    close_gate(server.root)
    call = server.start_call("run_command", command=gated(first, then))
    until((server.root / "gate/up").exists)
    try:
        yield
        server.request("sandbox/status")
    finally:
        (server.root / "gate/go").touch()
    assert call.wait()["exitCode"] == 0
