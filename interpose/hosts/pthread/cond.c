/*
 * Condition waits stay glibc's, and are only timed. If the mutex is taken when one ends, the rest
 * is a wait for that mutex, with its backend. A cancelled wait unwinds straight through these
 * frames.
 */
#include "interpose/hosts/pthread/cond.h"

#include <errno.h>

#include "backends/buckets.h"
#include "interpose/record/holds.h"
#include "interpose/record/wakes.h"

struct cond_wait {
    struct sleep sleep;
    struct hold hold;
    pthread_mutex_t *mutex;
    const void *caller;
    struct deadline deadline; /* without a time if there is none */
};

/* In the word that glibc calls `__wrefs`. */
enum {
    COND_SHARED = 1,
    COND_MONOTONIC = 2,
    COND_ONE_WAITER = 8
};

/* What the thread knows of the condition variable that it last signalled. */
static PER_THREAD struct signalled {
    const void *cond;
    uint32_t arrivals;
    uint32_t unwoken; /* at most so many of those arrivals still need a signal */
} signalled;

enum {
    /* A new variable in an old one's place, as on a stack, has the same first few counts. */
    TELLING_ARRIVALS = 256
};

static unsigned state_at = offsetof(pthread_cond_t, __data.__wrefs) / sizeof(uint32_t);

/* That word has moved between releases. It is the only one that is set in a new shared variable. */
static __attribute__((constructor)) void find_state(void)
{
    union {
        pthread_cond_t cond;
        uint32_t words[sizeof(pthread_cond_t) / sizeof(uint32_t)];
    } probe = {.words = {0}};
    (void)pthread_cond_init(&probe.cond, &(pthread_condattr_t){.__align = COND_SHARED});
    for (unsigned i = 0; i < sizeof probe / sizeof(uint32_t); i++)
        state_at = probe.words[i] == COND_SHARED ? i : state_at;
}

/* Relaxed: a waiter that is missed has only just come. */
static uint32_t state_of(const void *cond)
{
    return RELAXED_LOAD((const _Atomic uint32_t *)cond + state_at);
}

/*
 * A signal is no release if this thread has woken every waiter already. A busy queue makes most of
 * its calls so, with its mutex held, and they must not fetch the meter from another CPU.
 */
static bool may_wake_somebody(const void *cond, bool wakes_all)
{
    /* glibc's first word counts the waits above its lowest bit. Relaxed, like the state. */
    const uint32_t arrivals = (uint32_t)(RELAXED_LOAD((const _Atomic uint64_t *)cond) >> 1);
    if (arrivals < TELLING_ARRIVALS || own_offset == 0)
        return true;
    struct signalled *last = &OWN(signalled);
    if (last->cond != cond || last->arrivals != arrivals)
        *last = (struct signalled){cond, arrivals, state_of(cond) / COND_ONE_WAITER + 1};
    if (last->unwoken == 0)
        return false;
    last->unwoken = wakes_all ? 0 : last->unwoken - 1;
    return true;
}

static SLOW_PATH void blame_signaller(const void *cond, const void *caller)
{
    const struct debt debt = blame_release(cond, queue_of(state_of(cond) & COND_SHARED));
    if (debt.ns > 0)
        blame_charge(&debt, &(struct origin){.kind = KIND_COND, .caller = caller, .lock = cond},
                     !wakes_is_fellow(cond));
}

static ALWAYS_INLINE void note_signal(const void *cond, bool wakes_all)
{
    wakes_note(KIND_COND, cond, wakes_all);
    if (state_of(cond) >= COND_ONE_WAITER && may_wake_somebody(cond, wakes_all))
        blame_signaller(cond, CALLER());
}

static clockid_t clock_of(const void *cond)
{
    return state_of(cond) & COND_MONOTONIC ? CLOCK_MONOTONIC : CLOCK_REALTIME;
}

static void begin(struct cond_wait *wait, const void *cond, void *mutex, clockid_t clock,
                  const struct timespec *time, const void *caller)
{
    wait->sleep.wait.thread = 0;
    wait->hold.lock = NULL;
    wait->mutex = mutex;
    wait->caller = caller;
    wait->deadline = (struct deadline){clock, time};
    if (modes() & MODE_OFF)
        return;
    call_note(modes_hint() & MODE_CHAINED ? NULL : mutex, wait);
    if (!segment.header)
        return;
    if (thread_modes & MODE_HOLDING)
        hold_suspend(&wait->hold, mutex);
    sleep_begin(&wait->sleep,
                &(struct origin){.kind = KIND_COND,
                                 .caller = caller,
                                 .lock = cond,
                                 .queue = queue_of(state_of(cond) & COND_SHARED)},
                false);
}

