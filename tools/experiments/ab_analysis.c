/* From runs to estimates, and to what a reader should know besides the verdicts. */
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "tools/cli/memory.h"
#include "tools/experiments/ab_experiment.h"
#include "tools/experiments/measured.h"

/* Less than identical runs usually differ by, even on a quiet machine. */
#define NEGLIGIBLE_SHARE 0.02
/* Above this, a difference that the rounds cannot show calls for more rounds and not for a note. */
#define SMALL_SHARE 0.1
/* By chance alone, fewer rounds than this all point one way more often than 5% of the time. */
#define CONVINCING_ROUNDS 6

void note_add(struct note_list *notes, const char *format, ...)
{
    char text[ERROR_MAX];
    va_list values;
    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);
    for (size_t i = 0; i < notes->count; i++) {
        if (strcmp(notes->texts[i], text) == 0)
            return;
    }
    notes->texts = grow(notes->texts, notes->count, sizeof *notes->texts);
    notes->texts[notes->count++] = copy_text(text);
}

size_t experiment_comparisons(const struct experiment *experiment)
{
    return (experiment->arm_count - 1) * experiment->point_count;
}

/* The runs that count, indexed by round, with NULL where there is none. */
static const struct run **runs_of(const struct experiment *experiment, size_t point, size_t arm)
{
    const struct run **runs = allocate(experiment->rounds, sizeof(const struct run *));
    for (size_t i = 0; i < experiment->run_count; i++) {
        const struct run *run = &experiment->runs[i];
        if (run->point == point && run->arm == arm && run->round > 0 && !run->problem)
            runs[run->round - 1] = run;
    }
    return runs;
}

static double mean_cost(const struct run **runs, size_t rounds, size_t cost)
{
    double sum = 0;
    size_t count = 0;
    for (size_t round = 0; round < rounds; round++) {
        if (runs[round] && !isnan(runs[round]->costs[cost])) {
            sum += runs[round]->costs[cost];
            count++;
        }
    }
    return count ? sum / (double)count : NAN;
}

static void fill_cell(struct experiment *experiment, size_t point, size_t arm)
{
    struct cell *cell = &experiment->points[point].cells[arm];
    const struct run **baseline = runs_of(experiment, point, 0);
    const struct run **runs = runs_of(experiment, point, arm);
    double *values = allocate(experiment->rounds, sizeof *values);
    double *ratios = allocate(experiment->rounds, sizeof *ratios);
    size_t count = 0;
    size_t pairs = 0;
    for (size_t round = 0; round < experiment->rounds; round++) {
        if (!runs[round])
            continue;
        double value = values[count++] = runs[round]->value;
        if (baseline[round])
            ratios[pairs++] = experiment->metric.lower_is_better ? baseline[round]->value / value
                                                                 : value / baseline[round]->value;
    }
    cell->value = estimate_mean(values, count, 1);
    cell->ratio = estimate_mean(ratios, pairs, experiment_comparisons(experiment));
    for (size_t cost = 0; cost < COST_COUNT; cost++)
        cell->costs[cost] = mean_cost(runs, experiment->rounds, cost);
    free(ratios);
    free(values);
    free(runs);
    free(baseline);
}

/*
 * Waiting is summed over threads, so it is set against their CPU time, or against the wall time if
 * that is longer. The result is the largest share of any arm that was profiled.
 */
static double largest_share(const struct experiment *experiment, const struct point *point,
                            enum cost cost)
{
    double largest = NAN;
    for (size_t arm = 0; arm < experiment->arm_count; arm++) {
        const double *costs = point->cells[arm].costs;
        if (isnan(costs[cost]) && !experiment->arms[arm].stock)
            return NAN;
        largest = fmax(largest, costs[cost] / fmax(costs[COST_WALL_NS], costs[COST_CPU_NS]));
    }
    return largest;
}

/* A backend may have removed waiting that stock has, and only native would show that. */
static bool stock_waiting_is_unseen(const struct experiment *experiment)
{
    bool stock = false;
    bool native = false;
    for (size_t i = 0; i < experiment->arm_count; i++) {
        const struct arm *arm = &experiment->arms[i];
        stock |= arm->stock;
        native |= !arm->stock && arm->spec.backend == BACKEND_native;
    }
    return stock && !native;
}

static bool is_zero_in_every_arm(const struct experiment *experiment, const struct point *point,
                                 enum cost cost)
{
    bool measured = false;
    for (size_t arm = 0; arm < experiment->arm_count; arm++) {
        if (point->cells[arm].costs[cost] > 0)
            return false;
        measured |= point->cells[arm].costs[cost] == 0;
    }
    return measured;
}

