"""Real programs do their usual work under every backend. Servers listen on private sockets."""

import json
import random
import shutil
import signal
import socket
import sys
import unittest
from pathlib import Path

import support
from support import finish, run, wait_until
from support.postgres import hand_over, reachable, unprivileged
from support.torture import VARIANTS, check_each, in_parallel, tell

PROGRAMS = Path(__file__).with_name("programs")
CLIENTS = 8
TIMEOUT = 240

NGINX_CONFIGURATION = """
daemon off; worker_processes 2; pid nginx.pid; error_log stderr; events {{}}
http {{
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .;
    scgi_temp_path .;
    server {{ listen unix:{address}; root .; aio threads; output_buffers 1 4k; }}
}}
"""

MARIADB_TRANSFER = """begin;
update bank.account set balance = balance - 1 where id = {0};
update bank.account set balance = balance + 1, credits = credits + 1 where id = {1};
commit;
"""


def installed(name):
    found = shutil.which(name) or shutil.which(name, path="/usr/sbin")
    if not found:
        raise unittest.SkipTest(f"needs {name}")
    return found


def connect(address):
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(TIMEOUT)
    with connection:
        connection.connect(str(address))
        return connection.makefile("rwb")


def ask(stream, request):
    stream.write(request)
    stream.flush()
    return stream.readline()


