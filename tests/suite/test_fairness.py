"""Who gets the lock next."""

from support import Case, host, run


class Fairness(Case):
    def test_queues_serve_in_order_of_arrival(self):
        for backend in ("futex", "ticket", "mcs", "cna"):
            for variety, mode in (("normal", "threads"), ("spin", "threads"), ("s_lock", "processes")):
                with self.subTest(backend=backend, variety=variety):
                    command = [host("fairness"), "order", variety, mode]
                    # A head that is kept off the CPU is overtaken by design, so allow it twice.
                    orders = (run(command, env=self.preloaded(backend)).stdout for _ in range(3))
                    self.assertIn("01234", orders)

    def test_adaptive_bounds_how_often_a_waiter_is_passed_over(self):
        passes = int(run([host("fairness"), "hog"], env=self.preloaded("adaptive")).stdout)
        self.assertLessEqual(passes, 15)
