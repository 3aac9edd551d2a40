#include "tools/symbols/outline.h"

#include <dwarf.h>
#include <search.h>
#include <stdlib.h>

#include "tools/cli/memory.h"
#include "tools/cli/order.h"
#include "tools/symbols/spans.h"

enum {
    /* Deeper than any real program nests its scopes. */
    NESTING_MAX = 128
};

/* An entry that is a function or has children. Both members are a Dwarf_Die's `addr`. */
struct scope {
    void *entry;
    void *parent; /* NULL at the top of the unit */
};

struct outline {
    Dwarf_CU *unit;
    struct scope *scopes; /* in the order of the file */
    size_t scope_count;
    struct spans calls[INLINE_DEPTH_MAX]; /* by depth of inlining; the values index `scopes` */
};

/* Returns the depth of the calls that are inlined into the entry, or 0 if it has no code. */
static unsigned add_scope(struct outline *outline, Dwarf_Die *die, void *parent, unsigned depth)
{
    int tag = dwarf_tag(die);
    bool is_call = tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine;
    if (!is_call && dwarf_haschildren(die) <= 0)
        return 0;
    outline->scopes = grow(outline->scopes, outline->scope_count, sizeof *outline->scopes);
    outline->scopes[outline->scope_count++] = (struct scope){die->addr, parent};
    /* A lambda's code is described inside the function that it is written in. */
    if (tag == DW_TAG_subprogram)
        depth = 0;
    else if (!is_call || depth == 0 || depth == INLINE_DEPTH_MAX)
        return depth;
    return spans_add_entry(&outline->calls[depth], die, outline->scope_count - 1) ? depth + 1 : 0;
}

static void walk(struct outline *outline, Dwarf_Die *unit)
{
    Dwarf_Die path[NESTING_MAX];
    unsigned depths[NESTING_MAX + 1] = {0};
    size_t length = dwarf_child(unit, &path[0]) == 0;
    while (length > 0) {
        Dwarf_Die *die = &path[length - 1];
        depths[length] =
            add_scope(outline, die, length > 1 ? die[-1].addr : NULL, depths[length - 1]);
        if (length < NESTING_MAX && dwarf_child(die, &path[length]) == 0) {
            length++;
            continue;
        }
        while (length > 0 && dwarf_siblingof(&path[length - 1], &path[length - 1]) != 0)
            length--;
    }
    for (size_t depth = 0; depth < INLINE_DEPTH_MAX; depth++)
        spans_sort(&outline->calls[depth]);
}

/* Both structures begin with the pointer that orders them. */
static int by_pointer(const void *a, const void *b)
{
    return order_numbers((uintptr_t)(*(void *const *)a), (uintptr_t)(*(void *const *)b));
}

static const struct outline *outline_around(struct outlines *outlines, Dwarf_Die *die)
{
    struct outline **known = tfind(&die->cu, &outlines->by_unit, by_pointer);
    if (known)
        return *known;
    Dwarf_Die unit;
    struct outline *outline = allocate(1, sizeof *outline);
    outline->unit = die->cu;
    if (dwarf_diecu(die, &unit, NULL, NULL))
        walk(outline, &unit);
    must(tsearch(outline, &outlines->by_unit, by_pointer));
    return outline;
}

static void free_outline(void *item)
{
    struct outline *outline = item;
    for (size_t depth = 0; depth < INLINE_DEPTH_MAX; depth++)
        free(outline->calls[depth].items);
    free(outline->scopes);
    free(outline);
}

void outlines_free(struct outlines *outlines)
{
    tdestroy(outlines->by_unit, free_outline);
}

bool outlines_parent(struct outlines *outlines, Dwarf_Die *die)
{
    const struct outline *outline = outline_around(outlines, die);
    const struct scope *scope =
        outline->scopes
            ? bsearch(&die->addr, outline->scopes, outline->scope_count, sizeof *scope, by_pointer)
            : NULL;
    /* A damaged file may lead backwards, and so in circles. */
    return scope && scope->parent && scope->parent < die->addr &&
           dwarf_die_addr_die(dwarf_cu_getdwarf(die->cu), scope->parent, die);
}

size_t outlines_calls(struct outlines *outlines, Dwarf_Die *unit, uint64_t address,
                      Dwarf_Die calls[INLINE_DEPTH_MAX])
{
    const struct outline *outline = outline_around(outlines, unit);
    const struct span *innermost = NULL;
    for (size_t depth = INLINE_DEPTH_MAX; depth > 0 && !innermost; depth--)
        innermost = spans_find(&outline->calls[depth - 1], address);
    Dwarf_Die die;
    size_t count = 0;
    bool more = innermost && dwarf_die_addr_die(dwarf_cu_getdwarf(unit->cu),
                                                outline->scopes[innermost->value].entry, &die);
    while (more && count < INLINE_DEPTH_MAX) {
        int tag = dwarf_tag(&die);
        if (tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine)
            calls[count++] = die;
        more = tag != DW_TAG_subprogram && outlines_parent(outlines, &die);
    }
    return count;
}
