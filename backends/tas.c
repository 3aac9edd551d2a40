/* Retries the atomic operation. Each attempt takes the cache line away from the holder. */
#include "backends/waiter.h"

static void tas_wait(struct waiter *waiter)
{
    while (!waiter->protocol->try_acquire(waiter)) {
        if (waiter_spins_left(waiter) > 0)
            waiter_spin(waiter, 1);
        else if (waiter_sleep(waiter))
            return;
    }
}

const struct backend tas_backend = {.wait = tas_wait, .delay = waiter_delay};
