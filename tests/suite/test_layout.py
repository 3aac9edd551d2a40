"""Includes point one way, as docs/design.md draws it."""

import re
import unittest

from support import ROOT

# Each folder, and the others whose headers it may include. A subfolder that has no row of its own
# belongs to its parent.
LIBRARY_BASE = {"backends", "profile"}
READING = {"profile/analysis", "tools/read", "tools/cli", *LIBRARY_BASE}
MAY_INCLUDE = {
    "backends": set(),
    "profile": set(),
    "profile/analysis": LIBRARY_BASE,
    "interpose/platform": LIBRARY_BASE,
    "interpose/record": {"interpose/platform", *LIBRARY_BASE},
    "interpose/hosts": {"interpose/record", "interpose/platform", *LIBRARY_BASE},
    "interpose": {"interpose/hosts", "interpose/record", "interpose/platform", *LIBRARY_BASE},
    "bench": LIBRARY_BASE,
    "extension": {"profile/analysis", *LIBRARY_BASE},
    "tools/cli": LIBRARY_BASE,
    "tools/read": READING,
    "tools/show": READING,
    "tools/experiments": {"bench", *READING},
    "tools/doctor": {"tools/experiments", *READING},
    "tools/commands": {"tools/show", "tools/experiments", "tools/doctor", *READING},
    "tools/without": {"tools/commands", "tools/show", *READING},
    "tools": {"tools/commands", "tools/cli", *LIBRARY_BASE},
}


def folder_of(path):
    return max((name for name in MAY_INCLUDE if path.startswith(f"{name}/")), key=len, default=None)


class Layout(unittest.TestCase):
    def test_includes_point_one_way(self):
        includes = [
            (str(path.relative_to(ROOT)), header)
            for top in {name.split("/")[0] for name in MAY_INCLUDE}
            for path in (ROOT / top).rglob("*.[ch]")
            for header in re.findall(r'^#include "(.*/.*)"', path.read_text(), re.M)
            if (ROOT / header).exists()
        ]
        self.assertGreater(len(includes), 500)
        wrong = [
            (source, header)
            for source, header in includes
            if folder_of(header) not in {folder_of(source), *MAY_INCLUDE[folder_of(source)]}
        ]
        self.assertEqual(wrong, [])
