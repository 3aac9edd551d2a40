#include "backends/queue.h"

struct buckets *bucket_table;

/* A live head may take a longest nap and then wait as long again for a CPU. */
#define STALL_NAPS 3
/* However busy the lock looks, no place is kept for longer than this. */
#define LONGEST_QUEUEING_NS SECOND

static bool is_head(const struct place *place, uint32_t grant)
{
    return (int32_t)(grant - place->mine) >= 0;
}

static bool spin_to_head(struct waiter *waiter, const struct place *place)
{
    while (!is_head(place, RELAXED_LOAD(place->grant))) {
        if (waiter_spins_left(waiter) == 0)
            return false;
        waiter_spin(waiter, 1);
    }
    return true;
}

/* Returns as the head, or once the line has stalled, or with `gave_up` set. */
static void nap_to_head(struct waiter *waiter, const struct place *place)
{
    const uint64_t stall_ns = (uint64_t)waiter->protocol->longest_nap_ns * STALL_NAPS;
    uint32_t progress = RELAXED_LOAD(place->progress);
    uint64_t seen_free_ns = 0;
    bool roused = true;
    while (!roused || !spin_to_head(waiter, place)) {
        uint64_t nap = waiter_nap_ns(waiter);
        uint32_t grant = RELAXED_LOAD(place->grant);
        if (nap == 0 || is_head(place, grant))
            return;
        waiter_count_sleep(waiter);
        roused = futex_sleep_for(place->grant, grant, true, place->wake_bits, nap) == 0;

        uint64_t now = system_now();
        if (progress != RELAXED_LOAD(place->progress)) {
            progress = RELAXED_LOAD(place->progress);
            seen_free_ns = 0;
        } else if (seen_free_ns == 0 && waiter->protocol->looks_free(waiter)) {
            seen_free_ns = now;
        }
        if ((seen_free_ns != 0 && now - seen_free_ns >= stall_ns) ||
            now - waiter->started_ns >= LONGEST_QUEUEING_NS)
            return;
    }
}

static void poll_as_head(struct waiter *waiter, const struct place *place)
{
    waiter->spec.spins = place->head_spins;
    waiter->spins_at_sleep = waiter->spins;
    do {
        /* If this waiter had to sleep, the next one, which came later, is probably asleep too. */
        if (waiter->sleeps > 0 && waiter->protocol->looks_free(waiter))
            place->rouse(place);
    } while (!waiter_poll_while_spinning(waiter) && !waiter_sleep(waiter));
}

void queue_wait(struct waiter *waiter, const struct place *place)
{
    if (waiter->protocol->sleep) {
        bool over = spin_to_head(waiter, place) && waiter_poll_while_spinning(waiter);
        place->leave(place);
        while (!over)
            over = waiter_sleep(waiter);
        return;
    }
    nap_to_head(waiter, place);
    if (!waiter->gave_up)
        poll_as_head(waiter, place);
    place->leave(place);
}
