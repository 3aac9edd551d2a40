#include "backends/handoff.h"

/* About as long as the reserver takes to wake up. */
#define DEFERRING_NAP_NS (STARVING_NS / 100)

struct reservation private_reservations[1 << RESERVATION_BITS];

/* Signed, since another thread's reading of the clock may be later than this one's. */
static bool is_overdue(uint64_t since_ns, uint64_t now)
{
    return (int64_t)(now - since_ns) >= STARVING_NS;
}

/* The oldest waiter wins. Between two reservations, running threads have the lock to themselves. */
static void reserve_if_starving(const struct waiter *waiter, uint64_t now)
{
    struct reservation *reservation = waiter->reservation;
    if (!is_overdue(waiter->started_ns, now))
        return;
    if (RELAXED_LOAD(&reservation->lock) == (uintptr_t)waiter->lock
            ? waiter->started_ns < RELAXED_LOAD(&reservation->since_ns)
            : is_overdue(RELAXED_LOAD(&reservation->ended_ns), now)) {
        RELAXED_STORE(&reservation->since_ns, waiter->started_ns);
        RELAXED_STORE(&reservation->lock, (uintptr_t)waiter->lock);
    }
}

static bool is_reserver(const struct waiter *waiter)
{
    return RELAXED_LOAD(&waiter->reservation->lock) == (uintptr_t)waiter->lock &&
           RELAXED_LOAD(&waiter->reservation->since_ns) == waiter->started_ns;
}

static void end_reservation(struct reservation *reservation)
{
    RELAXED_STORE(&reservation->ended_ns, system_now());
    RELAXED_STORE(&reservation->lock, 0);
}

/* Naps, since the reserver may need this very CPU. */
static void defer_while_free(struct waiter *waiter)
{
    /* The time runs on while others, who pay the reservation no heed, take the lock in between. */
    const uint64_t reserver = RELAXED_LOAD(&waiter->reservation->since_ns);
    if (waiter->defers_to != reserver) {
        waiter->defers_to = reserver;
        waiter->defers_until_ns =
            system_now() + STARVING_NS + 2 * (uint64_t)waiter->protocol->longest_nap_ns;
    }
    while (handoff_defers(waiter) && waiter->protocol->looks_free(waiter)) {
        if (system_now() >= waiter->defers_until_ns) {
            end_reservation(waiter->reservation);
            return;
        }
        waiter_nap(waiter, DEFERRING_NAP_NS);
    }
}

bool handoff_sleep(struct waiter *waiter)
{
    if (!waiter->reservation)
        return waiter_sleep(waiter);
    const uint64_t now = system_now();
    reserve_if_starving(waiter, now);
    if (handoff_defers(waiter) && waiter->protocol->looks_free(waiter)) {
        defer_while_free(waiter);
        return false;
    }
    /* The limit doubles, so a reservation that cannot be met holds others up ever more seldom. */
    const uint64_t waited_ns = now - waiter->started_ns;
    waiter->sleep_limit_ns = waited_ns > STARVING_NS ? waited_ns : STARVING_NS;
    waiter->has_reserved = is_reserver(waiter);
    waiter->has_queued = waiter->protocol->sleep != NULL;
    return waiter_sleep(waiter);
}

void handoff_finish(const struct waiter *waiter)
{
    if (waiter->has_reserved && is_reserver(waiter))
        end_reservation(waiter->reservation);
}

void handoff_ignore(const struct waiter *waiter)
{
    if (waiter->reservation && RELAXED_LOAD(&waiter->reservation->lock) == (uintptr_t)waiter->lock)
        end_reservation(waiter->reservation);
}
