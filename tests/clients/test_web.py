"""`lockstep web`: its server over plain HTTP, and its page in real Chromium."""

import contextlib
import hashlib
import http.client
import http.server
import json
import os
import re
import shutil
import socket
import threading

import pytest
from browser.chromium import REPOSITORY, new_page, until
from browser.images import give_image
from browser.site import prompt
from harness.provider import STALL, Call, Reply
from harness.rpc import TIMEOUT
from web_page import (KEY, ask_first, blank_page_fixture, browser_fixture,  # noqa: F401
                      page_fixture, pictures, site_fixture)

MARKUP = "<img src=x onerror=alert(1)>"


def test_the_api_needs_cookie_token_origin_and_host_together(site):
    good = site.credentials()
    assert site.send("POST", "/api/session/list", "{}", **good).status == 200
    for change, status in [
        ({"Cookie": None}, 401), ({"X_Lockstep_CSRF": None}, 401), ({"Origin": None}, 401),
        ({"X_Lockstep_CSRF": "0" * 64}, 401), ({"Origin": "null"}, 403),
        ({"Origin": "http://127.0.0.1"}, 403), ({"Host": f"localhost:{site.port}"}, 403),
        ({"Cookie": None, "Authorization": f"Bearer {site.token}"}, 401),
    ]:
        refused = site.send("POST", "/api/session/list", "{}", **{**good, **change})
        assert refused.status == status, change
    assert site.send("GET", "/api/session/list", **good).status == 404
    assert site.send("OPTIONS", "/api/session/list", **good).status == 405
    assert site.send("POST", "/api/nothing", "{}", **good).status == 404
    broken = json.loads(site.send("POST", "/api/session/load", "{", **good).text)
    assert broken["error"]["code"] == "invalid_arguments"


def test_a_bootstrap_needs_the_token_and_works_once(site):
    assert site.send("POST", "/launch").status == 401
    assert site.send("POST", "/launch", Authorization=f"Bearer {site.bootstrap}").status == 401
    assert site.send("POST", "/login", "{}", Origin=site.origin).status == 401
    assert site.log_in(Origin=None).status == 401
    cookie = site.log_in().getheader("Set-Cookie")
    assert "; HttpOnly" in cookie and "; SameSite=Strict" in cookie
    assert site.log_in().status == 401


def test_every_response_forbids_framing_caching_and_outside_resources(site):
    responses = [site.send("GET", path) for path in ("/", "/chat/chat.js", "/../README.md")]
    assert [response.status for response in responses] == [200, 200, 404]
    for response in responses:
        policy = response.getheader("Content-Security-Policy")
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy
        assert response.getheader("Cache-Control") == "no-store"


def test_request_size_and_connections_are_limited(site):
    assert site.send("POST", "/login", Content_Length=str(2**20 + 1)).status == 413
    with pytest.raises(ConnectionError):
        site.send("POST", "/login", iter([b" " * 2**20, b" "]))

    credentials = site.credentials()
    large = json.dumps({"padding": " " * 2**21})
    assert site.send("POST", "/api/session/list", large, **credentials).status == 200
    assert site.send("POST", "/api/session/list", Content_Length=str(48 * 2**20 + 1),
                     **credentials).status == 413

    def is_served():
        with contextlib.suppress(ConnectionError):
            return site.send("GET", "/").status == 200
        return False

    with contextlib.ExitStack() as idle:
        for _ in range(80):
            idle.enter_context(socket.create_connection(("127.0.0.1", site.port)))
        assert not is_served()
    until(is_served)


def test_a_connection_carries_requests_until_one_is_malformed(site):
    host = f"Host: 127.0.0.1:{site.port}\r\n"
    requests = (
        f"HEAD / HTTP/1.1\r\n{host}\r\n"
        f"POST /login HTTP/1.1\r\n{host}Expect: 100-continue\r\nTransfer-Encoding: chunked\r\n\r\n"
        "2\r\n{}\r\n0\r\n\r\n"
        f"GET /chat/%63hat.js?v=1 HTTP/1.1\r\n{host}\r\n"
        f"POST /login HTTP/1.1\r\n{host}Content-Length: 1\r\nContent-Length: 2\r\n\r\n"
        f"GET / HTTP/1.1\r\n{host}\r\n")
    with socket.create_connection(("127.0.0.1", site.port), TIMEOUT) as client:
        client.sendall(requests.encode())
        received = client.makefile("rb").read()
    assert re.findall(rb"HTTP/1\.1 (\d+) ", received) == [b"405", b"100", b"401", b"200", b"400"]
    assert b"Only GET" not in received and b"given twice" in received


