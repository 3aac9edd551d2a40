"""The library's figures against programs whose figures are known."""

import stat
import time
from pathlib import Path

from support import BACKENDS, LIBRARY, Case, host, run, stolen_ns, tolerance
from support.postgres import reachable, unprivileged
from support.scenarios import ScenarioCase, Variant

PLANTED = 5
KIND_OF = {
    "normal": "mutex",
    "recursive": "mutex",
    "robust": "mutex",
    "timed": "mutex",
    "c11": "mutex",
    "spin": "spin",
    "rwlock": "rwlock",
    "s_lock": "s_lock",
    "spin_delay": "spin_delay",
}


def sites_in(report, function):
    return [site for site in report["sites"] if site["function"] == function]


def total(sites, key):
    return sum(site[key] for site in sites)


class Planted(Case):
    def plant(self, backend, variety, mode):
        command = [host("planted"), variety, mode, PLANTED, 15]
        waited_ns = int(run(command, env=self.preloaded(backend)).stdout)
        return self.report(), waited_ns

    def check(self, kind, report, waited_ns):
        (site,) = [site for site in report["sites"] if site["kind"] != "sem"]
        self.assertEqual((site["kind"], site["function"]), (kind, "planted_wait"))
        self.assertEqual((site["file"], site["contended"]), ("planted.c", PLANTED))
        self.assertAlmostEqual(site["wait_ns"] / waited_ns, 1, delta=0.03)
        for histogram in ("wait_histogram", "spin_histogram"):
            self.assertEqual(total(site[histogram], "count"), PLANTED)
        self.assertAlmostEqual(site["wait_histogram"][-1]["le"] / site["max_ns"], 1.075, delta=0.075)

    def test_every_backend_and_kind(self):
        for number, backend in enumerate(BACKENDS):
            for variety, kind in KIND_OF.items():
                mode = "processes" if number % 2 and variety != "c11" else "threads"
                with self.subTest(backend=backend, variety=variety, mode=mode):
                    self.check(kind, *self.plant(backend, variety, mode))


class Overflow(Case):
    def test_a_million_locks_at_one_site_leave_room_for_the_next(self):
        run([host("figures"), "many-locks", 1_000_000], env=self.preloaded("ttas"))
        report = self.report()
        crowd = sites_in(report, "crowding_site")
        self.assertEqual((total(crowd, "contended"), report["dropped"]), (1_000_000, 0))
        self.assertEqual(total(crowd, "timeouts"), 1_000_000)
        named = [site["lock"] is None for site in crowd].count(False)
        self.assertTrue(32 <= named <= 33 + report["duration_ns"] / 1e8, named)
        self.assertEqual([site["lock"] for site in sites_in(report, "late_site")], ["hot"])
        (segment,) = self.segments.iterdir()
        self.assertLessEqual(segment.stat().st_size, 16 << 20)
        self.assertEqual(stat.S_IMODE(segment.stat().st_mode), 0o600)

    def test_evicted_sites_leave_their_waits_in_the_total(self):
        run([host("figures"), "many-sites"], env=self.preloaded(SPINSHIM_SIZE="1"))
        report = self.report()
        self.assertEqual((report["contended"], report["dropped"]), (256, 0))
        self.assertGreater(total(sites_in(report, "(evicted sites)"), "contended"), 0)


class Holders(Case):
    def test_one_slow_holder_among_quick_ones_gets_the_blame(self):
        for backend, scene in (
            ("native", "blame"),
            ("native", "busy-blame"),
            ("mcs", "blame"),
            ("adaptive", "busy-blame"),
        ):
            with self.subTest(backend=backend, scene=scene):
                run([host("figures"), scene, 25], env=self.preloaded(backend, SPINSHIM_STACKS="on"))
                report = self.report()
                blamed_ns = total(report["holders"], "blamed_ns")
                worst = report["holders"][0]
                self.assertEqual(worst["function"], "slow_holder")
                with tolerance():
                    self.assertGreater(worst["blamed_ns"], 0.8 * blamed_ns)
                # The rest is waiting for a CPU, which no holder is to blame for.
                self.assertAlmostEqual(blamed_ns / report["wait_ns"], 0.75, delta=0.3)

    def test_full_counts_every_acquisition_and_leaves_condition_waits_out_of_holds(self):
        result = run([host("figures"), "holds", 200_000], env=self.preloaded(SPINSHIM_PROFILE="full"))
        report = self.report()
        self.assertEqual(total(sites_in(report, "frequent_holder"), "acquisitions"), 600_000)
        (waiting,) = [site for site in sites_in(report, "waiting_holder") if site["kind"] == "mutex"]
        self.assertEqual(waiting["acquisitions"], 1)
        self.assertAlmostEqual(waiting["hold_ns"], int(result.stdout), delta=20e6)
        (outer,) = [site for site in sites_in(report, "nesting_holder") if site["acquisitions"]]
        self.assertGreaterEqual(outer["hold_ns"], 20e6)


