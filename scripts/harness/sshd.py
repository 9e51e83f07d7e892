"""A real sshd on loopback that stands for another machine, behind a wire that a test can cut."""

from __future__ import annotations

import contextlib
import os
import pwd
import shlex
import shutil
import socket
import subprocess
import threading
from pathlib import Path

from .client import INHERITED
from .logged_results import watch

SSHD = "/usr/sbin/sshd"


class Wire:
    """One TCP connection, carried to an sshd of its own."""

    def __init__(self, owner: Sshd, client: socket.socket) -> None:
        self.owner, self.client = owner, client
        self.server, theirs = socket.socketpair()
        with theirs, open(owner.folder / "log", "a") as log:
            end = client if owner.direct else theirs
            self.process = subprocess.Popen([SSHD, "-i", "-e", "-f", f"{owner.folder}/sshd_config"],
                                            stdin=end.fileno(), stdout=end.fileno(), stderr=log)
        self.abandoned = False
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def carry(self) -> None:
        both_ways = ((self.client, self.server), (self.server, self.client))
        for ends in () if self.owner.direct else both_ways:
            threading.Thread(target=self._carry, args=ends, daemon=True).start()

    def cut(self, half_open: bool = False) -> None:
        self.abandoned = half_open
        for end in [self.client] if half_open else [self.client, self.server]:
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def _carry(self, source: socket.socket, target: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 18):
                self.owner.flowing.wait()
                passed = self.owner.allowance(len(data))
                target.sendall(data[:passed])
                if passed < len(data):
                    break
        if not self.abandoned:
            self.cut()


class Sshd:
    """The far side has its own home and `PATH`, and shares this machine's disk.

    `via` is the command that reaches it. `bin` is first on its `PATH`, and holds `lockstep`.
    `profile` is a script that each login runs first, as a shell does its start-up files.
    """

    def __init__(self, folder: Path, binary: Path) -> None:
        self.folder, self.home, self.bin = folder, folder / "home", folder / "bin"
        self.state, self.profile = self.home / ".local/state/lockstep", folder / "profile"
        for made in (self.home, self.bin):
            made.mkdir(parents=True)
        (self.bin / "lockstep").symlink_to(binary)
        self.profile.touch()
        watch(self.state)
        self._configure()
        self.wires: list[Wire] = []
        #: New connections go straight to the sshd. They are faster, but cannot be stalled.
        self.direct = False
        #: Bytes in both directions, so far.
        self.carried = 0
        self.flowing = threading.Event()
        self.flowing.set()
        self._cuts: list[int] = []
        self._closing = False
        self._counting = threading.Lock()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.command = [shutil.which("ssh") or "ssh", "-F", str(folder / "ssh_config"),
                        "-p", str(self._listener.getsockname()[1]), "127.0.0.1"]
        self.via = shlex.join(self.command)
        self._accepting = threading.Thread(target=self._accept, daemon=True)
        self._accepting.start()

    def cut(self, half_open: bool = False) -> None:
        """Drops every connection. If `half_open`, the far side is not told."""
        for wire in list(self.wires):
            if not wire.abandoned:
                wire.cut(half_open)

    def cut_after(self, *counts: int) -> None:
        """Drops the connection each time that so many more bytes have passed; with none, never."""
        with self._counting:
            self._cuts = list(counts)

    def stall(self) -> None:
        """Nothing passes until `resume`."""
        self.flowing.clear()

    def resume(self) -> None:
        self.flowing.set()

    def allowance(self, count: int) -> int:
        with self._counting:
            if self._cuts and count > self._cuts[0]:
                count = self._cuts.pop(0)
            elif self._cuts:
                self._cuts[0] -= count
            self.carried += count
            return count

    def close(self) -> None:
        self._closing = True
        socket.create_connection(self._listener.getsockname()).close()
        self._accepting.join()
        self._listener.close()
        self.resume()
        for wire in self.wires:
            wire.cut()
            wire.process.kill()
            wire.process.wait()
            wire.client.close()
            wire.server.close()

    def _accept(self) -> None:
        while True:
            client, _ = self._listener.accept()
            if self._closing:
                return client.close()
            wire = Wire(self, client)
            # Listed first, so that a test that has heard from it can count it and cut it.
            self.wires.append(wire)
            wire.carry()

    def _configure(self) -> None:
        folder = self.folder
        for key in ("host_key", "user_key"):
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key],
                           check=True)
        shutil.copy(folder / "user_key.pub", folder / "authorized_keys")
        (folder / "known_hosts").write_text("far " + (folder / "host_key.pub").read_text())
        if os.geteuid() == 0:
            os.makedirs("/run/sshd", exist_ok=True)
        variables = {name: os.environ[name] for name in INHERITED if name in os.environ}
        variables["PATH"] = f"{self.bin}:/usr/bin:/bin"
        (folder / "login").write_text(
            "".join(f"export {name}={shlex.quote(value)}\n" for name, value in variables.items())
            + f'cd\n. {self.profile}\nexec /bin/sh -c "$SSH_ORIGINAL_COMMAND"\n')
        (folder / "sshd_config").write_text(f"""
            HostKey {folder}/host_key
            AuthorizedKeysFile {folder}/authorized_keys
            AllowUsers {pwd.getpwuid(os.geteuid()).pw_name}
            AuthenticationMethods publickey
            StrictModes no
            UsePAM no
            PermitUserRC no
            DisableForwarding yes
            AcceptEnv *_KEY
            SetEnv HOME={self.home}
            ForceCommand /bin/sh {folder}/login
        """)
        (folder / "ssh_config").write_text(f"""
            IdentityFile {folder}/user_key
            IdentitiesOnly yes
            IdentityAgent none
            HostKeyAlias far
            UserKnownHostsFile {folder}/known_hosts
            KexAlgorithms curve25519-sha256
            SendEnv *_KEY
        """)
