#include "interpose/record/counters/counters.h"

#include "interpose/platform/apart.h"
#include "interpose/platform/per_thread.h"
#include "interpose/record/counters/budget.h"

enum {
    /* A lease is returned when it has cost 100 us in any one of these ways. */
    LEASE_SWITCHES = 64,
    LEASE_UNLOCKS = 8192,
    LEASE_WAITS = 256,
    /* Looking at the switches costs an atomic operation. */
    UNLOCKS_PER_LOOK = 16,
    /* So many waits, each soon after the last, make it likely that there will be another. */
    STREAK_WAITS = 4,
    STREAK_GAP_NS = 20000000
};

static const struct event_choice *wanted; /* NULL when counters are off */

static PER_THREAD struct {
    const volatile void *held; /* the lock that was waited for, until its release */
    uint32_t inner_unlocks;
    uint64_t last_wait_ns;
    uint32_t streak;
    uint32_t unlocks;
    uint32_t waits;
} mine;

static bool take(uint64_t now)
{
    budget_take(now);
    OWN(mine).unlocks = 0;
    OWN(mine).waits = 0;
    return lease_take(now);
}

static bool is_spent(void)
{
    return OWN(mine).unlocks >= LEASE_UNLOCKS || OWN(mine).waits >= LEASE_WAITS ||
           lease_switches() >= LEASE_SWITCHES;
}

void counters_start(const struct event_choice *choice)
{
    if (!leases_start(choice) || !budget_start(choice->events_named))
        return;
    wanted = choice;
    /* Finds out at once what is available, and has the stall before main(). */
    if (choice->events_named && per_thread_ready() && lease_take(system_now())) {
        (void)apart_run(counters_keep_warm, &segment.page_size);
        lease_return();
    }
}

bool counters_before_wait(enum lock_kind kind, uint64_t now)
{
    if (!wanted)
        return false;
    OWN(mine).streak = now - OWN(mine).last_wait_ns < STREAK_GAP_NS ? OWN(mine).streak + 1 : 0;
    if (lease_is_held()) {
        if (!is_spent())
            return false;
        lease_return();
        return true;
    }
    /* Only its next wait can return a lease that a thread takes for an s_lock. */
    const bool suits = wanted->events_named || kind_has(kind, ABILITY_WOKEN) ||
                       (kind == KIND_S_LOCK && OWN(mine).streak >= STREAK_WAITS);
    if (kind_has(kind, ABILITY_IDLE) || !suits || !leases_are_possible() ||
        !budget_allows(now, true))
        return false;
    (void)take(now);
    return true;
}

/* Bounded, since another thread may be the one to unlock it. */
static bool is_inside_section(const volatile void *released)
{
    if (OWN(mine).held == released || ++OWN(mine).inner_unlocks >= LEASE_UNLOCKS)
        OWN(mine).held = NULL;
    return OWN(mine).held;
}

void counters_after_unlock(const volatile void *lock)
{
    if (is_inside_section(lock))
        return;
    if (lease_is_held()) {
        if (++OWN(mine).unlocks % UNLOCKS_PER_LOOK != 0 || !is_spent())
            return;
        lease_return();
    } else {
        const uint64_t now = system_now();
        if (budget_allows(now, false) && take(now))
            return;
    }
    thread_modes &= ~(uint32_t)MODE_COUNTERS;
}

void counters_begin(struct counting *counting, struct record *record, enum lock_kind kind,
                    const volatile void *lock, uint64_t now)
{
    counting->kind = kind;
    counting->lock = lock;
    counting->started_ns = now;
    counting->counted = wanted && !kind_has(kind, ABILITY_IDLE) && lease_is_held() && record &&
                        record_prepare(record, HISTOGRAM_DELAY) &&
                        lease_read(counting->readings, now);
}

static void add_counts(const struct counting *counting, struct record *record, uint64_t now)
{
    struct counter_reading readings[COUNTERS_MAX] = {0};
    if (!lease_read(readings, now))
        return;
    const uint64_t counted_ns = now - counting->started_ns;
    for (unsigned i = 0; i < wanted->event_count; i++) {
        if (readings[i].missed_ns != counting->readings[i].missed_ns)
            return;
        readings[i].value -= counting->readings[i].value;
        /* The kernel's two clocks are read a moment apart at each context switch. */
        if ((int64_t)readings[i].value < 0)
            readings[i].value = 0;
        if (wanted->events[i]->source == SOURCE_CLOCK && readings[i].value > counted_ns)
            readings[i].value = counted_ns;
    }
    record_add(record, FIGURE_COUNTED_NS, counted_ns);
    for (unsigned i = 0; i < wanted->event_count; i++)
        record_add(record, (enum figure)(FIGURE_COUNTER + i), readings[i].value);
    record_sample(record, HISTOGRAM_DELAY,
                  readings[segment.header->delay_counter % COUNTERS_MAX].value);
}

void counters_end(const struct counting *counting, struct record *record, uint64_t now,
                  uint64_t wait_ns)
{
    if (!wanted || kind_has(counting->kind, ABILITY_IDLE) || own_offset == 0)
        return;
    OWN(mine).last_wait_ns = now;
    OWN(mine).waits += counting->counted;
    const bool may_ask = budget_add_waiting(now, wait_ns);
    if (counting->counted)
        add_counts(counting, record, now);
    if (kind_has(counting->kind, ABILITY_BLAME) &&
        (counting->counted || (may_ask && leases_are_possible() && budget_allows(now, false)))) {
        OWN(mine).held = counting->lock;
        OWN(mine).inner_unlocks = 0;
        thread_modes |= MODE_COUNTERS;
    }
    /* A process that is woken does not have the lock yet, and may never wait again. */
    if (kind_has(counting->kind, ABILITY_WOKEN) && counting->counted)
        lease_return();
}
