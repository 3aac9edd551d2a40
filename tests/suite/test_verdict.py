"""The all-clear, totals beyond 64 bits, and saved profiles from other releases."""

import csv
import gzip
import json

from support import ROOT
from support.scripted import ScriptedCase

FIRST = ROOT / "tests" / "samples" / "format-1.json"
LATER = ROOT / "tests" / "samples" / "format-1-timeline.json"


class Edited(ScriptedCase):
    def written(self, profile):
        path = self.scratch / "written"
        path.write_text(json.dumps(profile))
        return path

    def shown(self, profile, name):
        return self.spinshim("report", self.written(profile), "-f", name)


class AllClear(Edited):
    def quiet(self):
        self.record("idle:1:2")
        return {**self.report(), "unseen": {"futex_ns": 0}}

    def test_it_says_what_it_covers(self):
        profile = self.quiet()
        for name in ("text", "html"):
            self.assertIn("No contention: no thread had to", self.shown(profile, name).stdout)
            unsampled = self.shown({**profile, "unseen": {"futex_ns": None}}, name).stdout
            self.assertRegex(unsampled, "No contention on the locks that .* not covered")
        self.assertTrue(self.report(self.written(profile))["all_clear"])

    def test_every_format_counts_the_same_sites(self):
        profile = self.quiet()
        unknown = {**profile["sites"][0], "kind": "futex", "class": "unknown", "lock_name": None}
        places = (("poll", 1), ("poll", 2), ("drain", 3))
        sites = [
            {**unknown, "function": function, "line": line, "lock": f"0x{address}"}
            for function, line in places
            for address in range(6)
        ]
        path = self.written({**profile, "sites": sites})
        reports = [f"report -f{name}" for name in ("text", "html", "csv", "folded", "trace")]
        for command in (*reports, "top", "top --by-lock", f"diff {path}"):
            done = self.spinshim(*command.split(), path)
            self.assertIn("at 3 sites", done.stdout + done.stderr, command)

    def test_any_doubt_withholds_it_in_every_format(self):
        profile = self.quiet()
        (idle,) = profile["sites"]
        unknown = {**idle, "kind": "futex", "class": "unknown", "wait_ns": 2_500_000_000}
        hook = {"symbol": "late", "attached": False, "failed": True, "reason": "forbidden"}
        doubts = {
            "Unknown: 2.50 s": {"sites": [unknown]},
            "Unseen: threads slept about 3.00 s": {"unseen": {"futex_ns": 3 * 10**9}},
            "Abandoned: 4 waits": {"sites": [{**unknown, "abandoned": 4}]},
            "dropped": {"dropped": 1},
            "late is not attached": {"hooks": [hook]},
            "The moon is full.": {"warnings": [{"id": "moon", "text": "The moon is full."}]},
        }
        for words, change in doubts.items():
            with self.subTest(words):
                path = self.written({**profile, **change})
                self.assertFalse(self.report(path)["all_clear"])
                for command in ("report", "report -fhtml", "top", f"diff {path}"):
                    text = self.spinshim(*command.split(), path).stdout
                    self.assertIn(words, text)
                    self.assertNotIn("No contention", text)
                for name in ("csv", "folded", "openmetrics", "trace"):
                    self.assertIn(words, self.spinshim("report", path, "-f", name).stderr)

    def test_a_sampled_site_has_only_its_time(self):
        profile = self.quiet()
        site = {**profile["sites"][0], "kind": "futex", "class": "contention", "sampled": True}
        site.update(contended=None, wait_histogram=[], spin_histogram=[], wait_ns=10**9)
        profile.update(sites=[site], unseen={"futex_ns": 10**9})
        report = self.report(self.written(profile))
        self.assertEqual(report["wait_ns"], 10**9)
        for key in ("contended", "p50_ns", "max_ns", "spins", "timeouts"):
            self.assertIsNone(report["sites"][0][key], key)
        self.assertRegex(self.shown(profile, "text").stdout, r"~100% +~1.00 s +- ")


