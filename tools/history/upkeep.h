/* Merges a history's intervals into coarser ones, and removes what is too old or finds no room. */
#ifndef SPINSHIM_TOOLS_HISTORY_UPKEEP_H
#define SPINSHIM_TOOLS_HISTORY_UPKEEP_H

#include "tools/history/database.h"

enum {
    HISTORY_BYTES_MIN = 1 << 20
};

/* Gives a parent to each set of intervals whose time is over, unless it began before `cutoff_us`.
 */
void history_merge(struct database *database, uint64_t cutoff_us, uint64_t now_us);

/* Removes what came before, and makes that time a gap. */
void history_expire(struct database *database, uint64_t cutoff_us);

/* Makes the file fit in so many bytes. It also never grows into more than half of a disk's room. */
void history_fit(struct database *database, uint64_t bytes);

#endif
