"""Who is to blame, with default settings, on every sort of lock."""

import json
import signal
import subprocess
from pathlib import Path

from support import BUILD, COMMAND, ROOT, Case, finish, host, run, tolerance, wait_until
from support.scenery import read_line

HOLDERS = host("holders")
BETWEEN_PROCESSES = ("mutex", "robust", "rwlock", "sem", "cond", "futex")
SECOND = 10**9


def blame_of(report, function):
    return sum(h["blamed_ns"] for h in report["holders"] if h["function"] == function)


def heed_ctrl_c():
    signal.signal(signal.SIGINT, signal.SIG_DFL)


class Blame(Case):
    def environment(self, **settings):
        return super().environment(SPINSHIM_WRAPPERS="take,give", **settings)

    def plant(self, lock, among="threads", scene="turns", backend="", **settings):
        env = self.preloaded(backend, SPINSHIM_NAME="planted", **settings)
        self.spinshim("clean")
        truth = json.loads(run([HOLDERS, lock, among, scene], env=env).stdout)
        return truth, self.report("planted")

    def check(self, truth, report):
        slow = report["holders"][0]
        lock = report["locks"][slow["lock_index"]]
        self.assertEqual(slow["function"], "slow_holder")
        self.assertEqual([thread["name"] for thread in slow["thread_names"]], ["slow"])
        parts = [lock[key] for key in ("blamed_ns", "unheld_ns", "unexplained_ns")]
        self.assertEqual(sum(parts), lock["wait_ns"])
        for function, caused_ns in truth.items():
            self.assertAlmostEqual(blame_of(report, function) / caused_ns, 1, delta=0.1)
        with tolerance():
            self.assertLess(lock["unexplained_ns"], 0.05 * lock["wait_ns"])

    def test_the_holders_and_not_the_wakers_are_blamed(self):
        for lock in (*BETWEEN_PROCESSES, "c11", "wake_op", "parking", "stdio"):
            with self.subTest(lock=lock):
                self.check(*self.plant(lock))

    def test_across_processes(self):
        for lock in BETWEEN_PROCESSES:
            with self.subTest(lock=lock):
                self.check(*self.plant(lock, "forks"))

    def test_turns_are_passed_on_from_process_to_process(self):
        truth, _ = self.plant("parking", "forks")
        told = self.environment(SPINSHIM_CONTENTION="park")
        self.check(truth, json.loads(run([COMMAND, "report", "planted", "-fjson"], env=told).stdout))

    def test_a_holder_that_ends_with_a_jump_to_the_unlock(self):
        _, report = self.plant("mutex", scene="jump")
        self.assertGreater(blame_of(report, "leaving_holder"), SECOND / 20)
        self.assertEqual(blame_of(report, "main"), 0)

    def test_under_adaptive(self):
        for lock, among in (("mutex", "threads"), ("mutex", "forks"), ("rwlock", "threads")):
            with self.subTest(lock=lock, among=among):
                self.check(*self.plant(lock, among, backend="adaptive"))

    def test_a_broadcast_that_has_nobody_left_to_wake_is_no_release(self):
        run([BUILD / "bench-programs" / "libc_locks", "queue", 6, 500], env=self.preloaded())
        report = self.report("libc_locks", "--all")
        waits = sum(site["contended"] for site in report["sites"] if site["kind"] == "cond")
        blames = sum(h["blames"] for h in report["holders"] if report["locks"][h["lock_index"]]["kind"] == "cond")
        self.assertGreater(blames, 0)
        # Each of the six threads may wake a waiter once, and the first 256 waits are not looked into.
        self.assertLess(blames, 6 * waits + 256 * 128)

    def test_a_wait_that_was_jumped_out_of_or_killed_blames_nobody_afterwards(self):
        for lock, among, stacks in (
            ("mutex", "threads", "off"),
            ("mutex", "threads", "on"),
            ("sem", "threads", "off"),
            ("mutex", "forks", "off"),
        ):
            with self.subTest(lock=lock, among=among, stacks=stacks):
                truth, report = self.plant(lock, among, "loss", SPINSHIM_STACKS=stacks)
                self.assertEqual(blame_of(report, "bystander"), 0)
                for function, caused_ns in truth.items():
                    self.assertAlmostEqual(blame_of(report, function) / caused_ns, 1, delta=0.1)

    def test_stacks_add_whole_stacks_and_where_the_lock_was_taken(self):
        def worst(**settings):
            _, report = self.plant("mutex", **settings)
            (site,) = [s for s in report["sites"] + report["release_sites"] if s["function"] == "slow_holder"]
            return report["holders"][0]["line"], site["stacks"]

        source = (ROOT / "tests/hosts/holders.c").read_text().splitlines()
        line, stacks = worst()
        self.assertIn("give();", source[line - 1])
        self.assertEqual(stacks, [])
        line, stacks = worst(SPINSHIM_STACKS="on")
        self.assertIn("take(false);", source[line - 1])
        self.assertIn("main", [frame["function"] for frame in stacks[0]["frames"]])

    def test_with_stacks_a_spinlock_is_blamed(self):
        _, report = self.plant("spin", SPINSHIM_STACKS="on")
        self.assertEqual(report["holders"][0]["function"], "slow_holder")

    def test_each_stall_names_its_holder(self):
        for lock, among in (("mutex", "forks"), ("sem", "threads"), ("parking", "threads")):
            with self.subTest(lock=lock):
                _, report = self.plant(lock, among)
                found = [
                    (stall["holder_name"], stall["holder_frame"]["function"])
                    for stall in report["stalls"]
                    if stall["thread_name"] == "client" and stall["wait_ns"] > SECOND / 200
                ]
                with tolerance():
                    self.assertEqual(set(found), {("slow", "slow_holder"), ("quick", "quick_holder")})
                    self.assertAlmostEqual(found.count(("slow", "slow_holder")), len(found) / 2, delta=2)

    def test_every_output_shows_holders_under_their_lock(self):
        self.plant("stdio")
        rows = r"(?is)Lock and holders.*libc stdio.*slow_holder.*quick_holder"
        self.assertRegex(self.spinshim("report", "planted").stdout, rows)
        self.assertRegex(self.spinshim("top", "planted").stdout, rows)
        self.assertRegex(self.spinshim("report", "planted", "-fhtml").stdout, rows)
        folded = self.spinshim("report", "planted", "-ffolded", "--view", "holders").stdout
        self.assertRegex(folded, r"(?m)^libc\(stdio stream\);slow_holder \d+$")
        widths = sum(int(line.split()[-1]) for line in folded.splitlines())
        self.assertEqual(widths, self.report("planted")["wait_ns"])

    def window(self, during):
        arguments = [COMMAND, "report", "--interval", "1h", "-fjson"]
        reporter = self.start(arguments, env=self.environment(), preexec_fn=heed_ctrl_c)
        stat = Path(f"/proc/{reporter.pid}/stat")
        wait_until(lambda: ") S " in stat.read_text(), "the window to open")
        during()
        reporter.send_signal(signal.SIGINT)
        return json.loads(finish(reporter).stdout)

    def test_a_window_has_only_the_blame_for_its_own_waiting(self):
        def await_waiters(age_ns):
            def are_old():
                return [wait["age_ns"] > age_ns for wait in self.report()["ongoing"]] == [True] * 3

            wait_until(are_old, "three waiters")

        def next_holder(name):
            process.stdin.write("\n")
            process.stdin.flush()
            self.assertEqual(read_line(process).strip(), f"{name} holds")

        def two_holds():
            next_holder("quick")
            await_waiters(SECOND // 2)
            next_holder("slow")

        arguments = [HOLDERS, "mutex", "threads", "prompted"]
        process = self.start(arguments, env=self.preloaded(), stdin=subprocess.PIPE)
        read_line(process)
        during = self.window(lambda: await_waiters(2 * SECOND))
        (lock,) = during["locks"]
        self.assertEqual((during["holders"], lock["unexplained_ns"]), ([], lock["wait_ns"]))
        self.assertEqual({stall["holder"] for stall in during["stalls"]}, {process.pid})

        after = self.window(two_holds)
        whole = self.report()
        self.assertGreater(blame_of(whole, "slow_holder"), 6 * SECOND)
        self.assertEqual(blame_of(after, "quick_holder"), blame_of(whole, "quick_holder"))
        with tolerance():
            self.assertLess(blame_of(after, "slow_holder"), blame_of(whole, "slow_holder") - 6 * SECOND)
