"""`serve --history`, and the ranges that `report` and `diff` read from it."""

import json
import os
import resource
import shutil
import sqlite3
import stat
import time
from contextlib import closing

from support import COMMAND, ROOT, host, kill_group, run
from support.history import HistoryCase
from support.postgres import unprivileged
from support.scenery import Service

FORMATS = "text json csv folded pprof openmetrics html trace".split()


def warnings_of(report):
    return [warning["id"] for warning in report["warnings"]]


def marks_of(report):
    return [mark["kind"] for mark in report["marks"]]


class Incidents(HistoryCase):
    def assert_add_up(self, parts, whole):
        for key in ("contended", "wait_ns"):
            self.assertEqual(sum(part[key] for part in parts), whole[key])

    def test_each_range_has_its_culprit_after_everything_has_gone(self):
        recorder = self.record()
        binary = shutil.copy(host("night"), self.scratch / "shop")
        program = self.night(binary)
        self.order(program, "books 2200 70")
        middle = self.next_look()
        self.order(program, "cache 1200 3")
        self.next_look()
        truth = self.report(program.pid)
        for process in (recorder, program):
            kill_group(process)
        for path in (binary, *self.segments.iterdir()):
            os.unlink(path)

        first, second = self.between("shop", "1h", middle), self.between("shop", middle)
        expected = ("close_books", "ledger_lock", 70, 2.2), ("rebuild_cache", "cache_lock", 3, 1.2)
        for report, (holder, lock, waiters, seconds) in zip((first, second), expected):
            self.assertEqual(report["holders"][0]["function"], holder)
            self.assertEqual({site["lock"] for site in report["sites"]}, {lock})
            found = report["incidents"][0]
            self.assertEqual((found["held_in"], found["lock"]), (holder, lock))
            self.assertEqual((found["waiters"], report["contended"]), (waiters, waiters))
            self.assertGreater(found["until_unix_us"] - found["from_unix_us"], seconds * 1e6)
        self.assertEqual(first["holders"][0]["cause"], "sleep")
        self.assert_add_up([first, second], self.between("shop", "1h"))
        self.assert_add_up([first, second], truth)

        text = self.spinshim("report", "shop", "--since", "24h").stdout
        lines = text.split("Incidents, worst first")[1].split("\n\n")[0].splitlines()[2:]
        self.assertEqual(len(lines), 2, text)
        self.assertRegex(lines[0], r" 70 .* mutex ledger_lock .* in close_books \(sleep")
        for name in FORMATS:
            with self.subTest(name):
                self.spinshim("report", "--since=1h", "-f", name, "-o", self.scratch / name)
                if name != "pprof":
                    self.assertIn("serve_customer", (self.scratch / name).read_text())
        self.assertEqual(self.report(self.scratch / "json")["incidents"][0], first["incidents"][0])

    def test_postgres_names_its_blockers_after_the_tables_and_the_server_have_gone(self):
        recorder = self.record()
        server = self.server_with_statements()
        server.psql("create table orders as select 1 id; create table stock as select 1 id")
        update = "update orders set id = 31337"
        cron = self.pile_up(server, "cron", update, update, 4)
        middle = self.next_look()
        migration = self.pile_up(server, "migration", "lock table stock", "table stock", 3)
        self.next_look()
        server.psql("drop table orders, stock")
        kill_group(recorder)
        server.kill()

        first, second = self.between("postgres", "1h", middle), self.between("postgres", middle)
        expected = (cron, "cron", "public.orders", 4), (migration, "migration", "public.stock", 3)
        for report, (pid, name, table, waiters) in zip((first, second), expected):
            blocker = report["postgres"]["blockers"][0]
            self.assertEqual((blocker["pid"], blocker["application_name"]), (pid, name))
            self.assertEqual(blocker["state"], "idle in transaction")
            self.assertEqual(report["postgres"]["relations"][0]["name"], table)
            found = report["incidents"][0]
            self.assertEqual(
                [found[key] for key in ("holder", "holder_name", "relation", "waiters", "cause")],
                [pid, name, table, waiters, "idle in transaction"],
            )
        self.assertEqual([link["waits"] for link in second["postgres"]["blockers"][0]["chain"]], [3])
        self.assertEqual(first["incidents"][0]["held_in"], "update orders set id = $1")
        self.assertIn("update orders set id = $1", [name["text"] for name in first["names"]])
        self.assertNotIn("id = 31337", json.dumps(first))
        self.assert_add_up([first, second], self.between("postgres", "1h"))

    def test_the_jostle_on_a_busy_row_is_one_incident_and_a_pile_up_outranks_it(self):
        run([host("night")], env=self.preloaded(), input="books 1 1\n")
        profile = self.report("night")
        stall = {**profile["stalls"][0], "kind": "pg_lock", "holder_frame": None}
        began = stall["started_unix_us"]
        jostle = [
            {**stall, "lock": ("tuple", "transactionid")[n % 2], "holder": 100 + n, "thread": n % 4,
             "started_unix_us": began + n * 10_000, "wait_ns": (2, 40)[n % 3 > 0] * 10**6}
            for n in range(300)
        ]
        pile_up = {**stall, "lock": "relation", "holder": 7, "wait_ns": 10**9}
        (self.scratch / "saved").write_text(json.dumps({**profile, "stalls": [pile_up, *jostle]}))
        text = self.spinshim("report", self.scratch / "saved").stdout
        lines = text.split("incidents, worst first")[1].split("\n\n")[0].splitlines()[2:]
        self.assertEqual([" relation " in line for line in lines], [True, False], text)