def test_only_its_owner_reads_the_connection_file(site, cli):
    assert site.file.stat().st_mode & 0o777 == 0o600
    tried = cli("exec", "--", "sh", "-c", f"echo ran; cat {site.file}")
    assert tried.stdout.startswith("ran") and tried.returncode != 0
    assert site.token not in tried.stdout


def test_a_second_launcher_opens_the_running_server(site, cli, env, home):
    opener = home / "bin/xdg-open"
    opener.parent.mkdir()
    opener.write_text(f'#!/bin/sh\necho "$1" > {home}/opened\n')
    opener.chmod(0o755)
    env["PATH"] = f"{opener.parent}{os.pathsep}{env['PATH']}"
    assert cli("web").returncode == 0
    origin, site.bootstrap = (home / "opened").read_text().strip().split("/#")
    assert origin == site.origin and site.log_in().status == 200


def test_no_response_holds_a_key_or_the_token(site, workspace):
    (workspace / "notes.txt").write_text(f"kept {KEY} {site.token}\n")
    credentials = site.credentials()

    def call(method, **params):
        text = site.send("POST", f"/api/{method}", json.dumps(params), **credentials).text
        assert KEY not in text and site.token not in text
        return json.loads(text)["result"]

    session = call("session/new")
    call("tool/call", **session, name="run_command", arguments={"command": "cat *; rm notes.txt"})
    [changed] = call("session/diff", **session)["files"]
    assert call("blob/read", digest=changed["before"])["text"] == "kept [redacted] [redacted]\n"
    assert "kept [redacted]" in json.dumps(call("session/load", **session))
    assert call("web/poll", cursor=0)["notifications"]


def test_a_question_takes_an_option_or_text(page, provider):
    asked = [{"question": f"Colour {n}? {MARKUP}", "options": ["red", "blue"]} for n in range(3)]
    provider.add(*[Call("ask_user", one) for one in asked], "Painted.")
    prompt(page, "Paint it")

    def card(number):
        return page.locator(".question:not([aria-disabled])", hasText=f"Colour {number}? {MARKUP}")

    card(0).waitFor()
    pictures(page, "web-question")
    page.button("blue").click()
    card(1).getByLabel("Your answer").fill("dark green")
    card(1).getByLabel("Your answer").press("Enter")
    card(2).getByText("Skip").click()
    page.wait_for_text("Painted.")
    chosen, written, skipped = provider.requests[-1].result_texts
    assert chosen.endswith(": blue") and written.endswith(": dark green") and "skipped" in skipped
    page.reload()
    page.wait_for_text("↳ dark green")
    assert page.locator(".question").count() == 0


def test_chat_approve_inspect_and_undo(page, site, provider, workspace, state):
    source = "def label(cents):\n    return f'${cents / 100}'\n"
    (workspace / "cart.py").write_text(source)
    edits = [{"old": "100}", "new": "100:.2f}"}]
    provider.add(
        Reply(calls=[Call("read_file", {"path": "cart.py"})], reasoning="Look first."),
        lambda request: Call("apply_patch", {"files": [
            {"path": "cart.py", "digest": request.last_result["digest"], "edits": edits}]}),
        Call("run_command", {"command": "grep -c '.2f' cart.py"}),
        "`label` now shows **two decimals**:\n\n| Cents | Label |\n|---|---|\n| 150 | $1.50 |")
    assert page.url() == site.origin + "/"
    ask_first(page)
    prompt(page, "Show prices with two decimals")
    page.locator(".approval .added", hasText=":.2f").waitFor()
    pictures(page, "web-approval")
    page.button("Allow once").click()
    page.locator(".approval .command").waitFor()
    page.button("Allow once").click()
    page.wait_for_text("1 file changed")
    assert ":.2f" in (workspace / "cart.py").read_text()

    page.reload()
    page.locator("td", hasText="$1.50").waitFor()
    [log] = state.glob("sessions/*/events.jsonl")
    page.wait_for_text(f"Chain verified: {len(log.read_text().splitlines())} events")
    pictures(page, "web-chat")
    page.button("Timeline").click()
    page.locator(".entry", hasText="turn.finished").click()
    page.locator(".entry .added", hasText=":.2f").waitFor()
    pictures(page, "web-timeline")
    for name, rows in [("Tools", 7), ("Decisions", 3), ("Approvals", 4), ("Usage", 4)]:
        page.button(name).click()
        until(page.locator(".entry").count, rows)
    assert page.locator(".entry", hasText="out, cost unknown").count() == 4

    page.button("Chat").click()
    page.button("Undo").click()
    page.button("Undo 1 file").click()
    page.wait_for_text("Undid changes to cart.py")
    assert (workspace / "cart.py").read_text() == source

    assert page.evaluate("document.cookie") == ""
    held = json.dumps([page.context().storageState(), page.content()])
    assert not any(secret in held for secret in (KEY, site.token, site.bootstrap))
    loaded = page.evaluate("performance.getEntriesByType('resource').map(({name}) => name)")
    assert loaded and all(url.startswith(site.origin + "/") for url in loaded)

    # In place, since the server may be reading the log, or still adding to it.
    with log.open("r+b") as file:
        file.seek(file.read().index(b"Show prices"))
        file.write(b"Hide")
    seq = next(number for number, line in enumerate(log.read_text().splitlines(), 1)
               if "Hide prices" in line)
    page.locator(".chain").click()
    page.wait_for_text(f"Chain broken at event {seq}")


