"""`spinshim serve`: its counters over time, and its routes."""

import gzip
import re
import shutil
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

from support import COMMAND, finish, host, run, tolerance, wait_until
from support.postgres import Server, hand_over, unprivileged
from support.scenery import SceneryCase, read_line
from support.scripted import SCRIPTED

WAITS = "site_contentions_total"


class Counters(SceneryCase):
    def setUp(self):
        super().setUp()
        self.last_seen = {}

    def scrape(self, service):
        """Also checks that no counter fell, and that each wait was entered exactly once."""
        metrics = service.scrape()
        for key, value in metrics.items():
            if key[0].endswith(("_total", "_bucket", "_count", "_sum")):
                self.assertGreaterEqual(value, self.last_seen.get(key, 0), key)
                self.last_seen[key] = value

        def ever(name):
            return sum(value for key, value in self.last_seen.items() if key[0] == name)

        self.assertEqual(ever(WAITS), ever("wait_seconds_count"))
        self.assertEqual(ever("site_wait_seconds_total"), ever("wait_seconds_sum"))
        return metrics

    def outweigh(self, scenery, site):
        """One wait at `site`, longer than twice all the waiting so far."""
        so_far = sum(ns for _, ns in self.contention(scenery.pid).values())
        scenery.wait(site, 1, 3 * so_far // 10**6 + 1)

    def test_the_label_outlasts_a_restart_and_tells_two_servers_apart(self):
        first = self.scenery("").wait("read_row", 2)
        second = self.scenery("").wait("read_row", 5)
        service = self.serve()
        self.assertEqual(self.scrape(service).by("profile", WAITS), {"scenery": 2, "scenery#2": 5})
        first.end()
        self.scenery("").wait("read_row", 1)
        self.assertEqual(self.scrape(service).by("profile", WAITS), {"scenery": 3, "scenery#2": 5})
        second.end()
        self.scenery("").wait("read_row", 4)
        self.assertEqual(self.scrape(service).by("profile", WAITS), {"scenery": 3, "scenery#2": 9})
        self.assertIn('{profile="scenery"}', self.export("openmetrics", second.pid).read_text())

    def test_postgres_is_labelled_by_its_port(self):
        service = self.serve()
        self.scratch.chmod(0o755)
        self.segments.chmod(0o1777)
        server = Server(self.preloaded(), settings={"port": 5433})
        usual = server.client_variables()
        server.client_variables = lambda: {**usual, "PGPORT": "5433"}
        with server:
            self.assertEqual(service.scrape().total("running_programs", profile="postgres:5433"), 1)
            server.stop()
            server.start()
            self.assertEqual(service.scrape().total("running_programs", profile="postgres:5433"), 1)

    def test_sites_enter_and_leave_without_counting_twice(self):
        scenery = self.scenery().wait("read_row", 2)
        service = self.serve("--sites", "1")
        self.assertEqual(self.scrape(service).by("function", WAITS), {"read_row": 2})
        self.outweigh(scenery, "write_row")
        self.assertEqual(self.scrape(service).by("function", WAITS), {"write_row": 1})
        scenery.wait("read_row", 1, 0)
        self.outweigh(scenery, "write_row")
        self.assertEqual(self.scrape(service).by("function", WAITS), {"write_row": 2, "(other)": 1})
        self.outweigh(scenery, "read_row")
        metrics = self.scrape(service)
        self.assertEqual(metrics.by("function", WAITS), {"read_row": 3, "(other)": 1})
        self.assertEqual(metrics.total("wait_seconds_count"), 6)

    def test_the_first_scrape_has_a_site_that_was_outweighed_since_the_start(self):
        scenery = self.scenery().wait("read_row", 2)
        service = self.serve("--sites", "1")
        self.outweigh(scenery, "write_row")
        metrics = self.scrape(service)
        self.assertEqual(metrics.by("function", WAITS), {"write_row": 1, "(other)": 2})
        self.assertGreater(metrics.total("site_blamed_seconds_total", function="plant_wait"), 0)

    def test_the_gauge_counts_a_deadlock_but_not_a_mere_hang(self):
        self.scenery().order("hang")
        locked = self.start([host("hangs"), "abba"], env=self.preloaded(SPINSHIM_NAME="locked"))
        read_line(locked)
        service = self.serve()

        def once_both_are_old():
            metrics = service.scrape()
            ages = metrics.by("profile", "oldest_wait_seconds")
            return min(ages.values()) > 1.2 and metrics.total("deadlocks") and metrics

        metrics = wait_until(once_both_are_old, "the deadlock to show")
        self.assertEqual(metrics.by("profile", "deadlocks"), {"locked": 1, "shop": 0})
        locked.kill()
        locked.wait()
        self.assertEqual(service.scrape().by("profile", "deadlocks"), {"shop": 0})

    def test_scrapes_during_load_add_up_to_the_report(self):
        scenery = self.scenery().order("churn")
        service = self.serve("--sites", "2")
        wait_until(lambda: (self.scrape(service).total("wait_seconds_count") or 0) > 100, "waits")
        scenery.end()
        metrics = self.scrape(service)
        self.assertEqual(len(metrics.by("function", WAITS)), 3)
        waits, wait_ns = map(sum, zip(*self.contention().values()))
        self.assertEqual(metrics.total("wait_seconds_count"), waits)
        # A thread that is pre-empted while it ends a wait seems to wait on, and no counter may fall.
        self.assertGreaterEqual(metrics.total("wait_seconds_sum"), wait_ns)
        with tolerance():
            self.assertLess(metrics.total("wait_seconds_sum"), 1.03 * wait_ns)

    def test_a_wait_that_a_scrape_saw_half_written_loses_no_time(self):
        scenery = self.scenery().wait("read_row", 2)
        service = self.serve()
        _, wait_ns = self.contention(scenery.pid)["read_row"]
        (path,) = self.segments.iterdir()
        offset = path.read_bytes().index(wait_ns.to_bytes(8, "little"))
        with path.open("r+b", buffering=0) as segment:
            for written_ns in (wait_ns, wait_ns + 1000):
                segment.seek(offset)
                segment.write(written_ns.to_bytes(8, "little"))
                self.assertEqual(self.scrape(service).total("wait_seconds_sum"), written_ns)

    def test_profiles_of_one_name_share_series_that_outlive_each_of_them(self):
        first = self.scenery().wait("read_row", 2)
        self.scenery(SPINSHIM_BACKEND="futex").wait("read_row", 3)
        service = self.serve()
        self.assertEqual(self.scrape(service).total("running_programs"), 2)
        first.wait("read_row").end()
        self.assertEqual(self.scrape(service).total(WAITS), 6)
        self.spinshim("clean")
        metrics = self.scrape(service)
        self.assertEqual((metrics.total(WAITS), metrics.total("running_programs")), (6, 1))
        self.assertEqual(metrics.by("backend", "profile_info"), {"futex": 1})

    def test_series_go_with_the_last_profile_of_their_name(self):
        self.scenery().wait("read_row").end()
        service = self.serve()
        self.assertEqual(service.scrape().total(WAITS), 1)
        self.spinshim("clean")
        self.assertEqual(service.scrape(), {("unreadable_profiles", ()): 0})

    def test_profiles_are_bounded_and_running_ones_come_first(self):
        for number in range(3):
            self.scenery(f"job{number}").wait("read_row", 2, 5).end()
        server = self.scenery("server").wait("write_row")
        service = self.serve("--profiles", "1")
        self.assertEqual(self.scrape(service).by("profile", WAITS), {"server": 1, "(other)": 6})
        server.end()
        self.scenery("next").wait("write_row", 4)
        self.assertEqual(self.scrape(service).by("profile", WAITS), {"next": 4, "(other)": 6})

    def test_names_that_read_alike_make_no_duplicates(self):
        for name in ("a\x01", "a\\x01", "(other)", "b", "c", "d"):
            self.scenery(name).wait("read_row")
        self.hostile_scenery()
        for limit in ("2", "64"):
            self.assertEqual(self.serve("--profiles", limit).scrape().total(WAITS), 10)

    def test_a_hang_and_a_damaged_file_show(self):
        self.scenery().order("hang")
        (self.segments / "spinshim.1.0000dead").write_bytes(b"not a profile")
        metrics = self.serve().scrape()
        self.assertEqual(metrics.total("ongoing_waits"), 1)
        self.assertGreater(metrics.total("oldest_wait_seconds"), 0)
        self.assertEqual(metrics.total("unreadable_profiles"), 1)


class Routes(SceneryCase):
    def test_the_dialect_follows_the_accept_header(self):
        service = self.serve()
        plain = service.request("/metrics")
        self.assertIn("version=0.0.4", plain.headers["Content-Type"])
        self.assertIn(b"# TYPE spinshim_site_contentions_total counter\n", plain.body)
        modern = service.request("/metrics", headers={"Accept": "application/openmetrics-text"})
        self.assertIn("openmetrics-text", modern.headers["Content-Type"])
        self.assertIn(b"# TYPE spinshim_site_contentions counter\n", modern.body)
        self.assertTrue(modern.body.endswith(b"# EOF\n"))

    def test_one_profile_by_name_or_pid_in_each_view(self):
        shop = self.scenery(SPINSHIM_STACKS="on").wait("read_row", 5).order("idle")
        self.scenery("newer").wait("write_row")
        service = self.serve()
        expected = self.export("folded", "shop").read_bytes()
        self.assertEqual(service.get("/folded?profile=shop"), expected)
        self.assertEqual(service.get(f"/folded?profile={shop.pid}"), expected)
        self.assertRegex(service.get("/folded"), rb"\Awrite_row \d+\n\Z")
        self.assertIn(b"plant_wait", service.get("/folded?profile=shop&view=holders"))
        self.assertRegex(service.get("/folded?profile=shop&view=idle"), rb"\A.*idle \d+\n\Z")
        for name in ("contention", "mutex", "block"):
            body = gzip.decompress(service.get(f"/debug/pprof/{name}?profile=shop"))
            self.assertIn(b"read_row", body)
        self.assertIn(b"read_row", service.get("/report?profile=shop"))

    def test_each_link_leads_to_its_own_profile_though_an_exec_keeps_the_pid(self):
        run(["env", "SPINSHIM_NAME=after", SCRIPTED, "flush:1:1"], env=self.preloaded())
        service = self.serve()
        links = re.findall(r'href="(report[^"]*)">([^<]*)<', service.get("/").decode())
        self.assertEqual(len(links), 2)
        for link, name in links:
            self.assertEqual(b"flush_table" in service.get(f"/{link}"), name == "after")

    def test_root_lends_names_only_from_files_that_the_owner_may_read(self):
        if not unprivileged():
            self.skipTest("needs a second user, and so root")
        self.scratch.chmod(0o755)
        program = self.scratch / "private"
        shutil.copy(SCRIPTED, program)
        program.chmod(0o750)
        roots, others = (
            int(run([program, "flush:1:1"], env=self.preloaded()).stdout) for _ in range(2)
        )
        hand_over(*self.segments.glob(f"spinshim.{others}.*"))
        service = self.serve()
        for _ in range(2):
            self.assertIn(b"flush_table", service.get(f"/folded?profile={roots}"))
            self.assertNotIn(b"flush_table", service.get(f"/folded?profile={others}"))
        program.chmod(0o755)
        self.assertIn("flush_table", self.spinshim("report", others).stdout)

    def test_a_window_leaves_out_earlier_waits(self):
        self.scenery().wait("hostile").order("churn")
        window = self.serve().get("/folded?seconds=1")
        self.assertIn(b"read_row", window)
        self.assertNotIn(b"overwrite", window)

    def test_a_window_needs_a_running_program(self):
        self.scenery().wait("read_row").end()
        response = self.serve().request("/report?seconds=1")
        self.assertEqual(response.status, 409)
        self.assertIn(b"has finished", response.body)

    def test_long_windows_hold_up_neither_scrapes_nor_the_end(self):
        self.scenery()
        service = self.serve()
        with ThreadPoolExecutor(9) as pool:
            windows = [pool.submit(service.request, "/folded?seconds=600") for _ in range(9)]
            try:
                refused = wait_until(lambda: [one for one in windows if one.done()], "a refusal")
                self.assertEqual([one.result().status for one in refused], [429])
                self.assertEqual(service.scrape().total("running_programs"), 1)
            finally:
                service.process.send_signal(signal.SIGTERM)
                finish(service.process)

    def test_bad_requests_are_told_why(self):
        self.hostile_scenery()
        saved = self.export("json")
        service = self.serve()
        for path, status, words in (
            ("/nothing", 404, b"/metrics"),
            ("/folded?profile=nobody", 404, b"no profile 'nobody'"),
            (f"/folded?profile={saved}", 404, b"no profile"),
            ("/folded?seconds=-1", 400, b"seconds"),
            ("/folded?seconds=601", 400, b"up to 600"),
            ("/folded?view=all", 400, b"holders, idle or unknown"),
        ):
            response = service.request(path)
            self.assertEqual(response.status, status, path)
            self.assertIn(words, response.body)
        self.assertEqual(service.request("/metrics", "POST", body=b"x").status, 405)
        self.assertNotRegex(service.get("/"), rb"<i>|<b>scenery|\x1b")

    def test_a_port_alone_means_loopback(self):
        for address in ("0", ":0", "localhost:0"):
            process = self.start([COMMAND, "serve", "--listen", address], env=self.environment())
            self.assertRegex(read_line(process), r"http://127\.0\.0\.1:\d+/")

    def test_wrong_starts(self):
        for address in ("", "web:80", "127.0.0.1", "127.0.0.1:65536", "::1:80"):
            result = self.spinshim("serve", "--listen", address, status=2)
            self.assertIn("--listen", result.stderr)
        with socket.create_server(("127.0.0.1", 0)) as taken:
            result = self.spinshim("serve", "--listen", taken.getsockname()[1], status=1)
        self.assertIn("in use", result.stderr)
        missing = self.environment(SPINSHIM_DIR=str(self.scratch / "missing"))
        self.assertIn("missing", self.spinshim("serve", "-l0", status=1, env=missing).stderr)
