"""The hooks in each major version, in both of the server's own ways of loading, and in odd builds."""

import re
import struct

from support import conda, postgres_hooks, run
from support.extension import copy_server
from support.postgres import ADVISORY, POUND, default_bindir, default_major
from support.postgres_case import PostgresCase, sites_of


class FromConda(postgres_hooks.AllHooks):
    version = None

    @classmethod
    def setUpClass(cls):
        cls.bindir = conda.postgres_bindir(cls.version)

    def test_the_servers_own_spinlocks_are_named(self):
        server = self.begin()
        report = self.load_until_contended(server, POUND, "XLogGetLastRemovedSegno")
        (site,) = sites_of(report, "s_lock", "XLogGetLastRemovedSegno")
        self.assertRegex(site["lock"], r"^XLOG Ctl\+0x[0-9a-f]{2,3}$")


class Version14(FromConda, postgres_hooks.HooksCase):
    version = 14


class Version15(FromConda, postgres_hooks.HooksCase):
    version = 15


class Version16(FromConda, postgres_hooks.HooksCase):
    version = 16


class Version17(FromConda, postgres_hooks.HooksCase):
    version = 17


class Version18(FromConda, postgres_hooks.HooksCase):
    version = 18


class Version19(FromConda, postgres_hooks.HooksCase):
    version = 19

    def test_an_extensions_lwlock_has_its_name(self):
        self.begin()
        hold, take = "select use_named_lwlock(true)", "select use_named_lwlock(false)"
        bounds = self.block(self.session(), hold, [self.session()], take)
        self.assert_between(postgres_hooks.total(self.locks("test tranche")), bounds)

    def test_the_holder_of_a_buffers_content_is_blamed(self):
        self.begin().psql("create table shelf as select generate_series(1, 5000) as n")
        hold = "select hold_buffer('shelf', 7)"
        query = self.query_id(hold)
        holder, *waiters = (self.session() for _ in range(4))
        bounds = self.block(holder, hold, waiters, "select n from shelf where ctid = '(7,1)'")
        self.assert_blamed("hold_buffer", query, bounds[0])
        with self.holding(holder, hold):
            waiters[0].send("select n from shelf where ctid = '(7,1)'")
            self.await_waiting(waiters[:1])
            self.assertEqual(self.holders_of(waiters[0]), [holder.pid])


class SharedPreload(postgres_hooks.AllHooks, postgres_hooks.HooksCase):
    loading = "shared_preload_libraries"


class SessionPreload(postgres_hooks.AllHooks, postgres_hooks.HooksCase):
    loading = "session_preload_libraries"


class Declined(PostgresCase):
    def check(self, bindir):
        """Spinlocks are hooked, and LWLocks neither hooked nor swapped. Returns the report."""
        server = self.server(self.shim(SPINSHIM_RULES="backoff --kind lwlock"), bindir=bindir)
        server.pgbench("--initialize")
        server.pgbench("--client=8", "--time=1")
        report = self.report(server.pid)
        self.assert_attached(report)
        self.assertEqual(sites_of(report, "lwlock") + sites_of(report, "pg_lock"), [])
        refusal = self.spinshim("set", server.pid, "ttas", "--kind=lwlock", status=1).stderr
        self.assertIn("LWLocks are not hooked", refusal)
        return {hook["symbol"]: hook for hook in report["hooks"]}

    def test_13_keeps_its_spinlocks(self):
        hooks = self.check(conda.postgres_bindir(13))
        self.assertIn("from PostgreSQL 14 on", hooks["lwlock"]["reason"])
        self.assertFalse(any(hook["failed"] for hook in hooks.values()))

    def claiming(self, major):
        """A copy of the distribution's server that gives another version in its banner."""
        bindir = copy_server(default_bindir(), self.scratch)
        program = bindir / "postgres"
        banner = rb"(postgres \(PostgreSQL\) )\d\d"
        program.write_bytes(re.sub(banner, rb"\g<1>%d" % major, program.read_bytes()))
        return bindir

    def test_an_unknown_version_is_declined(self):
        hook = self.check(self.claiming(42))["postgres"]
        self.assertTrue(hook["failed"])
        self.assertRegex(hook["reason"], "PostgreSQL 42: .*does not know that version")

    def test_a_server_whose_lwlocks_differ_from_its_versions_is_declined(self):
        hook = self.check(self.claiming(18 if int(default_major()) < 18 else 17))["postgres"]
        self.assertIn("its LWLocks differ", hook["reason"])

    def test_a_build_whose_calls_bypass_a_hook_says_so_and_still_times_sleeps(self):
        """Link-time optimisation can clone LWLockAcquire. Here a caller only seems not to call it."""
        program = copy_server(default_bindir(), self.scratch) / "postgres"
        listed = run(["nm", "--dynamic", "--print-size", program]).stdout
        found = re.search(r"(?m)^(\w+) (\w+) T ProcArrayAdd\b", listed)
        start, size = (int(number, 16) for number in found.groups())
        whole, cut = struct.pack("=QQ", start, size), struct.pack("=QQ", start, 8)
        program.write_bytes(program.read_bytes().replace(whole, cut))
        server = self.server(self.shim(), bindir=program.parent)
        server.pgbench("--client=8", "--time=2", script=ADVISORY)
        report = self.report(server.pid)
        (hook,) = (hook for hook in report["hooks"] if hook["failed"])
        self.assertIn("inlined or cloned LWLockAcquire", hook["reason"])
        self.assertIn("LockManager", [site["lock"] for site in sites_of(report, "lwlock")])
        self.assertEqual(report["holders"], [])
