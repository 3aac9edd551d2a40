"""Incidents of heavyweight locks, for any version of PostgreSQL and any way of loading.

Each case reads the report only after its incident has ended, and compares the root with what
pg_blocking_pids() said at the time.
"""

import json
import re
import shutil
import time

from . import tolerance, wait_until
from .postgres import Server, hand_over
from .postgres_case import sites_of
from .postgres_hooks import HooksCase, Session, total
from .torture import tell

SECOND = 10**9
# Long enough for every waiter to have looked at its chain again.
HOLD_SECONDS = 0.4
IDLE = "idle in transaction"
TABLES = """create table orders (id int primary key, n int);
    create table items (id int primary key, orders_id int references orders);
    insert into orders select i, 0 from generate_series(1, 10) i"""


class BlockersCase(HooksCase):
    def open(self, settings=None):
        settings = {"max_prepared_transactions": 2, **(settings or {})}
        self.start_server(settings).psql(TABLES)
        self.watcher = self.session()
        return self.postgres

    def activity(self, session, column):
        return self.watcher.ask(f"select {column} from pg_stat_activity where pid = {session.pid}")

    def run_in(self, session, sql):
        """Returns the statement's query id."""
        self.assertNotIn("ERROR", session.ask(sql))
        return self.activity(session, "query_id")

    def holder(self, sql):
        """A session of the application `cron` that ran the statement and then another."""
        session = self.session()
        session.ask("set application_name = cron; begin")
        query = self.run_in(session, sql)
        session.last_query = self.run_in(session, "select now()")
        return session, query

    def queue(self, sql, session=None):
        """A session that is waiting for a heavyweight lock."""
        session = session or self.session()
        session.send(sql)
        wait_until(lambda: self.activity(session, "wait_event_type") == "Lock", f"{sql} to wait")
        return session

    def server_roots(self, session):
        """Where pg_blocking_pids() leads from the session."""
        chains = f"""with recursive chain(pid) as (
            select {session.pid} union select unnest(pg_blocking_pids(pid)) from chain)
            select json_agg(pid) from chain where pg_blocking_pids(pid) = '{{}}'"""
        return json.loads(self.watcher.ask(chains))

    def release(self, holder, waiters, root=None, sql="rollback"):
        time.sleep(HOLD_SECONDS)
        for waiter in waiters:
            self.assertEqual(self.server_roots(waiter), [holder.pid if root is None else root])
        holder.ask(sql)
        for waiter in waiters:
            self.assertNotIn("ERROR", waiter.answer())

    def blockers(self):
        return self.profile()["postgres"]["blockers"]

    def assert_has(self, found, **expected):
        self.assertEqual({key: found[key] for key in expected}, expected)

    def assert_root(self, pid, query, table="orders", state=IDLE):
        root = self.blockers()[0]
        self.assert_has(root, pid=pid, query_id=query, state=state, waiting=0, sampled=False)
        self.assertEqual(root["lock"]["relation_name"], table and f"public.{table}")
        self.assertGreater(root["blamed_ns"], HOLD_SECONDS * SECOND / 2)
        return root

    def incident(self, hold, wait, table="orders"):
        holder, query = self.holder(hold)
        self.release(holder, [self.queue(wait)])
        return self.assert_root(holder.pid, query, table)