static bool missed_the_server(const struct experiment *experiment)
{
    return !experiment->target && !experiment->postgres &&
           (experiment->metric.kind == METRIC_TPS ||
            strcmp(basename(experiment->command[0]), "pgbench") == 0);
}

/* Whether the waits that were seen are those of the program that did the work. */
static bool saw_the_work(const struct experiment *experiment, struct point *point)
{
    if (missed_the_server(experiment))
        return false;
    if (!is_zero_in_every_arm(experiment, point, COST_WAITS))
        return true;
    if (experiment->target && is_zero_in_every_arm(experiment, point, COST_CPU_NS)) {
        note_add(&point->notes, "The target neither waited nor used CPU time, so the load may not "
                                "have reached it.");
        return false;
    }
    if (!experiment->target && !experiment->postgres && !stock_waiting_is_unseen(experiment)) {
        note_add(&point->notes,
                 "No thread of %.200s waited for a lock, so locks are not the bottleneck there. If "
                 "it only starts the real program, run 'spinshim doctor' on that one.",
                 point->command[0]);
        return false;
    }
    return true;
}

static void judge_spread(const struct experiment *experiment, struct point *point)
{
    for (size_t arm = 1; arm < experiment->arm_count; arm++) {
        const struct estimate *ratio = &point->cells[arm].ratio;
        if (estimate_verdict(ratio) != VERDICT_INCONCLUSIVE && estimate_resolution(ratio) == 0 &&
            ratio->count < CONVINCING_ROUNDS)
            note_add(&point->notes,
                     "Every round gave exactly the same ratio. If the metric is rounded, that may "
                     "be chance: use at least %d rounds.",
                     CONVINCING_ROUNDS);
    }
}

static void judge_waiting(const struct experiment *experiment, struct point *point)
{
    double share = point->lock_share = largest_share(experiment, point, COST_SWITCHABLE_NS);
    if (!saw_the_work(experiment, point))
        return;
    bool decided = false;
    double finest = INFINITY;
    for (size_t arm = 1; arm < experiment->arm_count; arm++) {
        decided |= estimate_verdict(&point->cells[arm].ratio) != VERDICT_INCONCLUSIVE;
        finest = fmin(finest, estimate_resolution(&point->cells[arm].ratio));
    }
    const char *locks = experiment->postgres ? "Spinlocks" : "Locks";
    struct unit_text percent = human_share(share, 1);
    const char *amount = share == 0 ? "none" : percent.text;
    if (share < NEGLIGIBLE_SHARE && stock_waiting_is_unseen(experiment))
        note_add(&point->notes,
                 "Lock waiting took %s of the time in the profiled arms. stock has no profile: "
                 "add -b native to see whether it waits more.",
                 amount);
    else if (share < NEGLIGIBLE_SHARE)
        note_add(&point->notes,
                 "%s are not the bottleneck: waiting for them took %s of the time, too small a "
                 "share to explain any difference.%s",
                 locks, amount,
                 decided ? " The one that was found has another cause, or is chance." : "");
    else if (!decided && isfinite(finest) && share < fmin(finest, SMALL_SHARE) &&
             !stock_waiting_is_unseen(experiment))
        note_add(&point->notes,
                 "Waiting for %s took at most %s of the time, too small a share for these rounds "
                 "to show an effect of the backend.",
                 experiment->postgres ? "spinlocks" : "locks", amount);

    double lwlock_share = largest_share(experiment, point, COST_LWLOCK_NS);
    if (lwlock_share >= NEGLIGIBLE_SHARE && lwlock_share > share)
        note_add(&point->notes, "Most of the waiting is for LWLocks, which no backend changes. "
                                "'spinshim report' names them.");
}

void experiment_analyse(struct experiment *experiment)
{
    for (size_t i = 0; experiment->left_running && i < experiment->run_count; i++)
        experiment->runs[i].costs[COST_CPU_NS] = NAN;
    for (size_t point = 0; point < experiment->point_count; point++) {
        for (size_t arm = 0; arm < experiment->arm_count; arm++)
            fill_cell(experiment, point, arm);
        judge_spread(experiment, &experiment->points[point]);
        judge_waiting(experiment, &experiment->points[point]);
    }
    if (missed_the_server(experiment))
        note_add(&experiment->notes,
                 "The backends were applied to pgbench itself and not to the server. To compare "
                 "them in the server, start it with the library and give --target.");
    if (experiment->failure_count > 0)
        note_add(&experiment->notes, "%zu of %zu runs failed. They are left out of every figure.",
                 experiment->failure_count, experiment->run_count);
    if (experiment->cut_short)
        note_add(&experiment->notes,
                 "The experiment was cut short. These are the rounds that had finished.");
}
