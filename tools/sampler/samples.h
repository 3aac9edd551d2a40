/* What the sampler's thread has counted, and the main thread turns into sites. */
#ifndef SPINSHIM_TOOLS_SAMPLER_SAMPLES_H
#define SPINSHIM_TOOLS_SAMPLER_SAMPLES_H

#include "tools/proc/futexes.h"
#include "tools/stacks/space.h"

enum {
    SAMPLE_DEPTH_MAX = 32
};

enum moment {
    MOMENT_NOW,
    MOMENT_LAST_MARK,
    MOMENT_MARK_BEFORE,
    MOMENT_COUNT
};

/* A running total, as it stood at each moment. */
struct weight {
    uint64_t ns[MOMENT_COUNT];
    uint64_t samples[MOMENT_COUNT];
};

struct sleep_key {
    struct image_place places[SAMPLE_DEPTH_MAX];
    uint64_t depth;
    uint64_t lock; /* 0 once there are too many to tell apart */
    struct image_place lock_place;
    uint32_t kernel_lock; /* enum kernel_lock */
    uint32_t spins;    /* not 0 if the thread was running in the OpenMP runtime, and not asleep */
    uint32_t use;      /* enum futex_use */
    uint32_t expected; /* the futex word's value, if it says what kind of wait this is; else 0 */
};

struct sampled_sleep {
    uint64_t hash;
    struct sleep_key key;
    struct weight weight;
};

struct samples {
    struct sampled_sleep *sleeps;
    size_t count;
    struct weight unplaced; /* sleeps for which the table had no room */
    struct weight read;     /* threads that could be read, asleep or not */
    struct weight refused;
    struct weight ticks;    /* the time that the samples stand for */
    struct weight unprobed; /* running OpenMP threads that no perf event could follow */
    struct weight silent;   /* likewise, whose event had no sample yet */
    int probe_error;
    int32_t refused_pid;
    char *obstacle; /* to reading that process */
    uint64_t started_ns;
    uint64_t marked_ns[MOMENT_COUNT];
};

void samples_add_sleep(struct samples *samples, struct sleep_key *key, uint64_t ns);
void samples_note_refusal(struct samples *samples, int32_t pid);
void samples_mark(struct samples *samples);
void samples_add_to(const struct samples *samples, struct profile *profile);

static inline void weight_add(struct weight *weight, uint64_t ns)
{
    weight->ns[MOMENT_NOW] += ns;
    weight->samples[MOMENT_NOW]++;
}

#endif