def test_every_changed_file_is_shown_under_its_own_name(page, provider, workspace):
    for name in "abcd":
        (workspace / name).write_text(f"{name}\n")
        (workspace / name).chmod(0o644)
    c, d = (hashlib.sha256(text).hexdigest() for text in (b"c\n", b"d\n"))
    provider.add(
        Call("run_command", {"command": "chmod 755 a; echo z >> b"}),
        Call("apply_patch", {"files": [{"path": "c", "digest": c, "moveTo": "c2"},
                                       {"path": "d", "digest": d, "content": "D\n"}]}), "Done.")

    def shown(selector):
        return [text.split() for text in page.locator(selector).allInnerTexts()]

    ask_first(page)
    prompt(page, "Go")
    page.button("Allow once").click()
    page.locator(".approval .added").waitFor()
    assert shown(".approval .path") == [["c", "→", "c2"], ["d"]]
    page.button("Allow once").click()
    page.wait_for_text("4 files changed")
    assert shown(".changed") == [
        ["a", "mode", "644", "→", "755"], ["b", "+1"], ["c", "→", "c2"], ["d", "+1", "−1"]]
    page.locator(".changed").nth(1).click()
    until(lambda: shown(".review .path"), [["a"], ["b"], ["c", "→", "c2"], ["d"]])
    assert page.locator(".review .added").allInnerTexts() == ["z", "D"]
    page.button("Chat").click()
    page.locator(".tool", hasText="Edit").click()
    until(lambda: shown(".tool .path"), [["c", "→", "c2"], ["d"]])
    page.button("Undo").click()
    page.locator("dialog .path").first().waitFor()
    assert shown("dialog .path")[:2] == [["a"], ["b"]]


def test_a_session_of_the_first_release_is_shown_in_words(site, blank_page, state, workspace):
    for name in ["sessions", "checkpoints"]:
        shutil.copytree(REPOSITORY / "tests/compat/format-1" / name, state / name,
                        dirs_exist_ok=True)
    [session] = (state / "sessions").iterdir()
    summary = json.loads((session / "summary.json").read_text())
    (session / "summary.json").write_text(json.dumps({**summary, "root": str(workspace)}))
    blank_page.goto(site.link)
    blank_page.wait_for_text("2 files changed")
    blank_page.locator('.tool.good [title="Run rm b.txt"]', hasText="exit 0").waitFor()


def test_a_click_meant_for_one_question_does_not_answer_the_next(page, provider, workspace):
    provider.add([Call("run_command", {"command": f"touch {name}", "permissions": {"git": True}})
                  for name in ("seen", "unseen")], "Asked twice.")
    prompt(page, "Touch both")
    page.evaluate("""new MutationObserver((_, observer) => {
        const card = document.querySelector(".approval");
        if (!card?.textContent.includes("touch unseen")) return;
        observer.disconnect();
        card.querySelector("button.primary").click();
    }).observe(document.body, { childList: true, subtree: true })""")
    page.button("Allow once").click()
    second = page.locator(".approval", hasText="touch unseen")
    until(lambda: second.isVisible() or (workspace / "unseen").exists())
    second.button("Deny").click()
    page.wait_for_text("Asked twice.")
    assert [result["ok"] for result in provider.requests[-1].results] == [True, False]
    assert (workspace / "seen").exists() and not (workspace / "unseen").exists()


