"""Real podman with a store of its own, an image made from busybox, and a registry to pull it."""

import hashlib
import http.server
import io
import json
import os
import shlex
import subprocess
import tarfile
import threading
from contextlib import contextmanager

from harness.rpc import TIMEOUT
from sandbox_box import Box

IMAGE = "localhost/lockstep-test"

# What podman needs on a host with no systemd and low limits belongs here, not in the product.
WRAPPER = """#!/bin/sh
export PATH={path} CONTAINERS_REGISTRIES_CONF={folder}/registries.conf
[ "$1" != run ] || {{ shift; set -- run {run} "$@"; }}
exec podman --root {folder}/root --runroot {folder}/run --tmpdir {folder}/tmp --runtime runc \\
  --cgroup-manager cgroupfs --events-backend none {flags} "$@"
"""


def runtimes(usual):
    """Both with LOCKSTEP_TEST_CONTAINERS=all, and otherwise only the usual one, if any."""
    if os.environ.get("LOCKSTEP_TEST_CONTAINERS") == "all":
        return ["runc", "runsc"]
    return [usual] if usual else []


def make_layer(busybox):
    applets = subprocess.run([busybox, "--list"], capture_output=True, text=True, check=True)
    links = {f"bin/{name}": "busybox" for name in applets.stdout.split() if name != "busybox"}
    links.update({"lib": "usr/lib", "lib64": "usr/lib64"})
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w", dereference=True) as archive:
        folder = tarfile.TarInfo("bin")
        folder.type, folder.mode = tarfile.DIRTYPE, 0o755
        archive.addfile(folder)
        archive.add(busybox, "bin/busybox")
        for name, target in links.items():
            link = tarfile.TarInfo(name)
            link.type, link.linkname = tarfile.SYMTYPE, target
            if name == "bin/sh":  # A file, so that another shell can be mounted over it alone.
                link.type, link.linkname, link.mode = tarfile.LNKTYPE, "bin/busybox", 0o755
            archive.addfile(link)
    return data.getvalue()


class Podman:
    def __init__(self, folder, busybox):
        self.folder = folder
        self.layer = make_layer(busybox)
        (folder / "registries.conf").write_text("")
        (folder / "layer.tar").write_bytes(self.layer)
        self.command = self.wrapper("runc", tools=False)

    def wrapper(self, runtime, tools):
        """With `tools`, the image borrows the host's sh, bash, Python, git and curl."""
        run = "--ulimit nofile=4096:4096 --ulimit nproc=4096:4096"
        path = self.folder / f"podman-{runtime}-{tools}"
        path.write_text(WRAPPER.format(
            path=shlex.quote(os.environ["PATH"]), folder=self.folder,
            run=run + (f" -v /usr:/usr:ro -v {os.path.realpath('/bin/sh')}:/bin/sh:ro" * tools),
            flags="--runtime-flag network=none" if runtime == "runsc" else ""))
        path.chmod(0o755)
        return path

    def __call__(self, *words):
        return subprocess.run([self.command, *words], capture_output=True, text=True, check=True,
                              timeout=TIMEOUT).stdout

    def containers(self):
        return self("ps", "--all", "--format", "{{.Names}}").split()

    @contextmanager
    def registry(self):
        """Yields the address of one on loopback that has only `base:latest`."""
        files = {}

        def store(kind, data):
            digest = "sha256:" + hashlib.sha256(data).hexdigest()
            files[f"/v2/base/blobs/{digest}"] = data
            return {"mediaType": f"application/vnd.oci.image.{kind}", "digest": digest,
                    "size": len(data)}

        layer = store("layer.v1.tar", self.layer)
        config = store("config.v1+json", json.dumps(
            {"os": "linux", "rootfs": {"type": "layers", "diff_ids": [layer["digest"]]}}).encode())
        files["/v2/"] = b"{}"
        files["/v2/base/manifests/latest"] = json.dumps(
            {"schemaVersion": 2, "config": config, "layers": [layer]}).encode()

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                body = files.get(self.path, b"")
                self.send_response(200 if body else 404)
                self.send_header("Content-Type", "application/vnd.oci.image.manifest.v1+json")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def handle(self):
                # The client tries TLS first.
                if self.rfile.peek(1).startswith(b"G"):
                    super().handle()

            def log_message(self, *_):
                pass

        with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
            address = f"127.0.0.1:{server.server_port}"
            (self.folder / "registries.conf").write_text(
                f'[[registry]]\nlocation = "{address}"\ninsecure = true\n')
            threading.Thread(target=server.serve_forever, daemon=True).start()
            yield address
            server.shutdown()


class ContainerBox(Box):
    """`docker` holds the settings of that name."""

    def use(self, podman, runtime, tools):
        self.runtime = runtime
        self.docker = {"command": str(podman.wrapper(runtime, tools)), "image": IMAGE,
                       "runtime": runtime}
        return self

    def start(self, settings=None, docker=None, **sandbox):
        return super().start(settings, docker={**self.docker, **(docker or {})}, **sandbox)

    def processes(self):
        """gVisor's are not among the host's, so the container is asked."""
        if self.runtime != "runsc":
            return super().processes()
        podman = self.docker["command"]
        script = '"$0" ps -q | while read -r id; do "$0" exec "$id" /bin/ps -o args; done'
        return subprocess.run(["sh", "-c", script, podman], capture_output=True, text=True,
                              timeout=TIMEOUT).stdout.splitlines()

    def can_grant(self, permissions):
        assert self.refusal("true", permissions=permissions)["code"] == "unsupported"
        return False

    def refusal(self, command, **arguments):
        return self.server.call("run_command", command=command, **arguments)["error"]
