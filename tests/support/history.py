"""A test case that records a history."""

import json
import random
import sqlite3
import subprocess
import time
from contextlib import closing

from . import COMMAND, finish, host, kill_group, run, wait_until
from .postgres_case import PostgresCase
from .scenery import read_line

WEEK = 7 * 86400


class HistoryCase(PostgresCase):
    def setUp(self):
        super().setUp()
        self.file = self.scratch / "history.db"

    def environment(self, **settings):
        return super().environment(**{"SPINSHIM_HISTORY": str(self.file), **settings})

    def recorder_command(self, *options):
        return [COMMAND, "serve", "--history", self.file, "--listen", "none", *options]

    def record(self, *options):
        recorder = self.start(self.recorder_command(*options), env=self.environment())
        self.assertIn("Recording", read_line(recorder))
        return recorder

    def stop(self, recorder):
        recorder.terminate()
        return finish(recorder).stderr

    def rows(self, statement):
        with closing(sqlite3.connect(f"file:{self.file}?mode=ro", uri=True)) as database:
            return database.execute(statement).fetchall()

    def next_look(self):
        """Waits for a look that begins after now, and returns its end as a WHEN."""
        due = (int(time.time()) + 1) * 10**6
        statement = f"select until_unix_us from recorded where until_unix_us >= {due}"
        return f"@{wait_until(lambda: self.rows(statement), 'a look')[0][0] / 1e6:.6f}"

    def night(self, program=host("night"), **settings):
        return self.start([program], env=self.preloaded(**settings), stdin=subprocess.PIPE)

    def order(self, program, line):
        print(line, file=program.stdin, flush=True)
        self.assertEqual(read_line(program).strip(), "done")

    def server_with_statements(self):
        server = self.server(self.shim(), settings={"shared_preload_libraries": "pg_stat_statements"})
        server.psql("create extension pg_stat_statements")
        return server

    def session(self, server, name):
        command = [server.bindir / "psql", "-XqAt"]
        environment = {**server.client_environment(), "PGAPPNAME": name}
        return self.start(command, env=environment, stdin=subprocess.PIPE)

    def pile_up(self, server, name, held, wanted, waiters):
        holder = self.session(server, name)
        print(f"begin; {held}; select pg_backend_pid();", file=holder.stdin, flush=True)
        pid = int(read_line(holder))
        clients = [self.start_client(server, server.psql_command(wanted)) for _ in range(waiters)]
        count = "select count(*) from pg_stat_activity where wait_event_type = 'Lock'"
        wait_until(lambda: server.psql(count) == str(waiters), "the pile-up")
        self.next_look()
        self.next_look()
        # A server that is too slow to answer is asked again later.
        named = f"select 1 from queries where text like '{held.split()[0]} %'"
        wait_until(lambda: self.rows(named), "the statement's text")
        finish(holder, input="commit;")
        for client in clients:
            finish(client)
        return pid

    def between(self, name, since, until="now"):
        return self.report(name, "--since", since, "--until", until)

    def simulate(self, seconds, step, last, sites, queries, mib, keep=2 * WEEK, timeout=120):
        """See tests/hosts/simulated_week.c."""
        arguments = [self.file, seconds, step, last, sites, queries, mib, keep]
        return json.loads(run([host("simulated_week"), *arguments], timeout=timeout).stdout)

    def kill_recorders(self, kills):
        """Kills recorders at random moments, while each second has waits of known lengths."""
        program = self.night()
        self.order(program, "books 1 1")
        print("\n".join(["books 20 3"] * 10**3), file=program.stdin, flush=True)
        for _ in range(kills):
            recorder = self.start(self.recorder_command(), env=self.environment())
            # Some die as they start, some as they write just after a second, and some in between.
            to_look = 1 - time.time() % 1
            pauses = [random.uniform(0, 0.05), to_look + random.uniform(0, 0.01), random.uniform(0, 2)]
            time.sleep(random.choice(pauses))
            self.assertIsNone(recorder.poll())
            kill_group(recorder)
            print("\n".join(["books 20 3"] * 50), file=program.stdin, flush=True)
        recorder = self.record()
        self.next_look()
        self.next_look()
        self.assertEqual(self.stop(recorder), "")
        self.assertEqual(self.rows("pragma integrity_check"), [("ok",)])
        seconds = self.rows("select from_unix_us, until_unix_us, waits, wait_ns from finest order by 1")
        for earlier, later in zip(seconds, seconds[1:]):
            self.assertLessEqual(earlier[1], later[0])
        for began, ended, _, wait_ns in seconds:  # at most three threads wait at once
            self.assertLess(wait_ns, 3 * (ended - began + 500_000) * 1000)
        whole, truth = self.between("night", "1h"), self.report(program.pid)
        self.assertEqual(whole["contended"], sum(second[2] for second in seconds))
        self.assertEqual(whole["wait_ns"], sum(second[3] for second in seconds))
        self.assertTrue(0 < whole["contended"] <= truth["contended"])
        self.assertLessEqual(whole["wait_ns"], truth["wait_ns"])
        return whole
