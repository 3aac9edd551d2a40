#include <nsync_mu.h>

#include "bench/workload.h"

static bool prepare(void *lock, bool between_processes)
{
    nsync_mu_init(lock);
    return !between_processes;
}

WORKLOAD_INLINE void acquire(void *lock)
{
    nsync_mu_lock(lock);
}

WORKLOAD_INLINE void release(void *lock)
{
    nsync_mu_unlock(lock);
}

static void run(struct worker *worker)
{
    workload_run(worker, acquire, release, NULL);
}

const struct lock_driver lock_drivers[] = {{"nsync", prepare, run}, {NULL, NULL, NULL}};
