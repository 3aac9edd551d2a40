"""`spinshim ab` on commands that print planted figures, so that no verdict depends on timing."""

import csv
import io
import json
import os
import re
import signal
import time
import unittest
from html.parser import HTMLParser
from pathlib import Path

from support import COMMAND, LIBRARY, Case, finish, host, run, tolerance, wait_until
from support.hangs import CONTAINED
from support.postgres import reachable, unprivileged

ARMS = ("-b", "native", "-b", "backoff")
SCORE = ("--metric", r"score (\S+)")
# backoff scores 150 and every other arm 100, plus a little that varies from run to run.
PLANTED = """
    n=$(($(cat "$0/count" 2>/dev/null) + 1)); echo $n >"$0/count"
    [ "$SPINSHIM_BACKEND" = backoff ] && base=150 || base=100
    echo "score $((base + n % 3))"
"""


def is_gone(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except OSError:
        return True


class AbCase(Case):
    def words(self, script, *options):
        return ["ab", *options, "--", "sh", "-c", script, self.scratch]

    def ab(self, script, *options, **run_options):
        done = self.spinshim(*self.words(script, "--format", "json", *options), **run_options)
        self.stderr = done.stderr
        return json.loads(done.stdout)

    def notes(self, result):
        return " ".join(note["text"] for note in result["notes"])


class Verdicts(AbCase):
    def test_better_worse_and_inconclusive(self):
        result = self.ab(PLANTED, *ARMS, "-b", "ttas", *SCORE, "--seed", "1")
        backoff, ttas = result["results"]
        self.assertEqual((backoff["backend"], backoff["verdict"]), ("backoff", "better"))
        self.assertTrue(1.45 < backoff["ci_low"] < backoff["ratio"] < backoff["ci_high"] < 1.55)
        self.assertEqual(ttas["verdict"], "inconclusive")
        self.assertAlmostEqual(ttas["smallest_detectable"], ttas["ci_high"] / ttas["ratio"] - 1)
        self.assertEqual((result["comparisons"], len(result["runs"])), (2, 3 * 13))
        self.assertRegex(self.stderr, r"run 2 of 39, about \d+ s left")
        self.assertRegex(self.stderr, r"smallest difference that 12 rounds could have\s+shown")

        (flipped,) = self.ab(PLANTED, *ARMS, *SCORE, "--lower-is-better")["results"]
        self.assertEqual(flipped["verdict"], "worse")
        self.assertAlmostEqual(flipped["ratio"], 2 / 3, delta=0.02)
        self.assertEqual(list(self.segments.iterdir()), [])

    def test_order_is_random_paired_and_repeatable(self):
        def order(seed):
            runs = self.ab("true", *ARMS, "--seed", seed)["runs"]
            self.assertEqual([run["round"] for run in runs], sorted(2 * list(range(13))))
            return [run["backend"] for run in runs]

        first = order(1)
        self.assertEqual(set(first[::2]), {"native", "backoff"})
        self.assertEqual(first, order(1))
        self.assertNotEqual(first, order(2))

    def test_warm_up_does_not_count(self):
        script = '[ -e "$0/warm" ] && echo score 5 || echo score 9000; : >"$0/warm"'
        result = self.ab(script, *ARMS, *SCORE, "--rounds", "2")
        self.assertEqual(result["runs"][0]["value"], 9000)
        self.assertEqual([arm["value"] for arm in result["arms"]], [5, 5])
        self.assertEqual(result["results"][0]["verdict"], "inconclusive")

    def test_metrics(self):
        old_pgbench = "echo 'tps = 1.5 (including connections)'; echo 'tps = 2.5 (excluding)'"
        for script, options, name, value in (
            (old_pgbench, (), "tps", 2.5),
            ("echo rate 1,234,567.5 >&2", ("--metric", r"rate ([\d,.]+)"), "metric", 1234567.5),
            (r"printf 'a\0b 1\n2e3\n'", ("--metric", r"^[0-9e]+$"), "metric", 2000),
            ("echo score 7; head -c 20000000 /dev/zero", SCORE, "metric", 7),
        ):
            with self.subTest(script):
                result = self.ab(script, *ARMS, "--rounds", "2", "--warmup", "0", *options)
                self.assertEqual((result["metric"], result["arms"][0]["value"]), (name, value))
        for script, options in (
            ("sleep 0.02", ()),
            (f"sleep 0.02; {old_pgbench}", ["--wall-time"]),
        ):
            result = self.ab(script, *ARMS, "--rounds", "2", *options)
            self.assertTrue(result["lower_is_better"])
            for run in result["runs"]:
                self.assertAlmostEqual(run["value"] * 1e9, run["wall_ns"], delta=1)
                self.assertGreater(run["value"], 0.02)

    def test_stock_has_no_preload_and_no_figures(self):
        script = (
            'grep -q libspinshim /proc/$$/maps && echo score 2 || echo "score 1$SPINSHIM_RULES"'
        )
        environment = self.preloaded("tas", SPINSHIM_RULES="ttas")
        result = self.ab(script, "-b", "stock", "-b", "futex", *SCORE, "-r2", env=environment)
        stock, futex = result["arms"]
        self.assertEqual((stock["value"], stock["contended"], stock["wait_ns"]), (1, None, None))
        self.assertEqual((futex["value"], futex["contended"]), (2, 0))
        self.assertIn("add -b native", self.notes(result))
        self.assertNotIn("bottleneck", self.notes(result))

    def test_says_when_locks_cannot_be_the_cause(self):
        self.assertIn("not the bottleneck", self.notes(self.ab("true", *ARMS, "-r2")))
        result = self.ab(f"{host('ab_server')}; {host('ab_server')}", *ARMS, "-r2")
        self.assertNotIn("not the bottleneck", self.notes(result))
        for arm in result["arms"]:
            self.assertEqual(arm["contended"], 2)
            self.assertGreater(arm["wait_ns"], 0)
        unprofiled = self.ab("true", *ARMS, "-r2", env=self.environment(SPINSHIM_PROFILE="off"))
        self.assertEqual([n for n in unprofiled["notes"] if "machine is busy" not in n["text"]], [])

    def test_doubts_are_voiced(self):
        self.assertIn("only starts the real", self.notes(self.ab("env -i true", *ARMS, "-r2")))
        notes = self.notes(self.ab("echo 'tps = 5 (without)'", *ARMS, "-r2"))
        self.assertIn("applied to pgbench itself", notes)
        self.assertNotIn("bottleneck", notes)
        steady = '[ "$SPINSHIM_BACKEND" = native ] && echo score 10 || echo score 11'
        self.assertIn("may be chance", self.notes(self.ab(steady, *ARMS, *SCORE, "-r2")))
        self.assertNotIn("may be chance", self.notes(self.ab(steady, *ARMS, *SCORE, "-r6")))

    def test_what_was_not_measured_is_null(self):
        words = [host("no_new_code"), host("planted"), "s_lock", "threads", 1, 1]
        done = self.spinshim("ab", *ARMS, "-r2", "-fjson", "--", *words)
        self.assertEqual([arm["contended"] for arm in json.loads(done.stdout)["arms"]], [None] * 2)
        crowd = f"for i in $(seq 300); do {host('figures')} many-locks 1; done"
        result = self.ab(crowd, *ARMS, "-r2", "--warmup=0")
        self.assertEqual([arm["contended"] for arm in result["arms"]], [None] * 2)
        daemon = 'setsid sleep 1 >/dev/null 2>&1 & until grep -q sleep /proc/$!/comm; do :; done'
        result = self.ab(f"{daemon}; sleep 0.1", *ARMS, "-r2", "--warmup=0")
        self.assertEqual([arm["cpu_ns"] for arm in result["arms"]], [None] * 2)


class Failures(AbCase):
    def test_a_bad_run_is_shown_and_left_out(self):
        for trouble, message in (
            ("echo score 1; exit 3", "exited with status 3"),
            ("kill -9 $$", "killed by signal 9"),
            ("exit 0", "printed no metric"),
            ("echo score 0; exit 0", "a number above 0"),
            ("echo score nan; exit 0", "a number above 0"),
            ("echo score 1,5; exit 0", "a number above 0"),
            ("echo score 0,125; exit 0", "a number above 0"),
            ("echo score 1234,567; exit 0", "a number above 0"),
        ):
            with self.subTest(trouble):
                (self.scratch / "count").write_text("0")
                script = f'{PLANTED.replace("score", "note")}\n'
                script += (
                    f'if [ $n = 5 ]; then printf "odd \\033[2J\\n"; {trouble}; fi; echo score 8'
                )
                result = self.ab(script, *ARMS, *SCORE, "--rounds", "4", status=1)
                (failed,) = [run for run in result["runs"] if run["error"]]
                self.assertIn(message, failed["error"])
                self.assertIn("odd", failed["output"])
                self.assertIsNone(failed["value"])
                self.assertIn("| odd \\x1b[2J", self.stderr)
                self.assertEqual([arm["value"] for arm in result["arms"]], [8, 8])
                self.assertEqual(result["results"][0]["rounds"], 3)

    def test_a_hung_run_is_killed_with_its_children(self):
        script = """[ -e "$0/pid" ] && exit
            trap '' TERM; sleep 100 & echo $! >"$0/pid"; echo stuck here; wait"""
        result = self.ab(script, *ARMS, "-r2", "--timeout", "2s", status=1)
        self.assertIn("timed out", result["runs"][0]["error"])
        self.assertIn("stuck here", self.stderr)
        self.assertTrue(is_gone(int((self.scratch / "pid").read_text())))

    def test_a_broken_arm_is_given_up_and_the_others_go_on(self):
        script = f'[ "$SPINSHIM_BACKEND" = tas ] && exit 1; {PLANTED}'
        result = self.ab(script, *ARMS, "-b", "tas", *SCORE, "-r6", status=1)
        backoff, tas = result["results"]
        self.assertEqual((backoff["verdict"], backoff["rounds"]), ("better", 6))
        self.assertEqual(
            (tas["verdict"], tas["ratio"], tas["ci_low"]), ("inconclusive", None, None)
        )
        self.assertEqual(sum(run["backend"] == "tas" for run in result["runs"]), 3)

    def test_finished_rounds_survive_an_interruption(self):
        script = f'{PLANTED}\nif [ $n = 9 ]; then : >"$0/late"; sleep 100; fi'
        process = self.start(
            [COMMAND, *self.words(script, *ARMS, *SCORE, "-fjson")], env=self.environment()
        )
        wait_until((self.scratch / "late").exists, "the ninth run")
        process.send_signal(signal.SIGINT)
        result = json.loads(finish(process, status=1).stdout)
        self.assertTrue(result["cut_short"])
        self.assertEqual((len(result["runs"]), result["results"][0]["rounds"]), (8, 3))

    def test_wrong_usage_runs_nothing(self):
        for options, status, message in (
            (("-b", "native"), 2, "at least two"),
            (("-b", "native", "-b", "bakoff"), 2, "unknown backend"),
            (("-b", "native", "-b", ""), 2, "empty"),
            ((*ARMS, "--rounds", "1"), 2, "rounds"),
            ((*ARMS, "--metric", "("), 2, "no regular expression"),
            ((*ARMS, "--sweep", "clients=1,2"), 2, "no {clients}"),
            ((*ARMS, "--sweep", "clients"), 2, "a name and values"),
            ((*ARMS, "--format", "pdf"), 2, "pdf"),
            ((*ARMS, "-b", "stock", "--target", "x"), 2, "no preload"),
            ((*ARMS, "--target", "absent"), 1, "absent"),
            ((*ARMS, "-o", self.scratch / "no" / "file"), 1, "file"),
        ):
            with self.subTest(options):
                done = self.spinshim(*self.words(': >"$0/ran"', *options), status=status)
                self.assertIn(message, done.stderr)
                self.assertFalse((self.scratch / "ran").exists())
        done = self.spinshim("ab", *ARMS, "--", self.scratch / "absent", status=1)
        self.assertEqual((done.stdout, done.stderr.count("cannot run")), ("", 1))


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags = []
        self.text = ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


class SeveralMetrics(AbCase):
    SCRIPT = PLANTED + 'echo "tail $((base * 2 + n % 2))"'
    OPTIONS = (*ARMS, "-m", r"score (?<rate>\S+)", "-m", r"tail (\S+)", "--lower-is-better", "-r6")

    def test_each_has_its_own_direction_and_verdict(self):
        result = self.ab(self.SCRIPT, *self.OPTIONS)
        self.assertEqual(
            [(row["metric"], row["verdict"]) for row in result["results"]],
            [("rate", "better"), ("metric 2", "worse")],
        )
        self.assertEqual([metric["lower_is_better"] for metric in result["metrics"]], [False, True])
        self.assertEqual((result["comparisons"], len(result["runs"])), (2, 2 * 7))
        for run in result["runs"]:
            self.assertEqual(run["value"], run["values"]["rate"])
            self.assertAlmostEqual(run["values"]["metric 2"], 2 * run["value"], delta=4)

    def test_every_format_has_both_and_plots_every_run(self):
        files = [self.scratch / f"out.{ending}" for ending in ("csv", "html")]
        words = self.words(self.SCRIPT, *self.OPTIONS, *(f"-o{file}" for file in files))
        text = self.spinshim(*words).stdout
        self.assertRegex(text, "For rate, backoff is better.*\nFor metric 2, backoff is worse")
        plots = re.findall(r"^  (\w+) +\|(.*)\|$", text, re.MULTILINE)
        self.assertEqual([name for name, _ in plots], 2 * ["native", "backoff"])
        for name, line in plots:
            half = line[:30] if name == "native" else line[30:]
            self.assertEqual(sum(map(int, half.replace("o", "1").replace(" ", ""))), 6)
        (row,) = csv.DictReader(io.StringIO(files[0].read_text()))
        verdicts = row["backoff rate verdict"], row["backoff metric 2 verdict"]
        self.assertEqual(verdicts, ("better", "worse"))
        self.assertEqual(sum(tag == "rect" for tag, _ in Page(files[1].read_text()).tags), 2 * 2 * 6)

    def test_a_run_that_lacks_one_counts_for_none(self):
        result = self.ab(PLANTED, *self.OPTIONS, status=1)
        self.assertEqual(result["runs"][0]["values"], {"rate": None, "metric 2": None})
        self.assertIn("tail", result["runs"][0]["error"])

    def test_wrong_usage(self):
        for options, message in (
            (2 * ["--lower-is-better", *SCORE], "after the --metric"),
            (2 * ["-m(?<a>1)"], "two metrics are named a"),
            (9 * SCORE, "at most 8"),
        ):
            done = self.spinshim(*self.words("true", *ARMS, *options), status=2)
            self.assertIn(message, done.stderr)


class Remarks(AbCase):
    def test_a_busy_machine(self):
        cpu = min(os.sched_getaffinity(0))
        self.start(["taskset", "-c", cpu, "sh", "-c", "while :; do :; done"])
        words = self.words("sleep 0.12", *ARMS, "-r2", "-fjson")
        done = run(["taskset", "-c", cpu, COMMAND, *words], env=self.environment())
        result = json.loads(done.stdout)
        with tolerance():
            self.assertGreater(result["busy_share"], 0.5)
        self.assertIn("machine is busy", self.notes(result))
        self.assertIn("spinshim: The machine is busy", done.stderr.replace(" ab:", ":"))

    def test_the_commands_own_work_is_not_another_programs(self):
        cpu = min(os.sched_getaffinity(0))
        words = self.words("timeout 0.15 sh -c 'while :; do :; done'; true", *ARMS, "-r2", "-fjson")
        started = time.monotonic_ns()
        done = run(["taskset", "-c", cpu, COMMAND, *words], env=self.environment())
        result = json.loads(done.stdout)
        own = sum(run["cpu_ns"] for run in result["runs"]) / (time.monotonic_ns() - started)
        with tolerance():
            self.assertLess(result["busy_share"], 1.05 - own)

    def test_multiplied_waiting(self):
        script = '[ "$SPINSHIM_BACKEND" = backoff ] && ms=200 || ms=1'
        script += f"; {host('scripted')} flush:1:$ms"
        notes = self.notes(self.ab(script, "-bstock", *ARMS, "-r2", "--warmup=0"))
        self.assertRegex(notes, r"backoff multiplied the waiting time by \S+, from .* under native")
        notes = self.notes(self.ab(script, "-bbackoff", "-bnative", "-r2", "--warmup=0"))
        self.assertNotIn("multiplied", notes)


class Formats(AbCase):
    def test_a_sweep_in_every_format(self):
        files = [self.scratch / f"out.{ending}" for ending in ("csv", "json", "html")]
        script = '[ "$SPINSHIM_BACKEND" = native ] && echo score {n} || echo score {n}{n}'
        options = ["-b", "native", "-b", "ttas:delay=none,spins=5", "--sweep", "n=1,2,4", "-r2"]
        done = self.spinshim(*self.words(script, *options, *SCORE, *(f"-o{f}" for f in files)))
        self.assertIn("Bonferroni-corrected for 3", " ".join(done.stdout.split()))
        self.assertEqual(
            [row[:3] for row in csv.reader(io.StringIO(files[0].read_text()))],
            [["n", "native", options[3]], ["1", "1", "11"], ["2", "2", "22"], ["4", "4", "44"]],
        )
        results = json.loads(files[1].read_text())["results"]
        self.assertEqual(
            [(row["point"], row["ratio"]) for row in results], [(n, 11) for n in "124"]
        )
        tags = Page(files[2].read_text()).tags
        self.assertEqual(sum(tag == "circle" for tag, _ in tags), 2 * 3 + 3)
        self.assertEqual(sum(found.get("class") == "interval" for _, found in tags), 2 * 3 + 3)
        self.assertFalse([found for _, found in tags if {"src", "href"} & set(found)])

    def test_stdout_by_name_gets_only_its_format_and_headings_are_unique(self):
        done = self.spinshim(*self.words("true", "-bstock", "-bstock", "-r2", "-fcsv", "-o/dev/stdout"))
        headings, _ = csv.reader(io.StringIO(done.stdout))
        self.assertEqual(headings[1:4], ["stock", "stock #2", "stock #2 ratio"])

    def test_users_text_stays_text(self):
        nasty = "=1+<script>\x1b[2J\udcff"
        files = [self.scratch / f"out.{ending}" for ending in ("csv", "json", "html")]
        options = [*ARMS, "-r2", "--sweep", f"<i>=ok,{nasty}", *(f"-o{file}" for file in files)]
        done = self.spinshim(*self.words("echo '{<i>}'; [ '{<i>}' = ok ]", *options), status=1)
        self.assertNotIn("\x1b", done.stdout + done.stderr)
        rows = list(csv.reader(io.StringIO(files[0].read_text(errors="replace"))))
        self.assertEqual((rows[2][0][:2], rows[2][1:3]), ("'=", ["", ""]))
        self.assertIn("<script>", json.loads(files[1].read_text())["results"][1]["point"])
        page = Page(files[2].read_text())
        own_script = ["script"]
        self.assertEqual([tag for tag, _ in page.tags if tag in ("script", "i")], own_script)
        self.assertIn("<script>", page.text)
        self.assertNotIn("nan", str(page.tags))


class Commands(AbCase):
    def compare(self, arms, *options, **run_options):
        words = [f"--arm={name}={command}" for name, command in arms.items()]
        return self.spinshim("ab", *words, "--warmup=0", *options, **run_options)

    def test_each_arm_has_its_verdict_and_its_waiting_in_every_format(self):
        files = [self.scratch / f"out.{ending}" for ending in ("csv", "json", "html")]
        arms = {
            "coarse": f"{host('scripted')} flush:2:60; echo score 10",
            "fine": f"N=30; {host('scripted')} flush:1:1; echo score $N",
        }
        text = self.compare(arms, *SCORE, "-r3", *(f"-o{file}" for file in files)).stdout
        result = json.loads(files[1].read_text())
        (verdict,) = result["results"]
        self.assertEqual((result["baseline"], verdict["backend"]), ("coarse", "fine"))
        self.assertEqual((verdict["ratio"], verdict["verdict"]), (3, "better"))
        coarse, fine = result["arms"]
        self.assertEqual([coarse["command"], fine["command"]], list(arms.values()))
        self.assertGreater(coarse["contended"], fine["contended"])
        self.assertGreater(coarse["wait_ns"], 60e6)
        self.assertRegex(coarse["worst_site"], r"^\w+ \(mutex \w+\)$")
        (row,) = csv.DictReader(io.StringIO(files[0].read_text()))
        for arm in (coarse, fine):
            self.assertAlmostEqual(int(row[f"{arm['backend']} wait_ns"]), arm["wait_ns"], delta=1)
            self.assertAlmostEqual(float(row[f"{arm['backend']} contended"]), arm["contended"])
        for shown in (text, Page(files[2].read_text()).text):
            shown = " ".join(shown.split())
            self.assertIn(f"fine: {arms['fine']}", shown)
            self.assertIn("fine is better than coarse: 3.00x", shown)
            self.assertRegex(shown, r"coarse waited \S+ m?s a run, longest in \w+ \(mutex")
        self.assertEqual(list(self.segments.iterdir()), [])

    def test_one_backend_and_a_sweep_apply_to_every_arm(self):
        for options, backend in (([], "native"), (["-bttas"], "ttas"), (["-bstock"], "")):
            check = f'[ "$SPINSHIM_BACKEND" = "{backend}" ] && echo score'
            arms = {"fixed": f"{check} 2", "swept": f"{check} {{n}}"}
            done = self.compare(arms, *options, *SCORE, "--sweep=n=1,4", "-r2", "-fjson")
            self.assertEqual([row["ratio"] for row in json.loads(done.stdout)["results"]], [0.5, 2])

    def test_a_program_that_lost_the_library_has_no_figure(self):
        arms = {"kept": "true", "lost": f"LD_PRELOAD= {host('scripted')} flush:1:1000"}
        result = json.loads(self.compare(arms, "-r2", "-fjson").stdout)
        self.assertIsNone(result["arms"][1]["wait_ns"])
        self.assertRegex(self.notes(result), "In lost, .* ran without a profile")
        self.assertNotIn("bottleneck", self.notes(result))

    def test_names_and_commands_stay_text(self):
        files = [self.scratch / f"out.{ending}" for ending in ("csv", "html")]
        arms = {"@<i>\x1b[2J": "true '<i>\x1b'", 'a,"b|%s': "nonesuch"}
        done = self.compare(arms, "-r2", *(f"-o{file}" for file in files), status=1)
        self.assertNotIn("\x1b", done.stdout + done.stderr)
        self.assertIn("status 127", done.stderr)
        headings, _ = csv.reader(io.StringIO(files[0].read_text()))
        self.assertEqual((headings[1][:5], headings[2]), ("'@<i>", 'a,"b|%s'))
        self.assertNotIn("i", [tag for tag, _ in Page(files[1].read_text()).tags])

    def test_wrong_usage_runs_nothing(self):
        touch = f": >{self.scratch}/ran"
        for options, message in (
            ([], "at least two"),
            (["--arm", "true"], "a name and a command"),
            (["--arm", "=true"], "a name and a command"),
            (["--arm", "b= "], "a name and a command"),
            (["--arm", "a=true"], "two arms are named a"),
            (["--arm", 96 * "b" + "=true"], "at most 95 bytes"),
            (["--arm", "b=sleep", "1"], "'1' is left over"),
            (["--arm", "b=true", *ARMS], "one -b"),
            (["--arm", "b=true", "-bnonesuch"], "unknown backend"),
            (["--arm", "b=true", "--kind=mutex"], "need -b"),
            (["--arm", "b=true", "--sweep=n=1"], "no {n}"),
        ):
            with self.subTest(options):
                self.assertIn(message, self.compare({"a": touch}, *options, status=2).stderr)
                self.assertFalse((self.scratch / "ran").exists())
        self.assertIn("give a command", self.spinshim("ab", *ARMS, status=2).stderr)


class Target(AbCase):
    LOAD = 'printf x >"$0/requests"; read -r _ <"$0/answers"'

    def setUp(self):
        super().setUp()
        fifos = [self.scratch / "requests", self.scratch / "answers"]
        for fifo in fifos:
            os.mkfifo(fifo)
        settings = {"SPINSHIM_NAME": "server", "SPINSHIM_RULES": "futex --kind spin"}
        self.server = self.start(
            [host("ab_server"), *fifos], env=self.preloaded("ttas:spins=7", **settings)
        )
        self.server.stdout.readline()
        self.before = self.rules()
        self.options = (*ARMS, "--target", "server", "-r3")

    def rules(self):
        report = self.report("server")
        return report["backend"], report["rules"]

    def test_switches_measures_and_restores(self):
        seen = f'{COMMAND} report server --format json | grep -q \'"backend": "backoff"\''
        script = f"{self.LOAD}; grep -q {LIBRARY.name} /proc/$$/maps && exit 1\n"
        script += f"{seen} && echo score 2 || echo score 1"
        result = self.ab(script, *self.options, *SCORE)
        self.assertEqual(result["results"][0]["ratio"], 2)
        for run in result["runs"]:
            self.assertEqual(run["contended"], 1)
            # All of it is spent in a child that has exited; /proc counts in ticks of 10 ms.
            with tolerance():
                self.assertTrue(40e6 <= run["cpu_ns"] <= 120e6, run)
        self.assertEqual(self.rules(), self.before)

    def test_commands_are_loads_and_leave_the_backend_alone(self):
        load = self.LOAD.replace("$0", str(self.scratch))
        load += f"; {COMMAND} report server --format json | grep -q ttas:spins=7"
        arms = (f"--arm=once={load}", f"--arm=twice={load}; {load}")
        done = self.spinshim("ab", *arms, "--target=server", "-r2", "-fjson")
        self.assertEqual([arm["contended"] for arm in json.loads(done.stdout)["arms"]], [1, 2])
        self.assertEqual(self.rules(), self.before)

    @unittest.skipUnless(os.geteuid() == 0, "needs two users")
    def test_root_in_a_container_measures_the_cpu_time_of_another_users_server(self):
        folder = self.temporary_folder()
        library, server = (reachable(path, folder) for path in (LIBRARY, host("ab_server")))
        fifos = [folder / "requests", folder / "answers"]
        run(["mkfifo", "-m", "666", *fifos])
        environment = self.preloaded(LD_PRELOAD=str(library), SPINSHIM_NAME="db")
        self.start([server, *fifos], env=environment, **unprivileged()).stdout.readline()
        words = [COMMAND, "ab", *ARMS, "--target", "db", "-r2", "--format", "json"]
        done = run([*CONTAINED, *words, "--", "sh", "-c", self.LOAD, folder], env=self.environment())
        times = [each["cpu_ns"] for each in json.loads(done.stdout)["runs"]]
        self.assertGreaterEqual(min(times), 40e6)

    def test_a_second_experiment_is_refused(self):
        second = f"{COMMAND} ab -btas -bmcs --target server -- true 2>>$0/refusal; [ $? = 1 ]"
        result = self.ab(second, *self.options)
        self.assertIn("another 'spinshim ab'", (self.scratch / "refusal").read_text())
        self.assertIn("may not have reached it", self.notes(result))
        self.assertEqual(self.rules(), self.before)

    def test_a_name_that_two_servers_have_is_refused(self):
        fifos = [self.scratch / "requests", self.scratch / "answers"]
        twin = self.start([host("ab_server"), *fifos], env=self.preloaded(SPINSHIM_NAME="server"))
        twin.stdout.readline()
        for name in ("server", "ab_server"):
            done = self.spinshim("ab", *ARMS, "--target", name, "--", "true", status=1)
            self.assertRegex(done.stderr, rf"{twin.pid}.*give the pid")
        done = self.spinshim("ab", *ARMS, "-r2", "--target", twin.pid, "--", "true")
        self.assertIn(f"(pid {twin.pid})", " ".join(done.stdout.split()))

    def test_restores_after_failure(self):
        self.ab("exit 1", *self.options, status=1)
        self.assertEqual(self.rules(), self.before)

    def test_restores_after_each_signal(self):
        for request in (signal.SIGINT, signal.SIGTERM, signal.SIGQUIT):
            with self.subTest(request):
                marker = self.scratch / request.name
                words = self.words(f": >{marker}; sleep 100", *self.options)
                process = self.start([COMMAND, *words], env=self.environment())
                wait_until(marker.exists, "the load")
                self.assertNotEqual(self.rules(), self.before)
                process.stderr.close()  # as when the terminal or a pipe has gone
                process.send_signal(request)
                process.wait(30)
                self.assertEqual(self.rules(), self.before)

    def test_a_run_that_someone_else_switched_is_left_out(self):
        result = self.ab(f"{COMMAND} set server tas", *self.options, status=1)
        self.assertTrue(all("something else switched" in run["error"] for run in result["runs"]))

    def test_stops_when_the_target_ends(self):
        pid = self.server.pid
        script = f"{PLANTED}\n[ $n = 7 ] || exit 0; kill {pid}\n"
        script += f"while grep -q spinshim /proc/{pid}/maps; do sleep 0.01; done; sleep 0.2"
        result = self.ab(script, *self.options, *SCORE, status=1)
        self.assertIn("target ended", self.stderr)
        self.assertEqual(result["results"][0]["rounds"], 2)
        self.assertNotIn("could not be put back", self.stderr)
