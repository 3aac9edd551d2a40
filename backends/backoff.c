/*
 * ttas with randomised exponential back-off. While the waiter keeps away, the holder keeps the
 * lock's cache line and can take the lock again and again at the uncontended price.
 */
#include "backends/waiter.h"

enum {
    /* About 3 us: long against a cache miss, short against a sleep. */
    FIRST_BACKOFF = 128,
    LONGEST_BACKOFF = 1024
};

/* True if the wait is over. */
static bool back_off(struct waiter *waiter)
{
    uint32_t left = waiter_spins_left(waiter);
    if (left == 0) {
        waiter->backoff = 0;
        return waiter_sleep(waiter);
    }
    if (waiter->backoff < LONGEST_BACKOFF)
        waiter->backoff = waiter->backoff == 0 ? FIRST_BACKOFF : waiter->backoff * 2;
    uint32_t spins = waiter_jitter(waiter, waiter->backoff);
    waiter_spin(waiter, spins < left ? spins : left);
    return false;
}

static void backoff_wait(struct waiter *waiter)
{
    while (!back_off(waiter) && !waiter_poll(waiter))
        continue;
}

static void backoff_delay(struct waiter *waiter)
{
    (void)back_off(waiter);
}

const struct backend backoff_backend = {.wait = backoff_wait, .delay = backoff_delay};
