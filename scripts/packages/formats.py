"""Wraps one installed tree in each package format."""

from __future__ import annotations

import contextlib
import hashlib
import json
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any, Iterator

from .libraries import OLDEST_GLIBC, output_of

REPOSITORY = Path(__file__).resolve().parents[2]
LICENCES = "share/doc/lockstep/licenses"
DEBIAN_PROCESSORS = {"x86_64": "amd64", "aarch64": "arm64"}
NODE_PROCESSORS = {"x86_64": "x64", "aarch64": "arm64"}
CONTROL = """\
Package: lockstep
Version: {version}
Architecture: {processor}
Maintainer: The Lockstep maintainers
Installed-Size: {kibibytes}
Depends: libc6 (>= {glibc[0]}.{glibc[1]}), bubblewrap, ca-certificates
Recommends: git
Section: devel
Priority: optional
Description: A coding-agent backend that editors launch like a language server
"""


def write_json(path: Path, value: Any) -> None:
    path.write_text(json.dumps(value, indent=2) + "\n")


def write_checksums(files: list[Path]) -> Path:
    sums = files[0].with_name("SHA256SUMS")
    sums.write_text("".join(f"{hashlib.sha256(file.read_bytes()).hexdigest()}  {file.name}\n"
                            for file in sorted(files)))
    return sums


def write_tar(folder: Path, path: Path) -> Path:
    """Whatever the builder's name and umask, a copy that root unpacks is root's alone to change."""
    output_of("tar", "--create", "--gzip", "--sort=name", "--owner=0", "--group=0",
              "--numeric-owner", "--mode=u+w,go=rX", "--file", path, "-C", folder.parent,
              folder.name)
    return path


@contextlib.contextmanager
def staged(name: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="lockstep-package-") as scratch:
        (Path(scratch) / name).mkdir()
        yield Path(scratch) / name


class Release:
    def __init__(self, tree: Path, machine: str, output: Path) -> None:
        self.tree, self.machine, self.output = tree, machine, output
        self.version = output_of(tree / "bin/lockstep", "--version").split()[1]
        self.target = f"linux-{NODE_PROCESSORS[machine]}"

    def archive(self) -> Path:
        with staged(f"lockstep-{self.version}-linux-{self.machine}") as folder:
            shutil.copytree(self.tree, folder, dirs_exist_ok=True)
            return write_tar(folder, self.output / f"{folder.name}.tar.gz")

    def deb(self) -> Path:
        processor = DEBIAN_PROCESSORS[self.machine]
        path = self.output / f"lockstep_{self.version}_{processor}.deb"
        with staged("root") as root:
            shutil.copytree(self.tree, root / "usr")
            shutil.copy(REPOSITORY / "LICENSE", root / "usr/share/doc/lockstep/copyright")
            size = sum(file.stat().st_size for file in root.rglob("*"))
            (root / "DEBIAN").mkdir()
            (root / "DEBIAN/control").write_text(CONTROL.format(
                version=self.version, processor=processor, kibibytes=size >> 10,
                glibc=OLDEST_GLIBC))
            output_of("chmod", "-R", "u+w,go=rX", root)
            # Ubuntu's default is zstd, which older versions of Debian's dpkg cannot read.
            output_of("dpkg-deb", "--root-owner-group", "-Zgzip", "-z6", "--build", root, path)
        return path

    def npm(self) -> list[Path]:
        """The package that users name, and the one with the program for this processor."""
        manifest = json.loads((REPOSITORY / "packaging/npm/package.json").read_text())
        name = manifest["name"]
        with staged("package") as folder:
            shutil.copytree(REPOSITORY / "packaging/npm", folder, dirs_exist_ok=True)
            shutil.copy(REPOSITORY / "LICENSE", folder)
            platforms = {f"{name}-linux-{cpu}": self.version for cpu in NODE_PROCESSORS.values()}
            write_json(folder / "package.json",
                       {**manifest, "version": self.version, "optionalDependencies": platforms})
            launcher = write_tar(folder, self.output / f"{name}-{self.version}.tgz")
        with staged("package") as folder:
            shutil.copytree(self.tree, folder, dirs_exist_ok=True)
            write_json(folder / "package.json", {
                "name": f"{name}-{self.target}", "version": self.version,
                "description": f"The program that {name} starts on {self.target}",
                "license": manifest["license"], "os": ["linux"],
                "cpu": [NODE_PROCESSORS[self.machine]], "libc": ["glibc"]})
            return [launcher,
                    write_tar(folder, self.output / f"{name}-{self.target}-{self.version}.tgz")]

    def vsix(self) -> Path:
        client = REPOSITORY / "clients/vscode"
        path = self.output / f"lockstep-{self.version}-{self.target}.vsix"
        subprocess.run(["node", "build.mjs"], cwd=client, check=True)
        manifest = json.loads((client / "package.json").read_text())
        with staged("extension") as folder:
            output_of("cp", "-r", REPOSITORY / "LICENSE",
                      *(client / name for name in manifest["files"]), folder)
            for part in ("bin", "lib", LICENCES):
                shutil.copytree(self.tree / part, folder / "program" / part)
            write_json(folder / "package.json", {
                **manifest, "version": self.version, "scripts": {},
                "files": [*manifest["files"], "LICENSE", "program"]})
            subprocess.run([REPOSITORY / "node_modules/.bin/vsce", "package", "--no-dependencies",
                            "--allow-missing-repository", "--target", self.target, "--out", path],
                           cwd=folder, check=True, stdout=subprocess.DEVNULL)
        return path
