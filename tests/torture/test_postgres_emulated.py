"""The distribution's real PostgreSQL for the other CPUs, as a whole server under qemu-user.

The clients and the data folder are this machine's: the format is the same on all three CPUs.
"""

from support import debian
from support.cross import AARCH64, PPC64LE
from support.postgres import Server, build_extension, default_major, reachable
from support.postgres_case import PostgresCase
from support.postgres_hooks import QUIET
from support.torture import VARIANTS, tell

POUND = "select pound_spinlock(10000)"
# The server links none of these, and they are most of the download.
UNNEEDED = ("libllvm", "libz3", "libperl")


class EmulatedPostgres(PostgresCase):
    def check(self, cpu):
        cpu.require_tools()
        cpu.make("libspinshim.so")
        major = default_major()
        root = self.scratch / "root"
        packages = debian.dependencies(cpu.debian_name, f"postgresql-{major}")
        packages = [name for name in packages if name.startswith(("lib", "zlib", "postgresql"))]
        packages = [name for name in packages if not name.startswith(UNNEEDED)]
        packages += [f"postgresql-server-dev-{major}", *cpu.runtime_packages()]
        debian.unpack(cpu.debian_name, set(packages), root)
        extension = self.scratch / "spinshim_test.so"
        build_extension(extension, [root / f"usr/include/postgresql/{major}/server"], cpu.compiler)
        emulator = cpu.emulator(root, reachable(cpu.library, self.scratch))
        command = [*emulator, root / f"usr/lib/postgresql/{major}/bin/postgres"]

        passed = 0
        for variant, settings in VARIANTS.items():
            environment = {"SPINSHIM_DIR": str(self.segments), **settings}
            with self.subTest(variant), Server(environment, command=command) as server:
                self.assertIn(f" on {cpu.triplet.split('-')[0]}-", server.psql("select version()"))
                server.load_extension(extension)
                self.load_until_contended(server, POUND, "XLogGetLastRemovedSegno", clients=4)
                self.assert_counting_is_exact(server, clients=4, transactions=10)
                self.check_lwlocks(server, settings["SPINSHIM_BACKEND"])
                self.assertEqual(server.stop(), 0)
                passed += 1
        tell(f"PostgreSQL {major} on {cpu.name}: {passed} of {len(VARIANTS)} variants pass")

    def check_lwlocks(self, server, backend):
        # A running program cannot be given `unlock`, which concerns only its mutexes anyway.
        self.spinshim("set", server.pid, backend.removesuffix(":unlock=store"), "--kind=lwlock")
        script = f"select count_under_lwlock({QUIET}, 2000)"
        before = int(server.psql(f"select count_under_lwlock({QUIET}, 0)"))
        server.pgbench("--client=4", "--transactions=10", script=script)
        self.assertEqual(int(server.psql(f"select count_under_lwlock({QUIET}, 0)")), before + 80000)
        hooks = {hook["symbol"]: hook for hook in self.report(server.pid)["hooks"]}
        self.assertTrue(hooks["pg_lock"]["attached"], hooks)

    def test_aarch64(self):
        self.check(AARCH64)

    def test_ppc64le(self):
        self.check(PPC64LE)
