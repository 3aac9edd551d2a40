/* The output formats of an experiment. Errors in writing stay on the stream. */
#ifndef SPINSHIM_TOOLS_EXPERIMENTS_AB_FORMATS_H
#define SPINSHIM_TOOLS_EXPERIMENTS_AB_FORMATS_H

#include <stdio.h>

#include "tools/experiments/ab_experiment.h"

typedef void experiment_writer(FILE *out, const struct experiment *experiment);

experiment_writer experiment_write_text;
experiment_writer experiment_write_json;
experiment_writer experiment_write_csv;
experiment_writer experiment_write_html;

enum chart_kind {
    CHART_VALUES,
    CHART_RATIOS,
    CHART_RUNS /* a mark for each run, from left to right by round */
};

/* SVG. An arm's marks have the class armN of page.css, N below CHART_COLOURS. */
void chart_write(FILE *out, const struct experiment *experiment, size_t metric,
                 enum chart_kind kind);

enum {
    CHART_COLOURS = 10
};

#endif
