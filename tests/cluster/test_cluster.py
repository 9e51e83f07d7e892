"""Workspaces and drafts on a real cluster, with the shipped image recipe and manifests."""

import json
import re
import subprocess
import threading

import pytest
from cluster_image import IMAGE
from cluster_node import NAMESPACE, PATIENCE, eventually
from harness.provider import Call, Reply
from harness.story import Far, assert_whole_chain, editor_story


def target(**kubernetes):
    return {"kubernetes": {"context": "test", "namespace": NAMESPACE, "image": IMAGE, "cpus": 0.2,
                           "memoryMb": 256, "diskMb": 256, **kubernetes}}


@pytest.fixture
def start(cluster, serve, provider, workspace):
    (workspace / "a.txt").write_text("one\n")
    (workspace / ".env").write_text("KEY=sk-0123456789abcdef\n")

    def begin(**kubernetes):
        server = serve({**provider.settings(), "targets": {"ci": target(**kubernetes)}})
        server.new_session(target="ci")
        return server
    return begin


def end_of(server, turn):
    return eventually(lambda: [event["data"] for event in server.events("turn.finished")
                               if event["turnId"] == turn], "the turn to end")[0]


def told(server, text):
    return eventually(lambda: [notice["message"] for notice in server.data("notice")
                               if text in notice["message"]], f"a notice of {text}")[0]


def busy(server, provider):
    """Starts a turn that leaves a file and then waits. Returns the turn."""
    provider.add(Call("run_command", {"command": "echo kept > kept.txt"}),
                 Call("run_command", {"command": "echo started; sleep 100"}))
    turn = server.start_turn("Work")
    eventually(lambda: "started" in server.streamed("output"), "the command")
    return turn


def assert_lost(server, turn, why):
    error = end_of(server, turn)["error"]
    assert error["code"] == "interrupted" and why in error["message"], error
    assert [file["path"] for file in server.ask("draft/diff")["files"]] == ["kept.txt"]
    assert_whole_chain(server)


def in_pod(cluster, script):
    pod, = cluster.items("pods")
    return cluster.kubectl("exec", pod["metadata"]["name"], "--", "sh", "-c", script, check=False)


def test_the_editor_story_over_kubectl_exec(cluster, serve, provider, env, scratch):
    cluster.kubectl("create", "-f", "-", input=json.dumps({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "dev"}, "spec": {
            "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
            "volumes": [{"name": "work", "emptyDir": {}}],
            "containers": [{
                "name": "dev", "image": IMAGE, "env": [{"name": "HOME", "value": "/work/home"}],
                "command": ["sh", "-c", "mkdir /work/home /work/project; exec sleep 3600"],
                "volumeMounts": [{"name": "work", "mountPath": "/work"}],
                "securityContext": {"allowPrivilegeEscalation": False,
                                    "capabilities": {"drop": ["ALL"]}}}]}}))
    cluster.kubectl("wait", "--for=condition=Ready", "pod/dev", f"--timeout={PATIENCE}s")
    far = Far(["kubectl", "-n", NAMESPACE, "exec", "-i", "dev", "--"], "/work/project", env)
    local = scratch / "pod/project"
    editor_story(serve(provider.settings(), root=local, flags=far.flags(local)), provider, far)


def test_a_pod_is_locked_down_and_its_commands_do_not_ask(start, cluster, provider, workspace):
    server = start(podOverrides={"nodeSelector": {"kubernetes.io/os": "linux"}})
    provider.add(Call("run_command", {"command": "ls -A; echo two >> a.txt; nc 127.0.0.1 9"}),
                 "Done.")
    assert end_of(server, server.start_turn("Work"))["reason"] == "completed"
    assert re.fullmatch(r"a\.txt\nnc: socket.*\n", server.streamed("output"))
    assert server.data("approval.requested") == []
    assert "under landlock" in told(server, "the pod has no secrets")
    status = in_pod(cluster, "cat /proc/self/status; ls /var/run/secrets 2>&1; touch /x 2>&1")
    for line in ("Uid:\t65532", "Gid:\t65532", "CapBnd:\t0000000000000000", "NoNewPrivs:\t1",
                 "Seccomp:\t2", "No such file", "Read-only file system"):
        assert line in status
    assert cluster.items("pods")[0]["spec"]["nodeSelector"] == {"kubernetes.io/os": "linux"}
    server.ask("draft/merge")
    assert (workspace / "a.txt").read_text() == "one\ntwo\n"
    server.ask("session/close")
    eventually(lambda: not cluster.items("jobs,pods"), "the Job to be removed")


