#include "interpose/holds.h"

#include <string.h>

#include "interpose/blame.h"
#include "interpose/counters/counters.h"
#include "interpose/stacks/stacks.h"

enum {
    /* Deeper nesting, or locks that another thread unlocks, push the oldest hold out. */
    HOLDS_MAX = 8,
    RECENT_BITS = 3,
    /*
     * Two clock readings cost several times a lock and unlock. So every hold is timed only at
     * first, and while holds are long enough for that not to matter. Otherwise one in so many is.
     */
    TIMED_AT_FIRST = 1024,
    LONG_HOLD_NS = 2000,
    HOLD_SAMPLING = 64,
    /* How many acquisitions use a remembered record before the thread looks for its shard again. */
    RECENT_USES = 64,
    /*
     * Reading a meter twice for every hold slows a thread that takes 100,000 mutexes a second by a
     * third. Such a thread does it for one hold in 16, and for every hold that put somebody to
     * sleep, as long ones do. A sample that was long anyway stands only for itself.
     */
    LAP_HOLDS = 64,
    BUSY_LAP_NS = LAP_HOLDS * 10000,
    BLAME_SAMPLING = 16,
    LONG_BLAME_NS = 100000
};

/* Spares a tight loop the search for its record. */
struct recent {
    const void *caller;
    const volatile void *lock;
    struct record *record;
    uint32_t uses_left;
    bool sampled;
};

/* A signal handler that locks in the middle of a change can spoil a figure, but no index. */
static THREAD_LOCAL struct hold holds[HOLDS_MAX];
static THREAD_LOCAL unsigned hold_count;
static THREAD_LOCAL struct recent recents[1 << RECENT_BITS];

static struct record *record_of(enum lock_kind kind, const volatile void *lock, const void *caller,
                                uint32_t *number)
{
    *number = origin_record(&(struct origin){.kind = kind, .caller = caller, .lock = lock});
    return *number ? record_shard(*number) : NULL;
}

static SLOW_PATH void remember(struct recent *recent, const struct hold *hold)
{
    uint32_t number;
    struct record *record = record_of(hold->kind, hold->lock, hold->caller, &number);
    uint64_t count = record ? RELAXED_LOAD(&record->figures[FIGURE_ACQUISITIONS]) : 0;
    *recent = (struct recent){.caller = hold->caller,
                              .lock = hold->lock,
                              .record = record,
                              .uses_left = RECENT_USES,
                              .sampled = count >= TIMED_AT_FIRST &&
                                         RELAXED_LOAD(&record->figures[FIGURE_HOLD_NS]) <
                                             count * LONG_HOLD_NS};
}

static uint8_t blame_weight_for(enum lock_kind kind)
{
    static THREAD_LOCAL uint64_t lap_started_ns;
    static THREAD_LOCAL uint32_t lap_holds;
    static THREAD_LOCAL bool busy;
    if (++lap_holds % LAP_HOLDS == 0) {
        const uint64_t now = system_now();
        busy = now - lap_started_ns < BUSY_LAP_NS;
        lap_started_ns = now;
    }
    if (!busy || kind != KIND_MUTEX)
        return 1;
    return thread_random() % BLAME_SAMPLING == 0 ? BLAME_SAMPLING : 0;
}

static void settle_blame(struct hold *hold, bool slept_on)
{
    if (hold->blame_weight == 0 && !slept_on)
        return;
    hold->blame = blame_since(hold->lock, hold->blame_weight ? &hold->blame : NULL);
    if (slept_on || hold->blame >= LONG_BLAME_NS)
        hold->blame_weight = 1;
    hold->blame *= hold->blame_weight;
}

void hold_prepare(struct hold *hold, enum lock_kind kind, const volatile void *lock,
                  const void *caller)
{
    const uint32_t detour = detours_hint();
    *hold = (struct hold){
        .lock = lock, .caller = caller, .kind = (uint8_t)kind, .blamed = detour & DETOUR_STACKS};
    if (hold->blamed)
        hold->blame_weight = blame_weight_for(kind);
    if (!(detour & DETOUR_FULL))
        return;
    uint64_t hash = ((uintptr_t)lock ^ (uintptr_t)caller) * UINT64_C(0x9e3779b97f4a7c15);
    struct recent *recent = &recents[hash >> (64 - RECENT_BITS)];
    if (recent->caller != caller || recent->lock != lock || --recent->uses_left == 0)
        remember(recent, hold);
    hold->record = recent->record;
    if (!hold->record)
        hold->dropped = true;
    else if (!recent->sampled)
        hold->weight = 1;
    else if (thread_random() % HOLD_SAMPLING == 0)
        hold->weight = HOLD_SAMPLING;
}

void hold_begin(struct hold *hold)
{
    if (!hold->lock)
        return;
    if (hold->record && !hold->resumed)
        record_add(hold->record, FIGURE_ACQUISITIONS, 1);
    if (hold->dropped && !hold->resumed)
        counter_add(&segment.header->dropped_acquisitions, 1);
    if (!hold->weight && !hold->blamed)
        return;
    if (hold->blame_weight)
        hold->blame = blame_reading(hold->lock);
    if (hold->weight)
        hold->clock_ns = system_now();
    unsigned count = hold_count;
    if (count >= HOLDS_MAX) {
        count = HOLDS_MAX - 1;
        memmove(holds, holds + 1, count * sizeof *holds);
    }
    holds[count] = *hold;
    hold_count = count + 1;
    thread_detours |= DETOUR_HOLDING;
}

void hold_end(struct hold *hold, const volatile void *lock, bool slept_on)
{
    const unsigned count = hold_count;
    unsigned at = count;
    hold->lock = NULL;
    while (at > 0 && holds[at - 1].lock != lock)
        at--;
    if (at == 0)
        return;
    *hold = holds[at - 1];
    if (hold->weight)
        hold->clock_ns = system_now() - hold->clock_ns;
    settle_blame(hold, slept_on && hold->blamed);
    for (; at < count; at++)
        holds[at - 1] = holds[at];
    hold_count = count - 1;
    if (hold_count == 0)
        thread_detours &= ~(uint32_t)DETOUR_HOLDING;
}

/* Returns the number of the record that took blame, or 0. */
static uint32_t add_hold(const struct hold *hold)
{
    uint32_t number = 0;
    if (hold->weight) {
        record_add(hold->record, FIGURE_HOLDS_TIMED, !hold->resumed);
        record_add(hold->record, FIGURE_HOLD_NS, hold->clock_ns * hold->weight);
        record_raise(hold->record, FIGURE_HOLD_MAX_NS, hold->clock_ns);
    }
    struct record *record =
        hold->blame ? record_of(hold->kind, hold->lock, hold->caller, &number) : NULL;
    if (record) {
        record_add(record, FIGURE_BLAMES, hold->blame_weight);
        record_add(record, FIGURE_BLAMED_NS, hold->blame);
    }
    return number;
}

void hold_finish(const struct hold *hold)
{
    uint32_t number = hold->lock ? add_hold(hold) : 0;
    struct stack_entry *stack = number ? stacks_sample(number, STACK_HOLDER, system_now()) : NULL;
    if (stack)
        stack_add(stack, hold->blame);
    if (thread_detours & DETOUR_COUNTERS)
        counters_after_unlock();
}

void hold_suspend(struct hold *hold, const volatile void *lock)
{
    hold_end(hold, lock, true);
    if (hold->lock)
        (void)add_hold(hold);
}

void hold_resume(struct hold *hold)
{
    hold->resumed = true;
    hold->blame = 0;
    hold->blame_weight = hold->blamed;
    hold_begin(hold);
}
