import pytest
from emacs_driver import Emacs, lisp


@pytest.fixture
def emacs(require_program, binary, workspace, env, provider, configure):
    """In a project whose model is `provider`, with the commands on C-c l."""
    configure(provider.settings())
    editor = Emacs(require_program("emacs"), workspace, env)
    editor.do(f"(setq lockstep-program {lisp(binary)})")
    yield editor
    messages = editor.close()
    print(messages)
    for sign in ("Lockstep: (", "Error running timer", "error in process", "Error in ", "Warning"):
        assert sign not in messages
