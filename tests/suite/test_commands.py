"""Targets, and the subcommands list, clean, backends, run and set."""

import json
import os
import pty
import signal
import subprocess
from pathlib import Path

from support import BACKENDS, COMMAND, LIBRARY, finish, host, run, wait_until
from support.postgres import hand_over, reachable, unprivileged
from support.scripted import SCRIPTED, ScriptedCase, site_in


class Targets(ScriptedCase):
    def test_a_shared_name_means_running_then_contended_then_newest(self):
        self.record("flush:1:1", SPINSHIM_NAME="db")
        contended = self.record("flush:2:1", SPINSHIM_NAME="db")
        newest = self.record("flush:0:0", SPINSHIM_NAME="db")
        self.assertEqual(self.report("db")["pid"], contended)
        self.assertEqual(self.report()["pid"], newest)
        self.assertIn("spinshim report db", self.spinshim("report").stderr)
        running = self.begin(SPINSHIM_NAME="db")
        self.record("flush:1:1", SPINSHIM_NAME="db")
        for target in ("db", "scripted", running.pid):
            self.assertEqual(self.report(target)["pid"], running.pid)
        self.assertEqual(self.report(contended)["contended"], 2)

    def test_two_servers_of_one_name_are_never_mixed_up_silently(self):
        older, newer = self.begin(), self.begin()
        both = rf"could be pid {newer.pid} \(.* running in /.* or pid {older.pid} "
        self.assertRegex(self.refusal("set", "scripted", "ttas"), both)
        for words in ("report", "set", "top -n1 -i10ms", "why", f"save -o{self.scratch}/saved"):
            said = self.spinshim(*words.split(), "scripted").stderr
            self.assertRegex(said, both + ".*takes the first", words)
        for words in (["report"], ["why"], ["diff", older.pid, "scripted"]):
            self.assertRegex(self.spinshim(*words).stderr, both)
        self.assertEqual(self.report("scripted")["pid"], newer.pid)
        self.assertEqual(self.spinshim("set", older.pid, "ttas").stderr, "")
        self.assertEqual([self.report(each.pid)["backend"] for each in (older, newer)], ["ttas", "native"])

    def test_a_servers_helpers_and_earlier_runs_are_not_its_rivals(self):
        self.record("flush:1:1", SPINSHIM_NAME="db")
        helper = self.start(["sh", "-c", "echo; read _"], env=self.preloaded(SPINSHIM_NAME="db"), stdin=subprocess.PIPE)
        helper.stdout.readline()
        self.begin(SPINSHIM_NAME="db")
        self.assertEqual(self.spinshim("set", "db", "ttas").stderr, "")

    def test_a_pid_finds_its_profile_in_another_folder(self):
        process = self.begin(SPINSHIM_DIR=str(self.scratch))
        self.assertEqual(self.report(process.pid)["pid"], process.pid)

    def test_missing_targets_are_explained(self):
        self.assertIn("no profile in", self.refusal("report"))
        self.assertIn("no profile named 'db'", self.refusal("report", "db"))
        self.assertIn("has no profile", self.refusal("report", os.getpid()))
        self.assertIn("no such process", self.refusal("report", 2**31 - 1))
        self.assertIn("No such file", self.refusal("report", self.scratch / "gone"))
        self.assertIn("SPINSHIM_DIR", self.refusal("list", env={"SPINSHIM_DIR": "/proc/self/none"}))

    def test_a_programs_binary_is_not_taken_for_its_profile(self):
        for command in ("report", "why", "top"):
            said = self.refusal(command, "true", cwd="/bin")
            self.assertIn("'true' is a program's file, and not a profile", said)

    def test_list_and_clean(self):
        self.assertIn("No profiles", self.spinshim("list").stdout)
        finished = self.record("flush:3:1", backend="ttas")
        running = self.begin()
        (self.segments / "spinshim.1.0000dead").write_bytes(b"SPINSHIM")
        (self.segments / "spinshim.json").write_text("mine")
        rows = {row["pid"]: row for row in json.loads(self.spinshim("list", "-fjson").stdout)}
        self.assertEqual(
            [rows[finished][key] for key in ("running", "backend", "contended")], [False, "ttas", 3]
        )
        self.assertTrue(rows[running.pid]["running"])
        self.assertIn("truncated", rows[1]["problem"])
        self.assertRegex(self.spinshim("list").stdout, rf"{finished} +scripted +finished")
        self.assertIn("Removed 2 finished", self.spinshim("clean").stdout)
        self.assertEqual(
            sorted(path.name.split(".")[1] for path in self.segments.iterdir()),
            [str(running.pid), "json"],
        )

    def test_the_users_own_files_are_neither_listed_nor_removed(self):
        self.record("flush:3:1")
        copy = self.segment().read_bytes()
        own = {
            "spinshim.before": copy,
            "spinshim.7.0123abcd.old": copy,
            "spinshim.20261225.log": b"",
            "spinshim.2.tar": bytes(1 << 20),
            "spinshim.json": b"{}",
        }
        for name, content in own.items():
            (self.segments / name).write_bytes(content)
            os.utime(self.segments / name, (0, 0))
        self.assertEqual(len(json.loads(self.spinshim("list", "-fjson").stdout)), 1)
        for _ in range(30):
            self.record("flush:1:1")
        self.spinshim("clean")
        self.assertCountEqual(os.listdir(self.segments), own)
        self.assertEqual(self.report(self.segments / "spinshim.before")["contended"], 3)
        self.assertIn("3 contended", self.spinshim("report", "spinshim.before", cwd=self.segments).stdout)

    def test_backends(self):
        listed = json.loads(self.spinshim("backends", "--format", "json").stdout)
        self.assertEqual(tuple(backend["name"] for backend in listed), BACKENDS)
        self.assertEqual((listed[0]["options"], listed[2]["options"]["acquire"]), ({}, ["swap", "cas"]))
        self.assertRegex(self.spinshim("backends").stdout, r"(?m)^ttas +\d+ +reads")


