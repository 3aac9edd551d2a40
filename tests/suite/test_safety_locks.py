"""Locks mean what they mean in glibc, however their waiters are treated."""

from support import host
from support.scenarios import ANY_BACKEND, EACH_BACKEND, KINDS, ScenarioCase, Variant

# Enough spins that a mutex's waiter is still in the queue when it is hit.
LINGERING = [Variant(f"{backend}:spins=200000") for backend in ("ticket", "mcs", "cna")]
# glibc's own rwlock is left locked by a waiter that never comes back.
ABANDONABLE = ("normal", "spin", "s_lock")
ABANDONED_KINDS = [KINDS[variety] for variety in ABANDONABLE]
# What a wait may take of a stack, and what it may when libunwind samples it.
STACK_BYTES = 2048
SAMPLING_STACK_BYTES = 12288


class Meanings(ScenarioCase):
    def test_return_values_are_glibcs(self):
        expected = self.without_library("meanings", "return_values")
        self.assertIn("pthread_mutex_lock(mutex) = 130", expected)  # EOWNERDEAD
        self.scenario(
            ["meanings", "return_values"],
            EACH_BACKEND,
            lambda outcome: self.assertEqual(outcome.stdout.splitlines(), expected.splitlines()),
            kinds=("mutex", "rwlock"),
        )

    def test_exclusion_with_a_process_that_has_no_library(self):
        self.scenario(
            ["meanings", "one_side_without_library", "normal", "spin", "rwlock"],
            EACH_BACKEND + [Variant("ttas:acquire=swap"), Variant("tas:acquire=cas")],
            kinds=("mutex", "spin", "rwlock"),
        )

    def test_trylock_is_atomic_in_a_process_with_one_thread(self):
        self.scenario(["meanings", "trylock_between_processes"], ANY_BACKEND)

    def test_readers_overlap(self):
        self.scenario(["meanings", "readers_overlap"], EACH_BACKEND, kinds=("rwlock",))

    def test_the_preference_of_an_rwlock_holds(self):
        def check(outcome):
            # The preferred writer went straight to glibc, which cannot hold readers back for a
            # writer that spins.
            buckets = [one for site in outcome.sites() for one in site["spin_histogram"]]
            self.assertIn(None, [bucket["le"] for bucket in buckets])

        self.scenario(["meanings", "preference_holds"], EACH_BACKEND, check, ("rwlock",))

    def test_a_lock_may_be_unmapped_right_after_its_unlock(self):
        self.scenario(
            ["meanings", "unmapped_after_unlock", "normal", "recursive", "c11", "spin", "rwlock"],
            EACH_BACKEND,
            kinds=("mutex", "spin", "rwlock"),
        )

    def test_condition_variables(self):
        self.scenario(["loading", "condition_variables"], EACH_BACKEND, kinds=("mutex", "cond"))

    def test_condition_variables_of_the_old_abi(self):
        self.scenario(["loading", "plugin", host("libold_condvar.so")], ANY_BACKEND)

    def test_condition_variables_in_a_library_that_names_no_versions(self):
        self.scenario(["loading", "plugin", host("libunversioned_condvar.so")], ANY_BACKEND)


class Interruptions(ScenarioCase):
    def test_a_signal_handler_waits_inside_another_wait(self):
        self.scenario(
            ["interruptions", "locks_in_handlers", *KINDS], EACH_BACKEND, kinds=KINDS.values()
        )

    def test_a_handler_and_its_thread_both_clear_up_a_wait(self):
        for name in ("handlers_race_with_clearing_up", "handlers_on_a_hidden_stack"):
            with self.subTest(name):
                self.scenario(["interruptions", name], ANY_BACKEND)

    def test_a_coroutines_stack_is_freed_between_two_others(self):
        self.scenario(["interruptions", "freed_coroutine_stack"], ANY_BACKEND)

    def test_longjmp_out_of_a_wait(self):
        self.scenario(
            ["interruptions", "jump_out_of_wait", *ABANDONABLE],
            EACH_BACKEND + LINGERING,
            self.brief_waits(len(ABANDONABLE)),
            ABANDONED_KINDS,
        )

    def test_asynchronous_cancellation_in_a_wait(self):
        self.scenario(
            ["interruptions", "cancel_in_wait", *ABANDONABLE],
            EACH_BACKEND + LINGERING,
            kinds=ABANDONED_KINDS,
        )

    def test_a_wait_is_no_cancellation_point(self):
        self.scenario(
            ["interruptions", "cancel_stays_pending", "normal", "spin", "rwlock"],
            EACH_BACKEND,
            self.brief_waits(3),
        )

    def test_waits_in_tls_destructors_and_after_the_main_thread_has_gone(self):
        self.scenario(["interruptions", "thread_exit"], EACH_BACKEND, self.brief_waits(9))

    def test_killed_and_stopped_waiters_block_nobody(self):
        self.scenario(
            ["lifetimes", "lost_waiters", *ABANDONABLE],
            EACH_BACKEND + LINGERING,
            kinds=ABANDONED_KINDS,
        )


class Stacks(ScenarioCase):
    def test_coroutine_and_signal_stacks_are_not_unwound(self):
        def check(outcome):
            self.brief_waits(4)(outcome)
            self.assertEqual(outcome.sampled_functions(), set())
            self.assertLess(max(map(int, outcome.stdout.split())), STACK_BYTES)

        self.scenario(["interruptions", "borrowed_stacks"], ANY_BACKEND, check)

    def test_a_sampled_wait_takes_no_more_stack_unless_libunwind_has_room(self):
        def check(outcome):
            self.assertIn("marked_wait", outcome.sampled_functions())
            libunwind = outcome.variant.features == "everything"
            self.assertLess(int(outcome.stdout), SAMPLING_STACK_BYTES if libunwind else STACK_BYTES)

        self.scenario(["interruptions", "roomy_stack"], ANY_BACKEND[1:], check)

    def test_a_wait_near_the_end_of_the_smallest_stack(self):
        self.scenario(
            ["interruptions", "smallest_stack", STACK_BYTES], EACH_BACKEND, self.brief_waits(1)
        )


class Forks(ScenarioCase):
    def test_every_kind_of_fork_while_threads_contend(self):
        self.scenario(["lifetimes", "forks"], EACH_BACKEND, self.brief_waits(16), ("mutex", "spin"))

    def test_waiters_vanish_in_a_fork(self):
        self.scenario(["lifetimes", "fork_with_waiters"], EACH_BACKEND, self.brief_waits(10))

    def test_a_reservation_is_orphaned_by_a_fork(self):
        fair = [Variant("adaptive"), Variant("backoff")]
        self.scenario(["lifetimes", "fork_with_a_reservation"], fair, kinds=("spin",))

    def test_a_daemon_that_changes_root_and_drops_privileges(self):
        self.scenario(
            ["lifetimes", "daemonise", self.scratch],
            ANY_BACKEND,
            lambda outcome: self.assertEqual(outcome.stdout, "done\n"),
        )

    def test_2000_threads_at_once(self):
        self.scenario(["lifetimes", "crowd", 2000], ANY_BACKEND, self.brief_waits(2000))
