/* What decides whether a hook may take its shortest path. */
#ifndef SPINSHIM_INTERPOSE_PLATFORM_STATE_H
#define SPINSHIM_INTERPOSE_PLATFORM_STATE_H

#include "backends/system.h"

#define EXPORT __attribute__((visibility("default")))
#define SLOW_PATH __attribute__((noinline))
#define ALWAYS_INLINE inline __attribute__((always_inline))
#define HOTTEST __attribute__((aligned(64))) /* fetched in as few cache lines as can be */
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define CALLER() __builtin_extract_return_addr(__builtin_return_address(0))

enum mode {
    /* Of the process: */
    MODE_OFF = 1,     /* not started yet, or stopped: hooks only pass calls on */
    MODE_CHAINED = 2, /* the next library down owns the lock words: hooks only time waits */
    MODE_FULL = 4,    /* every acquisition is counted */
    MODE_STACKS = 8,  /* stacks are sampled, and holders blamed */
    /* Of a thread: */
    MODE_HOLDING = 16,  /* it has a hold that is being measured */
    MODE_COUNTERS = 32, /* it should open perf counters after its next unlock */
    MODE_SAMPLING = 64, /* it is unwinding, so any lock that it takes is the unwinder's */
    MODE_CPU_TIME = 128 /* it should read its CPU clock after its next unlock */
};

extern HIDDEN _Atomic uint32_t process_modes;
extern HIDDEN THREAD_LOCAL uint32_t thread_modes;

/* For fast paths, which need nothing that start-up prepares bar what glibc_resolve() does. */
static inline uint32_t modes_hint(void)
{
    return RELAXED_LOAD(&process_modes) | thread_modes;
}

/* Acquire: pairs with the release that clears MODE_OFF when start-up is complete. */
static inline uint32_t modes(void)
{
    return atomic_load_explicit(&process_modes, memory_order_acquire) | thread_modes;
}

/* A cheap random number, from a generator of this thread's own. */
uint32_t thread_random(void);

#endif
