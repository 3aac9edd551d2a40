# What the tests of the command are built from.

UNIT_names := tools/symbols/names.c tools/cli/memory.c profile/control.c -lstdc++
UNIT_spelling := tools/cli/text.c tools/cli/units.c tools/cli/memory.c -ljansson
HOST_spin_arguments := bench/postgres_shape.c -rdynamic
