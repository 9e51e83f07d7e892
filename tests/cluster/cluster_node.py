"""A real one-node Kubernetes cluster, in namespaces and cgroups that end with it."""

import json
import os
import secrets
import subprocess
import time
from pathlib import Path

from cluster_image import PAUSE

REPOSITORY = Path(__file__).resolve().parents[2]
NAMESPACE = "lockstep"
PATIENCE = 300

CONTAINERD = f"""version = 2
[plugins."io.containerd.grpc.v1.cri"]
restrict_oom_score_adj = true
disable_apparmor = true
disable_hugetlb_controller = true
sandbox_image = "{PAUSE}"
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "/usr/lib/cni"
conf_dir = "FOLDER/cni"
[plugins."io.containerd.internal.v1.opt"]
path = "FOLDER/opt"
"""
# It gives each pod an address, and enforces no NetworkPolicy.
CNI = {"cniVersion": "0.4.0", "name": "pods", "plugins": [
    {"type": "ptp", "ipam": {"type": "host-local", "subnet": "10.97.0.0/24"}}]}
KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"}, "cgroupDriver": "cgroupfs", "cgroupsPerQOS": False,
    "enforceNodeAllocatable": [], "failCgroupV1": False, "failSwapOn": False, "oomScoreAdj": 0,
    "makeIPTablesUtilChains": False, "imageGCHighThresholdPercent": 100,
    "evictionHard": dict.fromkeys(["memory.available", "nodefs.available", "nodefs.inodesFree",
                                   "imagefs.available", "imagefs.inodesFree"], "0%")}


def eventually(condition, what):
    end = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < end, f"gave up waiting for {what}"
        time.sleep(0.5)
    return result


def make_cgroups(name):
    """A child of this process's own, in every hierarchy."""
    made = []
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, own = line.split(":", 2)
        hierarchy = Path("/sys/fs/cgroup", controllers.removeprefix("name="))
        if not (hierarchy / "cgroup.procs").exists():
            hierarchy /= "unified"
        child = hierarchy / own.lstrip("/") / name
        child.mkdir()
        made.append(child)
        if controllers == "cpuset":
            for file in ("cpuset.cpus", "cpuset.mems"):
                (child / file).write_text((child.parent / file).read_text())
    return made


def remove_cgroup(cgroup):
    try:
        for folder, _, _ in os.walk(cgroup, topdown=False):
            os.rmdir(folder)
    except OSError:
        return False
    return True


class Cluster:
    """It loads each `*.image.tar` in the folder. `user` is the shipped account's kubeconfig."""

    def __init__(self, folder):
        self.folder = folder
        self.cgroups, self.process = [], None
        self.admin, self.user = folder / "admin.json", folder / "user.json"

    def start(self):
        self.write_settings()
        self.cgroups = make_cgroups(self.folder.name)

        def enter_cgroups():
            for cgroup in self.cgroups:
                (cgroup / "cgroup.procs").write_text("0")
        self.process = subprocess.Popen(
            ["setpriv", "--pdeathsig", "KILL", "unshare", "--mount", "--pid", "--uts", "--ipc",
             "--cgroup", "--fork", "--kill-child", "--mount-proc",
             Path(__file__).with_name("node.sh"), self.folder, *self.cgroups],
            preexec_fn=enter_cgroups, stdin=subprocess.DEVNULL,
            env={"PATH": os.environ["PATH"], "HOME": str(self.folder)})
        eventually(self.node_is_ready, f"the node; its logs are in {self.folder}")
        self.kubectl("apply", "-f", REPOSITORY / "packaging/kubernetes/lockstep.yaml")
        eventually(lambda: "default" in self.kubectl("get", "serviceaccounts"), "the namespace")
        self.write_kubeconfig(self.user, self.kubectl("create", "token", "lockstep-user").strip())

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()
        for cgroup in self.cgroups:
            eventually(lambda: remove_cgroup(cgroup), f"{cgroup} to empty")

    def write_settings(self):
        folder = self.folder
        subprocess.run(["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "1",
                        "-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout",
                        folder / "server.key", "-out", folder / "server.crt"],
                       check=True, capture_output=True)
        token = secrets.token_hex(16)
        (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
        self.write_kubeconfig(self.admin, token)
        (folder / "containerd.toml").write_text(CONTAINERD.replace("FOLDER", str(folder)))
        (folder / "cni").mkdir()
        (folder / "cni/pods.conflist").write_text(json.dumps(CNI))
        (folder / "kubelet.json").write_text(
            json.dumps({**KUBELET, "volumePluginDir": str(folder / "volume-plugins")}))

    def write_kubeconfig(self, path, token):
        server = {"server": "https://127.0.0.1:6443",
                  "certificate-authority": str(self.folder / "server.crt")}
        path.write_text(json.dumps({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}]}))

    def node_is_ready(self):
        assert self.process.poll() is None, "the node's script has failed"
        nodes = json.loads(self.kubectl("get", "nodes", "-o", "json", check=False) or "{}")
        return any(not node["spec"].get("taints") and any(
            (one["type"], one["status"]) == ("Ready", "True")
            for one in node["status"]["conditions"]) for node in nodes.get("items", []))

    def kubectl(self, *words, input=None, check=True):
        """As the administrator, in the shipped namespace."""
        done = subprocess.run(["kubectl", "--kubeconfig", self.admin, "--namespace", NAMESPACE,
                               "--cache-dir", self.folder / "cache", *words],
                              input=input, text=True, capture_output=True, timeout=PATIENCE)
        assert done.returncode == 0 or not check, done.stderr
        return done.stdout

    def items(self, kind):
        return json.loads(self.kubectl("get", kind, "-o", "json"))["items"]
