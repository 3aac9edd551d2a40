/*
 * How long others waited while a lock was held.
 *
 * A lock's meter is one word: the number of waiters, below the sum of all departure times less
 * all arrival times. That sum plus waiters x now is all the waiting that there has ever been. A
 * holder reads it when it acquires and when it releases, and is to blame for the difference.
 *
 * Meters are private to a process, so that a killed waiter cannot run one up for ever. All
 * accesses are relaxed, since a meter is only a figure.
 */
#ifndef SPINSHIM_INTERPOSE_RECORD_BLAME_H
#define SPINSHIM_INTERPOSE_RECORD_BLAME_H

#include <stdbool.h>
#include <stdint.h>

struct meter;

void blame_start(void);

/* NULL if another lock's waiters have the meter. */
struct meter *blame_arrive(const volatile void *lock, uint64_t now);
void blame_depart(struct meter *meter, uint64_t now, bool acquired);

uint64_t blame_reading(const volatile void *lock);
uint32_t blame_waiters(const volatile void *lock);

/*
 * Call it just before a release. With no `reading` from the acquisition, it counts from when the
 * meter was last settled: by this function, or by a waiter that got the lock.
 */
uint64_t blame_since(const volatile void *lock, const uint64_t *reading);

#endif
