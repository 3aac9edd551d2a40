#include "tools/model/chart.h"

#include "tools/cli/memory.h"
#include "tools/cli/order.h"
#include "tools/cli/units.h"
#include "tools/model/incidents.h"
#include "tools/model/names.h"
#include "tools/model/pool.h"

enum {
    QUERY_WIDTH = 200,
    LAYER_DIVISOR = 1000 /* a layer has at least this part of the heaviest one's waiting */
};

static double length_ns(struct period period)
{
    return (double)(period.until_us - period.from_us) * NS_PER_US;
}

const char *const chart_by_names[CHART_BY_COUNT] = {"lock", "holder", "query", "relation"};

struct piece {
    const char *label;
    struct period period;
    double ns;
    double label_ns; /* the waiting under this label, in all the pieces */
};

/* Adds `ns` to one of the chart's arrays, evenly over the period. */
static void spread(const struct chart *chart, double *buckets, struct period period, double ns)
{
    const struct period range = chart->timeline.range;
    size_t i =
        period.from_us > range.from_us ? (period.from_us - range.from_us) / chart->bucket_us : 0;
    for (; i < chart->bucket_count; i++) {
        const uint64_t from_us = range.from_us + i * chart->bucket_us;
        const uint64_t until_us = from_us + chart->bucket_us;
        const uint64_t us = overlap_us(
            period,
            (struct period){from_us, until_us < range.until_us ? until_us : range.until_us});
        if (us == 0)
            break;
        buckets[i] += ns * (double)us / (double)(period.until_us - period.from_us);
    }
}

void chart_begin(struct chart *chart, const struct profile_timeline *timeline, uint64_t bucket_us,
                 struct period life)
{
    const struct period range = timeline->range;
    *chart = (struct chart){.timeline = *timeline,
                            .bucket_us = bucket_us,
                            .bucket_count = (range.until_us - range.from_us - 1) / bucket_us + 1};
    spread(chart, chart->recorded_ns, life, length_ns(life));
    for (size_t i = 0; i < timeline->mark_count; i++)
        spread(chart, chart->recorded_ns, timeline->marks[i].period,
               -length_ns(timeline->marks[i].period));
    for (size_t i = 0; i < chart->bucket_count; i++) /* what rounding has left of a gap */
        chart->recorded_ns[i] = chart->recorded_ns[i] < NS_PER_US ? 0 : chart->recorded_ns[i];
}

void chart_add(struct chart *chart, const char *label, struct period period, double ns)
{
    if (ns <= 0 || overlap_us(period, chart->timeline.range) == 0)
        return;
    chart->pieces = grow(chart->pieces, chart->piece_count, sizeof *chart->pieces);
    chart->pieces[chart->piece_count++] = (struct piece){label, period, ns, 0};
}

static int by_weight_and_label(const void *left, const void *right)
{
    const struct piece *a = left;
    const struct piece *b = right;
    return FIRST_DIFFERENCE((b->label_ns > a->label_ns) - (b->label_ns < a->label_ns),
                            order_texts(a->label, b->label));
}

/* Those that have the heaviest label come first, and those that have none last. */
static void rank(struct piece *pieces, size_t count, struct period range)
{
    sort(pieces, count, sizeof *pieces, by_weight_and_label);
    for (size_t first = 0, end = 0; first < count && pieces[first].label;) {
        double sum_ns = 0;
        for (; end < count && order_texts(pieces[end].label, pieces[first].label) == 0; end++)
            sum_ns += pieces[end].ns * (double)overlap_us(pieces[end].period, range) * NS_PER_US /
                      length_ns(pieces[end].period);
        while (first < end)
            pieces[first++].label_ns = sum_ns;
    }
    sort(pieces, count, sizeof *pieces, by_weight_and_label);
}

void chart_finish(struct chart *chart)
{
    struct chart_layer *layer = NULL;
    rank(chart->pieces, chart->piece_count, chart->timeline.range);
    for (size_t i = 0; i < chart->piece_count; i++) {
        const struct piece *piece = &chart->pieces[i];
        if (!layer || (layer->label && order_texts(layer->label, piece->label) != 0)) {
            const bool shows = piece->label_ns * LAYER_DIVISOR >= chart->pieces[0].label_ns;
            layer = &chart->layers[chart->layer_count++];
            layer->label = shows && chart->layer_count < CHART_LAYERS_MAX ? piece->label : NULL;
        }
        spread(chart, layer->wait_ns, piece->period, piece->ns);
    }
    free(chart->pieces);
}

/* A killed program's life ends, for all that we know, with its last stall. */
static struct period life_of(const struct profile *profile)
{
    struct period life = {.from_us = profile->started_unix_ns / NS_PER_US};
    life.until_us =
        life.from_us + (profile->duration_ns == UNMEASURED ? 0 : profile->duration_ns / NS_PER_US);
    for (size_t i = 0; i < profile->stall_count; i++)
        if (stall_end_us(&profile->stalls[i]) > life.until_us)
            life.until_us = stall_end_us(&profile->stalls[i]);
    return profile->timeline.range.until_us ? profile->timeline.range : life;
}

/* NULL if it is not known. */
static const char *label_of_stall(const struct profile *profile, const struct profile_stall *stall,
                                  enum chart_by by)
{
    const struct incident incident = incident_of(profile, stall);
    if (by == CHART_BY_HOLDER)
        return incident.held_in ? incident.held_in : incident.holder_name;
    if (by == CHART_BY_RELATION)
        return incident.relation;
    if (by == CHART_BY_QUERY)
        return stall->query
                   ? pool_text(profile->pool, query_label(profile, stall->query, QUERY_WIDTH).text)
                   : NULL;
    return pool_take_text(profile->pool,
                          format_text("%s %s%s", incident.kind, stall->wait.lock ? "" : "in ",
                                      stall->wait.lock ? stall->wait.lock : incident.site));
}

void chart_stalls(struct chart *chart, const struct profile *profile, struct period range,
                  enum chart_by by)
{
    const struct period life = life_of(profile);
    struct profile_timeline timeline = profile->timeline;
    if (!range.until_us) {
        range = life;
        if (profile->stalls_lost_until_us && !profile->window && profile->stall_count > 0)
            range.from_us = profile->stalls[0].started_unix_us;
    }
    range.until_us = range.until_us > range.from_us ? range.until_us : range.from_us + 1;
    timeline.range = range;
    chart_begin(chart, &timeline, (range.until_us - range.from_us - 1) / CHART_BUCKETS_MAX + 1,
                life);
    for (size_t i = 0; i < profile->stall_count; i++) {
        const struct profile_stall *stall = &profile->stalls[i];
        const struct period period = {stall->started_unix_us, stall_end_us(stall)};
        if (stall->wait.class == CLASS_CONTENTION)
            chart_add(chart, label_of_stall(profile, stall, by), period, length_ns(period));
    }
    chart_finish(chart);
}
