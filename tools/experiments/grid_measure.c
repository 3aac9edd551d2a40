/* Runs the worker once for each row and round, in random order within a setting. */
#include <inttypes.h>
#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tools/cli/memory.h"
#include "tools/cli/preload.h"
#include "tools/cli/units.h"
#include "tools/experiments/grid.h"
#include "tools/experiments/progress.h"
#include "tools/experiments/statistics.h"
#include "tools/segment/snapshot.h"

/* Beyond the passes themselves: a crowded spinlock takes long to let everyone finish. */
#define SLACK_NS (120 * NS_PER_SECOND)

struct session {
    struct grid *grid;
    char *library;
    char *worker;
    uint64_t steps_per_us;
    struct progress progress;
    bool failed;
};

static void report_failure(struct session *session, const char *what, const struct child *child)
{
    session->failed = true;
    progress_clear(&session->progress);
    if (child->end == CHILD_INTERRUPTED)
        return;
    char *tail = output_tail(child->output);
    complain("%s: %s", what, child->problem);
    output_show(tail);
    free(tail);
}

/* Once, so that every arm does exactly the same work. */
static bool calibrate(struct session *session)
{
    struct child child;
    char **environment = preload_environment(NULL, NULL);
    child_run((char *[]){session->worker, (char[]){"--calibrate"}, NULL}, environment, SLACK_NS,
              &child);
    environment_free(environment);
    session->steps_per_us = strtoull(child.output, NULL, 10);
    if (child.end == CHILD_DONE && session->steps_per_us == 0)
        set_error(child.problem, "printed no figure");
    if (child.end != CHILD_DONE || session->steps_per_us == 0)
        report_failure(session, "calibration", &child);
    free(child.output);
    return !session->failed;
}

