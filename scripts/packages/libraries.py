"""Puts every library but glibc in lib/lockstep, where the program finds them by its RPATH.

No variable is involved, so commands inherit no library path. An RPATH, unlike a RUNPATH, also wins
over the user's LD_LIBRARY_PATH.
"""

from __future__ import annotations

import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

OLDEST_GLIBC = (2, 28)
GLIBC = re.compile(r"(lib(c|m|dl|rt|pthread|resolv|util)|ld-linux[\w-]*)\.so\.\d")
#: Those that a `DynamicLibrary` loads, other than the ones in the toolchain's extra/lib.
LOADED_LATE = ("libcurl.so", "libgit2.so", "libwebp.so", "libutf8proc.so")
#: Only root can make it, and the .deb puts no configuration there.
NEUTRAL_PREFIX = b"/usr/lib/lockstep"


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def without_prefix(image: bytes, prefix: bytes) -> bytes:
    """OpenSSL and Kerberos read settings and modules from below the folder that they were installed
    in. On the user's machine anyone might own that. Each C string keeps its size."""
    if len(prefix) < len(NEUTRAL_PREFIX):
        raise ValueError(f"The toolchain needs a longer path than {prefix.decode()}.")

    def moved(found: re.Match[bytes]) -> bytes:
        return found[0].replace(prefix, NEUTRAL_PREFIX).ljust(len(found[0]), b"\0")
    return re.sub(re.escape(prefix) + rb"[^\0]*", moved, image)


def require_old_glibc(path: Path) -> None:
    versions = re.findall(r"Name: GLIBC_(\d+)\.(\d+)", output_of("readelf", "--version-info", path))
    newest = max(((int(major), int(minor)) for major, minor in versions), default=OLDEST_GLIBC)
    if newest > OLDEST_GLIBC:
        sys.exit(f"{path.name} needs glibc {newest[0]}.{newest[1]}, which is too new to ship.")


def carry_libraries(toolchain: Path, tree: Path) -> list[Path]:
    """Returns the files that were copied, as they are in the toolchain."""
    patchelf = toolchain / "bin/patchelf"
    strip = toolchain / f"bin/{platform.machine()}-conda-linux-gnu-strip"
    folder = tree / "lib/lockstep"
    folder.mkdir(parents=True)
    sources: dict[str, Path] = {}

    def finish(path: Path, search_path: str) -> None:
        require_old_glibc(path)
        output_of(strip, "--strip-unneeded", path)
        needed = [name for name in output_of(patchelf, "--print-needed", path).split()
                  if not GLIBC.fullmatch(name)]
        change = ["--force-rpath", "--set-rpath", search_path] if needed else ["--remove-rpath"]
        output_of(patchelf, *change, path)
        for name in needed:
            carry(toolchain / "lib" / name, name)

    def carry(source: Path, name: str) -> None:
        # Neither npm nor VS Code unpacks links, so each file has the name that is asked for.
        if name in sources:
            return
        sources[name] = source.resolve()
        (folder / name).write_bytes(without_prefix(source.read_bytes(), bytes(toolchain)))
        shutil.copymode(source, folder / name)
        finish(folder / name, "$ORIGIN")

    finish(tree / "bin/lockstep", "$ORIGIN/../lib/lockstep")
    carry(toolchain / "bin/bwrap", "bwrap")
    late = [*(toolchain / "lib" / name for name in LOADED_LATE), *toolchain.glob("extra/lib/*")]
    for library in late:
        carry(library, output_of(patchelf, "--print-soname", library).strip())
    return list(sources.values())
