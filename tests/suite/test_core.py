"""The segment and the recording of a wait: no false figure, and no harm to the host."""

import json
import os
import re
import shutil
import struct
import subprocess
import time

from support import COMMAND, LIBRARY, Case, host, run, tolerance, wait_until
from support.scenery import read_line
from support.scripted import ScriptedCase, site_in

CORE = host("core")
MIB = 1 << 20


def site_of(report, function):
    (site,) = [site for site in report["sites"] if site["function"] == function]
    return site


def warnings_in(report):
    return {warning["id"]: warning["text"] for warning in report["warnings"]}


class CoreCase(Case):
    def begin(self, *words, prefix=(), **settings):
        """Starts a scenario, and returns once it has printed its first line."""
        preload = f"LD_PRELOAD={settings.pop('library', LIBRARY)}"
        process = self.start(
            [*prefix, "env", preload, CORE, *words],
            env=self.environment(**settings),
            stdin=subprocess.PIPE,
        )
        self.assertTrue(read_line(process))
        return process

    def go_on(self, process):
        print(file=process.stdin, flush=True)
        read_line(process)

    def small_folder(self, size):
        """Puts the segments on a tmpfs of their own."""
        mount = ["mount", "-t", "tmpfs", "-o", f"size={size}", "none", self.segments]
        if run(mount, status=None).returncode != 0:
            self.skipTest("it needs the right to mount")
        self.addCleanup(run, ["umount", "--lazy", self.segments])

    def bytes_used(self):
        status = os.statvfs(self.segments)
        return (status.f_blocks - status.f_bfree) * status.f_frsize


class Folder(CoreCase):
    def test_a_program_that_never_waits_takes_one_page(self):
        run([shutil.which("true")], env=self.preloaded())
        (path,) = self.segments.iterdir()
        self.assertEqual(path.stat().st_blocks * 512, os.sysconf("SC_PAGESIZE"))

    def test_all_profiles_together_leave_the_host_most_of_the_folder(self):
        self.small_folder("4m")
        for _ in range(8):
            self.begin("fills_its_profile")
        self.assertGreater(self.bytes_used(), MIB)
        self.assertLess(self.bytes_used(), 2 * MIB)
        # The last one found no room to grow, and still tells of that.
        self.assertIn("dropped_idle_waits", warnings_in(self.report()))

    def test_finished_profiles_leave_room_for_the_next(self):
        self.small_folder("16m")
        for _ in range(8):
            run([CORE, "fills_its_profile"], env=self.preloaded())
        report = self.report()
        self.assertEqual((report["sites"][0]["contended"], report["warnings"]), (512, []))

    def test_a_start_opens_few_profiles_however_many_programs_run(self):
        if not shutil.which("strace"):
            self.skipTest("it needs strace")
        crowd = "i=0; while [ $((i += 1)) -le 400 ]; do sleep 300 & done; echo; wait"
        self.start(["sh", "-c", crowd], env=self.preloaded())
        deadline = time.monotonic() + 60
        while len(os.listdir(self.segments)) < 400 and time.monotonic() < deadline:
            time.sleep(0.05)
        trace = ["strace", "-e", "trace=openat", "-E", f"LD_PRELOAD={LIBRARY}", "true"]
        opened = [run(trace, env=self.environment()).stderr.count("spinshim.") for _ in range(15)]
        self.assertLess(sorted(opened)[7], 20, opened)

    def test_a_deadlock_in_a_full_folder_is_no_all_clear(self):
        self.small_folder("1m")
        self.begin("stuck_in_a_full_folder", 2, self.segments / "filler")
        self.assertIn("2 more threads", warnings_in(self.report())["unlisted_waiters"])
        self.assertNotIn("No contention", self.spinshim("report").stdout)


class Overflow(CoreCase):
    def test_a_full_profile_shows_a_hang_and_calls_no_idle_wait_contention(self):
        self.begin("stuck_in_a_full_profile", 1, SPINSHIM_SIZE="1")
        report = self.report()
        (wait,) = report["ongoing"]
        self.assertEqual((wait["function"], wait["kind"]), ("get_stuck", "mutex"))
        self.assertEqual((report["dropped"], report["contended"]), (0, 0))
        self.assertEqual(warnings_in(report), {})

    def test_every_one_of_many_waiters_is_listed_or_counted(self):
        for size, count in (("16", 2100), ("1", 400)):
            self.begin("stuck", count, SPINSHIM_SIZE=size)
            report = self.report()
            unlisted = re.search(r"list (\d+) more", warnings_in(report).get("unlisted_waiters", ""))
            self.assertEqual(len(report["ongoing"]) + (int(unlisted[1]) if unlisted else 0), count)
            self.assertEqual(bool(unlisted), size == "1")


