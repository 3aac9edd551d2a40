"""A test case that starts PostgreSQL under the library."""

from . import LIBRARY, Case, wait_until
from .postgres import Server


def sites_of(report, kind, function=None):
    return [
        site
        for site in report["sites"]
        if site["kind"] == kind and site["contended"] and function in (None, site["function"])
    ]


class PostgresCase(Case):
    def shim(self, **settings):
        """What a server's environment needs to load the library."""
        return {"LD_PRELOAD": str(LIBRARY), "SPINSHIM_DIR": str(self.segments), **settings}

    def server(self, environment, **options):
        """A running server that is removed when the test ends."""
        server = Server(environment, **options)
        self.addCleanup(server.close)
        return server.start()

    def start_client(self, server, command):
        return self.start(command, env=server.client_environment())

    def assert_attached(self, report):
        hooks = {hook["symbol"]: hook for hook in report["hooks"]}
        for symbol in ("s_lock", "perform_spin_delay"):
            self.assertTrue(hooks[symbol]["attached"], hooks[symbol])

    def load_until_contended(self, server, script, function, clients=8):
        """Repeats a short load until `function` has waited for a spinlock; returns the report."""
        for _ in range(30):
            server.pgbench(f"--client={clients}", "--time=1", script=script)
            report = self.report(server.pid)
            self.assert_attached(report)
            if sites_of(report, "s_lock", function):
                return report
        raise AssertionError(f"no s_lock wait in {function}: {report['sites']}")

    def assert_counting_is_exact(self, server, clients=8, transactions=20, times=20000):
        before = int(server.psql("select count_under_spinlock(0)"))
        script = f"select count_under_spinlock({times})"
        server.pgbench(f"--client={clients}", f"--transactions={transactions}", script=script)
        after = int(server.psql("select count_under_spinlock(0)"))
        self.assertEqual(after - before, clients * transactions * times)

    def plant_wait(self, server, waiters, hold_ms):
        """Starts a holder of the extension's lock, then waiters; returns their clients."""
        holder = self.start_client(server, server.psql_command(f"select hold_spinlock({hold_ms})"))
        wait_until(lambda: server.psql("select spinlock_is_held()") == "t", "the lock to be held")
        wait = server.psql_command("select count_under_spinlock(1)")
        return [holder, *(self.start_client(server, wait) for _ in range(waiters))]
