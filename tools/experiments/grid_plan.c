/* From the command line to a grid. */
#include <math.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "backends/words.h"
#include "bench/limits.h"
#include "tools/cli/memory.h"
#include "tools/cli/units.h"
#include "tools/experiments/grid.h"

enum {
    LIST_MAX = 64,
    PASS_MS_DEFAULT = 100,
    CROWDING = 4 /* threads to a CPU, so that holders get pre-empted */
};

static const char *const workloads[] = {"section", "refcount", "uncontended", NULL};
static const char *const locks[] = {"mutex", "adaptive-mutex", "spin", "rwlock", "s_lock", NULL};

/* Numbers, or indexes of names. */
struct list {
    uint32_t items[LIST_MAX];
    size_t count;
};

struct axes {
    struct list workloads;
    struct list locks;
    struct list workers[2]; /* threads, processes */
    struct list inside;
    struct list outside;
};

bool setting_is_uncontended(const struct setting *setting)
{
    return strcmp(setting->workload, "uncontended") == 0;
}

static uint32_t read_name(const char *option, struct word word, const char *const names[])
{
    char choices[ERROR_MAX] = "";
    for (uint32_t i = 0; names[i]; i++) {
        if (word_is(word, names[i]))
            return i;
        text_append(choices, sizeof choices, "%s%s", i ? ", " : "", names[i]);
    }
    usage_error("--%s has '%.*s'; choose from %s", option, WORD_ARGS(word), choices);
}

/* Without `names` the items are numbers from `least` to `most`. Repeats are dropped. */
static struct list read_list(const struct arguments *arguments, const char *option,
                             const char *fallback, const char *const names[], uint32_t least,
                             uint32_t most)
{
    struct list list = {0};
    const char *text = argument_text(arguments, option);
    struct word rest = word_of(text ? text : fallback);
    if (text && rest.length == 0)
        usage_error("--%s is empty", option);
    while (rest.length > 0) {
        struct word word = word_cut(&rest, ",");
        uint32_t item = names ? read_name(option, word, names) : 0;
        if (!names && (!word_number(word, most, &item) || item < least))
            usage_error("--%s has '%.*s'; give whole numbers from %u to %u, with commas between",
                        option, WORD_ARGS(word), least, most);
        size_t place = 0;
        while (place < list.count && list.items[place] != item)
            place++;
        if (place == LIST_MAX)
            usage_error("--%s has more than %d values", option, LIST_MAX);
        list.items[place] = item;
        list.count += place == list.count;
    }
    return list;
}

static struct grid_row *add_row(const struct grid *grid, struct setting *setting, const char *arm)
{
    setting->rows = grow(setting->rows, setting->row_count, sizeof *setting->rows);
    struct grid_row *row = &setting->rows[setting->row_count++];
    row->arm = arm_parse(arm);
    row->samples = allocate(grid->rounds * READING_COUNT, sizeof *row->samples);
    for (size_t i = 0; i < grid->rounds * READING_COUNT; i++)
        row->samples[i] = row->readings[i % READING_COUNT] = NAN;
    return row;
}

static void add_setting(struct grid *grid, const struct arguments *arguments,
                        struct setting setting)
{
    for (const char *arm; (arm = argument_at(arguments, "backend", setting.row_count));)
        add_row(grid, &setting, arm);
    if (setting.row_count == 0) {
        add_row(grid, &setting, "stock");
        for (size_t i = 0; i < BACKEND_COUNT; i++)
            add_row(grid, &setting, backend_catalogue[i].name);
    }
    if (strcmp(setting.workload, "refcount") == 0) {
        struct grid_row *row = add_row(grid, &setting, "stock");
        row->lock_free = true;
        snprintf(row->arm.name, sizeof row->arm.name, "lock-free");
    }
    grid->settings = grow(grid->settings, grid->setting_count, sizeof setting);
    grid->settings[grid->setting_count++] = setting;
}

/* Crosses one workload and lock with the counts and the amounts of work. */
static void add_settings(struct grid *grid, const struct arguments *arguments,
                         const struct axes *axes, struct setting setting)
{
    for (size_t processes = 0; processes < COUNT_OF(axes->workers); processes++) {
        setting.processes = processes;
        if (setting_is_uncontended(&setting)) {
            setting.workers = 1;
            add_setting(grid, arguments, setting);
            continue;
        }
        const struct list *workers = &axes->workers[processes];
        size_t amounts = axes->inside.count * axes->outside.count;
        for (size_t i = 0; i < workers->count * amounts; i++) {
            setting.workers = workers->items[i / amounts];
            setting.inside_ns = axes->inside.items[i % amounts / axes->outside.count];
            setting.outside_ns = axes->outside.items[i % axes->outside.count];
            add_setting(grid, arguments, setting);
        }
    }
}

static unsigned usable_cpus(void)
{
    cpu_set_t set;
    if (sched_getaffinity(0, sizeof set, &set) == 0)
        return (unsigned)CPU_COUNT(&set);
    return (unsigned)sysconf(_SC_NPROCESSORS_ONLN);
}

void grid_plan(struct grid *grid, const struct arguments *arguments)
{
    *grid = (struct grid){
        .rounds = argument_count(arguments, "rounds", 3, 1, 1000),
        .pass_ms = argument_duration(arguments, "time", PASS_MS_DEFAULT * NS_PER_MS) / NS_PER_MS,
        .read_percent = argument_count(arguments, "reads", READ_PERCENT_DEFAULT, 0, 100),
        .cpus = usable_cpus(),
        .quiet = argument_text(arguments, "quiet") != NULL,
    };
    if (grid->pass_ms < 2 || grid->pass_ms > PASS_MS_MAX)
        usage_error("--time must be from 2ms to 1h");
    char threads[32] = "";
    unsigned cpus = grid->cpus < WORKERS_MAX / CROWDING ? grid->cpus : WORKERS_MAX / CROWDING;
    if (!argument_text(arguments, "processes"))
        snprintf(threads, sizeof threads, "%u,%u", cpus > 2 ? cpus : 2, CROWDING * cpus);
    struct axes axes = {
        read_list(arguments, "workload", "section,refcount", workloads, 0, 0),
        read_list(arguments, "lock", "mutex", locks, 0, 0),
        {read_list(arguments, "threads", threads, NULL, 1, WORKERS_MAX),
         read_list(arguments, "processes", "", NULL, 1, WORKERS_MAX)},
        read_list(arguments, "inside", "20", NULL, 0, WORK_NS_MAX),
        read_list(arguments, "outside", "20", NULL, 0, WORK_NS_MAX),
    };
    for (size_t i = 0; i < axes.workloads.count; i++) {
        for (size_t k = 0; k < axes.locks.count; k++)
            add_settings(grid, arguments, &axes,
                         (struct setting){.workload = workloads[axes.workloads.items[i]],
                                          .lock = locks[axes.locks.items[k]]});
    }
}

void grid_free(struct grid *grid)
{
    for (size_t i = 0; i < grid->setting_count; i++) {
        for (size_t row = 0; row < grid->settings[i].row_count; row++)
            free(grid->settings[i].rows[row].samples);
        free(grid->settings[i].rows);
    }
    free(grid->settings);
}
