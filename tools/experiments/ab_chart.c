/* Scaling curves as SVG. The points are evenly spaced, since a sweep's values may be any text. */
#include <math.h>

#include "tools/cli/text.h"
#include "tools/experiments/ab_formats.h"
#include "tools/experiments/ab_wording.h"
#include "tools/experiments/measured.h"
#include "tools/show/html_page.h"

enum {
    WIDTH = 520,
    HEIGHT = 340,
    LEFT = 66,
    RIGHT = WIDTH - 10,
    TOP = 12,
    BOTTOM = HEIGHT - 46,
    TICKS = 5,
    LETTER_WIDTH = 9,
    ARM_GAP = 7 /* side by side, so that intervals do not hide each other */
};

/* Two rounds give intervals so long that they would flatten the curves. These run off the top. */
#define HEADROOM 2.0
/* The share of a point's width that its runs take. The rest keeps the points apart. */
#define RUNS_SPREAD 0.8

struct chart {
    FILE *out;
    const struct experiment *experiment;
    size_t metric;
    enum chart_kind kind;
    size_t first_arm;
    double low;
    double high;
    double step;
};

static const struct estimate *estimate_at(const struct chart *chart, size_t point, size_t arm)
{
    const struct cell *cell = &chart->experiment->points[point].cells[arm];
    return chart->kind == CHART_RATIOS ? &cell->ratios[chart->metric]
                                       : &cell->values[chart->metric];
}

/* Values start at 0, so that heights compare. Ratios surround 1. */
static void choose_scale(struct chart *chart)
{
    double low = chart->kind == CHART_RATIOS ? 0.98 : 0;
    double high = chart->kind == CHART_RATIOS ? 1.02 : 0;
    for (size_t point = 0; point < chart->experiment->point_count; point++) {
        for (size_t arm = chart->first_arm; arm < chart->experiment->arm_count; arm++) {
            const struct estimate *estimate = estimate_at(chart, point, arm);
            low = fmin(low, fmin(estimate->low, estimate->mean));
            high =
                fmax(high, fmin(fmax(estimate->high, estimate->mean), HEADROOM * estimate->mean));
        }
    }
    for (size_t i = 0; chart->kind == CHART_RUNS && i < chart->experiment->run_count; i++) {
        const struct run *run = &chart->experiment->runs[i];
        if (run_counts_at(run, run->point))
            high = fmax(high, run->values[chart->metric]);
    }
    if (!(high > low && high < 1e300))
        high = low + 1;
    double rough = (high - low) / TICKS;
    double decade = pow(10, floor(log10(rough)));
    double lead = rough / decade;
    chart->step = decade * (lead <= 1 ? 1 : lead <= 2 ? 2 : lead <= 5 ? 5 : 10);
    chart->low = floor(low / chart->step) * chart->step;
    chart->high = ceil(high / chart->step) * chart->step;
}

static double y_of(const struct chart *chart, double value)
{
    double part = (fmin(value, chart->high) - chart->low) / (chart->high - chart->low);
    return BOTTOM - part * (BOTTOM - TOP);
}

static double slot_width(const struct chart *chart)
{
    return (double)(RIGHT - LEFT) / (double)chart->experiment->point_count;
}

static double centre_of(const struct chart *chart, size_t point)
{
    return LEFT + slot_width(chart) * ((double)point + 0.5);
}

static double x_of(const struct chart *chart, size_t point, size_t arm)
{
    double arms = (double)(chart->experiment->arm_count - chart->first_arm);
    double gap = slot_width(chart) / (arms + 1);
    if (chart->experiment->point_count > 1)
        gap = fmin(gap, ARM_GAP);
    return centre_of(chart, point) + ((double)(arm - chart->first_arm) - (arms - 1) / 2) * gap;
}

static void write_label(FILE *out, double x, double y, const char *text, double room)
{
    fprintf(out, "<text x='%.1f' y='%.1f' text-anchor='middle'>", x, y);
    markup(out, "$</text>\n", text_shortened(text, (size_t)fmax(room / LETTER_WIDTH, 4)).text);
}

static void write_rule(const struct chart *chart, const char *class, double value)
{
    fprintf(chart->out, "<path class='%s' d='M%d %.1fH%d'/>\n", class, LEFT, y_of(chart, value),
            RIGHT);
}

