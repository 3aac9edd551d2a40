#include "interpose/record/holds.h"

#include <assert.h>
#include <string.h>

#include "interpose/record/acquisitions.h"
#include "interpose/record/blame.h"
#include "interpose/record/callers.h"
#include "interpose/record/counters/counters.h"
#include "interpose/record/cpu_time.h"
#include "interpose/record/hold_sampling.h"

enum {
    /* Deeper nesting, or locks that another thread unlocks, push out the second oldest hold. */
    HOLDS_MAX = 8
};

/* A signal handler that locks in the middle of a change can spoil a figure, but no index. */
static PER_THREAD struct hold holds[HOLDS_MAX];
static PER_THREAD unsigned hold_count;

/* Takes the newest hold of `lock` off the list. False if there is none. */
static bool take_out(const volatile void *lock, struct hold *hold)
{
    const unsigned count = OWN(hold_count);
    unsigned at = count;
    assert(count <= HOLDS_MAX);
    while (at > 0 && OWN(holds)[at - 1].lock != lock)
        at--;
    if (at == 0)
        return false;
    *hold = OWN(holds)[at - 1];
    for (; at < count; at++)
        OWN(holds)[at - 1] = OWN(holds)[at];
    OWN(hold_count) = count - 1;
    if (count == 1)
        thread_modes &= ~(uint32_t)MODE_HOLDING;
    return true;
}

bool hold_begin_routinely(const volatile void *mutex, const void *caller)
{
    const uint32_t mode = modes();
    if ((mode & ~(uint32_t)(MODE_FULL | MODE_STACKS | MODE_COUNTERS)) ||
        ((mode & MODE_STACKS) && caller_skips == 0))
        return false;
    if (mode & MODE_FULL) {
        struct recent *recent = recent_for(mutex, caller);
        if (!recent_serves(recent, mutex, caller) || !recent->sampled || timing_skips == 0)
            return false;
        recent->uses_left--;
        timing_skips--;
        acquisition_count(recent, recent->record);
    }
    if (mode & MODE_STACKS) {
        caller_skips--;
        *OWN(holds) =
            (struct hold){.lock = mutex, .caller = caller, .kind = KIND_MUTEX, .blamed = true};
        OWN(hold_count) = 1;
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
    if (slept_on || OWN(hold_count) != 1 || OWN(holds)[0].lock != mutex || OWN(holds)[0].weight)
        return false;
    OWN(hold_count) = 0;
    thread_modes &= ~(uint32_t)MODE_HOLDING;
    return true;
}

void hold_prepare(struct hold *hold, enum lock_kind kind, const volatile void *lock,
                  const void *caller)
{
    if (!per_thread_ready()) {
        *hold = (struct hold){0};
        return;
    }
    const uint32_t mode = modes_hint();
    *hold = (struct hold){
        .lock = lock, .caller = caller, .kind = (uint8_t)kind, .blamed = mode & MODE_STACKS};
    if (hold->blamed && (kind != KIND_MUTEX || callers_are_due()))
        hold->callers = callers_keep(caller);
    if (!(mode & MODE_FULL))
        return;
    struct recent *recent = recent_for(lock, caller);
    if (!recent_serves(recent, lock, caller))
        recent_renew(recent, kind, lock, caller);
    recent->uses_left--;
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
        acquisition_count(recent_for(hold->lock, hold->caller), hold->record);
    if (hold->dropped && !hold->resumed)
        sum_add(&segment.header->dropped_acquisitions, 1);
    /* An earlier hold of it is over: another thread unlocked it, or a forked child reset it. */
    if (OWN(hold_count) > 0 && hold->kind != KIND_RWLOCK)
        (void)take_out(hold->lock, &(struct hold){0});
    if (!hold->weight && !hold->blamed)
        return;
    if (hold->weight)
        hold->clock_ns = system_now();
    unsigned count = OWN(hold_count);
    if (count >= HOLDS_MAX) {
        count = HOLDS_MAX - 1;
        memmove(OWN(holds) + 1, OWN(holds) + 2, (count - 1) * sizeof *holds);
    }
    OWN(holds)[count] = *hold;
    OWN(hold_count) = count + 1;
    thread_modes |= MODE_HOLDING;
}

void hold_end(struct hold *hold, const volatile void *lock)
{
    *hold = (struct hold){0};
    if (!take_out(lock, hold))
        return;
    if (hold->weight)
        hold->clock_ns = system_now() - hold->clock_ns;
    if (hold->blamed)
        blame_note_taker(lock, hold->caller, hold->callers);
}

static void add_hold(const struct hold *hold)
{
    struct record *record = hold->weight ? record_at(hold->record) : NULL;
    if (record) {
        record_add(record, FIGURE_HOLDS_TIMED, !hold->resumed);
        record_add(record, FIGURE_HOLD_NS, hold->clock_ns * hold->weight);
        record_raise(record, FIGURE_HOLD_MAX_NS, hold->clock_ns);
    }
}

void hold_finish(const struct hold *hold, const volatile void *lock)
{
    if (thread_modes & MODE_CPU_TIME)
        cpu_time_after_unlock(lock);
    add_hold(hold);
    if (hold->blamed)
        blame_note_taker(NULL, NULL, 0);
    if (thread_modes & MODE_COUNTERS)
        counters_after_unlock(lock);
}

void hold_suspend(struct hold *hold, const volatile void *lock)
{
    hold_end(hold, lock);
    add_hold(hold);
}

void hold_resume(struct hold *hold)
{
    if (!hold->lock)
        return;
    blame_note_taker(NULL, NULL, 0);
    hold->resumed = true;
    hold_begin(hold);
}
