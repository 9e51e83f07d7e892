"""The agent's edits wait for the user's command, in an interactive Emacs."""

import hashlib
import os
import random
import threading

import pytest
from emacs_driver import lisp
from harness.provider import Call

CASES = int(os.environ.get("LOCKSTEP_TEST_CASES", 12))
SEED = int(os.environ.get("LOCKSTEP_TEST_SEED", 1))

# The user works among the words, and the agent on the numbers above and below them.
TEXT = ("1001\n1002\n1003\n\n" + "".join(
    f"foo alpha{line % 7} bar alps é😀 foo {'xyz'[line % 3]}ed\n" for line in range(60))
    + "\n2001\n2002\n")
MIDDLE = 30
TWO_LINES = [("1002\n", "1002\n1100\n1200\n")]
AGENT_EDITS = [TWO_LINES, [("1001\n1002\n", "")], [("1003", "1 😀 3000")],
               [("1001", "1\n\n\n1"), ("2002\n", "")], [("2001\n", "2001\n2100\n")]]

# Each ends with no command in progress. The agent's edit is an undo step of its own, so it is not
# begun before a `!`, which marks the first of a run of undos.
MOVES = ["C-n", "C-p", "M-f", "M-b", "C-e", "C-a"]
COMMANDS = MOVES + [
    "n e w SPC", "RET t w o", "DEL DEL", "C-a C-k C-k C-n C-y", "M-d M-f C-y", "M-t", "M-u M-c",
    "C-u 3 z", "C-x C-t", "M-d C-f M-d C-e C-y M-y M-y C-f",
    "C-SPC C-n M-f C-w", "C-SPC C-n C-n M-w C-y C-f", "S-<right> S-<right> S-<down> C-w",
    "C-a C-SPC C-n C-n C-x TAB <right> <right> C-a", "C-a C-SPC C-n C-n C-f C-x r t > RET",
    "C-a C-x SPC C-n C-f C-f C-w", "C-SPC C-SPC M-f M-f C-x C-x C-w",
    "M-% f o o RET q u x RET y n y q", "M-% b a r RET b RET y n ^ y y .",
    "C-M-% a l p . RET \\ & s RET n y , y q", "M-% a l p s RET o RET y C-r z C-M-c y q",
    "C-s b a r C-s C-s DEL RET x", "C-r f o o C-r RET M-d", "C-s a l C-w C-g w", "M-z s",
    "C-e SPC a l M-/ M-/ M-/ C-f", "C-e SPC b a M-/ SPC M-/ C-f",
    "C-e SPC a l M-x h i p p i e - e x p a n d RET C-f",
    "<f3> M-f k C-n <f4> <f4>", "C-\\ e ' a ` o SPC C-\\", "C-q TAB", "C-x 8 ' e",
    "C-e SPC a l C-M-i p h a 1 SPC", "M-x u p c a s e - w o r d RET"]
UNDOS = ["C-e a a RET b b ! C-/ C-/ C-f", "M-d C-f M-d ! C-/ C-/ C-f"]
PACKAGE_COMMANDS = {
    "company": ["SPC a l <f5> M-n M-n M-p RET", "SPC a l <f5> p h M-n RET", "SPC a <f5> M-n C-g"],
    "yasnippet": ["<f6> o n e TAB t w o TAB", "<f6> TAB x TAB"],
    "iedit": ["M-f <f7> x y DEL z <f7>"],
    "evil": ["d w", "d j", "V j d", "v e c n e w <escape>", "c w n e w <escape> w .", "f a x",
             "0 C-v j j I > SPC <escape>", "R a b c DEL DEL <escape>", "y y p", "r z", "j", "k",
             "o n e w <escape>", "/ b a r RET D", "3 i a b <escape>", "A SPC a l C-n C-n <escape>",
             ": . , + 2 s / o / 0 / g c RET y n y q"]}
SET_UP = """
  (setq default-input-method "latin-1-postfix")
  (defun words ()
    (list (save-excursion (skip-syntax-backward "w") (point)) (point) '("alpha1" "alpha2" "alps")))
  (add-hook 'find-file-hook (lambda () (setq-local completion-at-point-functions '(words))))"""
PACKAGE_SET_UP = {
    "company": """(require 'company-capf)
                  (setq company-backends '(company-capf) company-idle-delay nil)
                  (global-company-mode) (global-set-key (kbd "<f5>") 'company-manual-begin)""",
    "yasnippet": """(add-hook 'find-file-hook 'yas-minor-mode)
                    (global-set-key (kbd "<f6>")
                      (lambda () (interactive) (yas-expand-snippet "f(${1:a}, ${2:b}) $1$0")))""",
    "iedit": """(global-set-key (kbd "<f7>") 'iedit-mode)""",
    "evil": "(evil-mode)"}


