"""The rows: which load runs under which arms, and in which table it is shown."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum

from bench import loads, servers
from bench.arms import MUTEXES, SPIN_THEN_PARK, SPINLOCKS, STOCK, Arm, preloaded
from tests.support import BACKENDS, COMMAND
from tests.support.postgres import ADVISORY, POUND, WAL_POSITION

# Nanoseconds inside and outside the lock.
SHORT = (20, 20)
LONG = (1000, 100)
EVEN = (700, 700)
LIGHT = (100, 5000)

LIBC_LOADS = {
    "malloc": "`malloc`, one arena",
    "localtime": "`localtime_r`",
    "random": "`random`",
    "fprintf": "`fprintf`",
    "queue": "A queue with a condition variable",
}


class Table(Enum):
    CONTENDED = "Contended locks"
    TAILS = "Tail latency"
    LIBC = "glibc's own locks"
    FUTEX = "A runtime's futex lock"
    QUIET = "Little or no contention"
    FAIRNESS = "Fairness and steadiness"
    POSTGRES = "PostgreSQL"
    COST = "The cost of profiling"
    BACKENDS = "The other backends"


@dataclass(frozen=True)
class Row:
    table: Table
    name: str
    title: str
    load: loads.Load
    subjects: Sequence[Arm]  # each has a line
    peers: Sequence[Arm] = ()  # each has a column, and competes with the baseline for "best"
    baseline: Arm = STOCK
    weight: float = 1  # multiplies its share of the time; ratios near 1 need more rounds
    once: bool = False  # the load repeats itself
    compares_builds: bool = True


def contended_rows(subjects: Sequence[Arm]) -> Iterator[Row]:
    def row(name: str, title: str, load: loads.Load, peers: Sequence[Arm]) -> Row:
        return Row(Table.CONTENDED, name, title, load, subjects, peers)

    for name, work, counts in (
        ("short", SHORT, (2, 8, 64)),
        ("long", LONG, (2, 8, 64)),
        ("even", EVEN, (16,)),
    ):
        for threads in counts:
            title = f"{work[0]} ns sections, {threads} threads"
            yield row(f"{name}-{threads}", title, loads.sections(threads, *work), MUTEXES)
    title = f"{SHORT[0]} ns sections, 8 threads"
    yield row("pinned", f"{title}, main thread pinned", loads.pinned_main(8, *SHORT), MUTEXES)
    busy = loads.beside_neighbour(loads.sections(8, *SHORT))
    yield row("neighbour", f"{title}, busy neighbour", busy, MUTEXES)
    server = loads.request_server(8, 2)
    for name, title, load in (
        *((f"cache-{n}", f"`cache_bench`, {n} threads", loads.cache_bench(n)) for n in (2, 6, 8)),
        *((f"kyoto-{n}", f"`kccachetest`, {n} threads", loads.kccachetest(n)) for n in (2, 8)),
        ("arenas", "`cache_bench`, 2 kB values, two arenas", loads.allocating_cache(8)),
        ("sysbench", "`sysbench threads`", loads.sysbench()),
        ("server-8", "Request server, 8 clients", server),
        ("server-16", "Request server, 16 clients, long sections", loads.request_server(16, 40)),
        ("server-neighbour", "Request server, busy neighbour", loads.beside_neighbour(server)),
        ("readrandom", "`db_bench readrandom`, 8 threads", loads.db_bench(8)),
        ("memcached", "memcached, 16 clients", servers.memcached(16)),
        ("leveldb", "LevelDB's `readrandom`, 8 threads", loads.leveldb_reads(8)),
        ("sqlite", "SQLite, 8 threads", loads.sqlite_queries(8)),
        ("haproxy", "HAProxy, TLS handshakes, 4 threads", servers.haproxy(4)),
        ("mariadb", "MariaDB, `oltp_read_write`, 16 clients", servers.mariadb(16)),
    ):
        yield row(name, title, load, [SPIN_THEN_PARK])


def libc_rows(subjects: Sequence[Arm]) -> Iterator[Row]:
    for name, title in LIBC_LOADS.items():
        for variant, words, load in (
            *((str(n), f"{n} threads", loads.libc_lock(name, n)) for n in (2, 6, 32)),
            ("one-cpu", "6 threads on one CPU", loads.libc_lock(name, 6, cpus=1)),
            ("neighbour", "busy neighbour", loads.beside_neighbour(loads.libc_lock(name, 6))),
        ):
            full_name = f"libc-{name}-{variant}"
            yield Row(Table.LIBC, full_name, f"{title}, {words}", load, subjects, weight=0.25)


def futex_rows(subject: Arm) -> Iterator[Row]:
    backend = subject.environment["SPINSHIM_BACKEND"]
    arms = [subject, subject.having("futex locks too", SPINSHIM_RULES=f"{backend} --kind futex")]
    for name, title, load in (
        ("short-2", "20 steps, 2 threads", loads.rust_mutex(2, 20, 20)),
        ("short-8", "20 steps, 8 threads", loads.rust_mutex(8, 20, 20)),
        ("long-8", "1,000 steps, 8 threads", loads.rust_mutex(8, 1000, 100)),
        ("even-8", "10,000 steps, 8 threads", loads.rust_mutex(8, 10000, 10000)),
        ("one-cpu", "1,000 steps, one CPU", loads.rust_mutex(8, 1000, 100, cpus=1)),
    ):
        title = f"Rust's `Mutex`, {title}"
        yield Row(Table.FUTEX, f"rust-{name}", title, load, arms, weight=0.3, compares_builds=False)


def quiet_rows(subjects: Sequence[Arm]) -> Iterator[Row]:
    for name, title, load, weight in (
        ("uncontended-threaded", "Lock and unlock, threaded", loads.uncontended(True), 0.3),
        ("uncontended-single", "Lock and unlock, single-threaded", loads.uncontended(False), 0.3),
        ("light", "Light contention, 2 threads", loads.sections(2, *LIGHT), 0.6),
        ("one-cpu", "One CPU, 8 threads", loads.sections(8, *LONG, cpus=1), 0.6),
    ):
        yield Row(Table.QUIET, name, title, load, subjects, MUTEXES, weight=weight)


def fairness_rows(subjects: Sequence[Arm]) -> Iterator[Row]:
    for name, work in (("short", SHORT), ("long", LONG)):
        title = f"{work[0]} ns sections, 8 threads on 2 CPUs"
        load = loads.longest_wait(8, *work, cpus=2)
        yield Row(Table.FAIRNESS, f"wait-{name}", title, load, subjects, MUTEXES, weight=0.5)
        title = f"{work[0]} ns sections, 64 threads"
        load = loads.steadiness(loads.sections(64, *work), 20)
        name = f"steady-{name}"
        yield Row(Table.FAIRNESS, name, title, load, subjects, once=True, compares_builds=False)
    title = "A spinlock's occasional user"
    yield Row(Table.FAIRNESS, "starved", title, loads.starved_spinner(), subjects, weight=0.5)


def postgres_rows(subjects: Sequence[Arm]) -> Iterator[Row]:
    for name, title, load in (
        *(
            (f"pound-{n}", f"Spinlock pounding, {n} clients", servers.pgbench(n, POUND))
            for n in (2, 4, 32)
        ),
        ("wal-32", "WAL position, 32 clients", servers.pgbench(32, WAL_POSITION)),
        ("pgbench", "TPC-B, 8 clients", servers.pgbench(8)),
    ):
        yield Row(Table.POSTGRES, name, title, load, subjects, weight=1.4)
    backend = subjects[0].environment["SPINSHIM_BACKEND"]
    swapped = subjects[0].having("LWLocks too", SPINSHIM_RULES=f"{backend} --kind lwlock")
    for name, title, load in (
        *(
            (f"advisory-{n}", f"Advisory locks, {n} clients", servers.pgbench(n, ADVISORY))
            for n in (2, 16)
        ),
        ("tpcb", "TPC-B, 8 clients", servers.pgbench(8)),
        ("select", "`pgbench -S`, 8 clients", servers.pgbench(8, builtin="select-only")),
    ):
        name = f"lwlock-{name}"
        yield Row(Table.POSTGRES, name, title, load, [swapped], weight=1.4, compares_builds=False)


def cost_rows(subject: Arm) -> Iterator[Row]:
    native = Arm("native", {**subject.environment, "SPINSHIM_BACKEND": "native"})

    def against_stock(name: str, title: str, load: loads.Load, weight: float) -> Row:
        return Row(Table.COST, name, title, load, [native], weight=weight, compares_builds=False)

    off = subject.having("profiling off", SPINSHIM_PROFILE="off")
    stacks = subject.having("stacks", SPINSHIM_STACKS="on")
    for name, title, load in (
        ("cache-2", "`cache_bench`, 2 threads", loads.cache_bench(2)),
        ("cache-8", "`cache_bench`, 8 threads", loads.cache_bench(8)),
        ("sysbench", "`sysbench threads`", loads.sysbench()),
    ):
        arms = [subject, stacks]
        yield Row(Table.COST, f"cost-{name}", title, load, arms, (), off, compares_builds=False)
    launcher = (str(COMMAND), "run", "--")
    sampled = Arm(f"{subject.name}, sampled by `run`", subject.environment, launcher=launcher)
    for name, title, load in (
        ("cache", "`cache_bench`, 8 threads", loads.cache_bench(8)),
        ("64", f"{LONG[0]} ns sections, 64 threads", loads.sections(64, *LONG)),
    ):
        name = f"cost-sampling-{name}"
        yield Row(Table.COST, name, title, load, [sampled], (), subject, 0.6, compares_builds=False)
    for name, title, builtin in (
        ("cost-select", "A transaction of `pgbench -S`", "select-only"),
        ("cost-tpcb", "A transaction of TPC-B", "tpcb-like"),
    ):
        load = servers.pgbench_instructions(builtin)
        yield Row(Table.COST, name, title, load, [native], once=True, compares_builds=False)
    title = "Advisory locks, 16 clients"
    yield against_stock("cost-advisory", title, servers.pgbench(16, ADVISORY), 1)
    for name, title in LIBC_LOADS.items():
        load = loads.libc_lock(name, 6)
        yield against_stock(f"cost-libc-{name}", f"{title}, 6 threads", load, 0.3)
    title = "A new connection, under `session_preload_libraries`"
    yield against_stock("cost-connect", title, servers.new_connection(), 0.4)
    full = subject.having("`full`", SPINSHIM_PROFILE="full")
    title = "Lock and unlock, threaded"
    load = loads.uncontended(True)
    yield Row(Table.COST, "cost-full", title, load, [full], weight=0.1, compares_builds=False)
    for name, title, load in (
        ("syscall", "`syscall()`", loads.system_call()),
        ("start-0", "Starting `/bin/true`", loads.start_up(0)),
        ("start-2000", "Starting `/bin/true` beside 2,000 programs", loads.start_up(2000)),
    ):
        yield Row(Table.COST, f"cost-{name}", title, load, [subject], weight=0.15)


def backend_rows() -> Iterator[Row]:
    others = [preloaded(name) for name in BACKENDS if name != "adaptive"]
    threads = 4 * len(loads.CPUS)

    def row(name: str, title: str, load: loads.Load, arms: Sequence[Arm]) -> Row:
        return Row(Table.BACKENDS, name, title, load, arms, weight=0.7, compares_builds=False)

    for name, work in (("short", SHORT), ("long", LONG)):
        title = f"{work[0]} ns sections, {threads} threads"
        yield row(f"crowded-{name}", title, loads.sections(threads, *work), [*others, *SPINLOCKS])
    title = "Spinlock pounding, 4 clients"
    yield row("backoff-pound", title, servers.pgbench(4, POUND), [preloaded("backoff")])


def all_rows(subjects: Sequence[Arm]) -> list[Row]:
    return [
        *contended_rows(subjects),
        *libc_rows(subjects),
        *futex_rows(subjects[0]),
        *quiet_rows(subjects),
        *fairness_rows(subjects),
        *postgres_rows(subjects),
        *cost_rows(subjects[0]),
        *backend_rows(),
    ]
