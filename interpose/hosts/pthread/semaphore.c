/* Semaphore waits stay glibc's, and are only timed. */
#include <errno.h>

#include "interpose/platform/glibc.h"
#include "interpose/record/wakes.h"

/* The start of glibc's semaphore, on every little-endian CPU with atomics of 64 bits. */
struct semaphore {
    uint32_t value;
    _Atomic uint32_t waiters;
    uint32_t shared;
};

static enum queue queue_for(const sem_t *semaphore)
{
    return queue_of(((const struct semaphore *)semaphore)->shared);
}

static void begin(struct sleep *sleep, sem_t *semaphore, const void *caller)
{
    int value = 1;
    sleep->wait.thread = 0;
    wakes_note_attempt(semaphore);
    /* Only looks, so that the call stays the cancellation point that it is. */
    if ((modes() & MODE_OFF) || !segment.header || sem_getvalue(semaphore, &value) != 0)
        return;
    if (value > 0) {
        wakes_note_taker(semaphore);
        return;
    }
    sleep_begin(
        sleep,
        &(struct origin){
            .kind = KIND_SEM, .caller = caller, .lock = semaphore, .queue = queue_for(semaphore)},
        false);
}

static int end(struct sleep *sleep, int result)
{
    if (sleep->wait.thread == 0)
        return result;
    sleep_end(sleep, UNSEEN,
              result == 0          ? SLEEP_WOKEN
              : errno == ETIMEDOUT ? SLEEP_TIMED_OUT
                                   : SLEEP_CUT_SHORT);
    return result;
}

EXPORT int sem_wait(sem_t *semaphore)
{
    struct sleep sleep;
    begin(&sleep, semaphore, CALLER());
    return end(&sleep, next()->sem_wait(semaphore));
}

EXPORT int sem_trywait(sem_t *semaphore)
{
    wakes_note_attempt(semaphore);
    return next()->sem_trywait(semaphore);
}

EXPORT int sem_timedwait(sem_t *semaphore, const struct timespec *time)
{
    struct sleep sleep;
    begin(&sleep, semaphore, CALLER());
    return end(&sleep, next()->sem_timedwait(semaphore, time));
}

EXPORT int sem_clockwait(sem_t *semaphore, clockid_t clock, const struct timespec *time)
{
    struct sleep sleep;
    begin(&sleep, semaphore, CALLER());
    return end(&sleep, next()->sem_clockwait(semaphore, clock, time));
}

/*
 * A thread that took the semaphore holds it until the post, so it is charged afterwards. Any other
 * may be waking a sleeper on a semaphore of its own, which needs the charge to come first.
 */
static SLOW_PATH int post_to_waiters(sem_t *semaphore, const void *caller)
{
    struct origin origin = {.kind = KIND_SEM, .caller = caller, .lock = semaphore};
    const bool holds = wakes_is_fellow(semaphore);
    wakes_note(KIND_SEM, semaphore, false);
    const struct debt debt = blame_release(semaphore, queue_for(semaphore));
    if (debt.ns > 0 && !holds)
        blame_charge(&debt, &origin, true);
    const int result = next()->sem_post(semaphore);
    if (debt.ns > 0 && holds)
        blame_charge(&debt, &origin, false);
    return result;
}

EXPORT int sem_post(sem_t *semaphore)
{
    /* Relaxed: a waiter that is missed has only just come. */
    if (RELAXED_LOAD(&((struct semaphore *)semaphore)->waiters) != 0)
        return post_to_waiters(semaphore, CALLER());
    wakes_note(KIND_SEM, semaphore, false);
    return next()->sem_post(semaphore);
}
