#ifndef SPINSHIM_BACKENDS_ARCH_AARCH64_H
#define SPINSHIM_BACKENDS_ARCH_AARCH64_H

#define ARCH_NAME "aarch64"
#define ARCH_IS_POWER 0
#define ARCH_HAS_ISB 1
#define ARCH_HAS_YIELD 1
#define ARCH_READS_COUNTERS 0
#define ARCH_HAS_VDSO_GETCPU 0

static inline void arch_yield(void)
{
    __asm__ volatile("yield");
}

static inline void arch_isb(void)
{
    __asm__ volatile("isb");
}

/* `yield` takes no time on cores without SMT, so `isb` is the nearest thing to x86's pause. */
static inline void arch_pause(void)
{
    arch_isb();
}

static inline long arch_system_call(long number, long a, long b, long c, long d, long e, long f)
{
    register long x8 __asm__("x8") = number;
    register long x0 __asm__("x0") = a;
    register long x1 __asm__("x1") = b;
    register long x2 __asm__("x2") = c;
    register long x3 __asm__("x3") = d;
    register long x4 __asm__("x4") = e;
    register long x5 __asm__("x5") = f;
    __asm__ volatile("svc 0"
                     : "+r"(x0)
                     : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
                     : "memory");
    return x0;
}

#endif
