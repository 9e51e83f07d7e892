"""Real Chromium, driven through Playwright's JavaScript API."""

import contextlib
import json
import os
import subprocess
import time
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[3]
TIMEOUT = 90
FLAGS = ["--disable-gpu", "--disable-quic",
         "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


def until(probe, expected=True, pause=0.1):
    """Waits for `probe()` to return `expected`."""
    deadline = time.monotonic() + TIMEOUT
    while (seen := probe()) != expected:
        assert time.monotonic() < deadline, f"expected {expected!r}, but saw {seen!r}"
        time.sleep(pause)


def screenshot(page, name):
    """Keeps a picture for a person to look at, if $LOCKSTEP_SCREENSHOTS names a folder."""
    if folder := os.environ.get("LOCKSTEP_SCREENSHOTS"):
        page.screenshot(path=f"{folder}/{name}.png")


class Remote:
    """A Playwright object. Properties are called too, and keywords become the options argument."""

    def __init__(self, driver, handle):
        self._driver, self._handle = driver, handle

    def __getattr__(self, name):
        def call(*args, **options):
            request = {"handle": self._handle, "name": name,
                       "args": [*args, options] if options else args}
            line = json.dumps(request, default=lambda remote: {"$handle": remote._handle})
            print(line, file=self._driver.stdin, flush=True)
            reply = json.loads(self._driver.stdout.readline())
            assert "error" not in reply, reply["error"]
            return Remote(self._driver, reply["handle"]) if "handle" in reply else reply["value"]
        return call

    def button(self, name):
        return self.getByRole("button", name=name, exact=True)

    def wait_for_text(self, text):
        self.getByText(text).first().waitFor()


@contextlib.contextmanager
def launch(require_program):
    node, program = require_program("node"), require_program("chromium")
    if not (REPOSITORY / "node_modules/playwright-core").is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("playwright-core is not installed")
    with subprocess.Popen([node, Path(__file__).with_name("driver.mjs")], text=True,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as driver:
        browser = Remote(driver, 0).launch(executablePath=program, args=FLAGS)
        yield browser
        browser.close()


def new_page(browser, **options):
    context = browser.newContext(**options)
    context.setDefaultTimeout(TIMEOUT * 1000)
    return context.newPage()
