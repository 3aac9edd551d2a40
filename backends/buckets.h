/*
 * What the waiters for one lock share: queues, and what `adaptive` has learnt.
 *
 * A lock's identity picks its bucket from a fixed table, which a program shares with its forks.
 * Nothing here is needed for exclusion or progress. Two locks may meet in one bucket, a process
 * may die halfway through an update, and any value may be garbage: that costs order and a bounded
 * time. For the same reason every access is relaxed unless it says otherwise.
 */
#ifndef SPINSHIM_BACKENDS_BUCKETS_H
#define SPINSHIM_BACKENDS_BUCKETS_H

#include <stdalign.h>

#include "backends/adaptive/state.h"
#include "backends/handoff.h"

enum {
    BUCKET_BITS = 10,
    NODE_COUNT = 4096,
    BUCKET_ALIGNMENT = 64 /* a cache line */
};

struct bucket {
    alignas(BUCKET_ALIGNMENT) _Atomic uint32_t next_ticket;
    _Atomic uint32_t serving;
    _Atomic uint32_t tail;         /* of the mcs queue: a node name, or 0 */
    _Atomic uint32_t passes;       /* how often its head has moved on */
    _Atomic uint32_t remote_first; /* cna's queue of waiters on other NUMA nodes */
    _Atomic uint32_t remote_last;
    _Atomic uint32_t local_streak;
    struct adaptive_state adaptive;
};

/* A place in an mcs queue; see backends/node.h. */
struct node {
    alignas(BUCKET_ALIGNMENT) _Atomic uint64_t link;
    _Atomic uint32_t grant;
    _Atomic uint32_t numa_node;
};

struct buckets {
    struct bucket buckets[1 << BUCKET_BITS];
    struct node nodes[NODE_COUNT];
    struct reservation reservations[1 << RESERVATION_BITS]; /* of locks between processes */
};

/* Zeroed memory, set before any backend but `native` runs. */
extern struct buckets *bucket_table;

static inline struct bucket *bucket_for(uintptr_t identity)
{
    uint64_t hash = (uint64_t)identity * UINT64_C(0x9e3779b97f4a7c15);
    return &bucket_table->buckets[hash >> (64 - BUCKET_BITS)];
}

/* Never NULL: without the table every wait is native, and nothing is ever reserved. */
static inline struct reservation *reservation_for(const volatile void *lock, bool shared)
{
    const uint64_t hash = (uint64_t)(uintptr_t)lock * UINT64_C(0x9e3779b97f4a7c15);
    struct reservation *table =
        shared && bucket_table ? bucket_table->reservations : private_reservations;
    return &table[hash >> (64 - RESERVATION_BITS)];
}

/* If so, a hook skips its first attempt and goes straight to the backend. */
static inline bool is_reserved(const volatile void *lock, bool shared)
{
    return RELAXED_LOAD(&reservation_for(lock, shared)->lock) == (uintptr_t)lock;
}

#endif
