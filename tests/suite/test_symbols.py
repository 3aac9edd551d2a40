"""Names: where they come from, and where they must not."""

import http.server
import json
import os
import shutil
import socket
import threading
import unittest
from ctypes.util import find_library

from support import ROOT, host, run
from support.scripted import SCRIPTED, SOURCE, ScriptedCase, line_of, site_in

WRAPPED_SOURCE = SOURCE.with_name("wrapped.cc")
FLUSH = ("flush_table", "scripted.c", line_of("flush_table waits"), "table_lock")


def naming(site):
    return site["function"], site["file"], site["line"], site["lock"]


class Sources(ScriptedCase):
    def setUp(self):
        super().setUp()
        self.program = self.scratch / "program"
        shutil.copy(SCRIPTED, self.program)

    def compile(self, *flags, compiler="cc"):
        self.program.unlink()
        run([compiler, "-D_GNU_SOURCE", f"-I{ROOT}", "-pthread", *flags, "-o", self.program, SOURCE])

    def split(self, debug_file):
        debug_file.parent.mkdir(parents=True, exist_ok=True)
        run(["objcopy", "--only-keep-debug", "--compress-debug-sections", self.program, debug_file])
        run(["strip", self.program])

    def first_site(self):
        self.record("flush:1:1", program=self.program)
        return self.report()["sites"][0]

    def assert_nameless(self, why):
        site = self.report()["sites"][0]
        self.assertEqual(naming(site)[:3], (None, None, None))
        self.assertRegex(site["lock"], "^0x")
        self.assertRegex(self.spinshim("report").stdout, rf"(?s)program\+{site['address']}.*{why}")

    def test_inlined_frames_and_offsets_into_globals(self):
        self.record("inlined:1:1", "stripe:2:1", SPINSHIM_STACKS="on")
        report = self.report()
        frames = site_in(report, "inlined_helper")["stacks"][0]["frames"]
        self.assertEqual(
            [(frame["function"], frame["line"]) for frame in frames[:2]],
            [
                ("inlined_helper", line_of("inlined_helper waits")),
                ("outer_function", line_of("outer_function calls")),
            ],
        )
        locks = sorted(s["lock"] for s in report["sites"] if s["function"] == "touch_entry")
        self.assertRegex(" ".join(locks), r"^stripes stripes\+0x(28|30)$")

    def test_symbols_alone_give_the_function(self):
        run(["strip", "--strip-debug", self.program])
        self.assertEqual(naming(self.first_site()), ("flush_table", None, None, "table_lock"))

    def test_a_neighbouring_symbol_lends_no_name(self):
        run(["strip", "-g", "-N", "flush_table", "-N", "table_lock", self.program])
        self.first_site()
        self.assert_nameless("have no symbol")

    def test_debug_link(self):
        self.split(self.scratch / ".debug" / "names")
        run(["objcopy", "--add-gnu-debuglink", self.scratch / ".debug" / "names", self.program])
        self.assertEqual(naming(self.first_site()), FLUSH)

    def test_debug_file_by_build_id_even_with_the_program_gone(self):
        self.first_site()
        digits = self.report()["modules"][0]["build_id"]
        self.split(self.scratch / ".build-id" / digits[:2] / f"{digits[2:]}.debug")
        self.program.unlink()
        self.assert_nameless("the file is gone")
        options = {"env": self.environment(SPINSHIM_DEBUG_DIR=str(self.scratch))}
        self.assertIn("flush_table (scripted.c:", self.spinshim("report", **options).stdout)

    def test_an_upgraded_binary_lends_no_names(self):
        process = self.begin(self.program)
        self.tell(process, "flush:1:1")
        self.program.unlink()
        shutil.copy(host("wrapped"), self.program)
        self.assertEqual(naming(self.report()["sites"][0]), FLUSH)  # through /proc
        process.kill()
        process.wait()
        self.assert_nameless("another build")

    def test_without_a_build_id_only_an_unchanged_file_is_trusted(self):
        self.compile("-g", "-no-pie", "-Wl,--build-id=none")
        self.assertEqual(naming(self.first_site()), FLUSH)
        self.program.unlink()
        shutil.copy2(SCRIPTED, self.program)
        self.assert_nameless("has changed")

    def test_a_pipe_in_place_of_the_binary_does_not_block(self):
        self.first_site()
        self.program.unlink()
        os.mkfifo(self.program)
        self.assert_nameless("not an ELF file")

    def test_clang_writes_no_address_index(self):
        if not shutil.which("clang"):
            self.skipTest("no clang")
        self.compile("-g", "-O1", "-fno-optimize-sibling-calls", compiler="clang")
        self.assertEqual(naming(self.first_site()), FLUSH)

    def test_a_static_variable_has_one_name_under_both_compilers(self):
        for symbol in ("table_lock.3", "flush_table.table_lock"):
            run(["objcopy", f"--redefine-sym=table_lock={symbol}", SCRIPTED, self.program])
            self.assertEqual(naming(self.first_site()), FLUSH)

    def test_minidebuginfo_gives_functions_and_variables(self):
        packed = self.scratch / "packed"
        run(["objcopy", "--only-keep-debug", self.program, packed])
        run(["strip", "--strip-debug", packed])
        run(["xz", packed])
        run(["strip", self.program])
        self.assertIsNone(self.first_site()["function"])
        run(["objcopy", f"--add-section=.gnu_debugdata={packed}.xz", self.program])
        self.assertEqual(naming(self.report()["sites"][0]), ("flush_table", None, None, "table_lock"))

    def test_split_dwarf(self):
        flags = ["-D_GNU_SOURCE", f"-I{ROOT}", "-O2", "-fno-optimize-sibling-calls", "-gsplit-dwarf"]
        for compiler in filter(shutil.which, ("gcc", "clang")):
            for version in ("-gdwarf-4", "-gdwarf-5"):
                with self.subTest(compiler=compiler, version=version):
                    built = self.temporary_folder()
                    run([compiler, *flags, version, "-c", SOURCE], cwd=built)
                    run([compiler, "-pthread", "-o", self.program, built / "scripted.o"])
                    pid = self.record("inlined:1:1", program=self.program)
                    line = line_of("inlined_helper waits")
                    site = self.report(pid)["sites"][0]
                    self.assertEqual(naming(site)[:3], ("inlined_helper", "scripted.c", line))
                    (built / "scripted.dwo").unlink()
                    os.mkfifo(built / "scripted.dwo")
                    self.assertEqual(self.report(pid)["sites"][0]["function"], "outer_function")

    def function_with_server(self, port):
        environment = self.environment(
            DEBUGINFOD_URLS=f"http://127.0.0.1:{port}",
            DEBUGINFOD_CACHE_PATH=str(self.scratch / "cache"),
            no_proxy="127.0.0.1",
        )
        report = json.loads(self.spinshim("report", "-fjson", env=environment).stdout)
        return naming(report["sites"][0])

    @unittest.skipUnless(find_library("debuginfod"), "no libdebuginfod")
    def test_debuginfod(self):
        self.first_site()
        digits = self.report()["modules"][0]["build_id"]
        served = self.scratch / "served"
        self.split(served / "buildid" / digits / "debuginfo")
        self.assert_nameless("have no symbol")

        # The protocol is one GET. The real server cannot be told to listen on loopback alone.
        class Handler(http.server.SimpleHTTPRequestHandler):
            def __init__(self, *arguments):
                super().__init__(*arguments, directory=served)

            def log_message(self, *_):
                pass

        with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
            threading.Thread(target=server.serve_forever, args=(0.01,)).start()
            try:
                self.assertEqual(self.function_with_server(server.server_port), FLUSH)
            finally:
                server.shutdown()
            shutil.rmtree(served)
            self.assertEqual(self.function_with_server(server.server_port), FLUSH)  # from the cache

    @unittest.skipUnless(find_library("debuginfod"), "no libdebuginfod")
    def test_a_silent_debuginfod_does_not_hang_the_report(self):
        run(["strip", "--strip-debug", self.program])
        self.first_site()
        with socket.create_server(("127.0.0.1", 0)) as silent:
            self.assertEqual(self.function_with_server(silent.getsockname()[1])[0], "flush_table")
            silent.settimeout(0)
            silent.accept()[0].close()  # it was asked


