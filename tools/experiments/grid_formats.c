#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "tools/cli/table.h"
#include "tools/cli/text.h"
#include "tools/experiments/grid.h"
#include "tools/experiments/measured.h"

static const char *const reading_keys[READING_COUNT] = {
    "ops_per_second", "ratio", "fairness", "p99_ns", "max_ns", "cpu_ns", "cpu_ns_per_op"};

static void write_title(FILE *out, const struct grid *grid, const struct setting *setting)
{
    fprintf(out, "%s", setting->lock);
    if (setting_is_uncontended(setting)) {
        fprintf(out, ", uncontended lock and unlock in a %s process\n",
                setting->processes ? "single-threaded" : "threaded");
        return;
    }
    bool refcount = strcmp(setting->workload, "refcount") == 0;
    if (refcount)
        fputs(" around a reference count", out);
    else if (strcmp(setting->lock, "rwlock") == 0)
        fprintf(out, " with %" PRIu64 "%% readers", grid->read_percent);
    fprintf(out, ", %" PRIu32 " %s%s, %s %s, %s between\n", setting->workers,
            setting->processes ? "process" : "thread",
            setting->processes && setting->workers > 1 ? "es" : plural(setting->workers),
            human_time(setting->inside_ns).text, refcount ? "with a reference" : "inside",
            human_time(setting->outside_ns).text);
}

static void add_row(struct table *table, const struct grid_row *row)
{
    const double *readings = row->readings;
    double per_operation = readings[READING_CPU_PER_OPERATION_NS];
    table_cell(table, "%s", row->arm.name);
    table_cell(table, "%s", measured_number(readings[READING_THROUGHPUT]).text);
    for (enum reading reading = READING_RATIO; reading <= READING_FAIRNESS; reading++) {
        if (isnan(readings[reading]))
            table_cell(table, "-");
        else
            table_cell(table, "%.2f", readings[reading]);
    }
    table_cell(table, "%s", measured_time(readings[READING_P99_NS]).text);
    table_cell(table, "%s", measured_time(readings[READING_LONGEST_NS]).text);
    table_cell(table, "%s", measured_time(readings[READING_CPU_NS]).text);
    if (per_operation < 100)
        table_cell(table, "%.1f ns", per_operation);
    else
        table_cell(table, "%s", measured_time(per_operation).text);
}

void grid_write_text(FILE *out, const struct grid *grid)
{
    for (size_t i = 0; i < grid->setting_count; i++) {
        const struct setting *setting = &grid->settings[i];
        write_title(out, grid, setting);
        struct table table = table_start(
            "lrrrrrrr", "backend|ops/s|ratio|fairness|p99 wait|longest wait|CPU time|CPU/op");
        for (size_t row = 0; row < setting->row_count; row++)
            add_row(&table, &setting->rows[row]);
        table_finish(&table, out, "  ");
        fputc('\n', out);
    }
    fprintf(out,
            "Medians of %zu round%s of %s on %u CPU%s; ratios are to the first row. Fairness is 1 "
            "when all\nworkers got equal turns. Waits come from a second pass and include one "
            "reading of the clock.\n",
            grid->finished_rounds, plural(grid->finished_rounds),
            human_time(grid->pass_ms * 1000000).text, grid->cpus, plural(grid->cpus));
}

static void put_readings(json_t *object, const double *readings)
{
    for (size_t reading = 0; reading < READING_COUNT; reading++)
        json_object_set_new(object, reading_keys[reading], measured_json(readings[reading]));
}

static json_t *row_json(const struct grid *grid, const struct setting *setting,
                        const struct grid_row *row)
{
    json_t *object = json_pack(
        "{so ss ss ss so so so}", "backend", text_json(row->arm.name), "workload",
        setting->workload, "lock", setting->lock, "mode",
        setting->processes ? "processes" : "threads", "workers", count_json(setting->workers),
        "inside_ns", count_json(setting->inside_ns), "outside_ns", count_json(setting->outside_ns));
    put_readings(object, row->readings);
    json_t *runs = json_array();
    for (size_t round = 0; round < grid->rounds; round++) {
        json_t *run = json_object();
        put_readings(run, &row->samples[round * READING_COUNT]);
        json_array_append_new(runs, run);
    }
    json_object_set_new(object, "runs", runs);
    return object;
}

void grid_write_json(FILE *out, const struct grid *grid)
{
    json_t *results = json_array();
    for (size_t i = 0; i < grid->setting_count; i++) {
        const struct setting *setting = &grid->settings[i];
        for (size_t row = 0; row < setting->row_count; row++)
            json_array_append_new(results, row_json(grid, setting, &setting->rows[row]));
    }
    text_write_json(out, json_pack("{si so so so so so}", "format", 1, "cpus",
                                   count_json(grid->cpus), "rounds", count_json(grid->rounds),
                                   "pass_ms", count_json(grid->pass_ms), "read_percent",
                                   count_json(grid->read_percent), "results", results));
}

void grid_write_csv(FILE *out, const struct grid *grid)
{
    fputs("backend,workload,lock,mode,workers,inside_ns,outside_ns", out);
    for (size_t reading = 0; reading < READING_COUNT; reading++)
        fprintf(out, ",%s", reading_keys[reading]);
    fputc('\n', out);
    for (size_t i = 0; i < grid->setting_count; i++) {
        const struct setting *setting = &grid->settings[i];
        for (size_t row = 0; row < setting->row_count; row++) {
            text_write_csv(out, setting->rows[row].arm.name);
            fprintf(out, ",%s,%s,%s,%" PRIu32 ",%" PRIu32 ",%" PRIu32, setting->workload,
                    setting->lock, setting->processes ? "processes" : "threads", setting->workers,
                    setting->inside_ns, setting->outside_ns);
            for (size_t reading = 0; reading < READING_COUNT; reading++)
                measured_write_csv(out, setting->rows[row].readings[reading]);
            fputc('\n', out);
        }
    }
}
