"""run.py repeats a test only for a missed tolerance, and only so often."""

import sys

from support import ROOT, Case, run

SUBJECTS = """
import itertools
from support import Case

runs = {name: itertools.count(1) for name in ("once", "always", "wrong", "both", "turns")}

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

    def test_turns(self):
        number = next(runs["turns"])
        for variant in (1, 2, 3):
            with self.subTest(variant):
                self.assertAlmostEqual(int(variant == number), 0, delta=0.1)

    def test_stays(self):
        for figure in (0, 1):
            with self.subTest("one name for both"):
                self.assertAlmostEqual(figure, 0, delta=0.1)

    def test_null(self):
        self.assertFalse(None)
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
                "turns": ["again", "ok"],
                "stays": ["again", "again", "FAILED"],
                "null": ["FAILED"],
            },
        )
        self.assertEqual(
            printed.splitlines()[-2:], ["retries for a missed tolerance: 6", "2 passed, 5 failed"]
        )
