/*
 * Replaces whole functions of a library at start-up. Since nothing of the original has to stay
 * callable, no instruction is moved and no decoder is loaded, which every process can afford.
 */
#ifndef SPINSHIM_INTERPOSE_PLATFORM_PATCH_TAKEOVER_H
#define SPINSHIM_INTERPOSE_PLATFORM_PATCH_TAKEOVER_H

#include "interpose/platform/symbols.h"

/* A function must be at least as long as the jump that replaces it. */
enum {
#if defined(__x86_64__)
    TAKEOVER_SIZE = 18
#elif defined(__aarch64__)
    TAKEOVER_SIZE = 20
#else
    TAKEOVER_SIZE = 48
#endif
};

struct takeover {
    uintptr_t entry; /* where direct calls arrive */
    void (*replacement)(void);
};

/*
 * Each function is replaced whole, in the order given. No other thread may exist. Returns NULL,
 * or why one and all after it were left as they were.
 */
const char *take_over(const struct link_map *object, const struct takeover *functions,
                      size_t count);

/* Where direct calls of a function arrive. */
uintptr_t direct_entry(const struct symbol *function);

/*
 * The first target from `low` to `high` of what looks like a direct call or jump in the function,
 * or 0. It does not decode, so the caller must know that a function begins at the target.
 */
uintptr_t branch_between(const struct symbol *function, uintptr_t low, uintptr_t high);

#endif
