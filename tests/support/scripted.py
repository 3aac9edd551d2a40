"""A test case around tests/hosts/scripted.c, which waits as it is told."""

import select
import subprocess

from . import ROOT, TIMEOUT, Case, host, run

SCRIPTED = host("scripted")
SOURCE = ROOT / "tests" / "hosts" / "scripted.c"


def line_of(comment, source=SOURCE):
    lines = source.read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if comment in line)


def site_in(report, function):
    (site,) = [s for s in report["sites"] if s["function"] == function and s["contended"]]
    return site


class ScriptedCase(Case):
    def record(self, *steps, program=SCRIPTED, **settings):
        """Runs the steps to their end; returns the pid."""
        return int(run([program, *steps], env=self.preloaded(**settings)).stdout.split()[0])

    def begin(self, program=SCRIPTED, prefix=(), **settings):
        """A running host that takes its steps from tell()."""
        command = [*prefix, "env", *(f"{k}={v}" for k, v in self.shim(**settings).items()), program]
        process = self.start(command, env=self.environment(), stdin=subprocess.PIPE)
        self.tell(process, "flush:0:0")
        return process

    def shim(self, **settings):
        plain = self.environment()
        return {k: v for k, v in self.preloaded(**settings).items() if plain.get(k) != v}

    def tell(self, process, step):
        """Returns the pid of the process that took the step, once it has."""
        process.stdin.write(f"{step}\n")
        process.stdin.flush()
        self.assertTrue(select.select([process.stdout], [], [], TIMEOUT)[0], f"{step} hung")
        return int(process.stdout.readline())

    def segment(self):
        (path,) = self.segments.iterdir()
        return path

    def refusal(self, *arguments, status=1, **options):
        """The message of a command that must fail, and print nothing else."""
        result = self.spinshim(*arguments, status=status, **options)
        self.assertEqual(result.stdout, "")
        return result.stderr
