#ifndef SPINSHIM_BACKENDS_ARCH_GENERIC_H
#define SPINSHIM_BACKENDS_ARCH_GENERIC_H

#include <errno.h>
#include <stdatomic.h>

#define ARCH_NAME "another kind"
#define ARCH_IS_POWER 0
#define ARCH_HAS_ISB 0
#define ARCH_HAS_YIELD 0
#define ARCH_READS_COUNTERS 0
#define ARCH_HAS_VDSO_GETCPU 0

/* Only keeps the compiler from removing a delay loop. */
static inline void arch_pause(void)
{
    atomic_signal_fence(memory_order_seq_cst);
}

/* libc's own, under another name, since the library's build renames syscall(). */
long libc_syscall(long number, ...) __asm__("syscall");

static inline long arch_system_call(long number, long a, long b, long c, long d, long e, long f)
{
    const int saved = errno;
    long result = libc_syscall(number, a, b, c, d, e, f);
    if (result == -1)
        result = -errno;
    errno = saved;
    return result;
}

#endif
