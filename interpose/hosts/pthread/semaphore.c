/* Semaphore waits stay glibc's, and are only timed. PostgreSQL's LWLocks sleep through them. */
#include <errno.h>

#include "interpose/hosts/postgres/postgres.h"
#include "interpose/platform/glibc.h"
#include "interpose/record/wait.h"

static void begin(struct wait *wait, sem_t *semaphore, const void *caller)
{
    struct origin origin = {.kind = KIND_SEM, .caller = caller, .lock = semaphore};
    int value = 1;
    wait->thread = 0;
    /* Only looks, so that the call stays the cancellation point that it is. */
    if ((modes() & MODE_OFF) || !segment.header || sem_getvalue(semaphore, &value) != 0 ||
        value > 0)
        return;
    postgres_name_sleep(&origin);
    wait_begin(wait, &origin);
}

static int end(struct wait *wait, int result)
{
    wait_end(wait, UNSEEN, UNSEEN, result != 0 && errno == ETIMEDOUT);
    return result;
}

EXPORT int sem_wait(sem_t *semaphore)
{
    struct wait wait;
    begin(&wait, semaphore, CALLER());
    return end(&wait, next()->sem_wait(semaphore));
}

EXPORT int sem_timedwait(sem_t *semaphore, const struct timespec *time)
{
    struct wait wait;
    begin(&wait, semaphore, CALLER());
    return end(&wait, next()->sem_timedwait(semaphore, time));
}

EXPORT int sem_clockwait(sem_t *semaphore, clockid_t clock, const struct timespec *time)
{
    struct wait wait;
    begin(&wait, semaphore, CALLER());
    return end(&wait, next()->sem_clockwait(semaphore, clock, time));
}
