"""Other major versions of PostgreSQL, and what Debian lacks, from conda-forge."""

import atexit
import os
import shutil
import tempfile
import unittest
from functools import cache
from pathlib import Path

from . import next_postgres, run

NEWEST = 18


@cache
def prefix_with(package):
    """Installs into a temporary folder: a server's user may be unable to enter the build's."""
    if not shutil.which("micromamba"):
        raise unittest.SkipTest(f"needs micromamba to install conda-forge's {package}")
    folder = Path(tempfile.mkdtemp(prefix="spinshim-conda-", dir="/tmp"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    folder.chmod(0o755)
    create = ["micromamba", "create", "--yes", "--quiet", "--prefix", folder / "prefix"]
    channel = ["--override-channels", "--channel", "conda-forge"]
    run([*create, *channel, package], timeout=900, umask=0o022)
    return folder / "prefix"


def postgres_bindir(major):
    """$SPINSHIM_TEST_CONDA may name a folder that has prefixes already, each named by its version."""
    if kept := os.environ.get("SPINSHIM_TEST_CONDA"):
        if (bindir := Path(kept) / str(major) / "bin").is_dir():
            return bindir.resolve()
    if major > NEWEST:
        return next_postgres.bindir(major)
    return prefix_with(f"postgresql={major}") / "bin"
