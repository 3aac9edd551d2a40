/*
 * How the functions of a DWARF unit nest, found in one walk over it. libdw would walk the unit
 * again for each question, which takes seconds in a program with thousands of sites.
 */
#ifndef SPINSHIM_TOOLS_SYMBOLS_OUTLINE_H
#define SPINSHIM_TOOLS_SYMBOLS_OUTLINE_H

#include <elfutils/libdw.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    INLINE_DEPTH_MAX = 32
};

/* Units are outlined when they are first asked about. Start with {0}. */
struct outlines {
    void *by_unit;
};

void outlines_free(struct outlines *outlines);

/* The inlined calls at an address, innermost first, and then their function. Returns how many. */
size_t outlines_calls(struct outlines *outlines, Dwarf_Die *unit, uint64_t address,
                      Dwarf_Die calls[INLINE_DEPTH_MAX]);

/* Turns a function or a scope into the scope around it. False if that is the unit. */
bool outlines_parent(struct outlines *outlines, Dwarf_Die *die);

#endif
