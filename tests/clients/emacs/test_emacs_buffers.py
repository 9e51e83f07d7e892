"""Typing and the agent's edits meet in the buffers of a real Emacs."""

import hashlib
import os
import threading

import pytest
from emacs_driver import LispError, lisp
from harness.provider import Call, Reply


def digest(data):
    return hashlib.sha256(data).hexdigest()


def believed(emacs):
    return emacs("(lockstep-driver-digest)")


@pytest.fixture
def opened(emacs, workspace):
    def open_file(name, data):
        (workspace / name).write_bytes(data)
        emacs.visit(workspace / name)
        believed(emacs)
        return workspace / name
    return open_file


@pytest.mark.parametrize("newline", ["\n", "\r\n"], ids=["lf", "crlf"])
def test_the_story(emacs, provider, workspace, scratch, newline):
    out = scratch / "out"
    out.mkdir()
    file = workspace / "grüße 😀.txt"
    original = "😀 hello = 1\nmiddle\n\n\n\nend\n".replace("\n", newline).encode()
    file.write_bytes(original)
    typed_again = threading.Event()

    def patch(known):
        return Call("apply_patch", {"files": [{
            "path": file.name, "digest": known, "edits": [{"old": "hello", "new": "héllo 🎉"}]}]})

    def retry(request):
        error = request.last_result["error"]
        assert error["code"] == "stale"
        return patch(error["files"][0]["digest"])

    provider.add(
        Call("read_file", {"path": file.name}),
        lambda r: Reply(text=["Patching.", typed_again], calls=[patch(r.last_result["digest"])]),
        retry,
        Call("run_command", {"command": "cat gr*.txt", "permissions": {"write": [str(out)]}}),
        "All done.")

    emacs.visit(file)
    emacs.keys("M->", ["one 🙂"])
    emacs.prompt("Greet better")
    emacs.wait_for_chat("Patching.")
    # First the server finds the patch stale. Then Emacs refuses the retry, which is merged.
    emacs.type(" two")
    emacs.do('(lockstep-driver-type-as-edit-arrives " three")')
    believed(emacs)
    typed_again.set()
    emacs.wait_for_status("needs approval")
    edited = "😀 héllo 🎉 = 1\nmiddle\n\n\n\nend\none 🙂 two three"
    assert emacs.text() == edited
    assert emacs.chat().count(f"Edit {file.name} stale, not applied") == 1
    assert f"$ cat gr*.txt\n+ write {out}" in emacs.chat()

    emacs.keys("C-c l a", ["Allow once"], "RET")
    emacs.finish("All done.")
    assert provider.requests[-1].last_result["output"] == edited.replace("\n", newline)

    emacs.type(" four")
    emacs.keys("C-c l u", "y RET")
    assert emacs.text() == "😀 hello = 1\nmiddle\n\n\n\nend\none 🙂 two three four"
    assert file.read_bytes() == original
    emacs.keys("C-x C-s")
    assert file.read_bytes() == original + f"one 🙂 two three four{newline}".encode()


@pytest.mark.parametrize("seed, newline", [("1", b"\n"), ("2", b"\r\n")], ids=["lf", "crlf"])
def test_random_changes_from_both_sides_agree(emacs, opened, seed, newline):
    opened("random", "é😀 some words\n".encode().replace(b"\n", newline) * 20)
    assert emacs(f"(lockstep-random-run {lisp(seed)} 100)") > 8


def test_an_edit_is_one_undo_step_and_keeps_the_cursor(emacs, opened):
    opened("a", b"alpha\nbeta\n")
    emacs.keys("C-n C-e", ["12"])
    assert emacs('(lockstep-driver-edit (list (lockstep-driver-identifier) 0 0 5 "a\\nb"))') == {
        "applied": True}
    emacs.type("34")
    assert emacs.text() == "a\nb\nbeta1234\n"
    emacs.keys("C-/ C-/")
    assert emacs.text() == "alpha\nbeta12\n"


def test_the_cursor_stays_in_place_within_replaced_text_and_narrowing_holds(emacs, opened):
    opened("a", b"alpha\nbeta\n")
    emacs.do("(goto-char 3)"
             '(lockstep-driver-edit (list (lockstep-driver-identifier) 0 0 5 "ALPHABET"))')
    assert emacs("(point)") == 3
    emacs.do("(narrow-to-region 10 14)"
             '(lockstep-driver-edit (list (lockstep-driver-identifier) 0 0 8 "x"))')
    assert emacs.text() == "beta"
    assert believed(emacs)["digest"] == digest(b"x\nbeta\n")


