/*
 * Condition waits stay glibc's, and are only timed. A cancelled wait unwinds straight through these
 * frames and is not recorded; nothing that they leave behind points into the stack.
 */
#include <errno.h>

#include "interpose/hosts/pthread/mutex_word.h"
#include "interpose/platform/glibc.h"
#include "interpose/record/holds.h"
#include "interpose/record/wakes.h"

struct cond_wait {
    struct sleep sleep;
    struct hold hold;
};

static void begin(struct cond_wait *wait, const void *cond, void *mutex, const void *caller)
{
    wait->sleep.wait.thread = 0;
    wait->hold.lock = NULL;
    if ((modes() & MODE_OFF) || !segment.header)
        return;
    if (thread_modes & MODE_HOLDING)
        hold_suspend(&wait->hold, mutex, mutex_is_slept_on(mutex));
    sleep_begin(&wait->sleep, &(struct origin){.kind = KIND_COND, .caller = caller, .lock = cond},
                false);
}

static int end(struct cond_wait *wait, int status, int timed_out)
{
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
    begin(&wait, cond, mutex, CALLER());
    return end(&wait, next()->pthread_cond_wait(cond, mutex), ETIMEDOUT);
}

EXPORT int pthread_cond_timedwait(pthread_cond_t *cond, pthread_mutex_t *mutex,
                                  const struct timespec *time)
{
    struct cond_wait wait;
    begin(&wait, cond, mutex, CALLER());
    return end(&wait, next()->pthread_cond_timedwait(cond, mutex, time), ETIMEDOUT);
}

EXPORT int pthread_cond_clockwait(pthread_cond_t *cond, pthread_mutex_t *mutex, clockid_t clock,
                                  const struct timespec *time)
{
    struct cond_wait wait;
    begin(&wait, cond, mutex, CALLER());
    return end(&wait, next()->pthread_cond_clockwait(cond, mutex, clock, time), ETIMEDOUT);
}

EXPORT int cnd_wait(cnd_t *cond, mtx_t *mutex)
{
    struct cond_wait wait;
    begin(&wait, cond, mutex, CALLER());
    return end(&wait, next()->cnd_wait(cond, mutex), thrd_timedout);
}

EXPORT int cnd_timedwait(cnd_t *restrict cond, mtx_t *restrict mutex,
                         const struct timespec *restrict time)
{
    struct cond_wait wait;
    begin(&wait, cond, mutex, CALLER());
    return end(&wait, next()->cnd_timedwait(cond, mutex, time), thrd_timedout);
}

EXPORT int pthread_cond_signal(pthread_cond_t *cond)
{
    wakes_note(KIND_COND, cond, false);
    return next()->pthread_cond_signal(cond);
}

EXPORT int pthread_cond_broadcast(pthread_cond_t *cond)
{
    wakes_note(KIND_COND, cond, true);
    return next()->pthread_cond_broadcast(cond);
}

EXPORT int cnd_signal(cnd_t *cond)
{
    wakes_note(KIND_COND, cond, false);
    return next()->cnd_signal(cond);
}

EXPORT int cnd_broadcast(cnd_t *cond)
{
    wakes_note(KIND_COND, cond, true);
    return next()->cnd_broadcast(cond);
}
