"""`spinshim save` and `diff`, and the reader of saved profiles."""

import json
import shutil

from support import EVERYTHING_ON, ROOT, host, run
from support.scripted import SCRIPTED, ScriptedCase, site_in

SAMPLE = ROOT / "tests" / "samples" / "format-1.json"

# What is judged anew from the figures whenever a profile is opened.
VERDICTS = {"all_clear", "advice", "holders", "postgres"}


def values_in(tree, path=()):
    if not isinstance(tree, (dict, list)):
        return {path: tree}
    branches = tree.items() if isinstance(tree, dict) else enumerate(tree)
    return {at: leaf for key, each in branches for at, leaf in values_in(each, (*path, key)).items()}


class Saved(ScriptedCase):
    def written(self, content):
        path = self.scratch / "written"
        path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return path

    def test_nothing_is_lost_with_the_program_gone(self):
        program = shutil.copy(host("wrapped"), self.scratch / "program")
        run([program], env=self.preloaded("backoff", **EVERYTHING_ON))
        before = {name: self.spinshim("report", "-a", "-f", name).stdout for name in ("text", "json", "csv")}
        self.spinshim("save", "program", "-o", self.scratch / "saved")
        program.unlink()
        self.spinshim("clean")
        for name, output in before.items():
            again = self.spinshim("report", self.scratch / "saved", "-a", "-f", name).stdout
            self.assertEqual(again, output)

    def test_the_first_format_still_opens_however_it_was_copied(self):
        text = SAMPLE.read_bytes()
        for content in (text, b"\xef\xbb\xbf" + text, text.replace(b"\n", b"\r\n"), b"\n " + text):
            report = self.report(self.written(content))
            site = site_in(report, "flush_table")
            self.assertEqual((site["contended"], site["lock"]), (2, "table_lock"))
            self.assertEqual(site["stacks"][0]["frames"][1]["function"], "staged_waiter_main")
            self.assertEqual(report["holders"][0]["function"], "hold_slowly")
            self.assertEqual(report["ongoing"][0]["lock"], "stuck_lock")

    def test_samples_open_whole(self):
        for name in ("format-1-timeline.json", "format-1-postgres.json"):
            sample = json.loads(SAMPLE.with_name(name).read_bytes())
            saved = values_in({key: sample[key] for key in sample.keys() - VERDICTS})
            opened = values_in(self.report(SAMPLE.with_name(name)))
            self.assertGreater(len(saved), 500)
            self.assertEqual({at: value for at, value in saved.items() if opened[at] != value}, {})

    def test_samples_keep_their_holders(self):
        def holders(report):
            return [(row["function"], row["blamed_ns"], row["query_id"]) for row in report["holders"]]

        sample = SAMPLE.with_name("format-1-postgres.json")
        self.assertEqual(holders(self.report(sample)), holders(json.loads(sample.read_bytes())))
        self.assertTrue(holders(self.report(sample)))

    def test_bad_files_are_refused_by_cause(self):
        text = SAMPLE.read_bytes()
        sample = json.loads(text)

        def with_site(**changes):
            return {**sample, "sites": [{**sample["sites"][0], **changes}]}

        cases = [
            *(("truncated", text[:length]) for length in (1, 30, 1000, len(text) - 3)),
            ("from a newer spinshim", {**sample, "format": 2}),
            ("not a spinshim profile", {"format": 1}),
            ("not a spinshim profile", b"kind,lock\n"),
            ("damaged", b'{"a":' + b"[" * 100000),
            ("UTF-16", text.decode().encode("utf-16")),
            ("--top", {**sample, "sites_omitted": 1}),
            ('"wait_ns" is not a whole number', with_site(wait_ns=-1)),
            ('"kind" is not a string', with_site(kind=7)),
            ('"spins" is missing', with_site(spins=None)),
            ("does not add up", with_site(contended=99)),
        ]
        for cause, content in cases:
            self.assertIn(cause, self.refusal("report", self.written(content)))
        with open(self.written(text), "r+b") as file:
            file.truncate(1 << 30)
        self.assertIn("oversized", self.refusal("report", file.name))

    def test_diff_names_the_hooks_that_a_side_lacked(self):
        sample = json.loads(SAMPLE.read_bytes())
        hook = {"symbol": "late", "reason": "forbidden"}
        sample["hooks"].append({**hook, "attached": False, "failed": True})
        diff = json.loads(self.spinshim("diff", SAMPLE, self.written(sample), "-fjson").stdout)
        self.assertEqual([diff[side]["failed_hooks"] for side in ("before", "after")], [[], [hook]])

    def test_diff_pairs_sites_across_runs(self):
        self.record("flush:2:1", "inlined:1:1", "heap:2:1", SPINSHIM_NAME="old")
        self.spinshim("save", "old", "-o", self.scratch / "old.json")
        moved = shutil.copy(SCRIPTED, self.scratch / "moved")
        self.record("flush:4:2", "heap:3:1", program=moved, SPINSHIM_NAME="new")
        arguments = ("diff", self.scratch / "old.json", "new")
        diff = json.loads(self.spinshim(*arguments, "--format", "json").stdout)
        self.assertEqual(
            {s["function"]: (s["before"]["contended"], s["after"]["contended"]) for s in diff["sites"]},
            {"flush_table": (2, 4), "inlined_helper": (1, 0), "touch_entry": (2, 3)},
        )
        changes = [site["change_ns"] for site in diff["sites"]]
        self.assertEqual(changes, sorted(changes, key=abs, reverse=True))
        self.assertEqual(sum(changes), diff["after"]["wait_ns"] - diff["before"]["wait_ns"])
        self.assertRegex(self.spinshim(*arguments).stdout, r"gone .* 1 -> 0 .*inlined_helper")
        self.assertIn("no profile named", self.refusal("diff", "old", "missing"))
