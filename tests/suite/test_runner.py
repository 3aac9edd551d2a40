"""run.py repeats a test only for a missed tolerance, and only so often."""

import sys

from support import ROOT, Case, run

SUBJECTS = """
import itertools
from support import Case

runs = {name: itertools.count(1) for name in ("once", "always", "wrong", "both")}

class Subjects(Case):
    def test_once(self):
        with self.subTest():
            self.assertAlmostEqual(next(runs["once"]), 2, delta=0.1)

    def test_always(self):
        self.assertAlmostEqual(next(runs["always"]), 4, delta=0.1)

    def test_wrong(self):
        self.assertEqual(next(runs["wrong"]), 2)

    def test_both(self):
        number = next(runs["both"])
        with self.subTest():
            self.assertAlmostEqual(number, 2, delta=0.1)
        self.assertEqual(number, 2)
"""


class Runner(Case):
    def test_only_a_missed_tolerance_is_tried_again(self):
        (self.scratch / "test_subjects.py").write_text(SUBJECTS)
        printed = run([sys.executable, ROOT / "tests/run.py", "--tier", self.scratch], status=1).stdout
        outcomes = {}
        for words in map(str.split, printed.splitlines()):
            if words[:1] in (["ok"], ["again"], ["FAILED"]):
                outcomes.setdefault(words[1].rpartition("_")[2], []).append(words[0])
        self.assertEqual(
            outcomes,
            {
                "once": ["again", "ok"],
                "always": ["again", "again", "FAILED"],
                "wrong": ["FAILED"],
                "both": ["FAILED"],
            },
        )
        self.assertEqual(printed.splitlines()[-1], "1 passed, 3 failed")
