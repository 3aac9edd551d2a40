"""`spinshim ab` and `make demo` on a real PostgreSQL."""

import json
import os
import re
import signal
import sys
import unittest
from pathlib import Path

from support import BUILD, ROOT, Case, clean_environment, finish
from support.postgres import POUND, Server

SEVERAL_CPUS = len(os.sched_getaffinity(0)) > 1


class RunningServer(Case):
    def setUp(self):
        super().setUp()
        self.server = Server(self.preloaded(SPINSHIM_NAME="server"))
        self.addCleanup(self.server.close)
        self.server.start()

    def ab(self, rounds, *options, script=None):
        load = self.server.pgbench_command("-j2", "-T1", *options, script=script)
        arms = ["-b", "native", "-b", "backoff", "--target", "server", "--rounds", rounds]
        environment = self.environment(**self.server.client_variables())
        done = self.spinshim("ab", *arms, "-fjson", "--", *load, env=environment, timeout=180)
        result = json.loads(done.stdout)
        self.assertEqual(result["metric"], "tps")
        self.assertEqual(self.report("server")["backend"], "native")
        return result, " ".join(note["text"] for note in result["notes"])

    @unittest.skipUnless(SEVERAL_CPUS, "spinlocks hardly contend on one CPU")
    def test_backoff_is_better_on_spinlock_pounding(self):
        self.server.load_extension()
        result, notes = self.ab(10, "-c4", script=POUND)
        self.assertEqual(result["results"][0]["verdict"], "better", result["results"])
        self.assertNotIn("not the bottleneck", notes)
        for arm in result["arms"]:
            self.assertGreater(arm["contended"], 0)
            self.assertGreater(arm["cpu_ns"], 0.1 * arm["wall_ns"])

    def test_spinlocks_are_not_the_bottleneck_of_selects(self):
        self.server.pgbench("-i")
        self.assertIn("Spinlocks are not the bottleneck", self.ab(5, "-S", "-c2")[1])

    def test_lwlocks_are_named_when_they_dominate(self):
        self.server.pgbench("-i")
        self.assertIn("LWLocks", self.ab(3, "-c64")[1])


class Demo(Case):
    def start_demo(self):
        environment = {**clean_environment(), "SPINSHIM_BUILD": str(BUILD)}
        return self.start([sys.executable, "-m", "scripts.demo"], cwd=ROOT, env=environment)

    def check_cleaned_up(self, output, before):
        self.assertFalse(Path(re.search(r"-f (\S+)/pound.sql", output)[1]).exists())
        self.assertLessEqual(self.demo_folders(), before)

    def demo_folders(self):
        return set(Path("/dev/shm").glob("spinshim-demo-*"))

    def test_shows_a_verdict_the_profile_and_an_incident(self):
        before = self.demo_folders()
        output = finish(self.start_demo(), timeout=180).stdout
        self.assertRegex(output, r"backoff (is \w+ than|against) native")
        self.assertIn("XLogGetLastRemovedSegno", output)
        self.assertRegex(output, r"(?s)app cron.*public\.orders.*select \* from orders where id = \$1")
        self.assertRegex(output, r"(?s)Advice \(hot_index_page\).*insert into readings.*_taken")
        self.check_cleaned_up(output, before)

    def test_cleans_up_after_ctrl_c(self):
        before = self.demo_folders()
        demo = self.start_demo()
        self.assertIn("run 1 of", demo.stderr.readline())
        os.killpg(demo.pid, signal.SIGINT)
        output = finish(demo, status=1).stdout
        self.assertIn("Interrupted", output)
        self.check_cleaned_up(output, before)
