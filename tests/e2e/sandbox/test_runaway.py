"""A command that runs away loses to the editor, and a large project costs the user little."""

import os
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


def test_a_command_gives_way_for_the_processor_and_for_memory(box):
    niceness, score = box.output("nice; cat /proc/self/oom_score_adj").split()
    assert (int(niceness), score) == (min(os.nice(0) + 5, 19), "1000")


def test_temporary_files_are_bounded_and_the_result_says_so(make_box, user):
    box = make_box("bubblewrap", user)
    box.start(limits={"tmpMb": 4})
    assert box.status["limits"] == {"tmpMb": 4}
    for folder in ["/dev/shm", "/tmp"]:
        box.output(f"head -c 3M /dev/zero > {folder}/a")
        result = box.run(f"head -c 5M /dev/zero > {folder}/a")
        assert result["exitCode"] == 1
        assert "4 MB (sandbox.limits.tmpMb)" in " ".join(result["notes"])
    assert "notes" not in box.run("rm /tmp/a")


def test_memory_is_bounded_or_the_status_says_why_not(best_box):
    best_box.start(limits={"memoryMb": 64, "processes": 32})
    if "memoryMb" not in best_box.status["limits"]:
        assert "delegated cgroup" in best_box.status["reason"]
        best_box.output("true")
        pytest.skip("no cgroup is delegated")
    assert "limits.memoryMb" in " ".join(best_box.run("head -c 200M /dev/zero | tail")["notes"])
    assert "limits.processes" in " ".join(best_box.run(
        "sh -c 'for n in $(seq 40); do sleep 60 & done'")["notes"])


def test_installed_dependencies_take_no_watches(best_box):
    best_box.write(".gitignore", "node_modules\n")
    for number in range(100):
        (best_box.workspace / "node_modules" / str(number)).mkdir(parents=True)
    best_box.output("true")
    assert 0 < best_box.server.inotify_watches() < 10


def test_a_folder_takes_one_watch_however_many_follow_it(best_box):
    for number in range(100):
        best_box.write(f"{number}/a.txt", "")
    best_box.output("true")
    best_box.server.new_session()
    best_box.output("true")
    assert 100 < best_box.server.inotify_watches() < 110
