/*
 * perf counters around waits.
 *
 * A thread that waits much takes one of a fixed number of leases, each a set of counters. Leases
 * are opened outside critical sections, and an idle one can be taken over, so threads that have
 * exited leak nothing. The waits of threads with a lease are the sample.
 */
#ifndef SPINSHIM_INTERPOSE_COUNTERS_COUNTERS_H
#define SPINSHIM_INTERPOSE_COUNTERS_COUNTERS_H

#include "interpose/counters/page.h"
#include "interpose/settings.h"
#include "profile/record.h"

struct counting {
    struct lease *lease; /* NULL if this wait is not counted */
    uint64_t started_ns;
    struct counter_reading readings[COUNTERS_MAX];
};

void counters_start(const struct settings *settings);

/* Before a wait: opens a lease if that is overdue. True if it took time. */
bool counters_prepare(void);

/* After an unlock, with DETOUR_COUNTERS set. */
void counters_after_unlock(void);

/* These two make no system call. */
void counters_begin(struct counting *counting, uint64_t now);
void counters_end(struct counting *counting, struct record *record, uint64_t now, uint64_t wait_ns);

/* A seccomp filter is about to come into force. */
void counters_confine(void);

#endif
