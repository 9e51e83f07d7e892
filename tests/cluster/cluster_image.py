"""The cluster's images, made with no registry: a base of busybox and bash, and the shipped
Containerfile on top of it."""

import re
import shutil
import subprocess
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
PAUSE, IMAGE = "localhost/pause:test", "localhost/lockstep:test"
#: Lockstep loads these on first use, so ldd does not list them.
LOADED_LATE = r"/\S+/lib(?:curl|git2|utf8proc)\.so\.\S+"


def output_of(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def make_base(root, binary):
    """With the libraries of a build that uses the system's."""
    programs = [shutil.which(name) for name in ("busybox", "bash")]
    late = re.findall(LOADED_LATE, output_of("ldconfig", "-p"))
    linked = "".join(output_of("ldd", one) for one in [programs[1], binary, *late])
    for library in {*late, *re.findall(r"(/\S+) \(0x", linked)}:
        (root / library[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(library, root / library[1:])
    for folder in ("bin", "etc", "tmp", "usr/local"):
        (root / folder).mkdir(parents=True, exist_ok=True)
    for program in programs:
        shutil.copy(program, root / "bin")
    for applet in set(output_of(programs[0], "--list").split()) - {"busybox"}:
        (root / "bin" / applet).symlink_to("busybox")


def make_images(folder, binary):
    """Leaves them in the folder, as `NAME.image.tar`."""
    build = folder / "build"
    make_base(build / "base", binary)
    output_of("tar", "-cf", build / "base.tar", "-C", build / "base", ".")
    (build / "lockstep-test/bin").mkdir(parents=True)
    shutil.copy(binary, build / "lockstep-test/bin/lockstep")
    (build / "context").mkdir()
    output_of("tar", "-c", "-I", "gzip -1", "-f", build / "context/lockstep-test.tar.gz",
              "-C", build, "lockstep-test")

    def podman(*words):
        output_of("podman", "--root", build / "root", "--runroot", build / "run", "--tmpdir",
                  build / "tmp", "--storage-driver", "vfs", "--runtime", "runc",
                  "--cgroup-manager", "cgroupfs", "--events-backend", "none", *words)
    podman("import", "--quiet", "--change", "ENV PATH=/usr/local/bin:/bin", "--change",
           'CMD ["/bin/sleep", "86400"]', build / "base.tar", PAUSE)
    podman("build", "--quiet", "--pull-never", "--build-arg", f"BASE={PAUSE}", "--tag", IMAGE,
           "--file", REPOSITORY / "packaging/kubernetes/Containerfile", build / "context")
    for name, image in (("pause", PAUSE), ("lockstep", IMAGE)):
        podman("save", "--quiet", "--output", folder / f"{name}.image.tar", image)
    shutil.rmtree(build)
