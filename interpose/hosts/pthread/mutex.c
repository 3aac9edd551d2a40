/* The hooks for pthread and C11 mutexes. */
#include <errno.h>

#include "interpose/hosts/pthread/mutex_word.h"
#include "interpose/record/choice.h"
#include "interpose/record/holds.h"
#include "interpose/record/wait.h"

enum {
    /* A thread that takes this many other locks first has let the starving waiter in anyway. */
    TURN_OWED_FOR = 256
};

/* With MODE_STEPPING_ASIDE. The mutex is only compared, as it may have been freed. */
static THREAD_LOCAL struct {
    const pthread_mutex_t *mutex;
    uint32_t acquisitions;
} turn_owed;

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
                             bool steps_aside, const void *caller)
{
    const struct origin origin = {.kind = KIND_MUTEX,
                                  .caller = caller,
                                  .lock = mutex,
                                  .holder = (uint32_t)RELAXED_LOAD(mutex_owner(mutex))};
    struct waiter waiter = {
        .protocol = &mutex_protocol, .deadline = deadline, .steps_aside = steps_aside};
    return wait_with_backend(&waiter, &origin, mutex_kind(mutex) & MUTEX_SHARED);
}

static SLOW_PATH int lock_in_glibc(pthread_mutex_t *mutex, const struct deadline *deadline,
                                   const void *caller)
{
    struct wait wait;
    if ((modes() & MODE_OFF) || !deadline_is_valid(deadline) ||
        !would_block(mutex, mutex_kind(mutex)))
        return mutex_lock_natively(mutex, deadline);
    wait_begin(&wait, &(struct origin){.kind = KIND_MUTEX, .caller = caller, .lock = mutex});
    return wait_end_unseen(&wait, mutex_lock_natively(mutex, deadline));
}

static inline bool owes_a_turn(pthread_mutex_t *mutex, uint32_t kind)
{
    if (LIKELY(!(thread_modes & MODE_STEPPING_ASIDE)))
        return false;
    if (mutex == turn_owed.mutex || thread_acquisitions - turn_owed.acquisitions > TURN_OWED_FOR)
        thread_modes &= ~(uint32_t)MODE_STEPPING_ASIDE;
    return mutex == turn_owed.mutex && choice_has_starving(mutex, kind & MUTEX_SHARED);
}

static inline int acquire(pthread_mutex_t *mutex, const struct deadline *deadline, bool only_try,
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
    const bool steps_aside = owes_a_turn(mutex, kind) && !only_try && !deadline;
    if (steps_aside || !mutex_try(mutex, (kind & MUTEX_SHARED) || only_try || deadline))
        status = only_try ? EBUSY : contend(mutex, deadline, steps_aside, caller);
    if (status == 0 && is_recursive(kind))
        mutex->__data.__count = 1;
    return status;
}

static bool is_nested(pthread_mutex_t *mutex)
{
    return is_recursive(mutex_kind(mutex)) && is_held_by_me(mutex) && mutex->__data.__count > 1;
}

static SLOW_PATH int lock_watched(pthread_mutex_t *mutex, const struct deadline *deadline,
                                  bool only_try, const void *caller)
{
    struct hold hold;
    hold_prepare(&hold, KIND_MUTEX, mutex, caller);
    int status = acquire(mutex, deadline, only_try, caller);
    if ((status == 0 || status == EOWNERDEAD) && !is_nested(mutex))
        hold_begin(&hold);
    return status;
}

static SLOW_PATH int lock_any(pthread_mutex_t *mutex, const struct deadline *deadline,
                              bool only_try, const void *caller)
{
    if (holds_are_watched())
        return lock_watched(mutex, deadline, only_try, caller);
    return acquire(mutex, deadline, only_try, caller);
}

static inline int lock_plain(pthread_mutex_t *mutex, const void *caller)
{
    return LIKELY(mutex_try(mutex, false)) ? 0 : contend(mutex, NULL, false, caller);
}

