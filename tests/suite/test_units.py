"""One test for each cmocka program in tests/unit."""

import unittest

from support import BUILD, ROOT, run
from support.installing import make


class Units(unittest.TestCase):
    def test_a_program_is_rebuilt_when_a_source_that_it_tests_changes(self):
        for program, source in (
            ("unit/trial", "backends/adaptive/trial.c"),
            ("hosts/planted", "tests/support/any_lock.c"),
        ):
            target = BUILD / "tests" / program
            plan = make("--dry-run", f"--what-if={source}", f"BUILD={BUILD}", target).stdout
            self.assertIn(f"-o {target} ", plan)


def unit_test(name):
    return lambda self: run([BUILD / "tests" / "unit" / name], timeout=120)


for source in (ROOT / "tests" / "unit").glob("*.c"):
    setattr(Units, f"test_{source.stem}", unit_test(source.stem))
