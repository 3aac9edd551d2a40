"""What the hooks must see in every version of PostgreSQL from 14 on, however the library is loaded.

The classes are mixed into a HooksCase, whose `bindir` and `loading` say which server to test.
"""

import gzip
import json
import os
import signal
import subprocess
import time
from contextlib import contextmanager

from . import BACKENDS, tolerance, wait_until
from .postgres import reachable
from .postgres_case import PostgresCase, sites_of

# Indexes into MainLWLockArray. Nothing else takes the second one in an idle server.
PROC_ARRAY = 4
QUIET = 19
QUIET_NAME = "TablespaceCreate"
SECOND = 10**9
HOLD_SECONDS = 0.3
SWAP_ALL = "backoff --kind lwlock"


class Session:
    """A connection that stays open, since some held locks keep new ones out."""

    def __init__(self, case, server, *options):
        self.process = case.start(
            [server.bindir / "psql", "-XqAt", *options],
            stdin=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=server.client_environment(),
        )
        # A lost wake-up must fail the test and not hang it.
        self.watchdog = case.start(["sh", "-c", 'sleep 120; kill -KILL "$0"', self.process.pid])
        self.pid = int(self.ask("select pg_backend_pid()"))

    def send(self, sql):
        self.process.stdin.write(f"{sql};\n\\echo DONE\n")
        self.process.stdin.flush()

    def answer(self):
        lines = []
        while (line := self.process.stdout.readline()) != "DONE\n":
            if not line:
                raise AssertionError(f"the session ended: {lines}")
            lines.append(line)
        return "".join(lines).strip()

    def ask(self, sql):
        self.send(sql)
        return self.answer()


def total(sites, key="wait_ns"):
    return sum(site[key] for site in sites)


def details(sites, role="waiter"):
    return [each for site in sites for each in site["details"] if each["role"] == role]


class HooksCase(PostgresCase):
    bindir = None
    loading = "LD_PRELOAD"  # or the name of one of the server's lists of libraries

    def start_server(self, settings=None, **variables):
        environment = self.shim(**variables)
        settings = {"compute_query_id": "on", "autovacuum": "off", **(settings or {})}
        if self.loading != "LD_PRELOAD":
            settings[self.loading] = reachable(environment.pop("LD_PRELOAD"), self.scratch)
        self.postgres = self.server(environment, bindir=self.bindir, settings=settings)
        self.postgres.load_extension()
        return self.postgres

    def begin(self, settings=None, **variables):
        self.start_server(settings, **variables)
        self.major = int(self.postgres.psql("show server_version_num")) // 10000
        hooks = {hook["symbol"]: hook for hook in self.profile()["hooks"]}
        for name in ("postgres", "lwlock", "lwlock holders", "pg_lock"):
            self.assertTrue(hooks[name]["attached"], hooks[name])
        return self.postgres

    def profile(self):
        return self.report(self.postgres.pid)

    def session(self, *options):
        return Session(self, self.postgres, *options)

    def query_id(self, sql):
        plan = json.loads(self.postgres.psql(f"explain (verbose, format json) {sql}"))
        return str(plan[0]["Query Identifier"])

    def locks(self, *names, kind="lwlock"):
        return [site for site in sites_of(self.profile(), kind) if site["lock"] in names]

    def await_waiting(self, sessions):
        """Returns their waits, once all are asleep."""
        pids = {session.pid for session in sessions}

        def waits():
            ongoing = self.profile()["ongoing"]
            found = [wait for wait in ongoing if wait["pid"] in pids and wait["age_ns"] > 10**7]
            return len(found) == len(pids) and found

        return wait_until(waits, "the sessions to wait")

    @contextmanager
    def holding(self, holder, sql):
        """`sql` calls a function of the test extension that stays until its file is removed."""
        mark = self.postgres.data / "held"
        holder.send(sql)
        wait_until(mark.exists, "the lock to be held")
        try:
            yield
        finally:
            mark.unlink()
        self.assertEqual(holder.answer(), "")

    def block(self, holder, hold, waiters, sql, seconds=HOLD_SECONDS):
        """Keeps the waiters waiting. Returns the least and the most that they waited in all."""
        with self.holding(holder, hold):
            started = time.monotonic()
            for waiter in waiters:
                waiter.send(sql)
            self.await_waiting(waiters)
            time.sleep(seconds)
        for waiter in waiters:
            self.assertNotIn("ERROR", waiter.answer())
        return len(waiters) * seconds * SECOND, len(waiters) * (time.monotonic() - started) * SECOND

    def holders_of(self, waiter):
        why = self.spinshim("why", self.postgres.pid, "--format", "json", status=None)
        threads = json.loads(why.stdout)["threads"]
        return next(thread["holders"] for thread in threads if thread["pid"] == waiter.pid)

    def assert_between(self, value, bounds):
        self.assertGreaterEqual(value, bounds[0])
        self.assertLessEqual(value, bounds[1])

    def assert_blamed(self, function, query_id, waited_ns):
        """Nine tenths of all blame are the holder's, and that covers the waiting."""
        report = self.profile()
        queries = report["postgres"]["queries"]
        worst = report["holders"][0]
        self.assertEqual((worst["function"], worst["query_id"]), (function, query_id))
        for rows, key, value in (
            (report["holders"], "function", function),
            (queries, "query_id", query_id),
        ):
            blamed = total([row for row in rows if row[key] == value], "blamed_ns")
            with tolerance():
                self.assertGreaterEqual(blamed, 0.9 * total(rows, "blamed_ns"), rows)
                self.assertGreaterEqual(blamed, 0.99 * waited_ns, rows)


