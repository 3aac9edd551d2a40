/*
 * A compact NUMA-aware queue, after Dice and Kogan: mcs, but the head passes its place to a waiter
 * on its own NUMA node, and moves those it skips to a second, remote queue. That queue goes back
 * in front when no local waiter is left, or the streak has been long enough.
 *
 * Any of these nodes may leave at any moment. Where a link cannot be made, the node that would
 * have been cut off is made a head instead.
 */
#include "backends/node.h"

enum {
    /* Bounds how often a remote waiter is passed over. */
    LONGEST_STREAK = 64,
    /* Bounds the search, which runs while the lock is held. */
    LONGEST_SEARCH = 16
};

static uint32_t numa_node_of(uint32_t name)
{
    return RELAXED_LOAD(&node_named(name)->numa_node);
}

static void link_or_grant(uint32_t name, uint32_t successor)
{
    if (name == 0 || !node_relink(name, 0, successor))
        node_grant(successor);
}

/* Finds a local waiter from `first` on and moves those before it aside; 0 if there is none. */
static uint32_t take_local(const struct place *place, uint32_t first)
{
    struct bucket *bucket = place->bucket;
    const uint32_t here = numa_node_of(place->mine);
    uint32_t skipped = 0;
    uint32_t local = first;
    for (unsigned step = 0; local != 0 && numa_node_of(local) != here; step++) {
        skipped = local;
        local = step < LONGEST_SEARCH ? node_successor(local) : 0;
    }
    if (local == 0 || skipped == 0)
        return local;
    if (!node_relink(skipped, local, 0))
        return 0;
    uint32_t last = atomic_exchange_explicit(&bucket->remote_last, skipped, memory_order_relaxed);
    if (last != 0)
        link_or_grant(last, first);
    else
        node_grant(atomic_exchange_explicit(&bucket->remote_first, first, memory_order_relaxed));
    return local;
}

/* Puts the remote queue in front of `successor`, and returns the new head. */
static uint32_t bring_back_remote(const struct place *place, uint32_t successor)
{
    struct bucket *bucket = place->bucket;
    uint32_t first = 0;
    uint32_t last = 0;
    if (RELAXED_LOAD(&bucket->remote_first) != 0) {
        last = atomic_exchange_explicit(&bucket->remote_last, 0, memory_order_relaxed);
        first = atomic_exchange_explicit(&bucket->remote_first, 0, memory_order_relaxed);
    }
    if (successor == 0)
        node_replace_tail(place, last);
    else
        link_or_grant(last, successor);
    return first;
}

static void cna_leave(const struct place *place)
{
    struct bucket *bucket = place->bucket;
    if (RELAXED_LOAD(place->grant) != place->mine) {
        node_leave(place); /* from the middle of the line: not this waiter's to reorder */
        if (RELAXED_LOAD(&bucket->tail) == 0)
            node_grant(bring_back_remote(place, 0));
        return;
    }
    uint32_t successor = node_close(place);
    uint32_t streak = RELAXED_LOAD(&bucket->local_streak);
    uint32_t next = streak < LONGEST_STREAK ? take_local(place, successor) : 0;
    bool passes_over = next != 0 && RELAXED_LOAD(&bucket->remote_first) != 0;
    RELAXED_STORE(&bucket->local_streak, passes_over ? streak + 1 : 0);
    node_grant(next != 0 ? next : bring_back_remote(place, successor));
}

static void cna_wait(struct waiter *waiter)
{
    struct place place = node_join(waiter, cna_leave);
    queue_wait(waiter, &place);
}

const struct backend cna_backend = {.wait = cna_wait, .delay = waiter_delay};
