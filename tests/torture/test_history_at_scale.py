"""A busy server's week, the recorder's cost, and many kills.

HISTORY_SCALE=0.1 runs a tenth of each. The costs are CPU time, so a busy machine does not spoil them.
"""

import os
import random
import resource
import time
from pathlib import Path

from support import run
from support.history import WEEK, HistoryCase

SCALE = float(os.environ.get("HISTORY_SCALE", "1"))

# Ten times in each second, each site waits for a lock that it holds, with a deadline that has passed.
HEADERS = "#include <pthread.h>\n#include <unistd.h>\n"
SITE = """pthread_mutex_t shelf_@;
void stock_shelf_@(void) {
    pthread_mutex_trylock(&shelf_@);
    pthread_mutex_timedlock(&shelf_@, &(struct timespec){1, 0});
}
"""
MAIN = "int main(void) { for (;; usleep(100000)) { @ } }"


def children_cpu():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def process_cpu(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


class HistoryAtScale(HistoryCase):
    def test_a_week(self):
        """HISTORY_STEP=1 writes every second of it, which takes hours, and not just its last hour."""
        step = int(os.environ.get("HISTORY_STEP", "60"))
        seconds, last = int(WEEK * SCALE), int(3600 * SCALE)
        truth = self.simulate(seconds, step, last, 200, 2000, mib=400, timeout=6 * 3600)
        whole = self.between("postgres", f"@{truth['from']}")
        self.assertEqual((whole["contended"], whole["wait_ns"]), (truth["waits"], truth["wait_ns"]))
        self.assertEqual(whole["incidents"][0]["lock"], "PileUp")
        costs = []
        for _ in range(20):
            since = random.randrange(truth["from"], truth["until"] - last)
            until = truth["until"] - random.randrange(last)
            before = children_cpu()
            self.spinshim("report", "postgres", f"--since=@{since}", f"--until=@{until}")
            costs.append(children_cpu() - before)
        size = self.file.stat().st_size
        print(f"count: {size / 1e6:.0f} MB; slowest range {max(costs):.2f} s of CPU;",
              f"writing takes {truth['cpu_share']:.2%} of a CPU")
        self.assertLess(size, 500e6)
        self.assertLess(max(costs), 1)

    def cost_of_recording(self, sites):
        source = self.scratch / "shop.c"
        functions = "".join(SITE.replace("@", str(n)) for n in range(sites))
        calls = "".join(f"stock_shelf_{n}();" for n in range(sites))
        source.write_text(HEADERS + functions + MAIN.replace("@", calls))
        run(["cc", "-g", "-pthread", "-o", self.scratch / "shop", source])
        recorder = self.record()
        program = self.night(self.scratch / "shop", SPINSHIM_NAME=f"shop{sites}")
        time.sleep(3)
        began, cpu = time.monotonic(), process_cpu(recorder.pid)
        time.sleep(max(20, 120 * SCALE))
        share = (process_cpu(recorder.pid) - cpu) / (time.monotonic() - began)
        peak = int(Path(f"/proc/{recorder.pid}/status").read_text().split("VmHWM:")[1].split()[0])
        self.stop(recorder)
        program.kill()
        self.assertEqual(len(self.between(f"shop{sites}", "1h")["sites"]), sites)
        print(f"count: {sites} sites take {share:.2%} of a CPU and {peak / 1000:.0f} MB")
        return share, peak * 1024

    def test_the_cost_of_recording_a_real_program(self):
        few, many = self.cost_of_recording(200), self.cost_of_recording(2000)
        self.assertLess(few[0], 0.02)
        self.assertLess(few[1], 100e6)
        for small, large in zip(few, many):
            self.assertLessEqual(large, 10 * small)

    def test_kills(self):
        whole = self.kill_recorders(int(200 * SCALE))
        print(f"count: {whole['contended']} waits were recorded between the kills")
