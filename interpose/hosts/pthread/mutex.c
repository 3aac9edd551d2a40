/*
 * The hooks for pthread and C11 mutexes.
 *
 * The fast path, in lock() and unlock(), serves a private mutex of the normal type while no hold
 * is being recorded. All else takes the slow path, where lock_slow() and unlock_slow() record the
 * hold around acquire() and release(), which know every type. On either path, an attempt that
 * fails leads to contend().
 */
#include <errno.h>

#include "backends/buckets.h"
#include "interpose/hosts/pthread/mutex_word.h"
#include "interpose/record/blame.h"
#include "interpose/record/holds.h"
#include "interpose/record/wait.h"

/* 0 for a private mutex of the normal type. */
static inline uint32_t special_bits(pthread_mutex_t *mutex)
{
    return mutex_kind(mutex) & ~(uint32_t)MUTEX_NO_ELISION;
}

/* Nothing special, and nothing to record. */
static inline bool is_plain(pthread_mutex_t *mutex)
{
    return (special_bits(mutex) | modes_hint()) == 0;
}

static bool is_ours(uint32_t kind, uint32_t mode)
{
    return !(kind & ~(uint32_t)MUTEX_KNOWN_BITS) && !(mode & (MODE_OFF | MODE_CHAINED));
}

static bool is_recursive(uint32_t kind)
{
    return (kind & MUTEX_TYPE_BITS) == PTHREAD_MUTEX_RECURSIVE;
}

static bool knows_owner(uint32_t kind)
{
    return is_recursive(kind) || (kind & MUTEX_TYPE_BITS) == PTHREAD_MUTEX_ERRORCHECK;
}

static bool is_held_by_me(pthread_mutex_t *mutex)
{
    return RELAXED_LOAD(mutex_owner(mutex)) == (int)thread_id();
}

/* Only looks, because a trylock has effects of its own on these kinds, and on other libraries. */
static bool would_block(pthread_mutex_t *mutex, uint32_t kind)
{
    uint32_t mask = kind & MUTEX_PROTECTS ? MUTEX_BELOW_CEILING : FUTEX_TID_MASK;
    return (RELAXED_LOAD(mutex_word(mutex)) & mask) != 0 &&
           !(knows_owner(kind) && is_held_by_me(mutex));
}

static SLOW_PATH int contend(pthread_mutex_t *mutex, const struct deadline *deadline,
                             const void *caller)
{
    const bool shared = mutex_kind(mutex) & MUTEX_SHARED;
    const struct origin origin = {.kind = KIND_MUTEX,
                                  .caller = caller,
                                  .lock = mutex,
                                  .holder = (uint32_t)RELAXED_LOAD(mutex_owner(mutex)),
                                  .timed = deadline != NULL,
                                  .queue = queue_of(shared)};
    struct waiter waiter = {.protocol = &mutex_protocol,
                            .deadline = deadline,
                            .reservation = reservation_for(mutex, shared)};
    return wait_with_backend(&waiter, &origin, shared);
}

/* Takes the word with no deadline, unless a starving waiter has reserved it. */
static ALWAYS_INLINE int take(pthread_mutex_t *mutex, bool shared, const void *caller)
{
    if (LIKELY(!mutex_is_counted(mutex)))
        return LIKELY(mutex_try(mutex, shared)) ? 0 : contend(mutex, NULL, caller);
    if (!LIKELY(!is_reserved(mutex, shared) && mutex_try(mutex, shared)))
        return contend(mutex, NULL, caller);
    mutex_count(mutex);
    return 0;
}

static SLOW_PATH int wake_sleeper(pthread_mutex_t *mutex, bool shared, const void *caller)
{
    blame_releaser(KIND_MUTEX, mutex, queue_of(shared), caller);
    if (!is_reserved(mutex, shared) ||
        !futex_wake_one(mutex_word(mutex), shared, MUTEX_WAKE_RESERVER))
        (void)futex_wake_one(mutex_word(mutex), shared, FUTEX_ANYONE);
    return 0;
}

