"""A fresh Debian 13, made by debootstrap: its compilers, its glibc and its PostgreSQL."""

import os
import shutil
import unittest
from pathlib import Path

from support import LIBRARY, ROOT, Case, debian, run
from support.cache import cached
from support.postgres import WAL_POSITION

# Only the build and the tests run in the new root, in mount, IPC and process namespaces of their own.
ENTER = """
mount --bind "$1" "$1"; cd "$1"; shift
mount --rbind /dev dev; mount -t tmpfs none dev/shm; mount -t tmpfs none tmp
mount --rbind /sys sys; mount -t proc none proc
pivot_root . mnt; umount --lazy /mnt; cd /src
env -i HOME=/root LANG=C.UTF-8 PATH=/usr/sbin:/usr/bin:/sbin:/bin "$@"
"""
# The manual's steps, on a cluster of Debian's own kind that listens on no port.
INSTALL_AND_USE = """
trap 'pg_dropcluster --stop 17 packaged; dpkg --purge postgresql-17-spinshim spinshim' EXIT
git clone --quiet /src /tmp/clone; cd /tmp/clone; make deb deb-extension >&2
apt-get install --yes ./build/*.deb >&2; cd /; rm -rf /tmp/clone
pg_createcluster 17 packaged -o listen_addresses= -o fsync=off >&2
echo "LD_PRELOAD = 'libspinshim.so'" >>/etc/postgresql/17/packaged/environment
echo "SPINSHIM_NAME = 'main'" >>/etc/postgresql/17/packaged/environment
pg_ctlcluster 17 packaged start
echo "$1" >/tmp/load.sql
su postgres -c 'pgbench --no-vacuum --client=8 --time=5 --file=/tmp/load.sql' >&2
spinshim report main
su postgres -c 'psql -XqAt' <<END
create extension spinshim;
select 'in SQL: ' || (count(*) > 0) from spinshim_sites;
END
"""
HOUR = 3600


def bootstrap(folder):
    mirror = next(entry.split()[0] for entry in debian.mirrors() if "security" not in entry)
    run(["debootstrap", "--variant=minbase", "--include=make", "trixie", folder, mirror], HOUR)


@unittest.skipUnless(os.geteuid() == 0 and shutil.which("debootstrap"), "needs root, debootstrap")
class Debian13(Case):
    @classmethod
    def setUpClass(cls):
        """SPINSHIM_TEST_DEBIAN_13 names a root that debootstrap made earlier."""
        given = os.environ.get("SPINSHIM_TEST_DEBIAN_13")
        cls.root = Path(given) if given else cached("debian-13", [], bootstrap)
        for name in ("resolv.conf", "hosts"):
            shutil.copy(f"/etc/{name}", cls.root / "etc")
        shutil.rmtree(cls.root / "src", ignore_errors=True)
        run(["git", "clone", "--quiet", ROOT.as_uri(), cls.root / "src"])
        cls.inside("scripts/set-up", "build", "test", "sanitize")

    @classmethod
    def inside(cls, *command):
        enter = ["unshare", "--mount", "--ipc", "--pid", "--fork", "--kill-child"]
        return run([*enter, "sh", "-ec", ENTER, "sh", cls.root, *command], timeout=HOUR).stdout

    def test_the_library_of_this_system_profiles_there(self):
        self.assertEqual(self.inside("getconf", "GNU_LIBC_VERSION"), "glibc 2.41\n")
        self.inside("make", "-j2", "all", "build/tests/hosts/conformance")
        self.inside("sh", "-c", "mkdir mixed && cp -r build/spinshim build/tests mixed")
        shutil.copy(LIBRARY, self.root / "src/mixed")
        # It hooks PostgreSQL only with the major version of Capstone that it was built with.
        for capstone in Path("/usr/lib").glob("*/libcapstone.so.*"):
            if not (there := self.root / capstone.relative_to("/")).exists():
                self.addCleanup(os.unlink, shutil.copy(capstone, there))
        tests = ("Conformance.test_every_backend", "test_stock_postgres.")
        self.inside("SPINSHIM_BUILD=/src/mixed", "python3", "tests/run.py", *tests)

    def test_the_packages_install_and_profile_a_cluster(self):
        said = self.inside("sh", "-ec", INSTALL_AND_USE, "sh", WAL_POSITION)
        self.assertRegex(said, "(?s)s_lock.*in SQL: true")

    def test_the_suite_passes_with_gcc(self):
        self.inside("make", "test", "WERROR=-Werror")

    def test_the_suite_passes_with_clang(self):
        self.inside("make", "test", "BUILD=build/clang", "CC=clang", "CXX=clang++")
