"""`spinshim bench` and its worker. These check what is reported, never how fast it was."""

import csv
import io
import json
import shutil
import signal
import sys

from support import BACKENDS, BUILD, COMMAND, ROOT, Case, finish, host, run

WORKER = BUILD / "spinshim-bench"
QUICK = ("--time", "20ms", "--rounds", "1", "--quiet")


class Bench(Case):
    def rows(self, *options):
        done = self.spinshim("bench", *QUICK, "--format", "json", *options)
        return json.loads(done.stdout)["results"]

    def test_every_lock_among_threads_and_processes(self):
        locks = ["mutex", "adaptive-mutex", "spin", "rwlock", "s_lock"]
        rows = self.rows("-bbackoff", "--lock", ",".join(locks), "--threads=2", "--processes=3")
        self.assertEqual(
            [(row["workload"], row["lock"], row["workers"], row["backend"]) for row in rows],
            [
                (workload, lock, workers, backend)
                for workload, backends in (("section", []), ("refcount", ["lock-free"]))
                for lock in locks
                for workers in (2, 3)
                for backend in ("backoff", *backends)
            ],
        )
        for row in rows:
            self.assertGreater(row["ops_per_second"], 0)
            self.assertGreater(row["cpu_ns"], 0)
            self.assertTrue(1 / row["workers"] - 0.001 <= row["fairness"] <= 1, row)
            self.assertTrue(0 <= row["p99_ns"] <= row["max_ns"], row)
        self.assertEqual(list(self.segments.iterdir()), [])

    def test_default_arms_in_text_and_csv(self):
        options = ("bench", *QUICK, "--workload", "uncontended")
        rows = list(csv.DictReader(io.StringIO(self.spinshim(*options, "-fcsv").stdout)))
        self.assertEqual([row["backend"] for row in rows], 2 * ["stock", *BACKENDS])
        self.assertEqual({row["p99_ns"] for row in rows}, {""})
        text = self.spinshim(*options, "-bstock").stdout
        self.assertIn("in a single-threaded process", text)
        self.assertRegex(text, r"stock +\S+ +1\.00 +1\.00 +- +- ")

    def test_work_takes_the_time_asked_for(self):
        # Load can only slow it, so only the upper bound is safe to assert. The 100 sections that
        # are waiting when the 20 ms end must not count.
        (row,) = self.rows("-bstock", "-wsection", "-t100", "--inside=1000000", "--outside=0")
        self.assertLess(row["ops_per_second"], 3000)

    def test_the_worker_waits_in_the_library(self):
        for lock in ("mutex", "spin", "rwlock", "s_lock"):
            with self.subTest(lock):
                options = ["--lock", lock, "--inside=2000000", "--reads=0", "--workers=4"]
                run([WORKER, *options, "--ms=100"], env=self.preloaded("ttas", SPINSHIM_NAME=lock))
                sites = [site for site in self.report(lock)["sites"] if site["contended"]]
                self.assertEqual({site["kind"] for site in sites}, {lock})

    def test_a_lock_that_does_not_exclude_is_caught(self):
        environment = self.environment(LD_PRELOAD=str(host("libno_exclusion.so")))
        options = ["-bstock", "-wsection", "-t4", "--inside=2000000", "--time=200ms", "-r1"]
        done = self.spinshim("bench", *options, env=environment, status=1)
        self.assertIn("an update was lost", done.stderr)
        self.assertEqual(done.stdout, "")

    def test_a_library_that_does_not_load_gives_no_figure(self):
        for program in (COMMAND, WORKER):
            shutil.copy(program, self.scratch)
        (self.scratch / "libspinshim.so").write_text("not a library")
        options = ["bench", *QUICK, "-bstock", "-btas", "-wsection", "-t2", "-fjson"]
        done = run([self.scratch / "spinshim", *options], env=self.environment(), status=1)
        self.assertIn("cannot be preloaded", done.stderr)
        self.assertIsNone(json.loads(done.stdout)["results"][1]["ops_per_second"])

    def test_an_interruption_keeps_what_had_finished(self):
        options = ["bench", "-bstock", "-wsection", "-t1", "--time=20ms", "-r1000", "-fjson"]
        process = self.start([COMMAND, *options], env=self.environment())
        self.assertIn("run 1 of 1000", process.stderr.readline())
        self.assertIn("left", process.stderr.readline())
        process.send_signal(signal.SIGINT)
        (row,) = json.loads(finish(process, status=1).stdout)["results"]
        self.assertGreater(row["ops_per_second"], 0)
        self.assertIsNone(row["runs"][-1]["ops_per_second"])

    def test_an_interrupted_table_counts_only_finished_rounds(self):
        options = ["bench", "-bstock", "-wsection", "-t1", "--time=20ms", "-r1000"]
        process = self.start([COMMAND, *options], env=self.environment())
        process.stderr.readline()
        process.stderr.readline()
        process.send_signal(signal.SIGINT)
        self.assertRegex(finish(process, status=1).stdout, r"Medians of \d{1,3} round")

    def test_a_failed_hook_is_noticed_with_profiling_off(self):
        command = [COMMAND, "bench", *QUICK, "-bbackoff", "-ls_lock", "-wsection", "-t2"]
        environment = self.environment(SPINSHIM_PROFILE="off")
        run(command, env=environment)
        done = run([host("no_new_code"), *command], env=environment, status=1)
        self.assertIn("s_lock is not attached", done.stderr)

    def test_wrong_usage(self):
        for option, message in (
            ("--lock=futex", "choose from mutex"),
            ("--threads=0", "from 1 to"),
            ("--threads=2,x", "'x'"),
            ("--inside=", "empty"),
            ("--time=1us", "2ms"),
            ("-bnative:spins=1", "cannot apply"),
        ):
            with self.subTest(option):
                self.assertIn(message, self.spinshim("bench", option, status=2).stderr)


