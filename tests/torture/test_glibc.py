"""glibc's own tests of locks, malloc and stdio, built from the glibc-source package."""

import os
import re
import shutil
import threading
import unittest
from itertools import cycle, product
from pathlib import Path

import support
from support import run
from support.cache import cached
from support.torture import VARIANTS, in_parallel, tell

PREFIX = Path(__file__).with_name("glibc") / "prefix.h"
TEST_FOLDERS = ("nptl", "sysdeps/pthread", "malloc", "libio")
# What uses the locks that the library hooks.
LOCK_TEST = re.compile(
    r"tst-(mutex|cond|spin|rwlock|robust|mtx|cnd|sem|stdio|flock|popen1|fork[1-4]|atfork1|malloc"
    r"|calloc|realloc|memalign|free-errno|trim|tcfree|fopenloc2|ext|memstream|setvbuf|wfile-sync)"
    r"(?!.*-(static|time64))"
)
BORROWED_HEADERS = ("array_length.h", "intprops.h", "libc-diag.h", "libc-pointer-arith.h")
EMPTY_HEADERS = ("atomic.h", "config.h", "pthreadP.h", "elf/dl-tunables.h")
# glibc 2.36 has about 180. Far fewer would mean that our way of building them has stopped working.
FEWEST_USABLE = 150
# Most of them sleep, so many run at once, and their own 20 s limit is stretched to match.
AT_ONCE = 16
TIMEOUT_FACTOR = 10
SWITCH_SECONDS = 0.05
SWITCHED = {"SPINSHIM_BACKEND": "adaptive"}
ALL_VARIANTS = {**VARIANTS, "live switching": SWITCHED}


def unpack(archive, source):
    members = ["support/*", "test-skeleton.c", *(f"{folder}/tst-*" for folder in TEST_FOLDERS)]
    members += [f"include/{header}" for header in BORROWED_HEADERS]
    extract = ["tar", "-xf", archive, "--no-same-owner", "--strip-components=1", "--wildcards"]
    run([*extract, *(f"glibc-*/{member}" for member in members)], cwd=source)
    for header in EMPTY_HEADERS:
        (source / "include" / header).parent.mkdir(exist_ok=True)
        (source / "include" / header).touch()


def build(archive, programs):
    """Parts of support/ need glibc's insides and do not compile; the lock tests do without them."""
    source = programs.with_name("source")
    source.mkdir()
    programs.mkdir()
    unpack(archive, source)
    flags = ["-O1", "-g", "-w", "-pthread", "-D_GNU_SOURCE", "-include", PREFIX]
    flags += [f"-I{folder}" for folder in (".", "include", "support", *TEST_FOLDERS)]

    def compile_all(paths, options):
        def compile_one(path):
            run(["gcc", *flags, path, *options(path)], cwd=source, status=None)

        in_parallel(compile_one, paths, os.cpu_count())

    helpers = [path for path in source.glob("support/*.c") if not path.name.startswith("tst-")]
    compile_all(helpers, lambda _: ["-c"])
    run(["ar", "rc", "support.a", *source.glob("*.o")], cwd=source)
    tests = [path for folder in TEST_FOLDERS for path in (source / folder).glob("tst-*.c")]
    tests = [path for path in tests if LOCK_TEST.match(path.name)]
    compile_all(tests, lambda path: ["support.a", "-o", programs / path.stem])
    (programs / "names").write_text("\n".join(sorted({path.stem for path in tests})))


class Glibc(support.Case):
    def switch_until(self, over, segments):
        """Takes the test's first program round all the backends, for as long as it runs."""
        for backend in cycle(support.BACKENDS):
            if over.wait(SWITCH_SECONDS):
                return
            first = min(segments.iterdir(), key=lambda path: int(path.name.split(".")[1]), default=None)
            if first and run([support.COMMAND, "set", first, backend], status=None).returncode == 0:
                self.switches.append(backend)

    def attempt(self, program, settings):
        """Runs one test; returns its result, and whether the library made a segment in it."""
        segments = self.temporary_folder(self.segments)
        shim = {"LD_PRELOAD": str(support.LIBRARY), **settings} if settings else {}
        environment = self.environment(
            SPINSHIM_DIR=str(segments),
            TMPDIR=str(self.scratch),
            TIMEOUTFACTOR=str(TIMEOUT_FACTOR),
            **shim,
        )
        over = threading.Event()
        switcher = threading.Thread(target=self.switch_until, args=(over, segments))
        if settings is SWITCHED:
            switcher.start()
            self.addCleanup(over.set)
        result = run([program], env=environment, status=None, timeout=600, cwd=self.scratch)
        over.set()
        if settings is SWITCHED:
            switcher.join()
        loaded = any(segments.iterdir())
        shutil.rmtree(segments)
        return result, loaded

    def test_what_passes_without_the_shim_passes_with_it(self):
        archive = max(Path("/usr/src/glibc").glob("glibc-*.tar.xz"), default=None)
        if not archive:
            raise unittest.SkipTest("needs the glibc-source package")
        folder = cached("glibc", [archive, PREFIX, Path(__file__)], lambda programs: build(archive, programs))
        names = (folder / "names").read_text().split()
        built = [folder / name for name in names if (folder / name).exists()]
        stock = in_parallel(lambda program: self.attempt(program, None)[0], built, AT_ONCE)
        usable = [program for program in built if stock[program].returncode == 0]
        left_out = sorted(set(names) - {program.name for program in usable})
        tell(f"glibc: {len(names)} tests, {len(built)} build, {len(usable)} pass without the shim")
        tell(f"glibc: left out: {' '.join(left_out) or 'none'}")
        self.assertGreaterEqual(len(usable), FEWEST_USABLE)

        # In turn, since two runs of one program would share its named semaphores.
        def attempt_all(program):
            return {name: self.attempt(program, settings) for name, settings in ALL_VARIANTS.items()}

        self.switches = []
        results = in_parallel(attempt_all, usable, AT_ONCE)
        passed = dict.fromkeys(ALL_VARIANTS, 0)
        for program, variant in product(usable, ALL_VARIANTS):
            result, loaded = results[program][variant]
            with self.subTest(program=program.name, variant=variant):
                self.assertEqual(result.returncode, 0, result.stdout[-2000:] + result.stderr)
                self.assertTrue(loaded, "the library was not loaded")
                passed[variant] += 1
        for variant, count in passed.items():
            tell(f"glibc: {count} of {len(usable)} pass under {variant}")
        tell(f"glibc: the backend was switched {len(self.switches)} times")
        self.assertEqual(set(self.switches), set(support.BACKENDS))
