"""The aarch64 and ppc64le builds under qemu-user, which shows neither speed nor memory ordering."""

import json
import re

import support
from support import run
from support.cross import AARCH64, PPC64LE
from support.postgres_case import sites_of
from support.torture import check_each, tell

# qemu-user has no robust futex list, so glibc refuses to share a robust mutex between processes.
THREADS_ONLY = "robust"
VARIETIES = (
    "normal,adaptive,recursive,errorcheck,inherit,timed,c11,spin,rwlock,rwlock-writer,"
    "s_lock,spin_delay"
)
# One for each protocol: options change nothing that differs between the varieties of a mutex.
ONE_OF_EACH_KIND = "normal,spin,rwlock,s_lock,spin_delay"
KINDS = ("mutex", "spin", "rwlock", "s_lock", "spin_delay")
HOOKS = (
    "s_lock",
    "perform_spin_delay",
    "pthread_mutex_lock",
    "pthread_spin_lock",
    "pthread_rwlock",
)
COMMON_OPTIONS = ("acquire=swap", "acquire=cas", "spins=0")
COMMON_OPTIONS += ("delay=pause", "delay=none", "delay=yield")
WORKERS = 4
MILLISECONDS = 10


class Checks:
    """For one CPU. `INSTRUCTIONS` has, for each option, a pattern that one of the lock's
    instructions must match and a pattern that none may."""

    @classmethod
    def setUpClass(cls):
        cls.cpu.require_tools()
        cls.cpu.make("libspinshim.so", "tests/hosts/conformance", "tests/hosts/planted")
        cls.cpu.make(*(f"tests/hosts/{name}" for name in ("sleepers", "passing", "libcontending.so")))

    def emulate(self, backend, host, *arguments, qemu=(), status=0, **settings):
        """Returns the result of running a host, and its profile as this CPU's command reads it."""
        segments = {"SPINSHIM_DIR": str(self.temporary_folder(self.segments))}
        emulator = self.cpu.emulator(self.cpu.root(), self.cpu.library)
        result = run(
            [*emulator, *qemu, self.cpu.build / "tests/hosts" / host, *arguments],
            env=self.environment(SPINSHIM_BACKEND=backend, **segments, **settings),
            status=status,
        )
        report = self.spinshim("report", "--format=json", env=self.environment(**segments))
        return result, json.loads(report.stdout)

    def conform(self, backend, varieties, **settings):
        arguments = (varieties, "both", WORKERS, MILLISECONDS)
        result, report = self.emulate(backend, "conformance", *arguments, **settings)
        self.assertEqual(result.stderr, "")  # where a backend that was refused would be named
        hooks = {hook["symbol"]: hook for hook in report["hooks"]}
        for symbol in HOOKS:
            self.assertTrue(hooks[symbol]["attached"], hooks[symbol])
        for kind in KINDS:
            self.assertTrue(sites_of(report, kind), f"no {kind} wait")
        return report

    def test_futex_and_glibc_locks_are_seen_with_their_callers(self):
        for function, kind, lock in (
            ("futex_lock", "futex", "word"),
            ("stream_lock", "libc", "stdio stream"),
            ("list_objects", "libc", "dynamic loader"),
        ):
            top = self.emulate("native", "sleepers", function)[1]["sites"][0]
            self.assertEqual(
                (top["class"], top["kind"], top["lock"], top["function"]),
                ("contention", kind, lock, function),
            )

    def test_syscall_and_dlopen_pass_their_calls_on(self):
        self.assertEqual(self.emulate("native", "passing", "calls")[0].stdout, "ok\n")
        top = self.emulate("native", "passing", "deepbind")[1]["sites"][0]
        self.assertEqual((top["function"], top["lock"]), ("plugin_work", "plugin_lock"))

    def test_every_backend_excludes(self):
        def check(backend):
            self.assertEqual(self.conform(backend, VARIETIES)["backend"], backend)
            self.emulate(backend, "conformance", THREADS_ONLY, "threads")

        passed = check_each(self, check, support.BACKENDS, workers=2)
        tell(f"{self.cpu.name}: {len(passed)} of {len(support.BACKENDS)} backends conform")

    def test_every_backend_excludes_with_every_option(self):
        backends = [backend for backend in support.BACKENDS if backend != "native"]
        options = COMMON_OPTIONS + self.OPTIONS
        specs = [f"{backend}:{option}" for backend in backends for option in options]
        passed = check_each(self, lambda spec: self.conform(spec, ONE_OF_EACH_KIND), specs, 2)
        tell(f"{self.cpu.name}: {len(passed)} of {len(specs)} pairs of backend and option conform")

    def test_with_everything_on(self):
        report = self.conform("adaptive", VARIETIES, **support.EVERYTHING_ON)
        self.assertTrue(any(site["stacks"] for site in report["sites"]))

    def test_a_stack_reaches_main(self):
        self.cpu.make("tests/hosts/threads")
        _, report = self.emulate("native", "threads", "renamed", SPINSHIM_STACKS="on")
        (site, *_) = sites_of(report, "mutex", "brief_wait")
        functions = [frame["function"] for frame in site["stacks"][0]["frames"]]
        self.assertEqual(functions[functions.index("renamed") + 1], "main")

    def test_only_a_jump_out_of_the_handler_ends_a_wait(self):
        self.cpu.make("tests/hosts/threads")
        command = [*self.cpu.emulator(self.cpu.root(), self.cpu.library), self.cpu.build / "tests/hosts/threads"]
        for way, ongoing in (("siglongjmp", 0), ("checked", 0), ("within", 1)):
            process = self.start([*command, "jumps", way], env=self.environment())
            self.assertTrue(process.stdout.readline())
            self.assertEqual(len(self.report(process.pid)["ongoing"]), ongoing, way)

    def test_a_writer_sleeps_with_a_time_out_only_where_glibc_survives_that(self):
        arguments = ("rwlock", "threads", WORKERS, 20 * MILLISECONDS)
        result, _ = self.emulate("backoff:spins=0", "conformance", *arguments, qemu=["-strace"])
        timed = re.search(r"REALTIME\|FUTEX_WAIT_BITSET,[23],\{tv_sec", result.stderr)
        self.assertEqual(bool(timed), self.cpu is not PPC64LE)

    def test_the_harness_catches_a_broken_lock(self):
        self.emulate("ttas", "conformance", "broken", status=1)

    def test_planted_waits_are_counted_at_their_caller(self):
        for variety, kind in (("normal", "mutex"), ("spin", "spin"), ("s_lock", "s_lock")):
            with self.subTest(variety):
                _, report = self.emulate("backoff", "planted", variety, "processes", 3, 100)
                sites = sites_of(report, kind, "planted_wait")
                self.assertEqual(sum(site["contended"] for site in sites), 3, report["sites"])

    def lock_instructions(self, spec):
        """What the library ran of the CPU's own header and of the spin loop, by qemu's log of the
        code that it translated, as objdump spells it."""
        log = self.scratch / "translated"
        qemu = ["-d", "in_asm", "-D", log, "-E", "LD_DEBUG=files"]
        result, _ = self.emulate(spec, "planted", "s_lock", "threads", 2, 100, qemu=qemu)
        base = re.search(r"libspinshim\.so \[0\]; +generating.*\n.*base: (\w+)", result.stderr)[1]
        listed = re.findall(r"^(0x\w+): ", log.read_text(), re.MULTILINE)
        ran = {int(address, 16) - int(base, 16) for address in listed}
        function, found = "", []
        objdump = [f"{self.cpu.triplet}-objdump", "-dl", "--no-show-raw-insn", self.cpu.library]
        for line in run(objdump).stdout.splitlines():
            if heading := re.fullmatch(r"(\w+)\(\):", line):
                function = heading[1]
            elif code := re.fullmatch(r" *([0-9a-f]+):\t(.*)", line):
                if int(code[1], 16) in ran and function.startswith(("arch_", "waiter_spin")):
                    found.append(f"{function}: {' '.join(code[2].split())}")
        return "\n".join(found)

    def test_each_option_runs_its_instruction_and_not_its_rivals(self):
        for option, (wanted, unwanted) in self.INSTRUCTIONS.items():
            with self.subTest(option):
                instructions = self.lock_instructions(f"tas:{option}")
                self.assertRegex(instructions, f"(?m){wanted}$")
                self.assertNotRegex(instructions, f"(?m)({unwanted})$")
        tell(f"{self.cpu.name}: instructions of {len(self.INSTRUCTIONS)} options checked")


