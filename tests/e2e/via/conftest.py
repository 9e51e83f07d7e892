import time

import pytest
from harness.rpc import TIMEOUT
from harness.story import Far


@pytest.fixture
def far(sshd, workspace):
    return Far(sshd.command, str(workspace))


@pytest.fixture
def local(scratch):
    """The editor's name for the workspace. Like a TRAMP name, it is not on this disk."""
    return scratch / "ssh:far:" / "my project"


@pytest.fixture
def connect(far, local, serve, workspace):
    def start(settings=None, *flags, **options):
        server = serve(settings, root=local, flags=[*far.flags(local), *flags], **options)

        def save(buffer):
            (workspace / buffer.path.relative_to(local)).write_text(buffer.text)
            server.notify("textDocument/didSave", {"textDocument": {"uri": buffer.uri}})

        server.editor.save = save
        return server
    return start


@pytest.fixture
def until_empty():
    """The far side cleans up by itself, after this one has gone."""
    def wait(folder):
        deadline = time.monotonic() + TIMEOUT
        while left := list(folder.iterdir()):
            assert time.monotonic() < deadline, left
            time.sleep(0.02)
    return wait
