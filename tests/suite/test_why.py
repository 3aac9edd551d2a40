"""`spinshim why`, on programs that are stuck in known ways, with the preload and without it."""

import json
import os
import shutil
import signal
import subprocess
import time
import unittest
from pathlib import Path

import support
from support import COMMAND, ROOT, finish, host, run, spawn, wait_until
from support.hangs import CONTAINED, NOBODY, STRACE, Looking, functions, states


class WithoutPreload(Looking):
    def test_two_threads_in_opposite_orders(self):
        process = self.hang("abba")
        cycle = self.assert_cycle(self.stuck(process, 2)[0], 2)
        self.assertEqual(
            {(thread["name"], thread["lock"], functions(thread)[0]) for thread in cycle},
            {("debit", "ledger", "debit"), ("credit", "accounts", "credit")},
        )
        text = self.spinshim("why", process.pid).stdout
        self.assertIn("1 deadlock; 2 of 3 threads are blocked", text)
        self.assertRegex(text, r"debit .* for mutex ledger, held by credit .*\n +debit \(hangs.c:")

    def test_a_holder_in_a_system_call_and_its_waiters_as_one_entry(self):
        process, holder = self.holder_of_three("syscall")
        self.assertEqual((holder["state"], holder["syscall"]), ("syscall", "read"))
        self.assertIn("fetch_remote", functions(holder))
        text = self.spinshim("why", process.pid).stdout
        self.assertRegex(text, r"(?s)fetcher \(thread \d+\) is in read\(\) on pipe.*<- 3 threads")
        self.assertEqual(text.count("handle ("), 1)

    def test_a_holder_that_runs_under_an_awkward_name(self):
        process, holder = self.holder_of_three("running")
        self.assertEqual((holder["state"], holder["name"]), ("running", "a\033[2J\n\\\ufffd"))
        wait_until(lambda: "compute (" in self.spinshim("why", process.pid).stdout, "its stack")
        self.assertNotIn("\033", self.spinshim("why", process.pid).stdout)

    def test_a_holder_that_has_exited(self):
        self.assertEqual(self.holder_of_three("exited")[1]["state"], "exited")

    def test_a_holder_that_is_stopped_stays_so(self):
        process = self.hang("stopped")
        wait_until(lambda: "is stopped" in self.spinshim("why", process.pid).stdout, "the stop")
        [waiter] = self.stuck(process, 1, "--all")[1]
        [holder] = waiter["holders"]
        self.assertEqual(self.by_id[holder]["state"], "stopped")
        self.assertEqual(states(holder), ["T"])

    def test_a_deadlock_shows_in_a_process_that_is_stopped(self):
        process = self.hang("abba")
        self.stuck(process, 2)
        process.send_signal(signal.SIGSTOP)
        wait_until(lambda: set(states(process.pid)) == {"T"}, "the stop")
        cycle = self.assert_cycle(self.stuck(process, 2)[0], 2)
        self.assertTrue(all(thread["stopped"] for thread in cycle))

    def test_a_thread_that_waits_for_itself(self):
        process = self.hang("self")
        [thread] = self.assert_cycle(self.stuck(process, 4)[0], 1)
        self.assertEqual(thread["name"], "relocker")
        self.assertIn("waits for itself", self.spinshim("why", process.pid).stdout)

    def test_a_cycle_through_a_join(self):
        cycle = self.assert_cycle(self.stuck(self.hang("join"), 5)[0], 2)
        self.assertEqual({thread["kind"] for thread in cycle}, {"join", "mutex"})

    def test_a_cycle_of_nothing_but_joins(self):
        self.assert_cycle(self.stuck(self.hang("joins"), 3)[0], 3)

    def test_a_cycle_through_a_stdio_stream(self):
        cycle = self.assert_cycle(self.stuck(self.hang("stdio"), 2)[0], 2)
        kinds = {thread["name"]: thread["kind"] for thread in cycle}
        self.assertEqual(kinds, {"logger": "mutex", "complainer": "libc"})

    def test_a_cycle_through_the_dynamic_loader(self):
        cycle = self.assert_cycle(self.stuck(self.hang("loader"), 2)[0], 2)
        stacks = {thread["name"]: functions(thread) for thread in cycle}
        self.assertIn("list_objects", stacks["lister"])
        self.assertIn("load_plugin", stacks["loader"])

    def test_a_holder_that_sleeps_on_a_condition(self):
        process, _ = self.holder_of_three("nested")
        self.assertRegex(self.spinshim("why", process.pid).stdout, "awaiter .* asleep on cond work")

    def test_a_reader_that_wants_to_write_is_a_guess_at_its_own_holder(self):
        process = self.hang("upgrade")
        wait_until(lambda: set(states(process.pid)) == {"S"}, "two sleepers")
        [waiter] = self.stuck(process, 1)[1]
        self.assertIn(waiter["thread"], waiter["likely_holders"])

    def test_a_deadlock_that_the_kernel_found_names_no_false_lock(self):
        """Only glibc's debug symbols, or the preload, show that the third thread wants a mutex."""
        process = self.hang("inheriting")
        wait_until(lambda: states(process.pid) == ["S"] * 4, "four sleepers")
        answer = self.look(process)
        waiters = [thread for thread in answer["threads"] if thread["state"] == "waiting"]
        self.assertEqual(len(waiters) + len(answer["in_doubt"]), 3, answer)
        for waiter in waiters:
            self.assertEqual(waiter["lock"] is None, waiter["holders"] is None, answer)

    def test_three_threads_on_heap_mutexes_behind_a_wrapper(self):
        for mode in ("plain", "recursive", "robust"):
            with self.subTest(mode):
                cycle = self.assert_cycle(self.stuck(self.hang(mode), 3)[0], 3)
                self.assertEqual(len({thread["lock"] for thread in cycle}), 3)
                self.assertEqual(functions(cycle[0])[:2], ["take", "dine"])

    def test_a_cxx_waiter_begins_with_its_own_line(self):
        process = self.hang("", program=host("standard_hang"))
        self.stuck(process, 1)
        text = self.spinshim("why", process.pid).stdout
        self.assertRegex(text, r"held by itself\n +main \(standard_hang.cc:")

    def test_a_wait_for_a_task_shows_the_line_that_waits(self):
        process = self.hang("async", program=host("standard_hang"))
        self.assert_cycle(self.stuck(process, 2)[0], 2)
        text = self.spinshim("why", process.pid).stdout
        self.assertRegex(text, r"the end of .*\n.*future.*\n +main \(standard_hang.cc:")

    def test_a_promise_that_is_never_kept_is_no_all_clear(self):
        process = self.hang("promise", program=host("standard_hang"))
        wait_until(lambda: self.look(process)["in_doubt"], "a thread in doubt")

    def test_a_reader_that_joins_the_writer_is_among_the_guesses(self):
        process = self.hang("reader", program=host("standard_hang"))
        wait_until(lambda: states(process.pid) == ["S", "S"], "two sleepers")
        [waiter] = self.stuck(process, 1)[1]
        self.assertIn(process.pid, waiter["likely_holders"])

    def test_a_cycle_through_the_writer_of_an_rwlock(self):
        for mode in ("rwlock_read", "rwlock_write"):
            with self.subTest(mode):
                cycle = self.assert_cycle(self.stuck(self.hang(mode), 2)[0], 2)
                self.assertEqual({thread["lock"] for thread in cycle}, {"accounts", "catalogue"})

    def test_a_cycle_across_processes_from_either_side(self):
        process = self.hang("processes")
        pids = {thread["pid"] for thread in self.assert_cycle(self.stuck(process, 2)[0], 2)}
        [child] = pids - {process.pid}
        answer = json.loads(self.spinshim("why", child, "-f", "json").stdout)
        self.assertEqual([set(cycle) for cycle in answer["cycles"]], [pids])

    def test_a_deadlock_whose_threads_keep_taking_signals(self):
        self.assert_cycle(self.stuck(self.hang("signalled"), 2)[0], 2)

    def test_a_holder_that_cannot_be_known_is_a_marked_guess(self):
        for mode, lock in (("readers", "catalogue"), ("spin", "counter_lock")):
            with self.subTest(mode):
                process = self.hang(mode)
                # Until the main thread has gone to sleep, it is as good a guess.
                wait_until(lambda p=process: states(p.pid).count("S") >= 2, "two sleepers")
                [waiter] = self.stuck(process, 1)[1]
                self.assertEqual((waiter["lock"], waiter["holders"]), (lock, None))
                self.assertEqual(self.by_id[waiter["likely_holders"][0]]["name"], "slow")
                self.assertIn("A guess: slow", self.spinshim("why", process.pid).stdout)
                support.kill_group(process)

    def test_a_wait_with_a_time_out_is_marked_and_seen_through_its_retries(self):
        for milliseconds in (100_000, 70):
            with self.subTest(milliseconds):
                process = self.hang("timed", milliseconds)
                cycle = self.assert_cycle(self.stuck(process, 2)[0], 2)
                timed = {thread["name"]: thread["timed"] for thread in cycle}
                self.assertEqual(timed, {"debit": False, "credit": True})

    def test_a_sleep_on_a_semaphore_or_a_condition_is_no_all_clear(self):
        for mode in ("semaphore", "idle"):
            with self.subTest(mode):
                process = self.hang(mode)
                wait_until(lambda p=process: self.look(p)["in_doubt"], "a thread in doubt")
                text = self.spinshim("why", process.pid).stdout
                self.assertRegex(text, "nothing is known to be stuck.* 1 is asleep, either idle")

    def test_a_lock_on_a_file_leads_to_another_program(self):
        for mode in ("flock", "fcntl"):
            with self.subTest(mode):
                (path := self.scratch / mode).touch()
                environment = self.host_environment(HANGS_FILE=str(path))
                holder = self.hang(mode, env=environment)
                self.assertEqual(holder.stdout.readline(), "locked\n")
                [waiter] = self.stuck(self.hang(mode, env=environment), 1)[1]
                self.assertEqual((waiter["kind"], waiter["lock"]), ("file", str(path)))
                self.assertEqual(waiter["holders"], [holder.pid])
                self.assertIn("lock_file", functions(self.by_id[holder.pid]))

    def test_nothing_stuck_takes_one_line(self):
        process = self.hang("idle")
        self.assertRegex(self.spinshim("why", process.pid).stdout, r"\A.*nothing is .*stuck.*\n\Z")
        self.assertEqual(self.look(process)["threads"], [])

    def test_a_busy_program_has_no_deadlock_and_is_left_unchanged(self):
        self.look_at_healthy(12)

    def test_many_waiters_fold(self):
        process = self.hang("syscall", 100)
        self.stuck(process, 100)
        self.assertLess(len(self.spinshim("why", process.pid).stdout.splitlines()), 15)


