#include "tools/sampler/timeline.h"

#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>

#include "tools/cli/memory.h"
#include "tools/cli/units.h"
#include "tools/model/causes.h"
#include "tools/proc/futexes.h"
#include "tools/sampler/kernel.h"

/* The kernel divides CPU time between user and system in ticks, so that takes this long to show. */
#define SPLIT_NS (20 * NS_PER_MS)

enum {
    LOOKS_MAX = 1 << 16, /* 2 MiB */
    /* A thread that stays in one call is looked at ever more rarely, down to once in so many. */
    STRIDE_MAX = 8,
    REPEATS_PER_STRIDE = 16,
    /* A page fault takes from 1 us, for a small page, to 100 us in a virtual machine. */
    FAULT_LEAST_US = 2,
    FAULT_USUAL_US = 10,
    FAULT_SLOW_US = 40,
    FAULT_MOST_US = 500
};

uint64_t look_span_ns(void)
{
    struct timespec tick = {0};
    (void)clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
    return (uint64_t)tick.tv_nsec + NS_PER_MS / 10;
}

static bool has_no_descriptors(const struct task_call *call)
{
#ifdef SYS_poll
    if (call->number == SYS_poll || call->number == SYS_select)
        return (uint32_t)call->arguments[call->number == SYS_poll] == 0;
#endif
    return (call->number == SYS_ppoll || call->number == SYS_pselect6) &&
           (uint32_t)call->arguments[call->number == SYS_ppoll] == 0;
}

static void describe_call(struct look *look, int32_t thread, const struct task_call *call)
{
    struct descriptor descriptor;
    struct task_stat stat;
    if (call->number == NO_CALL) {
        if (task_read_stat(thread, thread, &stat) && stat.state != 'R' && stat.state != 'Z')
            look->posture = strchr("Tt", stat.state) ? POSTURE_STOPPED : POSTURE_FAULT;
    } else if ((look->subject = (uint8_t)kernel_lock_awaited(thread, call))) {
        look->posture = POSTURE_KERNEL_LOCK;
    } else {
        look->posture = has_no_descriptors(call) ? POSTURE_NAP : POSTURE_CALL;
        if (call_descriptor(thread, call, &descriptor))
            look->subject = (uint8_t)descriptor.type;
    }
}

/* Returns whether it is runnable. */
static bool read_faults(struct trail *trail, int32_t thread)
{
    struct task_stat stat;
    if (!task_read_stat(thread, thread, &stat))
        return false;
    trail->faults = stat.minor_faults + stat.major_faults;
    if (stat.cpu_ns - trail->cpu_ns >= SPLIT_NS) {
        trail->in_kernel = 2 * (stat.system_ns - trail->system_ns) >= stat.cpu_ns - trail->cpu_ns;
        trail->cpu_ns = stat.cpu_ns;
        trail->system_ns = stat.system_ns;
    }
    return stat.state == 'R';
}

bool look_begin(struct trail *trail, int32_t thread, const struct task_call *call, bool hooked,
                uint64_t weight_ns)
{
    const bool same = call->pc && call->pc == trail->call.pc && call->sp == trail->call.sp;
    trail->repeats = same ? trail->repeats + 1 : 0;
    trail->call = *call;
    uint32_t stride = 1 + trail->repeats / REPEATS_PER_STRIDE;
    stride = stride < STRIDE_MAX ? stride : STRIDE_MAX;
    if (trail->repeats % stride != 0)
        return false;
    struct task_status status;
    struct look *look = &trail->look;
    if (look->thread == 0 && task_read_status(thread, &status))
        look->thread = status.inner_id;
    const uint64_t weight_us = weight_ns * stride / NS_PER_US;
    *look = (struct look){.at_ns = monotonic_ns(),
                          .thread = look->thread,
                          .weight_us = weight_us < UINT32_MAX ? (uint32_t)weight_us : UINT32_MAX,
                          .call = (int16_t)call->number};
    if (!call->pc && call->number != NO_CALL)
        look->posture = read_faults(trail, thread) ? POSTURE_RUNNABLE : POSTURE_UNKNOWN;
    else if (call_is_futex_sleep(call))
        look->posture = hooked ? POSTURE_PARKED : POSTURE_UNKNOWN;
    else
        describe_call(look, thread, call);
    if (look_needs_span(trail))
        trail->schedule = task_schedule(thread);
    return true;
}

bool look_needs_span(const struct trail *trail)
{
    return trail->look.posture == POSTURE_RUNNABLE || trail->look.posture == POSTURE_PARKED;
}

/* Faults are counted but not timed, so between the clear cases there is no answer. */
static enum cause use_of_cpu(uint64_t cpu_us, uint64_t faults, bool in_kernel)
{
    if (faults == 0 || cpu_us / faults > (in_kernel ? FAULT_MOST_US : FAULT_USUAL_US))
        return CAUSE_RUNNING;
    return cpu_us / faults < (in_kernel ? FAULT_SLOW_US : FAULT_LEAST_US) ? CAUSE_PAGE_FAULTS
                                                                          : CAUSE_UNKNOWN;
}

void look_end(struct trail *trail, int32_t thread)
{
    struct look *look = &trail->look;
    if (!look_needs_span(trail))
        return;
    const struct task_schedule schedule = task_schedule(thread);
    const uint64_t span_ns = monotonic_ns() - look->at_ns;
    const uint64_t cpu_ns = schedule.cpu_ns - trail->schedule.cpu_ns;
    uint64_t queued_ns = schedule.queued_ns - trail->schedule.queued_ns;
    if (schedule.cpu_ns == 0 || span_ns > NS_PER_SECOND ||
        (look->posture == POSTURE_PARKED && cpu_ns > 0))
        look->posture = POSTURE_UNKNOWN;
    if (look->posture != POSTURE_RUNNABLE)
        return;
    const uint64_t faults = trail->faults;
    /* The kernel counts a wait for a CPU only when it ends. */
    if (read_faults(trail, thread) && queued_ns == 0 && cpu_ns < span_ns)
        queued_ns = span_ns - cpu_ns;
    look->span_us = (uint32_t)(span_ns / NS_PER_US);
    look->queued_us = (uint32_t)((queued_ns < span_ns ? queued_ns : span_ns) / NS_PER_US);
    look->subject =
        (uint8_t)use_of_cpu(cpu_ns / NS_PER_US, trail->faults - faults, trail->in_kernel);
}

void timeline_add(struct timeline *timeline, const struct look *look, unsigned short random[3])
{
    if (timeline->count == LOOKS_MAX) {
        timeline->count = 0;
        for (size_t i = 0; i < LOOKS_MAX; i += 2)
            timeline->looks[timeline->count++] = timeline->looks[i + (erand48(random) < 0.5)];
    }
    timeline->looks = grow(timeline->looks, timeline->count, sizeof *look);
    timeline->looks[timeline->count++] = *look;
}
