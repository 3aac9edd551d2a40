/* What the worker accepts. `spinshim bench` checks the same before it starts a long run. */
#ifndef SPINSHIM_BENCH_LIMITS_H
#define SPINSHIM_BENCH_LIMITS_H

enum {
    WORKERS_MAX = 4096,
    WORK_NS_MAX = 100000000,
    PASS_MS_MAX = 3600000,
    STEPS_PER_US_MAX = 1000000,
    READ_PERCENT_DEFAULT = 80
};

#endif
