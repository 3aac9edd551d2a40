/* An A/B experiment: what was asked for, every run, and their sum. NAN is "unmeasured". */
#ifndef SPINSHIM_TOOLS_EXPERIMENTS_AB_EXPERIMENT_H
#define SPINSHIM_TOOLS_EXPERIMENTS_AB_EXPERIMENT_H

#include "tools/cli/arguments.h"
#include "tools/experiments/ab_metric.h"
#include "tools/experiments/arm.h"
#include "tools/experiments/statistics.h"
#include "tools/model/pool.h"

enum cost {
    COST_WALL_NS,
    COST_CPU_NS, /* the target's if there is one, else the command's */
    COST_WAITS,
    COST_WAIT_NS,
    COST_SWITCHABLE_NS, /* the part of the waiting that a backend can change */
    COST_LWLOCK_NS,
    COST_OBSERVED_NS, /* the rest that is not known to be idleness */
    COST_COUNT
};

struct run {
    size_t point;
    size_t arm;
    size_t round;               /* from 1; 0 is a warm-up */
    double values[METRICS_MAX]; /* NAN if it failed */
    double costs[COST_COUNT];
    const char *worst_site; /* where it waited longest; NULL if it did not wait */
    const char *problem;    /* why it failed, or NULL */
    const char *output;     /* the end of it, if it failed */
};

static inline bool run_counts_at(const struct run *run, size_t point)
{
    return run->point == point && run->round > 0 && !run->problem;
}

/* One arm at one point, over the runs that count. */
struct cell {
    char **command; /* with the swept variable filled in */
    struct estimate values[METRICS_MAX];
    struct estimate ratios[METRICS_MAX]; /* to the first arm, round by round; above 1 is better */
    double costs[COST_COUNT];            /* means */
    const char *worst_site;              /* that of more than half of the runs, or else NULL */
    size_t failures_in_a_row;
};

struct point {
    const char *value; /* of the swept variable; NULL without a sweep */
    const char *label; /* "clients=4"; empty without a sweep */
    struct cell *cells;
    double lock_share; /* the largest of any arm, of the waiting that the arms can change */
};

struct remark {
    const struct point *point; /* NULL if it is about the whole experiment */
    const char *text;
};

struct experiment {
    struct pool *pool;    /* owns all but the lists of runs and of notes */
    char **command;       /* empty if each arm has its own */
    const char *target;   /* NULL if each run starts the program */
    bool switches;        /* false if no backend was chosen */
    const char *variable; /* NULL without a sweep */
    struct arm *arms;     /* the first is the baseline */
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
    struct remark *notes;
    size_t note_count;
};

/* The kinds of lock that its arms apply to. */
static inline uint32_t experiment_kinds(const struct experiment *experiment)
{
    return switch_kinds(&experiment->arms[0].scope);
}

static inline bool compares_commands(const struct experiment *experiment)
{
    return experiment->arms[0].command != NULL;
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
void note_add(struct experiment *experiment, const struct point *point, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

#endif
