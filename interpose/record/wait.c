#include "interpose/record/wait.h"

#include <errno.h>
#include <sys/syscall.h>

#include "interpose/platform/glibc.h"
#include "interpose/record/blame.h"
#include "interpose/record/choice.h"
#include "interpose/record/stacks/stacks.h"

static bool is_gone(uint32_t thread)
{
    return !RELAXED_LOAD(&system_state.confined) &&
           system_call(SYS_getpgid, thread, 0, 0, 0, 0, 0) == -ESRCH;
}

/* A condition wait begins with its mutex held, so it does not ask the kernel. */
static bool is_never_gone(uint32_t thread)
{
    (void)thread;
    return false;
}

struct waiter_entry *wait_show(const struct origin *origin, uint32_t record, uint64_t now)
{
    struct ongoing ongoing = {.thread = thread_id(),
                              .record = record,
                              .kind = origin->kind,
                              .lock = (uintptr_t)origin->lock,
                              .started_ns = now};
    return ongoing_begin(&ongoing, origin->kind == KIND_COND ? is_never_gone : is_gone);
}

void wait_begin(struct wait *wait, const struct origin *origin)
{
    wait->started_ns = system_now();
    wait->thread = 0;
    if (!segment.header || (thread_modes & MODE_SAMPLING))
        return;
    choice_follow_stacks();
    const bool stacks = modes_hint() & MODE_STACKS;
    const uint32_t number = origin_record(origin);
    wait->thread = thread_id();
    wait->record = number ? record_shard(number) : NULL;
    wait->stack = NULL;
    wait->own_work_ns = 0;

    /* A condition wait begins with its mutex held. */
    if (origin->kind != KIND_COND) {
        if (stacks && number)
            wait->stack = stacks_sample(number, STACK_WAITER, wait->started_ns);
        if (counters_before_wait(origin->kind, wait->started_ns) || wait->stack) {
            wait->own_work_ns = system_now() - wait->started_ns;
            wait->started_ns += wait->own_work_ns;
        }
    }
    wait->entry = number ? wait_show(origin, number, wait->started_ns) : NULL;
    wait->meter = stacks && kind_has(origin->kind, ABILITY_BLAME)
                      ? blame_arrive(origin->lock, wait->started_ns)
                      : NULL;
    counters_begin(&wait->counting, origin->kind, origin->lock, wait->started_ns);
}

void wait_end(struct wait *wait, uint64_t spins, uint64_t sleeps, bool timed_out)
{
    if (wait->thread == 0)
        return;
    const uint64_t now = system_now();
    uint64_t wait_ns = now - wait->started_ns;
    /*
     * A wait that outlasts the library's own work was a wait during that work too. Otherwise the
     * lock may have been free for most of it, and counting it would make short waits look long.
     */
    if (wait_ns > wait->own_work_ns)
        wait_ns += wait->own_work_ns;
    if (wait->meter)
        blame_depart(wait->meter, now, !timed_out);
    if (wait->entry)
        ongoing_end(wait->entry, wait->thread);
    if (wait->stack)
        stack_add(wait->stack, wait_ns);
    if (timed_out && wait->record)
        record_add(wait->record, FIGURE_TIMEOUTS, 1);
    record_wait(wait->record, wait_ns, spins, sleeps);
    counters_end(&wait->counting, wait->record, now, wait_ns);
}

int wait_end_unseen(struct wait *wait, int status)
{
    wait_end(wait, UNSEEN, UNSEEN, status == ETIMEDOUT);
    return status;
}

int wait_with_backend(struct waiter *waiter, const struct origin *origin, bool shared)
{
    struct wait wait;
    waiter->spec = choice_for(origin);
    wait_begin(&wait, origin);
    choice_prepare(waiter, origin, shared, wait.started_ns);
    backends[waiter->spec.backend]->wait(waiter);
    if (waiter->gave_up)
        waiter->protocol->native(waiter);
    wait_end(&wait, waiter->spins_unseen ? UNSEEN : waiter->spins,
             waiter->sleeps_unseen ? UNSEEN : waiter->sleeps, waiter->status == ETIMEDOUT);
    return waiter->status;
}
