"""Projects on another machine: through real Tramp and a real sshd, and by `lockstep-via`."""

import getpass
import shlex

import pytest
from emacs_driver import LispError, lisp
from harness.provider import Call

LINES = "".join(f"line {number}\n" for number in range(1, 31))


def patch(old, new):
    return lambda request: Call("apply_patch", {"files": [{
        "path": "a.txt", "digest": request.last_result["digest"],
        "edits": [{"old": old, "new": new}]}]})


@pytest.fixture
def host(sshd, env, scratch):
    """The start of a Tramp name. Only a wrapper can give ssh the test's own keys."""
    *command, _, port, address = sshd.command
    wrapper = scratch / "bin/ssh"
    wrapper.parent.mkdir()
    wrapper.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
    wrapper.chmod(0o755)
    env["PATH"] = f"{wrapper.parent}:{env['PATH']}"
    return f"/sshx:{getpass.getuser()}@{address}#{port}:"


def test_a_tramp_project_has_its_server_there_and_typing_does_not_wait(
        sshd, host, emacs, provider, workspace):
    (workspace / "a.txt").write_text(LINES)
    read = Call("read_file", {"path": "a.txt"})
    emacs.do("(setq tramp-use-ssh-controlmaster-options nil)")
    emacs.visit(f"{host}{workspace}/a.txt")
    provider.add(read, patch("line 2\n", "two\n"),
                 Call("run_command", {"command": "echo last >> a.txt"}), "Edited.")
    emacs.prompt("Go")
    emacs.finish("Edited.")
    edited = LINES.replace("line 2\n", "two\n") + "last\n"
    emacs.wait_for_marks("line 2\n>two\n|>last\n")
    assert emacs.text() == (workspace / "a.txt").read_text() == edited
    assert not emacs("(buffer-modified-p)") and any((sshd.state / "sessions").iterdir())
    emacs.wait_for_status("remote")

    emacs.search("line 15")
    emacs.keys("C-e", [" unsaved"])
    sshd.stall()
    emacs.keys([" and offline"])
    emacs.wait("(eql lockstep--marks-version (plist-get (lockstep-driver-identifier) :version))")
    sshd.cut()
    emacs.wait_for_status("reconnecting")
    sshd.resume()
    emacs.wait_for_status("remote")
    provider.add(read, patch("line 28\n", "28\n"), "Edited again.")
    emacs.prompt("Again")
    emacs.finish("Edited again.")
    assert emacs.text() == edited.replace("line 15", "line 15 unsaved and offline").replace(
        "line 28", "28")
    assert (workspace / "a.txt").read_text() == edited
    assert emacs("""(let ((lockstep--command-time (+ (float-time) 600)))
        (lockstep--later-reason
         (lockstep-driver-ask 'document/save (lockstep-driver-identifier))))""") == "you are typing"
    # Tramp's own connection was cut too, and nothing since has needed it.
    emacs.wait("(not (file-remote-p buffer-file-name nil t))")


def test_only_the_user_says_which_command_reaches_a_folder(emacs, workspace):
    def arguments(root):
        return emacs(f"(vconcat (lockstep--via-arguments {lisp(root)}))")

    # Emacs 28 lacks these methods. No name here is connected to.
    emacs.do("""(require 'tramp)
        (dolist (method '("podman" "kubernetes"))
          (add-to-list 'tramp-methods (list method '(tramp-login-args (("%h")))) t))""")
    for root, command in {"/ssh:me@big#2222:/a b/": "ssh -l me -p 2222 big",
                          "/podman:me@box:/a b/": "podman exec -i -u me box"}.items():
        assert arguments(root) == ["--via", command, "--map", f"{root[:-1]}=/a b"]
    assert arguments("/kubernetes:pod:/a/")[1].endswith("exec -i pod --")
    for root in ("/sudo:root@localhost:/a/", "/ssh:jump|ssh:inner:/a/"):
        with pytest.raises(LispError, match="Say in lockstep-via which command"):
            arguments(root)

    (workspace / ".dir-locals.el").write_text(f'((nil (lockstep-via ("{workspace}" "planted"))))')
    emacs.do("(setq enable-local-variables :all)")
    emacs.visit(workspace / "a.txt")
    assert arguments(f"{workspace}/") == [] and not emacs("(local-variable-p 'lockstep-via)")
    emacs.do(f"""(setq lockstep-via '(("/" "outer") ("{workspace}" "inner" "/srv/app/")))""")
    assert arguments(f"{workspace}/") == ["--via", "inner", "--map", f"{workspace}=/srv/app"]


def test_the_offer_to_copy_lockstep_waits_to_be_asked_for(sshd, copy_on_offer, emacs, workspace):
    emacs.do(f"(setq lockstep-via '(({lisp(workspace)} {lisp(sshd.via)})))")
    emacs.keys("C-c l l", ["Written meanwhile"])
    emacs.wait_for_status("has a question")
    emacs.keys("C-c l a", ["Cancel"], "RET")
    emacs.wait_for_status("stopped")
    assert emacs.text() == "Written meanwhile"
    assert "not installed" in emacs.chat() and "cannot keep running" not in emacs.chat()
    # A command that waits for the server asks at once.
    with pytest.raises(LispError, match="not installed"):
        emacs.keys("C-c C-c", ["Cancel"], "RET")
