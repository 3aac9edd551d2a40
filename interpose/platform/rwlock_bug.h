/* Bugs in those of glibc's rwlock functions that the hooks call for programs that never do. */
#ifndef SPINSHIM_INTERPOSE_PLATFORM_RWLOCK_BUG_H
#define SPINSHIM_INTERPOSE_PLATFORM_RWLOCK_BUG_H

#include <pthread.h>
#include <stdbool.h>

/*
 * A writer whose time runs out just as the last reader leaves spins until the hand-over is done. On
 * POWER, glibc's relaxed load is an ordinary one, which the compiler moves out of that loop.
 */
#ifdef __powerpc64__
#define TIMED_WRITER_MAY_HANG true
#else
#define TIMED_WRITER_MAY_HANG false
#endif

/*
 * Bug 23844, fixed in 2.30 and in distributions' updates: a trylock can make others sleep for ever.
 * This sets up a free lock in its write phase with a sleeper's mark, which the bug wipes out.
 */
static inline bool trylock_loses_sleepers(int (*try_to_write)(pthread_rwlock_t *))
{
    const unsigned write_phase = 1;
    const unsigned slept_on = 2;
    pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;
    lock.__data.__readers = write_phase;
    lock.__data.__wrphase_futex = write_phase | slept_on;
    return try_to_write(&lock) == 0 && !(lock.__data.__wrphase_futex & slept_on);
}

#endif
