/*
 * The hooks for rwlocks. Only glibc's own functions take and release the lock: a backend spins
 * around its trylock, and sleeps by calling its blocking lock. The word is only looked at.
 */
#include <errno.h>

#include "backends/buckets.h"
#include "interpose/platform/glibc.h"
#include "interpose/platform/rwlock_bug.h"
#include "interpose/record/blame.h"
#include "interpose/record/holds.h"
#include "interpose/record/wait.h"

/* In `__readers`. */
enum {
    WRITE_PHASE = 1,
    WRITER_PRESENT = 2,
    READER_SHIFT = 3
};

/* In `__writers_futex`. */
enum {
    WRITER_SLEEPS = 2
};

enum access {
    READ,
    WRITE
};

/* Under both kinds that say so, a writer hands the lock to the next writer before any reader. */
static bool prefers_writers(const pthread_rwlock_t *lock)
{
    return lock->__data.__flags != PTHREAD_RWLOCK_PREFER_READER_NP;
}

static bool writers_bar_readers(const pthread_rwlock_t *lock)
{
    return lock->__data.__flags == PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP;
}

/* Relaxed: glibc's trylock has the last word. */
static bool is_open_to(pthread_rwlock_t *lock, enum access access)
{
    uint32_t word = RELAXED_LOAD((_Atomic uint32_t *)&lock->__data.__readers);
    if (access == WRITE)
        return !(word & WRITER_PRESENT) && word >> READER_SHIFT == 0;
    return !(word & WRITER_PRESENT) || (!(word & WRITE_PHASE) && !writers_bar_readers(lock));
}

static int try_natively(pthread_rwlock_t *lock, enum access access)
{
    return access == WRITE ? next()->pthread_rwlock_trywrlock(lock)
                           : next()->pthread_rwlock_tryrdlock(lock);
}

static int lock_natively(pthread_rwlock_t *lock, enum access access,
                         const struct deadline *deadline)
{
    const struct next_functions *call = next();
    if (!deadline)
        return access == WRITE ? call->pthread_rwlock_wrlock(lock)
                               : call->pthread_rwlock_rdlock(lock);
    if (deadline->clock == CLOCK_REALTIME)
        return access == WRITE ? call->pthread_rwlock_timedwrlock(lock, deadline->time)
                               : call->pthread_rwlock_timedrdlock(lock, deadline->time);
    return access == WRITE
               ? call->pthread_rwlock_clockwrlock(lock, deadline->clock, deadline->time)
               : call->pthread_rwlock_clockrdlock(lock, deadline->clock, deadline->time);
}

static const struct protocol protocols[2];

static enum access access_of(const struct waiter *waiter)
{
    return waiter->protocol == &protocols[WRITE] ? WRITE : READ;
}

static bool looks_free(const struct waiter *waiter)
{
    return is_open_to(waiter->lock, access_of(waiter));
}

static bool try_acquire(struct waiter *waiter)
{
    waiter->status = try_natively(waiter->lock, access_of(waiter));
    return waiter->status != EBUSY;
}

static void wait_natively(struct waiter *waiter)
{
    waiter->status = lock_natively(waiter->lock, access_of(waiter), waiter->deadline);
}

/*
 * Counts as one sleep, however often glibc sleeps. glibc hands the lock to a sleeping reader, but
 * lets others overtake a writer for ever, so a writer comes back when the backend asks it to.
 */
static bool sleep_in_glibc(struct waiter *waiter)
{
    if (waiter_poll(waiter))
        return true;
    waiter->sleeps++;
    if (waiter->sleep_limit_ns == 0 || waiter->deadline || access_of(waiter) == READ ||
        TIMED_WRITER_MAY_HANG) {
        wait_natively(waiter);
        return true;
    }
    struct timespec time;
    (void)system_state.read_clock(CLOCK_REALTIME, &time);
    const uint64_t ns = (uint64_t)time.tv_nsec + waiter->sleep_limit_ns;
    time = (struct timespec){time.tv_sec + (time_t)(ns / SECOND), (long)(ns % SECOND)};
    waiter->status = next()->pthread_rwlock_timedwrlock(waiter->lock, &time);
    return waiter->status != ETIMEDOUT;
}

