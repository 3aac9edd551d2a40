/* The phrases that the terminal and the HTML page share. They hold the user's text, unescaped. */
#ifndef SPINSHIM_TOOLS_EXPERIMENTS_AB_WORDING_H
#define SPINSHIM_TOOLS_EXPERIMENTS_AB_WORDING_H

#include "tools/cli/table.h"
#include "tools/experiments/ab_experiment.h"

struct phrase {
    char text[1024];
};

/* "backoff, clients=4, round 3" */
struct phrase run_title(const struct experiment *experiment, const struct run *run);

/* A label and the arm's command as it could be typed, cut if it is very long. */
struct phrase command_phrase(const struct experiment *experiment, size_t arm);

/* How many different commands there are to show. */
static inline size_t command_count(const struct experiment *experiment)
{
    return compares_commands(experiment) ? experiment->arm_count : 1;
}

/* What was measured, on what, and how often. */
struct phrase design_phrase(const struct experiment *experiment);

/* The method, and what the columns mean. */
struct phrase method_phrase(const struct experiment *experiment);

/* A challenger's verdict as a sentence. */
struct phrase verdict_phrase(const struct experiment *experiment, const struct point *point,
                             size_t arm, size_t metric);

/* The headings, and a row for each arm. Only the first metric's table has the costs. */
struct table arms_table(const struct experiment *experiment, const struct point *point,
                        size_t metric);

#endif
