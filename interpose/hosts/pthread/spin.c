/*
 * The hooks for pthread spinlocks. On x86 glibc's word is 1 when free, and each attempt of its own
 * takes 1 off; elsewhere it is 0 when free and 1 when held. A release is a plain store.
 */
#include "backends/arch/arch.h"
#include "backends/buckets.h"
#include "interpose/platform/glibc.h"
#include "interpose/record/blame.h"
#include "interpose/record/holds.h"
#include "interpose/record/wait.h"

#if defined(__x86_64__) || defined(__i386__)
#define SPIN_FREE 1
#else
#define SPIN_FREE 0
#endif
#define SPIN_HELD (1 - SPIN_FREE)

static _Atomic uint32_t *spin_word(const volatile void *lock)
{
    return (_Atomic uint32_t *)lock;
}

static bool looks_free(const struct waiter *waiter)
{
    return RELAXED_LOAD(spin_word(waiter->lock)) == SPIN_FREE;
}

static bool try_acquire(struct waiter *waiter)
{
    _Atomic uint32_t *word = spin_word(waiter->lock);
    if (waiter->spec.option[OPTION_ACQUIRE] == ACQUIRE_CAS)
        return arch_cas(word, SPIN_FREE, SPIN_HELD, &waiter->spec) == SPIN_FREE;
    return arch_swap(word, SPIN_HELD, &waiter->spec) == SPIN_FREE;
}

static void wait_natively(struct waiter *waiter)
{
    waiter->status = next()->pthread_spin_lock(waiter->lock);
    waiter->sleeps_unseen = false; /* it never does */
}

/* Naps of a 128th of the wait so far keep a long wait within 1% of what spinning would give. */
static const struct protocol spin_protocol = {.looks_free = looks_free,
                                              .try_acquire = try_acquire,
                                              .native = wait_natively,
                                              .shortest_nap_ns = 20 * MICROSECOND,
                                              .longest_nap_ns = 8 * MILLISECOND,
                                              .nap_shift = 7};

static SLOW_PATH int contend(pthread_spinlock_t *lock, const void *caller)
{
    /* The word does not show waiters, so only a release that is watched anyway can be blamed. */
    const struct origin origin = {.kind = KIND_SPIN,
                                  .caller = caller,
                                  .lock = lock,
                                  .queue = modes() & MODE_STACKS ? QUEUE_PRIVATE : QUEUE_NONE};
    /* The word does not say whether it is shared, and forks have locks at equal addresses. */
    struct waiter waiter = {.protocol = &spin_protocol,
                            .reservation = reservation_for(lock, false)};
    struct wait wait;
    if (!(modes() & MODE_CHAINED))
        return wait_with_backend(&waiter, &origin, true);
    wait_begin(&wait, &origin);
    return wait_end_unseen(&wait, next()->pthread_spin_lock(lock));
}

static inline int acquire(pthread_spinlock_t *lock, const void *caller)
{
    const uint32_t mode = modes();
    thread_acquisitions++;
    if (LIKELY(!(mode & (MODE_OFF | MODE_CHAINED)))) {
        /* Acquire: pairs with glibc's releasing store. */
        if (!is_reserved(lock, false) &&
            atomic_exchange_explicit(spin_word(lock), SPIN_HELD, memory_order_acquire) == SPIN_FREE)
            return 0;
    } else if ((mode & MODE_OFF) || RELAXED_LOAD(spin_word(lock)) == SPIN_FREE) {
        return next()->pthread_spin_lock(lock);
    }
    return contend(lock, caller);
}

static SLOW_PATH int lock_watched(pthread_spinlock_t *lock, bool only_try, const void *caller)
{
    struct hold hold;
    hold_prepare(&hold, KIND_SPIN, lock, caller);
    int status = only_try ? next()->pthread_spin_trylock(lock) : acquire(lock, caller);
    if (status == 0)
        hold_begin(&hold);
    return status;
}

static SLOW_PATH int unlock_slow(pthread_spinlock_t *lock, const void *caller)
{
    struct hold hold;
    if (!unlocks_are_watched())
        return next()->pthread_spin_unlock(lock);
    hold_end(&hold, lock);
    const struct debt debt = hold.blamed ? blame_release(lock, QUEUE_PRIVATE) : (struct debt){0};
    int status = next()->pthread_spin_unlock(lock);
    blame_caller(&debt, KIND_SPIN, lock, caller);
    hold_finish(&hold, lock);
    return status;
}

EXPORT int pthread_spin_lock(pthread_spinlock_t *lock)
{
    return holds_are_watched() ? lock_watched(lock, false, CALLER()) : acquire(lock, CALLER());
}

EXPORT int pthread_spin_trylock(pthread_spinlock_t *lock)
{
    return holds_are_watched() ? lock_watched(lock, true, CALLER())
                               : next()->pthread_spin_trylock(lock);
}

EXPORT int pthread_spin_unlock(pthread_spinlock_t *lock)
{
    /* Without MODE_OFF, glibc's functions have been looked up. */
    return LIKELY(modes() == 0) ? glibc.next.pthread_spin_unlock(lock)
                                : unlock_slow(lock, CALLER());
}
