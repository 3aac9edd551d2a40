"""`spinshim report`: its figures, its three plain formats, and what it does with bad files."""

import csv
import json
import os
import signal
import struct
import subprocess
from pathlib import Path

from support import COMMAND, finish, run, wait_until
from support.scripted import SCRIPTED, ScriptedCase, line_of, site_in

# From profile/layout.h.
VERSION_OFFSET = 8


class Figures(ScriptedCase):
    def test_json_holds_the_contract(self):
        self.record("flush:5:4", "inlined:1:1", backend="backoff")
        report = self.report()
        self.assertEqual(
            [report[key] for key in ("format", "program", "backend", "dropped")],
            [1, "scripted", "backoff", 0],
        )
        self.assertEqual(report["holders"][0]["function"], "hold_slowly")
        self.assertIn(
            ("pthread_mutex_lock", True), [(h["symbol"], h["attached"]) for h in report["hooks"]]
        )
        site = site_in(report, "flush_table")
        self.assertEqual(
            [site[key] for key in ("kind", "lock", "file", "line", "contended")],
            ["mutex", "table_lock", "scripted.c", line_of("flush_table waits"), 5],
        )
        self.assertGreaterEqual(site["wait_ns"], 20e6)
        self.assertTrue(4e6 * 0.85 <= site["p50_ns"] <= site["p99_ns"] <= site["max_ns"])
        self.assertGreater(site["spins"], 0)
        for key in ("wait_histogram", "spin_histogram"):
            self.assertEqual(sum(bucket["count"] for bucket in site[key]), 5)
        times = [site["wait_ns"] for site in report["sites"]]
        self.assertEqual(times, sorted(times, reverse=True))

    def test_what_was_not_measured_is_null(self):
        self.record("flush:2:1", SPINSHIM_PERF="off")
        site = site_in(self.report(), "flush_table")
        for key in ("spins", "sleeps", "acquisitions", "hold_ns", "cpu_share"):
            self.assertIsNone(site[key], key)
        self.assertEqual(site["spin_histogram"], [{"le": None, "count": 2}])
        row = next(csv.DictReader(self.spinshim("report", "-fcsv").stdout.splitlines()))
        self.assertEqual((row["contended"], row["spins"], row["hold_ns"]), ("2", "", ""))

    def test_idle_waits_come_last_and_are_not_contention(self):
        self.record("idle:1:60", "flush:1:1")
        report = self.report()
        self.assertEqual([site["kind"] for site in report["sites"]], ["mutex", "sem"])
        self.assertEqual(report["contended"], 1)
        self.record("idle:1:5")
        text = self.spinshim("report").stdout
        self.assertRegex(text, r"(?s)No contention.*Semaphore and condition.*await_work")

    def test_text_has_a_row_for_a_call_site_however_many_its_locks(self):
        self.record("heap:40:0", "flush:1:1")
        text = self.spinshim("report").stdout
        self.assertRegex(text, r"41 contended waits took [\d.]+ m?s")
        self.assertRegex(text, r"% +[\d.]+ [mu]?s +40 .* mutex +32\+ locks +touch_entry \(scripted.c")
        self.assertIn("####", text)
        self.assertIn("and 1 more", self.spinshim("report", "--top", "1").stdout)
        self.assertEqual(len(self.report()["sites"]), 34)
        self.assertEqual(len(self.report("--top", "3")["sites"]), 3)

    def test_holders_holds_and_stacks(self):
        self.record("flush:3:2", SPINSHIM_STACKS="on", SPINSHIM_PROFILE="full")
        report = self.report()
        self.assertEqual(report["holders"][0]["function"], "hold_slowly")
        site = site_in(report, "flush_table")
        self.assertEqual(site["acquisitions"], 3)
        waiters = [stack for stack in site["stacks"] if stack["role"] == "waiter"]
        self.assertEqual(sum(stack["ns"] for stack in waiters), site["wait_ns"])
        self.assertRegex(
            self.spinshim("report").stdout,
            r"(?s)Holders.*hold_slowly.*Acquisitions and hold times.*staged_waiter_main",
        )

    def test_counters_give_a_split_or_a_reason(self):
        self.record("flush:3:10", SPINSHIM_PERF="task-clock")
        report = self.report()
        text = self.spinshim("report").stdout
        if report["counters"][0]["available"]:
            self.assertLess(site_in(report, "flush_table")["cpu_share"], 0.5)
            self.assertRegex(text, "burnt CPU and .* was asleep")
        else:
            self.assertIn(f"unavailable: {report['counters'][0]['reason']}", text)

    def test_failed_hooks_come_first_and_dropped_waits_are_shown(self):
        self.record("flush:1:1")
        report = self.report()
        report["hooks"].append(
            {"symbol": "late", "attached": False, "failed": True, "reason": "forbidden"}
        )
        report.update(dropped=1234, dropped_ns=5000)
        (self.scratch / "edited").write_text(json.dumps(report))
        text = self.spinshim("report", self.scratch / "edited").stdout
        self.assertEqual(text.splitlines()[0], "WARNING: The hook for late is not attached: forbidden")
        self.assertIn("1,234 waits (5.00 us) dropped", text)
        beside_csv = self.spinshim("report", "-fcsv", self.scratch / "edited").stderr
        self.assertRegex(beside_csv, r"late is not attached: forbidden\n.*1,234 dropped")

    def test_lwlocks_are_totalled_by_name_over_their_callers(self):
        self.record("flush:2:1", "inlined:3:1")
        report = self.report()
        for site in report["sites"]:
            site.update(kind="lwlock", lock="WALInsert", lock_name="WALInsert")
        (self.scratch / "edited").write_text(json.dumps(report))
        table = self.spinshim("report", self.scratch / "edited").stdout.split("LWLocks by name")[1]
        for row in (r"100% .* 5  WALInsert", " 2 +flush_table", " 3 +inlined_helper"):
            self.assertRegex(table, row)


