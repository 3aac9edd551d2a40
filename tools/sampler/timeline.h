/*
 * What each thread was doing, moment by moment. Nobody knows that a thread is a slow holder until
 * it lets go, so all threads are looked at, and the looks are joined with the stalls afterwards.
 */
#ifndef SPINSHIM_TOOLS_SAMPLER_TIMELINE_H
#define SPINSHIM_TOOLS_SAMPLER_TIMELINE_H

#include "tools/model/model.h"
#include "tools/proc/tasks.h"

enum posture {
    POSTURE_UNKNOWN,
    POSTURE_RUNNABLE,
    POSTURE_STOPPED,
    POSTURE_FAULT,       /* blocked in a page fault */
    POSTURE_KERNEL_LOCK, /* `subject` is an enum kernel_lock */
    POSTURE_PARKED,      /* in a long futex sleep, which a hook records if it is for a lock */
    POSTURE_NAP,         /* in a call that could wait for descriptors, and has none */
    POSTURE_CALL         /* `subject` is an enum descriptor_type */
};

struct look {
    uint64_t at_ns;
    int32_t thread;     /* as the program numbers it */
    uint32_t weight_us; /* the time that it stands for */
    uint32_t span_us;   /* for a runnable thread: until the second look */
    uint32_t queued_us; /* how much of that span it waited for a CPU */
    int16_t call;
    uint8_t posture;
    uint8_t subject; /* for a runnable thread, the enum cause of its time on a CPU */
};

struct timeline {
    struct look *looks;
    size_t count;
};

/* What is remembered of a thread from look to look. It starts zeroed. */
struct trail {
    struct task_call call;
    uint32_t repeats; /* of that call */
    struct look look;
    struct task_schedule schedule;
    uint64_t faults;
    uint64_t cpu_ns; /* these two as they were when `in_kernel` was last judged */
    uint64_t system_ns;
    bool in_kernel;
};

/*
 * /proc tells neither whether a runnable thread has a CPU, nor how long a sleep has lasted. So a
 * look has two halves, this far apart: a little over the time in which the kernel updates a count.
 */
uint64_t look_span_ns(void);

/*
 * False if the thread is passed over this time. `hooked` says that the call is a futex sleep which
 * is known to be in a hook, or to be a join. The result is in `trail->look` after look_end().
 */
bool look_begin(struct trail *trail, int32_t thread, const struct task_call *call, bool hooked,
                uint64_t weight_ns);
bool look_needs_span(const struct trail *trail);
void look_end(struct trail *trail, int32_t thread);

/* A full timeline forgets half of its looks, at random. */
void timeline_add(struct timeline *timeline, const struct look *look, unsigned short random[3]);

/* Adds the activities of the holders of the profile's stalls. It changes the order of the looks. */
void timeline_explain(struct timeline *timeline, struct profile *profile);

#endif
