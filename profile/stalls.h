/*
 * The rings of recent long waits.
 *
 * A wait ends with the lock held, so it only leaves its stall in the thread's own slot. The
 * thread's next wait, or its end, moves the stall to a ring, and the reader looks in both places.
 *
 * Each order of magnitude has a ring, so a flood of short waits never pushes out a long one. The
 * library cannot tell which condition, semaphore or futex waits are idle, so those have small rings
 * for each record, where they push out only their own kind.
 */
#ifndef SPINSHIM_PROFILE_STALLS_H
#define SPINSHIM_PROFILE_STALLS_H

#include <string.h>

#include "profile/entries.h"

enum {
    /* Recording a stall takes about 100 ns, which is nothing beside this. */
    STALL_NS_MIN = 1000000
};

/*
 * A stall is copied without a lock by its writers and its reader, so a copy can be torn. This
 * number then no longer matches. It is never 0, which marks an empty place.
 */
static inline uint32_t stall_check_of(const void *stall, size_t size)
{
    uint64_t check = 0;
    for (size_t at = sizeof(uint32_t); at + sizeof(uint32_t) <= size; at += sizeof(uint32_t)) {
        uint32_t word;
        memcpy(&word, (const char *)stall + at, sizeof word);
        check = (check ^ check >> 32 ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    }
    return (uint32_t)(check >> 32) | 1;
}

static inline uint32_t stall_check(const struct stall *stall)
{
    return stall_check_of(stall, sizeof *stall);
}

/* Puts a stall in its ring. This may make system calls. */
void stall_keep(const struct stall *source);

/* Moves the slot's stall, if it has one, to its ring. */
void slot_flush_stall(struct slot *slot);

#endif
