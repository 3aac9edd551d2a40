"""Each kind of edge leads `spinshim why` to the right root or cycle, and its healthy twin to none."""

import os
import subprocess

import support
from support import host, wait_until
from support.hangs import Looking, functions


class WithoutPreload(Looking):
    def entangled(self, mode, *arguments):
        return self.hang(mode, *arguments, program=host("entangled"), cwd=self.temporary_folder())

    def text(self):
        return self.spinshim("why", self.process.pid).stdout

    def check(self, mode, waits, cycle=None, twin=True):
        """`waits` gives each waiter's name with its kind of wait and its holders' names."""
        if twin:
            self.assert_no_alarm(self.entangled(mode, "healthy"))
        self.process = self.entangled(mode)
        answer = self.assert_waits(self.process, waits, cycle)
        modules = {frame["module"] for thread in answer["threads"] for frame in thread["stack"]}
        self.assertNotIn(str(support.LIBRARY), modules)
        return answer

    def test_a_parent_waits_for_a_child_whose_output_it_has_not_read(self):
        for mode, kind in (("pipe", "pipe"), ("fifo", "pipe"), ("socket", "socket")):
            with self.subTest(mode):
                waits = {"main": ("child", ["child"]), "child": (kind, ["main"])}
                self.assertEqual(self.check(mode, waits, {"main", "child"})["probable_cycles"], [])

    def test_a_thread_that_might_yet_read_makes_that_deadlock_probable(self):
        waits = {"main": ("child", ["child"]), "child": ("pipe", ["main"])}
        self.check("pipe_with_bystander", waits, {"main", "child"}, twin=False)
        self.assertIn("Probable deadlock", self.text())

    def test_both_ends_of_a_loopback_connection_read(self):
        waits = {"main": ("socket", ["child"]), "child": ("socket", ["main"])}
        self.check("tcp", waits, {"main", "child"})

    def test_a_reader_has_not_closed_its_own_writing_end(self):
        for mode in ("own_end", "reaped"):
            with self.subTest(mode):
                self.check(mode, {"main": ("pipe", ["main"])}, {"main"})

    def test_a_daemon_keeps_the_output_of_a_child_that_has_ended(self):
        self.check("daemon", {"main": ("pipe", ["daemon"])})

    def test_a_thread_that_wakes_often_is_asleep_and_not_running(self):
        process = self.entangled("napping")
        found = [self.look(process, "--all")["threads"][0]["syscall"] for _ in range(3)]
        with support.tolerance():
            self.assertEqual(found, ["clock_nanosleep"] * 3)

    def test_workers_that_take_turns_to_accept_are_idle(self):
        process = self.entangled("accept")
        wait_until(lambda: len(self.look(process)["in_doubt"]) == 2, "two workers at the lock")
        self.assert_no_alarm(process)

    def test_a_child_is_stopped(self):
        self.check("stopped_child", {"main": ("child", ["child"])})

    def test_a_lock_on_a_file_is_with_whoever_has_the_descriptor_now(self):
        for mode in ("flock", "ofd"):
            with self.subTest(mode):
                self.check(mode, {"main": ("file", ["heir"])})
                self.assertRegex(self.text(), r"heir \(pid \d+\) is in clock_nanosleep")

    def test_a_child_wants_bytes_that_its_parent_has_locked(self):
        waits = {"main": ("child", ["child"]), "child": ("file", ["main"])}
        self.check("posix", waits, {"main", "child"})

    def test_a_signal_handler_enters_the_code_that_it_interrupted(self):
        for mode, function in (("malloc", "allocate"), ("localtime", "tell_time")):
            with self.subTest(mode):
                [thread] = self.check(mode, {"main": ("libc", ["main"])}, {"main"})["threads"]
                self.assertIn("<signal handler called>", self.text())
                self.assertIn(function, functions(thread))
                self.assertIn("main", functions(thread))

    def test_a_signal_handler_wants_a_mutex_that_is_half_taken(self):
        self.check("mutex", {"main": ("mutex", ["main"])}, {"main"})

    def test_a_second_read_lock_behind_a_writer(self):
        waits = {"main": ("rwlock", ["main"]), "writer": ("rwlock", ["main"])}
        self.check("read_twice", waits, {"main"})

    def test_a_first_read_lock_behind_a_writer_is_no_deadlock(self):
        waits = {"main": ("rwlock", ["writer"]), "writer": ("rwlock", None)}
        self.check("slow_reader", waits, twin=False)
        if os.uname().machine == "x86_64":
            self.assertRegex(self.text(), r"A guess: slow \(thread \d+\), because the lock's address")

    def test_a_condition_is_destroyed_while_it_has_a_waiter(self):
        self.check("destroy", {"main": ("cond_destroy", ["worker"])})
        self.assertRegex(self.text(), r"to destroy cond \S*jobs\S*, still awaited by worker")

    def test_a_barrier_is_awaited_with_a_lock_that_the_last_thread_needs(self):
        waits = {"main": ("barrier", ["late"]), "late": ("mutex", ["main"])}
        self.check("barrier", waits, {"main", "late"})

    def test_a_barrier_has_too_few_threads(self):
        self.check("short_barrier", {"early": ("barrier", None)})
        self.assertIn("1 of its 2 threads have arrived", self.text())

    def test_an_initialiser_needs_a_lock_of_a_thread_that_awaits_it(self):
        for mode in ("once", "static"):
            with self.subTest(mode):
                waits = {"main": (mode, ["first"]), "first": ("mutex", ["main"])}
                self.check(mode, waits, {"main", "first"})

    def test_an_initialiser_calls_itself(self):
        self.check("once_again", {"main": ("once", ["main"])}, {"main"})

    def test_fork_leaves_behind_a_holder_or_a_team(self):
        for mode, kind in (("fork", "libc"), ("openmp", "openmp")):
            with self.subTest(mode):
                self.check(mode, {"main": ("child", ["child"]), "child": (kind, None)})
                self.assertRegex(self.text(), r"(?s)\A(?!.*guess).*fork\(\)")


class WithPreload(WithoutPreload):
    def host_environment(self, **settings):
        return self.preloaded(**settings)


class Shells(Looking):
    def shell(self, script, **options):
        return self.hang("-c", f"echo ready; {script}; :", program="sh", **options)

    def test_jobs_and_pipelines_that_flow_are_not_stuck(self):
        for script in (
            "sleep 600",
            "sleep 600 | cat",
            "cat",
            "yes | cat > /dev/null",
            "yes | cat | while read line; do sleep 0.3; done",
        ):
            with self.subTest(script):
                self.assert_no_alarm(self.shell(script, stdin=subprocess.PIPE))

    def test_the_job_that_a_shell_waits_for_is_shown(self):
        process = self.shell("sleep 600")
        wait_until(lambda: "end of sleep" in self.spinshim("why", process.pid).stdout, "the job")

    def test_a_pipeline_whose_last_program_does_not_read(self):
        waits = {"yes": ("pipe", ["cat"]), "cat": ("pipe", ["sleep"])}
        self.assert_waits(self.shell("yes | cat | sleep 600"), waits)

    def test_flock_within_flock(self):
        process = self.shell("flock lock flock lock true", cwd=self.scratch)
        self.assertEqual(len(self.stuck(process, 3)[0]["cycles"][0]), 2)

    def test_a_deadlock_in_a_grandchild_is_found_from_the_shell(self):
        process = self.shell(f"sh -c '{host('hangs')} abba; :'")
        self.assert_cycle(self.stuck(process, 4)[0], 2)
