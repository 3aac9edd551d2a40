/* Queues by linked node, after Mellor-Crummey and Scott. Each waiter watches its own line. */
#include "backends/node.h"

static void mcs_wait(struct waiter *waiter)
{
    struct place place = node_join(waiter, node_leave);
    queue_wait(waiter, &place);
}

const struct backend mcs_backend = {.wait = mcs_wait, .delay = waiter_delay};