static SLOW_PATH int lock_detoured(pthread_mutex_t *mutex, const void *caller)
{
    if (special_bits(mutex) == 0 && hold_begin_routinely(mutex, caller))
        return lock_plain(mutex, caller);
    return lock_any(mutex, NULL, false, caller);
}

static inline int lock(pthread_mutex_t *mutex, const void *caller)
{
    return LIKELY(is_plain(mutex)) ? lock_plain(mutex, caller) : lock_detoured(mutex, caller);
}

static SLOW_PATH int wake_sleeper(pthread_mutex_t *mutex, bool shared)
{
    futex_wake_one(mutex_word(mutex), shared, FUTEX_ANYONE);
    if (choice_has_starving(mutex, shared)) {
        turn_owed.mutex = mutex;
        turn_owed.acquisitions = thread_acquisitions;
        thread_modes |= MODE_STEPPING_ASIDE;
    }
    return 0;
}

static inline int release(pthread_mutex_t *mutex)
{
    const uint32_t kind = mutex_kind(mutex);
    if (!is_ours(kind, modes()))
        return next()->pthread_mutex_unlock(mutex);
    if (knows_owner(kind) && RELAXED_LOAD(mutex_owner(mutex)) != glibc_thread_id())
        return EPERM;
    if (is_recursive(kind) && --mutex->__data.__count != 0)
        return 0;
    return mutex_release(mutex, kind & MUTEX_SHARED) ? wake_sleeper(mutex, kind & MUTEX_SHARED) : 0;
}

static SLOW_PATH int unlock_watched(pthread_mutex_t *mutex)
{
    struct hold hold;
    hold_end(&hold, mutex, mutex_is_slept_on(mutex));
    int status = release(mutex);
    hold_finish(&hold, mutex);
    return status;
}

static SLOW_PATH int unlock_any(pthread_mutex_t *mutex)
{
    return unlocks_are_watched() && !is_nested(mutex) ? unlock_watched(mutex) : release(mutex);
}

static inline int unlock_plain(pthread_mutex_t *mutex)
{
    return LIKELY(!mutex_release(mutex, false)) ? 0 : wake_sleeper(mutex, false);
}

static SLOW_PATH int unlock_detoured(pthread_mutex_t *mutex)
{
    if (special_bits(mutex) == 0 && hold_end_routinely(mutex, mutex_is_slept_on(mutex)))
        return unlock_plain(mutex);
    return unlock_any(mutex);
}

static inline int unlock(pthread_mutex_t *mutex)
{
    return LIKELY(is_plain(mutex)) ? unlock_plain(mutex) : unlock_detoured(mutex);
}

EXPORT HOTTEST int pthread_mutex_lock(pthread_mutex_t *mutex)
{
    return lock(mutex, CALLER());
}

EXPORT int pthread_mutex_trylock(pthread_mutex_t *mutex)
{
    if (!LIKELY(is_plain(mutex)))
        return lock_any(mutex, NULL, true, CALLER());
    return mutex_try(mutex, true) ? 0 : EBUSY;
}

EXPORT int pthread_mutex_timedlock(pthread_mutex_t *mutex, const struct timespec *time)
{
    return lock_any(mutex, &(struct deadline){CLOCK_REALTIME, time}, false, CALLER());
}

EXPORT int pthread_mutex_clocklock(pthread_mutex_t *mutex, clockid_t clock,
                                   const struct timespec *time)
{
    return lock_any(mutex, &(struct deadline){clock, time}, false, CALLER());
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
    return c11_status(lock_any((pthread_mutex_t *)mutex, NULL, true, CALLER()));
}

EXPORT int mtx_timedlock(mtx_t *restrict mutex, const struct timespec *restrict time)
{
    if (!c11_is_ours())
        return next()->mtx_timedlock(mutex, time);
    return c11_status(lock_any((pthread_mutex_t *)mutex, &(struct deadline){CLOCK_REALTIME, time},
                               false, CALLER()));
}

EXPORT int mtx_unlock(mtx_t *mutex)
{
    if (!c11_is_ours())
        return next()->mtx_unlock(mutex);
    return c11_status(unlock((pthread_mutex_t *)mutex));
}
