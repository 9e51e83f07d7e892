"""The egress proxy and the port relays. Every name and address here leads to the test's own
listeners, so even a broken guard would reach nothing else."""

import base64
import contextlib
import functools
import hashlib
import io
import json
import socket
import socketserver
import ssl
import subprocess
import sys
import tarfile
import threading
import urllib.request
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from harness.rpc import TIMEOUT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs a network namespace")
NAMES = "registry.test cdn.registry.test other.test"


class Files(SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        if self.headers["Transfer-Encoding"]:
            body = b""
            while size := int(self.rfile.readline(), 16):
                body += self.rfile.read(size + 2)[:-2]
        else:
            body = self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(hashlib.sha256(body).hexdigest().encode())

    def log_request(self, *_):
        self.server.seen.append((self.path, self.headers))


@contextlib.contextmanager
def serving(server):
    server.daemon_threads, server.seen, server.port = True, [], server.server_address[1]
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    with server:
        yield server
        server.shutdown()


def file_server(folder):
    return ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Files, directory=folder))


@pytest.fixture
def public(scratch):
    (scratch / "public").mkdir()
    (scratch / "public/hello").write_text("hello")
    return scratch / "public"


@pytest.fixture
def site(public):
    with serving(file_server(public)) as server:
        yield server


@pytest.fixture
def other(public):
    with serving(file_server(public)) as server:
        yield server


@pytest.fixture
def start(serve, scratch, require_program):
    """A server for which NAMES resolve to the loopback, and no name is looked up anywhere else."""
    (scratch / "hosts").write_text(f"127.0.0.1 localhost {NAMES}\n")
    (scratch / "nsswitch.conf").write_text("passwd: files\ngroup: files\nhosts: files\n")
    binds = "".join(f"mount --bind {scratch / name} /etc/{name} && "
                    for name in ("hosts", "nsswitch.conf"))

    def begin(network=False, **sandbox):
        server = serve({"sandbox": {"network": network, **sandbox}}, prefix=[
            require_program("unshare"), "-Urm", "sh", "-c", binds + 'exec "$@"', "sh"])
        server.approve = "allow"
        return server
    return begin


def run(server, command, **permissions):
    result = server.call("run_command", command=command, permissions=permissions)
    assert result["ok"], result
    return result


def background(server, command, **permissions):
    return server.call("run_command", command=command, permissions=permissions,
                       background=True)["handle"]


def end(server, handle):
    assert server.call("run_command", handle=handle, signal="SIGKILL",
                       timeout=TIMEOUT)["outcome"] == "signalled"


def when(condition):
    return f"until {condition}; do sleep 0.02; done"


def decisions(server):
    return [(data["host"], data["port"], data["allowed"])
            for data in server.data("network.decided")]


@pytest.mark.parametrize("curl", ["curl -fsS", "curl -fsS --proxytunnel"])
def test_a_granted_host_and_port_is_reached_and_nothing_else(start, site, other, curl):
    server = start()
    granted, closed = (f"127.0.0.1:{one.port}" for one in (site, other))
    assert run(server, f"{curl} {granted}/hello")["exitCode"] == 7
    assert run(server, f"{curl} {granted}/hello; {curl} {granted}/hello",
               network=[granted])["output"] == "hellohello"
    assert server.data("approval.requested")[0]["permissions"] == {"network": [granted]}
    assert "Proxy-Authorization" not in site.seen[0][1]

    refused = run(server, f"{curl} {closed}/hello", network=[granted])
    assert "403" in refused["output"] and closed in refused["hint"]
    assert refused["suggestedPermissions"] == {"network": [closed]}
    assert run(server, f"{curl} --noproxy '*' {granted}/hello", network=[granted])["exitCode"] == 7
    assert decisions(server) == [("127.0.0.1", site.port, True), ("127.0.0.1", other.port, False)]
    assert other.seen == [] and len(site.seen) == 2


def test_a_name_that_leads_to_a_private_address_needs_that_address_listed(start, site):
    server = start(["*.registry.test", "localhost"])
    address = f"127.0.0.1:{site.port}"
    for name in ("cdn.registry.test", "localhost"):
        assert run(server, f"curl -f {name}:{site.port}/hello")["refusedHosts"] == [address]
    assert site.seen == [] and server.data("approval.requested") == []

    def fetch(name):
        return run(server, f"curl -fs {name}:{site.port}/hello", network=[address])
    assert fetch("cdn.registry.test")["output"] == "hello"
    for name in ("registry.test", "other.test"):
        assert fetch(name)["refusedHosts"] == [f"{name}:{site.port}"]


