"""The loads. Each sets up for some arms, and gives a function that measures one of them once."""

import json
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from statistics import median

from bench.arms import STOCK, WORKER, Arm
from tests.support import BUILD, clean_environment, kill_group, run, spawn

CPUS = sorted(os.sched_getaffinity(0))
PROGRAMS = BUILD / "bench-programs"
PASS_MS = 200
# Long enough that the slowest thousandth is dozens of requests.
SERVER_MS = 400


@dataclass(frozen=True)
class Figure:
    unit: str
    lower_is_better: bool = False
    name: str = ""  # where a load has several


RATE = Figure("M/s")
TAIL = Figure("us", True, "p99.9")


@dataclass(frozen=True)
class Conditions:
    segments: Path
    length: float  # multiplies the length of every run

    def environment(self, arm: Arm) -> dict[str, str]:
        return {"SPINSHIM_DIR": str(self.segments), **arm.environment}

    def scaled(self, amount: int) -> int:
        return max(1, round(amount * self.length))

    def output(self, arm: Arm, command: Sequence[object]) -> str:
        environment = {**clean_environment(), **self.environment(arm)}
        words = [*arm.launcher, *map(str, command)]
        # In this session: where the kernel shares CPUs by session, `nice` holds only within one.
        done = subprocess.run(words, capture_output=True, text=True, timeout=300, env=environment)
        if done.returncode != 0:
            raise RuntimeError(f"{arm.name}: {words} gave status {done.returncode}\n{done.stderr}")
        check_loaded(arm, done.stderr)
        return done.stdout

    def figures(self, arm: Arm, command: Sequence[object]) -> dict[str, float]:
        return dict(json.loads(self.output(arm, command)))


def check_loaded(arm: Arm, errors: str) -> None:
    """A preload that fails, or a wrong setting, only complains: the run would measure glibc."""
    if re.search(r"ld\.so|^spinshim: SPINSHIM_", errors, re.MULTILINE):
        raise RuntimeError(f"{arm.name}: {errors.strip()}")


# Gives a value for each of its load's figures.
Measure = Callable[[Arm], Sequence[float]]


@dataclass(frozen=True)
class Load:
    figures: Sequence[Figure]
    prepare: Callable[[Sequence[Arm], Conditions], AbstractContextManager[Measure]]


def simple(measure: Callable[[Arm, Conditions], Sequence[float]], *figures: Figure) -> Load:
    """A load that needs no setting up."""

    @contextmanager
    def prepare(_: Sequence[Arm], conditions: Conditions) -> Iterator[Measure]:
        yield lambda arm: measure(arm, conditions)

    return Load(figures, prepare)


