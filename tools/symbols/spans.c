#include "tools/symbols/spans.h"

#include "tools/cli/memory.h"
#include "tools/cli/order.h"

enum {
    /* Aliases and nested symbols put a few spans between an address and the one that covers it. */
    LOOK_BACK = 16
};

void spans_add(struct spans *spans, struct span span)
{
    /* Linkers leave the debug information of discarded code at address 0. */
    if (span.start == 0 || span.end <= span.start)
        return;
    spans->items = grow(spans->items, spans->count, sizeof *spans->items);
    spans->items[spans->count++] = span;
}

bool spans_add_entry(struct spans *spans, Dwarf_Die *die, uint64_t value)
{
    size_t before = spans->count;
    Dwarf_Addr base;
    struct span span = {.value = value};
    for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &span.start, &span.end)) > 0;)
        spans_add(spans, span);
    return spans->count > before;
}

static int compare_spans(const void *left, const void *right)
{
    const struct span *a = left;
    const struct span *b = right;
    return a->start != b->start ? order_numbers(a->start, b->start)
                                : order_numbers(b->rank, a->rank);
}

void spans_sort(struct spans *spans)
{
    sort(spans->items, spans->count, sizeof *spans->items, compare_spans);
}

const struct span *spans_find(const struct spans *spans, uint64_t address)
{
    size_t after = 0;
    for (size_t end = spans->count; after < end;) {
        size_t middle = after + (end - after) / 2;
        if (spans->items[middle].start <= address)
            after = middle + 1;
        else
            end = middle;
    }
    for (size_t back = 1; back <= after && back <= LOOK_BACK; back++) {
        if (address < spans->items[after - back].end)
            return &spans->items[after - back];
    }
    return NULL;
}
