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
from functools import cache, partial
from pathlib import Path
from statistics import median

from bench.arms import STOCK, WORKER, Arm
from tests.support import BUILD, COMMAND, clean_environment, kill_group, run, spawn, wait_until
from tests.support.postgres import POUND, Server, parent_of, reachable, tps

CPUS = sorted(os.sched_getaffinity(0))
PROGRAMS = BUILD / "bench-programs"
PASS_MS = 200
# Long enough that the slowest thousandth is dozens of requests.
SERVER_MS = 400
# Enough branches that eight TPC-B clients do not queue on one row.
PGBENCH_SCALE = 8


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


def cache_bench(threads: int) -> Load:
    def measure(arm: Arm, conditions: Conditions) -> list[float]:
        command = "cache_bench -num_shard_bits=0 -value_bytes=64 -cache_size=8388608"
        command += f" -threads={threads} -ops_per_thread={conditions.scaled(400000 // threads)}"
        output = conditions.output(arm, command.split())
        return [captured(r"parallel ops/sec = (\d+)", output) / 1e6]

    return simple(measure, RATE)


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


def memcached(clients: int) -> Load:
    """Each arm has a server of its own. The clients run without any preload."""

    @contextmanager
    def prepare(arms: Sequence[Arm], conditions: Conditions) -> Iterator[Measure]:
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/dev/shm")))
            sockets = {arm: folder / f"{number}" for number, arm in enumerate(arms)}
            for arm, socket in sockets.items():
                # The user matters only to root, whom memcached refuses unless it is named.
                command = ["memcached", f"--unix-socket={socket}", "--user=root", "--threads=4"]
                log = socket.with_suffix(".log")
                with open(log, "w", encoding="utf-8") as errors:
                    environment = {**clean_environment(), **conditions.environment(arm)}
                    stack.callback(kill_group, spawn(command, env=environment, stderr=errors))
                wait_until(socket.exists, "memcached to listen")
                check_loaded(arm, log.read_text())
            yield lambda arm: requests(STOCK, conditions, clients, "memcached", sockets[arm])

    return Load([Figure("requests/s"), TAIL], prepare)


def check_attached(server: Server, arm: Arm, conditions: Conditions) -> None:
    """A server that the library could not patch would measure stock PostgreSQL."""
    if not arm.environment or arm.environment.get("SPINSHIM_PROFILE") == "off":
        return
    environment = {**clean_environment(), "SPINSHIM_DIR": str(conditions.segments)}
    report = run([COMMAND, "report", "--format", "json", server.pid], env=environment).stdout
    for hook in json.loads(report)["hooks"]:
        needed = hook["symbol"] in ("s_lock", "postgres", "lwlock", "lwlock holders")
        if needed and not hook["attached"]:
            raise RuntimeError(f"{arm.name}: {hook['symbol']} is not hooked: {hook['reason']}")


def pgbench(clients: int, script: str | None = None, builtin: str = "tpcb-like") -> Load:
    """Each arm has a server of its own, which is idle while another arm runs."""

    @contextmanager
    def prepare(arms: Sequence[Arm], conditions: Conditions) -> Iterator[Measure]:
        def measure(arm: Arm) -> list[float]:
            options = [f"--client={clients}", f"--jobs={min(clients, len(CPUS))}"]
            options.append(f"--time={conditions.scaled(1)}")
            options += [] if script else [f"--builtin={builtin}"]
            rate = float(tps(servers[arm].pgbench(*options, script=script)))
            if script != POUND:
                return [rate]
            alone = servers[arm].pgbench(f"--transactions={conditions.scaled(500)}", script=script)
            return [rate, rate / float(tps(alone))]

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
            yield measure

    share = [Figure("of one client's rate", name="scaling")] if script == POUND else []
    return Load([Figure("tps"), *share], prepare)


def new_connection() -> Load:
    """PostgreSQL itself loads the library, into each new session."""

    @contextmanager
    def prepare(arms: Sequence[Arm], conditions: Conditions) -> Iterator[Measure]:
        def measure(arm: Arm) -> list[float]:
            options = ["--connect", f"--transactions={conditions.scaled(30)}"]
            output = servers[arm].pgbench(*options, script="select 1")
            return [captured(r"average connection time = ([0-9.]+) ms", output)]

        with ExitStack() as stack:
            servers = {}
            for arm in arms:
                environment = conditions.environment(arm)
                library = environment.pop("LD_PRELOAD", None)
                server = Server(environment, settings={"autovacuum": "off"})
                if library:
                    server.settings["session_preload_libraries"] = reachable(library, server.folder)
                servers[arm] = stack.enter_context(server)
            yield measure

    return Load([Figure("ms", True)], prepare)


def select_instructions() -> Load:
    """What a backend executes for a transaction of `pgbench -S`, which timing cannot resolve.

    Two sessions of different lengths are counted, so that the cost of starting one drops out.
    """

    def measure(arm: Arm, conditions: Conditions) -> list[float]:
        transactions = conditions.scaled(400)
        with Server(settings={"autovacuum": "off", "log_connections": "on"}) as server:
            server.pgbench("--initialize")
            server.stop()
            server.environment = conditions.environment(arm)
            counts = f"--callgrind-out-file={server.folder}/counts.%p"
            server.command = ["valgrind", "--quiet", "--tool=callgrind", counts, *server.command]
            server.start()
            check_attached(server, arm, conditions)
            files = []
            # The first session reads the pages that the others need.
            for length in (2 * transactions, transactions, 2 * transactions):
                server.pgbench("-n", "-S", "--random-seed=1", f"--transactions={length}")
                pid = re.findall(r"\[(\d+)\] LOG:  connection authorized", server.log())[-1]
                files.append(server.folder / f"counts.{pid}")
                wait_until(partial(has_ended, pid), "callgrind to write its counts")
            _, short, long = (captured(r"^totals: (\d+)", file.read_text()) for file in files)
        return [(long - short) / transactions]

    def has_ended(pid: str) -> bool:
        return parent_of(pid) is None

    return simple(measure, Figure("instructions", True))
