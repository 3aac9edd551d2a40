"""The first lines of a report: what counts as contention, and what happens to the rest."""

import json
import re
import shutil

import support
from support import ROOT, host, run, wait_until

SAMPLE = ROOT / "tests" / "samples" / "format-1.json"


class Case(support.Case):
    def under_run(self, *words, **settings):
        saved = self.scratch / "saved.json"
        result = self.spinshim("run", "-o", saved, "--", *words, env=self.environment(**settings))
        return result, json.loads(saved.read_text())


class HiddenWaits(Case):
    def test_threads_that_queue_in_the_kernel(self):
        result, report = self.under_run(host("slowness"), "kernel", 1)
        site = report["sites"][0]
        self.assertEqual((site["class"], site["kind"], site["lock"]), ("contention", "kernel", "mmap_lock"))
        self.assertRegex(site["function"], "mmap|munmap")
        self.assertNotIn("No contention", result.stderr)
        self.assertIn("reuse buffers", result.stderr)

    def test_a_run_of_yields_is_one_wait_of_its_caller(self):
        result, report = self.under_run(host("slowness"), "yield", 0.3)
        (site,) = [site for site in report["sites"] if site["kind"] == "yield"]
        self.assertEqual((site["function"], site["class"]), ("take_ticket", "unknown"))
        self.assertGreater(site["spins"], site["contended"])
        self.assertAlmostEqual(site["wait_ns"] / int(result.stdout), 1, delta=0.2)
        self.assertRegex(result.stderr, "(?s)not an all-clear.*take_ticket")

    def test_timed_slices_are_joined(self):
        self.start([host("slowness"), "slices", 60], env=self.preloaded(SPINSHIM_NAME="sliced"))

        def long_wait():
            report = json.loads(self.spinshim("report", "sliced", "-fjson", status=None).stdout or "{}")
            return any(wait["age_ns"] > 5e8 for wait in report.get("ongoing", [])) and report

        report = wait_until(long_wait, "a wait of ten slices", 20)
        (site,) = report["sites"]
        self.assertGreater(site["max_ns"], 4e8)
        self.assertLess(site["wait_ns"], report["duration_ns"])
        self.assertLess(len(report["stalls"]), site["timeouts"] / 2)


class Windows(Case):
    def test_a_site_is_judged_by_its_whole_life(self):
        process = self.start([host("slowness"), "turns", 60], env=self.preloaded())
        wait_until(lambda: any(self.segments.iterdir()), "the profile")

        def quiet_window():
            report = json.loads(self.spinshim("report", process.pid, "-i0.2s", "-fjson", status=None).stdout or "{}")
            sites = [site for site in report.get("sites", []) if site["kind"] == "cond"]
            return sites and sites[0]["contended"] == 0 and len(report["ongoing"]) == 4 and sites[0]

        self.assertEqual(wait_until(quiet_window, "the last holder to leave")["class"], "contention")


class Overrides(Case):
    def stuck(self, program):
        """A program with a thread that waits for a mutex, and that thread's site."""
        self.start([program, "slices", 60], env=self.preloaded(SPINSHIM_NAME="stuck"))
        ready = lambda: self.spinshim("report", "stuck", "-fjson", status=None).stdout
        return wait_until(lambda: json.loads(ready() or "{}").get("sites"), "a wait")[0]

    def test_any_site_can_be_declared_idle_by_its_name_or_its_place(self):
        stripped = shutil.copy(host("slowness"), self.scratch)
        run(["objcopy", "--strip-all", "--remove-section=.note.gnu.build-id", stripped])
        site = self.stuck(stripped)
        self.assertEqual((site["class"], site["kind"], site["function"]), ("contention", "mutex", None))
        environment = self.environment(SPINSHIM_IDLE=f"slowness+{site['address']}, no_such_function")
        result = self.spinshim("report", "stuck", "-fjson", env=environment)
        self.assertEqual(json.loads(result.stdout)["wait_ns"], 0)
        self.assertEqual(re.findall("'(.*)' matches no site", result.stderr), ["no_such_function"])
        self.assertIn("have no symbol. Install", self.spinshim("report", "stuck").stdout)

    def test_a_site_can_be_pasted_from_the_report(self):
        self.stuck(host("slowness"))
        title = re.search(r"wait_in_slices \(.*\)", self.spinshim("report", "stuck").stdout)[0]
        for pattern in (title, title.split("(")[1][:-1]):
            environment = self.environment(SPINSHIM_IDLE=pattern)
            result = self.spinshim("report", "stuck", "-fjson", env=environment)
            self.assertEqual((json.loads(result.stdout)["wait_ns"], result.stderr), (0, ""))


class UnknownTime(Case):
    def profile(self, name, contention_s, unknown_s):
        profile = json.loads(SAMPLE.read_text())
        known = {**profile["sites"][0], "wait_ns": contention_s * 10**9}
        unknown = {**known, "kind": "cond", "class": "unknown", "wait_ns": unknown_s * 10**9}
        (self.scratch / name).write_text(json.dumps({**profile, "sites": [known, unknown]}))
        return self.scratch / name

    def test_it_leads_with_its_stack_only_when_it_outweighs_the_rest(self):
        text = self.spinshim("report", self.profile("much", 1, 26)).stdout
        self.assertRegex(text, r"(?s)Unknown: 26.0 s.*outweighs.*Stack with.*contended waits? took")
        text = self.spinshim("report", self.profile("little", 26, 1)).stdout
        self.assertRegex(text, r"contended waits? took.*\nUnknown: 1.00 s")

    def test_diff_counts_it(self):
        paths = self.profile("before", 8, 2), self.profile("after", 2, 38)
        self.assertRegex(self.spinshim("diff", *paths).stdout, r"\+30.0 s +\+300% .* in all")
        self.assertEqual(json.loads(self.spinshim("diff", *paths, "-fjson").stdout)["change_ns"], 30 * 10**9)

    def test_flame_graphs_count_it_under_a_root_of_its_own(self):
        path = self.profile("much", 1, 26)
        lines = self.spinshim("report", path, "-ffolded").stdout.splitlines()
        doubtful = [line for line in lines if line.startswith("[contention or idleness];")]
        self.assertEqual(sum(int(line.split()[-1]) for line in doubtful), 26 * 10**9)
        self.assertIn("[contention or idleness]: 26.0 s", self.spinshim("report", path, "-fhtml").stdout)