class WithPreload(WithoutPreload):
    def host_environment(self, **settings):
        return self.preloaded(**settings)

    def test_the_time_waited_is_known(self):
        started = time.monotonic_ns()
        process = self.hang("abba")
        self.stuck(process, 2)
        blocked = time.monotonic_ns()
        time.sleep(0.2)
        asked = time.monotonic_ns()
        for thread in self.stuck(process, 2)[1]:
            self.assertGreater(thread["waiting_ns"], asked - blocked)
            self.assertLess(thread["waiting_ns"], time.monotonic_ns() - started)

    def test_every_backend_shows_the_cycle(self):
        for backend in support.BACKENDS:
            with self.subTest(backend):
                process = self.hang("abba", env=self.preloaded(backend))
                self.assert_cycle(self.stuck(process, 2)[0], 2)
                support.kill_group(process)
                process = self.hang("self", 0, env=self.preloaded(backend))
                self.assert_cycle(self.stuck(process, 1)[0], 1)
                support.kill_group(process)

    def test_without_a_target_it_takes_the_running_program(self):
        process = self.hang("abba")
        self.stuck(process, 2)
        run(["true"], env=self.preloaded())
        self.assertIn("1 deadlock", self.spinshim("why").stdout)


class Edges(Looking):
    def build(self, *flags, name="hangs"):
        program = self.scratch / name
        source = ROOT / f"tests/hosts/{name}.c"
        run(["cc", "-D_GNU_SOURCE", "-pthread", "-w", *flags, "-o", program, source])
        return program

    def test_a_static_program_with_frame_pointers(self):
        program = self.build("-O0", "-static")
        cycle = self.assert_cycle(self.stuck(self.hang("plain", program=program), 3)[0], 3)
        self.assertEqual(functions(cycle[0])[:2], ["take", "dine"])
        self.assertIsNone(cycle[0]["waiting_ns"])
        self.assertNotIn("start_thread", self.spinshim("why", cycle[0]["pid"]).stdout)
        self.assert_cycle(self.stuck(self.hang("join", program=program), 5)[0], 2)
        run(["strip", "-o", self.scratch / "bare", program])
        self.assert_cycle(self.stuck(self.hang("abba", program=self.scratch / "bare"), 2)[0], 2)

    @unittest.skipUnless(os.uname().machine == "x86_64", "it is written for x86-64")
    def test_a_thread_that_is_stopped_in_an_epilogue_has_its_whole_stack(self):
        process = self.hang("epilogue", program=self.build("-O0"))

        def stack_in_epilogue():
            stacks = map(functions, self.look(process, "--all")["threads"])
            return next((stack for stack in stacks if stack[:1] == ["stay_in_epilogue"]), None)

        stack = wait_until(stack_in_epilogue, "its stack")
        self.assertEqual(stack[1], "be_returning")
        self.assertGreater(len(stack), 2)

    def test_no_system_call_fails_or_is_cut_short(self):
        for flags in (["-O0"], ["-O2", "-fno-omit-frame-pointer"], ["-O2"]):
            with self.subTest(flags):
                program = self.build(*flags, name="undisturbed")
                process = self.hang("", program=program, stdin=subprocess.PIPE)
                for _ in range(3):
                    threads = self.look(process, "--all")["threads"]
                self.assertEqual(finish(process, input="").stdout, "0 disturbed\n")
                sleepers = [t for t in threads if (t["syscall"] or "").startswith("epoll")]
                self.assertTrue(any("keep_calling" in functions(t) for t in sleepers), threads)

    def test_a_program_that_was_replaced_keeps_its_names(self):
        program = Path(shutil.copy(host("hangs"), self.scratch))
        process = self.hang("abba", program=program)
        program.unlink()
        shutil.copy("/bin/true", program)
        self.assertEqual({t["lock"] for t in self.stuck(process, 2)[1]}, {"accounts", "ledger"})

    def test_without_stacks_no_thread_is_traced(self):
        process = self.hang("running")
        waiters = self.stuck(process, 3, "--no-stacks")[1]
        self.assertEqual([(t["lock"], t["stack"]) for t in waiters], [("accounts", [])] * 3)
        traced = [*STRACE, "-e", "trace=ptrace", COMMAND, "why", process.pid]
        self.assertIn("PTRACE_SEIZE", run(traced, env=self.environment()).stderr)
        self.assertNotIn("PTRACE", run([*traced, "--no-stacks"], env=self.environment()).stderr)

    def test_killing_the_command_in_mid_stop_leaves_no_thread_stopped(self):
        process = self.hang("running")
        self.stuck(process, 3)
        # strace holds the command back after each ptrace call, so the stop lasts.
        slow = [*STRACE, "-o", "/dev/null", "-e", "inject=ptrace:delay_exit=30s:when=2"]
        command = self.start([*slow, COMMAND, "why", process.pid], env=self.environment())
        wait_until(lambda: "t" in states(process.pid), "a stopped thread")
        os.killpg(command.pid, signal.SIGKILL)
        wait_until(lambda: "R" in states(process.pid), "the thread to run on")
        self.assertFalse({"t", "T"} & set(states(process.pid)))

    def test_a_process_in_another_pid_namespace(self):
        if run(["unshare", "-rpf", "true"], status=None).returncode != 0:
            self.skipTest("no pid namespace can be made here")
        for environment in (self.environment(), self.preloaded()):
            settings = [f"{k}={v}" for k, v in environment.items() if k == "LD_PRELOAD"]
            words = ["unshare", "-rpf", "env", *settings, host("hangs"), "join"]
            outer = self.start(words, env=self.environment())
            outer.stdout.readline()
            inner = Path(f"/proc/{outer.pid}/task/{outer.pid}/children").read_text().strip()
            target = type("Process", (), {"pid": inner})
            self.assert_cycle(self.stuck(target, 5)[0], 2)

    def as_nobody(self):
        folder = self.temporary_folder()
        for path in (COMMAND, support.LIBRARY, host("hangs")):
            shutil.copy(path, folder)
        return folder

    @unittest.skipUnless(os.geteuid() == 0, "needs two users")
    def test_a_refusal_names_its_cause(self):
        process = self.hang("abba")
        words = [self.as_nobody() / "spinshim", "why", process.pid]
        self.assertIn("another user's", run(words, status=1, env=self.environment(), **NOBODY).stderr)

    @unittest.skipUnless(os.geteuid() == 0, "needs two users")
    def test_the_profile_shows_a_deadlock_without_the_right_to_trace(self):
        folder = self.as_nobody()
        environment = self.preloaded(LD_PRELOAD=str(folder / "libspinshim.so"), HANGS_UNDUMPABLE="1")
        process = self.hang("abba", program=folder / "hangs", env=environment, **NOBODY)
        self.stuck(process, 2)
        words = [folder / "spinshim", "why", process.pid]
        text = run(words, env=self.environment(), **NOBODY).stdout
        self.assertRegex(text, "tracing is refused: .*(not dumpable|ptrace_scope)")
        self.assertIn("Probable deadlock", text)
        self.assertRegex(text, r"debit .* ledger, last seen held by credit.*\n +debit \(hangs.c")

    @unittest.skipUnless(os.geteuid() == 0, "needs two users")
    def test_root_in_a_container_is_told_why_it_cannot_look_at_a_named_program(self):
        library = str(self.as_nobody() / "libspinshim.so")
        environment = self.preloaded(LD_PRELOAD=library, SPINSHIM_NAME="db")
        self.start(["sleep", "600"], env=environment, **NOBODY)
        wait_until(lambda: "sleep" in self.spinshim("report", "db", status=None).stdout, "its start")
        for words in (["why", "db"], ["report", "db", "--interval", "1s"]):
            text = run([*CONTAINED, COMMAND, *words], env=self.environment()).stdout
            self.assertIn("--cap-add SYS_PTRACE", text)

    def test_targets_that_are_not_running(self):
        self.assertIn("give the pid", self.spinshim("why", status=1).stderr)
        gone = spawn(["true"], env=self.preloaded(SPINSHIM_NAME="over"))
        finish(gone)
        self.assertIn("needs a running program", self.spinshim("why", "over", status=1).stderr)
        self.assertIn("no such process", self.spinshim("why", 2**31 - 1, status=1).stderr)
