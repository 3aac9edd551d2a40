/* A histogram's occupied range, with neighbouring buckets joined until it fits. */
#ifndef SPINSHIM_TOOLS_SHOW_BARS_H
#define SPINSHIM_TOOLS_SHOW_BARS_H

#include <stddef.h>

#include "profile/histogram.h"

struct bar {
    uint64_t least;
    uint64_t most; /* UINT64_MAX if there is no bound */
    uint64_t count;
};

struct bars {
    struct bar items[HISTOGRAM_BUCKETS];
    size_t count; /* 0 if the histogram is empty */
    uint64_t tallest;
    uint64_t total;
};

/* `room` is the most bars to make, at least 1. */
void bars_from(struct bars *bars, const uint64_t counts[HISTOGRAM_BUCKETS], unsigned room);

#endif
