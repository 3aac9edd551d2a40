"""The host's own resources, the folder of segments, and what grows with time."""

import json
import os
import re
import resource
import shutil

from support import BUILD, COMMAND, LIBRARY, ROOT, finish, host, run
from support.scenarios import ANY_BACKEND, EACH_BACKEND, KINDS, ScenarioCase, Variant

NOBODY = 65534
MIB = 1 << 20
OWN_OUTPUT = "the host's own output\n"
ONE_WAIT = [host("loading"), "one_wait"]
FROM_THE_START = ANY_BACKEND[:2]


class Footprint(ScenarioCase):
    def test_no_descriptor_thread_signal_handler_or_output_is_added(self):
        expected = self.without_library("resources", "footprint")
        self.scenario(
            ["resources", "footprint"],
            ANY_BACKEND,
            lambda outcome: self.assertEqual(outcome.stdout, expected),
        )

    def test_wrong_settings_add_nothing_to_stdout(self):
        outcome = self.launch(ONE_WAIT, Variant("wrong"), SPINSHIM_PERF="wrong")
        self.assertEqual((outcome.stdout, outcome.stderr.count("\n")), (OWN_OUTPUT, 2))

    def test_a_complaint_raises_no_signal(self):
        reader, writer = os.pipe()
        os.close(reader)
        with os.fdopen(writer) as closed_pipe:
            result = run(ONE_WAIT, env=self.preloaded("wrong"), stderr=closed_pipe)
        self.assertEqual((result.stdout, self.report()["contended"]), (OWN_OUTPUT, 1))

    def test_a_limit_on_file_size(self):
        def limit():
            resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))

        result = run(ONE_WAIT, env=self.preloaded(), preexec_fn=limit)
        self.assertIn("File too large", result.stderr)
        with open(self.scratch / "log", "w") as log:
            result = run(ONE_WAIT, env=self.preloaded(), preexec_fn=limit, stderr=log)
        self.assertEqual((result.stdout, os.listdir(self.segments)), (OWN_OUTPUT, []))

    def test_many_threads_under_a_low_limit_on_descriptors(self):
        self.scenario(["resources", "few_descriptors"], ANY_BACKEND, self.brief_waits(128))

    def test_a_host_that_scribbles_on_its_segment_keeps_its_locks(self):
        self.scenario(
            ["resources", "scribbling", *KINDS, "spin_delay"],
            EACH_BACKEND,
            self.brief_waits(1),
            SPINSHIM_SIZE="1",
        )