class LightweightLocks:
    def test_a_group_update_is_contention_and_its_shared_holder_is_blamed(self):
        self.begin()
        hold = f"select hold_lwlock({PROC_ARRAY}, false)"
        query_id = self.query_id(hold)
        holder, *waiters = (self.session() for _ in range(11))
        bounds = self.block(holder, hold, waiters, "select txid_current()")
        group = self.locks("ProcArrayGroupUpdate")
        self.assertGreaterEqual(total(group, "contended"), len(waiters) - 2)
        self.assertEqual({site["class"] for site in group}, {"contention"})
        # The session that a report opens for its names may have queued too, as it started.
        leaders = [site for site in self.locks("ProcArray") if site["function"] != "ProcArrayAdd"]
        self.assert_between(total(group + leaders), bounds)
        self.assert_blamed("hold_lwlock", query_id, total(group))

    def test_a_wait_says_who_waited_for_which_partition_and_who_held_it(self):
        server = self.begin(SPINSHIM_STACKS="on")
        server.psql("create role clerk login")
        # A partition of the buffer mapping that the sessions themselves may not need.
        lock = int(server.psql("select lock_manager_offset()")) - 128 + 77
        hold, take = f"select hold_lwlock({lock}, true)", f"select take_lwlock({lock}, false)"
        ids = self.query_id(hold), self.query_id(take)
        holder, waiters = self.session(), [self.session("-Uclerk") for _ in range(3)]
        for waiter in waiters:
            waiter.ask(take)
        bounds = self.block(holder, hold, waiters, take)

        sites = [site for site in self.locks("BufferMapping") if site["function"] == "take_lwlock"]
        self.assert_between(total(sites), bounds)
        database = server.psql("select oid from pg_database where datname = 'postgres'")
        wanted = {"query_id": ids[1], "database": database, "backend_type": "1", "mode": "2"}
        wanted |= {"user": server.psql("select 'clerk'::regrole::oid"), "instance": "78"}
        (detail,) = details(sites)
        self.assertEqual({key: detail.get(key) for key in wanted}, wanted)
        self.assert_blamed("hold_lwlock", ids[0], bounds[0])

        stalls = [each for each in self.profile()["stalls"] if each["function"] == "take_lwlock"]
        self.assertEqual([stall["holder"] for stall in stalls], [holder.pid] * len(waiters))
        self.check_exports_name_the_holder("hold_lwlock", ids[0])

    def check_exports_name_the_holder(self, function, query_id):
        report = ("report", self.postgres.pid)
        self.assertIn(f"in query {query_id}", self.spinshim(*report).stdout)
        page = self.spinshim(*report, "--format=html").stdout
        for label in (function, rf"query\({query_id}\)"):
            self.assertRegex(page, rf'<button[^>]* title="{label}: [^"]* holds?"')
        folded = self.spinshim(*report, "--format=folded", "--view=holders").stdout
        self.assertRegex(folded, rf"(?m)^lwlock\(\w+\);query\({query_id}\);(.*;)?{function} \d+$")
        self.spinshim(*report, "--format=pprof", "--view=holders", "-o", self.scratch / "pprof")
        strings = gzip.decompress((self.scratch / "pprof").read_bytes()).decode(errors="replace")
        self.assertIn(function, strings)
        self.assertIn(f"query({query_id})", strings)

    def test_the_head_of_a_queue_is_not_taken_for_the_holder(self):
        self.begin()
        hold = f"select hold_lwlock({QUIET}, true)"
        holder, *waiters = (self.session() for _ in range(5))
        bounds = self.block(holder, hold, waiters, f"select take_lwlock({QUIET}, true)")
        self.assert_blamed("hold_lwlock", self.query_id(hold), bounds[0])
        self.check_exports_name_the_holder("hold_lwlock", self.query_id(hold))
        stalls = [stall for stall in self.profile()["stalls"] if stall["lock"] == QUIET_NAME]
        self.assertEqual([stall["holder"] for stall in stalls], [holder.pid] * len(waiters))

    def test_nobody_is_blamed_for_sleep_while_the_lock_is_free(self):
        self.begin()
        hold = f"select hold_lwlock({QUIET}, true)"
        holder, passer, first, second = (self.session() for _ in range(4))
        take = f"select take_lwlock({QUIET}, true)"
        with self.holding(holder, hold):
            for waiter in (first, second):
                waiter.send(take)
                self.await_waiting([waiter])
            os.kill(first.pid, signal.SIGSTOP)
        time.sleep(HOLD_SECONDS)
        started = time.monotonic()
        passer.ask(f"select hog_lwlock({QUIET}, 0)")
        held_ns = (time.monotonic() - started) * SECOND
        os.kill(first.pid, signal.SIGCONT)
        first.answer(), second.answer()
        with tolerance():
            self.assertLessEqual(self.blamed_ns("hog_lwlock"), 2 * held_ns)

    def test_nobody_is_blamed_for_a_woken_waiter_that_gets_no_cpu(self):
        """The lock lies free with an empty queue, or after a burst of holds that wake nobody."""
        self.begin()
        take = f"select take_lwlock({QUIET}, true)"
        for queued in (1, 2):
            holder, passer, late, *waiters = (self.session() for _ in range(3 + queued))
            with self.holding(holder, f"select hold_many_lwlocks({QUIET}, 0)"):
                for waiter in waiters:
                    waiter.send(take)
                    self.await_waiting([waiter])
                os.kill(waiters[0].pid, signal.SIGSTOP)
            passer.ask(f"select count_under_lwlock({QUIET}, 3)")
            time.sleep(3 * HOLD_SECONDS)
            blamed_before = self.blamed_ns("hold_lwlock")
            started = time.monotonic()
            with self.holding(passer, f"select hold_lwlock({QUIET}, true)"):
                late.send(take)
                self.await_waiting([late])
                os.kill(waiters[0].pid, signal.SIGCONT)
                time.sleep(0.05)
            held_ns = (time.monotonic() - started) * SECOND
            for waiter in (late, *waiters):
                waiter.answer()
            blamed_ns = self.blamed_ns("hold_lwlock") - blamed_before
            self.assert_between(blamed_ns, (1, (queued + 1) * held_ns))

    def blamed_ns(self, function):
        rows = self.profile()["holders"]
        return total([row for row in rows if row["function"] == function], "blamed_ns")

    def test_a_sleep_without_a_wait_event_is_contention(self):
        """The server sleeps so in LWLockDequeueSelf, in a race that a test cannot arrange."""
        self.begin()
        sleeper, waker = self.session(), self.session()
        sleeper.send("select sleep_as_extension(-1)")
        self.await_waiting([sleeper])
        waker.ask(f"select wake_sleeper({sleeper.pid})")
        sleeper.answer()
        (site,) = self.locks("LWLockDequeueSelf")
        self.assertEqual((site["class"], site["contended"]), ("contention", 1))

    def test_a_stuck_holder_shows_with_its_pid_and_one_that_failed_does_not(self):
        self.begin()
        holder, failed, waiter = (self.session() for _ in range(3))
        self.assertIn("on purpose", failed.ask(f"select fail_holding_lwlock({QUIET})"))
        self.assertIn("too many LWLocks", failed.ask(f"select hold_many_lwlocks({QUIET}, 256)"))
        for hold in ("hold_lwlock(%d, true)", "hold_lwlock(%d, false)", "hold_many_lwlocks(%d, 150)"):
            with self.subTest(hold):
                with self.holding(holder, f"select {hold % QUIET}"):
                    waiter.send(f"select take_lwlock({QUIET}, true)")
                    self.assertEqual(self.await_waiting([waiter])[0]["lock"], QUIET_NAME)
                    self.assertEqual(self.holders_of(waiter), [holder.pid])
                waiter.answer()
        # An LWLock holds interrupts off, so a miscount would leave the session deaf to this.
        for session in (holder, failed, waiter):
            answer = session.ask("set statement_timeout = 20; select pg_sleep(30)")
            self.assertIn("statement timeout", answer)

    def test_a_buffer_wait_has_its_relation_and_its_hot_block(self):
        server = self.begin()
        server.psql("create table shelf as select generate_series(1, 5000) as n")
        holder, *waiters = (self.session() for _ in range(5))
        read = "select n from shelf where ctid = '(7,1)'"
        bounds = self.block(holder, "select hold_buffer('shelf', 7)", waiters, read)
        relation = self.profile()["postgres"]["relations"][0]
        file = int(server.psql("select pg_relation_filenode('shelf')"))
        self.assertEqual((relation["relfilenode"], relation["fork"]), (file, "main"))
        self.assertEqual(relation["lock"], "BufferContent")
        self.assertEqual([block["block"] for block in relation["blocks"]], [7])
        self.assert_between(relation["wait_ns"], bounds)

    def test_a_sleep_under_an_extensions_event_is_not_named_by_the_server(self):
        """From 17 on, naming an event that nobody has registered raises an error."""
        self.begin()
        sleeper, waker = self.session(), self.session()
        sleeper.send("select sleep_as_extension(77)")
        self.assertEqual(self.await_waiting([sleeper])[0]["kind"], "sem")
        waker.ask(f"select wake_sleeper({sleeper.pid})")
        self.assertEqual(sleeper.answer(), "")

    def test_waiters_killed_in_a_crash_do_not_come_back(self):
        server = self.begin(SPINSHIM_RULES=SWAP_ALL)
        hold, take = f"select hold_lwlock({QUIET}, true)", f"select take_lwlock({QUIET}, true)"
        holder, *waiters = (self.session() for _ in range(4))
        holder.send(hold)
        wait_until((server.data / "held").exists, "the lock to be held")
        for waiter in waiters:
            waiter.send(take)
        self.await_waiting(waiters)
        os.kill(waiters[0].pid, signal.SIGKILL)
        wait_until(lambda: "reinitializing" in server.log(), "crash recovery")
        server.wait_until_ready()
        (server.data / "held").unlink()
        self.assertEqual([w for w in self.profile()["ongoing"] if w["lock"] == QUIET_NAME], [])

        # The lock is at its old address, where the dead must not count as sleepers or as holders.
        holder, waiter = self.session(), self.session()
        bounds = self.block(holder, hold, [waiter], take)
        self.assert_between(self.blamed_ns("hold_lwlock"), bounds)
        self.assertEqual(server.stop(), 0)
        self.assertEqual(self.profile()["ongoing"], [])
        self.assertEqual(total(self.locks(QUIET_NAME), "abandoned"), len(waiters))