def test_https_passes_through_unread(start, public, workspace, scratch):
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=test",
                    "-addext", "subjectAltName=DNS:registry.test", "-keyout", scratch / "key",
                    "-out", workspace / "ca"], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(workspace / "ca", scratch / "key")
    secure = file_server(public)
    secure.socket = tls.wrap_socket(secure.socket, server_side=True)
    large = bytes(range(256)) * 20_000
    (public / "large").write_bytes(large)
    with serving(secure):
        result = run(start(["registry.test", "127.0.0.1"]),
                     f"curl -fsS --cacert ca https://registry.test:{secure.port}/large | sha256sum")
    assert result["output"].split()[0] == hashlib.sha256(large).hexdigest()


@pytest.mark.parametrize("header", ["Expect:", "Transfer-Encoding: chunked"])
def test_a_request_body_arrives_whole(start, site, workspace, header):
    body = bytes(range(256)) * 2000
    (workspace / "body").write_bytes(body)
    result = run(start(["127.0.0.1"]),
                 f"curl -fsS -H '{header}' --data-binary @body 127.0.0.1:{site.port}")
    assert result["output"] == hashlib.sha256(body).hexdigest()


def test_git_clones_through_the_proxy(start, site, public, env):
    subprocess.run("git init -q work && cd work && echo cloned > file && git add file && "
                   "git -c user.name=Test -c user.email=test@example.com commit -qm One && "
                   "git clone -q --bare . ../repo.git && git -C ../repo.git update-server-info",
                   shell=True, cwd=public, env=env, check=True)
    result = run(start(["127.0.0.1"]),
                 f"git clone -q http://127.0.0.1:{site.port}/repo.git /tmp/r && cat /tmp/r/file")
    assert result["output"] == "cloned\n"


def test_npm_installs_from_its_registry(start, site, public, workspace, require_program):
    require_program("npm")
    manifest = {"name": "tiny", "version": "1.0.0"}
    with tarfile.open(public / "tiny.tgz", "w:gz") as archive:
        entry = tarfile.TarInfo("package/package.json")
        entry.size = len(json.dumps(manifest))
        archive.addfile(entry, io.BytesIO(json.dumps(manifest).encode()))
    registry = f"http://registry.test:{site.port}"
    (public / "tiny").write_text(json.dumps({
        "name": "tiny", "dist-tags": {"latest": "1.0.0"},
        "versions": {"1.0.0": {**manifest, "dist": {"tarball": f"{registry}/tiny.tgz"}}}}))
    (workspace / "package.json").write_text("{}")
    server = start()
    result = run(server, f"npm install tiny --registry {registry} --no-audit --no-update-notifier",
                 network=["registry.test", f"127.0.0.1:{site.port}"])
    assert (workspace / "node_modules/tiny/package.json").exists(), result
    assert decisions(server) == [("registry.test", site.port, True)]


HOLD_A_TUNNEL = """
import http.client, os, sys, base64, urllib.parse
proxy = urllib.parse.urlparse(open("/tmp/proxy").read().strip())
tunnel = http.client.HTTPConnection(proxy.hostname, proxy.port)
secret = base64.b64encode(f"{proxy.username}:{proxy.password}".encode()).decode()
tunnel.set_tunnel("127.0.0.1", int(sys.argv[1]), {"Proxy-Authorization": f"Basic {secret}"})
tunnel.connect()
open("/tmp/held", "w")
print("closed", tunnel.sock.recv(1))
"""


def test_a_credential_is_one_commands_and_ends_with_it(start, site, workspace):
    server = start()
    url, granted = f"127.0.0.1:{site.port}/hello", [f"127.0.0.1:{site.port}"]
    owner = background(server, "echo $HTTP_PROXY > /tmp/proxy; sleep 300", network=granted)
    proxy = run(server, f"{when('[ -s /tmp/proxy ]')}; cat /tmp/proxy")["output"].strip()
    address = proxy.split("@")[1]
    assert "407" in run(server, f"curl -f -x {address} {url}")["output"]
    borrowed = run(server, f"curl -f -x ${{HTTP_PROXY%@*}}@{address} {url}", network=granted)
    assert "407" in borrowed["output"] and site.seen == []

    (workspace / "hold.py").write_text(HOLD_A_TUNNEL)
    holder = background(server, f"{sys.executable} hold.py {site.port}")
    run(server, when("[ -e /tmp/held ]"))
    end(server, owner)
    assert server.call("run_command", handle=holder, timeout=TIMEOUT)["output"] == "closed b''\n"
    assert run(server, f"curl -f -x {proxy} {url}")["exitCode"] == 7


