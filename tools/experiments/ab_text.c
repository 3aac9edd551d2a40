#include <string.h>

#include "tools/cli/table.h"
#include "tools/cli/text.h"
#include "tools/experiments/ab_formats.h"
#include "tools/experiments/ab_wording.h"

enum {
    LINE_WIDTH = 100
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

static void write_notes(FILE *out, const struct note_list *notes)
{
    for (size_t i = 0; i < notes->count; i++)
        write_paragraph(out, notes->texts[i]);
}

static void write_point(FILE *out, const struct experiment *experiment, const struct point *point)
{
    fputc('\n', out);
    if (point->value)
        write_paragraph(out, point->label);
    struct table table = table_start(COLUMN_ALIGNMENT, "");
    for (enum column column = 0; column < COLUMN_COUNT; column++)
        table_cell(&table, "%s", column_heading(experiment, column));
    for (size_t arm = 0; arm < experiment->arm_count; arm++) {
        for (enum column column = 0; column < COLUMN_COUNT; column++)
            table_cell(&table, "%s", column_text(experiment, point, arm, column).text);
    }
    table_finish(&table, out, "  ");
    fputc('\n', out);
    for (size_t arm = 1; arm < experiment->arm_count; arm++)
        write_paragraph(out, verdict_phrase(experiment, point, arm).text);
    write_notes(out, &point->notes);
}

void experiment_write_text(FILE *out, const struct experiment *experiment)
{
    fprintf(out, "Command: %s\n", text_terminal(command_phrase(experiment).text).text);
    write_paragraph(out, design_phrase(experiment).text);
    for (size_t i = 0; i < experiment->point_count; i++)
        write_point(out, experiment, &experiment->points[i]);
    fputc('\n', out);
    write_notes(out, &experiment->notes);
    for (size_t i = 0; i < experiment->run_count; i++) {
        const struct run *run = &experiment->runs[i];
        if (run->problem)
            fprintf(out, "  %s: %s\n", text_terminal(run_title(experiment, run).text).text,
                    text_terminal(run->problem).text);
    }
    if (experiment->notes.count > 0)
        fputc('\n', out);
    write_paragraph(out, method_phrase(experiment).text);
}
