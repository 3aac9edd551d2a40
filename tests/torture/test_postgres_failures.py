"""PostgreSQL's ways of failing stay as they are under the library."""

import os
import signal
import time

from support import finish, wait_until
from support.postgres import Server
from support.postgres_case import PostgresCase, sites_of
from support.torture import VARIANTS, check_each, tell

WAITERS = 3
# PostgreSQL gives up after 1,000 sleeps of random length: 140 s, give or take ten.
STUCK_TIMEOUT = 400
STUCK_TIME_RATIO = 1.5


class PostgresFailures(PostgresCase):
    def kill_a_waiter_and_recover(self, variant):
        with Server(self.shim(**VARIANTS[variant])) as server:
            server.load_extension()
            server.psql("create table kept as select generate_series(1, 1000) as number")
            clients = self.plant_wait(server, WAITERS, hold_ms=600_000)

            def all_waiting():
                waits = self.report(server.pid)["ongoing"]
                pids = [wait["pid"] for wait in waits if wait["kind"] == "s_lock"]
                return len(pids) == WAITERS and pids

            os.kill(wait_until(all_waiting, "the waiters to wait")[0], signal.SIGKILL)
            for client in clients:
                finish(client, status=2)
            wait_until(lambda: "reinitializing" in server.log(), "crash recovery")
            server.wait_until_ready()
            self.assertEqual(server.psql("select sum(number) from kept"), "500500")
            # The lock is at its old address, and the dead may still stand in its queue.
            for client in self.plant_wait(server, WAITERS, hold_ms=2000):
                finish(client)
            self.assert_counting_is_exact(server)
            self.assertTrue(sites_of(self.report(server.pid), "s_lock", "count_under_spinlock"))
            self.assertEqual(server.stop(), 0)

    def test_recovery_after_kill_9_of_a_waiting_backend(self):
        recovered = check_each(self, self.kill_a_waiter_and_recover, VARIANTS, workers=3)
        tell(f"kill -9 in mid-wait: recovers in {len(recovered)} of {len(VARIANTS)} variants")

    def seconds_until_panic(self, variant):
        environment = self.shim(**VARIANTS[variant]) if variant in VARIANTS else {}
        with Server(environment, settings={"shared_buffers": "8MB"}) as server:
            server.load_extension()
            if environment:
                self.assert_attached(self.report(server.pid))
            started = time.monotonic()
            server.psql("select stick_on_spinlock()", status=2, timeout=STUCK_TIMEOUT)
            self.assertIn("PANIC:  stuck spinlock detected at stick_on_spinlock", server.log())
            return time.monotonic() - started

    def test_a_stuck_spinlock_still_panics(self):
        variants = ["stock", *VARIANTS]
        seconds = check_each(self, self.seconds_until_panic, variants, workers=len(variants))
        listed = ", ".join(f"{variant} {taken:.0f} s" for variant, taken in seconds.items())
        tell(f"stuck spinlock: PANIC after {listed}")
        for variant, taken in seconds.items():
            with self.subTest(variant):
                self.assertLess(taken, seconds["stock"] * STUCK_TIME_RATIO)
                self.assertGreater(taken, seconds["stock"] / STUCK_TIME_RATIO)