def beside_neighbour(load: Load) -> Load:
    """The same, while another program keeps half of the CPUs busy."""

    @contextmanager
    def prepare(arms: Sequence[Arm], conditions: Conditions) -> Iterator[Measure]:
        with ExitStack() as stack:
            for _ in range(max(1, len(CPUS) // 2)):
                loop = ["setpriv", "--pdeathsig=KILL", "sh", "-c", "while :; do :; done"]
                stack.callback(kill_group, spawn(loop, env=clean_environment()))
            yield stack.enter_context(load.prepare(arms, conditions))

    return Load(load.figures, prepare)


def steadiness(load: Load, runs: int) -> Load:
    @contextmanager
    def prepare(arms: Sequence[Arm], conditions: Conditions) -> Iterator[Measure]:
        with load.prepare(arms, conditions) as measure_once:

            def measure(arm: Arm) -> list[float]:
                rates = [measure_once(arm)[0] for _ in range(runs)]
                return [min(rates) / median(rates)]

            yield measure

    return Load([Figure("of the median", name=f"worst of {runs} runs")], prepare)


@cache
def steps_per_us() -> str:
    return str(run([WORKER, "--calibrate"], env=clean_environment()).stdout.strip())


def cpu_list(cpus: Sequence[int]) -> str:
    return ",".join(map(str, cpus))


def pinned(cpus: int) -> list[str]:
    """What to put before a command to keep it on that many CPUs. 0 is all of them."""
    return ["taskset", "--cpu-list", cpu_list(CPUS[:cpus])] if cpus else []


def point(arm: Arm, conditions: Conditions, options: str, cpus: int = 0) -> dict[str, float]:
    fixed = ["--lock", arm.lock, "--steps-per-us", steps_per_us()]
    return conditions.figures(arm, [*pinned(cpus), arm.program, *fixed, *options.split()])


def uncontended(threaded: bool) -> Load:
    def measure(arm: Arm, conditions: Conditions) -> list[float]:
        options = f"--workload uncontended --workers 1 --ms {conditions.scaled(PASS_MS // 4)}"
        options += "" if threaded else " --processes"
        return [1e9 / point(arm, conditions, options)["ops_per_second"]]

    return simple(measure, Figure("ns", True))


def sections(threads: int, inside: int, outside: int, cpus: int = 0, more: str = "") -> Load:
    def measure(arm: Arm, conditions: Conditions) -> list[float]:
        options = f"--workers {threads} --inside {inside} --outside {outside} {more}"
        options += f" --ms {conditions.scaled(PASS_MS)}"
        return [point(arm, conditions, options, cpus)["ops_per_second"] / 1e6]

    return simple(measure, RATE)


def pinned_main(threads: int, inside: int, outside: int) -> Load:
    """The program starts on one CPU, and only its workers spread over the rest."""
    return sections(threads, inside, outside, cpus=1, more=f"--worker-cpus {cpu_list(CPUS)}")


def longest_wait(threads: int, inside: int, outside: int, cpus: int) -> Load:
    def measure(arm: Arm, conditions: Conditions) -> list[float]:
        options = f"--workers {threads} --inside {inside} --outside {outside}"
        options += f" --ms 0 --latency-ms {conditions.scaled(PASS_MS)}"
        return [point(arm, conditions, options, cpus)["max_ns"] / 1e6]

    return simple(measure, Figure("ms", True, "longest wait"))


def libc_lock(name: str, threads: int, cpus: int = 0) -> Load:
    def measure(arm: Arm, conditions: Conditions) -> list[float]:
        command = [PROGRAMS / "libc_locks", name, threads, conditions.scaled(PASS_MS // 2)]
        return [conditions.figures(arm, [*pinned(cpus), *command])["per_second"] / 1e6]

    return simple(measure, RATE)


def rust_mutex(threads: int, inside: int, outside: int, cpus: int = 0) -> Load:
    def measure(arm: Arm, conditions: Conditions) -> list[float]:
        command = [PROGRAMS / "rust_mutex", threads, inside, outside, conditions.scaled(PASS_MS // 2)]
        return [conditions.figures(arm, [*pinned(cpus), *command])["per_second"] / 1e6]

    return simple(measure, RATE)


def starved_spinner() -> Load:
    def measure(arm: Arm, conditions: Conditions) -> list[float]:
        found = conditions.figures(arm, [PROGRAMS / "starved", conditions.scaled(1000)])
        return [found["per_second"], found["longest_ms"]]

    return simple(measure, Figure("a second", name="turns"), Figure("ms", True, "longest wait"))


def system_call() -> Load:
    def measure(arm: Arm, conditions: Conditions) -> list[float]:
        found = conditions.figures(arm, [PROGRAMS / "system_call", conditions.scaled(20)])
        return [found["other_ns"], found["wake_ns"]]

    return simple(measure, Figure("ns", True, "gettid"), Figure("ns", True, "futex wake"))


@contextmanager
def idle_programs(count: int, environment: dict[str, str]) -> Iterator[None]:
    """Each echoes one byte, to show that it has started, and ends when its input closes."""
    waiting, hold = os.pipe()
    started, announce = os.pipe()
    streams = [(os.POSIX_SPAWN_DUP2, waiting, 0), (os.POSIX_SPAWN_DUP2, announce, 1)]
    command = ["sh", "-c", "echo; read -r _"]
    pids = []
    try:
        for _ in range(count):
            pids.append(os.posix_spawn("/bin/sh", command, environment, file_actions=streams))
            os.read(started, 1)
        yield
    finally:
        for descriptor in (waiting, hold, started, announce):
            os.close(descriptor)
        for pid in pids:
            os.waitpid(pid, 0)


def start_up(live: int) -> Load:
    """Each arm has a folder of its own, with `live` programs running under it."""

    @contextmanager
    def prepare(arms: Sequence[Arm], conditions: Conditions) -> Iterator[Measure]:
        def measure(arm: Arm) -> list[float]:
            count = conditions.scaled(50)
            started = time.perf_counter()
            for _ in range(count):
                os.waitpid(os.posix_spawn("/bin/true", ["true"], environments[arm]), 0)
            return [(time.perf_counter() - started) / count * 1e6]

        with ExitStack() as stack:
            environments = {}
            for arm in arms:
                folder = stack.enter_context(tempfile.TemporaryDirectory(dir=conditions.segments))
                own = replace(conditions, segments=Path(folder))
                own.output(arm, ["true"])
                environments[arm] = own.environment(arm)
                if live and arm.environment:
                    count = min(live, conditions.scaled(live))
                    stack.enter_context(idle_programs(count, environments[arm]))
            yield measure

    return Load([Figure("us", True)], prepare)


def captured(pattern: str, output: str) -> float:
    found = re.search(pattern, output, re.MULTILINE)
    if not found:
        raise RuntimeError(f"nothing matches {pattern} in:\n{output}")
    return float(found[1])


def cache_bench(
    threads: int,
    program: str = "cache_bench -num_shard_bits=0 -value_bytes=64",
    operations: int = 400000,
) -> Load:
    def measure(arm: Arm, conditions: Conditions) -> list[float]:
        command = f"{program} -cache_size=8388608 -threads={threads}"
        command += f" -ops_per_thread={conditions.scaled(operations // threads)}"
        output = conditions.output(arm, command.split())
        return [captured(r"parallel ops/sec = (\d+)", output) / 1e6]

    return simple(measure, RATE)


def allocating_cache(threads: int) -> Load:
    """Its values are too large for malloc's own cache, and arenas are few, as in containers."""
    return cache_bench(threads, "env MALLOC_ARENA_MAX=2 cache_bench -value_bytes=2000", 320000)


def kccachetest(threads: int) -> Load:
    def measure(arm: Arm, conditions: Conditions) -> list[float]:
        command = f"kccachetest wicked -th {threads} -capcnt 10000"
        output = conditions.output(arm, [*command.split(), conditions.scaled(320000 // threads)])
        return [captured(r"^time: ([0-9.]+)\nok$", output)]

    return simple(measure, Figure("s", True))


def sysbench() -> Load:
    def measure(arm: Arm, conditions: Conditions) -> list[float]:
        events = conditions.scaled(1000)
        command = "sysbench threads --threads=8 --thread-locks=2 --thread-yields=100 --time=0"
        output = conditions.output(arm, [*command.split(), f"--events={events}", "run"])
        return [events / captured(r"total time: +([0-9.]+)s", output)]

    return simple(measure, Figure("events/s"))


def db_bench(threads: int) -> Load:
    """Reads from table files through a block cache of one shard, which has one mutex."""

    @contextmanager
    def prepare(_: Sequence[Arm], conditions: Conditions) -> Iterator[Measure]:
        def measure(arm: Arm) -> list[float]:
            options = "--benchmarks=readrandom --use_existing_db --readonly --histogram"
            options += f" --threads={threads} --reads={conditions.scaled(400000 // threads)}"
            output = conditions.output(arm, [*command, *options.split(), "--cache_numshardbits=0"])
            rate = captured(r"^readrandom .* (\d+) ops/sec", output)
            return [rate / 1e6, captured(r"P99\.9: ([0-9.]+)", output)]

        with tempfile.TemporaryDirectory(dir=conditions.segments) as data:
            command = ["db_bench", f"--db={data}", "--num=20000", "--compression_type=none"]
            conditions.output(STOCK, [*command, "--benchmarks=fillseq,compact"])
            yield measure

    return Load([RATE, TAIL], prepare)


def requests(arm: Arm, conditions: Conditions, clients: int, *server: object) -> list[float]:
    command = [PROGRAMS / "requests", clients, conditions.scaled(SERVER_MS), *server]
    found = conditions.figures(arm, command)
    return [found["per_second"], found["p999_us"]]


def request_server(clients: int, lookups: int) -> Load:
    def measure(arm: Arm, conditions: Conditions) -> list[float]:
        return requests(arm, conditions, clients, "own", lookups)

    return simple(measure, Figure("requests/s"), TAIL)


def leveldb_reads(threads: int) -> Load:
    @contextmanager
    def prepare(_: Sequence[Arm], conditions: Conditions) -> Iterator[Measure]:
        with tempfile.TemporaryDirectory(dir=conditions.segments) as data:
            command = [PROGRAMS / "leveldb_reads", data, threads, conditions.scaled(PASS_MS)]
            yield lambda arm: [conditions.figures(arm, command)["per_second"] / 1e6]

    return Load([RATE], prepare)


def sqlite_queries(threads: int) -> Load:
    def measure(arm: Arm, conditions: Conditions) -> list[float]:
        command = [PROGRAMS / "sqlite_queries", threads, conditions.scaled(PASS_MS)]
        return [conditions.figures(arm, command)["per_second"]]

    return simple(measure, Figure("queries/s"))
