/*
 * From segments to profiles. A snapshot is a segment's figures at one moment, without names.
 * None of this is thread-safe, because all profiles share one bounded cache of symbols.
 */
#ifndef SPINSHIM_TOOLS_SEGMENT_SNAPSHOT_H
#define SPINSHIM_TOOLS_SEGMENT_SNAPSHOT_H

#include "tools/cli/errors.h"
#include "tools/model/model.h"
#include "tools/segment/reading.h"

/* `file` is an open segment. NULL on failure. */
struct snapshot *snapshot_take(int file, char error[ERROR_MAX]);
void snapshot_free(struct snapshot *snapshot);

/* How often to ask this during a window: its length is that exact if the program is killed. */
enum {
    WINDOW_CHECK_NS = 20 * 1000000
};
bool program_is_running(int file);

/*
 * What happened between two snapshots of one segment, or up to `later` if `earlier` is NULL.
 * Divide by `duration_ns` for rates. A wait's time is shared among the windows that it spans,
 * while its count and its whole length go to the one in which it ends.
 */
struct profile *profile_between(const struct snapshot *earlier, const struct snapshot *later,
                                unsigned flags);

/* Takes a snapshot and makes its profile. NULL on failure. */
struct profile *profile_of_segment(int file, unsigned flags, char error[ERROR_MAX]);

#endif
