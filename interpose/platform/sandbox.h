/*
 * Noticing seccomp filters. A filter may kill the program for any system call that it does not
 * make itself, so under one the library keeps to futex and to what a trial has shown to be allowed.
 * The answers are in system_allows().
 */
#ifndef SPINSHIM_INTERPOSE_PLATFORM_SANDBOX_H
#define SPINSHIM_INTERPOSE_PLATFORM_SANDBOX_H

#include <stdbool.h>

/* Whether to try an inherited filter in a forked child: SPINSHIM_SECCOMP. */
enum probing {
    PROBING_AUTO,
    PROBING_ALWAYS,
    PROBING_NEVER
};

/*
 * From the text of /proc/self/status, since reading it takes only the loader's own calls. False if
 * the filter is known to kill for a call that start-up makes.
 */
bool sandbox_start(const char *status, enum probing probing);

/* At start-up: what to call if the program later confines itself, so that perf is forbidden. */
void sandbox_on_losing_counters(void (*callback)(void));

/* What to call just before the program installs a filter through libc, or NULL. */
extern __attribute__((visibility("hidden"))) void (*_Atomic sandbox_last_chance)(void);

/* If so, what system_allows() denies was really refused, and is not merely in doubt. */
bool sandbox_was_probed(void);

/* Before the host's own SYS_prctl or SYS_seccomp, with its first three arguments. */
void sandbox_notice(long number, long operation, long argument, long program);

/*
 * Around system calls that belong together. False if the program has confined itself, and then
 * there is nothing to leave. A thread that is about to install a filter waits for those that have
 * entered.
 */
bool sandbox_enter(void);
void sandbox_leave(void);

/* A filter from before start-up lets files be mapped, or the program could not have been loaded. */
bool sandbox_allows_files(void);

#endif
