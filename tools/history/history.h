/*
 * Reads a history, which docs/history.md describes. An open history is for one thread at a time,
 * and opening one is cheap. Every function that can fail returns NULL or false, and fills `error`.
 *
 * A program's `name` is its profile's without the pid, so it stays the same across restarts.
 */
#ifndef SPINSHIM_TOOLS_HISTORY_HISTORY_H
#define SPINSHIM_TOOLS_HISTORY_HISTORY_H

#include "tools/cli/errors.h"
#include "tools/model/model.h"
#include "tools/model/timeline.h"

struct history;

/* A NULL path means SPINSHIM_HISTORY, or else the file that the packaged service writes. */
struct history *history_open(const char *path, char error[ERROR_MAX]);
void history_close(struct history *history);

struct history_program {
    const char *name;
    struct period period; /* from its first start to when it was last seen */
    uint64_t runs;
    double wait_ns; /* contention, in all that is kept */
};

/* Most waiting first. Free the array; its texts last until the history is closed. */
struct history_program *history_programs(struct history *history, size_t *count,
                                         char error[ERROR_MAX]);

/*
 * All that `name` did in a range; a NULL name is the program that waited most in it. The profile's
 * `timeline` has the range as it was kept, with its incidents, restarts, switches and gaps. Its
 * `duration_ns` leaves the gaps out, and each kind of gap also has a warning.
 */
struct profile *history_profile(struct history *history, const char *name, struct period range,
                                char error[ERROR_MAX]);

enum chart_by {
    CHART_BY_LOCK,
    CHART_BY_HOLDER,
    CHART_BY_QUERY,
    CHART_BY_RELATION,
    CHART_BY_COUNT
};

extern const char *const chart_by_names[CHART_BY_COUNT + 1]; /* "lock" and so on, then NULL */

enum {
    CHART_BUCKETS_MAX = 2000,
    CHART_LAYERS_MAX = 10
};

/* Contention over time. `wait_ns` over `recorded_ns` is the average number of waiting threads. */
struct chart {
    const char *name;
    uint64_t bucket_us; /* whole seconds; bucket 0 begins at timeline.range.from_us */
    size_t bucket_count;
    double *recorded_ns; /* for each bucket; 0 where all of it is a gap */
    struct chart_layer {
        const char *label;      /* NULL for the last layer, which is all the rest */
        double *wait_ns;        /* for each bucket */
    } layers[CHART_LAYERS_MAX]; /* heaviest first */
    size_t layer_count;
    struct profile_timeline timeline;
};

/* With at most `buckets` buckets. Its texts last until the history is closed. */
struct chart *history_chart(struct history *history, const char *name, struct period range,
                            enum chart_by by, size_t buckets, char error[ERROR_MAX]);
void chart_free(struct chart *chart);

/* Adds `amount` to one of the chart's arrays, evenly over the period. */
void chart_spread(const struct chart *chart, double *buckets, struct period period, double amount);

#endif
