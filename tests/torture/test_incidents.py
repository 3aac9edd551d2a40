"""Each classic incident is found and explained, by the command and by the extension's views."""

import json
import re
import subprocess
import time
from dataclasses import replace

from support import ROOT, conda, incidents, tolerance, wait_until
from support.extension import bindir_with_extension
from support.postgres_case import PostgresCase
from support.torture import tell

WINDOW_SECONDS = 4


def advice_texts(major):
    """Each row's cause, with its cure for that version, from the table's source."""
    source = (ROOT / "profile" / "analysis" / "advice_table.c").read_text()
    source = source.replace("END_IDLE_BLOCKERS}", re.search(r'BLOCKERS[\s\\]+(".*")', source)[1] + "}")
    for row in re.sub(r'"\s+"', "", source).split(".cause = ")[1:]:
        cures = [text for since, text in re.findall(r'{(\d+),\s+"(.*?)"}', row) if int(since) <= major]
        yield row.split('"')[1] + " " + cures[-1]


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
        if incident.culprit:
            pid = server.psql("select pid from pg_stat_activity where state like 'idle in%'")
            for piece in (advice, row):
                self.assertIn(f"Session {pid} ", piece["evidence"])
                self.assertNotIn("most to blame", piece["evidence"])
        if incident.query:
            self.check_query(server, incident, report, advice, row)
        else:
            self.assertEqual((advice["query_id"], row["queryid"]), (None, None))
        if incident.relation:
            self.check_relation(server, incident, report, row)
        others = [piece["id"] for piece in report["advice"] if piece is not advice]
        tell(f"{incident.advice} on {report['postgres']['version']}: {advice['evidence']} {others}")

    def check_query(self, server, incident, report, advice, row):
        worst = report["postgres"]["queries"][0]["query_id"]
        self.assertEqual(advice["query_id"], worst)
        self.assertEqual(row["queryid"], int(worst))
        text = server.psql(f"select query from spinshim_queries where queryid = {worst}")
        self.assertIn(incident.query, text)
        self.assertIn(incident.query.split("$$")[0], report["postgres"]["queries"][0]["query"])

    def check_relation(self, server, incident, report, row):
        worst = report["postgres"]["relations"][0]
        name = f"pg_filenode_relation(0, {worst['relfilenode']})"
        name = f"{worst['oid']}::regclass" if worst["oid"] else name
        self.assertEqual(server.psql(f"select {name}"), incident.relation)
        self.assertEqual(worst["name"], f"public.{incident.relation}")
        self.assertEqual(row["relation"], incident.relation)
        first = server.psql("select relation from spinshim_relations limit 1")
        self.assertEqual(first, incident.relation)

    def test_every_cure_can_be_applied(self):
        """Each setting exists, is not the default already, and says whether it needs a restart."""
        server = self.server(
            {}, bindir=self.bindir, settings={"shared_preload_libraries": "pg_stat_statements"}
        )
        rows = server.psql("select json_object_agg(name, s) from pg_settings s")
        settings = json.loads(rows)
        functions = server.psql("select proname || '()' from pg_proc union select relname from pg_class")
        known = {*settings, *functions.split(), "pg_stat_statements", "pg_wal", "pg_subtrans", "pg_xact"}
        changes = {}
        for text in advice_texts(int(settings["server_version_num"]["setting"]) // 10000):
            names = re.findall(r"[a-z]+_\w+(?:\.\w+|\(\))?", text)
            self.assertLessEqual(set(names), known, text)
            for name in set(names) & set(settings):
                setting = settings[name]
                if setting["context"] == "postmaster":
                    self.assertIn("restart", text)
                if value := re.search(rf"{name} = (\w+)", text):
                    self.assertNotEqual(value[1], setting["boot_val"], text)
                    changes[name] = value[1]
                elif setting["vartype"] == "integer":
                    changes[name] = 2 * int(setting["setting"]) or 60000
        self.assertGreater(len(changes), 8)
        for name, value in changes.items():
            server.psql(f"alter system set {name} = {value}")
        server.stop()
        server.start()
        for name, value in changes.items():
            now = server.psql(f"select setting from pg_settings where name = '{name}'")
            self.assertEqual(now, str(value), name)

    def test_one_session_blocked_for_a_fifth_of_the_time_earns_advice(self):
        server = self.start_server({})
        server.psql("create table once as select 0 n")
        time.sleep(6)
        self.start_client(server, server.psql_command("update once set n = 1; select pg_sleep(2)"))
        sleeping = "select count(*) from pg_stat_activity where wait_event = 'PgSleep'"
        wait_until(lambda: server.psql(sleeping) == "1", "the row to be locked")
        server.psql("update once set n = 2")
        self.assertEqual([piece["id"] for piece in self.report(server.pid)["advice"]], ["row_lock"])
        self.assertEqual(server.psql("select id from spinshim_advice"), "row_lock")

    def test_advisory_locks_on_many_keys_are_told_from_the_fast_path_without_query_ids(self):
        server = self.start_server({"compute_query_id": "off"})
        script = (
            "select count(pg_try_advisory_lock_shared(n) and pg_advisory_unlock_shared(n)) "
            "from generate_series(1, 5000) n"
        )
        self.start_load(server, server.pgbench_command("-c32", "-T600", script=script), 32)
        report, rows = self.watch(server)
        for given in (report["advice"], rows):
            self.assertEqual([piece["id"] for piece in given[:1]], ["advisory_lock_rate"])

    def test_a_later_writer_is_not_suspected_of_an_overflow_that_has_ended(self):
        incident = incidents.BY_ADVICE["subtransaction_overflow"]
        server = self.start_server({})
        incidents.prepare(server, incident)
        self.hold(server, incident)
        server.client(*incidents.load_command(server, incident, 8))
        server.psql("select pg_terminate_backend(pid) from pg_stat_activity where state ~ '^idle in'")
        self.hold(server, replace(incident, held="insert into ledger values (0)"))
        pieces = {piece["id"]: piece for piece in self.report(server.pid)["advice"]}
        self.assertNotIn("Session ", pieces["subtransaction_overflow"]["evidence"])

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


for name, each in incidents.BY_ADVICE.items():
    setattr(Incidents, f"test_{name}", lambda self, incident=each: self.check(incident))


class Debian(Incidents, PostgresCase):
    pass


class Conda18(Incidents, PostgresCase):
    def setUp(self):
        super().setUp()
        self.bindir = conda.postgres_bindir(18)
