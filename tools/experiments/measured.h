/* Figures that are NAN when they were not measured, in each kind of output. */
#ifndef SPINSHIM_TOOLS_EXPERIMENTS_MEASURED_H
#define SPINSHIM_TOOLS_EXPERIMENTS_MEASURED_H

#include <jansson.h>
#include <stdio.h>

#include "tools/cli/units.h"

/* For people; "-" if not measured. */
struct unit_text measured_number(double number);
struct unit_text measured_time(double nanoseconds);
struct unit_text measured_ratio(double ratio);

/* A number, which is an integer if it is whole, or null. */
json_t *measured_json(double number);

/* A comma and the number, or only the comma. */
void measured_write_csv(FILE *out, double number);

#endif
