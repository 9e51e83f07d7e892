"""VS Code, as code-server serves it to Chromium, with the packaged extension installed."""

import contextlib
import json
import os
import re
import secrets
import shutil
import signal
import socket
import subprocess
from pathlib import Path

from browser.chromium import TIMEOUT, new_page, screenshot, until
from harness.client import scratch_environment

QUIET_SETTINGS = {
    "breadcrumbs.enabled": False,
    "chat.disableAIFeatures": True,
    "editor.acceptSuggestionOnEnter": "off",
    "editor.minimap.enabled": False,
    "editor.pasteAs.enabled": False,
    "editor.quickSuggestions": {"other": "off"},
    "extensions.ignoreRecommendations": True,
    "files.autoSave": "off",
    "git.enabled": False,
    "remote.autoForwardPorts": False,
    "security.workspace.trust.startupPrompt": "never",
    "terminal.integrated.gpuAcceleration": "off",
    "workbench.colorTheme": "Dark Modern",
    # The chat takes the focus a moment after a command, which would close the next picker.
    "workbench.quickOpen.closeOnFocusLost": False,
    "workbench.secondarySideBar.defaultVisibility": "hidden",
    "workbench.startupEditor": "none",
}


def code_server_command(program):
    """conda-forge's wrapper needs its own Node.js first on PATH, and splits its arguments."""
    prefix = Path(program).resolve().parent.parent
    entry = prefix / "share/code-server/out/node/entry.js"
    return [prefix / "bin/node", entry] if entry.exists() else [program]


class Workbench:
    def __init__(self, page, folder):
        self.page, self.folder = page, folder
        self.project = folder / "project"
        self.keyboard = page.keyboard()
        self.chat = page.frameLocator("iframe.webview.ready").frameLocator("#active-frame")
        self.status = page.locator('[id="lockstep.lockstep.status"]')
        self.picker = page.locator(".quick-input-widget")
        self.picker_box = self.picker.locator(".quick-input-box input")
        self.box = self.chat.getByLabel("Prompt", exact=True)
        self.lenses = page.locator(".codelens-decoration a")
        self.others = page.locator('[id="lockstep.lockstep.sessions"]')
        self.drafts = page.getByRole("tree", name="Drafts and Sub-agents").getByRole("treeitem")
        self.focused_prompt = self.chat.locator("[aria-label=Prompt]:focus")
        self.menu = page.locator(".suggest-widget.visible .monaco-list-row.focused")

    def probe(self, command="noop", *args, **changes):
        """Runs a command, sets any `text` and `cursor`, and describes the active editor."""
        path = self.folder / "extensions/probe/socket"
        until(path.exists)
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(TIMEOUT)
            connection.connect(str(path))
            connection.sendall(json.dumps(dict(changes, command=command, args=args)).encode()
                               + b"\n")
            reply = json.load(connection.makefile("rb"))
        assert "error" not in (reply or {}), reply
        return reply

    def edit_is_waiting(self):
        return "edit waiting" in self.status.textContent()

    def fill_picker(self, text):
        def typed():
            # The chat may take the focus, and with it the text, between the two steps of a fill.
            self.picker_box.fill(text)
            return self.picker_box.inputValue()

        until(typed, text)

    def pick(self, text, label=None):
        """Types into the open picker, and takes the row with that label."""
        self.fill_picker(text)
        self.picker.locator(".monaco-list-row", hasText=label or text).first().click()

    def answer(self, title, text):
        self.picker.locator(".quick-input-title").getByText(title, exact=True).waitFor()
        self.fill_picker(text)
        self.picker_box.press("Enter")

    def choose(self, title, label):
        self.picker.locator(".quick-input-title").getByText(title, exact=True).waitFor()
        self.pick(label)

    def choose_file(self, path):
        """The dialog ignores Enter while it is reading a folder."""
        def accepted():
            self.keyboard.press("Enter")
            return not self.picker.isVisible()

        self.picker.locator(".monaco-list-row").first().waitFor()
        self.fill_picker(str(path))
        until(accepted)

    def run(self, command):
        self.keyboard.press("F1")
        self.pick(f">{command}", command)

    def leave_chat(self):
        def left():
            # An earlier command may have yet to focus the chat.
            self.probe("workbench.action.focusActiveEditorGroup")
            return not self.focused_prompt.isVisible()

        until(left)

    def new_session(self):
        """The command's last step is to focus the prompt, which would take later keystrokes."""
        self.leave_chat()
        self.run("Lockstep: New Session")
        self.focused_prompt.waitFor()
        self.chat.locator(".welcome").waitFor()

    def open(self, name):
        self.keyboard.press("F1")
        self.pick(name)
        self.page.locator(".tab.active", hasText=name).waitFor()
        self.page.locator(f'.monaco-editor.focused[data-uri$="/{name}"]').waitFor()

    def type_at(self, key, text):
        self.page.locator(".tab.active").click()
        self.page.locator(".editor-instance .monaco-editor.focused").waitFor()
        self.keyboard.press(key)
        self.keyboard.type(text)

    def lines(self, editor=".editor-instance"):
        """What the editor shows."""
        return self.page.evaluate(f"""
            [...document.querySelectorAll("{editor} .view-lines:not(.line-delete) > .view-line")]
                .sort((a, b) => a.offsetTop - b.offsetTop)
                .map((line) => line.textContent.replaceAll("\\u00a0", " "))""")

    def widen_sidebar(self):
        box, mouse = self.page.locator(".part.sidebar").boundingBox(), self.page.mouse()
        mouse.move(box["x"] + box["width"], 300)
        mouse.down()
        mouse.move(470, 300)
        mouse.up()

    def prompt(self, text):
        self.box.fill(text)
        self.box.press("Enter")

    def draft(self, text):
        self.box.fill(text)
        self.chat.getByRole("button", name="Send as a draft").click()

    def choose_via(self, command, remote_root=None):
        self.run("Lockstep: Choose Where the Agent Runs")
        self.answer("Reach it through", command)
        if command:
            self.answer("The folder's path there", str(remote_root))

    def notice(self, text):
        return self.page.locator(".notification-toast", hasText=text)

    def shaded_lines(self):
        """The numbers, from 0, of the lines that are marked as added."""
        return self.page.evaluate("""
            [...document.querySelectorAll(".editor-instance .view-overlays > div")]
                .filter((row) => row.querySelector("[class*=TextEditorDecorationType]"))
                .map((row) => [...document.querySelectorAll(".editor-instance .view-line")]
                    .filter((line) => line.offsetTop < row.offsetTop).length)
                .sort((a, b) => a - b)""")

    def wait_until_idle(self):
        self.chat.button("Stop (Esc)").waitFor(state="hidden")

    def server_pid(self):
        """Of the `lockstep serve` that runs with this workbench's home folder."""
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if (b"\0serve\0--stdio" in (process / "cmdline").read_bytes()
                        and bytes(self.folder) in (process / "environ").read_bytes()):
                    return int(process.name)
        return None


