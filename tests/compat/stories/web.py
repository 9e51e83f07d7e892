"""The routes of `lockstep web`, and the stream of notifications that its page polls."""

import contextlib
import http.client
import json

from harness.provider import Call
from harness.rpc import TIMEOUT

HEADERS = ("Content-Type", "Cache-Control", "X-Content-Type-Options")


class Browser:
    def __init__(self, stage, origin):
        self.stage, self.host = stage, origin.removeprefix("http://")
        self.headers = {"Origin": origin}
        self.cursor = 0

    def send(self, method, path, body=None, **headers):
        with contextlib.closing(http.client.HTTPConnection(self.host, timeout=TIMEOUT)) as link:
            link.request(method, path, json.dumps(body) if method == "POST" else None,
                         {**self.headers, **headers})
            response = link.getresponse()
            text = response.read()
        is_json = response.getheader("Content-Type").startswith("application/json")
        return response, json.loads(text) if is_json else None

    def noted(self, method, path, body=None, **headers):
        response, answer = self.send(method, path, body, **headers)
        note = {"status": response.status}
        if response.status == 200:
            note["headers"] = {name: response.getheader(name) for name in HEADERS}
        self.stage.note(f"{method} {path}", body=body, **note,
                        **({"answer": answer} if answer else {}))
        return response, answer

    def api(self, method, **params):
        return self.noted("POST", f"/api/{method}", params)[1].get("result")

    def poll_until(self, event_type):
        while True:
            page = self.send("POST", "/api/web/poll", {"cursor": self.cursor})[1]["result"]
            self.cursor = page["cursor"]
            self.stage.note("web/poll", once={**page, "notifications": []})
            found = None
            for one in page["notifications"]:
                if event := one["params"].get("event"):
                    self.stage.note_event(f"web/poll {one['method']}", **one["params"])
                    found = event if event["type"] == event_type else found
                else:
                    self.stage.note(f"web/poll {one['method']}", params=one["params"])
            if found:
                return found["data"]


def story(stage):
    stage.configure(stage.provider.settings())
    process = stage.start("web", "--no-open")
    origin, bootstrap = process.stdout.readline().strip().split("/#")
    browser = Browser(stage, origin)
    [connection_file] = stage.state.glob("workspaces/*/web.json")
    connection = json.loads(connection_file.read_text())
    stage.note("web.json", content=connection)

    browser.noted("GET", "/")
    browser.noted("GET", "/absent")
    browser.noted("PUT", "/")
    browser.noted("POST", "/api/web/workspace", {})
    browser.noted("POST", "/launch", {})
    browser.noted("POST", "/launch", {}, Authorization=f"Bearer {connection['token']}")
    browser.noted("POST", "/login", {"bootstrap": bootstrap}, Origin="http://other.example.com")
    response, answer = browser.noted("POST", "/login", {"bootstrap": bootstrap})
    browser.noted("POST", "/login", {"bootstrap": bootstrap})
    cookie, *attributes = response.getheader("Set-Cookie").split("; ")
    stage.note("cookie", attributes=sorted(attributes))
    browser.headers.update({"Cookie": cookie, "X-Lockstep-CSRF": answer["csrfToken"]})

    browser.cursor = browser.api("web/poll")["cursor"]
    session = browser.api("session/new", mode="ask", title="Scripted title")
    stage.provider.add(Call("apply_patch", {"files": [
        {"path": "a", "digest": None, "content": "made\n"}]}, "patch"), "Done.")
    browser.api("session/prompt", **session, text="Make it.")
    asked = browser.poll_until("approval.requested")
    browser.api("approval/respond", **session, approvalId=asked["approvalId"], decision="allow")
    browser.poll_until("turn.finished")
    [changed] = browser.api("session/diff", **session)["files"]
    browser.api("blob/read", digest=changed["after"])
    browser.api("session/load", **session, limit=2, readOnly=True)
    browser.api("session/configure", **session, mode="auto")
    for method in ("session/evidence", "session/undo", "session/redo", "session/cancel",
                   "web/verify"):
        browser.api(method, **session)
    for method in ("web/workspace", "session/list", "model/list", "prompt/list"):
        browser.api(method)
    browser.api("session/delete", **browser.api("session/fork", **session))
    browser.api("session/close", **session)
    browser.api("session/prompt", **session, text="It is closed.")
    browser.noted("POST", "/api/no/such/method", {})
    process.terminate()
    stage.note("exit", code=process.wait(TIMEOUT))
