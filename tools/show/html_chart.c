/* The average number of waiting threads over time, as stacked bars. page.css lays them out. */
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <time.h>

#include "tools/cli/memory.h"
#include "tools/cli/units.h"
#include "tools/show/html_page.h"
#include "tools/show/html_report.h"

enum {
    COLOURS = CHART_LAYERS_MAX - 1, /* and one more, grey, for the layer of all the rest */
    TICKS_MAX = 8,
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

/* By the label, so that a layer keeps its colour as the page is updated or zoomed. */
static void choose_colours(const struct chart *chart, unsigned colours[CHART_LAYERS_MAX])
{
    unsigned taken = 0;
    for (size_t i = 0; i < chart->layer_count; i++) {
        unsigned hash = 0;
        for (const char *at = chart->layers[i].label; at && *at; at++)
            hash = (hash * 31 + (unsigned char)*at) % 65521;
        while (chart->layers[i].label && taken & 1U << hash % COLOURS)
            hash++;
        colours[i] = chart->layers[i].label ? hash % COLOURS : COLOURS;
        taken |= 1U << colours[i];
    }
}

/* Without the milliseconds, unless things are less than a second apart. */
static struct unit_text moment_text(uint64_t unix_us, uint64_t step_us)
{
    struct unit_text time = clock_time(unix_us);
    if (step_us >= US_PER_SECOND)
        time.text[sizeof "YYYY-MM-DD hh:mm:ss" - 1] = '\0';
    return time;
}

static void write_bar(FILE *out, const struct chart *chart, size_t bucket, const unsigned *colours,
                      uint64_t lost_until_us)
{
    const uint64_t at_us = chart->timeline.range.from_us + bucket * chart->bucket_us;
    const bool gap = chart->recorded_ns[bucket] <= 0;
    markup(out, "<i title=\"$: $$\"", moment_text(at_us, chart->bucket_us).text,
           gap ? "no record" : human_number(all_waiting(chart, bucket)).text,
           gap ? "" : " waiting");
    markup(out, gap ? " class=\"gap\">" : at_us < lost_until_us ? " class=\"partial\">" : ">");
    for (size_t i = 0; i < chart->layer_count; i++)
        if (waiting(chart, i, bucket) > 0)
            (void)fprintf(out, "<b class=\"c%u\" style=\"--v:%.4g\"></b>", colours[i],
                          waiting(chart, i, bucket));
    markup(out, "</i>\n");
}

/* At round times of the local clock. A tick at midnight gives the day. */
static void write_ticks(FILE *out, const struct chart *chart)
{
    static const double steps[] = {.001, .005, .02, .1,  .2,  .5,   1,    2,     5,     10,   30,
                                   60,   120,  300, 600, 900, 1800, 3600, 10800, 21600, 43200};
    double step = DAY_SECONDS * ceil(span_us(chart) / 1e6 / TICKS_MAX / DAY_SECONDS);
    for (size_t i = COUNT_OF(steps); i-- > 0 && steps[i] * 1e6 * TICKS_MAX >= span_us(chart);)
        step = steps[i];
    const uint64_t step_us = (uint64_t)llround(step * 1e6);
    const uint64_t from_us = chart->timeline.range.from_us;
    struct tm zone = {0};
    (void)localtime_r(&(time_t){(time_t)(from_us / US_PER_SECOND)}, &zone);
    const uint64_t local_us = from_us + (uint64_t)zone.tm_gmtoff * US_PER_SECOND;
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
        /* A mark's words may take the room up to the next one. */
        (void)fprintf(
            out, "<span class=\"%s\" style=\"--x:%.5f;--w:%.5f\"", gap ? "gap" : "mark", x,
            gap ? width : (next < count ? place(chart, marks[next].period.from_us) : 1) - x);
        markup(out, " title=\"$: $ $\">$ $</span>\n", clock_time(marks[i].period.from_us).text,
               words[marks[i].kind], marks[i].text, words[marks[i].kind],
               marks[i].kind == MARK_SWITCH ? marks[i].text : NULL);
    }
}

static void write_legend(FILE *out, const struct chart *chart, const unsigned *colours)
{
    markup(out, "<ul>");
    for (size_t layer = 0; layer < chart->layer_count; layer++) {
        const char *label = chart->layers[layer].label;
        double wait_ns = 0;
        for (size_t i = 0; i < chart->bucket_count; i++)
            wait_ns += chart->layers[layer].wait_ns[i];
        if (wait_ns >= 1)
            markup(out, "<li class=\"c$\" title=\"$\"><span>$</span><b>$</b>\n",
                   decimal(colours[layer]).text, label, label ? label : "(other or unknown)",
                   human_time((total_t)wait_ns).text);
    }
    markup(out, "</ul>");
}

void bars_write(FILE *out, const struct chart *chart, enum chart_by by, uint64_t lost_until_us)
{
    const double top = top_of(chart);
    unsigned colours[CHART_LAYERS_MAX];
    choose_colours(chart, colours);
    (void)fprintf(
        out,
        "<figure class=\"chart by-%s\"><div class=\"plot\" id=\"plot-%s\" tabindex=\"0\" "
        "role=\"application\" aria-label=\"Waiting threads over time. The arrow keys read "
        "it.\" data-from=\"%" PRIu64 "\" data-step=\"%" PRIu64 "\" style=\"--top:%g\">"
        "<s style=\"--y:1\">%g</s><s style=\"--y:.5\">%g</s><s style=\"--y:0\">0</s>\n",
        chart_by_names[by], chart_by_names[by], chart->timeline.range.from_us, chart->bucket_us,
        top, top, top / 2);
    for (size_t i = 0; i < chart->bucket_count; i++)
        write_bar(out, chart, i, colours, lost_until_us);
    write_ticks(out, chart);
    write_marks(out, chart);
    markup(out, "</div><figcaption><output>Time spent waiting, from $ to $ $</output>",
           moment_text(chart->timeline.range.from_us, (uint64_t)span_us(chart) / 10).text,
           moment_text(chart->timeline.range.until_us, (uint64_t)span_us(chart) / 10).text,
           clock_zone(chart->timeline.range.until_us).text);
    write_legend(out, chart, colours);
    markup(out, "</figcaption></figure>\n");
}