static ALWAYS_INLINE int give_back(pthread_mutex_t *mutex, bool shared, const void *caller)
{
    return LIKELY(!mutex_release(mutex, shared)) ? 0 : wake_sleeper(mutex, shared, caller);
}

static SLOW_PATH int lock_in_glibc(pthread_mutex_t *mutex, const struct deadline *deadline,
                                   const void *caller)
{
    struct wait wait;
    if ((modes() & MODE_OFF) || !deadline_is_valid(deadline) ||
        !would_block(mutex, mutex_kind(mutex)))
        return mutex_lock_natively(mutex, deadline);
    wait_begin(&wait, &(struct origin){.kind = KIND_MUTEX,
                                       .caller = caller,
                                       .lock = mutex,
                                       .timed = deadline != NULL,
                                       .queue = queue_of(mutex_kind(mutex) & MUTEX_SHARED)});
    return wait_end_unseen(&wait, mutex_lock_natively(mutex, deadline));
}

static int acquire(pthread_mutex_t *mutex, const struct deadline *deadline, bool only_try,
                   const void *caller)
{
    const uint32_t kind = mutex_kind(mutex);
    if (!is_ours(kind, modes()) || !deadline_is_valid(deadline))
        return only_try ? next()->pthread_mutex_trylock(mutex)
                        : lock_in_glibc(mutex, deadline, caller);
    if (knows_owner(kind) && RELAXED_LOAD(mutex_owner(mutex)) == glibc_thread_id()) {
        if (!is_recursive(kind))
            return only_try ? EBUSY : EDEADLK;
        if (mutex->__data.__count == UINT_MAX)
            return EAGAIN;
        mutex->__data.__count++;
        return 0;
    }
    int status = 0;
    if (!only_try && !deadline)
        status = take(mutex, kind & MUTEX_SHARED, caller);
    else if (!mutex_try(mutex, true))
        status = only_try ? EBUSY : contend(mutex, deadline, caller);
    if (status == 0 && is_recursive(kind))
        mutex->__data.__count = 1;
    return status;
}

static bool is_nested(pthread_mutex_t *mutex)
{
    return is_recursive(mutex_kind(mutex)) && is_held_by_me(mutex) && mutex->__data.__count > 1;
}

static SLOW_PATH int release_to_sleepers(pthread_mutex_t *mutex, const void *caller)
{
    if (is_nested(mutex))
        return next()->pthread_mutex_unlock(mutex);
    const struct debt debt = blame_release(mutex, queue_of(mutex_kind(mutex) & MUTEX_SHARED));
    const int status = next()->pthread_mutex_unlock(mutex);
    blame_caller(&debt, KIND_MUTEX, mutex, caller);
    return status;
}

static ALWAYS_INLINE int release(pthread_mutex_t *mutex, const void *caller)
{
    const uint32_t kind = mutex_kind(mutex);
    if (!is_ours(kind, modes()))
        return mutex_is_slept_on(mutex) ? release_to_sleepers(mutex, caller)
                                        : next()->pthread_mutex_unlock(mutex);
    if (knows_owner(kind) && RELAXED_LOAD(mutex_owner(mutex)) != glibc_thread_id())
        return EPERM;
    if (is_recursive(kind) && --mutex->__data.__count != 0)
        return 0;
    return give_back(mutex, kind & MUTEX_SHARED, caller);
}

static SLOW_PATH int lock_slow(pthread_mutex_t *mutex, const struct deadline *deadline,
                               bool only_try, const void *caller)
{
    if (!deadline && !only_try && special_bits(mutex) == 0 && hold_begin_routinely(mutex, caller))
        return take(mutex, false, caller);
    if (!holds_are_watched())
        return acquire(mutex, deadline, only_try, caller);
    struct hold hold;
    hold_prepare(&hold, KIND_MUTEX, mutex, caller);
    int status = acquire(mutex, deadline, only_try, caller);
    if ((status == 0 || status == EOWNERDEAD) && !is_nested(mutex))
        hold_begin(&hold);
    return status;
}