@contextlib.contextmanager
def start(program, browser, vsix, folder, settings, *, trusted=True, roots=None):
    """Opens `folder`/project, or `roots`, and keeps all else that it writes in `folder` too."""
    for scope, values in (("User", QUIET_SETTINGS), ("Machine", settings)):
        (folder / "data" / scope).mkdir(parents=True)
        (folder / "data" / scope / "settings.json").write_text(json.dumps(values))
    shutil.copytree(Path(__file__).with_name("probe"), folder / "extensions/probe")
    password = secrets.token_hex()
    env = {**scratch_environment(folder / "home"), "PATH": os.defpath, "PASSWORD": password,
           "EXTENSIONS_GALLERY": "{}", "LOCKSTEP_FAR_BUILD": str(folder / "portable")}
    command = [*code_server_command(program), "--user-data-dir", folder / "data",
               "--extensions-dir", folder / "extensions"]
    subprocess.run([*command, "--install-extension", vsix], env=env, check=True, timeout=TIMEOUT)
    command += ["--bind-addr", "127.0.0.1:0", "--disable-telemetry", "--disable-update-check",
                "--disable-proxy", *(["--disable-workspace-trust"] if trusted else [])]
    log = folder / "code-server.log"
    with log.open("w") as output:
        server = subprocess.Popen(command, env=env, stdin=subprocess.DEVNULL, stdout=output,
                                  stderr=output, start_new_session=True)
    page = new_page(browser, viewport={"width": 1100, "height": 680},
                    permissions=["clipboard-read", "clipboard-write"])
    try:
        until(lambda: "listening on http" in log.read_text())
        url = re.search(r"listening on (http://[\d.:]+)", log.read_text())[1]
        page.request().post(f"{url}/login", form={"password": password}, maxRedirects=0)
        if roots:
            workspace = folder / "roots.code-workspace"
            workspace.write_text(json.dumps({"folders": [{"path": root} for root in roots]}))
            page.goto(f"{url}/?workspace={workspace}")
        else:
            page.goto(f"{url}/?folder={folder / 'project'}")
        workbench = Workbench(page, folder)
        workbench.status.waitFor()
        yield workbench
    finally:
        screenshot(page, f"vscode-last-{folder.name}")
        page.context().close()
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()
