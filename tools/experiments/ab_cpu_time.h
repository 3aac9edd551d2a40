/* The CPU time of a running program with all its processes, those that have exited included. */
#ifndef SPINSHIM_TOOLS_EXPERIMENTS_AB_CPU_TIME_H
#define SPINSHIM_TOOLS_EXPERIMENTS_AB_CPU_TIME_H

#include <stddef.h>
#include <sys/types.h>

/* The processes that have a segment mapped and whose parents do not, or a joined profile's server.
 */
struct ancestors {
    pid_t *pids;
    size_t count;
};

/* `segment` is the open file. None are found if /proc hides them from this user. */
struct ancestors ancestors_find(int segment);

/* In nanoseconds, to the clock tick. NAN if there are no ancestors, or one has gone. */
double ancestors_cpu_ns(const struct ancestors *ancestors);

#endif
