/*
 * What differs between CPUs. Each header gives:
 *
 *   ARCH_NAME, ARCH_IS_POWER, ARCH_HAS_ISB
 *   ARCH_HAS_YIELD          whether arch_yield() is an instruction; without one, delay=yield
 *                           asks the scheduler
 *   arch_pause(), arch_yield(), arch_isb()
 *   arch_swap(), arch_cas() attempts on a 32-bit lock word; both acquire, and return the old value
 *   arch_release_barrier()  what `barrier` adds before a releasing store
 *   arch_thread_pointer()   the register that thread-local storage is found from
 *   arch_system_call()      returns -errno on failure, and never reaches a hook on syscall()
 *   arch_read_counter()     reads a performance counter, if ARCH_READS_COUNTERS
 *   arch_ticks()            reads the time-stamp counter, if ARCH_HAS_TICKS
 *   ARCH_HAS_VDSO_GETCPU    whether sched_getcpu() never needs a system call
 */
#ifndef SPINSHIM_BACKENDS_ARCH_H
#define SPINSHIM_BACKENDS_ARCH_H

#include <stdatomic.h>
#include <stdint.h>

#include "backends/catalogue.h"

#if defined(__x86_64__)
#include "backends/arch/x86_64.h"
#elif defined(__aarch64__)
#include "backends/arch/aarch64.h"
#elif defined(__powerpc64__)
#include "backends/arch/ppc64le.h"
#else
#include "backends/arch/generic.h"
#endif

#if !ARCH_IS_POWER
/* The compiler's own choice of instructions is the only one worth having. */
static inline uint32_t arch_swap(_Atomic uint32_t *word, uint32_t value,
                                 const struct backend_spec *spec)
{
    (void)spec;
    return atomic_exchange_explicit(word, value, memory_order_acquire);
}

static inline uint32_t arch_cas(_Atomic uint32_t *word, uint32_t expected, uint32_t value,
                                const struct backend_spec *spec)
{
    (void)spec;
    atomic_compare_exchange_strong_explicit(word, &expected, value, memory_order_acquire,
                                            memory_order_relaxed);
    return expected;
}

static inline void arch_release_barrier(const struct backend_spec *spec)
{
    (void)spec;
}

static inline const char *arch_thread_pointer(void)
{
    return __builtin_thread_pointer();
}
#endif

#if !ARCH_HAS_YIELD
static inline void arch_yield(void)
{
    arch_pause();
}
#endif

#if !ARCH_HAS_ISB
static inline void arch_isb(void)
{
    arch_pause();
}
#endif

#ifndef ARCH_HAS_TICKS
#define ARCH_HAS_TICKS 0

static inline uint64_t arch_ticks(void)
{
    return 0;
}
#endif

#if !ARCH_READS_COUNTERS
static inline uint64_t arch_read_counter(uint32_t index)
{
    (void)index;
    return 0;
}
#endif

#endif
