/* Prints what each of the five clock waits answers, for each clock, when it cannot succeed. */
#include <errno.h>
#include <semaphore.h>
#include <time.h>

#include "tests/support/any_lock.h"

static pthread_mutex_t held = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t for_cond = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t written = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t conds[2] = {PTHREAD_COND_INITIALIZER};
static sem_t empty;

static int attempt(unsigned which, clockid_t clock, const struct timespec *end)
{
    switch (which) {
    case 0:
        return pthread_mutex_clocklock(&held, clock, end);
    case 1:
        return pthread_rwlock_clockrdlock(&written, clock, end);
    case 2:
        return pthread_rwlock_clockwrlock(&written, clock, end);
    case 3:
        return sem_clockwait(&empty, clock, end) == 0 ? 0 : errno;
    default:
        return pthread_cond_clockwait(&conds[which - 4], &for_cond, clock, end);
    }
}

static void *attempt_all(void *unused)
{
    static const clockid_t clocks[] = {CLOCK_REALTIME, CLOCK_MONOTONIC, CLOCK_BOOTTIME};
    pthread_mutex_lock(&for_cond);
    for (unsigned i = 0; i < 6 * 3; i++) {
        const clockid_t clock = clocks[i % 3];
        struct timespec end;
        struct timespec now;
        clock_gettime(clock, &end);
        end.tv_sec += (end.tv_nsec + 20000000) / 1000000000;
        end.tv_nsec = (end.tv_nsec + 20000000) % 1000000000;
        const int status = attempt(i / 3, clock, &end);
        clock_gettime(clock, &now);
        const bool early =
            now.tv_sec < end.tv_sec || (now.tv_sec == end.tv_sec && now.tv_nsec < end.tv_nsec);
        const char *timing = early ? "ETIMEDOUT early" : "ETIMEDOUT on time";
        printf("%u %d %s, past %d, bad %d\n", i, status, status == ETIMEDOUT ? timing : "",
               attempt(i / 3, clock, &(struct timespec){0, 1}),
               attempt(i / 3, clock, &(struct timespec){0, -1}));
    }
    return unused;
}

int main(void)
{
    pthread_condattr_t attributes;
    pthread_t thread;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&conds[1], &attributes);
    sem_init(&empty, 0, 0);
    pthread_mutex_lock(&held);
    pthread_rwlock_wrlock(&written);
    REQUIRE(pthread_create(&thread, NULL, attempt_all, NULL) == 0);
    return pthread_join(thread, NULL);
}
