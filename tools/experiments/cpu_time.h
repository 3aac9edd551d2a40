/* Where CPU time went: to a running program with all its processes, or to other programs. */
#ifndef SPINSHIM_TOOLS_EXPERIMENTS_CPU_TIME_H
#define SPINSHIM_TOOLS_EXPERIMENTS_CPU_TIME_H

#include "tools/proc/tasks.h"

/*
 * The processes of the program that records in `segment` whose parents are not part of it, or a
 * joined profile's server. None are found if /proc hides them from this user.
 */
struct ids ancestors_find(int segment);

/* To the clock tick, with those that have exited. NAN without ancestors, or if one has gone. */
double ancestors_cpu_ns(const struct ids *ancestors);

/* How much of the CPUs that an experiment may use went to other programs. */
struct busy_meter {
    double busy_ns; /* these two are readings from the start; NAN without /proc/stat */
    double all_ns;
    double own_ns; /* the caller adds the CPU time of each run; NAN if one was not measured */
};

struct busy_meter busy_start(void);

/* From 0 to 1, since the start. NAN if it is unknown, or the time is too short to tell. */
double busy_share(const struct busy_meter *meter);

#endif
