/*
 * glibc's protocol for a mutex that is neither robust nor of a priority kind.
 *
 *     0 free    1 held    2 held, and somebody may be asleep
 *
 * A waiter writes 2 before it sleeps, and a release that finds 2 wakes one sleeper. The others
 * then depend on the woken one to write 2 again, whether it acquires or goes back to sleep.
 * Acquiring is acquire and releasing is release; `__owner`, `__nusers` and `__count` belong to the
 * holder.
 */
#ifndef SPINSHIM_INTERPOSE_HOSTS_PTHREAD_MUTEX_WORD_H
#define SPINSHIM_INTERPOSE_HOSTS_PTHREAD_MUTEX_WORD_H

#include <linux/futex.h>
#include <sys/single_threaded.h>

#include "backends/waiter.h"
#include "interpose/hosts/pthread/store_unlock.h"
#include "interpose/platform/glibc.h"
#include "interpose/platform/per_thread.h"

enum {
    MUTEX_FREE,
    MUTEX_HELD,
    MUTEX_SLEPT_ON
};

/* The bits of `__kind`. Any other leaves the mutex to glibc. */
enum {
    MUTEX_TYPE_BITS = 3,
    MUTEX_ROBUST = 16,
    MUTEX_INHERITS = 32,
    MUTEX_PROTECTS = 64,
    MUTEX_SHARED = 128,
    MUTEX_NO_ELISION = 512,
    MUTEX_KNOWN_BITS = MUTEX_TYPE_BITS | MUTEX_SHARED | MUTEX_NO_ELISION
};

/* The futex bit of a sleeper that has reserved the mutex. glibc's own sleepers have every bit. */
enum {
    MUTEX_WAKE_RESERVER = 1
};

/* A priority-protect mutex keeps its ceiling above these bits of the word. */
enum {
    MUTEX_BELOW_CEILING = (1 << 19) - 1
};

extern HIDDEN const struct protocol mutex_protocol;

/* For the mutex of a condition wait that is ending. glibc sets the owner afterwards. */
extern HIDDEN const struct protocol relock_protocol;

/* For a word with no mutex around it, as most of glibc's own locks are. It has no reservation. */
extern HIDDEN const struct protocol word_protocol;

/* Takes the word as glibc's own loop does. Returns how often it slept. */
uint64_t word_wait_plainly(_Atomic uint32_t *word, bool shared);

/* It takes one of glibc's own locks too, which is the word alone and is not aligned as a mutex. */
static inline _Atomic uint32_t *mutex_word(void *mutex)
{
    _Static_assert(offsetof(pthread_mutex_t, __data.__lock) == 0, "a mutex begins with its word");
    return mutex;
}

/* Relaxed, as in glibc: the kind is fixed, and only the owner itself can find its id there. */
static inline uint32_t mutex_kind(pthread_mutex_t *mutex)
{
    return RELAXED_LOAD((_Atomic uint32_t *)&mutex->__data.__kind);
}

static inline _Atomic int *mutex_owner(pthread_mutex_t *mutex)
{
    return (_Atomic int *)&mutex->__data.__owner;
}

/* For any kind. Relaxed: it only decides whether a hold is measured. */
static inline bool mutex_is_slept_on(pthread_mutex_t *mutex)
{
    const uint32_t word = RELAXED_LOAD(mutex_word(mutex));
    if (mutex_kind(mutex) & (MUTEX_ROBUST | MUTEX_INHERITS))
        return word & FUTEX_WAITERS;
    return (word & MUTEX_BELOW_CEILING) > MUTEX_HELD;
}

/*
 * A count of acquisitions, in a field that only robust mutexes use. It is 0 until a backend asks
 * for it or reserves the mutex, and while it is 0 the hooks neither count nor look for a
 * reservation. Relaxed, and no atomic addition: a count that is lost only blurs a measurement.
 */
static inline _Atomic uintptr_t *mutex_acquisitions(pthread_mutex_t *mutex)
{
    return (_Atomic uintptr_t *)&mutex->__data.__list.__next;
}

static inline bool mutex_is_counted(pthread_mutex_t *mutex)
{
    return RELAXED_LOAD(mutex_acquisitions(mutex)) != 0;
}

/* For the holder of a mutex that is counted. */
static inline void mutex_count(pthread_mutex_t *mutex)
{
    thread_acquisitions++;
    RELAXED_STORE(mutex_acquisitions(mutex), RELAXED_LOAD(mutex_acquisitions(mutex)) + 1);
}

static inline void mutex_set_owner(pthread_mutex_t *mutex)
{
    RELAXED_STORE(mutex_owner(mutex), glibc_thread_id());
    mutex->__data.__nusers++;
}

/*
 * With one thread and no other process there is nobody to race with, as glibc knows too. But its
 * trylock and timed locks are always atomic, so they work between processes even on a private
 * mutex. The branch favours one thread, since an atomic operation hides most of a jump.
 */
static inline bool mutex_try(pthread_mutex_t *mutex, bool always_atomic)
{
    uint32_t expected = MUTEX_FREE;
    if (!always_atomic && LIKELY(__libc_single_threaded)) {
        if (!LIKELY(RELAXED_LOAD(mutex_word(mutex)) == MUTEX_FREE))
            return false;
        RELAXED_STORE(mutex_word(mutex), MUTEX_HELD);
    } else if (!atomic_compare_exchange_strong_explicit(mutex_word(mutex), &expected, MUTEX_HELD,
                                                        memory_order_acquire,
                                                        memory_order_relaxed)) {
        return false;
    }
    mutex_set_owner(mutex);
    return true;
}

/* True if a sleeper must be woken. From the releasing store on, the mutex may have been freed. */
static inline bool mutex_release(pthread_mutex_t *mutex, bool shared)
{
    RELAXED_STORE(mutex_owner(mutex), 0);
    mutex->__data.__nusers--;
    if (!shared && LIKELY(__libc_single_threaded)) {
        RELAXED_STORE(mutex_word(mutex), MUTEX_FREE);
        return false;
    }
    if (!shared && RELAXED_LOAD(&unlock_way) == UNLOCK_STORES &&
        RELAXED_LOAD(mutex_word(mutex)) == MUTEX_HELD) {
        atomic_store_explicit(mutex_word(mutex), MUTEX_FREE, memory_order_release);
        return false;
    }
    return atomic_exchange_explicit(mutex_word(mutex), MUTEX_FREE, memory_order_release) >
           MUTEX_HELD;
}

/*
 * glibc waits for a mutex in one function, which interpose/hosts/libc/locks.c replaces. A hook that
 * calls glibc leaves this note, so that the replacement knows whose wait it is making. A thread
 * that is cancelled or jumps out leaves it behind, so it is only believed with other evidence.
 */
extern HIDDEN PER_THREAD struct call {
    const void *mutex;
    struct cond_wait *cond_wait; /* NULL if the hook called to lock, and is timing that itself */
} own_call;

static inline void call_note(const void *mutex, struct cond_wait *cond_wait)
{
    if (per_thread_ready())
        OWN(own_call) = (struct call){mutex, cond_wait};
}

/* The next library's lock function for this deadline, which may be NULL. */
int mutex_lock_natively(pthread_mutex_t *mutex, const struct deadline *deadline);

/* Why glibc's mutexes are not as described above, or NULL. It tries one to see. */
const char *mutex_protocol_obstacle(void);

#endif
