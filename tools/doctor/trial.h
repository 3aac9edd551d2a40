/* Runs one of our own programs, or glibc's loader, to see what it says. */
#ifndef SPINSHIM_TOOLS_DOCTOR_TRIAL_H
#define SPINSHIM_TOOLS_DOCTOR_TRIAL_H

#include <stdbool.h>

/* Returns its stdout and stderr, to free. It is killed after a few seconds. */
char *trial_run(const char *path, const char *const words[], char *const environment[],
                bool *succeeded);

#endif
