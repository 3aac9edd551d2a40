/* Makes one thread wait for another, however busy the machine is. For C and C++. */
#ifndef SPINSHIM_TESTS_HOSTS_STAGED_WAIT_H
#define SPINSHIM_TESTS_HOSTS_STAGED_WAIT_H

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define REAL_FUNCTION __attribute__((noinline, noclone))
#ifdef __clang__
#undef REAL_FUNCTION
#define REAL_FUNCTION __attribute__((noinline))
#endif

struct staged_waiter {
    void (*take)(void *lock);
    void *lock;
    pid_t id;
    pthread_t thread;
};

static inline void *staged_waiter_main(void *argument)
{
    struct staged_waiter *waiter = (struct staged_waiter *)argument;
    __atomic_store_n(&waiter->id, gettid(), __ATOMIC_RELEASE);
    waiter->take(waiter->lock);
    return NULL;
}

static inline int staged_is_asleep(pid_t id)
{
    char text[512] = "";
    (void)snprintf(text, sizeof text, "/proc/self/task/%d/stat", id);
    FILE *file = fopen(text, "r");
    if (!file)
        return 1; /* in a pid namespace, /proc numbers threads differently */
    int asleep = fgets(text, sizeof text, file) && strstr(text, ") S ");
    (void)fclose(file);
    return asleep;
}

/* Returns once the waiter has slept on the lock, which the caller holds, for `milliseconds`. */
static inline void staged_start(struct staged_waiter *waiter, unsigned milliseconds)
{
    waiter->id = 0;
    if (pthread_create(&waiter->thread, NULL, staged_waiter_main, waiter) != 0)
        abort();
    pid_t id;
    while (!(id = __atomic_load_n(&waiter->id, __ATOMIC_ACQUIRE)) || !staged_is_asleep(id))
        (void)usleep(200);
    (void)usleep(milliseconds * 1000);
}

#endif
