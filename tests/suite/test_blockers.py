"""The roots of heavyweight waits, and deadlocks, in the distribution's PostgreSQL."""

import json
import time

from support import blockers
from support.extension import bindir_with_extension


class Blockers(blockers.Common, blockers.BlockersCase):
    pass


class Views(blockers.BlockersCase):
    loading = "shared_preload_libraries"

    def setUp(self):
        super().setUp()
        self.bindir = bindir_with_extension()

    def rows(self, query):
        return json.loads(self.postgres.psql(f"select coalesce(json_agg(r), '[]') from ({query}) r"))

    def test_the_views_come_with_an_update_and_count_from_a_reset(self):
        server = self.open({"deadlock_timeout": "1h"})
        server.psql("create extension spinshim version '1.0'; alter extension spinshim update")
        holder, query = self.holder("update orders set n = 1 where id = 3")
        waiter, _ = self.holder("lock items")
        self.queue("delete from orders where id = 3", waiter)
        time.sleep(blockers.HOLD_SECONDS)
        (root,) = self.rows("select * from spinshim_blockers")
        self.assert_has(root, pid=holder.pid, application_name="cron", state=blockers.IDLE)
        self.assert_has(root, queryid=int(query), relation="orders", object="row (0,3)", waiting=1)

        self.assertIn("deadlock detected", holder.ask("set deadlock_timeout = 10; lock items"))
        waiter.answer()
        members = self.rows("select pid, relation from spinshim_deadlocks")
        self.assertEqual([tuple(m.values()) for m in members], [(holder.pid, "items"), (waiter.pid, "orders")])
        (stall,) = self.rows("select * from spinshim_stalls where lock = 'transactionid' order by wait_ms desc limit 1")
        self.assert_has(stall, pid=waiter.pid, holder_pid=holder.pid, relation="orders", userid="10")

        server.psql("select spinshim_reset()")
        for view in ("blockers", "deadlocks", "stalls where kind = 'pg_lock'"):
            self.assertEqual(server.psql(f"set role pg_monitor; select count(*) from spinshim_{view}"), "0")