class Folders(ScenarioCase):
    def with_mounts(self, script, *words):
        """A command that runs a script where nothing else can see what it mounts."""
        command = ["unshare", "--mount", "sh", "-ec", script, "sh", *words]
        if os.geteuid() != 0 or run([*command[:2], "true"], status=None).returncode != 0:
            self.skipTest("it needs a mount namespace")
        return command

    def run_in(self, mount, words, variant):
        """Runs a host with its segment on a file system of its own. $1 is the folder."""
        folder = self.temporary_folder()
        settings = {"SPINSHIM_DIR": folder, "LD_PRELOAD": LIBRARY, **variant.settings()}
        command = self.with_mounts(
            f'{mount} || exit 77; cd "$1"; report=$2; shift 2; env "$@"; '
            'SPINSHIM_DIR=$PWD "$report" report --format json 2>/dev/null || echo null',
            folder,
            COMMAND,
            *(f"{name}={value}" for name, value in settings.items()),
            *words,
        )
        result = run(command, env=self.environment(), status=None)
        if result.returncode == 77:
            self.skipTest(result.stderr)
        self.assertEqual(result.returncode, 0, result.stderr)
        return result.stderr, json.loads(result.stdout)

    def refuses(self, options, cause):
        def check(variant):
            words = [host("loading"), "contests", "normal", "spin"]
            message, profile = self.run_in(f'mount -t tmpfs -o {options} none "$1"', words, variant)
            self.assertRegex(message, rf"\Aspinshim: SPINSHIM_DIR: .*{cause}.*\n\Z")
            self.assertIsNone(profile)

        self.each(FROM_THE_START, check)

    def test_a_read_only_folder(self):
        self.refuses("ro", "Read-only")

    def test_a_folder_that_is_full_from_the_start(self):
        self.refuses("size=16k", "No space")

    def test_a_tmpfs_that_fills_up(self):
        mount = 'mount -t tmpfs -o size=1m none "$1"'

        def check(variant):
            words = [host("resources"), "folder_fills_up", "filler"]
            message, profile = self.run_in(mount, words, variant)
            self.assertEqual(message, "")
            self.assertGreater(profile["dropped"], 0)
            self.assertIn("brief_wait", [site["function"] for site in profile["sites"]])

        self.each(FROM_THE_START, check)

    def test_a_frozen_disk_stalls_nothing(self):
        script = (
            'cd "$1"; mount -t tmpfs none /dev/shm; mkdir disk; mkfs.ext4 -q image 8m >/dev/null; '
            "mount -o loop image disk && fsfreeze -f disk || exit 77; "
            # A process that waits for a frozen disk cannot be killed, so a time-out has to thaw it.
            "(sleep 10; touch stalled; fsfreeze -u disk) >/dev/null 2>&1 & "
            'export SPINSHIM_DIR=$PWD/disk; LD_PRELOAD=$2 "$4" contests normal >/dev/null || :; '
            'fsfreeze -u disk; "$3" report --format json'
        )
        command = self.with_mounts(script, self.scratch, LIBRARY, COMMAND, host("loading"))
        result = finish(self.start(command, env=self.environment()), status=None)
        if result.returncode == 77:
            self.skipTest(result.stderr)
        self.assertFalse((self.scratch / "stalled").exists())
        self.assertGreater(json.loads(result.stdout)["contended"], 0)

    def test_each_folder_on_a_disk_has_its_own_profiles(self):
        script = (
            'cd "$1"; mount -t tmpfs none /dev/shm; mkdir one two; ln -s one link; '
            'count() { SPINSHIM_DIR=$1 "$spinshim" list | grep -c "loading" || :; }; spinshim=$3; '
            'SPINSHIM_DIR=one LD_PRELOAD=$2 "$4" one_wait >/dev/null; count link; count two; '
            'SPINSHIM_DIR=two "$3" run -- "$4" one_wait 2>&1 | grep -c brief_wait >/dev/null; '
            'SPINSHIM_DIR=two "$3" clean >/dev/null; count one; count two; '
            "sleep 0.05; rmdir one; mkdir one; count one"
        )
        disk = self.temporary_folder(BUILD)
        if run(["stat", "-fc%T", disk]).stdout == "tmpfs\n":
            self.skipTest("the build is not on a disk")
        command = self.with_mounts(script, disk, LIBRARY, COMMAND, host("loading"))
        self.assertEqual(run(command, env=self.environment()).stdout.split(), list("10100"))

    def test_no_profile_is_made_if_the_default_folder_is_a_disk_too(self):
        disk = self.temporary_folder(BUILD)
        if run(["stat", "-fc%T", disk]).stdout == "tmpfs\n":
            self.skipTest("the build is not on a disk")
        script = 'mount --bind "$1" /dev/shm; shift; exec env "$@"'
        command = self.with_mounts(script, disk, f"LD_PRELOAD={LIBRARY}", *ONE_WAIT)
        result = run(command, env=self.environment(SPINSHIM_DIR=str(disk)))
        self.assertIn('"/dev/shm": it is not a tmpfs', result.stderr)
        self.assertEqual((result.stdout, os.listdir(disk)), (OWN_OUTPUT, []))

    def test_without_proc_a_seccomp_filter_is_assumed(self):
        words = [host("loading"), "contests", "normal"]
        _, profile = self.run_in("mount -t tmpfs none /proc", words, Variant("native"))
        self.assertIn("seccomp", profile["counters"][0]["reason"])

    def test_a_missing_folder(self):
        missing = str(self.scratch / "missing")
        outcome = self.launch(ONE_WAIT, Variant("mcs"), False, SPINSHIM_DIR=missing)
        self.assertIn("No such file", outcome.stderr)
        self.assertEqual((outcome.stdout, os.listdir(self.scratch)), (OWN_OUTPUT, []))

    def test_stale_files_and_planted_links(self):
        victim = self.scratch / "victim"
        victim.write_text("precious")
        (self.segments / "spinshim.log").touch()
        os.utime(self.segments / "spinshim.log", (0, 0))
        # The shell's pid becomes the host's.
        script = (
            'cd "$SPINSHIM_DIR"; ln -s "$1" spinshim.$$; ln -s "$1" spinshim.$$.00000000; '
            "mkfifo spinshim.$$.00000001; echo stale > spinshim.$$.00000002; "
            'touch -d 2001-01-01 spinshim.$$.00000003; shift; exec env "$@"'
        )
        command = ["sh", "-ec", script, "sh", victim, f"LD_PRELOAD={LIBRARY}", *ONE_WAIT]
        result = run(command, env=self.environment())
        self.assertEqual((result.stdout, result.stderr), (OWN_OUTPUT, ""))
        self.assertEqual((victim.read_text(), self.report()["contended"]), ("precious", 1))
        suffixes = {path.suffix for path in self.segments.iterdir()}
        self.assertLessEqual({".log", ".00000000", ".00000001", ".00000002"}, suffixes)
        self.assertNotIn(".00000003", suffixes)  # left by a program killed at its start

    def test_a_set_uid_program_ignores_the_environment(self):
        library = shutil.copy(LIBRARY, self.scratch)
        script = (
            'mount -t tmpfs none /etc; echo "$1" > /etc/ld.so.preload.new; cp "$2" /etc/host; '
            'chown "$3" /etc/host; chmod 4755 /etc/host; '
            "mv /etc/ld.so.preload.new /etc/ld.so.preload; exec /etc/host secure_execution"
        )
        environment = self.environment(SPINSHIM_BACKEND="wrong")
        result = run(self.with_mounts(script, library, host("resources"), NOBODY), env=environment)
        self.assertEqual((result.stdout, result.stderr), ("secure 1, loaded 1\n", ""))
        self.assertEqual(os.listdir(self.segments), [])
        # The same program, when it stays root's, does obey.
        result = run(self.with_mounts(script, library, host("resources"), 0), env=environment)
        self.assertEqual(result.stdout, "secure 0, loaded 1\n")
        self.assertGreater(self.report()["contended"], 0)


