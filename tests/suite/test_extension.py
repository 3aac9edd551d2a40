"""Loading by PostgreSQL itself, and the extension's views, on a stock server."""

import json
import mmap
import re
import shutil
import struct
import subprocess
from pathlib import Path

from support import LIBRARY, finish, kill_group, wait_until
from support.extension import bindir_with_extension, module_folder
from support.postgres import ADVISORY, reachable
from support.postgres_case import PostgresCase, sites_of

# An index into MainLWLockArray: AutoFile, which only ALTER SYSTEM takes, in every version.
QUIET_LWLOCK = 35
SESSIONS_ONLY = {"shared_preload_libraries": "", "session_preload_libraries": "spinshim"}


class ExtensionCase(PostgresCase):
    bindir = None

    def start_server(self, environment=None, **settings):
        settings = {name.replace("__", "."): value for name, value in settings.items()}
        return self.server(
            environment or {},
            bindir=bindir_with_extension(self.bindir),
            settings={"spinshim.dir": self.segments, "compute_query_id": "on", **settings},
        )

    def configure(self, server, **settings):
        """Adds to postgresql.conf, reloads, and waits until new sessions have the change."""
        loaded = server.psql("select pg_conf_load_time()")
        with open(server.data / "postgresql.conf", "a", encoding="utf-8") as file:
            for name, value in settings.items():
                file.write(f"{name.replace('__', '.')} = '{value}'\n")
        server.psql("select pg_reload_conf()")
        wait_until(lambda: server.psql("select pg_conf_load_time()") != loaded, "the reload")

    def profiles(self):
        return sorted(self.segments.glob("spinshim.*"))

    def rows(self, server, query):
        return json.loads(server.psql(f"select coalesce(json_agg(r), '[]') from ({query}) r"))

    def refusal(self, server, sql):
        return server.client(*server.psql_command(sql), status=1).stderr

    def block(self, server, waiters=1):
        """Leaves sessions waiting for a table. Returns the holder's pid, and what ends it all."""
        server.psql("create table if not exists shelf (n int)")
        psql = [server.bindir / "psql", "-XqAt"]
        holder = self.start(psql, stdin=subprocess.PIPE, env=server.client_environment())
        holder.stdin.write("begin; lock shelf; select pg_backend_pid();\n")
        holder.stdin.flush()
        pid = int(holder.stdout.readline())
        command = server.psql_command("lock shelf in share mode; select 1")
        clients = [self.start_client(server, command) for _ in range(waiters)]
        waiting = "select count(*) from pg_stat_activity where wait_event = 'relation'"
        wait_until(lambda: int(server.psql(waiting)) == waiters, "the sessions to wait")

        def release():
            kill_group(holder)
            for client in clients:
                finish(client)

        return pid, release

    def assert_counts_once(self, server):
        """Three sessions wait for a table, and the server's one profile has three more waits."""

        def waits():
            report = self.report(server.pid)
            self.assertTrue(report["running"])
            self.assert_attached(report)
            sites = sites_of(report, "pg_lock")
            return sum(site["contended"] for site in sites if site["lock"] == "relation")

        server.psql("select 1")
        before = waits()
        self.block(server, 3)[1]()
        self.assertEqual(waits() - before, 3)
        self.assertEqual(len(self.profiles()), 1)


