"""Holders are named, with default settings, in the locks of real runtimes."""

from support import run
from support.torture import tell
from test_programs import installed
from test_runtimes import PROGRAMS, TIMEOUT, RuntimeCase


class Languages(RuntimeCase):
    def assert_shares(self, name, slow_ns, quick_ns):
        tell(f"{name}: the slow holder has {slow_ns / (slow_ns + quick_ns):.1%} of the two's blame")
        self.assertAlmostEqual(slow_ns / (slow_ns + quick_ns), 0.75, delta=0.03)

    def check_functions(self, name, program):
        slow, quick = self.profile(program)[1]["holders"][:2]
        self.assertEqual(
            [holder["function"].split("::")[-1] for holder in (slow, quick)],
            ["slow_holder", "quick_holder"],
        )
        self.assert_shares(name, slow["blamed_ns"], quick["blamed_ns"])

    def check_threads(self, lock, *command):
        worst = self.profile(*command)[1]["holders"][0]
        slow, quick = worst["thread_names"][:2]
        self.assertEqual((worst["lock"], slow["name"], quick["name"]), (lock, "slow", "quick"))
        self.assert_shares(lock, slow["blamed_ns"], quick["blamed_ns"])

    def test_abseil(self):
        program, source = self.scratch / "holders", PROGRAMS / "holders.cc"
        libraries = run(["pkg-config", "--libs", "absl_synchronization"]).stdout.split()
        run([installed("g++"), "-O2", "-g", "-pthread", source, "-o", program, *libraries], TIMEOUT)
        self.check_functions("absl::Mutex", program)

    def test_rust_whose_holders_end_in_a_jump_to_the_unlock(self):
        program = self.scratch / "holders"
        run([installed("rustc"), "-O", "-g", PROGRAMS / "holders.rs", "-o", program], TIMEOUT)
        self.check_functions("Rust Mutex", program)

    def test_python(self):
        self.check_threads("threading.Lock", "/usr/bin/python3", PROGRAMS / "holders.py")

    def test_java(self):
        run([installed("javac"), "-d", self.scratch, PROGRAMS / "Holders.java"], TIMEOUT)
        command = [installed("java"), "-Xmx32m", "-XX:-UsePerfData", "-cp", self.scratch, "Holders"]
        self.check_threads("Java monitor", *command, "monitor")
        self.check_threads("LockSupport.park", *command, "reentrant")
