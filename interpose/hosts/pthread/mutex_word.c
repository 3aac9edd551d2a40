#include "interpose/hosts/pthread/mutex_word.h"

#include <errno.h>
#include <sys/syscall.h>

#include "backends/arch/arch.h"
#include "interpose/record/blame.h"

PER_THREAD struct call own_call;

static bool looks_free(const struct waiter *waiter)
{
    return RELAXED_LOAD(mutex_word(waiter->lock)) == MUTEX_FREE;
}

static uint32_t acquisitions(const struct waiter *waiter)
{
    const uintptr_t count = RELAXED_LOAD(mutex_acquisitions(waiter->lock));
    if (count == 0)
        RELAXED_STORE(mutex_acquisitions(waiter->lock), 1);
    return (uint32_t)count;
}

/* A swap cannot know what it overwrites, so it has to say that somebody may be asleep. */
static bool take_by_swap(struct waiter *waiter)
{
    waiter->woken = false;
    return arch_swap(mutex_word(waiter->lock), MUTEX_SLEPT_ON, &waiter->spec) == MUTEX_FREE;
}

static bool take_word(struct waiter *waiter)
{
    if (waiter->spec.option[OPTION_ACQUIRE] == ACQUIRE_SWAP)
        return take_by_swap(waiter);
    return arch_cas(mutex_word(waiter->lock), MUTEX_FREE,
                    waiter->woken ? MUTEX_SLEPT_ON : MUTEX_HELD, &waiter->spec) == MUTEX_FREE;
}

static bool sleep_on_word(struct waiter *waiter)
{
    if (waiter->has_reserved)
        (void)acquisitions(waiter); /* so that the hooks look for the reservation */
    if (take_by_swap(waiter))
        return true;
    int error = sleep_while_marked(
        mutex_word(waiter->lock), MUTEX_SLEPT_ON, waiter->shared,
        waiter->has_reserved ? FUTEX_ANYONE : ~(uint32_t)MUTEX_WAKE_RESERVER, waiter->deadline);
    waiter->sleeps += error != EAGAIN;
    if (error == ETIMEDOUT) {
        waiter->status = ETIMEDOUT;
        return true;
    }
    waiter->woken = error == 0 || marks_can_be_lost(waiter->shared);
    /* One process can be killed without the rest, so it must not spin while they depend on it. */
    return waiter->shared && take_by_swap(waiter);
}

uint64_t word_wait_plainly(_Atomic uint32_t *word, bool shared)
{
    uint64_t sleeps = 0;
    /* Acquire: this takes the lock. */
    for (bool woken = false;
         atomic_exchange_explicit(word, MUTEX_SLEPT_ON, memory_order_acquire) != MUTEX_FREE;) {
        if (woken)
            blame_note_wake(word);
        /* The operation is glibc's own, since a seccomp filter may allow no other. */
        woken = (marks_can_be_lost(shared)
                     ? sleep_while_marked(word, MUTEX_SLEPT_ON, shared, FUTEX_ANYONE, NULL)
                     : system_call(SYS_futex, (long)word, shared ? FUTEX_WAIT : FUTEX_WAIT_PRIVATE,
                                   MUTEX_SLEPT_ON, 0, 0, 0)) == 0;
        sleeps += woken;
    }
    return sleeps;
}

static void wait_on_word(struct waiter *waiter)
{
    waiter->sleeps += word_wait_plainly(mutex_word(waiter->lock), waiter->shared);
    waiter->spins_unseen = waiter->sleeps_unseen = false;
}

const struct protocol word_protocol = {.looks_free = looks_free,
                                       .try_acquire = take_word,
                                       .sleep = sleep_on_word,
                                       .native = wait_on_word,
                                       .hides_acquisitions = true};

const struct protocol relock_protocol = {.acquisitions = acquisitions,
                                         .looks_free = looks_free,
                                         .try_acquire = take_word,
                                         .sleep = sleep_on_word,
                                         .native = wait_on_word};

static bool become_owner(struct waiter *waiter)
{
    if (waiter->status != 0)
        return true;
    mutex_set_owner(waiter->lock);
    if (mutex_is_counted(waiter->lock))
        mutex_count(waiter->lock);
    return true;
}

static bool try_acquire(struct waiter *waiter)
{
    return take_word(waiter) && become_owner(waiter);
}

static bool sleep_on_mutex(struct waiter *waiter)
{
    return sleep_on_word(waiter) && become_owner(waiter);
}

int mutex_lock_natively(pthread_mutex_t *mutex, const struct deadline *deadline)
{
    if (deadline)
        return deadline->clock == CLOCK_REALTIME
                   ? next()->pthread_mutex_timedlock(mutex, deadline->time)
                   : next()->pthread_mutex_clocklock(mutex, deadline->clock, deadline->time);
    call_note(mutex, NULL);
    const int status = next()->pthread_mutex_lock(mutex);
    call_note(NULL, NULL);
    return status;
}

static void wait_natively(struct waiter *waiter)
{
    /* glibc's timed wait is the one sleep of its own that no hook can put on a timer. */
    if (waiter->deadline && marks_can_be_lost(waiter->shared)) {
        while (!sleep_on_mutex(waiter))
            continue;
        return;
    }
    waiter->status = mutex_lock_natively(waiter->lock, waiter->deadline);
}

const struct protocol mutex_protocol = {.acquisitions = acquisitions,
                                        .looks_free = looks_free,
                                        .try_acquire = try_acquire,
                                        .sleep = sleep_on_mutex,
                                        .native = wait_natively};

const char *mutex_protocol_obstacle(void)
{
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    if (glibc.thread_id_offset == 0)
        return "this glibc does not say where it keeps a thread's id";
    (void)next()->pthread_mutex_lock(&mutex);
    bool known = *mutex_word(&mutex) == MUTEX_HELD && mutex_kind(&mutex) == 0 &&
                 *mutex_owner(&mutex) == glibc_thread_id() && mutex.__data.__nusers == 1;
    (void)next()->pthread_mutex_unlock(&mutex);
    return known ? NULL : "glibc elides its locks, or keeps them in an unknown way";
}
