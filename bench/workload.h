/*
 * The loop that every lock is measured in. Each lock gets its own inlined copy, so none pays for an
 * indirect call that another is spared. It is also compiled as C++, hence the __atomic built-ins.
 */
#ifndef SPINSHIM_BENCH_WORKLOAD_H
#define SPINSHIM_BENCH_WORKLOAD_H

#include <stdalign.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "profile/histogram.h"

#ifdef __cplusplus
extern "C" {
#endif

#define WORKLOAD_INLINE static inline __attribute__((always_inline))

enum {
    APART = 128, /* neighbouring cache lines are fetched in pairs, and POWER's are this long */
    PAIRS_PER_CHECK = 1024,
    /* A count of references lies below a count of changes, so two lost updates cannot cancel. */
    REFERENCE_CHANGE = 1 << 16
};

enum workload {
    WORKLOAD_SECTION,     /* lock, work on shared data, unlock, work */
    WORKLOAD_REFCOUNT,    /* take a reference, work, drop it, work */
    WORKLOAD_UNCONTENDED, /* lock and unlock, and nothing else */
    WORKLOAD_COUNT
};

/* What the workers of one pass share. */
struct arena {
    alignas(APART) unsigned char lock[APART];
    alignas(APART) uint64_t begun; /* sections that write; equals `ended` outside them */
    uint64_t ended;
    uint64_t value;
    uint64_t references;
    alignas(APART) int stop;
    enum workload workload;
    bool timed;
    uint64_t inside_steps;
    uint64_t outside_steps;
    unsigned read_percent;
};

/* What one worker did. */
struct worker {
    alignas(APART) struct arena *arena;
    uint64_t operations;
    uint64_t in_time; /* those that ended before the stop; only these are throughput */
    uint64_t writes;
    uint64_t torn_reads;
    uint64_t result; /* of the work, so that the compiler keeps it */
    uint64_t cpu_ns;
    uint64_t longest_ns;
    uint64_t waits[HISTOGRAM_BUCKETS];
};

/* A program has one table of these, which ends with a null name. */
struct lock_driver {
    const char *name;
    bool (*prepare)(void *lock, bool between_processes);
    void (*run)(struct worker *worker);
};

extern const struct lock_driver lock_drivers[];

typedef void lock_step(void *lock);

uint64_t clock_ns(void);

/* A chain of dependent multiplications, whose time owes nothing to memory or to other cores. */
WORKLOAD_INLINE uint64_t work(uint64_t value, uint64_t steps)
{
    for (uint64_t step = 0; step < steps; step++)
        value = value * value + UINT64_C(0x9e3779b97f4a7c15);
    return value;
}

WORKLOAD_INLINE uint64_t stamp(bool timed)
{
    return timed ? clock_ns() : 0;
}

WORKLOAD_INLINE void note_wait(struct worker *worker, bool timed, uint64_t wait_ns)
{
    if (!timed)
        return;
    worker->waits[histogram_bucket(wait_ns)]++;
    if (wait_ns > worker->longest_ns)
        worker->longest_ns = wait_ns;
}

/* The work takes its input from the shared data, so it cannot start before the lock is taken. */
WORKLOAD_INLINE void run_section(struct worker *worker, bool timed, bool reading, lock_step *lock,
                                 lock_step *unlock)
{
    struct arena *arena = worker->arena;
    volatile struct arena *data = arena;
    uint64_t asked = stamp(timed);
    lock(arena->lock);
    uint64_t got = stamp(timed);
    /* Read before the work and written after it, so that any overlap loses an update for good. */
    uint64_t count = data->ended;
    if (!reading)
        data->begun = count + 1;
    worker->result = work(worker->result ^ data->value, arena->inside_steps);
    if (reading) {
        worker->torn_reads += data->begun != count;
    } else {
        data->value = worker->result;
        data->ended = count + 1;
        worker->writes++;
    }
    unlock(arena->lock);
    note_wait(worker, timed, got - asked);
}

/* With no `lock`, by compare-and-swap. */
WORKLOAD_INLINE void change_references(struct worker *worker, bool timed, uint64_t change,
                                       lock_step *lock, lock_step *unlock)
{
    struct arena *arena = worker->arena;
    uint64_t asked = stamp(timed);
    uint64_t got = 0;
    if (lock) {
        lock(arena->lock);
        got = stamp(timed);
        *(volatile uint64_t *)&arena->references = arena->references + change;
        unlock(arena->lock);
    } else {
        uint64_t seen = __atomic_load_n(&arena->references, __ATOMIC_RELAXED);
        while (!__atomic_compare_exchange_n(&arena->references, &seen, seen + change, true,
                                            __ATOMIC_ACQ_REL, __ATOMIC_RELAXED))
            ;
        got = stamp(timed);
    }
    note_wait(worker, timed, got - asked);
}

/* Relaxed: a stop that is seen late adds one operation at most. */
WORKLOAD_INLINE bool goes_on(struct worker *worker)
{
    if (__atomic_load_n(&worker->arena->stop, __ATOMIC_RELAXED))
        return false;
    __atomic_store_n(&worker->in_time, worker->operations, __ATOMIC_RELAXED);
    return true;
}

WORKLOAD_INLINE void run_loop(struct worker *worker, bool timed, lock_step *lock, lock_step *unlock,
                              lock_step *read_lock)
{
    struct arena *arena = worker->arena;
    while (goes_on(worker)) {
        if (!lock || arena->workload == WORKLOAD_REFCOUNT) {
            change_references(worker, timed, REFERENCE_CHANGE + 1, lock, unlock);
            worker->result = work(worker->result, arena->inside_steps);
            change_references(worker, timed, REFERENCE_CHANGE - 1, lock, unlock);
        } else if (read_lock && worker->operations * 37 % 100 < arena->read_percent) {
            /* 37 shares no factor with 100, which spreads the writes among the reads. */
            run_section(worker, timed, true, read_lock, unlock);
        } else {
            run_section(worker, timed, false, lock, unlock);
        }
        worker->result = work(worker->result, arena->outside_steps);
        worker->operations++;
    }
}

/* Runs until the arena says stop. `read_lock` is NULL for a lock that has no readers. */
WORKLOAD_INLINE void workload_run(struct worker *worker, lock_step *lock, lock_step *unlock,
                                  lock_step *read_lock)
{
    struct arena *arena = worker->arena;
    if (lock && arena->workload == WORKLOAD_UNCONTENDED) {
        while (goes_on(worker)) {
            for (unsigned pair = 0; pair < PAIRS_PER_CHECK; pair++) {
                lock(arena->lock);
                unlock(arena->lock);
            }
            worker->operations += PAIRS_PER_CHECK;
        }
    } else if (arena->timed) {
        run_loop(worker, true, lock, unlock, read_lock);
    } else {
        run_loop(worker, false, lock, unlock, read_lock);
    }
}

#ifdef __cplusplus
}
#endif

#endif
