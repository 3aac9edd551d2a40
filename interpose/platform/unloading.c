#include "interpose/platform/unloading.h"

#include <pthread.h>

#include "backends/system.h"

enum {
    NAP_NS = 100000,
    READER_NAPS = 20,
    /* A reader can be missed only if it is stopped for a second, or has jumped out. */
    CLOSER_NAPS = 10000
};

/* Sequentially consistent, so that one side sees that it has to give way. */
static _Atomic int readers;
static _Atomic uintptr_t closers; /* the sum of their pthread_t */

static void forget_others(void)
{
    readers = 0;
    closers = 0;
}

__attribute__((constructor)) static void watch_forks(void)
{
    (void)pthread_atfork(NULL, NULL, forget_others);
}

bool unloading_defer(void)
{
    for (unsigned naps = 0; naps < READER_NAPS; naps++) {
        readers++;
        const uintptr_t sum = closers;
        if (sum == 0 || sum == (uintptr_t)pthread_self())
            return true;
        readers--;
        system_nap(NAP_NS);
    }
    return false;
}

void unloading_allow(void)
{
    readers--;
}

int unloading_run(int (*close)(void *), void *handle)
{
    closers += (uintptr_t)pthread_self();
    for (unsigned naps = 0; readers > 0 && naps < CLOSER_NAPS; naps++)
        system_nap(NAP_NS);
    const int result = close(handle);
    closers -= (uintptr_t)pthread_self();
    return result;
}
