/*
 * The simplest lock worth beating, as a preload so that it runs under real programs too: retry for
 * a while, then sleep. It records nothing and promises no fairness. The word is glibc's (0 free,
 * 1 held, 2 held with sleepers), so condition variables keep working.
 *
 * It is for measuring only. Its rwlocks are exclusive and private, and have no timed forms.
 */
#include <dlfcn.h>
#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "backends/arch/arch.h"

enum {
    FREE,
    HELD,
    HELD_WITH_SLEEPERS
};

enum {
    TRIES = 2700,    /* tens of microseconds: several times the cost of a sleep and a wake-up */
    NO_ELISION = 512 /* the flag that glibc adds to a mutex whose type was set */
};

typedef int mutex_call(pthread_mutex_t *mutex);

/* Taking the word acquires and freeing it releases, which orders one section before the next. */
static bool try_word(int *word)
{
    int seen = FREE;
    return __atomic_compare_exchange_n(word, &seen, HELD, false, __ATOMIC_ACQUIRE,
                                       __ATOMIC_RELAXED);
}

static void futex(int *word, int operation, int value)
{
    int saved = errno;
    syscall(SYS_futex, word, operation, value, NULL);
    errno = saved;
}

static void lock_word(int *word)
{
    for (unsigned i = 0; i < TRIES; i++) {
        if (try_word(word))
            return;
        arch_pause();
    }
    while (__atomic_exchange_n(word, HELD_WITH_SLEEPERS, __ATOMIC_ACQUIRE) != FREE)
        futex(word, FUTEX_WAIT_PRIVATE, HELD_WITH_SLEEPERS);
}

static void unlock_word(int *word)
{
    if (__atomic_exchange_n(word, FREE, __ATOMIC_RELEASE) == HELD_WITH_SLEEPERS)
        futex(word, FUTEX_WAKE_PRIVATE, 1);
}

static bool is_plain(const pthread_mutex_t *mutex)
{
    return (mutex->__data.__kind & ~NO_ELISION) == 0;
}

/* Relaxed: every thread finds the same address. */
static int pass_on(mutex_call **found, const char *name, pthread_mutex_t *mutex)
{
    mutex_call *call = __atomic_load_n(found, __ATOMIC_RELAXED);
    if (!call) {
        call = (mutex_call *)dlsym(RTLD_NEXT, name);
        __atomic_store_n(found, call, __ATOMIC_RELAXED);
    }
    return call(mutex);
}

int pthread_mutex_lock(pthread_mutex_t *mutex)
{
    static mutex_call *next;
    if (!is_plain(mutex))
        return pass_on(&next, __func__, mutex);
    lock_word(&mutex->__data.__lock);
    mutex->__data.__nusers++;
    return 0;
}

int pthread_mutex_unlock(pthread_mutex_t *mutex)
{
    static mutex_call *next;
    if (!is_plain(mutex))
        return pass_on(&next, __func__, mutex);
    /* glibc sets the owner after a condition wait, a try or a timed lock. */
    mutex->__data.__owner = 0;
    mutex->__data.__nusers--;
    unlock_word(&mutex->__data.__lock);
    return 0;
}

int pthread_rwlock_wrlock(pthread_rwlock_t *lock)
{
    lock_word((int *)lock);
    return 0;
}

int pthread_rwlock_rdlock(pthread_rwlock_t *lock)
{
    lock_word((int *)lock);
    return 0;
}

int pthread_rwlock_trywrlock(pthread_rwlock_t *lock)
{
    return try_word((int *)lock) ? 0 : EBUSY;
}

int pthread_rwlock_tryrdlock(pthread_rwlock_t *lock)
{
    return try_word((int *)lock) ? 0 : EBUSY;
}

int pthread_rwlock_unlock(pthread_rwlock_t *lock)
{
    unlock_word((int *)lock);
    return 0;
}
