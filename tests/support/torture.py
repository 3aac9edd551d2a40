"""What the long tests share."""

import os
from concurrent.futures import ThreadPoolExecutor

from . import BACKENDS, EVERYTHING_ON

# `make torture BACKENDS="mcs adaptive"` narrows these tests.
CHOSEN_BACKENDS = tuple(os.environ.get("TORTURE_BACKENDS", "").split()) or (
    "adaptive:unlock=store",
    *BACKENDS,
)
# Each backend with default settings, and the last one again with every feature on.
VARIANTS = {backend: {"SPINSHIM_BACKEND": backend} for backend in CHOSEN_BACKENDS}
VARIANTS[f"{CHOSEN_BACKENDS[-1]}+everything"] = {**VARIANTS[CHOSEN_BACKENDS[-1]], **EVERYTHING_ON}


def in_parallel(function, items, workers):
    """{item: function(item)}"""
    pool = ThreadPoolExecutor(workers)
    try:
        return dict(zip(items, pool.map(function, items)))
    finally:
        pool.shutdown(cancel_futures=True)


def check_each(case, check, items, workers=1):
    """Runs `check(item)` as a subtest for each item; returns the results of those that pass."""

    def attempt(item):
        try:
            return check(item)
        except Exception as error:  # raised again below, where unittest can see it
            return error

    results = {}
    for item, result in in_parallel(attempt, list(items), workers).items():
        with case.subTest(item):
            if isinstance(result, Exception):
                raise result
            results[item] = result
    return results


def tell(text):
    """Prints a count of what a test covered."""
    print(f"count   {text}", flush=True)
