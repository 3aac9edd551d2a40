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
/* A quiet machine's own chores stay well below this share of its CPUs. */
#define BUSY_SHARE 0.1
/* Waiting time swings far more between runs than throughput does, but seldom by this much. */
#define MULTIPLIED 2.0

void note_add(struct experiment *experiment, const struct point *point, const char *format, ...)
{
    char text[ERROR_MAX];
    va_list values;
    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);
    const struct remark note = {point, pool_text(experiment->pool, text)};
    for (size_t i = 0; i < experiment->note_count; i++) {
        if (experiment->notes[i].point == point && experiment->notes[i].text == note.text)
            return;
    }
    experiment->notes = grow(experiment->notes, experiment->note_count, sizeof note);
    experiment->notes[experiment->note_count++] = note;
}

size_t experiment_comparisons(const struct experiment *experiment)
{
    return (experiment->arm_count - 1) * experiment->point_count * experiment->metric_count;
}

/* The runs that count, indexed by round, with NULL where there is none. */
static const struct run **runs_of(const struct experiment *experiment, size_t point, size_t arm)
{
    const struct run **runs = allocate(experiment->rounds, sizeof(const struct run *));
    for (size_t i = 0; i < experiment->run_count; i++) {
        const struct run *run = &experiment->runs[i];
        if (run_counts_at(run, point) && run->arm == arm)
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

/* Boyer and Moore's vote. The pool has one copy of each text, so pointers compare. */
static const char *usual_worst_site(const struct run **runs, size_t rounds, size_t count)
{
    const char *leader = NULL;
    size_t lead = 0;
    size_t votes = 0;
    for (size_t round = 0; round < rounds; round++) {
        if (runs[round] && lead == 0)
            leader = runs[round]->worst_site;
        if (runs[round])
            lead = runs[round]->worst_site == leader ? lead + 1 : lead - 1;
    }
    for (size_t round = 0; round < rounds; round++)
        votes += runs[round] && runs[round]->worst_site == leader;
    return 2 * votes > count ? leader : NULL;
}

static void estimate_metric(const struct experiment *experiment, size_t metric,
                            const struct run **baseline, const struct run **runs, struct cell *cell)
{
    double *values = allocate(experiment->rounds, sizeof *values);
    double *ratios = allocate(experiment->rounds, sizeof *ratios);
    size_t count = 0;
    size_t pairs = 0;
    for (size_t round = 0; round < experiment->rounds; round++) {
        if (!runs[round])
            continue;
        double value = values[count++] = runs[round]->values[metric];
        if (!baseline[round])
            continue;
        double base = baseline[round]->values[metric];
        ratios[pairs++] = experiment->metrics[metric].lower_is_better ? base / value : value / base;
    }
    cell->values[metric] = estimate_mean(values, count, 1);
    cell->ratios[metric] = estimate_mean(ratios, pairs, experiment_comparisons(experiment));
    free(ratios);
    free(values);
}

static void fill_cell(struct experiment *experiment, size_t point, size_t arm)
{
    struct cell *cell = &experiment->points[point].cells[arm];
    const struct run **baseline = runs_of(experiment, point, 0);
    const struct run **runs = runs_of(experiment, point, arm);
    for (size_t metric = 0; metric < experiment->metric_count; metric++)
        estimate_metric(experiment, metric, baseline, runs, cell);
    for (size_t cost = 0; cost < COST_COUNT; cost++)
        cell->costs[cost] = mean_cost(runs, experiment->rounds, cost);
    cell->worst_site = usual_worst_site(runs, experiment->rounds, cell->values[0].count);
    free(runs);
    free(baseline);
}

/*
 * Waiting is summed over threads, so it is set against their CPU time, or against the wall time if
 * that is longer.
 */
static double share_of(const struct cell *cell, enum cost cost)
{
    return cell->costs[cost] / fmax(cell->costs[COST_WALL_NS], cell->costs[COST_CPU_NS]);
}

/* Of any arm that was profiled. */
static double largest_share(const struct experiment *experiment, const struct point *point,
                            enum cost cost)
{
    double largest = NAN;
    for (size_t arm = 0; arm < experiment->arm_count; arm++) {
        if (isnan(point->cells[arm].costs[cost]) && !experiment->arms[arm].stock)
            return NAN;
        largest = fmax(largest, share_of(&point->cells[arm], cost));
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
           (experiment->metrics[0].kind == METRIC_TPS ||
            strcmp(basename(experiment->points[0].cells[0].command[0]), "pgbench") == 0);
}

/* Whether the waits that were seen are those of the program that did the work. */
static bool saw_the_work(struct experiment *experiment, struct point *point)
{
    if (missed_the_server(experiment))
        return false;
    if (!is_zero_in_every_arm(experiment, point, COST_WAITS) ||
        (compares_commands(experiment) && isnan(point->lock_share)) ||
        largest_share(experiment, point, COST_OBSERVED_NS) >= NEGLIGIBLE_SHARE)
        return true;
    if (experiment->target && is_zero_in_every_arm(experiment, point, COST_CPU_NS)) {
        note_add(experiment, point,
                 "The target neither waited nor used CPU time, so the load may not "
                 "have reached it.");
        return false;
    }
    if (!experiment->target && !experiment->postgres && !stock_waiting_is_unseen(experiment)) {
        note_add(experiment, point,
                 "No thread of %.200s waited for a lock, so locks are not the bottleneck there. If "
                 "it only starts the real program, run 'spinshim doctor' on that one.",
                 compares_commands(experiment) ? "any arm" : point->cells[0].command[0]);
        return false;
    }
    return true;
}

static void judge_spread(struct experiment *experiment, struct point *point, size_t metric)
{
    for (size_t arm = 1; arm < experiment->arm_count; arm++) {
        const struct estimate *ratio = &point->cells[arm].ratios[metric];
        if (estimate_verdict(ratio) != VERDICT_INCONCLUSIVE && estimate_resolution(ratio) == 0 &&
            ratio->count < CONVINCING_ROUNDS)
            note_add(experiment, point,
                     "Every round gave exactly the same ratio. If the metric is rounded, that may "
                     "be chance: use at least %d rounds.",
                     CONVINCING_ROUNDS);
    }
}

/* A change of command can move any waiting, so all of it counts, and its place is the clue. */
static void judge_commands(struct experiment *experiment, struct point *point)
{
    point->lock_share = largest_share(experiment, point, COST_WAIT_NS);
    if (!saw_the_work(experiment, point))
        return;
    for (size_t arm = 0; arm < experiment->arm_count; arm++) {
        const struct cell *cell = &point->cells[arm];
        if (cell->worst_site && share_of(cell, COST_WAIT_NS) >= NEGLIGIBLE_SHARE)
            note_add(experiment, point, "%s waited %s a run, longest in %s.",
                     experiment->arms[arm].name, measured_time(cell->costs[COST_WAIT_NS]).text,
                     cell->worst_site);
    }
    if (point->lock_share < NEGLIGIBLE_SHARE &&
        largest_share(experiment, point, COST_OBSERVED_NS) < NEGLIGIBLE_SHARE)
        note_add(experiment, point,
                 "Locks are not the bottleneck: waiting for them took %s of the time, too small a "
                 "share to explain any difference.",
                 point->lock_share == 0 ? "none" : human_share(point->lock_share, 1).text);
}

static void judge_waiting(struct experiment *experiment, struct point *point)
{
    double share = point->lock_share = largest_share(experiment, point, COST_SWITCHABLE_NS);
    if (!saw_the_work(experiment, point))
        return;
    bool decided = false;
    double finest = INFINITY;
    for (size_t arm = 1; arm < experiment->arm_count; arm++) {
        const struct estimate *ratios = point->cells[arm].ratios;
        for (size_t metric = 0; metric < experiment->metric_count; metric++) {
            decided |= estimate_verdict(&ratios[metric]) != VERDICT_INCONCLUSIVE;
            finest = fmin(finest, estimate_resolution(&ratios[metric]));
        }
    }
    double observed_share = largest_share(experiment, point, COST_OBSERVED_NS);
    bool others_matter = observed_share >= NEGLIGIBLE_SHARE && observed_share > share;
    const bool narrowed = experiment_kinds(experiment) != KINDS_BY_DEFAULT;
    const char *locks = narrowed               ? "The chosen kinds of lock"
                        : experiment->postgres ? "Spinlocks"
                        : others_matter        ? "The locks that a backend can change"
                                               : "Locks";
    struct unit_text percent = human_share(share, 1);
    const char *amount = share == 0 ? "none" : percent.text;
    if (share < NEGLIGIBLE_SHARE && stock_waiting_is_unseen(experiment))
        note_add(experiment, point,
                 "Lock waiting took %s of the time in the profiled arms. stock has no profile: "
                 "add -b native to see whether it waits more.",
                 amount);
    else if (share < NEGLIGIBLE_SHARE)
        note_add(experiment, point,
                 "%s are not the bottleneck: waiting for them took %s of the time, too small a "
                 "share to explain any difference.%s",
                 locks, amount,
                 decided ? " The one that was found has another cause, or is chance." : "");
    else if (!decided && isfinite(finest) && share < fmin(finest, SMALL_SHARE) &&
             !stock_waiting_is_unseen(experiment))
        note_add(experiment, point,
                 "Waiting for %s took at most %s of the time, too small a share for these rounds "
                 "to show an effect of the backend.",
                 narrowed               ? "the chosen kinds of lock"
                 : experiment->postgres ? "spinlocks"
                                        : "locks",
                 amount);

    double lwlock_share = largest_share(experiment, point, COST_LWLOCK_NS);
    if (lwlock_share >= NEGLIGIBLE_SHARE && lwlock_share > share)
        note_add(experiment, point,
                 "Most of the waiting is for LWLocks, which a backend changes only "
                 "with --kind lwlock. 'spinshim report' names them.");
    else if (others_matter)
        note_add(experiment, point,
                 "Most of the waiting is for locks that no arm's backend changes, or may "
                 "be idleness. 'spinshim report' names them.");
}

/* The baseline, or native where that is stock, which has no profile. */
static size_t reference_arm(const struct experiment *experiment)
{
    for (size_t i = 1; experiment->arms[0].stock && i < experiment->arm_count; i++) {
        if (!experiment->arms[i].stock && experiment->arms[i].spec.backend == BACKEND_native)
            return i;
    }
    return 0;
}

static void judge_growth(struct experiment *experiment, struct point *point)
{
    size_t reference = reference_arm(experiment);
    double before = point->cells[reference].costs[COST_WAIT_NS];
    for (size_t arm = 0; before > 0 && arm < experiment->arm_count; arm++) {
        const double *costs = point->cells[arm].costs;
        double after = costs[COST_WAIT_NS];
        if (after >= MULTIPLIED * before && after >= NEGLIGIBLE_SHARE * costs[COST_WALL_NS])
            note_add(experiment, point,
                     "%s multiplied the waiting time by %.1f, from %s a run under %s to %s. A "
                     "backend can gain throughput by making some threads wait longer%s.",
                     experiment->arms[arm].name, after / before, measured_time(before).text,
                     experiment->arms[reference].name, measured_time(after).text,
                     experiment->metric_count > 1 ? "" : ", so add a --metric for tail latency");
    }
}

char *experiment_busy_warning(const struct experiment *experiment)
{
    if (!(experiment->busy_share >= BUSY_SHARE))
        return NULL;
    return format_text("The machine is busy: other programs took %s of its CPU time. Locks "
                       "behave differently when threads are pre-empted, so the results may not "
                       "hold on a quiet one.",
                       human_share(experiment->busy_share, 1).text);
}

void experiment_analyse(struct experiment *experiment)
{
    for (size_t i = 0; experiment->left_running && i < experiment->run_count; i++)
        experiment->runs[i].costs[COST_CPU_NS] = NAN;
    for (size_t point = 0; point < experiment->point_count; point++) {
        for (size_t arm = 0; arm < experiment->arm_count; arm++)
            fill_cell(experiment, point, arm);
        for (size_t metric = 0; metric < experiment->metric_count; metric++)
            judge_spread(experiment, &experiment->points[point], metric);
        if (compares_commands(experiment)) {
            judge_commands(experiment, &experiment->points[point]);
        } else {
            judge_waiting(experiment, &experiment->points[point]);
            judge_growth(experiment, &experiment->points[point]);
        }
    }
    char *warning = experiment_busy_warning(experiment);
    if (warning)
        note_add(experiment, NULL, "%s", warning);
    free(warning);
    if (missed_the_server(experiment))
        note_add(experiment, NULL, "%s. Start the server with the library, and give --target.",
                 compares_commands(experiment)
                     ? "The waits and CPU time are pgbench's own, and not the server's"
                     : "The backends were applied to pgbench itself and not to the server");
    if (experiment->failure_count > 0)
        note_add(experiment, NULL, "%zu of %zu runs failed. They are left out of every figure.",
                 experiment->failure_count, experiment->run_count);
    if (experiment->cut_short)
        note_add(experiment, NULL,
                 "The experiment was cut short. These are the rounds that had finished.");
}
