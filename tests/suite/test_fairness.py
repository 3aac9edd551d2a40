"""Who gets the lock next."""

import os
import unittest

from support import Case, host, run, tolerance


class Fairness(Case):
    def test_queues_serve_in_order_of_arrival(self):
        for backend in ("futex", "ticket", "mcs", "cna"):
            for variety, mode in (("normal", "threads"), ("spin", "threads"), ("s_lock", "processes")):
                with self.subTest(backend=backend, variety=variety):
                    command = [host("fairness"), "order", variety, mode]
                    order = run(command, env=self.preloaded(backend)).stdout
                    self.assertCountEqual(order, "01234")
                    with tolerance():  # a head that is kept off the CPU is overtaken by design
                        self.assertEqual(order, "01234")

    def figure(self, backend, *words):
        return int(run([host("fairness"), *words], env=self.preloaded(backend)).stdout)

    def test_a_waiter_is_passed_over_only_so_often(self):
        for backend in ("adaptive", "backoff"):
            for words in (("hog", "normal"), ("hog", "spin"), ("hog", "rwlock"), ("readers",)):
                with self.subTest(backend=backend, words=words):
                    with tolerance():
                        self.assertLessEqual(self.figure(backend, *words), 15)

    def test_a_writer_hands_over_to_a_writer_where_the_lock_prefers_them(self):
        # A writer that loses its CPU on the way into glibc is overtaken without the library too.
        for backend in ("native", "ttas:spins=1000000"):
            with self.subTest(backend), tolerance():
                self.assertGreaterEqual(self.figure(backend, "writers"), 90)

    def test_the_report_shows_what_adaptive_chose(self):
        for backend in ("adaptive", "ttas"):
            run([host("planted"), "normal", "threads", 5, 5], env=self.preloaded(backend))
            site = self.report()["sites"][0]
            chosen = sum(site[f"{policy}_policy_ns"] for policy in ("spin", "back_off", "sleep"))
            self.assertEqual(chosen, site["wait_ns"] if backend == "adaptive" else 0)
            text = self.spinshim("report").stdout
            self.assertEqual("adaptive chose to spin in" in text, backend == "adaptive", text)

    @unittest.skipIf(len(os.sched_getaffinity(0)) < 2, "needs two CPUs")
    def test_a_pinned_main_thread_does_not_stop_others_from_spinning(self):
        run([host("fairness"), "pinned"], env=self.preloaded("adaptive"))
        self.assertGreater(sum(site["spins"] for site in self.report()["sites"]), 0)
