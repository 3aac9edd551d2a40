#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "tools/cli/table.h"
#include "tools/experiments/grid.h"
#include "tools/experiments/measured.h"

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