class Nesting(ScenarioCase):
    def fully_profiled(self, scenario):
        command = [host("nesting"), scenario]
        return self.launch(command, Variant("native"), SPINSHIM_PROFILE="full")

    def test_the_outermost_of_many_holds_is_timed(self):
        (site,) = self.fully_profiled("outermost_of_many").sites(lock="outer")
        self.assertGreaterEqual(site["hold_ns"], 20e6)

    def test_a_hold_that_never_ended_takes_no_later_unlock_for_its_own(self):
        (site,) = self.fully_profiled("abandoned_holds").sites(function="abandoning_holder")
        self.assertEqual((site["acquisitions"], site["hold_ns"]), (200, None))

    def test_counters_are_not_opened_until_the_awaited_lock_is_released(self):
        self.scenario(["nesting", "counters_wait_for_the_release"], [Variant("native")])


class Counters(Case):
    def counted(self, *arguments):
        report = self.report(*arguments)
        clock = report["counters"][0]
        if not clock["available"] and "denied" in clock["reason"] or "seccomp" in str(clock):
            self.skipTest(clock["reason"])
        return report

    def test_task_clock_tells_spinning_from_sleeping(self):
        counted = {}
        for backend in ("native", "futex"):
            with self.subTest(backend):
                environment = self.preloaded(backend, SPINSHIM_PERF="task-clock")
                before = stolen_ns()
                burnt_ns = int(run([host("figures"), "burn", 200], env=environment).stdout)
                stolen = stolen_ns() - before
                (site,) = sites_in(self.counted(), "burner")
                self.assertEqual(total(site["delay_histogram"], "count"), 1)
                self.assertAlmostEqual(site["cpu_share"], burnt_ns / site["wait_ns"], delta=0.1)
                # task-clock counts time that a hypervisor steals, and the thread's clock does not.
                counted[backend] = site["counters"]["task-clock"]
                with tolerance():
                    self.assertGreater(counted[backend], burnt_ns - 30e6)
                    self.assertLess(counted[backend], burnt_ns + stolen + 30e6)
        with tolerance():
            self.assertGreater(counted["native"], 2 * counted["futex"])

    def test_auto_counts_once_there_has_been_much_waiting(self):
        run([host("planted"), "normal", "processes", 4, 110], env=self.preloaded())
        (site,) = sites_in(self.counted(), "planted_wait")
        self.assertEqual(site["counted_waits"], 3)

    def test_counters_stay_open_only_for_a_sample_of_the_waits(self):
        """An open counter slows every context switch: left open, it cost sysbench 40%."""
        environment = self.preloaded("futex", SPINSHIM_PERF="task-clock")
        started = time.monotonic()
        run([host("figures"), "many-locks", 300_000], env=environment)
        leases = 17 + 50 * (time.monotonic() - started)
        counted = total(sites_in(self.counted(), "crowding_site"), "counted_waits")
        with tolerance():
            self.assertIn(counted, range(256, int(256 * leases)))

    def test_a_counter_that_would_read_zero_is_unavailable(self):
        if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) != 2:
            self.skipTest("it takes perf_event_paranoid 2")
        environment = self.preloaded(
            LD_PRELOAD=str(reachable(LIBRARY, self.scratch)), SPINSHIM_PERF="context-switches"
        )
        program = reachable(host("figures"), self.scratch)
        run([program, "burn", 20], env=environment, **unprivileged())
        report = self.counted()
        self.assertFalse(report["counters"][1]["available"])
        self.assertIn("would read 0", report["counters"][1]["reason"])
        self.assertIsNone(sites_in(report, "burner")[0]["counters"]["context-switches"])

    def test_context_switches_are_counted_where_the_kernel_allows(self):
        environment = self.preloaded("futex", SPINSHIM_PERF="context-switches")
        run([host("planted"), "normal", "threads", 4, 20], env=environment)
        report = self.counted()
        if not report["counters"][1]["available"]:
            self.skipTest(report["counters"][1]["reason"])
        with tolerance():
            self.assertIn(sites_in(report, "planted_wait")[0]["counters"]["context-switches"], range(4, 20))
