/* Sampled stacks. Never call this while holding the lock in question. */
#ifndef SPINSHIM_INTERPOSE_RECORD_STACKS_STACKS_H
#define SPINSHIM_INTERPOSE_RECORD_STACKS_STACKS_H

#include "profile/record.h"

/* Chooses the unwinder for good, whether stacks are on now or are switched on later. */
void stacks_start(bool libunwind);

/* The entry for the calling thread's stack, or NULL if this is not a sample. */
struct stack_entry *stacks_sample(struct record *record, enum stack_role role, uint64_t now);

#endif
