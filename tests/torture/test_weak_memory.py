"""The real backends and mutex protocol under Relacy, a simulator of C11's weak memory."""

import re
import shutil
import tempfile
import unittest
from pathlib import Path

from support import BACKENDS, ROOT, run
from support.torture import check_each, tell

MODEL = Path("tests/models/weak")
ITERATIONS = 10000
HOSTS = ("private", "shared", "naps", "libc")
# Few spins, so that a short run reaches the sleeps too.
SPECS = [
    f"{backend}:spins={200 if backend == 'adaptive' else 8}"
    for backend in BACKENDS
    if backend != "native"
] + ["ttas:spins=8,acquire=swap", "adaptive:spins=4", "adaptive:spins=4,unlock=store"]
C_FLAGS = [
    *("-std=c11", "-O1", "-g", "-D_GNU_SOURCE", f"-I{MODEL}/include", "-I.", "-Wno-attributes"),
    "-Werror=implicit-function-declaration",
    "-D__libc_single_threaded=model_single_threaded",
    '-D_Thread_local=__attribute__((section("model_tls")))',
]


class WeakMemory(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        folder = Path(tempfile.mkdtemp(prefix="spinshim-test-"))
        cls.addClassCleanup(shutil.rmtree, folder)
        sources = [path.relative_to(ROOT) for path in ROOT.glob("backends/**/*.c")]
        sources = [path for path in sources if path.name not in ("system.c", "clock.c")]
        sources += [f"interpose/hosts/pthread/{name}.c" for name in ("mutex_word", "store_unlock")]
        sources += [MODEL / "subject.c"]
        subject = folder / "subject.o"
        run(["gcc", *C_FLAGS, "-r", "-o", subject, *sources], cwd=ROOT, timeout=600)
        cls.simulator = folder / "simulator"
        # Relacy switches stacks with longjmp, which a fortified build takes for an error.
        flags = ["-std=c++17", "-O1", "-w", "-U_FORTIFY_SOURCE", "-I.", "-o", cls.simulator]
        run(["g++", *flags, MODEL / "simulator.cc", subject], cwd=ROOT, timeout=600)

    def simulate(self, spec, host, *weakened, iterations=ITERATIONS):
        return run([self.simulator, spec, host, iterations, *weakened], timeout=600, status=None)

    def reached(self, spec, host, iterations=ITERATIONS):
        done = self.simulate(spec, host, iterations=iterations)
        self.assertEqual(done.returncode, 0, done.stdout[:1000] + done.stdout[-3000:] + done.stderr)
        return dict(re.findall(r"^reached (\S+) (\w+)$", done.stdout, re.MULTILINE))

    def test_no_race_deadlock_or_livelock(self):
        cases = [(spec, host) for spec in SPECS for host in HOSTS]
        results = check_each(self, lambda case: self.reached(*case), cases, workers=2)
        sites = {site.removeprefix("./") for found in results.values() for site in found}
        # A run that never got as far as the queues or the parking would prove little.
        for name in ("handoff", "adaptive/parking", "ticket", "node", "cna", "queue"):
            path = f"backends/{name}.c"
            lines = enumerate((ROOT / path).read_text().splitlines(), 1)
            plain = {f"{path}:{n}" for n, line in lines if re.search(r"RELAXED_\w+\(", line)}
            self.assertGreater(len(plain & sites), 0.8 * len(plain), plain - sites)
        tell(f"Relacy: {len(cases)} cases of {ITERATIONS} runs reach {len(sites)} atomic operations")

    def test_each_ordering_of_the_lock_word_is_needed(self):
        spec = "ttas:spins=8"
        ordered = [s for s, order in self.reached(spec, "private", 1000).items() if order != "relaxed"]
        # The first attempt, a waiter's two kinds of attempt, and the release.
        self.assertGreaterEqual(len(ordered), 4, ordered)
        storing = f"{spec},unlock=store"
        found = self.reached(storing, "private", 1000).items()
        [store] = [site for site, order in found if order != "relaxed" and site not in ordered]
        for site in (*ordered, store):
            with self.subTest(site):
                weakened = self.simulate(storing if site == store else spec, "private", site)
                self.assertIn("DATA RACE", weakened.stdout)

    def test_a_lost_wake_up_is_caught(self):
        self.assertIn("DEADLOCK", self.simulate("adaptive:spins=4", "private", "no-wakes").stdout)
