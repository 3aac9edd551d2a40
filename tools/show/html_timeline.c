/* When the waiting was: stacked bars of waiting threads, which page.css lays out, and incidents. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "tools/cli/memory.h"
#include "tools/cli/units.h"
#include "tools/model/incidents.h"
#include "tools/show/html_page.h"
#include "tools/show/html_report.h"
#include "tools/show/values.h"

enum {
    TICKS_MAX = 8,
    INCIDENTS_LISTED = 5,
    DAY_SECONDS = 86400
};

static double span_us(const struct chart *chart)
{
    return (double)chart->bucket_us * (double)chart->bucket_count;
}

/* From 0 at the left edge to 1 at the right. */
static double place(const struct chart *chart, uint64_t unix_us)
{
    return fmax(
        0, fmin(1, ((double)unix_us - (double)chart->timeline.range.from_us) / span_us(chart)));
}

static double waiting(const struct chart *chart, size_t layer, size_t bucket)
{
    const double recorded_ns = chart->recorded_ns[bucket];
    return recorded_ns > 0 ? chart->layers[layer].wait_ns[bucket] / recorded_ns : 0;
}

static double all_waiting(const struct chart *chart, size_t bucket)
{
    double sum = 0;
    for (size_t layer = 0; layer < chart->layer_count; layer++)
        sum += waiting(chart, layer, bucket);
    return sum;
}

/* A round figure whose half is round too. The floor keeps a trifle from looking like a crisis. */
static double top_of(const struct chart *chart)
{
    double most = 0.1;
    for (size_t i = 0; i < chart->bucket_count; i++)
        most = fmax(most, all_waiting(chart, i) * 0.999);
    const double unit = pow(10, floor(log10(most)));
    return unit * (most / unit > 4 ? 2 * ceil(most / unit / 2) : ceil(most / unit));
}

/* page.css has a colour for each, and grey for the layer of all the rest. */
static size_t colour_of(const struct chart *chart, size_t layer)
{
    return chart->layers[layer].label ? layer : CHART_LAYERS_MAX - 1;
}

/* Without the milliseconds, unless things are less than a second apart. */
static struct unit_text moment_text(uint64_t unix_us, uint64_t step_us)
{
    struct unit_text time = clock_time(unix_us);
    if (step_us >= US_PER_SECOND)
        time.text[sizeof "YYYY-MM-DD hh:mm:ss" - 1] = '\0';
    return time;
}

static void write_bar(FILE *out, const struct chart *chart, size_t bucket, uint64_t lost_until_us)
{
    const uint64_t at_us = chart->timeline.range.from_us + bucket * chart->bucket_us;
    const bool gap = chart->recorded_ns[bucket] <= 0;
    markup(out, "<i title=\"$: $$\"", moment_text(at_us, chart->bucket_us).text,
           gap ? "no record" : human_number(all_waiting(chart, bucket)).text,
           gap ? "" : " waiting");
    markup(out, gap ? " class=\"gap\">" : at_us < lost_until_us ? " class=\"partial\">" : ">");
    for (size_t i = 0; i < chart->layer_count; i++)
        if (waiting(chart, i, bucket) > 0)
            (void)fprintf(out, "<b class=\"c%zu\" style=\"--v:%.4g\"></b>", colour_of(chart, i),
                          waiting(chart, i, bucket));
    markup(out, "</i>\n");
}

/* How far the local clock is ahead of UTC. */
static long zone_seconds(const struct chart *chart)
{
    struct tm zone = {0};
    (void)localtime_r(&(time_t){(time_t)(chart->timeline.range.from_us / US_PER_SECOND)}, &zone);
    return zone.tm_gmtoff;
}

/* At round times of the local clock. A tick at midnight gives the day. */
static void write_ticks(FILE *out, const struct chart *chart)
{
    static const double steps[] = {.001, .005, .02, .1,  .2,  .5,  1,    2,    5,     10,    15,
                                   30,   60,   120, 300, 600, 900, 1800, 3600, 10800, 21600, 43200};
    double step = DAY_SECONDS * ceil(span_us(chart) / 1e6 / TICKS_MAX / DAY_SECONDS);
    for (size_t i = COUNT_OF(steps); i-- > 0 && steps[i] * 1e6 * TICKS_MAX >= span_us(chart);)
        step = steps[i];
    const uint64_t step_us = (uint64_t)llround(step * 1e6);
    const uint64_t from_us = chart->timeline.range.from_us;
    const uint64_t local_us = from_us + (uint64_t)zone_seconds(chart) * US_PER_SECOND;
    for (uint64_t at_us = from_us + (step_us - local_us % step_us) % step_us;
         place(chart, at_us) < 0.95; at_us += step_us) {
        const struct unit_text time = clock_time(at_us);
        const char *of_day = time.text + sizeof "YYYY-MM-DD";
        const bool day = step >= DAY_SECONDS || strcmp(of_day, "00:00:00.000") == 0;
        (void)fprintf(out, "<time style=\"--x:%.5f\">%.*s</time>", place(chart, at_us),
                      day || step >= 60 ? 5
                      : step >= 1       ? 8
                                        : 12,
                      day ? time.text + 5 : of_day);
    }
}