class Bounds(ScenarioCase):
    def stays_flat(self, scenario, count):
        def check(outcome):
            address_space, memory, descriptors = map(int, outcome.stdout.split())
            # In kB. There are 16 sets of counters, which threads take up one after another.
            self.assertLessEqual(address_space, 256)
            self.assertLessEqual(memory, 32)
            self.assertEqual(descriptors, 0)
            self.assertEqual(outcome.waits(function="instant_wait"), count)

        self.scenario(["lifetimes", scenario, count], ANY_BACKEND, check)

    def test_lock_lifetimes(self):
        self.stays_flat("many_locks", 1_000_000 if self.exhaustive else 50_000)

    def test_threads(self):
        self.stays_flat("many_threads", 10_000)

    def test_forks(self):
        self.stays_flat("many_forks", 10_000 if self.exhaustive else 500)

    def leftovers(self, count, command, **settings):
        """The number of files, and their MiB, after a script has run a command so many times."""
        script = 'n=$1; shift; while [ $((n -= 1)) -ge 0 ]; do "$@" >/dev/null; done'
        run(["sh", "-ec", script, "sh", count, *command], 600, env=self.preloaded(**settings))
        files = [path.stat() for path in self.segments.iterdir()]
        return len(files), sum(file.st_blocks for file in files) * 512 / MIB

    def test_short_commands_leave_little(self):
        for count, name in ((10_000 if self.exhaustive else 2000, ""), (100, "inherited")):
            files, size = self.leftovers(count, [shutil.which("true")], SPINSHIM_NAME=name)
            self.assertTrue(0 < files <= 32 and size <= 32, (files, size))

    def test_finished_profiles_with_contention_stay_within_the_limits(self):
        header = (ROOT / "profile/folder.h").read_text()
        limits = {name: int(value) for name, value in re.findall(r"KEEP_(\w+) = (\d+)", header)}
        # A start prunes before it adds its own, and the script has one too.
        self.assertEqual(self.leftovers(60, ONE_WAIT)[0], limits["FINISHED"] + 2)
        for path in self.segments.iterdir():
            with open(path, "r+b") as file:
                os.posix_fallocate(file.fileno(), 0, 4 * MIB)
        self.assertLessEqual(self.leftovers(1, ONE_WAIT)[1], limits["FINISHED_MIB"] + 1)
