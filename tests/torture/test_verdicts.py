"""Debian's stripped servers get a true headline: nothing when idle, and their own locks when not."""

import subprocess
import time

from support import finish, run, wait_until
from support.postgres import unprivileged
from support.torture import in_parallel, tell
from test_programs import NGINX_CONFIGURATION, connect, installed
from test_runtimes import TIMEOUT, RuntimeCase, ServerCase

HAPROXY_CONFIGURATION = """
global
    nbthread 4
defaults
    mode http
    timeout client 5s
frontend front
    bind unix@{address}
    http-request return status 200
"""


def waited_ns(report, **wanted):
    return sum(site["wait_ns"] for site in report["sites"] if wanted.items() <= site.items())


class Servers(ServerCase):
    def test_idle_redis(self):
        (self.scratch / "redis-server").symlink_to(installed("redis-check-rdb"))
        options = ["--port", 0, "--unixsocket", self.address, "--io-threads", 4]
        self.check_idle("Redis", [self.scratch / "redis-server", *options])
        self.assertEqual(self.report("subject")["ongoing"][0]["class"], "idle")

    def test_idle_haproxy(self):
        (self.scratch / "haproxy.cfg").write_text(HAPROXY_CONFIGURATION.format(address=self.address))
        self.check_idle("HAProxy", [installed("haproxy"), "-db", "-f", "haproxy.cfg"])

    def test_nginx_workers_that_share_a_zone_contend(self):
        zone = "limit_req_zone $request_id zone=all:8m rate=100000r/s; limit_req zone=all;"
        configuration = NGINX_CONFIGURATION.format(address=self.address).replace("aio threads;", "")
        configuration = configuration.replace("access_log off;", f"access_log off; {zone}")
        configuration = configuration.replace("error_log stderr", "error_log /dev/null")
        (self.scratch / "nginx.conf").write_text(configuration.replace("processes 2", "processes 8"))
        self.check_idle("nginx", [installed("nginx"), "-p", self.scratch, "-c", "nginx.conf"])

        def fetch(_):
            with connect(self.address) as stream:
                stream.write(b"HEAD /none HTTP/1.1\r\nHost: a\r\n\r\n" * 500)
                stream.write(b"HEAD /none HTTP/1.0\r\n\r\n")
                stream.flush()
                stream.read()

        def shared_lock_sites():
            in_parallel(fetch, range(64), 16)
            return [site for site in self.report("subject")["sites"] if site["kind"] == "sem"]

        sites = wait_until(shared_lock_sites, "a wait for the zone")
        self.assertEqual({(site["class"], site["via"]) for site in sites}, {("contention", "ngx_shmtx_lock")})

    def test_mariadbs_row_and_metadata_locks(self):
        options = ["--no-defaults", "--innodb-log-file-size=8M", f"--datadir={self.scratch}/data"]
        install = [installed("mariadb-install-db"), *options]
        run([*install, "--auth-root-authentication-method=normal"], TIMEOUT, **unprivileged())
        environment = self.preloaded(LD_PRELOAD=str(self.library), SPINSHIM_NAME="subject")
        command = [installed("mariadbd"), *options, f"--socket={self.address}", "--skip-networking"]
        self.serve(command, env=environment, **unprivileged())
        client = [installed("mariadb"), "--no-defaults", f"--socket={self.address}", "-uroot", "-Nn"]

        def status(name):
            return int(run([*client, "-e", f"show global status like '{name}'"]).stdout.split()[1])

        def block(first, statement, count):
            holder = self.start([*client, "sbtest"], stdin=subprocess.PIPE)
            holder.stdin.write(f"begin; {first}; select 'held';\n")
            holder.stdin.flush()
            holder.stdout.readline()
            return [holder, *(self.start([*client, "sbtest", "-e", statement]) for _ in range(count))]

        load = [installed("sysbench"), "oltp_read_write", f"--mysql-socket={self.address}"]
        load += ["--mysql-user=root", "--table-size=100"]
        run([*client, "-e", "create database sbtest"])
        run([*load, "prepare"], TIMEOUT)
        update = "update sbtest1 set k = k + 1 where id = 1"
        sessions = block(update, update, 8)
        wait_until(lambda: status("innodb_row_lock_current_waits") == 8, "the queue")
        window = self.report("subject", "--interval", "2s")
        self.assertAlmostEqual(window["wait_ns"] / window["duration_ns"], 8, delta=0.2)
        self.assertRegex(self.spinshim("report", "subject").stdout, r"(?m)^ +1 .* under handler::ha_")
        for session in sessions:
            finish(session)

        run([*load, "--threads=16", "--time=3", "run"], TIMEOUT)
        report = self.report("subject")
        rows_ns = waited_ns(report, lock_name="row or page lock", **{"class": "contention"})
        ratio = rows_ns / 1e6 / status("innodb_row_lock_time")
        tell(f"MariaDB: row waits are {ratio:.3f} of Innodb_row_lock_time, and all contention {report['wait_ns'] / rows_ns:.3f} of them; {waited_ns(report, **{'class': 'unknown'}) / 1e9:.2f} s unknown")
        self.assertAlmostEqual(ratio, 1, delta=0.15)

        sessions = block("select k from sbtest1 where id < 0", "alter table sbtest1 comment 'x'", 1)

        def oldest_ns():
            ongoing = self.report("subject")["ongoing"]
            return max((wait["age_ns"] for wait in ongoing if wait["lock"] == "metadata lock"), default=0)

        wait_until(lambda: oldest_ns() > 2.5e9, "a wait of several slices", 15)
        for session in sessions:
            finish(session)
        sites = self.report("subject")["sites"]
        self.assertGreater(max(s["max_ns"] for s in sites if s["lock"] == "metadata lock"), 2.5e9)
        time.sleep(1)
        self.assert_idle("MariaDB after its load")


class Libraries(RuntimeCase):
    def test_tkrzws_locks_spin_and_yield(self):
        command = [installed("tkrzw_dbm_perf"), "sequence", "--dbm", "baby", "--iter", 30000]
        report = self.profile(*command, "--threads", 8)[1]
        self.assertEqual(self.top(report)[:2], ("contention", "yield"))
        self.assertRegex(report["sites"][0]["function"], "^tkrzw::")
