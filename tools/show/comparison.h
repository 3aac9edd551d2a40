/* Two profiles side by side: what `spinshim diff` shows. */
#ifndef SPINSHIM_TOOLS_SHOW_COMPARISON_H
#define SPINSHIM_TOOLS_SHOW_COMPARISON_H

#include "tools/show/formats.h"

enum side {
    BEFORE,
    AFTER,
    SIDES
};

struct pair {
    const struct profile_site *sites[SIDES]; /* one may be NULL */
    total_t compared_ns[SIDES];              /* their waiting, or else that in a second */
};

struct comparison {
    struct profile *profiles[SIDES];
    struct pair *pairs; /* idle ones last; largest change first */
    size_t count;
    size_t contended_count;     /* those that are not idle */
    bool by_rate;               /* a side is a range of a history, and ranges differ in length */
    total_t compared_ns[SIDES]; /* as in a pair, for all of them */
};

/* Fills in the pairs, which the caller frees, from profiles that are grouped by function. */
void comparison_pair(struct comparison *comparison);

/* The site that names a pair: the later one, if there is one. */
const struct profile_site *pair_site(const struct pair *pair);

/* A side that lacks the site has no waits, and so no percentile. */
total_t pair_wait_ns(const struct pair *pair, enum side side);
uint64_t pair_waits(const struct pair *pair, enum side side);
uint64_t pair_percentile(const struct pair *pair, enum side side, double fraction);

/* Unknown waits count, or contention that moved to an unknown site would pass for a gain. */
total_t compared_ns(const struct profile *profile);

/* How much more is waited after than before: 0.2 for 20%. It is infinite if all of it is new. */
double comparison_growth(const struct comparison *comparison);

static inline total_t distance(total_t a, total_t b)
{
    return a > b ? a - b : b - a;
}

void comparison_write_text(FILE *out, const struct comparison *comparison,
                           const struct format_options *options);
void comparison_write_json(FILE *out, const struct comparison *comparison,
                           const struct format_options *options);

#endif