class HeavyweightLocks:
    def heavy(self, name):
        """A wait that has ended counts as such a moment later."""
        wait_until(
            lambda: not any(wait["kind"] == "pg_lock" for wait in self.profile()["ongoing"]),
            "the waits to end",
        )
        return self.locks(name, kind="pg_lock")

    def assert_two_waits(self, sites):
        """A deadlock check that sleeps for an LWLock splits the wait around it."""
        splits = total(self.locks("LockManager"), "contended")
        self.assertIn(total(sites, "contended"), range(2, 3 + splits))
        self.assertEqual(total(sites, "abandoned"), 0)

    def test_a_wait_for_a_table_is_one_wait_whether_granted_or_cancelled(self):
        server = self.begin({"deadlock_timeout": "20ms"})
        server.psql("create table shelf (n int)")
        holder, granted, cancelled = (self.session() for _ in range(3))
        holder.ask("begin; lock shelf")
        started = time.monotonic()
        for waiter in (granted, cancelled):
            waiter.send("select from shelf")
        self.assertEqual({w["kind"] for w in self.await_waiting([granted, cancelled])}, {"pg_lock"})
        time.sleep(HOLD_SECONDS)
        holder.ask(f"select pg_cancel_backend({cancelled.pid})")
        self.assertIn("canceling statement", cancelled.answer())
        holder.ask("commit")
        granted.answer()
        bounds = 2 * HOLD_SECONDS * SECOND, 2 * (time.monotonic() - started) * SECOND
        sites = self.heavy("relation")
        self.assert_two_waits(sites)
        self.assert_between(total(sites), bounds)
        self.assertEqual({detail["mode"] for detail in details(sites)}, {"5"})
        relation = self.profile()["postgres"]["relations"][0]
        self.assertEqual(relation["oid"], int(server.psql("select 'shelf'::regclass::oid")))

    def test_both_sides_of_a_deadlock_are_counted(self):
        self.begin({"deadlock_timeout": "100ms"})
        sessions = self.session(), self.session()
        for number, session in enumerate(sessions):
            session.ask(f"begin; select pg_advisory_xact_lock({number})")
        for number, session in enumerate(sessions):
            session.send(f"select pg_advisory_xact_lock({1 - number})")
            if number == 0:
                self.await_waiting([session])
        self.assertIn("deadlock detected", "".join(session.answer() for session in sessions))
        sites = self.heavy("advisory")
        self.assert_two_waits(sites)
        self.assertGreater(total(sites), SECOND / 10)


