/* A row for each point and a column for each arm, ready to plot. Verdicts and waits follow. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tools/cli/memory.h"
#include "tools/cli/text.h"
#include "tools/experiments/ab_formats.h"
#include "tools/experiments/measured.h"

/* Readers go by the headings, so a backend that is named again is numbered. */
static void write_heading(FILE *out, const struct experiment *experiment, size_t arm,
                          const struct metric *metric, const char *suffix)
{
    const struct arm *arms = experiment->arms;
    size_t number = 1;
    for (size_t earlier = 0; earlier < arm; earlier++)
        number += strcmp(arms[earlier].name, arms[arm].name) == 0;
    char *name =
        number > 1 ? format_text("%s #%zu", arms[arm].name, number) : copy_text(arms[arm].name);
    bool several = metric && experiment->metric_count > 1;
    char *heading = format_text("%s%s%s%s", name, several ? " " : "",
                                several ? metric_name(metric) : "", suffix);
    fputc(',', out);
    text_write_csv(out, heading);
    free(heading);
    free(name);
}

static void write_headings(FILE *out, const struct experiment *experiment,
                           const struct metric *metric)
{
    static const char *const suffixes[] = {" ratio", " ci_low", " ci_high", " verdict"};
    for (size_t arm = 0; arm < experiment->arm_count; arm++)
        write_heading(out, experiment, arm, metric, "");
    for (size_t arm = 1; arm < experiment->arm_count; arm++) {
        for (size_t i = 0; i < COUNT_OF(suffixes); i++)
            write_heading(out, experiment, arm, metric, suffixes[i]);
    }
}

static void write_cells(FILE *out, const struct cell *cells, size_t count, size_t metric)
{
    for (size_t arm = 0; arm < count; arm++)
        measured_write_csv(out, cells[arm].values[metric].mean);
    for (size_t arm = 1; arm < count; arm++) {
        const struct estimate *ratio = &cells[arm].ratios[metric];
        measured_write_csv(out, ratio->mean);
        measured_write_csv(out, ratio->low);
        measured_write_csv(out, ratio->high);
        fprintf(out, ",%s", verdict_names[estimate_verdict(ratio)]);
    }
}

void experiment_write_csv(FILE *out, const struct experiment *experiment)
{
    text_write_csv(out, experiment->variable ? experiment->variable : "point");
    for (size_t metric = 0; metric < experiment->metric_count; metric++)
        write_headings(out, experiment, &experiment->metrics[metric]);
    for (size_t arm = 0; arm < experiment->arm_count; arm++) {
        write_heading(out, experiment, arm, NULL, " contended");
        write_heading(out, experiment, arm, NULL, " wait_ns");
    }
    fputc('\n', out);
    for (size_t i = 0; i < experiment->point_count; i++) {
        const struct point *point = &experiment->points[i];
        text_write_csv(out, point->value ? point->value : "1");
        for (size_t metric = 0; metric < experiment->metric_count; metric++)
            write_cells(out, point->cells, experiment->arm_count, metric);
        for (size_t arm = 0; arm < experiment->arm_count; arm++) {
            measured_write_csv(out, point->cells[arm].costs[COST_WAITS]);
            measured_write_csv(out, round(point->cells[arm].costs[COST_WAIT_NS]));
        }
        fputc('\n', out);
    }
}
