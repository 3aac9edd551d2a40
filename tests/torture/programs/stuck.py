"""stuck.py MODE: a deadlock between the GIL and a mutex, a holder of the GIL that sleeps, or neither."""

import ctypes
import sys
import threading
import time

releasing = ctypes.CDLL(None)  # its calls let go of the GIL
keeping = ctypes.PyDLL(None)
mutex = ctypes.create_string_buffer(64)
holding = threading.Event()


def name(text):
    releasing.prctl(15, text.encode())


def render():
    name("render")
    releasing.pthread_mutex_lock(mutex)
    holding.set()
    while True:
        time.sleep(0.01)


def compute():
    while True:
        sum(range(1000))


def save():
    name("save")
    print("ready", flush=True)
    if sys.argv[1] == "deadlock":
        keeping.pthread_mutex_lock(mutex)
    if sys.argv[1] == "sleep":
        keeping.sleep(600)
    threading.Thread(target=compute).start()
    compute()


threading.Thread(target=render).start()
holding.wait()
save()
