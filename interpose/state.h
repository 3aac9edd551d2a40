/* What decides whether a hook may take its shortest path. */
#ifndef SPINSHIM_INTERPOSE_STATE_H
#define SPINSHIM_INTERPOSE_STATE_H

#include "backends/system.h"

#define EXPORT __attribute__((visibility("default")))
#define SLOW_PATH __attribute__((noinline))
#define HOTTEST __attribute__((aligned(64))) /* fetched in as few cache lines as can be */
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define CALLER() __builtin_extract_return_addr(__builtin_return_address(0))

enum detour {
    /* Of the process: */
    DETOUR_OFF = 1,     /* not started yet, or stopped: hooks only pass calls on */
    DETOUR_CHAINED = 2, /* the next library down owns the lock words: hooks only time waits */
    DETOUR_FULL = 4,    /* every acquisition is counted */
    DETOUR_STACKS = 8,  /* stacks are sampled, and holders blamed */
    /* Of a thread: */
    DETOUR_HOLDING = 16,        /* it has a hold that is being measured */
    DETOUR_COUNTERS = 32,       /* it should open perf counters after its next unlock */
    DETOUR_SAMPLING = 64,       /* it is unwinding, so any lock that it takes is the unwinder's */
    DETOUR_STEPPING_ASIDE = 128 /* its last unlock found a waiter starving */
};

extern HIDDEN _Atomic uint32_t process_detours;
extern HIDDEN THREAD_LOCAL uint32_t thread_detours;

/* For fast paths, which need nothing that start-up prepares bar what glibc_resolve() does. */
static inline uint32_t detours_hint(void)
{
    return RELAXED_LOAD(&process_detours) | thread_detours;
}

/* Acquire: pairs with the release that clears DETOUR_OFF when start-up is complete. */
static inline uint32_t detours(void)
{
    return atomic_load_explicit(&process_detours, memory_order_acquire) | thread_detours;
}

/* A cheap random number, from a generator of this thread's own. */
uint32_t thread_random(void);

#endif
