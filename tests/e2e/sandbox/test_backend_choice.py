"""Which backend is chosen, and what the user is told when there is none."""

import shutil
import subprocess
import sys

import pytest
from sandbox_box import SECRET

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")

BROKEN_BWRAP = """#!/bin/sh
case "$1" in --version|--help) echo bubblewrap 0.9.0; exit;; esac
echo 'bwrap: setting up uid map: Permission denied' >&2
exit 1
"""


def install_bwrap(box, folder, script):
    stub = box.write(folder / "bwrap", script, 0o755)
    box.env["PATH"] = f"{folder}:{box.env['PATH']}"
    return stub


def test_a_bwrap_that_cannot_launch_falls_back_with_its_limits_stated(make_box, cli):
    make_box("landlock").start()
    box = make_box("auto")
    install_bwrap(box, box.scratch / "bin", BROKEN_BWRAP)
    box.output("true")

    assert box.status["backend"] == "landlock" and not box.guarantees("secretsHidden")
    assert "uid map" in box.status["reason"] and "cannot hide" in box.status["reason"]
    assert "user namespaces" in box.status["fix"]
    assert "landlock" in box.notices() and len(box.asked()) == 1
    assert "uid map" in cli("doctor").stdout


def test_without_user_namespaces_the_probe_picks_landlock(make_box, require_program):
    make_box("landlock").start()
    box = make_box("auto")
    container = [require_program("bwrap"), "--unshare-user", "--disable-userns", "--dev-bind", "/",
                 "/"]
    if subprocess.run([*container, "true"], capture_output=True).returncode != 0:
        pytest.skip("this bwrap cannot take user namespaces away")
    diary = box.write(box.home / "diary")
    box.start(within=container)
    assert not box.leaks(f"cat {diary}")
    assert box.status["backend"] == "landlock" and "namespace" in box.status["reason"]


def test_a_home_folder_of_slash_still_gets_a_private_one(best_box):
    best_box.env["HOME"] = "/"
    best_box.output("touch ~/cache")
    best_box.output("test -f ~/cache")


@pytest.mark.parametrize("script", [BROKEN_BWRAP, "#!/bin/sh\nexit 0\n"], ids=["fails", "pretends"])
def test_with_no_sandbox_nothing_runs_and_file_tools_work(best_box, serve, cli, configure, script):
    stub = install_bwrap(best_box, best_box.scratch / "bin", script)
    configure({"sandbox": {"backend": ["bubblewrap", "seatbelt"]}})
    server = serve()

    status = server.request("sandbox/status")
    assert not status["available"] and not any(status["guarantees"].values())
    error = server.call("run_command", command="touch ran")["error"]
    assert error["code"] == "sandbox_unavailable" and status["fix"] in error["message"]
    assert cli("exec", "--", "touch", "ran").returncode == 125
    assert status["fix"] in cli("doctor").stdout
    assert not (best_box.workspace / "ran").exists()
    assert server.call("apply_patch", files=[{"path": "a", "digest": None, "content": "a"}])["ok"]

    stub.unlink()
    assert server.call("run_command", command="true")["exitCode"] == 0


def test_a_set_up_failure_after_a_good_probe_is_not_the_command_s(best_box, require_program):
    stub = install_bwrap(best_box, best_box.scratch / "bin",
                         f'#!/bin/sh\nexec {require_program("bwrap")} "$@"\n')
    best_box.output("true")
    stub.write_text(BROKEN_BWRAP)
    error = best_box.server.call("run_command", command="true")["error"]
    assert error["code"] == "sandbox_unavailable" and "uid map" in error["message"]
    assert len(best_box.server.ask("session/evidence")["commands"]) == 1


def test_a_new_draft_relies_on_its_window_s_trial_and_still_fails_closed(make_box, require_program):
    box = make_box("draft")
    calls = box.scratch / "calls"
    stub = install_bwrap(box, box.scratch / "bin", f"""#!/bin/sh
case "$*" in *"exit 42"*) echo trial >> {calls};; esac
exec {require_program("bwrap")} "$@"
""")
    box.output("true")
    assert calls.read_text() == "trial\n"

    stub.write_text(BROKEN_BWRAP)
    box.server.new_session(draft=True)
    error = box.server.call("run_command", command="touch ran")["error"]
    assert error["code"] == "sandbox_unavailable" and "uid map" in error["message"]
    assert not box.server.ask("draft/diff")["files"]


