#include "interpose/record/meter.h"

#include "backends/system.h"

enum {
    WAITER_BITS = 16,
    WAITERS_MAX = (1 << WAITER_BITS) - 1,
    /* Ticks of 256 ns give a debt room for a year. */
    TICK_SHIFT = 8,
    /* A wait that times out and begins again within this time is one wait, as for Python's GIL. */
    SLICE_GAP_MS = 10
};

#define NEVER UINT64_MAX

struct meter (*meters)[METER_WAYS];

static uint32_t milliseconds(uint64_t ns)
{
    return (uint32_t)(ns / MILLISECOND);
}

static uint32_t waiters_in(uint64_t word)
{
    return word & WAITERS_MAX;
}

uint32_t meter_waiters(const struct meter *meter)
{
    return waiters_in(RELAXED_LOAD(&meter->word));
}

/* The word of that many waiters who owe nothing at `now`. It wraps, which differences do not mind.
 */
static uint64_t clean_word(uint64_t waiters, uint64_t now)
{
    return waiters - (waiters * (now >> TICK_SHIFT) << WAITER_BITS);
}

/*
 * Changes the number of waiters, and settles the debt if it is at least `least_ns`. Returns what it
 * settled. A debt is below zero if another thread read the clock later but got here first.
 */
static uint64_t update(struct meter *meter, int change, uint64_t least_ns, uint64_t now)
{
    for (uint64_t word = RELAXED_LOAD(&meter->word);;) {
        const uint32_t before = waiters_in(word);
        const uint32_t wanted = before + (uint32_t)change;
        const uint32_t after = wanted <= WAITERS_MAX ? wanted : before;
        const int64_t owed = (int64_t)(word - clean_word(before, now));
        const uint64_t ns = owed > 0 ? (uint64_t)owed >> (WAITER_BITS - TICK_SHIFT) : 0;
        const bool settles = ns >= least_ns;
        if (!settles && change == 0)
            return 0;
        if (!atomic_compare_exchange_weak_explicit(
                &meter->word, &word, clean_word(after, now) + (settles ? 0 : (uint64_t)owed),
                memory_order_relaxed, memory_order_relaxed))
            continue;
        if (settles || (before == 0 && ns < METER_STEP_NS))
            RELAXED_STORE(&meter->since_ns, now);
        if (before == 0 || after == 0)
            RELAXED_STORE(&meter->counted_ms, milliseconds(now));
        return settles ? ns : 0;
    }
}

static struct meter *set_for(uint64_t key)
{
    return meters[key * UINT64_C(0x9e3779b97f4a7c15) >> (64 - METER_SET_BITS)];
}

struct meter *meter_find(uint64_t key)
{
    struct meter *set = set_for(key);
    for (struct meter *meter = set; meter < set + METER_WAYS; meter++) {
        if (RELAXED_LOAD(&meter->key) == key)
            return meter;
    }
    return NULL;
}

/* A meter with waiters is worth more than any without. */
static uint64_t worth_of(const struct meter *meter)
{
    return (uint64_t)(meter_waiters(meter) > 0) << 63 | RELAXED_LOAD(&meter->since_ns);
}

/* Waiters that come together pick the same meter, and only the first clears it. */
static struct meter *claim(uint64_t key)
{
    struct meter *set = set_for(key);
    struct meter *meter = set;
    for (struct meter *other = set + 1; other < set + METER_WAYS; other++)
        meter = worth_of(other) < worth_of(meter) ? other : meter;
    uint64_t word = RELAXED_LOAD(&meter->word);
    if (atomic_exchange_explicit(&meter->key, key, memory_order_relaxed) == key)
        return meter;
    (void)atomic_compare_exchange_strong_explicit(&meter->word, &word, 0, memory_order_relaxed,
                                                  memory_order_relaxed);
    RELAXED_STORE(&meter->released_ns, 0);
    RELAXED_STORE(&meter->releases, 0);
    RELAXED_STORE(&meter->holder, 0);
    RELAXED_STORE(&meter->holder_record, 0);
    return meter;
}

struct meter *meter_arrive(uint64_t key, ref_t record, uint64_t now)
{
    struct meter *meter = meter_find(key);
    meter = meter ? meter : claim(key);
    bool is_stale = false; /* left by waiters that gave up, to a holder that was not seen to go */
    if (meter_waiters(meter) == 0) {
        is_stale = (int32_t)(milliseconds(now) - RELAXED_LOAD(&meter->counted_ms)) > SLICE_GAP_MS;
        RELAXED_STORE(&meter->victim, record);
        RELAXED_STORE(&meter->unanswered, false);
    }
    (void)update(meter, 1, is_stale ? 0 : NEVER, now);
    return meter;
}

/* After a release that was charged, even the least debt is settled, or the next holder would pay.
 */
static uint64_t answer(struct meter *meter, int change, uint64_t now)
{
    RELAXED_STORE(&meter->unanswered, false);
    return update(meter, change, RELAXED_LOAD(&meter->releases) == 0 ? 0 : METER_STEP_NS, now);
}

uint64_t meter_wake(struct meter *meter, uint64_t now)
{
    return RELAXED_LOAD(&meter->unanswered) ? answer(meter, 0, now) : 0;
}

uint64_t meter_depart(struct meter *meter, uint64_t arrived_ns, bool served, uint64_t now)
{
    if (served && RELAXED_LOAD(&meter->released_ns) >= arrived_ns)
        return answer(meter, -1, now);
    /* If it was served, a holder left unseen, and what that one owed stays unexplained. */
    (void)update(meter, -1, served ? METER_STEP_NS : NEVER, now);
    return 0;
}

struct debt meter_release(struct meter *meter, uint64_t now)
{
    const bool is_busy = now - RELAXED_LOAD(&meter->released_ns) < METER_STEP_NS;
    struct debt debt = {.meter = meter,
                        .from_ns = RELAXED_LOAD(&meter->since_ns),
                        .until_ns = now,
                        .holds = is_busy ? RELAXED_LOAD(&meter->releases) + 1U : 1,
                        .waiters = meter_waiters(meter),
                        .in_doubt = RELAXED_LOAD(&meter->unanswered)};
    debt.ns = update(meter, 0, is_busy ? METER_STEP_NS : 1, now);
    debt.from_ns = debt.from_ns < now ? debt.from_ns : now;
    RELAXED_STORE(&meter->released_ns, now);
    RELAXED_STORE(&meter->unanswered, debt.waiters > 0);
    if (debt.ns > 0 || debt.waiters > 0)
        RELAXED_STORE(&meter->releases, (uint16_t)(debt.ns > 0 ? 0 : debt.holds));
    return debt;
}

bool meter_recount_is_due(struct meter *meter, uint64_t now)
{
    if (milliseconds(now) - RELAXED_LOAD(&meter->counted_ms) + METER_TRUSTED_MS <
        2 * METER_TRUSTED_MS)
        return false;
    RELAXED_STORE(&meter->counted_ms, milliseconds(now));
    return true;
}

/* If the word has changed, somebody came or went during the count, which may have missed one. */
bool meter_recount(struct meter *meter, uint64_t word, uint32_t waiters, uint64_t now)
{
    if (waiters >= waiters_in(word) ||
        !atomic_compare_exchange_strong_explicit(&meter->word, &word, clean_word(waiters, now),
                                                 memory_order_relaxed, memory_order_relaxed))
        return false;
    RELAXED_STORE(&meter->since_ns, now);
    return true;
}
