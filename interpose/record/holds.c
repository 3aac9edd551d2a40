#include "interpose/record/holds.h"

#include <string.h>

#include "interpose/record/blame.h"
#include "interpose/record/counters/counters.h"
#include "interpose/record/stacks/stacks.h"

enum {
    /* Deeper nesting, or locks that another thread unlocks, push out the second oldest hold. */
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
     * sleep, as long ones do. A sample that kept each waiter for longer than any would spin is an
     * accident of scheduling, and stands only for itself.
     */
    LAP_HOLDS = 64,
    BUSY_HOLD_GAP_NS = 10000,
    BLAME_SAMPLING = 16,
    LONGEST_SPIN_NS = 100000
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
/* How many holds to pass over before the next sample. */
static THREAD_LOCAL uint8_t timing_skips;
static THREAD_LOCAL uint8_t blame_skips;

/* At random, so that no pattern in the program's holds can keep in step with the samples. */
static uint8_t skips_for(unsigned sampling)
{
    return (uint8_t)(thread_random() % (2 * sampling - 1));
}

static struct recent *recent_for(const volatile void *lock, const void *caller)
{
    uint64_t hash = ((uintptr_t)lock ^ (uintptr_t)caller) * UINT64_C(0x9e3779b97f4a7c15);
    return &recents[hash >> (64 - RECENT_BITS)];
}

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

static uint8_t next_mutex_blame_weight(void)
{
    static THREAD_LOCAL uint64_t lap_started_ns;
    static THREAD_LOCAL uint32_t lap_holds;
    static THREAD_LOCAL bool busy;
    if (blame_skips > 0) {
        blame_skips--;
        return 0;
    }
    if (lap_holds >= LAP_HOLDS) {
        const uint64_t now = system_now();
        busy = now - lap_started_ns < (uint64_t)lap_holds * BUSY_HOLD_GAP_NS;
        lap_started_ns = now;
        lap_holds = 0;
    }
    blame_skips = busy ? skips_for(BLAME_SAMPLING) : 0;
    lap_holds += blame_skips + 1U;
    return busy ? BLAME_SAMPLING : 1;
}

static uint8_t next_timing_weight(void)
{
    if (timing_skips > 0) {
        timing_skips--;
        return 0;
    }
    timing_skips = skips_for(HOLD_SAMPLING);
    return HOLD_SAMPLING;
}

static void settle_blame(struct hold *hold, bool slept_on)
{
    if (hold->blame_weight == 0 && !slept_on)
        return;
    hold->blame = blame_since(hold->lock, hold->blame_weight ? &hold->blame : NULL);
    if (slept_on || hold->blame > (uint64_t)blame_waiters(hold->lock) * LONGEST_SPIN_NS)
        hold->blame_weight = 1;
    hold->blame *= hold->blame_weight;
}

/* Takes the newest hold of `lock` off the list. False if there is none. */
static bool take_out(const volatile void *lock, struct hold *hold)
{
    const unsigned count = hold_count;
    unsigned at = count;
    while (at > 0 && holds[at - 1].lock != lock)
        at--;
    if (at == 0)
        return false;
    *hold = holds[at - 1];
    for (; at < count; at++)
        holds[at - 1] = holds[at];
    hold_count = count - 1;
    if (count == 1)
        thread_modes &= ~(uint32_t)MODE_HOLDING;
    return true;
}

bool hold_begin_routinely(const volatile void *mutex, const void *caller)
{
    const uint32_t mode = modes();
    if ((mode & ~(uint32_t)(MODE_FULL | MODE_STACKS | MODE_COUNTERS)) ||
        ((mode & MODE_STACKS) && blame_skips == 0))
        return false;
    if (mode & MODE_FULL) {
        struct recent *recent = recent_for(mutex, caller);
        struct record *record = recent->record;
        if (!record || recent->caller != caller || recent->lock != mutex ||
            recent->uses_left <= 1 || !recent->sampled || timing_skips == 0)
            return false;
        recent->uses_left--;
        timing_skips--;
        record_add(record, FIGURE_ACQUISITIONS, 1);
    }
    if (mode & MODE_STACKS) {
        blame_skips--;
        holds[0] =
            (struct hold){.lock = mutex, .caller = caller, .kind = KIND_MUTEX, .blamed = true};
        hold_count = 1;
        thread_modes |= MODE_HOLDING;
    }
    return true;
}

bool hold_end_routinely(const volatile void *mutex, bool slept_on)
{
    const uint32_t mode = modes();
    if (mode & ~(uint32_t)(MODE_FULL | MODE_STACKS | MODE_HOLDING))
        return false;
    if (!(mode & MODE_HOLDING))
        return true;
    if (slept_on || hold_count != 1 || holds[0].lock != mutex || holds[0].weight ||
        holds[0].blame_weight)
        return false;
    hold_count = 0;
    thread_modes &= ~(uint32_t)MODE_HOLDING;
    return true;
}

void hold_prepare(struct hold *hold, enum lock_kind kind, const volatile void *lock,
                  const void *caller)
{
    const uint32_t mode = modes_hint();
    *hold = (struct hold){
        .lock = lock, .caller = caller, .kind = (uint8_t)kind, .blamed = mode & MODE_STACKS};
    if (hold->blamed)
        hold->blame_weight = kind == KIND_MUTEX ? next_mutex_blame_weight() : 1;
    if (!(mode & MODE_FULL))
        return;
    struct recent *recent = recent_for(lock, caller);
    if (recent->caller != caller || recent->lock != lock || --recent->uses_left == 0)
        remember(recent, hold);
    hold->record = recent->record;
    if (!hold->record)
        hold->dropped = true;
    else
        hold->weight = recent->sampled ? next_timing_weight() : 1;
}

void hold_begin(struct hold *hold)
{
    if (!hold->lock)
        return;
    if (hold->record && !hold->resumed)
        record_add(hold->record, FIGURE_ACQUISITIONS, 1);
    if (hold->dropped && !hold->resumed)
        counter_add(&segment.header->dropped_acquisitions, 1);
    /* An earlier hold of it is over: another thread unlocked it, or a forked child reset it. */
    if (hold_count > 0 && hold->kind != KIND_RWLOCK)
        (void)take_out(hold->lock, &(struct hold){0});
    if (!hold->weight && !hold->blamed)
        return;
    if (hold->blame_weight)
        hold->blame = blame_reading(hold->lock);
    if (hold->weight)
        hold->clock_ns = system_now();
    unsigned count = hold_count;
    if (count >= HOLDS_MAX) {
        count = HOLDS_MAX - 1;
        memmove(holds + 1, holds + 2, (count - 1) * sizeof *holds);
    }
    holds[count] = *hold;
    hold_count = count + 1;
    thread_modes |= MODE_HOLDING;
}

void hold_end(struct hold *hold, const volatile void *lock, bool slept_on)
{
    hold->lock = NULL;
    if (!take_out(lock, hold))
        return;
    if (hold->weight)
        hold->clock_ns = system_now() - hold->clock_ns;
    settle_blame(hold, slept_on && hold->blamed);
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

void hold_finish(const struct hold *hold, const volatile void *lock)
{
    uint32_t number = hold->lock ? add_hold(hold) : 0;
    struct stack_entry *stack = number ? stacks_sample(number, STACK_HOLDER, system_now()) : NULL;
    if (stack)
        stack_add(stack, hold->blame);
    if (thread_modes & MODE_COUNTERS)
        counters_after_unlock(lock);
}

void hold_suspend(struct hold *hold, const volatile void *lock, bool slept_on)
{
    hold_end(hold, lock, slept_on);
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
