/*
 * Noticing seccomp filters. A filter may kill the program for any system call that it does not
 * make itself, so once there may be one the library keeps to futex.
 */
#ifndef SPINSHIM_INTERPOSE_SANDBOX_H
#define SPINSHIM_INTERPOSE_SANDBOX_H

#include <stdbool.h>

/* From the text of /proc/self/status, since reading it takes only the loader's own calls. */
void sandbox_start(const char *status);

/* Asks the kernel, for a filter that was installed without prctl(). True if confined. */
bool sandbox_has_appeared(void);

/* A filter from before start-up lets files be mapped, or the program could not have been loaded. */
bool sandbox_allows_files(void);

#endif
