/*
 * Learning what an inherited seccomp filter allows. A process cannot read its filter, so a forked
 * child tries each system call, and only the child dies if the filter kills.
 */
#ifndef SPINSHIM_INTERPOSE_PLATFORM_FILTER_PROBE_H
#define SPINSHIM_INTERPOSE_PLATFORM_FILTER_PROBE_H

#include <stdbool.h>

/*
 * Whether a fork is known to have succeeded under this very filter, since a filter may kill for
 * that too. `status` is the text of /proc/self/status. It only reads files in /proc.
 */
bool filter_allows_fork(const char *status);

/*
 * Permits, in system_state, each call that the child made without being refused or killed. False if
 * start-up itself would be killed.
 */
bool filter_probe(void);

#endif
