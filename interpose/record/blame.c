#include "interpose/record/blame.h"

#include <pthread.h>
#include <string.h>

#include "backends/system.h"
#include "profile/layout.h"

enum {
    METER_BITS = 10,
    /* The other 48 bits wrap every 78 hours, which differences do not mind. */
    WAITER_BITS = 16,
    WAITER_MASK = (1 << WAITER_BITS) - 1
};

struct meter {
    alignas(CACHE_LINE) _Atomic uint64_t word;
    _Atomic uintptr_t lock;
    _Atomic uint64_t settled;
    _Atomic uint64_t taken_over; /* the reading when `lock` got the meter; the rest is others' */
};

static struct meter meters[1 << METER_BITS];
static _Atomic bool used;

/* The waiters stay behind in the parent. */
static void forget_waiters(void)
{
    if (RELAXED_LOAD(&used))
        memset(meters, 0, sizeof meters);
}

void blame_start(void)
{
    (void)pthread_atfork(NULL, NULL, forget_waiters);
}

static struct meter *meter_for(const volatile void *lock)
{
    return &meters[(uintptr_t)lock * UINT64_C(0x9e3779b97f4a7c15) >> (64 - METER_BITS)];
}

struct meter *blame_arrive(const volatile void *lock, uint64_t now)
{
    struct meter *meter = meter_for(lock);
    if (RELAXED_LOAD(&meter->lock) != (uintptr_t)lock) {
        const uint64_t word = RELAXED_LOAD(&meter->word);
        if (word & WAITER_MASK)
            return NULL;
        RELAXED_STORE(&used, true);
        RELAXED_STORE(&meter->taken_over, word);
        RELAXED_STORE(&meter->lock, (uintptr_t)lock);
    }
    atomic_fetch_add_explicit(&meter->word, 1 - (now << WAITER_BITS), memory_order_relaxed);
    return meter;
}

/* In the word's own scale, so that it wraps where the word does. */
static uint64_t reading_at(uint64_t word, uint64_t now)
{
    uint64_t waiters = word & WAITER_MASK;
    return word - waiters + (waiters * now << WAITER_BITS);
}

void blame_depart(struct meter *meter, uint64_t now, bool acquired)
{
    uint64_t word =
        atomic_fetch_add_explicit(&meter->word, (now << WAITER_BITS) - 1, memory_order_relaxed);
    if (acquired)
        RELAXED_STORE(&meter->settled, reading_at(word, now));
}

uint64_t blame_reading(const volatile void *lock)
{
    uint64_t word = RELAXED_LOAD(&meter_for(lock)->word);
    return reading_at(word, word & WAITER_MASK ? system_now() : 0);
}

uint64_t blame_since(const volatile void *lock, const uint64_t *reading)
{
    struct meter *meter = meter_for(lock);
    if (RELAXED_LOAD(&meter->lock) != (uintptr_t)lock)
        return 0;
    const uint64_t current = blame_reading(lock);
    /* Negative if a waiter was stopped between reading the clock and the word. */
    const int64_t growth =
        (int64_t)(current - (reading ? *reading : RELAXED_LOAD(&meter->settled)));
    if (growth <= 0)
        return 0;
    RELAXED_STORE(&meter->settled, current);
    const uint64_t own = current - RELAXED_LOAD(&meter->taken_over);
    return (own < (uint64_t)growth ? own : (uint64_t)growth) >> WAITER_BITS;
}

uint32_t blame_waiters(const volatile void *lock)
{
    return RELAXED_LOAD(&meter_for(lock)->word) & WAITER_MASK;
}
