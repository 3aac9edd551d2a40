/* Reads until the lock looks free, so that waiters share the cache line, and only then tries. */
#include "backends/waiter.h"

static void ttas_wait(struct waiter *waiter)
{
    while (!waiter_poll_while_spinning(waiter) && !waiter_sleep(waiter))
        continue;
}

const struct backend ttas_backend = {.wait = ttas_wait, .delay = waiter_delay};
