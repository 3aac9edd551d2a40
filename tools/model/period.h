/* A range of time as people type it, on the command line or in the address of a page. */
#ifndef SPINSHIM_TOOLS_MODEL_PERIOD_H
#define SPINSHIM_TOOLS_MODEL_PERIOD_H

#include "tools/cli/errors.h"
#include "tools/model/timeline.h"

/*
 * Without `since` it is all that came before, and without `until` it ends now. An error names them
 * with `prefix` in front.
 */
bool parse_range(const char *since, const char *until, const char *prefix, struct period *range,
                 char error[ERROR_MAX]);

#endif
