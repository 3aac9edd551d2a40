"""The short tier's scenarios again, under every backend and setting and at their full counts."""

import importlib

from support import ROOT
from support.scenarios import ScenarioCase

for path in sorted(ROOT.glob("tests/suite/test_safety_*.py")):
    globals().update(
        (name, type(name, (case,), {"exhaustive": True, "__module__": __name__}))
        for name, case in vars(importlib.import_module(f"suite.{path.stem}")).items()
        if isinstance(case, type) and ScenarioCase in case.__bases__
    )
