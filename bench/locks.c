/* The locks that the library can take over, and no lock at all. */
#include <err.h>
#include <pthread.h>
#include <stdlib.h>

#include "bench/postgres_shape.h"
#include "bench/workload.h"

static int sharing(bool between_processes)
{
    return between_processes ? PTHREAD_PROCESS_SHARED : PTHREAD_PROCESS_PRIVATE;
}

static bool prepare_typed_mutex(void *lock, bool between_processes, int type)
{
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    /* Asking for the default type sets a flag that a plain mutex does not have. */
    if (type != PTHREAD_MUTEX_DEFAULT)
        pthread_mutexattr_settype(&attributes, type);
    pthread_mutexattr_setpshared(&attributes, sharing(between_processes));
    return pthread_mutex_init(lock, &attributes) == 0;
}

static bool prepare_mutex(void *lock, bool between_processes)
{
    return prepare_typed_mutex(lock, between_processes, PTHREAD_MUTEX_DEFAULT);
}

static bool prepare_adaptive_mutex(void *lock, bool between_processes)
{
    return prepare_typed_mutex(lock, between_processes, PTHREAD_MUTEX_ADAPTIVE_NP);
}

WORKLOAD_INLINE void lock_mutex(void *lock)
{
    pthread_mutex_lock(lock);
}

WORKLOAD_INLINE void unlock_mutex(void *lock)
{
    pthread_mutex_unlock(lock);
}

static void run_mutex(struct worker *worker)
{
    workload_run(worker, lock_mutex, unlock_mutex, NULL);
}

static bool prepare_spin(void *lock, bool between_processes)
{
    return pthread_spin_init(lock, sharing(between_processes)) == 0;
}

WORKLOAD_INLINE void lock_spin(void *lock)
{
    pthread_spin_lock(lock);
}

WORKLOAD_INLINE void unlock_spin(void *lock)
{
    pthread_spin_unlock(lock);
}

static void run_spin(struct worker *worker)
{
    workload_run(worker, lock_spin, unlock_spin, NULL);
}

static bool prepare_rwlock(void *lock, bool between_processes)
{
    pthread_rwlockattr_t attributes;
    pthread_rwlockattr_init(&attributes);
    pthread_rwlockattr_setpshared(&attributes, sharing(between_processes));
    return pthread_rwlock_init(lock, &attributes) == 0;
}

WORKLOAD_INLINE void lock_rwlock(void *lock)
{
    pthread_rwlock_wrlock(lock);
}

WORKLOAD_INLINE void read_lock_rwlock(void *lock)
{
    pthread_rwlock_rdlock(lock);
}

WORKLOAD_INLINE void unlock_rwlock(void *lock)
{
    pthread_rwlock_unlock(lock);
}

static void run_rwlock(struct worker *worker)
{
    workload_run(worker, lock_rwlock, unlock_rwlock, read_lock_rwlock);
}

/* In the real server the first attempt and the unlock are out of reach. Here they obey too. */
static struct backend_spec inlined_spec;

static bool prepare_s_lock(void *lock, bool between_processes)
{
    (void)between_processes;
    char error[SPEC_ERROR_MAX];
    if (!spec_parse(getenv("SPINSHIM_BACKEND"), &inlined_spec, error))
        errx(2, "SPINSHIM_BACKEND: %s", error);
    slock_release(lock, &inlined_spec);
    return true;
}

WORKLOAD_INLINE void lock_s_lock(void *lock)
{
    SLOCK_ACQUIRE(lock, &inlined_spec);
}

WORKLOAD_INLINE void unlock_s_lock(void *lock)
{
    slock_release(lock, &inlined_spec);
}

static void run_s_lock(struct worker *worker)
{
    workload_run(worker, lock_s_lock, unlock_s_lock, NULL);
}

static bool prepare_nothing(void *lock, bool between_processes)
{
    (void)lock;
    (void)between_processes;
    return true;
}

static void run_lock_free(struct worker *worker)
{
    workload_run(worker, NULL, NULL, NULL);
}

const struct lock_driver lock_drivers[] = {
    {"mutex", prepare_mutex, run_mutex},
    {"adaptive-mutex", prepare_adaptive_mutex, run_mutex},
    {"spin", prepare_spin, run_spin},
    {"rwlock", prepare_rwlock, run_rwlock},
    {"s_lock", prepare_s_lock, run_s_lock},
    {"lock-free", prepare_nothing, run_lock_free},
    {NULL, NULL, NULL},
};