static double number_at(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

/* Anything besides the JSON is a complaint by the loader or the library, which spoils the run. */
static bool read_sample(struct child *child, double *sample)
{
    json_t *result = json_loads(child->output, 0, NULL);
    if (!result)
        return set_error(child->problem, "the worker printed more than its result");
    sample[READING_THROUGHPUT] = number_at(result, "ops_per_second");
    sample[READING_FAIRNESS] = number_at(result, "fairness");
    sample[READING_P99_NS] = number_at(result, "p99_ns");
    sample[READING_LONGEST_NS] = number_at(result, "max_ns");
    sample[READING_CPU_NS] = round(number_at(result, "cpu_seconds") * 1e9);
    sample[READING_CPU_PER_OPERATION_NS] = sample[READING_CPU_NS] / number_at(result, "operations");
    json_decref(result);
    return true;
}

/* Without its hook, a backend's row would show the host's own code under another name. */
static bool check_hook(const struct profile *profile, const char *lock, char problem[ERROR_MAX])
{
    const char *wanted = strstr(lock, "mutex") ? "mutex" : lock;
    if (!profile)
        return set_error(problem, "left no profile, so the library may not be attached");
    for (size_t i = 0; i < profile->hook_count; i++) {
        const struct profile_note *hook = &profile->hooks[i];
        bool fits = strcmp(wanted, "spin") == 0 ? strstr(hook->name, "pthread_spin") != NULL
                                                : strstr(hook->name, wanted) != NULL;
        if (fits && hook->state != NOTE_ON)
            return set_error(problem, "the hook for %s is not attached: %s", hook->name,
                             hook->reason ? hook->reason : "no reason is recorded");
    }
    return true;
}

/* Only a profile shows the hooks, so with profiling off an extra run has it on. */
static bool check_unprofiled(const struct session *session, const struct arm *arm, char **words,
                             const char *lock, uint64_t timeout_ns, char problem[ERROR_MAX])
{
    struct child child;
    (void)unsetenv("SPINSHIM_PROFILE");
    struct profile *profile =
        arm_run(arm, session->library, words, timeout_ns, PROFILE_NO_SYMBOLS, &child);
    (void)setenv("SPINSHIM_PROFILE", "off", 1);
    const bool attached = children_interrupted() || check_hook(profile, lock, problem);
    if (profile)
        profile_free(profile);
    free(child.output);
    return attached;
}

static void run_row(struct session *session, const struct setting *setting, struct grid_row *row,
                    size_t round)
{
    const struct grid *grid = session->grid;
    char *words[] = {
        copy_text(session->worker),
        format_text("--workload=%s", setting->workload),
        format_text("--lock=%s", row->lock_free ? "lock-free" : setting->lock),
        format_text("--workers=%" PRIu32, setting->workers),
        format_text("--inside=%" PRIu32, setting->inside_ns),
        format_text("--outside=%" PRIu32, setting->outside_ns),
        format_text("--reads=%" PRIu64, grid->read_percent),
        format_text("--ms=%" PRIu64, grid->pass_ms),
        format_text("--latency-ms=%" PRIu64, setting_is_uncontended(setting) ? 0 : grid->pass_ms),
        format_text("--steps-per-us=%" PRIu64, session->steps_per_us),
        setting->processes ? copy_text("--processes") : NULL,
        NULL,
    };
    char *title =
        format_text("%s on %s, %s, %" PRIu32 " %s", row->arm.name, setting->lock, setting->workload,
                    setting->workers, setting->processes ? "processes" : "threads");
    progress_step(&session->progress, "%s", title);
    /* Each worker finishes the operation that it has begun, in each of the two passes. */
    uint64_t last_ns = (uint64_t)setting->workers * (setting->inside_ns + setting->outside_ns);
    struct child child;
    const uint64_t timeout_ns = 2 * (grid->pass_ms * 1000000 + last_ns) + SLACK_NS;
    struct profile *profile =
        arm_run(&row->arm, session->library, words, timeout_ns, PROFILE_NO_SYMBOLS, &child);
    row->failed = child.end != CHILD_DONE;
    if (!row->failed && !row->arm.stock && profiles_expected())
        row->failed = !check_hook(profile, setting->lock, child.problem);
    else if (!row->failed && !row->arm.stock && round == 0)
        row->failed =
            !check_unprofiled(session, &row->arm, words, setting->lock, timeout_ns, child.problem);
    row->failed = row->failed || !read_sample(&child, &row->samples[round * READING_COUNT]);
    if (row->failed)
        report_failure(session, title, &child);
    if (profile)
        profile_free(profile);
    free(child.output);
    free(title);
    for (char **word = words; *word; word++)
        free(*word);
}

static void run_round(struct session *session, size_t round, uint64_t *random)
{
    for (size_t i = 0; i < session->grid->setting_count; i++) {
        struct setting *setting = &session->grid->settings[i];
        size_t *order = allocate(setting->row_count, sizeof *order);
        random_order(order, setting->row_count, random);
        for (size_t k = 0; k < setting->row_count && !children_interrupted(); k++) {
            if (setting->rows[order[k]].failed)
                session->progress.total--;
            else
                run_row(session, setting, &setting->rows[order[k]], round);
        }
        free(order);
    }
}

static void summarise(size_t rounds, const struct grid_row *first, struct grid_row *row)
{
    for (size_t at = 0; at < rounds * READING_COUNT; at += READING_COUNT)
        row->samples[at + READING_RATIO] =
            row->samples[at + READING_THROUGHPUT] / first->samples[at + READING_THROUGHPUT];
    double *values = allocate(rounds, sizeof *values);
    for (size_t reading = 0; reading < READING_COUNT; reading++) {
        size_t count = 0;
        for (size_t round = 0; round < rounds; round++) {
            values[count] = row->samples[round * READING_COUNT + reading];
            if (!isnan(values[count]))
                count++;
        }
        row->readings[reading] = median(values, count);
        if (reading == READING_LONGEST_NS && count > 0)
            row->readings[reading] = values[count - 1];
    }
    free(values);
}

static void run_grid(struct session *session)
{
    struct grid *grid = session->grid;
    uint64_t random = monotonic_ns();
    for (size_t i = 0; i < grid->setting_count; i++)
        session->progress.total += grid->rounds * grid->settings[i].row_count;
    for (size_t round = 0; round < grid->rounds; round++) {
        run_round(session, round, &random);
        grid->finished_rounds += !children_interrupted();
    }
    progress_clear(&session->progress);
    for (size_t i = 0; i < grid->setting_count; i++) {
        struct setting *setting = &grid->settings[i];
        for (size_t row = 0; row < setting->row_count; row++)
            summarise(grid->rounds, setting->rows, &setting->rows[row]);
    }
}

bool grid_measure(struct grid *grid)
{
    char error[ERROR_MAX];
    struct session session = {.grid = grid, .progress.quiet = grid->quiet};
    if ((session.library = find_library(error)) &&
        (session.worker = find_companion(BENCH_WORKER_NAME, error)) && children_begin(error)) {
        if (calibrate(&session))
            run_grid(&session);
        children_end();
    } else {
        session.failed = true;
        complain("%s", error);
    }
    if (children_interrupted())
        complain("interrupted; only the runs that had finished are shown");
    free(session.library);
    free(session.worker);
    return !session.failed && !children_interrupted();
}
