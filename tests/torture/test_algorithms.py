"""SPIN on the models of tests/models, and ThreadSanitizer on the backends themselves."""

import re
import shutil

from support import BACKENDS, ROOT, Case, run
from support.torture import check_each, tell

MODELS = ROOT / "tests/models"
EXCLUSION = r"assertion violated \(holders"
DEADLOCK = "invalid end state"
STALL = r"assertion violated \(?somebody_died"


def mutex(shared=0):
    return "mutex.pml", f"SHARED={shared}"


def queue(kind, waiters=3, repeaters=0, time_outs=1, death=1, numa_nodes=0b0010):
    """`repeaters` of the waiters come twice; `numa_nodes` has a bit for each waiter."""
    return (
        "queue.pml",
        *(f"{name}={int(name == kind)}" for name in ("TICKET", "MCS", "CNA")),
        f"WAITERS={waiters}",
        f"REPEATERS={repeaters}",
        f"TIME_OUTS={time_outs}",
        f"DEATH={death}",
        f"NUMA_NODES={numa_nodes}",
    )


PARKING = ("parking.pml",)
STORE_UNLOCK = ("store_unlock.pml",)

SOUND = {
    "parking": PARKING,
    "unlock=store": STORE_UNLOCK,
    "private mutex": mutex(),
    "shared mutex": mutex(shared=1),
    "ticket": queue("TICKET", repeaters=1),
    "mcs": queue("MCS"),
    "mcs, a node used again": queue("MCS", repeaters=1, death=0),
    "cna with time-outs": queue("CNA", death=0),
    "cna with a death": queue("CNA", time_outs=0),
    "cna with four waiters": queue("CNA", 4, time_outs=0, death=0, numa_nodes=0b1010),
}
# These take minutes, and up to 3 GB.
LARGER = {
    "ticket, all twice": queue("TICKET", repeaters=3),
    "mcs, a node used again and a death": queue("MCS", repeaters=1),
    "cna with time-outs and a death": queue("CNA"),
}
PLANTED = {
    "TEST_THEN_SET": (mutex(), EXCLUSION),
    "WOKEN_FORGETS_MARK": (mutex(), DEADLOCK),
    "SWAP_FORGETS_MARK": (mutex(), DEADLOCK),
    "TIMES_OUT_SPINNING": (mutex(), DEADLOCK),
    "SHARED_WAITER_SPINS": (mutex(shared=1), DEADLOCK),
    "WAKES_ONLY_RESERVER": (mutex(), DEADLOCK),
    "TAKE_OVER_FORGETS_PARKED": (PARKING, DEADLOCK),
    "WATCHER_FORGETS_PARKED": (PARKING, DEADLOCK),
    "MISSES_LATE_PARKER": (PARKING, DEADLOCK),
    "NO_TIMER": (STORE_UNLOCK, DEADLOCK),
    "TRUSTS_A_LOST_MARK": (STORE_UNLOCK, DEADLOCK),
    "HEAD_OWNS_LOCK": (queue("TICKET"), EXCLUSION),
    "LEAVER_MOVES_LINE_BACK": (queue("TICKET"), STALL),
    "WAITS_FOR_THE_DEAD": (queue("MCS"), DEADLOCK),
    "JOINS_BEHIND_LEAVER": (queue("MCS"), STALL),
    "MISSES_LATE_SUCCESSOR": (queue("MCS"), STALL),
    "LINKS_TO_NO_NODE": (queue("CNA"), STALL),
    "FORGETS_REMOTE_QUEUE": (queue("CNA"), STALL),
}


class SpinCase(Case):
    def verify(self, model, *macros, optimisation="-O0"):
        folder = self.temporary_folder()
        run(["spin", *(f"-D{macro}" for macro in macros), "-a", MODELS / model], cwd=folder)
        # Partial-order reduction is unsound where `unless` can cut a step short.
        flags = [optimisation, "-w", "-DSAFETY", "-DNOREDUCE", "-DMEMLIM=4096"]
        run(["cc", *flags, "-o", "pan", "pan.c"], cwd=folder)
        return run([folder / "pan", "-m1000000", "-w24", "-n"], 600, cwd=folder).stdout

    def assert_sound(self, models, workers):
        def check(name):
            output = self.verify(*models[name], optimisation="-O1")
            self.assertIn("errors: 0", output)
            self.assertNotRegex(output, "too small|not completed|out of memory|MEMLIM")
            return int(float(re.search(r"(\S+) states, stored", output)[1]))

        for name, states in check_each(self, check, models, workers).items():
            tell(f"SPIN, {name}: {states} states")


class LargerModels(SpinCase):
    def test_the_protocols_are_sound(self):
        self.assert_sound(LARGER, workers=1)


class Models(SpinCase):
    def test_the_protocols_are_sound(self):
        self.assert_sound(SOUND, workers=2)

    def test_planted_bugs_are_found(self):
        def check(bug):
            model, symptom = PLANTED[bug]
            self.assertRegex(self.verify(*model, f"BUG_{bug}"), f"pan:1: {symptom}")

        check_each(self, check, PLANTED, workers=2)


# A file, a text in it, and what takes its place.
RACES = {
    "an attempt without acquire": (
        "backends/arch/arch.h",
        "memory_order_acquire",
        "memory_order_relaxed",
    ),
    "an unlock without release": (
        "interpose/hosts/pthread/mutex_word.h",
        "memory_order_release",
        "memory_order_relaxed",
    ),
    "a plain store to a queue's node": (
        "backends/node.c",
        "RELAXED_STORE(&node->grant, name - 1)",
        "*(uint32_t *)&node->grant = name - 1",
    ),
}


class ThreadSanitizer(Case):
    def sanitize(self, tree):
        program = self.temporary_folder() / "races"
        sources = [MODELS / "races.c"]
        sources += [tree / f"interpose/hosts/pthread/{name}.c" for name in ("mutex_word", "store_unlock")]
        flags = ["-std=c11", "-D_GNU_SOURCE", "-O1", "-g", "-fsanitize=thread", f"-I{tree}"]
        run(["clang", *flags, "-o", program, *sources, *tree.glob("backends/**/*.c")])
        # Its shadow memory does not fit beside the widest address randomisation.
        command = ["setarch", "--addr-no-randomize", program]
        return run(command, env=self.environment(TSAN_OPTIONS="halt_on_error=1"), status=None)

    def test_no_backend_has_a_race(self):
        result = self.sanitize(ROOT)
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        ways = ("sleeping", "napping")
        trials = [f"{name} {way}" for name in (*BACKENDS, "mixed") for way in ways]
        self.assertEqual(result.stdout.splitlines(), trials)

    def test_planted_races_are_found(self):
        def check(race):
            name, old, new = RACES[race]
            tree = self.temporary_folder()
            for part in ("backends", "interpose", "profile"):
                shutil.copytree(ROOT / part, tree / part)
            text = (tree / name).read_text()
            self.assertIn(old, text)
            (tree / name).write_text(text.replace(old, new))
            self.assertIn("ThreadSanitizer: data race", self.sanitize(tree).stderr)

        check_each(self, check, RACES, workers=2)
