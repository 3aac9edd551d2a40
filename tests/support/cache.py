"""Keeps what is slow to make, or to fetch, under the build folder."""

import hashlib
import tempfile
from pathlib import Path

from . import BUILD


def cached(name, inputs, make):
    """A file or folder that `make(path)` creates anew whenever a file of `inputs` changes."""
    stamp = repr([name, *((path.stat().st_size, path.stat().st_mtime_ns) for path in inputs)])
    path = BUILD / "cache" / hashlib.sha256(stamp.encode()).hexdigest()[:16] / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            make(Path(folder) / name)
            try:
                (Path(folder) / name).rename(path)
            except OSError:
                if not path.exists():  # if it does, another process was quicker
                    raise
    return path
