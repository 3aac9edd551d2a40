/* One page that needs no script and no other file. */
#include "tools/cli/text.h"
#include "tools/experiments/ab_formats.h"
#include "tools/experiments/ab_wording.h"

static const char head[] =
    "<!DOCTYPE html>\n<html lang='en'>\n<meta charset='utf-8'>\n"
    "<meta name='viewport' content='width=device-width, initial-scale=1'>\n"
    "<meta http-equiv='Content-Security-Policy' "
    "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
    "<title>spinshim ab</title>\n<style>\n"
    ":root { color-scheme: light dark; --faint: #8884; }\n"
    "body { font: 15px/1.5 system-ui, sans-serif; max-width: 1080px; margin: 2em auto; "
    "padding: 0 1em; overflow-wrap: anywhere; }\n"
    "h1 { font-size: 1.5em; } h2 { font-size: 1.15em; margin: 1.6em 0 .4em; }\n"
    "p { margin: .4em 0; }\n"
    "pre { background: #8882; padding: .6em .8em; border-radius: 4px; white-space: pre-wrap; }\n"
    ".note { border-left: 3px solid #d98e04; padding-left: .7em; }\n"
    ".method { opacity: .7; margin-top: 2em; }\n"
    ".charts { display: flex; flex-wrap: wrap; gap: 1em 2em; }\n"
    "figure { flex: 1 1 320px; margin: 0; } figcaption { font-weight: 600; margin: .5em 0; }\n"
    ".legend { margin-top: 1.2em; } .legend span { margin-right: 1.4em; font-weight: 600; }\n"
    ".legend span::before { content: '\\25cf\\a0'; }\n"
    "svg text { font-size: 16px; fill: currentColor; } circle, rect { fill: currentColor; }\n"
    "path { fill: none; stroke: currentColor; } .curve { stroke-width: 2; }\n"
    ".grid { stroke: var(--faint); } .level { stroke-dasharray: 5 4; }\n"
    ".table { overflow-x: auto; margin-bottom: .8em; }\n"
    "table { border-collapse: collapse; width: 100%; white-space: nowrap; "
    "font-variant-numeric: tabular-nums; }\n"
    "th, td { padding: .25em .7em; border-bottom: 1px solid var(--faint); }\n"
    ".l { text-align: left; } .r { text-align: right; }\n"
    ".better { color: #1a9150; font-weight: 600; } .worse { color: #d6453d; font-weight: 600; }\n";

/* The baseline is grey. All of them can be read on white and on black. */
static const char *const colours[CHART_COLOURS] = {"#7d8590", "#1f7fd0", "#e06c00", "#009e73",
                                                   "#c85a9b", "#8a63d2", "#b59a00", "#22a7b8",
                                                   "#d6453d", "#9c6b4a"};

static void write_element(FILE *out, const char *tag, const char *class, const char *text)
{
    fprintf(out, "<%s%s%s%s>", tag, class ? " class='" : "", class ? class : "", class ? "'" : "");
    text_write_html(out, text);
    fprintf(out, "</%s>\n", tag);
}

static void write_notes(FILE *out, const struct note_list *notes)
{
    for (size_t i = 0; i < notes->count; i++)
        write_element(out, "p", "note", notes->texts[i]);
}

static void write_legend(FILE *out, const struct experiment *experiment)
{
    fputs("<p class='legend'>", out);
    for (size_t arm = 0; arm < experiment->arm_count; arm++) {
        char class[16];
        snprintf(class, sizeof class, "arm%zu", arm % CHART_COLOURS);
        write_element(out, "span", class, experiment->arms[arm].name);
    }
    fputs("</p>\n", out);
}

static void write_charts(FILE *out, const struct experiment *experiment, size_t metric)
{
    static const char *const captions[] = {[CHART_VALUES] = ", with 95% intervals",
                                           [CHART_RATIOS] = " as a ratio; higher is better",
                                           [CHART_RUNS] = " in each run"};
    fputs("<div class='charts'>\n", out);
    for (enum chart_kind kind = CHART_VALUES; kind <= CHART_RUNS; kind++) {
        fputs("<figure><figcaption>", out);
        text_write_html(out, metric_name(&experiment->metrics[metric]));
        fprintf(out, "%s</figcaption>\n", captions[kind]);
        chart_write(out, experiment, metric, kind);
        fputs("</figure>\n", out);
    }
    fputs("</div>\n", out);
}

static void write_table(FILE *out, const struct experiment *experiment, const struct point *point,
                        size_t metric)
{
    fputs("<div class='table'><table>\n<tr>", out);
    for (enum column column = 0; column < column_count(metric); column++)
        write_element(out, "th", (char[]){COLUMN_ALIGNMENT[column], '\0'},
                      column_heading(experiment, metric, column));
    for (size_t arm = 0; arm < experiment->arm_count; arm++) {
        const char *verdict = verdict_names[estimate_verdict(&point->cells[arm].ratios[metric])];
        fputs("</tr>\n<tr>", out);
        for (enum column column = 0; column < column_count(metric); column++) {
            char class[32];
            snprintf(class, sizeof class, "%c %s", COLUMN_ALIGNMENT[column],
                     column == COLUMN_VERDICT ? verdict : "");
            write_element(out, "td", class,
                          column_text(experiment, point, arm, metric, column).text);
        }
    }
    fputs("</tr>\n</table></div>\n", out);
    for (size_t arm = 1; arm < experiment->arm_count; arm++)
        write_element(out, "p", NULL, verdict_phrase(experiment, point, arm, metric).text);
}

static void write_point(FILE *out, const struct experiment *experiment, const struct point *point)
{
    write_element(out, "h2", NULL, point->value ? point->label : "Results");
    for (size_t metric = 0; metric < experiment->metric_count; metric++)
        write_table(out, experiment, point, metric);
    write_notes(out, &point->notes);
}

static void write_failures(FILE *out, const struct experiment *experiment)
{
    if (experiment->failure_count > 0)
        write_element(out, "h2", NULL, "Failed runs");
    for (size_t i = 0; i < experiment->run_count; i++) {
        const struct run *run = &experiment->runs[i];
        if (!run->problem)
            continue;
        fputs("<details><summary>", out);
        text_write_html(out, run_title(experiment, run).text);
        fputs(": ", out);
        text_write_html(out, run->problem);
        fputs("</summary>\n", out);
        write_element(out, "pre", NULL, run->output[0] ? run->output : "(no output)");
        fputs("</details>\n", out);
    }
}

void experiment_write_html(FILE *out, const struct experiment *experiment)
{
    fputs(head, out);
    for (unsigned i = 0; i < CHART_COLOURS; i++)
        fprintf(out, ".arm%u { color: %s; }\n", i, colours[i]);
    fputs("</style>\n<h1>spinshim ab</h1>\n", out);
    write_element(out, "pre", NULL, command_phrase(experiment).text);
    write_element(out, "p", NULL, design_phrase(experiment).text);
    write_notes(out, &experiment->notes);
    write_legend(out, experiment);
    for (size_t metric = 0; metric < experiment->metric_count; metric++)
        write_charts(out, experiment, metric);
    for (size_t i = 0; i < experiment->point_count; i++)
        write_point(out, experiment, &experiment->points[i]);
    write_failures(out, experiment);
    write_element(out, "p", "method", method_phrase(experiment).text);
    fputs("</html>\n", out);
}