class Duration(ScriptedCase):
    def duration(self, *command):
        run(command, env=self.preloaded(), status=None)
        wait_until(lambda: not self.report()["running"], "the program to end")
        return self.report()["duration_ns"]

    def test_the_exit_of_a_fork_is_not_the_end(self):
        self.assertIsNone(self.duration("bash", "-c", "(exit 0); kill -9 $$"))

    def test_a_killed_daemon_has_none(self):
        self.assertIsNone(self.duration(SCRIPTED, "daemon:1:200", "flush:1:1", "die:1:0"))

    def test_a_daemon_lasts_until_it_exits(self):
        self.assertGreaterEqual(self.duration(SCRIPTED, "daemon:1:50", "flush:1:1"), 50e6)

    def test_any_thread_may_exit(self):
        self.assertGreaterEqual(self.duration(SCRIPTED, "flush:1:5", "exit:1:0"), 5e6)


class Live(ScriptedCase):
    def test_a_hang_shows_with_its_pid_until_the_process_dies(self):
        child = self.tell(self.begin(), "fork:1:20")
        (wait,) = self.report(child)["ongoing"]
        self.assertEqual(
            (wait["pid"], wait["lock"], wait["function"]), (child, "stuck_lock", "flush_table")
        )
        self.assertNotEqual(wait["thread"], child)
        self.assertGreaterEqual(wait["age_ns"], 20e6)
        text = self.spinshim("report").stdout
        self.assertRegex(text, rf"(?s)Still waiting.*{child}")
        self.assertNotIn("No contention", text)
        os.kill(child, signal.SIGKILL)
        wait_until(lambda: not self.report()["ongoing"], "the dead waiter to go")

    def test_a_hang_outlasts_its_killed_program(self):
        process = self.begin()
        self.tell(process, "hang:1:20")
        process.kill()
        process.wait()
        saved = self.scratch / "saved"
        self.spinshim("save", "scripted", "-o", saved)
        for target in ("scripted", saved):
            (wait,) = self.report(target)["ongoing"]
            self.assertEqual((wait["lock"], wait["age_ns"]), ("stuck_lock", None))
            for command in (["report"], ["report", "-fhtml"], ["top"]):
                text = self.spinshim(*command, target).stdout
                self.assertRegex(text, r"(?s)Still waiting when the program ended.*stuck_lock")
                self.assertNotIn("No contention", text)
            metrics = self.spinshim("report", "-fopenmetrics", target).stdout
            self.assertNotRegex(metrics, r"(ongoing_waits|oldest_wait_seconds)\{.*\} [0.]*[1-9]")
        self.assertNotIn("any contention", self.spinshim("diff", saved, saved).stdout)

    def test_run_reports_the_hang_that_it_was_stopped_in(self):
        command = [COMMAND, "run", "--", "sh", "-c", '"$0"; :', SCRIPTED]
        process = self.start(command, env=self.environment(), stdin=subprocess.PIPE)
        os.kill(self.tell(process, "hang:1:20"), signal.SIGTERM)
        text = finish(process).stderr
        self.assertRegex(text, r"(?s)other program.*when the program ended.* - +mutex +stuck_lock")
        self.assertNotIn("No contention", text)

    def test_a_pid_namespace_is_translated(self):
        prefix = ["unshare", "--pid", "--fork", "--kill-child"]
        if run([*prefix, "true"], status=None).returncode != 0:
            self.skipTest("cannot make a pid namespace")
        process = self.begin(prefix=prefix)
        self.assertEqual(self.tell(process, "hang:1:50"), 1)
        outside = int(Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text())
        waits = wait_until(lambda: self.report(outside)["ongoing"], "the wait to show")
        self.assertEqual((waits[0]["pid"], self.report()["pid"]), (outside, outside))

    def window(self, process, step):
        """Ctrl-C ends the window, so that it holds the step however slow the machine is."""
        arguments = [COMMAND, "report", "--interval", "1h", "-fjson"]
        reporter = self.start(arguments, env=self.environment(), preexec_fn=signal_defaults)
        wait_until(lambda: is_in_window(reporter.pid), "the window to open")
        self.tell(process, step)
        reporter.send_signal(signal.SIGINT)
        return json.loads(finish(reporter).stdout)

    def test_a_window_has_only_its_own_waits_and_no_false_maximum(self):
        process = self.begin()
        self.tell(process, "flush:1:300")
        self.tell(process, "inlined:1:1")
        before = site_in(self.report(), "flush_table")
        (site,) = self.window(process, "flush:2:1")["sites"]
        after = site_in(self.report(), "flush_table")
        self.assertEqual(site["contended"], 2)
        self.assertEqual(site["wait_ns"], after["wait_ns"] - before["wait_ns"])
        self.assertEqual(sum(bucket["count"] for bucket in site["wait_histogram"]), 2)
        risen = after["max_ns"] > before["max_ns"]
        self.assertEqual(site["max_ns"], after["max_ns"] if risen else None)
        self.assertIn("in this window", self.spinshim("report", "-i", "20ms").stdout)

    def test_a_window_explains_a_missing_maximum(self):
        process = self.begin()
        self.tell(process, "flush:1:300")
        window = self.window(process, "flush:2:1")
        saved = self.scratch / "window.json"
        saved.write_text(json.dumps(window))
        explained = "MAX is - where" in self.spinshim("report", saved).stdout
        self.assertEqual(explained, window["sites"][0]["max_ns"] is None)

    def test_a_window_after_stacks_went_off_still_has_blame(self):
        process = self.begin(SPINSHIM_STACKS="on")
        self.assertEqual(site_in(self.window(process, "flush:1:2"), "flush_table")["blames"], 0)
        self.spinshim("set", "scripted", "--stacks", "off")
        self.tell(process, "flush:1:2")
        window = self.window(process, "flush:2:2")
        self.assertFalse(window["stacks_used"])
        self.assertEqual(window["holders"][0]["function"], "hold_slowly")

    def test_a_window_needs_a_running_program(self):
        self.record("flush:1:1")
        self.assertIn("has finished", self.refusal("report", "--interval", "1h"))


