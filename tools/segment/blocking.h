/* From a segment's blocking entries to the profile's blockers and deadlocks. */
#ifndef SPINSHIM_TOOLS_SEGMENT_BLOCKING_H
#define SPINSHIM_TOOLS_SEGMENT_BLOCKING_H

#include "tools/model/assembly.h"

void profile_add_blocking(struct profile *profile, const struct segment_copy *copy);

/* Sets what PostgreSQL's context says of a stall. `object` stands where a lock's address would. */
void stall_describe_lock(struct pool *pool, struct profile_stall *stall,
                         const uint64_t context[CONTEXT_COUNT], uint64_t object);

#endif
