/* What an unwind table says about one return address, cut down to what compilers really emit. */
#ifndef SPINSHIM_INTERPOSE_RECORD_STACKS_FRAME_RULE_H
#define SPINSHIM_INTERPOSE_RECORD_STACKS_FRAME_RULE_H

#include <stdint.h>

enum frame_base {
    FRAME_FROM_SP,
    FRAME_FROM_FP,
    FRAME_REALIGNED, /* the caller's stack pointer is saved `size` bytes below the frame pointer */
    FRAME_SIGNAL,    /* the kernel has saved the interrupted registers on the stack */
    FRAME_LAST       /* the stack ends here, or the table is missing or says something unusual */
};

/* The caller's stack pointer is the base plus `size`. Slots count words from there. */
struct frame_rule {
    uint32_t base : 3;
    uint32_t size : 29;
    int16_t return_slot;
    int16_t fp_slot; /* 0 if the function leaves the frame pointer alone */
};

/* Neither takes a lock, allocates or enters the kernel. */
struct frame_rule frame_rule_at(uintptr_t return_address);

/* Where the function that holds `address` begins, or 0. */
uintptr_t function_start(uintptr_t address);

#endif