class MakeBench(Case):
    def measure(self, *options, status=0):
        command = [sys.executable, "-m", "bench", "--rounds=1", "--length=0.05"]
        environment = self.environment(SPINSHIM_BUILD=str(BUILD))
        file = self.scratch / "runs.json"
        done = run([*command, "--json", file, *options], cwd=ROOT, env=environment, status=status)
        return done, json.loads(file.read_text())

    def test_the_tables_follow_from_the_runs(self):
        done, runs = self.measure("server-8", "server-16", "-bttas", "--against", BUILD)
        tables = done.stdout.split("### ")
        rates, tails = (
            [[cell.strip() for cell in line.split("|")] for line in table.splitlines()[4:]]
            for table in tables[1:]
        )
        product = 1
        for row, rate_cells, tail_cells in zip(runs.values(), rates, tails):
            (rate, tail), (stock, stock_tail) = row["ttas"][0], row["stock"][0]
            peer = row["spin-then-park"][0][0]
            self.assertEqual(rate_cells[4].split()[0], f"{rate / stock:.2f}")
            self.assertEqual(rate_cells[5], f"{rate / peer:.2f}")
            self.assertEqual(rate_cells[6].split()[0], f"{rate / max(peer, stock):.2f}")
            self.assertEqual(rate_cells[7], f"{rate / row['other build'][0][0]:.2f}")
            self.assertEqual(tail_cells[4].split()[0], f"{stock_tail / tail:.2f}")
            product *= rate / stock
        self.assertIn("Geometric mean", rates[2][1])
        self.assertEqual(rates[2][4], f"{product ** 0.5:.2f}")

    def test_the_rows_that_need_no_other_package(self):
        libc = [f"libc-{name}-32" for name in ("malloc", "localtime", "random", "fprintf", "queue")]
        rows = ["pinned", "neighbour", *libc, "starved", "cost-syscall", "cost-start-2000"]
        _, runs = self.measure(*rows, "--no-peers", "--length=0.01")
        self.assertEqual(list(runs), rows)
        for row in runs.values():
            self.assertEqual(list(row), ["stock", "adaptive"])
            self.assertGreater(min(row["adaptive"][0]), 0)

    def test_sampling_is_set_against_the_preload_alone(self):
        _, runs = self.measure("cost-sampling-64")
        self.assertEqual(list(runs["cost-sampling-64"]), ["adaptive", "adaptive, sampled by `run`"])
        self.assertIn("nonesuch", self.measure("cost-sampling-64", "-bnonesuch", status=1)[0].stderr)

    def test_the_plain_peer_excludes(self):
        environment = self.environment(LD_PRELOAD=str(BUILD / "peers" / "spin_then_park.so"))
        for lock in ("mutex", "rwlock"):
            options = ["--lock", lock, "--workers=4", "--inside=200000", "--ms=50"]
            self.assertEqual(run([WORKER, *options], env=environment).stderr, "")

    def test_a_backend_that_the_library_refuses_gives_no_figure(self):
        done, _ = self.measure("short-2", "--no-peers", "-bnonesuch", status=1)
        self.assertIn("nonesuch", done.stderr)
        self.assertNotIn("sections", done.stdout)
