/* The calling thread's slot in the segment, from its first wait until it ends. */
#ifndef SPINSHIM_INTERPOSE_RECORD_THREAD_H
#define SPINSHIM_INTERPOSE_RECORD_THREAD_H

#include "interpose/platform/glibc.h"
#include "interpose/platform/per_thread.h"
#include "profile/slots.h"

extern HIDDEN THREAD_LOCAL struct slot *own_slot;

/* Its name as the kernel last gave it, in the two words of a context; zeroes if unknown. */
extern HIDDEN PER_THREAD uint64_t own_name[2];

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
