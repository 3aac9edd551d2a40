/* Contention over time, in layers. `wait_ns` over `recorded_ns` is the average number of waiters.
 */
#ifndef SPINSHIM_TOOLS_MODEL_CHART_H
#define SPINSHIM_TOOLS_MODEL_CHART_H

#include "tools/model/model.h"

enum chart_by {
    CHART_BY_LOCK,
    CHART_BY_HOLDER,
    CHART_BY_QUERY,
    CHART_BY_RELATION,
    CHART_BY_COUNT
};

extern const char *const chart_by_names[CHART_BY_COUNT];

enum {
    CHART_BUCKETS_MAX = 200,
    CHART_LAYERS_MAX = 9
};

struct chart {
    struct profile_timeline timeline; /* bucket 0 begins with its range */
    uint64_t bucket_us;
    size_t bucket_count;
    double recorded_ns[CHART_BUCKETS_MAX]; /* 0 where all of a bucket is a gap */
    struct chart_layer {
        const char *label; /* NULL for the last layer, which is all the rest */
        double wait_ns[CHART_BUCKETS_MAX];
    } layers[CHART_LAYERS_MAX]; /* heaviest first */
    size_t layer_count;
    bool too_low;         /* some of a layer's waiting may be among the rest */
    struct piece *pieces; /* until chart_finish() */
    size_t piece_count;
};

/* Of the timeline's range, whose gaps and whatever is outside `life` were not recorded. */
void chart_begin(struct chart *chart, const struct profile_timeline *timeline, uint64_t bucket_us,
                 struct period life);

/* Waiting that was even over the period. The label must outlast the chart; NULL is unknown. */
void chart_add(struct chart *chart, const char *label, struct period period, double ns);

void chart_finish(struct chart *chart);

/* All three steps for a profile's stalls. A range of all 0 is the time that they cover. */
void chart_stalls(struct chart *chart, const struct profile *profile, struct period range,
                  enum chart_by by);

#endif
