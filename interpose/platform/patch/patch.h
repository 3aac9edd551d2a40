/*
 * Redirects functions of the program in memory, at start-up.
 *
 *     function:  jump to the island's entry          (over its first instructions)
 *     island:    entry:    return address -> fifth argument; jump to the hook
 *                original: the moved instructions; jump back into the function
 *
 * No page is ever writable and executable, and the program's own page is never made writable: a
 * finished copy takes its place in one step, so a refusal at any point leaves it as it was.
 */
#ifndef SPINSHIM_INTERPOSE_PLATFORM_PATCH_PATCH_H
#define SPINSHIM_INTERPOSE_PLATFORM_PATCH_PATCH_H

#include "interpose/platform/patch/request.h"

enum {
    PATCHES_MAX = 20
};

struct memo;

/* `memos` is NULL, or one for each patch, in memory that this process shares with its kin. */
void patch_functions(struct patch *const *patches, size_t count, struct memo *memos);

/* False where a compiler has inlined or cloned the callee, which takes the call past any hook. */
bool function_calls(const struct symbol *caller, const struct symbol *callee);

#endif