class Windows(ScriptedCase):
    def test_a_window_ends_with_the_program(self):
        for end in (subprocess.Popen.communicate, subprocess.Popen.kill):
            process = self.begin()
            command = [COMMAND, "report", process.pid, "--interval", "3600s", "-fjson"]
            watcher = self.start(command, env=self.environment())
            state = Path(f"/proc/{watcher.pid}/stat")
            wait_until(lambda state=state: ") S " in state.read_text(), "the window")
            end(process)
            report = json.loads(finish(watcher).stdout)
            self.assertLess(report["duration_ns"], 3600 * 10**9)


class Run(ScriptedCase):
    def test_it_covers_all_that_the_command_starts_and_nothing_else(self):
        self.record("inlined:1:1")
        script = '"$0" flush:2:1; "$0" flush:3:1; exit 7'
        saved = self.scratch / "saved"
        result = self.spinshim(
            "run", "-b", "TTAS", "-o", saved, "--", "sh", "-c", script, SCRIPTED, status=7
        )
        self.assertRegex(result.stdout, r"^\d+\n\d+\n$")
        self.assertIn("5 contended waits", result.stderr)
        report = self.report(saved)
        self.assertEqual(
            [report[key] for key in ("program", "backend", "contended")], ["scripted", "ttas", 5]
        )

    def repeat(self, count, step, before=":", after=":"):
        """The report and the messages of a script that runs the host so many times."""
        loop = f'n={count}; while [ $((n -= 1)) -ge 0 ]; do "$0" {step}; done'
        saved = self.scratch / "saved"
        script = f"{before}; {loop}; {after}; exit"
        messages = self.spinshim("run", "-o", saved, "sh", "-c", script, SCRIPTED).stderr
        self.assertLessEqual(len(os.listdir(self.segments)), 32)
        return self.report(saved), messages

    def test_many_programs_are_all_counted(self):
        report, messages = self.repeat(400, "flush:1:1")
        self.assertEqual(report["contended"], 400)
        self.assertIn("and 400 other programs", messages)
        self.assertNotIn("WARNING", messages)

    def test_programs_without_contention_are_counted_despite_a_clean(self):
        report, messages = self.repeat(20, "idle:1:1", after=f"LD_PRELOAD= '{COMMAND}' clean")
        self.assertEqual(sum(site["contended"] for site in report["sites"]), 20)
        self.assertIn("and 20 other programs", messages)

    def test_it_says_when_programs_may_be_missing(self):
        report, messages = self.repeat(300, "idle:1:0", "kill -STOP $PPID", "kill -CONT $PPID")
        self.assertRegex(messages, "WARNING: .*totals may be too low")
        self.assertIn("too low", report["hooks"][0]["reason"])

    def test_a_relative_folder_holds_wherever_the_command_goes(self):
        options = {"env": self.environment(SPINSHIM_DIR=self.segments.name), "cwd": self.segments.parent}
        result = self.spinshim("run", "sh", "-c", 'cd /proc && "$0" flush:3:1', SCRIPTED, **options)
        self.assertIn("3 contended waits", result.stderr)

    def test_a_replaced_file_keeps_its_owner(self):
        if not (owner := unprivileged()):
            self.skipTest("needs a second user, and so root")
        saved = self.scratch / "saved"
        saved.touch()
        hand_over(saved)
        self.spinshim("run", "-o", saved, "true")
        self.assertEqual((saved.stat().st_uid, saved.stat().st_gid), (owner["user"], owner["group"]))

    def test_an_existing_preload_is_kept(self):
        environment = self.environment(LD_PRELOAD=f"libm.so.6 {LIBRARY}")
        result = self.spinshim("run", "printenv", "LD_PRELOAD", env=environment)
        self.assertEqual(result.stdout, f"libm.so.6:{LIBRARY.resolve()}\n")

    def test_mistakes_are_caught_before_the_command_runs(self):
        touch = ["--", "touch", self.scratch / "ran"]
        self.assertIn("ttas", self.refusal("run", "-b", "tass", *touch, status=2))
        self.assertIn("cannot write", self.refusal("run", "-o", self.scratch / "no/out", *touch))
        self.assertFalse((self.scratch / "ran").exists())
        self.assertIn("No such file", self.refusal("run", self.scratch / "gone", status=127))
        self.assertIn("Permission denied", self.refusal("run", self.scratch, status=126))

    def test_it_says_why_there_is_no_profile(self):
        static = self.scratch / "static"
        run(["cc", "-static", "-xc", "-o", static, "-"], input="int main(void) { return 3; }")
        self.assertIn("statically linked", self.refusal("run", static, status=3))
        off = self.environment(SPINSHIM_PROFILE="off")
        self.assertIn("PROFILE is off", self.refusal("run", "true", status=0, env=off))

    def test_a_signal_reaches_the_command_and_the_report_still_comes(self):
        process = self.start([COMMAND, "run", SCRIPTED], env=self.environment(), stdin=subprocess.PIPE)
        self.tell(process, "flush:1:1")
        process.terminate()
        process.wait(60)
        self.assertIn("flush_table", finish(process, status=128 + signal.SIGTERM).stderr)

    def test_ctrl_c_on_a_terminal(self):
        master, terminal = pty.openpty()
        self.addCleanup(os.close, master)
        self.addCleanup(os.close, terminal)

        def take_terminal():
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            os.close(os.open(os.ttyname(terminal), os.O_RDWR))

        options = {"env": self.environment(), "stdin": subprocess.PIPE, "preexec_fn": take_terminal}
        process = self.start([COMMAND, "run", SCRIPTED], **options)
        self.tell(process, "flush:1:1")
        os.write(master, b"\x03")
        process.wait(60)
        self.assertIn("flush_table", finish(process, status=-signal.SIGINT).stderr)

    def test_the_status_survives_an_ignored_sigchld(self):
        def ignore():
            signal.signal(signal.SIGCHLD, signal.SIG_IGN)

        self.spinshim("run", "sh", "-c", "exit 9", status=9, preexec_fn=ignore)


