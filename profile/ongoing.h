/* The table of waits that are still going on. A thread's id picks where its entry is. */
#ifndef SPINSHIM_PROFILE_ONGOING_H
#define SPINSHIM_PROFILE_ONGOING_H

#include "profile/record.h"

struct ongoing {
    uint32_t thread;
    uint32_t record;
    enum lock_kind kind;
    uint64_t lock;
    uint64_t started_ns;
};

/*
 * Shows a wait; NULL if there is no room. A parked wait in the entry goes to its record first.
 * `is_gone` tells whether another thread has died and left its entry behind.
 */
struct waiter_entry *ongoing_begin(const struct ongoing *wait, bool (*is_gone)(uint32_t thread));

/* These do nothing unless the entry is still the thread's: it may have forked, or been robbed. */
void ongoing_end(struct waiter_entry *entry, uint32_t thread);
void ongoing_resume(struct waiter_entry *entry, uint32_t thread);
void ongoing_park(struct waiter_entry *entry, uint32_t thread, uint64_t now, uint64_t spins,
                  uint64_t sleeps);

#endif
