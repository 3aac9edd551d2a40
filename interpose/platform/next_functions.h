/* The functions that the hooks stand in front of. */
#ifndef SPINSHIM_INTERPOSE_PLATFORM_NEXT_FUNCTIONS_H
#define SPINSHIM_INTERPOSE_PLATFORM_NEXT_FUNCTIONS_H

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <sys/prctl.h>
#include <threads.h>

/* Who takes one of these over may have put a lock of its own in place of glibc's. */
#define LOCK_FUNCTIONS(ROW)         \
    ROW(pthread_mutex_lock)         \
    ROW(pthread_mutex_trylock)      \
    ROW(pthread_mutex_timedlock)    \
    ROW(pthread_mutex_clocklock)    \
    ROW(pthread_mutex_unlock)       \
    ROW(mtx_lock)                   \
    ROW(mtx_trylock)                \
    ROW(mtx_timedlock)              \
    ROW(mtx_unlock)                 \
    ROW(pthread_spin_lock)          \
    ROW(pthread_spin_trylock)       \
    ROW(pthread_spin_unlock)        \
    ROW(pthread_rwlock_rdlock)      \
    ROW(pthread_rwlock_tryrdlock)   \
    ROW(pthread_rwlock_timedrdlock) \
    ROW(pthread_rwlock_clockrdlock) \
    ROW(pthread_rwlock_wrlock)      \
    ROW(pthread_rwlock_trywrlock)   \
    ROW(pthread_rwlock_timedwrlock) \
    ROW(pthread_rwlock_clockwrlock) \
    ROW(pthread_rwlock_unlock)

#define OTHER_FUNCTIONS(ROW)    \
    ROW(pthread_cond_wait)      \
    ROW(pthread_cond_timedwait) \
    ROW(pthread_cond_clockwait) \
    ROW(cnd_wait)               \
    ROW(cnd_timedwait)          \
    ROW(pthread_cond_signal)    \
    ROW(pthread_cond_broadcast) \
    ROW(cnd_signal)             \
    ROW(cnd_broadcast)          \
    ROW(sem_post)               \
    ROW(dlopen)                 \
    ROW(dlmopen)                \
    ROW(dlclose)                \
    ROW(sem_wait)               \
    ROW(sem_trywait)            \
    ROW(sem_timedwait)          \
    ROW(sem_clockwait)          \
    ROW(sched_yield)            \
    ROW(prctl)                  \
    ROW(pthread_setname_np)     \
    ROW(dlsym)                  \
    ROW(dlerror)                \
    ROW(pthread_once)           \
    ROW(pthread_key_create)     \
    ROW(pthread_key_delete)     \
    ROW(pthread_setspecific)    \
    ROW(sem_getvalue)

#define NEXT_FIELD(name) __typeof__(name) *(name);
struct next_functions {
    LOCK_FUNCTIONS(NEXT_FIELD)
    OTHER_FUNCTIONS(NEXT_FIELD)
};
#undef NEXT_FIELD

#endif