class Set(ScriptedCase):
    def spun(self, function):
        """How many waits ran under a backend of ours: `native` hides its spins."""
        site = site_in(self.report(), function)
        return site["contended"] - site["spins_unseen"]

    def test_a_backend_takes_effect_and_replaces_all_rules(self):
        process = self.begin()
        self.spinshim("set", process.pid, "ttas", "--kind", "spin,S_LOCK")
        self.assertIn("native\n  ttas --kind spin,s_lock\n", self.spinshim("set", process.pid).stdout)
        self.tell(process, "flush:1:1")
        self.spinshim("set", process.pid, "backoff:spins=7")
        self.tell(process, "flush:2:1")
        self.assertEqual(self.spun("flush_table"), 2)
        self.assertEqual([rule["backend"] for rule in self.report()["rules"]], ["backoff:spins=7"])

    def test_a_site_that_only_debug_information_names(self):
        process = self.begin()
        self.tell(process, "inlined:1:1")
        self.assertEqual(self.spinshim("set", process.pid, "ttas", "--site", "inlined_h*").stderr, "")
        self.tell(process, "inlined:2:1")
        self.tell(process, "flush:1:1")
        self.assertEqual((self.spun("inlined_helper"), self.spun("flush_table")), (2, 0))
        self.assertIn("no site seen", self.spinshim("set", process.pid, "tas", "-sx").stderr)

    def test_stacks_start_in_a_running_program(self):
        process = self.begin()
        self.assertIn("Stacks are on", self.spinshim("set", process.pid, "--stacks", "on").stdout)
        self.tell(process, "flush:5:2")
        self.assertTrue(site_in(self.report(), "flush_table")["stacks"])
        self.assertIn("Stacks are off", self.spinshim("set", process.pid, "--stacks=off").stdout)

    def test_it_warns_of_locks_that_no_backend_reaches(self):
        pid = self.begin(LD_PRELOAD=f"{LIBRARY} {host('libsecond_interposer.so')}").pid
        warnings = self.spinshim("set", pid, "ttas").stderr
        self.assertRegex(warnings, "pthread_mutex_lock is not attached: .*libsecond_interposer")

    def test_refusals(self):
        self.assertIn("has finished", self.refusal("set", self.record("flush:1:1"), "ttas"))
        self.spinshim("save", "-o", self.scratch / "saved")
        self.assertIn("saved profile", self.refusal("set", self.scratch / "saved", "ttas"))
        pid = self.begin(SPINSHIM_SWITCH="off").pid
        self.assertIn("SPINSHIM_SWITCH=off", self.refusal("set", pid, "ttas"))
        self.assertIn("only timed", self.refusal("set", pid, "ttas", "-kpg_lock", status=2))
        self.assertIn("are not hooked", self.refusal("set", self.begin().pid, "ttas", "-klwlock"))
        self.assertIn("is empty", self.refusal("set", pid, "", status=2))
        self.assertIn("name the program", self.refusal("set", "ttas", status=2))
        self.assertEqual(self.report(pid)["backend"], "native")

    def test_a_name_that_two_users_have_is_refused(self):
        if not unprivileged():
            self.skipTest("needs a second user, and so root")
        theirs = self.begin(SPINSHIM_NAME="db").pid
        their_file = self.segment()
        hand_over(their_file)
        ours = self.begin(SPINSHIM_NAME="db").pid
        self.assertRegex(self.spinshim("list").stdout, rf"{theirs} +scripted +running +nobody")
        for name in ("db", "scripted"):
            self.assertIn(f"({their_file.name}, user nobody, running", self.refusal("set", name, "ttas"))
        self.spinshim("set", their_file.name, "ttas")
        self.assertEqual([self.report(pid)["backend"] for pid in (theirs, ours)], ["ttas", "native"])

    def test_only_the_owner_may_switch(self):
        if not unprivileged():
            self.skipTest("needs a second user, and so root")
        pid = self.begin().pid
        self.segment().chmod(0o666)
        command = [reachable(COMMAND, self.scratch), "set", pid, "ttas"]
        result = run(command, status=1, env=self.environment(), **unprivileged())
        self.assertIn("only its owner", result.stderr)
