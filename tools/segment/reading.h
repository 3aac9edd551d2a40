/* What one reading of a segment gave, and how much of it is wanted. */
#ifndef SPINSHIM_TOOLS_SEGMENT_READING_H
#define SPINSHIM_TOOLS_SEGMENT_READING_H

#include <stdint.h>
#include <sys/stat.h>

struct snapshot {
    struct segment_copy *copy; /* if it is running, with only the waits of live threads */
    struct stat status;
    int32_t pid; /* as this command sees it, where it can */
    /* In a window: the whole copy at its end, which has the same tallies in the same order. */
    const struct segment_copy *life;
};

enum profile_flag {
    /*
     * Never move figures from a wrapper to its callers by sampled stacks. Each site's figures
     * then only grow from one snapshot to the next, as exported counters must.
     */
    PROFILE_NO_ESTIMATES = 1,
    PROFILE_NO_STACKS = 2, /* leave `stacks` and `stalls` empty */
    PROFILE_NO_SYMBOLS = 4 /* open no binary: for callers that want only totals */
};

#endif
