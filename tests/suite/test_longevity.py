"""A profile that is left on: it never goes blind, and its intervals add up."""

import json
import random
import struct
import subprocess
import threading
import time
from pathlib import Path

from support import COMMAND, finish, host, tolerance, wait_until
from support.scenery import SceneryCase, read_line


def mutex_waits(report):
    """Now and then the host also waits for one of glibc's own locks."""
    return sum(site["contended"] for site in report["sites"] if site["kind"] == "mutex")


class ChurnCase(SceneryCase):
    def begin(self, **settings):
        environment = self.preloaded(SPINSHIM_NAME="shop", **settings)
        self.process = self.start(
            [host("churn")], env=environment, stdin=subprocess.PIPE, cwd=self.scratch
        )
        self.order("nothing")

    def order(self, *words):
        """Returns how many waits the host has finished."""
        print(*words, file=self.process.stdin, flush=True)
        return int(read_line(self.process))

    def report(self, *arguments):
        return super().report(self.process.pid, "--all", *arguments)

    def stick(self, count):
        before = len(self.report()["ongoing"])
        self.order("stick", count)
        wait_until(lambda: len(self.report()["ongoing"]) == before + count, "the children to wait")

    def site(self, report, function):
        (site,) = [site for site in report["sites"] if site["function"] == function]
        return site


class Wear(ChurnCase):
    def assert_named(self, report):
        site = self.site(report, "close_the_books")
        self.assertEqual((site["lock"], site["contended"]), ("ledger", 1))
        self.assertEqual([detail["thread_name"] for detail in site["details"]], ["accountant"])
        stalls = [stall for stall in report["stalls"] if stall["function"] == "close_the_books"]
        self.assertEqual([stall["thread_name"] for stall in stalls], ["accountant"])

    def test_a_new_incident_is_named_whatever_came_before(self):
        self.begin(SPINSHIM_SIZE="1")
        self.order("names", 20000)
        self.order("sites", 20000)
        finished = self.order("incident", 50)
        report = self.report()
        self.assert_named(report)
        self.assertEqual((mutex_waits(report), report["dropped"]), (finished, 0))
        self.assertEqual((report["dropped_details"], report["warnings"]), (0, []))
        (segment,) = self.segments.iterdir()
        self.assertEqual(segment.stat().st_size, 1 << 20)

    def test_an_old_incident_outlasts_a_flood_of_trivia(self):
        self.begin(SPINSHIM_SIZE="4")
        self.order("incident", 500)
        self.order("names", 10000)
        self.order("sites", 3000)
        report = self.report()
        self.assertGreater(self.site(report, "(evicted sites)")["contended"], 0)
        self.assert_named(report)

    def test_a_wait_that_goes_on_keeps_its_name(self):
        self.begin(SPINSHIM_SIZE="1")
        self.stick(1)
        self.order("sites", 20000)
        self.assertEqual([wait["function"] for wait in self.report()["ongoing"]], ["stick"])

    def test_a_new_hot_lock_is_named_at_a_site_that_has_had_thousands(self):
        self.begin()
        self.order("locks", 5000)
        sites = {site["lock"]: site for site in self.report()["sites"]}
        self.assertGreaterEqual(sites["ledger"]["contended"], 3)

    def test_a_plugin_is_named_after_hundreds_of_others(self):
        plugin = host("libplugin.so").read_bytes()
        build_id = plugin.index(struct.pack("III", 4, 20, 3) + b"GNU\0") + 16
        for number in range(300):
            unique = plugin[: build_id + 2] + struct.pack("I", number) + plugin[build_id + 6 :]
            (self.scratch / f"{number}.so").write_bytes(unique)
        self.begin()
        finished = self.order("plugins", 300)
        report = self.report()
        self.assertEqual(mutex_waits(report), finished)
        self.assertEqual(
            {site["function"] for site in report["sites"]}, {"wait_in_plugin", "(evicted sites)"}
        )
        self.assertIn("299.so", [Path(module["path"]).name for module in report["modules"]])


