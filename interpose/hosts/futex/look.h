/*
 * A backend's turn before a runtime's lock sleeps. It only reads the word, and the runtime cannot
 * tell it from a thread that was slow to make its call: if the word changes, the call fails with
 * EAGAIN, as it would in the kernel.
 */
#ifndef SPINSHIM_INTERPOSE_HOSTS_FUTEX_LOOK_H
#define SPINSHIM_INTERPOSE_HOSTS_FUTEX_LOOK_H

#include "interpose/record/wakes.h"

/* The usual futex lock is 0 when free. */
enum {
    FUTEX_HELD = 1,
    FUTEX_AWAITED = 2
};

/* For an untimed wait on FUTEX_AWAITED that has begun. True if there is no need to sleep. */
bool futex_changes_soon(struct sleep *sleep, const struct origin *origin);

#endif