class Common:
    def test_an_idle_reader_blocks_ddl_which_blocks_readers(self):
        server = self.open()
        holder, query = self.holder("select * from orders where id = 7654321")
        ddl = self.queue("alter table orders add note text")
        readers = [self.queue(f"select n from orders where id = {i}") for i in range(4)]
        ddl_query = self.activity(ddl, "query_id")
        live = wait_until(lambda: [b for b in self.blockers() if b["waiting"] == 5], "the root")
        self.assertEqual(live[0]["pid"], holder.pid)
        top = self.spinshim("top", server.pid, "--count=1", "--interval=0.3s").stdout
        self.assertRegex(top, rf"Session {holder.pid} .* has blocked 5 sessions")
        self.release(holder, [ddl, *readers])
        reader_query = self.activity(readers[0], "query_id")

        root = self.assert_root(holder.pid, query)
        self.assert_has(root, application_name="cron", backend_type="client backend", waits=5)
        self.assert_has(root, last_query_id=holder.last_query, user_name="postgres")
        self.assertEqual(
            [(c["depth"], c["waiter_query_id"], c["lock"]["mode"]) for c in root["chain"]],
            [(1, ddl_query, "AccessExclusiveLock"), (2, reader_query, "AccessShareLock")],
        )
        report = self.profile()
        self.assertAlmostEqual(root["blamed_ns"] / total(sites_of(report, "pg_lock")), 1, delta=0.1)
        waited = {query["query_id"]: query["waits"] for query in report["postgres"]["queries"]}
        self.assertGreaterEqual(waited[reader_query], 4)
        stall = next(s for s in report["stalls"] if s["pid"] == readers[0].pid and s["kind"] == "pg_lock")
        self.assert_has(stall, holder_pid=holder.pid, query_id=reader_query, user=root["user"])
        self.assert_has(stall["wanted"], relation=root["lock"]["relation"], mode="AccessShareLock")

        text = self.spinshim("report", server.pid).stdout
        self.assertRegex(
            text,
            rf"Session {holder.pid} \(app cron, user postgres, {IDLE} for .*\) blocked 5 sessions "
            rf"for .* in all, on public.orders.\nIt took the lock with: (query {query} \(only pg_stat_statements .*|select \* .*)\n.*\n"
            rf"  <- (query {ddl_query}|alter table .*) \({ddl.pid}\) wants AccessExclusiveLock .*\n"
            r"    <- 4 sessions want AccessShareLock",
        )
        metrics = self.spinshim("report", server.pid, "--format=openmetrics").stdout
        labels = f'database="postgres",relation="public.orders",query_id="{query}"'
        seconds = re.search(rf"blocked_seconds_total{{.*{labels}}} (\S+)", metrics)[1]
        self.assertEqual(round(float(seconds), 3), round(root["blamed_ns"] / SECOND, 3))
        saved = self.scratch / "saved.json"
        self.spinshim("save", server.pid, "-o", saved)
        self.assertEqual(self.report(saved)["postgres"]["blockers"], report["postgres"]["blockers"])
        self.assertEqual(self.report(server.pid, "--interval=0.1s")["postgres"]["blockers"], [])
        for path in [saved, *self.segments.iterdir()]:
            self.assertNotIn(b"id = 7654321", path.read_bytes() if path.is_file() else b"")

    def test_a_row_has_its_table_its_tuple_and_the_first_statement_that_wrote_there(self):
        self.open()
        holder, query = self.holder("update orders set n = 1 where id = 3")
        waiters = [self.queue("update orders set n = 2 where id = 3") for _ in range(3)]
        self.release(holder, waiters)
        root = self.assert_root(holder.pid, query)
        self.assert_has(root["lock"], type="transactionid", object="row (0,3)")
        functions = {site["function"] for site in sites_of(self.profile(), "pg_lock")}
        self.assertIn("heap_update", functions)
        self.assertFalse(root["several_statements"])

        holder, query = self.holder("select from orders where id = 5 for update")
        holder.ask("delete from orders where id = 4")
        self.release(holder, [self.queue("delete from orders where id = 4")])
        (root,) = (each for each in self.blockers() if each["pid"] == holder.pid)
        self.assert_has(root, query_id=query, several_statements=True)

    def test_a_deadlock_has_its_members_and_failed_waits_are_timeouts(self):
        server = self.open({"deadlock_timeout": "1h"})
        first, _ = self.holder("update orders set n = 1 where id = 1")
        second, _ = self.holder("select pg_advisory_xact_lock(-42)")
        self.queue("select pg_advisory_xact_lock_shared(-42)", first)
        first_query = self.activity(first, "query_id")
        second.ask("set deadlock_timeout = 200")
        self.assertIn("deadlock detected", second.ask("delete from orders where id = 1"))
        first.answer()
        waiter = self.session()
        self.assertIn("lock timeout", waiter.ask("set lock_timeout = 20; truncate orders cascade"))
        cancelled = self.queue("delete from orders where id = 1")
        self.watcher.ask(f"select pg_cancel_backend({cancelled.pid})")
        self.assertIn("canceling statement", cancelled.answer())
        first.ask("rollback")

        report = self.profile()
        self.assertEqual(total(sites_of(report, "pg_lock"), "timeouts"), 3)
        self.assertEqual(report["postgres"]["deadlock_count"], 1)
        (deadlock,) = report["postgres"]["deadlocks"]
        victim, other = deadlock["members"]
        self.assertAlmostEqual(deadlock["unix_us"] / 1e6, time.time(), delta=60)
        self.assert_has(victim, pid=second.pid, query_id=self.query_id("delete from orders where id = 1"))
        self.assert_has(victim["lock"], relation_name="public.orders", object="row (0,1)")
        self.assert_has(other, pid=first.pid, query_id=first_query)
        self.assert_has(other["lock"], type="advisory", mode="ShareLock", object="key -42")
        said = f"session {second.pid}, which was cancelled, wanted row (0,1) of public.orders"
        self.assertIn(said, self.spinshim("report", server.pid).stdout)
        self.assertIn(said, self.spinshim("report", server.pid, "--format=html").stdout)

    def test_why_calls_a_deadlock_one(self):
        server = self.open({"deadlock_timeout": "1h"})
        sessions = [self.holder(f"delete from orders where id = {i}")[0] for i in (1, 2)]
        for i, session in zip((2, 1), sessions):
            self.queue(f"delete from orders where id = {i}", session)
        time.sleep(HOLD_SECONDS)
        found = json.loads(self.spinshim("why", server.pid, "--no-stacks", "--format=json").stdout)
        self.assertEqual([sorted(c) for c in found["cycles"]], [sorted(s.pid for s in sessions)])

    def test_a_prepared_transaction_is_named_by_its_gid(self):
        self.open()
        holder, query = self.holder("update orders set n = 1 where id = 3")
        holder.ask("prepare transaction 'pay <b>7</b>'; delete from items")
        waiter = self.queue("delete from orders where id = 3")
        self.release(holder, [waiter], root=0, sql="commit prepared 'pay <b>7</b>'")
        root = self.assert_root(None, query, state="prepared")
        self.assertEqual(root["gid"], "pay <b>7</b>")


