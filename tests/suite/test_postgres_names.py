"""The command's own connection to PostgreSQL: names, and samples of what no hook sees."""

import csv
import io
import json
import os
import signal
import subprocess
import time
import unittest
import urllib.request

from support import COMMAND, LIBRARY, wait_until
from support.postgres import reachable
from support.postgres_case import PostgresCase

STATEMENTS = {"shared_preload_libraries": "pg_stat_statements"}
HOSTILE = "=1+1 \"q\" 'x'\n<script>\x1b[2J"
SECRET = "hunter2"


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


class Sessions(PostgresCase):
    def session(self, server, sql="", database="postgres", application="psql"):
        """A psql that has run `sql`, and waits for more. Its `backend` is the server's pid."""
        names = {"PGDATABASE": database, "PGAPPNAME": application, "PGCLIENTENCODING": "UTF8"}
        psql = self.start(
            [server.bindir / "psql", "-XqAt", "--set=ON_ERROR_STOP=1"],
            stdin=subprocess.PIPE,
            env={**server.client_environment(), **names},
        )
        self.send(psql, f"select pg_backend_pid() pid \\gset\n\\o /dev/null\n{sql};\n\\echo :pid")
        psql.backend = int(psql.stdout.readline() or self.fail(psql.stderr.read()))
        return psql

    def send(self, psql, text):
        psql.stdin.write(f"{text}\n")
        psql.stdin.flush()

    def await_waiters(self, server, count):
        waiting = "select count(*) from pg_locks where not granted"
        wait_until(lambda: server.psql(waiting) == str(count), f"{count} sessions to wait")

    def block(self, server, holds, wants, database="postgres"):
        """One session waits for another, until the function that this returns is called."""
        holder = self.session(server, f"begin; {holds}", database)
        waiter = self.session(server, "", database)
        self.send(waiter, f"{wants};\n\\echo done")
        self.await_waiters(server, 1)

        def release():
            self.send(holder, "commit;")
            self.assertEqual(waiter.stdout.readline(), "done\n")

        return release

    def jam(self, server, readers):
        """An idle reader blocks an ALTER TABLE, which blocks `readers`."""
        root = self.session(server, "begin; select * from orders where id = 7", application="cron")
        alter = self.session(server)
        self.send(alter, "alter table orders add note text;")
        self.await_waiters(server, 1)
        for reader in readers:
            self.send(reader, "select count(*) from orders;")
        self.await_waiters(server, 1 + len(readers))
        self.assertEqual(
            server.psql(f"select pg_blocking_pids({alter.backend})"), f"{{{root.backend}}}"
        )
        return root


