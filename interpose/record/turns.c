#include "interpose/record/turns.h"

#include <string.h>

/* A torn copy can have any count. */
static unsigned count_of(const struct turns *turns)
{
    const unsigned count = turns->count;
    return count < TURNS_MAX ? count : TURNS_MAX;
}

void turns_add(struct turns *turns, const struct turn *turn)
{
    struct turn *items = turns->items;
    unsigned count = count_of(turns);
    if (count == TURNS_MAX) {
        unsigned shortest = 0;
        for (unsigned i = 1; i < count; i++)
            shortest = items[i].held_ns <= items[shortest].held_ns ? i : shortest;
        struct turn *neighbour = &items[shortest > 0 ? shortest - 1 : 1];
        neighbour->held_ns += items[shortest].held_ns;
        neighbour->pause_ns += items[shortest].pause_ns;
        memmove(&items[shortest], &items[shortest + 1], (--count - shortest) * sizeof *items);
    }
    items[count] = *turn;
    turns->count = count + 1;
}

void turns_add_pause(struct turns *turns, uint64_t ns)
{
    const unsigned count = count_of(turns);
    if (count > 0)
        turns->items[count - 1].pause_ns += ns;
}

uint64_t turns_share(const struct turns *turns, uint64_t ns, uint64_t until_ns,
                     turn_charger *charge, void *context)
{
    uint64_t paused_ns = 0;
    for (unsigned i = count_of(turns); i-- > 0 && ns > 0;) {
        struct turn turn = turns->items[i];
        const uint64_t pause_ns = turn.pause_ns < ns ? turn.pause_ns : ns;
        if (i == 0 || turn.held_ns > ns - pause_ns)
            turn.held_ns = ns - pause_ns;
        charge(context, &turn, turn.held_ns, until_ns - pause_ns);
        paused_ns += pause_ns;
        ns -= pause_ns + turn.held_ns;
        until_ns -= pause_ns + turn.held_ns;
    }
    return paused_ns;
}
