/* A chart comes from the shares beside each interval, so it opens no profile. */
#include <math.h>
#include <string.h>

#include "tools/cli/memory.h"
#include "tools/cli/units.h"
#include "tools/history/history.h"
#include "tools/history/intervals.h"
#include "tools/history/range.h"
#include "tools/model/pool.h"

/* Each is a whole number of some tier's intervals. */
static uint64_t bucket_for(struct period range)
{
    static const uint64_t seconds[] = {1,   2,   5,    10,   20,   30,   60,    120,
                                       300, 600, 1200, 1800, 3600, 7200, 21600, 43200};
    for (size_t i = 0;; i++) {
        const uint64_t us =
            US_PER_SECOND *
            (i < COUNT_OF(seconds) ? seconds[i] : UINT64_C(86400) << (i - COUNT_OF(seconds)));
        if ((range.until_us - 1) / us - range.from_us / us < CHART_BUCKETS_MAX)
            return us;
    }
}

/* A holder is blamed when it lets go. Until then, its incident says who it turned out to be. */
static double blame_long_holds(struct chart *chart, struct period period, double rest_ns)
{
    for (size_t i = 0; i < chart->timeline.incident_count && rest_ns > 0; i++) {
        const struct incident *incident = &chart->timeline.incidents[i];
        const uint64_t us = overlap_us(period, incident->longest);
        if (us > 0 && incident->held_in && incident->longest.until_us > period.until_us &&
            strcmp(incident->kind, kind_names[KIND_PG_LOCK]) != 0) {
            const double ns = fmin(rest_ns, (double)us * NS_PER_US * (double)incident->waiters);
            chart_add(chart, incident->held_in, period, ns);
            rest_ns -= ns;
        }
    }
    return rest_ns;
}

static void add_interval(struct history *history, struct chart *chart, const json_t *row,
                         enum chart_by by)
{
    const json_t *rows = sql(
        &history->database,
        "SELECT wait_ns, CASE ?2 WHEN 'lock' THEN by_lock WHEN 'holder' THEN by_holder"
        " WHEN 'query' THEN by_query ELSE by_relation END AS shares FROM intervals WHERE id = ?1",
        "[I s]", column_number(row, "id"), chart_by_names[by]);
    json_t *shares = json_loads(first_text(rows, "shares"), 0, NULL);
    double rest_ns = (double)first_number(rows, "wait_ns");
    const char *label;
    json_t *share;
    json_object_foreach(shares, label, share)
    {
        const double ns = fmin(rest_ns, json_number_value(share));
        chart_add(chart, pool_text(history->texts, label), period_of(row), ns);
        rest_ns -= ns;
    }
    chart->too_low |= json_object_size(shares) >= SHARES_MAX;
    json_decref(shares);
    if (by == CHART_BY_HOLDER)
        rest_ns = blame_long_holds(chart, period_of(row), rest_ns);
    chart_add(chart, NULL, period_of(row), rest_ns);
}

/* The label of a query, or of a blocker, ends in the id of a query. */
static const char *with_query_text(struct history *history, const char *label)
{
    const char *space = strrchr(label, ' ');
    const char *id = space ? space + 1 : label;
    const char *text = first_text(
        sql(&history->database, "SELECT text FROM queries WHERE id = ?1", "[s]", id), "text");
    return text ? pool_take_text(history->texts,
                                 format_text("%.*s%s", (int)(id - label), label, text))
                : label;
}

bool history_chart(struct history *history, const struct profile *profile, enum chart_by by,
                   struct chart *chart, char error[ERROR_MAX])
{
    struct database *database = &history->database;
    struct profile_timeline timeline = {.range = profile->timeline.range};
    timeline.range.until_us += timeline.range.until_us == timeline.range.from_us;
    const uint64_t bucket_us = bucket_for(timeline.range);
    timeline.range.from_us -= timeline.range.from_us % bucket_us;
    sql(database, "BEGIN", NULL);
    range_describe(database, profile->name, &timeline, history->texts);
    chart_begin(chart, &timeline, bucket_us, timeline.range);
    json_t *rows = json_incref(
        range_intervals(database, profile->name, timeline.range, bucket_us + US_PER_SECOND));
    for (size_t i = 0; i < json_array_size(rows); i++)
        add_interval(history, chart, json_array_get(rows, i), by);
    json_decref(rows);
    chart_finish(chart);
    for (struct chart_layer *layer = chart->layers; layer->label; layer++)
        layer->label = with_query_text(history, layer->label);
    return database_finish(database, error);
}
