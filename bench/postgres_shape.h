/*
 * A spinlock with the shape of PostgreSQL's, for programs that stand in for the server: the same
 * exported functions, structure and lock width, an inlined first attempt and an inlined unlock.
 * Link with -rdynamic, because the library recognises PostgreSQL by its dynamic symbols.
 */
#ifndef SPINSHIM_BENCH_POSTGRES_SHAPE_H
#define SPINSHIM_BENCH_POSTGRES_SHAPE_H

#include "backends/arch/arch.h"

#if defined(__x86_64__)
typedef uint8_t slock_t;
#else
typedef uint32_t slock_t;
#endif

typedef struct {
    int spins;
    int delays;
    int cur_delay; /* microseconds */
    const char *file;
    int line;
    const char *func;
} SpinDelayStatus;

/* Waits for the lock after a failed attempt, and returns the number of sleeps. */
int s_lock(volatile slock_t *lock, const char *file, int line, const char *func);

/* Pauses once, sleeps now and then, and aborts when the wait has lasted about two minutes. */
void perform_spin_delay(SpinDelayStatus *status);

/* Ends a wait, and tunes how long the next one spins before it sleeps. */
void finish_spin_delay(SpinDelayStatus *status);

#define SPIN_DELAY_HERE ((SpinDelayStatus){.file = __FILE__, .line = __LINE__, .func = __func__})

/* No options: the instructions that PostgreSQL itself uses. */
#define SLOCK_STOCK (&(const struct backend_spec){0})

/* One attempt, with the `acquire`, `hint` and `barrier` of `spec`. True if it took the lock. */
static inline bool slock_try(volatile slock_t *lock, const struct backend_spec *spec)
{
    _Atomic slock_t *word = (_Atomic slock_t *)lock;
    unsigned acquire = spec->option[OPTION_ACQUIRE];
    /* PostgreSQL's POWER code stores only when it has read 0, which is a compare-and-swap. */
    bool cas = acquire == ACQUIRE_CAS || (acquire == ACQUIRE_AS_HOST && ARCH_IS_POWER);
#if defined(__x86_64__)
    slock_t expected = 0;
    if (cas)
        return atomic_compare_exchange_strong_explicit(word, &expected, 1, memory_order_acquire,
                                                       memory_order_relaxed);
    return atomic_exchange_explicit(word, 1, memory_order_acquire) == 0;
#else
    return (cas ? arch_cas(word, 0, 1, spec) : arch_swap(word, 1, spec)) == 0;
#endif
}

/* Pairs with the acquire in slock_try(). It wakes nobody. */
static inline void slock_release(volatile slock_t *lock, const struct backend_spec *spec)
{
    arch_release_barrier(spec);
    atomic_store_explicit((_Atomic slock_t *)lock, 0, memory_order_release);
}

#define SLOCK_ACQUIRE(lock, spec) \
    ((void)(slock_try(lock, spec) ? 0 : s_lock(lock, __FILE__, __LINE__, __func__)))

#define SpinLockAcquire(lock) SLOCK_ACQUIRE(lock, SLOCK_STOCK)
#define SpinLockRelease(lock) slock_release(lock, SLOCK_STOCK)

#endif
