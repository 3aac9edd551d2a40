/* The functions that the hooks stand in front of, and the facts about glibc that they rely on. */
#ifndef SPINSHIM_INTERPOSE_PLATFORM_GLIBC_H
#define SPINSHIM_INTERPOSE_PLATFORM_GLIBC_H

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <sys/prctl.h>
#include <threads.h>

#include "backends/arch/arch.h"
#include "interpose/platform/state.h"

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

struct glibc {
    struct next_functions next;
    const char *other_interposer; /* the path of a later library with lock functions, or NULL */
    intptr_t thread_id_offset;    /* from the thread pointer; 0 if unknown */
    _Atomic bool resolved;
};

extern HIDDEN struct glibc glibc;

/* Runs at the first call of any hook, which may come before this library's constructor. */
void glibc_resolve(void);

/* Before 2.34, loads libpthread and libdl if the program has not. That allocates. */
void glibc_complete(void);

static inline const struct next_functions *next(void)
{
    /* Acquire: pairs with the release at the end of glibc_resolve(). */
    if (!atomic_load_explicit(&glibc.resolved, memory_order_acquire))
        glibc_resolve();
    return &glibc.next;
}

/*
 * The id that glibc writes into a mutex, read from where glibc keeps it, so that it is right after
 * every kind of fork. Only if `thread_id_offset` is known, as it is without MODE_CHAINED.
 */
static inline int glibc_thread_id(void)
{
    return *(const int *)(arch_thread_pointer() + glibc.thread_id_offset);
}

uint32_t thread_id(void);

#endif
