/*
 * The waits that the calling thread is in. A signal handler's wait lies above the one that it
 * interrupted, and each level has its own place in the thread's slot.
 *
 * A thread can leave a wait without ending it, which then counts as abandoned. A hook tells of a
 * longjmp at once. If it leaves in another way, its next wait finds that out from the stack.
 */
#ifndef SPINSHIM_INTERPOSE_RECORD_NESTING_H
#define SPINSHIM_INTERPOSE_RECORD_NESTING_H

#include "profile/entries.h"

/* Lives as long as its wait. */
struct level {
    uintptr_t mark;   /* shows that the memory has not been put to another use */
    unsigned index;   /* SLOT_WAITS if the waits are nested too deep to be shown */
    bool is_borrowed; /* see thread_is_borrowed(); such a wait is only counted when it ends */
};

/*
 * `frame` is where the stack ended when the wait began. `calls_out` says that code of the host runs
 * during the wait, so that not only a signal handler can begin another one inside it.
 */
void level_enter(struct level *level, uintptr_t frame, bool calls_out);

/* Ends the waits that the thread has left, as level_enter() does first. `entering` may be NULL. */
void levels_settle(const struct level *entering, uintptr_t frame);

/* Ends the waits that a jump from one stack pointer to another leaves. */
bool levels_are_open(void);
void levels_jump(uintptr_t from, uintptr_t to);

/* Also ends any level above. False if this one was taken for abandoned meanwhile. */
bool level_is_current(const struct level *level);
void level_leave(const struct level *level);

#endif
