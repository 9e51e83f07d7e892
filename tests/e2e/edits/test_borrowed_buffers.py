"""A Lockstep with no editor of its own works on the buffers of one that is open nearby."""

import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from harness.provider import STALL, Call, Reply
from harness.rpc import NO_ANSWER, TIMEOUT

from patching import put

CHECK, WAITING = "editor/checkEdit", "editor/waiting"
NATIVE = {"experimental": {"lockstep": {"version": 1, "requests": [CHECK]}}}
READ = Call("read_file", {"path": "a.txt"})
GONE = "The editor has gone, so Lockstep goes on with the files on disk."
# Runs a program under one more seccomp filter, which allows every call.
FILTERED = """
import ctypes, os, struct, sys
allow = ctypes.create_string_buffer(struct.pack("HBBI", 6, 0, 0, 0x7fff0000))
program = struct.pack("HP", 1, ctypes.addressof(allow))
prctl, word = ctypes.CDLL(None).prctl, ctypes.c_ulong
assert prctl(38, word(1), word(0), word(0), word(0)) == 0 and prctl(22, word(2), program) == 0
os.execv(sys.argv[1], sys.argv[1:])
"""


def replace(old, new, path="a.txt"):
    return Call("apply_patch", {"files": [{"path": path, "edits": [{"old": old, "new": new}]}]})


@pytest.fixture
def editor(serve, configure, provider, workspace):
    """Starts an editor with unsaved typing in a.txt, which is its `buffer`."""
    configure(provider.settings())
    (workspace / "a.txt").write_text("one\ntwo\n")

    def start(typed="typed é\n", **options):
        # The other process's own settings are the ones that count.
        server = serve({"model": "scripted/the-editors"}, **{"capabilities": NATIVE, **options})
        server.handlers[CHECK] = lambda _: {}
        server.buffer = server.editor.open("a.txt")
        server.editor.type(server.buffer, typed)
        settle(server)
        return server
    return start


def settle(server):
    """Ends once the server has heard all that the editor has said."""
    server.request("document/digest", {"uri": server.buffer.uri})


def run(cli):
    done = cli("run", "--mode", "auto", "Go")
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


@pytest.mark.parametrize("options", [{"encodings": ["utf-8"]}, {},
                                     {"native": False, "capabilities": None}],
                         ids=["utf-8", "utf-16", "plain"])
def test_a_run_reads_and_edits_the_unsaved_text(editor, cli, provider, workspace, options):
    server = editor("é😀 typed\n", **options)
    provider.add(READ, Call("search", {"pattern": "typed"}), replace("typed", "edited"), "Done.")
    run(cli)
    read, found, _ = provider.requests[-1].result_texts
    assert "é😀 typed" in read and "a.txt" in found
    assert provider.requests[-1].model != "the-editors"
    assert server.buffer.text == "one\ntwo\né😀 edited\n"
    assert (workspace / "a.txt").read_text() == "one\ntwo\n"
    server.editor.type(server.buffer, "zero\n", at=0)
    settle(server)
    assert cli("undo", "--yes").returncode == 0
    assert server.buffer.text == "zero\none\ntwo\né😀 typed\n"


def test_its_commands_see_and_change_the_unsaved_text(editor, cli, provider, env, workspace):
    server = editor()
    if not server.request("sandbox/status")["guarantees"]["buffersVisible"]:
        pytest.skip("this sandbox does not show buffers to commands")
    env["WINDOW"] = "the terminal's"
    provider.add(Call("run_command", {"command": "echo $WINDOW; cat a.txt; sed -i s/one/1/ a.txt"}),
                 "Done.")
    run(cli)
    assert "the terminal's\none\ntwo\ntyped é" in provider.requests[-1].last_text
    assert server.buffer.text == "1\ntwo\ntyped é\n"
    assert (workspace / "a.txt").read_text() == "one\ntwo\n"


def test_typing_after_the_read_is_never_overwritten(editor, cli, provider):
    server = editor()

    def type_then_rewrite(_):
        server.editor.type(server.buffer, "mine", at=0, replacing=3)
        settle(server)
        return Call("apply_patch", {"files": [{"path": "a.txt", "content": "1\ntwo\ntyped é\n"}]})
    provider.add(READ, type_then_rewrite, "Done.")
    run(cli)
    assert provider.requests[-1].last_result["error"]["code"] == "stale"
    assert server.buffer.text == "mine\ntwo\ntyped é\n"


def test_an_edit_waits_while_the_user_is_busy(editor, cli, provider):
    server = editor()
    texts = []

    def check(_):
        texts.append(server.buffer.text)
        return {"busy": "text is selected"} if len(texts) < 3 else {}
    server.handlers[CHECK] = check
    provider.add(READ, replace("two", "2"), "Done.")
    run(cli)
    assert texts == ["one\ntwo\ntyped é\n"] * 3 and server.buffer.text == "one\n2\ntyped é\n"
    server.wait_until(lambda: server.received(WAITING) == [{"reason": "text is selected"}, {}])


def test_an_editor_may_come_and_go_in_the_middle_of_a_turn(editor, cli, provider, workspace):
    started = []
    provider.add(READ, lambda _: started.append(editor()) or READ,
                 lambda _: started[0].kill() or READ, replace("two", "2"), "Done.")
    assert run(cli).count(GONE) == 1
    assert ["typed" in text for text in provider.requests[3].result_texts] == [False, True, False]
    assert (workspace / "a.txt").read_text() == "one\n2\n"


@pytest.mark.skipif(sys.platform != "linux" or
                    b"Seccomp_filters" not in Path("/proc/self/status").read_bytes(),
                    reason="needs a kernel that counts seccomp filters")
