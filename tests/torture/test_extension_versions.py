"""The tests of loading and of the views, on each major version that conda-forge builds."""

from suite import test_extension
from support import conda


def on_version(case, major):
    def set_up(self):
        case.setUp(self)
        self.bindir = conda.postgres_bindir(major)

    return type(f"{case.__name__}{major}", (case,), {"setUp": set_up, "__module__": __name__})


globals().update(
    (made.__name__, made)
    for major in (14, 16, 17, 18)
    for made in (on_version(test_extension.Loading, major), on_version(test_extension.Views, major))
)