def test_eight_attempts_share_a_quota_and_one_loses_its_pod(
        cluster, binary, cli, configure, provider, workspace, env):
    cluster.kubectl("create", "quota", "few", "--hard=pods=6")
    configure({**provider.settings(), "targets": {"ci": target()}})
    (workspace / "a.txt").write_text("one\n")
    killed = threading.Event()
    provider.default = lambda request: "Done." if request.result_texts else Reply(
        ["Working", killed], [Call("run_command", {"command": "echo two >> a.txt"})])
    with subprocess.Popen([binary, "run", "--on", "ci", "--attempts", "8", "--check",
                           "grep two a.txt", "--json", "Add a line"], cwd=workspace, env=env,
                          stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True) as run:
        try:
            provider.wait_for_requests(6, PATIENCE)
            assert (len(cluster.items("jobs")), len(cluster.items("pods"))) == (8, 6)
            cluster.kubectl("delete", "pod", cluster.items("pods")[0]["metadata"]["name"], "--now")
            killed.set()
            output = run.communicate(timeout=PATIENCE)[0]
        finally:
            run.kill()
    assert "Waiting for room in the quota" in output
    attempts = json.loads(output.splitlines()[-1])["attempts"]
    lost, = [attempt for attempt in attempts if not attempt["succeeded"]]
    assert "The pod was deleted" in lost["error"]
    assert [attempt["files"] for attempt in attempts if attempt != lost] == [["a.txt"]] * 7
    for attempt in attempts:
        assert cli("audit", "verify", attempt["sessionId"]).returncode == 0
    best = next(attempt for attempt in attempts if attempt != lost)
    assert cli("merge", "--yes", best["sessionId"]).returncode == 0
    assert (workspace / "a.txt").read_text() == "one\ntwo\n"
    eventually(lambda: not cluster.items("jobs,pods"), "the Jobs to be removed")


def test_a_pending_pod_is_reported_and_can_be_cancelled(start, cluster):
    server = start(cpus=4000)
    turn = server.start_turn("Work")
    assert "Insufficient cpu" in told(server, "The pod is pending")
    server.ask("session/cancel")
    assert end_of(server, turn)["reason"] == "cancelled"
    eventually(lambda: not cluster.items("jobs,pods"), "the Job to be removed")


def test_a_quota_of_jobs_is_waited_out(start, cluster, provider):
    cluster.kubectl("create", "quota", "none", "--hard=count/jobs.batch=0")
    eventually(lambda: cluster.items("resourcequotas")[0]["status"].get("used"), "the quota")
    server = start()
    provider.add("Done.")
    turn = server.start_turn("Work")
    assert "exceeded quota: none" in told(server, "Waiting for room")
    cluster.kubectl("delete", "quota", "none")
    assert end_of(server, turn)["reason"] == "completed"


def test_a_wrong_image_or_namespace_is_named(start):
    server = start(image="No Such Image")
    assert "Check the target's `kubernetes.image`" in end_of(
        server, server.start_turn("Work"))["error"]["message"]
    server = start(namespace="default")
    assert "cannot create resource" in end_of(server, server.start_turn("Work"))["error"]["message"]


def test_an_evicted_pod_is_reported(start, cluster, provider):
    server = start()
    turn = busy(server, provider)
    name = cluster.items("pods")[0]["metadata"]["name"]
    cluster.kubectl("create", "--raw", f"/api/v1/namespaces/{NAMESPACE}/pods/{name}/eviction",
                    "-f", "-", input=json.dumps({"apiVersion": "policy/v1", "kind": "Eviction",
                                                 "metadata": {"name": name}}))
    assert_lost(server, turn, "The pod was evicted")


def test_a_pod_out_of_memory_is_reported(start, cluster, provider):
    server = start(memoryMb=64)
    turn = busy(server, provider)
    # Shared memory outlives its writer, so the kernel goes on to end the rest.
    in_pod(cluster, "head -c 64m /dev/zero > /dev/shm/full")
    assert_lost(server, turn, "ran out of memory, at its limit of 64 MB")


def test_a_killed_client_leaves_nothing_behind(start, cluster, provider):
    server = start()
    busy(server, provider)
    holder = subprocess.check_output(["pgrep", "-f", "--", f"--draft-holder {server.session}$"])
    subprocess.run(["kill", "-KILL", str(server.process.pid), *holder.split()], check=True)
    eventually(lambda: not cluster.items("jobs,pods"), "the Job to remove itself")


def test_a_pod_is_set_up_within_its_limits_and_ends_at_its_deadline(
        cluster, serve, provider, workspace):
    (workspace / "a.txt").write_text("one\n")
    limited = {**target(), "deadline": 25, "setupCommands": ["echo ready > set-up.txt"]}
    server = serve({**provider.settings(), "targets": {"ci": limited}})
    server.new_session(target="ci")
    turn = busy(server, provider)
    job, = cluster.items("jobs")
    assert 0 < job["spec"]["activeDeadlineSeconds"] <= 25
    container, = job["spec"]["template"]["spec"]["containers"]
    assert container["resources"]["limits"] == {
        "cpu": "200m", "memory": "256Mi", "ephemeral-storage": "256Mi"}
    assert in_pod(cluster, "find /work -name set-up.txt -exec cat {} +") == "ready\n"
    assert_lost(server, turn, "deadline")
    eventually(lambda: not cluster.items("jobs,pods"), "the Job to go")
