"""What the tests of installing and packaging share."""

import json

from . import ROOT, clean_environment, run
from .postgres import WAL_POSITION, Server
from .postgres_case import PostgresCase


def make(*arguments, folder=ROOT, **options):
    """A make of its own, without the flags of the one that runs the tests."""
    inherited = ("MAKEFLAGS", "MFLAGS", "MAKELEVEL", "PREFIX", "DESTDIR", "BUILD")
    environment = {key: value for key, value in clean_environment().items() if key not in inherited}
    command = ["make", "--no-print-directory", "--jobs=2", *arguments]
    return run(command, cwd=folder, env=environment, timeout=600, **options)


def files_under(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


class InstallCase(PostgresCase):
    def assert_finds_its_parts(self, command, library):
        options = {"env": self.environment(), "cwd": "/"}
        mapped = run([command, "run", "--", "cat", "/proc/self/maps"], **options).stdout
        self.assertIn(str(library), mapped)
        bench = [command, "bench", "-b", "ttas", "--threads", 2, "--time", "20ms", "--rounds", 1]
        self.assertIn("ttas", run([*bench, "--format", "csv"], **options).stdout)

    def assert_profiles_postgres(self, command, library):
        def report(pid):
            arguments = [command, "report", "--format=json", pid]
            return json.loads(run(arguments, env=self.environment(), cwd="/").stdout)

        self.report = report
        with Server(self.shim(LD_PRELOAD=str(library))) as server:
            self.load_until_contended(server, WAL_POSITION, "GetXLogInsertRecPtr")
