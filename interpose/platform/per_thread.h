/*
 * Gives each thread its own copy of the PER_THREAD variables (backends/system.h).
 *
 * Real thread-local storage comes out of every thread's stack, and out of a small reserve that all
 * opened libraries share. So these variables lie in a section of their own, a thread gets a block
 * of that size when it first needs one, and `own_offset` leads from the section to the block.
 */
#ifndef SPINSHIM_INTERPOSE_PLATFORM_PER_THREAD_H
#define SPINSHIM_INTERPOSE_PLATFORM_PER_THREAD_H

#include "interpose/platform/state.h"

bool per_thread_claim(void);

/* Maps blocks for a large server's threads, for when mmap is about to be forbidden. */
void per_thread_reserve(void);

/*
 * Call this before writing to such a variable. The first call in a thread may make system calls.
 * False if there is no memory: OWN() then gives a copy that all threads without one share.
 */
static inline bool per_thread_ready(void)
{
    return LIKELY(own_offset != 0) || per_thread_claim();
}

#endif