def signal_defaults():
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def is_in_window(pid):
    """The command sleeps nowhere else."""
    return ") S " in Path(f"/proc/{pid}/stat").read_text()


class BadInput(ScriptedCase):
    def test_names_stay_text(self):
        program = self.scratch / os.fsdecode(b'=a,"b\x1b[2J\xff')
        program.write_bytes(SCRIPTED.read_bytes())
        program.chmod(0o755)
        self.record("flush:1:1", program=program)
        self.assertEqual(self.report()["program"], '=a,"b\x1b[2J\ufffd')
        for command in (["report"], ["list"], ["report", "-fcsv"], ["report", "-fjson"]):
            self.assertNotIn("\x1b", self.spinshim(*command).stdout)
        report = self.report()
        report["sites"][0].update(function='=cmd("x"),1', lock="@sum")
        (self.scratch / "edited").write_text(json.dumps(report))
        table = self.spinshim("report", "-fcsv", self.scratch / "edited").stdout
        row = next(csv.DictReader(table.splitlines()))
        self.assertEqual((row["function"], row["lock"]), ("'=cmd(\"x\"),1", "'@sum"))

    def test_damaged_segments_are_refused_by_cause(self):
        self.record("flush:1:1", SPINSHIM_SIZE="1")
        whole = self.segment().read_bytes()
        newer = whole[:VERSION_OFFSET] + struct.pack("I", 99) + whole[VERSION_OFFSET + 4 :]
        cases = {
            "truncated": whole[:5000],
            "oversized": whole + b"x",
            "newer spinshim": newer,
            "not a spinshim profile": b"\x7fELF" * 500,
            "empty": b"",
        }
        for cause, content in cases.items():
            (self.scratch / "copy").write_bytes(content)
            self.assertIn(cause, self.refusal("report", self.scratch / "copy"))
        (self.scratch / "copy").write_bytes(whole)
        self.assertEqual(self.report(self.scratch / "copy")["contended"], 1)
        os.mkfifo(self.scratch / "pipe")
        for path in (self.scratch / "pipe", self.scratch):
            self.assertIn("not a regular file", self.refusal("report", path))

    def test_output_is_whole_or_absent(self):
        self.record("flush:1:1")
        path = self.scratch / "out"
        path.write_text("older")
        self.refusal("report", "missing", "-o", path)
        limited = ["sh", "-c", 'trap "" XFSZ; ulimit -f 1; exec "$@"', "sh", COMMAND]
        result = run([*limited, "report", "-fjson", "-o", path], status=1, env=self.environment())
        self.assertIn("File too large", result.stderr)
        self.assertEqual([p.read_text() for p in self.scratch.iterdir()], ["older"])
        self.assertIn("No such file", self.refusal("report", "-o", self.scratch / "no" / "out"))
        with open("/dev/full", "w", encoding="utf-8") as full:
            self.assertIn("No space", self.spinshim("report", stdout=full, status=1).stderr)
        (self.scratch / "link").symlink_to(path)
        self.spinshim("report", "-o", self.scratch / "link")
        self.assertIn("flush_table", path.read_text())

    def test_wrong_usage_names_the_cause(self):
        cases = {
            "choose from text, json, csv": ["report", "--format", "xml"],
            "such as 500ms": ["report", "--interval", "soon"],
            "whole number": ["report", "--top", "-1"],
            "needs a value": ["report", "-o"],
            "unknown option '--colour'": ["report", "--colour"],
            "unexpected argument 'b'": ["report", "a", "b"],
            "unknown command": ["repot"],
            "too few arguments": ["diff", "a"],
        }
        for cause, arguments in cases.items():
            self.assertIn(cause, self.refusal(*arguments, status=2))