class Loading(ExtensionCase):
    def test_ab_counts_the_cpu_time_of_sessions_that_join_later(self):
        server = self.start_server(**SESSIONS_ONLY)
        self.block(server, waiters=0)  # an idle session, as a pool keeps
        load = server.psql_command("select count(*) from generate_series(1, 1000000)")
        arms = f"-b native -b backoff --target {server.pid} --rounds 2 --warmup 0 --format json"
        environment = {**server.client_environment(), "SPINSHIM_DIR": str(self.segments)}
        result = json.loads(self.spinshim("ab", *arms.split(), "--", *load, env=environment).stdout)
        self.assertGreater(min(run["cpu_ns"] for run in result["runs"]), 0)

    def test_each_name_works_in_shared_preload_libraries(self):
        for name in ("spinshim", "libspinshim.so", reachable(LIBRARY, self.scratch)):
            with self.subTest(name):
                server = self.start_server(shared_preload_libraries=name)
                self.assert_counts_once(server)
                self.assertEqual(server.psql("show spinshim.backend"), "")
                server.close()
                self.profiles()[0].unlink()

    def test_sessions_share_one_profile_after_a_reload(self):
        server = self.start_server()
        self.configure(server, session_preload_libraries="spinshim")
        self.assert_counts_once(server)
        others = "select count(*) from pg_stat_activity where backend_type = 'client backend'"
        wait_until(lambda: server.psql(others) == "1", "the sessions to end")
        # A switch made while no session has the profile mapped must reach the next one.
        self.spinshim("set", server.pid, "backoff")
        self.assert_counts_once(server)
        report = self.report(server.pid)
        self.assertEqual((report["pid"], report["backend"]), (server.pid, "backoff"))
        self.assertIn("sessions_only", [warning["id"] for warning in report["warnings"]])
        server.stop()
        self.assertFalse(self.report(server.pid)["running"])

    def test_later_sessions_need_no_decoder_and_trust_no_altered_plan(self):
        server = self.start_server({"LD_DEBUG": "files"}, **SESSIONS_ONLY)

        def decoders_loaded_by_now():
            for _ in range(3):
                server.psql("select 1")
            return len(re.findall(r"calling init: .*libcapstone", server.log()))

        at_first = decoders_loaded_by_now()
        self.assertEqual(decoders_loaded_by_now(), at_first)
        # Each plan has the address of its function's jump, which lies in the server's code.
        maps = Path(f"/proc/{server.pid}/maps").read_text()
        code = int(re.search(r"(?m)^(\w+)-\w+ r-xp .*/postgres$", maps)[1], 16)
        with open(self.profiles()[0], "r+b") as file, mmap.mmap(file.fileno(), 0) as profile:
            for at in range(0, 2**21, 8):
                address, size = struct.unpack_from("=QQ", profile, at)
                if 0 <= address - code < 2**24 and 4 <= size < 32:
                    profile[at + 16 : at + 20] = bytes(4)
        self.assertEqual(decoders_loaded_by_now(), at_first + 1)
        self.assert_counts_once(server)

    def test_sessions_that_start_together_make_one_profile(self):
        server = self.start_server()
        gate = self.start(
            [server.bindir / "psql", "-XqAt"], stdin=subprocess.PIPE, env=server.client_environment()
        )
        gate.stdin.write("select pg_advisory_lock(1), 'shut';\n")
        gate.stdin.flush()
        gate.stdout.readline()
        load = server.psql_command("select pg_advisory_lock_shared(1); load 'spinshim'")
        clients = [self.start_client(server, load) for _ in range(12)]
        waiting = "select count(*) from pg_locks where not granted"
        wait_until(lambda: server.psql(waiting) == "12", "the sessions to gather")
        kill_group(gate)
        self.assertEqual([finish(client).stderr for client in clients], [""] * 12)
        self.assertEqual(len(self.profiles()), 1)

    def test_every_way_of_loading_at_once_counts_once(self):
        libraries = f"spinshim,libspinshim.so,{reachable(LIBRARY, self.scratch)}"
        server = self.start_server(
            self.shim(),
            shared_preload_libraries=libraries,
            session_preload_libraries=libraries,
            spinshim__backend="ttas",
        )
        self.assert_counts_once(server)
        self.assertEqual(self.report(server.pid)["backend"], "ttas")
        self.assertNotRegex(server.log(), "WARNING|ERROR")

    def test_trouble_stops_neither_the_server_nor_a_login(self):
        alone = self.scratch / "spinshim.so"
        shutil.copy(module_folder(bindir_with_extension(self.bindir)) / "spinshim.so", alone)
        (self.scratch / "libspinshim.so").write_text("not a library")
        for way in ("shared_preload_libraries", "session_preload_libraries"):
            for settings, message in (
                ({way: alone}, "spinshim is not recording"),
                ({way: "spinshim", "spinshim__dir": "/no/such"}, "cannot make a profile in"),
                ({way: "spinshim", "spinshim__backend": "fastest"}, 'unknown backend "fastest"'),
            ):
                with self.subTest(settings):
                    server = self.start_server(**settings)
                    self.assertEqual(server.psql("select 1"), "1")
                    self.assertIn(message, server.log())
                    server.close()

    def test_a_library_that_was_only_opened_changes_nothing(self):
        # Without another module's magic block to go by, the server refuses the library.
        for name in ("utf8_and_iso8859_1.so", "plpgsql.so"):
            module = module_folder(bindir_with_extension(self.bindir)) / name
            module.rename(module.with_suffix(".away"))
            self.addCleanup(module.with_suffix(".away").rename, module)
        server = self.start_server({"SPINSHIM_DIR": str(self.segments)})
        maps = "select pg_read_file('/proc/self/maps', 0, 1000000) ~ 'spinshim\\.[0-9]'"
        result = server.client("psql", "-XqAt", "-cload 'libspinshim.so'", f"-c{maps}")
        self.assertIn("incompatible library", result.stderr)
        self.assertEqual((result.stdout, self.profiles()), ("f\n", []))

    def test_a_reload_applies_a_change_once(self):
        for way in ("shared_preload_libraries", "session_preload_libraries"):
            with self.subTest(way):
                server = self.start_server(**{way: "spinshim"})
                self.configure(server, spinshim__backend=" Backoff ", spinshim__stacks="on")
                report = self.report(server.pid)
                self.assertEqual((report["backend"], report["stacks_on"]), ("backoff", True))
                self.spinshim("set", server.pid, "tas")
                self.configure(server, work_mem="5MB")
                parallel = "force_parallel_mode' or name = 'debug_parallel_query"
                name = server.psql(f"select name from pg_settings where name = '{parallel}'")
                plan = server.psql(f"set {name} = on; explain analyze select count(*) from pg_am")
                self.assertIn("Workers Launched: 1", plan)
                self.assertEqual(self.report(server.pid)["backend"], "tas")
                refusal = self.refusal(server, "alter system set spinshim.size = 'huge'")
                self.assertIn("give a whole number of MiB", refusal)
                server.close()

    def test_new_settings_begin_a_new_profile_for_new_sessions(self):
        server = self.start_server(session_preload_libraries="spinshim")
        server.psql("select 1")
        self.configure(server, spinshim__name="second")
        first = f"postgres.{server.pid}"
        wait_until(lambda: not self.report(first)["running"], "the first profile to end")
        self.assertEqual(self.report(server.pid)["name"], "second")

    def test_a_session_cannot_choose_the_settings(self):
        server = self.start_server(session_preload_libraries="spinshim")
        server.psql("create role guest login")
        options = "dbname=postgres user=guest options='-c spinshim.backend=tas'"
        shown = server.client("psql", "-XqAt", options, "-cselect 1")
        self.assertIn("cannot be changed now", shown.stderr)
        self.assertEqual(self.report(server.pid)["backend"], "native")


