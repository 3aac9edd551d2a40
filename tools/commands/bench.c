#include <math.h>

#include "tools/cli/output.h"
#include "tools/commands/commands.h"
#include "tools/experiments/grid.h"

static bool has_readings(const struct grid *grid)
{
    for (size_t i = 0; i < grid->setting_count; i++) {
        for (size_t row = 0; row < grid->settings[i].row_count; row++) {
            if (!isnan(grid->settings[i].rows[row].readings[READING_THROUGHPUT]))
                return true;
        }
    }
    return false;
}

static int run(const struct arguments *arguments)
{
    static void (*const writers[])(FILE *, const struct grid *) = {grid_write_text, grid_write_json,
                                                                   grid_write_csv};
    size_t format =
        argument_choice(arguments, "format", (const char *const[]){"text", "json", "csv", NULL});
    const char *path = argument_text(arguments, "output");
    struct grid grid;
    grid_plan(&grid, arguments);
    bool done = output_possible(path) && grid_measure(&grid);
    struct output output;
    if (has_readings(&grid) && output_open(&output, path)) {
        writers[format](output.stream, &grid);
        done &= output_close(&output);
    } else {
        done = false;
    }
    grid_free(&grid);
    return done ? EXIT_DONE : EXIT_FAILED;
}

const struct command bench_command = {
    .name = "bench",
    .synopsis = "[-b BACKEND]... [OPTION...]",
    .summary = "measure the backends on this machine with a synthetic load",
    .details =
        "Runs every combination of the lists, whose values are separated by commas, through\n"
        "the preloaded library. The defaults take about half a minute. `refcount` adds a\n"
        "row with no lock, only a compare-and-swap: what removing the lock would give.\n",
    .examples = "  spinshim bench\n"
                "  spinshim bench -b stock -b adaptive --threads 2,8,64 --inside 20,1000\n"
                "  spinshim bench -b ttas:acquire=swap -b ttas:acquire=cas --lock s_lock "
                "--processes 2,32\n",
    .options =
        (const struct command_option[]){
            {"backend", 'b', "BACKEND", "may be repeated; stock is no preload (stock and all)"},
            {"workload", 'w', "LIST", "section, refcount, uncontended (section,refcount)"},
            {"lock", 'l', "LIST", "mutex, adaptive-mutex, spin, rwlock, s_lock (mutex)"},
            {"threads", 't', "LIST", "counts of threads (one and four to a CPU)"},
            {"processes", 'p', "LIST", "counts of processes"},
            {"inside", 0, "LIST", "nanoseconds of work with the lock or reference held (20)"},
            {"outside", 0, "LIST", "nanoseconds of work in between (20)"},
            {"reads", 0, "PERCENT", "an rwlock's share of readers (80)"},
            {"time", 0, "TIME", "the length of a pass (100ms)"},
            {"rounds", 'r', "N", "runs of each combination (3)"},
            {"format", 'f', "FORMAT", "text, json or csv"},
            {"output", 'o', "FILE", "write here and not to stdout"},
            {"quiet", 'q', NULL, "no progress"},
            {0}},
    .run = run,
};
