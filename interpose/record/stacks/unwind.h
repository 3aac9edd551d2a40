/* Unwind tables, and what the walker of callers.h and libunwind have in common. */
#ifndef SPINSHIM_INTERPOSE_RECORD_STACKS_UNWIND_H
#define SPINSHIM_INTERPOSE_RECORD_STACKS_UNWIND_H

#include "interpose/platform/modules.h"

enum {
    /* The library's own calls never nest this deep. */
    OWN_FRAMES_MAX = 16
};

/* .eh_frame_hdr as every linker writes it: version 1, and a table of pairs of int32. */
#define UNWIND_TABLE_SIGNATURE UINT32_C(0x3b031b01)

/* The start of a function's unwind table: an FDE. */
struct description {
    uint32_t length;
    uint32_t common_part; /* back from this field */
    int32_t function;     /* from this field */
    uint32_t function_size;
};

/* NULL if the address has none. Otherwise it and its CIE can be read. This takes no lock. */
const struct description *unwind_description(uintptr_t address);

static inline uintptr_t described_start(const struct description *description)
{
    return (uintptr_t)((const char *)&description->function + description->function);
}

static inline const void *common_part_of(const struct description *description)
{
    return (const char *)&description->common_part - description->common_part;
}

/* Return addresses, innermost first, without this library's own. */
struct frames {
    uintptr_t *addresses;
    unsigned capacity;
    unsigned depth;
    unsigned skipped;
};

/* False once no more are wanted. */
bool frames_add(struct frames *frames, uintptr_t address);

/* At start-up only. Returns NULL, or why libunwind cannot be used. */
const char *libunwind_load(void);

/* False, with nothing done, when it is not loaded or cannot be used safely just now. */
bool unwind_with_libunwind(struct frames *frames, uintptr_t stack_top);

#endif
