"""What the tests of drafts share."""

import contextlib
import json
import os
import signal
import subprocess


def holders(session):
    """The ids of the processes that hold the draft, without those that they have just forked."""
    listed = subprocess.run(["ps", "-Aww", "-o", "pid=,ppid=,args="], capture_output=True).stdout
    parents = dict(map(int, line.split()[:2]) for line in listed.splitlines()
                   if line.endswith(f"--draft-holder {session}".encode()))
    return [pid for pid, parent in parents.items() if parent not in parents]


def kill_holder(session):
    for pid in holders(session):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


@contextlib.contextmanager
def from_a_later_release(file):
    """Raises the file's version for a while, in which nothing may write it."""
    own = file.read_text()
    later = json.dumps({**json.loads(own), "format": json.loads(own)["format"] + 1})
    file.write_text(later)
    yield
    assert file.read_text() == later
    file.write_text(own)
