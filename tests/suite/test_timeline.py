"""The recent long waits in the trace and the reports, and the waiting by thread name."""

import json
import re
import subprocess
import time

from support import host, run, tolerance
from support.scenery import read_line
from support.scripted import ScriptedCase

STALLS = host("stalls")
TELLER = 'teller "1"'
# The library reads the two clocks once, one after the other, and may be pre-empted in between.
CLOCKS_APART_US = 20_000


class Timeline(ScriptedCase):
    def plant(self, *steps):
        output = run([STALLS, *steps], env=self.preloaded()).stdout
        return [json.loads(line) for line in output.splitlines()]

    def trace(self, *arguments):
        return json.loads(self.spinshim("report", "-ftrace", *arguments).stdout)

    def slices(self, trace, function):
        return [e for e in trace["traceEvents"] if e.get("args", {}).get("function") == function]

    def test_the_trace_has_a_planted_stall_at_its_time_with_its_arrow(self):
        planted = self.plant("idle:20", "stall:150", "idle:20", "stall:30")
        self.spinshim("save", "stalls", "-o", self.scratch / "saved")
        trace = self.trace("stalls")
        self.assertEqual(self.trace(self.scratch / "saved"), trace)
        events = trace["traceEvents"]
        names = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
        found = self.slices(trace, "post_entry")
        self.assertEqual(len(found), 2)
        self.assertEqual(self.slices(trace, "await_work"), [])
        for truth, event in zip(planted, found):
            began = trace["otherData"]["origin_unix_us"] + event["ts"]
            with tolerance():
                self.assertGreater(began, truth["began"] - CLOCKS_APART_US)
                self.assertLess(began, truth["asleep"] + CLOCKS_APART_US)
            self.assertGreaterEqual(event["dur"], truth["released"] - truth["asleep"] - 100)
            self.assertLessEqual(event["dur"], truth["ended"] - truth["began"] + 100)
            self.assertEqual((event["tid"], names[event["tid"]]), (truth["thread"], TELLER))
            self.assertEqual(event["args"]["lock"], "ledger_lock")
            (head,) = [e for e in events if e["ph"] == "f" and e["tid"] == truth["thread"]]
            (tail,) = [e for e in events if e["ph"] == "s" and e["id"] == head["id"]]
            (mark,) = [e for e in events if e.get("cat") == "holder" and e["ts"] == tail["ts"]]
            self.assertEqual((tail["tid"], mark["tid"]), (truth["holder"], truth["holder"]))
            self.assertTrue(event["ts"] <= head["ts"] < event["ts"] + event["dur"])

    def test_a_stall_goes_to_the_long_holder_and_not_to_the_first(self):
        (truth,) = self.plant("hand-over:800")
        (stall,) = [s for s in self.report("stalls")["stalls"] if s["function"] == "post_entry"]
        self.assertEqual(stall["holder"], truth["holder"])

    def test_one_thread_keeps_all_its_stalls(self):
        self.plant("retry:4")
        report = self.report("stalls")
        self.assertEqual([stall["function"] for stall in report["stalls"]], ["retry"] * 4)
        self.assertEqual(sum(stall["wait_ns"] for stall in report["stalls"]), report["wait_ns"])

    def test_idle_waits_push_no_stall_out(self):
        self.plant("stall:2", "stall:20", "idle:60")
        report = self.report("stalls")
        self.assertGreater(sum(s["contended"] for s in report["sites"] if s["kind"] == "cond"), 1536)
        self.assertEqual(sum(s["function"] == "post_entry" for s in report["stalls"]), 2)
        self.assertIsNone(report["stalls_lost_until_unix_us"])

    def test_short_waits_overwrite_only_each_other_and_the_page_says_so(self):
        (truth,) = self.plant("stall:1000", "flood:52")
        report = self.report("stalls")
        kept = [s for s in report["stalls"] if s["function"] == "count_visit"]
        self.assertTrue(512 <= len(kept) < 52 * 32, len(kept))
        self.assertIn(truth["thread"], [s["thread"] for s in report["stalls"]])
        self.assertGreater(report["stalls_lost_until_unix_us"], truth["ended"])
        page = self.spinshim("report", "stalls", "-fhtml").stdout
        self.assertRegex(page, r'(?s)Waiting over time.*overwritten.*class="partial"')

    def test_the_text_gives_the_worst_stall_by_the_local_clock(self):
        self.plant("stall:2", "stall:200")
        worst = max(self.report("stalls")["stalls"], key=lambda stall: stall["wait_ns"])
        text = self.spinshim("report", "stalls", env=self.environment(TZ="XYZ-3")).stdout
        clock = time.strftime("%F %T", time.gmtime(worst["started_unix_us"] // 10**6 + 3 * 3600))
        row = rf"{clock}\.\d{{3}} .* mutex ledger_lock +{worst['holder']}\b"
        self.assertRegex(text, rf"Recent incidents, worst first \(times in XYZ.*\n.*\n +{row}")

    def test_a_window_leaves_out_earlier_stalls(self):
        process = self.start(
            [STALLS, "stall:5", "pause"], env=self.preloaded(), stdin=subprocess.PIPE
        )
        read_line(process)
        (stall,) = self.report("stalls")["stalls"]
        self.assertEqual(stall["holder_name"], "stalls")
        self.assertEqual(self.report("stalls", "--interval", "20ms")["stalls"], [])

    def test_a_hang_is_an_unfinished_slice(self):
        self.tell(self.begin(), "hang:1:20")
        (event,) = self.slices(self.trace("scripted"), "flush_table")
        self.assertTrue(event["args"]["unfinished"])
        self.assertGreaterEqual(event["dur"], 20_000)

    def test_waiting_adds_up_by_thread_name(self):
        self.plant("stall:5", "stall:5", "flood:1", "idle:1")
        self.spinshim("save", "stalls", "-o", self.scratch / "saved")
        for target in ("stalls", self.scratch / "saved"):
            report = self.report(target)
            rows = {row["name"]: row for row in report["thread_names"]}
            self.assertEqual(rows[TELLER]["contended"], 2)
            self.assertGreaterEqual(rows["clerk"]["contended"], 32)
            self.assertGreater(rows["sleeper"]["idle_ns"], 0)
            self.assertEqual(sum(row["wait_ns"] for row in rows.values()), report["wait_ns"])
            for command in (["report"], ["top", "--threads"]):
                text = self.spinshim(*command, target).stdout
                self.assertRegex(text, rf" 2 .* {re.escape(TELLER)} +post_entry")
