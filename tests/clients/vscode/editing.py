"""Random editing commands, and an agent whose edit lands in the middle of one."""

import random
import threading
import time

from browser.chromium import TIMEOUT, until
from harness.provider import Call, Reply

#: The commands cannot reach the ends, where the agent writes.
MARGIN = "".join(f"{number} beta\n" for number in range(12))
BODY = ["alpha beta gamma", "alpine (delta) betamax", "", "al 🛒 beta épsilon", "x", "alps, zeta"]
TEXT = f"FIRST\n{MARGIN}" + "".join(f"{line}\n" for line in BODY) + f"{MARGIN}LAST\n"
#: How long the extension holds an edit for something that is merely on offer.
PATIENCE = 2

#: A step is a key, or a kind and its text.
COMMANDS = {
    "type": [("type", "on"), ("type", "e "), "Backspace", "Enter", ("type", "(two")],
    "complete": [("type", " alp"), ("menu", ""), "ArrowDown", "Tab"],
    "complete and type on": [("type", " "), ("menu", ""), ("type", "ga"), "Tab"],
    "select and delete": ["Home", "Shift+ArrowDown", "Shift+End", "Delete"],
    "select and replace": ["Control+Shift+ArrowRight", "Shift+ArrowLeft", ("type", "new")],
    "keep the column": ["End", "ArrowDown", "ArrowDown", ("type", "|")],
    "move lines": ["Shift+ArrowDown", "Alt+ArrowUp", "Alt+ArrowUp", "ArrowRight"],
    "several cursors": ["Shift+Alt+ArrowDown", "Shift+Alt+ArrowDown", ("type", "m"), "End",
                        ("type", ";"), "Escape"],
    "next occurrence": [("type", " zeta"), "Control+d", "Control+d", ("type", "z"), "Escape"],
    "snippet": [("snippet", "f(${1:a}, ${2:b}) $1$0"), ("type", "p"), "Tab", ("type", "q"), "Tab"],
    "input method": [("compose", "k"), ("compose", "か"), ("compose", "かん"), ("commit", "漢")],
}


class Case:
    def __init__(self, seed):
        chance = random.Random(seed)
        self.seed = seed
        self.names = chance.choices(list(COMMANDS), k=2)
        self.steps = [step for name in self.names for step in COMMANDS[name]]
        self.landing = chance.randrange(1, len(self.steps))
        row = chance.randrange(len(BODY))
        self.cursor = [MARGIN.count("\n") + 1 + row, chance.randint(0, len(BODY[row]))]
        self.anchor = chance.choice(["FIRST\n", "FIRST\n", "LAST\n"])

    def __repr__(self):
        return f"LOCKSTEP_TEST_SEED={self.seed}: {self.names}, after step {self.landing}"


class Agent:
    """One turn that adds a line when told to. After a refusal, it waits for the typist."""

    def __init__(self, model, path):
        self.model, self.path = model, path
        self.go, self.applied = threading.Event(), threading.Event()
        self.anchor, self.count = None, 0
        self.answered, self.typist_done = threading.Event(), threading.Event()
        model.add(lambda _: self.read(self.go))

    @property
    def line(self):
        """It has no word for a menu to offer. It is new, since one that was deleted would ask."""
        return f"+++{self.count:b}\n".translate(str.maketrans("01", "-+"))

    def read(self, when):
        self.model.add(self.patch)
        return Reply([when], [Call("read_file", {"path": self.path})])

    def patch(self, request):
        if not self.anchor:
            return "Done."
        self.model.add(self.check)
        edits = [{"old": self.anchor, "new": self.anchor + self.line}]
        return Call("apply_patch", {"files": [
            {"path": self.path, "digest": request.last_result["digest"], "edits": edits}]})

    def check(self, request):
        if not request.last_result["ok"]:
            assert request.last_result["error"]["code"] == "stale", request.last_result
            self.answered.set()
            return self.read(self.typist_done)
        self.go = threading.Event()
        reply = self.read(self.go)
        self.answered.set()
        self.applied.set()
        return reply

    def start(self, anchor):
        self.anchor = anchor
        self.count += 1
        for event in (self.answered, self.applied, self.typist_done):
            event.clear()
        self.go.set()


class Typist:
    def __init__(self, code):
        self.code = code
        self.devtools = code.page.context().newCDPSession(code.page)

    def open_menu(self):
        """On a slow machine, an edit that has waited long enough may close it before it is seen."""
        self.code.keyboard.press("Control+Space")
        again = time.monotonic() + 2 * PATIENCE
        until(lambda: self.code.menu.isVisible() or time.monotonic() > again, pause=0.01)
        return self.code.menu.isVisible()

    def press(self, step):
        code = self.code
        kind, text = ("key", step) if isinstance(step, str) else step
        if kind == "key":
            code.keyboard.press(text)
        elif kind == "type":
            code.keyboard.type(text)
        elif kind == "menu":
            until(self.open_menu)
        elif kind == "snippet":
            code.probe("editor.action.insertSnippet", {"snippet": text})
        elif kind == "compose":
            self.devtools.send("Input.imeSetComposition", text=text, selectionStart=len(text),
                               selectionEnd=len(text))
        else:
            self.devtools.send("Input.insertText", text=text)

    def play(self, case, interrupt):
        """Ends by marking where the cursor is, and moving it out of the way."""
        self.code.probe("leaveSnippet", text=TEXT, cursor=case.cursor)
        for number, step in enumerate(case.steps):
            if number == case.landing:
                self.code.probe()
                interrupt()
            self.press(step)
        self.code.keyboard.type("§")
        return self.code.probe(cursor=[5, 0])["text"]

    def compare(self, case, agent):
        """Returns whether the edit was held. It must come out as if it had been made afterwards."""
        alone = self.play(case, lambda: None)
        started, held = 0, False

        def interrupt():
            nonlocal started, held
            started = time.monotonic()
            agent.start(case.anchor)
            until(lambda: agent.answered.is_set() or self.code.edit_is_waiting(), pause=0.01)
            held = not agent.answered.is_set()

        deadline = time.monotonic() + TIMEOUT
        while True:
            self.play(case, interrupt)
            in_time = time.monotonic() - started < PATIENCE
            agent.typist_done.set()
            assert agent.applied.wait(TIMEOUT), case
            until(self.code.edit_is_waiting, False, pause=0.01)
            text = self.code.probe()["text"]
            expected = alone.replace(case.anchor, case.anchor + agent.line)
            # On a slow machine the edit may rightly have stopped waiting. That run shows nothing.
            if text == expected or in_time or time.monotonic() > deadline:
                assert text == expected, f"{case}\n{text}\ninstead of\n{expected}"
                return held
