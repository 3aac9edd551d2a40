/*
 * The LWLocks that this process holds, and where it took them, as a stack. The entry above them is
 * the one that it wants. The thread's slot shows the first few. This runs for every acquisition
 * and release, so the usual case is inline and calls nothing that could enter the kernel.
 *
 * A server process has one thread, and its signal handlers take no LWLock.
 */
#ifndef SPINSHIM_INTERPOSE_HOSTS_POSTGRES_HELD_H
#define SPINSHIM_INTERPOSE_HOSTS_POSTGRES_HELD_H

#include "interpose/hosts/postgres/context.h"
#include "interpose/platform/modules.h"
#include "interpose/platform/state.h"

enum {
    HELD_MAX = 200 /* as many as the server allows */
};

struct hold {
    struct request request;  /* its lock is NULL in an entry that is not in use */
    struct slot_hold *shown; /* in the slot, or else where no reader looks */
    uint32_t below;          /* the number of holds under this one */
};

struct held {
    struct hold *top;         /* the first that is not held */
    const struct hold *limit; /* of those that the slot shows; NULL until it has been looked for */
    struct slot *slot;        /* a private one, where the segment has none to give */
    uint32_t thread;
    uintptr_t text; /* the program's code, whose places need no look-up */
    uintptr_t text_size;
    place_t text_place;
    struct hold stack[1 + HELD_MAX + 1]; /* the first stays empty, so that `top[-1]` exists */
};

extern HIDDEN struct held held;

void held_start(void);

/* Makes the next acquisition look for a slot again. */
void held_lose_slot(void);

/*
 * The slot may go to another thread while this one is idle. And each LWLock holds interrupts off,
 * so too low a count of that gives away a release that a compiler has inlined.
 */
static ALWAYS_INLINE bool held_is_sound(void)
{
    return RELAXED_LOAD(&held.slot->thread) == held.thread &&
           held.top->below <= *server.interrupts_held;
}

/* A reader passes over a slot's hold until it has a lock, so the rest can be written early. */
static ALWAYS_INLINE void held_describe(struct hold *hold, struct request request, place_t caller)
{
    hold->shown->caller = caller;
    hold->shown->shared = request.mode != PG_MODE_EXCLUSIVE;
    hold->request = request;
}

/* Notes that a lock is wanted. False, with nothing done, if that needs held_want(). */
static ALWAYS_INLINE bool held_want_quickly(struct request request)
{
    const uintptr_t offset = (uintptr_t)request.caller - held.text;
    if ((uintptr_t)held.top >= (uintptr_t)held.limit || offset >= held.text_size ||
        !held_is_sound())
        return false;
    held_describe(held.top, request, held.text_place + offset);
    return true;
}

void held_want(struct request request);

/* NULL outside the functions that can sleep for a lock. */
static inline const struct request *held_wanted(void)
{
    return held.top->request.lock ? &held.top->request : NULL;
}

static inline void held_stop_wanting(void)
{
    held.top->request.lock = NULL;
}

/* The lock that was wanted has been acquired. */
static ALWAYS_INLINE void held_add(void)
{
    const uint64_t query = server.query_id();
    struct hold *hold = held.top++;
    hold->shown->query = query;
    hold->shown->lock = (uintptr_t)hold->request.lock;
}

static ALWAYS_INLINE void held_remove_last(void)
{
    struct hold *hold = --held.top;
    hold->request.lock = NULL;
    hold->shown->lock = 0;
}

/* NULL if it was taken before the hooks were there. */
struct hold *held_find(const void *lock);
void held_remove(struct hold *hold);

#endif
