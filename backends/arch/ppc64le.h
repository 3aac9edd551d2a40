#ifndef SPINSHIM_BACKENDS_ARCH_PPC64LE_H
#define SPINSHIM_BACKENDS_ARCH_PPC64LE_H

#include <stdatomic.h>
#include <stdint.h>

#include "backends/catalogue.h"

#define ARCH_NAME "ppc64le"
#define ARCH_IS_POWER 1
#define ARCH_HAS_ISB 0
#define ARCH_HAS_YIELD 1
#define ARCH_READS_COUNTERS 0
#define ARCH_HAS_VDSO_GETCPU 1

/* Drops this hardware thread's priority for a moment, to the benefit of its siblings. */
static inline void arch_pause(void)
{
    __asm__ volatile("or 1,1,1\n\tor 2,2,2");
}

static inline void arch_yield(void)
{
    __asm__ volatile("or 27,27,27");
}

/* gcc has no __builtin_thread_pointer() for POWER. */
static inline const char *arch_thread_pointer(void)
{
    const char *pointer;
    __asm__("mr %0,13" : "=r"(pointer));
    return pointer;
}

/* Follows the conditional branch on stwcx., which is what lets isync serve as an acquire. */
static inline void arch_acquire_barrier(const struct backend_spec *spec)
{
    if (spec->option[OPTION_BARRIER] == BARRIER_ISYNC)
        __asm__ volatile("isync" ::: "memory");
    else if (spec->option[OPTION_BARRIER] == BARRIER_SYNC)
        __asm__ volatile("sync" ::: "memory");
    else
        __asm__ volatile("lwsync" ::: "memory");
}

/* A releasing store brings its own lwsync; isync cannot release. */
static inline void arch_release_barrier(const struct backend_spec *spec)
{
    if (spec->option[OPTION_BARRIER] == BARRIER_SYNC)
        __asm__ volatile("sync" ::: "memory");
}

/* The hint is a bit of the instruction, so each loop exists twice. */
#define ARCH_RESERVED_LOOP(hint, test)                                         \
    __asm__ volatile("1: lwarx %0,0,%1," hint "\n\t" test "stwcx. %2,0,%1\n\t" \
                     "bne- 1b\n"                                               \
                     "2:"                                                      \
                     : "=&r"(old)                                              \
                     : "r"(word), "r"(value), "r"(expected)                    \
                     : "cr0", "memory")

static inline uint32_t arch_swap(_Atomic uint32_t *word, uint32_t value,
                                 const struct backend_spec *spec)
{
    const uint32_t expected = 0;
    uint32_t old;
    if (spec->option[OPTION_HINT] == HINT_OFF)
        ARCH_RESERVED_LOOP("0", "");
    else
        ARCH_RESERVED_LOOP("1", "");
    arch_acquire_barrier(spec);
    return old;
}

static inline uint32_t arch_cas(_Atomic uint32_t *word, uint32_t expected, uint32_t value,
                                const struct backend_spec *spec)
{
    uint32_t old;
    if (spec->option[OPTION_HINT] == HINT_OFF)
        ARCH_RESERVED_LOOP("0", "cmpw %0,%3\n\tbne- 2f\n\t");
    else
        ARCH_RESERVED_LOOP("1", "cmpw %0,%3\n\tbne- 2f\n\t");
    if (old == expected)
        arch_acquire_barrier(spec);
    return old;
}

static inline long arch_system_call(long number, long a, long b, long c, long d, long e, long f)
{
    register long r0 __asm__("r0") = number;
    register long r3 __asm__("r3") = a;
    register long r4 __asm__("r4") = b;
    register long r5 __asm__("r5") = c;
    register long r6 __asm__("r6") = d;
    register long r7 __asm__("r7") = e;
    register long r8 __asm__("r8") = f;
    __asm__ volatile("sc\n bns+ 1f\n neg %1, %1\n 1:"
                     : "+r"(r0), "+r"(r3), "+r"(r4), "+r"(r5), "+r"(r6), "+r"(r7), "+r"(r8)
                     :
                     : "r9", "r10", "r11", "r12", "cr0", "ctr", "xer", "memory");
    return r3;
}

#endif
