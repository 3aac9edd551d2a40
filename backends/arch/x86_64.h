#ifndef SPINSHIM_BACKENDS_ARCH_X86_64_H
#define SPINSHIM_BACKENDS_ARCH_X86_64_H

#include <stdint.h>

#define ARCH_NAME "x86-64"
#define ARCH_IS_POWER 0
#define ARCH_HAS_ISB 0
#define ARCH_HAS_YIELD 0
#define ARCH_READS_COUNTERS 1
#define ARCH_HAS_VDSO_GETCPU 1
#define ARCH_HAS_TICKS 1

static inline uint64_t arch_ticks(void)
{
    return __builtin_ia32_rdtsc();
}

static inline void arch_pause(void)
{
    __asm__ volatile("pause");
}

static inline uint64_t arch_read_counter(uint32_t index)
{
    uint32_t low;
    uint32_t high;
    __asm__ volatile("rdpmc" : "=a"(low), "=d"(high) : "c"(index));
    return (uint64_t)high << 32 | low;
}

static inline long arch_system_call(long number, long a, long b, long c, long d, long e, long f)
{
    register long r10 __asm__("r10") = d;
    register long r8 __asm__("r8") = e;
    register long r9 __asm__("r9") = f;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
}

#endif
