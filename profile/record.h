/* Adding to records. All of it is relaxed: see profile/layout.h. */
#ifndef SPINSHIM_PROFILE_RECORD_H
#define SPINSHIM_PROFILE_RECORD_H

#include "profile/writer.h"

#define UNSEEN UINT64_MAX

/*
 * The record for a site and a lock, or 0 if there is no room. `describe` fills in a new one, and
 * is told by `other_locks` when the site has had its share. This may make a system call.
 */
uint32_t record_find(uint64_t site_key, enum lock_kind kind, uint64_t lock,
                     void (*describe)(struct site *, const void *), const void *context);

/* Where this CPU should add its figures. This may make a system call. */
struct record *record_shard(uint32_t number);

static inline void counter_add(_Atomic uint64_t *counter, uint64_t amount)
{
    if (amount != 0)
        atomic_fetch_add_explicit(counter, amount, memory_order_relaxed);
}

static inline void record_add(struct record *record, enum figure figure, uint64_t amount)
{
    counter_add(&record->figures[figure], amount);
}

static inline void record_sample(struct record *record, enum histogram_id id, uint64_t value)
{
    counter_add(&record->histograms[id][histogram_bucket(value)], 1);
}

void record_raise(struct record *record, enum figure figure, uint64_t value);

/* Adds one wait. `spins` and `sleeps` may be UNSEEN. With no record, it counts as dropped. */
void record_wait(struct record *record, uint64_t wait_ns, uint64_t spins, uint64_t sleeps);

/* NULL, and counted as dropped, if there is no room. This may make a system call. */
struct stack_entry *stack_find(uint32_t record, enum stack_role role, const place_t *frames,
                               unsigned depth);
void stack_add(struct stack_entry *stack, uint64_t sampled_ns);

#endif
