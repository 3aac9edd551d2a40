#include "interpose/record/counters/budget.h"

#include "backends/system.h"
#include "profile/writer.h"

/*
 * A lease costs its thread about 200 us, but it also unsettles the scheduler: 20 a second took a
 * tenth off a program that does little but yield. So few are taken unasked.
 */
#define AUTOMATIC_INTERVAL_NS (500 * MILLISECOND)
#define ASKED_FOR_INTERVAL_NS (20 * MILLISECOND)
/* How far ahead leases may be taken, so that the first threads to wait all get one. */
#define ADVANCE_NS (16 * ASKED_FOR_INTERVAL_NS)

/* A stall is allowed only where it is small beside the waiting of the last few seconds. */
#define WINDOW_NS (4 * SECOND)
#define EARNED_NS (100 * MILLISECOND)
#define EARNED_IN_WAIT_NS SECOND
#define STAYS_WARM_NS (900 * MILLISECOND)
#define BETWEEN_STALLS_NS (60 * SECOND)

/* A thread reports its waiting in pieces of this size, to keep the shared line quiet. */
#define REPORT_NS (5 * MILLISECOND)

static struct budget {
    _Atomic uint64_t paid_until_ns;
    _Atomic uint64_t opened_ns;
    _Atomic uint64_t stalled_ns;
    _Atomic uint64_t window_started_ns;
    _Atomic uint64_t waited_ns;
} * budget;

static bool is_asked_for;

bool budget_start(bool asked_for)
{
    is_asked_for = asked_for;
    budget = common_memory("budget", sizeof *budget);
    return budget;
}

static bool is_within(const _Atomic uint64_t *moment, uint64_t span_ns, uint64_t now)
{
    uint64_t then = RELAXED_LOAD(moment);
    return then != 0 && now < then + span_ns;
}

bool budget_add_waiting(uint64_t now, uint64_t wait_ns)
{
    static PER_THREAD uint64_t unreported_ns;
    OWN(unreported_ns) += wait_ns;
    if (OWN(unreported_ns) < REPORT_NS)
        return is_asked_for;
    if (!is_within(&budget->window_started_ns, WINDOW_NS, now)) {
        /* Half carries over from a window that has only just ended. */
        bool follows_on = is_within(&budget->window_started_ns, WINDOW_NS + SECOND, now);
        RELAXED_STORE(&budget->waited_ns, follows_on ? RELAXED_LOAD(&budget->waited_ns) / 2 : 0);
        RELAXED_STORE(&budget->window_started_ns, now);
    }
    atomic_fetch_add_explicit(&budget->waited_ns, OWN(unreported_ns), memory_order_relaxed);
    OWN(unreported_ns) = 0;
    return true;
}

bool budget_allows(uint64_t now, bool in_wait)
{
    if (RELAXED_LOAD(&budget->paid_until_ns) > now + ADVANCE_NS)
        return false;
    if (is_asked_for)
        return true;
    if (!is_within(&budget->window_started_ns, WINDOW_NS + SECOND, now))
        return false;
    const uint64_t waited_ns = RELAXED_LOAD(&budget->waited_ns);
    if (is_within(&budget->opened_ns, STAYS_WARM_NS, now))
        return waited_ns >= EARNED_NS;
    return waited_ns >= (in_wait ? EARNED_IN_WAIT_NS : EARNED_NS) &&
           !is_within(&budget->stalled_ns, BETWEEN_STALLS_NS, now);
}

void budget_take(uint64_t now)
{
    const uint64_t paid_until_ns = RELAXED_LOAD(&budget->paid_until_ns);
    RELAXED_STORE(&budget->paid_until_ns,
                  (paid_until_ns > now ? paid_until_ns : now) +
                      (is_asked_for ? ASKED_FOR_INTERVAL_NS : AUTOMATIC_INTERVAL_NS));
    if (!is_within(&budget->opened_ns, STAYS_WARM_NS, now))
        RELAXED_STORE(&budget->stalled_ns, now);
    RELAXED_STORE(&budget->opened_ns, now);
}
