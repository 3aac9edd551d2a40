#include "tools/model/period.h"

#include "tools/cli/units.h"
#include "tools/cli/when.h"

bool parse_range(const char *since, const char *until, const char *prefix, struct period *range,
                 char error[ERROR_MAX])
{
    const uint64_t now_us = unix_now_us();
    *range = (struct period){0, now_us};
    const bool began = !since || parse_when(since, now_us, now_us, &range->from_us);
    /* From "2026-12-28 03:10" until "03:20", the end is on the day of the start. */
    const uint64_t latest_us = since ? range->from_us + 86400 * US_PER_SECOND - 1 : now_us;
    if (!began || (until && !parse_when(until, now_us, latest_us, &range->until_us)))
        return set_error(error, "%s%s needs a time such as " WHEN_EXAMPLES ", not '%s'", prefix,
                         began ? "until" : "since", began ? until : since);
    if (range->from_us >= now_us)
        return set_error(error, "%ssince %s is %s, which is still to come", prefix, since,
                         clock_time(range->from_us).text);
    return range->until_us > range->from_us ||
           set_error(error, "the range would end at %s, and begin at %s",
                     clock_time(range->until_us).text, clock_time(range->from_us).text);
}
