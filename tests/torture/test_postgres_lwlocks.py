"""LWLocks under pgbench: whether the figures are true, and whether swapping them is safe."""

import itertools
import json
import os
import signal
import time

from support import BACKENDS, COMMAND, conda, finish, wait_until
from support.postgres import ADVISORY, BALANCES, transactions
from support.postgres_hooks import PROC_ARRAY, SECOND, HooksCase, total
from support.torture import tell

SECONDS = 10
TOLERANCE = 0.15
# Each sample stands for the time since the one before, since a busy machine delays the sampler.
SAMPLER = f"""
create temporary table seen (kind text, seconds float);
do $$
declare
    last timestamptz := clock_timestamp();
    now timestamptz;
begin
    while last < statement_timestamp() + interval '{SECONDS} s' loop
        perform pg_sleep(0.001), pg_stat_clear_snapshot();
        now := clock_timestamp();
        insert into seen
            select case wait_event_type when 'Lock' then 'pg_lock' else 'lwlock' end,
                count(*) * extract(epoch from now - last)
            from pg_stat_get_activity(null)
            where wait_event_type in ('LWLock', 'Lock') or wait_event ~* 'GroupUpdate$'
            group by 1;
        last := now;
    end loop;
end $$;
select json_object_agg(kind, seconds) from (select kind, sum(seconds) seconds from seen group by 1) s
"""


class Load(HooksCase):
    def start_load(self, clients, *options, script=None):
        """Returns once all the clients have connected."""
        server = self.postgres
        command = server.pgbench_command("-n", f"--client={clients}", *options, script=script)
        connected = "select count(*) from pg_stat_activity where application_name = 'pgbench'"
        before = int(server.psql(connected))
        load = self.start_client(server, command)
        wait_until(lambda: int(server.psql(connected)) >= before + clients, "the clients")
        return load

    def assert_balanced(self):
        sums = self.postgres.psql(BALANCES)
        self.assertEqual(len(set(sums.split("|"))), 1, sums)


class Figures(Load):
    def test_totals_agree_with_sampling(self):
        server = self.begin()
        server.pgbench("--initialize", "--scale=8")
        sampler = self.session()
        self.start_load(64, "--jobs=2", f"--time={SECONDS + 60}")
        window = self.start_report(f"--interval={SECONDS}s")
        sampled = json.loads(sampler.ask(SAMPLER))
        report = json.loads(finish(window).stdout)
        for kind in ("lwlock", "pg_lock"):
            sites = [site for site in report["sites"] if site["kind"] == kind]
            profiled = total(sites) / report["duration_ns"] * SECONDS
            tell(f"{kind} on {self.major}: {profiled:.1f} s, sampled {sampled[kind]:.1f} s")
            with self.subTest(kind):
                self.assertAlmostEqual(profiled / sampled[kind], 1, delta=TOLERANCE)

    def start_report(self, *options):
        command = [COMMAND, "report", self.postgres.pid, "--format=json", *options]
        return self.start(command, env=self.environment())

    def test_a_holder_planted_among_busy_sessions_gets_the_blame(self):
        server = self.begin()
        server.pgbench("--initialize", "--scale=8")
        hog = f"select hog_lwlock({PROC_ARRAY}, 100)"
        query_id, holder = self.query_id(hog), self.session()
        load = self.start_load(8, "--time=5")
        while load.poll() is None:
            holder.ask(hog)
            time.sleep(0.05)
        holders = self.profile()["holders"]
        share = holders[0]["blamed_ns"] / total(holders, "blamed_ns")
        tell(f"planted holder on {self.major}: {share:.1%} of the blame")
        self.assert_blamed("hog_lwlock", query_id, SECOND)


class FiguresOn18(Figures):
    @classmethod
    def setUpClass(cls):
        cls.bindir = conda.postgres_bindir(18)


class Swapped(Load):
    def assert_swapped(self):
        self.assertTrue([site for site in self.locks("LockManager") if site["spins"]])

    def test_balances_add_up_while_lwlocks_are_switched(self):
        server = self.begin()
        server.pgbench("--initialize", "--scale=2")
        bank = self.start_load(16, f"--time={SECONDS}")
        advisory = self.start_load(2, f"--time={SECONDS}", script=ADVISORY)
        scopes = (["--kind=lwlock"], ["--kind=lwlock", "--site=LockManager"], [], ["-klwlock"])
        rules = zip(itertools.cycle(BACKENDS), itertools.cycle(scopes))
        switches = 0
        while bank.poll() is None:
            backend, scope = next(rules)
            self.spinshim("set", server.pid, backend, *scope)
            switches += 1
        transfers = transactions(finish(bank).stdout)
        finish(advisory)
        tell(f"LWLocks by {self.loading}: {switches} switches, {transfers} TPC-B transactions")
        self.assertGreater(switches, len(BACKENDS))
        self.assert_balanced()
        self.assertEqual(int(server.psql("select count(*) from pgbench_history")), transfers)
        self.assert_swapped()

    def test_recovery_from_crashes_under_load(self):
        server = self.begin(SPINSHIM_RULES="adaptive --kind lwlock")
        server.pgbench("--initialize", "--scale=2")
        history = "select count(*) from pgbench_history"
        for crash in range(1, 4):
            before = int(server.psql(history))
            loads = self.start_load(16, "-T60"), self.start_load(2, "-T60", script=ADVISORY)
            wait_until(lambda least=before + 200: int(server.psql(history)) > least, "commits")
            committed = int(server.psql(history))
            victim = "select max(pid) from pg_stat_activity where application_name = 'pgbench'"
            os.kill(int(server.psql(victim)), signal.SIGKILL)
            for load in loads:
                finish(load, status=2)
            wait_until(lambda n=crash: server.log().count("reinitializing") == n, "recovery")
            server.wait_until_ready()
            self.assertGreaterEqual(int(server.psql(history)), committed)
            self.assert_balanced()
        self.assert_swapped()
        self.assertEqual(server.stop(), 0)
        self.assertEqual(self.profile()["ongoing"], [])

    def test_ab_switches_one_tranche_and_puts_the_rules_back(self):
        server = self.begin(SPINSHIM_RULES="ttas --kind s_lock")
        before = self.profile()["rules"]
        load = server.pgbench_command("--client=4", "--transactions=20", script=ADVISORY)
        options = ["-bnative", "-bbackoff", "--kind=lwlock", "--site=LockManager", "--rounds=2"]
        options += ["--format=json", "--target", server.pid]
        environment = self.environment(**server.client_variables())
        result = json.loads(self.spinshim("ab", *options, "--", *load, env=environment).stdout)
        for arm in result["arms"]:
            self.assertGreater(arm["lwlock_wait_ns"], 0)
            self.assertEqual(arm["switchable_wait_ns"], arm["lwlock_wait_ns"])
        self.assertEqual(self.profile()["rules"], before)
        self.assert_swapped()


class SwappedBySharedPreload(Swapped):
    loading = "shared_preload_libraries"


class SwappedBySessionPreload(Swapped):
    loading = "session_preload_libraries"
