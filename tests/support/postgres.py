"""A scratch PostgreSQL server on a private socket, for the tests, `make bench` and `make demo`.

    with Server({"LD_PRELOAD": str(LIBRARY), "SPINSHIM_DIR": folder}) as server:
        server.load_extension()
        print(tps(server.pgbench("-c4", "-T3", script=POUND)))

When the caller is root the server runs as `nobody`, who must be able to write to SPINSHIM_DIR.
"""

import hashlib
import os
import pwd
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from . import ROOT, TIMEOUT, clean_environment, run, spawn, wait_until
from .cache import cached

POUND = "select pound_spinlock(50000)"
WAL_POSITION = "select count(pg_current_wal_insert_lsn()) from generate_series(1,20000)"
ADVISORY = (
    "select count(pg_try_advisory_lock_shared(7) and pg_advisory_unlock_shared(7))"
    " from generate_series(1,5000)"
)
# Four sums that TPC-B keeps equal.
BALANCES = """select (select sum(abalance) from pgbench_accounts),
    (select sum(tbalance) from pgbench_tellers), (select sum(bbalance) from pgbench_branches),
    (select sum(delta) from pgbench_history)"""

EXTENSION = ROOT / "tests" / "extension" / "spinshim_test.c"
INITDB_OPTIONS = ("--no-sync", "--auth=trust", "--username=postgres", "--locale=C", "-EUTF8")
SETTINGS = {
    "listen_addresses": "",
    "fsync": "off",
    "jit": "off",
    # Unlike POSIX shared memory, these files go with the folder after a `kill -9`.
    "dynamic_shared_memory_type": "mmap",
}
# The server itself kills children that have ignored an immediate shutdown for five seconds.
STOP_TIMEOUT = 15
# Waits for its input to close, which happens however the caller ends, and then cleans up.
JANITOR = 'read -r _; "$1" stop --mode=immediate --pgdata="$2/data"; rm -rf "$2"'


def default_bindir():
    """$POSTGRES_BINDIR, else the newest server in Debian's layout, else the one on PATH."""
    if chosen := os.environ.get("POSTGRES_BINDIR"):
        return Path(chosen)
    if debian := list(Path("/usr/lib/postgresql").glob("*/bin/postgres")):
        return max(debian, key=lambda program: float(program.parts[-3])).parent
    if found := shutil.which("postgres"):
        return Path(found).resolve().parent
    raise FileNotFoundError("no PostgreSQL server found: install one or set POSTGRES_BINDIR")


def default_major():
    return re.search(r"\d+", run([default_bindir() / "postgres", "--version"]).stdout)[0]


