/*
 * Log-scaled buckets: one each for 0 to 8, then five to every doubling. The values in a bucket
 * differ by less than 2^(1/5), so a percentile read from the bounds is within 15%.
 */
#ifndef SPINSHIM_PROFILE_HISTOGRAM_H
#define SPINSHIM_PROFILE_HISTOGRAM_H

#include <stdint.h>

enum {
    /* Reaches 2^41, which is 36 minutes in nanoseconds. The last bucket takes all above. */
    HISTOGRAM_BUCKETS = 200,
    HISTOGRAM_EXACT_BITS = 3,
    HISTOGRAM_EXACT = 1 << HISTOGRAM_EXACT_BITS,
    HISTOGRAM_STEPS = 5
};

/* 2^(exponent + step / 5), rounded down; step is 1 to 5. */
static inline uint64_t histogram_step(unsigned exponent, unsigned step)
{
    static const uint32_t scaled[HISTOGRAM_STEPS] = {75281, 86475, 99334, 114105, 131072};
    return ((uint64_t)scaled[step - 1] << exponent) >> 16;
}

/* The largest value in a bucket. */
static inline uint64_t histogram_bound(unsigned bucket)
{
    if (bucket <= HISTOGRAM_EXACT)
        return bucket;
    if (bucket >= HISTOGRAM_BUCKETS - 1)
        return UINT64_MAX;
    unsigned above = bucket - HISTOGRAM_EXACT - 1;
    return histogram_step(HISTOGRAM_EXACT_BITS + above / HISTOGRAM_STEPS,
                          1 + above % HISTOGRAM_STEPS);
}

static inline unsigned histogram_bucket(uint64_t value)
{
    if (value <= HISTOGRAM_EXACT)
        return (unsigned)value;
    if (value > histogram_bound(HISTOGRAM_BUCKETS - 2))
        return HISTOGRAM_BUCKETS - 1;
    unsigned exponent = 63 - (unsigned)__builtin_clzll(value - 1);
    unsigned bucket = HISTOGRAM_EXACT + 1 + (exponent - HISTOGRAM_EXACT_BITS) * HISTOGRAM_STEPS;
    for (unsigned step = 1; step < HISTOGRAM_STEPS; step++)
        bucket += value > histogram_step(exponent, step);
    return bucket;
}

#endif
