"""Fetches source packages, and packages of other CPUs, from the mirrors that the system uses.

apt keeps its state under the build folder, so this needs no root and leaves the system's package
lists and dpkg architectures as they are.
"""

import re
import shutil
import tempfile
import unittest
from functools import cache
from pathlib import Path

from . import BUILD, run
from .cache import cached

FOLDER = BUILD / "debian"
DOWNLOAD_TIMEOUT = 900


def mirrors():
    """The distribution's own entries among apt's sources, as "URI SUITE main"."""
    if not shutil.which("apt-get"):
        raise unittest.SkipTest("needs apt-get")
    form = "$(REPO_URI) $(RELEASE) $(COMPONENT)"
    listed = run(["apt-get", "indextargets", "--no-release-info", "--format", form]).stdout
    own = r"^\S+\b(?:debian|ubuntu)(?:-security)?(?:\.list)?/? [a-z]+(?:-updates|-security)? main$"
    return sorted(set(re.findall(own, listed, re.MULTILINE)))


@cache
def apt_options(kind, suites=()):
    """Options for an apt that knows one architecture's packages, or "source", freshly listed.

    `suites` take the place of the system's own.
    """
    state = FOLDER / "-".join(["apt", kind, *suites])
    for folder in ("lists/partial", "archives/partial", "empty"):
        (state / folder).mkdir(parents=True, exist_ok=True)
    prefix = "deb-src" if kind == "source" else "deb"
    mirror = next(entry.split()[0] for entry in mirrors() if "security" not in entry)
    entries = [f"{mirror} {suite} main" for suite in suites] or mirrors()
    (state / "sources.list").write_text("".join(f"{prefix} {entry}\n" for entry in entries))
    (state / "status").touch()
    settings = {
        "Dir::State": state,
        "Dir::State::status": state / "status",
        "Dir::Cache": state,
        "Dir::Etc::sourcelist": state / "sources.list",
        "Dir::Etc::sourceparts": state / "empty",
        "Acquire::Languages": "none",
        "Acquire::Retries": 3,
    }
    if kind != "source":
        settings |= {"APT::Architecture": kind, "APT::Architectures": kind}
    # Read after the system's configuration, whose hooks would act on the system's caches.
    hooks = ("APT::Update::Pre-Invoke", "APT::Update::Post-Invoke")
    hooks += ("APT::Update::Post-Invoke-Success", "APT::Architectures")
    (state / "apt.conf").write_text(
        "".join(f"#clear {name};\n" for name in hooks)
        + "".join(f'{name} "{value}";\n' for name, value in settings.items())
    )
    options = ["--quiet", "--config-file", state / "apt.conf"]
    run(["apt-get", *options, "update"], timeout=DOWNLOAD_TIMEOUT)
    return options


def dependencies(architecture, *packages, suites=()):
    """The packages, with all that installing them on an empty system would bring."""
    simulate = ["install", "--simulate", "--no-install-recommends", *packages]
    plan = run(["apt-get", *apt_options(architecture, suites), *simulate]).stdout
    return re.findall(r"^Inst (\S+)", plan, re.MULTILINE)


def unpack(architecture, packages, folder, suites=()):
    """Puts the packages' files under `folder`. None of their scripts is run."""
    with tempfile.TemporaryDirectory() as downloads:
        download = ["apt-get", *apt_options(architecture, suites), "download", *packages]
        run(download, cwd=downloads, timeout=DOWNLOAD_TIMEOUT)
        for package in sorted(Path(downloads).glob("*.deb")):
            run(["dpkg-deb", "--extract", package, folder], timeout=DOWNLOAD_TIMEOUT)
    # From Debian 13 on, packages leave it to the system to lead from /lib to /usr/lib.
    for name in ("lib", "lib64"):
        if not (folder / name).exists() and (folder / "usr" / name).exists():
            (folder / name).symlink_to(f"usr/{name}")
    # An absolute link would lead out of the folder, to the files of this machine's own CPU.
    for link in [path for path in folder.rglob("*") if path.is_symlink()]:
        if (target := link.readlink()).is_absolute():
            link.unlink()
            depth = len(link.parent.relative_to(folder).parts)
            link.symlink_to(Path(*[".."] * depth, *target.parts[1:]))


def upstream_source(package, *members):
    """Those parts of a source package's upstream archive, and the package's version.

    That is the newest which the mirror has: some carry no sources of security updates.
    """

    def fill(folder):
        folder.mkdir()
        options = apt_options("source")
        listed = run(["apt-cache", *options, "madison", package]).stdout
        versions = {line.split("|")[1].strip() for line in listed.splitlines()}
        refusals = []
        for version in sorted(versions, key=natural_order, reverse=True):
            fetch = ["apt-get", *options, "source", "--download-only", f"{package}={version}"]
            fetched = run(fetch, cwd=folder, timeout=DOWNLOAD_TIMEOUT, status=None)
            if fetched.returncode == 0:
                break
            refusals.append(fetched.stderr)
        else:
            raise AssertionError(f"cannot fetch the source of {package}\n{''.join(refusals)}")
        (archive,) = folder.glob("*.orig.tar.*z*")
        patterns = [f"*/{member}" for member in members]
        extract = ["tar", "-xf", archive, "--no-same-owner", "--strip-components=1", "--wildcards"]
        run([*extract, *patterns], cwd=folder, timeout=DOWNLOAD_TIMEOUT)
        archive.unlink()
        (folder / "version").write_text(version)

    folder = cached(package, [Path("/var/lib/dpkg/info") / f"{package}.list"], fill)
    return folder, (folder / "version").read_text()


def natural_order(version):
    return [int(number) for number in re.findall(r"\d+", version)]
