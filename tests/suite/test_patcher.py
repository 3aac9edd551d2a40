"""The x86-64 patcher on prologues that it must move, and on those that it must leave alone."""

import os
import platform
import unittest

from support import ROOT, Case, run


@unittest.skipUnless(platform.machine() == "x86_64", "the prologues are x86-64's")
class Patcher(Case):
    def outcome(self, *flags, backend="", **settings):
        program = self.scratch / "program"
        source = ROOT / "tests" / "hosts" / "prologues.c"
        run([os.environ.get("CC", "cc"), "-rdynamic", *flags, "-o", program, source])
        result = run([program], env=self.preloaded(backend, **settings))
        answer, *self.maps = result.stdout.splitlines()
        self.assertEqual((answer, result.stderr), ("42", ""))
        self.assertEqual([line for line in self.maps if " rwx" in line], [])
        report = self.report()
        (hook,) = [hook for hook in report["hooks"] if hook["symbol"] == "s_lock"]
        self.assertEqual(report["contended"], int(hook["attached"]))
        return hook

    def test_moved_instructions_still_work(self):
        for prologue in ("plain", "endbr", "relative", "relative_immediate", "conditional"):
            with self.subTest(prologue):
                self.assertTrue(self.outcome(f"-DPROLOGUE={prologue}")["attached"])

    def test_a_program_at_a_fixed_address(self):
        self.assertTrue(self.outcome("-DPROLOGUE=relative", "-no-pie")["attached"])

    def test_the_patched_page_is_still_the_file_s_and_the_decoder_is_gone(self):
        self.outcome()
        executable = [line for line in self.maps if " r-xp " in line]
        start = int(next(line for line in self.maps if line.endswith("/program")).split("-")[0], 16)
        anonymous = [line for line in executable if line.split()[5:] == []]
        self.assertEqual({int(line.split("-")[0], 16) < start for line in anonymous}, {True})  # islands
        self.assertFalse(any("capstone" in line for line in self.maps))

    def test_what_cannot_be_moved_is_left_alone_with_the_reason(self):
        for prologue, reason in (
            ("loop_back", "jumps back"),
            ("call_first", "cannot be moved"),
            ("indirect", "indirect jump"),
            ("leaf", "calls nothing"),
            ("tiny", "cannot be moved"),
            ("undecodable", "decoder does not know"),
        ):
            with self.subTest(prologue):
                hook = self.outcome(f"-DPROLOGUE={prologue}", backend="backoff")
                self.assertEqual((hook["attached"], hook["failed"]), (False, True))
                self.assertIn(reason, hook["reason"])

    def test_another_program_s_s_lock_is_left_alone(self):
        hook = self.outcome("-DIMPOSTOR", backend="backoff")
        self.assertEqual((hook["attached"], hook["failed"]), (False, False))
        self.assertIn("not PostgreSQL's", hook["reason"])

    def test_without_a_decoder_nothing_is_guessed(self):
        for version in (4, 5, 6):
            (self.scratch / f"libcapstone.so.{version}").write_text("not a library")
        self.assertIn("install Capstone", self.outcome(LD_LIBRARY_PATH=str(self.scratch))["reason"])

    def test_a_link_time_optimised_host(self):
        sources = ("tests/hosts/conformance.c", "tests/support/any_lock.c", "bench/postgres_shape.c")
        program = self.scratch / "program"
        flags = ("-D_GNU_SOURCE", "-O3", "-flto", "-rdynamic", "-pthread", "-I.")
        run(["gcc", *flags, "-o", program, *sources], cwd=ROOT)
        for backend in ("native", "backoff"):
            run([program, "s_lock,spin_delay"], env=self.preloaded(backend))
            self.assertEqual({site["kind"] for site in self.report()["sites"]}, {"s_lock", "spin_delay"})
