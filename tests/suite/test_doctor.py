"""`spinshim doctor`. Where it can be tried, its verdict is held against what really happens."""

import os
import re
import shutil
import unittest

import support
from support import COMMAND, LIBRARY, host, run
from support.postgres import default_bindir, reachable, unprivileged


class Doctor(support.Case):
    def doctor(self, *arguments, status=0, before=(), command=COMMAND, **options):
        """The output on one line. Every problem must come with its mend."""
        options.setdefault("env", self.environment())
        text = run([*before, command, "doctor", *arguments], status=status, **options).stdout
        self.assertTrue(text.replace("\n", "").isprintable())
        for finding in re.split(r"\n(?=  \S)", text):
            if finding.startswith(("  BLOCKED", "  LIMITED")):
                self.assertIn("to mend:", finding)
        return " ".join(text.split())

    def compile(self, name, *flags, source="int main(void) { return 0; }"):
        run(["cc", "-xc", "-", "-o", self.scratch / name, *flags], input=source)
        return self.scratch / name

    def file(self, name, content):
        (self.scratch / name).write_bytes(content)
        (self.scratch / name).chmod(0o755)
        return self.scratch / name

    def test_postgres(self):
        text = self.doctor(default_bindir() / "postgres")
        for words in ("ok s_lock PostgreSQL", "ok decoder", "ok patching", "ok folder"):
            self.assertIn(words, text)

    def test_an_ordinary_program_is_found_in_path(self):
        text = self.doctor("scenery", env=self.environment(PATH=f"/missing:{host('')}"))
        for words in ("no s_lock symbol", "ok locks", "ok symbols"):
            self.assertIn(words, text)

    def test_postgres_without_its_symbols_and_a_namesake(self):
        self.assertIn("exports no s_lock symbol", self.doctor(self.compile("postgres")))
        source = "void s_lock(void) {} int main(void) { return 0; }"
        text = self.doctor(self.compile("other", "-rdynamic", "-s", source=source))
        self.assertIn("left alone", text)
        self.assertIn("stripped", text)

    def test_static_programs(self):
        for flag in ("-static", "-static-pie"):
            program = self.compile("static", flag)
            self.assertIn("linked statically", self.doctor(program, status=1))
            run([program], env=self.preloaded())
            self.assertEqual(list(self.segments.iterdir()), [])

    def test_foreign_programs(self):
        musl = self.compile("musl", "-Wl,--dynamic-linker=/lib/ld-musl-x86_64.so.1")
        self.assertIn("uses musl", self.doctor(musl, status=1))
        image = bytearray(host("scenery").read_bytes())
        image[18:20] = (22).to_bytes(2, "little")  # e_machine
        self.assertIn("S/390", self.doctor(self.file("mainframe", image), status=1))

    def test_what_is_no_program(self):
        os.mkfifo(self.scratch / "pipe")
        for path, words in (
            ("no-such-\x1b[2J", "in PATH"),
            (self.scratch / "missing", "No such file"),
            (self.scratch, "not a regular file"),
            (self.scratch / "pipe", "not a regular file"),
            (self.file("empty", b""), "neither"),
            (self.file("cut", host("scenery").read_bytes()[:2000]), "neither"),
            (LIBRARY, "it is a library"),
            (self.file("loop", b"#!%s/loop" % bytes(self.scratch)), "never lead"),
            (self.file("bare", b"#!/usr/bin/env -S -i sh\n"), "clears the environment"),
        ):
            self.assertIn(words, self.doctor(path, status=1))

    def test_scripts_are_followed_and_nothing_is_run(self):
        source = f'#include <stdio.h>\nint main(void) {{ fopen("{self.scratch}/ran", "w"); }}'
        program = self.compile("program", source=source)
        script = self.file("script", b"#!/usr/bin/env -S A=1 %s -x\n" % bytes(program))
        self.assertRegex(self.doctor(script), f"is run by {program};.* ok program {program} ")
        self.assertFalse((self.scratch / "ran").exists())
        run([script])
        self.assertTrue((self.scratch / "ran").exists())

    @unittest.skipUnless(os.geteuid() == 0, "only root can give a file privileges")
    def test_privileges(self):
        if os.statvfs(self.scratch).f_flag & os.ST_NOSUID:
            self.skipTest("the scratch folder ignores privileges")
        command = shutil.copy(COMMAND, self.scratch)
        shutil.copy(LIBRARY, self.scratch)
        preloaded = self.preloaded(LD_PRELOAD=str(reachable(LIBRARY, self.scratch)))
        capability = bytes.fromhex("01000002" "00040000") + bytes(12)  # cap_net_bind_service=ep
        for words, mode in (("set-uid", 0o4755), ("set-gid", 0o2755), ("capabilities", 0o755)):
            program = self.compile(words)  # it only returns 0
            program.chmod(mode)
            if words == "capabilities":
                os.setxattr(program, "security.capability", capability)
            text = self.doctor(program, status=1, command=command, **unprivileged())
            self.assertRegex(text, f"BLOCKED privileges it [a-z ]*{words}")
            run([program], env=preloaded, **unprivileged())
            self.assertEqual(list(self.segments.iterdir()), [])
            self.assertIn("note privileges", self.doctor(program))

    def test_the_folder_the_backend_and_the_library(self):
        missing = self.environment(SPINSHIM_DIR=str(self.scratch / "missing"))
        self.assertIn("BLOCKED folder", self.doctor(status=1, env=missing))
        self.assertIn("LIMITED settings", self.doctor(env=self.environment(SPINSHIM_BACKEND="x")))
        alone = shutil.copy(COMMAND, self.scratch)
        self.assertIn("BLOCKED library", self.doctor(status=1, command=alone))
        self.file(LIBRARY.name, b"text")
        self.assertIn("is damaged", self.doctor(status=1, command=alone))
        off = self.environment(SPINSHIM_PROFILE="Off")
        self.assertIn("BLOCKED settings", self.doctor(status=1, env=off))

    def test_a_script_that_may_not_be_executed(self):
        script = self.file("script", b"#!/bin/sh\n")
        script.chmod(0o644)
        self.assertIn("may not execute", self.doctor(script, status=1))

    def test_an_ignored_sigchld_changes_nothing(self):
        self.assertIn("ok patching", self.doctor(before=["env", "--ignore-signal=CHLD"]))

    def test_a_decoder_that_does_not_load(self):
        self.file(re.search(r"libcapstone\.so\.\d+", self.doctor())[0], b"")
        broken = self.environment(LD_LIBRARY_PATH=str(self.scratch))
        self.assertIn("LIMITED decoder", self.doctor(env=broken))

    def test_seccomp(self):
        text = self.doctor(before=[host("no_new_code")])
        self.assertRegex(text, "LIMITED patching.*LIMITED seccomp")

    def test_what_it_says_of_perf_is_what_the_library_finds(self):
        environment = self.preloaded(SPINSHIM_PERF="task-clock")
        run([host("scenery")], input="wait 0 3 2000\n", env=environment)
        metrics = self.spinshim("report", "--format", "openmetrics").stdout
        self.assertEqual("ok perf task-clock" in self.doctor(), "cpu_seconds_total{" in metrics)