class Windows(CoreCase):
    def test_unfinished_waits_count_for_the_part_inside_the_window(self):
        self.begin("stuck", 3)
        report = self.report("--interval", "200ms")
        self.assertAlmostEqual(report["wait_ns"] / report["duration_ns"], 3, delta=0.01)
        self.assertEqual(site_of(report, "get_stuck")["unfinished"], 3)

    def test_a_wait_that_ends_in_a_window_brings_no_earlier_time_with_it(self):
        process = self.begin("stuck", 1)
        time.sleep(1)
        window = [COMMAND, "report", "--format", "json", "--interval", "500ms"]
        reporter = self.start(window, env=self.environment())
        time.sleep(0.25)
        self.go_on(process)
        report = json.loads(reporter.communicate(timeout=60)[0])
        self.assertLessEqual(report["wait_ns"], report["duration_ns"])
        self.assertGreater(self.report()["wait_ns"], 1.2e9)

    def test_a_host_in_a_time_namespace(self):
        for offset in ("86400", "-1"):
            prefix = ["unshare", "--time", "--fork", f"--monotonic={offset}"]
            if run([*prefix, "true"], status=None).returncode != 0:
                self.skipTest("it needs a time namespace")
            started = time.monotonic()
            self.begin("stuck", 1, prefix=prefix)
            report = self.report()
            (wait,) = report["ongoing"]
            self.assertTrue(0 < wait["age_ns"] < report["duration_ns"])
            self.assertLess(report["duration_ns"], (time.monotonic() - started) * 1e9)


class Switches(ScriptedCase):
    def test_the_heading_names_each_backend_of_the_period(self):
        process = self.begin()
        self.assertIsNone(self.report()["backend_history"])
        self.spinshim("set", process.pid, "--stacks", "on")
        self.assertIn("Backend: native\n", self.spinshim("report").stdout)
        for backend in ("futex", "mcs"):
            self.spinshim("set", process.pid, backend)
        self.assertIn("Backend: native, then futex, then mcs (", self.spinshim("report").stdout)
        self.assertEqual(self.report()["backend"], "mcs")
        self.assertIsNone(self.report("--interval", "50ms")["backend_history"])
        for backend in ("tas", "ttas", "cna"):
            self.spinshim("set", process.pid, backend)
        self.assertRegex(self.report()["backend_history"], "^others, then futex, .*then cna ")


class Interruptions(CoreCase):
    def test_a_wait_in_a_signal_handler_leaves_the_outer_one_in_sight(self):
        for own_signal_stack in (0, 1):
            self.begin("stuck_through_a_handler", own_signal_stack)
            report = self.report()
            self.assertEqual([wait["function"] for wait in report["ongoing"]], ["get_stuck"])
            self.assertEqual(site_of(report, "brief_wait")["contended"], 1)

    def test_a_handler_that_exits_leaves_the_deadlock_in_sight(self):
        run([CORE, "exits_in_a_handler"], env=self.preloaded())
        self.assertEqual([wait["function"] for wait in self.report()["ongoing"]], ["get_stuck"])

    def abandoned_and_ongoing(self):
        report = self.report()
        return site_of(report, "get_stuck")["abandoned"], report["ongoing"]

    def test_a_wait_that_was_jumped_out_of_is_abandoned(self):
        for scenario in ("jumps_out", "jumps_out_and_goes_deeper"):
            self.begin(scenario)
            self.assertEqual(self.abandoned_and_ongoing(), (1, []))

    def test_a_wait_that_was_jumped_out_of_hides_no_later_one_for_its_lock(self):
        self.begin("jumps_out_and_bypasses")
        hooks = {hook["symbol"]: hook for hook in self.report()["hooks"]}
        if not hooks["glibc's own locks"]["attached"]:
            self.skipTest("this glibc cannot be patched")
        wait_until(
            lambda: [wait["function"] for wait in self.report()["ongoing"]] == ["wait_past_the_hooks"],
            "the later wait",
        )
        self.assertEqual(site_of(self.report(), "get_stuck")["abandoned"], 1)

    def test_a_wait_that_passes_through_another_interposer_counts_once(self):
        self.begin("stuck", 1, library=f"{LIBRARY} {host('libsecond_interposer.so')}")
        self.assertEqual([site["function"] for site in self.report()["sites"]], ["get_stuck"])

    def test_a_killed_waiter_does_not_come_back_when_the_program_ends(self):
        run([CORE, "kills_a_waiter"], env=self.preloaded())
        self.assertEqual(self.abandoned_and_ongoing(), (1, []))
        self.assertNotIn("No contention", self.spinshim("report").stdout)


