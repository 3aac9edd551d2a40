"""Under a container's seccomp filter the library keeps what the filter allows, and risks nothing."""

import os
import unittest

from support import COMMAND, LIBRARY, Case, host, run
from test_safety_system_calls import numbered

# What Docker's default profile refuses, of all that is near to what the library does.
DOCKER_REFUSES = ["perf_event_open", "bpf", "unshare", "setns", "mount", "userfaultfd", "kcmp"]
FORKS = ["clone", "clone3", "fork", "vfork"]
CONTEND = [host("conformance"), "normal,s_lock", "threads", 4, 20]
LONG_WAIT = [host("system_calls"), "long_wait"]


@unittest.skipUnless(os.geteuid() == 0, "a container's runtime installs its filter as root")
class Containers(Case):
    def inside(self, action, how, refused, command, before=(), **settings):
        """The library is given to the command alone, as it is to a container's processes."""
        container = [host("container"), action, how, *numbered(refused)]
        preload = ["env", f"LD_PRELOAD={LIBRARY}"]
        environment = self.environment(SPINSHIM_UNWINDER="libunwind", **settings)
        result = run([*before, *container, *preload, *command], env=environment, status=None)
        if result.returncode == 77 or result.stderr.startswith("unshare:"):
            self.skipTest(result.stderr)
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        return self.report()

    def assert_probed(self, report):
        self.assertIn("filter forbids perf_event_open", report["counters"][0]["reason"])
        self.assertNotIn("seccomp", str(report["hooks"]))
        self.assertTrue([site for site in report["sites"] if site["cpu_ns"] is not None])

    def assert_kept_to_futex(self, report):
        self.assertIn("SPINSHIM_SECCOMP", report["counters"][0]["reason"])
        self.assertGreater(report["contended"], 0)

    def test_dockers_default_costs_only_perf_counters(self):
        self.assert_probed(self.inside("errno", "fork", DOCKER_REFUSES, LONG_WAIT))

    def test_counters_work_where_the_filter_allows_them(self):
        run(LONG_WAIT, env=self.preloaded())
        without_filter = self.report()["counters"]
        report = self.inside("errno", "fork", DOCKER_REFUSES[1:], LONG_WAIT)
        self.assertEqual(report["counters"], without_filter)

    def test_the_first_process_behind_an_entry_point_with_64_mib_of_shared_memory(self):
        script = (
            'mount -t tmpfs -o size=64m none /dev/shm; "$@" || exit; '
            f"SPINSHIM_DIR=/dev/shm {COMMAND} save --output {self.scratch}/saved.json >/dev/null"
        )
        first = ["unshare", "--pid", "--fork", "--mount-proc"]
        container = [host("container"), "errno", "init", *numbered(DOCKER_REFUSES)]
        command = [*first, *container, "env", f"LD_PRELOAD={LIBRARY}", *CONTEND]
        environment = self.environment(SPINSHIM_DIR="", SPINSHIM_BACKEND="adaptive")
        if run([*first, "true"], status=None).returncode != 0:
            self.skipTest("namespaces cannot be made here")
        run(["unshare", "--mount", "sh", "-ec", script, "sh", *command], env=environment)
        report = self.report(self.scratch / "saved.json")
        self.assertIn("filter forbids perf_event_open", report["counters"][0]["reason"])
        self.assertLessEqual({"mutex", "s_lock"}, {site["kind"] for site in report["sites"]})

    def test_a_killing_filter_ends_only_the_probe(self):
        self.assert_probed(self.inside("kill", "fork", DOCKER_REFUSES, LONG_WAIT))
        for call in ("sched_yield", "statfs", "getpgid", "prctl", "sigaltstack", "clock_gettime"):
            with self.subTest(call):
                backend = "ttas:delay=yield"
                self.inside("kill", "fork", [call], LONG_WAIT, SPINSHIM_BACKEND=backend)

    def test_the_library_stays_off_if_the_probe_shows_that_start_up_would_be_killed(self):
        for call in ("flock", "ftruncate", "getdents64"):
            container = [host("container"), "kill", "fork", *numbered([call])]
            run([*container, "env", f"LD_PRELOAD={LIBRARY}", *CONTEND], env=self.environment())
        self.assertEqual(os.listdir(self.segments), [])

    def test_no_new_privileges_costs_nothing_more(self):
        command = [host("bystander"), "no_new_privileges"]
        report = self.inside("errno", "fork", [], command, SPINSHIM_PERF="task-clock")
        self.assertNotIn("seccomp", str(report["counters"]))

    def test_there_is_no_probe_where_a_fork_might_kill(self):
        refused = [*FORKS, *DOCKER_REFUSES]
        self.assert_kept_to_futex(self.inside("kill", "exec", refused, LONG_WAIT))

    def test_the_variable_decides(self):
        self.assert_probed(
            self.inside("errno", "exec", DOCKER_REFUSES, LONG_WAIT, SPINSHIM_SECCOMP="probe")
        )
        self.assert_kept_to_futex(
            self.inside("errno", "fork", DOCKER_REFUSES, LONG_WAIT, SPINSHIM_SECCOMP="avoid")
        )

    def test_without_new_privileges_only_run_vouches_for_the_fork(self):
        before = ["setpriv", "--no-new-privs"]
        self.assert_kept_to_futex(self.inside("errno", "fork", DOCKER_REFUSES, LONG_WAIT, before))
        container = [*before, host("container"), "errno", "exec", *numbered(DOCKER_REFUSES)]
        result = run([*container, COMMAND, "run", "--", *LONG_WAIT], env=self.environment())
        self.assertIn("filter forbids perf_event_open", str(self.report()) + result.stderr)
