#include "tools/experiments/ab_wording.h"

#include <math.h>
#include <string.h>

#include "backends/words.h"
#include "tools/experiments/measured.h"

#define SAY(phrase, ...) text_append((phrase).text, sizeof(phrase).text, __VA_ARGS__)
#define SHELL_SAFE "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=:,./@%{}"

enum {
    PATTERNS_SHOWN = 240 /* bytes, which all the metrics share */
};

struct phrase run_title(const struct experiment *experiment, const struct run *run)
{
    struct phrase title = {""};
    SAY(title, "%s, ", experiment->arms[run->arm].name);
    if (experiment->variable)
        SAY(title, "%s, ", experiment->points[run->point].label);
    if (run->round > 0)
        SAY(title, "round %zu", run->round);
    else
        SAY(title, "warm-up");
    return title;
}

struct phrase command_phrase(const struct experiment *experiment, size_t arm)
{
    struct phrase line = {""};
    if (compares_commands(experiment))
        SAY(line, "%s: %s", experiment->arms[arm].name, experiment->arms[arm].command);
    else
        SAY(line, "Command:");
    for (char **word = experiment->command; *word; word++) {
        const char *quote = **word && !(*word)[strspn(*word, SHELL_SAFE)] ? "" : "'";
        SAY(line, " %s", quote);
        for (const char *letter = *word; *letter; letter++)
            SAY(line, "%c%s", *letter, *letter == '\'' ? "\\''" : "");
        SAY(line, "%s", quote);
    }
    if (strlen(line.text) == sizeof line.text - 1)
        memcpy(line.text + sizeof line.text - sizeof "...", "...", sizeof "...");
    return line;
}

struct phrase design_phrase(const struct experiment *experiment)
{
    struct phrase design = {""};
    SAY(design, "Metric%s: ", plural(experiment->metric_count));
    for (size_t i = 0; i < experiment->metric_count; i++) {
        const struct metric *metric = &experiment->metrics[i];
        if (experiment->metric_count > 1)
            SAY(design, "%s%s is ", i ? "; " : "", metric->name);
        if (metric->kind == METRIC_PATTERN)
            SAY(design, "what '%.*s' captures", PATTERNS_SHOWN / (int)experiment->metric_count,
                metric->pattern);
        else
            SAY(design, "%s", metric->kind == METRIC_TPS ? "pgbench's tps" : "wall time");
        SAY(design, ", %s is better", metric->lower_is_better ? "lower" : "higher");
    }
    SAY(design, ". %zu rounds", experiment->rounds);
    if (compares_commands(experiment) && experiment->switches)
        SAY(design, " under %s",
            experiment->arms[0].stock ? "stock" : arm_rule(&experiment->arms[0]).text);
    if (experiment->target)
        SAY(design, " on the running target %.200s (pid %d)", experiment->target,
            experiment->target_pid);
    SAY(design, ".");
    return design;
}

struct phrase method_phrase(const struct experiment *experiment)
{
    struct phrase method = {""};
    size_t comparisons = experiment_comparisons(experiment);
    SAY(method, "A ratio above 1 is better. Intervals: paired t on log ratios");
    if (comparisons > 1)
        SAY(method, ", Bonferroni-corrected for %zu comparisons", comparisons);
    SAY(method, ". Waits and times are the %s's, per run.",
        experiment->target ? "target" : "command");
    return method;
}

struct phrase verdict_phrase(const struct experiment *experiment, const struct point *point,
                             size_t arm, size_t metric)
{
    const struct estimate *ratio = &point->cells[arm].ratios[metric];
    const char *name = experiment->arms[arm].name;
    const char *baseline = experiment->arms[0].name;
    enum verdict verdict = estimate_verdict(ratio);
    double resolution = estimate_resolution(ratio);
    struct phrase sentence = {""};
    if (experiment->metric_count > 1)
        SAY(sentence, "For %s, ", metric_name(&experiment->metrics[metric]));
    if (verdict != VERDICT_INCONCLUSIVE) {
        SAY(sentence, "%s is %s than %s: %sx.", name, verdict_names[verdict], baseline,
            measured_ratio(ratio->mean).text);
        return sentence;
    }
    SAY(sentence, "%s against %s is inconclusive: ", name, baseline);
    if (ratio->count < 2)
        SAY(sentence, "%s round finished for both.", ratio->count ? "only one" : "no");
    else if (resolution == 0)
        SAY(sentence, "they gave the same figure in every round.");
    else
        SAY(sentence, "the smallest difference that %zu rounds could have shown is %s%s.",
            ratio->count,
            resolution < 1 ? human_share(resolution, 1).text : measured_ratio(1 + resolution).text,
            resolution < 1 ? "" : "x");
    return sentence;
}

static void add_ratio(struct table *table, const struct estimate *ratio, bool baseline)
{
    table_cell(table, "%s", baseline ? "" : measured_ratio(ratio->mean).text);
    if (baseline || isnan(ratio->low))
        table_cell(table, "%s", "");
    else
        table_cell(table, "%s to %s", measured_ratio(ratio->low).text,
                   measured_ratio(ratio->high).text);
    table_cell(table, "%s", baseline ? "baseline" : verdict_names[estimate_verdict(ratio)]);
}

struct table arms_table(const struct experiment *experiment, const struct point *point,
                        size_t metric)
{
    struct phrase headings = {""};
    SAY(headings, "%s|%s|ratio|95%% interval|verdict%s",
        compares_commands(experiment) ? "arm" : "backend",
        metric_name(&experiment->metrics[metric]),
        metric == 0 ? "|waits|wait time|CPU time|rounds" : "");
    struct table table = table_start(metric == 0 ? "lrrllrrrr" : "lrrll", headings.text);
    for (size_t arm = 0; arm < experiment->arm_count; arm++) {
        const struct cell *cell = &point->cells[arm];
        table_cell(&table, "%s", experiment->arms[arm].name);
        table_cell(&table, "%s", measured_number(cell->values[metric].mean).text);
        add_ratio(&table, &cell->ratios[metric], arm == 0);
        if (metric > 0)
            continue;
        table_cell(&table, "%s", measured_number(cell->costs[COST_WAITS]).text);
        table_cell(&table, "%s", measured_time(cell->costs[COST_WAIT_NS]).text);
        table_cell(&table, "%s", measured_time(cell->costs[COST_CPU_NS]).text);
        table_cell(&table, "%zu", cell->values[metric].count);
    }
    return table;
}
