/* A row for each point and a column for each backend, ready to plot. The verdicts follow them. */
#include <stdlib.h>
#include <string.h>

#include "tools/cli/memory.h"
#include "tools/cli/text.h"
#include "tools/experiments/ab_formats.h"
#include "tools/experiments/measured.h"

/* A backend that is named again is numbered, since readers go by the headings. */
static void write_heading(FILE *out, const struct arm *arms, size_t arm, const char *suffix)
{
    size_t number = 1;
    for (size_t earlier = 0; earlier < arm; earlier++)
        number += strcmp(arms[earlier].name, arms[arm].name) == 0;
    char *heading = number > 1 ? format_text("%s #%zu%s", arms[arm].name, number, suffix)
                               : format_text("%s%s", arms[arm].name, suffix);
    fputc(',', out);
    text_write_csv(out, heading);
    free(heading);
}

void experiment_write_csv(FILE *out, const struct experiment *experiment)
{
    static const char *const suffixes[] = {" ratio", " ci_low", " ci_high", " verdict"};
    text_write_csv(out, experiment->variable ? experiment->variable : "point");
    for (size_t arm = 0; arm < experiment->arm_count; arm++)
        write_heading(out, experiment->arms, arm, "");
    for (size_t arm = 1; arm < experiment->arm_count; arm++) {
        for (size_t i = 0; i < COUNT_OF(suffixes); i++)
            write_heading(out, experiment->arms, arm, suffixes[i]);
    }
    fputc('\n', out);
    for (size_t i = 0; i < experiment->point_count; i++) {
        const struct point *point = &experiment->points[i];
        text_write_csv(out, point->value ? point->value : "1");
        for (size_t arm = 0; arm < experiment->arm_count; arm++)
            measured_write_csv(out, point->cells[arm].value.mean);
        for (size_t arm = 1; arm < experiment->arm_count; arm++) {
            const struct estimate *ratio = &point->cells[arm].ratio;
            measured_write_csv(out, ratio->mean);
            measured_write_csv(out, ratio->low);
            measured_write_csv(out, ratio->high);
            fprintf(out, ",%s", verdict_names[estimate_verdict(ratio)]);
        }
        fputc('\n', out);
    }
}