static SLOW_PATH int unlock_watched(pthread_mutex_t *mutex, const void *caller)
{
    if (special_bits(mutex) == 0 && hold_end_routinely(mutex, mutex_is_slept_on(mutex)))
        return give_back(mutex, false, caller);
    if (is_nested(mutex))
        return release(mutex, caller);
    struct hold hold;
    hold_end(&hold, mutex);
    int status = release(mutex, caller);
    hold_finish(&hold, mutex);
    return status;
}

static SLOW_PATH int unlock_slow(pthread_mutex_t *mutex, const void *caller)
{
    return unlocks_are_watched() ? unlock_watched(mutex, caller) : release(mutex, caller);
}

static ALWAYS_INLINE int lock(pthread_mutex_t *mutex, const void *caller)
{
    return LIKELY(is_plain(mutex)) ? take(mutex, false, caller)
                                   : lock_slow(mutex, NULL, false, caller);
}

/* Only the slow paths read the hook's return address. */
static ALWAYS_INLINE int unlock(pthread_mutex_t *mutex)
{
    if (!LIKELY(is_plain(mutex)))
        return unlock_slow(mutex, CALLER());
    return LIKELY(!mutex_release(mutex, false)) ? 0 : wake_sleeper(mutex, false, CALLER());
}

EXPORT HOTTEST int pthread_mutex_lock(pthread_mutex_t *mutex)
{
    return lock(mutex, CALLER());
}

EXPORT int pthread_mutex_trylock(pthread_mutex_t *mutex)
{
    if (!LIKELY(is_plain(mutex)))
        return lock_slow(mutex, NULL, true, CALLER());
    return mutex_try(mutex, true) ? 0 : EBUSY;
}

EXPORT int pthread_mutex_timedlock(pthread_mutex_t *mutex, const struct timespec *time)
{
    return lock_slow(mutex, &(struct deadline){CLOCK_REALTIME, time}, false, CALLER());
}

EXPORT int pthread_mutex_clocklock(pthread_mutex_t *mutex, clockid_t clock,
                                   const struct timespec *time)
{
    return lock_slow(mutex, &(struct deadline){clock, time}, false, CALLER());
}

EXPORT HOTTEST int pthread_mutex_unlock(pthread_mutex_t *mutex)
{
    return unlock(mutex);
}

/* A C11 mutex is a pthread mutex, but glibc's functions for it bypass the hooks above. */

static bool c11_is_ours(void)
{
    return !(modes() & (MODE_OFF | MODE_CHAINED));
}

static int c11_status(int status)
{
    switch (status) {
    case 0:
        return thrd_success;
    case EBUSY:
        return thrd_busy;
    case ETIMEDOUT:
        return thrd_timedout;
    default:
        return thrd_error;
    }
}

EXPORT int mtx_lock(mtx_t *mutex)
{
    if (!c11_is_ours())
        return next()->mtx_lock(mutex);
    return c11_status(lock((pthread_mutex_t *)mutex, CALLER()));
}

EXPORT int mtx_trylock(mtx_t *mutex)
{
    if (!c11_is_ours())
        return next()->mtx_trylock(mutex);
    return c11_status(lock_slow((pthread_mutex_t *)mutex, NULL, true, CALLER()));
}

EXPORT int mtx_timedlock(mtx_t *restrict mutex, const struct timespec *restrict time)
{
    if (!c11_is_ours())
        return next()->mtx_timedlock(mutex, time);
    return c11_status(lock_slow((pthread_mutex_t *)mutex, &(struct deadline){CLOCK_REALTIME, time},
                                false, CALLER()));
}

EXPORT int mtx_unlock(mtx_t *mutex)
{
    if (!c11_is_ours())
        return next()->mtx_unlock(mutex);
    return c11_status(unlock((pthread_mutex_t *)mutex));
}
