/* One pass: workers run one lock's loop for a fixed time. */
#ifndef SPINSHIM_BENCH_PASS_H
#define SPINSHIM_BENCH_PASS_H

#include <sched.h>

#include "bench/limits.h"
#include "bench/workload.h"

struct pass_plan {
    const struct lock_driver *driver;
    struct arena start; /* the arena as the pass begins */
    unsigned workers;
    bool processes;
    cpu_set_t worker_cpus; /* empty: those of the main thread */
    uint64_t duration_ns;
};

struct pass_result {
    uint64_t operations; /* all that `cpu_ns` paid for */
    uint64_t in_time;    /* those within `elapsed_ns` */
    uint64_t elapsed_ns;
    uint64_t cpu_ns;
    double fairness; /* Jain's index of their operations: 1 is even, 1/workers is one alone */
    uint64_t p99_ns; /* these two only if the pass was timed */
    uint64_t longest_ns;
};

/* Ends the program, with a message, if a worker cannot start or dies or if an update was lost. */
struct pass_result pass_run(const struct pass_plan *plan);

/* How many steps of work() take a microsecond here. */
uint32_t calibrate_steps(void);

#endif
