"""What the library keeps for each thread."""

import json
import re
import sys
from collections import Counter

from support import LIBRARY, Case, host, run, wait_until
from support.scenarios import ScenarioCase, Variant

STORAGE_MAX = 128
NATIVE = Variant("native")


class Storage(ScenarioCase):
    def test_the_library_has_little_thread_local_storage(self):
        segments = run(["readelf", "--segments", "--wide", LIBRARY]).stdout
        size = re.search(r"^\s*TLS(?:\s+\S+){4}\s+(\S+)", segments, re.MULTILINE)[1]
        self.assertLessEqual(int(size, 16), STORAGE_MAX)

    def test_a_small_stack_keeps_its_room(self):
        with_library = self.launch([host("threads"), "room_on_stack"], NATIVE).stdout
        lost = int(self.without_library("threads", "room_on_stack")) - int(with_library)
        self.assertLessEqual(lost, STORAGE_MAX)

    def test_a_later_module_still_loads(self):
        script = "import ctypes, sys; [ctypes.CDLL(path) for path in sys.argv[1:]]"
        command = [sys.executable, "-c", script, LIBRARY, host("libown_storage.so")]
        run(command, env=self.environment())

    def crowd(self, is_complete, *words):
        process = self.start([host("threads"), "crowd", *words], env=self.preloaded())

        def settled():
            self.assertIsNone(process.poll())
            found = self.spinshim("report", process.pid, "--format=json", status=None)
            report = json.loads(found.stdout) if found.returncode == 0 else None
            return report and is_complete(report) and report

        sites = wait_until(settled, "the hang")["sites"]
        self.assertEqual(sum(s["contended"] for s in sites if s["function"] == "brief_wait"), 3000)

    def test_every_thread_of_a_crowd_is_seen_even_under_a_filter_that_allows_only_futex(self):
        def all_are_listed(report):
            return sum(wait["function"] == "wait_among_others" for wait in report["ongoing"]) == 1000

        self.crowd(all_are_listed)
        self.crowd(all_are_listed, "confined")

    def test_without_memory_for_a_crowd_its_waits_are_still_counted(self):
        def all_are_counted(report):
            return sum(s["contended"] for s in report["sites"] if s["function"] == "brief_wait") >= 3000

        self.crowd(all_are_counted, "confined", "locked")

    def test_it_is_reused_after_a_stack_is_unmapped(self):
        outcome = self.launch([host("threads"), "come_and_go"], NATIVE)
        self.brief_waits(4000)(outcome)
        self.assertLess(int(outcome.stdout), 200)


class Names(ScenarioCase):
    def test_a_wait_is_filed_under_the_name_of_that_moment(self):
        outcome = self.launch([host("threads"), "renamed"], NATIVE)
        expected = {"threads": 1, "by itself": 2, "by prctl, which": 1, "by another": 1, "by syscall": 1}
        for kind, more in (("cond", {}), ("mutex", {"by proc": 1})):
            waits = Counter()
            for site in outcome.sites(kind=kind):
                for detail in site["details"]:
                    waits[detail["thread_name"]] += detail["count"]
            self.assertEqual(waits, {**expected, **more}, kind)


class WaitsThatNeverEnd(Case):
    def begin(self, *words):
        process = self.start([host("threads"), *words], env=self.preloaded())
        self.assertTrue(process.stdout.readline())
        return str(process.pid)

    def ongoing(self, pid):
        return [wait["function"] for wait in self.report(pid)["ongoing"]]

    def assert_over(self, pid):
        first, second = self.report(pid), self.report(pid)
        self.assertEqual((second["ongoing"], second["wait_ns"]), ([], first["wait_ns"]))
        self.assertNotIn("no room", str(second["warnings"]))
        self.assertNotIn("mutex", self.spinshim("why", pid, status=None).stdout)
        return second

    def test_a_child_that_shares_the_threads_storage_dies(self):
        for way in ("vfork", "clone"):
            with self.subTest(way):
                self.assert_over(self.begin("child_dies", way))

    def test_the_thread_is_seen_again_after_a_vfork(self):
        pid = self.begin("stuck_after_vfork")
        wait_until(lambda: self.ongoing(pid) == ["get_stuck"], "the wait")

    def test_a_jump_ends_a_wait_at_once(self):
        ways = ("siglongjmp", "longjmp", "_longjmp", "checked", "siglongjmp above", "siglongjmp below")
        for way in ways:
            with self.subTest(way):
                sites = self.assert_over(self.begin("jumps", *way.split()))["sites"]
                (site,) = (site for site in sites if site["function"] == "get_stuck")
                self.assertEqual(site["abandoned"], 1)
                self.assertGreaterEqual(site["wait_ns"], 4e6)

    def test_a_jump_within_a_handler_does_not(self):
        for place in ([], ["above"], ["below"]):
            with self.subTest(place):
                self.assertEqual(self.ongoing(self.begin("jumps", "within", *place)), ["get_stuck"])


class ConditionWaits(ScenarioCase):
    def test_blaming_the_holder_makes_no_system_call_with_its_mutex_held(self):
        for stacks in ("off", "on"):
            command = [host("threads"), "traced_condition_waits"]
            inside, outside = map(int, self.launch(command, NATIVE, SPINSHIM_STACKS=stacks).stdout.split())
            # On a busy machine a wait can be a stall, and the first of each length makes a ring for them.
            self.assertLessEqual(inside, 4)
            self.assertGreater(outside, 20)
