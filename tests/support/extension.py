"""A private copy of a PostgreSQL installation, with the extension installed in it."""

import atexit
import re
import shutil
import tempfile
from functools import cache
from pathlib import Path

from . import BUILD, ROOT, run
from .postgres import EXTENSION, default_bindir


def setting(bindir, name):
    return Path(run([Path(bindir) / "pg_config", f"--{name}"]).stdout.strip())


def relocate(program, prefix, root):
    """conda-forge's server goes by the paths in its file, which have spare bytes after them."""
    moved = bytes(root) + bytes(prefix)
    path = re.escape(bytes(prefix)) + rb"(/[\w/]*\0)\0{%d}" % len(bytes(root))
    program.write_bytes(re.sub(path, lambda found: moved + found[1], program.read_bytes()))


def copy_server(bindir, root):
    """PostgreSQL finds its files relative to its program, so links to the rest will do."""

    def moved(path):
        return root / path.relative_to("/")

    for folder in (bindir, setting(bindir, "pkglibdir"), setting(bindir, "sharedir")):
        run(["mkdir", "-p", moved(folder)], umask=0o022)
        run(["cp", "-rs", f"{folder}/.", moved(folder)], umask=0o022)
    # Installing must not write through a link to a copy that the system has.
    for installed in list(root.glob("**/*spinshim*")):
        if installed.is_symlink():
            installed.unlink()
    (moved(bindir) / "postgres").unlink()
    shutil.copy2(bindir / "postgres", moved(bindir))
    if (bindir.parent / "conda-meta").exists():
        relocate(moved(bindir) / "postgres", bindir.parent, root)
    return moved(bindir)


@cache
def bindir_with_extension(bindir=None):
    bindir = Path(bindir or default_bindir()).resolve()
    root = Path(tempfile.mkdtemp(prefix="spinshim-extension-", dir="/tmp"))
    atexit.register(shutil.rmtree, root, ignore_errors=True)
    root.chmod(0o755)
    copied = copy_server(bindir, root)
    make = ["make", "-sC", ROOT, "install-extension", f"BUILD={BUILD}", f"DESTDIR={root}"]
    # The library under test is built already, perhaps with other flags.
    make += [f"--assume-old={BUILD}/libspinshim.so", f"PG_CONFIG={bindir}/pg_config"]
    environment = ["env", "-u", "MAKEFLAGS", f"PG_CPPFLAGS=-idirafter {EXTENSION.parent}"]
    # Classes of tests that run at once share the extension's objects.
    run(["flock", BUILD / "extension.lock", *environment, *make], timeout=600, umask=0o022)
    return copied


def module_folder(copied_bindir):
    """The $libdir of what bindir_with_extension() returned: the copy's, never the original's."""
    root = Path(*copied_bindir.parts[:3])
    assert root.name.startswith("spinshim-extension-"), root
    return next(root.glob("**/spinshim.so")).parent