static const struct protocol protocols[2] = {
    [READ] = {.looks_free = looks_free,
              .try_acquire = try_acquire,
              .sleep = sleep_in_glibc,
              .native = wait_natively,
              .hands_to_sleepers = true},
    [WRITE] = {.looks_free = looks_free,
               .try_acquire = try_acquire,
               .sleep = sleep_in_glibc,
               .native = wait_natively,
               .hands_to_sleepers = true},
};

static int wait_for(pthread_rwlock_t *lock, enum access access, const struct deadline *deadline,
                    const void *caller)
{
    /* Relaxed: to others it is only a hint, and only the writer can find its own id there. */
    const uint32_t writer = RELAXED_LOAD((_Atomic uint32_t *)&lock->__data.__cur_writer);
    const struct origin origin = {.kind = KIND_RWLOCK,
                                  .caller = caller,
                                  .lock = lock,
                                  .holder = writer,
                                  .timed = deadline != NULL,
                                  .queue = queue_of(lock->__data.__shared)};
    struct waiter waiter = {.protocol = &protocols[access],
                            .deadline = deadline,
                            .reservation = reservation_for(lock, lock->__data.__shared)};
    struct wait wait;
    if (writer == thread_id())
        return lock_natively(lock, access, deadline); /* for its EDEADLK */
    /* A spinning writer is unknown to glibc, which would go on letting readers in before it. */
    if (!(modes() & MODE_CHAINED) && !(access == WRITE && prefers_writers(lock)))
        return wait_with_backend(&waiter, &origin, lock->__data.__shared);
    wait_begin(&wait, &origin);
    return wait_end_unseen(&wait, lock_natively(lock, access, deadline));
}

/*
 * Recording a wait can take microseconds, in which a release would pass a preferred writer over. So
 * it first joins glibc's count of waiting writers, and a releasing writer keeps the lock for it. It
 * leaves once it holds the lock, when nobody else can be handing that over. A timed writer might
 * leave a hand-over untaken, so it does without. Relaxed, as glibc's own changes to the count are.
 */
static SLOW_PATH int contend(pthread_rwlock_t *lock, enum access access,
                             const struct deadline *deadline, const void *caller)
{
    if (access == READ || !prefers_writers(lock) || deadline || (modes() & MODE_CHAINED))
        return wait_for(lock, access, deadline, caller);
    _Atomic uint32_t *writers = (_Atomic uint32_t *)&lock->__data.__writers;
    atomic_fetch_add_explicit(writers, 1, memory_order_relaxed);
    const int status = wait_for(lock, access, NULL, caller);
    atomic_fetch_sub_explicit(writers, 1, memory_order_relaxed);
    return status;
}

/* Without MODE_OFF, glibc's functions have been looked up. */
static ALWAYS_INLINE int take(pthread_rwlock_t *lock, enum access access,
                              const struct deadline *deadline, const void *caller)
{
    thread_acquisitions++;
    if (!deadline && is_reserved(lock, lock->__data.__shared))
        return contend(lock, access, deadline, caller);
    const int status = access == WRITE ? glibc.next.pthread_rwlock_trywrlock(lock)
                                       : glibc.next.pthread_rwlock_tryrdlock(lock);
    return status != EBUSY ? status : contend(lock, access, deadline, caller);
}

static int acquire(pthread_rwlock_t *lock, enum access access, const struct deadline *deadline,
                   const void *caller)
{
    const uint32_t mode = modes();
    if (!(mode & (MODE_OFF | MODE_CHAINED)) && deadline_is_valid(deadline))
        return take(lock, access, deadline, caller);
    if ((mode & MODE_OFF) || !deadline_is_valid(deadline) || is_open_to(lock, access))
        return lock_natively(lock, access, deadline);
    return contend(lock, access, deadline, caller);
}

static SLOW_PATH int lock_slow(pthread_rwlock_t *lock, enum access access,
                               const struct deadline *deadline, bool only_try, const void *caller)
{
    struct hold hold;
    hold.lock = NULL;
    if (holds_are_watched())
        hold_prepare(&hold, KIND_RWLOCK, lock, caller);
    int status = only_try ? try_natively(lock, access) : acquire(lock, access, deadline, caller);
    if (status == 0)
        hold_begin(&hold);
    return status;
}

