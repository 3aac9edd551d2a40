/* The two unwinders. docs/design.md says why there are two. */
#ifndef SPINSHIM_INTERPOSE_RECORD_STACKS_UNWIND_H
#define SPINSHIM_INTERPOSE_RECORD_STACKS_UNWIND_H

#include <stdbool.h>
#include <stdint.h>

/* .eh_frame_hdr as every linker writes it: version 1, and a table of pairs of int32. */
#define UNWIND_TABLE_SIGNATURE UINT32_C(0x3b031b01)

/* The start of a function's unwind table: an FDE. */
struct description {
    uint32_t length;
    uint32_t common_part; /* back from this field */
    int32_t function;     /* from this field */
    uint32_t function_size;
};

/* NULL if the address has none. This takes no lock. */
const struct description *unwind_description(uintptr_t address);

static inline uintptr_t described_start(const struct description *description)
{
    return (uintptr_t)((const char *)&description->function + description->function);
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

/* A copy of libgcc's unwinder that is linked into this library and shared with nobody. */
void unwind_start(void);
void unwind_with_libgcc(struct frames *frames);

/* At start-up only. Returns NULL, or why libunwind cannot be used. */
const char *libunwind_load(void);

/* False, with nothing done, when it is not loaded or cannot be used safely just now. */
bool unwind_with_libunwind(struct frames *frames, uintptr_t stack_top);

#endif
