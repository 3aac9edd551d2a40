"""`spinshim doctor`. Where it can be tried, its verdict is held against what really happens."""

import os
import platform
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
            if finding.startswith(("  BLOCKED", "  LIMITED", "  UNKNOWN")):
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

    def test_lines_are_promised_only_for_the_programs_own_code(self):
        part = self.compile("part.o", "-c", "-g", source="int helper(int n) { return n / 7; }")
        large = 'void helper(void) { __asm__(".skip 9000"); }'
        most = self.compile("most.o", "-c", "-g", source=large)
        for linked in (part, most):
            text = self.doctor(self.compile("program", "-xnone", linked))
            self.assertNotIn("files and lines", text)
            self.assertIn("only a part of the code", text)
        self.assertIn("files and lines", self.doctor(self.compile("program", "-g")))

    def test_every_setting_is_judged_by_the_library(self):
        for name, value in (("RULES", "tas --site 'x"), ("RULES", "fast"), ("PROFILE", "yes")):
            text = self.doctor(env=self.environment(**{f"SPINSHIM_{name}": value}))
            self.assertIn(f"LIMITED settings SPINSHIM_{name}", text)
        text = self.doctor(env=self.environment(SPINSHIM_RULES="tas --site 'x'"))
        self.assertIn("ok settings SPINSHIM_RULES: tas --site 'x'", text)
        self.assertEqual(list(self.segments.iterdir()), [])

    def test_no_advice_would_turn_the_preload_off(self):
        command = shutil.copy(COMMAND, self.scratch)
        shutil.copy(LIBRARY, self.scratch)
        self.assertNotIn("CAP_PERFMON", self.doctor(command=command, **unprivileged()))

    def test_a_folder_on_disk(self):
        folder = self.temporary_folder("/var/tmp")
        if run(["stat", "-fc%T", folder]).stdout.strip() == "tmpfs":
            self.skipTest("/var/tmp is in memory")
        text = self.doctor(env=self.environment(SPINSHIM_DIR=str(folder)))
        self.assertRegex(text, "note folder .* on a disk, so its profiles are kept in /dev/shm")

    def test_locks_that_pass_no_hook(self):
        openmp = "int main(void) {\n#pragma omp parallel\n#pragma omp critical\n;\n}"
        library = self.scratch / "libuses.so"
        source = openmp.replace("main", "work")
        run(["gcc", "-xc", "-", "-fopenmp", "-shared", "-fPIC", "-o", library], input=source)
        calls = "int work(void); int main(void) { return work(); }"
        threads = "#include <pthread.h>\nint main(void) { return pthread_create(0, 0, 0, 0); }"
        go = '__attribute__((section(".go.buildinfo"))) int info; int main(void) { return 0; }'
        cases = [
            (self.compile("indirect", "-xnone", library, source=calls), "libuses.so uses OpenMP"),
            (self.compile("spinning", source=threads), "calls no lock function"),
            (self.compile("go", source=go), "written in Go"),
            (self.compile("audited", "-Wl,--audit=libnone.so"), "could run an audit library"),
        ]
        run(["gcc", "-xc", "-", "-fopenmp", "-o", self.scratch / "direct"], input=openmp)
        cases.append((self.scratch / "direct", "it uses OpenMP"))
        if platform.machine() == "x86_64":
            raw = 'int main(void) { __asm__ volatile("syscall" : : "a"(202)); }'
            cases.append((self.compile("raw", source=raw), "calls futex without libc"))
        for program, words in cases:
            text = self.doctor(program)
            self.assertRegex(text, f"LIMITED locks [^:]*(: [a-z ]*)?{words}")
            self.assertNotIn("Nothing stands in the way", text)
        library.unlink()
        self.assertIn("libraries were not checked", self.doctor(self.scratch / "indirect"))
        self.assertNotIn("LIMITED locks", self.doctor(host("scenery")))

    def versioned_library(self, name, version):
        """A library that offers `newer` at that version of glibc."""
        script = self.file("versions", b"GLIBC_%s { newer; };" % version)
        flags = ["-shared", "-fPIC", f"-Wl,--version-script={script}", "-Wl,-soname=libc.so.6"]
        return self.compile(name, *flags, "-nostdlib", source="void newer(void) {}")

    def test_a_library_that_this_glibc_cannot_load(self):
        future = self.versioned_library("future.so", b"9.99")
        source = "void newer(void); void use(void) { newer(); }"
        flags = ["-shared", "-fPIC", "-nostdlib", "-xnone", future]
        library = self.compile(LIBRARY.name, *flags, source=source)
        run(["true"], env=self.environment(LD_PRELOAD=str(library)), status=1)
        text = self.doctor(status=1, command=shutil.copy(COMMAND, self.scratch))
        self.assertRegex(text, "BLOCKED library .*GLIBC_9.99")
        self.assertNotIn("will work", text)

    def test_a_program_with_a_glibc_of_its_own(self):
        loader = self.file("ld-own.so", b"")
        program = self.compile("program", f"-Wl,--dynamic-linker={loader}")
        text = self.doctor(program)
        self.assertIn("cannot tell whether", text)
        self.assertNotIn("will work", text)
        self.versioned_library("libc.so.6", b"2.27")
        self.assertIn("its own glibc 2.27, and the library needs", self.doctor(program, status=1))
        self.versioned_library("libc.so.6", b"2.99")
        self.assertIn("ok linking dynamic, with its own glibc 2.99", self.doctor(program))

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
        self.assertRegex(text, "LIMITED patching.*locks and glibc's own.*LIMITED seccomp")

    def test_a_mend_that_was_made_is_not_asked_for_again(self):
        probing = self.environment(SPINSHIM_SECCOMP="probe")
        text = self.doctor(before=[host("no_new_code")], env=probing)
        self.assertIn("note seccomp", text)
        self.assertNotIn("set SPINSHIM_SECCOMP", text)

    def test_what_it_says_of_perf_is_what_the_library_finds(self):
        environment = self.preloaded(SPINSHIM_PERF="task-clock")
        run([host("scenery")], input="wait 0 3 2000\n", env=environment)
        metrics = self.spinshim("report", "--format", "openmetrics").stdout
        self.assertEqual("ok perf task-clock" in self.doctor(), "cpu_seconds_total{" in metrics)
