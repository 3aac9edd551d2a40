/*
 * The few return addresses beyond a hook's caller, for every wait. They let the tools name the
 * program's own function when a wrapper or a runtime made the call.
 *
 * An unwind table is read once for each return address, and the answer is kept for all threads.
 * After that a frame costs a look-up and two loads. Only the thread's own stack is ever read, so a
 * wrong table gives wrong callers and never a fault.
 */
#ifndef SPINSHIM_INTERPOSE_RECORD_CALLERS_H
#define SPINSHIM_INTERPOSE_RECORD_CALLERS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct frames;

/* Call it on the main thread. */
void callers_start(void);

/*
 * Stores the return addresses that lie beyond `caller`, which is one on the present stack. Returns
 * how many there are, and leaves the rest of `callers` alone. `places`, unless it is NULL, gets the
 * word of the stack that holds each.
 */
unsigned callers_locate(const void *caller, uintptr_t *callers, const uintptr_t **places,
                        unsigned capacity);

static inline unsigned callers_find(const void *caller, uintptr_t *callers, unsigned capacity)
{
    return callers_locate(caller, callers, NULL, capacity);
}

/* The whole stack, for a thread that is on its own one. It ends at code that has no table. */
void callers_unwind(struct frames *frames);

/*
 * For an object that the library put on the stack: whether its place now lies in a frame of the
 * host's. False if the walk cannot get that far, as when a signal handler's frame is in between.
 */
bool callers_have_reused(const void *object);

/*
 * For a holder, whose callers are wanted only if it turns out to be to blame. callers_keep() finds
 * up to CALLERS_MAX and gives a ticket for them. By the time that it is handed in, others may have
 * pushed them out; then, as for ticket 0, there are none.
 */
uint32_t callers_keep(const void *caller);
unsigned callers_recall(uint32_t ticket, uintptr_t *callers);

/*
 * The top of the thread's own stack, if all from `address` up to there belongs to it; else 0. The
 * first time that a thread asks about a deep page, this makes a system call.
 */
uintptr_t callers_stack_top(uintptr_t address);

/* For when code has been unloaded, since other code may take its addresses. */
void callers_forget(void);

#endif
