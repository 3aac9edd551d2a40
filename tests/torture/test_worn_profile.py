"""One PostgreSQL profile of the default size, after more variety than a year would bring."""

import resource
import subprocess

from support import finish, kill_group, wait_until
from support.postgres import build_extension, reachable
from support.postgres_case import PostgresCase

NAMES, SHAPES, SITES = 1_000_000, 100_000, 20_000
SESSIONS = 20
WAITS = "\nWAIT" * 100
SOURCE = """
#include "postgres.h"
#include "fmgr.h"
#include <pthread.h>
#include <sys/prctl.h>
PG_MODULE_MAGIC;
PG_FUNCTION_INFO_V1(wear);
static pthread_mutex_t held = PTHREAD_MUTEX_INITIALIZER;
static const struct timespec long_ago;
static volatile int sink;
#define WAIT sink = pthread_mutex_timedlock(&held, &long_ago);
%s
Datum wear(PG_FUNCTION_ARGS)
{
    char name[16];
    pthread_mutex_lock(&held);
    for (int i = 0; i < PG_GETARG_INT32(0); i++) {
        snprintf(name, sizeof name, "job %%d", i);
        prctl(PR_SET_NAME, name);
        WAIT
    }
    %s
    pthread_mutex_unlock(&held);
    PG_RETURN_VOID();
}
"""


def shape(number):
    """A query whose id no other number gives."""
    types = ("int2", "int4", "int8", "text", "bool", "oid", "name", "date", "time", "uuid")
    columns = ", ".join(f"null::{types[int(digit)]}" for digit in f"{number:05}")
    return f"select pg_advisory_lock(1), {columns};\n"


class WornProfile(PostgresCase):
    def hold(self, server, sql):
        psql = [server.bindir / "psql", "-XqAt"]
        session = self.start(psql, stdin=subprocess.PIPE, env=server.client_environment())
        print(sql, "select 'held';", file=session.stdin, flush=True)
        while session.stdout.readline() not in ("held\n", ""):
            continue
        return session

    def wear_names_and_sites(self, server):
        parts = [f"part_{number}" for number in range(SITES // 100)]
        bodies = [f"__attribute__((noipa)) void {name}(void) {{{WAITS}}}" for name in parts]
        source, library = self.scratch / "wear.c", self.scratch / "wear.so"
        source.write_text(SOURCE % ("\n".join(bodies), "".join(f"{name}();" for name in parts)))
        build_extension(library, server.headers(), source=source)
        path = reachable(library, server.folder)
        server.psql(f"create function wear(int) returns void as '{path}' language c")
        server.psql(f"select wear({NAMES})", timeout=600)

    def wear_queries(self, server):
        holder = self.hold(server, "select pg_advisory_lock(1);")
        clients = []
        for first in range(SESSIONS):
            script = self.scratch / f"{first}.sql"
            script.write_text("set lock_timeout = 2;" + "".join(map(shape, range(first, SHAPES, SESSIONS))))
            command = [server.bindir / "psql", "-Xq", "--file", script]
            clients.append(self.start(command, env=server.client_environment(), stderr=subprocess.DEVNULL))
        for client in clients:
            finish(client, timeout=900)
        kill_group(holder)

    def test_a_new_incident_is_named_in_full(self):
        settings = {"compute_query_id": "on", "log_min_messages": "fatal"}
        server = self.server(self.shim(), settings=settings)
        (segment,) = [path for path in self.segments.iterdir() if f".{server.pid}." in path.name]
        size = segment.stat().st_size
        self.wear_names_and_sites(server)
        self.wear_queries(server)

        server.psql("create table orders (id int primary key); insert into orders values (1)")
        holder = self.hold(server, "begin; update orders set id = 1;")
        waiter = self.start_client(server, server.psql_command("delete from orders"))
        old = "select query_id from pg_stat_activity where query = 'delete from orders'"
        old += " and wait_event_type = 'Lock' and query_start < now() - interval '1 s'"
        query = wait_until(lambda: server.psql(old), "the incident")
        kill_group(holder)
        finish(waiter)

        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        report = self.report(server.pid, "--all")
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
        print(f"count   {report['contended']} waits, {len(report['sites'])} sites, {cpu:.2f} s of CPU")
        (site,) = [site for site in report["sites"] if site["lock"] == "transactionid"]
        (detail,) = [detail for detail in site["details"] if detail["role"] == "waiter"]
        oid = int(server.psql("select 'orders'::regclass::oid"))
        self.assertEqual((detail["thread_name"], detail["query_id"]), ("postgres", query))
        self.assertIn(oid, [relation["oid"] for relation in report["postgres"]["relations"]])
        self.assertTrue(site["function"])
        mutexes = sum(site["contended"] for site in report["sites"] if site["kind"] == "mutex")
        self.assertEqual((mutexes, report["dropped"], report["dropped_details"]), (NAMES + SITES, 0, 0))
        advisory = sum(site["contended"] for site in report["sites"] if site["lock"] == "advisory")
        self.assertGreater(advisory, 0.95 * SHAPES)
        self.assertEqual(segment.stat().st_size, size)