def unprivileged():
    """Options for run() and spawn() that leave root's privileges behind, if we have them."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": [], "cwd": "/"}


def hand_over(path):
    """Gives a file or a tree to the user of unprivileged()."""
    if owner := unprivileged():
        run(["chown", "-R", f"{owner['user']}:{owner['group']}", path])


def reachable(path, folder):
    """`path`, or a copy in `folder` if the user of unprivileged() cannot read it where it is."""
    if run(["test", "-r", path], status=None, **unprivileged()).returncode == 0:
        return Path(path)
    copy = Path(folder) / Path(path).name
    if not copy.exists():
        shutil.copy(path, copy)
        copy.chmod(0o755)
    return copy


def tps(pgbench_output):
    """The throughput that pgbench printed, without the time spent on connecting."""
    return float(re.findall(r"^tps = ([0-9.]+)", pgbench_output, re.MULTILINE)[-1])


def transactions(pgbench_output):
    return int(re.search(r"transactions actually processed: (\d+)", pgbench_output)[1])


def build_extension(output, headers, compiler=None, source=EXTENSION):
    compiler = shlex.split(compiler or os.environ.get("CC", "cc"))
    flags = ["-O2", "-g", "-shared", "-fPIC", "-fno-strict-aliasing", "-fwrapv", "-D_GNU_SOURCE"]
    flags += [f"-isystem{path}" for path in (*headers, EXTENSION.parent)]
    run([*compiler, *flags, "-o", output, source])


class Server:
    """A cluster in a temporary folder. `with` starts it and removes it; so do start() and close().

    `environment` is added to the server's, never to its clients'. `settings` are the server's
    parameters. `command` replaces the `postgres` of `bindir`, to put an emulator in front, say.
    """

    def __init__(self, environment=None, *, bindir=None, settings=None, command=None):
        self.bindir = Path(bindir or default_bindir()).resolve()
        self.command = command or [self.bindir / "postgres"]
        self.environment = dict(environment or {})
        self.settings = {**SETTINGS, **(settings or {})}
        self.process = None
        # Not under $TMPDIR, which may be private to root or too long for a socket's name.
        self.folder = Path(tempfile.mkdtemp(prefix="spinshim-postgres-", dir="/tmp"))
        self.data = self.folder / "data"
        hand_over(self.folder)
        self.janitor = spawn(
            ["sh", "-c", JANITOR, "janitor", self.bindir / "pg_ctl", self.folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=clean_environment(),
            **unprivileged(),
        )

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *_):
        self.close()

    @property
    def pid(self):
        return self.process.pid

    def server_environment(self):
        environment = {**clean_environment(), **self.environment, "LC_ALL": "C"}
        if preload := environment.get("LD_PRELOAD"):
            environment["LD_PRELOAD"] = " ".join(
                str(reachable(library, self.folder)) if "/" in library else library
                for library in re.split("[ :]+", str(preload))
            )
        return environment

    def client_variables(self):
        """What points psql and pgbench at this server."""
        return {"PGHOST": str(self.folder), "PGUSER": "postgres", "PGDATABASE": "postgres"}

    def client_environment(self):
        return {**clean_environment(), **self.client_variables()}

    def options(self):
        settings = {**self.settings, "unix_socket_directories": self.folder}
        return [f"--{name}={value}" for name, value in settings.items()]

    def make_template(self, path):
        fresh = self.folder / "template"
        initdb = [self.bindir / "initdb", *INITDB_OPTIONS, fresh]
        run(initdb, timeout=5 * TIMEOUT, env=clean_environment(), **unprivileged())
        shutil.move(fresh, path)

    def start(self):
        """Starts the server, or starts it again after stop(), and waits until it answers."""
        if not self.data.exists():
            template = cached("data", [self.bindir / "postgres"], self.make_template)
            run(["cp", "-a", template, self.data])
            hand_over(self.data)
        with open(self.folder / "log", "a", encoding="utf-8") as log:
            self.process = spawn(
                [*self.command, "-D", self.data, *self.options()],
                env=self.server_environment(),
                stdout=log,
                stderr=log,
                **unprivileged(),
            )
        self.wait_until_ready()
        return self

    def wait_until_ready(self):
        def ready():
            if self.process.poll() is not None:
                raise AssertionError(f"postgres gave status {self.process.poll()}\n{self.log()}")
            return self.client("pg_isready", status=None).returncode == 0

        wait_until(ready, "postgres to accept connections")

    def stop(self, how=signal.SIGINT):
        """SIGINT is a fast shutdown, SIGQUIT an immediate one. Returns the exit status."""
        if self.process.poll() is None:
            self.process.send_signal(how)
            try:
                self.process.wait(STOP_TIMEOUT)
            except subprocess.TimeoutExpired:
                self.kill()
        return self.process.returncode

    def kill(self):
        """`kill -9` for the postmaster and all its children, each of which has its own session."""
        self.process.send_signal(signal.SIGSTOP)  # so that it neither forks nor reaps
        children = [pid for pid in os.listdir("/proc") if parent_of(pid) == self.pid]
        for child in children:
            os.kill(int(child), signal.SIGKILL)
        self.process.kill()
        self.process.wait()
        wait_until(lambda: not any(map(parent_of, children)), "the server's processes to die")
        # The seventh line names a System V segment, which nothing else would ever remove.
        pid_file = self.data / "postmaster.pid"
        with suppress(OSError, IndexError):
            run(["ipcrm", "-m", pid_file.read_text().splitlines()[6].split()[1]], status=None)
        pid_file.unlink(missing_ok=True)

    def close(self):
        try:
            if self.process:
                self.stop(signal.SIGQUIT)
        finally:
            self.janitor.stdin.close()
            self.janitor.wait()

    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    def client(self, program, *arguments, **options):
        """Runs a program of `bindir` against this server; `options` are run()'s."""
        return run([self.bindir / program, *arguments], env=self.client_environment(), **options)

    def psql_command(self, sql):
        return [self.bindir / "psql", "-XqAt", "--set=ON_ERROR_STOP=1", "--command", sql]

    def psql(self, sql, **options):
        """The rows of the result as text, with `|` between columns."""
        return self.client(*self.psql_command(sql), **options).stdout.strip()

    def pgbench_command(self, *arguments, script=None):
        """To be run in client_environment(). `script` is SQL to run instead of TPC-B."""
        if script:
            path = self.folder / f"{hashlib.sha256(script.encode()).hexdigest()[:8]}.sql"
            path.write_text(f"{script}\n")
            arguments = ("--no-vacuum", f"--file={path}", *arguments)
        return [str(word) for word in (self.bindir / "pgbench", *arguments)]

    def pgbench(self, *arguments, script=None, **options):
        """pgbench's standard output. `pgbench("-i")` makes the TPC-B tables."""
        return self.client(*self.pgbench_command(*arguments, script=script), **options).stdout

    def headers(self):
        return self.client("pg_config", "--includedir-server", "--includedir").stdout.splitlines()

    def load_extension(self, library=None):
        """Declares the functions of tests/extension, built for this server unless given."""
        library = library or cached(
            "spinshim_test.so",
            [self.bindir / "postgres", EXTENSION],
            lambda output: build_extension(output, self.headers()),
        )
        variables = ["--set=ON_ERROR_STOP=1", f"--set=library={reachable(library, self.folder)}"]
        self.client("psql", "-Xq", *variables, "--file", EXTENSION.with_suffix(".sql"))


def parent_of(pid):
    """The parent of a live process; None for a zombie, and for a name that is no process's."""
    try:
        state, parent = Path(f"/proc/{int(pid)}/stat").read_bytes().rpartition(b")")[2].split()[:2]
    except (OSError, ValueError):
        return None
    return None if state == b"Z" else int(parent)