class BriefWaits(CoreCase):
    def test_those_that_take_the_short_cut_are_counted_at_their_sites(self):
        for variety in ("normal", "rwlock"):
            words = [CORE, "brief_waits_in_a_row", variety]
            rounds = int(run(words, env=self.preloaded("adaptive")).stdout)
            report = self.report()
            for function in ("in_even_rounds", "in_odd_rounds"):
                site = site_of(report, function)
                # A thread that is interrupted on its way to the lock finds it free.
                with tolerance():
                    self.assertTrue(0.8 * rounds <= site["contended"] <= rounds, (rounds, site))
                    self.assertGreater(site["wait_ns"], 500 * site["contended"])
                if site["max_ns"] >= 2 * 10**6:  # a handler slept in one of them
                    self.assertIn(function, [stall["function"] for stall in report["stalls"]])
                    self.assertLess(site["cpu_ns"], site["wait_ns"] - 10**6)
                    self.assertGreater(site["cpu_known_ns"], 0)


class Spins(CoreCase):
    def test_all_that_postgresql_makes_are_counted(self):
        """The stand-in sleeps at every 100th delay, and gets the lock on waking."""
        run([host("spin_arguments")], env=self.preloaded())
        sites = [site for site in self.report()["sites"] if site["kind"] == "s_lock"]
        self.assertEqual(len(sites), 2)
        with tolerance():
            self.assertTrue(any(site["spins"] == 100 * site["sleeps"] > 0 for site in sites), sites)


class CpuShare(CoreCase):
    def test_it_is_weighted_by_time_and_right_for_each_way_of_waiting(self):
        for variety, backend in (
            ("normal", "native"),
            ("normal", "ttas:spins=200000"),
            ("spin", "native"),
            ("spin", "backoff"),
            ("s_lock", "native"),
            ("s_lock", "adaptive"),
            ("spin_delay", "native"),
        ):
            with self.subTest(variety=variety, backend=backend):
                words = [CORE, "mixed_waits", variety, 0, 4, 25]
                burnt, waited = map(int, run(words, env=self.preloaded(backend)).stdout.split())
                site = max(self.report()["sites"], key=lambda site: site["wait_ns"])
                self.assertAlmostEqual(site["cpu_share"], burnt / waited, delta=0.1)

    def test_a_few_long_sleeps_outweigh_many_short_waits(self):
        words = [CORE, "mixed_waits", "normal", 20000, 4, 150]
        burnt, waited = map(int, run(words, env=self.preloaded("ttas")).stdout.split())
        site = site_of(self.report(), "mixed_site")
        # The short waits were on the CPU, unless they were pre-empted.
        most = (burnt + site["wait_ns"] - waited) / site["wait_ns"]
        self.assertEqual(site["contended"], 20004)
        with tolerance():
            self.assertTrue(burnt / site["wait_ns"] - 0.1 <= site["cpu_share"] <= most + 0.1, site)


class OtherReleases(ScriptedCase):
    def test_a_segment_of_another_version_is_refused_by_name(self):
        process = self.begin(SPINSHIM_NAME="shop")
        with self.segment().open("r+b") as file:
            for version, age in ((2, "an older"), (4, "a newer")):
                os.pwrite(file.fileno(), struct.pack("I", version), 8)
                for words in (["report", "shop"], ["report"], ["set", process.pid, "ttas"]):
                    said = self.spinshim(*words, status=1).stderr
                    self.assertRegex(said, f"shop .*version {version}, from {age} spinshim")

    def edited(self, *changes):
        content = self.segment().read_bytes()
        for old, new in changes:
            self.assertEqual(content.count(old), 1, old)
            content = content.replace(old, new)
        (self.scratch / "edited").write_bytes(content)
        return self.report(self.scratch / "edited")

    def test_what_only_another_release_knows_is_passed_over(self):
        self.record("flush:2:1", SPINSHIM_SIZE="1")
        row = lambda name: name.ljust(24, b"\0")
        report = self.edited((row(b"mutex"), row(b"latch")), (row(b"timeouts"), row(b"refusals")))
        site = site_in(report, "flush_table")
        self.assertEqual((site["kind"], site["class"]), ("latch", "unknown"))
        self.assertEqual((site["contended"], site["timeouts"]), (2, None))

    def test_a_total_beyond_64_bits_is_read_whole(self):
        self.record("flush:2:1", SPINSHIM_SIZE="1")
        wait_ns = site_in(self.report(), "flush_table")["wait_ns"]
        content = self.segment().read_bytes()
        low = struct.pack("QQ", wait_ns, 0)
        (self.scratch / "edited").write_bytes(content.replace(low, struct.pack("QQ", wait_ns, 3)))
        self.assertEqual(self.report(self.scratch / "edited")["wait_ns"], wait_ns + (3 << 64))