class Wrappers(ScriptedCase):
    def test_inlined_wrappers_are_looked_through(self):
        run([host("wrapped")], env=self.preloaded())
        report = self.report()
        self.assertEqual(
            naming(site_in(report, "shop::Basket<int>::add")),
            ("shop::Basket<int>::add", "wrapped.cc", line_of("add waits", WRAPPED_SOURCE), "shop::ledger"),
        )
        reader = site_in(report, "shop::(anonymous namespace)::read_prices")
        self.assertEqual((reader["kind"], reader["estimated"]), ("rwlock", False))

    def test_a_real_wrapper_is_looked_through_without_stacks(self):
        run([host("wrapped"), 3], env=self.preloaded())
        report = self.report()
        sites = [site_in(report, f"shop::order<{n}>") for n in (1, 2, 3)]
        self.assertEqual(
            [(s["contended"], s["estimated"], s["max_ns"] is None, s["via"]) for s in sites],
            [(count, False, False, "rocksdb::port::Mutex::Lock") for count in (2, 3, 2)],
        )

    def test_a_wrapper_too_deep_for_that_asks_for_stacks(self):
        run([host("wrapped"), 10], env=self.preloaded())
        self.assertRegex(self.spinshim("report").stdout, r"(?s)port::Mutex::Lock.*STACKS=on")

    def test_stacks_divide_a_real_wrapper_among_its_callers(self):
        run([host("wrapped"), 10], env=self.preloaded(SPINSHIM_STACKS="on"))
        report = self.report()
        sites = [site_in(report, f"shop::order<{n}>") for n in (1, 2, 3)]
        self.assertEqual(
            [(s["contended"], s["estimated"], s["max_ns"] is None) for s in sites],
            [(2, True, True), (3, True, True), (2, False, False)],
        )
        for site in sites:
            self.assertEqual(site["via"], "rocksdb::port::Mutex::Lock")
            for key in ("wait_histogram", "spin_histogram"):
                self.assertEqual(sum(bucket["count"] for bucket in site[key]), site["contended"])
        self.assertEqual(report["contended"], 9)
        self.assertIn("shop::restock", [holder["function"] for holder in report["holders"]])
        text = self.spinshim("report", "--all").stdout
        self.assertIn("~ is an estimate", text)
        self.assertEqual(text.count("share this wrapper, together"), 1)

    def test_a_wrappers_history_from_before_stacks_stays_exact(self):
        process = self.begin()
        self.tell(process, "flush:5:0")
        self.spinshim("set", "scripted", "--stacks", "on")
        self.tell(process, "flush:1:1")
        environment = self.environment(SPINSHIM_WRAPPERS="flush_table")
        report = json.loads(self.spinshim("report", "-fjson", env=environment).stdout)
        site = site_in(report, "staged_waiter_main")
        self.assertEqual((site["contended"], site["estimated"]), (6, False))

    def test_users_name_their_own_wrappers(self):
        self.record("inlined:1:1")
        environment = self.environment(SPINSHIM_WRAPPERS="other, inlined_*")
        self.assertIn("outer_function", self.spinshim("report", env=environment).stdout)

    def test_postgres_arguments_name_a_site_unless_they_name_the_inline_function(self):
        run([host("spin_arguments")], env=self.preloaded())
        line = line_of("real caller", SOURCE.with_name("spin_arguments.c"))
        self.assertEqual(
            {naming(site) for site in self.report()["sites"] if site["kind"] == "s_lock"},
            {
                ("NamedByArguments", "xlog.c", 3490, "lock"),
                ("through_function", "spin_arguments.c", line, "lock"),
            },
        )
