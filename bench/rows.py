"""The targets. Each is a least ratio to the program without the library; above 1 is better."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from bench import loads
from bench.arms import FIFO_PEERS, PEERS, Arm, preloaded
from tests.support import BACKENDS
from tests.support.postgres import POUND, WAL_POSITION

# Within what the runs of one arm differ by.
LEVEL = 0.97
AHEAD = 1.0
# A target close to 1, or a run that is short and noisy, needs more rounds for a steady median.
CLOSE = 3
START_UP_US = 1000
# Nanoseconds inside and outside the lock.
SHORT = (20, 20)
LONG = (1000, 100)
LIGHT = (100, 5000)


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    load: loads.Load
    targets: Mapping[Arm, float | None]
    peers: Sequence[Arm] = field(default=())
    peer_target: float | None = None  # the least ratio to the best peer
    repeat: int = 1  # multiplies the number of rounds
    most_added: float | None = None  # in the load's unit: a target that is not a ratio


def synthetic_rows(subjects: Sequence[Arm]) -> list[Row]:
    rows = []
    for kind, threaded in (("threaded", True), ("single", False)):
        title = f"Uncontended lock and unlock, {kind if threaded else 'single-threaded'}"
        load = loads.uncontended(threaded)
        targets = dict.fromkeys(subjects, 1.0)
        rows.append(Row(f"uncontended-{kind}", title, load, targets, PEERS, repeat=CLOSE))
    for name, work, target, peer_target in (
        ("short", SHORT, 2.0, AHEAD),
        ("long", LONG, 1.5, LEVEL),
    ):
        for threads in (2, 8, 64):
            title = f"{work[0]} ns sections, {threads} threads"
            peers = PEERS + (FIFO_PEERS if threads <= 8 else ())
            load = loads.sections(threads, *work)
            targets = dict.fromkeys(subjects, target)
            rows.append(Row(f"{name}-{threads}", title, load, targets, peers, peer_target))
    level = dict.fromkeys(subjects, LEVEL)
    for name, title, load in (
        ("light", "Light contention, 2 threads", loads.sections(2, *LIGHT)),
        ("one-cpu", "One CPU, 8 threads", loads.sections(8, *LONG, cpus=1)),
    ):
        rows.append(Row(name, title, load, level, PEERS, repeat=2))
    for name, work in (("short", SHORT), ("long", LONG)):
        title = f"Longest wait, {work[0]} ns sections, 8 threads on 2 cores"
        load = loads.longest_wait(8, *work, cpus=2)
        rows.append(Row(f"wait-{name}", title, load, dict.fromkeys(subjects, 1.0), PEERS))
    return rows


def program_rows(subjects: Sequence[Arm]) -> list[Row]:
    rows = []
    for name, title, make, targets in (
        ("cache", "cache_bench", loads.cache_bench, {2: 2.2, 8: 2.5}),
        ("kyoto", "kccachetest wicked", loads.kccachetest, {2: 2.8, 8: 2.2}),
    ):
        for threads, target in targets.items():
            work = f"{title}, {threads} threads"
            wanted = dict.fromkeys(subjects, target)
            rows.append(Row(f"{name}-{threads}", work, make(threads), wanted, repeat=CLOSE))
    level = dict.fromkeys(subjects, LEVEL)
    rows.append(Row("sysbench", "sysbench threads", loads.sysbench(), level, repeat=CLOSE))
    rows += postgres_rows("", subjects, 3.0, LEVEL)
    rows.append(Row("pgbench", "pgbench, TPC-B, 8 clients", loads.pgbench(8), level, repeat=CLOSE))
    return rows


def postgres_rows(prefix: str, arms: Sequence[Arm], pounding: float, position: float) -> list[Row]:
    rows = []
    for clients in (2, 4, 32):
        title = f"PostgreSQL spinlock pounding, {clients} clients"
        load = loads.pgbench(clients, POUND)
        rows.append(Row(f"{prefix}pound-{clients}", title, load, dict.fromkeys(arms, pounding)))
    title = "PostgreSQL WAL position, 32 clients"
    load = loads.pgbench(32, WAL_POSITION)
    return [*rows, Row(f"{prefix}wal-32", title, load, dict.fromkeys(arms, position), repeat=2)]


def other_backend_rows() -> list[Row]:
    threads = 8 * len(loads.CPUS)
    others = {preloaded(name): 0.25 for name in BACKENDS if name != "adaptive"}
    rows = []
    for name, work in (("short", SHORT), ("long", LONG)):
        title = f"{work[0]} ns sections, {threads} threads"
        load = loads.sections(threads, *work)
        rows.append(Row(f"crowded-{name}", title, load, others, FIFO_PEERS))
    return rows + postgres_rows("backoff-", [preloaded("backoff")], 2.0, 0.95)


def overhead_rows() -> list[Row]:
    plain = preloaded("native")
    heavy = {preloaded("native SPINSHIM_STACKS=on SPINSHIM_PERF=task-clock"): 0.95}
    full = {preloaded("native SPINSHIM_PROFILE=full"): 1 / 3}
    rows = [
        Row(f"overhead-{name}", f"Profiling {title}", load, targets, repeat=CLOSE)
        for name, title, load, targets in (
            ("pgbench", "pgbench, TPC-B, 8 clients", loads.pgbench(8), {plain: 0.99, **heavy}),
            ("cache", "cache_bench, 2 threads", loads.cache_bench(2), {plain: 0.97, **heavy}),
            ("full", "an uncontended lock and unlock", loads.uncontended(True), full),
        )
    ]
    title = "Profiling a run of /bin/true"
    start = Row("overhead-start", title, loads.start_up(), {plain: None}, most_added=START_UP_US)
    return [*rows, start]


def alone_rows(subjects: Sequence[Arm]) -> list[Row]:
    """With one thread there is no contention: a saturated lock can hardly do better than this."""
    return [
        Row(f"alone-{name}", f"{title}, alone", load, dict.fromkeys(subjects))
        for name, title, load in (
            ("short", f"{SHORT[0]} ns sections", loads.sections(1, *SHORT)),
            ("long", f"{LONG[0]} ns sections", loads.sections(1, *LONG)),
            ("cache", "cache_bench", loads.cache_bench(1)),
            ("pound", "PostgreSQL spinlock pounding", loads.pgbench(1, POUND)),
        )
    ]


def all_rows(subjects: Sequence[Arm]) -> list[Row]:
    rows = synthetic_rows(subjects) + program_rows(subjects) + alone_rows(subjects)
    return rows + other_backend_rows() + overhead_rows()