static ALWAYS_INLINE int lock_as(pthread_rwlock_t *lock, enum access access,
                                 const struct deadline *deadline, const void *caller)
{
    return LIKELY(modes() == 0 && deadline_is_valid(deadline))
               ? take(lock, access, deadline, caller)
               : lock_slow(lock, access, deadline, false, caller);
}

static ALWAYS_INLINE int try_as(pthread_rwlock_t *lock, enum access access, const void *caller)
{
    if (!LIKELY(modes() == 0))
        return lock_slow(lock, access, NULL, true, caller);
    return access == WRITE ? glibc.next.pthread_rwlock_trywrlock(lock)
                           : glibc.next.pthread_rwlock_tryrdlock(lock);
}

/* For a holder. Nobody waits unless a writer has the lock or wants it. Relaxed: it is a hint. */
static ALWAYS_INLINE bool is_waited_for(pthread_rwlock_t *lock)
{
    const uint32_t word = RELAXED_LOAD((_Atomic uint32_t *)&lock->__data.__readers);
    return (word & WRITER_PRESENT) &&
           (word != (WRITER_PRESENT | WRITE_PHASE) ||
            (RELAXED_LOAD((_Atomic uint32_t *)&lock->__data.__writers_futex) & WRITER_SLEEPS));
}

/* Of several readers only the last is blamed: the others' leaving let nobody in. */
static SLOW_PATH int unlock_slow(pthread_rwlock_t *lock, const void *caller)
{
    const uint32_t word = RELAXED_LOAD((_Atomic uint32_t *)&lock->__data.__readers);
    const bool watched = unlocks_are_watched();
    struct hold hold;
    struct debt debt = {0};
    if (watched)
        hold_end(&hold, lock);
    if (is_waited_for(lock) && ((word & WRITE_PHASE) || word >> READER_SHIFT == 1))
        debt = blame_release(lock, queue_of(lock->__data.__shared));
    const int status = next()->pthread_rwlock_unlock(lock);
    blame_caller(&debt, KIND_RWLOCK, lock, caller);
    if (watched)
        hold_finish(&hold, lock);
    return status;
}

EXPORT int pthread_rwlock_rdlock(pthread_rwlock_t *lock)
{
    return lock_as(lock, READ, NULL, CALLER());
}

EXPORT int pthread_rwlock_wrlock(pthread_rwlock_t *lock)
{
    return lock_as(lock, WRITE, NULL, CALLER());
}

EXPORT int pthread_rwlock_tryrdlock(pthread_rwlock_t *lock)
{
    return try_as(lock, READ, CALLER());
}

EXPORT int pthread_rwlock_trywrlock(pthread_rwlock_t *lock)
{
    return try_as(lock, WRITE, CALLER());
}

EXPORT int pthread_rwlock_timedrdlock(pthread_rwlock_t *lock, const struct timespec *time)
{
    return lock_as(lock, READ, &(struct deadline){CLOCK_REALTIME, time}, CALLER());
}

EXPORT int pthread_rwlock_timedwrlock(pthread_rwlock_t *lock, const struct timespec *time)
{
    return lock_as(lock, WRITE, &(struct deadline){CLOCK_REALTIME, time}, CALLER());
}

EXPORT int pthread_rwlock_clockrdlock(pthread_rwlock_t *lock, clockid_t clock,
                                      const struct timespec *time)
{
    return lock_as(lock, READ, &(struct deadline){clock, time}, CALLER());
}

EXPORT int pthread_rwlock_clockwrlock(pthread_rwlock_t *lock, clockid_t clock,
                                      const struct timespec *time)
{
    return lock_as(lock, WRITE, &(struct deadline){clock, time}, CALLER());
}

EXPORT int pthread_rwlock_unlock(pthread_rwlock_t *lock)
{
    return LIKELY(modes() == 0 && !is_waited_for(lock)) ? glibc.next.pthread_rwlock_unlock(lock)
                                                        : unlock_slow(lock, CALLER());
}