class UsersProxy(socketserver.StreamRequestHandler):
    """Answers for every host itself, and goes on reading requests as a real one would."""

    def handle(self):
        while head := b"".join(iter(lambda: self.rfile.readline().strip(b"\r\n"), b"")).decode():
            self.server.seen.append(head)
            if "other.test" in head:
                self.wfile.write(b"HTTP/1.1 403 No\r\n\r\n")
            elif head.startswith("CONNECT"):
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            else:
                self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 7\r\n\r\nchained")


def test_the_proxy_chains_to_the_users_own_for_listed_hosts_only(start, env, site):
    with serving(socketserver.ThreadingTCPServer(("127.0.0.1", 0), UsersProxy)) as users:
        env["HTTPS_PROXY"] = env["http_proxy"] = f"http://me:fake-pass@127.0.0.1:{users.port}"
        server = start(["registry.test", "other.test", "127.0.0.1"])
        url = f"registry.test:{site.port}/x"
        result = run(server, f"curl -fs {url}; curl -fs --proxytunnel {url}; env | grep -i proxy")
        assert result["output"].startswith("chainedchained") and "fake-pass" not in result["output"]
        assert users.seen[0].startswith(f"GET http://{url} ")
        assert users.seen[1].startswith(f"CONNECT registry.test:{site.port} ")
        assert all(base64.b64encode(b"me:fake-pass").decode() in head for head in users.seen[:2])
        assert "502" in run(server, f"curl -f --proxytunnel other.test:{site.port}")["output"]

        run(server, f"curl -fs {url} cdn.{url}")
        assert not any("cdn." in head for head in users.seen) and site.seen == []


def test_exec_gets_the_listed_hosts(cli, configure, site, other):
    configure({"sandbox": {"network": [f"127.0.0.1:{site.port}"]}})
    urls = [f"127.0.0.1:{one.port}/hello" for one in (site, other)]
    ran = cli("exec", "--", "curl", "-fs", *urls)
    assert ran.stdout == "hello" and f"port {other.port}" in ran.stderr


def test_what_cannot_be_enforced_or_understood_is_refused_before_asking(start, site):
    for server, permissions, code in [
        (start(backend="landlock"), {"network": ["127.0.0.1"]}, "unsupported"),
        (start(backend="none"), {"hostPorts": [site.port]}, "unsupported"),
        (start(["127.0.0.1"], backend="landlock"), {}, "unsupported"),
        (start(), {"network": ["http://registry.test/"]}, "invalid_arguments"),
        (start(), {"publish": [site.port], "hostPorts": [site.port]}, "invalid_arguments"),
    ]:
        result = server.call("run_command", command="true", permissions=permissions)
        assert result["error"]["code"] == code and server.data("approval.requested") == []


def test_a_published_port_is_open_on_the_hosts_loopback_while_its_command_runs(
        start, site, workspace):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    (workspace / "page").write_text("from the sandbox")
    server = start()
    handle = background(server, f"{sys.executable} -m http.server -b 127.0.0.1 {port}",
                        publish=[port])
    run(server, when(f"curl -s 127.0.0.1:{port}"))
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    assert opener.open(f"http://127.0.0.1:{port}/page").read() == b"from the sandbox"
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.2", port))
    end(server, handle)
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))

    taken = server.call("run_command", command="touch ran", permissions={"publish": [site.port]})
    assert taken["error"]["code"] == "exists" and not (workspace / "ran").exists()


def test_a_host_port_is_reached_while_a_command_that_has_it_runs(start, site, other):
    server = start()
    fetch = f"curl -fs localhost:{site.port}/hello"
    assert run(server, fetch)["exitCode"] == 7
    handle = background(server, "sleep 300", hostPorts=[site.port])
    for _ in range(2):
        assert run(server, fetch, hostPorts=[site.port])["output"] == "hello"
    assert run(server, f"curl 127.0.0.1:{other.port}", hostPorts=[site.port])["exitCode"] == 7
    end(server, handle)
    assert run(server, fetch)["exitCode"] == 7


def test_a_hint_names_a_refused_host_beside_all_else_that_was_refused(start, site, other,
                                                                      workspace):
    (workspace / ".vscode").mkdir()
    closed = f"127.0.0.1:{other.port}"
    result = run(start(), f"curl -s {closed}; touch .vscode/a", network=[f"127.0.0.1:{site.port}"])
    assert result["suggestedPermissions"] == {"network": [closed], "write": [".vscode"]}