class Spinlocks:
    def test_a_spinlock_is_named_by_its_structure(self):
        server = self.begin()
        self.plant_wait(server, 1, hold_ms=60_000)
        wait_until(lambda: self.locks_awaited() == ["spinshim_test+0x0"], "the spinlock's name")

    def locks_awaited(self):
        return [wait["lock"] for wait in self.profile()["ongoing"] if wait["kind"] == "s_lock"]

    def test_a_backend_shows_the_servers_wait_event_for_spinlocks(self):
        server = self.begin(SPINSHIM_BACKEND="backoff")
        watcher = self.session()
        event = "select count(*) from pg_stat_activity where wait_event = 'SpinDelay'"
        if self.major < 16:
            self.skipTest("the server has that event from 16 on")

        def is_seen():
            # After a second the server's own code would take over, and show the event itself.
            holder, waiter = self.session(), self.session()
            holder.send("select hold_spinlock(500)")
            time.sleep(0.1)
            waiter.send("select count_under_spinlock(1)")
            time.sleep(0.1)
            seen = watcher.ask(event) == "1"
            holder.answer(), waiter.answer()
            self.assertEqual(watcher.ask(event), "0")
            return seen

        wait_until(is_seen, "SpinDelay")
        self.assertEqual(self.report(server.pid)["backend"], "backoff")


