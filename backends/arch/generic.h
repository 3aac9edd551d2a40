#ifndef SPINSHIM_BACKENDS_ARCH_GENERIC_H
#define SPINSHIM_BACKENDS_ARCH_GENERIC_H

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

#endif
