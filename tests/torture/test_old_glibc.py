"""This one build of the library on older releases of glibc, and a build with their tools."""

import sys

from support import ROOT, clean_environment, conda, host, old_glibc, run
from support.installing import InstallCase, make
from support.postgres import WAL_POSITION

HOSTS = ("conformance", "loading", "plugins", "libplugin.so", "libeager.so")
CASES = (
    "Conformance.test_every_backend",
    "Conformance.test_with_everything_on",
    "test_another_constructor_locks_first",
    "test_a_fork_while_the_loader_is_locked",
    "test_portability.Plugins",
    "test_the_same_release_under_other_paths",
)


class OldGlibc(InstallCase):
    def passes_the_cases(self, version):
        folder = old_glibc.build_folder(version, *HOSTS)
        libraries = run([folder / "tests/hosts/loading"], env={"LD_TRACE_LOADED_OBJECTS": "1"})
        self.assertIn(f"{old_glibc.sysroot(version)}/lib64/libc.so.6", libraries.stdout)
        environment = {**clean_environment(), "SPINSHIM_BUILD": str(folder)}
        run([sys.executable, ROOT / "tests/run.py", *CASES], env=environment, timeout=600)

    def test_conformance_on_2_28(self):
        self.passes_the_cases("2.28")

    def test_conformance_on_2_34(self):
        self.passes_the_cases("2.34")

    def test_the_clock_waits_answer_on_2_28_as_glibcs_own_do(self):
        folder = old_glibc.build_folder("2.28", "clock_waits")
        expected = run([host("clock_waits")], env=self.environment()).stdout
        self.assertIn("ETIMEDOUT on time", expected)
        for backend in ("native", "adaptive"):
            result = run([folder / "tests/hosts/clock_waits"], env=self.preloaded(backend))
            self.assertEqual(result.stdout, expected)

    def test_a_program_without_threads_starts_on_2_28(self):
        root = old_glibc.sysroot("2.28")
        command = [old_glibc.loader("2.28"), "--library-path", root / "lib64"]
        result = run([*command, root / "usr/bin/getconf", "GNU_LIBC_VERSION"], env=self.preloaded())
        self.assertEqual((result.stdout, result.stderr), ("glibc 2.28\n", ""))
        self.assertEqual(old_glibc.failed_hooks(self.report()), [])

    def test_a_program_that_finds_its_own_glibc_through_its_runpath(self):
        root = old_glibc.sysroot("2.28")
        flags = [f"--sysroot={root}", f"-B{root}/usr/lib64", f"-L{root}/lib64"]
        flags += [f"-Wl,--enable-new-dtags,-rpath={root}/lib64"]
        linked = [*flags, f"-Wl,--dynamic-linker={old_glibc.loader('2.28')}", "-o", "program"]
        threaded = ["-pthread", ROOT / "tests/hosts/sanitized.c"]
        plugin = ["-shared", "-fPIC", "-Dmain=work", *threaded, "-o", "plugin.so"]
        run(["gcc", *flags, *plugin], cwd=self.scratch)
        loads = 'main() { return ((int (*)())dlsym(dlopen("./plugin.so", 2), "work"))(1); }'
        for words, source, waits in (
            (["-xc", "-"], "main() { return 0; }", False),
            (threaded, None, True),
            (["-include", "dlfcn.h", "-xc", "-", "-ldl"], loads, True),
        ):
            with self.subTest(words):
                run(["gcc", "-std=gnu99", "-w", *linked, *words], input=source, cwd=self.scratch)
                result = run(["./program"], env=self.preloaded(), cwd=self.scratch)
                self.assertEqual((result.stderr, self.report()["contended"] > 0), ("", waits))
                self.assertEqual(old_glibc.failed_hooks(self.report()), [])

    def test_on_an_unsupported_glibc_the_program_runs_without_a_profile(self):
        root = old_glibc.sysroot("2.17")
        command = [old_glibc.loader("2.17"), "--library-path", root / "lib64"]
        result = run([*command, root / "usr/bin/getconf", "GNU_LIBC_VERSION"], env=self.preloaded())
        self.assertEqual((result.stdout, result.stderr), ("glibc 2.17\n", ""))
        self.assertEqual(list(self.segments.iterdir()), [])

    def test_postgres_is_patched_on_2_28(self):
        bindir = conda.postgres_bindir(16)
        loader = [old_glibc.loader("2.28"), "--library-path", old_glibc.library_path("2.28")]
        server = self.server(
            self.shim(SPINSHIM_BACKEND="adaptive"),
            bindir=bindir,
            command=[*loader, bindir / "postgres"],
        )
        with open(f"/proc/{server.pid}/maps", encoding="utf-8") as maps:
            self.assertIn("libc-2.28.so", maps.read())
        self.load_until_contended(server, WAL_POSITION, "GetXLogInsertRecPtr")


class OldTools(InstallCase):
    def test_all_builds_with_gcc_8_and_elfutils_0_176_on_2_28(self):
        packages = ("gcc_impl_linux-64=8.5", "libstdcxx-devel_linux-64=8.5", "elfutils=0.176")
        packages += ("sysroot_linux-64=2.28", "jansson", "libsqlite", "pcre2", "zlib")
        prefix = old_glibc.environment("gcc-8", *packages)
        build = self.scratch / "build"
        # Capstone is the system's, so its headers must come without the rest of /usr/include.
        (self.scratch / "capstone").symlink_to("/usr/include/capstone")
        (self.scratch / "capstone.pc").write_text(
            f"includedir={self.scratch}\nName:\nDescription:\nVersion:\n"
        )
        search = f"PKG_CONFIG_LIBDIR={prefix}/lib/pkgconfig:{self.scratch}"
        path = f"{old_glibc.library_path('2.28')}:{prefix}/lib"
        options = [f"BUILD={build}", f"CC={prefix}/bin/{old_glibc.TRIPLET}-gcc", "CFLAGS=-O1 -g"]
        options += [f"PKG_CONFIG=env {search} pkg-config", f"CPPFLAGS=-I{self.scratch}", "-sk"]
        linker = f"--dynamic-linker={old_glibc.loader('2.28')},--disable-new-dtags,-rpath={path}"
        self.assertEqual(make(*options, "library").stderr, "")
        self.assertEqual(make(*options, f"LDFLAGS=-Wl,{linker}").stderr, "")
        # Its library and command, on their own glibc and with hosts of this one.
        old = old_glibc.build_folder("2.28", "conformance") / "tests/hosts/conformance"
        for program in (old, host("conformance")):
            command = [build / "spinshim", "run", "-b", "adaptive", "--stacks", "--", program]
            result = run([*command, "normal,s_lock", "threads", 4, 20], env=self.environment())
            self.assertRegex(result.stdout + result.stderr, r"conformance\.c:\d+")
            self.assertEqual(old_glibc.failed_hooks(self.report()), [])