class Programs(support.Case):
    def under_each_variant(self, name, work):
        """`work(folder, environment)` returns the pid of the process that did the work."""

        def check(variant):
            folder = self.temporary_folder(self.scratch)
            library = reachable(support.LIBRARY, folder)
            segments = {"SPINSHIM_DIR": str(self.temporary_folder(self.segments))}
            settings = {**VARIANTS[variant], **segments, "LD_PRELOAD": str(library)}
            pid = work(folder, self.environment(HOME=str(folder), **settings))
            report = self.spinshim("report", "--format=json", pid, env=self.environment(**segments))
            report = json.loads(report.stdout)
            hooks = {hook["symbol"]: hook["attached"] for hook in report["hooks"]}
            self.assertTrue(hooks["pthread_mutex_lock"], report["hooks"])
            self.assertEqual(report["backend"], settings["SPINSHIM_BACKEND"])
            shutil.rmtree(folder)
            locks = [site for site in report["sites"] if site["kind"] not in ("sem", "cond")]
            return sum(site["contended"] for site in locks)

        waits = check_each(self, check, VARIANTS, workers=2)
        outcome = f"{len(waits)} of {len(VARIANTS)} variants pass"
        tell(f"{name}: {outcome}, with {sum(waits.values())} contended waits")

    def check_command(self, name, command, expected):
        def work(folder, environment):
            process = self.start(command, env=environment, cwd=folder)
            self.assertRegex(finish(process, TIMEOUT).stdout, expected)
            return process.pid

        self.under_each_variant(name, work)

    def check_server(self, name, prepare, use):
        """`prepare(folder, address)` returns the server's command; `use(address)` loads it."""

        def work(folder, environment):
            address = folder / "socket"
            command = prepare(folder, address)
            hand_over(folder)
            server = self.start(command, env=environment, **{**unprivileged(), "cwd": folder})

            def listening():
                if server.poll() is not None:
                    self.fail(finish(server, status=None))
                with socket.socket(socket.AF_UNIX) as probe:
                    return probe.connect_ex(str(address)) == 0

            wait_until(listening, f"{name} to listen", TIMEOUT)
            use(address)
            server.send_signal(signal.SIGTERM)
            finish(server, TIMEOUT)
            return server.pid

        self.under_each_variant(name, work)

    def test_python(self):
        self.check_command("Python", [sys.executable, PROGRAMS / "work.py"], "^16000 1 7$")

    def test_jvm(self):
        run([installed("javac"), "-d", self.scratch, PROGRAMS / "Work.java"], timeout=TIMEOUT)
        options = ["-Xmx32m", "-XX:+UseParallelGC", "-XX:ParallelGCThreads=4", "-XX:-UsePerfData"]
        command = [installed("java"), *options, "-cp", self.scratch, "Work"]
        self.check_command("JVM", command, "^40000 400000000$")

    def test_db_bench(self):
        command = [installed("db_bench"), "--db=db", "--threads=4", "--num=40000"]
        command += ["--write_buffer_size=262144", "--benchmarks=fillseq,readwhilewriting"]
        self.check_command("db_bench", command, r"\(40000 of 40000 found\)")

    def test_git(self):
        def work(folder, environment):
            git = [installed("git"), "-c", "user.name=test", "-c", "user.email=test@example.org"]
            options = {"env": environment, "cwd": folder / "repository"}
            options["cwd"].mkdir()
            for number in range(600):
                lines = (f"line {line}\n" for line in range(number, number + 300))
                (options["cwd"] / f"file-{number}").write_text("".join(lines))
            for step in ("init -q", "add .", "commit -qm files", "repack -adf --threads=4", "fsck"):
                run([*git, *step.split()], **options)
            search = self.start([*git, "grep", "--threads=8", "-lw", "line 450", "HEAD"], **options)
            self.assertEqual(len(finish(search).stdout.splitlines()), 300)
            return search.pid

        self.under_each_variant("git", work)

    def test_memcached(self):
        def use(address):
            def count(_):
                with connect(address) as stream:
                    return [int(ask(stream, b"incr total 1\r\n")) for _ in range(1000)]

            with connect(address) as stream:
                self.assertEqual(ask(stream, b"set total 0 0 1\r\n0\r\n"), b"STORED\r\n")
            seen = sum(in_parallel(count, range(CLIENTS), CLIENTS).values(), [])
            self.assertEqual(sorted(seen), list(range(1, CLIENTS * 1000 + 1)))

        program = installed("memcached")
        self.check_server("memcached", lambda _, address: [program, "-t4", "-s", address], use)

    def test_redis(self):
        # Debian's redis-server is this program under another name, plus a system service.
        program = installed("redis-check-rdb")

        def prepare(folder, address):
            (folder / "redis-server").symlink_to(program)
            options = ["--port", 0, "--unixsocket", address, "--appendonly", "yes"]
            return [folder / "redis-server", *options, "--lazyfree-lazy-user-del", "yes"]

        def use(address):
            client = [installed("redis-cli"), "-s", address]
            load = [installed("redis-benchmark"), "-s", address, "-q", "-n", 5000, "-c", CLIENTS]
            run([*load, "-r", 100000, "sadd", "members", "__rand_int__"])
            run([*client, "bgsave"])
            run([*load, "incr", "total"])
            self.assertEqual(run([*client, "del", "members"]).stdout, "1\n")
            self.assertEqual(run([*client, "get", "total"]).stdout, "5000\n")
            wait_until((address.parent / "dump.rdb").exists, "the forked child to save")

        self.check_server("Redis", prepare, use)

    def test_nginx(self):
        program = installed("nginx")
        page = random.Random(0).randbytes(100_000)

        def prepare(folder, address):
            (folder / "page").write_bytes(page)
            (folder / "nginx.conf").write_text(NGINX_CONFIGURATION.format(address=address))
            return [program, "-p", folder, "-c", "nginx.conf"]

        def use(address):
            def fetch(_):
                with connect(address) as stream:
                    self.assertIn(b" 200 ", ask(stream, b"GET /page HTTP/1.0\r\n\r\n"))
                    self.assertEqual(stream.read().partition(b"\r\n\r\n")[2], page)

            in_parallel(fetch, range(400), CLIENTS)

        self.check_server("nginx", prepare, use)

    def test_mariadb(self):
        program = installed("mariadbd")
        template = self.scratch / "template"
        small = ["--no-defaults", "--innodb-log-file-size=8M", "--innodb-flush-log-at-trx-commit=0"]
        install = [installed("mariadb-install-db"), *small, f"--datadir={template}"]
        run([*install, "--auth-root-authentication-method=normal"], TIMEOUT, **unprivileged())

        def prepare(folder, address):
            data = shutil.copytree(template, folder / "data")
            return [
                program,
                *small,
                f"--datadir={data}",
                f"--socket={address}",
                "--skip-networking",
            ]

        def use(address):
            client = [installed("mariadb"), "--no-defaults", f"--socket={address}", "-uroot", "-N"]

            def query(sql):
                return run(client, TIMEOUT, input=sql).stdout.split()

            def transfer(seed):
                choose = random.Random(seed).sample
                pairs = (sorted(choose(range(1, 21), 2)) for _ in range(1000))
                query("".join(MARIADB_TRANSFER.format(*pair) for pair in pairs))

            query(
                "create database bank; use bank; create table account (id int primary key)"
                " select seq as id, 0 as balance, 0 as credits from seq_1_to_20"
            )
            in_parallel(transfer, range(CLIENTS), CLIENTS)
            totals = query("select sum(balance), sum(credits) from bank.account")
            self.assertEqual(totals, ["0", str(CLIENTS * 1000)])

        self.check_server("MariaDB", prepare, use)