class Names(Sessions):
    def test_names_are_shown_and_saved_and_stay_text(self):
        server = self.server(self.shim(), settings=STATEMENTS)
        database, table = "user=<b>", quoted(HOSTILE)
        server.psql(f"create database {quoted(database)}")
        conninfo = "dbname='user=<b>'"
        setup = f"create extension pg_stat_statements; create table {table} (id int)"
        server.client("psql", "-Xq", "-d", conninfo, "-c", setup)
        self.block_in(server, conninfo, f"lock {table}", f"select * from {table} where id = 42")

        saved = self.scratch / "saved.json"
        self.spinshim("save", server.pid, "-o", saved)
        service = self.start([COMMAND, "serve", "--listen=127.0.0.1:0"], env=self.environment())
        address = service.stdout.readline().split()[-1].rstrip("/")
        with urllib.request.urlopen(f"{address}/report?profile={server.pid}") as page:
            served = page.read().decode()
        server.stop()

        [relation] = self.report(saved)["postgres"]["relations"]
        self.assertEqual((relation["name"], relation["database_name"]), (f"public.{table}", database))
        text = self.spinshim("report", saved).stdout
        self.assertIn("'x'\\x0a<script>\\x1b[2J", text)
        self.assertNotRegex(text, "\x1b|\n<script>|OID")
        for page in (served, self.spinshim("report", saved, "-f", "html").stdout):
            self.assertIn("&lt;script&gt;", page)
            self.assertNotRegex(page, "(?s)'x'.<script>|user=<b>")
        rows = self.spinshim("report", saved, "-f", "csv", "--by", "relation").stdout
        [row] = csv.DictReader(io.StringIO(rows))
        self.assertEqual(row["database_name"], database)
        self.assertRegex(row["name"], r'(?s)^public\."=1\+1 ""q"" .*<script>')

    def block_in(self, server, conninfo, holds, wants):
        psql = [server.bindir / "psql", "-XqAt", "-d", conninfo]
        holder = self.start(psql, stdin=subprocess.PIPE, env=server.client_environment())
        self.send(holder, f"begin; {holds};\n\\echo held")
        self.assertEqual(holder.stdout.readline(), "held\n")
        waiter = self.start_client(server, [*psql, "-c", wants])
        self.await_waiters(server, 1)
        self.send(holder, "commit;")
        self.assertEqual(waiter.wait(60), 0)

    def test_no_literal_leaves_the_server(self):
        server = self.server(self.shim(), settings=STATEMENTS)
        server.psql("create extension pg_stat_statements; create table t as select 1 id, '' note")
        statements = {
            f"update t set note = '{SECRET}' /* {SECRET} */": "update t set note = $1",
            f"do $x$ begin update t set note = '{SECRET}'; end $x$": "do ?",
            f"alter table t alter note set default E'a\\'{SECRET}'": "alter table t alter note set",
        }
        for sql in statements:
            self.block(server, "update t set id = 2", sql)()
        report = self.spinshim("report", server.pid, "-f", "json").stdout
        self.assertIn(SECRET, server.psql("select query from pg_stat_statements"))
        self.assertNotIn(SECRET, report)
        queries = json.loads(report)["postgres"]["queries"]
        texts = [query["query"] for query in queries if query["query"]]
        for expected in statements.values():
            self.assertTrue(any(text.startswith(expected) for text in texts), (expected, texts))
        self.assertEqual({query["user_name"] for query in queries if query["user"]}, {"postgres"})

    def test_a_databases_owner_cannot_run_code_or_hold_the_report_up(self):
        server = self.server(self.shim(), settings=STATEMENTS)
        server.psql("create role mallory")
        server.psql("create database shop owner mallory")
        trap = "language plpgsql immutable as $$ begin raise log 'sprung'; return null; end $$"
        self.session(
            server,
            f"""create extension pg_stat_statements; set role mallory; create table t (id int);
                create function format(text, regnamespace, name) returns text {trap};
                create function unnest(oid[]) returns oid {trap};
                create function bait() returns text {trap};
                reset role; alter view pg_stat_statements rename to real; set role mallory;
                create view pg_stat_statements as select 1::int8 queryid, bait() query, 1 calls;
                alter database shop set search_path = public, pg_catalog""",
            "shop",
        )
        self.block(server, "lock t", "select from t", "shop")
        self.assertEqual(self.report(server.pid)["postgres"]["relations"][0]["name"], "public.t")
        self.assertNotIn("LOG:  sprung", server.log())
        self.session(server, "begin; lock pg_class", "shop")
        report = self.report(server.pid)
        self.assertEqual(report["postgres"]["relations"][0]["database_name"], "shop")
        self.assertIsNone(report["postgres"]["relations"][0]["name"])
        self.await_waiters(server, 1)  # none of ours is left behind

    def test_without_a_connection_there_are_numbers_and_one_line(self):
        server = self.server(self.shim())
        other = self.server({})
        server.psql("create table t ()")
        self.block(server, "lock t", "select from t")()

        def problem(*arguments):
            text = self.spinshim("report", server.pid, *arguments).stdout
            self.assertRegex(text, r"OID \d+")
            [line] = [line for line in text.splitlines() if "Names are missing" in line]
            return line

        self.assertIn("another server", problem("--connect", f"host={other.folder} user=postgres"))
        self.assertNotIn(SECRET, problem("--connect", f"password=a {SECRET}"))
        self.assertIn('"nemo"', problem("--connect", f"host={server.folder} user=nemo"))
        server.process.send_signal(signal.SIGSTOP)
        self.addCleanup(server.process.send_signal, signal.SIGCONT)
        self.assertIn("did not answer in time", problem())
        server.process.send_signal(signal.SIGCONT)
        own = self.spinshim("report", server.pid, "--connect", f"host={server.folder} user=postgres")
        self.assertIn("public.t", own.stdout)
        server.stop()
        self.assertIn("not running", problem())

    def test_the_hint_about_query_ids_needs_them_to_be_off(self):
        for setting, hinted in (("on", False), ("auto", True)):
            server = self.server(self.shim(), settings={"compute_query_id": setting})
            server.psql("create table t ()")
            self.block(server, "lock t", "select from t")
            self.assertEqual(self.report(server.pid)["postgres"]["hint"] is not None, hinted)

    @unittest.skipUnless(os.geteuid() == 0, "needs root")
    def test_root_passes_peer_authentication_and_sends_no_password(self):
        server = self.server(self.shim())
        server.psql(f"create table t (); create role nobody login superuser password '{SECRET}'")
        self.block(server, "lock t", "select from t")()
        environment = self.environment(PGPASSWORD=SECRET, PGHOSTADDR="no address")
        for method, expected in (("peer", "public.t"), ("password", "no password supplied")):
            rules = f"local all nobody {method}\nlocal all postgres {method}\n"
            (server.data / "pg_hba.conf").write_text(rules)
            server.process.send_signal(signal.SIGHUP)
            wait_until(lambda: server.psql("", status=None) == "" and "SIGHUP" in server.log(), "it")
            wait_until(
                lambda text=expected: text
                in self.spinshim("report", server.pid, env=environment).stdout,
                expected,
                10,
            )


