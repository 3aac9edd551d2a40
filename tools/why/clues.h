/* What a thread's stack gives away, where no lock records its holder. */
#ifndef SPINSHIM_TOOLS_WHY_CLUES_H
#define SPINSHIM_TOOLS_WHY_CLUES_H

#include "tools/why/graph.h"
#include "tools/why/looks.h"

enum {
    LIVE_WORDS_MAX = 2048
};

bool frame_is_in(const struct frame *frame, enum image_role role);

/* Among the lock code at the top of a stack, the last frame with a listed name; else NULL. */
const struct frame *lock_code_frame(const struct hang_thread *thread, const char *names);

/* The outermost function of the program's own, or NULL. */
const char *thread_function(const struct hang_thread *thread);

/* Without names, frames pass for one function if they are near each other. */
bool in_one_function(const struct frame *a, const struct frame *b);

/*
 * A lock inside glibc is held only within a call. This gives a frame of `other`, beyond the
 * waiter's own call, that is in code which takes the lock that the waiter wants; else NULL.
 */
const struct frame *frame_with_libc_lock(const struct hang_thread *waiter,
                                         const struct hang_thread *other);

/* Copies the part of the stack that is in use, and returns how many words it has. */
size_t read_live_stack(const struct watched *watched, uint64_t words[LIVE_WORDS_MAX]);

/* Whether the stack holds the lock's address, or one of its functions has it in its code. */
bool refers_to_lock(const struct watched *watched, const struct hang_thread *thread, uint64_t lock,
                    struct pool *pool);

#endif
