"""With default settings, the host keeps its descriptors, its locked memory and its privileges."""

import errno
import os
import shutil

from support import LIBRARY, host, run
from support.scenarios import ScenarioCase, Variant

CURRENT, FUTURE, ON_FAULT = 1, 2, 4
USUAL_LIMIT_KB = 8192
COUNTING = {"SPINSHIM_PERF": "task-clock"}


class BystanderCase(ScenarioCase):
    def outcome(self, *words, before=(), **settings):
        return self.launch([*before, host("bystander"), *words], Variant("native"), **settings)

    def assert_counted(self, outcome):
        reason = outcome.profile["counters"][0]["reason"]
        if reason and ("paranoid" in reason or "no perf_event_open" in reason):
            self.skipTest(reason)
        self.assertTrue([site for site in outcome.sites() if site["counted_ns"]], reason)


class Descriptors(BystanderCase):
    def test_the_host_always_gets_the_lowest(self):
        self.outcome("lowest_descriptor")
        self.assert_counted(self.outcome("lowest_descriptor", **COUNTING))

    def test_no_helper_holds_the_hosts_files_unless_counters_are_asked_for(self):
        outcome = self.outcome("close_frees_a_lock", self.scratch / "file")
        self.assertIn("only if SPINSHIM_PERF names them", outcome.profile["counters"][0]["reason"])

    def test_a_program_without_threads_gets_counters_unasked(self):
        self.assert_counted(self.launch([host("system_calls"), "long_wait"], Variant("native")))

    def test_counters_need_none_of_the_hosts(self):
        self.assert_counted(self.outcome("no_descriptor_left", **COUNTING))

    def test_naming_a_function_needs_none_of_the_hosts(self):
        outcome = self.outcome("no_descriptor_left", SPINSHIM_RULES="ttas --site take_turns")
        self.assertGreater(outcome.sites(function="take_turns")[0]["spins"], 0)

    def test_a_function_of_a_library_is_named_too(self):
        plugin = shutil.copy(host("libplugin.so"), self.scratch)
        command = [host("plugins"), 20, plugin]
        rules = "ttas --site wait_in_plugin"
        outcome = self.launch(command, Variant("native"), SPINSHIM_RULES=rules)
        self.assertGreater(outcome.sites(function="wait_in_plugin")[0]["spins"], 0)

    def test_the_helper_is_no_child_and_counts_after_a_change_of_user(self):
        self.assert_counted(self.outcome("no_child_or_signal", **COUNTING))

    def test_at_the_limit_on_tasks_the_host_runs_on(self):
        self.assertGreater(self.outcome("no_task_left", **COUNTING).waits(), 0)

    def test_the_programs_own_functions_are_named_where_no_helper_may_start(self):
        confined = [host("no_new_code")]
        rules = "ttas --site take_turns"
        outcome = self.outcome("contend", before=confined, SPINSHIM_RULES=rules)
        self.assertGreater(outcome.sites(function="take_turns")[0]["spins"], 0)


class LockedMemory(BystanderCase):
    def lock(self, *arguments, **settings):
        """What the host can see of the result, and the kB that are locked."""
        command = [host("bystander"), "lock_memory", *arguments]
        *result, locked = map(int, run(command, env=self.environment(**settings)).stdout.split())
        return result, locked

    def assert_as_without_the_library(self, *arguments):
        expected, needed = self.lock(*arguments)
        result, locked = self.lock(*arguments, LD_PRELOAD=str(LIBRARY))
        self.assertEqual(result, expected)
        self.assertGreater(self.report()["contended"], 0)
        self.assertLess(max(path.stat().st_blocks for path in self.segments.iterdir()), 2048)
        return expected[0], locked - needed

    def test_under_the_usual_limit(self):
        for flags in (CURRENT, FUTURE, CURRENT | FUTURE, CURRENT | FUTURE | ON_FAULT):
            for threads in ([], ["threads"]):
                with self.subTest(flags=flags, threads=threads):
                    error, more = self.assert_as_without_the_library(flags, USUAL_LIMIT_KB, *threads)
                    self.assertEqual(error, 0)
                    # The loader's tables, and the heap in which Capstone was opened.
                    self.assertLessEqual(abs(more), 256)

    def test_a_limit_that_the_host_alone_exceeds(self):
        self.assertEqual(self.assert_as_without_the_library(CURRENT, 1024), (errno.ENOMEM, 0))

    def test_bad_flags(self):
        self.assertEqual(self.assert_as_without_the_library(CURRENT | 64, 1024), (errno.EINVAL, 0))

    def test_without_a_limit_the_profile_stays_sparse(self):
        if os.geteuid() != 0:
            self.skipTest("it needs root")
        self.assertEqual(self.assert_as_without_the_library(CURRENT | FUTURE, 0, "threads")[0], 0)

    def test_from_an_earlier_constructor(self):
        source = "int mlockall(int); __attribute__((constructor)) void early(void) { mlockall(3); }"
        early = self.scratch / "libearly.so"
        run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", early], input=source)
        run(["true"], env=self.preloaded(LD_PRELOAD=f"{LIBRARY} {early}"))
        self.assertEqual([path.stat().st_blocks < 2048 for path in self.segments.iterdir()], [True])


class Privileges(BystanderCase):
    def test_no_new_privileges_is_not_a_filter(self):
        outcome = self.outcome("no_new_privileges")
        self.assertIsNotNone(outcome.sites(function="take_turns")[0]["cpu_ns"])
        self.assertNotIn("seccomp", str(outcome.profile["counters"]))

    def test_a_filter_that_is_installed_just_before_a_call(self):
        self.assertEqual(self.outcome("filter_in_mid_call").waits(), 1)
