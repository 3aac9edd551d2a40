/* All that `adaptive` is tuned by, besides STARVING_NS. None counts instructions. */
#ifndef SPINSHIM_BACKENDS_ADAPTIVE_CONSTANTS_H
#define SPINSHIM_BACKENDS_ADAPTIVE_CONSTANTS_H

enum {
    /* A few cache misses. A lock that is retaken this soon gains nothing from a second CPU. */
    GRACE_NS = 300,
    /* Long against the cache miss that a look costs the holder, and longer than most sections. */
    LOOK_NS = 4000,
    /* About what a sleep and a wake-up cost when the CPU has gone idle. */
    SPIN_NS = 32000,
    /* How long one thread keeps a saturated lock: long against the wake-up that replaces it. */
    SLICE_NS = 500000,
    /* The longest that a waiter stays parked, which is all that a dead watcher can cost it. */
    PARK_NS = 100000000,
    /* One measurement of throughput: several slices, and short against a change in the program. */
    EPOCH_NS = 2000000,
    /* A difference of one part in so many does not matter. Backing off has to win by more. */
    MARGIN_RATIO = 64,
    /* A spin that fails wastes about as much CPU time as this many that succeed save. */
    FAILURE_RATIO = 4,
    /* Spinners to one holder. One is enough to keep a lock busy; the rest cover for pre-emption. */
    SPINNER_RATIO = 4
};

#endif