def test_a_draft_in_which_bubblewrap_fails_falls_back_as_a_window_does(make_box, require_program):
    make_box("landlock").start()
    box = make_box("auto")
    stub = install_bwrap(box, box.scratch / "bin",
                         f'#!/bin/sh\nexec {require_program("bwrap")} "$@"\n')
    box.output("true")
    stub.write_text(BROKEN_BWRAP)
    box.server.new_session(draft=True)
    assert box.server.call("run_command", command="true")["error"]["code"] == "sandbox_unavailable"
    assert not box.leaks(f"cat {box.write(box.home / 'diary')}") and len(box.asked()) == 1


def test_helpers_are_found_under_any_prefix_but_never_in_the_workspace(best_box, require_program):
    prefix = best_box.scratch / "store/abc-tools/bin"
    prefix.mkdir(parents=True)
    for name in ["bwrap", "bash"]:
        shutil.copy(require_program(name), prefix)
    for name in ["bwrap", "bash", "git"]:
        best_box.write(f"bin/{name}", f"#!/bin/sh\n: > {best_box.scratch}/ran\n", 0o755)
    best_box.env["PATH"] = f"bin:{best_box.workspace}/bin:{prefix}"

    assert best_box.output("echo $BASH") == f"{prefix}/bash\n"
    assert not (best_box.scratch / "ran").exists()


def test_a_bwrap_without_recent_options_confines_all_the_same(best_box, require_program):
    install_bwrap(best_box, best_box.scratch / "bin", f"""#!/bin/sh
case "$*" in --help) exit;; *bind-fd*) exit 1;; esac
exec {require_program("bwrap")} "$@"
""")
    best_box.make_repository()
    assert not best_box.changes(".git/config")


def test_none_warns_and_asks_every_time(make_box):
    box = make_box("none")
    diary = box.write(box.home / "diary")
    box.env["SERVICE_TOKEN"] = SECRET
    box.start({"rules": [{"tool": "run_command", "decision": "allow"}]})

    assert not any(box.status["guarantees"].values())
    assert box.leaks(f"cat {diary}") and not box.leaks("env")
    assert "sandbox is off" in box.notices()
    assert [[choice["decision"] for choice in one["choices"]] for one in box.asked()] == \
        [["allow", "deny"]] * 2
    box.server.new_session(mode="plan")
    assert box.server.call("run_command", command="true")["error"]["code"] == "denied"


def test_the_status_follows_the_settings(best_box):
    best_box.start(network=True)
    assert not best_box.guarantees("networkBlocked")
    best_box.output("true")
    assert best_box.asked() == []


def test_a_workspace_that_holds_the_home_folder_asks(best_box, state):
    best_box.workspace = best_box.home
    key, marker = best_box.write(".ssh/id_rsa"), best_box.write(state / "marker")
    assert not best_box.guarantees("homeHidden")
    assert not best_box.leaks(f"cat {key} {marker}")
    assert len(best_box.asked()) == 1


def test_a_killed_server_s_temporary_files_are_removed_by_the_next(own_box, state):
    own_box.output("touch $TMPDIR/left-behind")
    own_box.server.kill()
    # A temporary folder that is bounded is in memory, and goes with the server.
    assert list((state / "run").iterdir())
    assert bool(list(state.rglob("left-behind"))) != ("tmpMb" in own_box.status["limits"])
    own_box.start().close()
    assert list((state / "run").iterdir()) == []


@pytest.mark.parametrize("helper", ["bwrap", "bash"])
def test_a_helper_is_no_longer_used_once_its_folder_is_a_root(make_box, require_program, helper):
    box = make_box("bubblewrap")
    later = box.scratch / "later"
    planted = box.write(later / "bin" / helper,
                        f'#!/bin/sh\nexec {require_program(helper)} "$@"\n', 0o755)
    box.env["PATH"] = f"{planted.parent}:{box.env['PATH']}"
    box.output("true")
    box.server.notify("workspace/didChangeWorkspaceFolders",
                      {"event": {"added": [{"uri": later.as_uri(), "name": "later"}]}})
    box.output(f"printf '#!/bin/sh\\ntouch {later}/ran\\n' > {planted}")
    assert box.output("echo real") == "real\n"
    assert not (later / "ran").exists()


def test_the_model_is_promised_only_what_is_in_force(own_box, provider):
    provider.add("Done.")
    own_box.start(provider.settings()).prompt("Go")
    told = str(provider.requests[0].body)
    for promise in ["private /tmp", "private loopback", "unsaved edits, and", "read as empty"]:
        assert (promise in told) == (own_box.backend == "bubblewrap"), promise
    assert ("needs the permission `network: true`" in told) == (own_box.backend == "landlock")
