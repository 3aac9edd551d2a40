/* The CPU time of a running program with all its processes, those that have exited included. */
#ifndef SPINSHIM_TOOLS_EXPERIMENTS_AB_CPU_TIME_H
#define SPINSHIM_TOOLS_EXPERIMENTS_AB_CPU_TIME_H

#include "tools/proc/tasks.h"

/*
 * The processes of the program that records in `segment` whose parents are not part of it, or a
 * joined profile's server. None are found if /proc hides them from this user.
 */
struct ids ancestors_find(int segment);

/* In nanoseconds, to the clock tick. NAN if there are no ancestors, or one has gone. */
double ancestors_cpu_ns(const struct ids *ancestors);

#endif
