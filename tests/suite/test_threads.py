"""What the library keeps for each thread."""

import re
import sys

from support import LIBRARY, host, run
from support.scenarios import ANY_BACKEND, ScenarioCase, Variant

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

    def test_every_thread_of_a_crowd_has_its_own(self):
        def check(outcome):
            self.brief_waits(3000)(outcome)
            names = {thread["name"]: thread["contended"] for thread in outcome.profile["thread_names"]}
            self.assertEqual(names, {"threads": 3000})

        self.scenario(["threads", "crowd"], ANY_BACKEND, check)

    def test_a_crowd_under_a_filter_that_allows_only_futex(self):
        self.scenario(["threads", "crowd", "confined"], ANY_BACKEND, self.brief_waits(3000))

    def test_it_is_reused_after_a_stack_is_unmapped(self):
        outcome = self.launch([host("threads"), "come_and_go"], NATIVE)
        self.brief_waits(4000)(outcome)
        self.assertLess(int(outcome.stdout), 200)
