"""Exclusion, for every backend on every kind of lock, among threads and among processes."""

import itertools
import os
import time

from support import BACKENDS, EVERYTHING_ON, Case, finish, host, run, wait_until

KINDS = {"mutex", "spin", "rwlock", "s_lock", "spin_delay"}
CASES = 25


class Conformance(Case):
    def check(self, backend, *arguments, prefix=(), **settings):
        result = run(
            [*prefix, host("conformance"), *arguments], env=self.preloaded(backend, **settings)
        )
        self.assertEqual((len(result.stdout.splitlines()), result.stderr), (CASES, ""))
        report = self.report()
        self.assertEqual({site["kind"] for site in report["sites"] if site["contended"]}, KINDS)
        return report

    def test_every_backend(self):
        for backend in BACKENDS:
            with self.subTest(backend):
                report = self.check(backend)
                self.assertEqual(report["backend"], backend)
                # Only a backend's own waiting has its spins seen on pthread locks.
                seen = {site["kind"] for site in report["sites"] if site["spins"] is not None}
                self.assertEqual(seen, KINDS if backend != "native" else {"s_lock", "spin_delay"})

    def test_options(self):
        for backend in (
            "tas:acquire=swap,delay=none",
            "ttas:acquire=cas,delay=yield,spins=20",
            "backoff:spins=0",
            "futex:spins=100",
            "mcs:acquire=swap,spins=0",
            "adaptive:spins=0",
            "adaptive:unlock=store",
            "futex:unlock=store",
        ):
            with self.subTest(backend):
                self.assertEqual(self.check(backend, "all", "both", 4, 5)["backend"], backend)

    def test_with_everything_on(self):
        for backend in ("native", "adaptive"):
            with self.subTest(backend):
                self.check(backend, **EVERYTHING_ON)

    def test_on_one_cpu(self):
        one_cpu = ("taskset", "-c", min(os.sched_getaffinity(0)))
        report = self.check("adaptive", "all", "both", 4, 5, prefix=one_cpu)
        self.assertEqual(report["cpus"], 1)
        self.assertEqual({site["spins"] for site in report["sites"]} - {None}, {0})

    def test_the_harness_fails_on_a_broken_lock(self):
        result = run([host("conformance"), "broken", "both", 8, 5000], status=1)
        self.assertIn("is false", result.stderr)

    def test_switching_twenty_times_a_second(self):
        harness = self.start(
            [host("conformance"), "all", "both", 6, 200], env=self.preloaded(SPINSHIM_NAME="it")
        )
        wait_until(lambda: self.spinshim("set", "it", status=None).returncode == 0, "the profile")
        switches = 0
        started = time.monotonic()
        for backend in itertools.cycle(BACKENDS):
            stacks = "on" if switches % 4 < 2 else "off"
            done = self.spinshim("set", "it", backend, "--stacks", stacks, status=None)
            if done.returncode != 0 or time.monotonic() - started > 60:
                break
            switches += 1
            time.sleep(max(0, started + switches / 20 - time.monotonic()))
        self.assertEqual(len(finish(harness).stdout.splitlines()), CASES)
        self.assertGreater(switches, 2 * len(BACKENDS))
