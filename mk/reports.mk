# What the unit tests of the command's helpers are built from.

UNIT_names := tools/symbols/names.c tools/cli/memory.c profile/control.c -lstdc++
UNIT_spelling := tools/cli/text.c tools/cli/units.c tools/cli/memory.c -ljansson
