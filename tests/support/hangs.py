"""A test case that starts programs which get stuck, and asks `spinshim why` about them."""

import json
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import Case, finish, host, kill_group, wait_until

NOBODY = {"user": 65534, "group": 65534, "extra_groups": []}
# Runs a command as root in a container is: without the right to look into another user's processes.
CONTAINED = ["setpriv", "--bounding-set=-sys_ptrace,-sys_admin,-perfmon"]
# LeakSanitizer, in a build that has it, does not work under a tracer.
STRACE = ["strace", "-f", "-E", "LSAN_OPTIONS=detect_leaks=0"]


def functions(thread):
    return [frame["function"] for frame in thread["stack"]]


def states(pid):
    return [
        path.read_text(errors="replace").rpartition(")")[2].split()[0]
        for path in Path(f"/proc/{pid}/task").glob("*/stat")
    ]


class Looking(Case):
    def host_environment(self, **settings):
        return self.environment(**settings)

    def hang(self, mode, *arguments, program=None, **options):
        options.setdefault("env", self.host_environment())
        process = self.start([program or host("hangs"), mode, *arguments], **options)
        self.assertEqual(process.stdout.readline(), "ready\n")
        return process

    def look(self, process, *arguments, **options):
        answer = self.spinshim("why", process.pid, "--format", "json", *arguments, **options)
        return json.loads(answer.stdout)

    def stuck(self, process, count, *arguments, **options):
        """The answer once `count` threads wait: they get there in their own time."""

        def waiting():
            answer = self.look(process, *arguments, **options)
            found = [thread for thread in answer["threads"] if thread["state"] == "waiting"]
            return len(found) == count and (answer, found)

        answer, found = wait_until(waiting, f"{count} waiting threads", 20)
        self.by_id = {thread["thread"]: thread for thread in answer["threads"]}
        return answer, found

    def assert_cycle(self, answer, length):
        [cycle] = answer["cycles"]
        self.assertEqual(len(cycle), length)
        for thread, holder in zip(cycle, cycle[1:] + cycle[:1]):
            self.assertEqual(self.by_id[thread]["holders"], [holder])
        return [self.by_id[thread] for thread in cycle]

    def assert_waits(self, process, waits, cycle=None, **options):
        """`waits` gives each waiter's name with its kind and its holders' names, and `cycle` names."""
        deadline = time.monotonic() + 20
        while True:  # the threads get there in their own time
            answer = self.look(process, **options)
            names = {thread["thread"]: thread["name"] for thread in answer["threads"]}
            found = {
                t["name"]: (t["kind"], t["holders"] and [names[each] for each in t["holders"]])
                for t in answer["threads"]
                if t["state"] == "waiting"
            }
            if found == waits or time.monotonic() > deadline:
                break
        self.assertEqual(found, waits)
        cycles = [{names[member] for member in members} for members in answer["cycles"]]
        self.assertEqual(cycles, [cycle] if cycle else [])
        return answer

    def assert_no_alarm(self, process, **options):
        time.sleep(0.2)  # an earlier look could not fail, but would prove less
        answer = self.look(process, **options)
        kill_group(process)
        self.assertEqual(answer["cycles"], [])
        alarms = [t for t in answer["threads"] if t["state"] == "waiting" or t["likely_holders"]]
        self.assertEqual(alarms, [])

    def holder_of_three(self, mode):
        process = self.hang(mode)
        answer, waiters = self.stuck(process, 3)
        self.assertEqual(answer["cycles"], [])
        for waiter in waiters:
            self.assertEqual((waiter["lock"], functions(waiter)[0]), ("accounts", "handle"))
            self.assertEqual(waiter["holders"], waiters[0]["holders"])
        [holder] = waiters[0]["holders"]
        return process, self.by_id[holder]

    def look_at_healthy(self, looks):
        process = self.hang("healthy", stdin=subprocess.PIPE)
        with ThreadPoolExecutor(4) as pool:
            cycles = list(pool.map(lambda _: self.look(process, "--all")["cycles"], range(looks)))
        self.assertEqual(cycles, [[]] * looks)
        self.assertEqual(finish(process, input="").stdout, "0 signals lost, and a balance of 0\n")
