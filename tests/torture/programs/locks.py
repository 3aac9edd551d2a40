"""locks.py gil|lock|pool: threads compete for the GIL or a lock, or a pool gets a job now and then."""

import queue
import sys
import threading
import time

THREADS = 4
shared = threading.Lock()
jobs = queue.Queue()


def gil():
    end = time.monotonic() + 1
    while time.monotonic() < end:
        sum(range(1000))


def lock():
    for _ in range(100):
        with shared:
            time.sleep(0.002)
        time.sleep(0.0005)


def pool():
    while jobs.get():
        pass


threads = [threading.Thread(target=globals()[sys.argv[1]]) for _ in range(THREADS)]
for thread in threads:
    thread.start()
if sys.argv[1] == "pool":
    for job in [True] * 50 + [False] * THREADS:
        time.sleep(0.02)
        jobs.put(job)
for thread in threads:
    thread.join()
