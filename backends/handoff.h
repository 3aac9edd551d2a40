/*
 * The fairness rule of `adaptive` and `backoff`. A running thread may retake a lock ahead of those
 * who wait for it, until one of them has waited for STARVING_NS. That one then reserves the lock,
 * and no newcomer takes it until the reserver has had it.
 *
 * A reservation is advice, so every access is relaxed. If the lock lies free and the reserver does
 * not come, because it was killed or stopped or needs a reader to finish first, it is cancelled.
 */
#ifndef SPINSHIM_BACKENDS_HANDOFF_H
#define SPINSHIM_BACKENDS_HANDOFF_H

#include "backends/waiter.h"

enum {
    /* A hand-off idles the lock for one wake-up, about 50 us, so this keeps its cost near 2%. */
    STARVING_NS = 2000000,
    RESERVATION_BITS = 8
};

struct reservation {
    _Atomic uintptr_t lock;    /* 0 if none */
    _Atomic uint64_t since_ns; /* when the reserver began to wait, which also identifies it */
    _Atomic uint64_t ended_ns; /* of the last reservation */
};

extern HIDDEN struct reservation private_reservations[1 << RESERVATION_BITS];

/* Whether the waiter has to leave the lock alone, and call handoff_sleep(). */
static inline bool handoff_defers(const struct waiter *waiter)
{
    const struct reservation *reservation = waiter->reservation;
    return reservation && RELAXED_LOAD(&reservation->lock) == (uintptr_t)waiter->lock &&
           RELAXED_LOAD(&reservation->since_ns) != waiter->started_ns && !waiter->has_queued &&
           !waiter->deadline;
}

static inline bool handoff_poll(struct waiter *waiter)
{
    return waiter->protocol->looks_free(waiter) && !handoff_defers(waiter) &&
           waiter->protocol->try_acquire(waiter);
}

/* Like waiter_sleep(), but it reserves the lock if it is starving, and defers to others who have.
 */
bool handoff_sleep(struct waiter *waiter);

/* Call it at the end of a wait that has called handoff_sleep(). */
void handoff_finish(const struct waiter *waiter);

/* For a backend without this rule. An orphaned reservation would pass every attempt off as a wait.
 */
void handoff_ignore(const struct waiter *waiter);

#endif