class Releases(Edited):
    def test_totals_beyond_64_bits_are_exact(self):
        profile = json.loads(FIRST.read_text())
        large = 3 * 2**64 + 1_000_000_007
        site = {**profile["sites"][0], "wait_ns": large}
        profile["sites"] = [site, {**site, "lock": "other"}]
        for _ in range(2):
            profile = self.report(self.written(profile))
            self.assertEqual((profile["wait_ns"], profile["sites"][0]["wait_ns"]), (2 * large, large))
        rows = csv.DictReader(self.shown(profile, "csv").stdout.splitlines())
        self.assertEqual([int(row["wait_ns"]) for row in rows], [large, large])
        lines = self.shown(profile, "folded").stdout.splitlines()
        self.assertEqual(sum(int(line.split()[-1]) for line in lines), 2 * large)
        seconds = f"}} {2 * large // 10**9}.{2 * large % 10**9:09}\n"
        self.assertIn(seconds, self.shown(profile, "openmetrics").stdout)
        for name in ("text", "html"):
            self.assertIn(f"{2 * large / 864e11:.0f} d", self.shown(profile, name).stdout)
        diff = json.loads(self.spinshim("diff", self.written(profile), FIRST, "-fjson").stdout)
        self.assertEqual(diff["change_ns"], diff["after"]["wait_ns"] - 2 * large)
        self.spinshim("report", self.written(profile), "-fpprof", "-o", self.scratch / "pprof")
        self.assertIn(b"milliseconds", gzip.decompress((self.scratch / "pprof").read_bytes()))

    def test_a_large_total_may_have_been_rewritten_as_a_double(self):
        profile = json.loads(FIRST.read_text())
        profile["sites"] = [{**profile["sites"][0], "wait_ns": float(2**70)}]
        self.assertEqual(self.report(self.written(profile))["wait_ns"], 2**70)

    def test_what_a_newer_release_added_is_passed_over(self):
        profile = json.loads(FIRST.read_text())
        profile["sites"][0].update(kind="latch", convoys=3, convoy_histogram=[])
        profile["sites"][0]["stacks"][0]["role"] = "waker"
        profile["ongoing"][0].update({"kind": "latch", "class": "starved"})
        profile["rules"][0]["kinds"].append("latch")
        report = self.report(self.written(profile))
        self.assertEqual([s["class"] for s in report["sites"] if s["kind"] == "latch"], ["unknown"])
        self.assertEqual(report["ongoing"][0]["class"], "unknown")
        self.assertEqual([warning["id"] for warning in report["warnings"]], ["unknown_role"])
        for name in ("text", "csv", "html"):
            self.assertIn("latch", self.shown(profile, name).stdout)

    def test_a_figure_that_an_older_release_lacked_is_not_zero(self):
        self.assertIsNone(self.report(FIRST)["sites"][0]["abandoned"])
        self.assertNotRegex(self.spinshim("report", FIRST, "-fopenmetrics").stdout, r"abandoned\w+\{")
        self.record("flush:1:1")
        self.assertEqual(self.report()["sites"][0]["abandoned"], 0)
        self.assertRegex(self.spinshim("report", "-fopenmetrics").stdout, r"abandoned_total\{.* 0")

    def test_the_sample_with_details_and_stalls_opens_whole(self):
        sample = json.loads(LATER.read_text())
        report = self.report(LATER)
        self.assertTrue(sample["stalls"] and sample["sites"][0]["details"])
        self.assert_kept(sample, report)

    def assert_kept(self, old, new, key="the profile"):
        if isinstance(old, dict):
            for name, value in old.items():
                self.assert_kept(value, new[name], name)
        elif isinstance(old, list):
            self.assertEqual(len(old), len(new), key)
            for pair in zip(old, new):
                self.assert_kept(*pair, key)
        else:
            self.assertEqual(old, new, key)
