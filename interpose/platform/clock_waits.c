#include "interpose/platform/clock_waits.h"

#include <errno.h>

#include "backends/system.h"

enum {
    /* In a condition variable's __wrefs, from glibc 2.25 on. */
    COND_IS_MONOTONIC = 2
};

static bool is_supported(clockid_t clock)
{
    return clock == CLOCK_REALTIME || clock == CLOCK_MONOTONIC;
}

/* Where the timed waits are, which these are built on. */
static const struct next_functions *timed;

/* The same moment on another clock, or just after. A bad time stays bad, for glibc to refuse. */
static struct timespec convert(const struct timespec *time, clockid_t from, clockid_t to)
{
    const long second = (long)SECOND;
    struct timespec source;
    struct timespec target;
    if (from == to || time->tv_nsec < 0 || time->tv_nsec >= second || time->tv_sec < 0 ||
        time->tv_sec > INT64_MAX / 2)
        return *time;
    (void)system_state.read_clock(from, &source);
    (void)system_state.read_clock(to, &target);
    const long nanoseconds = time->tv_nsec + target.tv_nsec - source.tv_nsec + second;
    const time_t seconds = time->tv_sec + target.tv_sec - source.tv_sec - 1 + nanoseconds / second;
    return (struct timespec){.tv_sec = seconds < 0 ? 0 : seconds, .tv_nsec = nanoseconds % second};
}

static int lock_mutex(pthread_mutex_t *mutex, clockid_t clock, const struct timespec *time)
{
    if (!is_supported(clock))
        return EINVAL;
    const struct timespec end = convert(time, clock, CLOCK_REALTIME);
    return timed->pthread_mutex_timedlock(mutex, &end);
}

static int lock_to_read(pthread_rwlock_t *lock, clockid_t clock, const struct timespec *time)
{
    if (!is_supported(clock))
        return EINVAL;
    const struct timespec end = convert(time, clock, CLOCK_REALTIME);
    return timed->pthread_rwlock_timedrdlock(lock, &end);
}

static int lock_to_write(pthread_rwlock_t *lock, clockid_t clock, const struct timespec *time)
{
    if (!is_supported(clock))
        return EINVAL;
    const struct timespec end = convert(time, clock, CLOCK_REALTIME);
    return timed->pthread_rwlock_timedwrlock(lock, &end);
}

static int wait_for_cond(pthread_cond_t *cond, pthread_mutex_t *mutex, clockid_t clock,
                         const struct timespec *time)
{
    /* Newer headers lay the structure out differently, and this runs only before 2.30. */
    const unsigned flags = RELAXED_LOAD((_Atomic unsigned *)cond + 9);
    if (!is_supported(clock))
        return EINVAL;
    const struct timespec end =
        convert(time, clock, flags & COND_IS_MONOTONIC ? CLOCK_MONOTONIC : CLOCK_REALTIME);
    return timed->pthread_cond_timedwait(cond, mutex, &end);
}

static int wait_for_semaphore(sem_t *semaphore, clockid_t clock, const struct timespec *time)
{
    if (!is_supported(clock)) {
        errno = EINVAL;
        return -1;
    }
    const struct timespec end = convert(time, clock, CLOCK_REALTIME);
    return timed->sem_timedwait(semaphore, &end);
}

void clock_waits_supply(struct next_functions *functions, const struct next_functions *home)
{
    timed = home;
    if (!functions->pthread_mutex_clocklock)
        functions->pthread_mutex_clocklock = lock_mutex;
    if (!functions->pthread_rwlock_clockrdlock)
        functions->pthread_rwlock_clockrdlock = lock_to_read;
    if (!functions->pthread_rwlock_clockwrlock)
        functions->pthread_rwlock_clockwrlock = lock_to_write;
    if (!functions->pthread_cond_clockwait)
        functions->pthread_cond_clockwait = wait_for_cond;
    if (!functions->sem_clockwait)
        functions->sem_clockwait = wait_for_semaphore;
}
