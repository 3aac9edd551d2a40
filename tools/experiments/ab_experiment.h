/* An A/B experiment: what was asked for, every run, and their sum. NAN is "unmeasured". */
#ifndef SPINSHIM_TOOLS_EXPERIMENTS_AB_EXPERIMENT_H
#define SPINSHIM_TOOLS_EXPERIMENTS_AB_EXPERIMENT_H

#include "tools/cli/arguments.h"
#include "tools/experiments/ab_metric.h"
#include "tools/experiments/arm.h"
#include "tools/experiments/statistics.h"

enum cost {
    COST_WALL_NS,
    COST_CPU_NS, /* the target's if there is one, else the command's */
    COST_WAITS,
    COST_WAIT_NS,
    COST_SWITCHABLE_NS, /* the part of the waiting that a backend can change */
    COST_LWLOCK_NS,
    COST_OBSERVED_NS, /* the rest that is not idleness, such as futex locks; no backend changes it
                       */
    COST_COUNT
};

struct run {
    size_t point;
    size_t arm;
    size_t round;               /* from 1; 0 is a warm-up */
    double values[METRICS_MAX]; /* NAN if it failed */
    double costs[COST_COUNT];
    char *problem; /* why it failed, or NULL */
    char *output;  /* the end of it, if it failed */
};

static inline bool run_counts_at(const struct run *run, size_t point)
{
    return run->point == point && run->round > 0 && !run->problem;
}

/* One arm at one point, over the runs that count. */
struct cell {
    struct estimate values[METRICS_MAX];
    struct estimate ratios[METRICS_MAX]; /* to the first arm, round by round; above 1 is better */
    double costs[COST_COUNT];            /* means */
    size_t failures_in_a_row;
};

struct note_list {
    char **texts;
    size_t count;
};

struct point {
    char *value;    /* of the swept variable; NULL without a sweep */
    char *label;    /* "clients=4"; empty without a sweep */
    char **command; /* with the variable filled in */
    struct cell *cells;
    double lock_share; /* the largest of any arm, of waiting that a backend can change */
    struct note_list notes;
};

struct experiment {
    char **command;
    const char *target; /* NULL if each run starts the program */
    char *variable;     /* NULL without a sweep */
    struct arm *arms;   /* the first is the baseline */
    size_t arm_count;
    struct point *points;
    size_t point_count;
    size_t rounds;
    size_t warmups;
    uint64_t timeout_ns;
    uint64_t seed;
    bool quiet;
    struct metric metrics[METRICS_MAX];
    size_t metric_count;

    struct run *runs; /* in the order in which they ran */
    size_t run_count;
    size_t failure_count;
    bool cut_short;
    bool postgres;      /* s_lock was hooked */
    bool left_running;  /* a program outlived its run, so later runs got its CPU time */
    double busy_share;  /* of the CPUs, taken by other programs */
    int32_t target_pid; /* 0 without a target */
    struct note_list notes;
};

/* The kinds of lock that its arms apply to. */
static inline uint32_t experiment_kinds(const struct experiment *experiment)
{
    return switch_kinds(&experiment->arms[0].scope);
}

/* Wrong usage ends the process. */
void experiment_plan(struct experiment *experiment, const struct arguments *arguments);
void experiment_free(struct experiment *experiment);

/* Does the runs. False, after complaining, if it could not start or not put a target back. */
bool experiment_run(struct experiment *experiment);

/* Fills in the cells and the notes. */
void experiment_analyse(struct experiment *experiment);

/* How many intervals share the 5% risk of a false winner. */
size_t experiment_comparisons(const struct experiment *experiment);

/* A warning if other programs took enough of the CPUs to matter, to free; else NULL. */
char *experiment_busy_warning(const struct experiment *experiment);

/* Adds a sentence, unless it is there already. */
void note_add(struct note_list *notes, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

#endif
