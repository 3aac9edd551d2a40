#include <absl/synchronization/mutex.h>
#include <new>

#include "bench/workload.h"

static bool prepare(void *lock, bool between_processes)
{
    /* Debian builds the library with deadlock detection, which no production build pays for. */
    absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
    new (lock) absl::Mutex;
    return !between_processes;
}

WORKLOAD_INLINE void acquire(void *lock)
{
    static_cast<absl::Mutex *>(lock)->Lock();
}

WORKLOAD_INLINE void release(void *lock)
{
    static_cast<absl::Mutex *>(lock)->Unlock();
}

static void run(struct worker *worker)
{
    workload_run(worker, acquire, release, nullptr);
}

const struct lock_driver lock_drivers[] = {{"abseil", prepare, run}, {nullptr, nullptr, nullptr}};
