/* When the waiting was: a chart for each way of stacking it, and the incidents. */
#include <stdlib.h>

#include "tools/cli/units.h"
#include "tools/model/incidents.h"
#include "tools/show/html_page.h"
#include "tools/show/html_report.h"
#include "tools/show/stall_chart.h"
#include "tools/show/values.h"

enum {
    BARS_MAX = 200,
    INCIDENTS_LISTED = 5
};

static struct unit_text length_text(struct period period)
{
    return human_time((total_t)(period.until_us - period.from_us) * NS_PER_US);
}

static void write_incident(FILE *out, const struct incident *incident)
{
    markup(out,
           "<tr><td><time data-from=\"$\" data-until=\"$\">$</time><td class=\"number\">$"
           "<td class=\"number\">$<td class=\"number\">$<td><small>$</small> $$$",
           decimal(incident->period.from_us).text, decimal(incident->period.until_us).text,
           clock_time(incident->period.from_us).text, length_text(incident->period).text,
           human_count(incident->waiters).text, length_text(incident->longest).text, incident->kind,
           incident->lock, incident->relation ? " of " : "", incident->relation);
    markup(out, "<td><b>$</b> $$<small>$</small>\n", incident->held_in,
           thread_title(incident->holder, incident->holder_name).text, incident->cause ? ", " : "",
           incident->cause);
}

static void write_incidents(FILE *out, const struct profile *profile, struct period range)
{
    size_t count;
    size_t shown = 0;
    struct incident *incidents = incidents_of(profile, &count);
    for (size_t i = 0; i < count && shown < INCIDENTS_LISTED; i++) {
        if (range.until_us && overlap_us(incidents[i].period, range) == 0)
            continue;
        if (shown++ == 0)
            markup(out, "<table class=\"incidents\"><tr><th>Worst incidents<th class=\"number\">For"
                        "<th class=\"number\">Waiters<th class=\"number\">Longest<th>Lock"
                        "<th>Holder\n");
        write_incident(out, &incidents[i]);
    }
    markup(out, shown > 0 ? "</table>\n" : "");
    free(incidents);
}

void timeline_write(FILE *out, const struct profile *profile, const struct chart_source *source)
{
    char error[ERROR_MAX];
    struct chart *charts[CHART_BY_COUNT] = {0};
    const uint64_t lost_until_us = source->history ? 0 : profile->stalls_lost_until_us;
    markup(out, "<section class=\"timeline\"><h2>Waiting over time <small>threads, on average"
                "</small></h2><span class=\"hint\">Stack by</span>\n");
    for (enum chart_by by = 0; by < CHART_BY_COUNT; by++) {
        const char *name = chart_by_names[by];
        /* Only PostgreSQL has these. */
        const bool optional = by >= CHART_BY_QUERY && by != source->by;
        charts[by] = source->history ? history_chart(source->history, profile->name, source->range,
                                                     by, BARS_MAX, error)
                                     : stall_chart(profile, source->range, by, BARS_MAX);
        if (charts[by] && optional && !charts[by]->layers[0].label) {
            chart_free(charts[by]);
            charts[by] = NULL;
        } else if (charts[by]) {
            markup(out,
                   "<input type=\"radio\" name=\"by\" id=\"by-$\" value=\"$\"$>"
                   "<label for=\"by-$\">$</label>",
                   name, name, by == source->by ? " checked" : "", name, name);
        } else {
            markup(out, "<p class=\"warning\">$</p>\n", error);
        }
    }
    if (!source->history)
        markup(out, "<p class=\"hint\">Only recent waits of 1 ms or more are drawn.$</p>\n",
               lost_until_us ? " In the shaded part some have been overwritten, so the bars are "
                               "too low."
                             : "");
    for (enum chart_by by = 0; by < CHART_BY_COUNT; by++) {
        if (charts[by])
            bars_write(out, charts[by], by, lost_until_us);
        chart_free(charts[by]);
    }
    write_incidents(out, profile, source->range);
    markup(out, "</section>\n");
}
