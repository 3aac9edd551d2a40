"""Loading by PostgreSQL itself, and the extension's views, on a stock server."""

import json
import shutil
import subprocess

from support import LIBRARY, finish, kill_group, wait_until
from support.extension import bindir_with_extension, module_folder
from support.postgres import reachable
from support.postgres_case import PostgresCase, sites_of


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
        # Without PL/pgSQL's magic block to go by, the server refuses the library.
        plpgsql = module_folder(bindir_with_extension(self.bindir)) / "plpgsql.so"
        plpgsql.rename(plpgsql.with_suffix(".away"))
        self.addCleanup(plpgsql.with_suffix(".away").rename, plpgsql)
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

    def test_reading_and_changing_need_their_privileges(self):
        server = self.start_with_views(spinshim__switch="off")
        server.psql("create role guest; create role watcher in role pg_read_all_stats")
        server.psql("grant execute on function spinshim_reset, spinshim_set to watcher")
        views = server.psql("select viewname from pg_views where viewname ~ '^spinshim_'").split()
        self.assertEqual(len(views), 7)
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
    def test_another_programs_profile_has_no_queries(self):
        self.spinshim("run", "--name=plain", "--", "true")
        report = self.report("plain")
        self.assertEqual((report["postgres"], report["advice"]), (None, []))
        refusal = self.spinshim("report", "plain", "--by=query", status=1)
        self.assertIn("not a profile of PostgreSQL", refusal.stderr)
