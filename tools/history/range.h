/* What the readers of a history share: which intervals make up a range, and what it lacks. */
#ifndef SPINSHIM_TOOLS_HISTORY_RANGE_H
#define SPINSHIM_TOOLS_HISTORY_RANGE_H

#include "tools/history/database.h"
#include "tools/model/model.h"

struct history {
    struct database database;
    struct pool *texts; /* what lasts until the close */
};

/* The program's name in the history, or NULL. A pid or "name.pid" also narrows the range to its
 * run. */
const char *range_name(struct history *history, const char *target, struct period *range,
                       char error[ERROR_MAX]);

/*
 * Rows with "id", "from_unix_us" and "until_unix_us", newest first: the fewest intervals that fit
 * the range and are at most `longest_us` long, or else the finest that are kept.
 */
json_t *range_intervals(struct database *database, const char *name, struct period range,
                        uint64_t longest_us);

/* Fills in the incidents and marks of the timeline's range. `pool` gets the lists and texts. */
void range_describe(struct database *database, const char *name, struct profile_timeline *timeline,
                    struct pool *pool);

static inline struct period period_of(const json_t *row)
{
    return (struct period){column_number(row, "from_unix_us"), column_number(row, "until_unix_us")};
}

/* A range from 0 begins with the first look. While the recorder is at work, it ends with the last.
 */
struct period range_so_far(struct database *database, struct period range);

#endif
