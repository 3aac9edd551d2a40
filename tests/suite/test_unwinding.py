"""Stacks that are hard to take, with stacks switched on in a running program."""

from support import host
from support.scenarios import ScenarioCase, Variant

LIVE = [Variant("native", "live")]


class Frames(ScenarioCase):
    def test_a_stack_goes_on_past_a_signal_handler_and_a_realigned_frame(self):
        def check(outcome):
            expected = {"in_handler", "realigned", "handler_and_realignment", "main"}
            self.assertLessEqual(expected, outcome.sampled_functions())

        self.scenario(["odd_frames", "handler_and_realignment"], LIVE, check)

    def test_a_table_that_gives_a_wrong_frame_address(self):
        def check(outcome):
            self.brief_waits(2)(outcome)
            self.assertIn("brief_wait", outcome.sampled_functions())

        self.scenario(["odd_frames", "wrong_frame_address"], LIVE, check)

    def test_a_table_that_points_outside_its_binary(self):
        self.scenario(["odd_frames", "damaged_index"], [Variant("native"), *LIVE], self.brief_waits(1))

    def test_a_library_is_unloaded_while_its_lock_is_being_named(self):
        words = ["odd_frames", "unloaded_after_release", host("libown_lock.so")]
        self.scenario(words, [Variant("native"), *LIVE])
