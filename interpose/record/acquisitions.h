/*
 * Counts every acquisition, under SPINSHIM_PROFILE=full. A thread remembers the records of its
 * last few locks, and counts in its own slot, so that a tight loop needs no search and no atomic
 * operation.
 */
#ifndef SPINSHIM_INTERPOSE_RECORD_ACQUISITIONS_H
#define SPINSHIM_INTERPOSE_RECORD_ACQUISITIONS_H

#include "interpose/record/thread.h"

struct recent {
    const void *caller;
    const volatile void *lock;
    ref_t record; /* 0 if there was no room */
    uint32_t uses_left;
    bool sampled; /* timing_is_sampled() */
};

extern HIDDEN PER_THREAD struct recent recents[SLOT_COUNTS];

static inline struct recent *recent_for(const volatile void *lock, const void *caller)
{
    const uint64_t hash = ((uintptr_t)lock ^ (uintptr_t)caller) * UINT64_C(0x9e3779b97f4a7c15);
    return &OWN(recents)[(hash >> 56) % SLOT_COUNTS];
}

/* Whether it may be used once more for this lock and caller without a new search. */
static inline bool recent_serves(const struct recent *recent, const volatile void *lock,
                                 const void *caller)
{
    return recent->caller == caller && recent->lock == lock && recent->uses_left > 0;
}

/* This may make system calls. */
void recent_renew(struct recent *recent, enum lock_kind kind, const volatile void *lock,
                  const void *caller);

/* Relaxed, and no atomic addition: only this thread writes to its slot. */
static inline void acquisition_count(const struct recent *recent, ref_t record)
{
    struct slot *slot = thread_slot();
    const size_t index = (size_t)(recent - OWN(recents));
    if (slot && RELAXED_LOAD(&slot->counts[index].record) == record)
        RELAXED_STORE(&slot->counts[index].acquisitions,
                      RELAXED_LOAD(&slot->counts[index].acquisitions) + 1);
    else if (record_at(record))
        record_add(record_at(record), FIGURE_ACQUISITIONS, 1);
}

#endif
