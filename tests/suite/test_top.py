"""`spinshim top`, in a pipe and in tmux."""

import itertools
import json
import os
import pty
import re
import shlex

from support import COMMAND, TIMEOUT, finish, run, wait_until
from support.scenery import SceneryCase, read_line


def order_of(text):
    """The functions of the table's rows."""
    return re.findall(r"% .* mutex .*?(\w+_(?:row|rows|table))\b", text)


class Plain(SceneryCase):
    def test_rates_are_of_the_interval(self):
        self.scenery(SPINSHIM_BACKEND="futex").wait("hostile").order("churn").order("hang")
        text = self.spinshim("top", "--count", "2", "--interval", "300ms").stdout
        self.assertEqual(len(re.findall(r"running  backend futex\nLast ", text)), 2)
        self.assertNotIn("overwrite", text)
        self.assertNotIn("\x1b", text)
        self.assertRegex(text, r"Still waiting: \d\n.* pid \d+ .* stuck_lock in get_stuck")

    def test_a_thread_that_ends_just_after_a_look_has_abandoned_nothing(self):
        scenery = self.scenery()
        print("wait 0 1000000 100", file=scenery.process.stdin, flush=True)
        text = self.spinshim("top", "--count", "150", "--interval", "10ms").stdout
        self.assertIn("Still waiting", text)
        self.assertNotIn("Abandoned", text)

    def test_a_rate_is_the_count_over_the_time(self):
        scenery = self.scenery()
        top = self.start([COMMAND, "top", "--interval", "200ms"], env=self.environment())
        read_line(top)
        scenery.wait("read_row", 30, 5)
        waits = 0
        for line in itertools.islice(top.stdout, 300):
            if found := re.match(r"Last ([\d.]+) (m?)s: ([\d.]+) contended", line):
                waits += float(found[1]) * float(found[3]) / (1000 if found[2] else 1)
            if waits > 29.5:
                break
        self.assertAlmostEqual(waits, 30, delta=0.5)
        scenery.end()
        self.assertEqual(top.wait(TIMEOUT), 0)
        self.assertRegex(top.stdout.read(), r"finished.*\nTotals.*: 30 contended waits")

    def test_finished_and_saved_profiles_give_their_totals_once(self):
        self.scenery().wait("read_row", 1, 300).wait("write_row", 3, 0).order("idle").end()
        self.spinshim("save", "shop", "-o", self.scratch / "saved")
        for target in ("shop", self.scratch / "saved"):
            text = self.spinshim("top", target).stdout
            self.assertEqual(order_of(text), ["read_row", "write_row"])
            self.assertNotIn(" sem ", text)
        self.assertEqual(order_of(self.spinshim("top", "--sort", "waits").stdout)[0], "write_row")
        self.assertEqual(len(order_of(self.spinshim("top", "--by-lock").stdout)), 1)
        self.assertRegex(self.spinshim("top", "--idle").stdout, r"1 idle wait,.*\n.*\n.* sem ")

    def test_errors(self):
        self.assertIn("nobody", self.spinshim("top", "nobody", status=1).stderr)
        self.assertIn("p99", self.spinshim("top", "--sort", "size", status=2).stderr)

    def test_it_ends_when_its_terminal_goes(self):
        self.scenery()
        ours, theirs = pty.openpty()
        top = self.start(
            [COMMAND, "top"], env=self.environment(TERM="xterm"), stdin=theirs, stdout=theirs
        )
        os.close(theirs)
        os.read(ours, 1)
        os.close(ours)
        finish(top, status=None)
        self.assertIn(top.returncode, (0, 1))


