/* Opens a file whose path came from someone else, without ever blocking. */
#ifndef SPINSHIM_TOOLS_CLI_INPUT_H
#define SPINSHIM_TOOLS_CLI_INPUT_H

#include <sys/stat.h>

/* A descriptor, or -1 with errno set; EINVAL means that it is not a regular file. */
int open_regular(const char *path, struct stat *status);

#endif
