/*
 * Finds out by experiment whether the waiters for a lock should back off.
 *
 * Taking a lock the moment it is free keeps all threads working, but moves the lock and its data
 * between CPUs each time. Backing off lets one thread run from its own cache. Which is faster
 * depends on the program and the machine. So a hot lock now and then runs the other policy for an
 * epoch, and compares how often it was acquired with the epoch before.
 */
#ifndef SPINSHIM_BACKENDS_ADAPTIVE_TRIAL_H
#define SPINSHIM_BACKENDS_ADAPTIVE_TRIAL_H

#include "backends/waiter.h"

/* All zeroes means spinning. Only the thread that ends an epoch writes the fields after `waits`. */
struct trial {
    _Atomic uint64_t epoch_started_ns;
    _Atomic uint32_t waits; /* in this epoch, from a sample */
    _Atomic uint32_t phase;
    _Atomic uintptr_t identity;    /* of the lock, since several may share a bucket */
    _Atomic uint32_t acquisitions; /* the lock's count when the epoch began */
    _Atomic uint32_t backs_off;
    _Atomic uint32_t countdown; /* epochs to the next trial */
    _Atomic uint32_t interval;  /* between trials; grows while they confirm the policy */
    _Atomic uint32_t rate_before;
    _Atomic int32_t lead; /* of backing off over spinning, averaged over the trials */
};

/* Call it at the start of a wait, if the protocol counts acquisitions. `untold` waits did not. */
bool trial_says_back_off(struct trial *trial, const struct waiter *waiter, uint32_t untold);

#endif