def test_an_editor_under_other_filters_is_not_passed_over_in_silence(editor, cli, provider):
    editor(prefix=[sys.executable, "-c", FILTERED])
    provider.add(READ, READ, "Done.")
    notices = run(cli).count("under other seccomp filters")
    # The portable build does not count filters, and so uses the buffer.
    assert notices == (0 if "typed" in provider.requests[-1].last_text else 1)


def test_of_two_editors_it_takes_the_one_last_typed_in(editor, cli, provider, state):
    first = editor("first\n")
    [socket] = state.glob("workspaces/*/windows/1-*")
    editor("second\n")
    os.utime(socket, (1, 1))
    provider.add(READ, "Done.", READ, "Done.")
    run(cli)
    assert "second" in provider.requests[-1].last_text
    for other in socket.parent.iterdir():
        os.utime(other, (1 if other == socket else 2,) * 2)
    while socket.stat().st_mtime == 1:
        first.editor.type(first.buffer, "x", at=0)
        settle(first)
    run(cli)
    assert "first" in provider.requests[-1].last_text


def test_a_suspended_editor_holds_up_no_turn(editor, cli, provider, workspace):
    server = editor()
    put(server, "clean.txt", "old\n")
    server.editor.open("clean.txt")
    settle(server)

    def suspend(_):
        server.process.send_signal(signal.SIGSTOP)
        os.waitpid(server.process.pid, os.WUNTRACED)
        return replace("two", "2")
    provider.add(READ, suspend, replace("old", "new", "clean.txt"), "Done.")
    try:
        assert "The editor is not answering" in run(cli)
    finally:
        server.process.send_signal(signal.SIGCONT)
    _, unsaved, clean = provider.requests[-1].results
    assert "not answering" in unsaved["error"]["message"] and clean["ok"]
    assert (workspace / "clean.txt").read_text() == "new\n"
    assert (workspace / "a.txt").read_text() == "one\ntwo\n"
    assert server.buffer.text == "one\ntwo\ntyped é\n"


def test_a_run_that_starts_beside_a_suspended_editor_spares_its_unsaved_files(
        editor, cli, configure, provider, workspace, state):
    server = editor()
    configure({**provider.settings(), "edits": {"editorTimeout": 1}})
    put(server, "saved.txt", "old\n")
    saved = server.editor.open("saved.txt")
    server.editor.type(saved, "typed\n")
    server.editor.save(saved)
    settle(server)
    [names] = state.glob("workspaces/*/windows/unsaved-*")
    assert names.stat().st_mode & 0o777 == 0o600
    provider.add(READ, replace("two", "2"), Call("read_file", {"path": "saved.txt"}),
                 replace("old", "new", "saved.txt"), "Done.")
    server.process.send_signal(signal.SIGSTOP)
    os.waitpid(server.process.pid, os.WUNTRACED)
    try:
        assert "The editor is not answering" in run(cli)
        _, unsaved, _, clean = provider.requests[-1].results
        assert "not answering" in unsaved["error"]["message"] and clean["ok"]
        assert (workspace / "a.txt").read_text() == "one\ntwo\n"
        assert (workspace / "saved.txt").read_text() == "new\ntyped\n"
    finally:
        server.kill()
    # What a dead editor left behind holds nothing back.
    provider.add(READ, replace("two", "2"), "Done.")
    run(cli)
    assert (workspace / "a.txt").read_text() == "one\n2\n" and not names.exists()


def test_a_holders_silent_editor_holds_up_no_other_window(editor, serve, cli, provider, workspace):
    server = serve({"edits": {"editorTimeout": 1}}, capabilities=NATIVE)
    server.handlers[CHECK] = lambda _: NO_ANSWER
    server.editor.open("a.txt")
    server.new_session(mode="auto")
    provider.add(READ, replace("two", "2"), "Done.")
    assert cli("run", "--continue", "Go").returncode == 0
    assert "not answering" in provider.requests[-1].last_text
    assert server.received("workspace/applyEdit") == []
    assert (workspace / "a.txt").read_text() == "one\ntwo\n"


def test_an_editor_attaches_to_a_run_and_outlives_it(editor, binary, provider, env, workspace):
    server = editor()
    attached = threading.Event()
    provider.add(Reply(["Wait.", attached], [READ]), replace("two", "2"),
                 Reply(["Half", STALL]))
    with subprocess.Popen([binary, "run", "--mode", "auto", "Go"], cwd=workspace, env=env,
                          stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL) as terminal:
        try:
            provider.wait_for_requests(1)
            [session] = server.request("session/list")["sessions"]
            assert session["held"]
            server.attach(session["sessionId"])
            attached.set()
            server.wait_until(lambda: "Half" in server.streamed("text"))
        finally:
            terminal.kill()
            terminal.wait(TIMEOUT)
    assert server.buffer.text == "one\n2\ntyped é\n"
    server.wait_for("turn.finished")
    server.ask("session/undo")
    assert server.buffer.text == "one\ntwo\ntyped é\n"


def test_a_run_in_a_subfolder_uses_the_editor_above(editor, cli, provider, workspace):
    (workspace / "src").mkdir()
    (workspace / "src/x.py").write_text("saved\n")
    server = editor()
    buffer = server.editor.open("src/x.py")
    server.editor.type(buffer, "typed\n")
    settle(server)
    provider.add(Call("read_file", {"path": "x.py"}), replace("typed", "edited", "x.py"), "Done.")
    assert cli("run", "--mode", "auto", "Go", cwd=workspace / "src").returncode == 0
    assert "typed" in provider.requests[-1].result_texts[0]
    assert buffer.text == "saved\nedited\n"
    assert (workspace / "src/x.py").read_text() == "saved\n"
