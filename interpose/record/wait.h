/*
 * One contended wait, from the hook's failed attempt to its record.
 *
 * wait_begin() does all that may be slow or may enter the kernel. wait_end() runs with the lock
 * held, where every waiter pays for it. So for a short wait it only reads the clock and leaves the
 * figures in the thread's slot, and a later wait_begin() moves them to the record.
 */
#ifndef SPINSHIM_INTERPOSE_RECORD_WAIT_H
#define SPINSHIM_INTERPOSE_RECORD_WAIT_H

#include "backends/waiter.h"
#include "interpose/record/blame.h"
#include "interpose/record/counters/counters.h"
#include "interpose/record/nesting.h"
#include "interpose/record/origin.h"

struct wait {
    uint64_t started_ns;
    uint64_t own_work_ns; /* spent just before `started_ns`, on a stack or in the kernel */
    uint64_t since_ns;    /* when its first slice began, if it follows one that timed out; else 0 */
    uint64_t parked_ns;   /* 1 + the time that a parked wait has added to `stack`; 0 at first */
    uint32_t thread;      /* 0 if the wait is not recorded */
    uint32_t holder;      /* from the origin; a host that learns better may set it later */
    enum lock_kind kind;
    bool has_backend;
    bool was_brief; /* the backend made few spins, and never slept */
    bool cut_short; /* a host sets it if the wait ends with neither a wake-up nor the lock */
    uint8_t policy; /* what the backend chose; see enum policy */
    const volatile void *lock;
    const void *caller;
    struct level level;
    struct slot *slot; /* these three are NULL where there was no room, or no need */
    struct record *record;
    struct stack_entry *stack;
    ref_t record_ref; /* a long wait may outlive its entries */
    ref_t detail_ref;
    ref_t stack_ref;
    struct queuing queuing;
    struct counting counting;
};

void wait_begin(struct wait *wait, const struct origin *origin);

/*
 * `spins` and `sleeps` may be UNSEEN. A host whose wait can be left by longjmp may keep `wait` off
 * the stack, and call this afterwards; otherwise such a wait counts as abandoned. Returns the time
 * at which it ended, or 0 if it is not recorded.
 */
uint64_t wait_end(struct wait *wait, uint64_t spins, uint64_t sleeps, bool timed_out);

/* For a wait that the host's own code made, with `status` as it returned. Returns that. */
int wait_end_unseen(struct wait *wait, int status);

/* Whether a hook is timing this thread's wait for the lock, in code that has led to another hook.
 */
bool wait_is_shown_for(const volatile void *lock);

/* Waits with the chosen backend, and records it. The waiter has its protocol and deadline. */
int wait_with_backend(struct waiter *waiter, const struct origin *origin, bool shared);

/*
 * In place of wait_end(), where the host makes the attempts and the library sees only the delays
 * between them: park the wait after each delay, and resume it before the next. The last figures
 * that were parked stand for the whole wait. wait_resume() is false if a later wait has ended it.
 */
void wait_park(struct wait *wait, uint64_t now, uint64_t spins, uint64_t sleeps);
bool wait_resume(struct wait *wait);

/* Whether the deadline is one that a backend can wait for. glibc gives the error for others. */
static inline bool deadline_is_valid(const struct deadline *deadline)
{
    return !deadline || (deadline->time && deadline->time->tv_sec >= 0 &&
                         deadline->time->tv_nsec >= 0 && deadline->time->tv_nsec < (long)SECOND &&
                         (deadline->clock == CLOCK_REALTIME || deadline->clock == CLOCK_MONOTONIC));
}

#endif
