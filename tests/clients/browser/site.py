"""A running `lockstep web`, and its page."""

import contextlib
import http.client
import json
import subprocess
from urllib.parse import urlsplit

from harness.rpc import TIMEOUT


class Site:
    def __init__(self, process, state):
        self.process = process
        self.link = process.stdout.readline().strip()
        self.origin, self.bootstrap = self.link.split("/#")
        self.port = urlsplit(self.origin).port
        [self.file] = state.rglob("web.json")
        self.token = json.loads(self.file.read_text())["token"]

    def send(self, method, path, body=None, **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items() if value}
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=TIMEOUT)
        with contextlib.closing(connection):
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            response.text = response.read().decode()
        return response

    def log_in(self, **headers):
        body = json.dumps({"bootstrap": self.bootstrap})
        return self.send("POST", "/login", body, **{"Origin": self.origin, **headers})

    def credentials(self):
        login = self.log_in()
        return {"Origin": self.origin, "Cookie": login.getheader("Set-Cookie").split(";")[0],
                "X_Lockstep_CSRF": json.loads(login.text)["csrfToken"]}


@contextlib.contextmanager
def running_site(binary, workspace, env, state):
    with subprocess.Popen([binary, "web", "--no-open"], cwd=workspace, env=env, text=True,
                          stdout=subprocess.PIPE) as process:
        try:
            yield Site(process, state)
        finally:
            process.terminate()
        assert process.wait(TIMEOUT) == 0
    assert list(state.rglob("web.json")) == []


def prompt(page, text):
    page.getByLabel("Prompt", exact=True).fill(text)
    page.keyboard().press("Enter")
