"""The system calls that docs/safety.md lists are the only ones, and filters do no harm."""

import functools
import os
import re
import signal

from support import ROOT, host, run
from support.scenarios import ANY_BACKEND, EACH_BACKEND, KINDS, ScenarioCase, Variant

# What the scenarios call themselves while they contend, and glibc's loader before them.
HOST_CALLS = {"futex", "clock_nanosleep", "write", "exit_group"}
LOADER_CALLS = set(
    "execve brk mmap munmap mprotect access faccessat openat read pread64 close fstat newfstatat "
    "arch_prctl set_tid_address set_robust_list rseq prlimit64 getrandom".split()
)


@functools.cache
def numbers():
    """{name: number} for this CPU."""
    compiler = os.environ.get("CC", "cc")
    macros = run([compiler, "-dM", "-E", "-"], input="#include <sys/syscall.h>").stdout
    names = re.findall(r"#define __NR_(\w+) ", macros)
    source = "#include <sys/syscall.h>\n" + "".join(f"@{name} __NR_{name}\n" for name in names)
    return dict(re.findall(r"@(\w+) (\d+)", run([compiler, "-E", "-P", "-"], input=source).stdout))


def numbered(names):
    return [numbers()[name] for name in names if name in numbers()]


def documented(heading):
    """The calls in the first column of the table under a heading of the manual."""
    section = (ROOT / "docs/safety.md").read_text().split(f"### {heading}\n")[1].split("\n#")[0]
    return set(re.findall(r"`(\w+)`", "".join(re.findall(r"^\|([^|]*)", section, re.M))))


class Filters(ScenarioCase):
    def counters_blame_seccomp(self, outcome):
        # Named events are opened before main(), and are read without a system call.
        if outcome.variant.features != "everything":
            self.assertIn("seccomp", outcome.profile["counters"][0]["reason"])

    def test_an_allow_list_installed_after_start_up(self):
        self.scenario(
            ["system_calls", "allow_list_after_start", *numbered(HOST_CALLS)],
            EACH_BACKEND + [Variant("ttas:delay=yield")],
            self.counters_blame_seccomp,
            [*KINDS.values(), "spin_delay"],
            SPINSHIM_RULES="futex --site 'no_such_*'",
        )

    def test_a_filter_against_perf_that_comes_unannounced(self):
        self.scenario(
            ["system_calls", "deny_list_unannounced", *numbered(["perf_event_open"])],
            ANY_BACKEND,
            self.counters_blame_seccomp,
        )

    def test_native_without_counters_needs_only_futex(self):
        command = [host("system_calls"), "allow_list_unannounced", *numbered(HOST_CALLS)]
        self.assert_active(self.launch(command, Variant("native"), SPINSHIM_PERF="off"))

    def test_strict_mode(self):
        self.scenario(
            ["system_calls", "strict_mode"],
            ANY_BACKEND,
            lambda outcome: self.assertTrue(outcome.hook("seccomp")["failed"]),
        )

    def exec_with(self, calls, program):
        return ["system_calls", "exec_with_allow_list", *numbered(calls), host(program)]

    def test_an_allow_list_from_before_exec_with_the_documented_calls(self):
        calls = HOST_CALLS | LOADER_CALLS | documented("At start-up")

        def check(outcome):
            self.counters_blame_seccomp(outcome)
            self.assertTrue(outcome.hook("s_lock")["attached"])

        words = [*self.exec_with(calls, "resources"), "footprint"]
        self.scenario(words, [Variant("adaptive"), Variant("cna", "everything")], check)

    def test_without_a_profile_the_loaders_calls_are_enough(self):
        name, *words = self.exec_with(HOST_CALLS | LOADER_CALLS, "loading")
        command = [host(name), *words, "one_wait"]
        self.each(
            [Variant("adaptive"), Variant("cna"), Variant("adaptive:unlock=store")],
            lambda variant: self.launch(command, variant, False, SPINSHIM_PROFILE="off"),
        )
        # The filter is real: making a profile does end the program.
        run(command, env=self.preloaded(), status=-signal.SIGSYS, cwd=self.scratch)

    def test_a_ban_on_new_executable_memory(self):
        def check(outcome):
            self.assertTrue(outcome.hook("s_lock")["failed"])
            self.assertIn("forbids", outcome.hook("s_lock")["reason"])

        words = ["no_new_code", host("conformance"), "normal,s_lock"]
        self.scenario(words, ANY_BACKEND[:2], check, unhooked=True)


class Tracing(ScenarioCase):
    def calls(self, outcome, where):
        names = {number: name for name, number in numbers().items()}
        return {names[number] for number in re.findall(rf"^{where} (\d+)", outcome.stdout, re.M)}

    def test_no_call_inside_a_critical_section_and_only_documented_ones_outside(self):
        # PostgreSQL's own s_lock sleeps by itself.
        allowed = documented("On lock paths") | {"clock_nanosleep"}

        def check(outcome):
            self.assertEqual(self.calls(outcome, "inside"), set())
            self.assertIn("futex", self.calls(outcome, "outside"))
            self.assertEqual(self.calls(outcome, "outside") - allowed, set())

        self.scenario(["system_calls", "traced", *KINDS], EACH_BACKEND, check, KINDS.values())

    def test_the_tracer_sees_a_planted_call(self):
        self.scenario(
            ["system_calls", "traced", "planted"],
            [Variant("native")],
            lambda outcome: self.assertEqual(self.calls(outcome, "inside"), {"getppid"}),
        )
