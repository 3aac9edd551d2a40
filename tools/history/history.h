/*
 * Reads a history, which docs/history.md describes. An open history is for one thread at a time,
 * and opening one is cheap. Every function that can fail returns NULL or false, and fills `error`.
 *
 * A program's `name` is its profile's without the pid, so it stays the same across restarts.
 */
#ifndef SPINSHIM_TOOLS_HISTORY_HISTORY_H
#define SPINSHIM_TOOLS_HISTORY_HISTORY_H

#include "tools/cli/errors.h"
#include "tools/model/chart.h"

struct history;

/* A NULL path means SPINSHIM_HISTORY, or else the file that the packaged service writes. */
struct history *history_open(const char *path, char error[ERROR_MAX]);
void history_close(struct history *history);

struct history_program {
    const char *name;
    uint64_t first_started_us;
};

/* By name, and then one without a name. They last until the history is closed. */
const struct history_program *history_programs(struct history *history);

/*
 * All that `name` did in a range; a NULL name is the program that waited most in it. The profile's
 * `timeline` has the range as it was kept, with its incidents, restarts, switches and gaps. Its
 * `duration_ns` leaves the gaps out, and each kind of gap also has a warning.
 */
struct profile *history_profile(struct history *history, const char *name, struct period range,
                                char error[ERROR_MAX]);

/* Of the range of one of its profiles. The chart's texts last until the history is closed. */
bool history_chart(struct history *history, const struct profile *profile, enum chart_by by,
                   struct chart *chart, char error[ERROR_MAX]);

#endif
