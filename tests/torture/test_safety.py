"""The short tier's scenarios again, under every backend and setting and at their full counts."""

import importlib

from support import ROOT, host
from support.installing import make
from support.scenarios import ScenarioCase, Variant

for path in sorted(ROOT.glob("tests/suite/test_safety_*.py")):
    globals().update(
        (name, type(name, (case,), {"exhaustive": True, "__module__": __name__}))
        for name, case in vars(importlib.import_module(f"suite.{path.stem}")).items()
        if isinstance(case, type) and ScenarioCase in case.__bases__
    )


class Builds(ScenarioCase):
    def test_link_time_optimisation_keeps_the_symbol_versions(self):
        make("--silent", f"BUILD={self.scratch}", "CFLAGS=-O2 -flto", "library")
        self.scenario(
            ["loading", "plugin", host("libold_condvar.so")],
            [Variant("adaptive", "live")],
            LD_PRELOAD=str(self.scratch / "libspinshim.so"),
        )
