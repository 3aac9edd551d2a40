"""Builds from scratch, as users and packagers do. Each result is tried with its source gone."""

import shutil
import unittest

from support import ROOT, run
from support.installing import InstallCase, files_under, make

VERSION = (ROOT / "VERSION").read_text().strip()


@unittest.skipUnless((ROOT / ".git").exists(), "needs a git checkout")
class Packaging(InstallCase):
    def setUp(self):
        super().setUp()
        self.clone = self.scratch / "clone"
        run(["git", "clone", "--quiet", ROOT.as_uri(), self.clone])

    def assert_works(self, prefix):
        (library,) = prefix.rglob("libspinshim.so")
        self.assert_finds_its_parts(prefix / "bin/spinshim", library)
        self.assert_profiles_postgres(prefix / "bin/spinshim", library)

    def test_the_release_archive_builds_with_clang_and_a_packagers_flags(self):
        make("dist", folder=self.clone)
        run(["tar", "-xf", self.clone / f"build/spinshim-{VERSION}.tar.gz"], cwd=self.scratch)
        source = self.scratch / f"spinshim-{VERSION}"
        prefix = self.scratch / "prefix"
        flags = ["CC=clang", "CFLAGS=-O2 -fstack-protector-strong -frecord-gcc-switches"]
        flags += ["CPPFLAGS=-D_FORTIFY_SOURCE=2", "LDFLAGS=-Wl,-z,now -Wl,--build-id=0x5eed5eed"]
        make("install", f"PREFIX={prefix}", "LDCONFIG=true", *flags, folder=source)
        self.assertIn("needs a git checkout", make("dist", folder=source, status=2).stderr)
        shutil.rmtree(source)
        shutil.rmtree(self.clone)
        for name in ("bin/spinshim", "lib/libspinshim.so", "lib/spinshim/spinshim-bench"):
            described = run(["readelf", "--notes", "-p.GCC.command.line", prefix / name]).stdout
            self.assertRegex(described, "clang.* -fstack-protector-strong", name)
            self.assertIn("Build ID: 5eed5eed", described, name)
        self.assert_works(prefix)

    @unittest.skipUnless(shutil.which("dpkg-deb"), "needs dpkg")
    def test_the_deb_of_a_clone(self):
        make("deb", folder=self.clone)
        (package,) = self.clone.glob(f"build/spinshim_{VERSION}_*.deb")
        self.assertRegex(run(["dpkg-deb", "--field", package, "Depends"]).stdout, "libc6.*capstone")
        self.assertIn("ldconfig", run(["dpkg-deb", "--info", package, "triggers"]).stdout)
        run(["dpkg-deb", "--extract", package, self.scratch / "root"])
        shutil.rmtree(self.clone)
        self.assertIn("usr/share/man/man1/spinshim.1.gz", files_under(self.scratch / "root"))
        self.assert_works(self.scratch / "root/usr")
