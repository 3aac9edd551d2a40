"""`spinshim why` on a PostgreSQL with a planted holder that does not let go."""

from support import tolerance, wait_until
from support.hangs import Looking, functions
from support.postgres import default_major
from support.postgres_case import PostgresCase

# No part of a quiet server takes this one, in any version.
OID_GEN = 2
HOLD = f"select hold_lwlock({OID_GEN}, true)"
TAKE = f"select take_lwlock({OID_GEN}, true)"


class StuckBackends(PostgresCase, Looking):
    def started(self, environment):
        has_ids = int(default_major()) >= 14
        server = self.server(environment, settings={"compute_query_id": "on"} if has_ids else {})
        server.load_extension()
        return server

    def backends(self, server, query):
        """Each pid, with its query id as the server itself knows it."""
        column = "query_id" if int(default_major()) >= 14 else "null"
        sql = f"select pid, {column} from pg_stat_activity where query like '{query}%'"
        rows = (line.split("|") for line in server.psql(sql).splitlines())
        return {int(pid): query_id or None for pid, query_id in rows}

    def plant_lwlock(self, server, waiting=2):
        self.start_client(server, server.psql_command(HOLD))
        wait_until((server.data / "held").exists, "the lock to be held")
        for _ in range(2):
            self.start_client(server, server.psql_command(TAKE))
        return self.stuck(server, waiting)[1]

    def test_a_stuck_lwlock_holder_and_a_stuck_spinlock(self):
        server = self.started(self.shim())
        waiters = self.plant_lwlock(server)
        [(pid, query_id)] = self.backends(server, HOLD).items()
        self.assertEqual({t["pid"]: t["query_id"] for t in waiters}, self.backends(server, TAKE))
        for waiter in waiters:
            self.assertEqual((waiter["lock"], waiter["holders"]), ("OidGen", [pid]))
            self.assertEqual(functions(waiter)[0], "take_lwlock")
        holder = self.by_id[pid]
        self.assertEqual(holder["query_id"], query_id)
        self.assertEqual(holder["acquired_at"]["function"], "hold_lwlock")
        text = self.spinshim("why", server.pid).stdout
        self.assertRegex(text, rf"(?s)\n\npostgres \(pid {pid}.*took the lock in hold_lwlock")
        (server.data / "held").unlink()
        self.assert_spinlock_holder_is_guessed(server)

    def test_the_table_of_holders_says_what_it_leaves_out(self):
        server = self.started(self.shim())
        self.start_client(server, server.psql_command("select pg_advisory_lock(1), pg_sleep(600)"))
        locks = "select count(*) from pg_locks where locktype = 'advisory'"
        wait_until(lambda: server.psql(locks) == "1", "the advisory lock to be held")
        self.start_client(server, server.psql_command("select pg_advisory_lock(1)"))
        self.stuck(server, 1)
        self.plant_lwlock(server, 3)
        (server.data / "held").unlink()
        self.stuck(server, 1)
        self.assertRegex(
            self.spinshim("report", server.pid).stdout,
            r"(?s)Holders, .*hold_lwlock.*heavyweight locks .* not here",
        )
        self.assertRegex(
            self.spinshim("report", server.pid, "--format", "html").stdout,
            r"heavyweight locks \([\d.]+% of the waiting\) are not here; they are the blockers",
        )

    def test_without_the_preload_the_holders_are_guessed(self):
        server = self.started({})
        waiters = self.plant_lwlock(server)
        [pid] = self.backends(server, HOLD)
        for waiter in waiters:
            self.assertEqual((waiter["kind"], waiter["holders"]), ("lwlock", None))
            self.assertIn(pid, waiter["likely_holders"])
        (server.data / "held").unlink()
        self.assert_spinlock_holder_is_guessed(server)

    def assert_spinlock_holder_is_guessed(self, server):
        self.stuck(server, 0)
        self.plant_wait(server, 1, 60000)
        [waiter] = self.stuck(server, 1)[1]
        [pid] = self.backends(server, "select hold_spinlock")
        self.assertEqual((waiter["kind"], waiter["holders"]), ("s_lock", None))
        with tolerance():  # the spinner needs a CPU to be stopped for its stack
            self.assertTrue(functions(waiter))
        self.assertIn("count_under_spinlock", functions(waiter))
        self.assertIn(pid, waiter["likely_holders"])
        self.assertIn("hold_spinlock", functions(self.by_id[pid]))
        server.kill()
