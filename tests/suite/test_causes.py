"""Why a holder was slow, as the sampler sees it from outside."""

import json
import re

import support
from support import host, tolerance, wait_until

SECONDS = 1.5


def holder(report, function):
    return next(each for each in report["holders"] if each["function"] == function)


class Causes(support.Case):
    def run_slowly(self, mode):
        """The report as text and as JSON, and the share of its holds that the holder had a CPU for."""
        self.saved = self.scratch / "saved.json"
        result = self.spinshim("run", "-o", self.saved, "--", host("slowness"), mode, SECONDS)
        return result.stderr, json.loads(self.saved.read_text()), float(result.stdout)

    def assert_cause(self, found, *allowed):
        """A busy machine may leave too little to see, but it is no excuse for a wrong cause."""
        self.assertIn(found["cause"], (None, *allowed))
        with tolerance():
            self.assertIsNotNone(found["cause"])

    def test_blocked_holders(self):
        for mode, cause, detail, advice in (
            ("sleep", "sleep", "clock_nanosleep", "before sleeping"),
            ("condition", "sleep", "a wait for a condition or a thread", "before sleeping"),
            ("io", "io", "read on a socket", "Move the I/O out"),
        ):
            text, report, _ = self.run_slowly(mode)
            found = holder(report, "rebuild")
            self.assert_cause(found, cause)
            self.assertEqual(found["cause_detail"], detail)
            sentence = rf"rebuild held catalogue, and spent [\d.]+% of that time .*{detail}\."
            self.assertRegex(text, rf"{sentence}\n.*{advice}")
            self.assertRegex(self.spinshim("report", self.saved, "-fhtml").stdout, sentence)
            self.assertEqual(self.report(self.saved)["holders"], report["holders"])

    def test_holders_that_need_a_cpu(self):
        for mode in ("running", "page_faults", "preempted"):
            _, report, share = self.run_slowly(mode)
            found = holder(report, "rebuild")
            if share < 0.3:
                self.assert_cause(found, "preempted")
            elif share > 0.85:
                self.assert_cause(found, mode)
            else:
                self.assertIn(found["cause"], (None, mode, "preempted"))
            on_cpu = [a for a in report["activities"] if a["cause"] in ("running", "page_faults")]
            with tolerance():
                chief = max(on_cpu, key=lambda activity: activity["ns"], default={"cause": None})
                self.assertIn(chief["cause"], (mode,) if mode != "preempted" else ("running", None))

    def test_a_holder_that_waits_leads_on_to_the_next(self):
        text, report, _ = self.run_slowly("lock")
        self.assert_cause(holder(report, "rebuild"), "lock")
        self.assert_cause(holder(report, "archive"), "sleep")
        self.assertEqual(holder(report, "rebuild")["cause_detail"], "journal, held by archive")
        self.assertRegex(text, r"rebuild held .* held by archive\.\n.*\n +archive held journal")

    def test_a_window_and_top_have_causes_and_an_unwatched_program_has_none(self):
        program = [host("slowness"), "io", 60]
        process = self.start(program, env=self.preloaded(SPINSHIM_NAME="slow"))
        wait_until(lambda: "rebuild" in self.spinshim("report", "slow", status=None).stdout, "blame")
        self.assert_cause(holder(self.report("slow", "--interval", "1s"), "rebuild"), "io")
        lines = self.spinshim("top", "slow", "--count", 3, "--interval", "500ms").stdout
        with tolerance():
            self.assertTrue(re.search(r"rebuild .*\[io: read on a socket\]", lines), lines)
        support.kill_group(process)
        found = holder(self.report("slow"), "rebuild")
        self.assertEqual((found["cause"], found["cause_detail"]), (None, None))

    def test_too_few_or_divided_samples_give_no_cause(self):
        profile = self.run_slowly("sleep")[1]
        sleep = {"holder": "rebuild", "lock": "catalogue", "cause": "sleep", "detail": "pause"}
        io = {**sleep, "cause": "io", "detail": "fsync"}
        for sleeps, others, cause in ((3, 0, None), (4, 0, "sleep"), (11, 9, None), (70, 30, "sleep")):
            pairs = ((sleep, sleeps), (io, others))
            profile["activities"] = [{**a, "ns": n * 10**7, "samples": n} for a, n in pairs]
            self.saved.write_text(json.dumps(profile))
            self.assertEqual(holder(self.report(self.saved), "rebuild")["cause"], cause)