class Recording(HistoryCase):
    def test_short_programs_restarts_switches_and_gaps(self):
        name = "a 'shop'; --\x1b[2J"
        recorder = self.record()
        for _ in range(40):  # more than the folder keeps
            run([host("night")], env=self.preloaded(SPINSHIM_NAME=name), input="books 10 2\n")
        program = self.night(SPINSHIM_NAME=name)
        self.order(program, "cache 1 1")
        self.next_look()
        self.spinshim("set", program.pid, "backoff")
        self.next_look()
        self.stop(recorder)
        down = f"@{time.time():.6f}"
        self.order(program, "cache 1 5")
        up = f"@{time.time():.6f}"
        recorder = self.record()
        calm = self.next_look()
        self.next_look()
        self.assertEqual(self.stop(recorder), "")

        whole = self.between(name, "1h")
        self.assertEqual((whole["contended"], whole["programs"]), (81, 41))
        self.assertEqual(whole["backend_history"], "native, then backoff")
        self.assertEqual([marks_of(whole).count(k) for k in ("start", "end", "switch")], [41, 40, 1])
        gap = self.between(name, down, up)
        self.assertEqual((gap["all_clear"], gap["duration_ns"]), (False, 0))
        self.assertEqual((marks_of(gap), warnings_of(gap)), (["not_recorded"], ["history_gap"]))
        self.assertIn("gap", self.spinshim("report", name, "--since", down, "-fcsv").stderr)
        self.assertNotIn("\x1b", self.spinshim("report", name, "--since", "1h").stdout)
        quiet = self.between(name, calm)
        self.assertEqual((quiet["all_clear"], quiet["contended"], quiet["marks"]), (True, 0, []))
        self.assertEqual(self.between(program.pid, "1h")["programs"], 1)

    def test_a_restarted_program_points_to_what_came_before(self):
        run([host("night")], env=self.preloaded(), input="books 10 2\n")
        (earlier,) = self.segments.iterdir()
        self.order(self.night(), "books 0 0")
        self.assertIn(f"spinshim report {earlier.name}\n", self.spinshim("report", "night").stdout)
        self.assertEqual(self.report(earlier.name)["contended"], 2)

    def test_kills_count_nothing_twice(self):
        self.assertIn("history_gap", warnings_of(self.kill_recorders(5)))

    def test_diff_goes_by_rate_and_fails_above_a_limit(self):
        self.record()
        program = self.night()
        self.order(program, "books 200 1")
        self.next_look()
        middle = self.next_look()
        self.order(program, "books 200 9")
        self.next_look()
        ranges = ["night", "--since", "1h", "--since", middle]
        found = json.loads(self.spinshim("diff", *ranges, "-fjson").stdout)
        before, after = (found[s]["wait_ns"] / found[s]["duration_ns"] for s in ("before", "after"))
        self.assertAlmostEqual(found["change_percent"], 100 * (after / before - 1), delta=0.01)
        failed = self.spinshim("diff", *ranges, "--fail-above", "20%", status=1)
        self.assertIn("above 20%", failed.stderr)
        self.assertIn("ledger_lock", failed.stdout)
        self.spinshim("diff", *ranges, "--fail-above", "100000")
        self.spinshim("diff", *ranges, "--fail-above", "lots", status=2)
        unrecorded = ["night", "--since", "2h", "--until", "1h", "--since", middle]
        self.assertIn("no rate", self.spinshim("diff", *unrecorded, status=1).stderr)

    def test_fail_above_counts_unknown_waits(self):
        run([host("night")], env=self.preloaded(), input="books 10 2\n")
        before = self.report("night")
        after = {**before, "sites": [*before["sites"], *({**s, "class": "unknown"} for s in before["sites"])]}
        for name, report in (("before", before), ("after", after)):
            (self.scratch / name).write_text(json.dumps(report))
        self.spinshim("diff", "before", "after", "--fail-above=99%", cwd=self.scratch, status=1)
        self.spinshim("diff", "after", "before", "--fail-above=0%", cwd=self.scratch)


