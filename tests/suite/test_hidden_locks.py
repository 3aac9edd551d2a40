"""Locks that bypass pthread are seen, named after their users, and told from idle threads."""

import json
import shutil

from support import BACKENDS, LIBRARY, Case, host, run, tolerance

LIBC_HOOK = "glibc's own locks"


class HiddenCase(Case):
    def profile(self, program, *arguments, tools=(), **settings):
        """Returns the waiting that the program measured itself, and its report."""
        shutil.rmtree(self.segments)
        self.segments.mkdir()
        printed = run([host(program), *arguments], env=self.preloaded(**settings)).stdout
        with_tools = self.environment(**dict(tools))
        report = self.spinshim("report", "--format=json", env=with_tools).stdout
        return int(printed) if printed.strip().isdigit() else printed, json.loads(report)

    def assert_top(self, report, kind, function, lock):
        top = report["sites"][0]
        self.assertEqual(
            (top["class"], top["kind"], top["function"], top["lock"]),
            ("contention", kind, function, lock),
        )

    def assert_measured(self, waited_ns, report):
        self.assertAlmostEqual(report["wait_ns"] / waited_ns, 1, delta=0.05)

    def hook(self, report, name):
        (found,) = [hook for hook in report["hooks"] if hook["symbol"] == name]
        return found

    def classes(self, report, kind):
        return {site["class"] for site in report["sites"] if site["kind"] == kind}

    def warnings(self, report):
        return [warning["id"] for warning in report["warnings"]]


class Classes(HiddenCase):
    def test_a_lock_of_unknown_make_is_contention(self):
        for words, kind, lock in (
            (["futex_lock"], "futex", "word"),
            (["cond_lock"], "cond", "cond"),
            (["cond_lock", "broadcast"], "cond", "cond"),
            (["sem_lock"], "sem", "semaphore"),
        ):
            with self.subTest(words=words):
                waited_ns, report = self.profile("sleepers", *words)
                self.assert_top(report, kind, words[0], lock)
                self.assert_measured(waited_ns, report)

    def test_a_lock_that_one_thread_keeps_retaking_is_contention(self):
        for name, kind, lock in (("starving_lock", "futex", "word"), ("trying_lock", "sem", "semaphore")):
            with self.subTest(name):
                self.assert_top(self.profile("sleepers", name)[1], kind, name, lock)

    def test_an_idle_pool_is_idle(self):
        for kind in ("cond", "futex", "sem"):
            with self.subTest(kind=kind):
                _, report = self.profile("sleepers", f"{kind}_pool")
                self.assertEqual(self.classes(report, kind), {"idle"})
                self.assertNotIn("thundering_herd", self.warnings(report))

    def test_a_pool_whose_workers_add_jobs_is_not_contention(self):
        for kind in ("cond", "futex", "sem"):
            with self.subTest(kind=kind):
                _, report = self.profile("sleepers", f"{kind}_pool", "subtasks")
                self.assertIn(self.classes(report, kind), ({"idle"}, {"unknown"}))

    def test_a_pool_whose_workers_wake_each_other_to_stop_is_not_contention(self):
        _, report = self.profile("sleepers", "flag_pool", "relay")
        self.assertIn(self.classes(report, "futex"), ({"idle"}, {"unknown"}))

    def test_a_home_made_barrier_is_idle(self):
        self.assertEqual(self.classes(self.profile("sleepers", "phases")[1], "cond"), {"idle"})

    def test_a_broadcast_for_each_job_is_pointed_out(self):
        _, report = self.profile("sleepers", "cond_pool", "broadcast")
        self.assertEqual(self.classes(report, "cond"), {"idle"})
        self.assertIn("thundering_herd", self.warnings(report))
        self.assertRegex(self.spinshim("report").stdout, r"many threads for one job at\s+cond_await")

    def test_users_add_to_the_table(self):
        _, report = self.profile("sleepers", "sem_pool", tools={"SPINSHIM_CONTENTION": "x, sem_l*"})
        self.assertEqual(self.classes(report, "sem"), {"contention"})
        # A wrapper does not hide the function that the row is for.
        tools = {"SPINSHIM_IDLE": "take_turns\r\n", "SPINSHIM_WRAPPERS": "futex_lock"}
        _, report = self.profile("sleepers", "futex_lock", tools=tools)
        self.assertEqual(self.classes(report, "futex"), {"idle"})

    def test_the_standard_library(self):
        _, report = self.profile("standard_locks", "atomic")
        self.assert_top(report, "futex", "in_atomic", "in_atomic::taken")
        _, report = self.profile("standard_locks", "future")
        self.assertEqual(self.classes(report, "futex"), {"idle"})