@pytest.mark.parametrize("spoil", [
    "(plist-put second :version 0)",
    "(plist-put second :version nil)",
    "(cl-incf (plist-get second :version))",
    '(let ((inhibit-modification-hooks t)) (insert "x"))',
    "(setq buffer-read-only t)",
    "(let ((file buffer-file-name)) (kill-buffer) (find-file file))",
    '(with-temp-file buffer-file-name (insert "other")) (set-file-times buffer-file-name 5)',
], ids=["zero", "null", "future", "unseen", "read-only", "reopened", "changed-on-disk"])
def test_an_edit_of_two_buffers_is_refused_whole(emacs, opened, spoil):
    opened("a", b"alpha\n")
    emacs.do("(setq first (lockstep-driver-identifier))")
    opened("b", b"beta\n")
    emacs.do(f"(setq second (lockstep-driver-identifier)) {spoil}")
    reply = emacs('(lockstep-driver-edit (list first 0 0 1 "!") (list second 0 0 1 "!"))')
    assert reply["applied"] is False and reply["failureReason"]
    assert "!" not in emacs.text()
    emacs.do('(switch-to-buffer "a")')
    assert emacs.text() == "alpha\n"
    assert believed(emacs)["dirty"] is False


def test_a_clean_buffer_is_saved_without_formatters(emacs, opened, provider):
    file = opened("a.txt", b"\xef\xbb\xbfalpha  \r\nbeta")
    os.utime(file, (5, 5))  # A mere touch must not make Emacs refuse, or ask.
    emacs.do("(add-hook 'before-save-hook #'delete-trailing-whitespace nil t)")
    provider.add(Call("apply_patch", {"files": [{
        "path": "a.txt", "digest": digest(file.read_bytes()),
        "edits": [{"old": "beta", "new": "😀"}]}]}), "Done.")
    emacs.prompt("go")
    emacs.finish("Done.")
    assert file.read_bytes() == "\ufeffalpha  \r\n😀".encode()
    assert emacs("(buffer-modified-p)") is None


def test_save_and_reload_hold_only_at_their_version(emacs, opened):
    file = opened("a", b"alpha\n")
    emacs.do("(setq old (lockstep-driver-identifier))")
    emacs.type("x")
    assert emacs("(lockstep-driver-ask 'document/save old)") == {"saved": False}
    emacs.do("(lockstep-driver-ask 'document/reload (lockstep-driver-identifier))")
    assert (emacs.text(), file.read_bytes()) == ("xalpha\n", b"alpha\n")
    assert emacs("(lockstep-driver-ask 'document/save (lockstep-driver-identifier))")["saved"]
    assert file.read_bytes() == b"xalpha\n"


def test_a_clean_buffer_follows_what_a_command_wrote(emacs, opened, provider):
    opened("a", b"alpha\n")
    provider.add(Call("run_command", {"command": "echo more >> a"}), "Done.")
    emacs.prompt("go")
    emacs.finish("Done.")
    emacs.wait('(equal (buffer-string) "alpha\\nmore\\n")')


def test_renamed_reverted_and_killed_buffers(emacs, opened, workspace):
    file = opened("a", b"alpha\n")
    about_a = f"(lockstep-driver-call :document/digest :uri {lisp(file.as_uri())})"
    emacs.type("x")
    assert emacs(about_a)["dirty"] is True
    emacs.do("(revert-buffer t t)")
    assert (emacs(about_a)["dirty"], emacs(about_a)["source"]) == (False, "buffer")
    emacs.do('(insert "y") (write-file "b") (insert "z")')
    assert emacs(about_a)["source"] == "disk"
    assert believed(emacs)["digest"] == digest(b"yzalpha\n")
    emacs.do("(set-buffer-modified-p nil) (kill-buffer)")
    about_b = f"(lockstep-driver-call :document/digest :uri {lisp((workspace / 'b').as_uri())})"
    assert emacs(about_b)["source"] == "disk"


def test_odd_bytes_do_not_break_the_sync(emacs, opened):
    opened("a", b"one\rtwo\nthree\n")
    emacs.do('(goto-char 6) (insert (unibyte-string 233) 55296) (lockstep--sync-all) (insert "!")')
    assert believed(emacs)["digest"] == digest("one\rt\ufffd\ufffd!wo\nthree\n".encode())
    opened("latin", b"caf\xe9\n")
    assert believed(emacs)["digest"] == digest(b"caf\xe9\n")


def test_a_large_buffer_fills_the_pipe(emacs, opened):
    data = "a line of text 😀\n".encode() * 100_000
    opened("big", data)
    emacs.keys("M->", ["end"])
    assert believed(emacs)["digest"] == digest(data + b"end")