class Views(ExtensionCase):
    def start_with_views(self, environment=None, **settings):
        settings.setdefault("shared_preload_libraries", "spinshim,pg_stat_statements")
        server = self.start_server(environment, **settings)
        server.psql("create schema \"Tools\"; create extension spinshim")
        return server

    def test_a_blocked_table_shows_in_every_view(self):
        server = self.start_with_views()
        holder, release = self.block(server, 2)
        waits = self.rows(server, "select * from spinshim_waits")
        self.assertEqual(
            [(w["kind"], w["lock"], w["mode"], w["relation"], w["holder_pids"]) for w in waits],
            [("pg_lock", "relation", "ShareLock", "shelf", [holder])] * 2,
        )
        advice = wait_until(lambda: self.rows(server, "select * from spinshim_advice"), "advice")
        self.assertEqual([(a["id"], a["relation"]) for a in advice], [("table_lock", "shelf")])
        release()
        self.assertEqual(self.rows(server, "select * from spinshim_waits"), [])

        site = self.rows(server, "select * from spinshim_sites")[0]
        relation = self.rows(server, "select * from spinshim_relations")[0]
        query = self.rows(server, "select * from spinshim_queries")[0]
        self.assertEqual((site["lock"], site["waits"]), ("relation", 2))
        self.assertEqual((relation["relation"], relation["waits"]), ("shelf", 2))
        self.assertAlmostEqual(relation["wait_ms"], site["wait_ms"])
        self.assertGreaterEqual(site["wait_ms"], advice[0]["wait_ms"])
        self.assertEqual((query["lock"], query["query"]), ("relation", None))
        notice = server.client(*server.psql_command("table spinshim_queries")).stderr
        self.assertIn("pg_stat_statements is not created", notice)
        server.psql('create extension pg_stat_statements schema "Tools"')
        query = self.rows(server, "select * from spinshim_queries")[0]
        self.assertEqual((query["query"], query["calls"]), ("lock shelf in share mode", 2))

    def test_sessions_that_are_older_than_the_library_earn_advice(self):
        server = self.start_server()
        self.block(server, 3)
        old = "select count(*) from pg_locks where waitstart < now() - interval '1 s'"
        wait_until(lambda: server.psql(old) == "3", "the waits to grow long")
        self.configure(server, session_preload_libraries="spinshim")
        server.psql("create extension spinshim")
        self.assertEqual(server.psql("select id, relation from spinshim_advice"), "table_lock|shelf")

    def test_a_monitor_is_told_only_what_it_may_do_and_a_switch_is_logged(self):
        server = self.start_with_views()
        server.psql("create role watcher in role pg_monitor")
        for role, told in (("postgres", True), ("watcher", False)):
            said = server.client(*server.psql_command(f"set role {role}; table spinshim_advice"))
            self.assertIn("no lock stands out", said.stderr)
            self.assertEqual("spinshim_reset" in said.stderr, told)
        server.psql("select spinshim_set('backoff', 's_lock')")
        self.assertRegex(server.log(), r'LOG: .*"postgres" set the backend "backoff" .*"s_lock"')

    def test_a_queue_for_one_row_names_its_table(self):
        server = self.start_with_views(**SESSIONS_ONLY)
        server.psql("create table totals as select 0 as n")
        script = "begin;\nupdate totals set n = n + 1;\n\\sleep 25 ms\ncommit;"
        self.start_client(server, server.pgbench_command("-c16", "-T600", script=script))
        advice = "select relation from spinshim_advice where id = 'row_lock'"
        wait_until(lambda: server.psql(advice) == "totals", "advice that names the table", 60)

        def text_with(command, wanted):
            return wanted in self.spinshim(command, server.pid).stdout

        wait_until(lambda: text_with("why", "waited for a lock, but moved on"), "short waits")
        self.assertTrue(text_with("report", "update totals set n = n + ?"))

    def test_a_new_session_keeps_what_others_found_out_about_perf_counters(self):
        server = self.start_with_views(**SESSIONS_ONLY)
        self.start_client(server, server.pgbench_command("-c8", "-T600", script=ADVISORY))

        def are_untried():
            return "too little" in self.spinshim("report", server.pid).stdout

        wait_until(lambda: not are_untried(), "counters to be tried", 60)
        server.psql("select 1")
        self.assertFalse(are_untried())

    def test_a_stuck_lwlock_shows_its_holder(self):
        server = self.start_with_views(**SESSIONS_ONLY)
        server.load_extension()
        for exclusive, holders in (("true", 1), ("false", 2)):
            with self.subTest(exclusive=exclusive):
                hold = server.psql_command(f"select hold_lwlock({QUIET_LWLOCK}, {exclusive})")
                clients = []
                for _ in range(holders):
                    clients.append(self.start_client(server, hold))
                    asleep = "select count(*) from pg_stat_activity where query ~ '^select hold'"
                    wait_until(lambda: int(server.psql(asleep)) == len(clients), "a holder")
                wait_until((server.data / "held").exists, "the lock to be held")
                take = server.psql_command(f"select take_lwlock({QUIET_LWLOCK}, true)")
                clients.append(self.start_client(server, take))
                # The call loads the holder's module, whose functions have no names until then.
                stuck = "select * from spinshim_waits where not spinlock_is_held()"
                stuck += " and cardinality(holder_pids) = %d"
                (wait,) = wait_until(lambda: self.rows(server, stuck % holders), "the holders")
                sessions = "select pid, query_id from pg_stat_activity where query ~ '^select %s'"
                (waiter,) = self.rows(server, sessions % "take")
                self.assertEqual(
                    [wait[key] for key in ("pid", "queryid", "kind", "mode", "function")],
                    [waiter["pid"], waiter["query_id"], "lwlock", "exclusive", "take_lwlock"],
                )
                self.assertCountEqual(
                    zip(wait["holder_pids"], wait["holder_queryids"], wait["holder_functions"]),
                    [(*row.values(), "hold_lwlock") for row in self.rows(server, sessions % "hold")],
                )
                (server.data / "held").unlink()
                for client in clients:
                    finish(client)
                blamed = "select queryid from spinshim_queries order by blamed_ms desc limit 1"
                self.assertEqual(int(server.psql(blamed)), wait["holder_queryids"][0])

    def test_reset_moves_the_views_baseline_and_leaves_the_profile(self):
        server = self.start_with_views(**SESSIONS_ONLY)
        waits = "select coalesce(sum(waits), 0) from spinshim_sites where lock = 'relation'"
        self.block(server, 2)[1]()
        since = server.psql("select since from spinshim_info")
        server.psql("select spinshim_reset()")
        self.assertEqual(server.psql(waits), "0")
        self.assertEqual(server.psql("select count(*) from spinshim_relations"), "0")
        self.assertEqual(server.psql(f"select since > '{since}', whole_server from spinshim_info"), "t|f")
        self.block(server, 1)[1]()
        self.assertEqual(server.psql(waits), "1")
        self.assertEqual(self.report(server.pid)["postgres"]["relations"][0]["waits"], 3)

    def test_empty_views_say_what_they_cover(self):
        server = self.start_with_views(**SESSIONS_ONLY)
        for view, notice in (
            ("spinshim_waits", "Only sessions that loaded spinshim are seen"),
            ("spinshim_advice", "call spinshim_reset()"),
        ):
            result = server.client(*server.psql_command(f"table {view}"))
            self.assertEqual(result.stdout, "")
            self.assertIn(notice, result.stderr)

    def test_backends_can_be_switched(self):
        server = self.start_with_views(self.shim(), shared_preload_libraries="")
        server.psql("select spinshim_set(' TTAS '), spinshim_set('backoff', 'lwlock', 'WALInsert')")
        rules = ["ttas", "backoff --kind lwlock --site 'WALInsert'"]
        self.assertEqual(self.rows(server, "select rules from spinshim_info"), [{"rules": rules}])
        self.assertEqual(self.report(server.pid)["rules"][1]["backend"], "backoff")
        for arguments, message in (
            ("null", "no backend was named"),
            ("'fastest %s'", 'unknown backend "fastest %s"'),
            ("'tas', 'pg_lock'", 'no backend applies to locks of kind "pg_lock"'),
            ("'tas', site => repeat('x', 1000000)", "111 bytes at most"),
        ):
            self.assertIn(message, self.refusal(server, f"select spinshim_set({arguments})"))

    def test_reading_and_changing_need_their_privileges(self):
        server = self.start_with_views(spinshim__switch="off")
        server.psql("create role guest; create role watcher in role pg_read_all_stats")
        server.psql("grant execute on function spinshim_reset, spinshim_set to watcher")
        views = server.psql("select viewname from pg_views where viewname ~ '^spinshim_'").split()
        self.assertEqual(len(views), 10)
        for source in (*views, "spinshim_site_rows()"):
            server.psql(f"set role watcher; select * from {source}")
            refusal = self.refusal(server, f"set role guest; select * from {source}")
            self.assertIn("permission denied", refusal)
        for call in ("spinshim_reset()", "spinshim_set('tas')"):
            self.assertIn("must be superuser", self.refusal(server, f"set role watcher; select {call}"))
        self.assertIn("forbids switching", self.refusal(server, "select spinshim_set('tas')"))

    def test_without_a_profile_the_views_say_how_to_get_one(self):
        server = self.start_with_views(shared_preload_libraries="")
        self.assertIn("session_preload_libraries", self.refusal(server, "table spinshim_advice"))
        self.assertEqual(self.profiles(), [])


