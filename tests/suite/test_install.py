"""`make install` and `make uninstall` of what is already built, and the scripts that prepare."""

import os
import shutil
import unittest

import support
from support import BUILD, ROOT, run
from support.installing import InstallCase, files_under, make

PROGRAM_FILES = {
    "bin/spinshim",
    "lib/libspinshim.so",
    "lib/systemd/system/spinshim.service",
    "lib/spinshim/spinshim-bench",
    "share/man/man1/spinshim.1",
    "share/bash-completion/completions/spinshim",
    "share/doc/spinshim/docs/install.md",
}


class Install(InstallCase):
    def make(self, *arguments, **options):
        return make(f"BUILD={os.path.relpath(BUILD, ROOT)}", *arguments, **options)

    def test_a_staged_tree_works_after_a_move(self):
        self.make("install", f"DESTDIR={self.scratch}/a stage", "PREFIX=/opt/x", "LDCONFIG=false")
        prefix = (self.scratch / "a stage/opt/x").rename(self.scratch / "moved")
        self.assertEqual(files_under(self.scratch / "a stage"), set())
        self.assertLessEqual(PROGRAM_FILES, files_under(prefix))
        self.assert_finds_its_parts(prefix / "bin/spinshim", prefix / "lib/libspinshim.so")

    def test_uninstall_removes_what_was_installed_and_no_more(self):
        (self.scratch / "bin").mkdir()
        (self.scratch / "bin/other").touch()
        place = [f"PREFIX={self.scratch}", "LDCONFIG=true"]
        said = self.make("install", *place).stdout
        self.assertIn(f"use LD_PRELOAD={self.scratch}/lib/libspinshim.so", said)
        self.make("uninstall", *place)
        self.assertEqual(files_under(self.scratch), {"bin/other"})

    @unittest.skipUnless(os.geteuid() == 0, "only root's install runs ldconfig")
    def test_the_loaders_cache_learns_the_bare_name(self):
        (self.scratch / "conf").write_text(f"{self.scratch}/lib\n")
        ldconfig = f"ldconfig -X -i -C {self.scratch}/cache -f {self.scratch}/conf"
        place = [f"PREFIX={self.scratch}", f"LDCONFIG={ldconfig}"]
        listing = ["/sbin/ldconfig", "-p", "-C", self.scratch / "cache"]
        entry = rf"\tlibspinshim\.so \(.*\) => {self.scratch}/lib/libspinshim\.so\n"
        self.assertNotIn("does not search", self.make("--silent", "install", *place).stdout)
        self.assertRegex(run(listing).stdout, entry)
        self.make("uninstall", *place)
        self.assertNotRegex(run(listing).stdout, entry)

    def test_installing_again_leaves_a_loaded_library_whole(self):
        place = [f"DESTDIR={self.scratch}", "PREFIX=/usr"]
        library = self.scratch / "usr/lib/libspinshim.so"
        self.make("install", *place)
        with library.open("rb") as loaded:
            self.make("install", *place)
            self.assertNotEqual(os.fstat(loaded.fileno()).st_ino, library.stat().st_ino)

    def test_what_the_tests_keep_in_the_build_folder_is_not_taken_for_rules(self):
        (self.scratch / "build/cache").mkdir(parents=True)
        (self.scratch / "build/cache/invoke-rc.d").write_text("a shell script\n")
        self.assertIn("make test", make(f"BUILD={self.scratch}/build", "help").stdout)

    def test_a_machine_that_is_not_set_up_yet_gets_no_stray_error(self):
        absent = ("CC=absent-cc", "PKG_CONFIG=absent-pkg-config", "PG_CONFIG=absent-pg-config")
        self.assertEqual(make(f"BUILD={self.scratch}/build", *absent, "help").stderr, "")

    def test_plain_make_names_what_is_missing(self):
        nothing = f"PKG_CONFIG=env PKG_CONFIG_LIBDIR={self.scratch} pkg-config"
        result = make(f"BUILD={self.scratch}/build", nothing, status=2)
        self.assertRegex(result.stderr, "cannot be built without: .*libdw.* capstone")
        self.assertIn("scripts/set-up build", result.stderr)
        self.assertEqual([name for name in files_under(self.scratch) if name.endswith(".o")], [])


class SetUp(support.Case):
    """The package tools are mocks, on a PATH that has no real ones."""

    def setUp(self):
        super().setUp()
        for tool in "awk cat comm dirname env grep sed sort tail xargs echo".split():
            (self.scratch / tool).symlink_to(shutil.which(tool))
        self.calls = self.scratch / "calls"
        self.calls.touch()

    def mock(self, name, body=""):
        (self.scratch / name).write_text(f'#!/bin/sh\necho "{name} $*" >>{self.calls}\n{body}\n')
        (self.scratch / name).chmod(0o755)

    def mock_debian(self, *installed):
        self.mock("dpkg-query", f"printf 'installed %s\\n' {' '.join(installed)}")
        self.mock("apt-cache", "echo '  Depends: postgresql-17'")
        self.mock("sudo", '"$@"')
        for name in ("apt-get", "mkdir", "tee", "chmod", "rm"):
            self.mock(name)

    def set_up(self, *arguments, **options):
        return run(
            [ROOT / "scripts/set-up", *arguments], env={"PATH": str(self.scratch)}, **options
        )

    def test_elsewhere_it_only_lists(self):
        listed = self.set_up("demo").stdout
        self.assertIn("nothing is installed", listed)
        self.assertIn("  postgresql-VERSION\n", listed)

    def test_it_installs_only_what_is_missing_in_the_distributions_version(self):
        self.mock_debian("python3")
        missing = "postgresql-17 postgresql-server-dev-17"
        self.assertIn(f"set-up: installing {missing}\n", self.set_up("demo").stdout)
        calls = self.calls.read_text()
        self.assertRegex(calls, rf"(?m)^apt-get install .*=0 {missing}$")
        self.assertRegex(
            calls, r"(?s)tee \S+createcluster.d.*apt-get install.*rm .*createcluster.d"
        )

    def test_it_does_nothing_when_nothing_is_missing(self):
        self.mock_debian("python3", "postgresql-9", "postgresql-14", "postgresql-server-dev-14")
        self.assertEqual(self.set_up("demo").stdout, "")
        self.assertNotRegex(self.calls.read_text(), "apt-get|sudo")

    def test_it_spares_llvms_libunwind(self):
        self.mock_debian("libunwind-14-dev")
        missing = self.set_up("--list", "build").stdout.split()
        self.assertIn("libunwind8", missing)
        self.assertNotIn("libunwind-dev", missing)

    def test_with_dnf_it_installs_by_dnfs_names_and_says_what_it_could_not(self):
        self.mock("rpm", '[ "$4" != capstone-devel ] && [ "$4" != gcc-c++ ]')
        self.mock("dnf")
        self.mock("sudo", '"$@"')
        self.assertEqual(self.set_up("--list", "build").stdout, "capstone-devel gcc-c++\n")
        said = self.set_up("build").stderr
        self.assertRegex(self.calls.read_text(), r"(?m)^dnf install .* capstone-devel gcc-c\+\+$")
        self.assertRegex(said, "did not install capstone-devel.*EPEL")
        self.assertNotIn("no dnf name", said + self.set_up("demo", "rpm").stderr)
        self.assertIn("no dnf name is known for Debian's", self.set_up("cross").stderr)

    def test_an_unknown_purpose_is_wrong_usage(self):
        self.assertIn('unknown purpose "tests"', self.set_up("tests", status=2).stderr)
