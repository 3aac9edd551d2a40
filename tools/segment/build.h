/* Fills a profile from a snapshot. */
#ifndef SPINSHIM_TOOLS_SEGMENT_BUILD_H
#define SPINSHIM_TOOLS_SEGMENT_BUILD_H

#include "tools/segment/steps.h"

/* Sets what describes the program as a whole, from the segment's header. */
void profile_describe(struct profile *profile, const struct snapshot *snapshot);

/* Adds a snapshot's sites, ongoing waits, hooks and dropped waits. */
void profile_add_snapshot(struct profile *profile, const struct snapshot *snapshot, unsigned flags);

#endif
