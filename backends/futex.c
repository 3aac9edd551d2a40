/*
 * Sleeps at once, or after `spins` if that is given. Where a release wakes nobody, somebody has to
 * watch the word: one waiter polls, and the rest sleep behind it on a process-shared futex.
 */
#include "backends/queue.h"

enum {
    /* As long as PostgreSQL spins at most. */
    POLLER_SPINS = 1000
};

static void futex_wait(struct waiter *waiter)
{
    if (!waiter->protocol->sleep) {
        struct place place = ticket_join(waiter);
        if (place.head_spins == 0)
            place.head_spins = POLLER_SPINS;
        queue_wait(waiter, &place);
        return;
    }
    if (waiter->spec.spins > 0 && waiter_poll_while_spinning(waiter))
        return;
    while (!waiter_sleep(waiter))
        continue;
}

const struct backend futex_backend = {.wait = futex_wait, .delay = waiter_delay};