class Store(HistoryCase):
    def test_the_sample_of_format_1_opens_whole_and_can_be_added_to(self):
        def check():
            shop, postgres = (self.between(name, "@1798691978", "@1798692001") for name in ("shop", "postgres"))
            self.assertEqual((shop["contended"], shop["wait_ns"]), (10, 19107778732))
            self.assertEqual(
                [(found["lock"], found["waiters"], found["held_in"]) for found in shop["incidents"]],
                [("ledger_lock", 7, "close_books"), ("cache_lock", 3, "rebuild_cache")],
            )
            self.assertEqual((shop["holders"][0]["line"], shop["holders"][0]["cause"]), (34, "sleep"))
            self.assertIn("switch", marks_of(shop))
            blocker = postgres["postgres"]["blockers"][0]
            self.assertEqual((blocker["pid"], blocker["application_name"]), (20499, "cron"))
            self.assertEqual(postgres["postgres"]["relations"][0]["name"], "public.orders")
            self.assertIn("update orders set id = $1", [name["text"] for name in postgres["names"]])

        shutil.copy(ROOT / "tests" / "samples" / "history-1.db", self.file)
        self.file.chmod(0o600)
        check()
        recorder = self.record("--keep=3650d")
        self.next_look()
        self.assertEqual(self.stop(recorder), "")
        check()

    def test_older_time_is_coarser_with_exact_totals_and_its_worst_incident(self):
        truth = self.simulate(2 * 86400, 600, 700, sites=2, queries=20, mib=2)
        self.assertLessEqual(self.file.stat().st_size, 2 << 20)
        cuts = [truth["from"], truth["from"] + 70_001, truth["until"] - 650.5, truth["until"]]
        parts = [self.between("postgres", f"@{a}", f"@{b}") for a, b in zip(cuts, cuts[1:])]
        self.assertEqual(sum(part["wait_ns"] for part in parts), truth["wait_ns"])
        self.assertEqual(sum(part["contended"] for part in parts), truth["waits"])
        self.assertEqual(self.rows("select sum(wait_ns) from finest"), [(truth["wait_ns"],)])
        worst = parts[0]["incidents"][0]
        self.assertEqual(
            [worst[key] for key in ("lock", "waiters", "wait_ns", "from_unix_us")],
            ["PileUp", 40, 40 * 12 * 10**9, truth["pile_up"] * 10**6],
        )
        during = self.between("postgres", f"@{truth['pile_up'] + 2}", f"@{truth['pile_up'] + 5}")
        self.assertEqual(during["sites"][0]["wait_ns"], 40 * 3 * 10**9)
        moment = truth["from"] + 100_000 - truth["from"] % 600 + 10
        coarse = self.between("postgres", f"@{moment}", f"@{moment + 5}")
        self.assertIn("history_coarse", warnings_of(coarse))
        self.assertGreater(coarse["contended"], 0)

    def test_what_is_older_than_keep_becomes_a_gap(self):
        truth = self.simulate(6 * 3600, 600, 10, sites=2, queries=2, mib=400, keep=7200)
        old = self.between("postgres", f"@{truth['from']}", f"@{truth['until'] - 8000}")
        self.assertEqual((old["contended"], old["incidents"]), (0, []))
        self.assertEqual(marks_of(old), ["start", "not_recorded"])
        kept = self.between("postgres", f"@{truth['until'] - 6600}", f"@{truth['until']}")
        self.assertEqual(kept["marks"], [])
        self.assertEqual(self.rows("select count(*) from finest where until_unix_us - from_unix_us > 600e6"), [(0,)])

    def test_other_files_are_refused_and_left_alone(self):
        def database(*statements):
            with closing(sqlite3.connect(self.file)) as connection:
                connection.executescript(";".join(statements))

        def newer():
            self.stop(self.record())
            database("pragma user_version = 2")

        for make, cause in (
            (lambda: self.file.write_text("notes\n" * 100), "not a spinshim history"),
            (lambda: database("create table mine (a)"), "not a spinshim history"),
            (newer, "newer spinshim"),
        ):
            with self.subTest(cause):
                make()
                before = self.file.read_bytes(), self.file.stat().st_mode
                self.assertIn(cause, run(self.recorder_command(), status=1).stderr)
                self.assertIn(cause, self.spinshim("report", "--since=1h", status=1).stderr)
                self.assertEqual((self.file.read_bytes(), self.file.stat().st_mode), before)
                self.file.unlink()

    def test_the_file_is_private_and_has_one_recorder(self):
        recorder = self.record()
        modes = {stat.S_IMODE(path.stat().st_mode) for path in self.scratch.iterdir()}
        self.assertEqual(modes, {0o600})
        self.assertIn("another", run(self.recorder_command(), status=1).stderr)
        files = [os.readlink(entry) for entry in os.scandir(f"/proc/{recorder.pid}/fd")]
        self.assertEqual([name for name in files if name.startswith("socket:")], [])

    def test_the_port_shows_the_history_only_to_its_owner(self):
        if not unprivileged():
            self.skipTest("needs a second user, and so root")
        self.simulate(5, 1, 5, sites=1, queries=1, mib=400)
        fetch = 'exec 3<>"/dev/tcp/127.0.0.1/$0"; printf "GET $1 HTTP/1.0\\r\\n\\r\\n" >&3; cat <&3'
        for options, sudo, shown in (([], 1, False), (["--share"], 1, True), ([], unprivileged()["user"], True)):
            command = [COMMAND, "serve", "--listen=0", "--history", self.file, *options]
            service = Service(self.start(command, env=self.environment(SUDO_UID=str(sudo))))
            for path in ("/", "/report?since=1h"):
                self.assertIn(b"Function00000000", service.get(path))
                answer = run(["bash", "-c", fetch, service.address.split(":")[1], path], **unprivileged())
                self.assertEqual("Function00000000" in answer.stdout, shown)
                self.assertEqual(answer.stdout.split()[1], "200" if shown else "403")

    def test_damage_is_told_of_and_recording_goes_on(self):
        truth = self.simulate(100, 1, 100, sites=2, queries=2, mib=400)
        with closing(sqlite3.connect(self.file)) as database, database:
            database.execute("update intervals set profile = zeroblob(9) where id = (select max(id) from intervals)")
        report = self.between("postgres", "1h")
        self.assertIn("history_damaged", warnings_of(report))
        self.assertTrue(0 < report["contended"] < truth["waits"])
        with self.file.open("r+b") as file:
            file.seek(100)
            file.write(b"\xff" * 3000)
        self.assertIn("malformed", self.spinshim("report", "--since=1h", status=1).stderr)
        recorder = self.record()
        run([host("night")], env=self.preloaded(), input="books 10 2\n")
        self.assertIn("history.db.damaged", self.stop(recorder))
        self.assertEqual(self.between("night", "1h")["contended"], 2)

    def test_a_time_without_room_is_a_gap(self):
        recorder = self.record()
        program = self.night()
        self.order(program, "books 10 2")
        self.next_look()
        unlimited = resource.RLIM_INFINITY
        resource.prlimit(recorder.pid, resource.RLIMIT_FSIZE, (1, unlimited))
        self.assertIn("will show as a gap", recorder.stderr.readline())
        resource.prlimit(recorder.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
        self.order(program, "books 1 0")
        self.next_look()
        self.order(program, "cache 10 3")
        self.assertIn("written again", self.stop(recorder))
        report = self.report("night", "--history", self.file)
        self.assertEqual((report["contended"], marks_of(report).count("not_recorded") > 0), (5, True))
        self.assertEqual(self.rows("select count(*) from recorded"), [(2,)])

    def test_wrong_ranges_name_the_cause(self):
        self.assertIn("No such file", self.spinshim("report", "--since=1h", status=1).stderr)
        self.simulate(5, 1, 5, sites=1, queries=1, mib=400)
        for arguments, status, cause in (
            (["--since", "teatime"], 2, "such as 03:12"),
            (["--since", "1h", "--until", "2h"], 2, "would end at"),
            (["--since", "2200-01-01"], 2, "still to come"),
            (["--since", "1h", "--interval", "1s"], 2, "give one of them"),
            (["mysql", "--since", "1h"], 1, "it has postgres"),
        ):
            self.assertIn(cause, self.spinshim("report", *arguments, status=status).stderr)
