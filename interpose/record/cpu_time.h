/*
 * How much of a wait burnt CPU.
 *
 * A very short wait cannot have slept. For the others, the thread's CPU clock is read before and
 * after. That is a system call, so it is never made with the awaited lock held: the second reading
 * is taken after the wait's last sleep, or after the unlock, or at the thread's next wait, and is
 * used only if it bounds the answer closely.
 *
 * Reading the clock also lets the scheduler end a time slice early, which lengthens the tail of a
 * busy server. So a backend's wait gets its first reading only once it has proved not to be brief.
 *
 * A busy thread takes the first reading for only some of its waits. That still measures each wait
 * that is much longer than those around it. The rest are given the share that the record's measured
 * waits of about the same length had. A wait that neither way reaches stays unknown.
 */
#ifndef SPINSHIM_INTERPOSE_RECORD_CPU_TIME_H
#define SPINSHIM_INTERPOSE_RECORD_CPU_TIME_H

#include "profile/record.h"

enum {
    /* A thread that did not choose to sleep has been on its CPU throughout a time this short. */
    UNBROKEN_NS = 50000
};

void cpu_time_start(void);

/* At the start of a wait that is not nested in another. True if it took time. */
bool cpu_time_before_wait(uint64_t now);

/* In place of that, for a backend; see waiter_lingers(). */
void cpu_time_before_lingering(uint64_t started_ns);

/* For whoever sleeps on a wait's behalf: call it after each sleep, before the next attempt. */
void cpu_time_after_sleep(void);

struct wait_span {
    uint64_t started_ns;
    uint64_t ended_ns;
    const volatile void *held; /* the lock, if the thread has it now and its unlock is hooked */
    bool was_brief;            /* so if it lasted, the thread was pre-empted */
    bool may_call;             /* the thread does not have the lock yet */
};

/* Sets `wait->cpu_share`. If that is CPU_SHARE_UNSEEN, the figure may still reach the record later.
 */
void cpu_time_after_wait(struct record *record, struct finished_wait *wait,
                         const struct wait_span *span);

/* The same for a parked wait, which may go on. */
uint16_t cpu_time_so_far(struct record *record, const struct finished_wait *wait,
                         const struct wait_span *span);

/* With MODE_CPU_TIME set. */
void cpu_time_after_unlock(const volatile void *lock);

/* Takes the reading that the last wait still needs, if any. */
void cpu_time_settle(void);

/* The share of a wait that is too short to have left its CPU. */
uint16_t cpu_time_of_brief_wait(void);

#endif
