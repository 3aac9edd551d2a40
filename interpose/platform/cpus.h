/* Tells system_state how many CPUs the program may really use at once. */
#ifndef SPINSHIM_INTERPOSE_PLATFORM_CPUS_H
#define SPINSHIM_INTERPOSE_PLATFORM_CPUS_H

#include <stdint.h>

/*
 * Reads the cgroup's CPU quota, the affinity mask from the text of /proc/self/status, and whether
 * the kernel trusts the CPUs' counters as a clock.
 */
void cpus_start(const char *status);

/*
 * Call it before a wait. A program that was started on one CPU counts as having one until a thread
 * waits on another. A quota, or one thread's affinity, says nothing about where a holder runs.
 */
void cpus_notice(void);

/*
 * The tightest quota on a cgroup or its ancestors, in CPUs rounded up; UINT32_MAX if none.
 * `memberships` is the text of /proc/self/cgroup, and `root` where cgroups are mounted.
 */
uint32_t cpus_quota(const char *root, const char *memberships);

#endif