static void write_marks(FILE *out, const struct chart *chart)
{
    static const char *const words[MARK_KIND_COUNT] = {"started", "ended", "switched to",
                                                       "not running", "not recorded"};
    const struct mark *marks = chart->timeline.marks;
    const size_t count = chart->timeline.mark_count;
    for (size_t i = 0; i < count; i++) {
        const double x = place(chart, marks[i].period.from_us);
        const double width = place(chart, marks[i].period.until_us) - x;
        const bool gap = marks[i].kind >= MARK_NOT_RUNNING;
        size_t next = i + 1;
        while (next < count && marks[next].kind >= MARK_NOT_RUNNING)
            next++;
        /* A mark's words may take the room up to the next one, and are left out without any. */
        const double room =
            gap ? width : (next < count ? place(chart, marks[next].period.from_us) : 1) - x;
        (void)fprintf(out, "<span class=\"%s\" style=\"--x:%.5f;--w:%.5f\"", gap ? "gap" : "mark",
                      x, room);
        markup(out, " title=\"$: $ $\">", clock_time(marks[i].period.from_us).text,
               words[marks[i].kind], marks[i].text);
        if (room >= (gap ? 0.09 : 0.05))
            markup(out, "$ $", words[marks[i].kind],
                   marks[i].kind == MARK_SWITCH ? marks[i].text : NULL);
        markup(out, "</span>\n");
    }
}

static void write_legend(FILE *out, const struct chart *chart)
{
    markup(out, "<ul>");
    for (size_t layer = 0; layer < chart->layer_count; layer++) {
        const char *label = chart->layers[layer].label;
        double wait_ns = 0;
        for (size_t i = 0; i < chart->bucket_count; i++)
            wait_ns += chart->layers[layer].wait_ns[i];
        if (wait_ns >= 1)
            markup(out, "<li class=\"c$\" title=\"$\"><span>$</span><b>$</b>\n",
                   decimal(colour_of(chart, layer)).text, label,
                   label ? label : "(other or unknown)", human_time((total_t)wait_ns).text);
    }
    markup(out, "</ul>");
}

/* Bars before `lost_until_us` are shaded, as too low. */
static void write_chart(FILE *out, const struct chart *chart, enum chart_by by,
                        uint64_t lost_until_us)
{
    const double top = top_of(chart);
    (void)fprintf(
        out,
        "<figure class=\"chart by-%s\"><div class=\"plot\" id=\"plot-%s\" tabindex=\"0\" "
        "role=\"application\" aria-label=\"Waiting threads over time. The arrow keys read "
        "it.\" data-from=\"%" PRIu64 "\" data-step=\"%" PRIu64 "\" data-zone=\"%ld\" "
        "style=\"--top:%g\">"
        "<s style=\"--y:1\">%g</s><s style=\"--y:.5\">%g</s><s style=\"--y:0\">0</s>\n",
        chart_by_names[by], chart_by_names[by], chart->timeline.range.from_us, chart->bucket_us,
        zone_seconds(chart), top, top, top / 2);
    for (size_t i = 0; i < chart->bucket_count; i++)
        write_bar(out, chart, i, lost_until_us);
    write_ticks(out, chart);
    write_marks(out, chart);
    markup(out, "</div><figcaption><output>Waited $</output>",
           chart->too_low || lost_until_us ? "at least" : "in all");
    write_legend(out, chart);
    markup(out, "</figcaption></figure>\n");
}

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
           moment_text(incident->period.from_us, US_PER_SECOND).text,
           length_text(incident->period).text, human_count(incident->waiters).text,
           length_text(incident->longest).text, incident->kind, incident->lock,
           incident->relation ? " of " : "", incident->relation);
    markup(out, "<td><b>$</b> <small>$</small><code>$</code>\n",
           thread_title(incident->holder, incident->holder_name).text, incident->cause,
           incident->held_in);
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
    struct chart *charts = allocate(CHART_BY_COUNT, sizeof *charts);
    bool offered[CHART_BY_COUNT] = {0};
    const uint64_t lost_until_us = source->history ? 0 : profile->stalls_lost_until_us;
    markup(out, "<section class=\"timeline\"><h2>Waiting over time <small>threads, on average, by"
                "</small></h2>\n");
    for (enum chart_by by = 0; by < CHART_BY_COUNT; by++) {
        const char *name = chart_by_names[by];
        if (!source->history) {
            chart_stalls(&charts[by], profile, source->range, by);
        } else if (!history_chart(source->history, profile, by, &charts[by], error)) {
            markup(out, "<p class=\"warning\">$</p>\n", error);
            break;
        }
        /* Only PostgreSQL has queries and relations. */
        offered[by] = by < CHART_BY_QUERY || by == source->by || charts[by].layers[0].label;
        if (offered[by])
            markup(out,
                   "<input type=\"radio\" name=\"by\" id=\"by-$\" value=\"$\"$>"
                   "<label for=\"by-$\">$</label>",
                   name, name, by == source->by ? " checked" : "", name, name);
    }
    if (!source->history)
        markup(out, "<p class=\"hint\">Only recent waits of 1 ms or more are drawn.$</p>\n",
               lost_until_us ? " In the shaded part some have been overwritten, so the bars are "
                               "too low."
                             : "");
    for (enum chart_by by = 0; by < CHART_BY_COUNT; by++) {
        if (offered[by])
            write_chart(out, &charts[by], by, lost_until_us);
    }
    markup(out, "</section>\n");
    write_incidents(out, profile, source->range);
    free(charts);
}
