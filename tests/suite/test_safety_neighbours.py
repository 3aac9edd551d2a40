"""Other libraries in the same process, and the hazards of unwinding."""

import ctypes.util
import platform

from support import LIBRARY, host
from support.scenarios import ANY_BACKEND, EACH_BACKEND, ScenarioCase, Variant, variants

UNWINDERS = [Variant("adaptive", "everything"), Variant("adaptive", "live")]


class Libraries(ScenarioCase):
    def in_either_order(self, other, words, chosen, check=None, **options):
        for preload in (f"{LIBRARY} {other}", f"{other} {LIBRARY}"):
            with self.subTest(preload):
                self.scenario(words, chosen, check, LD_PRELOAD=preload, **options)

    def test_another_constructor_locks_first(self):
        words = ["loading", "contests", "normal"]
        self.in_either_order(host("libeager.so"), words, ANY_BACKEND, unhooked=True)

    def allocator(self, name, symbol):
        library = ctypes.util.find_library(name) or self.skipTest(f"{name} is not installed")
        words = ["loading", "busy_allocator", symbol]
        self.in_either_order(library, words, EACH_BACKEND, self.brief_waits(6))

    def test_jemalloc(self):
        self.allocator("jemalloc", "mallctl")

    def test_tcmalloc(self):
        self.allocator("tcmalloc_minimal", "tc_malloc")

    def test_a_second_interposer(self):
        other = host("libsecond_interposer.so")
        words = ["loading", "contests", "normal", "spin", "rwlock"]
        kinds = ("mutex", "spin", "rwlock")

        def is_chained(outcome):
            self.assertIn(other.name, outcome.hook("pthread_mutex_lock")["reason"])

        def is_attached(outcome):
            self.assertTrue(outcome.hook("pthread_mutex_lock")["attached"])

        in_front = f"{LIBRARY} {other}"
        self.scenario(words, ANY_BACKEND, is_chained, kinds, unhooked=True, LD_PRELOAD=in_front)
        self.scenario(words, ANY_BACKEND, is_attached, kinds, LD_PRELOAD=f"{other} {LIBRARY}")

    def test_no_allocation_and_no_interposed_clock(self):
        def check(outcome):
            at_start, on_lock_paths = map(int, outcome.stdout.split())
            self.assertEqual(on_lock_paths, 0)
            # Loading libunwind allocates, which shows that the spy sees.
            self.assertEqual(at_start > 0, "with libunwind" in str(outcome.profile["hooks"]))

        preload = f"{LIBRARY} {host('libspy.so')}"
        self.scenario(["loading", "spied_on"], EACH_BACKEND, check, LD_PRELOAD=preload)


class Unwinding(ScenarioCase):
    """errno, cancellation and allocation are checked with both unwinders in other tests too."""

    def sampled(self, function):
        def check(outcome):
            self.assertIn(function, outcome.sampled_functions())
            notes = str(outcome.profile["hooks"])
            # In a container there is a filter from the start, and libunwind is never loaded.
            if platform.machine() == "x86_64" and "seccomp" not in notes:
                self.assertEqual("with libunwind" in notes, outcome.variant.features == "everything")

        return check

    def test_a_cxx_plugin_throws_cancels_and_exits_threads(self):
        words = ["loading", "plugin", host("libcxx_plugin.so")]
        self.scenario(words, variants(["native", "mcs"], ["default"]), kinds=("mutex", "cond"))
        self.scenario(words, UNWINDERS, self.sampled("plugin"), ("mutex", "cond"))

    def test_the_host_closes_every_descriptor_and_opens_files(self):
        self.scenario(["resources", "reused_descriptors"], UNWINDERS, self.sampled("compete"))
        self.scenario(["resources", "reused_descriptors"], [Variant("native")])

    def test_a_fork_while_the_loader_is_locked(self):
        def check(outcome):
            self.brief_waits(2)(outcome)
            self.sampled("wait_briefly")(outcome)

        self.scenario(["loading", "fork_with_loader_locked"], UNWINDERS, check)

    def test_contention_during_dlopen_and_dlclose(self):
        words = ["loading", "loading_and_unloading", host("libeager.so")]
        self.scenario(words, UNWINDERS, self.sampled("pass"))
        self.scenario(words, [Variant("native")])

    def test_generated_code_with_registered_frames(self):
        self.scenario(["loading", "generated_code"], UNWINDERS, self.sampled("wait_and_trace"))

    def test_a_wrong_unwind_table(self):
        self.scenario(["loading", "wrong_unwind_table"], UNWINDERS, self.sampled("brief_wait"))
