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

#endif