def test_flymake_diagnostics_reach_the_model(emacs, opened, provider):
    file = opened("a.txt", "😀 one\ntwo good\n".encode())
    emacs.do("""(require 'flymake)
      (setq-local flymake-diagnostic-functions
        (list (lambda (report &rest _)
                (goto-char 1)
                ;; Flymake requires that a new check drops the report of the last.
                (when (get 'checker 'timer) (cancel-timer (get 'checker 'timer)))
                (put 'checker 'timer (run-at-time 0.1 nil report
                  (when (search-forward "bad" nil t)
                    (list (flymake-make-diagnostic (current-buffer) (match-beginning 0) (point)
                                                   :warning "a wrong word"))))))))
      (flymake-mode)""")
    provider.add(
        Call("apply_patch", {"files": [{"path": "a.txt", "digest": digest(file.read_bytes()),
                                        "edits": [{"old": "good", "new": "bad"}]}]}),
        Call("diagnostics", {"path": "a.txt"}), "Done.")
    emacs.prompt("go")
    emacs.finish("Done.")
    assert "a wrong word" in provider.requests[-1].last_text
    found = emacs("(car (lockstep--diagnostics (car lockstep--documents)))")
    assert (found["severity"], found["range"]["start"]) == (2, {"line": 1, "character": 4})


def test_nothing_to_undo_is_said_plainly(emacs, provider):
    provider.add("Done.")
    emacs.prompt("go")
    emacs.finish("Done.")
    with pytest.raises(LispError, match="nothing"):
        emacs.keys("C-c l u")


def test_undo_gets_past_a_turn_that_was_reverted_by_hand(emacs, provider, workspace):
    for name in ("first", "second"):
        provider.add(Call("run_command", {"command": f"touch {name}"}), f"Made {name}.")
        emacs.prompt("go")
        emacs.finish(f"Made {name}.")
    (workspace / "second").unlink()
    with pytest.raises(LispError, match="gone already"):
        emacs.keys("C-c l u")
    emacs.keys("C-c l u y RET")
    assert not (workspace / "first").exists()


def move(emacs, old, new):
    """Moves a file, and tells Emacs as the server does."""
    new.parent.mkdir(exist_ok=True)
    old.rename(new)
    return emacs("(lockstep-driver-ask 'document/moved "
                 f"'(:oldUri {lisp(old.as_uri())} :newUri {lisp(new.as_uri())}))")


@pytest.mark.parametrize("typed", ["", "x"], ids=["clean", "unsaved"])
def test_a_buffer_follows_its_file(emacs, opened, workspace, typed):
    old, new = opened("a", b"alpha\r\n"), workspace / "lib/b é"
    emacs.type(typed)
    assert move(emacs, old, new) == {"moved": True}
    assert emacs("buffer-file-name") == str(new)
    assert (believed(emacs)["source"], believed(emacs)["dirty"]) == ("buffer", bool(typed))
    emacs.keys("C-e", ["y"], "C-x C-s")
    assert new.read_bytes() == f"{typed}alphay\r\n".encode()
    assert [path.name for path in workspace.rglob("*")] == ["lib", "b é"]
    emacs.keys("C-/ C-/" if typed else "C-/")
    assert emacs.text() == "alpha\n"


def test_a_move_onto_an_open_file_keeps_that_buffer_s_text(emacs, opened, workspace):
    target = opened("b", b"beta\n")
    emacs.type("unsaved ")
    assert move(emacs, opened("a", b"alpha\n"), target) == {"moved": True}
    assert believed(emacs)["digest"] == digest(b"alpha\n")
    emacs.do('(switch-to-buffer "b (replaced)")')
    assert (emacs.text(), emacs("buffer-file-name")) == ("unsaved beta\n", None)
    assert move(emacs, target, workspace / "c") == {"moved": True}
    (workspace / "closed").touch()
    assert move(emacs, workspace / "closed", workspace / "d") == {"moved": False}


def test_a_file_that_was_moved_and_changed_is_not_overwritten_unasked(emacs, opened, workspace):
    old = opened("a", b"alpha\n")
    emacs.type("x")
    old.write_bytes(b"other\n")
    os.utime(old, (5, 5))
    assert move(emacs, old, workspace / "b") == {"moved": True}
    assert emacs("(lockstep-driver-ask 'document/save (lockstep-driver-identifier))") == {
        "saved": False}
    assert (emacs.text(), (workspace / "b").read_text()) == ("xalpha\n", "other\n")
