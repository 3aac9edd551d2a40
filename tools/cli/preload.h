/* Finds the command's companions, and builds the environment of a program to run under the shim. */
#ifndef SPINSHIM_TOOLS_CLI_PRELOAD_H
#define SPINSHIM_TOOLS_CLI_PRELOAD_H

#include "tools/cli/errors.h"

#define LIBRARY_NAME "libspinshim.so"
#define BENCH_WORKER_NAME "spinshim-bench"

/*
 * The absolute path, to free, of one of the above. It is looked for beside this executable, in
 * the lib and libexec folders of its prefix, and in SPINSHIM_LIBDIR if the build defines that.
 * NULL on failure.
 */
char *find_companion(const char *name, char error[ERROR_MAX]);

/* Likewise for the library, and checks that LD_PRELOAD can spell its path. */
char *find_library(char error[ERROR_MAX]);

/*
 * A copy of this process's environment, for execve(). LD_PRELOAD keeps what it had, less any
 * copy of the shim, and then names `library`, unless that is NULL. `settings` ends with NULL:
 * "NAME=value" sets a variable and "NAME" removes it. A relative SPINSHIM_DIR becomes absolute.
 */
char **preload_environment(const char *library, const char *const settings[]);
void environment_free(char **environment);

#endif
