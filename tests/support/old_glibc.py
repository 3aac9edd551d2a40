"""Older releases of glibc, and an older toolchain, from conda-forge."""

import os
import shutil
import unittest
from functools import cache
from pathlib import Path

from . import BUILD, COMMAND, LIBRARY, ROOT, run
from .installing import make

# Not under the build folder, which a server's user may be unable to enter.
FOLDER = Path(os.environ.get("SPINSHIM_TEST_CONDA", f"/tmp/spinshim-conda-{os.getuid()}"))
TRIPLET = "x86_64-conda-linux-gnu"


@cache
def environment(name, *packages):
    if not shutil.which("micromamba") or os.uname().machine != "x86_64":
        raise unittest.SkipTest("needs micromamba, on x86-64")
    prefix = FOLDER / name
    if not (prefix / "complete").exists():
        shutil.rmtree(prefix, ignore_errors=True)
        create = ["micromamba", "create", "--yes", "--quiet", "--prefix", prefix]
        channel = ["--override-channels", "--channel", "conda-forge"]
        run([*create, *channel, *packages], timeout=900, umask=0o022)
        (prefix / "complete").touch()
    return prefix


def sysroot(version):
    packages = (f"sysroot_linux-64={version}", "libgcc", "libunwind=1.6")
    return environment(f"glibc-{version}", *packages) / TRIPLET / "sysroot"


def loader(version):
    return sysroot(version) / "lib64/ld-linux-x86-64.so.2"


def library_path(version):
    """That glibc, with a libgcc and a libunwind that suit it, and the system's Capstone."""
    libraries = sysroot(version).parents[1] / "lib"
    for capstone in Path("/usr/lib/x86_64-linux-gnu").glob("libcapstone.so.*"):
        if not (libraries / capstone.name).exists():
            (libraries / capstone.name).symlink_to(capstone)
    return f"{sysroot(version)}/lib64:{libraries}"


def failed_hooks(report):
    """Less the one that needs glibc 2.34."""
    return [hook for hook in report["hooks"] if hook["failed"] and "2.34" not in hook["reason"]]


def build_folder(version, *hosts):
    """A build folder whose hosts run on that glibc, with this build's library and command."""
    folder = BUILD / f"glibc-{version}"
    root = sysroot(version)
    # The clock waits, which 2.28 lacks, are left for the preloaded library to supply.
    compiler = (
        f"gcc --sysroot={root} -B{root}/usr/lib64 -L{root}/lib64 -L{root}/usr/lib64 "
        f"-Wl,--dynamic-linker={loader(version)},--disable-new-dtags,-rpath={library_path(version)} "
        "-Wl,--no-as-needed,-ldl,--as-needed,--export-dynamic,--unresolved-symbols=ignore-all"
    )
    relative = os.path.relpath(folder, ROOT)
    make(f"BUILD={relative}", f"CC={compiler}", *(f"{relative}/tests/hosts/{h}" for h in hosts))
    for built in (LIBRARY, COMMAND):
        shutil.copy(built, folder)
    return folder
