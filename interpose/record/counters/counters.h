/*
 * perf counters around a sample of waits: those of threads that hold a lease. A lease is taken and
 * returned outside critical sections, and lasts only until it has cost a little time.
 */
#ifndef SPINSHIM_INTERPOSE_RECORD_COUNTERS_COUNTERS_H
#define SPINSHIM_INTERPOSE_RECORD_COUNTERS_COUNTERS_H

#include "interpose/record/counters/lease.h"
#include "profile/record.h"

struct counting {
    enum lock_kind kind;
    bool counted;
    const volatile void *lock;
    uint64_t started_ns;
    struct counter_reading readings[COUNTERS_MAX];
};

void counters_start(const struct event_choice *choice);

/* Takes or returns a lease if that is due. True if it took time. */
bool counters_before_wait(enum lock_kind kind, uint64_t now);

/* Likewise, with MODE_COUNTERS set, once the lock that was waited for has been released. */
void counters_after_unlock(const volatile void *lock);

/* Before the wait and after it. The second makes no system call while a lock is held. */
void counters_begin(struct counting *counting, struct record *record, enum lock_kind kind,
                    const volatile void *lock, uint64_t now);
void counters_end(const struct counting *counting, struct record *record, uint64_t now,
                  uint64_t wait_ns);

#endif
