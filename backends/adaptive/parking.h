/*
 * Keeps one waiter for a saturated lock awake, the watcher, and the rest parked behind it.
 *
 * They are not asleep on the lock's word, so its releases wake nobody. Instead each watcher wakes
 * the next before it takes the lock. The futex word is 0, or the time at which the watcher's lease
 * ends, with a bit that says that somebody may be parked. A watcher that dies or is stopped holds
 * up newcomers until its lease ends, and those who are parked for PARK_NS at most.
 */
#ifndef SPINSHIM_BACKENDS_ADAPTIVE_PARKING_H
#define SPINSHIM_BACKENDS_ADAPTIVE_PARKING_H

#include "backends/waiter.h"

/* Returns a lease, or 0 if there is a watcher already. */
uint32_t parking_try(_Atomic uint32_t *word, uint64_t now);

/* Parks until this waiter is the watcher, and returns its lease; 0 if PARK_NS passes first. */
uint32_t parking_wait(_Atomic uint32_t *word, struct waiter *waiter);

/* Gives the lease up, and makes the next in line the watcher. */
void parking_leave(_Atomic uint32_t *word, uint32_t lease);

#endif
