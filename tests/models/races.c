/*
 * The backends and the mutex protocol, linked into a program for ThreadSanitizer. Four threads on
 * two simulated NUMA nodes guard a plain counter, under each backend and then under all at once.
 */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "backends/arch/arch.h"
#include "backends/buckets.h"
#include "interpose/hosts/pthread/mutex_word.h"
#include "interpose/record/blame.h"

enum {
    THREADS = 4,
    ENOUGH_WAITS = 200,
    SLOW_EVERY = 16,
    SLOW_NS = 50000
};

/* All that the mutex protocol needs of glibc here is a thread's id. */
struct glibc glibc = {.resolved = true};
static _Thread_local int own_id;

void glibc_resolve(void)
{
    abort();
}

/* It keeps no figures, and makes no calls to glibc that would need a note. */
THREAD_LOCAL uintptr_t own_offset;

bool per_thread_claim(void)
{
    return false;
}

void blame_note_wake(const volatile void *lock)
{
    (void)lock;
}

static struct contest {
    const struct protocol *protocol;
    unsigned backend; /* BACKEND_COUNT: another one for each wait */
    pthread_mutex_t mutex;
    _Atomic uint32_t spinlock;
    uint64_t counter;
    _Atomic uint64_t acquisitions;
    _Atomic unsigned waits;
} contest;

static bool spin_looks_free(const struct waiter *waiter)
{
    return RELAXED_LOAD((_Atomic uint32_t *)waiter->lock) == 0;
}

static bool spin_try(struct waiter *waiter)
{
    return arch_swap(waiter->lock, 1, &waiter->spec) == 0;
}

/* ThreadSanitizer cannot see into glibc, so this stands in for the host's own code. */
static void wait_plainly(struct waiter *waiter)
{
    while (!waiter_poll(waiter) && !waiter_sleep(waiter))
        continue;
}

static const struct protocol napping = {.looks_free = spin_looks_free,
                                        .try_acquire = spin_try,
                                        .native = wait_plainly,
                                        .shortest_nap_ns = 20 * MICROSECOND,
                                        .longest_nap_ns = MILLISECOND};

/* False after a time-out. */
static bool acquire(unsigned round)
{
    const bool sleeps = contest.protocol->sleep;
    const uint64_t now = system_now();
    const struct timespec soon = {(time_t)((now + SLOW_NS) / SECOND),
                                  (long)((now + SLOW_NS) % SECOND)};
    const struct deadline deadline = {CLOCK_MONOTONIC, &soon};
    const unsigned backend =
        contest.backend < BACKEND_COUNT ? contest.backend : round % BACKEND_COUNT;
    struct waiter waiter = {.protocol = contest.protocol,
                            .lock = sleeps ? (void *)&contest.mutex : (void *)&contest.spinlock,
                            .identity = (uintptr_t)&contest,
                            .deadline = sleeps && round % 5 == 0 ? &deadline : NULL,
                            .spec = {.backend = (uint8_t)backend, .spins = round % 4 * 100},
                            .started_ns = now,
                            .random = round,
                            .numa_node = (uint32_t)own_id % 2,
                            .thread = (uint32_t)own_id};
    waiter.reservation = reservation_for(waiter.lock, false);
    waiter.spec.option[OPTION_ACQUIRE] = round % 7 == 0 ? ACQUIRE_SWAP : ACQUIRE_CAS;
    thread_acquisitions += round % 64; /* so that it is now a light user, now a heavy one */
    if (!is_reserved(waiter.lock, false) &&
        (sleeps ? mutex_try(&contest.mutex, false) : spin_try(&waiter)))
        return true;
    RELAXED_STORE(&bucket_for(waiter.identity)->adaptive.trial.backs_off, round % 3 == 0);
    backends[backend]->wait(&waiter);
    atomic_fetch_add_explicit(&contest.waits, 1, memory_order_relaxed);
    return waiter.status != ETIMEDOUT;
}

static void release(void)
{
    if (!contest.protocol->sleep)
        atomic_store_explicit(&contest.spinlock, 0, memory_order_release);
    else if (mutex_release(&contest.mutex, false))
        futex_wake_one(mutex_word(&contest.mutex), false, FUTEX_ANYONE);
}

/* The harness's own counts are relaxed, so that only the lock orders the threads. */
static void *work(void *id)
{
    own_id = (int)(uintptr_t)id;
    for (unsigned round = 0; RELAXED_LOAD(&contest.waits) < ENOUGH_WAITS; round++) {
        if (!acquire(round + round / SLOW_EVERY))
            continue;
        contest.counter++;
        if (round % SLOW_EVERY == 0)
            system_nap(SLOW_NS);
        release();
        atomic_fetch_add_explicit(&contest.acquisitions, 1, memory_order_relaxed);
        if (round % SLOW_EVERY == SLOW_EVERY / 2)
            system_nap(SLOW_NS);
    }
    return NULL;
}

static bool run_contest(const struct protocol *protocol, unsigned backend)
{
    pthread_t threads[THREADS];
    contest = (struct contest){.protocol = protocol, .backend = backend};
    for (uintptr_t i = 0; i < THREADS; i++) {
        if (pthread_create(&threads[i], NULL, work, (void *)(i + 1)) != 0)
            return false;
    }
    for (unsigned i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    printf("%s %s\n", backend < BACKEND_COUNT ? backend_catalogue[backend].name : "mixed",
           protocol->sleep ? "sleeping" : "napping");
    return contest.counter == contest.acquisitions;
}

int main(void)
{
    static struct buckets buckets;
    struct protocol sleeping = mutex_protocol;
    sleeping.native = wait_plainly;
    bucket_table = &buckets;
    glibc.thread_id_offset = (intptr_t)&own_id - (intptr_t)arch_thread_pointer();
    for (unsigned backend = 0; backend <= BACKEND_COUNT; backend++) {
        if (!run_contest(&sleeping, backend) || !run_contest(&napping, backend))
            return 1;
    }
    return 0;
}
