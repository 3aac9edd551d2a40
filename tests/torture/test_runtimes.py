"""Real programs' own locks are found, their futex time is accounted for, and idleness is no lock."""

import json
import re
import socket
import time
from pathlib import Path

import support
from support import COMMAND, conda, finish, run, wait_until
from support.postgres import hand_over, reachable, unprivileged
from support.postgres_case import PostgresCase
from support.torture import in_parallel, tell
from test_programs import NGINX_CONFIGURATION, connect, installed

PROGRAMS = Path(__file__).with_name("programs")
TIMEOUT = 240
LEAST_ACCOUNTED = 0.9
# An idle server's threads meet at a lock now and then, for longer if the machine is busy.
IDLE_SECONDS = 2
MOST_IDLE_CONTENTION_NS = 50_000_000

PARKING_MANIFEST = f"""
package = {{ name = "parking", version = "0.0.0", edition = "2021" }}
bin = [{{ name = "parking", path = "{PROGRAMS}/parking.rs" }}]
dependencies.parking_lot = "0.12"
profile.release.debug = true
"""
DEBIAN_CRATES = ["--offline", "--config", 'source.crates-io.replace-with="debian"']
DEBIAN_CRATES += ["--config", 'source.debian.directory="/usr/share/cargo/registry"']

TRACED = re.compile(r"(\d+) +([\d.]+) (.*)")
FUTEX_WAIT = re.compile(r"futex\(\w+, (FUTEX_WAIT\S*),")


def traced_sleep_ns(trace):
    """The time in futex waits, by strace, as (all, in pthread_join). Exit ends a wait too."""
    began = {}
    totals = [0.0, 0.0]
    for line in trace.read_text().splitlines():
        thread, moment, call = TRACED.match(line).groups()
        wait = FUTEX_WAIT.match(call)
        if wait:
            # Only a join waits on a word that the kernel clears, and so on a shared one.
            began[thread] = float(moment), wait[1] == "FUTEX_WAIT_BITSET|FUTEX_CLOCK_REALTIME"
        if thread in began and not call.endswith("<unfinished ...>"):
            started, is_join = began.pop(thread)
            length = re.search(r"<([\d.]+)>$", call)
            seconds = float(length[1]) if length else float(moment) - started
            totals[0] += seconds
            totals[1] += seconds * is_join
    return [round(total * 1e9) for total in totals]


class RuntimeCase(support.Case):
    def top(self, report):
        site = report["sites"][0]
        return site["class"], site["kind"], site["lock"]

    def traced(self, command, library=support.LIBRARY):
        self.trace = self.scratch / "trace"
        tracer = [installed("strace"), "-f", "-q", "-ttt", "-T", "-e", "trace=futex", "-e"]
        tracer += ["signal=none", "-o", self.trace, "-E", f"LD_PRELOAD={library}"]
        return [*tracer, "-E", "SPINSHIM_NAME=subject", *command]

    def accounted_report(self, name):
        """The hooks alone must cover all but pthread_join, which only sampling can see."""
        report = self.report("subject")
        slept_ns, joining_ns = traced_sleep_ns(self.trace)
        seen_ns = sum(site["wait_ns"] for site in report["sites"] if not site["sampled"])
        share = seen_ns / (slept_ns - joining_ns)
        tell(
            f"{name}: {slept_ns / 1e9:.2f} s on futexes, {joining_ns / 1e9:.2f} s of it in joins; "
            f"the hooks saw {share:.1%} of the rest; {report['wait_ns'] / 1e9:.2f} s is contention"
        )
        self.assertGreaterEqual(share, LEAST_ACCOUNTED)
        return report

    def assert_explained(self, name, report):
        """Nine tenths of the contention has a holder, or is shown to have had none."""
        locks = [lock for lock in report["locks"] if lock["class"] == "contention"]
        held, unheld = (sum(lock[key] for lock in locks) / report["wait_ns"] for key in ("blamed_ns", "unheld_ns"))
        tell(f"{name}: of {report['wait_ns'] / 1e9:.2f} s, {held:.1%} has a holder and {unheld:.1%} had none")
        self.assertGreaterEqual(held + unheld, 0.9)

    def forget_profiles(self):
        for segment in self.segments.iterdir():
            segment.unlink()

    def trace_command(self, name, command):
        self.forget_profiles()
        run(self.traced(command), TIMEOUT, env=self.environment(), cwd=self.scratch)
        return self.accounted_report(name)

    def profile(self, *command):
        """What the program printed, and the report."""
        output = self.scratch / "report.json"
        words = [COMMAND, "run", "--format=json", "-o", output, "--", *command]
        printed = run(words, TIMEOUT, env=self.environment()).stdout
        return printed, json.loads(output.read_text())

    def contention_in(self, report, kind):
        sites = [s for s in report["sites"] if (s["class"], s["kind"]) == ("contention", kind)]
        return sum(site["wait_ns"] for site in sites)


