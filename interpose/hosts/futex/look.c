#include "interpose/hosts/futex/look.h"

#include <errno.h>

#include "interpose/record/choice.h"

/* Relaxed: the runtime takes the lock itself afterwards. */
static bool has_changed(const struct waiter *waiter)
{
    return RELAXED_LOAD((const _Atomic uint32_t *)waiter->lock) != FUTEX_AWAITED;
}

static bool try_again(struct waiter *waiter)
{
    if (has_changed(waiter))
        waiter->status = EAGAIN;
    return waiter->status == EAGAIN;
}

/* The hook makes the runtime's own call once the backend has returned. */
static bool leave_to_sleep(struct waiter *waiter)
{
    (void)waiter;
    return true;
}

static const struct protocol look_protocol = {.looks_free = has_changed,
                                              .try_acquire = try_again,
                                              .sleep = leave_to_sleep,
                                              .hides_acquisitions = true};

bool futex_changes_soon(struct sleep *sleep, const struct origin *origin)
{
    if (!sleep->is_followed || !wakes_has_relayed(origin->lock))
        return false;
    struct waiter waiter = {.protocol = &look_protocol, .spec = choice_for(origin)};
    if (waiter.spec.backend == BACKEND_native)
        return false;
    choice_prepare(&waiter, origin, origin->queue == QUEUE_SHARED, sleep->wait.started_ns);
    backends[waiter.spec.backend]->wait(&waiter);
    sleep->wait.policy = waiter.policy;
    return waiter.status == EAGAIN;
}
