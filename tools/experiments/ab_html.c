#include <stdlib.h>
#include <string.h>

#include "tools/cli/units.h"
#include "tools/experiments/ab_formats.h"
#include "tools/experiments/ab_wording.h"
#include "tools/show/html_page.h"

enum {
    VERDICT_COLUMN = 4
};

static void write_notes(FILE *out, const struct experiment *experiment, const struct point *point)
{
    for (size_t i = 0; i < experiment->note_count; i++) {
        if (experiment->notes[i].point == point)
            markup(out, "<p class='note'>$</p>\n", experiment->notes[i].text);
    }
}

static void write_legend(FILE *out, const struct experiment *experiment)
{
    markup(out, "<p class='legend'>");
    for (size_t arm = 0; arm < experiment->arm_count; arm++)
        markup(out, "<span class='arm$'>$</span>\n", decimal(arm % CHART_COLOURS).text,
               experiment->arms[arm].name);
    markup(out, "</p>\n");
}

static void write_charts(FILE *out, const struct experiment *experiment, size_t metric)
{
    static const char *const captions[] = {[CHART_VALUES] = ", with 95% intervals",
                                           [CHART_RATIOS] = " as a ratio; higher is better",
                                           [CHART_RUNS] = " in each run"};
    markup(out, "<div class='charts'>\n");
    for (enum chart_kind kind = CHART_VALUES; kind <= CHART_RUNS; kind++) {
        markup(out, "<figure><figcaption>$$</figcaption>\n",
               metric_name(&experiment->metrics[metric]), captions[kind]);
        chart_write(out, experiment, metric, kind);
        markup(out, "</figure>\n");
    }
    markup(out, "</div>\n");
}

static void write_table(FILE *out, const struct experiment *experiment, const struct point *point,
                        size_t metric)
{
    struct table table = arms_table(experiment, point, metric);
    const size_t columns = strlen(table.alignment);
    markup(out, "<div class='table'><table>");
    for (size_t i = 0; i < table.count; i++) {
        const char *class = table.alignment[i % columns] == 'r' ? "number" : "name";
        if (i >= columns && i % columns == VERDICT_COLUMN)
            class = table.cells[i];
        markup(out, i % columns == 0 ? "\n<tr>" : "");
        markup(out, "<$ class='$'>$", i < columns ? "th" : "td", class, table.cells[i]);
        free(table.cells[i]);
    }
    free(table.cells);
    markup(out, "\n</table></div>\n");
    for (size_t arm = 1; arm < experiment->arm_count; arm++)
        markup(out, "<p>$</p>\n", verdict_phrase(experiment, point, arm, metric).text);
}

static void write_point(FILE *out, const struct experiment *experiment, const struct point *point)
{
    markup(out, "<h2>$</h2>\n", point->value ? point->label : "Results");
    for (size_t metric = 0; metric < experiment->metric_count; metric++)
        write_table(out, experiment, point, metric);
    write_notes(out, experiment, point);
}

static void write_failures(FILE *out, const struct experiment *experiment)
{
    if (experiment->failure_count > 0)
        markup(out, "<h2>Failed runs</h2>\n");
    for (size_t i = 0; i < experiment->run_count; i++) {
        const struct run *run = &experiment->runs[i];
        if (run->problem)
            markup(out, "<details><summary>$: $</summary>\n<pre>$</pre></details>\n",
                   run_title(experiment, run).text, run->problem,
                   run->output[0] ? run->output : "(no output)");
    }
}

void experiment_write_html(FILE *out, const struct experiment *experiment)
{
    page_begin(out, "Comparison");
    for (size_t arm = 0; arm < command_count(experiment); arm++)
        markup(out, "<pre>$</pre>\n", command_phrase(experiment, arm).text);
    markup(out, "<p>$</p>\n", design_phrase(experiment).text);
    write_notes(out, experiment, NULL);
    write_legend(out, experiment);
    for (size_t metric = 0; metric < experiment->metric_count; metric++)
        write_charts(out, experiment, metric);
    for (size_t i = 0; i < experiment->point_count; i++)
        write_point(out, experiment, &experiment->points[i]);
    write_failures(out, experiment);
    markup(out, "<p class='method'>$</p>\n", method_phrase(experiment).text);
    page_end(out);
}
