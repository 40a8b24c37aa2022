"""The images that the nodes import, as tar files of OCI layouts. A file's name is its image's."""

import os
import shutil
import subprocess
import tempfile
import tomllib
from pathlib import Path

from support import BINARIES, ROOT

VERSION = tomllib.loads((ROOT / "Cargo.toml").read_text())["package"]["version"]
SCALEPLAN = "test.invalid/scaleplan"
BUSYBOX = "test.invalid/busybox:1"


def run(*command):
    done = subprocess.run(command, text=True, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def build_scaleplan(folder):
    """By the scripts that build a release's."""
    archive = folder / "scaleplan.tar"
    with tempfile.TemporaryDirectory(dir=folder) as work:
        run(ROOT / "deploy/release/root.sh", BINARIES, f"{work}/roots")
        run(ROOT / "deploy/release/image.sh", VERSION, f"{work}/roots", f"{work}/layout")
        run("tar", "-cf", archive, "-C", f"{work}/layout", *os.listdir(f"{work}/layout"))
    return archive


def build_busybox(folder):
    """For the tests' pods, and for every pod's sandbox."""
    archive = folder / "busybox.tar"
    with tempfile.TemporaryDirectory(dir=folder) as work:
        programs = Path(work, "bin")
        programs.mkdir()
        shutil.copy(shutil.which("busybox"), programs)
        for name in ("sh", "sleep", "wget"):
            (programs / name).symlink_to("busybox")
        buildah = ["buildah", f"--root={work}/store", f"--runroot={work}/run", "--storage-driver=vfs"]
        container = run(*buildah, "from", "scratch")
        run(*buildah, "copy", container, programs, "/bin")
        run(*buildah, "config", "--env=PATH=/bin", "--cmd=sleep inf", container)
        run(*buildah, "commit", container, f"oci-archive:{archive}:1")
    return archive
