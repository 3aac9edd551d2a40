/*
 * Makes room for new entries once their type's share of the arena is used up.
 *
 * The entry to go is the one, of a few, that has the least waiting for the time that it has lain
 * unused. So a flood of trivia pushes out neither a new incident nor last night's. An evicted
 * record's figures move to its heir, which is the record for its site's other locks or else its
 * kind's retired record, and so totals stay exact. Its details and stacks go with it.
 *
 * Time is counted in ticks, which pass as entries are evicted. Entries that were used in the last
 * two, or that a waiting thread's slot names, go only if nothing else can.
 */
#ifndef SPINSHIM_PROFILE_EVICTION_H
#define SPINSHIM_PROFILE_EVICTION_H

#include "profile/arena.h"

/*
 * As entry_reserve(), but it evicts if it must. `owner` is the record that the entry will belong
 * to, or a new record's heir, or NULL.
 */
void *entry_obtain(enum entry_type type, size_t size, const struct record *owner);

/* Gives back an entry that is in no index. Release: pairs with the claim of its next user. */
static inline void entry_discard(struct arena_entry *entry)
{
    atomic_store_explicit(&entry->ref, 0, memory_order_relaxed);
    atomic_store_explicit(&entry->key, KEY_FREE, memory_order_release);
}

#endif
