#include "tools/cli/text.h"
#include "tools/experiments/ab_formats.h"
#include "tools/experiments/measured.h"

enum {
    FORMAT_VERSION = 1
};

static const char *const cost_keys[COST_COUNT] = {
    "wall_ns",        "cpu_ns",          "contended", "wait_ns", "switchable_wait_ns",
    "lwlock_wait_ns", "observed_wait_ns"};

static void put(json_t *object, const char *key, json_t *value)
{
    json_object_set_new(object, key, value);
}

/* Starts a row about one arm at one point, at the end of `list`. */
static json_t *add_row(json_t *list, const struct experiment *experiment, size_t point, size_t arm)
{
    json_t *row = json_object();
    put(row, "backend", text_json(experiment->arms[arm].name));
    put(row, "arm", count_json(arm));
    put(row, "point", text_json(experiment->points[point].value));
    json_array_append_new(list, row);
    return row;
}

static void put_costs(json_t *row, const double *costs)
{
    for (size_t cost = 0; cost < COST_COUNT; cost++)
        put(row, cost_keys[cost], measured_json(costs[cost]));
}

static void put_estimate(json_t *row, const char *key, const struct estimate *estimate)
{
    put(row, key, measured_json(estimate->mean));
    put(row, "ci_low", measured_json(estimate->low));
    put(row, "ci_high", measured_json(estimate->high));
    put(row, "rounds", count_json(estimate->count));
}

static void add_metric(json_t *arms, json_t *results, const struct experiment *experiment,
                       size_t index, size_t metric)
{
    const struct point *point = &experiment->points[index];
    const char *name = metric_name(&experiment->metrics[metric]);
    for (size_t arm = 0; arm < experiment->arm_count; arm++) {
        json_t *row = add_row(arms, experiment, index, arm);
        put(row, "metric", json_string(name));
        put_estimate(row, "value", &point->cells[arm].values[metric]);
        put_costs(row, point->cells[arm].costs);
        put(row, "worst_site", text_json(point->cells[arm].worst_site));
        put(row, "command", text_json(experiment->arms[arm].command));
    }
    for (size_t arm = 1; arm < experiment->arm_count; arm++) {
        const struct estimate *ratio = &point->cells[arm].ratios[metric];
        json_t *row = add_row(results, experiment, index, arm);
        put(row, "metric", json_string(name));
        put_estimate(row, "ratio", ratio);
        put(row, "verdict", json_string(verdict_names[estimate_verdict(ratio)]));
        put(row, "smallest_detectable", measured_json(estimate_resolution(ratio)));
        put(row, "lock_share", measured_json(point->lock_share));
    }
}

static void put_summaries(json_t *root, const struct experiment *experiment)
{
    json_t *results = json_array();
    json_t *arms = json_array();
    json_t *notes = json_array();
    for (size_t i = 0; i < experiment->point_count; i++) {
        for (size_t metric = 0; metric < experiment->metric_count; metric++)
            add_metric(arms, results, experiment, i, metric);
    }
    for (size_t i = 0; i < experiment->note_count; i++) {
        const struct remark *note = &experiment->notes[i];
        json_array_append_new(notes, json_pack("{so so}", "point",
                                               text_json(note->point ? note->point->value : NULL),
                                               "text", text_json(note->text)));
    }
    put(root, "results", results);
    put(root, "notes", notes);
    put(root, "arms", arms);
}

static json_t *runs_json(const struct experiment *experiment)
{
    json_t *runs = json_array();
    for (size_t i = 0; i < experiment->run_count; i++) {
        const struct run *run = &experiment->runs[i];
        json_t *row = add_row(runs, experiment, run->point, run->arm);
        put(row, "round", count_json(run->round));
        put(row, "warmup", json_boolean(run->round == 0));
        put(row, "value", measured_json(run->values[0]));
        json_t *values = json_object();
        for (size_t metric = 0; metric < experiment->metric_count; metric++)
            put(values, metric_name(&experiment->metrics[metric]),
                measured_json(run->values[metric]));
        put(row, "values", values);
        put_costs(row, run->costs);
        put(row, "error", text_json(run->problem));
        put(row, "output", text_json(run->output));
    }
    return runs;
}

static json_t *put_metric(json_t *object, const struct metric *metric)
{
    put(object, "metric", json_string(metric_name(metric)));
    put(object, "pattern", text_json(metric->kind == METRIC_PATTERN ? metric->pattern : NULL));
    put(object, "lower_is_better", json_boolean(metric->lower_is_better));
    return object;
}

void experiment_write_json(FILE *out, const struct experiment *experiment)
{
    json_t *command = json_array();
    for (char **word = experiment->command; *word; word++)
        json_array_append_new(command, text_json(*word));
    json_t *root = json_object();
    put(root, "format", json_integer(FORMAT_VERSION));
    put(root, "command", command);
    put(root, "target", text_json(experiment->target));
    put(root, "baseline", text_json(experiment->arms[0].name));
    put(root, "sweep", text_json(experiment->variable));
    put_metric(root, &experiment->metrics[0]);
    json_t *metrics = json_array();
    for (size_t i = 0; i < experiment->metric_count; i++)
        json_array_append_new(metrics, put_metric(json_object(), &experiment->metrics[i]));
    put(root, "metrics", metrics);
    put(root, "rounds", count_json(experiment->rounds));
    put(root, "comparisons", count_json(experiment_comparisons(experiment)));
    put(root, "seed", count_json(experiment->seed));
    put(root, "cut_short", json_boolean(experiment->cut_short));
    put(root, "busy_share", measured_json(experiment->busy_share));
    put_summaries(root, experiment);
    put(root, "runs", runs_json(experiment));
    text_write_json(out, root);
}
