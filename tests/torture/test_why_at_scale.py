"""`spinshim why` with thousands of threads, a thousand looks, and Go."""

import os
import shutil
import time
import unittest

from support import run
from support.hangs import Looking, functions

GO = """package main
import ("fmt"; "sync"; "time")
func main() { var m sync.Mutex; m.Lock(); go m.Lock(); fmt.Println("ready"); time.Sleep(time.Hour) }
"""


class AtScale(Looking):
    def test_a_thousand_looks_at_a_busy_program(self):
        self.look_at_healthy(500)
        self.host_environment = self.preloaded
        self.look_at_healthy(500)

    def test_two_thousand_threads_take_under_two_seconds(self):
        """By the command's CPU time and its pauses, which a busy machine does not stretch."""
        for environment in (self.environment(), self.preloaded()):
            process = self.hang("syscall", 2000, env=environment)
            self.stuck(process, 2000)
            before, started = os.times(), time.monotonic()
            answer = self.look(process)
            cpu = sum(os.times()[2:4]) - sum(before[2:4])
            print(f"2,000 threads: {time.monotonic() - started:.2f} s, {cpu:.2f} s of CPU")
            self.assertLess(cpu + answer["watched_ns"] / 1e9, 2)

    @unittest.skipUnless(shutil.which("go"), "needs Go")
    def test_a_go_program_gets_stacks_and_no_all_clear(self):
        (self.scratch / "main.go").write_text(GO)
        environment = self.environment(GOCACHE=str(self.scratch / "cache"))
        run(["go", "build", "-o", "stuck", "main.go"], cwd=self.scratch, env=environment)
        process = self.hang("", program=self.scratch / "stuck")
        threads = self.look(process, "--all")["threads"]
        self.assertIn("runtime.sysmon", {name for t in threads for name in functions(t)})
        self.assertIn("goroutines are not seen", self.spinshim("why", process.pid).stdout)
