/* Joins what holders left in a segment to the waits that they caused. */
#ifndef SPINSHIM_TOOLS_SEGMENT_HOLDS_H
#define SPINSHIM_TOOLS_SEGMENT_HOLDS_H

#include "profile/interval.h"
#include "tools/model/model.h"

/* Recent long waits, ended or not, and long holds, in the order of their locks. */
struct timeline {
    struct stall_copy *items; /* to free */
    size_t count;
};

struct timeline timeline_of(const struct segment_copy *copy);

/* As an unfinished stall. */
struct stall_copy stall_of_wait(const struct segment_copy *copy, const struct wait_copy *wait);

/* The hold that covers most of a stall, or NULL. */
const struct stall_copy *timeline_chief_hold(const struct timeline *timeline,
                                             const struct stall_copy *stall);

/* The thread that was last seen with the lock of an unfinished stall; 0 if it has let go. */
int32_t timeline_present_holder(const struct timeline *timeline, const struct stall_copy *stall);

/*
 * `sites` stand for the copy's tallies, and have their classes. Gives each holder the lock and the
 * class of its waiters, takes away all blame for idle waits, and sets FIGURE_BLAMED_EARLIER_NS.
 */
void sites_join_holders(struct profile_site *sites, const struct segment_copy *copy);

#endif