class Rare:
    def test_a_foreign_key_wait_has_the_parent_table(self):
        self.open()
        self.incident("delete from orders where id = 2", "insert into items values (1, 2)")

    def test_a_wait_for_a_unique_key_has_the_table(self):
        self.open()
        self.incident("insert into orders values (77)", "insert into orders values (77)")

    def test_an_index_build_waits_for_an_open_transaction(self):
        self.open()
        build = "create index concurrently on orders (n)"
        root = self.incident("update orders set n = 1", build, table=None)
        self.assertEqual(root["lock"]["type"], "virtualxid")

    def test_an_advisory_lock_outlasts_the_transaction_that_took_it(self):
        self.open()
        holder = self.session()
        query = self.run_in(holder, "select pg_advisory_lock(7, -8)")
        for _ in range(20):
            holder.ask("select from orders, items")
        waiter = self.queue("select pg_advisory_lock(7, -8)")
        self.release(holder, [waiter], sql="select pg_advisory_unlock_all()")
        root = self.assert_root(holder.pid, query, table=None, state="idle")
        self.assertEqual(root["lock"]["object"], "key (7,-8)")

    def test_the_statement_is_found_among_hundreds(self):
        server = self.open()
        server.psql(";".join(f"create table t{i} (n int)" for i in range(400)))
        holder, _ = self.holder("select from orders")
        holder.ask(";".join(f"select from t{i}" for i in range(399)))
        query = self.run_in(holder, "select from t399")
        holder.ask("select 1")
        self.release(holder, [self.queue("truncate t399")])
        self.assert_root(holder.pid, query, "t399")

    def test_a_lock_that_was_rolled_back_belongs_to_the_statement_that_took_it_again(self):
        self.open()
        holder, _ = self.holder("savepoint s; select n from orders; rollback to s")
        holder.ask("prepare fetch_one as select id from orders where id = 1; rollback; begin")
        query = self.run_in(holder, "select count(*) from orders")
        holder.ask("select 1")
        self.release(holder, [self.queue("truncate orders cascade")])
        self.assertFalse(self.assert_root(holder.pid, query)["several_statements"])

    def test_prepared_statements_of_a_driver_have_their_ids(self):
        server = self.open()
        script = "begin;\nselect n from orders where id = 1;\nselect 1;\n\\sleep 1 s\nend;"
        self.start_client(server, server.pgbench_command("-Mprepared", "-t2", script=script))
        idle = f"select pid from pg_stat_activity where state = '{IDLE}' and query = 'select 1;'"
        for _ in range(2):
            pid = int(wait_until(lambda: self.watcher.ask(idle), "pgbench to be idle"))
            self.session().ask("alter table orders alter n set default 1")
        self.assert_root(pid, self.query_id("select n from orders where id = 1"))
        self.assertEqual(len([each for each in self.blockers() if each["pid"] == pid]), 1)

    def test_blame_passes_on_when_the_root_changes_under_a_sleeping_waiter(self):
        self.open()
        first, _ = self.holder("select from orders")
        second, _ = self.holder("select 1")
        self.queue("lock orders", second)
        reader = self.queue("select from orders")
        self.release(first, [second])
        started = time.monotonic()
        time.sleep(HOLD_SECONDS)
        self.release(second, [reader])
        seconds = time.monotonic() - started
        blamed = sum(each["blamed_ns"] for each in self.blockers() if each["pid"] == second.pid)
        self.assertAlmostEqual(blamed / SECOND, seconds, delta=0.15)

    def test_the_state_is_the_one_with_most_waiting(self):
        self.open()
        holder, query = self.holder("lock orders")
        waiter = self.queue("select from orders")
        started = time.monotonic()
        holder.ask(f"select pg_sleep({6 * HOLD_SECONDS})")
        self.release(holder, [waiter])
        with tolerance():
            self.assertLess(time.monotonic() - started, 10 * HOLD_SECONDS)
        self.assertEqual(self.assert_root(holder.pid, query, state="active")["waits"], 1)

    def test_a_parallel_workers_lock_is_its_leaders(self):
        server = self.open({"parallel_setup_cost": 0})
        server.psql(
            """create function slow() returns int parallel safe language plpgsql as
            $$ begin perform from items; perform pg_sleep(600); return 1; end $$"""
        )
        leader = self.session()
        old = int(server.psql("show server_version_num")) < 160000
        leader.ask(f"set {'force_parallel_mode' if old else 'debug_parallel_query'} = on")
        leader.send("select slow()")
        asleep = "select backend_type from pg_stat_activity where wait_event = 'PgSleep'"
        wait_until(lambda: self.watcher.ask(asleep) == "parallel worker", "the worker")
        query = self.activity(leader, "query_id")
        waiter = self.queue("truncate items")
        self.release(self.watcher, [waiter], leader.pid, f"select pg_cancel_backend({leader.pid})")
        self.assert_root(leader.pid, query, "items", "active")

    def test_autovacuum_is_a_root(self):
        server = self.open({"autovacuum": "on", "autovacuum_naptime": 1, "deadlock_timeout": "2s"})
        server.psql(
            """create table heap with (autovacuum_vacuum_cost_delay = 100,
            autovacuum_vacuum_cost_limit = 1) as select generate_series(1, 100000)"""
        )
        busy = "select pid from pg_locks where relation = 'heap'::regclass and mode ~ 'ShareUpdate'"
        pid = int(wait_until(lambda: self.watcher.ask(busy), "autovacuum"))
        waiter = self.queue("drop table items; alter table heap add note text")
        self.assertEqual(self.server_roots(waiter), [pid])
        waiter.answer()
        root = self.assert_root(pid, None, "heap", "active")
        self.assertEqual(root["backend_type"], "autovacuum worker")

    def test_a_name_stays_text(self):
        server = self.open()
        table = '"=1+1 <script>\n""x\'"'
        server.psql(f"create table {table} ()")
        holder, _ = self.holder(f"set application_name = '<script>'; lock {table}")
        self.release(holder, [self.queue(f"select from {table}")])
        self.assertIn("<script>\n", self.blockers()[0]["lock"]["relation_name"])
        self.assertRegex(self.spinshim("report", server.pid).stdout, r"in all, on .*<script>\\x0a")
        page = self.spinshim("report", server.pid, "--format=html").stdout
        self.assertIn("app &lt;script&gt;", page)
        self.assertNotIn("1 <script>", page)

    def test_the_metrics_of_many_tables_are_bounded_and_add_up(self):
        server = self.open()
        server.psql(";".join(f"create table t{i} (n int)" for i in range(150)))
        holder, _ = self.holder("lock " + ",".join(f"t{i}" for i in range(150)))
        waiter = self.session()
        waiter.ask("set lock_timeout = 30")
        for i in range(150):
            waiter.ask(f"select from t{i}")
        metrics = self.spinshim("report", server.pid, "--format=openmetrics").stdout
        series = [float(each) for each in re.findall(r"blocked_seconds_total{.*} (\S+)", metrics)]
        self.assertLess(len(series), 100)
        self.assertAlmostEqual(sum(series), total(self.blockers(), "blamed_ns") / SECOND, places=3)

    def test_a_hot_block_is_named_after_hundreds_of_warm_ones(self):
        server = self.open()
        server.psql(
            """create table wide with (fillfactor = 10) as
            select generate_series(0, 200) id, repeat('x', 700) pad"""
        )
        holder, _ = self.holder("select from wide for update")
        waiter = self.session()
        waiter.ask("set lock_timeout = 3")
        for block in [*range(200)] * 8 + [200] * 100:
            waiter.send(f"delete from wide where ctid = '({block},1)'")
            self.assertIn("lock timeout", waiter.answer())
        relation = self.profile()["postgres"]["relations"][0]
        self.assertIn(200, [block["block"] for block in relation["blocks"]])

    def test_eighty_sessions_on_ten_rows(self):
        server = self.open({"deadlock_timeout": "50ms"})
        update = "update orders set n = n + 1 where id = ceil((select random()) * 10)"
        script = f"begin;\n{update};\n{update};\n{update};\ncommit;"
        # pgbench before 15 would give up a session at its first deadlock.
        loop = 'while [ ! -e "$0" ]; do echo "$1"; done | "$2" -Xq >/dev/null 2>&1'
        stop = self.scratch / "stop"
        command = ["sh", "-c", loop, stop, f"{script}\n\\! test -e {stop} && kill $PPID", server.bindir / "psql"]
        clients = [self.start_client(server, command) for _ in range(80)]
        time.sleep(6)
        stop.touch()
        for client in clients:
            client.wait(120)
        others = "select count(*) from pg_stat_activity where backend_type = 'client backend'"
        wait_until(lambda: self.watcher.ask(others) == "1", "the sessions to end")

        report = self.profile()
        blamed = total(report["postgres"]["blockers"], "blamed_ns")
        share = blamed / total(sites_of(report, "pg_lock"))
        self.assertTrue(0.95 <= share <= 1.001, share)
        deadlocks = server.log().count("ERROR:  deadlock detected")
        counted = "select sum(deadlocks) from pg_stat_database"
        wait_until(lambda: int(server.psql(counted)) == deadlocks, "the server's statistics")
        tell(f"80 sessions on 10 rows: {share:.1%} of the waiting has a root; {deadlocks} deadlocks")
        self.assertGreater(deadlocks, 0)
        self.assertEqual(report["postgres"]["deadlock_count"], deadlocks)
        self.assertEqual(total(sites_of(report, "pg_lock"), "timeouts"), deadlocks)
        named = [each for each in report["postgres"]["blockers"] if each["query_id"]]
        self.assertGreater(total(named, "blamed_ns") / blamed, 0.95)


