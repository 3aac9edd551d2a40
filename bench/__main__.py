"""Measures spinshim against its targets: medians of interleaved runs, as Markdown tables."""

import argparse
import json
import random
import sys
import tempfile
import time
from collections.abc import Sequence
from fnmatch import fnmatch
from pathlib import Path

from bench.arms import STOCK, Arm, preloaded
from bench.loads import Conditions
from bench.rows import Row, all_rows
from bench.tables import Result, peer_table, target_table
from tests.support import LIBRARY


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="make bench BENCH=",
        description=__doc__,
        epilog="rows: " + " ".join(row.name for row in all_rows([])),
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
        "-l", "--library", action="append", type=Path, help="a build to test; may be repeated"
    )
    parser.add_argument(
        "-r", "--rounds", type=int, default=5, help="a target near 1 gets 2 or 3 times as many"
    )
    parser.add_argument("--length", type=float, default=1, help="multiplies the length of each run")
    parser.add_argument("--no-peers", action="store_true", help="compare with stock only")
    parser.add_argument("--json", type=Path, help="also write every run to this file")
    return parser


def measure(row: Row, arms: Sequence[Arm], rounds: int, conditions: Conditions) -> Result:
    runs: dict[Arm, list[float]] = {arm: [] for arm in arms}
    with row.load.prepare(arms, conditions) as measure_once:
        for arm in (STOCK, *row.targets):  # warms the caches, the servers and the CPUs
            measure_once(arm)
        for _ in range(rounds):
            for arm in random.sample(arms, len(arms)):
                runs[arm].append(measure_once(arm))
    return Result(row, runs)


def choose_rows(parser: argparse.ArgumentParser, options: argparse.Namespace) -> list[Row]:
    libraries = options.library or [LIBRARY]
    for library in libraries:
        if not library.is_file():
            parser.error(f"no library at {library}")
    rows = all_rows(
        [
            preloaded(backend, library.resolve(), f"({library})" if len(libraries) > 1 else "")
            for library in libraries
            for backend in options.backend or ["adaptive"]
        ]
    )
    patterns = options.rows or ["*"]
    for pattern in patterns:
        if not any(fnmatch(row.name, pattern) for row in rows):
            parser.error(f"no row matches {pattern}; --help lists them")
    return [row for row in rows if any(fnmatch(row.name, pattern) for pattern in patterns)]


def main() -> int:
    parser = make_parser()
    options = parser.parse_intermixed_args()
    if options.rounds < 1 or options.length <= 0:
        parser.error("--rounds and --length must be above 0")
    rows = choose_rows(parser, options)
    results = []
    with tempfile.TemporaryDirectory(prefix="spinshim-bench-", dir="/dev/shm") as segments:
        Path(segments).chmod(0o1777)  # under root, PostgreSQL runs as another user
        conditions = Conditions(Path(segments), options.length)
        for number, row in enumerate(rows, 1):
            print(f"[{number}/{len(rows)}] {row.name}", end=" ", file=sys.stderr, flush=True)
            arms = [STOCK, *row.targets, *(() if options.no_peers else row.peers)]
            started = time.monotonic()
            try:
                results.append(measure(row, arms, options.rounds * row.repeat, conditions))
                print(f"({time.monotonic() - started:.0f} s)", file=sys.stderr)
            except (AssertionError, OSError, RuntimeError) as error:
                print(f"failed: {error}", file=sys.stderr)
            except KeyboardInterrupt:
                print("interrupted", file=sys.stderr)
                break
    print(target_table(results), peer_table(results), sep="\n", end="")
    if options.json:
        runs = {r.row.name: {arm.name: runs for arm, runs in r.runs.items()} for r in results}
        options.json.write_text(json.dumps(runs, indent=1) + "\n")
    return 0 if len(results) == len(rows) else 1


if __name__ == "__main__":
    sys.exit(main())
