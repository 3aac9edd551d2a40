"""The distribution's unmodified PostgreSQL under the library."""

import signal
import sys
from pathlib import Path

import support
from support import run
from support.postgres import INITDB_OPTIONS, WAL_POSITION, Server, parent_of, unprivileged
from support.postgres_case import PostgresCase, sites_of


class StockPostgres(PostgresCase):
    def test_wal_position_query_waits_for_a_spinlock_and_the_profile_outlives_kill_9(self):
        server = self.server(self.shim())
        live = self.load_until_contended(server, WAL_POSITION, "GetXLogInsertRecPtr")
        self.assertEqual((live["program"], live["backend"]), ("postgres", "native"))
        server.kill()
        after = self.report(server.pid)
        before, sites = (sites_of(each, "s_lock", "GetXLogInsertRecPtr") for each in (live, after))
        self.assertEqual(sites[0]["file"].rpartition("/")[2], "xlog.c")
        self.assertGreater(sites[0]["wait_ns"], 0)
        self.assertGreaterEqual(
            sum(site["contended"] for site in sites), sum(site["contended"] for site in before)
        )

    def test_stacks_leave_out_hooks_that_are_further_up(self):
        server = self.server(self.shim(SPINSHIM_STACKS="on"))
        script = "select pg_advisory_xact_lock(1), pg_sleep(0.05)"
        server.pgbench("--client=4", "--transactions=5", script=script)
        sites = sites_of(self.report(server.pid), "pg_lock")
        frames = [frame for site in sites for stack in site["stacks"] for frame in stack["frames"]]
        self.assertIn("LockAcquireExtended", [frame["function"] for frame in frames])
        self.assertEqual([frame for frame in frames if "spinshim" in (frame["module"] or "")], [])

    def test_a_preloaded_server_runs_without_a_profile(self):
        for settings in ({"SPINSHIM_DIR": "/no/such"}, {"SPINSHIM_PROFILE": "off"}):
            server = self.server(self.shim(**settings))
            self.assertEqual(server.psql("create table t as select 1; table t"), "1")

    def test_no_backend_loses_an_update(self):
        for backend in support.BACKENDS:
            with self.subTest(backend), Server(self.shim(SPINSHIM_BACKEND=backend)) as server:
                server.load_extension()
                self.assert_counting_is_exact(server)
                report = self.report(server.pid)
                self.assert_attached(report)
                self.assertEqual(report["backend"], backend)

    def test_initdb_and_pg_ctl_work_under_the_preload(self):
        server = Server(self.shim(SPINSHIM_BACKEND="adaptive"))
        self.addCleanup(server.close)
        options = {"env": server.server_environment(), **unprivileged()}
        made = run([server.bindir / "initdb", *INITDB_OPTIONS, server.data], **options)
        self.assertEqual(made.stderr, "")
        pg_ctl = [server.bindir / "pg_ctl", "--pgdata", server.data, "--log", server.folder / "log"]
        run([*pg_ctl, "--options", " ".join(server.options()), "start"], **options)
        run([*pg_ctl, "restart"], **options)
        self.assertEqual(server.psql("select 6 * 7"), "42")
        self.assert_attached(self.report((server.data / "postmaster.pid").read_text().split()[0]))
        run([*pg_ctl, "stop"], **options)
        run([*pg_ctl, "status"], status=3, **options)


class ScratchServer(support.Case):
    def test_it_is_removed_even_when_its_owner_is_killed(self):
        script = (
            "import time; from support.postgres import Server; server = Server().start();"
            "print(server.pid, server.folder, flush=True); time.sleep(600)"
        )
        owner = self.start([sys.executable, "-c", script], cwd=support.ROOT / "tests")
        pid, folder = owner.stdout.readline().split()
        self.assertEqual(parent_of(pid), owner.pid)
        owner.send_signal(signal.SIGKILL)
        support.wait_until(lambda: not Path(folder).exists(), "the folder to go")
        support.wait_until(lambda: parent_of(pid) is None, "the server to end")
