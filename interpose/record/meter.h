/*
 * A lock's meter holds its debt: the waiting for it that nobody has been charged with yet.
 *
 * Waiters arrive and depart, and the debt grows by one second a second for each. A release settles
 * it at the holder's cost. A waiter that the release woke settles it again, as time in which no
 * holder stood in the way. Meters only count; blame.h says who pays.
 *
 * A program shares one table with its forks. Every access is relaxed, since no other memory depends
 * on a meter, and a race or a scribble can spoil only a figure.
 */
#ifndef SPINSHIM_INTERPOSE_RECORD_METER_H
#define SPINSHIM_INTERPOSE_RECORD_METER_H

#include "profile/entries.h"

enum {
    METER_SET_BITS = 9,
    METER_WAYS = 4,
    /*
     * A lock that is released more often than this is settled only when it owes as much. The chance
     * that a hold takes the debt over that line goes with what it adds, so the shares stay fair.
     */
    METER_STEP_NS = 100000,
    /* A count of waiters that has not been seen to be 0 for this long may include dead ones. */
    METER_TRUSTED_MS = 100
};

struct meter {
    alignas(CACHE_LINE) _Atomic uint64_t word; /* the number of waiters, below the debt's base */
    _Atomic uint64_t key;
    _Atomic uint64_t since_ns; /* when the debt began */
    _Atomic uint64_t released_ns;
    _Atomic ref_t victim;        /* the record of one of its waiters */
    _Atomic ref_t holder_record; /* these three are of the last holder that was charged */
    _Atomic uint32_t holder;
    _Atomic uint32_t baton;
    _Atomic uint32_t counted_ms; /* when the number of waiters was last known to be right */
    _Atomic uint16_t releases;   /* since the last that was charged */
    _Atomic bool unanswered;     /* no waiter has woken since the last release */
};

/* Zeroed memory, or NULL if there is none. */
extern struct meter (*meters)[METER_WAYS];

/* NULL if no waiter has had the key lately. */
struct meter *meter_find(uint64_t key);

uint32_t meter_waiters(const struct meter *meter);

/* Never fails: if need be, it takes the meter of the lock whose debt is oldest. */
struct meter *meter_arrive(uint64_t key, ref_t record, uint64_t now);

/* For a waiter that was woken, and may or may not have the lock. Returns the time to call unheld.
 */
uint64_t meter_wake(struct meter *meter, uint64_t now);

/* Likewise. One that was not `served`, as after a time-out, leaves its debt to the holder. */
uint64_t meter_depart(struct meter *meter, uint64_t arrived_ns, bool served, uint64_t now);

/* What a release owes. */
struct debt {
    struct meter *meter;
    uint64_t ns; /* 0 if nothing; the rest is then unset */
    uint64_t from_ns;
    uint64_t until_ns;
    uint32_t holds; /* how many releases it stands for */
    uint32_t waiters;
    bool in_doubt; /* the release before woke none of those waiters */
};

struct debt meter_release(struct meter *meter, uint64_t now);

/*
 * Waiters that are killed or jump out never depart. So when meter_recount_is_due(), read the word,
 * count the real waiters, and hand both in. True if there were fewer; the debt is then dropped.
 */
bool meter_recount_is_due(struct meter *meter, uint64_t now);
bool meter_recount(struct meter *meter, uint64_t word, uint32_t waiters, uint64_t now);

#endif
