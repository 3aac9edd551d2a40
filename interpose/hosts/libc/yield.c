/*
 * Locks that spin and call sched_yield() never sleep, so no other hook sees them. A run of yields
 * from one caller is recorded as one wait. The host makes its own attempts between them, so the
 * wait is parked after each, and the last one parked is the whole wait.
 */
#include <sched.h>

#include "interpose/platform/glibc.h"
#include "interpose/platform/per_thread.h"
#include "interpose/record/wait.h"

enum {
    /* A thread that is back this soon has done little more than try its lock again. */
    RUN_GAP_NS = 10000
};

static PER_THREAD struct run {
    const void *caller;
    uint32_t thread; /* a fork does not go on with its parent's wait */
    uintptr_t frame; /* of the call that is under way, so that a signal handler's leaves it alone */
    uint64_t yields;
    uint64_t parked_ns;
    struct wait wait;
} run;

EXPORT int sched_yield(void)
{
    const uintptr_t frame = (uintptr_t)__builtin_frame_address(0);
    if ((modes() & MODE_OFF) || !segment.header || !per_thread_ready() || frame < OWN(run).frame)
        return next()->sched_yield();
    struct run *current = &OWN(run);
    current->frame = frame;
    if (current->caller != CALLER() || current->thread != thread_id() ||
        system_now() - current->parked_ns > RUN_GAP_NS || !wait_resume(&current->wait)) {
        current->caller = CALLER();
        current->thread = thread_id();
        current->yields = 0;
        wait_begin(&current->wait, &(struct origin){.kind = KIND_YIELD, .caller = CALLER()});
    }
    const int status = next()->sched_yield();
    current->parked_ns = system_now();
    wait_park(&current->wait, current->parked_ns, ++current->yields, 0);
    current->frame = 0;
    return status;
}
