/* Writes a ledger as text for Prometheus. docs/monitoring.md lists the metrics. */
#ifndef SPINSHIM_TOOLS_METRICS_EXPOSITION_H
#define SPINSHIM_TOOLS_METRICS_EXPOSITION_H

#include <stdio.h>

#include "tools/metrics/ledger.h"

/*
 * The two text formats disagree on a counter's declaration: OpenMetrics leaves "_total" off its
 * name there, and Prometheus's older format, which promtool and textfile collectors read, does not.
 */
enum dialect {
    DIALECT_OPENMETRICS,
    DIALECT_PROMETHEUS,
    DIALECT_BOTH /* valid as either, by declaring no type for counters */
};

void exposition_write(FILE *out, const struct ledger *ledger, enum dialect dialect);

#endif