class Crowded(ChurnCase):
    def test_counts_stay_exact_when_an_evicting_thread_loses_its_cpu(self):
        """Under a backend each site has a histogram of spins too, which must not pass for waits."""
        self.begin(SPINSHIM_SIZE="1", SPINSHIM_BACKEND="adaptive")
        for _ in range(3):
            finished = self.order("sites", 30000)
            report = self.report()
            self.assertEqual(mutex_waits(report) + report["dropped"], finished)


class Endings(ChurnCase):
    def test_a_killed_waiter_takes_no_time_away(self):
        self.begin()
        self.stick(2)
        before = wait_until(lambda: (r := self.report())["wait_ns"] > 3e9 and r, "waiting")
        service = self.serve()
        earlier = service.scrape().total("wait_seconds_sum")
        self.order("kill")
        after = self.report()
        self.assertGreater(after["wait_ns"], before["wait_ns"])
        self.assertEqual((self.site(after, "stick")["abandoned"], len(after["ongoing"])), (1, 1))
        self.assertGreater(service.scrape().total("wait_seconds_sum"), earlier)
        # The time stays when another thread takes the dead one's slot.
        self.stick(3)
        self.assertGreater(self.report()["wait_ns"], after["wait_ns"])

    def test_a_window_has_the_other_waiter_s_time_and_tells_of_the_kill(self):
        self.begin()
        self.stick(2)
        wait_until(lambda: self.report()["wait_ns"] > 3e9, "waiting")
        words = [COMMAND, "report", self.process.pid, "--format", "json", "--interval", "1500ms"]
        reporter = self.start(words, env=self.environment())
        time.sleep(0.7)
        self.order("kill")
        window = json.loads(finish(reporter).stdout)
        self.assertTrue(0.99 <= window["wait_ns"] / window["duration_ns"] <= 2, window)
        with tolerance():
            self.assertEqual(self.site(window, "stick")["abandoned"], 1)

    def test_a_wait_ends_with_its_process_s_exec(self):
        self.begin()
        self.stick(1)
        (wait,) = self.report()["ongoing"]
        self.order("exec")
        name = Path(f"/proc/{wait['pid']}/comm")
        wait_until(lambda: name.read_text() == "sleep\n", "the exec")
        first, second = self.report(), self.report()
        self.assertEqual((first["ongoing"], first["wait_ns"]), ([], second["wait_ns"]))
        self.assertEqual(self.site(first, "stick")["abandoned"], 1)
        self.assertNotIn("mutex", self.spinshim("why", self.process.pid, status=None).stdout)


class Intervals(ChurnCase):
    """Each scrape of `serve` adds one interval to its counters."""

    def check(self, seed):
        dice = random.Random(seed)
        self.begin(SPINSHIM_SIZE="1", SPINSHIM_BACKEND=dice.choice(["native", "adaptive"]))
        service = self.serve()
        stop = threading.Event()
        scrapes = []

        def scrape_meanwhile():
            while not stop.wait(0.01):
                scrapes.append(service.scrape())

        scraper = threading.Thread(target=scrape_meanwhile)
        scraper.start()
        self.addCleanup(scraper.join)
        self.addCleanup(stop.set)
        most = {"sites": 6000, "names": 3000, "locks": 500, "incident": 30}
        orders = [*most, "stick", "kill", "exec"] * 3
        dice.shuffle(orders)
        for name in orders:
            if name == "stick":
                self.stick(2)
                continue
            waiting = len(self.report()["ongoing"])
            self.order(name, dice.randint(1, most.get(name, 1)))
            if name == "exec" and waiting:
                wait_until(lambda: len(self.report()["ongoing"]) < waiting, "the exec")
        for _ in range(8):
            finished = self.order("kill")
        stop.set()
        scraper.join()
        total, whole = service.scrape(), self.report()
        self.assertGreater(len(scrapes), 5)
        self.assertGreater(self.site(whole, "(evicted sites)")["contended"], 0)
        self.assertEqual((mutex_waits(whole) + whole["dropped"], whole["ongoing"]), (finished, []))
        summed = lambda name: total.by("profile", name)["shop"]
        self.assertEqual(summed("wait_seconds_count"), whole["contended"])
        self.assertEqual(summed("wait_seconds_sum"), whole["wait_ns"])

    def test_they_add_up_across_kills_exec_and_eviction(self):
        for seed in range(2):
            with self.subTest(seed=seed):
                self.setUp()
                self.check(seed)
