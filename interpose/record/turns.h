/* The latest holds of a lock, one after the other, as one of its waiters saw them. */
#ifndef SPINSHIM_INTERPOSE_RECORD_TURNS_H
#define SPINSHIM_INTERPOSE_RECORD_TURNS_H

#include "profile/entries.h"

enum {
    TURNS_MAX = 4
};

struct turn {
    ref_t record; /* these three are the holder's */
    ref_t detail;
    uint32_t thread;
    bool is_merged; /* it stands for several, so its pauses are spread all over it */
    uint64_t held_ns;
    uint64_t pause_ns; /* from its release until the next holder was awake */
};

struct turns {
    uint32_t count;
    struct turn items[TURNS_MAX]; /* oldest first */
};

/* If there is no room, the two shortest neighbours become one. */
void turns_add(struct turns *turns, const struct turn *turn);
void turns_add_pause(struct turns *turns, uint64_t ns);

/*
 * Shares out the last `ns` before `until_ns`, where the turns end. The oldest also gets what lies
 * before them all. Each turn is cut to its share, and given to `charge`. Returns the pauses' share.
 */
typedef void turn_charger(void *context, const struct turn *turn, uint64_t ns, uint64_t until_ns);
uint64_t turns_share(struct turns *turns, uint64_t ns, uint64_t until_ns, turn_charger *charge,
                     void *context);

#endif