def edited(text, edits):
    for old, new in edits:
        assert text.count(old) == 1
        text = text.replace(old, new)
    return text


class User:
    def __init__(self, emacs, file):
        self.emacs, self.file = emacs, file
        emacs.do(SET_UP)

    def install(self, package):
        self.emacs.require(package)
        self.emacs.do(PACKAGE_SET_UP[package])

    def open(self):
        self.emacs.do(f"(lockstep-terminal-open {lisp(self.file)} {lisp(TEXT)} {MIDDLE})")

    def press(self, keys):
        # One at a time, since an error discards the keys that were typed ahead.
        for key in keys:
            self.emacs.keys(key)

    def text(self):
        """With a sign where point is."""
        return self.emacs(f"""(with-current-buffer (get-file-buffer {lisp(self.file)})
          (concat (buffer-substring 1 (point)) "‸" (buffer-substring (point) (point-max))))""")

    def begin_patch(self, edits):
        items = " ".join(f"(:old {lisp(old)} :new {lisp(new)})" for old, new in edits)
        self.emacs.do(f"(lockstep-terminal-patch {lisp(self.file.name)} [{items}])")

    def is_held(self):
        """Gives the patch its chance to land now."""
        self.emacs.do("(setq lockstep-terminal-refusals 0)")
        return self.emacs.wait("""(cond (lockstep-terminal-result "landed")
                                        ((> lockstep-terminal-refusals 0) "held"))""") == "held"

    def finish_patch(self):
        result = self.emacs.wait("lockstep-terminal-result")
        assert result["ok"], result

    def compare(self, before, after, edits):
        """Presses the keys with a patch begun between them, and without. Says if it had to wait."""
        self.emacs.do("(setq lockstep-terminal-waited 0)")
        self.open()
        self.press(before + after)
        expected = edited(self.text(), edits)
        self.open()
        self.press(before)
        self.begin_patch(edits)
        held = waiting = self.is_held()
        for key in after:
            self.press([key])
            waiting = waiting and self.is_held()
        assert not waiting, f"Still held after {before} | {after}"
        self.finish_patch()
        assert self.text() == expected, f"{' '.join(before)} | {' '.join(after)}"
        return held


@pytest.fixture
def user(terminal, workspace):
    return User(terminal, workspace / "a")


def random_keys(chance, commands, last):
    """Returns the keys before and after the moment of the edit."""
    keys = " ".join([*chance.choices(commands, k=chance.randint(1, 3)), last]).split()
    earliest = max((index for index, key in enumerate(keys) if key == "!"), default=-2) + 2
    moment = chance.randint(earliest, len(keys))
    return [key for key in keys[:moment] if key != "!"], keys[moment:]


@pytest.mark.parametrize("packages", [[], ["company", "yasnippet", "iedit"], ["evil"]],
                         ids=["plain", "packages", "evil"])
def test_random_commands_do_the_same_with_an_edit_among_them(user, packages):
    for package in packages:
        user.install(package)
    commands = [command for package in packages for command in PACKAGE_COMMANDS[package]]
    harmless, held = "m a" if "evil" in packages else "C-b", 0
    for case in range(SEED, SEED + CASES):
        print(f"LOCKSTEP_TEST_SEED={case}")
        chance = random.Random(case)
        keys = random_keys(chance, commands or COMMANDS + UNDOS, harmless)
        held += user.compare(*keys, chance.choice(AGENT_EDITS))
    print(f"{held} of {CASES} edits had to wait")
    assert held >= CASES // 10


@pytest.mark.parametrize("package, before, after", [
    (None, "M-% f o o RET q u x RET y", "y q"),
    (None, "M-% f o", "o RET q RET y q"),
    (None, "C-s b a r C-s", "DEL RET x"),
    (None, "C-e SPC a l M-/", "M-/ C-f"),
    (None, "C-e SPC a l C-M-i C-M-i", "s SPC"),
    (None, "C-\\ e", "' SPC C-\\"),
    (None, "C-x SPC C-n C-f", "C-w"),
    (None, "a RET b C-/", "C-/ C-f"),
    ("company", "C-e SPC a l p <f5> M-n", "M-n RET"),
    ("iedit", "<f7> x", "y <f7>"),
    ("evil", "d", "j"),
    ("evil", "C-v j I x", "y <escape>"),
], ids=["replace", "minibuffer", "search", "dabbrev", "completion", "input-method", "rectangle",
        "undo", "company", "iedit", "evil-operator", "evil-block-insert"])
