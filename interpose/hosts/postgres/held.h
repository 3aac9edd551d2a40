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
    struct request locks[HELD_MAX];
};

extern HIDDEN struct held held;

void held_start(void);

/* Makes sure of the slot, forgets what is no longer held, and shows the rest. */
void held_refresh(void);

/* Takes out the hold at `index`, which need not be the last. */
void held_remove_at(unsigned index);

/* The slot is lost at a fork, and may go to another thread while this one is idle. */
static inline bool held_has_slot(void)
{
    return RELAXED_LOAD(&held.slot->thread) == held.thread;
}

/* Call it before an acquisition, since it may enter the kernel. */
static inline void held_prepare(void)
{
    /* Each LWLock holds interrupts off. A compiler may have inlined a release, hiding it from us.
     */
    if (!LIKELY(held_has_slot() && held.count <= *server.interrupts_held))
        held_refresh();
}

static inline void held_show(unsigned index, const struct request *request)
{
    struct slot_hold *hold = &held.slot->holds[index];
    const uintptr_t offset = (uintptr_t)request->caller - held.text;
    hold->caller = LIKELY(offset < held.text_size) ? held.text_place + offset
                                                   : place_of((uintptr_t)request->caller);
    hold->kind = KIND_LWLOCK;
    hold->shared = request->mode == PG_MODE_SHARED;
    hold->query = server.query_id();
    hold->lock = (uintptr_t)request->lock;
}

static inline void held_add(const struct request *request)
{
    const unsigned index = held.count;
    if (index == HELD_MAX)
        return;
    held.locks[index] = *request;
    held.count = index + 1;
    if (index < SLOT_HOLDS)
        held_show(index, request);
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