class Aarch64(Checks, support.Case):
    cpu = AARCH64
    OPTIONS = ("delay=isb",)
    # gcc calls a helper for each atomic, which picks swpa or casa where the CPU has them.
    SWAP, CAS = "<__aarch64_swp4_acq>", "<__aarch64_cas4_acq>"
    INSTRUCTIONS = {
        "acquire=swap": (SWAP, CAS),
        "acquire=cas": (CAS, SWAP),
        "delay=pause": (" isb", " yield"),
        "delay=isb": (" isb", " yield"),
        "delay=yield": (" yield", " isb"),
        "delay=none": ("^waiter_spin: .*", " isb| yield"),
    }


class Ppc64le(Checks, support.Case):
    cpu = PPC64LE
    OPTIONS = ("hint=on", "hint=off", "barrier=lwsync", "barrier=isync", "barrier=sync")
    HINTED, UNHINTED = r" lwarx r\d+,0,r\d+,1", r" lwarx r\d+,0,r\d+"
    LOW_PRIORITY = " mr r1,r1"
    INSTRUCTIONS = {
        "acquire=swap": (r"^arch_swap: stwcx\..*", "^arch_cas: stwcx.*"),
        "acquire=cas": (r"^arch_cas: cmpw .*", "^arch_swap: stwcx.*"),
        "delay=pause": (LOW_PRIORITY, " yield"),
        "delay=yield": (" yield", LOW_PRIORITY),
        "delay=none": ("^waiter_spin: .*", f"{LOW_PRIORITY}| yield"),
        "hint=on": (HINTED, UNHINTED),
        "hint=off": (UNHINTED, HINTED),
        "barrier=lwsync": (" lwsync", " isync| hwsync"),
        "barrier=isync": (" isync", " lwsync| hwsync"),
        "barrier=sync": (" hwsync", " lwsync| isync"),
    }
