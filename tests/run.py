#!/usr/bin/env python3
"""Runs the tests: `run.py [--tier FOLDER]... [PATTERN]...`. A pattern is part of a test's name."""

import argparse
import itertools
import multiprocessing
import signal
import sys
import time
import unittest
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from fnmatch import fnmatchcase
from pathlib import Path

from support import Imprecise

TESTS = Path(__file__).resolve().parent
# A wrong figure is wrong in every run, and one that a busy machine spoilt is not.
RUNS_IF_IMPRECISE = 3


class Result(unittest.TestResult):
    """One line a test. A test with failing subtests counts as one failure."""

    def __init__(self, counts, settled, may_repeat):
        super().__init__()
        self.counts = counts
        self.settled = settled  # the subtests that passed in an earlier run
        self.subtests = {}  # whether each passed in this one
        self.started = 0.0
        self.seen = (0, 0, 0)
        self.imprecise = 0  # of the current test's problems
        self.may_repeat = may_repeat
        self.to_repeat = []

    def report(self, test):
        failures, errors, skipped = self.seen
        problems = self.failures[failures:] + self.errors[errors:]
        skips = [reason for which, reason in self.skipped[skipped:] if which is test]
        self.seen = (len(self.failures), len(self.errors), len(self.skipped))
        outcome = "FAILED" if problems else "skipped" if skips else "ok"
        if self.may_repeat and 0 < len(problems) == self.imprecise:
            outcome = "again"
            self.to_repeat.append(type(test)(test.id().rpartition(".")[2]))
        self.counts[outcome] += 1
        self.imprecise = 0
        print(f"{outcome:7} {test.id()} ({time.monotonic() - self.started:.1f} s)", *skips)
        for which, trace in problems:
            print(f"--- {which}\n{trace}")
        sys.stdout.flush()

    def startTest(self, test):
        super().startTest(test)
        self.started = time.monotonic()

    def stopTest(self, test):
        super().stopTest(test)
        self.report(test)

    def addFailure(self, test, err):
        super().addFailure(test, err)
        self.imprecise += err[0] is Imprecise

    def addSubTest(self, test, subtest, err):
        missed = err is not None and err[0] is Imprecise
        self.subtests[subtest.id()] = err is None and self.subtests.get(subtest.id(), True)
        # Otherwise a test of many variants would need a run in which the machine spoils none.
        if not (missed and subtest.id() in self.settled):
            super().addSubTest(test, subtest, err)
            self.imprecise += missed

    # A class or module fixture that fails or skips never reaches stopTest().
    def addError(self, test, err):
        super().addError(test, err)
        if not isinstance(test, unittest.TestCase):
            self.report(test)

    def addSkip(self, test, reason):
        super().addSkip(test, reason)
        if not isinstance(test, unittest.TestCase):
            self.report(test)


def tests_in(suite):
    for test in suite:
        yield from tests_in(test) if isinstance(test, unittest.TestSuite) else [test]


BATCHES = []  # the workers are forks, so they find their tests here


def run_batch(index):
    counts = Counter()
    settled = set()
    tests = BATCHES[index]
    for number in range(1, RUNS_IF_IMPRECISE + 1):
        result = Result(counts, settled, may_repeat=number < RUNS_IF_IMPRECISE)
        unittest.TestSuite(tests).run(result)
        tests = result.to_repeat
        settled |= {name for name, passed in result.subtests.items() if passed}
    return counts


def run_all(tests, jobs):
    """How often each outcome occurred. A class's tests share one process."""
    if jobs == 1:
        BATCHES.append(tests)
        return run_batch(0)
    BATCHES.extend(list(batch) for _, batch in itertools.groupby(tests, type))
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("fork")) as pool:
        return sum(pool.map(run_batch, range(len(BATCHES))), Counter())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tier", action="append", help="a folder of tests/ (default: suite)")
    parser.add_argument("--jobs", type=int, default=1, help="classes of tests to run at once")
    parser.add_argument("patterns", nargs="*")
    arguments = parser.parse_args()
    # A shell's background job ignores SIGINT, and the programs under test would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    suite = unittest.TestSuite()
    for tier in arguments.tier or ["suite"]:
        loader = unittest.TestLoader()
        loader.testNamePatterns = [f"*{pattern}*" for pattern in arguments.patterns] or None
        suite.addTests(loader.discover(str(TESTS / tier)))
    for pattern in arguments.patterns:
        if not any(fnmatchcase(test.id(), f"*{pattern}*") for test in tests_in(suite)):
            print(f"no test matches {pattern}", file=sys.stderr)
            return 2
    counts = run_all(list(tests_in(suite)), arguments.jobs)
    passed, failed, skipped = (counts[outcome] for outcome in ("ok", "FAILED", "skipped"))
    print(f"retries for a missed tolerance: {counts['again']}")
    print(f"{passed} passed, {failed} failed" + (f", {skipped} skipped" if skipped else ""))
    return 0 if passed and not failed else 1


if __name__ == "__main__":
    sys.exit(main())
