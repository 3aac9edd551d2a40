/* Describes a sleep that no hook recorded, from its stack alone. */
#ifndef SPINSHIM_TOOLS_STACKS_SLEEP_SITE_H
#define SPINSHIM_TOOLS_STACKS_SLEEP_SITE_H

#include "tools/model/model.h"

/*
 * Sets the caller and the class, and the kind and the lock where the stack knows better. Returns
 * false for a thread that only waits for another to end. `depth` is at least 1, and `expected` is
 * the futex word's value.
 */
bool sleep_site_describe(struct profile_site *site, const struct frame *frames, size_t depth,
                         uint32_t expected);

/* Whether the stack is in the waiting loop of a spinlock, and of which kind. */
bool stack_spins(const struct frame *frames, size_t depth, enum lock_kind *kind);

#endif
