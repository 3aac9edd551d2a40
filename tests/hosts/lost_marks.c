/*
 * An unlocker under unlock=store that loses its CPU between its look and its store, staged: the
 * holder stores to the word once the waiter is asleep. Each scenario is one way of waiting.
 */
#include <dlfcn.h>
#include <gnu/lib-names.h>

#include "tests/support/scenario.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t cond = PTHREAD_COND_INITIALIZER;
static _Atomic pid_t waiter;
static _Atomic bool done;
static int (*wait_for_mutex)(pthread_mutex_t *);

static void *wait_and_finish(void *unused)
{
    waiter = gettid();
    REQUIRE(wait_for_mutex(&mutex) == 0);
    done = true;
    REQUIRE(pthread_mutex_unlock(&mutex) == 0);
    return unused;
}

static pthread_t start_waiter(int (*function)(pthread_mutex_t *))
{
    pthread_t thread;
    wait_for_mutex = function;
    REQUIRE(pthread_create(&thread, NULL, wait_and_finish, NULL) == 0);
    AWAIT(waiter != 0);
    return thread;
}

/* Prints whether the waiter got the mutex in the time that the argument gives in milliseconds. */
static void lose_mark(void)
{
    AWAIT(__atomic_load_n(&mutex.__data.__lock, __ATOMIC_RELAXED) == 2);
    await_state(waiter, 'S');
    sleep_ns(30 * MILLISECOND);
    mutex.__data.__owner = 0;
    mutex.__data.__nusers--;
    __atomic_store_n(&mutex.__data.__lock, 0, __ATOMIC_RELEASE);
    for (long left = strtol(scenario_arguments[0], NULL, 10); left > 0 && !done; left--)
        sleep_ns(MILLISECOND);
    (void)puts(done ? "acquired" : "lost");
}

static void stage(int (*function)(pthread_mutex_t *))
{
    REQUIRE(pthread_mutex_lock(&mutex) == 0);
    (void)start_waiter(function);
    lose_mark();
}

static void plain(void)
{
    stage(pthread_mutex_lock);
}

static int lock_within_an_hour(pthread_mutex_t *lock)
{
    return pthread_mutex_timedlock(lock, &(struct timespec){.tv_sec = time(NULL) + 3600});
}

static void timed(void)
{
    stage(lock_within_an_hour);
}

static void straight_to_glibc(void)
{
    void *libc = dlopen(LIBC_SO, RTLD_NOW | RTLD_NOLOAD);
    stage((int (*)(pthread_mutex_t *))dlsym(libc, "pthread_mutex_lock"));
}

static int lock_and_await_signal(pthread_mutex_t *lock)
{
    REQUIRE(pthread_mutex_lock(lock) == 0);
    return pthread_cond_wait(&cond, lock);
}

static void relock(void)
{
    (void)start_waiter(lock_and_await_signal);
    AWAIT(__atomic_load_n(&mutex.__data.__nusers, __ATOMIC_RELAXED) == 1);
    REQUIRE(pthread_mutex_lock(&mutex) == 0);
    REQUIRE(pthread_cond_signal(&cond) == 0);
    lose_mark();
}

static void deep_bound_plugin(void)
{
    REQUIRE(dlopen(LIBM_SO, RTLD_NOW | RTLD_DEEPBIND) != NULL);
    brief_wait();
}

const struct scenario scenarios[] = {SCENARIO(plain),
                                     SCENARIO(timed),
                                     SCENARIO(straight_to_glibc),
                                     SCENARIO(relock),
                                     SCENARIO(deep_bound_plugin),
                                     {NULL, NULL}};
