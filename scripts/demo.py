"""`make demo`: two ways of waiting compared, and two incidents explained, in one running server."""

import os
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support import COMMAND, LIBRARY, finish, incidents, kill_group, spawn, wait_until
from tests.support.postgres import POUND, Server, hand_over

NAME = "demo"
CLIENTS = 4
READERS = 5
# The difference is large, so a few short rounds show it.
ROUNDS = 6
INCIDENT = incidents.BY_ADVICE["hot_index_page"]


def say(text: str) -> None:
    print(f"\n== {text}", flush=True)


def spinshim(environment: dict[str, str], *arguments: str) -> None:
    print(f"$ spinshim {shlex.join(arguments)}\n", flush=True)
    # In a session of its own it gets one request to stop, from here, however the demo ends.
    with subprocess.Popen([COMMAND, *arguments], env=environment, start_new_session=True) as child:
        try:
            status = child.wait()
        finally:
            child.terminate()
            child.wait()
    if status != 0:
        raise RuntimeError(f"spinshim {arguments[0]} failed")


def explain_incident(server: Server, environment: dict[str, str]) -> None:
    say(f"Another: {INCIDENT.clients} clients insert into a table, and it is slow. Why?")
    load = spawn(incidents.load_command(server, INCIDENT, 600), env=environment)
    try:
        wait_until(lambda: server.psql(f"select pg_relation_size('{INCIDENT.relation}') > 1e5") == "t", "inserts")
        spinshim(environment, "report", NAME, "--interval", "3s", "--by", "relation")
    finally:
        kill_group(load)


def explain_blocker(server: Server, environment: dict[str, str]) -> None:
    say(f"An incident: a job leaves its transaction open, and an ALTER TABLE and {READERS} readers queue")
    server.psql("create table orders (id int)")

    def until(condition: str, count: int) -> None:
        sessions = f"select count(*) from pg_stat_activity where {condition}"
        wait_until(lambda: int(server.psql(sessions)) == count, condition)

    job = spawn([server.bindir / "psql", "-X"], stdin=subprocess.PIPE, env={**environment, "PGAPPNAME": "cron"})
    clients = []
    try:
        job.stdin.write("begin;\nselect * from orders where id = 7;\nselect now();\n")
        job.stdin.flush()
        until("state = 'idle in transaction' and query = 'select now();'", 1)
        for sql in ["alter table orders add note text"] + READERS * ["select count(*) from orders"]:
            clients.append(spawn(server.psql_command(sql), env=environment))
            until("wait_event = 'relation'", len(clients))
        time.sleep(1)
        kill_group(job)
        for client in clients:
            finish(client)
    finally:
        for client in (job, *clients):
            kill_group(client)
    say("It is over, and those sessions have gone. Who was to blame?")
    spinshim(environment, "report", NAME, "--top", "3")


def demonstrate(segments: str) -> None:
    say(f"Starting an unmodified PostgreSQL on a private socket, with LD_PRELOAD={LIBRARY.name}")
    settings = {"LD_PRELOAD": str(LIBRARY), "SPINSHIM_DIR": segments, "SPINSHIM_NAME": NAME}
    with Server(settings, settings=incidents.SETTINGS) as server:
        server.load_extension()
        incidents.prepare(server, INCIDENT)
        print(server.psql("select version()"))
        script = Path(server.folder) / "pound.sql"
        script.write_text(f"{POUND}\n")
        environment = {
            **server.client_environment(),
            "SPINSHIM_DIR": segments,
            "PATH": f"{server.bindir}:{os.environ.get('PATH', os.defpath)}",
        }

        say(f"{CLIENTS} clients pound one spinlock: stock's own algorithm (native) against backoff")
        arms = f"-b native -b backoff --target {NAME} --rounds {ROUNDS}"
        load = f"pgbench -n -f {script} -c {CLIENTS} -j 2 -T 1"
        spinshim(environment, "ab", *arms.split(), "--", *load.split())

        explain_blocker(server, environment)
        explain_incident(server, environment)


def main() -> int:
    for request in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(request, signal.default_int_handler)
    try:
        with tempfile.TemporaryDirectory(prefix="spinshim-demo-", dir="/dev/shm") as segments:
            hand_over(segments)
            demonstrate(segments)
    except KeyboardInterrupt:
        say("Interrupted. The server is stopped and its files are removed.")
        return 1
    except (AssertionError, OSError, RuntimeError) as error:
        print(f"demo: {error}", file=sys.stderr)
        return 1
    say("The server is stopped and its files are removed. docs/postgresql.md shows how to do this on yours.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