class Callers(HiddenCase):
    def test_scoped_lock_names_and_blames_its_user(self):
        _, report = self.profile("standard_locks", "scoped")
        top = report["sites"][0]
        self.assertEqual((top["function"], top["estimated"]), ("in_scoped", False))
        self.assertIsNotNone(top["p99_ns"])
        _, report = self.profile("standard_locks", "scoped", SPINSHIM_STACKS="on")
        self.assertEqual({holder["function"] for holder in report["holders"]}, {"in_scoped"})

    def test_through_a_frame_of_varying_size(self):
        _, report = self.profile("sleepers", "elastic_lock", tools={"SPINSHIM_WRAPPERS": "elastic*"})
        self.assertEqual({s["function"] for s in report["sites"] if s["lock"] == "mutex"}, {"take_turns"})

    def test_a_condition_wait_has_a_stack_when_stacks_are_on(self):
        self.profile("sleepers", "cond_lock", SPINSHIM_STACKS="on")
        folded = self.spinshim("report", "--format=folded").stdout
        self.assertRegex(folded, r"work;take_turns;cond_lock\b")

    def test_on_a_coroutines_stack(self):
        waited_ns, report = self.profile("sleepers", "coroutine")
        self.assert_top(report, "futex", "futex_lock", "word")
        self.assert_measured(waited_ns, report)


class FutexBackends(HiddenCase):
    def under_adaptive_ns(self, load, **settings):
        sites = self.profile("sleepers", load, **settings)[1]["sites"]
        sites = [site for site in sites if site["kind"] == "futex"]
        self.assertTrue(sites)
        return sum(value for site in sites for key, value in site.items() if key.endswith("_policy_ns") and value)

    def test_one_applies_only_to_a_lock_and_only_by_name(self):
        self.assertGreater(self.under_adaptive_ns("futex_lock", SPINSHIM_RULES="adaptive --kind futex"), 0)
        self.assertEqual(self.under_adaptive_ns("futex_lock", SPINSHIM_BACKEND="adaptive"), 0)
        for pool in ("flag_pool", "futex_pool"):
            self.assertEqual(self.under_adaptive_ns(pool, SPINSHIM_RULES="adaptive --kind futex"), 0)

    def test_the_lock_works_and_is_measured_under_each(self):
        for backend in BACKENDS:
            with self.subTest(backend):
                waited_ns, report = self.profile("sleepers", "futex_lock", SPINSHIM_RULES=f"{backend} --kind futex")
                self.assert_top(report, "futex", "futex_lock", "word")
                self.assert_measured(waited_ns, report)

    def test_a_word_that_changes_during_the_look_spares_the_sleep(self):
        rule = "ttas:spins=1000000 --kind futex"
        site = self.profile("sleepers", "futex_lock", SPINSHIM_RULES=rule)[1]["sites"][0]
        self.assertEqual(site["class"], "contention")
        with tolerance():
            self.assertLess(site["sleeps"], site["contended"] / 2)


