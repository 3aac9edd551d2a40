"""`spinshim why` with thousands of threads, a thousand looks, and Go."""

import os
import shutil
import unittest
from pathlib import Path

from support import kill_group, run, tolerance, wait_until
from support.hangs import Looking, functions, states

GO = """package main
import ("fmt"; "sync"; "time")
func main() { var m sync.Mutex; m.Lock(); go m.Lock(); fmt.Println("ready"); time.Sleep(time.Hour) }
"""


class AtScale(Looking):
    def test_a_thousand_looks_at_a_busy_program(self):
        self.look_at_healthy(500)
        self.host_environment = self.preloaded
        self.look_at_healthy(500)

    def assert_quick(self, process, what):
        """By the command's CPU time and its pauses, which a busy machine does not stretch."""
        wait_until(lambda: set(states(process.pid)) <= {"S", "Z"}, "all threads to sleep")
        before = os.times()
        answer = self.look(process)
        cpu = sum(os.times()[2:4]) - sum(before[2:4])
        kill_group(process)
        print(f"count 2,000 threads, {what}: {cpu:.2f} s of CPU, {answer['watched_ns'] / 1e9} s of pauses")
        with tolerance():
            self.assertLess(cpu + answer["watched_ns"] / 1e9, 1)

    def test_two_thousand_threads_take_under_a_second(self):
        for environment in (self.environment(), self.preloaded()):
            process = self.hang("syscall", 2000, env=environment)
            self.stuck(process, 2000)
            self.assert_quick(process, "mutex")
        source = Path(__file__).with_name("programs") / "crowd.c"
        run(["cc", "-pthread", "-o", self.scratch / "crowd", source])
        for mode in ("once", "barrier", "socket", "join"):
            with self.subTest(mode):
                self.assert_quick(self.hang(mode, program=self.scratch / "crowd"), mode)

    @unittest.skipUnless(shutil.which("go"), "needs Go")
    def test_a_go_program_gets_stacks_and_no_all_clear(self):
        (self.scratch / "main.go").write_text(GO)
        environment = self.environment(GOCACHE=str(self.scratch / "cache"))
        run(["go", "build", "-o", "stuck", "main.go"], cwd=self.scratch, env=environment)
        process = self.hang("", program=self.scratch / "stuck")
        threads = self.look(process, "--all")["threads"]
        self.assertIn("runtime.sysmon", {name for t in threads for name in functions(t)})
        self.assertIn("goroutines are not seen", self.spinshim("why", process.pid).stdout)