void cond_relock(struct cond_wait *wait, bool shared)
{
    pthread_mutex_t *mutex = wait->mutex;
    call_note(NULL, NULL);
    sleep_stop(&wait->sleep, UNSEEN,
               wait->deadline.time && system_has_passed(&wait->deadline) ? SLEEP_TIMED_OUT
                                                                         : SLEEP_WOKEN);
    const struct origin origin = {.kind = KIND_MUTEX,
                                  .caller = wait->caller,
                                  .lock = mutex,
                                  .holder = (uint32_t)RELAXED_LOAD(mutex_owner(mutex)),
                                  .queue = queue_of(shared)};
    struct waiter waiter = {.protocol = &relock_protocol,
                            .reservation = reservation_for(mutex, shared)};
    (void)wait_with_backend(&waiter, &origin, shared);
    if (mutex_is_counted(mutex))
        mutex_count(mutex);
}

static int end(struct cond_wait *wait, int status, int timed_out)
{
    call_note(NULL, NULL);
    sleep_end(&wait->sleep, UNSEEN,
              status == 0           ? SLEEP_WOKEN
              : status == timed_out ? SLEEP_TIMED_OUT
                                    : SLEEP_CUT_SHORT);
    hold_resume(&wait->hold);
    return status;
}

/* exports.map keeps callers of the old x86-64 ABI, which is another structure, away from these. */
#if defined(__x86_64__)
/* gold needs "remove". The assemblers of gcc 8's time do not know it, and their ld does without. */
#if defined(__clang__) || __GNUC__ >= 11
#define ONLY_VERSION(name, version) __asm__(".symver " #name ", " #name "@" version ", remove")
#else
#define ONLY_VERSION(name, version) __asm__(".symver " #name ", " #name "@" version)
#endif
ONLY_VERSION(pthread_cond_wait, "GLIBC_2.3.2");
ONLY_VERSION(pthread_cond_timedwait, "GLIBC_2.3.2");
ONLY_VERSION(pthread_cond_signal, "GLIBC_2.3.2");
ONLY_VERSION(pthread_cond_broadcast, "GLIBC_2.3.2");
#endif

EXPORT int pthread_cond_wait(pthread_cond_t *cond, pthread_mutex_t *mutex)
{
    struct cond_wait wait;
    begin(&wait, cond, mutex, CLOCK_REALTIME, NULL, CALLER());
    return end(&wait, next()->pthread_cond_wait(cond, mutex), ETIMEDOUT);
}

EXPORT int pthread_cond_timedwait(pthread_cond_t *cond, pthread_mutex_t *mutex,
                                  const struct timespec *time)
{
    struct cond_wait wait;
    begin(&wait, cond, mutex, clock_of(cond), time, CALLER());
    return end(&wait, next()->pthread_cond_timedwait(cond, mutex, time), ETIMEDOUT);
}

EXPORT int pthread_cond_clockwait(pthread_cond_t *cond, pthread_mutex_t *mutex, clockid_t clock,
                                  const struct timespec *time)
{
    struct cond_wait wait;
    begin(&wait, cond, mutex, clock, time, CALLER());
    return end(&wait, next()->pthread_cond_clockwait(cond, mutex, clock, time), ETIMEDOUT);
}

EXPORT int cnd_wait(cnd_t *cond, mtx_t *mutex)
{
    struct cond_wait wait;
    begin(&wait, cond, mutex, CLOCK_REALTIME, NULL, CALLER());
    return end(&wait, next()->cnd_wait(cond, mutex), thrd_timedout);
}

EXPORT int cnd_timedwait(cnd_t *restrict cond, mtx_t *restrict mutex,
                         const struct timespec *restrict time)
{
    struct cond_wait wait;
    begin(&wait, cond, mutex, CLOCK_REALTIME, time, CALLER());
    return end(&wait, next()->cnd_timedwait(cond, mutex, time), thrd_timedout);
}

EXPORT int pthread_cond_signal(pthread_cond_t *cond)
{
    note_signal(cond, false);
    return next()->pthread_cond_signal(cond);
}

EXPORT int pthread_cond_broadcast(pthread_cond_t *cond)
{
    note_signal(cond, true);
    return next()->pthread_cond_broadcast(cond);
}

EXPORT int cnd_signal(cnd_t *cond)
{
    note_signal(cond, false);
    return next()->cnd_signal(cond);
}

EXPORT int cnd_broadcast(cnd_t *cond)
{
    note_signal(cond, true);
    return next()->cnd_broadcast(cond);
}
