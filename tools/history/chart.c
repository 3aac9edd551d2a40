/* A chart comes from the shares beside each interval, so it opens no profile. */
#include <math.h>

#include "tools/cli/memory.h"
#include "tools/cli/order.h"
#include "tools/cli/units.h"
#include "tools/history/history.h"
#include "tools/history/range.h"
#include "tools/model/pool.h"

const char *const chart_by_names[CHART_BY_COUNT + 1] = {"lock", "holder", "query", "relation"};

/* Each is a whole number of some tier's intervals. */
static uint64_t bucket_for(struct period range, size_t buckets)
{
    static const uint64_t seconds[] = {1,   2,   5,    10,   20,   30,   60,    120,
                                       300, 600, 1200, 1800, 3600, 7200, 21600, 43200};
    for (size_t i = 0;; i++) {
        const uint64_t us =
            US_PER_SECOND *
            (i < COUNT_OF(seconds) ? seconds[i] : UINT64_C(86400) << (i - COUNT_OF(seconds)));
        if ((range.until_us - 1) / us - range.from_us / us < buckets)
            return us;
    }
}

void chart_spread(const struct chart *chart, double *buckets, struct period period, double amount)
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
        buckets[i] += amount * (double)us / (double)(period.until_us - period.from_us);
    }
}

static void add_to(json_t *sums, const char *label, double ns)
{
    json_object_set_new_nocheck(sums, label,
                                json_real(json_number_value(json_object_get(sums, label)) + ns));
}

/* A holder is blamed when it lets go. Until then, its incident says who it turned out to be. */
static void blame_long_holds(const struct chart *chart, json_t *shares, struct period period,
                             double rest_ns)
{
    const char *label;
    json_t *ns;
    json_object_foreach(shares, label, ns) rest_ns -= json_number_value(ns);
    for (size_t i = 0; i < chart->timeline.incident_count && rest_ns > 0; i++) {
        const struct incident *incident = &chart->timeline.incidents[i];
        const uint64_t us = overlap_us(period, incident->longest);
        if (us > 0 && incident->held_in && incident->longest.until_us > period.until_us &&
            strcmp(incident->kind, kind_names[KIND_PG_LOCK]) != 0) {
            const double part_ns =
                fmin(rest_ns, (double)us * NS_PER_US * (double)incident->waiters);
            add_to(shares, incident->held_in, part_ns);
            rest_ns -= part_ns;
        }
    }
}

/* Gives each row its "shares" and "wait_ns", and returns the sums of the shares. */
static json_t *read_shares(struct database *database, const struct chart *chart, json_t *rows,
                           enum chart_by by)
{
    char *statement = format_text("SELECT wait_ns, by_%s AS shares FROM intervals WHERE id = :id",
                                  chart_by_names[by]);
    json_t *sums = json_object();
    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_t *row = json_array_get(rows, i);
        json_object_update(row, json_array_get(sql(database, statement, "O", row), 0));
        json_t *shares = json_loads(column_text(row, "shares"), 0, NULL);
        const char *label;
        json_t *ns;
        json_object_set_new(row, "shares", shares ? shares : json_null());
        if (by == CHART_BY_HOLDER && json_is_object(shares))
            blame_long_holds(chart, shares, period_of(row), (double)column_number(row, "wait_ns"));
        json_object_foreach(shares, label, ns) add_to(sums, label, json_number_value(ns));
    }
    free(statement);
    return sums;
}

static void choose_layers(struct chart *chart, json_t *sums, struct pool *pool)
{
    while (chart->layer_count + 1 < CHART_LAYERS_MAX && json_object_size(sums) > 0) {
        const char *label;
        const char *heaviest = NULL;
        json_t *ns;
        double most = -INFINITY;
        json_object_foreach(sums, label, ns)
        {
            heaviest = json_real_value(ns) > most ? label : heaviest;
            most = fmax(most, json_real_value(ns));
        }
        chart->layers[chart->layer_count].label = pool_text(pool, heaviest);
        chart->layer_count += chart->layers[chart->layer_count].label != NULL;
        json_object_del(sums, heaviest);
    }
    chart->layer_count++;
    for (size_t i = 0; i < chart->layer_count; i++)
        chart->layers[i].wait_ns = allocate(chart->bucket_count, sizeof(double));
}

static void fill(struct history *history, struct chart *chart, enum chart_by by)
{
    struct database *database = &history->database;
    const struct period range = chart->timeline.range;
    range_describe(database, chart->name, &chart->timeline, history->texts);
    chart->recorded_ns = allocate(chart->bucket_count, sizeof(double));
    chart_spread(chart, chart->recorded_ns, range,
                 (double)(range.until_us - range.from_us) * NS_PER_US);
    for (size_t i = 0; i < chart->timeline.mark_count; i++) {
        const struct period gap = chart->timeline.marks[i].period;
        chart_spread(chart, chart->recorded_ns, gap,
                     -(double)(gap.until_us - gap.from_us) * NS_PER_US);
    }
    for (size_t i = 0; i < chart->bucket_count; i++)
        chart->recorded_ns[i] =
            chart->recorded_ns[i] < NS_PER_US ? 0 : round(chart->recorded_ns[i]);

    json_t *rows = json_incref(
        range_intervals(database, chart->name, range, chart->bucket_us + US_PER_SECOND));
    json_t *sums = read_shares(database, chart, rows, by);
    choose_layers(chart, sums, history->texts->pool);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        double rest_ns = (double)column_number(row, "wait_ns");
        for (const struct chart_layer *layer = chart->layers;
             layer < chart->layers + chart->layer_count; layer++) {
            const json_t *share =
                layer->label ? json_object_get(json_object_get(row, "shares"), layer->label) : NULL;
            const double ns = layer->label ? fmin(rest_ns, json_number_value(share)) : rest_ns;
            chart_spread(chart, layer->wait_ns, period_of(row), ns);
            rest_ns -= ns;
        }
    }
    for (struct chart_layer *layer = chart->layers; by == CHART_BY_QUERY && layer->label; layer++) {
        const char *text = pool_text(
            history->texts->pool,
            column_text(json_array_get(sql(database, "SELECT text FROM queries WHERE id = ?1",
                                           "[s]", layer->label),
                                       0),
                        "text"));
        layer->label = text ? text : layer->label;
    }
    json_decref(sums);
    json_decref(rows);
}

struct chart *history_chart(struct history *history, const char *target, struct period range,
                            enum chart_by by, size_t buckets, char error[ERROR_MAX])
{
    struct database *database = &history->database;
    struct chart *chart = allocate(1, sizeof *chart);
    sql(database, "BEGIN", NULL);
    range = range_so_far(database, range);
    chart->name = range_name(history, target, &range, error);
    if (chart->name) {
        range.until_us = range.until_us > range.from_us ? range.until_us : range.from_us + 1;
        chart->bucket_us = bucket_for(range, buckets < 1                   ? 1
                                             : buckets > CHART_BUCKETS_MAX ? CHART_BUCKETS_MAX
                                                                           : buckets);
        range.from_us -= range.from_us % chart->bucket_us;
        chart->bucket_count = (range.until_us - 1 - range.from_us) / chart->bucket_us + 1;
        chart->timeline.range = range;
        fill(history, chart, by);
    }
    if (database_finish(database, error) && chart->name)
        return chart;
    chart_free(chart);
    return NULL;
}

void chart_free(struct chart *chart)
{
    if (!chart)
        return;
    for (size_t i = 0; i < chart->layer_count; i++)
        free(chart->layers[i].wait_ns);
    free(chart->recorded_ns);
    free(chart);
}