class Reports(ExtensionCase):
    def test_queries_relations_and_advice_are_in_each_format_and_in_a_saved_file(self):
        server = self.start_server(self.shim())
        release = self.block(server, 2)[1]
        wait_until(lambda: self.report(server.pid)["advice"], "advice")
        window = self.report(server.pid, "--interval", "1s")
        self.assertEqual([advice["id"] for advice in window["advice"]], ["table_lock"])
        waited = window["postgres"]["relations"][0]["wait_ns"]
        self.assertAlmostEqual(waited / window["duration_ns"], 2, delta=0.2)
        saved = self.scratch / "saved.json"
        self.spinshim("save", server.pid, "-o", saved)
        release()
        self.assertEqual(self.report(server.pid, "--interval", "0.1s")["postgres"]["relations"], [])

        written, report = json.loads(saved.read_text()), self.report(saved)
        for key in ("postgres", "advice"):
            self.assertEqual(report[key], written[key])
        oid = server.psql("select 'shelf'::regclass::oid")
        query = report["postgres"]["queries"][0]["query_id"]
        self.assertNotEqual(query, "0")
        self.assertIsNone(report["postgres"]["hint"])
        for options, wanted in (
            ([], ["table_lock", query, "public.shelf"]),
            (["--format=html"], ["table_lock", query, "public.shelf"]),
            (["--by=query"], [f" {query} "]),
            (["--by=relation"], ["  public.shelf "]),
            (["--by=query", "--format=csv"], [f"\n{query},"]),
            (["--by=relation", "--format=csv"], [f",,{oid},"]),
        ):
            for text in wanted:
                self.assertIn(text, self.spinshim("report", saved, *options).stdout)
        refusal = self.spinshim("report", saved, "--by=query", "--format=folded", status=2)
        self.assertIn("--by works with", refusal.stderr)

    def test_why_names_a_heavyweight_locks_holder(self):
        server = self.start_server(self.shim())
        pid, _ = self.block(server)
        threads = json.loads(self.spinshim("why", server.pid, "--format=json").stdout)["threads"]
        [waiter] = [thread for thread in threads if thread["kind"] == "pg_lock"]
        self.assertEqual((waiter["holders"], waiter["likely_holders"]), ([pid], None))
        self.assertIn("public.shelf", waiter["session"])

    def test_missing_query_ids_come_with_a_hint(self):
        server = self.start_server(self.shim(), compute_query_id="off")
        self.block(server)[1]()
        self.assertIn("compute_query_id", self.report(server.pid)["postgres"]["hint"])
        self.assertIn("compute_query_id", self.spinshim("report", server.pid, "--by=query").stdout)

    def test_another_programs_profile_has_no_queries(self):
        self.spinshim("run", "--name=plain", "--", "true")
        report = self.report("plain")
        self.assertEqual((report["postgres"], report["advice"]), (None, []))
        refusal = self.spinshim("report", "plain", "--by=query", status=1)
        self.assertIn("not a profile of PostgreSQL", refusal.stderr)
