/*
 * Locks in its constructor and destructor. Preloaded after the library, it starts before it, and
 * leaves a thread waiting for a mutex across the library's start-up. As a plugin it does the same
 * with the loader's lock held.
 */
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

static pthread_mutex_t mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static pthread_t waiter;

static void *pass(void *unused)
{
    if (pthread_mutex_lock(&mutex) != 0 || pthread_mutex_unlock(&mutex) != 0)
        abort();
    return unused;
}

__attribute__((constructor)) static void lock_early(void)
{
    pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
    pthread_spinlock_t spin;
    if (pthread_rwlock_rdlock(&rwlock) || pthread_rwlock_unlock(&rwlock) ||
        pthread_spin_init(&spin, 0) || pthread_spin_lock(&spin) || pthread_spin_unlock(&spin) ||
        pthread_mutex_lock(&mutex) || pthread_create(&waiter, NULL, pass, NULL))
        abort();
    while (__atomic_load_n(&mutex.__data.__lock, __ATOMIC_RELAXED) != 2)
        usleep(50);
}

__attribute__((destructor)) static void unlock_late(void)
{
    pass(NULL);
    if (pthread_mutex_unlock(&mutex) || pthread_join(waiter, NULL) || pthread_mutex_destroy(&mutex))
        abort();
}
