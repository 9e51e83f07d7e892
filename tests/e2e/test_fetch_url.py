"""`fetch_url`. Every name and address here leads to the test's own listeners."""

import contextlib
import gzip
import io
import ssl
import subprocess
import sys
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from harness.provider import Call
from PIL import Image

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs a mount namespace")

PAGE = """<!doctype html><title>Widgets</title><style>p {}</style><nav><a href=/>Home</a></nav>
<main><h2>Use <a href="#use">¶</a></h2><script>alert(1)</script>
<p>Call <code>make()</code>, then<b> wait </b>&amp; see <a href="../api.html#x">the
   API</a>.<span hidden>unseen</span><br>Café <img src=a.png alt="A plot">
<pre><code class="hl language-py">if a &lt; b:
    <span>run</span>("```")
</code></pre>
<ol start=9><li>One<ul><li>Inner</ul><li><p>Two<p>More</ol>
<blockquote><p>Said<p><a href="javascript:go()">twice</a></blockquote>
<table><tr><th>Name<th>Type<tr><td><i>a</i><td>x | y</table></main><footer>Legal</footer>"""
MARKDOWN = """# Widgets

## Use

Call `make()`, then **wait** & see [the API](SITE/api.html#x).
Café ![A plot](SITE/docs/a.png)

``````py
if a < b:
    run("```")
``````

9. One
   - Inner

10. Two

    More

> Said
>
> twice

| Name | Type |
|---|---|
| *a* | x \\| y |"""


