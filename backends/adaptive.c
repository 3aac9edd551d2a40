/* Learns for each lock whether spinning pays. */
#include "backends/station.h"

enum {
    FAILURES_TO_STOP = 8,
    PROBE_EVERY = 64
};

static void adaptive_wait(struct waiter *waiter)
{
    struct station *station = station_for(waiter->identity);
    uint32_t failures = RELAXED_LOAD(&station->spin_failures);
    if (RELAXED_LOAD(&system_state.cpus) == 1 ||
        (failures >= FAILURES_TO_STOP && failures % PROBE_EVERY != 0))
        waiter->spec.spins = 0;
    backoff_backend.wait(waiter);
    RELAXED_STORE(&station->spin_failures, waiter->sleeps == 0 ? 0 : failures + 1);
}

static void adaptive_delay(struct waiter *waiter)
{
    backoff_backend.delay(waiter);
}

const struct backend adaptive_backend = {.wait = adaptive_wait, .delay = adaptive_delay};
