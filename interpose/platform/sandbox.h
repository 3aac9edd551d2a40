/*
 * Noticing seccomp filters. A filter may kill the program for any system call that it does not
 * make itself, so once there may be one the library keeps to futex.
 */
#ifndef SPINSHIM_INTERPOSE_PLATFORM_SANDBOX_H
#define SPINSHIM_INTERPOSE_PLATFORM_SANDBOX_H

#include <stdbool.h>

/* From the text of /proc/self/status, since reading it takes only the loader's own calls. */
void sandbox_start(const char *status);

/*
 * Around system calls that a filter might forbid. False if there may be a filter, and then there
 * is nothing to leave. A thread that is about to install one waits for those that have entered.
 */
bool sandbox_enter(void);
void sandbox_leave(void);

/* A filter from before start-up lets files be mapped, or the program could not have been loaded. */
bool sandbox_allows_files(void);

#endif
