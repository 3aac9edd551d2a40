/* Another process's paths, which in a container mean other files than ours. */
#ifndef SPINSHIM_TOOLS_PROC_PATHS_H
#define SPINSHIM_TOOLS_PROC_PATHS_H

#include <stdint.h>

/* Like open() in that process, from its root or its working folder. It never blocks. */
int process_open_path(int32_t pid, const char *path, int flags);

#endif
