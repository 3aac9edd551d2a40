/* The chart of a profile that has no history: its stalls, laid out in time. */
#ifndef SPINSHIM_TOOLS_SHOW_STALL_CHART_H
#define SPINSHIM_TOOLS_SHOW_STALL_CHART_H

#include "tools/history/history.h"

/* Of `range`, or of the time that the stalls cover if that is all 0. Free it with chart_free(). */
struct chart *stall_chart(const struct profile *profile, struct period range, enum chart_by by,
                          size_t buckets);

#endif
