/*
 * unlock=store: a private mutex whose word shows no sleeper is released by a plain store.
 *
 * A waiter can mark the word between the unlocker's look and its store, and the store then wipes
 * the mark out. If the waiter is not asleep yet, the kernel finds the word changed and sends it
 * back. If it is, which takes an unlocker that lost its CPU between two instructions, nobody wakes
 * it. So every sleeper looks again on a timer, and whoever has marked the word marks it again
 * when it acquires. Exclusion never depends on any of this.
 *
 * glibc's own sleepers are brought under the same rule by interpose/hosts/libc/locks.c.
 */
#ifndef SPINSHIM_INTERPOSE_HOSTS_PTHREAD_STORE_UNLOCK_H
#define SPINSHIM_INTERPOSE_HOSTS_PTHREAD_STORE_UNLOCK_H

#include "backends/system.h"

enum unlock_way {
    UNLOCK_NEVER_STORED,
    UNLOCK_STORES,
    UNLOCK_HAS_STORED /* an unlocker may still be on its way to a store */
};

/* Relaxed: it leaves the first value while there is one thread, and sleepers ask only that. */
extern HIDDEN _Atomic uint32_t unlock_way;

static inline bool marks_can_be_lost(bool shared)
{
    return !shared && RELAXED_LOAD(&unlock_way) != UNLOCK_NEVER_STORED;
}

/* futex_sleep() for a mutex's word, which also ends, with EAGAIN, if the mark is lost. */
int sleep_while_marked(_Atomic uint32_t *word, uint32_t mark, bool shared, uint32_t bits,
                       const struct deadline *deadline);

#endif
