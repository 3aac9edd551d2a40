/* What `spinshim bench` measures: a row for each setting and arm. NAN is "unmeasured". */
#ifndef SPINSHIM_TOOLS_EXPERIMENTS_GRID_H
#define SPINSHIM_TOOLS_EXPERIMENTS_GRID_H

#include <stdio.h>

#include "tools/cli/arguments.h"
#include "tools/experiments/arm.h"

enum reading {
    READING_THROUGHPUT,
    READING_RATIO, /* to the setting's first row, round by round */
    READING_FAIRNESS,
    READING_P99_NS,
    READING_LONGEST_NS,
    READING_CPU_NS, /* of a whole throughput pass */
    READING_CPU_PER_OPERATION_NS,
    READING_COUNT
};

struct grid_row {
    struct arm arm;
    bool lock_free;
    bool failed;
    double *samples;                /* READING_COUNT for each round */
    double readings[READING_COUNT]; /* medians, but the longest wait is the longest of all */
};

struct setting {
    const char *workload;
    const char *lock;
    bool processes;
    uint32_t workers;
    uint32_t inside_ns;
    uint32_t outside_ns;
    struct grid_row *rows;
    size_t row_count;
};

struct grid {
    struct setting *settings;
    size_t setting_count;
    size_t rounds;
    size_t finished_rounds; /* fewer if it was interrupted */
    uint64_t pass_ms;
    uint64_t read_percent;
    unsigned cpus;
    bool quiet;
};

/* Wrong usage ends the process. */
void grid_plan(struct grid *grid, const struct arguments *arguments);
void grid_free(struct grid *grid);

/* False, after complaining, unless every run worked. Those that did are in the readings. */
bool grid_measure(struct grid *grid);

/* The workload that only locks and unlocks has no work and no waits. */
bool setting_is_uncontended(const struct setting *setting);

void grid_write_text(FILE *out, const struct grid *grid);
void grid_write_json(FILE *out, const struct grid *grid);
void grid_write_csv(FILE *out, const struct grid *grid);

#endif