static void write_axes(const struct chart *chart)
{
    const struct experiment *experiment = chart->experiment;
    long ticks = lround((chart->high - chart->low) / chart->step);
    for (long tick = 0; tick <= ticks; tick++) {
        double value = chart->low + (double)tick * chart->step;
        write_rule(chart, "grid", value);
        fprintf(chart->out, "<text x='%d' y='%.1f' text-anchor='end'>", LEFT - 8,
                y_of(chart, value) + 4);
        if (chart->kind == CHART_RATIOS)
            fprintf(chart->out, "%.4gx</text>\n", value);
        else
            fprintf(chart->out, "%s</text>\n", measured_number(value).text);
    }
    if (chart->kind == CHART_RATIOS)
        write_rule(chart, "level", 1);
    if (experiment->variable)
        write_label(chart->out, (LEFT + RIGHT) / 2.0, HEIGHT - 6, experiment->variable, WIDTH);
    for (size_t point = 0; experiment->variable && point < experiment->point_count; point++)
        write_label(chart->out, centre_of(chart, point), BOTTOM + 20,
                    experiment->points[point].value, slot_width(chart));
    if (!experiment->variable && chart->kind == CHART_RUNS) {
        write_label(chart->out, centre_of(chart, 0), BOTTOM + 20, "round", WIDTH);
        return;
    }
    for (size_t arm = chart->first_arm; !experiment->variable && arm < experiment->arm_count; arm++)
        write_label(chart->out, x_of(chart, 0, arm), BOTTOM + 20, experiment->arms[arm].name,
                    slot_width(chart) / (double)(experiment->arm_count + 1));
}

static void write_mark(const struct chart *chart, size_t point, size_t arm)
{
    const struct estimate *estimate = estimate_at(chart, point, arm);
    struct unit_text (*show)(double) =
        chart->kind == CHART_RATIOS ? measured_ratio : measured_number;
    double x = x_of(chart, point, arm);
    if (!isnan(estimate->low))
        fprintf(chart->out, "<path class='interval' d='M%.1f %.1fh6m-3 0V%.1f%s'/>", x - 3,
                y_of(chart, estimate->low), y_of(chart, estimate->high),
                estimate->high > chart->high ? "" : "m-3 0h6");
    fprintf(chart->out, "<circle cx='%.1f' cy='%.1f' r='3.5'><title>", x,
            y_of(chart, estimate->mean));
    markup(chart->out, "$: $ ($ to $)</title></circle>\n", chart->experiment->arms[arm].name,
           show(estimate->mean).text, show(estimate->low).text, show(estimate->high).text);
}

/* A point without a figure leaves a gap in the line. */
static void write_curve(const struct chart *chart, size_t arm)
{
    fprintf(chart->out, "<g class='arm%zu'><path class='curve' d='", arm % CHART_COLOURS);
    bool joined = false;
    for (size_t point = 0; point < chart->experiment->point_count; point++) {
        double mean = estimate_at(chart, point, arm)->mean;
        if (isfinite(mean))
            fprintf(chart->out, "%c%.1f %.1f", joined ? 'L' : 'M', x_of(chart, point, arm),
                    y_of(chart, mean));
        joined = isfinite(mean);
    }
    fputs("'/>\n", chart->out);
    for (size_t point = 0; point < chart->experiment->point_count; point++) {
        if (isfinite(estimate_at(chart, point, arm)->mean))
            write_mark(chart, point, arm);
    }
    fputs("</g>\n", chart->out);
}

static void write_run(const struct chart *chart, const struct run *run)
{
    double along = ((double)run->round - 0.5) / (double)chart->experiment->rounds - 0.5;
    double x = centre_of(chart, run->point) + along * slot_width(chart) * RUNS_SPREAD;
    double value = run->values[chart->metric];
    fprintf(chart->out, "<rect class='run arm%zu' x='%.1f' y='%.1f' width='5' height='5'><title>",
            run->arm % CHART_COLOURS, x - 2.5, y_of(chart, value) - 2.5);
    markup(chart->out, "$: $</title></rect>\n", run_title(chart->experiment, run).text,
           measured_number(value).text);
}

void chart_write(FILE *out, const struct experiment *experiment, size_t metric,
                 enum chart_kind kind)
{
    struct chart chart = {out, experiment, metric, kind, .first_arm = kind == CHART_RATIOS};
    choose_scale(&chart);
    fprintf(out, "<svg viewBox='0 0 %d %d' role='img' aria-label='%s, as in the tables below'>\n",
            WIDTH, HEIGHT, kind == CHART_RATIOS ? "Ratios" : "Values");
    write_axes(&chart);
    for (size_t arm = chart.first_arm; kind != CHART_RUNS && arm < experiment->arm_count; arm++)
        write_curve(&chart, arm);
    for (size_t i = 0; kind == CHART_RUNS && i < experiment->run_count; i++) {
        if (run_counts_at(&experiment->runs[i], experiment->runs[i].point))
            write_run(&chart, &experiment->runs[i]);
    }
    fputs("</svg>\n", out);
}
