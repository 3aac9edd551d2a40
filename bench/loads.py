"""The loads. Each sets up for some arms, and gives a function that measures one of them once."""

import json
import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from bench.arms import WORKER, Arm
from tests.support import COMMAND, clean_environment, run
from tests.support.postgres import POUND, Server, tps

CPUS = sorted(os.sched_getaffinity(0))
PASS_MS = 200
# Enough branches that eight TPC-B clients do not queue on one row.
PGBENCH_SCALE = 8


@dataclass(frozen=True)
class Conditions:
    segments: Path
    length: float  # multiplies the length of every run

    def environment(self, arm: Arm) -> dict[str, str]:
        return {"SPINSHIM_DIR": str(self.segments), **arm.environment}

    def scaled(self, amount: int) -> int:
        return max(1, round(amount * self.length))

    def output(self, arm: Arm, command: Sequence[object]) -> str:
        done = run(command, timeout=300, env={**clean_environment(), **self.environment(arm)})
        # A preload that fails, or a wrong setting, only complains: the run would measure glibc.
        if re.search("ld.so|spinshim", done.stderr):
            raise RuntimeError(f"{arm.name}: {done.stderr.strip()}")
        return str(done.stdout)


Measure = Callable[[Arm], float]


@dataclass(frozen=True)
class Load:
    unit: str
    lower_is_better: bool
    prepare: Callable[[Sequence[Arm], Conditions], AbstractContextManager[Measure]]


def simple(unit: str, lower_is_better: bool, measure: Callable[[Arm, Conditions], float]) -> Load:
    """A load that needs no setting up."""

    @contextmanager
    def prepare(_: Sequence[Arm], conditions: Conditions) -> Iterator[Measure]:
        yield lambda arm: measure(arm, conditions)

    return Load(unit, lower_is_better, prepare)


@cache
def steps_per_us() -> str:
    return str(run([WORKER, "--calibrate"], env=clean_environment()).stdout.strip())


def point(arm: Arm, conditions: Conditions, options: str, cpus: int = 0) -> dict[str, float]:
    pin = ["taskset", "--cpu-list", ",".join(map(str, CPUS[:cpus]))] if cpus else []
    fixed = ["--lock", arm.lock, "--steps-per-us", steps_per_us()]
    return dict(json.loads(conditions.output(arm, [*pin, arm.program, *fixed, *options.split()])))


def uncontended(threaded: bool) -> Load:
    def measure(arm: Arm, conditions: Conditions) -> float:
        options = f"--workload uncontended --workers 1 --ms {conditions.scaled(PASS_MS // 4)}"
        options += "" if threaded else " --processes"
        return 1e9 / point(arm, conditions, options)["ops_per_second"]

    return simple("ns", True, measure)


def start_up() -> Load:
    def measure(arm: Arm, conditions: Conditions) -> float:
        environment = conditions.environment(arm)
        count = conditions.scaled(200)
        started = time.perf_counter()
        for _ in range(count):
            os.waitpid(os.posix_spawn("/bin/true", ["true"], environment), 0)
        return (time.perf_counter() - started) / count * 1e6

    return simple("us", True, measure)


def sections(threads: int, inside: int, outside: int, cpus: int = 0) -> Load:
    def measure(arm: Arm, conditions: Conditions) -> float:
        options = f"--workers {threads} --inside {inside} --outside {outside}"
        options += f" --ms {conditions.scaled(PASS_MS)}"
        return point(arm, conditions, options, cpus)["ops_per_second"] / 1e6

    return simple("M/s", False, measure)


def longest_wait(threads: int, inside: int, outside: int, cpus: int) -> Load:
    def measure(arm: Arm, conditions: Conditions) -> float:
        options = f"--workers {threads} --inside {inside} --outside {outside}"
        options += f" --ms 0 --latency-ms {conditions.scaled(2 * PASS_MS)}"
        return point(arm, conditions, options, cpus)["max_ns"] / 1e6

    return simple("ms", True, measure)


def program(unit: str, command: str, amount: int, pattern: str, divisor: float = 1) -> Load:
    """`amount` fills the `{}` of `command`, and `pattern` captures the figure."""

    def measure(arm: Arm, conditions: Conditions) -> float:
        output = conditions.output(arm, command.format(conditions.scaled(amount)).split())
        found = re.search(pattern, output, re.MULTILINE)
        if not found:
            raise RuntimeError(f"{command} printed no figure:\n{output}")
        return float(found[1]) / divisor

    return simple(unit, unit == "s", measure)


def cache_bench(threads: int) -> Load:
    command = "cache_bench -num_shard_bits=0 -value_bytes=64 -cache_size=8388608"
    command += f" -threads={threads} -ops_per_thread={{}}"
    return program("M/s", command, 400000 // threads, r"parallel ops/sec = (\d+)", 1e6)


def kccachetest(threads: int) -> Load:
    command = f"kccachetest wicked -th {threads} -capcnt 10000 {{}}"
    return program("s", command, 320000 // threads, r"^time: ([0-9.]+)\nok$")


def sysbench() -> Load:
    command = "sysbench threads --threads=8 --thread-locks=2 --thread-yields=100 --time={} run"
    return program("events", command, 1, r"total number of events: +(\d+)")


def check_attached(server: Server, arm: Arm, conditions: Conditions) -> None:
    """A server that the library could not patch would pass every target near 1."""
    if not arm.environment or arm.environment.get("SPINSHIM_PROFILE") == "off":
        return
    environment = {**clean_environment(), "SPINSHIM_DIR": str(conditions.segments)}
    report = run([COMMAND, "report", "--format", "json", server.pid], env=environment).stdout
    hook = next(hook for hook in json.loads(report)["hooks"] if hook["symbol"] == "s_lock")
    if not hook["attached"]:
        raise RuntimeError(f"{arm.name}: s_lock is not hooked: {hook['reason']}")


def pgbench(clients: int, script: str | None = None) -> Load:
    """Each arm has a server of its own, which is idle while another arm runs."""

    @contextmanager
    def prepare(arms: Sequence[Arm], conditions: Conditions) -> Iterator[Measure]:
        options = [f"--client={clients}", f"--jobs={min(clients, len(CPUS))}"]
        options.append(f"--time={conditions.scaled(1)}")
        with ExitStack() as stack:
            servers = {}
            for arm in arms:
                # Vacuum would run while another arm is being measured.
                server = Server(conditions.environment(arm), settings={"autovacuum": "off"})
                servers[arm] = stack.enter_context(server)
                check_attached(server, arm, conditions)
                if script == POUND:
                    server.load_extension()
                elif script is None:
                    server.pgbench("--initialize", f"--scale={PGBENCH_SCALE}")
            yield lambda arm: float(tps(servers[arm].pgbench(*options, script=script)))

    return Load("tps", False, prepare)
