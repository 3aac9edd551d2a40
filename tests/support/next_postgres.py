"""A major version of PostgreSQL that only Debian's experimental or unstable suite has so far."""

import atexit
import re
import shutil
import tempfile
import unittest
from functools import cache
from pathlib import Path

from . import debian, run

SUITES = ("experimental", "unstable")
PROGRAMS = ("postgres", "initdb", "psql", "pgbench")
PROGRAMS += ("pg_basebackup", "pg_config", "pg_ctl", "pg_isready")


def install(major, root):
    """Unpacks the server with the libraries and the glibc that it needs, and ties it to them."""
    if not shutil.which("patchelf"):
        raise unittest.SkipTest("needs patchelf")
    architecture = run(["dpkg", "--print-architecture"]).stdout.strip()
    own = [f"postgresql-{major}", f"postgresql-client-{major}"]
    listed = run(["apt-cache", *debian.apt_options(architecture, SUITES), "depends", *own]).stdout
    libraries = set(re.findall(r"(?m)^  Depends: (z?lib\S+)", listed)) - {"libpq5"}
    newest_libpq = f"libpq5={version_of(own[0], architecture)}"
    needed = debian.dependencies(architecture, newest_libpq, *libraries, suites=SUITES)
    packages = {*own, f"postgresql-server-dev-{major}", newest_libpq, *needed} - {"libpq5"}
    debian.unpack(architecture, packages, root, SUITES)
    (loader,) = root.glob("usr/lib/*/ld-linux*.so.*")
    bindir = root / f"usr/lib/postgresql/{major}/bin"
    for name in PROGRAMS:
        # Unlike a run path, an rpath also serves the libraries that the program loads.
        run(["patchelf", "--force-rpath", "--set-rpath", loader.parent, bindir / name])
        run(["patchelf", "--set-interpreter", loader, bindir / name])
    (root / "bin").symlink_to(bindir)


def version_of(package, architecture):
    policy = run(["apt-cache", *debian.apt_options(architecture, SUITES), "policy", package]).stdout
    return re.search(r"Candidate: (\S+)", policy)[1]


@cache
def bindir(major):
    root = Path(tempfile.mkdtemp(prefix="spinshim-debian-", dir="/tmp"))
    atexit.register(shutil.rmtree, root, ignore_errors=True)
    root.chmod(0o755)
    install(major, root)
    return (root / "bin").resolve()
