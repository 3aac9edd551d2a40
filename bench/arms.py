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
    launcher: tuple[str, ...] = ()  # a command that starts the program

    def having(self, name: str, **settings: str) -> "Arm":
        return Arm(f"{self.name}, {name}", {**self.environment, **settings})


def preloaded(words: str, library: Path = LIBRARY, name: str = "") -> Arm:
    """`words` is a backend and any settings, such as `native SPINSHIM_STACKS=on`."""
    backend, *settings = shlex.split(words) or [""]
    environment = {"LD_PRELOAD": str(library), "SPINSHIM_BACKEND": backend}
    for setting in settings:
        variable, _, value = setting.partition("=")
        environment[variable] = value
    return Arm(name or words, environment)


def peer(name: str, program: str, lock: str) -> Arm:
    return Arm(name, program=BUILD / "peers" / program, lock=lock)


STOCK = Arm("stock")
SPIN_THEN_PARK = Arm("spin-then-park", {"LD_PRELOAD": str(BUILD / "peers" / "spin_then_park.so")})
MUTEXES = (
    Arm("glibc adaptive", lock="adaptive-mutex"),
    peer("nsync", "nsync", "nsync"),
    peer("Abseil", "abseil", "abseil"),
    SPIN_THEN_PARK,
)
SPINLOCKS = (
    peer("CK back-off", "ck", "ck-backoff"),
    peer("CK ticket", "ck", "ck-ticket"),
    peer("CK MCS", "ck", "ck-mcs"),
)
