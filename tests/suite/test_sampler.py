"""The cross-check from outside, and what `run` says of programs that its profiles do not cover."""

import json
import os
import re
import shutil
import signal
import subprocess
import unittest

import support
from support import COMMAND, ROOT, host, run, tolerance, wait_until
from support.hangs import NOBODY, STRACE, Looking


def sampled(report):
    return [site for site in report["sites"] if site["sampled"] and site["class"] != "idle"]


class Sampling(Looking):
    def under_run(self, *words, **options):
        saved = self.scratch / "saved.json"
        result = self.spinshim("run", "-o", saved, "--", *words, **options)
        return result, json.loads(saved.read_text())

    def background(self, mode, environment, program=None, **options):
        process = self.start([program or host("unhooked"), mode, 100], env=environment, **options)
        self.assertEqual(process.stdout.readline(), "ready\n")
        return process

    def main_site(self, report):
        """The one site that has the sampled waiting, apart from a stray sample or two."""
        site, *others = sampled(report)
        self.assertLess(sum(each["wait_ns"] for each in others), site["wait_ns"] / 50, others)
        return site

    def assert_omp(self, report, threads_asleep):
        [site] = sampled(report)
        self.assertEqual((site["kind"], site["class"]), ("futex", "contention"))
        self.assertEqual(site["function"], "in_omp")
        self.assertAlmostEqual(site["wait_ns"] / threads_asleep, 1, delta=0.25)
        self.assertAlmostEqual(report["unseen"]["futex_ns"] / site["wait_ns"], 1, delta=0.25)
        self.assertGreaterEqual(report["wait_ns"], site["wait_ns"])

    def test_run_finds_openmp_within_a_quarter_of_the_planted_time(self):
        environment = self.environment(GOMP_SPINCOUNT="0")
        script = f"{host('unhooked')} omp 1; true"
        result, report = self.under_run("sh", "-c", script, env=environment)
        self.assert_omp(report, int(result.stdout.split()[-1]))
        self.assertNotIn("No contention", result.stderr)
        self.assertEqual(self.report(self.scratch / "saved.json")["sites"], report["sites"])

    def test_openmp_threads_that_spin_are_found_or_warned_of(self):
        environment = self.environment(GOMP_SPINCOUNT="infinite")
        result, report = self.under_run(host("unhooked"), "omp", "2", "200", env=environment)
        self.assertNotIn("No contention", result.stderr)
        if "openmp_spinning" in {warning["id"] for warning in report["warnings"]}:
            self.skipTest("perf events are not allowed here")
        site = self.main_site(report)
        self.assertEqual((site["function"], site["lock"]), ("in_omp", "omp critical"))
        self.assertAlmostEqual(site["wait_ns"] / int(result.stdout.split()[-1]), 1, delta=0.25)
        with tolerance():
            self.assertLess(report["unseen"]["futex_ns"], site["wait_ns"] / 10)

    def test_llvms_openmp_is_seen_though_it_spins_in_glibc(self):
        program = self.scratch / "unhooked"
        build = ["-D_GNU_SOURCE", "-O2", "-g", "-fopenmp", ROOT / "tests/hosts/unhooked.c", "-o"]
        if not shutil.which("clang") or run(["clang", *build, program], status=None).returncode:
            self.skipTest("needs clang and libomp")
        for environment in (self.environment(), self.preloaded()):
            process = self.start([program, "omp", 100, 100_000_000], env=environment)
            process.stdout.readline()
            waiters = self.stuck(process, 3)[1]
            self.assertEqual({thread["lock"] for thread in waiters}, {"omp critical"})
            report = self.report(process.pid, "--interval", "1.5s")
            if not any(warning["id"].startswith("openmp") for warning in report["warnings"]):
                self.assertAlmostEqual(report["wait_ns"] / report["duration_ns"], 3, delta=0.75)
            support.kill_group(process)

    def test_without_perf_events_spinning_is_no_all_clear(self):
        deny = [*STRACE, "-o", "/dev/null", "-e", "inject=perf_event_open:error=EACCES"]
        process = self.background("omp", self.preloaded(GOMP_SPINCOUNT="infinite"))
        text = run([*deny, COMMAND, "report", process.pid, "-i", "0.5s"], env=self.environment())
        self.assertIn("GOMP_SPINCOUNT=0", text.stdout)
        self.assertNotIn("No contention", text.stdout)

    def test_ab_does_not_clear_a_program_whose_locks_bypass_the_hooks(self):
        words = ["-b", "native", "-b", "ttas", "--rounds", "2", "--", host("unhooked"), "omp", "0.15"]
        result = self.spinshim("ab", *words, env=self.environment(GOMP_SPINCOUNT="0"))
        text = " ".join(result.stdout.split())
        self.assertNotIn("locks are not the bottleneck", text.lower())
        self.assertIn("The locks that a backend can change", text)

    def test_a_window_with_a_profile_and_without(self):
        for environment in (self.preloaded, self.environment):
            process = self.background("omp", environment(GOMP_SPINCOUNT="0"))
            saved = self.scratch / "window.json"
            self.spinshim("report", process.pid, "--interval", "0.7s", "-f", "json", "-o", saved)
            report = self.report(saved)
            self.assert_omp(report, 3 * report["duration_ns"])
            top = self.spinshim("top", process.pid, "--count", "1", "--interval", "0.4s").stdout
            self.assertRegex(top, "futex .* ~in_omp")
            self.assertNotIn("0 contended waits", top)
            top = self.spinshim("top", process.pid, "--threads", "--count=1", "--interval=0.4s")
            self.assertIn("not listed by thread", top.stdout)
            support.kill_group(process)

    def test_a_plain_report_says_how_long_it_looked(self):
        process = self.background("omp", self.preloaded(GOMP_SPINCOUNT="0"))
        text = wait_until(
            lambda: re.search("(?s).*in_omp.*", self.spinshim("report", process.pid).stdout), "a site"
        )[0]
        self.assertIn("Sampled sites cover only the last", text)

    def test_a_process_without_a_profile_needs_an_interval(self):
        process = self.background("pool", self.environment())
        self.assertIn("--interval", self.spinshim("report", process.pid, status=1).stderr)
        text = self.spinshim("report", process.pid, "--interval", "0.2s").stdout
        self.assertIn("sampled from outside", text)
        self.assertNotIn("No contention", text)

    def test_an_rwlock_that_keeps_changing_hands_is_one_lock(self):
        report = self.report(self.hang("writers").pid, "--interval", "1s")
        self.assertEqual({site["lock"] for site in sampled(report)}, {"catalogue"})

    def test_a_sleep_in_unknown_code_is_in_doubt(self):
        process = self.background("waitv", self.preloaded())
        report = self.spinshim("report", process.pid, "-i", "0.4s", status=None).stdout
        if process.poll() is not None:
            self.skipTest("the kernel has no futex_waitv")
        self.assertRegex(report, "(?s)not an all-clear.*Unknown.*in_waitv")

    def test_joins_and_idle_pools_are_no_contention(self):
        for mode in ("pool", "join"):
            with self.subTest(mode):
                process = self.background(mode, self.preloaded(GOMP_SPINCOUNT="0"))
                report = self.report(process.pid, "--interval", "0.4s")
                self.assertEqual((sampled(report), report["wait_ns"]), ([], 0))
                self.assertEqual(report["unseen"]["futex_ns"] > 0, mode == "pool")
                # While threads wait for a CPU, the report rightly withholds its all-clear.
                words = "report", process.pid, "--interval", "0.2s"
                all_clear = "No contention: no thread had to wait"
                wait_until(lambda w=words: all_clear in self.spinshim(*w).stdout, "the all-clear", 20)

    def test_a_sleep_that_a_hook_records_is_not_counted_again(self):
        for backend in ("native", "adaptive"):
            words = [host("hangs"), "healthy"]
            process = self.start(words, env=self.preloaded(backend), stdin=subprocess.PIPE)
            process.stdout.readline()
            report = self.report(process.pid, "--interval", "0.5s")
            self.assertGreater(report["wait_ns"], 0)
            self.assertEqual((sampled(report), report["unseen"]["futex_ns"]), ([], 0))
            support.kill_group(process)

    def test_frame_pointers_are_found_without_a_stop(self):
        program = self.scratch / "hangs"
        source = ROOT / "tests/hosts/hangs.c"
        run(["cc", "-D_GNU_SOURCE", "-pthread", "-w", "-O0", "-g", "-o", program, source])
        process = self.start([program, "plain"], env=self.environment())
        process.stdout.readline()
        environment = self.environment(SPINSHIM_WRAPPERS="take")
        words = [*STRACE, "-e", "trace=ptrace", COMMAND, "report", process.pid, "-i", "0.5s"]
        result = run([*words, "-f", "json"], env=environment)
        self.assertNotIn("PTRACE", result.stderr)
        found = {(site["kind"], site["function"]) for site in sampled(json.loads(result.stdout))}
        self.assertEqual(found, {("mutex", "dine" if os.uname().machine == "x86_64" else "take")})

    def test_sampling_interrupts_no_call_and_gets_in_no_tracers_way(self):
        report = self.under_run(host("unhooked"), "touchy", "0.3")[1]
        self.assertEqual(report["unseen"]["futex_ns"], 0)

    def test_a_job_that_is_stopped_and_continued_goes_on(self):
        words = [COMMAND, "run", "--", host("unhooked"), "omp", "0.5"]
        process = self.start(words, env=self.environment(GOMP_SPINCOUNT="0"))
        process.stdout.readline()
        os.killpg(process.pid, signal.SIGSTOP)
        os.waitpid(process.pid, os.WUNTRACED)
        os.killpg(process.pid, signal.SIGCONT)
        self.assertIn("in_omp", support.finish(process).stderr)

    def copies_for_nobody(self):
        folder = self.temporary_folder()
        for path in (COMMAND, support.LIBRARY, host("unhooked")):
            shutil.copy(path, folder)
        return folder

    @unittest.skipUnless(os.geteuid() == 0, "needs two users")
    def test_a_refusal_is_told_with_what_the_report_covers(self):
        folder = self.copies_for_nobody()
        environment = self.preloaded(
            LD_PRELOAD=str(folder / "libspinshim.so"), UNHOOKED_UNDUMPABLE="1"
        )
        process = self.background("pool", environment, folder / "unhooked", **NOBODY)
        words = [folder / "spinshim", "report", process.pid, "--interval", "0.2s"]
        text = run(words, env=self.environment(), **NOBODY).stdout
        self.assertRegex(text, "are not covered. Process .* could not be sampled: .*(dumpable|yama)")
        report = json.loads(run([*words, "-f", "json"], env=self.environment(), **NOBODY).stdout)
        self.assertIsNone(report["unseen"]["futex_ns"])

    def test_run_says_that_a_daemon_goes_on_and_how_to_look(self):
        for daemon in ("sleep 100", "env -u LD_PRELOAD sleep 100"):
            script = f"({daemon} </dev/null >/dev/null 2>&1 &); sleep 0.1"
            process = self.start([COMMAND, "run", "--", "sh", "-c", script], env=self.environment())
            text = support.finish(process).stderr
            self.assertNotIn("No contention", text)
            pid = re.search(r"goes on in the background.*'spinshim report (\d+)'", text)[1]
            self.assertEqual(os.getpgid(int(pid)), process.pid)

    def test_a_child_that_the_library_never_reached(self):
        for setting in ("-uLD_PRELOAD", "LD_PRELOAD=/no/such.so"):
            text = self.spinshim("run", "--", "env", setting, "sleep", "0.7").stderr
            self.assertNotIn("No contention", text)
            self.assertRegex(text, r"sleep \(pid \d+\) ran without a profile")
        self.assertIn("No contention", self.spinshim("run", "--", "env", "sleep", "0.3").stderr)

    def assert_warns_of_child(self, script, cause):
        text = self.spinshim("run", "--", "sh", "-c", script).stderr
        self.assertNotIn("No contention", text)
        self.assertRegex(text, rf"true could make no profile \({cause}\)")

    def test_a_short_lived_child_that_finds_no_room(self):
        self.assert_warns_of_child("(ulimit -f 1; exec /bin/true 2>&-); :", "File too large")

    @unittest.skipUnless(os.geteuid() == 0, "needs two users")
    def test_a_short_lived_child_that_may_not_write_in_the_folder(self):
        library = self.copies_for_nobody() / "libspinshim.so"
        self.segments.chmod(0o755)
        script = f"LD_PRELOAD={library} setpriv --reuid 65534 /bin/true 2>&-; :"
        self.assert_warns_of_child(script, "Permission denied")
