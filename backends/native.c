/* The host's own algorithm. */
#include "backends/waiter.h"

static void native_wait(struct waiter *waiter)
{
    waiter->spins_unseen = true;
    waiter->sleeps_unseen = true;
    waiter->protocol->native(waiter);
}

const struct backend native_backend = {.wait = native_wait};
