"""What the tests of drafts share."""

import os
import signal
import subprocess


def holders(session):
    """The ids of the processes that hold the draft."""
    found = subprocess.run(["pgrep", "-f", "--", f"--draft-holder {session}$"], text=True,
                           capture_output=True)
    return [int(pid) for pid in found.stdout.split()]


def kill_holder(session):
    for pid in holders(session):
        os.kill(pid, signal.SIGKILL)
