/* The phrases that the terminal and the HTML page share. They hold the user's text, unescaped. */
#ifndef SPINSHIM_TOOLS_EXPERIMENTS_AB_WORDING_H
#define SPINSHIM_TOOLS_EXPERIMENTS_AB_WORDING_H

#include "tools/experiments/ab_experiment.h"

struct phrase {
    char text[1024];
};

/* "backoff, clients=4, round 3" */
struct phrase run_title(const struct experiment *experiment, const struct run *run);

/* The command as it could be typed, cut if it is very long. */
struct phrase command_phrase(const struct experiment *experiment);

/* What was measured, on what, and how often. */
struct phrase design_phrase(const struct experiment *experiment);

/* The method, and what the columns mean. */
struct phrase method_phrase(const struct experiment *experiment);

/* A challenger's verdict as a sentence. */
struct phrase verdict_phrase(const struct experiment *experiment, const struct point *point,
                             size_t arm, size_t metric);

/* The table of one point and metric, which has a row for each arm. */
enum column {
    COLUMN_BACKEND,
    COLUMN_VALUE,
    COLUMN_RATIO,
    COLUMN_INTERVAL,
    COLUMN_VERDICT,
    COLUMN_WAITS,
    COLUMN_WAIT_TIME,
    COLUMN_CPU_TIME,
    COLUMN_ROUNDS,
    COLUMN_COUNT
};

#define COLUMN_ALIGNMENT "lrrllrrrr"

/* The costs are the same for every metric, so only the first one's table has them. */
static inline enum column column_count(size_t metric)
{
    return metric == 0 ? COLUMN_COUNT : COLUMN_WAITS;
}

const char *column_heading(const struct experiment *experiment, size_t metric, enum column column);
struct phrase column_text(const struct experiment *experiment, const struct point *point,
                          size_t arm, size_t metric, enum column column);

#endif