class Glibc(HiddenCase):
    def test_locks_that_can_be_held_are_measured(self):
        for function, lock in (("stream_lock", "stdio stream"), ("list_objects", "dynamic loader")):
            with self.subTest(lock=lock):
                waited_ns, report = self.profile("sleepers", function)
                self.assert_top(report, "libc", function, lock)
                self.assert_measured(waited_ns, report)

    def test_busy_locks_are_named(self):
        names = {"allocate": "malloc arena", "tell_time": "time zone", "draw_number": "random state"}
        for function, lock in names.items():
            with self.subTest(lock=lock):
                _, report = self.profile("sleepers", function, MALLOC_ARENA_MAX="1")
                found = {(s["kind"], s["lock"]) for s in report["sites"] if s["function"] == function}
                self.assertIn(("libc", lock), found)

    def test_its_locks_take_every_backend(self):
        for backend in BACKENDS:
            with self.subTest(backend):
                spec = backend if backend == "native" else f"{backend}:spins=100"
                waited_ns, report = self.profile("sleepers", "stream_lock", SPINSHIM_BACKEND=spec)
                self.assert_top(report, "libc", "stream_lock", "stdio stream")
                self.assert_measured(waited_ns, report)
                self.assertEqual(bool(report["sites"][0]["spins"]), backend != "native")

    def test_they_are_swapped_without_a_profile_too(self):
        for backend, operation in (("native", "FUTEX_WAIT_PRIVATE, 2"), ("ttas", "FUTEX_WAIT_BITSET_PRIVATE, 2")):
            with self.subTest(backend):
                settings = [f"LD_PRELOAD={LIBRARY}", f"SPINSHIM_BACKEND={backend}", "SPINSHIM_PROFILE=off"]
                command = ["strace", "-f", "-e", "futex", "env", *settings, host("sleepers"), "stream_lock"]
                self.assertGreater(run(command).stderr.count(operation), 10)

    def test_a_rule_for_the_kind_selects_them(self):
        for kind, spins in (("libc", True), ("mutex", False)):
            with self.subTest(kind):
                _, report = self.profile("sleepers", "stream_lock", SPINSHIM_RULES=f"ttas --kind {kind}")
                self.assertEqual(bool(report["sites"][0]["spins"]), spins)

    def test_the_relock_after_a_condition_wait_is_contention_on_the_mutex(self):
        for ending, variety, backend in (
            ("signal", "normal", "native"),
            ("signal", "errorcheck", "adaptive"),
            ("time_out", "recursive", "ttas"),
        ):
            with self.subTest(ending=ending, backend=backend):
                waited_ns, report = self.profile("relock", ending, variety, SPINSHIM_BACKEND=backend)
                self.assert_top(report, "mutex", "consume", "queue_lock")
                self.assert_measured(waited_ns, report)
                relock = report["sites"][0]
                self.assertEqual((relock["contended"], bool(relock["spins"])), (1, backend != "native"))
                self.assertEqual(report["holders"][0]["function"], "produce")
                (cond,) = [site for site in report["sites"] if site["kind"] == "cond"]
                self.assertEqual((cond["contended"], cond["timeouts"]), (1, ending == "time_out"))
                self.assertLess(cond["wait_ns"], waited_ns)

    def test_a_cancelled_condition_wait_gets_its_mutex_back(self):
        for backend in ("native", "adaptive"):
            with self.subTest(backend):
                waited_ns, report = self.profile("relock", "cancel", "errorcheck", SPINSHIM_BACKEND=backend)
                self.assertEqual(report["sites"][0]["lock"], "queue_lock")
                self.assert_measured(waited_ns, report)

    def test_a_mutex_that_glibc_waits_for_counts_once(self):
        waited_ns, report = self.profile("sleepers", "elastic_lock", backend="native")
        self.assert_measured(waited_ns, report)

    def test_it_can_be_turned_off(self):
        _, report = self.profile("sleepers", "stream_lock", SPINSHIM_LIBC="off")
        self.assertFalse(self.hook(report, LIBC_HOOK)["attached"])
        self.assertEqual(self.classes(report, "libc"), set())

    def test_it_declines_while_another_thread_runs(self):
        preload = f"{LIBRARY} {host('libearly_thread.so')}"
        _, report = self.profile("sleepers", "stream_lock", LD_PRELOAD=preload)
        self.assertTrue(self.hook(report, LIBC_HOOK)["failed"])
        self.assertIn("a thread was started", self.hook(report, LIBC_HOOK)["reason"])

    def test_the_patched_page_is_still_libcs_and_not_writable(self):
        maps = run(["cat", "/proc/self/maps"], env=self.preloaded()).stdout
        self.assertTrue(self.hook(self.report(), LIBC_HOOK)["attached"])
        executable = [line.split() for line in maps.splitlines() if line.split()[1][2] == "x"]
        self.assertEqual([fields for fields in executable if len(fields) < 6 or "w" in fields[1]], [])


class Passing(HiddenCase):
    def test_syscall_behaves_as_libcs(self):
        self.assertEqual(run([host("passing"), "calls"]).stdout, "ok\n")
        printed, report = self.profile("passing", "calls")
        self.assertEqual(printed, "ok\n")
        self.assertEqual(sum(s["contended"] for s in report["sites"] if s["kind"] == "futex"), 7)

    def test_a_plugin_is_found_by_its_loaders_runpath(self):
        waited_ns, report = self.profile("passing", "plain")
        self.assert_measured(waited_ns, report)
        self.assertEqual([hook for hook in report["hooks"] if hook["failed"]], [])

    def test_a_deeply_bound_plugins_mutex_is_seen(self):
        waited_ns, report = self.profile("passing", "deepbind")
        self.assert_top(report, "mutex", "plugin_work", "plugin_lock")
        self.assert_measured(waited_ns, report)
        self.assertIn("libcontending.so", self.hook(report, "RTLD_DEEPBIND")["reason"])

    def test_a_plugin_in_another_namespace_is_named_as_unseen(self):
        _, report = self.profile("passing", "dlmopen")
        self.assertTrue(self.hook(report, "dlmopen")["failed"])
        self.assertIn("libcontending.so", self.hook(report, "dlmopen")["reason"])