class Samples(Sessions):
    def assert_jam(self, report, root, waiters):
        [blocker] = report["postgres"]["blockers"]
        self.assertEqual(
            (blocker["pid"], blocker["application_name"], blocker["state"], blocker["sampled"]),
            (root.backend, "cron", "idle in transaction", True),
        )
        self.assertEqual(report["postgres"]["relations"][0]["name"], "public.orders")
        self.assertEqual(report["advice"][0]["id"], "table_lock")
        self.assertEqual(len([w for w in report["ongoing"] if w["kind"] == "pg_lock"]), waiters)
        self.assertAlmostEqual(report["wait_ns"] / report["duration_ns"], waiters, delta=0.3)

    def load_in_new_sessions(self, server):
        library = reachable(LIBRARY, server.folder)
        server.psql(f"alter system set session_preload_libraries = '{library}'")
        server.psql("select pg_reload_conf()")
        wait_until(lambda: server.psql("show session_preload_libraries"), "the reload")

    def test_a_server_without_the_library(self):
        server = self.server({})
        server.psql("create table orders (id int)")
        root = self.jam(server, [self.session(server) for _ in range(3)])
        self.assert_jam(self.report(server.pid), root, 4)
        # Query ids are off by default, so these are the sessions' own texts.
        self.assertRegex(
            self.spinshim("report", server.pid, "--interval=0.2s").stdout,
            r"Its last statement was: select \* from orders where id = \?\n"
            r"  <- alter table orders add note text \(\d+\) wants",
        )
        conninfo = f"host={server.folder} user=postgres"
        self.assert_jam(self.report("--connect", conninfo, "--interval=0.5s"), root, 4)
        self.assertIn("relation", self.spinshim("top", server.pid, "-n1", "-i0.3s").stdout)
        server.psql("create role guest login")
        blind = ["report", "--connect", f"host={server.folder} user=guest dbname=postgres"]
        self.assertIn("pg_monitor", self.spinshim(*blind, status=1).stderr)

    def test_older_sessions_are_sampled_and_newer_ones_are_not_counted_twice(self):
        server = self.server({"SPINSHIM_DIR": str(self.segments)})
        server.psql("create table orders (id int)")
        older = [self.session(server) for _ in range(3)]
        self.load_in_new_sessions(server)
        self.jam(server, [*older, self.session(server)])
        report = self.report("postgres", "--interval=1s")
        for sampled, waiters in ((True, 3), (False, 2)):
            sites = [s for s in report["sites"] if s["kind"] == "pg_lock" and s["sampled"] == sampled]
            waited = sum(site["wait_ns"] for site in sites) / report["duration_ns"]
            self.assertAlmostEqual(waited, waiters, delta=0.3)
        # Without an interval, a wait counts from its start.
        [site] = [site for site in self.report("postgres")["sites"] if site["sampled"]]
        self.assertGreater(site["wait_ns"], 3e9)

    def test_why_sees_sessions_without_the_library(self):
        server = self.server({"SPINSHIM_DIR": str(self.segments)})
        server.psql("create table orders (id int)")
        root = self.jam(server, [self.session(server) for _ in range(2)])

        def check(target):
            text = self.spinshim("why", target).stdout
            self.assertRegex(text, rf"(?s)3 of \d+ threads are blocked.*\n\npostgres \(pid {root.backend}")
            self.assertRegex(text, "(?s)App cron, user postgres, idle in transaction.*public.orders")
            self.assertIn("its latest statement is select * from orders where id = ?", text)

        time.sleep(1)  # a shorter wait is not worth a question about statements
        check(server.pid)
        self.load_in_new_sessions(server)
        check(server.pid)
        check("postgres")

    def test_rows_keys_and_prepared_transactions(self):
        server = self.server({}, settings={"max_prepared_transactions": 1})
        server.psql("create table stock as select 1 n")
        server.psql("begin; update stock set n = 2; prepare transaction 'lost'")
        holder = self.session(server, "select pg_advisory_lock(-5)")
        for sql in ("update stock set n = 3", "select pg_advisory_lock(-5)"):
            self.start_client(server, server.psql_command(sql))
        self.await_waiters(server, 2)
        text = self.spinshim("report", server.pid, "--interval=1.2s").stdout
        for expected in ("lost", "public.stock", "row (0,1)", "key -5", str(holder.backend)):
            self.assertIn(expected, text)
        self.assertRegex(text, r"Advice \(advisory_lock\)")
        self.assertRegex(text, r"Advice \(row_lock\)")

    def test_a_smart_shutdown_is_not_held_up(self):
        server = self.server({})
        self.start([COMMAND, "top", server.pid], env=self.environment())
        ours = "select count(*) from pg_stat_activity where application_name = 'spinshim'"
        wait_until(lambda: server.psql(ours) == "1", "top to connect")
        self.assertEqual(server.stop(signal.SIGTERM), 0)
