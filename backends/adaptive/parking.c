/* No other memory depends on the word, so every access is relaxed; the kernel orders the futex. */
#include "backends/adaptive/parking.h"

#include <errno.h>

#include "backends/adaptive/constants.h"

enum {
    PARKED = 1,
    LEASED = 2,    /* so that no lease is 0 */
    TIME_SHIFT = 8 /* the word wraps after 18 minutes */
};

/* A watcher needs one slice. The rest allows for its wait for a CPU. */
#define LEASE_NS (PARK_NS / 16)

static uint32_t lease_from(uint64_t now)
{
    return ((uint32_t)((now + LEASE_NS) >> TIME_SHIFT) & ~(uint32_t)PARKED) | LEASED;
}

/* A lease that is a little ahead was taken by a thread that read the clock later. */
static bool is_live(uint32_t seen, uint64_t now)
{
    return seen != 0 && seen - (uint32_t)(now >> TIME_SHIFT) < 2 * LEASE_NS >> TIME_SHIFT;
}

static bool replace(_Atomic uint32_t *word, uint32_t seen, uint32_t value)
{
    return atomic_compare_exchange_strong_explicit(word, &seen, value, memory_order_relaxed,
                                                   memory_order_relaxed);
}

uint32_t parking_try(_Atomic uint32_t *word, uint64_t now)
{
    const uint32_t seen = RELAXED_LOAD(word);
    const uint32_t lease = lease_from(now);
    return !is_live(seen, now) && replace(word, seen, lease | (seen & PARKED)) ? lease : 0;
}

uint32_t parking_wait(_Atomic uint32_t *word, struct waiter *waiter)
{
    waiter_lingers(waiter);
    const uint64_t end = system_now() + PARK_NS;
    for (uint64_t now; (now = system_now()) < end;) {
        const uint32_t seen = RELAXED_LOAD(word);
        uint32_t lease = lease_from(now);
        if (!is_live(seen, now)) {
            if (replace(word, seen, lease | (seen & PARKED)))
                return lease;
        } else if ((seen & PARKED) || replace(word, seen, seen | PARKED)) {
            const int error = futex_sleep_for(word, seen | PARKED, true, FUTEX_ANYONE, end - now);
            if (error != EAGAIN) {
                waiter_count_sleep(waiter);
                waiter_woke(waiter);
            }
            if (error == 0) {
                lease = lease_from(system_now());
                RELAXED_STORE(word, lease | PARKED);
                return lease;
            }
        }
    }
    return 0;
}

void parking_leave(_Atomic uint32_t *word, uint32_t lease)
{
    /* Whoever has taken over an expired lease has taken on those who are parked too. */
    if (replace(word, lease, 0) || RELAXED_LOAD(word) != (lease | PARKED))
        return;
    /* The lease stands until the woken waiter renews it, so that newcomers park behind the rest. */
    if (futex_wake_one(word, true, FUTEX_ANYONE))
        return;
    /* Somebody may have parked since that wake. */
    if (replace(word, lease | PARKED, 0))
        (void)futex_wake_one(word, true, FUTEX_ANYONE);
}
