"""Includes point one way, as docs/design.md draws it."""

import ctypes
import re
import unittest
from collections import defaultdict

from support import BUILD, ROOT, run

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
    "interpose/record/counters": {"interpose/platform", *LIBRARY_BASE},
    "interpose/record": {"interpose/record/counters", "interpose/platform", *LIBRARY_BASE},
    "interpose/hosts": {"interpose/record", "interpose/platform", *LIBRARY_BASE},
    "interpose": {
        *(f"interpose/{name}" for name in ("hosts", "record", "record/counters", "platform")),
        *LIBRARY_BASE,
    },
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


def all_includes():
    return [
        (str(path.relative_to(ROOT)), header)
        for top in {name.split("/")[0] for name in MAY_INCLUDE}
        for path in (ROOT / top).rglob("*.[ch]")
        for header in re.findall(r'^#include "(.*/.*)"', path.read_text(), re.M)
        if (ROOT / header).exists()
    ]


def all_references(folder):
    """Which source uses a symbol of which other, and the symbol. libc's are nobody's."""
    objects = [path.relative_to(folder) for path in folder.rglob("*.o")]
    objects = [path for path in objects if (ROOT / path).with_suffix(".c").exists()]
    rows = [line.split() for line in run(["nm", "-APg", *objects], cwd=folder).stdout.splitlines()]
    libc = ctypes.CDLL("libc.so.6")
    homes = {name: file for file, name, kind, *_ in rows if kind != "U" and not hasattr(libc, name)}
    return [(file, homes[name], name) for file, name, kind, *_ in rows if kind == "U" and name in homes]


def steps_in_circles(uses):
    """Those uses from which other uses lead back. x.c and x.h count as one file."""
    reasons = {(user.split(".")[0], used.split(".")[0]): why for user, used, why in uses}
    following = defaultdict(set)
    for user, used in reasons:
        following[user].add(used)
    reach = {}
    for start in list(following):
        reach[start], unvisited = set(), [start]
        while unvisited:
            found = following[unvisited.pop()] - reach[start]
            reach[start] |= found
            unvisited += found
    return {(a, b): why for (a, b), why in reasons.items() if a != b and a in reach.get(b, ())}


class Layout(unittest.TestCase):
    maxDiff = None

    def test_no_files_use_one_another_in_a_circle(self):
        uses = [(source, header, "an include") for source, header in all_includes()]
        for name in ("library-objects", "tool-objects"):
            references = all_references(BUILD / name)
            self.assertGreater(len(references), 200)
            uses += references
        steps = [f"{a} uses {b}, by {why}" for (a, b), why in steps_in_circles(uses).items()]
        self.assertEqual("\n".join(sorted(steps)), "")

    def test_includes_point_one_way(self):
        includes = all_includes()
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
