/* Stops a thread for as long as its registers and its stack take to copy. */
#ifndef SPINSHIM_TOOLS_STACKS_STOP_H
#define SPINSHIM_TOOLS_STACKS_STOP_H

#include "tools/stacks/unwind.h"

/*
 * Fills in the copy of `copy->thread`, whose `word_count` says how much room `words` has. False if
 * another tracer has the thread, or it did not stop in time. The caller must have no other thread.
 */
bool thread_stop_and_copy(struct thread_stack *copy, uint64_t patience_ns);

#endif
