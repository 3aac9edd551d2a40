/*
 * What the waiters for one lock share: queues, and what `adaptive` has learnt.
 *
 * A lock's identity picks its station from a fixed table, which a program shares with its forks.
 * Nothing here is needed for exclusion or progress. Two locks may meet in one station, a process
 * may die halfway through an update, and any value may be garbage: that costs order and a bounded
 * time. For the same reason every access is relaxed unless it says otherwise.
 */
#ifndef SPINSHIM_BACKENDS_STATION_H
#define SPINSHIM_BACKENDS_STATION_H

#include <stdalign.h>

#include "backends/pace.h"
#include "backends/waiter.h"

enum {
    STATION_BITS = 11,
    NODE_COUNT = 4096,
    STATION_CPUS = 256,
    STATION_ALIGNMENT = 64 /* a cache line */
};

struct station {
    alignas(STATION_ALIGNMENT) _Atomic uint32_t next_ticket;
    _Atomic uint32_t serving;
    _Atomic uint32_t tail;         /* of the mcs queue: a node name, or 0 */
    _Atomic uint32_t passes;       /* how often its head has moved on */
    _Atomic uint32_t remote_first; /* cna's queue of waiters on other NUMA nodes */
    _Atomic uint32_t remote_last;
    _Atomic uint32_t local_streak;
    _Atomic uint32_t spin_debt; /* adaptive */
    _Atomic uintptr_t starving_identity;
    alignas(STATION_ALIGNMENT) struct pace_trial trial;
};

/* A place in an mcs queue; see backends/node.h. */
struct node {
    alignas(STATION_ALIGNMENT) _Atomic uint64_t link;
    _Atomic uint32_t turn;
    _Atomic uint32_t numa_node;
};

struct stations {
    struct station stations[1 << STATION_BITS];
    struct node nodes[NODE_COUNT];
    struct {
        alignas(STATION_ALIGNMENT) _Atomic uint32_t turns; /* see backends/turns.h */
    } cpus[STATION_CPUS];
};

/* Zeroed memory, set before any backend but `native` runs. */
extern struct stations *station_table;

static inline struct station *station_for(uintptr_t identity)
{
    uint64_t hash = (uint64_t)identity * UINT64_C(0x9e3779b97f4a7c15);
    return &station_table->stations[hash >> (64 - STATION_BITS)];
}

#endif