class Languages(RuntimeCase):
    def assert_lock(self, name, program, mode, function, lock):
        printed, report = self.profile(program, mode)
        self.assertEqual(self.top(report), ("contention", "futex", lock))
        self.assertEqual(report["sites"][0]["function"], function)
        ratio = self.contention_in(report, "futex") / int(printed)
        tell(f"{name}: {ratio:.3f} of the waiting that the program measured")
        self.assertAlmostEqual(ratio, 1, delta=0.05)

    def assert_idle(self, report, kind):
        idle_ns = sum(site["wait_ns"] for site in report["sites"] if site["class"] == "idle")
        self.assertLess(self.contention_in(report, kind), idle_ns / 10)

    def test_rust(self):
        program = self.scratch / "locks"
        run([installed("rustc"), "-O", "-g", PROGRAMS / "locks.rs", "-o", program], TIMEOUT)
        self.assert_lock("Rust Mutex", program, "mutex", "locks::post", "locks::LEDGER")
        self.assert_lock("Rust RwLock", program, "rwlock", "locks::reprice", "locks::PRICES+0x4")
        self.assert_idle(self.profile(program, "channel")[1], "futex")
        self.assertEqual(self.contention_in(self.profile(program, "pool")[1], "futex"), 0)
        self.assert_rust_hang_shows_only_its_own_frames(program)
        run(["strip", program])
        self.assertEqual(self.top(self.profile(program, "mutex")[1])[:2], ("contention", "futex"))

    def assert_rust_hang_shows_only_its_own_frames(self, program):
        process = self.start([program, "hang"], env=self.environment())
        entry = r"waits for futex locks::LEDGER\n.*\n +locks::post .*\n +locks::main::.*\n\n"
        wait_until(lambda: re.search(entry, self.spinshim("why", process.pid).stdout), "the entry")
        support.kill_group(process)

    def test_parking_lot(self):
        (self.scratch / "Cargo.toml").write_text(PARKING_MANIFEST)
        run([installed("cargo"), "build", "--release", *DEBIAN_CRATES], TIMEOUT, cwd=self.scratch)
        program = self.scratch / "target/release/parking"
        for mode, function in (("mutex", "parking::post"), ("rwlock", "parking::reprice")):
            self.assert_lock(f"parking_lot {mode}", program, mode, function, "parking_lot lock")
        self.assert_idle(self.profile(program, "condvar")[1], "futex")

    def test_folly(self):
        prefix, program = conda.prefix_with("folly"), self.scratch / "folly"
        flags = ["-std=c++20", "-O2", "-g", "-pthread", "-DGLOG_USE_GLOG_EXPORT", f"-I{prefix}/include"]
        libraries = [f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib,--allow-shlib-undefined"]
        libraries += ["-lfolly", "-lglog", "-lfmt"]
        run([installed("g++"), *flags, PROGRAMS / "folly.cc", "-o", program, *libraries], TIMEOUT)
        for mode, verdict, function in (
            ("shared", "contention", "take_turn"),
            ("synchronized", "contention", "post"),
            ("distributed", "contention", "take_turn"),
            ("micro", "contention", "take_turn"),
            ("baton", "idle", "await_work"),
            ("semaphore", "idle", "await_work"),
        ):
            with self.subTest(mode):
                printed, report = self.profile(program, mode)
                top = max(report["sites"], key=lambda site: site["wait_ns"])
                self.assertEqual((top["class"], top["function"].partition("<")[0]), (verdict, function))
                # Some of a DistributedMutex's waiters nap, which no futex shows.
                if verdict == "contention" and mode != "distributed":
                    self.assertAlmostEqual(report["wait_ns"] / int(printed), 1, delta=0.05)

    def test_abseil(self):
        program = self.scratch / "abseil"
        libraries = run(["pkg-config", "--libs", "absl_synchronization"]).stdout.split()
        source = PROGRAMS / "abseil.cc"
        run([installed("g++"), "-O2", "-g", "-pthread", source, "-o", program, *libraries], TIMEOUT)
        self.assert_lock("absl::Mutex", program, "mutex", "take_turn", "absl::Mutex")
        self.assert_idle(self.profile(program, "await")[1], "futex")

    def test_python(self):
        command = ["/usr/bin/python3", PROGRAMS / "locks.py"]
        report = self.trace_command("Python's GIL", [*command, "gil"])
        self.assertEqual(self.top(report), ("contention", "cond", "GIL"))
        self.assertEqual(self.contention_in(report, "sem"), 0)  # the joins
        report = self.trace_command("threading.Lock", [*command, "lock"])
        self.assertEqual(self.top(report), ("contention", "sem", "threading.Lock"))
        self.assertEqual(self.contention_in(self.profile(*command, "pool")[1], "sem"), 0)

    def test_java(self):
        run([installed("javac"), "-d", self.scratch, PROGRAMS / "Locks.java"], TIMEOUT)
        command = [installed("java"), "-Xmx32m", "-XX:-UsePerfData", "-cp", self.scratch, "Locks"]
        for mode, lock in (("monitor", "Java monitor"), ("reentrant", "LockSupport.park")):
            report = self.trace_command(f"Java {mode}", [*command, mode])
            self.assertEqual(self.top(report), ("contention", "cond", lock))
        sites = self.profile(*command, "pool")[1]["sites"]
        parked = {site["class"] for site in sites if site["lock"] == "LockSupport.park"}
        self.assertTrue(parked and "contention" not in parked, parked)


class ServerCase(RuntimeCase):
    def serve(self, command, **options):
        """Returns the server once it listens on self.address."""
        server = self.start(command, **{"env": self.environment(), **options, "cwd": self.scratch})

        def listening():
            if server.poll() is not None:
                self.fail(finish(server, status=None))
            with socket.socket(socket.AF_UNIX) as probe:
                return probe.connect_ex(str(self.address)) == 0

        wait_until(listening, "the server to listen", TIMEOUT)
        return server

    def setUp(self):
        super().setUp()
        self.address = self.scratch / "socket"
        self.library = reachable(support.LIBRARY, self.scratch)

    def assert_idle(self, name):
        report = self.report("subject", "--interval", IDLE_SECONDS)
        unknown_ns = sum(s["wait_ns"] for s in report["sites"] if s["class"] == "unknown")
        tell(f"idle {name}: {report['wait_ns']} ns of contention, {unknown_ns} ns unknown")
        self.assertLess(report["wait_ns"], MOST_IDLE_CONTENTION_NS)
        self.assertLess(unknown_ns, MOST_IDLE_CONTENTION_NS)

    def check_idle(self, name, command):
        hand_over(self.scratch)
        environment = self.preloaded(LD_PRELOAD=str(self.library), SPINSHIM_NAME="subject")
        self.serve(command, env=environment, **unprivileged())
        time.sleep(1)  # for it to finish starting
        self.assert_idle(name)


class Servers(ServerCase):
    def test_memcached(self):
        self.check_idle("memcached", [installed("memcached"), "-t4", "-s", self.address])

        def store(_):
            with connect(self.address) as stream:
                stream.write(b"set hot 0 0 1 noreply\r\n0\r\n" * 200_000 + b"quit\r\n")
                stream.flush()
                stream.read()

        in_parallel(store, range(8), 8)
        self.assert_explained("memcached", self.report("subject"))

    def test_idle_nginx(self):
        (self.scratch / "nginx.conf").write_text(NGINX_CONFIGURATION.format(address=self.address))
        self.check_idle("nginx", [installed("nginx"), "-p", self.scratch, "-c", "nginx.conf"])

    def test_db_bench(self):
        command = [installed("db_bench"), "--db=db", "--benchmarks=fillrandom", "--threads=8"]
        report = self.trace_command("db_bench", [*command, "--num=5000"])
        self.assertEqual(self.top(report), ("contention", "cond", "write queue"))
        self.assert_explained("db_bench", self.profile(*command, f"--db={self.scratch}/db", "--num=20000")[1])

    def test_mariadb(self):
        options = ["--no-defaults", "--innodb-log-file-size=32M", f"--datadir={self.scratch}/data"]
        install = [installed("mariadb-install-db"), *options]
        run([*install, "--auth-root-authentication-method=normal"], TIMEOUT, **unprivileged())
        command = [installed("mariadbd"), *options, f"--socket={self.address}", "--skip-networking"]
        client = [installed("mariadb"), "--no-defaults", f"--socket={self.address}", "-uroot", "-e"]
        load = [installed("sysbench"), "oltp_read_write", f"--mysql-socket={self.address}"]
        load += ["--mysql-user=root", "--table-size=10000"]

        def load_and_stop(server):
            run([*load, "--threads=32", "--time=3", "run"], TIMEOUT)
            run([*client, "shutdown"], TIMEOUT)
            finish(server, TIMEOUT)

        # strace slows every unlock that wakes somebody, so the ranking comes from a run without it.
        environment = self.preloaded(LD_PRELOAD=str(self.library), SPINSHIM_NAME="subject")
        server = self.serve(command, env=environment, **unprivileged())
        run([*client, "create database sbtest"], TIMEOUT)
        self.assert_idle("MariaDB")
        run([*load, "prepare"], TIMEOUT)
        load_and_stop(server)
        text = self.spinshim("report", "subject").stdout
        self.assertRegex(text, r"(?m)^ +[1-5] +[\d.]+% .* futex ")
        self.assert_explained("MariaDB", self.report("subject"))
        self.forget_profiles()
        load_and_stop(self.serve(self.traced(command, self.library), **unprivileged()))
        self.accounted_report("MariaDB")


class Postgres(PostgresCase):
    def test_idle(self):
        server = self.server(self.shim())
        report = self.report(server.pid, "--interval", IDLE_SECONDS)
        tell(f"idle PostgreSQL: {report['wait_ns']} ns of contention")
        self.assertLess(report["wait_ns"], MOST_IDLE_CONTENTION_NS)
