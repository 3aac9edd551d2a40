/*
 * Finds out by experiment how eagerly a lock should be waited for.
 *
 * Taking a lock the moment it is free keeps all threads working, but moves the lock and its data
 * between CPUs each time. Staying away lets one thread run from its own cache. Which is faster
 * depends on the program and the machine, so a hot lock tries each pace for an epoch now and then,
 * and keeps the one under which its threads acquire most often.
 */
#ifndef SPINSHIM_BACKENDS_PACE_H
#define SPINSHIM_BACKENDS_PACE_H

#include "backends/system.h"

enum pace {
    PACE_EAGER,    /* take the lock as soon as it is free */
    PACE_MODERATE, /* look at growing intervals, and take it if it is free */
    PACE_PATIENT,  /* leave it alone for as long as another thread is using it back to back */
    PACE_COUNT
};

/* Part of a station, and like the rest of it only advice. */
struct pace_trial {
    _Atomic uint32_t current;
    _Atomic uint32_t best;
    _Atomic uint64_t epoch_started_ns;
    _Atomic uint32_t acquisitions; /* in this epoch */
    _Atomic uint32_t waits;
    _Atomic uint32_t rates[PACE_COUNT]; /* acquisitions per 2^20 ns, smoothed */
    _Atomic uint32_t winning_rate;      /* the best pace's, when it won */
    _Atomic uint32_t epochs_to_trial;
    _Atomic uint32_t trial_interval; /* doubles while trials confirm the best pace */
};

/* The hooks add 1 for each lock that this thread takes. */
extern HIDDEN THREAD_LOCAL uint32_t thread_acquisitions;

struct pacing {
    enum pace pace;
    uint32_t run;      /* how many locks the thread took since its last wait */
    bool is_main_lock; /* much of the thread's waiting is for this one */
};

/* Call at the start of each wait. */
struct pacing pace_for_wait(struct pace_trial *trial, uint64_t now);

#endif
