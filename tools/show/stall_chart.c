#include "tools/show/stall_chart.h"

#include "tools/cli/memory.h"
#include "tools/cli/order.h"
#include "tools/cli/units.h"
#include "tools/model/incidents.h"
#include "tools/model/names.h"
#include "tools/model/pool.h"

enum {
    QUERY_WIDTH = 200
};

static double length_ns(struct period period)
{
    return (double)(period.until_us - period.from_us) * NS_PER_US;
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

struct piece {
    const char *label;
    struct period period;
    uint64_t label_us; /* the waiting under this label, in all the pieces */
};

static int by_weight_and_label(const void *left, const void *right)
{
    const struct piece *a = left;
    const struct piece *b = right;
    return FIRST_DIFFERENCE(order_numbers(b->label_us, a->label_us),
                            order_texts(a->label, b->label));
}

/* Those that have the heaviest label come first, and those that have none last. */
static void rank(struct piece *pieces, size_t count, struct period range)
{
    sort(pieces, count, sizeof *pieces, by_weight_and_label);
    for (size_t first = 0, end = 0; first < count && pieces[first].label;) {
        uint64_t sum_us = 0;
        for (; end < count && order_texts(pieces[end].label, pieces[first].label) == 0; end++)
            sum_us += overlap_us(pieces[end].period, range);
        while (first < end)
            pieces[first++].label_us = sum_us;
    }
    sort(pieces, count, sizeof *pieces, by_weight_and_label);
}

static void add_layers(struct chart *chart, const struct piece *pieces, size_t count)
{
    struct chart_layer *layer = NULL;
    for (const struct piece *piece = pieces; piece < pieces + count; piece++) {
        if (!layer || (layer->label && order_texts(layer->label, piece->label) != 0)) {
            layer = &chart->layers[chart->layer_count++];
            layer->label = chart->layer_count < CHART_LAYERS_MAX ? piece->label : NULL;
            layer->wait_ns = allocate(chart->bucket_count, sizeof(double));
        }
        chart_spread(chart, layer->wait_ns, piece->period, length_ns(piece->period));
    }
}

struct chart *stall_chart(const struct profile *profile, struct period range, enum chart_by by,
                          size_t buckets)
{
    const struct period life = life_of(profile);
    if (!range.until_us) {
        range = life;
        if (profile->stalls_lost_until_us && !profile->window && profile->stall_count > 0)
            range.from_us = profile->stalls[0].started_unix_us;
    }
    struct chart *chart = allocate(1, sizeof *chart);
    range.until_us = range.until_us > range.from_us ? range.until_us : range.from_us + 1;
    chart->timeline = profile->timeline;
    chart->timeline.range = range;
    chart->bucket_us = (range.until_us - range.from_us - 1) / buckets + 1;
    chart->bucket_count = (range.until_us - range.from_us - 1) / chart->bucket_us + 1;
    chart->recorded_ns = allocate(chart->bucket_count, sizeof(double));
    chart_spread(chart, chart->recorded_ns, life, length_ns(life));

    struct piece *pieces = allocate(profile->stall_count, sizeof *pieces);
    size_t count = 0;
    for (size_t i = 0; i < profile->stall_count; i++) {
        const struct profile_stall *stall = &profile->stalls[i];
        const struct period period = {stall->started_unix_us, stall_end_us(stall)};
        if (stall->wait.class == CLASS_CONTENTION && overlap_us(period, range) > 0)
            pieces[count++] = (struct piece){label_of_stall(profile, stall, by), period, 0};
    }
    rank(pieces, count, range);
    add_layers(chart, pieces, count);
    free(pieces);
    return chart;
}
