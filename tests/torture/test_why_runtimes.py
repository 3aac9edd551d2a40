"""`spinshim why` on Python, Java, Rust and the newest glibc, with the preload and without it."""

import os
import re
import sys
import time
from pathlib import Path

import support
from support import conda, debian, host, run
from support.cache import cached
from support.hangs import Looking, functions
from test_programs import installed

PROGRAMS = Path(__file__).with_name("programs")
TIMEOUT = 240


class BothWays(Looking):
    def each_way(self):
        return {"plain": self.environment(), "preloaded": self.preloaded()}.items()


class Python(BothWays):
    def python(self, mode, **options):
        return self.hang(PROGRAMS / "stuck.py", mode, program=sys.executable, **options)

    def with_py_spy(self):
        return self.environment(PATH=f"{conda.prefix_with('py-spy')}/bin:{os.environ['PATH']}")

    def test_the_gil_is_an_edge(self):
        tools = self.with_py_spy()
        for way, environment in self.each_way():
            with self.subTest(way):
                waits = {"render": ("gil", ["save"]), "save": ("mutex", ["render"])}
                process = self.python("deadlock", env=environment)
                answer = self.assert_waits(process, waits, set(waits), env=tools)
                for thread in answer["threads"]:
                    self.assertIn(thread["name"], functions(thread))
                process = self.python("sleep", env=environment)
                self.assert_waits(process, {"render": ("gil", ["save"])}, env=tools)
                self.assert_no_alarm(self.python("busy", env=environment), env=tools)

    def test_a_tool_that_is_missing_or_hangs_is_named(self):
        process = self.python("deadlock")
        self.stuck(process, 1, env=(tools := self.environment(PATH=str(self.scratch))))
        self.assertIn("py-spy is not installed", self.spinshim("why", process.pid, env=tools).stdout)
        (self.scratch / "py-spy").write_text("#!/bin/sh\nexec /bin/sleep 600\n")
        (self.scratch / "py-spy").chmod(0o755)
        started = time.monotonic()
        self.assertIn("did not answer in time", self.look(process, env=tools)["tool_problem"])
        self.assertLess(time.monotonic() - started, 60)


class Java(BothWays):
    def test_monitors_locks_and_classes_are_edges(self):
        run([installed("javac"), "-d", self.scratch, PROGRAMS / "Stuck.java"], timeout=TIMEOUT)
        kinds = {"monitor": "monitor", "lock": "monitor", "class": "class"}
        for way, environment in self.each_way():
            for mode in (*kinds, "idle"):
                with self.subTest(way=way, mode=mode):
                    process = self.hang("-cp", self.scratch, "Stuck", mode, program="java", env=environment)
                    if mode == "idle":
                        self.assert_no_alarm(process)
                        continue
                    waits = {"debit": (mode, ["credit"]), "credit": (kinds[mode], ["debit"])}
                    for thread in self.assert_waits(process, waits, set(waits))["threads"]:
                        self.assertIn("Stuck.java", [frame["file"] for frame in thread["stack"]])
                    support.kill_group(process)


class Rust(BothWays):
    def test_readers_and_mutexes(self):
        program = self.scratch / "stuck"
        for flags in (["-O"], ["-g"]):
            run([installed("rustc"), "--edition=2021", *flags, PROGRAMS / "stuck.rs", "-o", program], TIMEOUT)
            for way, environment in self.each_way():
                self.assert_no_alarm(self.hang("pool", program=program, env=environment))
                for mode, waits, cycle in (
                    ("twice", {"stuck": ("rwlock", ["stuck"]), "writer": ("rwlock", ["stuck"])}, {"stuck"}),
                    ("slow", {"stuck": ("rwlock", ["writer"]), "writer": ("rwlock", None)}, None),
                    ("mutexes", {"debit": ("futex", ["credit"]), "credit": ("futex", ["debit"])}, {"debit", "credit"}),
                ):
                    with self.subTest(flags=flags, way=way, mode=mode):
                        process = self.hang(mode, program=program, env=environment)
                        self.assert_waits(process, waits, cycle)
                        support.kill_group(process)


class NewGlibc(BothWays):
    """Debian's unstable, whose pthread_join no longer sleeps on the thread's id. It has no symbols."""

    def setUp(self):
        super().setUp()
        architecture = run(["dpkg", "--print-architecture"]).stdout.strip()
        root = cached(
            "new-glibc", [], lambda folder: debian.unpack(architecture, ["libc6"], folder, ("sid",))
        )
        loader = next(path for path in root.glob("usr/lib/*/ld*.so*") if path.is_file())
        self.loader = [loader, "--library-path", loader.parent]
        version = re.search(r"version 2\.(\d+)", run([loader, "--version"]).stdout)
        self.assertGreaterEqual(int(version[1]), 43)

    def there(self, program, mode, environment):
        return self.hang(*self.loader[1:], host(program), mode, program=self.loader[0], env=environment)

    def test_joins_are_followed(self):
        for way, environment in self.each_way():
            with self.subTest(way):
                self.assert_cycle(self.stuck(self.there("hangs", "join", environment), 5)[0], 2)
                self.assert_cycle(self.stuck(self.there("hangs", "joins", environment), 3)[0], 3)

    def test_a_join_in_a_container_is_not_taken_for_one_of_thread_2(self):
        if run(["unshare", "-rpf", "true"], status=None).returncode != 0:
            self.skipTest("no pid namespace can be made here")
        outer = self.hang("-rpf", *self.loader, host("hangs"), "join", program="unshare")
        inner = Path(f"/proc/{outer.pid}/task/{outer.pid}/children").read_text().strip()
        self.assert_cycle(self.stuck(type("Process", (), {"pid": inner}), 5)[0], 2)

    def test_the_waits_that_rest_on_glibcs_insides(self):
        for mode, waits, cycle in (
            ("malloc", {"main": ("libc", ["main"])}, {"main"}),
            ("localtime", {"main": ("libc", ["main"])}, {"main"}),
            ("once_again", {"main": ("once", ["main"])}, {"main"}),
            ("once", {"main": ("once", ["first"]), "first": ("mutex", ["main"])}, {"main", "first"}),
            ("destroy", {"main": ("cond_destroy", ["worker"])}, None),
            ("short_barrier", {"early": ("barrier", None)}, None),
        ):
            for way, environment in self.each_way():
                with self.subTest(way=way, mode=mode):
                    self.assert_waits(self.there("entangled", mode, environment), waits, cycle)
