"""One thread holds a Lock for 30 ms and another for 10 ms, in turn, while clients queue."""

import ctypes
import threading
import time

PR_SET_NAME = 15
books = threading.Lock()
closing = threading.Event()


def client():
    while not closing.is_set():
        with books:
            pass
        time.sleep(0.0001)


def holder(name, seconds):
    ctypes.CDLL(None).prctl(PR_SET_NAME, name)  # Python does this itself from 3.14
    with books:
        time.sleep(seconds)


for _ in range(4):
    threading.Thread(target=client).start()
for turn in [(b"slow", 0.03), (b"quick", 0.01)] * 30:
    thread = threading.Thread(target=holder, args=turn)
    thread.start()
    thread.join()
    time.sleep(0.005)
closing.set()
