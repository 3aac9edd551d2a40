/*
 * Takes a checked private copy of a segment. The file may be hostile, or be changing meanwhile:
 * it is read with pread, never mapped, and after segment_read() every string is terminated and
 * every number that names something is in range.
 */
#ifndef SPINSHIM_PROFILE_READER_H
#define SPINSHIM_PROFILE_READER_H

#include "profile/layout.h"

enum {
    READER_ERROR_MAX = 200
};

/*
 * A record with its shards added in. Two tallies may have the same site, when two threads made it
 * at the same moment. The spin histogram and FIGURE_SPINS_UNSEEN add up to `waits`, and the delay
 * histogram to FIGURE_COUNTED_WAITS.
 */
struct tally {
    uint32_t record; /* its number, which is the same in every copy; tallies are in this order */
    struct site site;
    uint64_t waits;
    uint64_t figures[FIGURE_COUNT];
    uint64_t histograms[HISTOGRAM_COUNT][HISTOGRAM_BUCKETS];
};

struct stack_copy {
    uint32_t entry; /* likewise */
    size_t tally;
    enum stack_role role;
    unsigned depth;
    uint64_t samples;
    uint64_t sampled_ns;
    place_t frames[FRAMES_MAX];
};

/*
 * A wait that had begun and not ended. Its thread may have been killed or cancelled since: look
 * it up before showing it.
 */
struct wait_copy {
    size_t tally;
    int32_t thread; /* in the program's pid namespace */
    uint64_t lock;
    uint64_t age_ns; /* known only while the program is running */
};

struct segment_copy {
    struct header header;
    bool running;
    uint64_t taken_ns;
    uint64_t active_ns; /* the latest time that a wait or a record has left behind; 0 if none */
    struct module_entry modules[MODULES_MAX + 1]; /* by place_module(); an empty path if unknown */
    struct tally *tallies;
    size_t tally_count;
    struct stack_copy *stacks;
    size_t stack_count;
    struct wait_copy waits[WAITERS_MAX]; /* no idle ones unless `running` */
    size_t wait_count;
};

/* NULL on failure, with the cause in `error`. */
struct segment_copy *segment_read(int file, char error[READER_ERROR_MAX]);
void segment_copy_free(struct segment_copy *copy);

#endif
