import contextlib

import pytest
from emacs_driver import Emacs, lisp
from emacs_terminal import TerminalEmacs


@contextlib.contextmanager
def use(editor, binary):
    editor.do(f"(setq lockstep-program {lisp(binary)})")
    yield editor
    messages = editor.close()
    print(messages)
    for sign in ("Lockstep: (", "Error running timer", "error in process", "Error in ", "Warning"):
        assert sign not in messages


@pytest.fixture
def start_emacs(require_program, binary, workspace, env, provider, configure):
    """Starts one in a project whose model is `provider`, with the commands on C-c l."""
    configure(provider.settings())
    with contextlib.ExitStack() as started:
        yield lambda: started.enter_context(
            use(Emacs(require_program("emacs"), workspace, env), binary))


@pytest.fixture
def emacs(start_emacs):
    return start_emacs()


@pytest.fixture
def terminal(require_program, binary, workspace, env, provider, configure, scratch):
    """The same on a terminal, where a test can stop in the middle of a command."""
    configure(provider.settings())
    with use(TerminalEmacs(require_program("emacs"), workspace, env, scratch), binary) as editor:
        yield editor
