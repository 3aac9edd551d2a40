"""Each classic incident is found and explained, by the command and by the extension's views."""

import json
import re
import subprocess

from support import conda, incidents, tolerance, wait_until
from support.extension import bindir_with_extension
from support.postgres_case import PostgresCase
from support.torture import tell

WINDOW_SECONDS = 4


class Incidents:
    bindir = None

    def start_server(self, settings):
        settings = {**incidents.SETTINGS, **settings, "spinshim.dir": self.segments}
        settings["shared_preload_libraries"] += ",spinshim"
        server = self.server({}, bindir=bindir_with_extension(self.bindir), settings=settings)
        server.psql("create extension spinshim")
        return server

    def hold(self, server, incident):
        psql = [server.bindir / "psql", "-XqAt", "--set=ON_ERROR_STOP=1", "--output=/dev/null"]
        session = self.start(psql, stdin=subprocess.PIPE, env=server.client_environment())
        session.stdin.write(f"begin; {incident.held};\n\\echo held\n")
        session.stdin.flush()
        self.assertEqual(session.stdout.readline(), "held\n")
        server.psql(incident.meanwhile)

    def start_load(self, server, load, clients):
        self.start_client(server, load)
        connected = "select count(*) from pg_stat_activity where backend_type = 'client backend'"
        wait_until(lambda: int(server.psql(connected)) > clients, "the clients to connect")

    def watch(self, server):
        """The report of a window, and the view's advice about much the same time."""
        server.psql("select spinshim_reset()")
        report = self.report(server.pid, "--interval", f"{WINDOW_SECONDS}s")
        rows = server.psql("select coalesce(json_agg(a), '[]') from spinshim_advice a")
        return report, json.loads(rows)

    def find(self, server, incident):
        report, rows = self.watch(server)
        firsts = [
            next((piece for piece in given if piece["id"] not in incident.behind), {})
            for given in (report["advice"], rows)
        ]
        sites = [(site["lock"], site["function"], site["wait_ns"]) for site in report["sites"][:5]]
        with tolerance():  # which lock is waited for longest is partly up to the scheduler
            self.assertEqual([first.get("id") for first in firsts], [incident.advice] * 2, sites)
        return report, *firsts

    def check(self, incident):
        server = self.start_server(incident.settings)
        incidents.prepare(server, incident)
        if incident.held:
            self.hold(server, incident)
        self.start_load(server, incidents.load_command(server, incident, 600), incident.clients)
        report, advice, row = self.find(server, incident)
        self.assertEqual(advice["text"], row["advice"])
        for piece in (advice, row):
            lock = re.search(r"most of all for (.*?) \(\w+\):", piece["evidence"])[1]
            self.assertRegex(lock, f"^({incident.locks})$")
            self.assertEqual(piece["lock"], None if lock.startswith("a lock in") else lock)
        self.check_names(server, advice["text"])
        if incident.query:
            self.check_query(server, incident, report, advice, row)
        else:
            self.assertEqual((advice["query_id"], row["queryid"]), (None, None))
        if incident.relation:
            self.check_relation(server, incident, report, row)
        others = [piece["id"] for piece in report["advice"] if piece is not advice]
        tell(f"{incident.advice} on {report['postgres']['version']}: {advice['evidence']} {others}")

    def check_names(self, server, text):
        """Each setting and function that the advice names exists in this version."""
        names = server.psql("select name from pg_settings union select proname || '()' from pg_proc")
        known = {*names.split(), "pg_stat_statements", "pg_wal", "pg_subtrans", "pg_xact"}
        self.assertLessEqual(set(re.findall(r"[a-z]+_\w+(?:\.\w+|\(\))?", text)), known)

    def check_query(self, server, incident, report, advice, row):
        worst = report["postgres"]["queries"][0]["query_id"]
        self.assertEqual(advice["query_id"], worst)
        self.assertEqual(row["queryid"], int(worst))
        text = server.psql(f"select query from spinshim_queries where queryid = {worst}")
        self.assertIn(incident.query, text)

    def check_relation(self, server, incident, report, row):
        worst = report["postgres"]["relations"][0]
        name = f"pg_filenode_relation(0, {worst['relfilenode']})"
        name = f"{worst['oid']}::regclass" if worst["oid"] else name
        self.assertEqual(server.psql(f"select {name}"), incident.relation)
        self.assertEqual(row["relation"], incident.relation)
        first = server.psql("select relation from spinshim_relations limit 1")
        self.assertEqual(first, incident.relation)

    def test_a_healthy_server_gets_no_advice(self):
        for options in (["--select-only", "--client=4"], ["--client=2"]):
            with self.subTest(options):
                server = self.start_server({})
                server.pgbench("--initialize", "--scale=2")
                self.start_load(server, server.pgbench_command(*options, "--time=600"), 2)
                report, rows = self.watch(server)
                server.close()
                self.assertEqual(report["advice"], [])
                self.assertEqual(rows, [])

    def test_the_side_effects_of_a_queue_for_rows_get_no_advice(self):
        server = self.start_server({})
        server.pgbench("--initialize")
        self.start_load(server, server.pgbench_command("--client=64", "--time=600"), 64)
        report, rows = self.watch(server)
        for given in ([piece["id"] for piece in each] for each in (report["advice"], rows)):
            self.assertEqual(given[:1], ["row_lock"])
            self.assertFalse({"fast_path_overflow", "hot_lock_partition"} & set(given), given)


for each in incidents.INCIDENTS:
    setattr(Incidents, f"test_{each.advice}", lambda self, incident=each: self.check(incident))


class Debian(Incidents, PostgresCase):
    pass


class Conda18(Incidents, PostgresCase):
    def setUp(self):
        super().setUp()
        self.bindir = conda.postgres_bindir(18)
