/* Adds up the intervals of a history, and keeps each within bounds. */
#ifndef SPINSHIM_TOOLS_HISTORY_SUM_H
#define SPINSHIM_TOOLS_HISTORY_SUM_H

#include "tools/history/database.h"
#include "tools/model/model.h"

#define DAMAGED_WARNING \
    "Part of the history is damaged, and its waits are missing from the figures."

/*
 * Leaves out idle waits, and the lightest of what there is too much of. The figures of the other
 * sites stay exact. The profile must be finished, and its holders and locks stay as they were.
 */
void profile_trim(struct profile *profile);

/*
 * The finished sum of the intervals whose "id" the rows give, newest first. NULL if none can be
 * read. If some cannot, `damaged` is set, and the sum has a warning.
 */
struct profile *intervals_sum(struct database *database, json_t *rows, bool *damaged);

#endif
