/*
 * A round runs every arm at every point. The arms of a point run back to back, in random order, so
 * that slow drift cancels in their ratio. Rounds are the outer loop, so that drift does not shape
 * the curve of a sweep and an interrupted experiment still has every point.
 */
#include <math.h>
#include <stdlib.h>

#include "tools/cli/memory.h"
#include "tools/experiments/ab_subject.h"
#include "tools/experiments/ab_wording.h"
#include "tools/experiments/progress.h"

enum {
    /* An arm that fails this often in a row is broken, and each try may cost a whole time-out. */
    FAILURES_TO_GIVE_UP = 3
};

struct session {
    struct experiment *experiment;
    struct subject subject;
    struct progress progress;
    uint64_t random;
    struct busy_meter busy;
    bool warned;
};

static bool is_given_up(const struct cell *cell)
{
    return cell->failures_in_a_row >= FAILURES_TO_GIVE_UP;
}

/* A run is of use only while the baseline and some challenger can still be paired. */
static bool is_wanted(const struct experiment *experiment, const struct run *run)
{
    const struct cell *cells = experiment->points[run->point].cells;
    bool challenged = false;
    for (size_t arm = 1; arm < experiment->arm_count; arm++)
        challenged |= !is_given_up(&cells[arm]);
    return challenged && !is_given_up(&cells[0]) && !is_given_up(&cells[run->arm]);
}

static void note_failure(struct session *session, struct run *run, const struct child *child)
{
    struct experiment *experiment = session->experiment;
    struct point *point = &experiment->points[run->point];
    run->problem = pool_text(experiment->pool, child->problem);
    run->output = pool_adopt(experiment->pool, output_tail(child->output ? child->output : ""));
    experiment->failure_count++;
    progress_clear(&session->progress);
    complain("%s: %s", run_title(experiment, run).text, run->problem);
    output_show(run->output);
    if (++point->cells[run->arm].failures_in_a_row == FAILURES_TO_GIVE_UP)
        note_add(experiment, point, "%s was given up after %d failures in a row.",
                 experiment->arms[run->arm].name, FAILURES_TO_GIVE_UP);
}

/* A run counts for every metric or for none, so that all of them are of the same runs. */
static bool read_metrics(struct experiment *experiment, struct child *child, struct run *run)
{
    bool read = child->end == CHILD_DONE;
    for (size_t i = 0; read && i < experiment->metric_count; i++)
        read = metric_read(&experiment->metrics[i], child, &run->values[i], child->problem);
    for (size_t i = 0; !read && i < experiment->metric_count; i++)
        run->values[i] = NAN;
    return read;
}

/* The warning comes early too, while it can still save the user a long wait. */
static void watch_machine(struct session *session)
{
    struct experiment *experiment = session->experiment;
    experiment->busy_share = experiment->left_running ? NAN : busy_share(&session->busy);
    char *warning = experiment_busy_warning(experiment);
    if (warning && !session->warned && !experiment->quiet) {
        progress_clear(&session->progress);
        complain("%s", warning);
        session->warned = true;
    }
    free(warning);
}

static void do_run(struct session *session, struct run run)
{
    struct experiment *experiment = session->experiment;
    struct child child;
    progress_step(&session->progress, "%s", run_title(experiment, &run).text);
    subject_run(&session->subject, &run, &child);
    session->busy.own_ns +=
        (double)child.cpu_ns + (experiment->target ? run.costs[COST_CPU_NS] : 0);
    if (read_metrics(experiment, &child, &run))
        experiment->points[run.point].cells[run.arm].failures_in_a_row = 0;
    else if (child.end != CHILD_INTERRUPTED)
        note_failure(session, &run, &child);
    if (child.end != CHILD_INTERRUPTED) {
        experiment->runs = grow(experiment->runs, experiment->run_count, sizeof run);
        experiment->runs[experiment->run_count++] = run;
    }
    experiment->cut_short = child.end == CHILD_UNSTARTED || child.end == CHILD_INTERRUPTED;
    free(child.output);
}

static void do_round(struct session *session, size_t round)
{
    struct experiment *experiment = session->experiment;
    size_t *order = allocate(experiment->arm_count, sizeof *order);
    for (size_t point = 0; point < experiment->point_count; point++) {
        random_order(order, experiment->arm_count, &session->random);
        for (size_t i = 0; i < experiment->arm_count; i++) {
            struct run run = {.point = point, .arm = order[i], .round = round};
            experiment->cut_short |= children_interrupted();
            if (!experiment->cut_short && is_wanted(experiment, &run))
                do_run(session, run);
            else
                session->progress.total--;
        }
    }
    free(order);
    watch_machine(session);
}

bool experiment_run(struct experiment *experiment)
{
    size_t all_rounds = experiment->warmups + experiment->rounds;
    struct session session = {
        .experiment = experiment,
        .progress = {.quiet = experiment->quiet,
                     .total = all_rounds * experiment->point_count * experiment->arm_count},
        .random = experiment->seed,
    };
    char error[ERROR_MAX];
    if (!children_begin(error) || !subject_open(&session.subject, experiment, error)) {
        complain("%s", error);
        return false;
    }
    session.busy = busy_start();
    for (size_t i = 0; i < all_rounds && !experiment->cut_short; i++)
        do_round(&session, i < experiment->warmups ? 0 : i - experiment->warmups + 1);
    progress_clear(&session.progress);
    bool restored = subject_close(&session.subject, error);
    if (!restored)
        complain("the target's backend could not be put back: %s", error);
    children_end();
    if (experiment->cut_short && children_interrupted())
        complain("interrupted%s", experiment->target && experiment->switches && restored
                                      ? "; the target has its own backend again"
                                      : "");
    return restored;
}