class Pages(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.seen.append((self.path, self.headers))
        self.server.asked.set()
        if self.path == "/never":
            self.rfile.read()
            return
        status, headers, body = self.server.pages.get(self.path, (404, {}, b""))
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        with contextlib.suppress(OSError):
            self.wfile.write(body)

    def log_message(self, *_):
        pass


class Site(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Pages)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.pages, self.seen, self.asked = {}, [], threading.Event()
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"{'https' if tls else 'http'}://{self.host}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def put(self, path, body, kind="text/html"):
        data = body if isinstance(body, bytes) else body.encode()
        self.pages[path] = (200, {"Content-Type": kind}, data)
        return self.url + path

    def put_encoded(self, path, body, encoding):
        self.pages[path] = (200, {"Content-Type": "text/plain", "Content-Encoding": encoding}, body)
        return self.url + path

    def redirect(self, path, to):
        self.pages[path] = (302, {"Location": to}, b"")
        return self.url + path


@pytest.fixture
def sites():
    with contextlib.ExitStack() as stack:
        def start(tls=None):
            one = stack.enter_context(Site(tls))
            stack.callback(one.shutdown)
            return one
        yield start


@pytest.fixture
def site(sites):
    return sites()


@pytest.fixture
def start(serve, scratch, require_program):
    """A server for which docs.test is the loopback, and no name is looked up anywhere else."""
    (scratch / "hosts").write_text("127.0.0.1 localhost docs.test\n")
    (scratch / "nsswitch.conf").write_text("passwd: files\ngroup: files\nhosts: files\n")
    binds = "".join(f"mount --bind {scratch / name} /etc/{name} && "
                    for name in ("hosts", "nsswitch.conf"))
    prefix = [require_program("unshare"), "-Urm", "sh", "-c", binds + 'exec "$@"', "sh"]
    return lambda network=False, **settings: serve(
        {"sandbox": {"network": network}, **settings}, prefix=prefix)


def decisions(server):
    return [(f"{one['host']}:{one['port']}", one["allowed"])
            for one in server.data("network.decided")]


def test_the_model_gets_a_page_as_markdown(start, site, provider):
    url = site.put("/docs/use.html", PAGE)
    provider.add(Call("fetch_url", {"url": url}), "Read.")
    server = start([site.host], mode="plan", **provider.settings())
    assert server.prompt("Look it up")["reason"] == "completed"
    assert provider.requests[1].last_text == MARKDOWN.replace("SITE", site.url)
    assert decisions(server) == [(site.host, True)] and server.data("approval.requested") == []
    assert "Proxy-Authorization" not in site.seen[0][1]


def test_a_host_is_asked_for_and_the_grant_is_that_of_commands(start, site):
    url = site.put("/a?" + "q" * 300, "text", "text/plain")
    server = start()
    server.approve = "deny"
    assert server.call("fetch_url", url=url)["error"]["code"] == "denied" and site.seen == []
    server.approve = "allowSession"
    assert [server.call("fetch_url", url=url)["content"] for _ in range(2)] == ["text", "text"]
    assert server.call("run_command", command="true", permissions={"network": [site.host]})["ok"]
    assert [(one["command"], one["permissions"]) for one in server.data("approval.requested")] == [
        (url, {"network": [site.host]})] * 2
    assert server.call("fetch_url", url=url.replace("127.0.0.1", "localhost"))["content"] == "text"


@pytest.mark.parametrize("whole_network", [False, True])
def test_each_redirect_is_held_to_the_hosts(start, site, sites, whole_network):
    other = sites()
    server = start(whole_network)
    server.approve = "allow"
    target = site.put("/b/new", "here", "text/plain")
    result = server.call("fetch_url", url=site.redirect("/b/old", "new"))
    assert (result["url"], result["content"]) == (target, "here")

    away = other.put("/x", "there")
    error = server.call("fetch_url", url=site.redirect("/away", away))["error"]
    assert error["code"] == "denied" and away in error["message"] and other.seen == []
    assert decisions(server)[-2:] == [(site.host, True), (other.host, False)]


@pytest.mark.parametrize("network", [["docs.test"], True])
def test_a_name_may_not_lead_to_a_private_address(start, site, network):
    url = site.put("/", "inside").replace("127.0.0.1", "docs.test")
    error = start(network).call("fetch_url", url=url)["error"]
    assert error["code"] == "denied" and site.host in error["message"] and site.seen == []
    assert start(["docs.test", site.host]).call("fetch_url", url=url)["content"] == "inside"


def test_https_is_verified(start, sites, scratch, env, require_program):
    subprocess.run([require_program("openssl"), "req", "-x509", "-newkey", "ed25519", "-nodes",
                    "-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1",
                    "-keyout", "key", "-out", "cert"], cwd=scratch, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(scratch / "cert", scratch / "key")
    site = sites(tls)
    url = site.put("/", "safe")
    assert "certificate" in start([site.host]).call("fetch_url", url=url)["error"]["message"]
    env["SSL_CERT_FILE"] = str(scratch / "cert")
    assert start([site.host]).call("fetch_url", url=url)["content"] == "safe"


def test_a_long_text_comes_in_pages(start, site):
    server = start([site.host])
    for text in ("".join(f"line {n} 🙂\n" for n in range(4000)), "€" * 20_001):
        url, pages = site.put("/long", text, "text/plain"), [{"nextOffset": 0, "content": ""}]
        while "nextOffset" in pages[-1]:
            pages.append(server.call("fetch_url", url=url, offset=pages[-1]["nextOffset"]))
        assert len(pages) == 4 and "".join(page["content"] for page in pages) == text
    assert server.call("fetch_url", url=url, offset=10**9)["content"] == ""


def test_other_encodings_and_images(start, site):
    server = start([site.host])
    for body, kind, text in [
            ("“café”".encode("cp1252"), "text/plain; charset=ISO-8859-1", "“café”"),
            ("<meta charset='Shift_JIS'>日本語".encode("sjis"), "text/html", "日本語"),
            ("wide".encode("utf-16"), "text/plain", "wide"),
            (b"a\xffb", "application/json; charset=utf-8", "a\ufffdb"), (b"", "text/html", "")]:
        assert server.call("fetch_url", url=site.put("/", body, kind))["content"] == text
    file = io.BytesIO()
    Image.new("RGB", (8, 6)).save(file, "GIF")
    assert server.call("fetch_url", url=site.put("/", file.getvalue(), "image/gif"))["width"] == 8


def test_each_failure_names_its_cause(start, site):
    server = start([site.host, "unknown.test"])
    for url, code, cause in [
            (site.url + "/missing", "not_found", "HTTP 404"),
            (site.redirect("/loop", "/loop"), "io_error", "more than 10"),
            (site.redirect("/scheme", "other://docs.test/"), "unsupported", "not an http"),
            (site.put("/zip", b"PK\0\0", "application/zip"), "unsupported", "application/zip"),
            (site.put("/huge", b"x" * (11 << 20)), "too_large", "10 MiB"),
            ("https://unknown.test/", "io_error", "Cannot reach unknown.test"),
            (site.host, "invalid_arguments", "http://"),
            (f"http://me:word@{site.host}/", "invalid_arguments", "password"),
            (site.url + "/a\r\nb", "invalid_arguments", "no line break"),
            ("http://bücher.test/", "invalid_arguments", "xn--")]:
        error = server.call("fetch_url", url=url)["error"]
        assert (error["code"], cause in error["message"]) == (code, True), error


def test_a_page_that_breaks_the_parser_spares_the_server(start, site):
    server = start([site.host])
    # The first fails an assertion in gumbo 0.10.
    for page in ("<table><svg><select><title><select><td>text", "<span>" * 3000 + "text"):
        result = server.call("fetch_url", url=site.put("/", page))
        assert result["ok"] or "malformed" in result["error"]["message"]
    assert result["content"] == "text"


def test_a_fetch_can_be_cancelled(start, site):
    server = start([site.host])
    pending = server.start_call("fetch_url", url=site.url + "/never")
    assert site.asked.wait(60)
    server.ask("session/cancel")
    assert pending.wait()["error"]["code"] == "cancelled"


def test_a_compressed_answer_is_decoded_and_then_held_to_the_limit(start, site):
    server = start([site.host])

    def fetch(body, encoding):
        return server.call("fetch_url", url=site.put_encoded("/", body, encoding))

    assert fetch(gzip.compress(b"text"), "gzip")["content"] == "text"
    assert fetch(zlib.compress(b"text"), "deflate")["content"] == "text"
    assert fetch(gzip.compress(b"line\n" * 200_000), "gzip")["totalBytes"] == 1_000_000
    assert fetch(gzip.compress(bytes(100 << 20), 1), "gzip")["error"]["code"] == "too_large"
    for encoding in ("gzip", "unheard-of"):
        assert "Cannot decode" in fetch(b"not compressed", encoding)["error"]["message"]


def test_spaces_and_other_scripts_in_a_url_are_escaped(start, site):
    server = start([site.host])
    url = site.put("/a%20b/caf%C3%A9?q=%E8%AA%9E%20x", '<a href="é 2.html">Next</a>')
    for given in (url, site.url + "/a b/café?q=語 x",
                  site.redirect("/old", "/a b/café?q=語 x".encode().decode("latin-1"))):
        assert server.call("fetch_url", url=given)["content"] == (
            f"[Next]({site.url}/a%20b/%C3%A9%202.html)")


def test_scripts_tabs_and_permalinks(start, site):
    server = start([site.host])
    for page, markdown in {
            "2<sup>32</sup>, x<sup>n + 1</sup>, log<sub>2</sub>, <code>10<sup>9</sup></code>, "
            "so<sup><a href=#note>[1]</a></sup>": "2^32, x^(n + 1), log_2, `10^9`, so^[1]",
            "<button role=tab id=a>npm</button><button role=tab id=b>yarn</button>"
            "<div role=tabpanel aria-labelledby=a>npm i</div>"
            "<div role=tabpanel aria-labelledby=b hidden>yarn add<i hidden>no</i></div>":
            "npm\n\nyarn\n\n**npm**\n\nnpm i\n\n**yarn**\n\nyarn add",
            "<p hidden=until-found>Folded": "Folded",
            "<h2>A<a href=#a>&#8203;</a></h2><h2><a href=/#b>🔗</a><a href=#b>B</a></h2>":
            "## A\n\n## B"}.items():
        assert server.call("fetch_url", url=site.put("/", page))["content"] == markdown


def test_a_refresh_is_followed_as_a_redirect_is(start, site, sites):
    server, other = start([site.host]), sites()

    def refreshing(content):
        page = f'<meta http-equiv=Refresh content="{content}">Stay'
        return server.call("fetch_url", url=site.put("/old", page))

    target = site.put("/new", "Here")
    for content in ("0;URL=new", "1; url = '/new'", "0, new"):
        assert (refreshing(content)["url"], refreshing(content)["content"]) == (target, "Here")
    for content in ("0", "300; url=new", "0; url=old", "0; url=other://docs.test/"):
        assert refreshing(content)["content"] == "Stay"
    error = refreshing(f"0; url={other.put('/', 'Away')}")["error"]
    assert error["code"] == "denied" and other.url in error["message"] and other.seen == []
    site.put("/back", "<meta http-equiv=refresh content='0; url=old'>")
    assert "redirect more than 3" in refreshing("0; url=back")["error"]["message"]


def test_a_long_page_starts_at_the_place_that_the_url_names(start, site):
    server = start([site.host])
    filler = "<p>" + "word " * 6000
    url = site.put("/", f"<title>T</title>{filler}<h2 id=é>One</h2>{filler}"
                        f"<h2>Two <a name=two aria-hidden=true></a></h2><p>End")
    for address, first in [(url + "#é", "## One\n"), (url + "#two", "## Two\n"),
                           (site.redirect("/old", "/") + "#two", "## Two\n"),
                           (url + "#no", "# T\n")]:
        assert server.call("fetch_url", url=address)["content"].startswith(first), address
    assert server.call("fetch_url", url=url + "#two", offset=0)["content"].startswith("# T\n")
