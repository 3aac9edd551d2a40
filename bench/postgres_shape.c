#include "bench/postgres_shape.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

/* Callers must really call these, and assume nothing about the registers that they leave alone. */
#if defined(__clang__)
#define OPAQUE __attribute__((noinline, visibility("default")))
#else
#define OPAQUE __attribute__((noipa, visibility("default")))
#endif

/* PostgreSQL's values, so that `native` here waits as the server does. */
enum {
    SPINS_LEAST = 10,
    SPINS_AT_START = 100,
    SPINS_MOST = 1000,
    SPINS_REWARD = 100,
    SLEEP_LEAST_US = 1000,
    SLEEP_MOST_US = 1000000,
    SLEEPS_UNTIL_STUCK = 1000
};

/* The server has one thread to a process, so its per-process state is per-thread here. */
static _Thread_local int spins_per_sleep = SPINS_AT_START;
static _Thread_local uint64_t random_state;

/* From 0 to `limit`. */
static int random_up_to(int limit)
{
    if (random_state == 0) {
        struct timespec now;
        clock_gettime(CLOCK_MONOTONIC, &now);
        random_state = (uint64_t)now.tv_nsec + 1;
    }
    random_state = random_state * UINT64_C(6364136223846793005) + 1;
    return (int)((random_state >> 32) % ((uint64_t)limit + 1));
}

static void sleep_longer(SpinDelayStatus *status)
{
    if (++status->delays > SLEEPS_UNTIL_STUCK) {
        fprintf(stderr, "PANIC:  stuck spinlock detected at %s, %s:%d\n",
                status->func ? status->func : "(unknown)", status->file, status->line);
        abort();
    }
    int length = status->cur_delay ? status->cur_delay : SLEEP_LEAST_US;
    nanosleep(&(struct timespec){length / 1000000, length % 1000000 * 1000L}, NULL);
    length += random_up_to(length);
    status->cur_delay = length > SLEEP_MOST_US ? SLEEP_LEAST_US : length;
    status->spins = 0;
}

OPAQUE void perform_spin_delay(SpinDelayStatus *status)
{
    /* PostgreSQL has no delay instruction for POWER. */
    if (!ARCH_IS_POWER)
        arch_pause();
    if (++status->spins >= spins_per_sleep)
        sleep_longer(status);
}

OPAQUE void finish_spin_delay(SpinDelayStatus *status)
{
    int wanted = spins_per_sleep + (status->cur_delay == 0 ? SPINS_REWARD : -1);
    if (wanted >= SPINS_LEAST)
        spins_per_sleep = wanted < SPINS_MOST ? wanted : SPINS_MOST;
}

OPAQUE int s_lock(volatile slock_t *lock, const char *file, int line, const char *func)
{
    SpinDelayStatus status = {.file = file, .line = line, .func = func};
    while (*lock != 0 || !slock_try(lock, SLOCK_STOCK))
        perform_spin_delay(&status);
    finish_spin_delay(&status);
    return status.delays;
}
