"""Includes point one way, as docs/design.md draws it."""

import re
import unittest

from support import ROOT

# Each folder, and the others whose headers it may include. A subfolder that has no row of its own
# belongs to its parent.
LIBRARY_BASE = {"backends", "profile"}
# Each room of the command may include those before it.
ROOMS = [
    f"tools/{name}"
    for name in "cli model proc symbols segment stacks store target postgres sampler metrics "
    "history show why serve experiments doctor commands without".split()
]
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
    **{
        room: {"bench", "profile/analysis", *LIBRARY_BASE, *ROOMS[:index]}
        for index, room in enumerate(ROOMS)
    },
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

    def test_only_one_room_reads_proc(self):
        """The others may name their own program and descriptors, which takes no parsing."""
        reading = re.compile(
            r'"/proc(?!/self/(exe|fd/%d)")(/[^" ]*)?"|\bproc_(read|number)\(|open\w*\(proc_path'
        )
        rooms = {
            folder_of(str(path.relative_to(ROOT)))
            for path in (ROOT / "tools").rglob("*.[ch]")
            if reading.search(path.read_text())
        }
        self.assertEqual(rooms, {"tools/proc"})
