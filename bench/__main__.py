"""Measures spinshim against glibc and other locks, in interleaved runs, and prints Markdown."""

import argparse
import json
import os
import platform
import random
import re
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from fnmatch import fnmatch
from pathlib import Path
from subprocess import TimeoutExpired

from bench.arms import Arm, preloaded
from bench.loads import CPUS, Conditions
from bench.rows import Row, all_rows
from bench.tables import Result, tables
from tests.support import LIBRARY

# A median needs this many, however little time there is.
LEAST_ROUNDS = 3


def library_at(text: str) -> Path:
    path = Path(text) / LIBRARY.name if Path(text).is_dir() else Path(text)
    if not path.is_file():
        raise argparse.ArgumentTypeError(f"no library at {path}")
    return path.resolve()


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="make bench BENCH=",
        description=__doc__,
        epilog="rows: " + " ".join(row.name for row in all_rows([preloaded("adaptive")])),
    )
    parser.add_argument("rows", nargs="*", help="names or globs, such as 'short-*' (default: all)")
    parser.add_argument(
        "-b",
        "--backend",
        action="append",
        help="the backend under test, with any settings: 'ttas SPINSHIM_PROFILE=off'; "
        "repeat it for more arms (default: adaptive)",
    )
    parser.add_argument(
        "-l", "--library", action="append", type=library_at, help="a build to test; may be repeated"
    )
    parser.add_argument(
        "--against", type=library_at, metavar="BUILD", help="another build, to get a column"
    )
    effort = parser.add_mutually_exclusive_group()
    effort.add_argument("-r", "--rounds", type=int, default=5, help="for each row (default: 5)")
    effort.add_argument("-m", "--minutes", type=float, help="run as many rounds as fit in this")
    parser.add_argument("--length", type=float, default=1, help="multiplies the length of each run")
    parser.add_argument("--no-peers", action="store_true", help="compare with stock only")
    parser.add_argument("--json", type=Path, help="also write every run to this file")
    return parser


def measure(
    row: Row, arms: Sequence[Arm], conditions: Conditions, goes_on: Callable[[int, float], bool]
) -> Result:
    """`goes_on` is told how many rounds are done, and how long the last one took."""
    runs: dict[Arm, list[Sequence[float]]] = {arm: [] for arm in arms}
    with row.load.prepare(arms, conditions) as measure_once:
        if not row.once:
            measure_once(row.subjects[0])  # warms the page cache and the CPUs
        while True:
            started = time.monotonic()
            for arm in random.sample(arms, len(arms)):
                runs[arm].append(measure_once(arm))
            if row.once or not goes_on(len(runs[row.baseline]), time.monotonic() - started):
                return Result(row, runs)


def share_time(rows: Sequence[Row], deadline: float) -> Callable[[int, float], bool]:
    """Gives the first of `rows` its share of the time that is left."""
    now = time.monotonic()
    end = now + (deadline - now) * rows[0].weight / sum(row.weight for row in rows)
    return lambda done, seconds: done < LEAST_ROUNDS or time.monotonic() + seconds < end


def choose_rows(parser: argparse.ArgumentParser, options: argparse.Namespace) -> list[Row]:
    libraries = options.library or [LIBRARY]
    rows = all_rows(
        [
            preloaded(backend, library, f"{backend} ({library})" if len(libraries) > 1 else "")
            for library in libraries
            for backend in options.backend
        ]
    )
    patterns = options.rows or ["*"]
    for pattern in patterns:
        if not any(fnmatch(row.name, pattern) for row in rows):
            parser.error(f"no row matches {pattern}; --help lists them")
    return [row for row in rows if any(fnmatch(row.name, pattern) for pattern in patterns)]


def machine() -> str:
    model = re.search(r"^(?:model name|cpu)\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.M)
    cpu = model[1] if model else platform.machine()
    return f"{len(CPUS)} CPUs ({cpu}), {os.confstr('CS_GNU_LIBC_VERSION')}"


def measure_all(
    rows: Sequence[Row], builds: Sequence[Arm], options: argparse.Namespace, conditions: Conditions
) -> list[Result]:
    deadline = time.monotonic() + 60 * (options.minutes or 0)
    results = []
    for done, row in enumerate(rows):
        print(f"[{done + 1}/{len(rows)}] {row.name}", end=" ", file=sys.stderr, flush=True)
        arms = [row.baseline, *row.subjects, *(() if options.no_peers else row.peers)]
        arms += builds if row.compares_builds else []
        goes_on = share_time(rows[done:], deadline)
        if not options.minutes:
            goes_on = lambda rounds, _: rounds < int(options.rounds)
        started = time.monotonic()
        try:
            results.append(measure(row, arms, conditions, goes_on))
            print(f"({time.monotonic() - started:.0f} s)", file=sys.stderr)
        except (AssertionError, OSError, RuntimeError, TimeoutExpired) as error:
            print(f"failed: {error}", file=sys.stderr)
        except KeyboardInterrupt:
            print("interrupted", file=sys.stderr)
            break
    return results


def main() -> int:
    parser = make_parser()
    options = parser.parse_intermixed_args()
    if min(options.rounds, options.length, 1 if options.minutes is None else options.minutes) <= 0:
        parser.error("--rounds, --minutes and --length must be above 0")
    options.backend = options.backend or ["adaptive"]
    rows = choose_rows(parser, options)
    against = options.against
    builds = [preloaded(options.backend[0], against, "other build")] if against else []
    with tempfile.TemporaryDirectory(prefix="spinshim-bench-", dir="/dev/shm") as segments:
        Path(segments).chmod(0o1777)  # under root, PostgreSQL runs as another user
        results = measure_all(rows, builds, options, Conditions(Path(segments), options.length))
    if results:
        tested = " and ".join(f"`{backend}`" for backend in options.backend)
        heading = f"{tested} on {machine()}. A ratio above 1 is better.\n"
        print(heading, *tables(results, builds), sep="\n", end="")
    if options.json:
        runs = {r.row.name: {arm.name: runs for arm, runs in r.runs.items()} for r in results}
        options.json.write_text(json.dumps(runs, indent=1) + "\n")
    return 0 if len(results) == len(rows) else 1


if __name__ == "__main__":
    sys.exit(main())