def test_a_late_list_of_sessions_does_not_hide_a_newer_session(page, provider):
    provider.add("Still here.")
    page.evaluate("""new Promise((held) => {
        const send = fetch;
        window.nextList = (onList) => window.fetch = (path, options) => {
            if (path !== "/api/web/workspace") return send(path, options);
            window.fetch = send;
            return send(path, options).then(onList);
        };
        nextList((list) => new Promise((resolve) => {
            window.deliver = () => resolve(list);
            held();
        }));
    })""")
    prompt(page, "Hello")
    page.wait_for_text("Still here.")
    # The page asks for the next list only once it has dealt with this one.
    page.evaluate("new Promise((done) => { nextList((list) => (done(), list)); deliver(); })")
    assert page.getByText("Still here.").isVisible()


def test_the_page_takes_no_input_until_it_has_chosen_a_session(site, blank_page):
    blank_page.addInitScript("""{
        const send = fetch;
        window.fetch = (path, options) => {
            if (path === "/api/web/poll") window.boxes ??= document.querySelectorAll("textarea");
            return send(path, options);
        };
    }""")
    blank_page.goto(site.link)
    blank_page.button("New session").waitFor()
    assert blank_page.evaluate("boxes.length") == 0


def test_the_port_alone_and_a_replayed_link_grant_nothing(page, site, browser):
    stranger = new_page(browser)
    stranger.goto(site.origin)
    stranger.wait_for_text("This browser is not logged in.")
    stranger.goto(site.link)
    stranger.wait_for_text("This link has been used already")
    assert stranger.context().cookies() == []
    stranger.context().close()


