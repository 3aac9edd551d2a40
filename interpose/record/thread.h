/* The calling thread's slot in the segment, from its first wait until it ends. */
#ifndef SPINSHIM_INTERPOSE_RECORD_THREAD_H
#define SPINSHIM_INTERPOSE_RECORD_THREAD_H

#include "interpose/platform/glibc.h"
#include "interpose/platform/per_thread.h"
#include "profile/slots.h"

extern HIDDEN THREAD_LOCAL struct slot *own_slot;

/* Its name, in the two words of a context; zeroes if unknown. */
extern HIDDEN PER_THREAD uint64_t own_name[2];

/* After a renaming: the calling thread's new name, or NULL if every thread has to ask for its own.
 */
void thread_note_name(const char *name);

/*
 * A child of vfork() or clone() has its maker's thread-local storage and glibc's id for it. If it
 * died in a wait that the slot showed, a living thread would seem to go on waiting.
 */
extern HIDDEN PER_THREAD enum lending {
    NOT_LENT,
    LENT_UNTIL_BACK, /* once the thread itself runs again, no child shares its memory */
    LENT_FOR_GOOD
} own_lending;

/* Before such a call, with its flags. */
void thread_lend(int flags);
bool thread_asks_if_borrowed(void);

/* Whether the caller is such a child. */
static inline bool thread_is_borrowed(void)
{
    return OWN(own_lending) != NOT_LENT && thread_asks_if_borrowed();
}

void threads_start(void);

/* For the thread that calls exit(). Others are seen to end without this. */
void thread_end(void);

int32_t process_id(void);

/* NULL if it has none, as in a forked child, or if another thread has taken it over. */
static inline struct slot *thread_slot(void)
{
    struct slot *slot = own_slot;
    return slot && RELAXED_LOAD(&slot->thread) == thread_id() ? slot : NULL;
}

/* Claims one if need be, for a wait or hold of that kind. This may make system calls. */
struct slot *thread_claim_slot(enum lock_kind kind, uint64_t now);

#endif
