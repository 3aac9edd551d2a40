"""The SPINSHIM_ variables, and rules at start-up and in a running program."""

import platform
import subprocess
import unittest

from support import Case, host, run


class Settings(Case):
    def echo(self, backend="", **settings):
        result = run(["/bin/echo", "hello"], env=self.preloaded(backend, **settings))
        self.assertEqual(result.stdout, "hello\n")
        return result.stderr

    def test_case_spaces_and_empty_values_are_accepted(self):
        stderr = self.echo(
            " TTAS : Spins = 7 , ACQUIRE=cas,\r\n",
            SPINSHIM_PROFILE="\tFull ",
            SPINSHIM_STACKS="",
            SPINSHIM_PERF=" OFF",
            SPINSHIM_NAME="  my name ",
        )
        report = self.report("my name")
        self.assertEqual((stderr, report["backend"]), ("", "ttas:acquire=cas,spins=7"))
        self.assertEqual((report["full"], report["stacks_on"]), (True, False))

    def test_a_wrong_setting_gets_one_line_and_the_default(self):
        for name, value, hint in (
            ("BACKEND", "fast\nest", "native, tas, ttas, backoff, futex"),
            ("BACKEND", "ttas:spin=3", "spins, acquire, delay"),
            ("BACKEND", "ttas:spins=-1", "from 0 to 1000000"),
            ("BACKEND", "ttas:spins=99999999999999999999", "from 0 to 1000000"),
            ("BACKEND", "ttas:delay", "pause, none, yield, isb"),
            ("BACKEND", "native:spins=5", "host's own code"),
            ("BACKEND", "x" * 5000, "longer than"),
            ("RULES", "tas; futex --kind pg_lock", "rwlock, s_lock, spin_delay, lwlock"),
            ("RULES", "tas --site 'flush_*", "is not closed"),
            ("RULES", "tas --site flush_*\"; ttas", "is not closed"),
            ("RULES", "tas --site 'a' 'b'", "around the whole value"),
            ("RULES", "--site x", "lacks its backend"),
            ("RULES", "tas --sight x", "--site GLOB"),
            ("RULES", ";".join(f"tas --site f{n}" for n in range(16)), "more than 15 rules"),
            ("PROFILE", "yes", "contention, off, full"),
            ("STACKS", "1", "off, on"),
            ("PERF", "cycles,flops", "task-clock, cycles"),
            ("PERF", "cycles,off", "stand alone"),
            ("SIZE", "10M", "from 1 to 256"),
            ("NAME", "n" * 200, "longer than 127"),
        ):
            with self.subTest(name=name, value=value[:30]):
                (line,) = self.echo(**{f"SPINSHIM_{name}": value}).splitlines()
                self.assertIn(f"SPINSHIM_{name}", line)
                self.assertIn(hint, line)
                report = self.report()
                self.assertEqual([rule["backend"] for rule in report["rules"]], ["native"])

    @unittest.skipUnless(platform.machine() == "x86_64", "other CPUs have these options")
    def test_an_option_for_another_cpu_says_so(self):
        self.assertIn("needs a POWER CPU", self.echo("ttas:hint=on"))
        self.assertIn("needs an aarch64 CPU", self.echo("ttas:delay=isb"))

    def test_profile_off_leaves_no_file_and_still_locks(self):
        run([host("conformance"), "normal,s_lock"], env=self.preloaded("mcs", SPINSHIM_PROFILE="off"))
        self.assertEqual(list(self.segments.iterdir()), [])


class Rules(Case):
    """A wait's spins are seen under any backend but native, which tells who had which."""

    def begin(self, backend="", **settings):
        self.program = self.start(
            [host("figures"), "on-request"],
            env=self.preloaded(backend, SPINSHIM_NAME="it", **settings),
            stdin=subprocess.PIPE,
        )
        self.program.stdout.readline()
        self.seen = {}

    def sites_with_a_backend(self):
        print(file=self.program.stdin, flush=True)
        self.program.stdout.readline()
        before = self.seen
        self.seen = {
            site["function"]: site["contended"] - site["spins_unseen"]
            for site in self.report("it")["sites"]
        }
        return {name for name, count in self.seen.items() if count > before.get(name, 0)}

    def test_rules_at_start_up(self):
        for backend, rules, expected in (
            ("", "ttas --site 'late_*'", {"late_site"}),
            ("ttas", "native --site=late_sit?", {"crowding_site"}),
            ("", "ttas --kind spin,s_lock", set()),
            ("", "futex --kind spin; ttas:spins=5 --kind MUTEX --site figures", {"crowding_site", "late_site"}),
        ):
            with self.subTest(rules):
                self.begin(backend, SPINSHIM_RULES=rules)
                self.assertEqual(self.sites_with_a_backend(), expected)

    def test_rules_change_in_a_running_program(self):
        self.begin()
        self.spinshim("set", "it", "mcs", "--site", "crowd*")  # a site that has not waited yet
        self.assertEqual(self.sites_with_a_backend(), {"crowding_site"})
        self.spinshim("set", "it", "tas", "--kind", "mutex")
        self.assertEqual(self.sites_with_a_backend(), {"crowding_site", "late_site"})
        self.spinshim("set", "it", "native", "--site", "figures.c")  # known from debug info only
        self.assertEqual(self.sites_with_a_backend(), set())

    def test_a_program_that_forbids_switching_ignores_its_segment(self):
        self.begin("ttas")
        (donor,) = self.segments.iterdir()
        header = donor.read_bytes()[:16384]
        donor.unlink()
        self.begin(SPINSHIM_SWITCH="off")
        (segment,) = self.segments.iterdir()
        with segment.open("r+b") as file:
            file.write(header)
        self.assertEqual(self.report("it")["backend"], "ttas")
        self.assertEqual(self.sites_with_a_backend(), set())
