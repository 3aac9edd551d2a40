/* Adds rows to a history's table of intervals. */
#ifndef SPINSHIM_TOOLS_HISTORY_INTERVALS_H
#define SPINSHIM_TOOLS_HISTORY_INTERVALS_H

#include "tools/history/database.h"
#include "tools/model/model.h"

enum {
    SHARES_MAX = 12 /* in each of a row's columns for the chart */
};

/* The profile is finished and trimmed. Returns the row's id. */
int64_t interval_insert(struct database *database, const char *name, unsigned tier,
                        struct period period, const struct profile *profile);

#endif
