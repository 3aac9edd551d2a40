/*
 * The LWLocks that this process holds, and where it took them. The thread's slot shows the first
 * few. This runs for every acquisition and release, so the usual case is inline and short.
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

struct held {
    unsigned count;
    uint32_t thread;
    struct slot *slot; /* a private one, where the segment has none to give */
    uintptr_t text;    /* the program's code, whose places need no look-up */
    uintptr_t text_size;
    place_t text_place;
    struct request locks[HELD_MAX + 1]; /* after those that are held, the one that is wanted */
};

extern HIDDEN struct held held;

void held_start(void);

/* Makes sure of the slot, forgets what is no longer held, and shows the rest. */
void held_refresh(void);

/* Makes the next acquisition look for a slot again. */
void held_lose_slot(void);

/* Takes out the hold at `index`, which need not be the last. */
void held_remove_at(unsigned index);

/* The slot is lost at a fork, and may go to another thread while this one is idle. */
static inline bool held_has_slot(void)
{
    return RELAXED_LOAD(&held.slot->thread) == held.thread;
}

/* All of a hold but its lock, which is what makes a reader look at the rest. */
static inline void held_describe(unsigned index)
{
    const struct request *request = &held.locks[index];
    struct slot_hold *hold = &held.slot->holds[index];
    const uintptr_t offset = (uintptr_t)request->caller - held.text;
    hold->caller = LIKELY(offset < held.text_size) ? held.text_place + offset
                                                   : place_of((uintptr_t)request->caller);
    hold->kind = KIND_LWLOCK;
    hold->shared = request->mode == PG_MODE_SHARED;
    hold->query = server.query_id();
}

/* Does all the work before the acquisition, since some of it may enter the kernel. */
static ALWAYS_INLINE const struct request *held_prepare(struct request request)
{
    /* Each LWLock holds interrupts off, so this shows a release that a compiler has inlined. */
    if (!LIKELY(held_has_slot() && held.count <= *server.interrupts_held))
        held_refresh();
    const unsigned index = held.count;
    held.locks[index] = request;
    if (LIKELY(index < SLOT_HOLDS))
        held_describe(index);
    return &held.locks[index];
}

/* The lock that was prepared for has been acquired. */
static inline void held_add(const void *lock)
{
    const unsigned index = held.count;
    if (LIKELY(index < SLOT_HOLDS))
        held.slot->holds[index].lock = (uintptr_t)lock;
    else if (index == HELD_MAX)
        return;
    held.count = index + 1;
}

/* -1 if it was taken before the hooks were there. */
static inline int held_find(const void *lock)
{
    int index = (int)held.count - 1;
    while (index >= 0 && held.locks[index].lock != lock)
        index--;
    return index;
}

static inline void held_remove(unsigned index)
{
    if (!LIKELY(index + 1 == held.count && index < SLOT_HOLDS)) {
        held_remove_at(index);
        return;
    }
    held.count = index;
    held.slot->holds[index].lock = 0;
}

#endif
