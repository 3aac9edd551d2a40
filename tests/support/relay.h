/*
 * Two threads that pass a turn back and forth through a condition variable. It is a header so that
 * each file that includes it can bind pthread_cond_* to another version of glibc's functions.
 */
#ifndef SPINSHIM_TESTS_SUPPORT_RELAY_H
#define SPINSHIM_TESTS_SUPPORT_RELAY_H

#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>

struct relay {
    pthread_mutex_t *mutex;
    pthread_cond_t *cond;
    const struct timespec *deadline; /* far off; NULL for untimed waits */
    unsigned turn;
};

static inline void relay_run(struct relay *relay, unsigned me)
{
    int status = 0;
    for (unsigned round = 0; round < 50 && status == 0; round++) {
        status = pthread_mutex_lock(relay->mutex);
        while (status == 0 && relay->turn != me)
            status = relay->deadline
                         ? pthread_cond_timedwait(relay->cond, relay->mutex, relay->deadline)
                         : pthread_cond_wait(relay->cond, relay->mutex);
        relay->turn = !me;
        status |= pthread_cond_signal(relay->cond) | pthread_mutex_unlock(relay->mutex);
    }
    if (status != 0)
        abort();
}

static inline void *relay_second(void *relay)
{
    relay_run(relay, 1);
    return NULL;
}

static inline void relay_race(struct relay relay)
{
    pthread_t second;
    if (pthread_create(&second, NULL, relay_second, &relay) != 0)
        abort();
    relay_run(&relay, 0);
    pthread_join(second, NULL);
}

/* With static initialisers, untimed and then timed. */
static inline void relay_with_defaults(void)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static pthread_cond_t cond = PTHREAD_COND_INITIALIZER;
    const struct timespec far_off = {.tv_sec = time(NULL) + 3600};
    relay_race((struct relay){.mutex = &mutex, .cond = &cond});
    relay_race((struct relay){.mutex = &mutex, .cond = &cond, .deadline = &far_off});
}

#endif
