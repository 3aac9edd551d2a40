"""What is compared: the program alone, under the library, or with another lock."""

import shlex
from dataclasses import dataclass, field
from pathlib import Path

from tests.support import BUILD, LIBRARY

WORKER = BUILD / "spinshim-bench"


@dataclass(frozen=True, eq=False)
class Arm:
    name: str
    environment: dict[str, str] = field(default_factory=dict)
    program: Path = WORKER
    lock: str = "mutex"


def preloaded(words: str, library: Path = LIBRARY, label: str = "") -> Arm:
    """`words` is a backend and any settings, such as `native SPINSHIM_STACKS=on`."""
    backend, *settings = shlex.split(words)
    environment = {"LD_PRELOAD": str(library), "SPINSHIM_BACKEND": backend}
    for setting in settings:
        name, _, value = setting.partition("=")
        environment[name] = value
    return Arm(f"{words} {label}".strip(), environment)


def peer(program: str, lock: str) -> Arm:
    return Arm(lock, program=BUILD / "peers" / program, lock=lock)


STOCK = Arm("stock")
PEERS = (
    Arm("glibc-adaptive", lock="adaptive-mutex"),
    peer("nsync", "nsync"),
    peer("abseil", "abseil"),
    peer("ck", "ck-backoff"),
)
# With many more threads than cores these take seconds just to drain their queue after a pass.
FIFO_PEERS = (peer("ck", "ck-ticket"), peer("ck", "ck-mcs"))
