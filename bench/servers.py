"""Loads on servers. Each arm has its own, idle while another runs. Clients have no preload."""

import json
import re
import shutil
import socket
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from pathlib import Path

from bench.arms import STOCK, Arm
from bench.loads import CPUS, TAIL, Conditions, Figure, Load, Measure
from bench.loads import captured, check_loaded, requests, simple
from tests.support import COMMAND, clean_environment, kill_group, run, spawn, wait_until
from tests.support.postgres import POUND, Server, parent_of, reachable, tps

# Enough branches that eight TPC-B clients do not queue on one row.
PGBENCH_SCALE = 8

HAPROXY_SETTINGS = """
global
    nbthread {threads}
    stats socket {folder}/socket
frontend answers
    mode http
    timeout client 10s
    bind fd@{listener} ssl crt {folder}/certificate
    http-request return status 200 content-type text/plain string ok
"""

# Measures one arm's server once.
Probe = Callable[[], Sequence[float]]


def served(
    serve: Callable[[Arm, Conditions], AbstractContextManager[Probe]], *figures: Figure
) -> Load:
    @contextmanager
    def prepare(arms: Sequence[Arm], conditions: Conditions) -> Iterator[Measure]:
        with ExitStack() as stack:
            probes = {arm: stack.enter_context(serve(arm, conditions)) for arm in arms}
            yield lambda arm: probes[arm]()

    return Load(figures, prepare)


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="spinshim-bench-") as folder:
        yield Path(folder)


@contextmanager
def running(
    arm: Arm, conditions: Conditions, folder: Path, command: list[str], files: Sequence[int] = ()
) -> Iterator[None]:
    """The server is ready when it has made `folder`/socket."""
    log = folder / "log"
    command[0] = shutil.which(command[0], path="/usr/sbin") or command[0]
    environment = {**clean_environment(), **conditions.environment(arm)}
    with open(log, "w", encoding="utf-8") as errors:
        server = spawn(command, env=environment, stdout=errors, stderr=errors, pass_fds=files)
    try:
        wait_until(lambda: (folder / "socket").exists() or server.poll() is not None, command[0])
        if server.poll() is not None:
            raise RuntimeError(f"{arm.name}: {command[0]} ended:\n{log.read_text()}")
        check_loaded(arm, log.read_text())
        yield
    finally:
        kill_group(server)


def memcached(clients: int) -> Load:
    @contextmanager
    def serve(arm: Arm, conditions: Conditions) -> Iterator[Probe]:
        with scratch() as folder:
            # The user matters only to root, whom memcached refuses unless it is named.
            command = ["memcached", f"--unix-socket={folder}/socket", "--user=root", "--threads=4"]
            with running(arm, conditions, folder, command):
                yield lambda: requests(STOCK, conditions, clients, "memcached", folder / "socket")

    return served(serve, Figure("requests/s"), TAIL)


def haproxy(threads: int) -> Load:
    """Each request makes a new TLS connection, for which OpenSSL 3 takes many rwlocks."""

    @contextmanager
    def serve(arm: Arm, conditions: Conditions) -> Iterator[Probe]:
        with scratch() as folder, socket.create_server(("127.0.0.1", 0)) as listener:
            request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
            request += " -subj /CN=localhost -out certificate -keyout certificate.key"
            run(request.split(), cwd=folder, env=clean_environment())
            files = [listener.fileno()]
            settings = HAPROXY_SETTINGS.format(threads=threads, folder=folder, listener=files[0])
            (folder / "settings").write_text(settings)
            load = ["wrk", "--threads=1", "--connections=32", f"--duration={conditions.scaled(1)}"]
            load += ["--header=Connection: close", f"https://127.0.0.1:{listener.getsockname()[1]}"]
            with running(arm, conditions, folder, ["haproxy", "-f", f"{folder}/settings"], files):
                yield lambda: [captured(r"Requests/sec: +([1-9]\S*)", conditions.output(STOCK, load))]

    return served(serve, Figure("requests/s"))


