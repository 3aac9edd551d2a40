/*
 * A plan that one process leaves for the others that were forked from the same parent. Loading the
 * decoder takes milliseconds, which each new session of a server would otherwise pay.
 *
 * A plan is code, and the memory that holds it may be damaged or written by strangers. So it is
 * signed with the random bytes that the kernel gave the parent, which only its forks know.
 */
#ifndef SPINSHIM_INTERPOSE_PLATFORM_PATCH_MEMO_H
#define SPINSHIM_INTERPOSE_PLATFORM_PATCH_MEMO_H

#include "interpose/platform/patch/plan.h"

struct memo {
    uint64_t signature;
    struct plan plan;
};

/* `plan` has its island's address. False, with nothing changed, unless the memo is for this case.
 */
bool memo_recall(const struct memo *memo, const struct patch *patch, struct plan *plan);

void memo_keep(struct memo *memo, const struct patch *patch, const struct plan *plan);

#endif
