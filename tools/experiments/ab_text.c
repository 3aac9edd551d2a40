#include <math.h>
#include <string.h>

#include "tools/cli/text.h"
#include "tools/experiments/ab_formats.h"
#include "tools/experiments/ab_wording.h"
#include "tools/experiments/measured.h"

enum {
    LINE_WIDTH = 100,
    PLOT_WIDTH = 60
};

static void write_paragraph(FILE *out, const char *text)
{
    struct safe_text safe = text_terminal(text);
    const char *rest = safe.text;
    for (const char *gap; strlen(rest) > LINE_WIDTH && (gap = memrchr(rest, ' ', LINE_WIDTH));
         rest = gap + 1)
        fprintf(out, "%.*s\n", (int)(gap - rest), rest);
    fprintf(out, "%s\n", rest);
}

/* Returns whether there were any. */
static bool write_notes(FILE *out, const struct experiment *experiment, const struct point *point)
{
    bool any = false;
    for (size_t i = 0; i < experiment->note_count; i++) {
        if (experiment->notes[i].point == point) {
            write_paragraph(out, experiment->notes[i].text);
            any = true;
        }
    }
    return any;
}

/* A line for each arm, on one scale. It shows what a mean hides: an outlier, or two clusters. */
static void write_plot(FILE *out, const struct experiment *experiment, size_t point, size_t metric)
{
    const struct run *end = experiment->runs + experiment->run_count;
    double low = NAN;
    double high = NAN;
    for (const struct run *run = experiment->runs; run < end; run++) {
        if (run_counts_at(run, point)) {
            low = fmin(low, run->values[metric]);
            high = fmax(high, run->values[metric]);
        }
    }
    if (!(high > low))
        return;
    struct table table = table_start("ll", "");
    struct unit_text left = measured_number(low);
    table_cell(&table, "each run");
    table_cell(&table, "%s%*s", left.text, PLOT_WIDTH + 2 - (int)strlen(left.text),
               measured_number(high).text);
    for (size_t arm = 0; arm < experiment->arm_count; arm++) {
        static const char marks[] = " o23456789#";
        char line[PLOT_WIDTH + 1] = "";
        memset(line, ' ', PLOT_WIDTH);
        for (const struct run *run = experiment->runs; run < end; run++) {
            if (!run_counts_at(run, point) || run->arm != arm)
                continue;
            char *at = line + lround((run->values[metric] - low) / (high - low) * (PLOT_WIDTH - 1));
            const char *next = strchr(marks, *at) + 1;
            if (*next)
                *at = *next;
        }
        table_cell(&table, "%s", experiment->arms[arm].name);
        table_cell(&table, "|%s|", line);
    }
    table_finish(&table, out, "  ");
    fputc('\n', out);
}

static void write_point(FILE *out, const struct experiment *experiment, size_t index)
{
    const struct point *point = &experiment->points[index];
    fputc('\n', out);
    if (point->value)
        write_paragraph(out, point->label);
    for (size_t metric = 0; metric < experiment->metric_count; metric++) {
        struct table table = arms_table(experiment, point, metric);
        table_finish(&table, out, "  ");
        fputc('\n', out);
        write_plot(out, experiment, index, metric);
    }
    for (size_t arm = 1; arm < experiment->arm_count; arm++) {
        for (size_t metric = 0; metric < experiment->metric_count; metric++)
            write_paragraph(out, verdict_phrase(experiment, point, arm, metric).text);
    }
    (void)write_notes(out, experiment, point);
}

void experiment_write_text(FILE *out, const struct experiment *experiment)
{
    for (size_t arm = 0; arm < command_count(experiment); arm++)
        fprintf(out, "%s\n", text_terminal(command_phrase(experiment, arm).text).text);
    write_paragraph(out, design_phrase(experiment).text);
    for (size_t i = 0; i < experiment->point_count; i++)
        write_point(out, experiment, i);
    fputc('\n', out);
    const bool noted = write_notes(out, experiment, NULL);
    for (size_t i = 0; i < experiment->run_count; i++) {
        const struct run *run = &experiment->runs[i];
        if (run->problem)
            fprintf(out, "  %s: %s\n", text_terminal(run_title(experiment, run).text).text,
                    text_terminal(run->problem).text);
    }
    if (noted)
        fputc('\n', out);
    write_paragraph(out, method_phrase(experiment).text);
}
