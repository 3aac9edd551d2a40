"""Threads that fight over the interpreter's lock, a lock of their own and a queue, with a fork."""

import hashlib
import os
import queue
import sys
import threading

THREADS = 8
ROUNDS = 2000

sys.setswitchinterval(1e-5)
lock = threading.Lock()
digests = queue.Queue(maxsize=4)
total = 0


def work():
    global total
    for _ in range(ROUNDS):
        with lock:
            total += 1
        digests.put(hashlib.sha256(bytes(4096)).digest())  # long enough to let go of the GIL


threads = [threading.Thread(target=work) for _ in range(THREADS)]
for thread in threads:
    thread.start()
if (child := os.fork()) == 0:
    os._exit(7)
received = [digests.get() for _ in range(THREADS * ROUNDS)]
for thread in threads:
    thread.join()
print(total, len(set(received)), os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
