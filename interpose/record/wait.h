/*
 * One contended wait, from the hook's failed attempt to its record.
 *
 * wait_begin() does all that may be slow or may enter the kernel. wait_end() runs with the lock
 * held, so it only reads the clock and adds to memory that wait_begin() has found.
 */
#ifndef SPINSHIM_INTERPOSE_RECORD_WAIT_H
#define SPINSHIM_INTERPOSE_RECORD_WAIT_H

#include "backends/waiter.h"
#include "interpose/record/counters/counters.h"
#include "interpose/record/origin.h"
#include "profile/ongoing.h"

struct wait {
    uint64_t started_ns;
    uint64_t own_work_ns; /* spent just before `started_ns` on a stack or on opening counters */
    uint32_t thread;      /* 0 if the wait is not recorded */
    struct record *record;
    struct waiter_entry *entry;
    struct stack_entry *stack;
    struct meter *meter;
    struct counting counting;
};

void wait_begin(struct wait *wait, const struct origin *origin);

/* `spins` and `sleeps` may be UNSEEN. */
void wait_end(struct wait *wait, uint64_t spins, uint64_t sleeps, bool timed_out);

/* For a wait that the host's own code made, with `status` as it returned. Returns that. */
int wait_end_unseen(struct wait *wait, int status);

/* Waits with the chosen backend, and records it. The waiter has its protocol and deadline. */
int wait_with_backend(struct waiter *waiter, const struct origin *origin, bool shared);

/* Shows a wait that is going on; NULL if there is no room. */
struct waiter_entry *wait_show(const struct origin *origin, uint32_t record, uint64_t now);

/* Whether the deadline is one that a backend can wait for. glibc gives the error for others. */
static inline bool deadline_is_valid(const struct deadline *deadline)
{
    return !deadline || (deadline->time && deadline->time->tv_sec >= 0 &&
                         deadline->time->tv_nsec >= 0 && deadline->time->tv_nsec < (long)SECOND &&
                         (deadline->clock == CLOCK_REALTIME || deadline->clock == CLOCK_MONOTONIC));
}

#endif
