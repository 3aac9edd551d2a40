#include "interpose/hosts/pthread/mutex_word.h"

#include <errno.h>

#include "backends/arch/arch.h"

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

static bool become_owner(pthread_mutex_t *mutex)
{
    mutex_set_owner(mutex);
    if (mutex_is_counted(mutex))
        mutex_count(mutex);
    return true;
}

/* A swap cannot know what it overwrites, so it has to say that somebody may be asleep. */
static bool try_by_swap(struct waiter *waiter)
{
    waiter->woken = false;
    if (arch_swap(mutex_word(waiter->lock), MUTEX_SLEPT_ON, &waiter->spec) != MUTEX_FREE)
        return false;
    return become_owner(waiter->lock);
}

static bool try_acquire(struct waiter *waiter)
{
    if (waiter->spec.option[OPTION_ACQUIRE] == ACQUIRE_SWAP)
        return try_by_swap(waiter);
    if (arch_cas(mutex_word(waiter->lock), MUTEX_FREE, waiter->woken ? MUTEX_SLEPT_ON : MUTEX_HELD,
                 &waiter->spec) != MUTEX_FREE)
        return false;
    return become_owner(waiter->lock);
}

static bool sleep_on_word(struct waiter *waiter)
{
    const bool shared = mutex_kind(waiter->lock) & MUTEX_SHARED;
    if (waiter->has_reserved)
        (void)acquisitions(waiter); /* so that the hooks look for the reservation */
    if (try_by_swap(waiter))
        return true;
    int error = sleep_while_marked(
        mutex_word(waiter->lock), MUTEX_SLEPT_ON, shared,
        waiter->has_reserved ? FUTEX_ANYONE : ~(uint32_t)MUTEX_WAKE_RESERVER, waiter->deadline);
    waiter->sleeps += error != EAGAIN;
    if (error == ETIMEDOUT) {
        waiter->status = ETIMEDOUT;
        return true;
    }
    waiter->woken = error == 0 || marks_can_be_lost(shared);
    /* One process can be killed without the rest, so it must not spin while they depend on it. */
    return shared && try_by_swap(waiter);
}

int mutex_lock_natively(pthread_mutex_t *mutex, const struct deadline *deadline)
{
    if (!deadline)
        return next()->pthread_mutex_lock(mutex);
    if (deadline->clock == CLOCK_REALTIME)
        return next()->pthread_mutex_timedlock(mutex, deadline->time);
    return next()->pthread_mutex_clocklock(mutex, deadline->clock, deadline->time);
}

static void wait_natively(struct waiter *waiter)
{
    /* glibc's timed wait is the one sleep of its own that no hook can put on a timer. */
    if (waiter->deadline && marks_can_be_lost(mutex_kind(waiter->lock) & MUTEX_SHARED)) {
        while (!sleep_on_word(waiter))
            continue;
        return;
    }
    waiter->status = mutex_lock_natively(waiter->lock, waiter->deadline);
}

const struct protocol mutex_protocol = {.acquisitions = acquisitions,
                                        .looks_free = looks_free,
                                        .try_acquire = try_acquire,
                                        .sleep = sleep_on_word,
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
