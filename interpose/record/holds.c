#include "interpose/record/holds.h"

#include <assert.h>
#include <string.h>

#include "interpose/record/acquisitions.h"
#include "interpose/record/blame.h"
#include "interpose/record/callers.h"
#include "interpose/record/counters/counters.h"
#include "interpose/record/cpu_time.h"
#include "interpose/record/hold_sampling.h"
#include "interpose/record/stacks/stacks.h"

enum {
    /* Deeper nesting, or locks that another thread unlocks, push out the second oldest hold. */
    HOLDS_MAX = 8,
    /*
     * A sample that kept each waiter for longer than any would spin is an accident of scheduling,
     * and stands only for itself.
     */
    LONGEST_SPIN_NS = 100000
};

/* A signal handler that locks in the middle of a change can spoil a figure, but no index. */
static PER_THREAD struct hold holds[HOLDS_MAX];
static PER_THREAD unsigned hold_count;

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
        ((mode & MODE_STACKS) && blame_skips == 0))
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
        blame_skips--;
        OWN(holds)
        [0] = (struct hold){.lock = mutex, .caller = caller, .kind = KIND_MUTEX, .blamed = true};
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
    if (slept_on || OWN(hold_count) != 1 || OWN(holds)[0].lock != mutex || OWN(holds)[0].weight ||
        OWN(holds)[0].blame_weight)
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
    if (hold->blamed)
        hold->blame_weight = kind == KIND_MUTEX ? next_mutex_blame_weight() : 1;
    if (hold->blame_weight)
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
    if (hold->blame_weight)
        hold->blame = blame_reading(hold->lock);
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

void hold_end(struct hold *hold, const volatile void *lock, bool slept_on)
{
    *hold = (struct hold){0};
    if (!take_out(lock, hold))
        return;
    if (hold->weight)
        hold->clock_ns = system_now() - hold->clock_ns;
    settle_blame(hold, slept_on && hold->blamed);
}

/* Returns the record that took blame, or NULL. */
static struct record *add_hold(const struct hold *hold)
{
    if (hold->weight) {
        record_add(hold->record, FIGURE_HOLDS_TIMED, !hold->resumed);
        record_add(hold->record, FIGURE_HOLD_NS, hold->clock_ns * hold->weight);
        record_raise(hold->record, FIGURE_HOLD_MAX_NS, hold->clock_ns);
    }
    if (!hold->blame)
        return NULL;
    uintptr_t callers[CALLERS_MAX];
    const struct origin origin = {.kind = hold->kind,
                                  .caller = hold->caller,
                                  .lock = hold->lock,
                                  .callers = callers,
                                  .caller_count = callers_recall(hold->callers, callers)};
    return origin_blame(&origin, hold->blame_weight, hold->blame);
}

void hold_finish(const struct hold *hold, const volatile void *lock)
{
    if (thread_modes & MODE_CPU_TIME)
        cpu_time_after_unlock(lock);
    struct record *blamed = hold->lock ? add_hold(hold) : NULL;
    if (blamed)
        stack_add(stacks_sample(blamed, STACK_HOLDER, system_now()), hold->blame);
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
    if (!hold->lock)
        return;
    hold->resumed = true;
    hold->blame = 0;
    hold->blame_weight = hold->blamed;
    hold_begin(hold);
}
