"""PostgreSQL's own regression and isolation suites, from the distribution's source package."""

import re
import shutil
import tempfile
from pathlib import Path

from support import debian, run
from support.postgres import Server, build_extension, default_major, hand_over, reachable, unprivileged
from support.postgres_case import PostgresCase, sites_of
from support.torture import VARIANTS, check_each, tell

SETTINGS = {"max_prepared_transactions": 10}
LOADINGS = ("LD_PRELOAD", "shared_preload_libraries", "session_preload_libraries")
SWAPPED = {"SPINSHIM_BACKEND": "adaptive", "SPINSHIM_RULES": "adaptive --kind lwlock"}
REGRESSION = ("regress", "pg_regress", "parallel_schedule")
ISOLATION = ("isolation", "pg_isolation_regress", "isolation_schedule")
SUITE_TIMEOUT = 1200
# Version 15 prints "name ... ok"; later ones print "ok 7 + name".
RESULT = re.compile(r"^(?:test|    ) (\S+) +\.\.\. ok|^ok \d+ +[-+] (\S+)", re.MULTILINE)


class PostgresSuites(PostgresCase):
    @classmethod
    def setUpClass(cls):
        """Expected outputs change between minor versions, so the server is the source's own."""
        major = default_major()
        suites = ("src/test/regress", "src/test/isolation")
        source, cls.version = debian.upstream_source(f"postgresql-{major}", *suites)
        cls.sources = source / "src/test"
        root = Path(tempfile.mkdtemp(prefix="spinshim-suites-", dir="/tmp"))
        cls.addClassCleanup(shutil.rmtree, root)
        names = ("postgresql", "postgresql-client", "postgresql-server-dev")
        packages = [f"{name}-{major}={cls.version}" for name in names]
        debian.unpack(run(["dpkg", "--print-architecture"]).stdout.strip(), packages, root)
        cls.home = root / "usr/lib/postgresql" / major
        headers = [root / "usr/include/postgresql" / major / "server", "/usr/include/postgresql"]
        module = cls.home / "lib/regress.so"
        build_extension(module, headers, source=cls.sources / "regress/regress.c")
        module.chmod(0o755)

    def passing(self, variant, suite, driver, schedule):
        """The names of the tests that pass, and the differences of those that do not."""
        settings = dict(SETTINGS)
        environment = {} if variant == "stock" else self.shim(**VARIANTS.get(variant, SWAPPED))
        if variant in LOADINGS[1:]:
            settings[variant] = reachable(environment.pop("LD_PRELOAD"), self.scratch)
        with Server(environment, bindir=self.home / "bin", settings=settings) as server:
            folder = shutil.copytree(self.sources / suite, server.folder / suite)
            hand_over(folder)
            command = [
                self.home / "lib/pgxs/src/test" / suite / driver,
                f"--bindir={server.bindir}",
            ]
            command += [f"--dlpath={self.home}/lib", f"--schedule={schedule}"]
            output = run(
                command,
                env=server.client_environment(),
                timeout=SUITE_TIMEOUT,
                status=None,
                **{**unprivileged(), "cwd": folder},
            )
            self.assertNotRegex(server.log(), "PANIC|terminated by signal")
            if environment:
                report = self.report(server.pid)
                self.assert_attached(report)
                if suite == "regress":  # the other runs one step at a time
                    swapped = any(site["spins"] for site in sites_of(report, "lwlock"))
                    self.assertEqual(swapped, variant in LOADINGS)
            differences = folder / "regression.diffs"
            details = differences.read_text(errors="replace") if differences.exists() else ""
        return {old or new for old, new in RESULT.findall(output.stdout)}, details + output.stderr

    def compare(self, variants, suite, driver, schedule, workers):
        lines = re.findall("^test: (.*)", (self.sources / suite / schedule).read_text(), re.M)
        names = set(" ".join(lines).split())

        def run_suite(variant):
            return self.passing(variant, suite, driver, schedule)

        results = check_each(self, run_suite, ["stock", *variants], workers)
        title = f"PostgreSQL {self.version} {suite}"
        stock, details = results.pop("stock")
        tell(f"{title}: {len(stock)} of {len(names)} pass without the shim")
        tell(f"{title}: left out: {' '.join(sorted(names - stock)) or 'none'}")
        self.assertGreater(len(stock), 0.95 * len(names), details[:5000])
        for variant, (passed, details) in results.items():
            tell(f"{title}: {len(stock & passed)} of {len(stock)} pass under {variant}")
            with self.subTest(variant):
                self.assertEqual(stock - passed, set(), details[:20000])

    def test_regression_suite(self):
        self.compare(VARIANTS, *REGRESSION, workers=2)

    def test_isolation_suite(self):
        self.compare(VARIANTS, *ISOLATION, workers=4)

    def test_regression_with_lwlocks_swapped(self):
        self.compare(LOADINGS, *REGRESSION, workers=2)

    def test_isolation_with_lwlocks_swapped(self):
        self.compare(LOADINGS, *ISOLATION, workers=4)
