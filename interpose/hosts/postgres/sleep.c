/*
 * A server process sleeps on its own semaphore: for an LWLock, for the leader of a group that is
 * after one, or from version 19 for a buffer. Each sleep is one wait, as in pg_stat_activity.
 */
#include "interpose/hosts/postgres/held.h"
#include "interpose/hosts/postgres/hooks.h"
#include "interpose/record/callers.h"
#include "interpose/record/thread.h"
#include "interpose/record/wait.h"

/* The functions between the semaphore and the code that wants the lock. */
static const char *const wrapper_names[] = {"PGSemaphoreLock", "LWLockAcquire",
                                            "LWLockAcquireOrWait", "LWLockWaitForVar"};

enum {
    WRAPPER_COUNT = sizeof wrapper_names / sizeof *wrapper_names
};

static struct symbol wrappers[WRAPPER_COUNT];

void sleep_start(void)
{
    for (unsigned i = 0; i < WRAPPER_COUNT; i++)
        wrappers[i] = symbol_in(object_of_program(), wrapper_names[i]);
}

const void *caller_beyond(const void *caller, const struct symbol *functions, size_t count)
{
    uintptr_t frames[CALLERS_MAX + 1] = {(uintptr_t)caller};
    const unsigned depth = 1 + callers_find(caller, frames + 1, CALLERS_MAX);
    const uintptr_t own = module_at((uintptr_t)caller_beyond).bias;
    for (unsigned frame = 0; frame + 1 < depth; frame++) {
        /* A wrapper that is hooked has been called by its hook. */
        if (frames[frame] == (uintptr_t)caller && module_at(frames[frame]).bias == own)
            caller = (const void *)frames[frame + 1];
        for (size_t i = 0; i < count; i++) {
            if (symbol_covers(&functions[i], frames[frame] - 1))
                caller = (const void *)frames[frame + 1];
        }
    }
    return caller;
}

/* For a sleep that no hook saw coming, where the wait event is all that is known. */
static struct origin origin_of_event(uint32_t event, const void *caller,
                                     uint64_t context[CONTEXT_COUNT])
{
    struct origin origin = {.kind = KIND_LWLOCK,
                            .caller = caller_beyond(caller, wrappers, WRAPPER_COUNT),
                            .event = event,
                            .context = context_of_session(context)};
    if (event_class(event) == EVENT_LWLOCK) {
        origin.lock_name = tranche_name(event & UINT16_MAX);
    } else if (event_class(event) == EVENT_BUFFER) {
        origin.event = EVENT_BUFFER;
        origin.lock_name = "BufferContent";
    } else if (event == 0) {
        origin.lock_name = "LWLockDequeueSelf"; /* the server's only sleep without an event */
    } else {
        origin.kind = KIND_SEM;
        origin.lock_name = event_class(event) == EVENT_IPC ? server.event_name(event) : NULL;
    }
    return origin;
}

static struct origin origin_of_sleep(const void *caller, uint64_t context[CONTEXT_COUNT])
{
    const uint32_t event = **server.wait_event;
    for (unsigned i = 0; i < 2; i++) {
        if (event != server.group_events[i])
            continue;
        /* A process joins a group right after its own attempt on the lock has failed. */
        struct origin origin = server.is_shared(lwlocks.refused.lock)
                                   ? origin_of_request(&lwlocks.refused, STACK_WAITER, context)
                                   : origin_of_event(event, caller, context);
        origin.kind = KIND_LWLOCK;
        origin.event = event;
        origin.lock_name = group_event_names[i];
        return origin;
    }
    return held_wanted() ? origin_of_request(held_wanted(), STACK_WAITER, context)
                         : origin_of_event(event, caller, context);
}

int sleep_hook(sem_t *semaphore)
{
    int value = 1;
    if ((modes() & MODE_OFF) || !segment.header || sem_getvalue(semaphore, &value) != 0 ||
        value > 0)
        return next()->sem_wait(semaphore);
    uint64_t context[CONTEXT_COUNT];
    struct wait wait;
    struct origin origin = origin_of_sleep(CALLER(), context);
    if (lwlocks.hooked && origin.lock)
        origin.queue = QUEUE_SHARED;
    wait_begin(&wait, &origin);
    if (lwlocks.hooked && held.slot != thread_slot() && thread_slot())
        held_lose_slot(); /* there was no room for a slot before */
    const int result = next()->sem_wait(semaphore);
    wait.cut_short = result != 0;
    wait_end(&wait, UNSEEN, 1, false);
    return result;
}