def test_another_loopback_origin_gets_nowhere(page, site, state):
    class Neighbour(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            cookies.append(self.headers["Cookie"])
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(f'<iframe src="{site.origin}/"></iframe>'.encode())

    cookies = []
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Neighbour) as neighbour:
        threading.Thread(target=neighbour.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{neighbour.server_port}/api/")
        neighbour.shutdown()
    outcomes = page.evaluate("""Promise.all([
        { mode: "no-cors" }, { mode: "cors" }, { headers: { "X-Lockstep-CSRF": "guess" } },
    ].map((options) => fetch("%s/api/session/new", {
        method: "POST", body: "{}", credentials: "include", ...options,
    }).then((response) => response.text(), () => "")))""" % site.origin)
    assert outcomes == ["", "", ""]
    assert page.frameLocator("iframe").locator("script[src='/page/main.js']").count() == 0
    # Cookies know nothing of ports, so the neighbour has this one. Alone, it is worth nothing.
    assert cookies[0].startswith("lockstep-")
    replayed = site.send("POST", "/api/session/new", "{}", Origin=site.origin, Cookie=cookies[0])
    assert replayed.status == 401
    assert list(state.glob("sessions/*")) == []


def test_markup_stays_text(page, provider):
    command = f"echo '{MARKUP}' | tee '{MARKUP}' # \u202e"
    provider.add(Call("run_command", {"command": command, "permissions": {"git": True}}),
                 f"{MARKUP}\n\n[a](javascript:alert(1)) ![b]({provider.url}/b.png)")
    prompt(page, MARKUP)
    assert page.locator(".approval .command").textContent().endswith("# ‹U+202E›")
    page.button("Allow once").click()
    page.locator(".changed", hasText=MARKUP).click()
    for place in (".prompt", ".output", ".reply", ".review .added", "option", "h1", "nav .name"):
        page.locator(place, hasText=MARKUP).waitFor(state="attached")
    assert page.evaluate("[...document.links].map(({href}) => href)") == [f"{provider.url}/b.png"]
    page.button("Timeline").click()
    page.locator(".entry", hasText="files.changed").wait_for_text(MARKUP)
    assert page.locator("img").count() == 0


def test_a_reply_streams_and_is_stopped(page, provider):
    provider.add(Reply(["Half a **thought**", STALL]))
    prompt(page, "Think")
    page.locator(".reply strong", hasText="thought").waitFor()
    page.keyboard().press("Escape")
    page.wait_for_text("Stopped")
    assert page.locator(".reply").allInnerTexts() == ["Half a thought"]


def test_templates_complete_and_an_approval_is_denied_by_keyboard(page, provider):
    provider.add(Call("run_command", {"command": "git gc", "permissions": {"git": True}}), "Fine.")
    page.getByLabel("Prompt", exact=True).fill("/ti")
    page.getByRole("option", name="/tidy").waitFor()
    page.keyboard().press("Tab")
    page.keyboard().press("Enter")
    page.getByLabel("What to do instead").fill("Leave git alone")
    page.keyboard().press("Enter")
    page.wait_for_text("Fine.")
    assert "Tidy the repository." in provider.requests[0].prompt
    assert "Leave git alone" in provider.requests[1].last_text


def test_a_reason_goes_with_whatever_was_allowed(page, provider, workspace):
    def create(*names):
        return Call("apply_patch", {"files": [
            {"path": name, "digest": None, "content": "new\n"} for name in names]})

    provider.add(create("wanted", "unwanted"), create("other"), "Done.")
    ask_first(page)
    prompt(page, "Go")
    page.locator(".hunk", hasText="unwanted").getByRole("checkbox").uncheck()
    page.getByLabel("What to do instead").fill("One is enough")
    page.keyboard().press("Enter")
    page.locator(".approval", hasText="other").getByRole("textbox").fill("Then stop")
    page.button("Allow once").click()
    page.wait_for_text("Done.")
    assert sorted(path.name for path in workspace.iterdir()) == ["other", "wanted"]
    assert provider.requests[1].last_result["reason"] == "One is enough"
    assert provider.requests[2].prompt == "Then stop"
    page.wait_for_text("Allowed 1 of 2 hunks: One is enough")
    page.button("Timeline").click()
    until(page.locator(".entry", hasText="approval.resolved").locator(".what").allInnerTexts,
          ["Allowed 1 of 2 hunks: One is enough", "Allowed once"])


def test_prompts_are_queued_recalled_and_kept_unsent(page, provider):
    go_on = threading.Event()
    provider.add(Reply(["One", go_on]), Reply(["Two", STALL]))
    box, keyboard = page.getByLabel("Prompt", exact=True), page.keyboard()
    prompt(page, "First")
    page.locator(".reply", hasText="One").waitFor()
    for text in ("Second", "Third"):
        box.fill(text)
        keyboard.press("Alt+Enter")
    go_on.set()
    page.locator(".reply", hasText="Two").waitFor()
    assert [request.prompt for request in provider.requests] == ["First", "Second"]
    keyboard.press("Escape")
    until(box.inputValue, "Third")
    for key in ("ArrowUp", "ArrowDown"):
        keyboard.press(key)
        assert box.inputValue() == "Third"

    page.button("New session").click()
    until(box.inputValue, "")
    box.fill("Elsewhere")
    page.getByRole("button", name="First").click()
    until(box.inputValue, "Third")
    page.reload()
    until(box.inputValue, "Third")
    box.fill("")
    for key, text in [("Up", "Second"), ("Up", "First"), ("Up", "First"), ("Down", "Second")]:
        keyboard.press(f"Arrow{key}")
        assert box.inputValue() == text
    page.button("New session").click()
    until(box.inputValue, "Elsewhere")


def test_a_queued_prompt_returns_to_the_box_after_a_reload(page, provider):
    provider.add(Reply(["Busy", STALL]))
    box = page.getByLabel("Prompt", exact=True)
    prompt(page, "First")
    page.wait_for_text("Busy")
    box.fill("Queued")
    box.press("Alt+Enter")
    box.fill("Unsent")
    for _ in range(2):
        page.reload()
        page.locator(".prompt", hasText="First").waitFor()
        until(box.inputValue, "Queued\nUnsent")


def test_images_go_with_a_prompt_and_the_conversation_branches(page, provider):
    provider.add("Red.", "Still so.", "Blue.")
    box = page.getByLabel("Prompt", exact=True)
    for how, name in [("paste", "a.png"), ("drop", "b.png"), ("paste", "c.png")]:
        give_image(box, how, name)
        page.button(f"Remove {name}").waitFor()
    page.reload()
    page.button("Remove c.png").click()
    prompt(page, "Look")
    page.wait_for_text("Red.")
    assert len(provider.requests[0].messages[-1].images) == 2
    page.button("Stop (Esc)").waitFor(state="hidden")
    prompt(page, "Again")
    page.wait_for_text("Still so.")
    page.button("Stop (Esc)").waitFor(state="hidden")
    page.locator(".prompt", hasText="Again").getByRole("button", name="Branch the").click()
    until(box.inputValue, "Again")
    prompt(page, "Otherwise")
    page.wait_for_text("Blue.")
    assert "Red." in provider.requests[2].text
    assert "Still so." not in provider.requests[2].text


def test_a_key_copies_the_last_block_of_code(page, provider):
    provider.add("- [x] Read `cart.py:12`\n- [ ] Test it\n\n```sh\nmake\n```\nThen:\n"
                 "```python\ndef less(a, b):  # By price\n    return a < b or 'no' * 2\n```")
    page.context().grantPermissions(["clipboard-read", "clipboard-write"])
    prompt(page, "Show me")
    page.locator(".hljs-number").waitFor()
    page.keyboard().press("Alt+c")
    until(lambda: page.evaluate("navigator.clipboard.readText()"),
          "def less(a, b):  # By price\n    return a < b or 'no' * 2")


def test_a_reply_too_large_for_the_log_is_fetched(page, provider):
    provider.add("word " * 60_000 + "**end**")
    prompt(page, "Go on")
    page.locator(".usage", hasText="cost unknown, context").waitFor()
    page.reload()
    page.locator(".reply strong", hasText="end").waitFor()


def test_the_page_says_when_the_server_has_stopped(page, site):
    site.process.terminate()
    page.wait_for_text("The server has stopped.")
    site.process.wait(TIMEOUT)


def test_markdown_and_diffs_are_parsed(page):
    def html(text):
        return page.evaluate(f"""import("/chat/markdown.js").then(
            ({{renderMarkdown}}) => renderMarkdown({json.dumps(text)}).innerHTML)""")

    assert html("snake_case_name, 2 * 3 * 4, \\*a\\*") == "<p>snake_case_name, 2 * 3 * 4, *a*</p>"
    assert html("**a `*b*`** _c_") == "<p><strong>a <code>*b*</code></strong> <em>c</em></p>"
    assert html("2. a\n   - b\n\n3. c\n\nd") == (
        '<ol start="2"><li><p>a</p><ul><li><p>b</p></li></ul></li><li><p>c</p></li></ol><p>d</p>')
    assert html("# a\n> b\n---") == "<h3>a</h3><blockquote><p>b</p></blockquote><hr>"
    assert "<pre>```\n# a</pre>" in html("````\n```\n# a\n````")
    assert "<pre>unfinished</pre>" in html("```\nunfinished")
    deep = html(">" * 5000 + " deep")
    assert deep.count("<blockquote>") < 20 and "deep" in deep
    assert html("__a__ &lt;b&gt; &copy; main.py\n\n[c]: d") == (
        "<p><strong>a</strong> &lt;b&gt; © main.py</p><p>[c]: d</p>")
    assert html("- [x] a") == (
        '<ul><li class="task"><p><input type="checkbox" disabled="">a</p></li></ul>')
    assert '<td class="align-right">1</td>' in html("| a |\n|--:|\n| 1 |")
    assert ('<pre><span class="hljs-keyword">return</span> '
            '<span class="hljs-string">"&lt;/span&gt;&amp;lt;\'"</span></pre>'
            ) in html('```python\nreturn "</span>&lt;\'"\n```')

    diff = ("--- a/x\n+++ b/x\n@@ -1 +1 @@\n--- a/y\n+++ b/y\n--- /dev/null\n+++ b/empty\n"
            'Binary files a/z and /dev/null differ\n--- "a/t\\tab"\n+++ /dev/null\n'
            "diff --git a/s b/h b/s b/h\nold mode 100644\nnew mode 100755\n"
            "diff --git a/o b/n b/ew\nrename from o\nrename to n b/ew\n"
            "--- a/o\n+++ b/n b/ew\n@@ -1 +1 @@\n-a\n+b\n# big changed, but it is large.\n")
    paths = page.evaluate(f"""import("/chat/diff.js").then(
        ({{parseDiff}}) => parseDiff({json.dumps(diff)}).map(({{path}}) => path))""")
    assert paths == ["x", "empty", "z", "t\tab", "s b/h", "n b/ew", "big"]
