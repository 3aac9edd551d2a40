"""What the library asks of the system that it is loaded on, and of other copies of itself."""

import re
import shutil
from pathlib import Path

from support import LIBRARY, ROOT, host, run
from support.old_glibc import failed_hooks
from support.scenarios import ANY_BACKEND, ScenarioCase, Variant

OLDEST_GLIBC = 28


class Needs(ScenarioCase):
    def test_no_symbol_is_newer_than_the_oldest_glibc(self):
        needs = run(["readelf", "--version-info", LIBRARY]).stdout.partition("Version needs")[2]
        versions = re.findall(r"Name: (\S+)", needs)
        self.assertTrue(versions)
        for version in versions:
            self.assertRegex(version, r"^GLIBC_2\.\d")
            self.assertLessEqual(int(version.split(".")[1]), OLDEST_GLIBC, version)

    def test_it_needs_only_glibc(self):
        needed = re.findall(r"Shared library: \[(.*)\]", run(["readelf", "-d", LIBRARY]).stdout)
        needed = {name for name in needed if not name.startswith("ld")}
        self.assertEqual(needed, {"libc.so.6"})

    def test_it_exports_no_indirect_function(self):
        self.assertNotIn("IFUNC", run(["readelf", "--dyn-syms", LIBRARY]).stdout)

    def test_the_build_names_a_symbol_that_is_too_new(self):
        result = run([ROOT / "scripts/check-glibc", "2.4", LIBRARY], status=1)
        self.assertIn("secure_getenv@GLIBC_2.17", result.stderr)


class Copies(ScenarioCase):
    def counts_once(self, preload, chosen):
        def attempt(variant):
            outcome = self.launch(
                [host("loading"), "one_wait"], variant, LD_PRELOAD=" ".join(map(str, preload))
            )
            self.assertEqual(outcome.stderr, "")
            self.assertEqual((outcome.waits(), outcome.waits(function="brief_wait")), (1, 1))

        self.each(chosen, attempt)
        folder = self.temporary_folder("/dev/shm")
        settings = {"LD_PRELOAD": " ".join(map(str, preload)), "SPINSHIM_DIR": str(folder)}
        run([host("conformance"), "normal,s_lock", "threads", 4, 5], env=self.preloaded(**settings))
        self.assertEqual(len([path for path in folder.rglob("spinshim.*") if path.is_file()]), 1)
        return self.report_in(self.environment(SPINSHIM_DIR=str(folder)))

    def assert_all_attached(self, report):
        self.assertEqual(failed_hooks(report), [])
        self.assertLessEqual({"mutex", "s_lock"}, {site["kind"] for site in report["sites"]})

    def test_the_same_release_under_other_paths(self):
        copies = [shutil.copy(LIBRARY, self.scratch / name) for name in ("one.so", "two.so")]
        self.assert_all_attached(self.counts_once([LIBRARY, *copies], ANY_BACKEND))


class Sanitizers(ScenarioCase):
    def build(self, compiler, *flags):
        program = self.scratch / "sanitized"
        source = ROOT / "tests/hosts/sanitized.c"
        result = run([compiler, "-g", "-pthread", *flags, source, "-o", program], status=None)
        if result.returncode != 0:
            self.skipTest(result.stderr)
        return program

    def is_profiled_and_still_checked(self, program, finding):
        result = run([program], env=self.preloaded())
        self.assertEqual(result.stderr, "")
        self.assertIn("mutex", [site["kind"] for site in self.report()["sites"]])
        self.assertIn("mutex", self.spinshim("run", "--", program).stderr)
        self.assertIn(finding, run([program, "faulty"], env=self.preloaded(), status=None).stderr)

    def test_address_sanitizer(self):
        for flags in ([], ["-static-libasan"], ["-DOWN_OPTIONS"]):
            with self.subTest(flags):
                program = self.build("gcc", "-fsanitize=address", *flags)
                self.is_profiled_and_still_checked(program, "heap-use-after-free")

    def test_thread_sanitizer(self):
        for flags in ([], ["-static-libtsan"]):
            with self.subTest(flags):
                program = self.build("gcc", "-fsanitize=thread", *flags)
                self.is_profiled_and_still_checked(program, "heap-use-after-free")

    def test_run_does_not_blame_the_folder_for_a_program_that_did_not_load(self):
        library = self.scratch / "libgone.so"
        run(["gcc", "-shared", "-xc", "/dev/null", "-o", library])
        program = self.build("gcc", "-Wl,--no-as-needed", library)
        library.unlink()
        said = self.spinshim("run", "--", program, status=127).stderr
        self.assertIn("before the library started", said)
        self.assertNotIn("full", said)


class Plugins(ScenarioCase):
    def test_waits_are_placed_while_other_threads_load_and_unload(self):
        plugins = [shutil.copy(host("libplugin.so"), self.scratch / f"{n}.so") for n in range(6)]

        # Without this function, a wait goes unnamed if others' dlclose() keeps it from the list.
        libraries = run([host("plugins")], env={"LD_TRACE_LOADED_OBJECTS": "1"}).stdout
        libc = Path(re.search(r"/\S+/libc\.so\.6", libraries)[0]).read_bytes()
        waits = 2 * 200 * len(plugins)

        def check(outcome):
            named = outcome.waits(function="wait_in_plugin")
            unnamed = 0 if b"\0_dl_find_object\0" in libc else outcome.waits(kind="mutex", module=None)
            self.assertEqual(named + unnamed, waits)
            self.assertGreater(named, waits / 2)
            if outcome.variant.features != "default":
                self.assertIn("use_plugin", outcome.sampled_functions())

        # Several times, since where they land depends on the randomised layout.
        chosen = 3 * [Variant("native"), Variant("adaptive", "everything")]
        self.scenario(["plugins", 200, *plugins], chosen, check)
