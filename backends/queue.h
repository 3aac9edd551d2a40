/*
 * Waiting in a line in front of the host's lock word. Only the head of the line polls the word.
 *
 * A place in the line is advice, never a right, so no waiter can block another:
 *
 * - Where the host can sleep, a waiter whose spin budget runs out leaves the line and sleeps the
 *   host's way. The kernel keeps those sleepers in order.
 * - Where it cannot, waiters nap in their places. One that sees the lock free, and the line
 *   standing still, for longer than a live head would allow takes the head to be gone and goes
 *   ahead.
 *
 * Whoever leaves, for any reason, lets its successor go ahead. For a moment the line then has two
 * heads, and the lock word decides between them.
 */
#ifndef SPINSHIM_BACKENDS_QUEUE_H
#define SPINSHIM_BACKENDS_QUEUE_H

#include "backends/buckets.h"

struct place {
    struct bucket *bucket;
    _Atomic uint32_t *grant; /* this waiter is the head once `*grant` has reached `mine` */
    uint32_t mine;
    uint32_t wake_bits;
    uint32_t head_spins;        /* the spin budget at the head of a line of napping waiters */
    _Atomic uint32_t *progress; /* changes whenever the line moves */
    /* Wakes the successor, so that no system call is needed once the lock is held. */
    void (*rouse)(const struct place *);
    void (*leave)(const struct place *);
};

/* Waits from a place that the caller has taken, and leaves it. */
void queue_wait(struct waiter *waiter, const struct place *place);

/* Joins the line that `ticket` and `futex` share. */
struct place ticket_join(const struct waiter *waiter);

#endif