class Screen(SceneryCase):
    def tmux(self, *arguments, **options):
        command = ["tmux", "-u", "-S", self.scratch / "tmux", "-f", "/dev/null", *arguments]
        environment = self.environment(LC_ALL="C.UTF-8", SHELL="/bin/sh")
        return run(command, env=environment, **options).stdout

    def open(self, *arguments, size=(120, 40)):
        top = shlex.join([str(COMMAND), "top", "--interval", "200ms", *arguments])
        self.addCleanup(self.tmux, "kill-server", status=None)
        self.tmux("new-session", "-d", "-x", size[0], "-y", size[1], f"{top}; echo status $?; cat")

    def see(self, wanted, *keys):
        """Presses keys, and waits for a screen that matches a pattern or meets a condition."""
        if keys:
            self.tmux("send-keys", *keys)
        screens = []

        def matches():
            screens[:] = [self.tmux("capture-pane", "-p")]
            return wanted(screens[0]) if callable(wanted) else re.search(wanted, screens[0])

        try:
            wait_until(matches, wanted, TIMEOUT / 3)
        except AssertionError as error:
            raise AssertionError(f"{error}\n{screens[0]}") from None
        return screens[0]

    def test_a_live_session(self):
        scenery = self.scenery(SPINSHIM_STACKS="on").order("churn").order("idle")
        self.open()
        self.see(r"(?s)backend native.*WAITS/s.*read_row.*up to.*█.*serve_request")
        scenery.order("hang")
        self.see(r"Still waiting: \d\n.*stuck_lock in get_stuck")
        self.see(r"(?s)THREAD +MOSTLY IN.* scenery .*Still waiting", "H")
        self.see(r"mutex +stuck_lock +get_stuck", "H")
        self.see(r"To blame for mutex stuck_lock: \(unexplained, or still held, likely by thread")
        self.spinshim("set", "shop", "futex")
        self.see("backend futex")
        self.see(lambda screen: order_of(screen)[:1] == ["write_row"], "t", "Right")
        self.see(lambda screen: order_of(screen)[-1:] == ["write_row"], "r")
        self.see(r" 2/5  flush_table", "r", "Down")
        self.see(lambda screen: "flush_table" in screen and "SHARE" not in screen, "Enter")
        self.see(r"(?s)1 idle wait.* sem ", "Enter", "i")
        self.see("reverse the order", "i", "?")
        self.see(r"(?s)PAUSED.*SHARE", "x", "p")
        scenery.end()
        self.see(r"finished.*\nTotals", "t", "p")
        self.see("status 0", "q")

    def test_estimated_blame_is_marked(self):
        self.scenery(SPINSHIM_STACKS="on").wait("read_row", 3, 4).end()
        report = self.report()
        for site in report["sites"]:
            site["estimated"] = True
        (self.scratch / "edited").write_text(json.dumps(report))
        self.open(str(self.scratch / "edited"))
        self.see(r"To blame for mutex table_lock: block_a_thread ~\d")

    def test_a_count_leaves_a_finished_profile_in_sight(self):
        self.scenery().wait("read_row").end()
        self.open("--count", "1")
        self.assertIn("read_row", self.see("status 0"))

    def test_resizing(self):
        self.scenery().order("churn")
        self.open()
        self.see("WHERE")
        for width, height in ((1, 1), (7, 3), (200, 2), (30, 60), (60, 12)):
            self.tmux("resize-window", "-x", width, "-y", height)
            self.tmux("send-keys", "End", "Enter", "Down", "Enter", "Home")
        narrow = self.see(r"(?s)WAIT/s.*read_row.*\nq quit[^\n]*\n\Z")
        self.assertNotIn("WHERE", narrow)
        self.tmux("resize-window", "-x", 150, "-y", 30)
        self.see(r"(?s)WHERE.*up to.*\nq quit[^\n]*\n\Z")

    def test_hostile_names_stay_text(self):
        self.hostile_scenery(SPINSHIM_STACKS="on").end()
        self.open(size=(220, 30))
        self.assertIn("\\x1b[2J\\x0a", self.see("q quit"))
        text = self.spinshim("top").stdout
        self.assertIn("\\x1b[2J\\x0a", text)
        self.assertTrue(text.replace("\n", "").isprintable())
