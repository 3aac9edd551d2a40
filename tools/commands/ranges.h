/* What the commands that read a history share. */
#ifndef SPINSHIM_TOOLS_COMMANDS_RANGES_H
#define SPINSHIM_TOOLS_COMMANDS_RANGES_H

#include "tools/cli/arguments.h"
#include "tools/model/model.h"

/* clang-format off */
#define RANGE_OPTIONS \
    {"since", 0, "WHEN", "read the history from WHEN: 03:12, '2026-12-30 03:12', or 15m ago"}, \
    {"until", 0, "WHEN", "up to WHEN; by default now"}, \
    {"history", 0, "FILE", "the history; by default the packaged service's"}
/* clang-format on */

/* Whether any of those options was given. */
bool asks_for_range(const struct arguments *arguments);

/* Without `since` it is all that came before, and without `until` it ends now. */
struct period chosen_range(const char *since, const char *until);

/* From the history of --history. Complains if it returns NULL. */
struct profile *range_profile(const struct arguments *arguments, const char *name,
                              struct period range);

/* After a restart, says on stdout where the time before it can be read. */
void point_to_earlier(const struct profile *profile);

#endif
