/* Every kind of lock behind one interface, in memory that forks share. */
#ifndef SPINSHIM_TESTS_SUPPORT_ANY_LOCK_H
#define SPINSHIM_TESTS_SUPPORT_ANY_LOCK_H

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <threads.h>

#include "bench/postgres_shape.h"

#define REQUIRE(condition) \
    ((condition)           \
         ? (void)0         \
         : (fprintf(stderr, "%s:%d: %s is false\n", __FILE__, __LINE__, #condition), _Exit(1)))

enum family {
    FAMILY_MUTEX,
    FAMILY_TIMED,
    FAMILY_C11,
    FAMILY_SPIN,
    FAMILY_RWLOCK,
    FAMILY_S_LOCK,
    FAMILY_SPIN_DELAY,
    FAMILY_BROKEN /* tests and then sets, so that a harness can be seen to fail */
};

struct lock_variety {
    const char *name;
    enum family family;
    int type;     /* of a mutex, or an rwlock's preference */
    int protocol; /* of a mutex */
    bool robust;
};

/* Ends with a NULL name; "broken" comes last. */
extern const struct lock_variety lock_varieties[];

struct any_lock {
    enum family family;
    bool recursive;
    pthread_mutex_t mutex;
    mtx_t c11;
    pthread_spinlock_t spin;
    pthread_rwlock_t rwlock;
    _Atomic uint32_t header; /* as a buffer header's state word */
    volatile uint8_t before[sizeof(slock_t)];
    volatile slock_t slock;
    volatile uint8_t after[sizeof(slock_t)];
};

const struct lock_variety *lock_variety_named(const char *name);
void *shared_memory(size_t size);
uint64_t now_ns(void);
void sleep_ns(uint64_t duration);

struct any_lock *any_lock_create(const struct lock_variety *variety, bool between_processes);
void any_lock_release(struct any_lock *lock);
void any_lock_destroy(struct any_lock *lock);

/* `ahead_ns` from now, in `storage`. */
const struct timespec *realtime_in(struct timespec *storage, uint64_t ahead_ns);

/* A macro, so that the call site is in the function that uses it. */
#define ANY_LOCK_ACQUIRE(lock)                                                             \
    switch ((lock)->family) {                                                              \
    case FAMILY_MUTEX:                                                                     \
        REQUIRE(pthread_mutex_lock(&(lock)->mutex) == 0);                                  \
        break;                                                                             \
    case FAMILY_TIMED:                                                                     \
        while (pthread_mutex_timedlock(&(lock)->mutex,                                     \
                                       realtime_in(&(struct timespec){0}, timed_lock_ns))) \
            continue;                                                                      \
        break;                                                                             \
    case FAMILY_C11:                                                                       \
        REQUIRE(mtx_lock(&(lock)->c11) == thrd_success);                                   \
        break;                                                                             \
    case FAMILY_SPIN:                                                                      \
        REQUIRE(pthread_spin_lock(&(lock)->spin) == 0);                                    \
        break;                                                                             \
    case FAMILY_RWLOCK:                                                                    \
        REQUIRE(pthread_rwlock_wrlock(&(lock)->rwlock) == 0);                              \
        break;                                                                             \
    case FAMILY_S_LOCK:                                                                    \
        SpinLockAcquire(&(lock)->slock);                                                   \
        break;                                                                             \
    case FAMILY_SPIN_DELAY: {                                                              \
        SpinDelayStatus status = SPIN_DELAY_HERE;                                          \
        while (atomic_fetch_or(&(lock)->header, 1) & 1)                                    \
            perform_spin_delay(&status);                                                   \
        finish_spin_delay(&status);                                                        \
        break;                                                                             \
    }                                                                                      \
    case FAMILY_BROKEN:                                                                    \
        while (atomic_load(&(lock)->header))                                               \
            continue;                                                                      \
        sched_yield();                                                                     \
        atomic_store(&(lock)->header, 1);                                                  \
        break;                                                                             \
    }

/* How long each attempt of FAMILY_TIMED waits. */
extern uint64_t timed_lock_ns;

/* A thread or a process that runs `function`. */
struct worker {
    pthread_t thread;
    pid_t process; /* 0 for a thread */
};

struct worker worker_start(bool as_process, void *(*function)(void *), void *argument);
void worker_join(struct worker worker);

#endif
