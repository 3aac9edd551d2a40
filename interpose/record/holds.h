/*
 * What happens between a lock and its unlock: acquisition counts and hold times under
 * SPINSHIM_PROFILE=full, and with stacks on where the lock was taken, so that blame can go there.
 *
 * A hook calls hold_prepare() before it acquires and hold_begin() after, hold_end() before it
 * releases and hold_finish() after. The two that run inside the critical section stay out of the
 * kernel.
 */
#ifndef SPINSHIM_INTERPOSE_RECORD_HOLDS_H
#define SPINSHIM_INTERPOSE_RECORD_HOLDS_H

#include "interpose/platform/state.h"
#include "interpose/record/origin.h"

static inline bool holds_are_watched(void)
{
    uint32_t mode = modes();
    return (mode & (MODE_FULL | MODE_STACKS)) && !(mode & (MODE_OFF | MODE_SAMPLING));
}

static inline bool unlocks_are_watched(void)
{
    uint32_t mode = modes();
    return (mode & (MODE_HOLDING | MODE_COUNTERS | MODE_CPU_TIME)) &&
           !(mode & (MODE_OFF | MODE_SAMPLING));
}

struct hold {
    const volatile void *lock; /* NULL if there is nothing to do */
    const void *caller;
    ref_t record;      /* under `full` */
    uint64_t clock_ns; /* when it began; after hold_end(), how long it took */
    uint32_t callers;  /* a ticket from callers_keep(), or 0 */
    uint8_t kind;
    uint8_t weight; /* how many holds this one's time stands for; 0 if it is not timed */
    bool blamed;    /* stacks were on when it began */
    bool dropped;   /* under `full`, with no room for a record */
    bool resumed;   /* after a condition wait: not a new acquisition */
};

void hold_prepare(struct hold *hold, enum lock_kind kind, const volatile void *lock,
                  const void *caller);
void hold_begin(struct hold *hold);

void hold_end(struct hold *hold, const volatile void *lock);
void hold_finish(const struct hold *hold, const volatile void *lock);

/*
 * Short cuts for most holds of a busy thread, which are counted but not measured. The first goes
 * before an acquisition that cannot fail, and the second before a release. If one returns true,
 * it has stood in for its pair above, and nothing else is due. `slept_on`: somebody may be asleep.
 */
bool hold_begin_routinely(const volatile void *mutex, const void *caller);
bool hold_end_routinely(const volatile void *mutex, bool slept_on);

/* Around a condition wait, which gives the mutex up where the hooks cannot see. */
void hold_suspend(struct hold *hold, const volatile void *lock);
void hold_resume(struct hold *hold);

#endif