def test_an_edit_waits_for(user, package, before, after):
    if package:
        user.install(package)
    assert user.compare(before.split(), after.split(), TWO_LINES)


def test_a_selection_holds_only_an_edit_that_touches_it(user):
    assert not user.compare(["C-SPC", "C-n"], ["C-w"], TWO_LINES)
    assert user.compare(["M-<", "C-SPC", "C-n", "C-n"], ["M-w", "M->"], TWO_LINES)


def test_a_menu_that_is_only_on_offer_does_not_starve_an_edit(user, terminal):
    user.install("company")
    user.open()
    user.press("C-e SPC a l p <f5>".split())
    assert terminal("(length company-candidates)") == 3
    expected = edited(user.text(), TWO_LINES)
    user.begin_patch(TWO_LINES)
    user.finish_patch()
    assert terminal("lockstep-terminal-refusals") > 0
    assert (user.text(), terminal("company-candidates")) == (expected, None)


def test_an_edit_waits_while_an_idle_completion_is_fetched(user, terminal):
    user.install("company")
    terminal.do("""(setq company-idle-delay 0.01 fetching nil lockstep-terminal-waited 0)
      (advice-add 'company-capf :before
                  (lambda (command &rest _)
                    (while (and fetching (eq command 'candidates)) (sit-for 0.01))))""")
    user.open()
    user.press("C-e SPC a l".split())
    terminal.do("(setq fetching t)")
    user.press(["p"])
    terminal.wait("non-essential")
    user.begin_patch(TWO_LINES)
    assert user.is_held()
    terminal.do("(setq fetching nil)")
    terminal.wait("(and company-candidates t)")
    user.press(["RET"])
    user.finish_patch()
    assert "ed alpha1‸\n" in user.text()


@pytest.fixture
def replacing(user, terminal, provider):
    """Has the model make `call` while the user is being asked about the first match."""
    def begin(call):
        def when_asked(_request):
            assert asked.wait(60)
            return call

        asked = threading.Event()
        provider.add(when_asked, "Done.")
        user.open()
        terminal.prompt("go")
        terminal.wait_for_status("working")
        terminal.keys("M-% foo RET qux RET")
        asked.set()
        terminal.wait_for_status("waiting: query-replace has not finished")
    return begin


PATCH = Call("apply_patch", {"files": [{
    "path": "a", "digest": hashlib.sha256(TEXT.encode()).hexdigest(),
    "edits": [{"old": old, "new": new} for old, new in TWO_LINES]}]})


def test_a_turn_says_what_it_waits_for_and_goes_on(replacing, user, terminal):
    replacing(PATCH)
    terminal.keys("n q")
    terminal.finish("Done.")
    assert user.file.read_text() == edited(TEXT, TWO_LINES)
    assert "waiting" not in terminal("(lockstep--mode-line)")


def test_a_waiting_edit_is_dropped_when_its_turn_is_cancelled(replacing, terminal):
    replacing(PATCH)
    terminal.do("(lockstep-cancel)")
    terminal.finish("Cancelled.")
    terminal.wait("(not (lockstep--waiting-reason (car lockstep--servers)))")
    assert not terminal("(cl-find 'lockstep--retry timer-list :key 'timer--function)")
    terminal.keys("q")
    assert terminal.text() == TEXT


def test_a_reload_waits_too(replacing, terminal):
    replacing(Call("run_command", {"command": "echo 2003 >> a"}))
    assert terminal.text() == TEXT
    terminal.keys("q")
    terminal.wait('(string-suffix-p "2003\\n" (buffer-string))')


def test_the_answers_to_a_server_that_does_the_waiting(user, terminal):
    user.open()
    terminal.do("""(setq params `(:waitedMs 0 :edit (:documentChanges
      [(:textDocument ,(lockstep-driver-identifier)
        :edits [(:range (:start (:line 0 :character 0) :end (:line 0 :character 0))
                 :newText "new")])])))""")
    terminal.keys("C-s")
    busy = {"busy": "a search is in progress"}
    assert terminal("(lockstep-driver-ask 'editor/checkEdit params)") == busy
    assert terminal("(lockstep-driver-ask 'workspace/applyEdit params)") == {
        "applied": False, **busy}
    terminal.keys("C-g")
    assert terminal("(lockstep-driver-ask 'editor/checkEdit params)") == {}
    terminal.keys("x")
    assert "has changed" in terminal("(lockstep-driver-ask 'workspace/applyEdit params)")[
        "failureReason"]