class Swapping:
    def spun(self):
        """The LWLocks in front of which a backend has waited."""
        return {site["lock"] for site in sites_of(self.profile(), "lwlock") if site["spins"]}

    def wait_for_each(self, *locks):
        holder, waiter = self.session(), self.session()
        for lock in locks:
            take = f"select take_lwlock({lock}, true)"
            self.block(holder, f"select hold_lwlock({lock}, false)", [waiter], take, seconds=0)

    def test_lwlocks_follow_only_a_rule_that_names_them(self):
        server = self.begin(SPINSHIM_BACKEND="backoff", SPINSHIM_RULES="ttas --site '*'")
        self.wait_for_each(QUIET)
        self.assertEqual(self.spun(), set())

        said = self.spinshim("set", server.pid, "ttas", "--kind=lwlock", "--site=Tablespace*")
        self.assertIn("ttas --kind lwlock --site 'Tablespace*'", said.stdout)
        self.assertEqual(said.stderr, "")
        self.wait_for_each(QUIET, PROC_ARRAY)  # both at one call
        self.assertEqual(self.spun(), {QUIET_NAME})

        self.spinshim("set", server.pid, "ttas", "--kind=lwlock")
        self.assertNotIn("lwlock", self.spinshim("set", server.pid, "backoff").stdout)
        self.wait_for_each(PROC_ARRAY)
        self.assertEqual(self.spun(), {QUIET_NAME})

    def test_a_backend_falls_back_to_the_servers_queue(self):
        self.begin(SPINSHIM_RULES=SWAP_ALL)
        hold = f"select hold_lwlock({QUIET}, true)"
        holder, waiter, watcher = (self.session() for _ in range(3))
        with self.holding(holder, hold):
            waiter.send(f"select take_lwlock({QUIET}, false)")
            event = f"select wait_event from pg_stat_activity where pid = {waiter.pid}"
            wait_until(lambda: watcher.ask(event) == QUIET_NAME, "the server's wait event")
            self.assertEqual(self.holders_of(waiter), [holder.pid])
        waiter.answer()
        self.assertIn(QUIET_NAME, self.spun())

    def test_no_backend_breaks_exclusion(self):
        server = self.begin()
        clients, transactions, times = 4, 5, 5000
        for backend in BACKENDS:
            self.spinshim("set", server.pid, backend, "--kind=lwlock")
            script = f"select count_under_lwlock({QUIET}, {times})"
            server.pgbench(f"--client={clients}", f"--transactions={transactions}", script=script)
        count = int(server.psql(f"select count_under_lwlock({QUIET}, 0)"))
        self.assertEqual(count, len(BACKENDS) * clients * transactions * times)

    def test_lwlocks_are_swapped_safely_without_a_profile(self):
        for variables in ({"SPINSHIM_PROFILE": "off"}, {"SPINSHIM_DIR": "/nonexistent"}):
            server = self.start_server(SPINSHIM_RULES=SWAP_ALL, **variables)
            script = f"select count_under_lwlock({QUIET}, 5000)"
            server.pgbench("--client=4", "--transactions=10", script=script)
            self.assertEqual(server.psql(f"select count_under_lwlock({QUIET}, 0)"), "200000")


class AllHooks(LightweightLocks, HeavyweightLocks, Spinlocks, Swapping):
    pass
