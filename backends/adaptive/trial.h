/*
 * Finds out by experiment whether the waiters for a lock should back off.
 *
 * Taking a lock the moment it is free keeps all threads working, but moves the lock and its data
 * between CPUs each time. Backing off lets one thread run from its own cache. Which is faster
 * depends on the program and the machine. So a hot lock now and then runs the other policy for an
 * epoch, and compares how many locks its threads took with the epochs on either side.
 */
#ifndef SPINSHIM_BACKENDS_ADAPTIVE_TRIAL_H
#define SPINSHIM_BACKENDS_ADAPTIVE_TRIAL_H

#include "backends/system.h"

/* All zeroes means spinning. Only the thread that ends an epoch writes the last five. */
struct trial {
    _Atomic uint64_t epoch_started_ns;
    _Atomic uint32_t acquisitions; /* in this epoch */
    _Atomic uint32_t waits;
    _Atomic uint32_t backs_off; /* in this epoch */
    _Atomic uint32_t countdown; /* epochs to the next verdict */
    _Atomic uint32_t interval;  /* between trials; doubles while they confirm the policy */
    _Atomic uint32_t rate_before;
    _Atomic uint32_t rate_on_trial;
};

/* Adds what a thread has done since its last report, and ends the epoch if that is due. */
void trial_report(struct trial *trial, uint32_t acquisitions, uint32_t waits, uint64_t now);

#endif
