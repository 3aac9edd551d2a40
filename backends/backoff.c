/*
 * ttas with randomised exponential back-off. While the waiter keeps away, the holder keeps the
 * lock's cache line and can take the lock again and again at the uncontended price.
 */
#include "backends/handoff.h"

enum {
    /* Long against a cache miss, which is what each look costs the holder. */
    FIRST_BACKOFF_NS = 4000,
    /* The longest that a lock can lie free unnoticed. */
    LONGEST_BACKOFF_NS = 32000,
    /* About what a sleep and a wake-up cost when the CPU has gone idle. */
    BUDGET_NS = 64000
};

/* The default `spins` stands for BUDGET_NS. Any other is a count, however long a spin takes. */
static bool is_timed(const struct waiter *waiter)
{
    return waiter->spec.backend != BACKEND_backoff ||
           waiter->spec.spins == backend_catalogue[BACKEND_backoff].default_spins;
}

/* True if the wait is over. */
static bool back_off(struct waiter *waiter)
{
    if (waiter->spec.spins == 0 || handoff_defers(waiter) ||
        (is_timed(waiter) ? waiter->backed_off_ns >= BUDGET_NS : waiter_spins_left(waiter) == 0)) {
        waiter->backoff_ns = waiter->backed_off_ns = 0;
        return handoff_sleep(waiter);
    }
    if (waiter->backoff_ns < LONGEST_BACKOFF_NS)
        waiter->backoff_ns = waiter->backoff_ns == 0 ? FIRST_BACKOFF_NS : waiter->backoff_ns * 2;
    const uint32_t duration_ns = waiter_jitter(waiter, waiter->backoff_ns);
    waiter->backed_off_ns += duration_ns;
    if (is_timed(waiter))
        waiter->spins_at_sleep = waiter->spins;
    (void)waiter_spin_for(waiter, duration_ns);
    return false;
}

static void backoff_wait(struct waiter *waiter)
{
    while (!back_off(waiter) && !handoff_poll(waiter))
        continue;
    handoff_finish(waiter);
}

static void backoff_delay(struct waiter *waiter)
{
    (void)back_off(waiter);
}

const struct backend backoff_backend = {
    .wait = backoff_wait, .delay = backoff_delay, .hands_off = true};
