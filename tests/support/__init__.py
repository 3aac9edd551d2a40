"""What the tests share: where things are, and how to run programs that may hang."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
import time
import unittest
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("SPINSHIM_BUILD", ROOT / "build"))
LIBRARY = BUILD / "libspinshim.so"
COMMAND = BUILD / "spinshim"
BACKENDS = ("native", "tas", "ttas", "backoff", "futex", "ticket", "mcs", "cna", "adaptive")
EVERYTHING_ON = {
    "SPINSHIM_PROFILE": "full",
    "SPINSHIM_STACKS": "on",
    "SPINSHIM_UNWINDER": "libunwind",
    "SPINSHIM_PERF": "task-clock,page-faults",
}
TIMEOUT = 60


def host(name):
    """The built form of tests/hosts/NAME.c."""
    return BUILD / "tests" / "hosts" / name


def kill_group(process):
    """Ends a process that start() or run() began, and all its children."""
    try:
        os.killpg(process.pid, signal.SIGKILL)
    except ProcessLookupError:
        pass
    process.wait()
    for pipe in (process.stdin, process.stdout, process.stderr):
        if pipe:
            pipe.close()


def spawn(arguments, **options):
    options = {
        "stdin": subprocess.DEVNULL,
        "stdout": subprocess.PIPE,
        "stderr": subprocess.PIPE,
        "errors": "replace",
        **options,
    }
    return subprocess.Popen([str(word) for word in arguments], start_new_session=True, **options)


def finish(process, timeout=TIMEOUT, status=0, input=None):
    """Waits for a process, with SIGKILL at the time-out. `status=None` accepts any."""
    try:
        out, err = process.communicate(input, timeout)
    except subprocess.TimeoutExpired as expired:
        kill_group(process)
        raise AssertionError(
            f"{process.args} hung for {timeout} s\n{expired.stdout}\n{expired.stderr}"
        ) from None
    except BaseException:
        kill_group(process)
        raise
    if status is not None and process.returncode != status:
        raise AssertionError(
            f"{process.args} gave status {process.returncode}, not {status}\n{out}\n{err}"
        )
    return subprocess.CompletedProcess(process.args, process.returncode, out, err)


def run(arguments, timeout=TIMEOUT, status=0, input=None, **options):
    if input is not None:
        options["stdin"] = subprocess.PIPE
    return finish(spawn(arguments, **options), timeout, status, input)


def wait_until(condition, what, timeout=TIMEOUT):
    """Polls until `condition()` gives something true, and returns that."""
    deadline = time.monotonic() + timeout
    while not (found := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"gave up waiting for {what}")
        time.sleep(0.02)
    return found


class Imprecise(AssertionError):
    """A measurement is outside its tolerance. run.py repeats a test that has no other fault."""


@contextmanager
def tolerance():
    """For assertions that a machine can spoil by stopping a thread at the wrong moment.

    A name, or a count that the test has arranged, is right in every run and stays outside.
    """
    try:
        yield
    except AssertionError as error:
        raise Imprecise(error).with_traceback(error.__traceback__) from None


def stolen_ns():
    """The time for which a hypervisor has kept this machine's CPUs from running."""
    ticks = int(Path("/proc/stat").read_text().split()[8])
    return ticks * 10**9 // os.sysconf("SC_CLK_TCK")


def clean_environment():
    return {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("SPINSHIM_", "PG", "DEBUGINFOD_")) and name != "LD_PRELOAD"
    }


class Case(unittest.TestCase):
    """A test with a scratch folder, and a folder of segments, of its own."""

    def setUp(self):
        self.scratch = self.temporary_folder()
        self.segments = self.temporary_folder("/dev/shm")

    def assertAlmostEqual(self, *arguments, **options):
        with tolerance():
            super().assertAlmostEqual(*arguments, **options)

    # These two would pass on a figure that is null.
    def assertFalse(self, expr, msg=None):
        self.assertIsNotNone(expr, "if None is right, use assertIsNone")
        super().assertFalse(expr, msg)

    def assertNotEqual(self, first, second, msg=None):
        self.assertIsNotNone(first, msg)
        super().assertNotEqual(first, second, msg)

    def temporary_folder(self, parent=None):
        folder = Path(tempfile.mkdtemp(prefix="spinshim-test-", dir=parent))
        folder.chmod(0o1777)  # servers run as another user when the tests run as root
        self.addCleanup(shutil.rmtree, folder, ignore_errors=True)
        return folder

    def environment(self, **settings):
        """For the command: no preload, and this test's segments."""
        return {**clean_environment(), "SPINSHIM_DIR": str(self.segments), **settings}

    def preloaded(self, backend="", **settings):
        """For a host."""
        return self.environment(
            **{"LD_PRELOAD": str(LIBRARY), "SPINSHIM_BACKEND": backend, **settings}
        )

    def start(self, arguments, **options):
        """Starts a process that is killed, with its children, when the test ends."""
        process = spawn(arguments, **options)
        self.addCleanup(kill_group, process)
        return process

    def spinshim(self, *arguments, **options):
        options.setdefault("env", self.environment())
        return run([COMMAND, *arguments], **options)

    def report(self, *arguments):
        return json.loads(self.spinshim("report", "--format", "json", *arguments).stdout)
