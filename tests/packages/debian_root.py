"""A throwaway copy of a root that debootstrap made, and programs that run in it."""

import os
import shlex
import subprocess
from pathlib import Path

USER = 1000
# Not chroot, under which the kernel refuses to make user namespaces.
ENTER = """\
set -e
PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
here=$PWD
mount --bind {root} {root}
mount --rbind /dev {root}/dev
mount --rbind /proc {root}/proc
mount --bind {scratch} {root}{scratch}
chown -R {user}:{user} {scratch}
cd {root}
pivot_root . mnt
umount --lazy /mnt
cd "$here"
exec "$@"
"""


class DebianRoot:
    """The test's `scratch` folder has the same path inside, and belongs to an ordinary user."""

    def __init__(self, suite, folder, scratch):
        self.path, self.scratch = folder / "root", scratch
        fresh = Path(os.environ["DEBIAN_ROOTS"]) / suite
        subprocess.run(["cp", "-a", fresh, self.path], check=True)
        self.inside(scratch).mkdir(parents=True)
        with self.inside("/etc/passwd").open("a") as users:
            users.write(f"user:x:{USER}:{USER}::{scratch}/home:/bin/bash\n")
        script = ENTER.format(root=shlex.quote(str(self.path)), scratch=scratch, user=USER)
        self.enter = ["unshare", "--mount", "sh", "-c", script, "sh"]

    def inside(self, path):
        return self.path / Path(path).relative_to("/")

    def as_root(self, command):
        subprocess.run([*self.enter, "sh", "-ec", command], cwd=self.scratch, check=True,
                       env={"PATH": os.defpath, "DEBIAN_FRONTEND": "noninteractive"}, timeout=600)

    def launcher(self, *command):
        """A program outside the root that becomes `command` inside it, as the ordinary user."""
        words = [*self.enter, "setpriv", f"--reuid={USER}", f"--regid={USER}", "--clear-groups",
                 *map(str, command)]
        path = self.path.with_name("launcher")
        path.write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
        path.chmod(0o755)
        return path
