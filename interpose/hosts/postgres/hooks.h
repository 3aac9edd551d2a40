/* What the files of the PostgreSQL adapter share. */
#ifndef SPINSHIM_INTERPOSE_HOSTS_POSTGRES_HOOKS_H
#define SPINSHIM_INTERPOSE_HOSTS_POSTGRES_HOOKS_H

#include "backends/waiter.h"
#include "interpose/platform/patch/patch.h"

/*
 * A holder that has lost its CPU needs a whole time slice back, and shorter naps only take turns
 * away from it. After a second PostgreSQL's own code takes over, and PANICs if the lock is stuck.
 */
#define POSTGRES_NAPS                                                                      \
    .shortest_nap_ns = 2 * MILLISECOND, .longest_nap_ns = 8 * MILLISECOND, .nap_shift = 0, \
    .patience_ns = SECOND

/* SpinDelayStatus, unchanged from 9.6 to 18. */
struct spin_delay_status {
    int spins;
    int delays;
    int cur_delay;
    const char *file;
    int line;
    const char *function;
};

extern struct patch s_lock_patch;
extern struct patch spin_delay_patch;

/* Whether this delay comes from the original s_lock, whose wait is recorded already. Counts it. */
bool s_lock_owns_delay(const struct spin_delay_status *status);

void lwlock_start(const struct link_map *program);

#endif
