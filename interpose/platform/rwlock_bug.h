/*
 * glibc's bug 23844, fixed in 2.30 and in distributions' updates: an rwlock's trylock can make
 * other threads sleep for ever. The hooks call trylock for programs that never do, so they must
 * know.
 */
#ifndef SPINSHIM_INTERPOSE_PLATFORM_RWLOCK_BUG_H
#define SPINSHIM_INTERPOSE_PLATFORM_RWLOCK_BUG_H

#include <pthread.h>
#include <stdbool.h>

/* Sets up a free lock in its write phase with a sleeper's mark, which the bug wipes out. */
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
