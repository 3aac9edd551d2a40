/* Handing out threads' slots, and moving what they have gathered into the records. */
#ifndef SPINSHIM_PROFILE_SLOTS_H
#define SPINSHIM_PROFILE_SLOTS_H

#include "profile/record.h"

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
void slot_close_wait(struct slot_wait *wait);

#endif
