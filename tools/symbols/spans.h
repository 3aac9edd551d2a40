/* Address ranges, sorted for look-up. */
#ifndef SPINSHIM_TOOLS_SYMBOLS_SPANS_H
#define SPINSHIM_TOOLS_SYMBOLS_SPANS_H

#include <elfutils/libdw.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct span {
    uint64_t start;
    uint64_t end;
    uint64_t value;
    unsigned rank; /* of spans with one start, the lowest rank is found */
};

struct spans {
    struct span *items;
    size_t count;
};

void spans_add(struct spans *spans, struct span span);

/* Adds the addresses of a DWARF entry. False if it has none. */
bool spans_add_entry(struct spans *spans, Dwarf_Die *die, uint64_t value);

void spans_sort(struct spans *spans);

/* The span that covers the address, or NULL: a near one is never good enough. */
const struct span *spans_find(const struct spans *spans, uint64_t address);

#endif
