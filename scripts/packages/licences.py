"""Collects the licence of everything that the packages carry or have compiled in."""

from __future__ import annotations

import json
import shutil
import sys
from pathlib import Path

from .libraries import output_of

HEADERS_FROM_CONDA = ("asio", "cli11", "nlohmann_json")
FROM_DEBIAN = {"dtl": "libdtl-dev", "gumbo": "libgumbo-dev", "md4c": "libmd4c-dev",
               "stb": "libstb-dev"}
COMMON = Path("/usr/share/common-licenses")
PREFACE = """\
What Lockstep's packages hold from other projects. Each licence is in the folder of the same name.
The source of a conda-forge package is named in its recipe, and that of a Debian or Ubuntu package
comes with `apt-get source`. The libraries in lib/lockstep may be replaced with other builds.
The licences of the web page's and the extension's JavaScript are at the end of those scripts.

"""


def write_licences(toolchain: Path, carried: list[Path], folder: Path) -> None:
    folder.mkdir(parents=True)
    names = {str(path.relative_to(toolchain)) for path in carried}
    rows = []
    for path in sorted(toolchain.glob("conda-meta/*.json")):
        package = json.loads(path.read_text())
        name = package["name"]
        if name not in HEADERS_FROM_CONDA and names.isdisjoint(package["files"]):
            continue
        texts = Path(package["extracted_package_dir"]) / "info/licenses"
        if texts.is_dir():
            shutil.copytree(texts, folder / name)
        elif "GCC-exception" in package["license"]:
            shutil.copytree(toolchain / "share/licenses/libstdc++", folder / name)
            shutil.copy(COMMON / "GPL-3", folder / name)
        else:
            sys.exit(f"The licence of {name} is not in {texts}. Delete {toolchain} and try again.")
        rows.append(f"{name} {package['version']} (conda-forge, build {package['build']}): "
                    f"{package['license']}")

    for name, debian_name in FROM_DEBIAN.items():
        (folder / name).mkdir()
        shutil.copy(f"/usr/share/doc/{debian_name}/copyright", folder / name)
        version = output_of("dpkg-query", "--show", "--showformat=${Version}", debian_name)
        rows.append(f"{name} {version} ({debian_name})")
    shutil.copy(COMMON / "Apache-2.0", folder / "gumbo")
    (folder / "README").write_text(PREFACE + "\n".join(sorted(rows)) + "\n")
