/* Handing out threads' slots, and moving what they have gathered into the records. */
#ifndef SPINSHIM_PROFILE_SLOTS_H
#define SPINSHIM_PROFILE_SLOTS_H

#include "profile/record.h"

enum {
    /*
     * A longer wait goes straight to its record, which costs it under a thousandth. A reader can
     * miss a batch that moves while it looks, so batches must hold little time.
     */
    LONGEST_BATCHED_NS = 500000
};

struct slot_request {
    uint32_t thread;
    int32_t pid;
    uint64_t now;
    bool idle; /* idle threads leave some of the room to others, so that they cannot hide a hang */
    bool (*is_gone)(const struct slot *); /* whether its thread has died; NULL to ask nobody */
};

/* An empty slot that now belongs to the thread, or NULL if there is no room. */
struct slot *slot_claim(const struct slot_request *request);

/* The rest are for the slot's owner. */
void slot_release(struct slot *slot);
void slot_flush_batch(struct slot *slot);
void slot_flush_count(struct slot *slot, unsigned index);

/* Ends a wait whose own end will not come: a parked one is recorded, and any other abandoned. */
void slot_close_wait(struct slot *slot, unsigned index);

/* For an outermost wait, so that no signal handler's comes between. False if it does not fit. */
static inline bool slot_batch_wait(struct slot *slot, const struct finished_wait *wait)
{
    const uint32_t batched = atomic_load_explicit(&slot->batched, memory_order_relaxed);
    if (batched >= SLOT_BATCH || wait->ns > LONGEST_BATCHED_NS)
        return false;
    slot->batch[batched] = *wait;
    atomic_store_explicit(&slot->batched, batched + 1, memory_order_release); /* for the reader */
    return true;
}

#endif
