/* What a run is judged by. */
#ifndef SPINSHIM_TOOLS_EXPERIMENTS_AB_METRIC_H
#define SPINSHIM_TOOLS_EXPERIMENTS_AB_METRIC_H

#include "tools/experiments/child.h"

enum metric_kind {
    METRIC_UNDECIDED, /* the first run that works shows whether it is pgbench */
    METRIC_WALL_TIME,
    METRIC_TPS,
    METRIC_PATTERN
};

enum {
    METRICS_MAX = 8,
    METRIC_NAME_MAX = 40
};

struct metric {
    enum metric_kind kind;
    bool lower_is_better;
    const char *pattern;
    void *compiled;
    char name[METRIC_NAME_MAX]; /* of a pattern: that of its first group, or else "metric" */
};

/* `pattern` may be NULL. A wrong one is wrong usage. */
struct metric metric_make(const char *pattern, bool lower_is_better, bool wall_time);
void metric_free(struct metric *metric);

/* The positive value of a run that ended well; wall time is in seconds. */
bool metric_read(struct metric *metric, const struct child *child, double *value,
                 char problem[ERROR_MAX]);

const char *metric_name(const struct metric *metric);

#endif