def mariadb(clients: int) -> Load:
    @contextmanager
    def serve(arm: Arm, conditions: Conditions) -> Iterator[Probe]:
        def probe() -> list[float]:
            seconds = f"--time={conditions.scaled(1)}"
            output = conditions.output(STOCK, [*load, f"--threads={clients}", seconds, "run"])
            return [captured(r"transactions: +\d+ +\(([0-9.]+)", output)]

        with scratch() as folder:
            options = ["--no-defaults", f"--datadir={folder}/data", "--innodb-log-file-size=32M"]
            options.append("--innodb-flush-log-at-trx-commit=0")
            install = ["mariadb-install-db", *options, "--auth-root-authentication-method=normal"]
            conditions.output(STOCK, install)
            options += [f"--socket={folder}/socket", "--skip-networking", "--user=root"]
            load = ["sysbench", "oltp_read_write", f"--mysql-socket={folder}/socket"]
            load += ["--mysql-user=root", "--mysql-db=test", "--table-size=10000"]
            with running(arm, conditions, folder, ["mariadbd", *options]):
                conditions.output(STOCK, [*load, "prepare"])
                yield probe

    return served(serve, Figure("tps"))


def check_attached(server: Server, arm: Arm, conditions: Conditions) -> None:
    """A server that the library could not patch would measure stock PostgreSQL."""
    if not arm.environment or arm.environment.get("SPINSHIM_PROFILE") == "off":
        return
    environment = {**clean_environment(), "SPINSHIM_DIR": str(conditions.segments)}
    # Another build's profile may need that build's command.
    beside = Path(arm.environment["LD_PRELOAD"]).with_name(COMMAND.name)
    command = beside if beside.exists() else COMMAND
    report = run([command, "report", "--format", "json", server.pid], env=environment).stdout
    for hook in json.loads(report)["hooks"]:
        needed = hook["symbol"] in ("s_lock", "postgres", "lwlock", "lwlock holders")
        if needed and not hook["attached"]:
            raise RuntimeError(f"{arm.name}: {hook['symbol']} is not hooked: {hook['reason']}")


def pgbench(clients: int, script: str | None = None, builtin: str = "tpcb-like") -> Load:
    @contextmanager
    def serve(arm: Arm, conditions: Conditions) -> Iterator[Probe]:
        def probe() -> list[float]:
            options = [f"--client={clients}", f"--jobs={min(clients, len(CPUS))}"]
            options.append(f"--time={conditions.scaled(1)}")
            options += [] if script else [f"--builtin={builtin}"]
            rate = float(tps(server.pgbench(*options, script=script)))
            if script != POUND:
                return [rate]
            alone = server.pgbench(f"--transactions={conditions.scaled(500)}", script=script)
            return [rate, rate / float(tps(alone))]

        # Vacuum would run while another arm is being measured.
        with Server(conditions.environment(arm), settings={"autovacuum": "off"}) as server:
            check_attached(server, arm, conditions)
            if script == POUND:
                server.load_extension()
            elif script is None:
                server.pgbench("--initialize", f"--scale={PGBENCH_SCALE}")
            yield probe

    share = [Figure("of one client's rate", name="scaling")] if script == POUND else []
    return served(serve, Figure("tps"), *share)


def new_connection() -> Load:
    """PostgreSQL itself loads the library, into each new session."""

    @contextmanager
    def serve(arm: Arm, conditions: Conditions) -> Iterator[Probe]:
        def probe() -> list[float]:
            options = ["--connect", f"--transactions={conditions.scaled(30)}"]
            output = server.pgbench(*options, script="select 1")
            return [captured(r"average connection time = ([0-9.]+) ms", output)]

        environment = conditions.environment(arm)
        library = environment.pop("LD_PRELOAD", None)
        server = Server(environment, settings={"autovacuum": "off"})
        if library:
            server.settings["session_preload_libraries"] = reachable(library, server.folder)
        with server:
            yield probe

    return served(serve, Figure("ms", True))


def pgbench_instructions(builtin: str) -> Load:
    """What a backend executes for one of pgbench's transactions, which timing cannot resolve.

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
                server.pgbench("-n", "-b", builtin, "--random-seed=1", f"--transactions={length}")
                pid = re.findall(r"\[(\d+)\] LOG:  connection authorized", server.log())[-1]
                files.append(server.folder / f"counts.{pid}")
                wait_until(partial(has_ended, pid), "callgrind to write its counts")
            _, short, long = (captured(r"^totals: (\d+)", file.read_text()) for file in files)
        return [(long - short) / transactions]

    def has_ended(pid: str) -> bool:
        return parent_of(pid) is None

    return simple(measure, Figure("instructions", True))
