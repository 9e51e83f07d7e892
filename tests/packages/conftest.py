"""The slow checks of build/packages, which `./dev package check` prepares and runs."""

import shutil
import subprocess
from pathlib import Path

import pytest
from debian_root import DebianRoot

PACKAGES = Path(__file__).resolve().parents[2] / "build/packages"


@pytest.fixture(scope="session")
def package():
    def find(pattern):
        [path] = PACKAGES.glob(pattern)
        return path
    return find


@pytest.fixture(scope="session")
def unpacked(package, tmp_path_factory):
    folder = tmp_path_factory.mktemp("archive")
    subprocess.run(["tar", "-xf", package("*.tar.gz"), "-C", folder, "--strip-components=1"],
                   check=True)
    return folder


@pytest.fixture
def suite():
    return "trixie"


@pytest.fixture
def root(suite, scratch, tmp_path):
    made = DebianRoot(suite, tmp_path, scratch)
    yield made
    shutil.rmtree(made.path)
