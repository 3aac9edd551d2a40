"""Builds from scratch, as users and packagers do. Each result is tried with its source gone."""

import re
import shutil
import subprocess
import unittest
import urllib.error
import urllib.request
from pathlib import Path

from support import ROOT, host, incidents, run, wait_until
from support.extension import copy_server
from support.installing import InstallCase, files_under, make
from support.postgres import default_bindir, default_major

VERSION = (ROOT / "VERSION").read_text().strip()


@unittest.skipUnless((ROOT / ".git").exists(), "needs a git checkout")
class Packaging(InstallCase):
    def setUp(self):
        super().setUp()
        self.clone = self.scratch / "clone"
        run(["git", "clone", "--quiet", ROOT.as_uri(), self.clone])

    def assert_works(self, prefix):
        (library,) = (path for path in prefix.rglob("libspinshim.so") if not path.is_symlink())
        self.assert_finds_its_parts(prefix / "bin/spinshim", library)
        self.assert_profiles_postgres(prefix / "bin/spinshim", library)

    def assert_extension_works(self, root):
        """`root` holds the extension as it was installed, in Debian's layout."""
        settings = {"spinshim.dir": self.segments, "shared_preload_libraries": "spinshim"}
        bindir = copy_server(default_bindir().resolve(), self.scratch / "server")
        run(["cp", "-a", f"{root}/.", self.scratch / "server"])
        server = self.server({}, bindir=bindir, settings=settings)
        server.psql("create extension spinshim")
        incident = incidents.BY_ADVICE["hot_page"]
        incidents.prepare(server, incident)
        self.start_client(server, incidents.load_command(server, incident, 600))
        advice = "select lock, relation from spinshim_advice where id = 'hot_page'"
        found = wait_until(lambda: server.psql(advice), "advice")
        self.assertEqual(found, "BufferContent|tickets")
        # Nothing that is installed on this machine may stand in for a file of the package.
        mapped = re.findall(r"/\S*spinshim\.so", Path(f"/proc/{server.pid}/maps").read_text())
        self.assertEqual({Path(name).name for name in mapped}, {"spinshim.so", "libspinshim.so"})
        self.assertEqual([name for name in mapped if not name.startswith(str(self.scratch))], [])

    def test_installed_from_a_clone_that_is_then_removed(self):
        root = self.scratch / "root"
        make("install", "install-extension", f"DESTDIR={root}", folder=self.clone)
        shutil.rmtree(self.clone)
        self.assert_works(root / "usr/local")
        self.assert_extension_works(root)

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
        make("deb", "deb-extension", folder=self.clone)
        (package,) = self.clone.glob(f"build/spinshim_{VERSION}_*.deb")
        self.assertRegex(run(["dpkg-deb", "--field", package, "Depends"]).stdout, "libc6.*capstone")
        self.assertRegex(run(["dpkg-deb", "--field", package, "Depends"]).stdout, "libpq5.*libsqlite3")
        self.assertIn("try-restart", run(["dpkg-deb", "--info", package, "postinst"]).stdout)
        self.assertIn("ldconfig", run(["dpkg-deb", "--info", package, "triggers"]).stdout)
        (extension,) = self.clone.glob(f"build/postgresql-{default_major()}-spinshim_*.deb")
        needs = run(["dpkg-deb", "--field", extension, "Depends"]).stdout
        self.assertIn(f"postgresql-{default_major()}, spinshim (>= {VERSION}), libc6 (>= 2.", needs)
        for package in self.clone.glob("build/*.deb"):
            run(["dpkg-deb", "--extract", package, self.scratch / "root"])
        shutil.rmtree(self.clone)
        self.assertIn("usr/share/man/man1/spinshim.1.gz", files_under(self.scratch / "root"))
        self.assert_works(self.scratch / "root/usr")
        self.assert_extension_works(self.scratch / "root")

    @unittest.skipUnless(shutil.which("rpmbuild"), "needs rpm")
    def test_the_rpm_of_a_clone(self):
        make("rpm", "rpm-extension", folder=self.clone)
        (package,) = self.clone.glob(f"build/spinshim-{VERSION}-1.*.rpm")
        (extension,) = self.clone.glob(f"build/spinshim-postgresql{default_major()}-*.rpm")

        def query(what, file=package):
            return run(["rpm", "--query", "--package", what, file]).stdout

        files = set(query("--list").split())
        expected = "bin/spinshim lib64/libspinshim.so lib64/spinshim/spinshim-bench"
        expected += " share/man/man1/spinshim.1.gz share/bash-completion/completions/spinshim"
        self.assertLessEqual({f"/usr/{name}" for name in expected.split()}, files)
        self.assertIn("/usr/share/doc/spinshim/docs/install.md", files)
        self.assertEqual([name for name in files if "spinshim" not in name], [])
        owners = query("--queryformat=[%{FILEUSERNAME} %{FILEMODES:perms}\\n]").splitlines()
        self.assertLessEqual(set(owners), {"root -rw-r--r--", "root -rwxr-xr-x", "root drwxr-xr-x"})
        for needed in "libc libcapstone libdw libelf libjansson libmicrohttpd libpcre2-8 libpq libsqlite3".split():
            self.assertRegex(query("--requires"), rf"(?m)^{needed}\.so\.\d+\(\)\(64bit\)$")
        self.assertNotRegex(query("--requires"), "libunwind|PRIVATE")
        self.assertNotIn("GLIBC", query("--provides"))
        self.assertIn(f"spinshim >= {VERSION}", query("--requires", extension))

        root = self.scratch / "root"
        install = ["rpm", "--install", "--nodeps", "--noscripts", f"--dbpath={self.scratch}/database"]
        run([*install, "--badreloc", f"--relocate=/={root}", package, extension])
        shutil.rmtree(self.clone)
        self.assert_works(root / "usr")
        self.assert_extension_works(root)

    def test_a_build_without_the_optional_libraries(self):
        build = ["CFLAGS=-O0", "--silent"]
        command = self.clone / "build/spinshim"
        options = {"env": self.environment()}
        hidden = self.scratch / "pkg-config"
        hidden.write_text(
            '#!/bin/sh\ncase "$*" in *ncurses*|*protobuf*|*microhttpd*|*libpq*) exit 1; esac\n'
            'exec pkg-config "$@"\n'
        )
        hidden.chmod(0o755)
        said = make(*build, f"PKG_CONFIG={hidden}", folder=self.clone).stdout
        self.assertRegex(said, "(?s)without libmicrohttpd.*without libprotobuf-c.*without ncursesw")
        self.assertNotRegex(run(["readelf", "-d", command]).stdout, "microhttpd|protobuf|ncurses|libpq")
        run([command, "run", "--", host("conformance"), "normal", "threads", 4, 5], **options)
        self.assertIn("mutex", run([command, "report"], **options).stdout)
        for words, cause in (["serve"], "libmicrohttpd"), (["report", "-f", "pprof"], "protobuf-c"):
            self.assertIn(f"without {cause}", run([command, *words], status=1, **options).stderr)
        on_terminal = ["script", "-qec", f"TERM=xterm {command} top", "/dev/null"]
        self.assertRegex(run(on_terminal, **options).stdout, "(?s)without ncurses.*mutex")

        # The others come back once they are there, and serve does without pprof alone.
        make(*build, "WITHOUT=libprotobuf-c", folder=self.clone)
        serve = [command, "serve", "--listen", "127.0.0.1:0"]
        server = self.start(serve, stderr=subprocess.STDOUT, **options)
        address = re.search(r"http://[\d.:]+", server.stdout.readline())[0]
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        self.assertIn(b"spinshim_", direct.open(f"{address}/metrics").read())
        with self.assertRaises(urllib.error.HTTPError) as refusal:
            direct.open(f"{address}/debug/pprof/contention")
        self.assertIn(b"without protobuf-c", refusal.exception.read())
