#include "interpose/record/turns.h"

#include <string.h>

enum {
    PARTS = 1024 /* keeps a product of two times small */
};

/* A torn copy can have any count. */
static unsigned count_of(const struct turns *turns)
{
    const unsigned count = turns->count;
    return count < TURNS_MAX ? count : TURNS_MAX;
}

static uint64_t length_of(const struct turn *turn)
{
    return turn->held_ns + turn->pause_ns;
}

/* Chance picks the holder, by the time that each held, so that none gains in the long run. */
static void merge(struct turn *first, const struct turn *second)
{
    const uint64_t held_ns = first->held_ns + second->held_ns;
    const uint64_t pause_ns = first->pause_ns + second->pause_ns;
    const uint64_t chance = (held_ns + pause_ns) * UINT64_C(0x9e3779b97f4a7c15) >> 16;
    if (held_ns > 0 && chance % held_ns >= first->held_ns)
        *first = *second;
    first->held_ns = held_ns;
    first->pause_ns = pause_ns;
    first->is_merged = true;
}

void turns_add(struct turns *turns, const struct turn *turn)
{
    struct turn *items = turns->items;
    unsigned count = count_of(turns);
    if (count == TURNS_MAX) {
        unsigned at = 0;
        for (unsigned i = 1; i + 1 < count; i++) {
            if (length_of(&items[i]) + length_of(&items[i + 1]) <
                length_of(&items[at]) + length_of(&items[at + 1]))
                at = i;
        }
        merge(&items[at], &items[at + 1]);
        memmove(&items[at + 1], &items[at + 2], (--count - at - 1) * sizeof *items);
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

uint64_t turns_share(struct turns *turns, uint64_t ns, uint64_t until_ns, turn_charger *charge,
                     void *context)
{
    const unsigned count = count_of(turns);
    uint64_t paused_ns = 0;
    unsigned first = count;
    while (first > 0 && ns > 0) {
        struct turn *turn = &turns->items[--first];
        if (turn->is_merged && ns < length_of(turn))
            turn->pause_ns = ns * (turn->pause_ns / (length_of(turn) / PARTS + 1)) / PARTS;
        turn->pause_ns = turn->pause_ns < ns ? turn->pause_ns : ns;
        if (first == 0 || length_of(turn) > ns)
            turn->held_ns = ns - turn->pause_ns;
        charge(context, turn, turn->held_ns, until_ns - turn->pause_ns);
        paused_ns += turn->pause_ns;
        ns -= length_of(turn);
        until_ns -= length_of(turn);
    }
    memmove(turns->items, &turns->items[first], (count - first) * sizeof *turns->items);
    turns->count = count - first;
    return paused_ns;
}
