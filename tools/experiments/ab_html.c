#include "tools/cli/units.h"
#include "tools/experiments/ab_formats.h"
#include "tools/experiments/ab_wording.h"
#include "tools/show/html_page.h"

static void write_notes(FILE *out, const struct note_list *notes)
{
    for (size_t i = 0; i < notes->count; i++)
        markup(out, "<p class='note'>$</p>\n", notes->texts[i]);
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

static const char *alignment(enum column column)
{
    return COLUMN_ALIGNMENT[column] == 'r' ? "number" : "name";
}

static void write_table(FILE *out, const struct experiment *experiment, const struct point *point,
                        size_t metric)
{
    markup(out, "<div class='table'><table>\n<tr>");
    for (enum column column = 0; column < column_count(metric); column++)
        markup(out, "<th class='$'>$", alignment(column),
               column_heading(experiment, metric, column));
    for (size_t arm = 0; arm < experiment->arm_count; arm++) {
        const char *verdict = verdict_names[estimate_verdict(&point->cells[arm].ratios[metric])];
        markup(out, "\n<tr>");
        for (enum column column = 0; column < column_count(metric); column++)
            markup(out, "<td class='$'>$", column == COLUMN_VERDICT ? verdict : alignment(column),
                   column_text(experiment, point, arm, metric, column).text);
    }
    markup(out, "\n</table></div>\n");
    for (size_t arm = 1; arm < experiment->arm_count; arm++)
        markup(out, "<p>$</p>\n", verdict_phrase(experiment, point, arm, metric).text);
}

static void write_point(FILE *out, const struct experiment *experiment, const struct point *point)
{
    markup(out, "<h2>$</h2>\n", point->value ? point->label : "Results");
    for (size_t metric = 0; metric < experiment->metric_count; metric++)
        write_table(out, experiment, point, metric);
    write_notes(out, &point->notes);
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
    markup(out, "<pre>$</pre>\n<p>$</p>\n", command_phrase(experiment).text,
           design_phrase(experiment).text);
    write_notes(out, &experiment->notes);
    write_legend(out, experiment);
    for (size_t metric = 0; metric < experiment->metric_count; metric++)
        write_charts(out, experiment, metric);
    for (size_t i = 0; i < experiment->point_count; i++)
        write_point(out, experiment, &experiment->points[i]);
    write_failures(out, experiment);
    markup(out, "<p class='method'>$</p>\n", method_phrase(experiment).text);
    page_end(out);
}