class OtherWaits:
    def assert_waited(self, event, advice):
        report = self.profile()
        sites = [site for site in sites_of(report, "pg_wait") if site["lock"].startswith(event)]
        self.assertGreater(total(sites), HOLD_SECONDS * SECOND)
        self.assertIn(advice, [piece["id"] for piece in report["advice"]])

    def await_event(self, watcher, event):
        waiting = f"select count(*) from pg_stat_activity where wait_event ~ '^{event}'"
        wait_until(lambda: watcher.ask(waiting) != "0", event)
        time.sleep(3 * HOLD_SECONDS)  # a wait of a second earns advice

    def test_a_commit_waits_for_a_standby_that_is_not_there(self):
        self.open({"synchronous_standby_names": "absent", "synchronous_commit": "local"})
        session = self.session()
        session.send("set synchronous_commit = on; insert into orders values (11)")
        self.await_event(self.watcher, "SyncRep")
        self.watcher.ask(f"select pg_cancel_backend({session.pid})")
        session.answer()
        self.assert_waited("SyncRep", "synchronous_replication")

    def test_vacuum_waits_for_a_cursors_pin(self):
        self.open({"vacuum_freeze_min_age": 0})
        holder, _ = self.holder("declare c cursor for select * from orders; fetch c")
        vacuum = self.session()
        vacuum.send("vacuum freeze orders")
        self.await_event(self.watcher, "Buffer(Pin|Cleanup)")
        holder.ask("rollback")
        vacuum.answer()
        self.assert_waited("Buffer", "buffer_pin")

    def standby(self):
        """Makes a standby of the server, and turns to it. Returns the primary."""
        primary = self.open()
        settings = {**primary.settings, "max_standby_streaming_delay": -1}
        standby = Server(primary.environment, bindir=self.bindir, settings=settings)
        self.addCleanup(standby.close)
        copy = self.scratch / "standby"
        primary.client("pg_basebackup", "-R", "--no-sync", "--checkpoint=fast", "-D", copy)
        shutil.move(copy, standby.data)
        hand_over(standby.data)
        self.postgres = standby.start()
        self.watcher = Session(self, standby)
        return primary

    def test_replay_waits_for_a_snapshot(self):
        primary = self.standby()
        holder = self.session()
        holder.ask("begin isolation level repeatable read")
        query = self.run_in(holder, "select from items")
        holder.ask("select 1")
        primary.psql("delete from orders where id = 1")
        primary.psql("vacuum orders")
        primary.psql("insert into orders values (11)")  # which flushes the log
        self.await_event(self.watcher, "RecoveryConflictSnapshot")
        holder.ask("commit")
        wait_until(lambda: self.watcher.ask("select from orders where id = 11; \\echo :ROW_COUNT\n") == "1", "replay")
        self.assert_waited("RecoveryConflictSnapshot", "recovery_conflict")
        self.assert_root(holder.pid, query, table=None)

    def test_replay_blocks_and_is_blocked(self):
        primary = self.standby()
        writer = Session(self, primary)
        holder, query = self.holder("select from orders")
        writer.ask("begin; lock orders; select pg_switch_wal()")
        self.await_event(self.watcher, "relation")
        holder.ask("commit")
        self.assert_root(holder.pid, query)

        startup = int(self.watcher.ask("select pid from pg_stat_activity where backend_type = 'startup'"))
        self.release(writer, [self.queue("select from orders")], startup, "commit; select pg_switch_wal()")
        (root,) = (each for each in self.blockers() if each["pid"] == startup)
        self.assertEqual(root["backend_type"], "startup")
        self.assertEqual(root["lock"]["relation_name"], "public.orders")
