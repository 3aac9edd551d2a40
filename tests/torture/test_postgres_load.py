"""PostgreSQL under pgbench: other versions, LWLocks by name, and switching backends."""

import itertools
import statistics
import time
from collections import Counter

from support import BACKENDS, conda, finish, wait_until
from support.postgres import BALANCES, POUND, WAL_POSITION, Server, default_bindir, transactions
from support.postgres_case import PostgresCase, sites_of
from support.torture import VARIANTS, tell

SECONDS = 15
CLIENTS = 64
SWITCHES_PER_SECOND = 20
INCREMENTS = 5000
# Waits come in convoys, so samples are not independent. The sums over each second nearly are, and
# two locks count as tied unless their difference is this many standard errors of those sums.
DECISIVE_ERRORS = 3
# The sampler competes for the CPUs, so the moments that it sees are not quite random.
DECISIVE_RATIO = 1.5

# The server files its group updates under IPC, and from 17 on it spells one of them differently.
SAMPLER = f"""
create temporary table seen (second integer, name text);
do $$
declare
    elapsed float := 0;
begin
    while elapsed < {SECONDS} loop
        perform pg_stat_clear_snapshot();
        insert into seen select floor(elapsed), replace(wait_event, 'Procarray', 'ProcArray')
            from pg_stat_get_activity(null)
            where wait_event_type = 'LWLock' or wait_event like '%GroupUpdate';
        perform pg_sleep(0.002);
        elapsed := extract(epoch from clock_timestamp() - statement_timestamp());
    end loop;
end $$;
select name, second, count(*) from seen group by 1, 2
"""


def clearly_heavier(first, second):
    differences = [one - other for one, other in zip(first, second)]
    error = statistics.stdev(differences) / len(differences) ** 0.5
    significant = statistics.mean(differences) > DECISIVE_ERRORS * error
    return significant and sum(first) > DECISIVE_RATIO * sum(second)


class OtherVersions(PostgresCase):
    def check_version(self, major):
        bindir = conda.postgres_bindir(major)
        for variant, settings in VARIANTS.items():
            with self.subTest(variant), Server(self.shim(**settings), bindir=bindir) as server:
                self.assertRegex(server.psql("show server_version"), rf"^{major}\.")
                server.load_extension()
                self.load_until_contended(server, WAL_POSITION, "GetXLogInsertRecPtr")
                self.load_until_contended(server, POUND, "XLogGetLastRemovedSegno")
                self.assert_counting_is_exact(server)

    def test_13_attaches(self):
        self.check_version(13)

    def test_18_attaches(self):
        self.check_version(18)


class LightweightLocks(PostgresCase):
    def lwlock_nanoseconds(self, server):
        total = Counter()
        for site in sites_of(self.report(server.pid), "lwlock"):
            total[site["lock"]] += site["wait_ns"]
        return total

    def check_order(self, bindir):
        server = self.server(self.shim(), bindir=bindir)
        server.pgbench("--initialize", "--scale=8")
        load = server.pgbench_command(f"--client={CLIENTS}", "--jobs=2", f"--time={SECONDS + 60}")
        self.start_client(server, load)
        connected = "select count(*) from pg_stat_activity where application_name = 'pgbench'"
        wait_until(lambda: int(server.psql(connected)) >= CLIENTS, "the clients to connect")
        before = self.lwlock_nanoseconds(server)
        rows = server.psql(SAMPLER)
        profiled = self.lwlock_nanoseconds(server) - before

        sampled = {}
        for name, second, count in (row.split("|") for row in rows.splitlines()):
            sampled.setdefault(name, [0] * SECONDS)[int(second)] = int(count)
        totals = Counter({name: sum(counts) for name, counts in sampled.items()})
        version = server.psql("show server_version").split()[0]
        for method, weights in (("sampled", totals), ("profiled", profiled)):
            whole = weights.total()
            shares = (f"{name} {part / whole:.0%}" for name, part in weights.most_common(4))
            tell(f"LWLocks of PostgreSQL {version}, {method}: {', '.join(shares)}")
        for name in profiled:
            sampled.setdefault(name, [0] * SECONDS)
        pairs = itertools.permutations(sampled, 2)
        ordered = [pair for pair in pairs if clearly_heavier(sampled[pair[0]], sampled[pair[1]])]
        self.assertTrue(ordered, f"the samples decide nothing: {totals}")
        for heavier, lighter in ordered:
            self.assertGreater(profiled[heavier], profiled[lighter], (heavier, lighter, totals))

    def test_order_matches_sampling_on_the_distributions_version(self):
        self.check_order(default_bindir())

    def test_order_matches_sampling_on_18(self):
        self.check_order(conda.postgres_bindir(18))


class Switching(PostgresCase):
    def test_balances_add_up_while_backends_are_switched(self):
        server = self.server(self.shim())
        server.load_extension()
        server.pgbench("--initialize", "--scale=2")
        # TPC-B seldom meets a held spinlock, so other clients see to it that switches find waiters.
        script = f"select count_under_spinlock({INCREMENTS})"
        duration = f"--time={SECONDS}"
        bank = self.start_client(server, server.pgbench_command("--client=16", duration))
        counting = self.start_client(server, server.pgbench_command("-c4", duration, script=script))

        started = time.monotonic()
        switches = 0
        while time.monotonic() < started + SECONDS:
            backend = BACKENDS[switches % len(BACKENDS)]
            self.spinshim("set", server.pid, backend)
            switches += 1
            time.sleep(max(0, started + switches / SWITCHES_PER_SECOND - time.monotonic()))
        transfers, counts = (transactions(finish(each).stdout) for each in (bank, counting))
        tell(f"switching: {switches} switches in {SECONDS} s, {transfers} TPC-B transactions")

        self.assertGreater(switches, len(BACKENDS))
        self.assertEqual(len(set(server.psql(BALANCES).split("|"))), 1, server.psql(BALANCES))
        self.assertEqual(int(server.psql("select count(*) from pgbench_history")), transfers)
        self.assertEqual(int(server.psql("select count_under_spinlock(0)")), counts * INCREMENTS)
        report = self.report(server.pid)
        self.assertEqual(report["backend"], backend)
        self.assertTrue(sites_of(report, "s_lock", "count_under_spinlock"))
