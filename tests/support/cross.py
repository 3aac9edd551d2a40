"""The other CPUs: building for them with Debian's toolchains, and running under qemu-user."""

import os
import shutil
import unittest
from dataclasses import dataclass
from pathlib import Path

from . import BUILD, ROOT, debian
from .cache import cached
from .installing import make


@dataclass(frozen=True)
class Cpu:
    name: str
    triplet: str
    debian_name: str

    @property
    def compiler(self):
        return f"{self.triplet}-gcc"

    @property
    def build(self):
        return BUILD / "cross" / self.name

    @property
    def library(self):
        return self.build / "libspinshim.so"

    def require_tools(self):
        for tool in (self.compiler, f"qemu-{self.name}"):
            if not shutil.which(tool):
                raise unittest.SkipTest(f"needs {tool}")

    def runtime_packages(self):
        """What the library loads, by the names of this release."""
        wanted = debian.dependencies(self.debian_name, "libcapstone-dev", "libgcc-s1")
        return [name for name in wanted if name.startswith("lib") and not name.endswith("-dev")]

    def root(self):
        """A folder with this CPU's glibc and Capstone."""

        def fill(folder):
            debian.unpack(self.debian_name, self.runtime_packages(), folder)

        return cached(f"root-{self.name}", [Path(shutil.which(self.compiler))], fill)

    def make(self, *targets):
        """Builds files of the build folder, with warnings as errors."""
        build = os.path.relpath(self.build, ROOT)
        settings = [f"BUILD={build}", f"CC={self.compiler}", "CPPFLAGS="]
        settings += ["CFLAGS=-O2 -g", "LDFLAGS=", "WERROR=-Werror"]
        make("--silent", *settings, *(f"{build}/{target}" for target in targets))

    def emulator(self, root, library):
        """To put before a command. The preload is the guest's alone: qemu itself cannot load it."""
        # With GLib's own allocator, qemu 7 can hang in a child that is forked while a thread ends.
        qemu = ["env", "G_SLICE=always-malloc", f"qemu-{self.name}"]
        return [*qemu, "-L", root, "-E", f"LD_PRELOAD={library}"]


AARCH64 = Cpu("aarch64", "aarch64-linux-gnu", "arm64")
PPC64LE = Cpu("ppc64le", "powerpc64le-linux-gnu", "ppc64el")
