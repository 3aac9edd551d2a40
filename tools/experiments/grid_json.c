#include "tools/cli/text.h"
#include "tools/experiments/grid.h"
#include "tools/experiments/measured.h"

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
